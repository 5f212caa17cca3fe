"""The standard library's `statistics`.

CPython works means and variances out in fractions, rounds once, and gives them the data's class.
"""

from __future__ import annotations

import math
import statistics
from statistics import NormalDist, StatisticsError
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state import protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Number, Scalar, classes_of, is_numpy, type_of
from wgfuse.compiler.library.math import exact
from wgfuse.compiler.library.math.error_functions import LOG_ROOT_TAU, ndtr, ndtri
from wgfuse.compiler.library.numpy.reductions import total
from wgfuse.compiler.library.primitives import as_array, expect, kind, primitive
from wgfuse.compiler.library.registry import handles, stands_in
from wgfuse.core.errors import Unsupported
from wgfuse.core.precision import all_floats_are_single


def _sample(data: Any) -> tuple[Any, Any]:
    """The items, each with its own class, and an array of them."""
    items = data if isinstance(data, np.ndarray) else list(data)
    values = as_array(items)
    expect(values.ndim == 1, "This needs a sequence of numbers, not {}.", "", values)
    return items, values


@primitive
def _in_class_of(cx: Context, result: Scalar, item: Scalar) -> object:
    """A float result in the data's class. Of Python's integers, one that is whole is an integer."""
    if is_numpy(item) and not type_of(item).floating:
        cx.refuse(
            "For NumPy's integers, this function of `statistics` drops the fraction.",
            "Make them floats, or use NumPy's own function.",
        )
    if is_numpy(item):
        return scalars.cast(cx, result, type_of(item))
    plain = scalars.as_kind(result, False)
    if not isinstance(plain, Number):
        return plain
    classes = dtypes.merged(plain.classes, dtypes.as_integers(classes_of(item)))
    return scalars.derived(cx, plain.operand, classes, plain, item)


def _not_finite(values: Any) -> Any:
    """The sum of the infinities and NaNs. If there are any, CPython gives that."""
    return total(lambda x: np.where(np.isfinite(x), 0.0, np.float64(x)), values)


def _largest_exponent(values: Any) -> Any:
    return exact.split_exponent(np.fmax(np.float64(np.max(values)), -np.float64(np.min(values))))[1]


def _as_pair(x: Any) -> exact.Pair:
    """An integer may have more bits than one float holds."""
    if kind(x) in ("f", "b"):
        return np.float64(x), np.float64(0)
    return exact.two_sum(np.float64(x >> 16) * 2.0**16, np.float64(int(x) & 0xFFFF))


def _shared_out(values: Any, count: int) -> tuple[exact.Pair, Any]:
    """The sum of finite numbers over `count`, and the power of two by which to multiply that."""
    shift = max(_largest_exponent(values) - 960, 0)  # The sum may overflow, though no mean does.
    unit, running = exact.scaled(np.float64(1), -shift), exact.ExactSum()
    for x in values:
        high, low = _as_pair(x)
        running.add(high * unit)
        if kind(x) == "i":
            running.add(low)
    high = running.nearest()
    running.add(-high)
    fraction, exponent = exact.split_exponent(high)
    pair = fraction, exact.scaled(running.nearest(), -exponent)
    return exact.over(pair, (float(count), 0.0)), exponent + shift


@stands_in(statistics.mean, consumes=True)
def _mean(data: Any) -> Any:
    items, values = _sample(data)
    if len(values) == 0:
        raise StatisticsError("mean requires at least one data point")
    if all_floats_are_single():
        mean = np.mean(values)
    elif (mean := _not_finite(values)) == 0:
        mean = exact.scaled_pair(*_shared_out(values, len(values)))
    return _in_class_of(mean, items[0])


@stands_in(statistics.fmean, consumes=True)
def _fmean(data: Any) -> float:
    _, values = _sample(data)
    if len(values) == 0:
        raise StatisticsError("fmean requires at least one data point")
    return float(np.mean(values)) if all_floats_are_single() else math.fsum(values) / len(values)


@stands_in(statistics.median, consumes=True)
def _median(data: Any) -> Any:
    items, values = _sample(data)
    count = len(values)
    if count == 0:
        raise StatisticsError("no median for empty data")
    ordered = np.sort(values)
    if np.isnan(ordered[-1]):
        raise Unsupported("CPython's median of a NaN depends on where it stands. Use `np.median`")
    low, high = [_as_item(ordered[i], items[0]) for i in ((count - 1) // 2, count // 2)]
    return low if count % 2 else (low + high) / 2


@primitive
def _as_item(cx: Context, element: Scalar, item: Scalar) -> Scalar:
    """An element of the array, in the class that it had as an item."""
    if isinstance(element, Number) and type_of(element) is type_of(item):
        return scalars.derived(cx, element.operand, classes_of(item), element, item)
    return scalars.as_kind(element, bool(is_numpy(item)))


def _spread(values: Any, freedom: int) -> tuple[exact.Pair, Any]:
    """The variance, and the power of two by which to multiply it."""
    count, exponent = float(len(values)), np.clip(_largest_exponent(values), -1000, 1000)
    unit = exact.scaled(np.float64(1), -exponent)
    zero = np.float64(0), np.float64(0)
    sums, squares, (start, rest) = zero, zero, _as_pair(values[0])
    for x in values:
        high, low = _as_pair(x)
        gap = exact.plus((high * unit, low * unit), (-start * unit, -rest * unit))
        sums, squares = exact.plus(sums, gap), exact.plus(squares, exact.times(gap, gap))
    excess = exact.times(sums, (-sums[0], -sums[1]))
    numerator = exact.plus(exact.times(squares, (count, 0.0)), excess)
    return exact.over(numerator, exact.two_product(count, float(freedom))), 2 * exponent


def _rounded_once(values: Any, variance: Any, freedom: int, root: bool) -> Any:
    if (special := _not_finite(values)) != 0:
        if root:
            raise ValueError("inf or nan encountered in data")
        return special
    pair, exponent = variance(values, freedom)
    if root:
        pair = exact.square_root(exact.times(pair, (1.0 + (exponent & 1), 0.0)))
    result = exact.scaled_pair(pair, exponent >> 1 if root else exponent)
    if np.isinf(result):
        raise OverflowError("integer division result too large for a float")
    return result


def _variance(data: Any, centre: Any, lost: int, root: bool) -> Any:
    items, values = _sample(data)
    freedom = len(values) - lost
    if freedom <= 0:
        if lost:
            raise StatisticsError("variance requires at least two data points")
        raise StatisticsError("pvariance requires at least one data point")
    if all_floats_are_single():
        mean = np.mean(values) if centre is None else float(centre)
        result = total(lambda x: (x - mean) ** 2, values) / freedom
        result = np.sqrt(result) if root else result
    elif centre is None:
        result = _rounded_once(values, _spread, freedom, root)
    else:  # Here CPython rounds each square.
        gaps = values * 1.0 - centre
        result = _rounded_once(gaps * gaps, _shared_out, freedom, root)
    classed = _in_class_of(result, items[0])
    return float(result) if root else classed


@stands_in(statistics.variance, consumes=True)
def _sample_variance(data: Any, xbar: Any = None) -> Any:
    return _variance(data, xbar, 1, root=False)


@stands_in(statistics.pvariance, consumes=True)
def _pvariance(data: Any, mu: Any = None) -> Any:
    return _variance(data, mu, 0, root=False)


@stands_in(statistics.stdev, consumes=True)
def _stdev(data: Any, xbar: Any = None) -> Any:
    return _variance(data, xbar, 1, root=True)


@stands_in(statistics.pstdev, consumes=True)
def _pstdev(data: Any, mu: Any = None) -> Any:
    return _variance(data, mu, 0, root=True)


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
        return protocols.live_attribute(cx, law, name)


for _name in "mean", "median", "mode", "stdev", "variance":
    _define_property(_name)
