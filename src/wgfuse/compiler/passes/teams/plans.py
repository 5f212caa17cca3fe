"""Chooses the team for a kernel's rows, and the loops that it divides, by estimated time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.costs import Estimator, Survey
from wgfuse.compiler.passes.teams.homes import CELL_WORDS, Homes, find_homes
from wgfuse.compiler.passes.teams.regions import Layout, Nest, Team, lay_out, nests_at
from wgfuse.compiler.passes.teams.subgroup_plans import SubgroupPlan, plan_subgroup
from wgfuse.core.tuning import Tuning

FEWEST_PASSES = 48  # Unless some nest makes so many, a subgroup is team enough.
MARGIN = 0.7  # Workgroups must take no more than this share of the time of a smaller team.
GRID_WORKGROUP = 256  # The size of each, if a row has many.
MAX_DEPTH = 12  # Teams add levels of their own, for which a deeper kernel may have no room.
MAX_ROW_WORDS = 2**25  # Of scratch. WebGPU's default limit on a buffer.


@dataclass
class WorkgroupPlan:
    team: Team
    analysis: ParallelLoops
    layouts: dict[Nest, Layout]
    alone: list[ir.Statement]  # What only the first lane runs.
    homes: Homes
    cycles: float


@dataclass
class _Choice:
    cycles: float = 0
    nests: list[Nest] = field(default_factory=list)
    alone: list[ir.Statement] = field(default_factory=list)

    def add(self, other: _Choice) -> None:
        self.cycles += other.cycles
        self.nests += other.nests
        self.alone += other.alone


def plan_team(kernel: ir.Kernel, tuning: Tuning) -> SubgroupPlan | WorkgroupPlan:
    if tuning.lanes == (1,) and not tuning.workgroups:
        return SubgroupPlan(1, {})
    analysis = ParallelLoops(kernel)
    small = plan_subgroup(kernel, tuning, analysis)
    if not tuning.workgroups or _depth(kernel.body) > MAX_DEPTH:
        return small
    trips = TripCounts(kernel, analysis.indices)
    nests = {
        loop: list(nests_at(loop, analysis, trips))
        for loop in analysis.indices.loops.values()
        if _may_be_long(loop, trips)
    }
    if not any(nests.values()):
        return small
    planner = _Planner(Survey(kernel, analysis.indices, trips), tuning, analysis, nests)
    best = min(planner.plans(), key=lambda plan: plan.cycles, default=None)
    return best if best and best.cycles < MARGIN * planner.cycles_of(small) else small


def _depth(block: list[ir.Statement]) -> int:
    inner = (each for statement in block for each in ir.blocks(statement))
    return max((1 + _depth(each) for each in inner), default=0)


def _may_be_long(loop: ir.For, trips: TripCounts, outer: int = 1) -> bool:
    passes, inner = outer * trips.most(loop), (it for it in loop.body if isinstance(it, ir.For))
    return passes >= FEWEST_PASSES or any(_may_be_long(each, trips, passes) for each in inner)


class _Planner:
    def __init__(
        self,
        survey: Survey,
        tuning: Tuning,
        analysis: ParallelLoops,
        nests: dict[ir.For, list[Nest]],
    ) -> None:
        self._survey, self._tuning, self._analysis, self._nests = survey, tuning, analysis, nests
        self._kernel = survey.kernel
        self._rows = self._kernel.magnitude(*self._kernel.count) or 1

    def cycles_of(self, plan: SubgroupPlan) -> float:
        estimator = Estimator(self._survey, self._tuning, self._rows, Team(plan.lanes, 0))
        nests = [Nest((loop,), found.parallel) for loop, found in plan.loops.items()]
        return self._cycles(estimator, nests, [])

    def plans(self) -> Iterator[WorkgroupPlan]:
        tuning, sizes = self._tuning, self._tuning.workgroups
        teams = [Team(size, size) for size in sizes] if 1 in tuning.groups else []
        size = min(GRID_WORKGROUP, max(sizes))
        grids = (Team(size * groups, size) for groups in tuning.groups if groups > 1)
        teams += [each for each in grids if each.lanes * self._rows <= tuning.threads or not teams]
        for team in teams:
            choice = self._choose(self._kernel.body, team, self._estimator(team))
            passes = (nest.passes(self._survey.trips) for nest in choice.nests)
            if max(passes, default=0) >= FEWEST_PASSES and (plan := self._plan(team, choice)):
                yield plan

    def _estimator(self, team: Team, homes: Homes | None = None) -> Estimator:
        return Estimator(self._survey, self._tuning, self._rows, team, homes)

    def _plan(self, team: Team, choice: _Choice) -> WorkgroupPlan | None:
        kernel, tuning = self._kernel, self._tuning
        layouts = lay_out(choice.nests, team.lanes, self._analysis)
        room = tuning.workgroup_words - cell_words(team, max(tuning.lanes), choice)
        homes = find_homes(
            kernel, team, layouts, choice.alone, self._analysis, self._survey.times, room
        )
        private = {it for nest in choice.nests for it in nest.parallel.private}
        words = sum(it.words for it in homes.shared.values())
        words += team.lanes * sum(it.words for it in private if isinstance(it, ir.Local))
        if room < 0 or words > max(MAX_ROW_WORDS, sum(it.words for it in self._survey.arrays)):
            return None
        cycles = self._cycles(self._estimator(team, homes), choice.nests, choice.alone)
        return WorkgroupPlan(team, self._analysis, layouts, choice.alone, homes, cycles)

    def _cycles(self, estimator: Estimator, nests: list[Nest], alone: list[ir.Statement]) -> float:
        apart: dict[ir.Statement, float] = {it.loops[0]: estimator.nest(it) for it in nests}
        apart |= {each: estimator.alone(each) for each in alone}

        def total(block: list[ir.Statement]) -> float:
            cycles = 0.0
            for statement in block:
                if statement in apart:
                    cycles += apart[statement]
                elif apart.keys().isdisjoint(ir.walk([statement])):
                    cycles += estimator.together(statement)
                else:
                    cycles += sum(map(total, ir.blocks(statement)))
            return cycles

        return estimator.start + total(self._kernel.body)

    def _choose(self, block: list[ir.Statement], team: Team, estimator: Estimator) -> _Choice:
        """Takes the quickest way to run each statement, from the innermost out."""
        whole = _Choice()
        for statement in block:
            if not ir.blocks(statement):
                whole.cycles += estimator.together(statement)
                continue
            options = [inside := _Choice()]
            for inner in ir.blocks(statement):
                inside.add(self._choose(inner, team, estimator))
            loops = any(isinstance(each, ir.For | ir.Loop) for each in ir.walk([statement]))
            if loops and not ir.escapes([statement]):
                options.append(_Choice(estimator.alone(statement), alone=[statement]))
            if isinstance(statement, ir.For):
                nests = self._nests.get(statement) or self._short_nests(statement, estimator)
                options += [_Choice(estimator.nest(nest), [nest]) for nest in nests]
            whole.add(min(options, key=lambda option: option.cycles))
        return whole

    def _short_nests(self, loop: ir.For, estimator: Estimator) -> list[Nest]:
        """A short loop is worth dividing only if it stores to an array that the team shares."""
        if loop not in self._nests and any(map(estimator.stores_shared, ir.walk(loop.body))):
            self._nests[loop] = list(nests_at(loop, self._analysis, self._survey.trips))
        return self._nests.get(loop, [])


def cell_words(team: Team, subgroup: int, choice: _Choice) -> int:
    """The most of a workgroup's memory that reductions, scans and broadcasts may take."""
    webs = [web for nest in choice.nests for web in nest.parallel.webs]
    scans = {web.root.type for nest in choice.nests for web in nest.parallel.scans}
    published = (it for each in choice.alone for it in ir.written([each]))
    words = 16 + sum(4 for it in published if isinstance(it, ir.Local) and it.size is None)
    words += sum(2 * team.workgroup * type.words for type in scans)
    return words + bool(webs) * CELL_WORDS * max(team.workgroup // subgroup, 4)
