"""What pandas computes along a series: shifts, running totals, and moving windows.

All skip NaN, and windows skip infinities too.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.primitives import expect, kind, zero_for

_HINT = "Write it as a loop over slices of `.to_numpy()`."


def placed(values: Any, first: int, size: int, fill: Any = np.nan) -> Any:
    """`size` elements: `values` from place `first` on, as far as they fit, and `fill` elsewhere."""
    result = np.full(size, fill)
    for i in range(max(first, 0), min(first + len(values), size)):
        result[i] = values[i - first]
    return result


def shifted(values: Any, periods: int, fill: Any) -> Any:
    if fill is None:
        expect(
            kind(values) != "b",
            "Shifting booleans leaves a Series of objects.",
            "Pass `fill_value=False`, or convert it with `.astype(int)` first.",
        )
        return placed(values, periods, len(values))
    return placed(values, periods, len(values), np.where(True, fill, zero_for(values)))


def running(values: Any, step: Callable[[Any, Any], Any], fills: bool = False) -> Any:
    """A NaN stays as it is or, with `fills`, takes the value so far."""
    result = values.astype(int) if kind(values) == "b" else values.copy()
    last = -1
    for i in range(len(result)):
        if not np.isnan(result[i]):
            if last >= 0:
                result[i] = step(result[last], result[i])
            last = i
        elif fills and last >= 0:
            result[i] = result[last]
    return result


class _Totals(NamedTuple):
    """Of the values so far. The mean of equal values is exact, as in pandas, so that it ties."""

    size: int = 0
    total: float = 0.0
    base: float = 0.0
    offsets: float = 0.0  # From the base.
    centre: float = 0.0
    squares: float = 0.0  # Round the centre, by Welford's method.
    low: float = math.nan
    high: float = math.nan

    def including(self, x: float) -> _Totals:
        if not math.isfinite(x):
            return self
        size, base = self.size + 1, self.base if self.size else x
        centre = self.centre + (x - self.centre) / float(size) if self.size else x
        squares = self.squares + (x - self.centre) * (x - centre)
        low, high = np.fmin(self.low, x), np.fmax(self.high, x)
        offsets = self.offsets + (x - base)
        return _Totals(size, self.total + x, base, offsets, centre, squares, low, high)


class _Window(Surrogate):
    hint = _HINT

    def _each(self, statistic: Callable[[_Totals], float]) -> Any:
        raise NotImplementedError

    def sum(self) -> Any:
        return self._each(lambda t: t.total)

    def mean(self) -> Any:
        return self._each(lambda t: t.base + t.offsets / float(t.size))

    def var(self, ddof: int = 1) -> Any:
        return self._each(lambda t: t.squares / float(t.size - ddof) if t.size > ddof else math.nan)

    def std(self, ddof: int = 1) -> Any:
        return np.sqrt(self.var(ddof))

    def min(self) -> Any:
        return self._each(lambda t: t.low)

    def max(self) -> Any:
        return self._each(lambda t: t.high)


@dataclass(frozen=True)
class Rolling(_Window):
    title = "rolling window"
    original = "Rolling"

    series: Any
    window: int
    least: int

    def _each(self, statistic: Callable[[_Totals], float]) -> Any:
        if self.window < 0 or self.least > max(self.window, 1):
            raise ValueError("a window must not be negative, nor shorter than `min_periods`")
        values = self.series.values_
        result = np.full(len(values), np.nan)
        for i in range(len(values)):
            totals = _Totals()
            for value in values[max(i + 1 - self.window, 0) : i + 1]:
                totals = totals.including(float(value))
            if totals.size >= self.least:
                result[i] = statistic(totals)
        return self.series.like(result)


@dataclass(frozen=True)
class Expanding(_Window):
    title = "expanding window"
    original = "Expanding"

    series: Any
    least: int

    def _each(self, statistic: Callable[[_Totals], float]) -> Any:
        values, totals = self.series.values_, _Totals()
        result = np.full(len(values), np.nan)
        for i in range(len(values)):
            totals = totals.including(float(values[i]))
            if totals.size >= self.least:
                result[i] = statistic(totals)
        return self.series.like(result)


def smoothing(com: Any, span: Any, halflife: Any, alpha: Any) -> Any:
    given = [each for each in (com, span, halflife, alpha) if each is not None]
    expect(
        len(given) == 1, "`.ewm` needs one of `com`, `span`, `halflife` and `alpha`.", "Give one."
    )
    if com is not None:
        alpha = 1 / (1.0 + com)
    elif span is not None:
        alpha = 2 / (1.0 + span)
    elif halflife is not None:
        alpha = -math.expm1(-math.log(2) / halflife)
    if not 0 < alpha <= 1:
        raise ValueError("the smoothing factor of `.ewm` must be above 0, and at most 1")
    return alpha


@dataclass(frozen=True)
class Exponential(Surrogate):
    title = "weighted window"
    original = "ExponentialMovingWindow"
    hint = _HINT

    series: Any
    alpha: float
    least: int
    adjust: bool

    def mean(self) -> Any:
        values = self.series.values_
        result = np.full(len(values), np.nan)
        average, weight, count = np.nan, 0.0, 0
        fresh = 1.0 if self.adjust else self.alpha  # The weight of a new value.
        for i in range(len(values)):
            weight *= 1 - self.alpha
            if np.isfinite(values[i]):
                share = fresh / (weight + fresh)
                average = average + share * (values[i] - average) if count else float(values[i])
                weight = weight + fresh if self.adjust else 1.0
                count += 1
            if count >= self.least:
                result[i] = average
        return self.series.like(result)
