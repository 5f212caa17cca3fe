"""Chooses how many lanes of a subgroup share a row, and which loops they split.

A team pays in two ways. When rows are few it puts idle threads to work. And when a row has more
numbers than one thread has registers, a team holds them, or at least reads them side by side.
So once the rows fill the GPU, a small network gains nothing from a team.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import COSTLY
from wgfuse.compiler.passes.analysis.indices import MEMORY, Indices
from wgfuse.compiler.passes.analysis.long_loops import UNKNOWN_PASSES, passes_of, weight
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.gpu.unrolling import LOAD_BUDGET, MAX_ARRAY
from wgfuse.compiler.passes.teams.subgroup_loops import WHOLE, Divided, find_subgroup_loops
from wgfuse.compiler.passes.teams.survey import Stretch
from wgfuse.core.tuning import Tuning

# Costs, in instructions.
OPERATIONS = {**dict.fromkeys(COSTLY, 12), "div": 8, "mod": 8, "sqrt": 4, "philox": 60}
INTEGER = 0.2  # Most are parts of indices, which unrolling folds away.
SHUFFLE = 2
EXCHANGE = 8  # The wait for a round of shuffles.
REGROUP = 60
ARRAY_IN_MEMORY = 4
CACHE_LINE = 2  # For each that a load touches, over all the threads that run in step.
SPILL = 4
THREAD = 40  # To start and to end.

IN_STEP, LINE_WORDS = 32, 32  # Threads, and the words of a cache line.
REGISTERS = 220  # Those of a thread that may hold its inputs.
MARGIN = 0.9  # A larger team must take no more than this share of a smaller one's time.
GATHERED = 4  # The partial sums that the last round of shuffles fetches.


@dataclass(frozen=True)
class SubgroupPlan:
    lanes: int
    loops: Mapping[ir.For, Divided]  # None is inside another.

    @property
    def items(self) -> dict[ir.Local, int]:
        """The arrays that are dealt out too, with the size of an item."""
        sizes = (pair for each in self.loops.values() for pair in each.items.items())
        return {array: size for array, size in sizes if size != WHOLE}


def plan_subgroup(kernel: ir.Kernel, tuning: Tuning, analysis: ParallelLoops) -> SubgroupPlan:
    if tuning.lanes == (1,) or not ir.may_repeat(kernel):
        return SubgroupPlan(1, {})
    indices, parallel = analysis.indices, find_subgroup_loops(analysis)
    estimate = functools.partial(_Estimate, _outline(kernel), indices)
    best, least = SubgroupPlan(1, {}), math.inf
    for lanes in tuning.lanes:
        plan, work = _Planner(kernel, estimate, parallel if lanes > 1 else {}, lanes).best()
        time = work * (1 + lanes / tuning.spare_lanes if tuning.spare_lanes else lanes)
        if time < MARGIN * least:
            best, least = plan, time
    return best


class _Outline(NamedTuple):
    """What is the same under every plan."""

    kernel: ir.Kernel
    stretches: dict[int, Stretch]  # By the identities of their blocks.
    uneven: set[ir.Statement]  # The loops that may be left early.


def _outline(kernel: ir.Kernel) -> _Outline:
    stretches = {id(block): _stretch(kernel, block) for block in ir.all_blocks(kernel.body)}
    loops = (each for each in ir.walk(kernel.body) if isinstance(each, (ir.For, ir.Loop)))
    return _Outline(kernel, stretches, {loop for loop in loops if ir.escapes(loop.body)})


def _stretch(kernel: ir.Kernel, block: list[ir.Statement]) -> Stretch:
    """For one run of the block. Its variables cost nothing."""
    work, others = 0.0, list[ir.Statement]()
    for statement in block:
        if isinstance(statement, ir.Let):
            own = OPERATIONS.get(statement.op, INTEGER if statement.result.type is ir.I32 else 1)
            slower = weight(kernel, statement)
            work += max(own, slower) if slower > 1 else own
        elif not isinstance(statement, (ir.Load, ir.Store)) or not ir.is_variable(statement.memory):
            others.append(statement)
    return Stretch(work, others)


class _Planner:
    def __init__(
        self,
        kernel: ir.Kernel,
        estimate: Callable[[SubgroupPlan], _Estimate],
        parallel: Mapping[ir.For, Divided],
        lanes: int,
    ) -> None:
        self._kernel = kernel
        self._estimate = estimate
        self._parallel = parallel
        self._lanes = lanes

    def best(self) -> tuple[SubgroupPlan, float]:
        """Starts from the outermost loops, and gives up each for those inside it if that pays."""
        passed_over: set[ir.For] = set()
        plan = self._outermost(passed_over)
        work = self._estimate(plan).work
        for loop in self._parallel:
            if loop in plan.loops:
                other = self._outermost(passed_over | {loop})
                if (less := self._estimate(other).work) < work:
                    plan, work = other, less
                    passed_over.add(loop)
        return plan, work

    def _outermost(self, passed_over: set[ir.For]) -> SubgroupPlan:
        items: dict[ir.Local, int] = {}

        def choose(block: list[ir.Statement]) -> Iterator[tuple[ir.For, Divided]]:
            for each in block:
                if isinstance(each, ir.For) and each in self._parallel and each not in passed_over:
                    found = self._parallel[each]
                    if all(items.get(array, n) == n for array, n in found.items.items()):
                        items.update(found.items)
                        yield each, found
                        continue
                for inner in ir.blocks(each):
                    yield from choose(inner)

        return SubgroupPlan(self._lanes, dict(choose(self._kernel.body)))


class _Estimate:
    """One lane's work under a plan."""

    def __init__(self, outline: _Outline, indices: Indices, plan: SubgroupPlan) -> None:
        self._kernel, self._stretches, self._uneven = outline
        self._indices = indices
        self._plan = plan
        self._items = plan.items
        self._steady: dict[Hashable, int] = {}  # Inputs that a loop reads again, with their words.
        self._rereads = 0  # How often it does, in all.
        self._rereading = 0.0  # What that costs if they stay where they are.
        self.work = THREAD + self._block(self._kernel.body, {}, None)
        words = sum(self._steady.values())
        if words > LOAD_BUDGET:
            self.work += self._rereading
        elif words > REGISTERS:
            self.work += self._rereads * SPILL * (1 - REGISTERS / words)

    def _block(
        self, block: list[ir.Statement], around: dict[ir.Value, int], split: ir.For | None
    ) -> float:
        """`around` has the passes that one lane makes of each loop, by its counter."""
        (arithmetic, others), times = self._stretches[id(block)], math.prod(around.values())
        work = times * arithmetic
        for statement in others:
            match statement:
                case ir.Load(_, ir.Buffer()):
                    work += self._input(statement, around, split)
                case ir.Store(ir.Buffer()):
                    work += times * (1 + CACHE_LINE * IN_STEP / self._plan.lanes)
                case ir.Load() | ir.Store():
                    work += self._element(statement, around, split)
                case ir.For(index, _, body) if statement in self._plan.loops:
                    passes = -(-self._passes(statement) // self._plan.lanes)
                    work += self._block(body, {**around, index: passes}, statement)
                    totals = self._plan.loops[statement].sums
                    sums = sum((total.size or 1) * total.type.words for total in totals)
                    work += times * sums * self._team_sum()
                case ir.For(index, _, body):
                    work += self._block(body, {**around, index: self._passes(statement)}, split)
                    work += times * self._passes(statement) * self._regrouping(statement)
                case ir.Loop(body):
                    work += self._block(body, {**around, ir.Value(ir.I32): UNKNOWN_PASSES}, split)
                    work += times * UNKNOWN_PASSES * self._regrouping(statement)
                case _:
                    inner = (self._block(each, around, split) for each in ir.blocks(statement))
                    work += times + sum(inner)
        return work

    def _passes(self, loop: ir.For) -> int:
        """One over a triangle makes half of its most, on average."""
        span = self._indices.span(self._indices.linear(loop.count))
        if isinstance(loop.count, ir.Const) or not span or span[1] > UNKNOWN_PASSES:
            return passes_of(loop)
        return max((max(span[0], 0) + span[1] + 1) // 2, 1)

    def _regrouping(self, loop: ir.For | ir.Loop) -> float:
        """Where teams leave a loop at different times, the driver checks who is left to shuffle."""
        if loop not in self._uneven:
            return 0
        return REGROUP * any(each in self._plan.loops for each in ir.walk(loop.body))

    def _team_sum(self) -> float:
        gathered = min(self._plan.lanes, GATHERED)
        return EXCHANGE * math.log2(2 * self._plan.lanes / gathered) + (SHUFFLE + 1) * gathered

    def _element(
        self, access: ir.Load | ir.Store, around: dict[ir.Value, int], split: ir.For | None
    ) -> float:
        array, times = access.memory, math.prod(around.values())
        assert isinstance(array, ir.Local)
        size = (array.size or 0) / (self._plan.lanes if array in self._items else 1)
        work = times * ARRAY_IN_MEMORY * (size > MAX_ARRAY)
        if array not in self._items or (split and access in self._plan.loops[split].own):
            return work
        # Unrolled passes that want the same element share one shuffle.
        waits = EXCHANGE / self._plan.lanes * isinstance(access, ir.Load)
        words = times * array.type.words / (around[split.index] if split else 1)
        return work + (SHUFFLE + waits) * words

    def _input(self, load: ir.Load, around: dict[ir.Value, int], split: ir.For | None) -> float:
        lanes, moves = self._plan.lanes, self._indices.moves_with(load.index)
        terms, constant = self._indices.linear(load.index)
        lines = IN_STEP / lanes if self._kernel.thread in moves or MEMORY in moves else 1.0
        if split and split.index in moves:
            stride = abs(terms.get(split.index, LINE_WORDS))
            lines *= min(max(lanes * stride / LINE_WORDS, 1), lanes)
        times = math.prod(around.values())
        cost = times * (1 + CACHE_LINE * lines)
        words = math.prod(passes for counter, passes in around.items() if counter in moves)
        if MEMORY in moves or words == times or next(iter(around)) in moves:
            return cost
        # A network that is applied twice has its weights once.
        form = ((around.get(term, term), factor) for term, factor in terms.items())
        self._steady[load.memory, frozenset(form), constant] = words * load.result.type.words
        self._rereads += times
        self._rereading += cost
        return words * cost / times
