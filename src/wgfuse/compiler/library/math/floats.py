"""Taking floats apart, comparing them, and choosing among them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import INT64
from wgfuse.compiler.frontend.numbers import inequalities
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Number, Scalar, classes_of, is_scalar, type_of
from wgfuse.compiler.intrinsics import is_single
from wgfuse.compiler.library.math import exact
from wgfuse.compiler.library.math.elementary import sin_pi
from wgfuse.compiler.library.math.ufuncs import computes, define_plain, define_ufunc, deliver
from wgfuse.compiler.library.numpy.reductions import total
from wgfuse.compiler.library.primitives import (
    as_array,
    at_most,
    cast_like,
    each,
    expect,
    kind,
    number_from,
    primitive,
    promoted_zero,
    strong,
    whole_part,
    zero_for,
)
from wgfuse.compiler.library.registry import stands_in
from wgfuse.core.philox import rounded
from wgfuse.core.precision import all_floats_are_single

_LARGEST_SINGLE, _LARGEST = float(np.finfo(np.float32).max), float(np.finfo(np.float64).max)
_WIDEST_SCALING = 2200  # It takes any float out of range.


# Parts


@computes(np.fmod, floats=False)
def _fmod(x: Any, y: Any) -> Any:
    x, y = cast_like(x, x % y), cast_like(y, x % y)
    if kind(x) == "f":
        return np.copysign(abs(x) % abs(y), x)
    rest = x % y  # The lowest integer of a type has no absolute value.
    return np.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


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


def _ldexp(x: Any, n: Any) -> Any:
    expect(kind(n) != "f", "The exponent of `ldexp` must be an integer.", "Use `int(...)`.")
    real, places = strong(x) * 1.0, int(np.clip(n, -_WIDEST_SCALING, _WIDEST_SCALING))
    if not all_floats_are_single():
        return cast_like(exact.scaled(np.float64(real), places), real)
    third = places // 3  # 2**n alone may be out of range where the result is not.
    step = np.exp2(third)
    result = rounded(rounded(real * step) * step) * np.exp2(places - 2 * third)
    return np.where((real == 0) | np.isinf(real), real, result)


define_ufunc(np.ldexp, 2, lambda cx, x, n: number_from(cx, _ldexp, x, n))
define_plain(math.ldexp, 2, lambda cx, x, n: number_from(cx, _ldexp, x, n))


def _exponent(x: Any) -> Any:
    if not all_floats_are_single():
        return exact.split_exponent(np.float64(x))[1]
    if (x == 0) | ~np.isfinite(x):
        return np.int32(0)
    guess = whole_part(np.fmax(np.floor(np.log2(abs(x))), -1100))
    size = abs(_ldexp(x, -guess))  # The logarithm may have been rounded across a whole number.
    return np.int32(guess + int(size >= 1) + int(size >= 2))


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
    """For integers it rounds to zero. What it makes of zero itself is up to the host's NumPy."""
    if kind(x) == "f":
        return 1 / x
    return np.where(x == 0, np.reciprocal(zero_for(x)), np.where(abs(x) == 1, x, zero_for(x)))


@computes(np.heaviside)
def _heaviside(x: Any, at_zero: Any) -> Any:
    return np.where(x == 0, at_zero, np.where(x < 0, 0.0, np.sign(x)))


@stands_in(np.sinc)
def _sinc(x: Any) -> Any:
    def one(x: Any) -> Any:
        real = np.float64(x)
        return cast_like(np.where(x == 0, 1.0, sin_pi(real) / (math.pi * real)), x * 1.0)

    return each(one, x)


# Comparing


@stands_in(math.isclose)
def _plain_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    if (rel_tol < 0) | (abs_tol < 0):
        raise ValueError("tolerances must be non-negative")
    x, y = float(a), float(b)
    gap = np.abs(x - y)
    near = (gap <= rel_tol * np.maximum(abs(x), abs(y))) | (gap <= abs_tol)
    return bool((x == y) | (near & math.isfinite(x) & math.isfinite(y)))


def _close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    real = b * 1.0
    near = (abs(a - real) <= atol + rtol * abs(real)) & np.isfinite(b)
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


@primitive
def _within_type(cx: Context, bound: object, a: Scalar | Array, op: str) -> object:
    """`np.clip` takes a Python integer that no element could reach as the end of their type."""
    type = type_of(a)
    if not (type.integer and is_scalar(bound) and classes_of(bound) == {int}):
        return bound
    limit = type.limits[op == "min"]
    if isinstance(bound, Number) and (type is INT64 or limit > INT64.limits[1]):
        return bound
    return inequalities.extreme(cx, op, bound, limit, numpy=False)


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
    a = strong(a)
    low = _within_type(a_min if min is None else min, a, "max")
    high = _within_type(a_max if max is None else max, a, "min")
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
    def mended(x: Any) -> Any:
        if kind(x) != "f":
            return x
        largest = _LARGEST_SINGLE if is_single(x) else _LARGEST
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        infinite = np.where(x > 0, cast_like(high, x), cast_like(low, x))
        return np.where(np.isnan(x), cast_like(nan, x), np.where(np.isinf(x), infinite, x))

    result = each(mended, x)
    return result if copy or not isinstance(x, np.ndarray) else deliver(result, x)


@stands_in(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    count = len(condlist)
    expect(count == len(choicelist), "`np.select` needs as many choices as conditions.")
    expect(at_most(count, 64), "`np.select` takes a list of up to 64 conditions.")
    result = cast_like(default, promoted_zero(default, *choicelist))
    for condition, choice in list(zip(condlist, choicelist))[::-1]:  # noqa: B905
        result = np.where(condition, choice, result)
    return result
