"""NumPy's reductions. Each works on a view, so its length may be known only at run time."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import BOOL, FLOAT64, INT64, UINT64, DType
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.memory.arrays import Indices
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, scalars
from wgfuse.compiler.frontend.operations import coercion, folds, gathering
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Number,
    Scalar,
    classes_of,
    is_scalar,
    is_widened,
    same,
    type_of,
)
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.math.ufuncs import as_number
from wgfuse.compiler.library.primitives import axes_of, flag, number_from, primitive, with_axes
from wgfuse.compiler.library.registry import element_type, handles

Reduction = Callable[[Context, Array], Scalar]
Term = Callable[[Indices], Scalar]

_FEW = 4  # A search of so few is written out, and saves a step if it starts from the first.
_NARROW = 4  # With more columns, it is quicker to collect the rows that a mask selects.


def _over_axes(cx: Context, whole: Reduction, a: object, axis: object, keepdims: object) -> object:
    """Extends a reduction of a whole array with `axis` and `keepdims`."""
    array = coercion.as_array(cx, a)
    every = range(len(array.shape))
    gone = list(every) if axis is None else sorted(axes_of(cx, axis, len(every)))
    kept = [each for each in every if each not in gone]
    outer = with_axes(array, kept)

    def entry(at: Indices) -> Scalar:
        offset = arrays.position(cx, array.offset, at, outer.strides)
        result = whole(cx, dataclasses.replace(with_axes(array, gone), offset=offset))
        return scalars.as_kind(result, True)

    if flag(cx, keepdims, "keepdims") and every:
        shape = [1 if i in gone else array.shape[i] for i in every]
        return arrays.generate(cx, shape, lambda at: entry(tuple(at[i] for i in kept)))
    return arrays.generate(cx, outer.shape, entry) if kept else entry(())


@primitive
def reduce(cx: Context, function: object, a: object, axis: object, keepdims: object) -> object:
    """Reduces along axes by a function in the subset, which gets a view of those axes."""
    return _over_axes(cx, lambda cx, part: number_from(cx, function, part), a, axis, keepdims)


@primitive
def total(cx: Context, function: object, *values: Array) -> Scalar:
    """The sum of a function of the elements of arrays of one shape, with no array in between."""

    def term(at: Indices) -> Scalar:
        return number_from(cx, function, *(arrays.load(cx, array, at) for array in values))

    shape, samples = values[0].shape, list[Scalar]()
    with cx.inside([]):  # Only to learn the type. A term that is certain to raise has none.
        arrays.each(cx, [Number(ir.ZERO)], lambda _: samples.append(term((0,) * len(shape))))
    if list(map(type_of, samples)) == [BOOL]:
        return folds.count(cx, shape, term)
    floats = [type for type in map(type_of, samples) if type.floating]
    return folds.total(cx, shape, floats[0] if floats else INT64, term, accurate=True)


def _accumulator(cx: Context, array: Array, dtype: object) -> DType:
    """NumPy adds booleans and integers up in 64 bits."""
    own = array.storage.type
    return element_type(cx, dtype) or {"f": own, "u": UINT64}.get(own.numpy.kind, INT64)


@primitive
def accumulated(cx: Context, a: Array, dtype: object) -> object:
    """The dtype of a sum or a product."""
    return _accumulator(cx, a, dtype).numpy


def _terms(cx: Context, array: Array, type: DType) -> Term:
    return lambda at: scalars.cast(cx, arrays.load(cx, array, at), type)


def _under_mask(cx: Context, a: object, axis: object, mean: bool) -> Scalar | Array | None:
    """The sum or the mean of floats in `array[mask]`, in one pass that collects nothing.

    None if `a` is anything else.
    """
    if not (source := gathering.selected_from(cx, a)):
        return None
    array, mask = source
    type, rest = array.storage.type, array.shape[len(mask.shape) :]
    by_column = len(rest) == 1 and same(axis, 0) and rest[0] in range(1, _NARROW + 1)
    if not type.floating or is_widened(array) or not (by_column or (not rest and axis is None)):
        return None
    columns = list(np.ndindex(arrays.ints(rest)))

    def step(at: Indices, count: Number, *sums: Scalar) -> list[Scalar]:
        holds = scalars.truth(cx, arrays.load(cx, mask, at))
        terms = (scalars.select(cx, holds, arrays.load(cx, array, at + k), zero) for k in columns)
        added = [arithmetic.binary(cx, "add", *pair) for pair in zip(sums, terms, strict=True)]
        return [scalars.address(cx, "add", count, scalars.to_int(cx, holds)), *added]

    zero = scalars.cast(cx, 0.0, type)
    count, *sums = folds.fold(cx, mask.shape, [0, *[zero] * len(columns)], step, compensated=True)
    if mean:
        sums = [arithmetic.divide(cx, each, scalars.to_int(cx, count)) for each in sums]
    return coercion.as_array(cx, tuple(sums)) if rest else sums[0]


@handles(np.sum, method="sum")
def _sum(
    cx: Context,
    a: object,
    axis: object = None,
    dtype: object = None,
    *,
    keepdims: object = False,
    initial: object = None,
) -> object:
    def whole(cx: Context, part: Array) -> Scalar:
        type = _accumulator(cx, part, dtype)
        if part.storage.type is BOOL and type is INT64:
            result = folds.count(cx, part.shape, _terms(cx, part, BOOL))
        else:
            result = folds.total(cx, part.shape, type, _terms(cx, part, type), accurate=True)
        if initial is None:
            return result
        return arithmetic.binary(cx, "add", result, scalars.cast(cx, as_number(cx, initial), type))

    plain = dtype is None and initial is None and keepdims is False
    if plain and (found := _under_mask(cx, a, axis, mean=False)) is not None:
        return found
    return _over_axes(cx, whole, a, axis, keepdims)


@primitive
def float_dtype(cx: Context, dtype: object) -> None:
    if not (element_type(cx, dtype) or FLOAT64).floating:
        cx.refuse("The `dtype` of this function must be a float.", "Convert the result.")


@handles(np.mean, method="mean")
def _mean(
    cx: Context, a: object, axis: object = None, dtype: object = None, *, keepdims: object = False
) -> object:
    def whole(cx: Context, part: Array) -> Scalar:
        type = element_type(cx, dtype) or dtypes.dtype_of(dtypes.as_floats(classes_of(part)))
        result = folds.total(cx, part.shape, type, _terms(cx, part, type), accurate=True)
        return arithmetic.divide(cx, result, arrays.size(cx, part.shape))

    float_dtype(cx, dtype)
    plain = dtype is None and keepdims is False
    if plain and (found := _under_mask(cx, a, axis, mean=True)) is not None:
        return found
    return _over_axes(cx, whole, a, axis, keepdims)


def _fold(cx: Context, array: Array, start: Scalar, step: Callable[..., Scalar]) -> Scalar:
    return folds.fold(
        cx, array.shape, [start], lambda at, result: [step(result, arrays.load(cx, array, at))]
    )[0]


@handles(np.prod, method="prod")
def _prod(
    cx: Context,
    a: object,
    axis: object = None,
    dtype: object = None,
    *,
    keepdims: object = False,
    initial: object = 1,
) -> object:
    def whole(cx: Context, part: Array) -> Scalar:
        type = _accumulator(cx, part, dtype)
        start = scalars.cast(cx, as_number(cx, initial), type)
        term = _terms(cx, part, type)
        return folds.fold(
            cx, part.shape, [start], lambda at, p: [arithmetic.binary(cx, "mul", p, term(at))]
        )[0]

    return _over_axes(cx, whole, a, axis, keepdims)


def _logical(op: str, start: bool) -> Callable[..., object]:
    def whole(cx: Context, part: Array) -> Scalar:
        return _fold(
            cx, part, start, lambda a, b: arithmetic.bitwise(cx, op, a, scalars.truth(cx, b))
        )

    def handler(cx: Context, a: object, axis: object = None, *, keepdims: object = False) -> object:
        if is_scalar(a):  # Keeps a known number known.
            return scalars.cast(cx, a, BOOL)
        return _over_axes(cx, whole, a, axis, keepdims)

    return handler


def _first(cx: Context, array: Array, name: str, worst: float | None) -> Scalar:
    """What a search for an extreme starts from: the first element, or else the `worst` float.

    A loop that reads nothing beforehand can fuse with the one that fills the array.
    """
    occupied = scalars.truth(cx, arrays.size(cx, array.shape))
    scalars.require(cx, occupied, ValueError, f"{name} of an empty array")
    if worst is not None and array.storage.type.floating:
        return scalars.cast(cx, worst, array.storage.type)
    return arrays.load(cx, array, [0] * len(array.shape))


def _extreme(op: str) -> Callable[..., object]:
    def handler(
        cx: Context,
        a: object,
        axis: object = None,
        *,
        keepdims: object = False,
        initial: object = None,
    ) -> object:
        def whole(cx: Context, part: Array) -> Scalar:
            worst = math.inf if op == "min" else -math.inf
            first = _first(cx, part, op, worst) if initial is None else as_number(cx, initial)
            first = scalars.cast(cx, first, part.storage.type)
            return _fold(
                cx, part, first, lambda a, b: inequalities.extreme(cx, op, a, b, numpy=True)
            )

        return _over_axes(cx, whole, a, axis, keepdims)

    return handler


def _position(cx: Context, array: Array, name: str, holds_off: str) -> Scalar:
    """Where the first extreme value is. As in NumPy, the first NaN beats everything."""
    dense = arrays.dense_strides(cx, array.shape)

    def step(at: Indices, best: Scalar, where: Scalar) -> list[Scalar]:
        value, settled = arrays.load(cx, array, at), inequalities.is_nan(cx, best)
        stays = scalars.either(cx, inequalities.holds(cx, holds_off, best, value), settled)
        takes = scalars.truth(cx, scalars.negate(cx, stays))
        here = arrays.position(cx, 0, at, dense)
        return [scalars.select(cx, takes, value, best), scalars.select(cx, takes, here, where)]

    size, worst = arrays.size(cx, array.shape), math.inf if holds_off == "le" else -math.inf
    first = _first(cx, array, name, None if isinstance(size, int) and size <= _FEW else worst)
    return folds.fold(cx, array.shape, [first, 0], step)[1]


def _place_of(name: str, holds_off: str) -> Callable[..., object]:
    def handler(cx: Context, a: object, axis: object = None, *, keepdims: object = False) -> object:
        return _over_axes(
            cx, lambda cx, part: _position(cx, part, name, holds_off), a, axis, keepdims
        )

    return handler


handles(np.any, method="any")(_logical("or", False))
handles(np.all, method="all")(_logical("and", True))
handles(np.min, np.amin, method="min")(_extreme("min"))
handles(np.max, np.amax, method="max")(_extreme("max"))
handles(np.argmin, method="argmin")(_place_of("argmin", "le"))
handles(np.argmax, method="argmax")(_place_of("argmax", "ge"))
