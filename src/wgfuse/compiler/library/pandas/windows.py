"""What pandas computes along a series: shifts, running totals, and moving windows.

All skip NaN, and windows skip infinities too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.primitives import at_most, blank, expect, kind, zero_for

SHORT_WINDOW = 6  # To add up each window of this length costs no more than to keep partial totals.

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


# Each of these sums up a stretch of values. `of` makes one for a single value, and `joined` one for
# two stretches, neither of which is empty.


class _Sum(NamedTuple):
    size: int = 0
    total: float = 0.0
    lost: float = 0.0  # What rounding has taken from the total.
    level: float = math.nan  # The value that all have, if they do. Their mean must tie with it.

    def of(self, x: float) -> _Sum:
        return _Sum(1, x, 0.0, x)

    def joined(self, other: _Sum) -> _Sum:
        """Adds two sums by Knuth's two-sum, which keeps the rounding error."""
        total = self.total + other.total
        taken = total - self.total
        lost = (self.total - (total - taken)) + (other.total - taken)
        level = self.level if self.level == other.level else math.nan
        return _Sum(self.size + other.size, total, self.lost + other.lost + lost, level)

    def sum(self) -> float:
        return self.total + self.lost if math.isfinite(self.total) else self.total

    def mean(self) -> float:
        return self.sum() / float(self.size) if math.isnan(self.level) else self.level


class _Spread(NamedTuple):
    size: int = 0
    base: float = 0.0  # The first value.
    centre: float = 0.0  # The mean less the base, so that a large mean costs `squares` no digits.
    squares: float = 0.0  # Round the mean.

    def of(self, x: float) -> _Spread:
        return _Spread(1, x, 0.0, 0.0)

    def joined(self, other: _Spread) -> _Spread:
        """Combines the moments of two windows by Chan's formula."""
        size, gap = self.size + other.size, (other.base - self.base) + (other.centre - self.centre)
        shift = gap * (float(other.size) / float(size))
        squares = self.squares + other.squares + gap * shift * float(self.size)
        return _Spread(size, self.base, self.centre + shift, squares)


class _Extremes(NamedTuple):
    size: int = 0
    low: float = math.nan
    high: float = math.nan

    def of(self, x: float) -> _Extremes:
        return _Extremes(1, x, x)

    def joined(self, other: _Extremes) -> _Extremes:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return _Extremes(self.size + other.size, low, high)


def _joined(first: Any, second: Any) -> Any:
    return (first.joined(second) if second.size else first) if first.size else second


def _including(totals: Any, value: Any) -> Any:
    x = float(value)
    return _joined(totals, totals.of(x)) if math.isfinite(x) else totals


class _Window(Surrogate):
    hint = _HINT

    def _each(self, empty: Any, statistic: Callable[[Any], float]) -> Any:
        raise NotImplementedError

    def sum(self) -> Any:
        return self._each(_Sum(), _Sum.sum)

    def mean(self) -> Any:
        return self._each(_Sum(), _Sum.mean)

    def var(self, ddof: int = 1) -> Any:
        def variance(t: _Spread) -> float:
            return t.squares / float(t.size - ddof) if t.size > ddof else math.nan

        return self._each(_Spread(), variance)

    def std(self, ddof: int = 1) -> Any:
        return np.sqrt(self.var(ddof))

    def min(self) -> Any:
        return self._each(_Extremes(), lambda t: t.low)

    def max(self) -> Any:
        return self._each(_Extremes(), lambda t: t.high)


@dataclass(frozen=True)
class Rolling(_Window):
    title = "rolling window"
    original = "Rolling"

    series: Any
    window: int
    least: int

    def _each(self, empty: Any, statistic: Callable[[Any], float]) -> Any:
        if self.window < 0 or self.least > max(self.window, 1):
            raise ValueError("a window must not be negative, nor shorter than `min_periods`")
        values = self.series.values_
        result = np.full(len(values), np.nan)
        windows = _one_by_one if at_most(self.window, SHORT_WINDOW) else _by_blocks
        for i, totals in windows(values, self.window, empty):
            if totals.size >= self.least:
                result[i] = statistic(totals)
        return self.series.like(result)


def _one_by_one(values: Any, window: int, empty: Any) -> Iterator[tuple[int, Any]]:
    for i in range(len(values)):
        totals = empty
        for value in values[max(i + 1 - window, 0) : i + 1]:
            totals = _including(totals, value)
        yield i, totals


def _by_blocks(values: Any, window: int, empty: Any) -> Iterator[tuple[int, Any]]:
    """Van Herk's method, in two passes whatever the window's length.

    In blocks of that length, each window is the tail of one block and the head of the next. Nothing
    is ever subtracted, so a huge value leaves no error behind once it is out of the window.
    """
    count = len(values)
    block = max(min(window, count), 1)
    tails = tuple(blank((count,), field) for field in empty)
    tail = empty
    for i in range(count - 1, -1, -1):
        tail = _including(tail if (i + 1) % block else empty, values[i])
        for column, field in zip(tails, tail, strict=True):
            column[i] = field
    head = empty
    for i in range(count):
        head = _including(head if i % block else empty, values[i])
        totals = head if window else empty
        if i >= block and (i + 1) % block:
            totals = _joined(type(empty)(*[column[i + 1 - block].item() for column in tails]), head)
        yield i, totals


@dataclass(frozen=True)
class Expanding(_Window):
    title = "expanding window"
    original = "Expanding"

    series: Any
    least: int

    def _each(self, empty: Any, statistic: Callable[[Any], float]) -> Any:
        values, totals = self.series.values_, empty
        result = np.full(len(values), np.nan)
        for i in range(len(values)):
            totals = _including(totals, values[i])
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
