"""The shapes of arrays, and views that change them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wgfuse.compiler.frontend import arrays, iteration, scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.host import strides_of
from wgfuse.compiler.frontend.values import Array, Int, is_scalar, shape_text
from wgfuse.compiler.library.registry import array_property, handles


def sizes(cx: Context, shape: object) -> Sequence[object]:
    """A shape given as one number or as a sequence."""
    return [shape] if is_scalar(shape) else iteration.collect(cx, shape)


def axis_of(cx: Context, axis: object, dimensions: int) -> int:
    number = scalars.constant(cx, axis, "An axis")
    if not -dimensions <= number < dimensions:
        cx.refuse(f"There is no axis {number} in an array of {dimensions} dimensions.")
    return number % dimensions


@array_property("shape")
@handles(np.shape)
def _shape(cx: Context, a: object) -> tuple[Int, ...]:
    return arrays.shape_of(arrays.numeric(cx, a))


@array_property("ndim")
@handles(np.ndim)
def _ndim(cx: Context, a: object) -> int:
    return len(_shape(cx, a))


@array_property("size")
@handles(np.size)
def _size(cx: Context, a: object) -> Int:
    return arrays.size(cx, _shape(cx, a))


@handles(np.broadcast_shapes)
def _broadcast_shapes(cx: Context, *shapes: object) -> tuple[int, ...]:
    return arrays.broadcast_shapes(cx, *(arrays.fixed(cx, sizes(cx, shape)) for shape in shapes))


@array_property("T")
@handles(np.transpose, method="transpose")
def _transpose(cx: Context, a: object) -> Array:
    array = arrays.as_array(cx, a)
    return arrays.view(array, array.shape[::-1], array.strides[::-1])


def _step(shape: Sequence[int], strides: Sequence[Int]) -> int | None:
    """The distance between elements in C order, if it is the same throughout."""
    axes = [
        (stride, dense)
        for size, stride, dense in zip(shape, strides, strides_of(tuple(shape)), strict=True)
        if size != 1
    ]
    step = axes[-1][0] if axes else 1
    even = isinstance(step, int) and all(stride == step * dense for stride, dense in axes)
    return step if isinstance(step, int) and even else None


@handles(np.reshape)
def _reshape(cx: Context, a: object, /, shape: object) -> Array:
    array = arrays.as_array(cx, a)
    old = arrays.fixed(cx, array.shape)
    new = [scalars.constant(cx, size, "A size in `reshape`") for size in sizes(cx, shape)]
    asked, rest = shape_text(tuple(new)), -math.prod(new)
    if new.count(-1) == 1 and rest > 0:
        new[new.index(-1)] = math.prod(old) // rest
    if math.prod(new) != math.prod(old) or any(size < 0 for size in new):
        cx.refuse(f"An array of shape {shape_text(old)} cannot be reshaped to {asked}.")
    step = _step(old, array.strides)
    if step is None or not array.storage.c_ordered:
        array, step = arrays.copy_or_view(cx, array), 1
    return arrays.view(array, new, [step * stride for stride in strides_of(tuple(new))])


@handles(np.ndarray.reshape, method="reshape")
def _reshape_method(cx: Context, a: object, first: object, *others: object) -> Array:
    return _reshape(cx, a, (first, *others) if others else first)


@handles(np.ravel, method="ravel")
def _ravel(cx: Context, a: object) -> Array:
    array = arrays.as_array(cx, a)
    dense = _step(arrays.fixed(cx, array.shape), array.strides) == 1
    return _reshape(cx, array, -1) if dense or not array.storage.c_ordered else _flatten(cx, array)


@handles(np.ndarray.flatten, method="flatten")
def _flatten(cx: Context, a: object) -> Array:
    return _reshape(cx, arrays.copy(cx, arrays.as_array(cx, a), c_ordered=True), -1)
