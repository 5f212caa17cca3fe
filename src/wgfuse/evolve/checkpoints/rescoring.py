"""Scores a checkpoint's candidates again, to see whether they are of the present objective.

Another device or release rounds otherwise, and a threshold, a cancellation or chaos can make that
a large change of score. So a score that differs is compared with those of the candidate's close
neighbours, which show what rounding can do there.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.evolve.runs.base import SearchRun
from wgfuse.evolve.space import Reals, Space

SAMPLE = 64  # So many candidates are scored again, and the first is the best.
SUSPECTS = 16  # Of those whose scores differ, so many have their neighbours scored too.
NEIGHBOURS = 32
# If a `Random` has no seed, the best scores of the last few generations are compared with the best
# on so many fresh streams.
RECENT, STREAMS = 5, 16
MARGIN = 4  # A stored score may lie outside the range of the fresh ones by so many times its width.


class ScoreTolerance(NamedTuple):
    score: float  # The relative difference that is always forgiven.
    reach: float  # How far away the furthest neighbours lie, relative to a parameter's size.


# Near an optimum, a score changes by one rounding error over about the square root of one.
FLOAT32, FLOAT64 = ScoreTolerance(1e-3, 2.0**-11), ScoreTolerance(1e-6, 2.0**-22)


class ScoreMismatch(NamedTuple):
    then: float
    now: float


def mismatch(run: SearchRun, tolerance: ScoreTolerance) -> ScoreMismatch | None:
    """A score of a restored search that rounding cannot account for, if there is one."""
    points, stored = _sample(run)
    if not len(points):
        return None
    if not run.repeatable:
        return _beyond_the_noise(run, points, tolerance)
    last = run.generation - 1
    fresh = run.score(points, last, forgiving=False)
    if fresh is None:
        fresh = run.score(points, last, forgiving=True)
    if fresh is None:
        return None
    differing = np.flatnonzero(abs(fresh - stored) > tolerance.score * abs(stored))
    if not len(differing) or (differing[0] and 2 * len(differing) <= len(points)):
        return None
    suspects = differing[:SUSPECTS]
    around = _neighbours(run.problem.space, points[suspects], tolerance.reach)
    costs = run.score(around.reshape(-1, points.shape[1]), last, forgiving=True)
    if costs is None:
        return None
    rows = zip(suspects, costs.reshape(len(suspects), NEIGHBOURS), strict=True)
    wrong = [i for i, near in rows if not _within(stored[i], np.append(near, fresh[i]), tolerance)]
    if 2 * len(wrong) <= len(suspects):
        return None
    return ScoreMismatch(*(run.problem.sign * float(each[wrong[0]]) for each in (stored, fresh)))


def _beyond_the_noise(
    run: SearchRun, points: Reals, tolerance: ScoreTolerance
) -> ScoreMismatch | None:
    """The stored run's streams are lost, so only scores that lie far apart show anything."""
    sign = run.problem.sign
    stored = sign * run.history[-RECENT:]
    trials = (run.score(points, stream, forgiving=True) for stream in range(STREAMS))
    fresh = np.array([np.inf if costs is None else costs.min() for costs in trials], np.float64)
    if len(stored) < RECENT or not np.isfinite([*stored, *fresh]).all():
        return None
    gap = max(fresh.min() - stored.max(), stored.min() - fresh.max())
    if gap <= MARGIN * (np.ptp(stored) + np.ptp(fresh)) + tolerance.score * abs(stored[-1]):
        return None
    return ScoreMismatch(sign * float(stored[-1]), sign * float(np.median(fresh)))


def _sample(run: SearchRun) -> tuple[Reals, Reals]:
    """The best point and some of the last generation. Infeasible ones may raise, so they go."""
    points, costs = run.last_generation()
    spread = np.unique(np.linspace(0, len(costs) - 1, SAMPLE - 1).astype(int))
    rows = [int(np.argmin(costs)), *spread]
    points, costs = points[rows], costs[rows]
    if not run.noisy:  # With noise, the incumbent may have been scored on an earlier stream.
        points[0], costs[0] = run.snapshot.incumbent
    return points[np.isfinite(costs)], costs[np.isfinite(costs)]


def _neighbours(space: Space, points: Reals, reach: float) -> Reals:
    """Each point's neighbours, along a second axis: in opposite pairs, and at many distances."""
    low, high = space.limits.T
    size = np.maximum(abs(points), np.where(space.log, 0, np.minimum(high - low, 1)))
    steps = np.random.default_rng(0).uniform(-1, 1, (NEIGHBOURS // 2, len(space)))
    steps *= reach * np.geomspace(1, 2.0**-10, len(steps))[:, None] * ~space.integer
    moved = points[:, None] + np.concatenate([steps, -steps]) * size[:, None]
    return np.asarray(np.clip(moved, low, high), space.real)


def _within(stored: float, costs: NDArray[np.floating], tolerance: ScoreTolerance) -> bool:
    finite = costs[np.isfinite(costs)].astype(np.float64)
    if not len(finite):
        return False
    slack = MARGIN * np.ptp(finite) + tolerance.score * abs(stored)
    return bool(finite.min() - slack <= stored <= finite.max() + slack)
