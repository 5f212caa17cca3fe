"""The sine, cosine and arctangent in float64, from arithmetic alone.

Each table is a minimax polynomial, from the highest power down. An angle is first reduced to
`quadrant * π/2 + r - excess`, where |r| ≤ π/4 and `excess` is about the rounding error of r.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from wgfuse.compiler.intrinsics import bit_window, from_words, high_word, low_word
from wgfuse.compiler.library.libm.extended import PI, leading, nearest_whole, split_constant
from wgfuse.compiler.library.primitives import horner
from wgfuse.core.philox import rounded

# (r - sin(r)) / r³ as a polynomial in r², for |r| ≤ π/4.
_SINE = (
    -1.5895445134022052e-10, 2.5050734573524214e-08, -2.755731353952744e-06,
    0.00019841269829360816, -0.008333333333321842, 0.1666666666666663,
)  # fmt: skip

# (cos(r) - 1) / r² as a polynomial in r², for |r| ≤ π/4.
_COSINE = (
    -1.1358743410422243e-11, 2.0875705303624244e-09, -2.755731421651179e-07,
    2.4801587289000812e-05, -0.0013888888888873342, 0.041666666666666595,
    -0.5,
)  # fmt: skip

# sin(r) / r as a polynomial in r², for |r| ≤ π/2.
_WIDE_SINE = (
    2.7211747713712772e-15, -7.642991471557844e-13, 1.605893970523283e-10,
    -2.5052106872789494e-08, 2.7557319211137144e-06, -0.00019841269841209218,
    0.008333333333333194, -0.16666666666666666, 1.0,
)  # fmt: skip

# (atan(t) - t) / t³ as a polynomial in t², for |t| ≤ 1/2.
_ARCTANGENT = (
    0.010136965243771095, -0.027465004378820716, 0.041884671893760744,
    -0.051227414556627535, 0.05858473517653181, -0.06663837932843072,
    0.07692076754873783, -0.09090896438519526, 0.11111110667945476,
    -0.14285714276592917, 0.19999999999905682, -0.33333333333332993,
)  # fmt: skip

# A count of quadrants up to this angle has 17 bits, so its product with 36 bits of π/2 is exact.
SMALL_ANGLE = 2.0**17
_HALF_PI = split_constant(PI / 2, 36, 36)
_TWO_OVER_PI = float(2 / PI)
_QUARTER_PI_HIGH, _QUARTER_PI_LOW = split_constant(PI / 4, 50)

# The bits of 2/π reach far enough for a window of 192 to start at zero for the largest exponent.
_TWO_OVER_PI_BITS = int(2 / PI * 2**1162)
_LARGEST_EXPONENT = 0x7FF
_WORD = 2**32 - 1

# A large angle's fraction of a quadrant comes in three pieces of 42 bits. This is the angle that
# one unit of the first piece stands for.
_PIECE = 2**42 - 1
_UNIT_HIGH, _UNIT_LOW = split_constant(PI / 2**43, 32)


def _reduce_small(x: Any) -> tuple[Any, Any, Any]:
    """Cody and Waite's reduction, with π/2 in three parts."""
    count, quadrant = nearest_whole(x * _TWO_OVER_PI)
    head = rounded(x - count * _HALF_PI[0])
    r = rounded(head - count * _HALF_PI[1])
    error = rounded(rounded(r - head) + count * _HALF_PI[1])
    return quadrant, r, error + count * _HALF_PI[2]


def _multiply_add(a: Any, b: Any, addend: Any, previous: Any) -> Any:
    """One step of long multiplication in base 2³², with the carry from the `previous` step."""
    return np.uint64(a) * np.uint64(b) + (addend & _WORD) + (previous >> 32)


def _quadrants(x: Any) -> tuple[Any, Any]:
    """|x| 2/π modulo 4, with 126 bits after the point, as the high and the low uint64.

    Earlier bits of 2/π than the window's add only whole turns, and later ones less than 2⁻¹³⁷.
    """
    word = high_word(x)
    w = bit_window(_TWO_OVER_PI_BITS, _LARGEST_EXPONENT - ((word >> 20) & _LARGEST_EXPONENT), 6)
    low, high, zero = low_word(x), np.uint32((word & 0xFFFFF) | 0x100000), np.uint64(0)

    a0 = _multiply_add(low, w[0], zero, zero)
    a1 = _multiply_add(low, w[1], zero, a0)
    a2 = _multiply_add(low, w[2], zero, a1)
    a3 = _multiply_add(low, w[3], zero, a2)
    a4 = _multiply_add(low, w[4], zero, a3)
    a5 = _multiply_add(low, w[5], zero, a4)

    b1 = _multiply_add(high, w[0], a1, zero)
    b2 = _multiply_add(high, w[1], a2, b1)
    b3 = _multiply_add(high, w[2], a3, b2)
    b4 = _multiply_add(high, w[3], a4, b3)
    b5 = _multiply_add(high, w[4], a5, b4)
    return (b5 << 32) | (b4 & _WORD), (b3 << 32) | (b2 & _WORD)


def _reduce_large(x: Any) -> tuple[Any, Any, Any]:
    """Payne and Hanek's reduction. No float64 is within 2⁻⁶² quadrants of a multiple of π/2."""
    upper, lower = _quadrants(x)
    quadrant = np.int32((upper + 2**61) >> 62)
    # Read as a signed number, the fraction is measured from the nearest quadrant.
    first = np.float64(np.int64(upper << 2) >> 22)
    second = np.float64(np.int64(((upper << 22) | (lower >> 42)) & _PIECE)) * 2.0**-42
    third = np.float64(np.int64(lower & _PIECE)) * 2.0**-84

    fraction = leading(first + second)
    rest = rounded(rounded(first - fraction) + second) + third
    high = rounded(fraction * _UNIT_HIGH)
    low = rounded(fraction * _UNIT_LOW + rest * (_UNIT_HIGH + _UNIT_LOW))
    r = rounded(np.where(np.isinf(x), np.nan, high + low))
    excess = rounded(r - high) - low

    negative = high_word(x) < 0
    return (
        np.where(negative, -quadrant, quadrant),
        np.where(negative, -r, r),
        np.where(negative, -excess, excess),
    )


def _sincos_reduced(quadrant: Any, r: Any, excess: Any) -> tuple[Any, Any]:
    square = r * r
    # Subtracting the small terms, rather than adding their negatives, keeps the sign of a zero.
    sine = r - rounded(excess + r * square * horner(square, _SINE))
    cosine = 1 + square * horner(square, _COSINE)
    odd = (quadrant & 1) != 0
    sine, cosine = np.where(odd, cosine, sine), np.where(odd, sine, cosine)
    return (
        np.where((quadrant & 2) != 0, -sine, sine),
        np.where(((quadrant + 1) & 2) != 0, -cosine, cosine),
    )


def sincos_small(x: Any) -> tuple[Any, Any]:
    """The sine and the cosine, with no branch, for |x| ≤ `SMALL_ANGLE` or NaN."""
    quadrant, r, excess = _reduce_small(x)
    return _sincos_reduced(quadrant, r, excess)


def sincos(x: Any) -> tuple[Any, Any]:
    quadrant, r, excess = _reduce_small(x)
    if abs(x) > SMALL_ANGLE:
        quadrant, r, excess = _reduce_large(x)
    return _sincos_reduced(quadrant, r, excess)


def short_cos(x: Any) -> Any:
    """The cosine to within three ulps, for |x| < 3π. It is ± the sine from the nearest zero."""
    count, half_turns = nearest_whole(x * (_TWO_OVER_PI / 2) + 0.5)
    count -= 0.5
    r = rounded(x - count * (4 * _QUARTER_PI_HIGH)) - count * (4 * _QUARTER_PI_LOW)
    signed = from_words(low_word(r), high_word(r) ^ (half_turns << 31))
    return signed * horner(signed * signed, _WIDE_SINE)


def atan2(y: Any, x: Any) -> Any:
    """A multiple of π/4, plus or minus the arctangent of a ratio that is at most 1/2."""
    steep, backward = abs(y) > abs(x), high_word(x) < 0
    short, long = np.where(steep, abs(x), abs(y)), np.where(steep, abs(y), abs(x))

    # Near the diagonal, atan(a / b) = π/4 + atan((a - b) / (a + b)), and the difference is exact.
    diagonal = (2 * short > long) | np.isinf(short)
    scale = np.where(long > 1, 0.5, 1.0)  # Halving both sides keeps their sum finite.
    a, b = rounded(scale * short), rounded(scale * long)
    t = np.where(diagonal, a - b, short) / np.where(diagonal, a + b, long)
    t = np.where(short == long, 0.0, t)  # Two zeros or two infinities have no quotient.

    octant: Any = np.int32(diagonal)
    octant = np.where(steep, 2 - octant, octant)
    octants = np.float64(np.where(backward, 4 - octant, octant))
    t = np.where(steep != backward, -t, t)

    square = t * t
    small = rounded(octants * _QUARTER_PI_LOW + t * square * horner(square, _ARCTANGENT))
    return np.copysign(octants * _QUARTER_PI_HIGH + rounded(t + small), y)
