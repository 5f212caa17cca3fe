"""The shapes of arrays, and views that change them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.live.host import strides_of
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.operations import coercion, indexing, iteration
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Int,
    Scalar,
    Slice,
    classes_of,
    is_scalar,
    is_widened,
    same,
    type_of,
)
from wgfuse.compiler.frontend.wording import shape_text, widening_text
from wgfuse.compiler.library.math.ufuncs import as_number
from wgfuse.compiler.library.primitives import axes_of, axis_of, expect, flat, primitive, with_axes
from wgfuse.compiler.library.registry import array_property, handles


def sizes(cx: Context, shape: object) -> Sequence[object]:
    """A shape given as one number or as a sequence."""
    return [shape] if is_scalar(shape) else iteration.collect(cx, shape)


@array_property("shape")
@handles(np.shape)
def _shape(cx: Context, a: object) -> tuple[Int, ...]:
    return arrays.shape_of(coercion.numeric(cx, a))


@array_property("ndim")
@handles(np.ndim)
def _ndim(cx: Context, a: object) -> int:
    return len(_shape(cx, a))


@array_property("size")
@handles(np.size)
def _size(cx: Context, a: object, axis: object = None) -> Int:
    shape = _shape(cx, a)
    return arrays.size(cx, shape) if axis is None else shape[axis_of(cx, axis, len(shape))]


@array_property("dtype")
def _dtype(cx: Context, a: Array | Scalar) -> object:
    if is_widened(a):
        cx.refuse(
            f"This holds {widening_text(classes_of(a))}, so its dtype is not known.",
            "Write `float` or `int` in place of the dtype.",
        )
    return type_of(a).numpy


@handles(np.isscalar)
def _isscalar(cx: Context, element: object) -> bool:
    refuse_boxed(cx, element)
    return is_scalar(element) or isinstance(element, str)


def refuse_boxed(cx: Context, value: object) -> None:
    """Refuses a number that NumPy may hold as a 0-d array, where the difference would show."""
    if is_scalar(value) and value in cx.boxed and not cx.frames[-1].internal:
        cx.refuse(
            "In NumPy this may be an array with no dimensions, and in a kernel it is a number.",
            "Convert it with `float(...)`, or test `np.ndim(x) == 0`.",
        )


@handles(np.ndarray.item, method="item")
def _item(cx: Context, a: object, *index: object) -> Scalar:
    array = coercion.as_array(cx, a)
    if not index:
        single = inequalities.compare(cx, "eq", arrays.size(cx, array.shape), 1)
        expect(cx, single, "`.item()` needs an array of one element, not {}.", "", array)
        return scalars.as_kind(arrays.load(cx, array, [0] * len(array.shape)), False)
    key = index[0] if len(index) == 1 else index
    found = indexing.get_item(cx, flat(cx, array) if is_scalar(key) else array, key)
    return scalars.as_kind(as_number(cx, found), False)


@handles(np.broadcast_shapes)
def _broadcast_shapes(cx: Context, *shapes: object) -> tuple[Int, ...]:
    given = [[scalars.index(cx, size, "A size") for size in sizes(cx, shape)] for shape in shapes]
    return arrays.broadcast_shapes(cx, *given)


@handles(np.broadcast_to)
def _broadcast_to(cx: Context, array: object, shape: object) -> Array:
    source = coercion.as_array(cx, array)
    wanted = [scalars.index(cx, size, "A size") for size in sizes(cx, shape)]
    added = len(wanted) - len(source.shape)
    problem = f"Shape {shape_text(source.shape)} does not broadcast to {shape_text(tuple(wanted))}."
    expect(cx, added >= 0, problem)
    strides: list[Int] = [0] * added
    for size, stride, goal in zip(source.shape, source.strides, wanted[added:], strict=True):
        if size != 1:
            fits = same(size, goal) or inequalities.compare(cx, "eq", size, goal)
            expect(cx, fits, problem)
        strides.append(0 if size == 1 else stride)
    return arrays.read_only(arrays.view(source, wanted, strides))


@array_property("T")
@handles(np.transpose)
def _transpose(cx: Context, a: object, axes: object = None) -> Array:
    array = coercion.as_array(cx, a)
    every = range(len(array.shape))
    order = every[::-1] if axes is None else axes_of(cx, axes, len(every))
    expect(cx, len(order) == len(every), "The axes do not match those of {}.", "", array)
    return with_axes(array, order)


@handles(np.ndarray.transpose, method="transpose")
def _transpose_method(cx: Context, a: object, *axes: object) -> Array:
    return _transpose(cx, a, axes[0] if len(axes) == 1 else axes or None)


@handles(np.swapaxes, method="swapaxes")
def _swapaxes(cx: Context, a: object, axis1: object, axis2: object) -> Array:
    array = coercion.as_array(cx, a)
    order = list(range(len(array.shape)))
    i, j = (axis_of(cx, axis, len(order)) for axis in (axis1, axis2))
    order[i], order[j] = j, i
    return with_axes(array, order)


@handles(np.moveaxis)
def _moveaxis(cx: Context, a: object, source: object, destination: object) -> Array:
    array = coercion.as_array(cx, a)
    order = list(range(len(array.shape)))
    old, new = (axis_of(cx, axis, len(order)) for axis in (source, destination))
    order.insert(new, order.pop(old))
    return with_axes(array, order)


@handles(np.squeeze, method="squeeze")
def _squeeze(cx: Context, a: object, axis: object = None) -> object:
    array = coercion.as_array(cx, a)
    every = range(len(array.shape))
    asked = every if axis is None else axes_of(cx, axis, len(every))
    gone = [i for i in asked if scalars.constant(cx, array.shape[i], "A size to squeeze") == 1]
    expect(cx, axis is None or len(gone) == len(asked), "Only an axis of length 1 can be squeezed.")
    return arrays.item(cx, array, with_axes(array, [i for i in every if i not in gone]))


@handles(np.expand_dims)
def _expand_dims(cx: Context, a: object, axis: object) -> Array:
    array = coercion.as_array(cx, a)
    shape, strides = list(array.shape), list(array.strides)
    for place in sorted(axes_of(cx, axis, len(shape) + len(sizes(cx, axis)))):
        shape.insert(place, 1)
        strides.insert(place, 0)
    return arrays.view(array, shape, strides)


def _at_least(dimensions: int) -> Callable[..., object]:
    def handler(cx: Context, *values: object) -> object:
        views = tuple(padded_shape(cx, value, dimensions) for value in values)
        return views[0] if len(views) == 1 else views

    return handler


@primitive
def padded_shape(cx: Context, a: object, dimensions: int) -> Array:
    """The array with leading axes of length 1 added, up to `dimensions`. A list is copied."""
    listed = isinstance(a, Array) and a.listed
    array = arrays.copy(cx, coercion.as_array(cx, a)) if listed else coercion.as_array(cx, a)
    return _expand_dims(cx, array, tuple(range(dimensions - len(array.shape))))


handles(np.atleast_1d)(_at_least(1))
handles(np.atleast_2d)(_at_least(2))


@handles(np.flip)
def _flip(cx: Context, m: object, axis: object = None) -> object:
    array = coercion.as_array(cx, m)
    every = range(len(array.shape))
    flipped = every if axis is None else axes_of(cx, axis, len(every))
    key = tuple(Slice(None, None, -1 if i in flipped else 1) for i in every)
    return indexing.get_item(cx, array, key)


handles(np.flipud)(lambda cx, m: _flip(cx, m, 0))
handles(np.fliplr)(lambda cx, m: _flip(cx, m, 1))


@handles(np.diagonal, method="diagonal")
def _diagonal(
    cx: Context, a: object, offset: object = 0, axis1: object = 0, axis2: object = 1
) -> Array:
    return arrays.read_only(writable_diagonal(cx, a, offset, axis1, axis2))


@primitive
def writable_diagonal(
    cx: Context, a: object, offset: object = 0, axis1: object = 0, axis2: object = 1
) -> Array:
    array, k = coercion.as_array(cx, a), scalars.constant(cx, offset, "The offset of a diagonal")
    pair = axes_of(cx, (axis1, axis2), len(array.shape))
    others = [i for i in range(len(array.shape)) if i not in pair]
    corner = (..., Slice(max(-k, 0), None, None), Slice(max(k, 0), None, None))
    block: Any = indexing.get_item(cx, with_axes(array, others + pair), corner)
    length = scalars.address(cx, "min", *block.shape[-2:])
    stride = scalars.address(cx, "add", *block.strides[-2:])
    return arrays.view(block, (*block.shape[:-2], length), (*block.strides[:-2], stride))


@handles(np.lib.stride_tricks.sliding_window_view)
def _windows(cx: Context, x: object, window_shape: object) -> Array:
    array, widths = coercion.as_array(cx, x), sizes(cx, window_shape)
    vector = len(array.shape) == len(widths) == 1
    expect(cx, vector, "Sliding windows are supported only over a vector.", "Loop over slices.")
    width = scalars.index(cx, widths[0], "The width of a window")
    slack = scalars.address(cx, "sub", array.shape[0], width)
    fits = inequalities.compare(cx, "le", 0, scalars.address(cx, "min", slack, width))
    expect(cx, fits, "The width of a window must be from 0 to the length of the array.")
    shape = scalars.address(cx, "add", slack, 1), width
    return arrays.read_only(arrays.view(array, shape, array.strides * 2))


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
    array, given = coercion.as_array(cx, a), sizes(cx, shape)
    long = [size for size in given if not same(size, 1)]
    if len(array.shape) == len(long) == 1 and any(same(long[0], n) for n in (-1, *array.shape)):
        # Only axes of length 1 are added, so the length need not be known.
        return _expand_dims(cx, array, tuple(i for i, size in enumerate(given) if same(size, 1)))
    old = arrays.fixed(cx, array.shape)
    new = [scalars.constant(cx, size, "A size in `reshape`") for size in given]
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
    array = coercion.as_array(cx, a)
    if len(array.shape) == 1 and not isinstance(array.shape[0], int):
        return array if array.strides == (1,) else arrays.copy_or_view(cx, array)
    dense = _step(arrays.fixed(cx, array.shape), array.strides) == 1
    return _reshape(cx, array, -1) if dense or not array.storage.c_ordered else _flatten(cx, array)


@handles(np.ndarray.flatten, method="flatten")
def _flatten(cx: Context, a: object) -> Array:
    return _reshape(cx, arrays.copy(cx, coercion.as_array(cx, a), c_ordered=True), -1)
