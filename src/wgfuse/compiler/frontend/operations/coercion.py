"""NumPy's array coercion, and the operations that take anything which it accepts."""

from __future__ import annotations

from collections.abc import Callable

from wgfuse.compiler.dtypes import DType
from wgfuse.compiler.frontend.flow import choices
from wgfuse.compiler.frontend.memory import arrays, packing
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Scalar, same


def as_array(cx: Context, value: object, type: DType | None = None) -> Array:
    """`value` itself if it is an array, and otherwise a new array of its numbers."""
    return packing.as_array(cx, value, type, choices.present)


def numeric(cx: Context, value: object) -> Scalar | Array:
    """A number as it is, and anything else as an array."""
    return packing.numeric(cx, value, choices.present)


def elementwise(cx: Context, function: Callable[..., Scalar], *values: object) -> Scalar | Array:
    """`function(cx, ...)` over arrays that broadcast together, or on plain numbers."""
    operands = [numeric(cx, value) for value in values]
    shape = arrays.broadcast_shapes(cx, *map(arrays.shape_of, operands))

    def compute(at: arrays.Indices) -> Scalar:
        return function(cx, *(arrays.element(cx, operand, at, shape) for operand in operands))

    return arrays.generate(cx, shape, compute) if shape else compute(())


def assign(cx: Context, target: Array, value: object) -> None:
    """`target[...] = value`."""
    arrays.check_writable(cx, target)
    if not same(value, target):  # It is, in the second half of `a[i:j] += b`.
        arrays.write(cx, target, numeric(cx, value))
