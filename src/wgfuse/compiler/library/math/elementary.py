"""The elementary functions that the IR lacks, in terms of those that it has.

Each is right to a few units in the last place, in float32 and in float64 alike.
`np.where` on numbers is a choice with no branch, which suits rows that run in step.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.intrinsics import is_single
from wgfuse.compiler.library.libm.exponentials import scaled_expm1
from wgfuse.compiler.library.libm.extended import cubable
from wgfuse.compiler.library.math.ufuncs import computes
from wgfuse.compiler.library.primitives import expect, horner
from wgfuse.compiler.library.registry import stands_in
from wgfuse.core.philox import rounded

_LN2 = math.log(2)
_LARGE = 1e18  # Its square fits a float32, and it swallows 1 in a float64.
_TINY = 1e-18  # Its square is lost against it in a float64.


def fitted(x: Any, single: tuple[float, ...], double: tuple[float, ...]) -> Any:
    """Evaluates whichever of two polynomials was fitted for the precision of `x`."""
    return horner(x, single if is_single(x) else double)


@computes(np.log1p, math.log1p)
def log1p(x: Any) -> Any:
    """The logarithm of the rounded sum, plus the rounding error times the derivative."""
    u = rounded(1 + x)
    if is_single(x):  # In Kahan's form, the quotient undoes the rounding of the sum.
        return np.where((u == 1) | (x == math.inf), x, np.log(u) * (x / rounded(u - 1)))
    correction = np.where(u == 0, 0.0, rounded(x - rounded(u - 1)) / u)
    return np.where((x == 0) | (x == math.inf), x, np.log(u) + correction)


def _eighth_of_expm1(x: Any) -> Any:
    """(exp(x) - 1) / 8 in float64, which is finite until after sinh(x) and cosh(x) overflow."""
    return rounded(scaled_expm1(np.where(x < -40, -40.0, np.where(x > 711, 711.0, x)), -3))


@computes(np.expm1, math.expm1)
def expm1(x: Any) -> Any:
    if is_single(x):
        # In Kahan's form, the logarithm undoes the error of the exponential.
        u = rounded(np.exp(x))
        less = rounded(u - 1)
        return np.where(u == 1, x, np.where(abs(x) < 1, less * (x / np.log(u)), less))
    return np.where(abs(x) < _TINY, x, 8 * _eighth_of_expm1(x))


@computes(np.exp2, math.exp2)
def exp2(x: Any) -> Any:
    return np.power(2.0, x)


@computes(np.logaddexp)
def logaddexp(x: Any, y: Any) -> Any:
    return np.where(x == y, x + _LN2, np.maximum(x, y) + log1p(np.exp(-abs(x - y))))


def _cube_root(size: Any) -> Any:
    """A short guess g, whose cube is exact, times the binomial series of ∛(size / g³)."""
    scale = np.where(size < 1, 2.0**64, 2.0**-64)  # It keeps the cube well within range.
    size = rounded(size * (scale * scale * scale))
    guess = cubable(np.exp(np.log(size) * (1 / 3)))
    cube = guess * guess * guess
    excess = rounded(size - cube) / cube
    root = rounded(guess + guess * rounded(excess * horner(excess, (5 / 81, -1 / 9, 1 / 3))))
    return root / scale


@computes(np.cbrt, math.cbrt)
def cbrt(x: Any) -> Any:
    size = abs(x)
    if is_single(x):
        guess = np.power(size, 1 / 3)
        root = guess - rounded(guess - size / rounded(guess * guess)) / 3  # Newton's step.
    else:
        root = _cube_root(size)
    return np.where((x == 0) | np.isinf(x), x, np.copysign(root, x))


def _other_leg(x: Any) -> Any:
    return np.sqrt(rounded(1 - x) * rounded(1 + x))


@computes(np.arcsin, math.asin)
def asin(x: Any) -> Any:
    return np.arctan2(x, _other_leg(x))


@computes(np.arccos, math.acos)
def acos(x: Any) -> Any:
    return np.arctan2(_other_leg(x), x)


def _half_exp(x: Any) -> Any:
    """exp(x) / 2, which is finite for a while after exp(x) is not."""
    root = rounded(np.exp(0.5 * x))
    return rounded(0.5 * root) * root


@computes(np.sinh, math.sinh)
def sinh(x: Any) -> Any:
    """(E + E / (E + 1)) / 2, where E = exp(|x|) - 1."""
    size = abs(x)
    if is_single(x):
        less, half = expm1(size), _half_exp(size)
        return np.copysign(np.where(size < 40, 0.5 * (less + less / (less + 1)), half), x)
    eighth = _eighth_of_expm1(size)
    value = 4 * eighth + 0.5 * (eighth / (eighth + 0.125))
    return np.where(size < _TINY, x, np.copysign(value, x))


@computes(np.cosh, math.cosh)
def cosh(x: Any) -> Any:
    half = _half_exp(abs(x)) if is_single(x) else 4 * _eighth_of_expm1(abs(x)) + 0.5
    return rounded(half) + 0.25 / half


def _log_of_sum(x: Any, less_one: Any) -> Any:
    """ln(x + √(x² ± 1)), given that sum less one. For a large x it is ln(x) + ln(2)."""
    large = x > _LARGE
    return log1p(np.where(large, x, less_one)) + np.where(large, _LN2, 0.0)


@computes(np.arcsinh, math.asinh)
def asinh(x: Any) -> Any:
    size, square = abs(x), x * x
    return np.copysign(_log_of_sum(size, size + square / (1 + np.sqrt(1 + square))), x)


@computes(np.arccosh, math.acosh)
def acosh(x: Any) -> Any:
    above = rounded(x - 1)
    return np.where(x < 1, math.nan, _log_of_sum(x, above + np.sqrt(above * (x + 1))))


@computes(np.arctanh, math.atanh)
def atanh(x: Any) -> Any:
    size = abs(x)
    half = 0.5 * log1p(2 * size / rounded(1 - size))
    return np.where(size > 1, math.nan, np.copysign(half, x))


def sin_pi(x: Any) -> Any:
    """sin(πx), which stays accurate near whole numbers."""
    nearest = np.rint(x)
    # Clipping changes nothing, but it shows the compiler that the angle is small.
    wave = np.sin(math.pi * np.minimum(np.maximum(rounded(x - nearest), -0.5), 0.5))
    return np.where(0.5 * nearest == np.floor(0.5 * nearest), wave, -wave)


def length(sides: Any) -> Any:
    """The root of the sum of squares, even where the squares overflow or underflow."""
    squares, longest = 0.0, np.float64(0)
    for side in sides:
        squares += side * side
        longest = np.fmax(longest, abs(side))
    safe, step = (1e15, 2.0**90) if is_single(longest) else (1e140, 2.0**600)
    if (longest > 1 / safe) & (longest < safe):
        return np.sqrt(squares)
    squares, scale = 0.0, np.where(longest < 1, step, 1 / step)
    for side in sides:
        scaled = rounded(side * scale)
        squares += scaled * scaled
    # An infinity counts for more than a NaN.
    return np.where(longest == math.inf, longest, np.sqrt(squares) / scale)


@computes(np.hypot)
def hypot(x: Any, y: Any) -> Any:
    return length((x, y))


@stands_in(math.hypot)
def _plain_hypot(*coordinates: Any) -> float:
    return float(length([float(x) for x in coordinates]))


@stands_in(math.dist, consumes=True)
def _dist(p: Any, q: Any, /) -> float:
    p, q = list(p), list(q)
    expect(len(p) == len(q), "Both points must have the same number of dimensions.")
    return float(length(np.subtract(np.array(p, float), q)))
