"""Chooses the team for a kernel's rows, and the loops that it divides, by estimated time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import MEMORY
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.costs import CORE_THREADS, Estimator
from wgfuse.compiler.passes.teams.homes import Homes, find_homes
from wgfuse.compiler.passes.teams.jamming import Jam, cut_tiles
from wgfuse.compiler.passes.teams.regions import (
    MAX_REPLICATED,
    Division,
    Nest,
    Team,
    can_nest,
    lay_out,
    nests_at,
)
from wgfuse.compiler.passes.teams.strips import cut_strips
from wgfuse.compiler.passes.teams.subgroup_plans import SubgroupPlan, plan_subgroup
from wgfuse.compiler.passes.teams.survey import Survey
from wgfuse.core.tuning import Tuning

FEWEST_PASSES = 48  # Unless some nest makes so many, a subgroup is team enough.
MARGIN = 0.8  # Workgroups must take no more than this share of the time of a smaller team.
# The sizes that are tried if a row has many, each with a factor for its time. A large one leaves
# its lanes few registers for all that they keep across a wait.
GRID_WORKGROUPS = {64: 1.0, 256: 1.0, 512: 1.15}
QUEUED_ROWS = 4  # For each core. With more, how many run at once matters more than how fast.
WORTH_OF_ROOM = 1.15  # The factor by which an estimate may grow, for a second workgroup on a core.
MAX_DEPTH = 12  # Teams add levels of their own, for which a deeper kernel may have no room.
MAX_ROW_WORDS = 2**25  # Of scratch. WebGPU's default limit on a buffer.


@dataclass
class WorkgroupPlan:
    team: Team
    analysis: ParallelLoops
    division: Division
    homes: Homes
    jam: Callable[[Nest], Jam]
    cycles: float


@dataclass
class _Choice:
    cycles: float = 0
    # Each nest, with the choice inside it if its passes go to whole workgroups.
    nests: dict[Nest, _Choice | None] = field(default_factory=dict)
    alone: list[ir.Statement] = field(default_factory=list)

    def add(self, other: _Choice) -> None:
        self.cycles += other.cycles
        self.nests |= other.nests
        self.alone += other.alone


def plan_team(kernel: ir.Kernel, tuning: Tuning) -> SubgroupPlan | WorkgroupPlan:
    if tuning.lanes == (1,) and not tuning.workgroups:
        return SubgroupPlan(1, {})
    planner = _TeamPlanner(kernel, tuning)
    best = planner.best_workgroups()
    return planner.with_room_for_two(best) if best else planner.small


def estimate_cycles(kernel: ir.Kernel, tuning: Tuning) -> float:
    """Under the team that `plan_team` would choose."""
    planner = _TeamPlanner(kernel, tuning)
    best = planner.best_workgroups()
    return best.cycles if best else planner.cycles_of(planner.small)


def _depth(block: list[ir.Statement]) -> int:
    inner = (each for statement in block for each in ir.blocks(statement))
    return max((1 + _depth(each) for each in inner), default=0)


def _may_be_long(loop: ir.For, trips: TripCounts, outer: int = 1) -> bool:
    passes, inner = outer * trips.most(loop), (it for it in loop.body if isinstance(it, ir.For))
    return passes >= FEWEST_PASSES or any(_may_be_long(each, trips, passes) for each in inner)


class _TeamPlanner:
    """It asks the magnitudes of a call's arguments only if they may matter."""

    def __init__(self, kernel: ir.Kernel, tuning: Tuning) -> None:
        self._kernel, self._tuning = kernel, tuning
        self._analysis = ParallelLoops(kernel)
        self._nests = functools.cache(lambda it: list(nests_at(it, self._analysis, self._trips)))
        self._long: set[ir.For] = set()
        self.small = plan_subgroup(kernel, tuning, self._analysis)

    @functools.cached_property
    def _trips(self) -> TripCounts:
        return TripCounts(self._kernel, self._analysis.indices)

    @functools.cached_property
    def _survey(self) -> Survey:
        return Survey(self._kernel, self._analysis.indices, self._trips)

    @functools.cached_property
    def _rows(self) -> int:
        return self._kernel.magnitude(*self._kernel.count) or 1

    def best_workgroups(self) -> WorkgroupPlan | None:
        """None unless that is clearly quicker than the small team."""
        if not self._tuning.workgroups or _depth(self._kernel.body) > MAX_DEPTH:
            return None
        loops = self._analysis.indices.loops.values()
        self._long = {loop for loop in loops if _may_be_long(loop, self._trips)}
        plans = self.plans() if any(map(self._nests, self._long)) else ()
        best = min(plans, key=lambda plan: plan.cycles, default=None)
        return best if best and best.cycles < MARGIN * self.cycles_of(self.small) else None

    def with_room_for_two(self, plan: WorkgroupPlan) -> WorkgroupPlan:
        """The same in half of a workgroup's memory, if there are many rows and that costs little.

        Under Vulkan, a core has little more of that memory than one workgroup may take. If one is
        alone there, the core idles at each of its barriers.
        """
        team, half = plan.team, self._tuning.workgroup_words // 2
        queued = self._rows > QUEUED_ROWS * self._tuning.threads // CORE_THREADS
        if team.groups > 1 or not queued or plan.homes.workgroup_words <= half:
            return plan
        estimator = Estimator(self._survey, self._tuning, self._rows, team)
        other = self._plan(team, self._choose(self._kernel.body, estimator), half)
        return other if other and other.cycles < WORTH_OF_ROOM * plan.cycles else plan

    def cycles_of(self, plan: SubgroupPlan) -> float:
        estimator = Estimator(self._survey, self._tuning, self._rows, Team(plan.lanes, 0))
        nests = (Nest((loop,), found.parallel) for loop, found in plan.loops.items())
        choice = _Choice(nests=dict.fromkeys(nests))
        return estimator.start + self._cycles(self._kernel.body, choice, estimator)

    def plans(self) -> Iterator[WorkgroupPlan]:
        tuning, sizes = self._tuning, self._tuning.workgroups
        teams = [Team(size, size) for size in sizes] if 1 in tuning.groups else []
        for size in [each for each in sizes if each in GRID_WORKGROUPS] or sizes[-1:]:
            grids = (Team(size * groups, size) for groups in tuning.groups if groups > 1)
            teams += [it for it in grids if it.lanes * self._rows <= tuning.threads or not teams]
        for team in teams:
            estimator = Estimator(self._survey, tuning, self._rows, team)
            choice = self._choose(self._kernel.body, estimator)
            long = self._longest(choice) >= FEWEST_PASSES
            if long and (plan := self._plan(team, choice, tuning.workgroup_words)):
                yield plan

    def _longest(self, choice: _Choice) -> int:
        inner = filter(None, choice.nests.values())
        deepest = (self._nests(nest.loops[0])[-1] for nest in choice.nests)
        return max([0, *map(self._survey.passes, deepest), *map(self._longest, inner)])

    def _plan(self, team: Team, choice: _Choice, workgroup_words: int) -> WorkgroupPlan | None:
        survey, division = self._survey, self._division(team, choice)
        tuning = self._tuning._replace(workgroup_words=workgroup_words)
        homes = find_homes(self._kernel, team, division, self._analysis, survey, tuning)
        allowed = max(MAX_ROW_WORDS, sum(array.words for array in survey.arrays))
        if homes is None or homes.scratch_words > allowed:
            return None
        estimator = Estimator(survey, self._tuning, self._rows, team, homes, division)
        cycles = estimator.start + self._cycles(self._kernel.body, choice, estimator)
        cycles *= GRID_WORKGROUPS.get(team.workgroup, 1.0) if team.groups > 1 else 1.0
        return WorkgroupPlan(team, self._analysis, division, homes, survey.jam, cycles)

    def _division(self, team: Team, choice: _Choice) -> Division:
        one = Team(team.workgroup, team.workgroup)
        inner = {nest: self._division(one, it) for nest, it in choice.nests.items() if it}
        layouts = lay_out(list(choice.nests), team, self._analysis, self._trips, inner)
        cut_tiles(layouts, inner, team.lanes, self._survey.jam)
        stencils = cut_strips(layouts, inner, team, self._survey, self._tuning)
        return Division(layouts, choice.alone, inner, stencils)

    def _cycles(self, block: list[ir.Statement], choice: _Choice, estimator: Estimator) -> float:
        apart: dict[ir.Statement, float] = {each: estimator.alone(each) for each in choice.alone}
        for nest, inner in choice.nests.items():
            if inner:
                inside = self._cycles(nest.loops[-1].body, inner, estimator.one_workgroup(nest))
            apart[nest.loops[0]] = estimator.spread(nest, inside) if inner else estimator.nest(nest)

        def total(block: list[ir.Statement]) -> float:
            operations, others = self._survey.stretch(block)
            cycles = estimator.plain(operations)
            for statement in others:
                if statement in apart:
                    cycles += apart[statement]
                elif self._survey.contents(statement).statements.isdisjoint(apart):
                    cycles += estimator.together(statement)
                else:
                    cycles += sum(map(total, ir.blocks(statement)))
            return cycles

        return total(block)

    def _choose(self, block: list[ir.Statement], estimator: Estimator) -> _Choice:
        """Takes the quickest way to run each statement, from the innermost out."""
        operations, others = self._survey.stretch(block)
        whole = _Choice(estimator.plain(operations))
        for statement in others:
            if ir.blocks(statement):
                whole.add(min(self._options(statement, estimator), key=lambda it: it.cycles))
            else:
                whole.cycles += estimator.together(statement)
        return whole

    def _options(self, statement: ir.Statement, estimator: Estimator) -> Iterator[_Choice]:
        if isinstance(statement, ir.For) and statement.rare:
            yield _Choice(alone=[statement])
            return
        inside = _Choice()
        for inner in ir.blocks(statement):
            inside.add(self._choose(inner, estimator))
        yield inside
        contents = self._survey.contents(statement)
        if contents.loops and not contents.escapes:
            yield _Choice(estimator.alone(statement), alone=[statement])
        nests = self._nests_at(statement, estimator) if isinstance(statement, ir.For) else []
        yield from (_Choice(estimator.nest(nest), {nest: None}) for nest in nests)
        if nests and estimator.team.groups > 1 and can_nest(nest := nests[-1]):
            choice = self._choose(nest.loops[-1].body, estimator.one_workgroup(nest))
            if choice.nests:
                yield _Choice(estimator.spread(nest, choice.cycles), {nest: choice})

    def _nests_at(self, loop: ir.For, estimator: Estimator) -> list[Nest]:
        """A short loop is worth dividing only if it stores to an array that the team shares.

        In one workgroup, so is one that gathers from such an array, and waits for two loads a pass.
        """

        def is_slow(access: ir.Access) -> bool:
            gathers = {MEMORY, loop.index} <= self._analysis.indices.moves_with(access.index)
            shared = (getattr(access.memory, "size", 0) or 0) > MAX_REPLICATED
            return estimator.stores_shared(access) or (gathers and shared and one_workgroup)

        one_workgroup = estimator.team.groups == 1
        worthwhile = loop in self._long or any(map(is_slow, self._survey.contents(loop).accesses))
        return self._nests(loop) if worthwhile else []
