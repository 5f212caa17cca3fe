"""Arithmetic on float64 that loses nothing, for the functions that CPython rounds only once.

A pair is the sum of a float and of a remainder below its last place, which makes about 106 bits.
`rounded` keeps a driver from fusing or regrouping the steps that recover a rounding error.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from wgfuse.compiler.intrinsics import from_words, high_word, low_word
from wgfuse.compiler.library.libm.extended import ordered_sum, power_of_two
from wgfuse.core.errors import Unsupported
from wgfuse.core.philox import rounded

Pair = tuple[Any, Any]

_SMALLEST, _SMALLEST_NORMAL = 2.0**-1074, 2.0**-1022
_EXPONENT_BITS = 0x7FF << 20  # In the high word.
_MOST_PARTS = 64  # Forty full floats cover the whole range.


def two_sum(a: Any, b: Any) -> Pair:
    """A sum and its rounding error, by Knuth's method."""
    total = rounded(a + b)
    of_b = rounded(total - a)
    return total, rounded(rounded(a - rounded(total - of_b)) + rounded(b - of_b))


def _halves(x: Any) -> Pair:
    """Veltkamp's split into two floats of 26 bits, whose products are exact."""
    lifted = rounded(x * (2.0**27 + 1))
    high = rounded(lifted - rounded(lifted - x))
    return high, rounded(x - high)


def two_product(a: Any, b: Any) -> Pair:
    """A product and its rounding error, by Dekker's method. Neither may overflow or underflow."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), rounded(a * b)
    error = rounded(rounded(a_high * b_high - product) + a_high * b_low)
    return product, rounded(rounded(error + a_low * b_high) + a_low * b_low)


# Pairs


def plus(a: Pair, b: Pair) -> Pair:
    high, low = two_sum(a[0], b[0])
    return two_sum(high, rounded(low + rounded(a[1] + b[1])))


def times(a: Pair, b: Pair) -> Pair:
    high, low = two_product(a[0], b[0])
    return ordered_sum(high, rounded(low + rounded(a[0] * b[1] + a[1] * b[0])))


def over(a: Pair, b: Pair) -> Pair:
    guess = rounded(a[0] / b[0])
    rest = plus(a, times((-guess, 0.0), b))
    return ordered_sum(guess, rounded(rest[0] / b[0]))


def square_root(a: Pair) -> Pair:
    guess = rounded(np.sqrt(a[0]))
    rest = plus(a, two_product(-guess, guess))
    return ordered_sum(guess, np.where(guess == 0, 0.0, rest[0] / (2 * guess)))


# Exponents


def split_exponent(x: Any) -> tuple[Any, Any]:
    """`frexp`. The exponent is an int32."""
    tiny = abs(x) < _SMALLEST_NORMAL
    normal = np.where(tiny, x * 2.0**54, x)
    word, ordinary = high_word(normal), np.isfinite(x) & (x != 0)
    fraction = from_words(low_word(normal), word & ~_EXPONENT_BITS | 1022 << 20)
    exponent = ((word & _EXPONENT_BITS) >> 20) - 1022 - 54 * np.int32(tiny)
    return np.where(ordinary, fraction, x), np.where(ordinary, exponent, 0)


def scaled(x: Any, n: Any) -> Any:
    """`ldexp`, for an int32 of moderate size. Only the last product can round."""
    fraction, own = split_exponent(x)
    exponent = np.clip(own + np.int32(n), -1100, 1100)
    half = exponent >> 1
    return rounded(fraction * power_of_two(half)) * power_of_two(exponent - half)


def scaled_pair(a: Pair, n: Any) -> Any:
    """The float nearest to a pair times 2**n. If that is subnormal, the low part breaks a tie."""
    result = scaled(a[0], n)
    lost = a[0] - scaled(result, -n)
    tie = (lost != 0) & (scaled(abs(lost), n + 1075) == 1)
    beyond = tie & (np.sign(a[1]) == np.sign(lost))
    return np.copysign(np.where(beyond, result + np.copysign(_SMALLEST, lost), result), a[0])


# Sums


class ExactSum:
    """A sum of finite floats, as parts that share no bits, from the smallest up.

    The method is Shewchuk's, from "Adaptive precision floating-point arithmetic" (1997).
    """

    def __init__(self) -> None:
        self._parts, self._count = np.empty(_MOST_PARTS), 0

    def add(self, term: Any) -> None:
        carried, kept = np.float64(term), 0
        for i in range(self._count):
            carried, error = two_sum(carried, self._parts[i])
            if error != 0:
                self._parts[kept] = error
                kept += 1
        if not np.isfinite(carried):
            raise OverflowError("intermediate overflow in fsum")
        if kept == _MOST_PARTS:
            raise Unsupported("this exact sum has more parts than a kernel keeps. Sort its terms")
        self._parts[kept] = carried
        self._count = kept + int(carried != 0)

    def nearest(self) -> Any:
        """The float nearest to the sum."""
        high: Any = np.float64(0)
        low = high
        left = self._count
        while (left > 0) & (low == 0):
            left -= 1
            high, low = two_sum(high, self._parts[left])
        if left > 0 and np.sign(low) == np.sign(self._parts[left - 1]):
            # If `low` is half a unit, it looked like a tie, which the smaller parts break.
            other = rounded(high + 2 * low)
            high = np.where(rounded(other - high) == 2 * low, other, high)
        return high
