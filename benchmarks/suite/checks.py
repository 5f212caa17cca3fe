"""Decides whether a contestant's results are right, before they are timed."""

import math
import time
from typing import NamedTuple

import numpy as np
from scipy import stats

import wgfuse

MOST_ROWS = 2**16  # Of a larger batch, about so many rows are compared, evenly spread.
CPYTHON_ROWS, CPYTHON_SECONDS = 16, 0.5
FLOAT64_TOLERANCE = 1e-8
FALSE_ALARMS = 1e-6  # About the chance that a statistical test fails on right results.
FEWEST_ROWS = 16  # With fewer, such a test has no power, and ties can make it fail.


class Wrong(Exception):
    pass


def _stride(rows):
    return rows // MOST_ROWS | 1  # An odd one does not keep to a few columns of a grid.


def compared(results):
    """A matrix, with a line for each row that is compared."""
    parts = results if isinstance(results, tuple) else [results]
    return np.column_stack([part[:: _stride(len(part))] for part in parts]).astype(float)


class Sample(NamedTuple):
    lines: list  # Their places in what `compared` gives.
    results: np.ndarray
    is_tuple: bool
    is_random: bool


def in_cpython(case):
    """As many rows as CPython runs in a moment, and at least the last."""
    batch, *shared = case.arguments()
    rows = range(0, len(batch), _stride(len(batch)))
    found, deadline = {}, time.perf_counter() + CPYTHON_SECONDS
    for line in np.unique(np.linspace(0, len(rows) - 1, CPYTHON_ROWS).astype(int))[::-1].tolist():
        given = [it.stream(rows[line]) if isinstance(it, wgfuse.Random) else it for it in shared]
        found[line] = result = case.program.function(batch[rows[line]], *given)
        if time.perf_counter() > deadline:
            break
    results = np.array(list(found.values()), float).reshape(len(found), -1)
    is_random = any(isinstance(it, wgfuse.Random) for it in shared)
    return Sample(list(found), results, isinstance(result, tuple), is_random)


class Judge:
    """Checks all results for one program and setting, against CPython and the first that passed."""

    def __init__(self, program, sample):
        self._program, self._sample, self._first = program, sample, None

    def __call__(self, results, dtype, name, same_draws):
        """The names of what the results agree with. It raises `Wrong` if they differ from any."""
        sample, agreeing = self._sample, []
        if not np.isfinite(results).all() or results.shape[1] != sample.results.shape[1]:
            raise Wrong("its results are not finite, or have the wrong shape")
        if same_draws or not sample.is_random:
            self._match(results[sample.lines], sample.results, dtype, "CPython")
            agreeing.append("CPython")
        if self._first is None:
            self._first = results, dtype, f"{name} in {dtype}"
            return agreeing
        if sample.is_random and len(results) < FEWEST_ROWS:
            return agreeing
        expected, their_dtype, theirs = self._first
        compare = self._match_in_law if sample.is_random else self._match
        compare(results, expected, min(dtype, their_dtype), theirs)
        return agreeing if theirs == f"{name} in {dtype}" else [*agreeing, theirs]

    def _match(self, results, expected, dtype, theirs):
        rows, tolerance = len(results), self._program.tolerance
        spare = min(math.ceil((1 - self._program.share) * rows), rows // 2)
        if dtype == "float64":  # Even this rounding can change a chaotic orbit's count.
            tolerance, spare = FLOAT64_TOLERANCE, spare // 10
        usual = abs(expected).mean(axis=0 if self._sample.is_tuple else None)
        close = abs(results - expected) <= tolerance * np.maximum(abs(expected), usual)
        if (wrong := np.sum(~close.all(axis=1))) > spare:
            raise Wrong(f"{wrong:,} of {rows:,} rows differ from {theirs}")

    def _match_in_law(self, results, expected, dtype, theirs):
        """Student's paired test, on the results and on their squared distances from the mean.

        If both have the same law, each row's difference is symmetric about zero, whatever that law
        is. If they also made the same draws, only rounding is left, and it may have a bias.
        """
        rows, centre = len(results), (results + expected).mean(axis=0) / 2
        pairs = (results, expected), ((results - centre) ** 2, (expected - centre) ** 2)
        for ours, other in pairs:
            differences = ours - other
            error = differences.std(axis=0, ddof=1) / math.sqrt(rows)
            rounding = (1e-4 if dtype == "float32" else FLOAT64_TOLERANCE) * abs(other).mean(axis=0)
            allowed = stats.t.isf(FALSE_ALARMS / 2, rows - 1) * error + rounding
            if np.any(abs(differences.mean(axis=0)) > allowed):
                raise Wrong(f"its distribution differs from that of {theirs}")
