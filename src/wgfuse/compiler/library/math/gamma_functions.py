"""The gamma function and its logarithm.

Each table is a minimax polynomial, from the highest power down, for floats of 32 or of 64 bits.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.intrinsics import is_single
from wgfuse.compiler.library.libm.exponentials import exp_of_sum, log_parts
from wgfuse.compiler.library.libm.extended import leading, ordered_sum
from wgfuse.compiler.library.math.elementary import fitted, log1p, sin_pi
from wgfuse.compiler.library.math.ufuncs import computes
from wgfuse.core.philox import rounded

# ln Γ(2 + x) / (x (1 + x)), for x from -3/4 to 1/4.
_LGAMMA_32 = (
    0.0008835912, 0.0004974807, 0.0012802125, -0.0021337154, 0.0049593756,
    -0.012385825, 0.032966122, -0.100317314, 0.42278433,
)  # fmt: skip
_LGAMMA_64 = (
    2.111277274740216e-06, 8.71867351854967e-06, 1.5125269710556953e-05,
    1.1917099101151623e-05, 2.752741807827271e-06, -4.523242615829786e-06,
    -1.1628445719626838e-06, -4.424619630931261e-06, 8.494352569798201e-06,
    -1.7516569226173555e-05, 3.817466813189428e-05, -8.310450800204467e-05,
    0.0001825511168205112, -0.0004057071652585265, 0.0009153769845688585,
    -0.0021081308356292964, 0.004998641163745271, -0.012384192193375753,
    0.03296500062116068, -0.10031730167435392, 0.42278433509846713,
)  # fmt: skip

# Stirling's formula is ln Γ(x) = (x - 1/2) (ln(x) - 1) + ln √(2π) - 1/2 + δ(x).
# This is x δ(x) in 1 / x², for x ≥ 8.
_STIRLING_32 = (
    -0.0027625659, 0.083333276,
)  # fmt: skip
_STIRLING_64 = (
    0.004921100887189746, -0.0018833160081572855, 0.0008413383684680988,
    -0.0005952354179317603, 0.0007936507848097895, -0.002777777777765285,
    0.08333333333333333,
)  # fmt: skip

# δ(x) / u in u = 1 / (x + 1/2), for x ≥ 1.
_REMAINDER_32 = (
    0.0039156517, -0.00093441625, 0.007571855, 0.017741323, 0.041700684,
    0.083332114,
)  # fmt: skip
_REMAINDER_64 = (
    0.0005132218620359032, -0.0033188799601704916, 0.009865424673404455,
    -0.017682776303834705, 0.021001047302847655, -0.016790711614202584,
    0.008461699866279121, -0.0017428557714571928, -0.0003855350328431366,
    0.00016493941467084274, 0.0010843152930449906, 0.0011156801187635818,
    0.0018353352191656997, 0.006249999586173173, 0.0180555555563194,
    0.04166666666681067, 0.08333333333333173,
)  # fmt: skip

# ln √(2π) - 1/2, as a short part that can be added exactly, and the rest.
_CONSTANT_HIGH, _CONSTANT_LOW = 429 / 1024, -6.77929532725822e-06

_STIRLING_START = 8
_SINGLE_REACH, _DOUBLE_REACH = 50, 200  # Beyond ± this, Γ is infinite or zero.
_LIFT = 128.0  # 1 / Γ(x) times the exponential of this is normal wherever Γ(-x) is not zero.
_PI_OVER_LIFT = math.pi * math.exp(-_LIFT)


def count_remainder(x: Any) -> Any:
    """δ(x), for x ≥ 1."""
    u = 1 / (x + 0.5)
    return u * fitted(u, _REMAINDER_32, _REMAINDER_64)


def stirling_remainder(x: Any) -> Any:
    """δ(x), for x > 0. Below 1 it follows from δ(x + 1), as Γ(x + 1) = x Γ(x)."""
    remainder = count_remainder(np.where(x < 1, x + 1, x))
    if x < 1:
        remainder += (x + 0.5) * log1p(1 / x) - 1
    return remainder


def _stirling_series(x: Any) -> Any:
    """δ(x) for x ≥ 8, where a short series is right to its own last place."""
    inverse = 1 / x
    return inverse * fitted(inverse * inverse, _STIRLING_32, _STIRLING_64)


def _split(x: Any) -> tuple[Any, Any]:
    """x as a whole number and an offset from -3/4 to 1/4."""
    whole = np.floor(x + 0.75)
    return whole, rounded(x - whole)


def _lgamma_near_two(offset: Any) -> Any:
    """ln Γ(2 + offset)."""
    return offset * (1 + offset) * fitted(offset, _LGAMMA_32, _LGAMMA_64)


def _factors_from_two(x: Any, most: int) -> Any:
    """The product that links Γ(x) to Γ(2 + offset), in `most` steps of Γ(x + 1) = x Γ(x)."""
    whole, offset = _split(x)
    factor, steps = np.where(whole < 2, x, offset + 2), abs(whole - 2)
    product: Any = 1.0
    for step in range(most):
        product *= np.where(step < steps, factor, 1.0)
        factor = rounded(factor + 1)
    return product


def _gamma_of_small(x: Any) -> Any:
    """The gamma function for |x| < 8."""
    whole, offset = _split(x)
    near_two, product = np.exp(_lgamma_near_two(offset)), _factors_from_two(x, 10)
    return np.where(whole < 2, near_two / product, near_two * product)


def _gamma_in_float32(x: Any) -> Any:
    """One factor at a time, so that nothing overflows or underflows before the result does."""
    whole, offset = _split(x)
    value, k = np.exp(_lgamma_near_two(offset)), 2.0
    while k < np.minimum(whole, _SINGLE_REACH):
        value *= offset + k
        k += 1
    while k > np.maximum(whole, -_SINGLE_REACH):
        k -= 1
        value /= offset + k
    if x < -_SINGLE_REACH:
        value = np.copysign(0.0, sin_pi(x))
    return np.where(x == math.inf, x, value)


def _gamma_by_stirling(x: Any) -> Any:
    """In float64, for |x| ≥ 8. Below zero, Γ(x) = π / (|x| sin(πx) Γ(|x|)).

    The exponent is carried in two parts, so a factorial is exact if a float can hold it.
    """
    size = np.minimum(abs(x), _DOUBLE_REACH)
    log_high, log_low = log_parts(size)
    factor, slope = rounded(size - 0.5), rounded(log_high - 1)
    high = leading(factor) * slope + np.where(x < 0, _CONSTANT_HIGH - _LIFT, _CONSTANT_HIGH)
    low = rounded(factor - leading(factor)) * slope + factor * log_low + _CONSTANT_LOW
    high, low = ordered_sum(rounded(high), rounded(low + _stirling_series(size)))

    sign = np.where(x < 0, -1.0, 1.0)
    value = rounded(exp_of_sum(sign * high, sign * low, sign * high))
    if x < 0:
        value *= rounded(_PI_OVER_LIFT / (size * sin_pi(x)))
    return value


@computes(math.gamma)
def gamma(x: Any) -> Any:
    if is_single(x):
        value = _gamma_in_float32(x)
    else:
        value = _gamma_by_stirling(x) if abs(x) >= _STIRLING_START else _gamma_of_small(x)
    return np.where(x == 0, 1 / x, np.where((x < 0) & (x == np.floor(x)), math.nan, value))


@computes(math.lgamma)
def lgamma(x: Any) -> Any:
    size = np.where(x < -0.5, -x, x)
    if size < _STIRLING_START:
        whole, offset = _split(size)
        shift = np.log(abs(_factors_from_two(size, 6)))
        value = _lgamma_near_two(offset) + np.where(whole < 2, -shift, shift)
    else:
        rest = (_CONSTANT_HIGH + _CONSTANT_LOW) + _stirling_series(size)
        value = (size - 0.5) * (np.log(size) - 1) + rest
    if x < -0.5:
        wave = abs(sin_pi(x))
        value = np.where(wave > 0, np.log(math.pi / (size * wave)) - value, math.inf)
    return value
