"""Exponentials, logarithms and powers in float64, from arithmetic alone.

Each table is a minimax polynomial, from the highest power down. `rounded` marks the sums whose
order matters, which a driver would otherwise be free to rearrange.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.intrinsics import from_words, high_word, low_word
from wgfuse.compiler.library.libm.extended import (
    LN2,
    LN10,
    cubable,
    leading,
    nearest_whole,
    ordered_sum,
    power_of_two,
    quotient,
    split_constant,
)
from wgfuse.compiler.library.primitives import horner
from wgfuse.core.philox import rounded

# (exp(r) - 1 - r) / r², for |r| ≤ ln(2) / 2.
_EXP = (
    2.4992532575994955e-08, 2.762844367970999e-07, 2.75576006677836e-06,
    2.4801498432465855e-05, 0.0001984126950357152, 0.0013888888938166236,
    0.008333333333488227, 0.04166666666655241, 0.16666666666666438,
    0.5000000000000008,
)  # fmt: skip

# (exp(r) - 1 - r - r² / 2) / r³, for |r| ≤ 0.35.
_EXP_CUBIC = (
    2.0844016415981297e-09, 2.5112445744104676e-08, 2.755751465353739e-07,
    2.755723410770168e-06, 2.480158703089534e-05, 0.0001984126989657161,
    0.0013888888889034856, 0.008333333333317289, 0.0416666666666664,
    0.16666666666666682,
)  # fmt: skip

# (2 atanh(s) - 2s) / s³ as a polynomial in s², for |s| ≤ 3 - 2√2.
_ATANH = (
    0.14795789657225836, 0.15314071560788348, 0.18183563277619438,
    0.2222219859867505, 0.28571428742071875, 0.39999999999416536,
    0.6666666666666734,
)  # fmt: skip

# (2 atanh(s) - 2s - 2s³ / 3) / s⁵ as a polynomial in s², on the same interval.
_ATANH_QUINTIC = (
    0.11981755951283012, 0.11675780472974873, 0.13336264507642248,
    0.1538455842839165, 0.18181818843994055, 0.22222222217789736,
    0.2857142857144384, 0.3999999999999998,
)  # fmt: skip

# The high parts are short enough for an exact product with an exponent, or with a `leading` part.
_LN2_HIGH, _LN2_LOW = split_constant(LN2, 42)
_LN2, _LOG2_E = float(LN2), float(1 / LN2)
_LOG2_E_PARTS = split_constant(1 / LN2, 32)
_LOG10_E_PARTS = split_constant(1 / LN10, 32)

_ROOT_HALF_WORD = int(high_word(math.sqrt(0.5)))
_SMALLEST_NORMAL_WORD, _INFINITY_WORD = 1 << 20, 0x7FF << 20
_EXP_REACH = 1024.0  # Beyond ± this, the exponential is infinite or zero by a wide margin.
_EXP_REACH_WORD = int(high_word(_EXP_REACH))
_TANH_REACH = 20.0  # Beyond this, tanh rounds to 1.
_GRID_ROUNDER = 1.5 * 2.0**27  # Adding it rounds a number to a multiple of 2⁻²⁵.


# Exponentials


def _reduce(x: Any) -> tuple[Any, Any, Any]:
    """Cody and Waite's reduction: x = k ln 2 + head + tail, where `head` is exact."""
    whole, k = nearest_whole(x * _LOG2_E)
    return k, rounded(x - whole * _LN2_HIGH), whole * -_LN2_LOW


def _beyond_linear(head: Any, tail: Any) -> Any:
    """exp(head + tail) - 1 - head, for a reduced argument."""
    r = head + tail
    return rounded(tail + r * r * horner(r, _EXP))


def _scale(value: Any, k: Any, x: Any) -> Any:
    """exp(x), given as 2ᵏ times a value near 1.

    2ᵏ itself may be out of range, so half of k goes straight into the value's exponent. The product
    with the other half then overflows, or rounds to a subnormal number, just when it should.
    """
    half = k >> 1
    result = from_words(low_word(value), high_word(value) + (half << 20)) * power_of_two(k - half)
    return np.where(abs(x) < _EXP_REACH, result, np.where(x < 0, 0.0, x * 1e308))


def exp(x: Any) -> Any:
    """2ᵏ may be out of range, so it comes as two factors. A NaN passes through every step."""
    high: Any = high_word(x)
    high = np.where(abs(x) >= _EXP_REACH, high & -(2**31) | _EXP_REACH_WORD, high)
    k, head, tail = _reduce(from_words(low_word(x), high))
    first, second = power_of_two(k >> 1), power_of_two(k - (k >> 1))
    return rounded(first + first * (head + _beyond_linear(head, tail))) * second


def exp_of_sum(high: Any, low: Any, rough: Any) -> Any:
    """exp(high + low), almost correctly rounded, for |low| < 0.003.

    `rough` is about the sum. Where it is out of range or NaN, the two parts may be anything.
    """
    k, head, tail = _reduce(high)
    tail = rounded(tail + low)
    r = rounded(head + tail)
    # With r = a + b, and `a` on a coarse grid, the first three terms of exp(a) add up exactly.
    a = rounded(rounded(r + _GRID_ROUNDER) - _GRID_ROUNDER)
    b = rounded(head - a) + tail
    rest = b * (1 + 0.5 * (a + r)) + r * r * r * horner(r, _EXP_CUBIC)
    return _scale(rounded(1 + a * (1 + 0.5 * a)) + rounded(rest), k, rough)


def scaled_expm1(x: Any, shift: int) -> Any:
    """(exp(x) - 1) times 2 to the power of a constant, where exp(x) times that is in range."""
    k, head, tail = _reduce(x)
    scale = power_of_two(k + shift)
    linear = rounded(scale * head + rounded(scale - math.ldexp(1, shift)))
    return linear + scale * _beyond_linear(head, tail)


def tanh(x: Any) -> Any:
    size = abs(x)
    grown = rounded(scaled_expm1(2 * np.where(size > _TANH_REACH, _TANH_REACH, size), 0))
    return np.copysign(grown / (grown + 2), x)


# Logarithms


def _factors(x: Any) -> tuple[Any, Any]:
    """The whole number k, and the m with √½ ≤ m < √2, for which a normal x is 2ᵏ m."""
    k = (high_word(x) - _ROOT_HALF_WORD) >> 20
    return k, from_words(low_word(x), high_word(x) - (k << 20))


def _decompose(x: Any) -> tuple[Any, Any]:
    """k as a float, and m - 1, for a number that may be subnormal."""
    subnormal = high_word(x) < _SMALLEST_NORMAL_WORD
    k, m = _factors(np.where(subnormal, x * 2.0**54, x))
    return np.float64(np.where(subnormal, k - 54, k)), rounded(m - 1)


def _with_limits(x: Any, logarithm: Any) -> Any:
    """The logarithm of any `x`, given one that is right if `x` is positive and finite."""
    return np.where(x > 0, np.where(np.isinf(x), x, logarithm), np.where(x == 0, -np.inf, np.nan))


def _log_of_factors(k: Any, m: Any) -> Any:
    """With m = 1 + f, ln(m) = 2 atanh(s), where s = f / (2 + f).

    As 2s = f - f²/2 + s f²/2, the rounding of the quotient reaches only terms of the third order.
    """
    f = rounded(m - 1)
    s = quotient(f, m + 1)
    square, half_square = s * s, 0.5 * f * f
    cubic = rounded(s * (half_square + square * horner(square, _ATANH)) + k * _LN2_LOW)
    return k * _LN2_HIGH + rounded(f - rounded(half_square - cubic))


def log_positive(x: Any) -> Any:
    k, m = _factors(x)
    return _log_of_factors(np.float64(k), m)


def log(x: Any) -> Any:
    """Where the logarithm is infinite or NaN, so is the exponent that stands for it."""
    k, m = _factors(x)
    exponent = np.float64(k)
    if (high_word(x) < _SMALLEST_NORMAL_WORD) | (high_word(x) >= _INFINITY_WORD):
        k, m = _factors(x * 2.0**54)
        exponent = _with_limits(x, np.float64(k - 54))
    return _log_of_factors(exponent, m)


def short_log(x: Any) -> Any:
    """`log_positive` in fewer steps, to within three ulps."""
    k, m = _factors(x)
    s = quotient(rounded(m - 1), m + 1)
    return np.float64(k) * _LN2 + s * horner(s * s, (*_ATANH, 2.0))


def log_parts(x: Any) -> tuple[Any, Any]:
    """ln(x) to about 64 bits, as a `leading` part and the rest, for a positive and finite `x`.

    ln(1 + f) = 2 atanh(s) + 2 atanh(d), where s is f / (2 + f) cut to 17 bits, so that its cube is
    exact, and d follows from the addition formula of tanh.
    """
    k, f = _decompose(x)
    s = cubable(f / (2 + f))
    f_high = leading(f)
    remainder = rounded(rounded(f - 2 * s) - s * f_high) - s * rounded(f - f_high)
    d = remainder / (2 + f - s * f)

    square = s * s
    cube = square * s
    series = rounded(2 * s + cube * (2 / 3))
    series_error = rounded(2 * cube - 3 * rounded(series - 2 * s)) * (1 / 3)
    total, error = ordered_sum(k * _LN2_HIGH, series)
    small = rounded(error + series_error + k * _LN2_LOW + d * (2 + d * d * (2 / 3)))
    rest = rounded(small + cube * square * horner(square, _ATANH_QUINTIC))

    high = leading(total + rest)
    return high, rounded(rounded(total - high) + rest)


def _log_times(x: Any, factor: tuple[float, ...]) -> Any:
    high, low = log_parts(x)
    rest = rounded(high * factor[1] + low * (factor[0] + factor[1]))
    return _with_limits(x, high * factor[0] + rest)


def log2(x: Any) -> Any:
    return _log_times(x, _LOG2_E_PARTS)


def log10(x: Any) -> Any:
    return _log_times(x, _LOG10_E_PARTS)


# Powers


def power(x: Any, y: Any) -> Any:
    """exp(y ln|x|), with the product in two parts, and the special cases of C's `pow`."""
    size = abs(x)
    high, low = log_parts(size)
    y_high = leading(y)
    rest = rounded(rounded(y - y_high) * high + y * low)
    value = exp_of_sum(y_high * high, rest, y * _with_limits(size, high))
    value = np.where((y == 0) | (size == 1), 1.0, value)

    whole = np.floor(y) == y
    odd = whole & (np.floor(0.5 * y) != 0.5 * y)
    value = np.where(odd, np.copysign(value, x), value)
    return np.where((x < 0) & np.isfinite(x) & ~whole, np.nan, value)
