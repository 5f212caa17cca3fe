"""A whole search as a `Program`, which runs the same from Python and in a browser."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.core.program import Dispatch, Language, Program
from wgfuse.core.random import Purpose
from wgfuse.evolve import ga, ranking
from wgfuse.evolve.problem import Problem
from wgfuse.evolve.ranking import FINALISTS, TRIALS
from wgfuse.fusion.arguments import Streams
from wgfuse.fusion.builder import ProgramBuilder, Variable


@dataclass(frozen=True)
class Search:
    """Run the stage "evolve" once for each generation, and then each of `closing` once.

    The buffers "winner" and "cost" then hold the answer, "history" each generation's lowest cost,
    and "failures" counts that add up to the number of scores that were not finite.
    """

    program: Program
    closing: tuple[str, ...]
    evaluations: int


def build(problem: Problem, language: Language) -> Search:
    builder, size, genes = ProgramBuilder(language), problem.population, problem.genes
    thread, tick = inputs.Builtin.THREAD, inputs.Builtin.PROGRESS
    trial = inputs.Call(ranking.trial_of, (thread, tick, builder.user.word(problem.generations)))
    builder.user.streams = Streams(trial, tick, Purpose.OBJECTIVE)
    args = inputs.pack(*(builder.user.shared(a, f"args[{i}]") for i, a in enumerate(problem.args)))

    def evaluate(candidates: Variable, half: int, trials: int, costs: Variable) -> Dispatch:
        return builder.kernel(
            ranking.evaluate,
            half or candidates.shape[0] * trials,
            objective=inputs.Static(problem.objective),
            args=args,
            sign=problem.sign,
            candidates=candidates,
            half=half,
            trials=trials,
            costs=costs.out,
        )

    groups = FINALISTS * math.ceil(math.sqrt(size) / FINALISTS)
    population = builder.array("population", np.float32, 2 * size, genes)
    costs = builder.array("costs", np.float32, size)
    leaders = builder.array("leaders", np.int32, groups)
    failures = builder.array("failures", np.uint32, groups)
    best = builder.array("best", np.int32, 1)
    history = builder.array("history", np.float32, problem.generations)
    winner = builder.array("winner", np.float32, 1, genes)
    cost = builder.array("cost", np.float32, 1)
    kernel, evaluations = builder.kernel, size * problem.generations

    scoring = evaluate(population, size, 1, costs)  # First, as it is the one that may be refused.
    ranked = {"costs": costs, "leaders": leaders}
    stages = {
        "evolve": [
            *ga.propose(builder, problem, population, costs, best),
            scoring,
            kernel(ranking.lead, groups, costs=costs, leaders=leaders.out, failures=failures.out),
            kernel(ranking.crown, 1, last=True, **ranked, best=best.out, history=history.out),
        ]
    }
    if builder.user.randoms:
        finalists = builder.array("finalists", np.float32, FINALISTS, genes)
        trials = builder.array("trials", np.float32, FINALISTS * TRIALS)
        listing = {"population": population, "finalists": finalists.out}
        choosing = {"finalists": finalists, "trials": trials, "winner": winner.out}
        stages["choose"] = [
            kernel(ranking.shortlist, FINALISTS * genes, last=False, **ranked, **listing),
            evaluate(finalists, 0, TRIALS, trials),
            kernel(ranking.choose, genes, last=True, **choosing),
        ]
        stages["score"] = [
            evaluate(winner, 0, TRIALS, trials),
            kernel(ranking.average, 1, last=True, trials=trials, cost=cost.out),
        ]
        evaluations += (FINALISTS + 1) * TRIALS
    else:
        answer = {"winner": winner.out, "cost": cost.out}
        given = {"population": population, "costs": costs, "best": best}
        stages["announce"] = [kernel(ranking.announce, genes, last=True, **given, **answer)]
    return Search(builder.program(stages), tuple(stages)[1:], evaluations)
