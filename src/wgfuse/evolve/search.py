"""A whole search as a `Program`, which runs the same from Python and in a browser."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.core.program import Dispatch, Program
from wgfuse.core.random import Purpose
from wgfuse.evolve import cma, de, finals, ga, genes, islands, ranking, snes
from wgfuse.evolve.finals import FINALISTS, TRIALS
from wgfuse.evolve.floats import Reals
from wgfuse.evolve.method import Method, Workshop, groups_for, island_key
from wgfuse.evolve.problem import Limits, Problem
from wgfuse.evolve.space import Space
from wgfuse.fusion.arguments import Streams
from wgfuse.fusion.builder import SETTING, ByCopy, ProgramBuilder, Variable
from wgfuse.fusion.fused import wants_fast_math

_METHODS: dict[str, Callable[[Workshop], Method]] = {
    "de": de.build,
    "snes": snes.build,
    "cma": cma.build,
    "ga": ga.build,
}

Rules = tuple[float, float, float]  # The target's cost, the patience and the tolerance.


@dataclass(frozen=True)
class Search:
    """Run the stage "evolve" once for each generation, until it halts at one of the limits.

    "champion" and "record" hold the best so far, "history" is a ring of each generation's cost, and
    "failures" has counts that add up to the number of scores that were not finite.

    To bring migrants from elsewhere, fill their seats in "guests", set those in "taken", run
    "welcome" in place of "evolve", and clear "taken". If the objective raises for one, put another
    point in its seat, and run "readmit": the same generation, from where its guests come in.

    With noise, end by running each of `closing` once. "winner" and "cost" hold the answer.
    """

    program: Program
    method: Method
    points: Variable  # The candidates as the objective gets them.
    stride: int  # The row at which odd generations start there.
    champion: Variable  # Of each island.
    record: Variable  # The same.
    state: tuple[Variable, ...]  # All that one generation hands to the next, or to `closing`.
    closing: tuple[str, ...]
    arguments: tuple[inputs.Group, inputs.Group]  # The user's: by position, and by keyword.


def build(
    problem: Problem,
    limits: Limits,
    builder: ProgramBuilder,
    history_length: int,
    share: range | None = None,
    int64: bool = True,
) -> Search:
    """A `share` is some of the islands. Migration between those is then the host's job too.

    Without `int64`, the objective faults where an integer outgrows 32 bits.
    """
    rules = stopping_rules(problem, limits)
    return _SearchBuilder(problem, builder, share, int64).search(rules, history_length)


def scoring(problem: Problem, builder: ProgramBuilder, points: Reals) -> Program:
    """Its stage "score" fills "costs", for the generation at which the runner stands."""
    objective = _Objective(problem, builder, int64=False)
    with builder.replicating(1 if problem.islands.count > 1 else None):
        costs = builder.array("costs", builder.real, len(points))
        scores = objective.evaluate(builder.data("points", points), 0, len(points), 1, costs)
    return builder.program({"score": [scores, builder.kernel(ranking.rest, 1, last=True)]})


class _Objective:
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
            int64=self._int64,
            fast_math=wants_fast_math(problem.objective),
        )


class _SearchBuilder:
    def __init__(
        self, problem: Problem, builder: ProgramBuilder, share: range | None, int64: bool
    ) -> None:
        self._problem, self._builder = problem, builder
        self._share = share or range(problem.islands.count)
        self._copies = len(self._share) if problem.islands.count > 1 else None
        self._migrates = share is None and problem.islands.neighbours > 0
        self._objective = _Objective(problem, builder, int64)
        self._noisy = bool(builder.user.randoms)

        space, table, key = problem.space, genes.gene_table(problem.space), problem.random.key
        self._box, self._decoding = builder.data("box", table), None
        if space.integer.any() or space.log.any():
            self._decoding = builder.data("decoding", genes.decoding_table(space))
        own, real = "island_" if self._copies else "", builder.real
        with builder.replicating(self._copies):
            self._best = builder.array(f"{own}best", np.int32, 1)
            self._record = builder.data(f"{own}record", np.array(ranking.FIRST_RECORD, real))
            self._champion = builder.array(f"{own}champion", real, problem.genes)
            keys = ByCopy(island_key, (self._share.start, key)) if self._copies else key
            given = table, self._box, self._best, self._record, self._noisy
            method = _METHODS[problem.method](Workshop(builder, problem, self._share, keys, *given))
            (rows,) = method.costs.shape
            self._leaders = builder.array("leaders", np.int32, groups_for(rows))
            self._lows = builder.array("lows", real, groups_for(rows))
            self._method, self._points, self._stride = method, method.candidates, method.stride
            if self._decoding:
                self._points = builder.array("points", real, rows, problem.genes)
                self._stride = 0
            self._favourite = None
            if problem.in_room and self._noisy and method.centre:
                nobody = np.full((problem.genes, 2), math.inf, real)
                self._favourite = builder.data("favourite", nobody)

    def search(self, rules: Rules, history_length: int) -> Search:
        method = self._method
        scoring, (ending, overall) = self._scoring(), self._ending(rules, history_length)
        stages = {"evolve": [*method.propose, *scoring, *ending]}
        if self._problem.seats:
            admitting, following = self._hospitality()
            stages["readmit"] = [*admitting, *scoring, *following, *ending]
            stages["welcome"] = [*method.propose, *stages["readmit"]]
            if self._migrates:
                stages["evolve"] = stages["welcome"]
        closing = self._finals() if self._noisy else {}
        own = self._champion, self._record
        kept = method.candidates, self._points, method.costs, self._best, *own, *method.state
        state = tuple({variable.name: variable for variable in (*kept, *overall)}.values())
        program, points = self._builder.program(stages | closing), (self._points, self._stride)
        given = self._objective.arguments
        return Search(program, method, *points, *own, state, tuple(closing), given)

    def _scoring(self) -> list[Dispatch]:
        """From an island's candidates to its champion, and what its method learns."""
        kernel, method, width = self._builder.kernel, self._method, self._problem.genes
        costs, points, leaders, lows = method.costs, self._points, self._leaders, self._lows
        (rows,), (groups,), decoding = costs.shape, leaders.shape, []
        with self._builder.replicating(self._copies):
            if self._decoding:
                given = self._box, self._decoding, method.candidates, method.stride
                decoding = [kernel(genes.decode, rows * width, *given, points.out)]
            failures = self._builder.array("failures", np.uint32, groups)
            standing = leaders, lows, self._record, self._noisy, self._champion.out
            return [
                *decoding,
                self._objective.evaluate(points, self._stride, rows, 1, costs),
                kernel(ranking.lead, groups, costs, leaders.out, lows.out, failures.out),
                kernel(ranking.keep, width, points, self._stride, *standing),
                *method.learn,
            ]

    def _ending(self, rules: Rules, length: int) -> tuple[list[Dispatch], list[Variable]]:
        """Closes a generation. Several islands are ranked in turn, which adds to the state."""
        builder, noisy, width = self._builder, self._noisy, self._problem.genes
        leaders, lows, best, record = self._leaders, self._lows, self._best, self._record
        floats, steps, state = inputs.Static(self._problem.space.floats), [], []
        if self._copies:
            with builder.replicating(self._copies):
                latest = builder.array("island_history", builder.real, 1)
                ranked, standing = (
                    (leaders, lows, noisy, floats),
                    (best.out, record.out, latest.out),
                )
                steps.append(builder.kernel(ranking.review, 1, *ranked, 0.0, *standing))
            leaders = builder.data("order", np.arange(self._copies, dtype=np.int32))
            lows = _joined(latest)
            best = builder.array("best", np.int32, 1)
            record = builder.data("record", np.array(ranking.FIRST_RECORD, builder.real))
            champion = builder.array("champion", builder.real, width)
            given = self._champion.whole, leaders, lows, record, noisy
            steps.append(builder.kernel(islands.keep_overall, width, *given, champion.out))
            state = [champion, record]
        standing = best.out, record.out, builder.array("history", builder.real, length).out
        ranked = leaders, lows, noisy, floats
        crown = builder.kernel(ranking.crown, 1, *ranked, rules, *standing, last=True)
        return [*steps, crown], state

    def _hospitality(self) -> tuple[list[Dispatch], list[Dispatch]]:
        """What guests add before the scoring, and after it."""
        builder, method, problem = self._builder, self._method, self._problem
        kernel, width, before, after = builder.kernel, problem.genes, [], []
        with builder.replicating(self._copies):
            guests = builder.array("guests", builder.real, problem.seats, width)
            taken = builder.array("taken", np.int32, problem.seats)
            rows, tables = (problem.population, method.stride), (self._box, self._decoding)
            given = rows, *tables, guests, taken, method.candidates.out
            before.append(kernel(islands.admit, problem.seats * width, *given))
            if method.centre:
                ranked = self._leaders, self._lows, taken, method.candidates
                after.append(kernel(islands.follow, width, *ranked, method.centre.out))
            if self._favourite:
                scored = method.costs, taken, self._points
                after.append(kernel(islands.remember, width, *scored, self._favourite.out))
        if self._migrates:
            routes = neighbours, _ = problem.islands.neighbours, problem.islands.interval
            sources = routes, self._noisy, self._champion.whole, self._record.whole
            threads, seats = len(self._share) * neighbours * width, (guests.whole, taken.whole)
            before.insert(0, kernel(islands.migrate, threads, *sources, *(it.out for it in seats)))
        return before, after

    def _finals(self) -> dict[str, list[Dispatch]]:
        builder, width, costs = self._builder, self._problem.genes, self._method.costs
        with builder.replicating(self._copies):
            finalists = builder.array("finalists", builder.real, FINALISTS, width)
            trials = builder.array("trials", builder.real, FINALISTS * TRIALS)
            given = self._points, self._stride, costs, finalists.out
            heats = [builder.kernel(finals.shortlist, FINALISTS * width, *given)]
            if self._favourite:
                heats += [builder.kernel(islands.nominate, width, self._favourite, finalists.out)]
            heats += [self._objective.evaluate(finalists, 0, FINALISTS, TRIALS, trials)]
        with builder.replicating(self._copies and 1):  # So that it is the same kernel.
            winner = builder.array("winner", builder.real, 1, width)
            rematch = self._objective.evaluate(winner, 0, 1, TRIALS, trials)
        table = replace(trials, shape=(len(self._share) * FINALISTS, TRIALS), copies=None)
        cost = builder.array("cost", builder.real, 1)
        outcome = _joined(finalists), table, _joined(winner).out, cost.out
        return {
            "choose": [*heats, builder.kernel(finals.choose, width, *outcome, last=True)],
            "score": [rematch, builder.kernel(finals.average, 1, table, cost.out, last=True)],
        }


def _joined(variable: Variable) -> Variable:
    """The rows of all islands, as one array."""
    rows, *row = variable.shape
    return replace(variable, shape=(rows * (variable.copies or 1), *row), copies=None)


def arguments(problem: Problem, builder: ProgramBuilder) -> tuple[inputs.Group, inputs.Group]:
    shared = builder.user.shared
    args = inputs.pack(*(shared(value, f"args[{i}]") for i, value in enumerate(problem.args)))
    keywords = tuple((name, shared(value, name)) for name, value in problem.keywords.items())
    return args, inputs.Group(dict, keywords)


def stopping_rules(problem: Problem, limits: Limits) -> Rules:
    return target_cost(problem, limits), float(limits.patience or math.inf), limits.tol


def target_cost(problem: Problem, limits: Limits) -> float:
    """Rounded down to a finite score, so that a kernel and the host agree on what reaches it."""
    if limits.target is None:
        return -math.inf
    real = problem.space.real.type
    most = float(np.finfo(real).max)
    exact = min(max(problem.sign * limits.target, -most), most)
    near = real(exact)
    return float(near if float(near) <= exact else np.nextafter(near, real(-math.inf)))


def names(space: Space) -> inputs.Group:
    """Each name, with the limits of an integer, as constants of the kernel."""
    return inputs.pack(
        *(
            inputs.pack(
                inputs.Static(name),
                inputs.pack(*(inputs.Static(int(limit)) for limit in limits if whole)),
            )
            for name, whole, limits in zip(space.names, space.integer, space.limits, strict=False)
        )
    )
