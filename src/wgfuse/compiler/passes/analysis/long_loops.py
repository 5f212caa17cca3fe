"""Finds the loops that may run for long, and says what a pass of each costs.

Cost is counted in fuel: a unit for each pass of a loop, and one for every 16 statements. A branch
costs both its sides, as threads that run in step take both.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir import ops
from wgfuse.compiler.ir.ops import COSTLY
from wgfuse.compiler.passes.analysis import ranges

AnyLoop = ir.For | ir.Loop

STATEMENT_FUEL = 1 / 16
# The most that the loops in `wg_remainder` and `wg_long_remainder` make.
REMAINDER_PASSES = {ir.F32: 32, ir.F64: 128}
UNKNOWN_PASSES = 256  # What an estimate takes a loop to make, if its count is not a constant.
ROUTINE_OPERATIONS = 30  # About so many make up an elementary function of a float64.
_ROUTINES = COSTLY | {"log2", "log10"}


class LoopCosts:
    """Upper bounds, which are infinite for a loop with no fixed end."""

    def __init__(self, kernel: ir.Kernel, statement_fuel: float = STATEMENT_FUEL) -> None:
        self._intervals: dict[ir.Operand, ranges.Interval | None] = {}
        self._costs: dict[ir.Statement, float] = {}
        self._kernel = kernel
        self._statement_fuel = statement_fuel
        self.total = self._measure(kernel.body)

    def __getitem__(self, statement: ir.Statement) -> float:
        return self._costs[statement]

    def add(self, code: list[ir.Statement]) -> None:
        """Measures new code. What is round it keeps its old cost."""
        self._measure(code)

    def most(self, count: ir.Operand) -> int:
        """The passes that a loop may make, and at least one."""
        return max((self.interval(count) or ranges.FULL[ir.I32])[1], 1)

    def interval(self, operand: ir.Operand) -> ranges.Interval | None:
        if isinstance(operand, ir.Const) and operand.type in ranges.FULL:
            return int(operand.value), int(operand.value)
        return self._intervals.get(operand) or ranges.FULL.get(operand.type)

    def _measure(self, block: list[ir.Statement]) -> float:
        for statement in block:
            cost = self._statement_fuel
            if isinstance(statement, ir.Let):
                op, result = statement.op, statement.result
                if result.type in ranges.FULL:
                    found = ranges.interval(op, result.type, statement.args, self.interval)
                    self._intervals[result] = found
                cost = cost * weight(self._kernel, statement) + _hidden_passes(statement)
            elif isinstance(statement, (ir.For, ir.Loop)):
                cost += self._measure_loop(statement)
            elif isinstance(statement, (ir.If, ir.Block)):
                cost += sum(map(self._measure, ir.blocks(statement)))
            self._costs[statement] = cost
        return sum(map(self._costs.__getitem__, block))

    def _measure_loop(self, loop: AnyLoop) -> float:
        if isinstance(loop, ir.For):
            passes: float = self.most(loop.count)
            self._intervals[loop.index] = 0, self.most(loop.count) - 1
        else:
            passes = 1 if ir.diverts(loop.body) else math.inf
        if self._kernel.lanes > self._kernel.workgroup > 0 and ir.ends_dispatch(loop):
            passes = math.inf
        # The test that ends a loop is a pass too, with every thread switched off.
        return passes * (1 + self._measure(loop.body)) + loops_in([loop])


def weight(kernel: ir.Kernel, statement: ir.Statement) -> int:
    """How many plain statements it counts for."""
    if not isinstance(statement, ir.Let) or not ir.on_float64(statement):
        return 1
    if statement.op in _ROUTINES:
        return kernel.float64_cost * ROUTINE_OPERATIONS
    cheap = statement.op in ("select", "lane", "neg", "abs", "rounded")
    return 1 if cheap else kernel.float64_cost


def _hidden_passes(statement: ir.Statement) -> int:
    dividing = isinstance(statement, ir.Let) and statement.op in ("mod", "floordiv")
    return REMAINDER_PASSES.get(ir.operands(statement)[0].type, 0) if dividing else 0


def loops_in(block: list[ir.Statement]) -> int:
    """Lavapipe counts a pass for each of these even if no thread enters it."""
    return sum(isinstance(s, (ir.For, ir.Loop)) or _hidden_passes(s) > 0 for s in ir.walk(block))


@dataclass(frozen=True)
class LongLoop:
    fuel: int  # For one pass, leaving out the long loops inside it.
    innermost: bool
    place: int  # Among the `peers` long loops that have the same loop around them.
    peers: int


def find_long_loops(kernel: ir.Kernel, costs: LoopCosts, grain: float) -> dict[AnyLoop, LongLoop]:
    """The costliest loops of each body, until its other loops need no more than `grain` in all."""
    found: dict[AnyLoop, LongLoop] = {}

    def choose(block: list[ir.Statement]) -> list[AnyLoop]:
        loops, spent, short = list(outermost_loops(block)), 0.0, set()
        for loop in sorted(loops, key=costs.__getitem__):
            spent += costs[loop]
            if spent <= grain:
                short.add(loop)
        long = [loop for loop in loops if loop not in short]
        for place, loop in enumerate(long):
            innermost = not choose(loop.body) and not ir.ends_dispatch(loop)
            fuel = fuel_outside(loop.body, costs, found)
            found[loop] = LongLoop(fuel, innermost, place, len(long))
        return long

    choose(kernel.body)
    return found


def fuel_outside(body: list[ir.Statement], costs: LoopCosts, long: Collection[AnyLoop]) -> int:
    """For one run of a body, leaving out the long loops inside it."""

    def own(block: list[ir.Statement]) -> float:
        total = 0.0
        for statement in block:
            if isinstance(statement, ir.If):
                total += sum(map(own, ir.blocks(statement)))
            else:
                total += loops_in([statement]) if statement in long else costs[statement]
        return total

    return math.ceil(1 + own(body))


def outermost_loops(block: list[ir.Statement]) -> Iterator[AnyLoop]:
    for statement in block:
        if isinstance(statement, AnyLoop):
            yield statement
        else:
            for inner in ir.blocks(statement):
                yield from outermost_loops(inner)


@dataclass(frozen=True)
class Position:
    """A thread is at pass `index` of `count` in a long loop. A `while` loop has no index."""

    loop: LongLoop
    index: ir.Operand | ir.Local | None = None
    count: ir.Operand = ir.ZERO


def share_done(out: list[ir.Statement], nest: Sequence[Position]) -> ir.Operand:
    """Estimates how far a thread has got, from 0 to 1. Loops side by side count equally."""
    share: ir.Operand = ir.const(ir.F32, 0)
    for at in reversed(nest):
        if at.index is None:
            share = ir.const(ir.F32, 0)
        else:
            index = ops.load(out, at.index) if isinstance(at.index, ir.Local) else at.index
            passes = ops.append(out, "to_f32", index)
            if share != ir.const(ir.F32, 0):
                passes = ops.append(out, "add", passes, share)
            share = ops.append(out, "ratio", passes, ops.append(out, "to_f32", at.count))
        if at.loop.peers > 1:
            share = ops.append(out, "add", share, ir.const(ir.F32, at.loop.place))
            share = ops.append(out, "mul", share, ir.const(ir.F32, 1 / at.loop.peers))
    return share


def passes_of(loop: ir.For) -> int:
    return loop.count.value if isinstance(loop.count, ir.Const) else UNKNOWN_PASSES
