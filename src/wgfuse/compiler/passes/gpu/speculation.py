"""Runs several passes of a loop with no test between them, in the hope that none of them leaves.

A warp waits longer at a branch than it takes for a short pass. So a turn works on copies of
the loop's variables, and only notes whether any pass would have left or faulted. If one would, the
turn is thrown away, and the loop as it was written goes on from there:

    loop {
        copy the variables, and make a few passes on the copies
        if any pass would have left { break }
        keep the copies
    }
    the original loop, for the passes that remain

A driver may round the two forms differently, so the second may yet make any number of passes.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.long_loops import AnyLoop, outermost_loops, passes_of, weight

FEWEST, MOST = 4, 8  # The passes in a turn. Where fewer would fit, the branches matter little.
MAX_STATEMENTS = 256  # In a turn.

Code = list[ir.Statement]


def speculate_loops(kernel: ir.Kernel) -> bool:
    """Whether it changed any. Each wastes a turn when it ends, so none is inside another loop."""
    changed: dict[ir.Statement, Code] = {}
    for loop in outermost_loops(kernel.body) if kernel.lanes == 1 else ():
        inside = list(ir.walk(loop.body))
        passes = min(MAX_STATEMENTS // sum(weight(kernel, each) for each in [loop, *inside]), MOST)
        leaves = any(isinstance(each, ir.Exit) for each in inside)
        if leaves and passes >= FEWEST and _may_be_long(loop) and all(map(_can_be_undone, inside)):
            changed[loop] = _speculated(loop, passes)
    ir.splice(kernel.body, changed)
    return bool(changed)


def _may_be_long(loop: AnyLoop) -> bool:
    brief = loop.brief if isinstance(loop, ir.Loop) else passes_of(loop) < MOST**2
    return not brief and not ir.diverts(loop.body)


def _can_be_undone(statement: ir.Statement) -> bool:
    """A pass that should not have been made may have a bad index, so it touches no array."""
    if isinstance(statement, ir.Load | ir.Store):
        return isinstance(statement.memory, Local) and statement.memory.size is None
    return isinstance(statement, ir.Let | ir.If | ir.Check | ir.Exit)


def _speculated(loop: AnyLoop, passes: int) -> Code:
    out, turn, label = Code(), Code(), ir.Label()
    stored = (each.memory for each in ir.walk(loop.body) if isinstance(each, ir.Store))
    copies = {each: dataclasses.replace(each) for each in stored if isinstance(each, Local)}
    leaves, made = Local(ir.BOOL, None, "leaves"), Local(I32, None, "made")
    straight = _without_exits(loop.body, leaves)

    number = Value(I32, hint="turn")
    first = append(turn, "mul", number, i32(passes)) if isinstance(loop, ir.For) else ZERO
    turn.append(ir.Store(leaves, ZERO, ir.FALSE))
    for variable, copy in copies.items():
        turn.append(ir.Store(copy, ZERO, load(turn, variable)))
    for later in range(passes):
        new: dict[Any, Any] = dict(copies)
        if isinstance(loop, ir.For):
            new[loop.index] = append(turn, "add", first, i32(later))
        turn += copied(straight, new)
    turn.append(ir.If(load(turn, leaves), [ir.Exit(label)]))
    for variable, copy in copies.items():
        turn.append(ir.Store(variable, ZERO, load(turn, copy)))
    if isinstance(loop, ir.Loop):
        return [ir.Block([ir.Loop(turn)], label), loop]

    turn.append(ir.Store(made, ZERO, append(turn, "add", first, i32(passes))))
    count = append(out, "max", loop.count, ZERO)
    turns = ir.For(number, append(out, "udiv", count, i32(passes)), turn)
    out += [ir.Store(made, ZERO, ZERO), ir.Block([turns], label)]
    start, index = load(out, made), Value(I32, hint="i")
    rest: Code = [ir.Let(loop.index, "add", (start, index)), *loop.body]
    # The bound is needless, but it shows that a loop which was short still is.
    left = append(out, "min", append(out, "sub", count, start), count)
    return [*out, ir.For(index, left, rest)]


def _without_exits(block: Code, leaves: Local) -> Code:
    """It sets a flag where it would have left or faulted, and goes on."""
    out: Code = []

    def note(condition: Operand) -> None:
        out.append(ir.Store(leaves, ZERO, append(out, "or", load(out, leaves), condition)))

    for statement in block:
        match statement:
            case ir.If(condition, then, otherwise) if ir.diverts(then):
                note(condition)
                out += _without_exits(otherwise, leaves)
            case ir.If(condition, then, otherwise) if ir.diverts(otherwise):
                note(append(out, "not", condition))
                out += _without_exits(then, leaves)
            case ir.If(condition, then, otherwise):
                sides = _without_exits(then, leaves), _without_exits(otherwise, leaves)
                out.append(ir.If(condition, *sides))
            case ir.Check(failed):
                note(failed)
            case ir.Exit():
                note(ir.TRUE)
            case _:
                out.append(statement)
    return out
