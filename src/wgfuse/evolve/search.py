"""A whole search as a `Program`, which runs the same from Python and in a browser."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.core.program import Dispatch, Program
from wgfuse.core.random import Purpose
from wgfuse.evolve import cma, de, finals, ga, genes, ranking, snes
from wgfuse.evolve.finals import FINALISTS, TRIALS
from wgfuse.evolve.method import Method, Workshop, groups_for
from wgfuse.evolve.problem import Limits, Problem
from wgfuse.evolve.space import Space
from wgfuse.fusion.arguments import Streams
from wgfuse.fusion.builder import SETTING, ProgramBuilder, Variable
from wgfuse.fusion.fused import wants_fast_math

_METHODS: dict[str, Callable[[Workshop], Method]] = {
    "de": de.build,
    "snes": snes.build,
    "cma": cma.build,
    "ga": ga.build,
}


@dataclass(frozen=True)
class Search:
    """Run the stage "evolve" once for each generation, until it halts at one of the limits.

    "champion" and "record" hold the best so far, "history" is a ring of each generation's cost, and
    "failures" has counts that add up to the number of scores that were not finite.

    With noise, then run each of `closing` once. "winner" and "cost" hold the answer.
    """

    program: Program
    method: Method
    points: Variable  # The candidates as the objective gets them.
    stride: int  # The row at which odd generations start there.
    state: tuple[Variable, ...]  # All that one generation hands to the next, or to `closing`.
    closing: tuple[str, ...]
    arguments: tuple[inputs.Group, inputs.Group]  # The user's: by position, and by keyword.


def build(problem: Problem, limits: Limits, builder: ProgramBuilder, history_length: int) -> Search:
    space, array, data, kernel = problem.space, builder.array, builder.data, builder.kernel
    trial = inputs.Call(ranking.trial_of, (inputs.Builtin.THREAD, SETTING))
    builder.user.streams = Streams(trial, inputs.Builtin.PROGRESS, Purpose.OBJECTIVE)
    users = arguments(problem, builder)
    call = inputs.Static(problem.objective), names(space), *users, problem.sign
    noisy = bool(builder.user.randoms)

    def evaluate(
        points: Variable, stride: int, rows: int, trials: int, costs: Variable
    ) -> Dispatch:
        return kernel(
            ranking.evaluate,
            rows * trials,
            *(*call, points, stride, trials, costs.out),
            forgiving=problem.forgiving,
            setting=trials,
            fast_math=wants_fast_math(problem.objective),
        )

    table = genes.gene_table(space)
    box, best = data("box", table), array("best", np.int32, 1)
    record = data("record", np.array(ranking.FIRST_RECORD))
    method = _METHODS[problem.method](Workshop(builder, problem, table, box, best, record, noisy))
    costs, (rows,), width = method.costs, method.costs.shape, problem.genes
    points, stride, decoding = method.candidates, method.stride, []
    if space.integer.any() or space.log.any():
        given = box, data("decoding", genes.decoding_table(space)), points, stride
        points, stride = array("points", np.float32, rows, width), 0
        decoding = [kernel(genes.decode, rows * width, *given, points.out)]

    groups = groups_for(rows)
    leaders, lows = array("leaders", np.int32, groups), array("lows", np.float32, groups)
    failures = array("failures", np.uint32, groups)
    champion = array("champion", np.float32, width)
    history = array("history", np.float32, history_length)
    rules = target_cost(problem, limits), float(limits.patience or math.inf), limits.tol
    standing = best.out, record.out, history.out
    stages = {
        "evolve": [
            *method.propose,
            *decoding,
            evaluate(points, stride, rows, 1, costs),
            kernel(ranking.lead, groups, costs, leaders.out, lows.out, failures.out),
            kernel(ranking.keep, width, points, stride, leaders, lows, record, noisy, champion.out),
            *method.learn,
            kernel(ranking.crown, 1, leaders, lows, noisy, rules, *standing, last=True),
        ]
    }
    if noisy:
        finalists = array("finalists", np.float32, FINALISTS, width)
        trials = array("trials", np.float32, FINALISTS * TRIALS)
        winner, cost = array("winner", np.float32, 1, width), array("cost", np.float32, 1)
        stages["choose"] = [
            kernel(finals.shortlist, FINALISTS * width, points, stride, costs, finalists.out),
            evaluate(finalists, 0, FINALISTS, TRIALS, trials),
            kernel(finals.choose, width, finalists, trials, winner.out, last=True),
        ]
        stages["score"] = [
            evaluate(winner, 0, 1, TRIALS, trials),
            kernel(finals.average, 1, trials, cost.out, last=True),
        ]
    kept = method.candidates, points, costs, best, champion, record, *method.state
    state = {variable.name: variable for variable in kept}.values()
    program, closing = builder.program(stages), tuple(stages)[1:]
    return Search(program, method, points, stride, tuple(state), closing, users)


def arguments(problem: Problem, builder: ProgramBuilder) -> tuple[inputs.Group, inputs.Group]:
    shared = builder.user.shared
    args = inputs.pack(*(shared(value, f"args[{i}]") for i, value in enumerate(problem.args)))
    keywords = tuple((name, shared(value, name)) for name, value in problem.keywords.items())
    return args, inputs.Group(dict, keywords)


def target_cost(problem: Problem, limits: Limits) -> float:
    """Rounded down to a finite float32, so that a kernel and the host agree on what reaches it."""
    if limits.target is None:
        return -math.inf
    most = float(np.finfo(np.float32).max)
    exact = min(max(problem.sign * limits.target, -most), most)
    near = np.float32(exact)
    return float(near if float(near) <= exact else np.nextafter(near, np.float32(-math.inf)))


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
