"""The elementary functions that the IR lacks, in terms of those that it has.

Each holds its accuracy in float32 and in float64 alike, so no threshold depends on the width.
`np.where` on numbers is a choice with no branch, which suits rows that run in step.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.library.primitives import expect
from wgfuse.compiler.library.registry import stands_in
from wgfuse.compiler.library.ufuncs import computes
from wgfuse.core.philox import rounded

_LN2 = math.log(2)
_LARGE = 1e9  # Its square fits a float32, and swallows 1 in a float64.


@computes(np.log1p, math.log1p)
def log1p(x: Any) -> Any:
    """Kahan's form: the quotient undoes the rounding of 1 + x."""
    u = rounded(1 + x)
    return np.where((u == 1) | (x == math.inf), x, np.log(u) * (x / rounded(u - 1)))


@computes(np.expm1, math.expm1)
def expm1(x: Any) -> Any:
    """Likewise, the logarithm undoes the error of the exponential."""
    u = rounded(np.exp(x))
    less = rounded(u - 1)
    return np.where(u == 1, x, np.where(abs(x) < 1, less * (x / np.log(u)), less))


@computes(np.exp2, math.exp2)
def exp2(x: Any) -> Any:
    return np.power(2.0, x)


@computes(np.logaddexp)
def logaddexp(x: Any, y: Any) -> Any:
    return np.where(x == y, x + _LN2, np.maximum(x, y) + log1p(np.exp(-abs(x - y))))


@computes(np.cbrt, math.cbrt)
def cbrt(x: Any) -> Any:
    size = abs(x)
    guess = np.power(size, 1 / 3)
    root = guess - rounded(guess - size / rounded(guess * guess)) / 3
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
    size = abs(x)
    less, half = expm1(size), _half_exp(size)
    return np.copysign(np.where(size < 40, 0.5 * (less + less / (less + 1)), half), x)


@computes(np.cosh, math.cosh)
def cosh(x: Any) -> Any:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@computes(np.arcsinh, math.asinh)
def asinh(x: Any) -> Any:
    size, square = abs(x), x * x
    near = log1p(size + square / (1 + np.sqrt(1 + square)))
    return np.copysign(np.where(size > _LARGE, np.log(size) + _LN2, near), x)


@computes(np.arccosh, math.acosh)
def acosh(x: Any) -> Any:
    above = rounded(x - 1)
    near = np.where(x < 1, math.nan, log1p(above + np.sqrt(above * (x + 1))))
    return np.where(x > _LARGE, np.log(x) + _LN2, near)


@computes(np.arctanh, math.atanh)
def atanh(x: Any) -> Any:
    size = abs(x)
    half = 0.5 * log1p(2 * size / rounded(1 - size))
    return np.where(size > 1, math.nan, np.copysign(half, x))


def sin_pi(x: Any) -> Any:
    """sin(πx), which stays accurate near whole numbers."""
    nearest = np.rint(x)
    wave = np.sin(math.pi * rounded(x - nearest))
    return np.where(0.5 * nearest == np.floor(0.5 * nearest), wave, -wave)


def _length(sides: Any) -> Any:
    squares, longest = 0.0, 0.0
    for side in sides:
        squares += side * side
        longest = np.fmax(longest, abs(side))
    if (longest > 1e-15) & (longest < 1e15):
        return np.sqrt(squares)
    if (longest == 0) | (longest == math.inf):  # An infinity counts for more than a NaN.
        return np.where(longest == 0, squares, longest)
    squares = 0.0
    for side in sides:
        squares += rounded(side / longest) ** 2
    return longest * np.sqrt(squares)


@computes(np.hypot)
def hypot(x: Any, y: Any) -> Any:
    return _length((x, y))


@stands_in(math.hypot)
def _plain_hypot(*coordinates: Any) -> float:
    return float(_length([float(x) for x in coordinates]))


@stands_in(math.dist, consumes=True)
def _dist(p: Any, q: Any, /) -> float:
    p, q = list(p), list(q)
    expect(len(p) == len(q), "Both points must have the same number of dimensions.")
    return float(_length(np.subtract(np.array(p, float), q)))
