"""Assembles a whole search as one `Program`, which runs the same from Python and in a browser."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.core.program import Dispatch, Program
from wgfuse.core.random import Purpose
from wgfuse.evolve.kernels import final_selection, genes, islands, ranking
from wgfuse.evolve.kernels.final_selection import FINALISTS, TRIALS
from wgfuse.evolve.kernels.threads import groups_for
from wgfuse.evolve.methods import cma, de, ga, snes
from wgfuse.evolve.methods.base import Method, MethodContext
from wgfuse.evolve.problem import Limits, Problem
from wgfuse.evolve.space import Reals, Space
from wgfuse.fusion.arguments import Streams
from wgfuse.fusion.builder import SETTING, ByCopy, ProgramBuilder, Variable
from wgfuse.fusion.fused import wants_fast_math

_METHODS: dict[str, Callable[[MethodContext], Method]] = {
    "de": de.build,
    "snes": snes.build,
    "cma": cma.build,
    "ga": ga.build,
}

Rules = tuple[float, float, float]  # The target's cost, the patience and the tolerance.


@dataclass(frozen=True)
class SearchProgram:
    """A search's program, with what a host must know to run it.

    Run the stage "evolve" once for each generation, until it halts at one of the limits. The
    buffers "incumbent" and "stats" hold the best so far, "history" is a ring of each generation's
    cost, and "failures" has counts that add up to the number of scores that were not finite.

    To bring migrants from elsewhere, write them to their slots in "migrants", set those slots in
    "occupied", run "immigrate" in place of "evolve", and clear "occupied". If the objective raises
    for a migrant, put another point in its slot and run "reinsert", which repeats that generation
    from where the migrants come in.

    With noise, end by running each of `selection_stages` once. "winner" and "cost" then hold the
    answer.
    """

    program: Program
    method: Method
    points: Variable  # The candidates as the objective gets them.
    stride: int  # The row of `points` at which odd generations start.
    incumbent: Variable  # Each island has its own.
    stats: Variable  # Each island has its own.
    state: tuple[Variable, ...]  # All that one generation hands to the next, or to the selection.
    selection_stages: tuple[str, ...]
    arguments: tuple[inputs.Group, inputs.Group]  # The user's, by position and by keyword.


def build(
    problem: Problem,
    limits: Limits,
    builder: ProgramBuilder,
    history_length: int,
    shard: range | None = None,
    int64: bool = True,
) -> SearchProgram:
    """With a `shard`, it builds only those islands, and leaves all migration to the host.

    Without `int64`, the objective faults where an integer outgrows 32 bits.
    """
    rules = stopping_rules(problem, limits)
    return _SearchBuilder(problem, builder, shard, int64).search(rules, history_length)


def scoring(problem: Problem, builder: ProgramBuilder, points: Reals) -> Program:
    """A program whose stage "score" fills "costs", on the streams of the runner's generation."""
    objective = _Objective(problem, builder, int64=False)
    with builder.replicating(1 if problem.islands.count > 1 else None):
        costs = builder.array("costs", builder.real, len(points))
        scores = objective.evaluate(builder.data("points", points), 0, len(points), 1, costs)
    return builder.program({"score": [scores, builder.kernel(ranking.end_stage, 1, last=True)]})


class _Objective:
    """Makes the dispatches that call the user's function."""

    def __init__(self, problem: Problem, builder: ProgramBuilder, int64: bool) -> None:
        self._problem, self._builder, self._int64 = problem, builder, int64
        trial = inputs.Computed(ranking.trial_of, (inputs.Builtin.THREAD, SETTING))
        builder.user.streams = Streams(trial, inputs.Builtin.PROGRESS, Purpose.OBJECTIVE)
        self.arguments = arguments(problem, builder)

    def evaluate(
        self, points: Variable, stride: int, rows: int, trials: int, costs: Variable
    ) -> Dispatch:
        problem = self._problem
        call = inputs.Static(problem.objective), names(problem.space), *self.arguments
        return self._builder.kernel(
            ranking.evaluate,
            rows * trials,
            *(*call, problem.sign, points, stride, trials, costs.out),
            forgiving=problem.forgiving,
            setting=trials,
            large=True,
            int64=self._int64,
            fast_math=wants_fast_math(problem.objective),
        )


class _SearchBuilder:
    def __init__(
        self, problem: Problem, builder: ProgramBuilder, shard: range | None, int64: bool
    ) -> None:
        self._problem, self._builder = problem, builder
        self._islands = shard or range(problem.islands.count)
        self._copies = len(self._islands) if problem.islands.count > 1 else None
        self._migrates = shard is None and problem.islands.neighbours > 0
        self._objective = _Objective(problem, builder, int64)
        self._noisy = bool(builder.user.randoms)

        space, table, key = problem.space, genes.gene_table(problem.space), problem.random.key
        self._box, self._decoding = builder.data("box", table), None
        if space.integer.any() or space.log.any():
            self._decoding = builder.data("decoding", genes.decoding_table(space))
        prefix, real = "island_" if self._copies else "", builder.real
        with builder.replicating(self._copies):
            self._best = builder.array(f"{prefix}best", np.int32, 1)
            self._stats = builder.data(f"{prefix}stats", np.array(ranking.INITIAL_STATS, real))
            self._incumbent = builder.array(f"{prefix}incumbent", real, problem.genes)
            keys = ByCopy(islands.island_key, (self._islands.start, key)) if self._copies else key
            given = keys, table, self._box, self._best, self._stats, self._noisy
            method = _METHODS[problem.method](
                MethodContext(builder, problem, self._islands, *given)
            )
            (rows,) = method.costs.shape
            self._group_rows = builder.array("group_rows", np.int32, groups_for(rows))
            self._group_costs = builder.array("group_costs", real, groups_for(rows))
            self._method, self._points, self._stride = method, method.candidates, method.stride
            if self._decoding:
                self._points = builder.array("points", real, rows, problem.genes)
                self._stride = 0
            self._best_migrant = None
            if problem.in_room and self._noisy and method.centre:
                none_yet = np.full((problem.genes, 2), math.inf, real)
                self._best_migrant = builder.data("best_migrant", none_yet)

    def search(self, rules: Rules, history_length: int) -> SearchProgram:
        method = self._method
        scoring, (ending, overall) = self._scoring(), self._ending(rules, history_length)
        stages = {"evolve": [*method.propose, *scoring, *ending]}
        if self._problem.slots:
            before, after = self._migration()
            stages["reinsert"] = [*before, *scoring, *after, *ending]
            stages["immigrate"] = [*method.propose, *stages["reinsert"]]
            if self._migrates:
                stages["evolve"] = stages["immigrate"]
        selection = self._final_selection() if self._noisy else {}
        ranked = self._best, self._incumbent, self._stats
        kept = method.candidates, self._points, method.costs, *ranked, *method.state, *overall
        return SearchProgram(
            self._builder.program(stages | selection),
            method,
            self._points,
            self._stride,
            self._incumbent,
            self._stats,
            state=tuple({variable.name: variable for variable in kept}.values()),
            selection_stages=tuple(selection),
            arguments=self._objective.arguments,
        )

    def _scoring(self) -> list[Dispatch]:
        """Scores an island's candidates, updates its incumbent, and lets its method learn."""
        kernel, method, width = self._builder.kernel, self._method, self._problem.genes
        costs, points, argmin = method.costs, self._points, (self._group_rows, self._group_costs)
        (rows,), (groups,), decoding = costs.shape, self._group_rows.shape, []
        with self._builder.replicating(self._copies):
            if self._decoding:
                given = self._box, self._decoding, method.candidates, method.stride
                decoding = [kernel(genes.decode, rows * width, *given, points.out)]
            failures = self._builder.array("failures", np.uint32, groups)
            ranked = *argmin, self._stats, self._noisy, self._incumbent.out
            return [
                *decoding,
                self._objective.evaluate(points, self._stride, rows, 1, costs),
                kernel(
                    ranking.argmin_groups, groups, costs, *(it.out for it in (*argmin, failures))
                ),
                kernel(ranking.update_incumbent, width, points, self._stride, *ranked),
                *method.learn,
            ]

    def _ending(self, rules: Rules, length: int) -> tuple[list[Dispatch], list[Variable]]:
        """The dispatches that end a generation, and the state that they add.

        If there are several islands, each first updates its own statistics. They are then ranked
        as if each were one group of candidates, for an overall incumbent and overall statistics.
        """
        builder, noisy, width = self._builder, self._noisy, self._problem.genes
        rows, costs, best, stats = self._group_rows, self._group_costs, self._best, self._stats
        float_limits, steps, state = inputs.Static(self._problem.space.float_limits), [], []
        if self._copies:
            with builder.replicating(self._copies):
                latest = builder.array("island_history", builder.real, 1)
                ranked, outputs = (
                    (rows, costs, noisy, float_limits),
                    (best.out, stats.out, latest.out),
                )
                steps.append(builder.kernel(ranking.update_stats, 1, *ranked, 0.0, *outputs))
            rows = builder.data("order", np.arange(self._copies, dtype=np.int32))
            costs = _joined(latest)
            best = builder.array("best", np.int32, 1)
            stats = builder.data("stats", np.array(ranking.INITIAL_STATS, builder.real))
            incumbent = builder.array("incumbent", builder.real, width)
            given = self._incumbent.whole, rows, costs, stats, noisy
            steps.append(builder.kernel(islands.update_overall, width, *given, incumbent.out))
            state = [incumbent, stats]
        outputs = best.out, stats.out, builder.array("history", builder.real, length).out
        ranked = rows, costs, noisy, float_limits
        last = builder.kernel(ranking.end_generation, 1, *ranked, rules, *outputs, last=True)
        return [*steps, last], state

    def _migration(self) -> tuple[list[Dispatch], list[Dispatch]]:
        """The dispatches that migrants need before the scoring, and those after it."""
        builder, method, problem = self._builder, self._method, self._problem
        kernel, width, before, after = builder.kernel, problem.genes, [], []
        with builder.replicating(self._copies):
            migrants = builder.array("migrants", builder.real, problem.slots, width)
            occupied = builder.array("occupied", np.int32, problem.slots)
            rows, tables = (problem.population, method.stride), (self._box, self._decoding)
            given = rows, *tables, migrants, occupied, method.candidates.out
            before.append(kernel(islands.insert_migrants, problem.slots * width, *given))
            if method.centre:
                ranked = self._group_rows, self._group_costs, occupied, method.candidates
                after.append(kernel(islands.recentre, width, *ranked, method.centre.out))
            if self._best_migrant:
                scored = method.costs, occupied, self._points, self._best_migrant.out
                after.append(kernel(islands.keep_best_migrant, width, *scored))
        if self._migrates:
            routes = neighbours, _ = problem.islands.neighbours, problem.islands.interval
            sources = routes, self._noisy, self._incumbent.whole, self._stats.whole
            threads = len(self._islands) * neighbours * width
            slots = migrants.whole.out, occupied.whole.out
            before.insert(0, kernel(islands.migrate, threads, *sources, *slots))
        return before, after

    def _final_selection(self) -> dict[str, list[Dispatch]]:
        builder, width, costs = self._builder, self._problem.genes, self._method.costs
        kernel = builder.kernel
        with builder.replicating(self._copies):
            finalists = builder.array("finalists", builder.real, FINALISTS, width)
            trials = builder.array("trials", builder.real, FINALISTS * TRIALS)
            given = self._points, self._stride, costs, finalists.out
            steps = [kernel(final_selection.shortlist, FINALISTS * width, *given)]
            if self._best_migrant:
                steps += [
                    kernel(islands.shortlist_migrant, width, self._best_migrant, finalists.out)
                ]
            steps += [self._objective.evaluate(finalists, 0, FINALISTS, TRIALS, trials)]
        # With islands `evaluate` is replicated, so it must be here too, to be the same kernel.
        with builder.replicating(self._copies and 1):
            winner = builder.array("winner", builder.real, 1, width)
            again = self._objective.evaluate(winner, 0, 1, TRIALS, trials)
        table = replace(trials, shape=(len(self._islands) * FINALISTS, TRIALS), copies=None)
        cost = builder.array("cost", builder.real, 1)
        outcome = _joined(finalists), table, _joined(winner).out, cost.out
        return {
            "choose": [*steps, kernel(final_selection.choose, width, *outcome, last=True)],
            "score": [again, kernel(final_selection.average, 1, table, cost.out, last=True)],
        }


def _joined(variable: Variable) -> Variable:
    """The rows of all islands, as one array."""
    rows, *row = variable.shape
    return replace(variable, shape=(rows * (variable.copies or 1), *row), copies=None)


def arguments(problem: Problem, builder: ProgramBuilder) -> tuple[inputs.Group, inputs.Group]:
    """The objective's further arguments, by position and by keyword, as inputs of a kernel."""
    shared = builder.user.shared
    args = inputs.pack(*(shared(value, f"args[{i}]") for i, value in enumerate(problem.args)))
    keywords = tuple((name, shared(value, name)) for name, value in problem.keywords.items())
    return args, inputs.Group(dict, keywords)


def stopping_rules(problem: Problem, limits: Limits) -> Rules:
    """The rules that the device applies. The others need the host."""
    return target_cost(problem, limits), float(limits.patience or math.inf), limits.tol


def target_cost(problem: Problem, limits: Limits) -> float:
    """It is rounded down in the search's dtype, so kernel and host agree on what reaches it."""
    if limits.target is None:
        return -math.inf
    real = problem.space.real.type
    most = float(np.finfo(real).max)
    exact = min(max(problem.sign * limits.target, -most), most)
    near = real(exact)
    return float(near if float(near) <= exact else np.nextafter(near, real(-math.inf)))


def names(space: Space) -> inputs.Group:
    """The parameters' names, each with its limits if it is an integer, as a kernel's constants."""
    return inputs.pack(
        *(
            inputs.pack(
                inputs.Static(name),
                inputs.pack(*(inputs.Static(int(limit)) for limit in limits if whole)),
            )
            for name, whole, limits in zip(space.names, space.integer, space.limits, strict=False)
        )
    )
