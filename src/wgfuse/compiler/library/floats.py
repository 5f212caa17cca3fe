"""Rounding floats, taking them apart, comparing them, and choosing among them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.frontend import arithmetic, calls, scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import is_numpy
from wgfuse.compiler.library.elementary import sin_pi
from wgfuse.compiler.library.primitives import as_array, at_most, each, expect, kind, whole_part
from wgfuse.compiler.library.reductions import total
from wgfuse.compiler.library.registry import handles, stands_in
from wgfuse.compiler.library.ufuncs import as_number, computes, deliver
from wgfuse.core.philox import rounded

_LARGEST = float(np.finfo(np.float32).max)


# Rounding


def _to_decimals(x: Any, decimals: Any) -> Any:
    if kind(x) != "f":
        return _to_tens(x, 10**-decimals) if decimals < 0 else x
    if decimals == 0:
        return np.rint(x)
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        whole = np.rint(x / scale)
        return np.where(whole == 0, whole, whole * scale)
    scaled = rounded(x * scale)
    return np.where(np.isfinite(scaled), np.rint(scaled) / scale, x)


def _to_tens(n: Any, unit: Any) -> Any:
    """The nearest multiple of `unit`, or the even one of two."""
    whole, rest = n // unit, n % unit
    return (whole + ((rest > unit - rest) | ((rest == unit - rest) & (whole % 2 == 1)))) * unit


@handles(round)
def _round(cx: Context, number: object, ndigits: object = None) -> object:
    x: Any = as_number(cx, number)
    if ndigits is None:
        return calls.call(cx, int, [calls.call(cx, _to_decimals, [x, 0], {})], {})
    digits = scalars.index(cx, ndigits, "The number of digits")
    if scalars.known(x, digits) and not isinstance(x, np.bool_):
        return round(x, digits)  # type: ignore[arg-type]
    result: Any = calls.call(cx, _to_decimals, [arithmetic.positive(cx, x), digits], {})
    return scalars.as_kind(result, bool(is_numpy(x)))


@stands_in(np.round, np.around, method="round")
def _around(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    expect(kind(decimals) == "i", "`decimals` must be an integer, not {}.", "", decimals)
    return deliver(each(_to_decimals, a, decimals), out)


# Parts


@computes(np.fmod, floats=False)
def _fmod(x: Any, y: Any) -> Any:
    rest = abs(x) % abs(y)
    return np.copysign(rest, x) if kind(rest) == "f" else np.sign(x) * rest


@computes(math.fmod)
def _plain_fmod(x: Any, y: Any) -> Any:
    return _fmod(x, y)


@computes(math.remainder)
def _remainder(x: Any, y: Any) -> Any:
    size, unit = abs(x), abs(y)
    over = size % unit
    short = rounded(unit - over)
    odd = size % (2 * unit) >= unit
    nearest = np.where((short < over) | ((short == over) & odd), -short, over)
    return np.where(np.signbit(x), -nearest, nearest)


@stands_in(np.divmod)
def _divmod(x: Any, y: Any, /) -> Any:
    return np.floor_divide(x, y), np.mod(x, y)


@stands_in(np.modf)
def _modf(x: Any, /) -> Any:
    x = np.multiply(x, 1.0)
    whole = np.trunc(x)
    return np.copysign(np.where(np.isinf(x), 0.0, x - whole), x), whole


@stands_in(math.modf)
def _plain_modf(x: Any, /) -> Any:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


@computes(np.ldexp, math.ldexp, floats=False)
def _ldexp(x: Any, n: Any) -> Any:
    """In three steps, as 2**n alone may be out of range where the result is not."""
    expect(kind(n) != "f", "The exponent of `ldexp` must be an integer.", "Use `int(...)`.")
    third = n // 3
    step = np.exp2(third)
    result = rounded(rounded(x * step) * step) * np.exp2(n - 2 * third)
    return np.where((x == 0) | np.isinf(x), float(x), result)


def _exponent(x: Any) -> Any:
    if (x == 0) | ~np.isfinite(x):
        return 0
    guess = whole_part(np.fmax(np.floor(np.log2(abs(x))), -1100))
    size = abs(_ldexp(x, -guess))  # The logarithm may have been rounded across a whole number.
    return guess + int(size >= 1) + int(size >= 2)


@stands_in(np.frexp)
def _frexp(x: Any, /) -> Any:
    exponent = each(_exponent, np.multiply(x, 1.0))
    return np.ldexp(x, -exponent), exponent


@stands_in(math.frexp)
def _plain_frexp(x: Any, /) -> Any:
    fraction, exponent = np.frexp(float(x))
    return float(fraction), int(exponent)


@computes(np.signbit)
def _signbit(x: Any) -> Any:
    return np.copysign(1.0, x) < 0


# Small formulas


@computes(np.reciprocal, floats=False)
def _reciprocal(x: Any) -> Any:
    expect(kind(x) == "f", "`np.reciprocal` rounds integers to zero.", "Write `1 / x`.")
    return 1 / x


@computes(np.heaviside)
def _heaviside(x: Any, at_zero: Any) -> Any:
    return np.where(x == 0, at_zero, np.where(x < 0, 0.0, np.sign(x)))


@stands_in(np.sinc)
def _sinc(x: Any) -> Any:
    return each(lambda x: np.where(x == 0, 1.0, sin_pi(float(x)) / (math.pi * x)), x)


@stands_in(math.fsum, consumes=True)
def _fsum(seq: Any, /) -> float:
    """Neumaier's compensated sum."""
    result = lost = 0.0
    for item in seq:
        term = float(item)
        bigger = rounded(result + term)
        first = abs(result) >= abs(term)
        lost += rounded(np.where(first, result, term) - bigger) + np.where(first, term, result)
        result = float(bigger)
    return float(np.where(np.isfinite(result), result + rounded(lost), result))


@stands_in(math.prod, consumes=True)
def _prod(iterable: Any, /, *, start: Any = 1) -> Any:
    result = start
    for item in iterable:
        result = result * item
    return result


def sumprod(p: Any, q: Any, /) -> Any:
    return sum(x * y for x, y in zip(p, q, strict=True))


def fma(x: Any, y: Any, z: Any, /) -> float:
    """Whether the product is rounded before the sum is up to the device."""
    return float(x) * float(y) + float(z)


for _function in sumprod, fma:  # New in Python 3.12 and 3.13.
    if hasattr(math, _function.__name__):
        stands_in(getattr(math, _function.__name__), consumes=True)(_function)


# Comparing


@stands_in(math.isclose)
def _plain_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    if (rel_tol < 0) | (abs_tol < 0):
        raise ValueError("tolerances must be non-negative")
    x, y = float(a), float(b)
    gap = abs(x - y)
    near = (gap <= rel_tol * np.maximum(abs(x), abs(y))) | (gap <= abs_tol)
    return bool((x == y) | (near & math.isfinite(x) & math.isfinite(y)))


def _close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    near = (abs(float(a) - b) <= atol + rtol * abs(float(b))) & np.isfinite(b)
    return near | (a == b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))


@stands_in(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return each(_close, a, b, rtol, atol, equal_nan)


@stands_in(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@stands_in(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> bool:
    def differ(x: Any, y: Any) -> Any:
        return int((x != y) & ~(np.isnan(x) & np.isnan(y) & bool(equal_nan)))

    a, b = as_array(a1), as_array(a2)
    return a.shape == b.shape and bool(total(differ, a, b) == 0)


@stands_in(np.isposinf)
def _isposinf(x: Any) -> Any:
    return np.equal(x, math.inf)


@stands_in(np.isneginf)
def _isneginf(x: Any) -> Any:
    return np.equal(x, -math.inf)


# Choosing


@computes(np.fmin, floats=False)
def _fmin(x: Any, y: Any) -> Any:
    return np.where(np.isnan(x) | (y < x), y, x)


@computes(np.fmax, floats=False)
def _fmax(x: Any, y: Any) -> Any:
    return np.where(np.isnan(x) | (y > x), y, x)


@stands_in(np.clip)
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    if low is None:
        return deliver(np.copy(a) if high is None else np.minimum(a, high), out)
    return deliver(
        np.maximum(a, low) if high is None else np.minimum(np.maximum(a, low), high), out
    )


@stands_in(np.ndarray.clip, method="clip")
def _clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    return np.clip(a, min, max, out)


@stands_in(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    high, low = _LARGEST if posinf is None else posinf, -_LARGEST if neginf is None else neginf

    def mended(x: Any) -> Any:
        if kind(x) != "f":
            return x
        return np.where(np.isnan(x), nan, np.where(np.isinf(x), np.where(x > 0, high, low), x))

    result = each(mended, x)
    return result if copy or not isinstance(x, np.ndarray) else deliver(result, x)


@stands_in(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    count = len(condlist)
    expect(count == len(choicelist), "`np.select` needs as many choices as conditions.")
    expect(at_most(count, 64), "`np.select` takes a list of up to 64 conditions.")
    result = default
    for condition, choice in list(zip(condlist, choicelist))[::-1]:  # noqa: B905
        result = np.where(condition, choice, result)
    return result
