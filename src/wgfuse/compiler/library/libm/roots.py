"""`x ** 1.5` and `x ** -1.5` in float64, the powers of an inverse-square force.

A rough root is cut short enough for its cube to be exact, and a binomial series corrects that.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.intrinsics import from_words, high_word, low_word
from wgfuse.compiler.library.libm.extended import cubable, power_of_two
from wgfuse.compiler.library.primitives import horner
from wgfuse.core.philox import rounded

_INVERSE_ROOT = 0.050816, -0.389673, 1.2029584, -1.9361707, 2.0719954  # To 13 bits, from 1 to 2.
_RISING = 3 / 128, -1 / 16, 3 / 8, 3 / 2  # ((1 + e) ** 1.5 - 1) / e
_FALLING = 315 / 128, 35 / 16, 15 / 8, 3 / 2  # ((1 - e) ** -1.5 - 1) / e
_REACH = 800  # Beyond this exponent, either power is infinite or zero by a wide margin.


def _reduce(x: Any) -> tuple[Any, Any, Any]:
    """`m` from 1 to 4 and a whole `k`, such that |x| = m 4ᵏ, and then roughly 1 / √m."""
    exponent = np.minimum(np.maximum((high_word(x) >> 20 & 0x7FF) - 1023, -_REACH), _REACH)
    odd, leading = exponent & 1, high_word(x) & 0xFFFFF | 1023 << 20
    rough = horner(from_words(low_word(x), leading), _INVERSE_ROOT)
    m = from_words(low_word(x), leading + (odd << 20))
    return m, exponent >> 1, rough * np.where(odd, math.sqrt(0.5), 1.0)


def _scaled(value: Any, k: Any, x: Any) -> Any:
    """`value` times 8ᵏ, if `x` has such a power. As in C's `pow`, -∞ counts as ∞."""
    whole = rounded(rounded(value) * power_of_two(k)) * power_of_two(2 * k)
    return np.where((x >= 0) | np.isinf(x), whole, np.nan)


def root_cubed(x: Any) -> Any:
    m, k, rough = _reduce(x)
    root = cubable(m * rough)
    square = rounded(root * root)
    rest, miss = rounded(m - square), rounded(1 - root * rough)
    inverse = rough + rough * (miss + miss * miss)
    correction = rounded(root * rest * horner(rest * inverse * inverse, _RISING))
    return _scaled(square * root + correction, k, x)


def inverse_root_cubed(x: Any) -> Any:
    m, k, rough = _reduce(x)
    inverse, most = cubable(rough), cubable(m)
    square = rounded(inverse * inverse)
    miss = rounded(rounded(1 - most * square) - rounded(m - most) * square)
    cube = rounded(square * inverse)
    return _scaled(cube + rounded(cube * miss * horner(miss, _FALLING)), -k, x)
