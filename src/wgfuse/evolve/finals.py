"""The kernels that end a noisy search, where the best of one generation is partly luck.

Several finalists are scored on many fresh streams, and then the winner on yet more, as the choice
has biased those scores too.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.evolve.problem import MAX_ISLANDS

FINALISTS = 16
TRIALS = 64


def evaluations(islands: int) -> int:
    """Each island has its own finalists."""
    return (islands * FINALISTS + 1) * TRIALS


def shortlist(thread: int, tick: int, points: Any, stride: int, costs: Any, finalists: Any) -> None:
    """Row 0, which is a method's elite or its mean, and the best row of each of 15 classes."""
    finalist, column = divmod(thread, points.shape[1])
    row = finalist % len(costs)
    for rival in range(row, len(costs) if finalist else 0, FINALISTS - 1):
        if costs[rival] < costs[row]:
            row = rival
    finalists[finalist, column] = points[(tick - 1) % 2 * stride + row, column]


def choose(column: int, _: int, finalists: Any, trials: Any, winner: Any, cost: Any) -> None:
    """The winner's cost here is the biased one, by which it can be set against another device's."""
    best, low = 0, math.inf
    for finalist in range(min(len(finalists), MAX_ISLANDS * FINALISTS)):
        mean = np.mean(trials[finalist])
        if mean < low:
            best, low = finalist, mean
    winner[0, column] = finalists[best, column]
    if column == 0:
        cost[0] = low


def average(thread: int, _: int, trials: Any, cost: Any) -> None:
    cost[thread] = np.mean(trials[0])
