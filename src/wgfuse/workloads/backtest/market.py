"""What a strategy may know at each close, and what happens next.

Every signal is a moving average, so none depends on a later price. Each is divided by a
volatility, so the same genes suit daily shares and hourly coins.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wgfuse.workloads.policy import Vector

SHORT, LONG = 20, 120  # Spans of the averages, in closes.
MAX_SIGNAL = 3.0
_TINY = 1e-12


class Market(NamedTuple):
    """A row for each close but the last. Only `returns` looks past that close."""

    signals: Vector  # The whole market's volatility, and its short and long momentum.
    equal: Vector  # Equal weights over the assets that have a price there, and so can be traded.
    momentum: Vector  # Weights over the same assets, which favour those that have been rising.
    returns: Vector  # From this close to the next.

    def part(self, start: int | None, stop: int | None) -> Market:
        return Market(*(field[start:stop] for field in self))


def market_of(closes: Vector) -> Market:
    """`closes` has a column for each asset. At a NaN, it keeps its value and is not traded."""
    closes = np.asarray(closes, np.float64).reshape(len(closes), -1)  # A series is one asset.
    quoted = np.isfinite(closes)
    latest = np.maximum.accumulate(quoted * np.arange(len(closes))[:, None])
    growth = np.nan_to_num(np.diff(np.log(np.take_along_axis(closes, latest, 0)), axis=0))
    past = np.vstack([np.zeros_like(growth[:1]), growth[:-1]])
    quoted = quoted[:-1]

    equal = _shares(quoted * 1.0)
    whole = np.sum(equal * past, axis=1)
    usual = np.sqrt(_average(whole**2, LONG)) + _TINY
    signals = [
        np.sqrt(_average(whole**2, SHORT)) / usual - 1,
        *(_average(whole, span) * np.sqrt(span) / usual for span in (SHORT, LONG)),
    ]
    strength = _average(past, LONG) * np.sqrt(LONG) / (np.sqrt(_average(past**2, LONG)) + _TINY)
    return Market(
        np.clip(np.column_stack(signals), -MAX_SIGNAL, MAX_SIGNAL),
        equal,
        _shares(quoted * np.exp(2 * np.clip(strength, -MAX_SIGNAL, MAX_SIGNAL))),
        np.expm1(growth),
    )


def _shares(values: Vector) -> Vector:
    shares: Vector = values / np.maximum(values.sum(axis=1, keepdims=True), _TINY)
    return shares


def _average(series: Vector, span: int) -> Vector:
    """Exponentially weighted, over each row and those before it."""
    decay, sums = 1 - 2 / (span + 1), series.copy()
    for row in range(1, len(sums)):
        sums[row] += decay * sums[row - 1]
    averages: Vector = (sums.T * (1 - decay) / (1 - decay ** np.arange(1, len(sums) + 1))).T
    return averages
