"""Counter-based random numbers: the same draws in CPython and in every kernel.

`Stream` is written in the subset of Python that the compiler takes, so a kernel and a replay
run the very same code.
"""

from __future__ import annotations

import math
import operator
import secrets
from collections.abc import Callable
from enum import IntEnum
from typing import Any, SupportsInt

import numpy as np

from wgfuse.core.philox import below, philox, rounded

Size = int | tuple[int, ...] | None


class Purpose(IntEnum):
    """The last word of the counter, which keeps apart the uses of one seed."""

    MAP = 0
    OBJECTIVE = 1
    SELECTION = 2
    BREEDING = 3


class Random:
    """As an argument of `map`, gives each row its own `Stream`.

    The same seed gives the same draws on each call and on each device. With no seed, one is
    drawn from the operating system and kept in `seed`.
    """

    def __init__(self, seed: int | None = None) -> None:
        try:
            self.seed = secrets.randbits(64) if seed is None else operator.index(seed)
        except TypeError:
            raise TypeError(f"A seed must be an integer or None, not {seed!r}.") from None
        if not 0 <= self.seed < 2**64:
            raise ValueError(f"A seed must be from 0 to 2**64 - 1, not {seed}.")

    def __repr__(self) -> str:
        return f"Random(seed={self.seed})"

    @property
    def key(self) -> tuple[np.uint32, np.uint32]:
        """The seed as Philox's two words of key."""
        return np.uint32(self.seed & 0xFFFFFFFF), np.uint32(self.seed >> 32)

    def stream(self, row: int) -> Stream:
        """The stream that `map` gives to `row`, for use in plain Python."""
        if not 0 <= operator.index(row) < 2**31:
            raise ValueError(f"A row must be from 0 to 2**31 - 1, not {row}.")
        return Stream(self.key, row, 0, Purpose.MAP)


class Stream:
    """One row's draws. The methods are named, and take arguments, as on NumPy's `Generator`."""

    def __init__(
        self, key: tuple[SupportsInt, SupportsInt], row: int, generation: int, purpose: int
    ) -> None:
        self._identity = (row, generation, purpose, *key)
        self._blocks = 0
        self._words: tuple[np.uint32, ...] = (np.uint32(0),) * 4
        self._unused = 0

    def random(self, size: Size = None) -> Any:
        """Uniform on [0, 1), in steps of 2**-24."""
        return _fill(self._unit, size, float)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        """Uniform between `low` and `high`, in float32 arithmetic even in plain Python."""
        unit = self.random(_size_for(size, low, high))
        start = np.float32(low)
        value = start + rounded(rounded(np.float32(high) - start) * np.float32(unit))
        return float(value) if np.ndim(value) == 0 else value.astype(float)

    def standard_normal(self, size: Size = None) -> Any:
        return _fill(self._gaussian, size, float)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        if np.any(scale < 0):
            raise ValueError("scale < 0")
        return loc + scale * self.standard_normal(_size_for(size, loc, scale))

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Any:
        if np.any(scale < 0):
            raise ValueError("scale < 0")
        return scale * _fill(self._decay, _size_for(size, scale), float)

    def integers(
        self, low: int, high: int | None = None, size: Size = None, *, endpoint: bool = False
    ) -> Any:
        """Uniform on [low, high), or on [0, low) if there is no `high`."""
        first, stop = (0, low) if high is None else (low, high)
        count = operator.index(stop) - operator.index(first) + endpoint
        if count <= 0:
            raise ValueError("low >= high")
        span = np.uint32(count)
        return _fill(lambda: first + int(below(self._word(), self._word(), span)), size, int)

    def _word(self) -> np.uint32:
        if self._unused == 0:
            self._words = philox(self._blocks, *self._identity)
            self._blocks += 1
            self._unused = 4
        word, second, third, fourth = self._words
        self._words = second, third, fourth, fourth
        self._unused -= 1
        return word

    def _unit(self) -> float:
        return int(self._word() >> 8) * 2.0**-24

    def _decay(self) -> float:
        # All 32 bits, and never zero: the tail reaches 22.9, which is 6.8 sigma for a normal.
        return abs(math.log(float(np.float32(self._word() | 1)) * 2.0**-32))

    def _gaussian(self) -> float:
        """Box and Muller's transform."""
        return math.sqrt(2 * self._decay()) * math.cos(math.tau * self._unit())


def _size_for(size: Size, *parameters: Any) -> Size:
    """With no size given, array parameters get one draw for each element."""
    if size is not None:
        return size
    return np.broadcast_shapes(*[np.shape(parameter) for parameter in parameters]) or None


def _fill(draw: Callable[[], Any], size: Size, dtype: type) -> Any:
    if size is None:
        return draw()
    draws: Any = np.empty(size, dtype)
    flat = draws.reshape(-1)
    for i in range(len(flat)):
        flat[i] = draw()
    return draws
