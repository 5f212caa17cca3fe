"""`Tally`: a histogram that all rows add to."""

from __future__ import annotations

import math
import operator
import threading
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.core import checks
from wgfuse.core.errors import WgfuseWarning
from wgfuse.core.program import Words

LIMBS = 3  # Words for each bin in a kernel. The third shows whether the sum has left 64 bits.
MAX_BINS = 2**28
LARGEST = 2**62  # One value must be fewer multiples of the resolution than this.
FINE = 2.0**30  # Parts of a step, in which the values that round to nothing are added up.
_MOST_LOST = 0.01  # The share of the totals that those may reach without a warning.

NOT_FINITE = "a tally cannot add NaN or infinity"
TOO_LARGE = "this value is too large for the tally's resolution"
NOT_WHOLE = (
    "a tally with no `resolution` counts whole numbers, and this value is not one. Give it the "
    "step to round to, as in `Tally(shape, resolution=1e-6)`"
)
WRONG_INDEX = "a tally needs one integer index for each of its axes"
_FULL = "A bin of this tally has passed 64 bits. Give it a coarser resolution."

_lock = threading.Lock()


class Tally:
    """A histogram that every row can `add` to, when it is passed as an argument of `map`.

    The sums are 64-bit integers, in multiples of the resolution. So the totals do not depend on the
    order of the rows, and lose no precision as they grow. They build up over calls, and a call that
    raises adds nothing.

    ```python
    counts = wgfuse.Tally(10)
    count = wgfuse.fuse(lambda x, counts: counts.add(int(10 * x)))
    count.map(np.random.default_rng(0).random(1000), counts)
    counts.numpy()
    ```

    Args:
        shape: The number of bins, or a tuple with the number along each axis. There may be up to
            `2**28` in all.
        resolution: Each value is rounded to a multiple of this before it is added. By default, the
            tally takes only whole numbers.

    Attributes:
        shape: The number of bins along each axis, as a tuple.
        resolution: The resolution, or `None`.
    """

    def __init__(self, shape: int | Iterable[int], resolution: float | None = None) -> None:
        sizes: Any = shape if np.iterable(shape) else [shape]
        self.shape = tuple(checks.integer("Each size of a tally", size, 1) for size in sizes)
        if math.prod(self.shape) > MAX_BINS:
            raise ValueError(f"A tally must have from 1 to {MAX_BINS:,} bins, not {self.shape}.")
        if resolution is not None:
            step = checks.number("A tally's resolution", resolution, 1e-30, 1e30)
            resolution = int(resolution) if checks.is_integer(resolution) else step
        self.resolution = resolution
        self.reset()

    def __repr__(self) -> str:
        return f"Tally({self.shape}, resolution={self.resolution})"

    def add(self, index: int | tuple[int, ...], value: float = 1) -> None:
        """Adds `value` to one bin, in a fused function or in plain Python.

        Args:
            index: The bin: an integer, or a tuple with one for each axis. As in NumPy, a negative
                index counts from the end.
            value: The number to add.

        Raises:
            IndexError: There is no such bin.
            ValueError: The value is not finite, or it has a fraction and the tally has no
                resolution.
            OverflowError: The value or the bin's total is too large for the resolution.
        """
        try:
            place = tuple(map(operator.index, index if isinstance(index, tuple) else (index,)))
        except TypeError:
            raise TypeError(WRONG_INDEX) from None
        if len(place) != len(self.shape):
            raise TypeError(WRONG_INDEX)
        steps, lost = self._rounded(value)
        with _lock:
            total = int(self._steps[place]) + steps
            if not -(2**63) <= total < 2**63:
                raise OverflowError(_FULL)
            self._steps[place] = total
            self._lost += lost

    def _rounded(self, value: float) -> tuple[int, int]:
        """A value's number of steps and, if that is zero, its size in parts of a step."""
        exact: float
        if isinstance(value, int | np.integer) and self.resolution in (None, 1):
            exact = int(value)
        elif math.isfinite(value):
            exact = float(value) / float(self.resolution or 1)
        else:
            raise ValueError(NOT_FINITE)
        if abs(exact) >= LARGEST:
            raise OverflowError(TOO_LARGE)
        steps = round(exact)
        if self.resolution is None and steps != exact:
            raise ValueError(NOT_WHOLE)
        return steps, 0 if steps else math.ceil(abs(exact) * FINE)

    def numpy(self) -> NDArray[Any]:
        """Returns the totals as a new array, as `np.asarray(tally)` does. Rows cannot call this.

        It issues a `WgfuseWarning` if the values that were rounded to zero add up to over 1% of the
        totals.

        Returns:
            An array of the tally's shape, of int64 if the resolution is `None` or 1, and otherwise
            of float64.
        """
        if self._lost and self._lost / FINE > _MOST_LOST * np.abs(self._steps, dtype=float).sum():
            warnings.warn(
                f"Values that were too small for this tally's resolution of {self.resolution} "
                f"were rounded to nothing, and they add up to over {_MOST_LOST:.0%} of its totals. "
                "Give it a finer `resolution`.",
                WgfuseWarning,
                stacklevel=2,
            )
        if self.resolution is None or self.resolution == 1:
            return self._steps.copy()
        return np.asarray(self._steps * float(self.resolution))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A tally cannot be viewed without a copy.")
        return np.asarray(self.numpy(), dtype)

    def reset(self) -> None:
        """Sets every bin to zero."""
        self._steps: NDArray[np.int64] = np.zeros(self.shape, np.int64)
        self._lost = 0


def absorb(sums: Iterable[tuple[Tally, Words]]) -> None:
    """Adds a kernel's sums to their tallies: to all of them or, if one would overflow, to none.

    Each has one bin more than its tally, for the values that were rounded to nothing.
    """
    with _lock:
        totals: dict[Tally, tuple[NDArray[np.int64], int]] = {}
        for tally, words in sums:
            steps, lost = totals.get(tally, (tally._steps, tally._lost))
            lost += int.from_bytes(words[-LIMBS:].tobytes(), "little")
            totals[tally] = _added(steps, words[:-LIMBS]), lost
        for tally, (steps, lost) in totals.items():
            tally._steps, tally._lost = steps, lost


def _added(before: NDArray[np.int64], words: Words) -> NDArray[np.int64]:
    limbs = words.reshape(-1, LIMBS)
    steps = np.ascontiguousarray(limbs[:, :2]).view("<i8").reshape(-1)
    old = before.reshape(-1)
    total: NDArray[np.int64] = old + steps
    wrapped = ((old ^ total) & (steps ^ total)) < 0
    if wrapped.any() or (limbs[:, 2].view(np.int32) != steps >> 63).any():
        raise OverflowError(_FULL)
    return total.reshape(before.shape)
