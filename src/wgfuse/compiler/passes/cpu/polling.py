"""Lets the CPU runner call to a kernel in its long loops, to stop it or to ask how far it has got.

A CPU has no watchdog, so nothing need be saved: the kernel answers, and goes on where it is.
"""

from __future__ import annotations

from collections.abc import Mapping

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir import ops
from wgfuse.compiler.passes.analysis.long_loops import (
    AnyLoop,
    LongLoop,
    LoopCosts,
    Position,
    find_long_loops,
    share_done,
)

POLL_FUEL = 2**18  # Spent between two polls: a millisecond or so.


def add_polls(kernel: ir.Kernel) -> None:
    _visit(kernel.body, find_long_loops(kernel, LoopCosts(kernel), POLL_FUEL), ())
    # A kernel with no loop is over soon, and LLVM may run several of its rows at once.
    if any(isinstance(statement, AnyLoop) for statement in ir.walk(kernel.body)):
        kernel.body[:0] = _poll(())


def _visit(
    block: list[ir.Statement], long: Mapping[AnyLoop, LongLoop], nest: tuple[Position, ...]
) -> None:
    result: list[ir.Statement] = []
    for statement in block:
        plain = isinstance(statement, ir.For) and not statement.forks
        if (
            isinstance(statement, ir.For)
            and plain
            and statement in long
            and long[statement].innermost
        ):
            result += _in_strips(statement, long[statement], nest)
            continue
        if isinstance(statement, AnyLoop) and statement in long:
            counted = (statement.index, statement.count) if isinstance(statement, ir.For) else ()
            inside = (*nest, Position(long[statement], *counted))
            _visit(statement.body, long, inside)
            statement.body[:0] = _poll(inside)
        elif isinstance(statement, ir.If):
            for side in ir.blocks(statement):
                _visit(side, long, nest)
        result.append(statement)
    block[:] = result


def _poll(nest: tuple[Position, ...]) -> list[ir.Statement]:
    out: list[ir.Statement] = []
    answer: list[ir.Statement] = []
    answer.append(ir.Pause(share_done(answer, nest)))
    out.append(ir.If(ops.append(out, "called"), answer))
    return out


def _in_strips(loop: ir.For, long: LongLoop, nest: tuple[Position, ...]) -> list[ir.Statement]:
    """Polls between strips of passes, which leaves the hot loop as LLVM would have had it."""
    shift = max(POLL_FUEL // long.fuel, loop.width).bit_length() - 1
    places, length, one = (ir.const(ir.I32, n) for n in (shift, 1 << shift, 1))
    out: list[ir.Statement] = []
    body: list[ir.Statement] = []
    last = ops.append(out, "shr", ops.append(out, "sub", loop.count, one), places)
    strips = ir.For(ir.Value(ir.I32, hint="strip"), ops.append(out, "add", last, one), body)

    start = ops.append(body, "shl", strips.index, places)
    body += _poll((*nest, Position(long, start, loop.count)))
    passes = ops.append(body, "min", ops.append(body, "sub", loop.count, start), length)
    stop = ops.append(body, "add", start, passes)
    strip = ir.For(loop.index, stop, loop.body, start, loop.born, width=loop.width)
    if not any(isinstance(statement, ir.Break) for statement in ir.walk(loop.body)):
        body.append(strip)
        return [*out, strips]
    reached, end = ir.Local(ir.I32, None, "reached"), ir.Value(ir.I32)
    strip.body.append(ir.Store(reached, ir.ZERO, ops.append(strip.body, "add", loop.index, one)))
    body += [ir.Store(reached, ir.ZERO, start), strip, ir.Load(end, reached)]
    body.append(ir.If(ops.append(body, "lt", end, stop), [ir.Break()]))
    return [*out, strips]
