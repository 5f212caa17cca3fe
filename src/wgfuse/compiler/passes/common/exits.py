"""Rewrites blocks and exits as `if`, `break` and flags: neither target has a labelled jump."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import Statement
from wgfuse.compiler.ir.ops import append, load

# Each exit nests the rest of its block one level deeper. With more than this many, the CPU gets a
# loop of one pass, which stays flat. Mesa would nest that itself, and lavapipe silently ignores
# conditions that are over 80 deep. So for a GPU the stretches between exits are guarded one by one.
MAX_NESTED_EXITS = 6


def lower_exits(kernel: ir.Kernel, by_break: bool) -> None:
    ir.rewrite(kernel.body, lambda s: _lower(s, by_break) if isinstance(s, ir.Block) else [s])


def _exits(statement: Statement, label: ir.Label) -> int:
    return sum(isinstance(s, ir.Exit) and s.label is label for s in ir.walk([statement]))


def _lower(block: ir.Block, by_break: bool) -> list[Statement]:
    """Removes one block. Those inside it are gone already, and exits to outer ones stay."""
    left = ir.Local(ir.BOOL, None, "left")
    many = _exits(block, block.label) > MAX_NESTED_EXITS
    body: list[Statement] = block.body
    if many and by_break:
        body = [ir.Loop([*body, ir.Break()])]
    lower = _side_by_side if many and not by_break else _outside_loops
    return [ir.Store(left, ir.ZERO, ir.FALSE), *lower(body, block.label, left)]


def _side_by_side(block: list[Statement], label: ir.Label, left: ir.Local) -> list[Statement]:
    """An exit sets the flag, and each stretch of the block that follows an exit tests it."""
    stretches: list[list[Statement]] = [[]]
    for statement in block:
        if isinstance(statement, ir.Exit) and statement.label is label:
            stretches[-1].append(ir.Store(left, ir.ZERO, ir.TRUE))
            break
        stretches[-1].append(statement)
        if not _exits(statement, label):
            continue
        stretches.append([])
        for inner in ir.blocks(statement):
            if isinstance(statement, ir.If):
                inner[:] = _side_by_side(inner, label, left)
            else:
                _inside_loop(inner, label, left)
    result, *guarded = stretches
    _pass_values_on(guarded)
    for stretch in filter(None, guarded):
        result.append(ir.If(append(result, "not", load(result, left)), stretch))
    return result


def _pass_values_on(stretches: list[list[Statement]]) -> None:
    """A value goes through a variable from the stretch that defines it to later ones."""
    homes: dict[ir.Operand, list[Statement]] = {}
    variables: dict[ir.Operand, ir.Local] = {}
    for stretch in stretches:
        loads: list[Statement] = []
        new: dict[ir.Operand, ir.Operand] = {}
        for operand in [x for each in ir.walk(stretch) for x in ir.operands(each) if x in homes]:
            if operand not in variables:
                variables[operand] = ir.Local(operand.type)
                homes[operand].insert(-1, ir.Store(variables[operand], ir.ZERO, operand))
            if operand not in new:
                new[operand] = load(loads, variables[operand])
        ir.substitute(stretch, new)
        homes |= {each.result: stretch for each in stretch if isinstance(each, ir.Let | ir.Load)}
        stretch[:0] = loads


def _outside_loops(block: list[Statement], label: ir.Label, left: ir.Local) -> list[Statement]:
    """An exit sets the flag, and whatever follows it in the block must not run."""
    at = next((i for i, statement in enumerate(block) if _exits(statement, label)), None)
    if at is None:
        return block
    before, statement, rest = block[:at], block[at], block[at + 1 :]
    if isinstance(statement, ir.Exit):
        return [*before, ir.Store(left, ir.ZERO, ir.TRUE)]
    if isinstance(statement, ir.If):
        for leaving, staying in ir.blocks(statement), ir.blocks(statement)[::-1]:
            if ir.diverts(leaving):
                staying += rest
                rest = []
        for side in ir.blocks(statement):
            side[:] = _outside_loops(side, label, left)
    else:
        _inside_loop(ir.blocks(statement)[0], label, left)
    if not rest:
        return [*before, statement]
    gone, here = ir.Value(ir.BOOL), ir.Value(ir.BOOL)
    guarded = ir.If(here, _outside_loops(rest, label, left))
    return [*before, statement, ir.Load(gone, left), ir.Let(here, "not", (gone,)), guarded]


def _inside_loop(block: list[Statement], label: ir.Label, left: ir.Local) -> None:
    """An exit sets the flag and breaks, and each enclosing loop breaks in turn."""
    result: list[Statement] = []
    for statement in block:
        if not _exits(statement, label):
            result.append(statement)
        elif isinstance(statement, ir.Exit):
            result += [ir.Store(left, ir.ZERO, ir.TRUE), ir.Break()]
        else:
            for inner in ir.blocks(statement):
                _inside_loop(inner, label, left)
            result.append(statement)
            if not isinstance(statement, ir.If):
                gone = ir.Value(ir.BOOL)
                result += [ir.Load(gone, left), ir.If(gone, [ir.Break()])]
    block[:] = result
