"""Python's own sums and products, each as exact as the running CPython makes it."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Number, classes_of, is_numpy, is_scalar
from wgfuse.compiler.intrinsics import low_word
from wgfuse.compiler.library.math import exact
from wgfuse.compiler.library.primitives import cast_like, is_known, primitive, promoted_zero
from wgfuse.compiler.library.registry import stands_in
from wgfuse.core.philox import rounded
from wgfuse.core.precision import all_floats_are_single

_COMPENSATES_FLOATS = sys.version_info >= (3, 12)
_COMPENSATES_INTEGERS = sys.version_info >= (3, 14)  # Those that are added to a float.


@primitive
def _is_plain(cx: Context, value: object, *classes: type) -> scalars.Truth:
    """Whether it is one of Python's own numbers, and may be of one of these classes."""
    if not is_scalar(value) or classes_of(value).isdisjoint(classes):
        return False
    return is_numpy(value) is False or Number(scalars.plain_flag(cx, value))


def _corrected(total: Any, lost: Any) -> Any:
    """Adds back the rounding error, unless an infinity or an overflow has made that NaN."""
    if _is_plain(total, float) and (lost != 0) & math.isfinite(lost):
        return total + lost
    return total


def _started(start: Any, iterable: Any) -> Any:
    """The start in the class that an array's first element gives it, so that a loop has one."""
    numbers = isinstance(iterable, np.ndarray) and np.isscalar(start) and iterable.ndim == 1
    if numbers and is_known(len(iterable)) and len(iterable):
        return cast_like(start, promoted_zero(start, iterable))
    return start


@stands_in(sum, consumes=True)
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    """Since 3.12, CPython keeps rounding errors, up to the first item that is not its own."""
    total = _started(start, iterable)
    if all_floats_are_single() or not _COMPENSATES_FLOATS:
        for item in iterable:
            total = total + item
        return total
    lost, floating = 0.0, _is_plain(total, float)
    for item in iterable:
        if not _is_plain(item, bool, int, float):
            total, lost = _corrected(total, lost), 0.0
        elif _is_plain(total, float) and (_COMPENSATES_INTEGERS or _is_plain(item, float)):
            lost += exact.two_sum(float(total), float(item))[1] if floating else 0.0
        total, floating = total + item, floating | _is_plain(item, float)
    return _corrected(total, lost)


def _compensated(terms: Any) -> float:
    """Neumaier's sum."""
    result = lost = 0.0
    for item in terms:
        term = float(item)
        bigger = rounded(result + term)
        first = abs(result) >= abs(term)
        lost += rounded(np.where(first, result, term) - bigger) + np.where(first, term, result)
        result = float(bigger)
    return float(np.where(np.isfinite(result), result + rounded(lost), result))


@stands_in(math.fsum, consumes=True)
def _fsum(seq: Any, /) -> float:
    if all_floats_are_single():
        return _compensated(seq)
    finite, special, infinite = exact.ExactSum(), 0.0, 0.0
    for item in seq:
        term = float(item)
        if math.isfinite(term):
            finite.add(term)
        else:
            special, infinite = special + term, infinite + (term if math.isinf(term) else 0.0)
            finite = exact.ExactSum()
    if math.isnan(infinite):
        raise ValueError("-inf + inf in fsum")
    return float(finite.nearest()) if special == 0 else special


@stands_in(math.prod, consumes=True)
def _prod(iterable: Any, /, *, start: Any = 1) -> Any:
    result = _started(start, iterable)
    for item in iterable:
        result = result * item
    return result


def sumprod(p: Any, q: Any, /) -> Any:
    """For its own floats, CPython keeps the rounding errors, and the errors of adding those up."""
    total, lost, least = 0, 0.0, 0.0
    for x, y in zip(p, q, strict=True):
        product = x * y
        if not all_floats_are_single() and _is_plain(total + product, float):
            for _, error in exact.two_product(float(x), float(y)), exact.two_sum(total, product):
                lost, rest = exact.two_sum(lost, error)
                least += rest
        total = total + product
    if _is_plain(total, float) and (lost != 0) & math.isfinite(lost):
        high, low = exact.two_sum(total, lost)
        return high + rounded(low + least)
    return _corrected(total, least)


def _rounded_to_odd(high: Any, low: Any) -> Any:
    """Of the two floats round a pair, the one whose last bit is set. It never looks like a tie."""
    neighbour = rounded(high + np.copysign(high * (2.0**-53 + 2.0**-60), low))
    return np.where((low != 0) & (low_word(high) & 1 == 0), neighbour, high)


def _fused(x: Any, y: Any, z: Any) -> Any:
    """Boldo and Melquiond's emulation (2008), on fractions, so that no step leaves the range."""
    (a, a_exponent), (b, b_exponent) = exact.split_exponent(x), exact.split_exponent(y)
    (c, c_exponent), exponent = exact.split_exponent(z), a_exponent + b_exponent
    if (c != 0) & (c_exponent - exponent > 110):
        return z
    product, error = exact.two_product(a, b)
    # Far below the product's last bit, only the sign of the addend matters.
    high, low = exact.two_sum(product, exact.scaled(c, max(c_exponent - exponent, -200)))
    rest = _rounded_to_odd(*exact.two_sum(low, error))
    return exact.scaled_pair(exact.two_sum(high, rest), exponent)


def fma(x: Any, y: Any, z: Any, /) -> float:
    a, b, c = np.float64(x), np.float64(y), np.float64(z)
    if all_floats_are_single():
        return float(a * b + c)
    if not np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0):
        result = a * b + c
    else:
        result = _fused(a, b, c) if np.isfinite(c) else c
    if np.isnan(result) & ~(np.isnan(a) | np.isnan(b) | np.isnan(c)):
        raise ValueError("invalid operation in fma")
    if np.isinf(result) & np.isfinite(a) & np.isfinite(b) & np.isfinite(c):
        raise OverflowError("overflow in fma")
    return float(result)


for _function in sumprod, fma:  # New in Python 3.12 and 3.13.
    if hasattr(math, _function.__name__):
        stands_in(getattr(math, _function.__name__), consumes=True)(_function)
