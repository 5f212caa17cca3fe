"""The elementary functions of complex numbers.

The formulas take numbers or arrays and never raise, as in NumPy. Those of `cmath` add its errors.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wgfuse.compiler.library.math.complex_numbers import (
    Complex,
    as_complex,
    has_overflowed,
    is_finite,
    quotient,
    typed,
)
from wgfuse.compiler.library.registry import stands_in

_DOMAIN, _RANGE = "math domain error", "math range error"


def exp(z: Complex) -> Complex:
    """A large factor is applied in two halves, as the result may fit where that does not."""
    x, y = z.real, z.imag
    first = np.exp(np.where(x > 80, 0.5 * x, x))
    second, lost = np.where(x > 80, first, 1.0), np.isinf(x) & ~np.isfinite(y)
    real = np.where(lost, first, first * np.cos(y) * second)
    imag = np.where(lost & (x < 0), 0.0, first * np.sin(y) * second)
    return Complex(real, np.where(y == 0, y, imag))


def _scale_for(z: Complex) -> Any:
    """A power of four that keeps the absolute value from overflowing, or from losing digits."""
    size = np.maximum(abs(z.real), abs(z.imag))
    return np.where(size > 1e30, 0.25, np.where(size < 1e-30, 2.0**60, np.ones_like(size)))


def log(z: Complex) -> Complex:
    scale = _scale_for(z)
    size = np.hypot(z.real * scale, z.imag * scale)
    long, short = np.maximum(abs(z.real), abs(z.imag)), np.minimum(abs(z.real), abs(z.imag))
    near_one = 0.5 * np.log1p((long - 1) * (long + 1) + short * short)
    real = np.where((size > 0.71) & (size < 1.73), near_one, np.log(size) - np.log(scale))
    return Complex(real, np.arctan2(z.imag, z.real))


def log10(z: Complex) -> Complex:
    natural = log(z)
    return Complex(natural.real / math.log(10), natural.imag / math.log(10))


def sqrt(z: Complex) -> Complex:
    scale = _scale_for(z)
    x, y = z.real * scale, z.imag * scale
    large = np.sqrt(0.5 * np.hypot(x, y) + 0.5 * abs(x)) / np.sqrt(scale)
    large = np.where(np.isinf(y), abs(y), large)
    small = np.where((large == 0) | np.isinf(y), large, abs(z.imag) / (2 * large))
    imag = np.copysign(np.where(x < 0, large, small), y)
    return Complex(np.where(x < 0, small, large), imag)


def _hyperbolic(x: Any, by_sinh: Any, by_cosh: Any) -> tuple[Any, Any]:
    """Multiples of sinh and cosh. Large ones come from half the argument, so as not to overflow."""
    large = abs(x) > 80
    half = np.where(large, 0.5 * x, x)
    s, c = np.sinh(half), np.cosh(half)
    rest = np.where(large, 2 * c, 1.0)
    return s * by_sinh * rest, c * by_cosh * rest


def sinh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    real, imag = _hyperbolic(x, np.cos(y), np.sin(y))
    lost = (np.isinf(x) | (x == 0)) & ~np.isfinite(y)
    return Complex(np.where(lost, x, real), np.where(y == 0, y, imag))


def cosh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    imag, real = _hyperbolic(x, np.sin(y), np.cos(y))
    real = np.where(np.isinf(x) & ~np.isfinite(y), abs(x), real)
    imag = np.where((x == 0) & ~np.isfinite(y), x, imag)
    return Complex(real, np.where(y == 0, y * np.copysign(1.0, x), imag))


def tanh(z: Complex) -> Complex:
    """The hyperbolic tangent, in a form that cannot overflow as `sinh / cosh` would."""
    x, y = z.real, z.imag
    t, s, c = np.tanh(x), np.sin(y), np.cos(y)
    size, lost = c * c + t * t * s * s, np.isinf(x) & ~np.isfinite(y)
    imag = np.where(lost, 0.0, s * c / np.cosh(x) / np.cosh(x) / size)
    return Complex(np.where(lost, t, t / size), np.where(y == 0, y, imag))


def _turned(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _turned_back(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def sin(z: Complex) -> Complex:
    return _turned_back(sinh(_turned(z)))


def cos(z: Complex) -> Complex:
    return cosh(_turned(z))


def tan(z: Complex) -> Complex:
    return _turned_back(tanh(_turned(z)))


# `complex` and `cmath`, which give Python's own numbers


def _pythons(value: Any) -> Complex:
    z = as_complex(value)
    return Complex(float(z.real), float(z.imag))


@stands_in(complex)
def _complex(real: Any = 0.0, imag: Any = None) -> Complex:
    if imag is None:
        return _pythons(real)
    z, w = _pythons(real), _pythons(imag)
    return Complex(z.real - w.imag, w.real + z.imag if isinstance(real, Complex) else w.real)


def _define(formula: Callable[[Complex], Complex], undefined: Callable[[Any, Any], Any]) -> Any:
    overflows = formula in (exp, sinh, cosh, sin, cos)

    def checked(value: Any, /) -> Complex:
        z = _pythons(value)
        if undefined(z.real, z.imag):
            raise ValueError(_DOMAIN)
        result = typed(formula(z), z)
        if overflows and has_overflowed(result) and is_finite(z):
            raise OverflowError(_RANGE)
        return result

    return checked


_checked_log = _define(log, lambda x, y: x == 0 and y == 0)
stands_in(cmath.log10)(_define(log10, lambda x, y: x == 0 and y == 0))
stands_in(cmath.sqrt)(_define(sqrt, lambda x, y: False))
stands_in(cmath.exp)(_define(exp, lambda x, y: math.isinf(y) and x > -math.inf))
stands_in(cmath.sinh)(_define(sinh, lambda x, y: math.isinf(y) and not math.isnan(x)))
stands_in(cmath.cosh)(_define(cosh, lambda x, y: math.isinf(y) and not math.isnan(x)))
stands_in(cmath.tanh)(_define(tanh, lambda x, y: math.isinf(y) and math.isfinite(x)))
stands_in(cmath.sin)(_define(sin, lambda x, y: math.isinf(x) and not math.isnan(y)))
stands_in(cmath.cos)(_define(cos, lambda x, y: math.isinf(x) and not math.isnan(y)))
stands_in(cmath.tan)(_define(tan, lambda x, y: math.isinf(x) and math.isfinite(y)))


@stands_in(cmath.log)
def _log(z: Any, base: Any = None, /) -> Any:
    natural = _checked_log(z)
    if base is None:
        return natural
    if base == 1:
        raise ValueError(_DOMAIN)
    return quotient(natural, _checked_log(base))


@stands_in(cmath.rect)
def _rect(r: Any, phi: Any, /) -> Complex:
    size, angle = float(r), float(phi)
    if math.isinf(angle) and abs(size) > 0:
        raise ValueError(_DOMAIN)
    if not math.isfinite(angle):
        real = abs(size) if size == 0 or math.isinf(size) else math.nan
        return Complex(real, 0.0 if size == 0 else math.nan)
    imag = angle * math.copysign(1.0, size) if angle == 0 else size * float(np.sin(angle))
    return Complex(size * float(np.cos(angle)), imag)


@stands_in(cmath.phase)
def _phase(z: Any, /) -> float:
    return math.atan2(_pythons(z).imag, _pythons(z).real)


@stands_in(cmath.polar)
def _polar(z: Any, /) -> tuple[float, float]:
    return abs(_pythons(z)), _phase(z)


@stands_in(cmath.isfinite)
def _isfinite(z: Any, /) -> bool:
    return bool(is_finite(_pythons(z)))


@stands_in(cmath.isnan)
def _isnan(z: Any, /) -> bool:
    return math.isnan(_pythons(z).real) or math.isnan(_pythons(z).imag)
