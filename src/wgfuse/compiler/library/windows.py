"""What pandas computes along a series: shifts, running totals, and moving windows. All skip NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class Rolling(Surrogate):
    title = "rolling window"
    original = "Rolling"
    hint = _HINT

    series: Any
    window: int
    least: int

    def _each(self, reduce: Callable[[Any, int], Any]) -> Any:
        if self.window < 0 or self.least > max(self.window, 1):
            raise ValueError("a window must not be negative, nor shorter than `min_periods`")
        values = self.series.values
        result = np.full(len(values), np.nan)
        for i in range(len(values)):
            part = values[max(i + 1 - self.window, 0) : i + 1]
            count = sum(1 for value in part if not np.isnan(value))
            if count >= self.least:
                result[i] = reduce(part, count)
        return self.series.like(result)

    def sum(self) -> Any:
        return self._each(lambda part, _: np.nansum(part))

    def mean(self) -> Any:
        return self._each(lambda part, count: np.nansum(part) / float(count))

    def var(self, ddof: int = 1) -> Any:
        return self._each(
            lambda part, count: np.nanvar(part, ddof=ddof) if count > ddof else np.nan
        )

    def std(self, ddof: int = 1) -> Any:
        return np.sqrt(self.var(ddof))

    def min(self) -> Any:
        return self._each(lambda part, count: np.nanmin(part) if count else np.nan)

    def max(self) -> Any:
        return self._each(lambda part, count: np.nanmax(part) if count else np.nan)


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
        values = self.series.values
        result = np.full(len(values), np.nan)
        average, weight, count = np.nan, 0.0, 0
        fresh = 1.0 if self.adjust else self.alpha  # The weight of a new value.
        for i in range(len(values)):
            weight *= 1 - self.alpha
            if not np.isnan(values[i]):
                share = fresh / (weight + fresh)
                average = average + share * (values[i] - average) if count else float(values[i])
                weight = weight + fresh if self.adjust else 1.0
                count += 1
            if count >= self.least:
                result[i] = average
        return self.series.like(result)
