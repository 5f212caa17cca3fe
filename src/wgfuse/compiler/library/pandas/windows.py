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
from wgfuse.compiler.library.pandas.pyramids import TILE, Monoid, Statistic
from wgfuse.compiler.library.primitives import (
    at,
    at_most,
    blank,
    expect,
    generate,
    has_teams,
    kind,
    put,
    zero_for,
)

_HINT = "Write it as a loop over slices of `.to_numpy()`."

# Counts of this type need no checks for overflow.
_NONE: Any = np.int32(0)
_ONE = np.int32(1)
_MOST = 2**31 - 1


def placed(values: Any, first: int, size: int, fill: Any = np.nan) -> Any:
    """`size` elements: `values` from place `first` on, as far as they fit, and `fill` elsewhere."""
    filler = np.full(1, fill)[0]
    start = np.int32(min(max(first, -len(values)), size))

    def element(i: int) -> Any:
        if not len(values):
            return filler
        place = np.int32(i) - start
        nearest = np.minimum(np.maximum(place, 0), np.int32(len(values) - 1))
        return np.where(place == nearest, at(values, nearest).astype(filler.dtype), filler)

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


# Each of these sums up a stretch of values, which may be empty. `including` takes in one more if it
# `counts`, and `joined` another stretch. A value that counts but is not finite makes every
# statistic NaN. There are no branches, so what the compiler knows of a size folds away.


def _where(condition: Any, yes: float, no: float) -> float:
    return float(np.where(condition, yes, no))


def _inverse(count: Any) -> float:
    """Windows of one size can share this, as they could not share a division."""
    return float(1.0 / np.float64(count))


def _two_sum(a: float, b: float) -> tuple[float, float]:
    """Knuth's: the sum, and what rounding has taken from it."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


class _Sum(NamedTuple):
    size: Any = _NONE
    total: float = 0.0
    lost: float = 0.0
    level: float = math.nan  # The value that all have, if they do. Their mean must tie with it.

    def of(self, x: float, counts: bool) -> _Sum:
        return _Sum(np.int32(counts), _where(counts, x, 0.0), -0.0, x)

    def including(self, x: float, counts: bool) -> _Sum:
        return self.joined(self.of(x, counts))

    def joined(self, other: _Sum) -> _Sum:
        total, lost = _two_sum(self.total, other.total)
        stays = (other.size == 0) | (self.level == other.level)
        level = _where(self.size == 0, other.level, _where(stays, self.level, math.nan))
        return _Sum(self.size + other.size, total, self.lost + other.lost + lost, level)

    def sum(self) -> float:
        return self.total + self.lost

    def mean(self) -> float:
        is_level = math.isfinite(self.level) & (self.size > 0)
        return _where(is_level, self.level, self.sum() / float(self.size))


class _Spread(NamedTuple):
    size: Any = _NONE
    base: float = 0.0  # The first value.
    centre: float = 0.0  # The mean less the base, so that a large mean costs `squares` no digits.
    squares: float = 0.0  # Round the mean.

    def of(self, x: float, counts: bool) -> _Spread:
        flaw = _where(counts, x - x, 0.0)  # NaN if it is not finite.
        return _Spread(np.int32(counts), _where(counts, x, 0.0), 0.0, flaw)

    def including(self, x: float, counts: bool) -> _Spread:
        """By Welford's formula."""
        base = _where(counts & (self.size == 0), x, self.base)
        gap = _where(counts, (x - base) - self.centre, 0.0)
        shift = gap * _inverse(self.size + _ONE)
        squares = self.squares + gap * (gap - shift)
        return _Spread(self.size + np.int32(counts), base, self.centre + shift, squares)

    def joined(self, other: _Spread) -> _Spread:
        """By Chan's formula."""
        size, base = self.size + other.size, _where(self.size == 0, other.base, self.base)
        gap = (other.base - base) + (other.centre - self.centre)
        shift = gap * (float(other.size) * _inverse(np.maximum(size, _ONE)))
        squares = self.squares + other.squares + gap * (shift * float(self.size))
        return _Spread(size, base, self.centre + shift, squares)


class _Deviations(NamedTuple):
    """Sums of the distances from the mean of a part of a window. They need no divisions.

    They cancel by at most the factor by which the window is longer than that part, which is 4.
    """

    size: Any
    base: float
    centre: float
    total: float
    squares: float

    def including(self, x: float, counts: bool) -> _Deviations:
        gap = (x - self.base) - self.centre
        total, squares = self.total + gap, self.squares + gap * gap
        return _Deviations(self.size + _ONE, self.base, self.centre, total, squares)

    def joined(self, other: _Deviations) -> _Spread:
        size, total = self.size + other.size, self.total + other.total
        shift = total * _inverse(size)
        squares = (self.squares + other.squares) - total * shift
        return _Spread(size, self.base, self.centre + shift, squares)


def _round_their_mean(totals: _Spread, value: Any) -> tuple[_Deviations, _Deviations]:
    size, base, centre, squares = totals.including(float(value), True)
    none = _Deviations(_NONE, base, centre, -0.0, -0.0)
    return none._replace(size=size, squares=squares), none


class _Extremes(NamedTuple):
    size: Any = _NONE
    low: float = math.inf
    high: float = -math.inf
    flaws: float = 0.0  # NaN if a value is not finite, which no comparison would pass on.

    def of(self, x: float, counts: bool) -> _Extremes:
        low, high = _where(counts, x, math.inf), _where(counts, x, -math.inf)
        return _Extremes(np.int32(counts), low, high, _where(counts, x - x, 0.0))

    def including(self, x: float, counts: bool) -> _Extremes:
        return self.joined(self.of(x, counts))

    def joined(self, other: _Extremes) -> _Extremes:
        low = _where(other.low < self.low, other.low, self.low)
        high = _where(other.high > self.high, other.high, self.high)
        return _Extremes(self.size + other.size, low, high, self.flaws + other.flaws)

    def min(self) -> float:
        return _where(self.size > 0, self.low - self.flaws, math.nan)

    def max(self) -> float:
        return _where(self.size > 0, self.high - self.flaws, math.nan)


def _monoid_of(empty: Any, skips: bool) -> Monoid:
    def counts(value: Any) -> bool:
        return not skips or math.isfinite(float(value))

    return Monoid(
        empty,
        lambda value: empty.of(float(value), counts(value)),
        lambda totals, value: totals.including(float(value), counts(value)),
        lambda first, second: first.joined(second),
        skips,
        _round_their_mean if isinstance(empty, _Spread) and not skips else None,
    )


def _given_enough(least: int, statistic: Callable[[Any], float]) -> Statistic:
    """With fewer than `least` values, it is NaN."""
    fewest = np.int32(min(max(least, 0), _MOST))

    def checked(i: Any, totals: Any) -> float:
        enough = (totals.size >= fewest) & (np.int32(i) >= fewest - 1)
        return _where(enough, statistic(totals), math.nan)

    return checked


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
            return _where(t.size > ddof, t.squares * _inverse(float(t.size) - ddof), math.nan)

        return self._each(_Spread(), variance)

    def std(self, ddof: int = 1) -> Any:
        return np.sqrt(self.var(ddof))

    def min(self) -> Any:
        return self._each(_Extremes(), _Extremes.min)

    def max(self) -> Any:
        return self._each(_Extremes(), _Extremes.max)


@dataclass(frozen=True)
class Rolling(_Window):
    title = "rolling window"
    original = "Rolling"

    series: Any
    window: int
    min_periods: int | None

    def _each(self, empty: Any, statistic: Callable[[Any], float]) -> Any:
        values, window = self.series.values_, self.window
        least = window if self.min_periods is None else self.min_periods
        if window < 0 or least > max(window, 1):
            raise ValueError("a window must not be negative, nor shorter than `min_periods`")
        # If a window must be full, one gap makes it NaN, so nothing need be skipped or counted.
        monoid = _monoid_of(empty, skips=self.min_periods is not None)
        finish = _given_enough(least, statistic)

        def directly(i: Any) -> float:
            return finish(i, pyramids.short_window(values, np.int32(i), window, monoid))

        if at_most(window, TILE):
            return self.series.like(generate(values.shape, directly))
        method = pyramids.windows if has_teams() else _by_blocks
        return self.series.like(method(values, window, monoid, finish))


def _by_blocks(values: Any, window: int, monoid: Monoid, statistic: Statistic) -> Any:
    """Van Herk's method, in two passes whatever the window's length.

    In blocks of that length, each window is the tail of one block and the head of the next. Nothing
    is ever subtracted, so a huge value leaves no error behind once it is out of the window.
    """
    count, empty = len(values), monoid.empty
    block = np.int32(max(min(window, count), 1))
    tails, tail = pyramids.columns_for(empty, count), empty
    # The place within its block. To count is quicker than to divide.
    place: Any = np.int32(count - 1) % block
    for i in range(count - 1, -1, -1):
        tail = monoid.including(empty if place == block - 1 else tail, at(values, i))
        pyramids.store(tails, i, tail)
        place = np.where(place == 0, block, place) - 1
    result, head, place = blank((count,), 0.0), empty, _NONE
    for i in range(count):
        head = monoid.including(head if place else empty, at(values, i))
        totals = head if window else empty
        place = np.where(place == block - 1, _NONE, place + 1)
        if (i >= block) & (place > 0):
            totals = monoid.joined(monoid.load(tails, np.int32(i + 1) - block, block - place), head)
        put(result, i, statistic(i, totals))
    return result


@dataclass(frozen=True)
class Expanding(_Window):
    title = "expanding window"
    original = "Expanding"

    series: Any
    least: int

    def _each(self, empty: Any, statistic: Callable[[Any], float]) -> Any:
        return _of_prefixes(self.series, self.least, statistic, _monoid_of(empty, skips=True))


def _of_prefixes(series: Any, least: int, statistic: Any, monoid: Monoid) -> Any:
    values, finish = series.values_, _given_enough(least, statistic)
    if has_teams():
        return series.like(pyramids.prefixes(values, monoid, finish))
    result, totals = blank(values.shape, 0.0), monoid.empty
    for i, value in enumerate(values):
        totals = monoid.including(totals, value)
        put(result, i, finish(i, totals))
    return series.like(result)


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


def _towards(start: float, end: float, share: float, rest: float) -> float:
    """`share` and `rest` add up to one. It is exact if either is zero, or the ends are equal."""
    near = share <= rest
    return _where(near, start, end) + _where(near, share, -rest) * (end - start)


class _Adjusted(NamedTuple):
    """The weighted mean of a stretch. Weights decay at a NaN too."""

    size: Any = _NONE
    average: float = 0.0
    weight: float = 0.0  # That of the average, at the last value.
    span: float = 1.0  # The decay up to the last value.
    trail: float = 1.0  # The decay after it.

    def of(self, x: float, decay: float) -> _Adjusted:
        return _Adjusted(_ONE, x, 1.0, decay)

    def joined(self, other: _Adjusted, alpha: float) -> _Adjusted:
        decay = _where(other.size > 0, self.trail * other.span, 1.0)
        old = self.weight * decay
        weight = old + other.weight
        unit = _inverse(_where(weight > 0, weight, 1.0))
        average = _towards(self.average, other.average, other.weight * unit, old * unit)
        trail = _where(other.size > 0, other.trail, self.trail * other.trail)
        return _Adjusted(self.size + other.size, average, weight, self.span * decay, trail)


class _Recursive(NamedTuple):
    """A stretch, smoothed as if the series began with it.

    Each value gets the weight `alpha`, against one that has decayed from 1 since the last value.
    """

    size: Any = _NONE
    first: float = 0.0
    average: float = 0.0
    lead: float = 1.0  # The decay up to the first value.
    kept: float = 1.0  # The share of what there is at the first value that is left at the last.
    trail: float = 1.0  # The decay after the last value.

    def of(self, x: float, decay: float) -> _Recursive:
        return _Recursive(_ONE, x, x, decay)

    def stepped(self, x: float, share: float, rest: float) -> _Recursive:
        """With a value that directly follows another. All those get the same `share`."""
        average = _towards(self.average, x, share, rest)
        return self._replace(size=self.size + _ONE, average=average, kept=self.kept * rest)

    def joined(self, other: _Recursive, alpha: float) -> _Recursive:
        started, goes_on, gap = self.size > 0, other.size > 0, self.trail * other.lead
        unit = _inverse(gap + alpha)
        average = _towards(self.average, other.first, alpha * unit, gap * unit)
        if other.size > 1:
            average = other.average + other.kept * (average - other.first)
        kept = _where(goes_on, self.kept * (gap * unit) * other.kept, self.kept)
        return _Recursive(
            self.size + other.size,
            _where(started, self.first, other.first),
            _where(started, _where(goes_on, average, self.average), other.average),
            _where(started, self.lead, gap),
            _where(started, kept, other.kept),
            _where(goes_on, other.trail, self.trail * other.trail),
        )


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
        return self._mean(_Adjusted()) if self.adjust else self._mean(_Recursive())

    def _mean(self, empty: Any) -> Any:
        decay = 1.0 - self.alpha
        unit = _inverse(decay + self.alpha)
        share, rest = self.alpha * unit, decay * unit

        def including(totals: Any, value: Any) -> Any:
            x = float(value)
            if isinstance(empty, _Recursive) and (
                math.isfinite(x) & (totals.size > 0) & (totals.trail == 1)
            ):
                totals = totals.stepped(x, share, rest)
            elif not math.isfinite(x):
                totals = totals._replace(trail=totals.trail * decay)
            elif totals.size > 0:
                totals = totals.joined(empty.of(x, decay), self.alpha)
            else:
                totals = empty.of(x, totals.trail * decay)
            return totals

        def joined(first: Any, second: Any) -> Any:
            return first.joined(second, self.alpha)

        monoid = Monoid(empty, lambda value: including(empty, value), including, joined)
        return _of_prefixes(self.series, max(self.least, 1), lambda totals: totals.average, monoid)
