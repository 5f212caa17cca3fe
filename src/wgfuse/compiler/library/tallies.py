"""A `Tally`, as a kernel sees it."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import FLOAT64
from wgfuse.compiler.frontend import scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import Number, Scalar
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.primitives import expect, kind, primitive
from wgfuse.compiler.library.registry import LIBRARY
from wgfuse.core.philox import rounded
from wgfuse.core.tally import LARGEST, LIMBS, NOT_FINITE, TOO_LARGE, Tally


@dataclass(frozen=True)
class Bins(Surrogate):
    title = original = "Tally"
    hint = "Rows can only `add` to a tally. Read it with `.numpy()` once `map` has returned."

    words: Any  # A store to one of these adds to it.
    shape: tuple[int, ...]
    resolution: float
    scale: float | None  # Its reciprocal, unless that is 1.

    def add(self, index: Any, value: Any = 1) -> None:
        places = index if isinstance(index, tuple) else (index,)
        expect(
            len(places) == len(self.shape) and np.ndim(value) == 0,
            f"This tally takes {len(self.shape)} indices and one number, not {{}} and {{}}.",
            "Give a tuple with an integer for each axis, and add arrays in a loop.",
            index,
            value,
        )
        flat = 0
        for place, size in zip(places, self.shape, strict=True):
            if not -size <= operator.index(place) < size:
                raise IndexError("index is out of bounds for this tally")
            flat = flat * size + (place + size if place < 0 else place)
        for limb, word in enumerate(self._limbs(value)):
            self.words[LIMBS * flat + limb] = word

    def _limbs(self, value: Any) -> tuple[Any, Any, Any]:
        """A value's number of steps, in two's complement."""
        zero, ones = np.uint32(0), ~np.uint32(0)
        if self.scale is None and kind(value) != "f":
            low = value if kind(value) == "u" else np.int32(value).astype(np.uint32)
            sign = ones if value < 0 else zero
            return low, sign, sign
        if not np.isfinite(value):
            raise ValueError(NOT_FINITE)
        steps = np.rint(rounded(float(value) * (1.0 if self.scale is None else self.scale)))
        if abs(steps) >= float(LARGEST):
            raise OverflowError(TOO_LARGE)
        upper = np.floor(abs(steps) * 2.0**-32)
        low, high = _word(abs(steps) - upper * 2.0**32), _word(upper)
        if steps < 0:
            return zero - low, ~high + np.uint32(low == 0), ones
        return low, high, zero


@primitive
def _word(cx: Context, whole: Scalar) -> Number:
    """A float from 0 to 2**32 - 1 that has no fraction."""
    return Number(cx.op("to_u32", scalars.operand(cx, whole, FLOAT64)))


def _not_passed(value: object) -> None:
    if isinstance(value, Tally):
        raise TypeError("it is a `Tally` that is not an argument of `map`. Pass it as one.")


LIBRARY.surrogates.append(_not_passed)
