"""A `Tally`, as a kernel sees it."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import FLOAT64, UINT32
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Int, Number, Scalar
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.primitives import expect, kind, primitive, put
from wgfuse.compiler.library.registry import LIBRARY
from wgfuse.core.philox import rounded
from wgfuse.core.precision import all_floats_are_single
from wgfuse.core.tally import FINE, LARGEST, LIMBS, NOT_FINITE, NOT_WHOLE, TOO_LARGE, Tally


@dataclass(frozen=True)
class Bins(Surrogate):
    title = original = "Tally"
    hint = "Rows can only `add` to a tally. Read it with `.numpy()` once `map` has returned."

    words: Any  # A store to one of these adds to it.
    shape: tuple[int, ...]
    resolution: float | None
    step_: float | None  # The resolution, unless that is 1.
    scale_: float | None  # Its reciprocal.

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
            flat = _bin(flat, operator.index(place), size)
        self._add_to(_offset(flat, LIMBS, 0), self._limbs(value))

    def _add_to(self, start: int, limbs: tuple[Any, ...]) -> None:
        for limb, word in enumerate(limbs):
            put(self.words, _offset(start, 1, limb), word)

    def _in_steps(self, value: Any) -> Any:
        if self.step_ is None:
            return float(value)
        if all_floats_are_single():  # A product is quicker, and float32 is not exact in any case.
            return rounded(float(value) * self.scale_)  # type: ignore[operator]
        return float(value) / self.step_

    def _limbs(self, value: Any) -> tuple[Any, Any, Any]:
        """A value's number of steps, in two's complement."""
        zero, ones = np.uint32(0), ~np.uint32(0)
        if self.step_ is None and kind(value) != "f":
            if not -LARGEST < value < LARGEST:
                raise OverflowError(TOO_LARGE)
            low, high = _halves(value)
            return low, high, ones if value < 0 else zero
        if not np.isfinite(value):
            raise ValueError(NOT_FINITE)
        exact = self._in_steps(value)
        steps = np.rint(exact)
        if abs(steps) >= float(LARGEST):
            raise OverflowError(TOO_LARGE)
        if self.resolution is None:
            if steps != exact:
                raise ValueError(NOT_WHOLE)
        elif steps == 0 and exact != 0:
            last = _offset(len(self.words), 1, -LIMBS)
            self._add_to(last, (_word(np.ceil(abs(exact) * FINE)),))
        upper = np.floor(abs(steps) * 2.0**-32)
        low, high = _word(abs(steps) - upper * 2.0**32), _word(upper)
        if steps < 0:
            return zero - low, ~high + np.uint32(low == 0), ones
        return low, high, zero


@primitive
def _offset(cx: Context, count: Int, size: Int, rest: Int) -> Int:
    """`count * size + rest`, with no check. A tally is too small for that to overflow."""
    count, size, rest = (scalars.index(cx, each, "An offset") for each in (count, size, rest))
    return scalars.address(cx, "add", scalars.address(cx, "mul", count, size), rest)


@primitive
def _bin(cx: Context, outer: Int, place: Int, size: Int) -> Int:
    """The number of a bin, given its `place` on one more axis."""
    at, length = (scalars.offset(cx, scalars.index(cx, x, "An index")) for x in (place, size))
    at = cx.op("add", at, cx.op("select", cx.op("lt", at, ir.ZERO), length, ir.ZERO))
    outside = cx.op("le", cx.op("to_u32", length), cx.op("to_u32", at))
    cx.check(outside, IndexError, "index is out of bounds for this tally")
    within: Int = _offset(cx, outer, size, Number(at))
    return within


@primitive
def _halves(cx: Context, whole: Scalar) -> tuple[Scalar, Scalar]:
    """The low and the high word of an integer, in two's complement."""
    if not isinstance(whole, Number):
        return np.uint32(int(whole) % 2**32), np.uint32((int(whole) >> 32) % 2**32)
    x = whole.operand
    high: ir.Operand = ir.const(ir.U32, 0)
    if x.type.words == 2 or x.type.signed:
        high = cx.op("shr", x, ir.const(x.type, 32 if x.type.words == 2 else 31))
    return Number(scalars.wrapped(cx, x, UINT32)), Number(scalars.wrapped(cx, high, UINT32))


@primitive
def _word(cx: Context, whole: Scalar) -> Number:
    """A float from 0 to 2**32 - 1 that has no fraction."""
    return Number(cx.op("to_u32", scalars.operand(cx, whole, FLOAT64)))


def _not_passed(value: object) -> None:
    if isinstance(value, Tally):
        raise TypeError("it is a `Tally` that is not an argument of `map`. Pass it as one.")


LIBRARY.surrogates.append(_not_passed)
