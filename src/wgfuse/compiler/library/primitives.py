"""What the library's stand-ins can call besides Python and NumPy. All run at compile time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import arithmetic, scalars
from wgfuse.compiler.frontend.operations import coercion, comparisons, lists
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import decision_at
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    Int,
    Number,
    Scalar,
    classes_of,
    is_scalar,
    is_sequence,
    is_widened,
    same,
    type_of,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.registry import handles


def primitive(handler: Callable[..., object]) -> Callable[..., Any]:
    """Stand-ins call the result with no context, and other handlers call it with one."""
    return handles()(handler)


@primitive
def expect(cx: Context, holds: object, problem: str, hint: str = "", *subjects: object) -> None:
    """Refuses unless `holds`. If only the kernel can tell, it raises `ValueError` there.

    Each `{}` in `problem` stands for a description of one of the subjects.
    """
    verdict = comparisons.truth(cx, holds)
    text = problem.format(*map(describe, subjects))
    if isinstance(verdict, Number):
        scalars.require(cx, verdict, ValueError, text)
    elif not verdict:
        cx.refuse(text, hint)


@primitive
def constant(cx: Context, value: object, role: str) -> int:
    return scalars.constant(cx, value, role)


@primitive
def flag(cx: Context, value: object, name: str) -> bool:
    """An option that decides the form of a result."""
    return bool(scalars.constant(cx, comparisons.truth(cx, value), f"`{name}`"))


@primitive
def at_most(cx: Context, length: Int, limit: int) -> bool:
    """Whether a length is known, and no greater than `limit`."""
    return isinstance(length, int) and length <= limit


@primitive
def is_known(cx: Context, value: object) -> bool:
    """Whether it is a number that is known at compile time."""
    return is_scalar(value) and scalars.known(value)


@primitive
def same_now(cx: Context, a: object, b: object) -> bool:
    """Whether two values are certain, at compile time, to be equal."""
    return same(a, b)


@primitive
def halvings(cx: Context, length: Int) -> int:
    """How often a length can be halved, at most. Unlike `while`, such a loop has a known cost."""
    if isinstance(length, int):
        return length.bit_length()
    return 63 if scalars.is_wide(length) else 31


@primitive
def bit_length(cx: Context, length: Scalar) -> Int:
    """That of a length. It takes no loop, so the count of a loop of so many passes has a bound."""
    rest = scalars.index(cx, length, "A length")
    if isinstance(rest, int):
        return rest.bit_length()
    left = rest.operand
    bits: ir.Operand = ir.ZERO
    for shift in 16, 8, 4, 2, 1:
        taken = cx.op("select", cx.op("le", ir.i32(1 << shift), left), ir.i32(shift), ir.ZERO)
        left, bits = cx.op("shr", left, taken), cx.op("add", bits, taken)
    return Number(cx.op("add", bits, cx.op("min", left, ir.i32(1))))


@primitive
def as_array(cx: Context, value: object) -> Array:
    """Like `np.asarray`, for reading: it never copies an array."""
    return coercion.as_array(cx, value)


@primitive
def as_table(cx: Context, value: object) -> Array:
    """Like `as_array`, but a list of constants becomes a table, which must not be returned."""
    items = lists.held(cx, value) if is_sequence(value) else ()
    numbers = (
        isinstance(items, tuple)
        and items
        and all(isinstance(item, int | float | np.float64) for item in items)
    )
    table = cx.host.table(np.array(items)) if numbers else None
    return table if isinstance(table, Array) else coercion.as_array(cx, value)


@primitive
def copy_on_write(cx: Context, view: Array) -> Array:
    """A copy in effect. It stays a view unless it, or what it is a view of, is ever written."""
    source, decision = view.storage, decision_at("copy", cx.trail)
    if source.access is Access.SHARED:
        return view
    if decision in cx.decisions or is_widened(view):
        return arrays.copy(cx, view)
    cx.note_read(source)
    cx.copies.add(decision)
    storage = dataclasses.replace(
        source, access=Access.BORROWED, copy_decision=decision, born=ir.now()
    )
    cx.state.aliasing = cx.state.aliasing.linked([storage], [source])
    return dataclasses.replace(view, storage=storage)


@primitive
def retire(cx: Context, array: Array) -> None:
    """Another array takes the place of this one, so reading it by another name is refused."""
    cx.note_write(array.storage)
    cx.state.aliasing = cx.state.aliasing.with_stale([array.storage], cx.line())


@primitive
def flat(cx: Context, value: object) -> object:
    """Like `np.ravel`, for reading: it never copies a vector."""
    array = coercion.as_array(cx, value)
    return array if len(array.shape) == 1 else cx.call(np.reshape, [array, -1], {})


@primitive
def kind(cx: Context, value: object) -> str:
    """NumPy's letter for the elements' type: "b", "i", "u" or "f"."""
    return type_of(coercion.numeric(cx, value)).numpy.kind


is_mask = primitive(arrays.is_mask)


@primitive
def zero_for(cx: Context, *models: object) -> Scalar:
    """Zero, in a type that can hold the elements of all the models."""
    types = (type_of(coercion.numeric(cx, model)) for model in models)
    return scalars.cast(cx, 0, dtypes.common(types))


@primitive
def promoted_zero(cx: Context, *operands: object) -> Scalar:
    """Zero, in the type of the operands' sum. Python's own numbers take the width of NumPy's."""
    classes = dtypes.promoted(*(classes_of(coercion.numeric(cx, each)) for each in operands))
    return scalars.cast(cx, 0, dtypes.dtype_of(classes))


@primitive
def cast_like(cx: Context, value: object, model: object) -> Scalar | Array:
    """A number or an array in the type of a model. An array that has that type is not copied."""
    given, type = coercion.numeric(cx, value), type_of(coercion.numeric(cx, model))
    if not isinstance(given, Array):
        return scalars.cast(cx, given, type)
    return given if given.storage.type is type else arrays.copy(cx, given, type)


@primitive
def strong(cx: Context, value: object) -> Scalar | Array:
    """An argument that NumPy makes an array of, so that a Python float counts as a float64."""
    given = coercion.numeric(cx, value)
    return given if isinstance(given, Array) else scalars.as_kind(given, True)


@primitive
def blank(cx: Context, shape: Sequence[object], *models: object) -> Array:
    """A new array that can hold the elements of all the models. The caller must fill it."""
    result = arrays.new(cx, type_of(zero_for(cx, *models)), shape)
    result.storage.c_ordered = len(shape) < 2
    return result


@primitive
def filled_from(cx: Context, result: Array, *sources: object) -> Array:
    """`result`, once filled. Its dtype depends on the path taken if that of its sources does."""
    arrays.inherit_widening(result, [coercion.numeric(cx, source) for source in sources])
    return result


@primitive
def generate(cx: Context, shape: Sequence[object], element: object) -> Array:
    """A new array of `element(*indices)`, which must change nothing."""
    return arrays.generate(cx, shape, lambda at: number_from(cx, element, *at))


@primitive
def each(cx: Context, function: object, *values: object) -> object:
    """A function of numbers, which must change nothing, applied as a ufunc is."""
    return coercion.elementwise(cx, lambda cx, *xs: number_from(cx, function, *xs), *values)


@primitive
def at(cx: Context, array: Array, *indices: Scalar) -> Scalar:
    """An element, with no check: the indices must be from 0 to the last.

    Indices that are worked out in `np.int32` need no checks for overflow either.
    """
    return arrays.load(cx, array, [scalars.index(cx, index, "An index") for index in indices])


@primitive
def put(cx: Context, array: Array, place: Scalar | tuple[Scalar, ...], value: Scalar) -> None:
    """`array[place] = value`, with no more checks than `at` makes."""
    indices = place if isinstance(place, tuple) else (place,)
    arrays.put(cx, array, [scalars.index(cx, index, "An index") for index in indices], value)
    cx.note_write(array.storage)


@primitive
def has_teams(cx: Context) -> bool:
    """Whether many threads may share a row, so that a parallel algorithm is worth its cost."""
    return cx.teams


@primitive
def side_by_side(cx: Context, shape: Sequence[Scalar], function: object) -> None:
    """Calls `function(*indices)` for all indices of `shape`, in any order. They are `np.int32`.

    The compiler takes it on trust that no call touches an element that another sets. `function`
    must make no array, and assign no outer variable.
    """

    def one(indices: arrays.Indices) -> None:
        cx.call(function, [scalars.cast(cx, index, dtypes.DType.INT32) for index in indices], {})

    arrays.each(cx, [scalars.index(cx, size, "A size") for size in shape], one, disjoint=True)


def number_from(cx: Context, function: object, *args: object) -> Scalar:
    """Calls a function of the subset that gives a number, and makes that one of NumPy's."""
    result = cx.call(function, args, {})
    if not is_scalar(result):
        cx.refuse("An option of this function is an array, where a kernel needs one number.")
    return scalars.as_kind(result, True)


def axis_of(cx: Context, axis: object, dimensions: int) -> int:
    number = scalars.constant(cx, axis, "An axis")
    if not -dimensions <= number < dimensions:
        cx.refuse(f"There is no axis {number} in an array of {dimensions} dimensions.")
    return number % dimensions


axis_number = primitive(axis_of)


def axes_of(cx: Context, axis: object, dimensions: int) -> list[int]:
    """One axis or a sequence of them."""
    given = lists.written_out(cx, axis) if is_sequence(axis) else (axis,)
    axes = [axis_of(cx, each, dimensions) for each in given]
    if len(set(axes)) < len(axes):
        cx.refuse("An axis is given twice.")
    return axes


def with_axes(array: Array, axes: Sequence[int]) -> Array:
    """A view with only these axes, in this order."""
    return arrays.view(array, [array.shape[i] for i in axes], [array.strides[i] for i in axes])


@primitive
def lanes(cx: Context, function: object, axis: object, *values: Array) -> None:
    """Calls `function` on the vectors that run along `axis`, one from each array.

    It may write to arrays that the stand-in has made, and must assign no outer variable.
    """
    dimensions = len(values[0].shape)
    along = axis_of(cx, axis, dimensions)
    others = [each for each in range(dimensions) if each != along]

    def lane(array: Array, indices: arrays.Indices) -> Array:
        offset = arrays.position(cx, array.offset, indices, with_axes(array, others).strides)
        return dataclasses.replace(with_axes(array, [along]), offset=offset)

    arrays.each(
        cx,
        with_axes(values[0], others).shape,
        lambda indices: cx.call(function, [lane(array, indices) for array in values], {}),
    )


def with_axis(a: Any, axis: Any) -> Any:
    """An array and an axis. With no axis, NumPy works on the flattened array."""
    return (flat(a), 0) if axis is None else (as_array(a), axis_number(axis, np.ndim(a)))


def resized(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    """A shape with another length along one axis."""
    along = axis_number(axis, len(shape))
    return (*shape[:along], length, *shape[along + 1 :])


def horner(x: Any, coefficients: Sequence[float]) -> Any:
    """A polynomial, from its highest power down."""
    result = coefficients[0]
    for coefficient in coefficients[1:]:
        result = result * x + coefficient
    return result


@handles(horner)
def _horner(cx: Context, x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """However many the coefficients, they are written out: a loop would load them from a table."""
    result: Scalar = coefficients[0]
    for coefficient in coefficients[1:]:
        result = arithmetic.floating(
            cx, "add", arithmetic.floating(cx, "mul", result, x), coefficient
        )
    return result


@primitive
def whole_part(cx: Context, x: Scalar) -> Int:
    """`int(x)`, where a rounding error is harmless: it makes no argument a constant."""
    return scalars.to_int(cx, Number(x.operand) if isinstance(x, Number) else x)
