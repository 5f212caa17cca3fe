"""Chooses the parallel loops that a CPU runs in its vectors, and those that its cores share."""

from __future__ import annotations

import math
from collections.abc import Iterator

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.varying import Varying
from wgfuse.compiler.passes.analysis.long_loops import outermost_loops, passes_of
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel, ParallelLoops
from wgfuse.compiler.passes.analysis.reductions import Web
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.cpu import widening
from wgfuse.compiler.passes.cpu.costs import VECTOR, CpuEstimator, carried_by, own_cost, pass_cost
from wgfuse.compiler.passes.cpu.lockstep import may_hold_up, may_raise
from wgfuse.core.tuning import Tuning

# Costs are in instructions, as `costs.py` counts them.
LEAST_SAVING = 1000  # In a row, by running one loop in vectors. Less is not worth compiling for.
MERGE = 12  # To put together the lanes' parts of a reduction.
PART_COST = 12_000  # The least that a core takes at a time: about a microsecond.

# Each way must take no more than this share of the time of the one before it.
MARGIN = 0.8  # No vectors, then passes in lanes, then rows in lanes.
WIDER_MARGIN = 0.85  # Each width of vector.
CORES_MARGIN = 0.4  # Rows in lanes, if that would leave the cores no loop to share.

MAX_OWN_WORDS = 2**15  # Of the arrays that the lanes have for themselves.
MAX_CARRIED = 64  # The numbers that a loop keeps in registers, over all lanes.
MAX_DEPTH = 12  # Strips and parts add levels, for which a deeper loop may have no room.
FEW_PASSES = 8  # A loop with fewer leaves the cores to the loops inside it, if they can use them.

FEWEST_TERMS = 32  # No shorter sum of floats is reordered.
LONG_SUM = 4096  # One in a user's variable is reordered only if a row adds so many terms in all.


def may_divide(kernel: ir.Kernel) -> bool:
    """A quick test, which spares most small kernels the analysis."""
    loops = (each for each in ir.walk(kernel.body) if isinstance(each, ir.For))
    return any(passes_of(loop) >= VECTOR for loop in loops)


class CpuPlan:
    """With `forgiving`, a check will become an exit from the loops around it."""

    def __init__(self, kernel: ir.Kernel, tuning: Tuning, forgiving: bool) -> None:
        self._kernel, self.tuning, self._forgiving = kernel, tuning, forgiving
        self._analysis = ParallelLoops(kernel)
        self.indices = self._analysis.indices
        self._trips = TripCounts(kernel, self.indices)
        self.parallel: dict[ir.For, Parallel] = {}  # The loops that may be divided.
        self._guessed: set[ir.Statement] = set()
        self._costs: dict[ir.For, float] = {}
        self._times: dict[ir.For | ir.Loop, float] = {}
        self.widths: dict[ir.For, int] = {}
        self._cost = self._block(kernel.body, 1, 0)

    def trips(self, loop: ir.For | ir.Loop) -> int:
        """A guess ties the kernel to its arguments' sizes, so it is made only where it matters."""
        if isinstance(loop, ir.For) and loop not in self._guessed:
            return min(passes_of(loop), self._trips.most(loop))
        return self._trips[loop]

    def guess(self, loop: ir.For) -> int:
        return self._trips[loop]

    def most(self, loop: ir.For) -> int:
        return self._trips.most(loop)

    def yields_to_rows(self) -> bool:
        """Whether to leave the lanes to the rows, as `widen` will then use them."""
        together, _ = widening.in_lanes(self._kernel, self.tuning, self.trips, self._forgiving)
        forks = any(self.forks(self._kernel.body))
        return together < (CORES_MARGIN if forks else MARGIN) * self._cost

    def forks(self, block: list[ir.Statement]) -> Iterator[tuple[ir.For, int]]:
        """The loops that cores should share, each with the fewest passes that a part may have."""
        if self.tuning.groups == (1,):
            return
        for statement in block:
            whole = statement in self.widths
            inner = [] if whole else [x for it in ir.blocks(statement) for x in self.forks(it)]
            if isinstance(statement, ir.For) and statement in self.parallel:
                passes, width = self.trips(statement), self.widths.get(statement, 1)
                least = math.ceil(PART_COST * passes / self._costs[statement] / width) * width
                if passes >= 2 * least and not (inner and passes < FEW_PASSES):
                    inner = [(statement, least)]
            yield from inner

    def scalar_loops(self, block: list[ir.Statement]) -> Iterator[tuple[ir.For, float]]:
        """The innermost loops that get no vectors, and how often a row enters each."""
        for loop in (each for each in outermost_loops(block) if each not in self.widths):
            if isinstance(loop, ir.For) and not any(outermost_loops(loop.body)):
                yield loop, self._times[loop]
            else:
                yield from self.scalar_loops(loop.body)

    def _block(self, block: list[ir.Statement], times: float, depth: int) -> float:
        """The cost of running it once, in the best way, if a row does so many `times`."""
        total = 0.0
        for statement in block:
            if isinstance(statement, ir.For | ir.Loop):
                total += self._loop(statement, times, depth)
                continue
            inner = sum(self._block(each, times, depth + 1) for each in ir.blocks(statement))
            total += own_cost(statement) + (inner / 2 if isinstance(statement, ir.If) else inner)
        return total

    def _loop(self, loop: ir.For | ir.Loop, times: float, depth: int) -> float:
        parallel = isinstance(loop, ir.For) and depth < MAX_DEPTH and self._admit(loop, times)
        passes, self._times[loop] = self.trips(loop), times
        cost = passes * pass_cost(loop, self._block(loop.body, times * passes, depth + 1))
        if not isinstance(loop, ir.For) or not parallel:
            return cost
        width, in_lanes = self._in_lanes(loop, passes)
        if in_lanes < MARGIN * cost and times * (cost - in_lanes) >= LEAST_SAVING:
            inside = set(ir.walk(loop.body))
            self.widths = {each: n for each, n in self.widths.items() if each not in inside}
            self.widths[loop], cost = width, in_lanes
        self._costs[loop] = cost
        return cost

    def _admit(self, loop: ir.For, times: float) -> bool:
        inside = list(ir.walk([loop]))
        if any(isinstance(each, ir.For) and each.forks for each in inside):
            return False
        if self._forgiving and any(map(may_raise, inside)):
            return False
        if not isinstance(found := self._analysis[loop], Parallel) or found.scans:
            return False
        roots = {web.root for web in found.webs}
        for store in (each for each in inside if isinstance(each, ir.Store)):
            if isinstance(store.memory, ir.Buffer) and store.memory.limbs:
                return False
            # An array with only constant indices will become variables, which passes cannot share.
            shared = store.memory not in found.private and store.memory not in roots
            if shared and isinstance(store.index, ir.Const):
                return False
        self._guessed.update(inside)
        if all(self._may_reorder(web, loop, times) for web in found.reductions):
            self.parallel[loop] = found
        return loop in self.parallel

    def _may_reorder(self, web: Web, loop: ir.For, times: float) -> bool:
        """Part of a product could overflow where the whole does not, so those keep their order."""
        root = web.root
        if not (root.type.floating and isinstance(web.update, str)) or root.compensated:
            return True
        terms = self._terms(loop, web.statements) if web.update == "add" else 0
        return terms >= FEWEST_TERMS and (not root.name or times * terms >= LONG_SUM)

    def _terms(self, loop: ir.For | ir.Loop, updates: set[ir.Statement]) -> int:
        inner = (
            it for it in outermost_loops(loop.body) if not updates.isdisjoint(ir.walk(it.body))
        )
        return self.trips(loop) * max((self._terms(each, updates) for each in inner), default=1)

    def _in_lanes(self, loop: ir.For, passes: int) -> tuple[int, float]:
        """The best width, and what the loop then costs."""
        found, best = self.parallel[loop], (1, math.inf)
        if passes < VECTOR // 2 or any(web.root.size for web in found.webs):
            return best
        roots = [web.root for web in found.webs]
        varying = Varying.of_passes(loop, {*found.private, *roots})
        if may_hold_up(loop.body, varying, is_long=lambda _: False):
            return best
        words = sum(each.words for each in varying.things if isinstance(each, ir.Local))
        carried = max((len(carried_by(each)) for each in ir.walk([loop])), default=0)
        for width in self.tuning.lanes:
            spills = width > VECTOR and carried * width > MAX_CARRIED
            if width > 1 and words * width <= MAX_OWN_WORDS and not (spills and best[0] > 1):
                body = CpuEstimator(self.trips, varying, width)(loop.body)
                cost = math.ceil(passes / width) * pass_cost(loop, body) + MERGE * len(roots)
                best = (width, cost) if cost < WIDER_MARGIN * best[1] else best
        return best
