"""Decides whether the CPU runs several rows at once, in the lanes of its vectors."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.ir.varying import Varying
from wgfuse.compiler.passes.analysis.indices import MEMORY, AffineIndex, Indices
from wgfuse.compiler.passes.analysis.long_loops import LoopCosts, outermost_loops, passes_of
from wgfuse.compiler.passes.analysis.trip_counts import WHILE_PASSES
from wgfuse.compiler.passes.cpu.costs import CpuEstimator, Trips
from wgfuse.compiler.passes.cpu.lockstep import may_hold_up
from wgfuse.core.tuning import Tuning

MAX_WORDS = 2**14  # Of one row's arrays. Those of a group should stay in a core's cache.
LONG_WAIT = 2**26  # Fuel: about a second.
MARGIN = 0.5  # LLVM vectorises some of one row's loops too, which the estimate leaves out.


def widen(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel:
    """Exits must have been lowered."""
    if is_divided(kernel):
        return kernel
    cost, copies = in_lanes(kernel, tuning, _trips)
    alone = CpuEstimator(_trips, Varying(), 1)(kernel.body) if 1 in tuning.widths else math.inf
    if cost >= MARGIN * alone:
        return kernel
    for copy in copies:
        copy.make(kernel)
    return dataclasses.replace(kernel, width=tuning.widths[-1])


def is_divided(kernel: ir.Kernel) -> bool:
    """Whether the passes of some loop have the lanes, or the cores."""
    loops = (each for each in ir.walk(kernel.body) if isinstance(each, ir.For))
    return any(loop.width > 1 or loop.forks for loop in loops)


def _trips(loop: ir.For | ir.Loop) -> int:
    return passes_of(loop) if isinstance(loop, ir.For) else WHILE_PASSES


def in_lanes(
    kernel: ir.Kernel, tuning: Tuning, trips: Trips, forgiving: bool = False
) -> tuple[float, list[_Copy]]:
    """What each row would cost, which is infinite if they cannot run so, and the copies for it.

    With `forgiving`, the checks will be gone by then.
    """
    width = tuning.widths[-1]
    if width == 1 or not ir.may_repeat(kernel):
        return math.inf, []
    room = MAX_WORDS - sum(x.words for x in ir.written(kernel.body) if isinstance(x, ir.Local))
    if room < 0:
        return math.inf, []
    varying, costs = Varying.of_rows(kernel), LoopCosts(kernel)
    if not forgiving and may_hold_up(kernel.body, varying, lambda it: costs[it] > LONG_WAIT):
        return math.inf, []
    copies = list(_copies(kernel, room))
    copied = {load for copy in copies for load in copy.loads}
    return CpuEstimator(trips, varying, width, copied)(kernel.body) / width, copies


@dataclasses.dataclass
class _Copy:
    """Part of each row's input that a loop reads again and again, such as a policy's weights.

    Where it lies, each load has to gather from all the rows. A copy has them side by side.
    """

    loop: ir.For
    buffer: ir.Buffer
    start: AffineIndex
    loads: dict[ir.Load, AffineIndex] = dataclasses.field(
        default_factory=dict
    )  # With their offsets.
    size: int = 0

    def make(self, kernel: ir.Kernel) -> None:
        array = ir.Local(next(iter(self.loads)).result.type, self.size)
        changes: dict[ir.Statement, list[ir.Statement]] = {}
        for load, offset in self.loads.items():
            out = changes[load] = []
            out.append(ir.Load(load.result, array, offset.computed(out)))
        out = changes[self.loop] = []
        start = self.start.computed(out)
        fill = ir.For(ir.Value(ir.I32), ir.const(ir.I32, self.size), [])
        # The loop may never have come to these loads, so they must be kept within the buffer.
        index = append(fill.body, "add", start, fill.index)
        fill.body.append(ir.Load(word := ir.Value(array.type), self.buffer, index, guarded=True))
        fill.body.append(ir.Store(array, fill.index, word))
        out += [fill, self.loop]
        ir.splice(kernel.body, changes)


def _copies(kernel: ir.Kernel, room: int) -> Iterator[_Copy]:
    indices = Indices(kernel)
    for loop in outermost_loops(kernel.body):
        if not isinstance(loop, ir.For):
            continue
        inside = list(ir.walk([loop]))
        counters = {each.index for each in inside if isinstance(each, ir.For)}
        defined = {each.result for each in inside if isinstance(each, ir.Let | ir.Load)}
        found: dict[object, _Copy] = {}
        for load in inside:
            if not isinstance(load, ir.Load) or not isinstance(load.memory, ir.Buffer):
                continue
            moves, (terms, constant) = indices.moves_with(load.index), indices.linear(load.index)
            offset = AffineIndex({k: v for k, v in terms.items() if k in counters}, constant)
            start = {k: v for k, v in terms.items() if k not in counters}
            span = indices.span(offset)
            again = kernel.thread in moves and not {MEMORY, loop.index} & moves
            if again and span and span[0] >= 0 and defined.isdisjoint(start):
                key = load.memory, load.result.type, frozenset(start.items())
                copy = found.setdefault(key, _Copy(loop, load.memory, AffineIndex(start)))
                copy.loads[load], copy.size = offset, max(copy.size, span[1] + 1)
        for copy in found.values():
            if copy.size <= room:
                room -= copy.size
                yield copy
