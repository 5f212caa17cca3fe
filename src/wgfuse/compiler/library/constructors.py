"""NumPy's functions that make new arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from wgfuse.compiler.frontend import arrays, indexing, iteration, names, scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    Slice,
    describe,
    is_scalar,
    is_widened,
    remedies_of,
    shape_text,
)
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.registry import element_type, handles
from wgfuse.compiler.library.shapes import axis_of, sizes


def _filled(cx: Context, shape: object, value: object, type: ir.Type) -> Array:
    result = arrays.allocate(type, arrays.fixed(cx, sizes(cx, shape)))
    arrays.assign(cx, result, value)
    return result


@handles(np.full)
def _full(cx: Context, shape: object, fill_value: object, dtype: object = None) -> Array:
    type, value = element_type(cx, dtype), arrays.as_array(cx, fill_value)
    result = _filled(cx, shape, value, type or value.storage.type)
    if type is None and is_widened(value):
        result.storage.access = Access.WIDENED
    return result


@handles(np.zeros, np.empty)
def _zeros(cx: Context, shape: object, dtype: object = None) -> Array:
    return _filled(cx, shape, 0, element_type(cx, dtype) or ir.F32)


@handles(np.ones)
def _ones(cx: Context, shape: object, dtype: object = None) -> Array:
    return _filled(cx, shape, 1, element_type(cx, dtype) or ir.F32)


@handles(np.full_like)
def _full_like(cx: Context, a: object, fill_value: object, dtype: object = None) -> Array:
    model = arrays.as_array(cx, a)
    if dtype is None and is_widened(model):
        cx.refuse("The model holds integers on one path and floats on another.", "Give a `dtype`.")
    result = _filled(cx, model.shape, fill_value, element_type(cx, dtype) or model.storage.type)
    result.storage.c_ordered = len(model.shape) < 2
    return result


@handles(np.zeros_like, np.empty_like)
def _zeros_like(cx: Context, a: object, dtype: object = None) -> Array:
    return _full_like(cx, a, 0, dtype)


@handles(np.ones_like)
def _ones_like(cx: Context, a: object, dtype: object = None) -> Array:
    return _full_like(cx, a, 1, dtype)


@handles(np.array)
def _array(cx: Context, object: object, dtype: object = None) -> Array:
    type = element_type(cx, dtype)
    result = arrays.as_array(cx, object, type)
    made = not isinstance(object, Array) and type in (None, result.storage.type)
    return result if made else arrays.copy(cx, result, type)


@handles(np.asarray)
def _asarray(cx: Context, a: object, dtype: object = None) -> Array:
    type = element_type(cx, dtype)
    if not isinstance(a, Array) or a.listed or type not in (None, a.storage.type):
        return _array(cx, a, dtype)
    # Whether NumPy copies depends on a width (float32 or float64) that is not tracked here.
    return a if type is None or a.storage.access is Access.SHARED else arrays.copy_or_view(cx, a)


@handles(np.copy)
def _copy(cx: Context, a: object) -> object:
    return a if is_scalar(a) else _array(cx, a)


@handles(np.ndarray.copy, method="copy")
def _copy_method(cx: Context, a: object) -> object:
    return arrays.copy(cx, a, c_ordered=True) if isinstance(a, Array) else a


@handles(np.ndarray.astype, method="astype")
def _astype(cx: Context, a: object, dtype: object) -> object:
    type = element_type(cx, dtype) or ir.F32
    return scalars.cast(cx, a, type) if is_scalar(a) else _array(cx, a, ir.DTYPES[type])


@handles(np.ndarray.fill, method="fill")
def _fill(cx: Context, a: object, value: object, /) -> None:
    indexing.set_item(cx, a, ..., value)


def _computed_now(function: Callable[..., Any]) -> None:
    """For functions whose arguments are nearly always constants: NumPy itself runs them."""

    @handles(function)
    def handler(cx: Context, *args: object, **kwargs: object) -> object:
        given = [*args, *kwargs.values()]
        if not scalars.known(*given):
            cx.refuse(
                f"The arguments of `np.{function.__name__}` must be known at compile time.",
                "Scale and shift an array made from constants.",
                remedies_of(*given),
            )
        for value in given:
            if not is_scalar(value) and not isinstance(value, type | str | np.dtype | None):
                cx.refuse(f"`np.{function.__name__}` does not take {describe(value)} in a kernel.")
        try:
            values = function(*args, **kwargs)
        except (TypeError, ValueError, ZeroDivisionError, MemoryError) as error:
            cx.refuse(f"This call of `np.{function.__name__}` fails: {error}")
        if not isinstance(values, np.ndarray):
            cx.refuse(f"This form of `np.{function.__name__}` is not supported in a kernel.")
        arrays.fixed(cx, values.shape)
        return _array(cx, names.usable(cx, cx.host.table(values), "This array"))


for _function in np.arange, np.linspace, np.eye, np.identity:
    _computed_now(_function)


@handles(np.concatenate)
def _concatenate(cx: Context, seq: object, /, axis: object = 0) -> Array:
    pieces = [arrays.as_array(cx, piece) for piece in iteration.collect(cx, seq)]
    shapes = [arrays.fixed(cx, piece.shape) for piece in pieces]
    if not pieces or not all(shapes):
        cx.refuse("`np.concatenate` needs arrays of one dimension or more.")
    along = axis_of(cx, axis, len(shapes[0]))
    if len({(len(shape), shape[:along], shape[along + 1 :]) for shape in shapes}) > 1:
        cx.refuse(f"Shapes {' and '.join(map(shape_text, shapes))} cannot be joined.")
    whole = list(shapes[0])
    whole[along] = sum(shape[along] for shape in shapes)
    type = arrays.common_type(piece.storage.type for piece in pieces)
    result, start = arrays.allocate(type, arrays.fixed(cx, whole)), 0
    result.storage.c_ordered = len(whole) < 2
    for piece, shape in zip(pieces, shapes, strict=True):
        offset = start * arrays.ints(result.strides)[along]
        arrays.assign(cx, dataclasses.replace(result, offset=offset, shape=shape), piece)
        start += shape[along]
    arrays.inherit_widening(result, pieces)
    return result


@handles(np.stack)
def _stack(cx: Context, seq: object, /, axis: object = 0) -> Array:
    pieces = [arrays.as_array(cx, piece) for piece in iteration.collect(cx, seq)]
    along = axis_of(cx, axis, len(pieces[0].shape) + 1 if pieces else 1)
    key = (*[Slice(None, None, None)] * along, None)
    return _concatenate(cx, tuple(indexing.get_item(cx, piece, key) for piece in pieces), along)
