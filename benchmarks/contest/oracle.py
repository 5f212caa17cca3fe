"""Checks every row of a contestant's results, by rules that are the same for all.

Most rows must agree with float64 within TOLERANCE. But an argmax or a chaotic orbit can magnify a
rounding error without limit, and then no float32 program can follow float64. Such a row passes
only if float64 itself, disturbed by errors of that size, spreads over its results.
"""

from math import pi, sqrt

import numpy as np

TOLERANCE = 1e-4
DISTURBANCE = 1e-6  # Of the state, at each step: a few roundings of a float32.
SAMPLES = 32, 1024, 32_768  # Disturbed runs of a row. Each round takes only the rows still outside.
MAX_RUNS = 2**21  # In a round. Results that are simply wrong would ask for more.
SIGMAS = 6  # A true sample strays so far twice in a billion times.


def scale(xp, x):
    """Errors are absolute up to 1, and relative beyond."""
    return xp.maximum(abs(x), 1)


def agree(results, reference):
    """For each row, whether all its numbers are within the tolerance."""
    return _whole_rows(abs(results - reference) <= TOLERANCE * scale(np, reference))


def _whole_rows(flags):
    return flags.reshape(len(flags), -1).all(1)


def _verdict(rows, close, passed):
    return {"close": int(close), "sensitive": int(passed - close), "wrong": int(rows - passed)}


def judge(case, attempts, in_float64):
    """A verdict on each of several contestants' results, which share the disturbed runs."""
    if case.workload == "pi":
        return [_judge_hits(hits, *case.size) for hits in attempts]
    if case.method:  # Searches take their own paths, so their best scores are only shown.
        return [_verdict(1, finite, finite) for finite in np.isfinite(attempts).astype(int)]

    problem = case.problem()
    (exact,) = in_float64(problem)
    attempts = [each if each.shape == exact.shape else exact * np.nan for each in attempts]
    low, high = exact.copy(), exact.copy()

    def inside(results):
        # A sample never quite reaches the ends of its distribution.
        slack = TOLERANCE * scale(np, exact) + (high - low) / 4
        return _whole_rows((low - slack <= results) & (results <= high + slack))

    for samples in SAMPLES:
        outside = [np.flatnonzero(~inside(results)) for results in attempts]
        hopeful = [rows for rows in outside if 0 < len(rows) * samples <= MAX_RUNS]
        if not hopeful:
            break
        rows = np.unique(np.concatenate(hopeful))
        part = problem._replace(batch=[array[rows] for array in problem.batch])
        spread = in_float64(part, samples, lambda xp, x: DISTURBANCE * scale(xp, x))
        low[rows] = np.minimum(low[rows], spread.min(0))
        high[rows] = np.maximum(high[rows], spread.max(0))
    return [_verdict(len(exact), agree(each, exact).sum(), inside(each).sum()) for each in attempts]


def _judge_hits(hits, rows, points):
    """Each row must be binomial, and so must their mean and variance. The last would show rows
    that shared their points, or that drew fewer."""
    chance = pi / 4
    z = (hits - points * chance) / sqrt(points * chance * (1 - chance))
    sound = abs(z.mean()) < SIGMAS / sqrt(rows) and abs(z.var() - 1) < SIGMAS * sqrt(2 / rows)
    passed = (abs(z) < SIGMAS).sum() if sound and len(z) == rows else 0
    return _verdict(rows, passed, passed)
