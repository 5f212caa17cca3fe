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
from wgfuse.compiler.library.pandas import pyramids
from wgfuse.compiler.library.pandas.pyramids import TILE, Monoid
from wgfuse.compiler.library.primitives import (
    at,
    at_most,
    blank,
    expect,
    generate,
    has_teams,
    is_known,
    kind,
    put,
    side_by_side,
    zero_for,
)

_HINT = "Write it as a loop over slices of `.to_numpy()`."

# Counts of this type need no checks for overflow.
_NONE: Any = np.int32(0)
_ONE = np.int32(1)


def placed(values: Any, first: int, size: int, fill: Any = np.nan) -> Any:
    """`size` elements: `values` from place `first` on, as far as they fit, and `fill` elsewhere."""
    filler = np.full(1, fill)[0]
    start = np.int32(min(max(first, -len(values)), size))

    def element(i: int) -> Any:
        place = np.int32(i) - start
        inside = (place >= 0) & (place < len(values))
        return at(values, place).astype(filler.dtype) if inside else filler

    return generate((size,), element)


def shifted(values: Any, periods: int, fill: Any) -> Any:
    if fill is None:
        expect(
            kind(values) != "b",
            "Shifting booleans leaves a Series of objects.",
            "Pass `fill_value=False`, or convert it with `.astype(int)` first.",
        )
        return placed(values, periods, len(values))
    return placed(values, periods, len(values), np.where(True, fill, zero_for(values)))


def running(values: Any, ufunc: Any, neutral: float) -> Any:
    """`ufunc.accumulate`, in which a NaN counts as `neutral` but stays as it is."""
    if kind(values) != "f":
        return ufunc.accumulate(values.astype(int) if kind(values) == "b" else values)
    gaps = np.isnan(values)
    return np.where(gaps, values, ufunc.accumulate(np.where(gaps, neutral, values)))


def filled_forwards(values: Any) -> Any:
    if kind(values) != "f":
        return values.astype(int) if kind(values) == "b" else values.copy()
    result, latest = blank(values.shape, values), _NONE
    for i, value in enumerate(values):
        latest = np.maximum(latest, np.where(np.isnan(value), _NONE, np.int32(i)))
        put(result, i, at(values, latest))
    return result


# Each of these sums up a stretch of values. `of` makes one for a single value, and `joined` one for
# two stretches. Either may be empty, and there are no branches, which keeps the code short.


def _where(condition: Any, yes: float, no: float) -> float:
    return float(np.where(condition, yes, no))


class _Sum(NamedTuple):
    size: Any = _NONE
    total: float = 0.0
    lost: float = 0.0  # What rounding has taken from the total.
    level: float = math.nan  # The value that all have, if they do. Their mean must tie with it.

    def of(self, x: float, counts: bool) -> _Sum:
        return _Sum(np.int32(counts), _where(counts, x, 0.0), -0.0, x)

    def joined(self, other: _Sum) -> _Sum:
        """Adds two sums by Knuth's two-sum, which keeps the rounding error."""
        total = self.total + other.total
        taken = total - self.total
        lost = (self.total - (total - taken)) + (other.total - taken)
        stays = (other.size == 0) | (self.level == other.level)
        level = _where(self.size == 0, other.level, _where(stays, self.level, math.nan))
        return _Sum(self.size + other.size, total, self.lost + other.lost + lost, level)

    def sum(self) -> float:
        return _where(math.isfinite(self.total), self.total + self.lost, self.total)

    def mean(self) -> float:
        varies = math.isnan(self.level) | (self.size == 0)
        return _where(varies, self.sum() / float(self.size), self.level)


class _Spread(NamedTuple):
    size: Any = _NONE
    base: float = 0.0  # The first value.
    centre: float = 0.0  # The mean less the base, so that a large mean costs `squares` no digits.
    squares: float = 0.0  # Round the mean.

    def of(self, x: float, counts: bool) -> _Spread:
        return _Spread(np.int32(counts), _where(counts, x, 0.0), 0.0, -0.0)

    def joined(self, other: _Spread) -> _Spread:
        """Combines the moments of two windows by Chan's formula."""
        size, base = self.size + other.size, _where(self.size == 0, other.base, self.base)
        gap = (other.base - base) + (other.centre - self.centre)
        shift = gap * (float(other.size) / float(np.maximum(size, _ONE)))
        squares = self.squares + other.squares + gap * (shift * float(self.size))
        return _Spread(size, base, self.centre + shift, squares)


class _Extremes(NamedTuple):
    size: Any = _NONE
    low: float = math.inf
    high: float = -math.inf

    def of(self, x: float, counts: bool) -> _Extremes:
        return _Extremes(
            np.int32(counts), _where(counts, x, math.inf), _where(counts, x, -math.inf)
        )

    def joined(self, other: _Extremes) -> _Extremes:
        low = _where(other.low < self.low, other.low, self.low)
        high = _where(other.high > self.high, other.high, self.high)
        return _Extremes(self.size + other.size, low, high)


def _monoid_of(empty: Any) -> Monoid:
    def including(totals: Any, value: Any) -> Any:
        return totals.joined(totals.of(float(value), math.isfinite(float(value))))

    return Monoid(empty, including, type(empty).joined)


def _statistics(series: Any, least: int, statistic: Callable[[Any], float], visit: Any) -> Any:
    """`visit(values, take)` is to call `take(i, totals)` for each place."""
    result = blank((len(series),), 0.0)

    def take(i: Any, totals: Any) -> None:
        put(result, i, _where(totals.size >= least, statistic(totals), math.nan))

    visit(series.values_, take)
    return series.like(result)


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
            return _where(t.size > ddof, t.squares / (float(t.size) - ddof), math.nan)

        return self._each(_Spread(), variance)

    def std(self, ddof: int = 1) -> Any:
        return np.sqrt(self.var(ddof))

    def min(self) -> Any:
        return self._each(_Extremes(), lambda t: _where(t.size > 0, t.low, math.nan))

    def max(self) -> Any:
        return self._each(_Extremes(), lambda t: _where(t.size > 0, t.high, math.nan))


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
        monoid, window = _monoid_of(empty), self.window

        def visit(values: Any, take: Any) -> None:
            # To add up each short window costs no more than to keep partial totals.
            if at_most(window, TILE - 1) or (has_teams() and window < TILE):
                _one_by_one(values, window, monoid, take)
            elif has_teams():
                pyramids.each_window(values, window, monoid, take)
            else:
                _by_blocks(values, window, monoid, take)

        return _statistics(self.series, self.least, statistic, visit)


def _one_by_one(values: Any, window: int, monoid: Monoid, take: Any) -> None:
    def one(i: Any) -> None:
        totals = monoid.empty
        for back in range(window if is_known(window) else TILE - 1):
            if (back < window) & (back <= i):
                totals = monoid.including(totals, at(values, i - np.int32(back)))
        take(i, totals)

    side_by_side(values.shape, one)


def _by_blocks(values: Any, window: int, monoid: Monoid, take: Any) -> None:
    """Van Herk's method, in two passes whatever the window's length.

    In blocks of that length, each window is the tail of one block and the head of the next. Nothing
    is ever subtracted, so a huge value leaves no error behind once it is out of the window.
    """
    count, empty = len(values), monoid.empty
    block = np.int32(max(min(window, count), 1))
    tails, tail = monoid.columns(count), empty
    place: Any = (
        np.int32(count - 1) % block
    )  # Within its block. To count is quicker than to divide.
    for i in range(count - 1, -1, -1):
        tail = monoid.including(empty if place == block - 1 else tail, at(values, i))
        pyramids.store(tails, i, tail)
        place = np.where(place == 0, block, place) - 1
    head, place = empty, _NONE
    for i in range(count):
        head = monoid.including(head if place else empty, at(values, i))
        totals = head if window else empty
        place = np.where(place == block - 1, _NONE, place + 1)
        if (i >= block) & (place > 0):
            totals = monoid.joined(monoid.load(tails, np.int32(i + 1) - block), head)
        take(i, totals)


@dataclass(frozen=True)
class Expanding(_Window):
    title = "expanding window"
    original = "Expanding"

    series: Any
    least: int

    def _each(self, empty: Any, statistic: Callable[[Any], float]) -> Any:
        return _of_prefixes(self.series, self.least, statistic, _monoid_of(empty))


def _of_prefixes(series: Any, least: int, statistic: Any, monoid: Monoid) -> Any:
    return _statistics(
        series, least, statistic, lambda values, take: pyramids.each_prefix(values, monoid, take)
    )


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


class _Smoothed(NamedTuple):
    """A stretch, smoothed as if the series began with it. Weights decay at a NaN too."""

    size: Any = _NONE
    first: float = math.nan
    average: float = math.nan
    weight: float = 1.0  # That of the average, at the last value.
    lead: float = 1.0  # The decay up to the first value.
    kept: float = 1.0  # The share of what there is at the first value that is left at the last.
    trail: float = 1.0  # The decay after the last value.


def _towards(start: float, end: float, share: float, rest: float) -> float:
    """`share` and `rest` add up to one. It is exact if the two ends are equal."""
    return start + share * (end - start) if share <= rest else end - rest * (end - start)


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
        monoid = Monoid(_Smoothed(), self._including, self._joined)
        return _of_prefixes(self.series, self.least, lambda totals: totals.average, monoid)

    def _including(self, totals: _Smoothed, value: Any) -> _Smoothed:
        x, decay = float(value), 1.0 - self.alpha
        if math.isfinite(x):
            return self._joined(totals, _Smoothed(_ONE, x, x, lead=decay))
        return totals._replace(trail=totals.trail * decay)

    def _joined(self, a: _Smoothed, b: _Smoothed) -> _Smoothed:
        if not b.size:
            return a._replace(trail=a.trail * b.trail)
        gap = a.trail * b.lead
        if not a.size:
            return b._replace(lead=gap)
        if self.adjust:
            old = a.weight * gap * b.kept
            weight = old + b.weight
            unit = 1.0 / weight
            average = _towards(a.average, b.average, b.weight * unit, old * unit)
        else:  # Each value gets `alpha`, against a weight that starts again from 1 after the last.
            weight, unit = 1.0, 1.0 / (gap + self.alpha)
            gap *= unit
            average = _towards(a.average, b.first, self.alpha * unit, gap)
            if b.size > 1:
                average = b.average + b.kept * (average - b.first)
        kept = a.kept * gap * b.kept
        return _Smoothed(a.size + b.size, a.first, average, weight, a.lead, kept, b.trail)
