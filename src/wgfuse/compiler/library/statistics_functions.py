"""The standard library's `statistics`. Its averages are floats here, even of integers."""

from __future__ import annotations

import math
import statistics
from statistics import NormalDist, StatisticsError
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import is_numpy
from wgfuse.compiler.library.primitives import as_array, expect, kind, primitive
from wgfuse.compiler.library.reductions import total
from wgfuse.compiler.library.registry import handles, stands_in
from wgfuse.compiler.library.special import LOG_ROOT_TAU, ndtr, ndtri


def _sample(data: Any, exact: bool) -> Any:
    """With `exact`, it is for a function that gives its result the class of the data."""
    items = data if isinstance(data, np.ndarray) else list(data)
    values = as_array(items)
    expect(values.ndim == 1, "This needs a sequence of numbers, not {}.", "", values)
    if exact and kind(values) != "f" and len(values):
        _not_truncated(items[0])
    return values


@primitive
def _not_truncated(cx: Context, item: object) -> None:
    if is_numpy(item):
        cx.refuse(
            "For NumPy's integers, this function of `statistics` drops the fraction.",
            "Make them floats, or use NumPy's own function.",
        )


def _average(values: Any) -> float:
    if len(values) == 0:
        raise StatisticsError("mean requires at least one data point")
    return float(np.mean(values))


@stands_in(statistics.mean, consumes=True)
def _mean(data: Any) -> float:
    return _average(_sample(data, exact=True))


@stands_in(statistics.fmean, consumes=True)
def _fmean(data: Any) -> float:
    return _average(_sample(data, exact=False))


@stands_in(statistics.median, consumes=True)
def _median(data: Any) -> float:
    values = _sample(data, exact=False)
    expect(kind(values) != "b", "This needs numbers, not booleans.", "Use `np.median`.")
    if len(values) == 0:
        raise StatisticsError("no median for empty data")
    return float(np.median(values))


def _mean_square(data: Any, centre: Any, lost: int) -> float:
    values = _sample(data, exact=True)
    if len(values) <= lost:
        if lost:
            raise StatisticsError("variance requires at least two data points")
        raise StatisticsError("pvariance requires at least one data point")
    mean = np.mean(values) if centre is None else float(centre)
    return float(total(lambda x: (x - mean) ** 2, values) / (len(values) - lost))


@stands_in(statistics.variance, consumes=True)
def _variance(data: Any, xbar: Any = None) -> float:
    return _mean_square(data, xbar, 1)


@stands_in(statistics.pvariance, consumes=True)
def _pvariance(data: Any, mu: Any = None) -> float:
    return _mean_square(data, mu, 0)


@stands_in(statistics.stdev, consumes=True)
def _stdev(data: Any, xbar: Any = None) -> float:
    return math.sqrt(_mean_square(data, xbar, 1))


@stands_in(statistics.pstdev, consumes=True)
def _pstdev(data: Any, mu: Any = None) -> float:
    return math.sqrt(_mean_square(data, mu, 0))


# `NormalDist`. One made in a kernel is a `_Normal`, and one made outside keeps its own class.


def _standardised(law: Any, x: Any) -> float:
    if law.stdev == 0:
        raise StatisticsError("not defined when sigma is zero")
    return float((float(x) - law.mean) / law.stdev)


@stands_in(NormalDist)
class _Normal:
    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        if sigma < 0:
            raise StatisticsError("sigma must be non-negative")
        self.mean = self.median = self.mode = float(mu)
        self.stdev = float(sigma)
        self.variance = self.stdev**2

    @stands_in(NormalDist.zscore)
    def zscore(self, x: Any) -> float:
        return _standardised(self, x)

    @stands_in(NormalDist.cdf)
    def cdf(self, x: Any) -> float:
        return float(ndtr(_standardised(self, x)))

    @stands_in(NormalDist.pdf)
    def pdf(self, x: Any) -> float:
        return math.exp(-0.5 * _standardised(self, x) ** 2 - LOG_ROOT_TAU) / self.stdev

    @stands_in(NormalDist.inv_cdf)
    def inv_cdf(self, p: Any) -> float:
        if (p <= 0) | (p >= 1):
            raise StatisticsError("p must be in the range 0.0 < p < 1.0")
        return float(self.mean + self.stdev * ndtri(float(p)))


def _define_property(name: str) -> None:
    @handles(vars(NormalDist)[name].fget)
    def handler(cx: Context, law: NormalDist) -> object:
        return cx.host.watch((id(law), name), lambda: getattr(law, name))


for _name in "mean", "median", "mode", "stdev", "variance":
    _define_property(_name)
