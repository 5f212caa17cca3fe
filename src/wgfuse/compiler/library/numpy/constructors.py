"""NumPy's functions that make new arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import FLOAT64, DType
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.operations import coercion, indexing
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Access, Array, classes_of, is_scalar, is_widened
from wgfuse.compiler.frontend.wording import widening_text
from wgfuse.compiler.library.math.ufuncs import deliver
from wgfuse.compiler.library.numpy.shapes import padded_shape, sizes
from wgfuse.compiler.library.primitives import flag
from wgfuse.compiler.library.registry import element_type, handles, stands_in


def _filled(cx: Context, shape: object, value: object, type: DType) -> Array:
    result = arrays.new(cx, type, sizes(cx, shape))
    coercion.assign(cx, result, value)
    return result


@handles(np.full)
def _full(cx: Context, shape: object, fill_value: object, dtype: object = None) -> Array:
    type, value = element_type(cx, dtype), coercion.as_array(cx, fill_value)
    result = _filled(
        cx, shape, fill_value if is_scalar(fill_value) else value, type or value.storage.type
    )
    if type is None and is_widened(value):
        result.storage.mixed = classes_of(value)
    return result


@handles(np.zeros, np.empty)
def _zeros(cx: Context, shape: object, dtype: object = None) -> Array:
    return _filled(cx, shape, 0, element_type(cx, dtype) or FLOAT64)


@handles(np.ones)
def _ones(cx: Context, shape: object, dtype: object = None) -> Array:
    return _filled(cx, shape, 1, element_type(cx, dtype) or FLOAT64)


@handles(np.full_like)
def _full_like(
    cx: Context, a: object, fill_value: object, dtype: object = None, *, shape: object = None
) -> Array:
    model = coercion.as_array(cx, a)
    if dtype is None and is_widened(model):
        cx.refuse(f"The model holds {widening_text(classes_of(model))}.", "Give a `dtype`.")
    type = element_type(cx, dtype) or model.storage.type
    result = _filled(cx, model.shape if shape is None else shape, fill_value, type)
    result.storage.c_ordered = len(result.shape) < 2
    return result


@handles(np.zeros_like, np.empty_like)
def _zeros_like(cx: Context, a: object, dtype: object = None, *, shape: object = None) -> Array:
    return _full_like(cx, a, 0, dtype, shape=shape)


@handles(np.ones_like)
def _ones_like(cx: Context, a: object, dtype: object = None, *, shape: object = None) -> Array:
    return _full_like(cx, a, 1, dtype, shape=shape)


@handles(np.array)
def _array(
    cx: Context, object: object, dtype: object = None, *, copy: object = True, ndmin: object = 0
) -> Array:
    dimensions = scalars.constant(cx, ndmin, "`ndmin`")
    if copy is None or not flag(cx, copy, "copy"):
        result = _asarray(cx, object, dtype)
    else:
        type = element_type(cx, dtype)
        result = coercion.as_array(cx, object, type)
        if isinstance(object, Array) or type not in (None, result.storage.type):
            result = arrays.copy(cx, result, type)
    return padded_shape(cx, result, dimensions) if dimensions else result


@handles(np.asarray, np.asanyarray)
def _asarray(cx: Context, a: object, dtype: object = None, *, copy: object = None) -> Array:
    type = element_type(cx, dtype)
    fresh = copy is not None and flag(cx, copy, "copy")
    if fresh or not isinstance(a, Array) or a.listed or type not in (None, a.storage.type):
        return _array(cx, a, dtype)
    # A float64 array may be a float32 one that has been widened, which NumPy would copy.
    certain = type is not FLOAT64 or a.storage.access is Access.SHARED
    return a if certain else arrays.copy_or_view(cx, a)


@handles(np.ascontiguousarray)
def _ascontiguousarray(cx: Context, a: object, dtype: object = None) -> Array:
    array = _array(cx, a, dtype, copy=None, ndmin=1)
    dense = array.strides == (1,) or array.storage.access is Access.SHARED
    return array if dense else arrays.copy_or_view(cx, array)


@handles(np.fromiter, consumes=True)
def _fromiter(cx: Context, iter: object, dtype: object, count: object = -1) -> object:
    wanted = scalars.index(cx, count, "`count`")
    if isinstance(wanted, int) and wanted < 0:
        return _array(cx, cx.call(list, [iter], {}), dtype)
    return cx.call(_first_items, [iter, dtype, wanted], {})


def _first_items(items: Any, dtype: Any, count: int) -> Any:
    result, taken = np.empty(count, dtype), 0
    if count > 0:
        for item in items:
            result[taken] = item
            taken += 1
            if taken == count:
                break
    if taken < count:
        raise ValueError("iterator too short")
    return result


@handles(np.copy)
def _copy(cx: Context, a: object) -> object:
    return a if is_scalar(a) else _array(cx, a)


@handles(np.ndarray.copy, method="copy")
def _copy_method(cx: Context, a: object) -> object:
    return arrays.copy(cx, a, c_ordered=True) if isinstance(a, Array) else a


@handles(np.ndarray.astype, np.astype, method="astype")
def _astype(cx: Context, a: object, dtype: object, *, copy: object = True) -> object:
    type = element_type(cx, dtype) or FLOAT64
    return scalars.cast(cx, a, type) if is_scalar(a) else _array(cx, a, type.numpy, copy=copy)


@stands_in(np.ndarray.tolist, method="tolist")
def _tolist(a: Any, /) -> Any:
    return [row.tolist() for row in a] if np.ndim(a) else a.item()


@handles(np.ndarray.fill, method="fill")
def _fill(cx: Context, a: object, value: object, /) -> None:
    indexing.set_item(cx, a, ..., value)


@handles(np.copyto)
def _copyto(cx: Context, dst: object, src: object) -> None:
    deliver(cx, coercion.numeric(cx, src), dst)
