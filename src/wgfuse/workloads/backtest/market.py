"""What a strategy may know at each close, and the returns that follow.

Every signal is a trailing moving average, so none depends on a later price. Each is divided by a
volatility, so that the same weights suit daily shares and hourly cryptocurrencies.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wgfuse.workloads.policy import Vector

SHORT, LONG = 20, 120  # The moving averages span this many closes.
MAX_SIGNAL = 3.0
_TINY = 1e-12


class Market(NamedTuple):
    """The strategy's view of the prices. Each array has a row for every close but the last.

    Only `returns` depends on prices after that close.

    Attributes:
        signals: Three columns: the whole market's volatility, and its momentum over 20 and over 120
            closes.
        equal: Equal weights over the assets that have a price at that close, and so can be traded.
        momentum: Weights over the same assets, which favour those that have been rising.
        returns: Each asset's return from that close to the next, as a fraction.
    """

    signals: Vector
    equal: Vector
    momentum: Vector
    returns: Vector

    def part(self, start: int | None, stop: int | None) -> Market:
        """Returns the rows `start:stop` of the market."""
        return Market(*(field[start:stop] for field in self))


def market_of(closes: Vector) -> Market:
    """Computes the signals and returns of a table of prices.

    Args:
        closes: Closing prices, with a row for each date and a column for each asset. Where a price
            is NaN, the asset keeps its last value and cannot be traded.
    """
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
    """Returns the exponentially weighted mean of each row and the rows before it."""
    decay, sums = 1 - 2 / (span + 1), series.copy()
    for row in range(1, len(sums)):
        sums[row] += decay * sums[row - 1]
    averages: Vector = (sums.T * (1 - decay) / (1 - decay ** np.arange(1, len(sums) + 1))).T
    return averages
