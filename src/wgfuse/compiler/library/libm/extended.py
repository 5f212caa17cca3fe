"""Numbers with more bits than a float64 has, held as the sum of a high part and a low part.

A driver may or may not fuse a product into a sum, so nothing here relies on either. A product is
made exact by keeping its factors short: together they have at most 53 significant bits.
"""

from __future__ import annotations

import decimal
import math
from fractions import Fraction
from typing import Any

import numpy as np

from wgfuse.compiler.intrinsics import (
    from_words,
    high_word,
    low_word,
    rough_reciprocal,
    rough_reciprocal_root,
)
from wgfuse.core.philox import rounded

# Floats of this size are one apart, so adding it rounds a number to a whole one.
_ROUNDER = 1.5 * 2.0**52


def _arccot(n: int, unit: int) -> int:
    """arctan(1 / n) by Gregory's series, in multiples of 1 / unit."""
    return sum((-1) ** (k // 2) * (unit // n**k // k) for k in range(1, unit.bit_length() // 2, 2))


# Machin's formula gives π to the 1,200 bits that the reduction of the largest angles needs.
PI = Fraction(16 * _arccot(5, 2**1216) - 4 * _arccot(239, 2**1216), 2**1216)
LN2, LN10 = (Fraction(decimal.Context(prec=50).ln(n)) for n in (2, 10))


def split_constant(value: Fraction, *widths: int) -> tuple[float, ...]:
    """Floats that add up to `value`: one with each of these numbers of bits, and then the rest."""
    parts = []
    for width in widths:
        unit = Fraction(2) ** (math.frexp(value)[1] - width)
        parts.append(float(value // unit * unit))
        value %= unit
    return *parts, float(value)


def leading(x: Any) -> Any:
    """The first 21 significant bits of `x`. The rest, `x - leading(x)`, has at most 32."""
    return from_words(np.uint32(0), high_word(x))


def cubable(x: Any) -> Any:
    """The first 17 significant bits of `x`, which are few enough for an exact cube."""
    return from_words(np.uint32(0), high_word(x) & -16)


def nearest_whole(x: Any) -> tuple[Any, Any]:
    """The whole number nearest to `x`, as a float64 and as an int32, for |x| < 2³¹."""
    whole = np.int32(low_word(x + _ROUNDER))
    return np.float64(whole), whole


def quotient(a: Any, b: Any) -> Any:
    """a / b to about an ulp, for a `b` near 1. A driver's own takes twice the instructions."""
    reciprocal = rough_reciprocal(b)
    rough, error = rounded(a * reciprocal), 1 - b * reciprocal
    return rough + rough * (error + error * error)


def root(x: Any) -> Any:
    """√x to about an ulp, for zero or an `x` within the range of float32."""
    reciprocal = rough_reciprocal_root(x)
    rough = rounded(x * reciprocal)
    error = 1 - rough * reciprocal
    return rough + rough * (error * (0.5 + 0.375 * error))


def power_of_two(k: Any) -> Any:
    """2 to the power of an int32 from -1022 to 1023."""
    return from_words(np.uint32(0), (k + 1023) << 20)


def ordered_sum(large: Any, small: Any) -> tuple[Any, Any]:
    """A sum and its rounding error, by Dekker's Fast2Sum. |large| ≥ |small|, or `large` is zero."""
    total = rounded(large + small)
    return total, rounded(rounded(large - total) + small)


def product_error(a: Any, b: Any, product: Any) -> Any:
    """a b - product, where `product` is a b rounded. It is right to 2⁻⁷⁰ of the product."""
    a_high, b_high = leading(a), leading(b)
    cross = rounded(a_high * rounded(b - b_high) + rounded(a - a_high) * b)
    return rounded(rounded(a_high * b_high - product) + cross)
