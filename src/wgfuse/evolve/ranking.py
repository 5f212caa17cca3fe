"""The kernels that every method needs: scoring candidates, and finding the best of them.

A cost is a score with the sign that makes lower better. One that is not finite becomes infinity.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.intrinsics import as_score, own

FINALISTS = 16
TRIALS = 64


def trial_of(thread: int, tick: int, generations: int) -> int:
    """The row of a thread's random stream. Within a generation, all candidates share one."""
    return thread % TRIALS if tick >= generations else 0


def evaluate(
    thread: int,
    tick: int,
    objective: Any,
    args: Any,
    sign: float,
    candidates: Any,
    half: int,
    trials: int,
    costs: Any,
) -> None:
    candidate = candidates[tick % 2 * half + thread // trials]
    cost = sign * as_score(objective, objective(own(candidate), *args))
    costs[thread] = cost if math.isfinite(cost) else math.inf


def lead(group: int, tick: int, costs: Any, leaders: Any, failures: Any) -> None:
    """The first level of an argmin: each thread takes every nth candidate, for coalesced reads."""
    leader, failed = group % len(costs), 0
    for i in range(group, len(costs), len(leaders)):
        failed += int(costs[i] == math.inf)
        if costs[i] < costs[leader]:
            leader = i
    leaders[group] = leader
    failures[group] += failed


def _best_leader(costs: Any, leaders: Any, first: int, step: int) -> Any:
    best = leaders[first]
    for i in range(first + step, len(leaders), step):
        if costs[leaders[i]] < costs[best]:
            best = leaders[i]
    return best


def crown(_: int, generation: int, costs: Any, leaders: Any, best: Any, history: Any) -> None:
    """The second level, on one thread."""
    best[0] = _best_leader(costs, leaders, 0, 1)
    history[generation] = costs[best[0]]


def announce(
    gene: int, tick: int, population: Any, costs: Any, best: Any, winner: Any, cost: Any
) -> None:
    """Without noise, the last generation's best is the answer."""
    winner[0, gene] = population[(tick - 1) % 2 * len(costs) + best[0], gene]
    if gene == 0:
        cost[0] = costs[best[0]]


# With noise, the best of one generation is partly luck. So several finalists are scored on many
# fresh streams, and then the winner on yet more, as the choice has biased those scores too.


def shortlist(
    thread: int, tick: int, population: Any, costs: Any, leaders: Any, finalists: Any
) -> None:
    finalist, gene = divmod(thread, population.shape[1])
    leader = _best_leader(costs, leaders, finalist, FINALISTS)
    finalists[finalist, gene] = population[(tick - 1) % 2 * len(costs) + leader, gene]


def choose(gene: int, tick: int, finalists: Any, trials: Any, winner: Any) -> None:
    means = np.mean(trials[: FINALISTS * TRIALS].reshape(FINALISTS, TRIALS), axis=1)
    winner[0, gene] = finalists[np.argmin(means), gene]


def average(_: int, tick: int, trials: Any, cost: Any) -> None:
    cost[0] = np.mean(trials[:TRIALS])
