"""The primitives beneath `Random`, in plain Python. Each runner has its own as well.

Philox4x32-10 is from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (SC 2011).
"""

import functools
from typing import Any, SupportsInt

import numpy as np

MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
ROUNDS = 10
WORDS = 4  # In a block.
BLOCKS = 2**32 - 1  # In a stream.

_LOW = 0xFFFFFFFF


def philox(*counter_and_key: SupportsInt) -> tuple[np.uint32, ...]:
    """Four random words, from four words of counter and two of key."""
    a, b, c, d, k0, k1 = map(int, counter_and_key)
    for _ in range(ROUNDS):
        p, q = MULTIPLIERS[0] * a, MULTIPLIERS[1] * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q & _LOW, (p >> 32) ^ d ^ k1, p & _LOW
        k0, k1 = (k0 + KEY_STEPS[0]) & _LOW, (k1 + KEY_STEPS[1]) & _LOW
    return np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)


_recent_block = functools.lru_cache(maxsize=64)(philox)


def word_at(*stream_and_position: SupportsInt) -> np.uint32:
    """The word at a position in a stream of blocks whose counters rise from 0, with gaps.

    The arguments are `first`, `earlier`, `skipped`, the other five words that `philox` takes, and
    the position. The stream's blocks from `first` on have a counter that is `skipped` more than
    their number, and those before have one that is `earlier` more.
    """
    first, earlier, skipped, *identity, position = map(int, stream_and_position)
    number, lane = divmod(position, WORDS)
    counter = number + (earlier if number < first else skipped)
    return _recent_block(counter & _LOW, *identity)[lane]


def runs_out(position: int, skipped: int, words: int) -> bool:
    """Whether a stream that has got so far lacks so many more words."""
    return position > WORDS * (BLOCKS - skipped) - words


def low_bits(number: SupportsInt) -> np.uint32:
    """The low word of any integer. Unlike `np.uint32`, it costs a kernel no check."""
    return np.uint32(int(number) & _LOW)


def below(high: SupportsInt, low: SupportsInt, count: SupportsInt) -> np.uint32:
    """Scales the 64-bit fraction high:low to [0, count). The bias is under 2**-32."""
    return np.uint32(((int(high) << 32 | int(low)) * int(count)) >> 64)


def rounded(x: Any) -> Any:
    """`x` itself. In a kernel it stops the driver from fusing `x` into the next operation."""
    return x
