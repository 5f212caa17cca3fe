"""RoPE's frequencies, and the ways of stretching them over a longer context."""

from __future__ import annotations

import math
from collections.abc import Iterable

from wgfuse.llm.config import Rope

MIN_BASE = 1.001  # YaRN divides by its logarithm.


def plain(base: float, pairs: int) -> Rope:
    return Rope(tuple(base ** (-pair / pairs) for pair in range(pairs)))


def slowed(rope: Rope, factors: Iterable[float]) -> Rope:
    """Each pair turns more slowly by its own factor."""
    return Rope(tuple(f / by for f, by in zip(rope.frequencies, factors, strict=True)), rope.gain)


def linear(rope: Rope, factor: float) -> Rope:
    return slowed(rope, [factor] * len(rope.frequencies))


def llama3(rope: Rope, factor: float, original: int, low: float, high: float) -> Rope:
    """Slows the pairs that made fewer than `low` turns in the original context, and not those
    that made more than `high`."""
    turns = [original * frequency / math.tau for frequency in rope.frequencies]
    return _blended(rope, factor, [1 - _ramp(count, low, high) for count in turns])


def yarn(
    base: float, pairs: int, factor: float, original: int, fast: float, slow: float, whole: bool
) -> Rope:
    """As `llama3`, but the blend is linear in a pair's index. The caller sets the gain."""

    def pair_that_turns(times: float) -> float:
        return pairs * math.log(original / (times * math.tau), base)

    first, last = pair_that_turns(fast), pair_that_turns(slow)
    if whole:
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    return _blended(plain(base, pairs), factor, [_ramp(i, first, last) for i in range(pairs)])


def yarn_gain(factor: float, strength: float = 1.0) -> float:
    return 1 + 0.1 * strength * math.log(max(factor, 1))


def longrope(rope: Rope, short: list[float], long: list[float], original: int, gain: float) -> Rope:
    return Rope(slowed(rope, short).frequencies, gain, slowed(rope, long).frequencies, original)


def longrope_gain(factor: float, original: int) -> float:
    return math.sqrt(1 + math.log(max(factor, 1), original))


def _ramp(value: float, start: float, stop: float) -> float:
    """Rises from 0 at `start` to 1 at `stop`."""
    return min(max((value - start) / (stop - start or 0.001), 0), 1)


def _blended(rope: Rope, factor: float, shares: list[float]) -> Rope:
    """A share of each frequency is slowed, and the rest is kept."""
    return slowed(rope, [1 / (1 - share + share / factor) for share in shares])
