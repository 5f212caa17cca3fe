"""The kernels that end a noisy search, in which the best of a generation may just have been lucky.

This is ranking and selection in two stages. Several finalists are scored on many fresh streams, and
the best mean wins. That mean is biased by the choice, so the winner is then scored on yet more.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.evolve.problem import MAX_ISLANDS

FINALISTS = 16
TRIALS = 64


def evaluations(islands: int) -> int:
    """How often a final selection calls the objective. Each island has its own finalists."""
    return (islands * FINALISTS + 1) * TRIALS


def shortlist(thread: int, tick: int, points: Any, stride: int, costs: Any, finalists: Any) -> None:
    """Takes row 0, which is a method's elite or its mean, and the best of each of 15 groups."""
    finalist, column = divmod(thread, points.shape[1])
    row = finalist % len(costs)
    for rival in range(row, len(costs) if finalist else 0, FINALISTS - 1):
        if costs[rival] < costs[row]:
            row = rival
    finalists[finalist, column] = points[(tick - 1) % 2 * stride + row, column]


def choose(column: int, _: int, finalists: Any, trials: Any, winner: Any, cost: Any) -> None:
    """Picks the winner. Its biased cost is kept, to compare it with other devices' winners."""
    best, low = 0, math.inf
    for finalist in range(min(len(finalists), MAX_ISLANDS * FINALISTS)):
        mean = np.mean(trials[finalist])
        if mean < low:
            best, low = finalist, mean
    winner[0, column] = finalists[best, column]
    if column == 0:
        cost[0] = low


def average(thread: int, _: int, trials: Any, cost: Any) -> None:
    """Gives the winner its unbiased cost."""
    cost[thread] = np.mean(trials[0])
