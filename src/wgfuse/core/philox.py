"""The three primitives beneath `Random`, in plain Python. Each runner has its own as well.

Philox4x32-10 is from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (SC 2011).
"""

from typing import Any, SupportsInt

import numpy as np

MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
ROUNDS = 10

_LOW = 0xFFFFFFFF


def philox(*counter_and_key: SupportsInt) -> tuple[np.uint32, ...]:
    """Four random words, from four words of counter and two of key."""
    a, b, c, d, k0, k1 = map(int, counter_and_key)
    for _ in range(ROUNDS):
        p, q = MULTIPLIERS[0] * a, MULTIPLIERS[1] * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q & _LOW, (p >> 32) ^ d ^ k1, p & _LOW
        k0, k1 = (k0 + KEY_STEPS[0]) & _LOW, (k1 + KEY_STEPS[1]) & _LOW
    return np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)


def below(high: SupportsInt, low: SupportsInt, count: SupportsInt) -> np.uint32:
    """Scales the 64-bit fraction high:low to [0, count). The bias is under 2**-32."""
    return np.uint32(((int(high) << 32 | int(low)) * int(count)) >> 64)


def rounded(x: Any) -> Any:
    """`x` itself. In a kernel it stops the driver from fusing `x` into the next operation."""
    return x
