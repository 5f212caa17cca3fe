"""Makes one block of random words for four draws, where threads are out of step in their streams.

A stream makes a block at every fourth draw. Once threads have drawn different numbers of words,
some of them need a block at every draw, and all wait for it. So the next block is made ahead of
four draws, by all threads together, and each selects it when its turn comes. A thread that wants
any other block makes that as before, so no draw changes.
"""

from __future__ import annotations

from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.divergence import divergent
from wgfuse.compiler.ir.nodes import ZERO, Operand, Statement, Value
from wgfuse.compiler.ir.ops import append

WORDS = 4

Code = list[Statement]


class _Refill(NamedTuple):
    """A branch that only chooses between a new block and what a stream had."""

    branch: ir.If
    philox: ir.Let
    stream: list[object]  # What the block depends on, beside its counter.
    kept: dict[ir.Memory, Operand]  # What the other side stores.


Group = list[_Refill]


def share_draws(kernel: ir.Kernel) -> None:
    """Exits must have been lowered."""
    if any(map(_refill, ir.walk(kernel.body))):
        groups: list[Group] = []
        _gather(kernel.body, [], groups, divergent(kernel))
        shared = ((each, group[0]) for group in groups if len(group) > 1 for each in group)
        ir.splice(kernel.body, {each.branch: _selected(each, first) for each, first in shared})


def _refill(branch: Statement) -> _Refill | None:
    if not isinstance(branch, ir.If):
        return None
    lets = {each.result: each for each in branch.then if isinstance(each, ir.Let)}
    blocks = [each for each in lets.values() if each.op == "philox"]
    if len(blocks) != 1:
        return None
    chosen, kept = map(_variables_set, ir.blocks(branch))
    checks = sum(isinstance(each, ir.Check) for each in branch.then)
    plain = len(lets) + checks + len(chosen) == len(branch.then)
    if not plain or len(kept) < len(branch.otherwise) or chosen.keys() != kept.keys():
        return None
    made: dict[Operand, object] = {value: (let.op, let.args) for value, let in lets.items()}
    return _Refill(branch, blocks[0], [made.get(arg, arg) for arg in blocks[0].args[1:]], kept)


def _variables_set(block: Code) -> dict[ir.Memory, Operand]:
    stores = (each for each in block if isinstance(each, ir.Store))
    return {
        s.memory: s.value for s in stores if isinstance(s.memory, ir.Local) and not s.memory.size
    }


def _gather(block: Code, visible: list[Group], groups: list[Group], apart: set[object]) -> None:
    """A refill joins a group that began in its own block or in one around it, in the same pass."""
    visible = list(visible)
    for statement in block:
        if statement in apart and (refill := _refill(statement)):
            group = next((each for each in visible if each[0].stream == refill.stream), None)
            if group is None or len(group) == WORDS:
                groups.append(group := [])
                visible.insert(0, group)
            group.append(refill)
        elif isinstance(statement, ir.If):
            for side in ir.blocks(statement):
                _gather(side, visible, groups, apart)
        elif isinstance(statement, ir.For | ir.Loop):
            _gather(statement.body, [], groups, apart)
            if any(isinstance(s, ir.Let) and s.op == "philox" for s in ir.walk(statement.body)):
                visible = []


def _selected(refill: _Refill, first: _Refill) -> Code:
    """What takes the place of its branch."""
    out, needed = Code(), refill.branch.condition
    for statement in refill.branch.then:
        match statement:
            case ir.Let(result, "philox", args) if refill is not first:
                block, fresh = ir.Local(result.type, None, "block"), Value(result.type)
                out.append(ir.Store(block, ZERO, first.philox.result))
                other = append(out, "not", append(out, "eq", args[0], first.philox.args[0]))
                anew: Code = [ir.Let(fresh, "philox", args), ir.Store(block, ZERO, fresh)]
                out.append(ir.If(append(out, "and", needed, other), anew))
                out.append(ir.Load(result, block))
            case ir.Check(failed, site, others, which):
                out.append(ir.Check(append(out, "and", needed, failed), site, others, which))
            case ir.Store(variable, _, value):
                value = append(out, "select", needed, value, refill.kept[variable])
                out.append(ir.Store(variable, ZERO, value))
            case _:
                out.append(statement)
    return out
