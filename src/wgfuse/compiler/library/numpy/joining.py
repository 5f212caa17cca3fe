"""Joining arrays, and splitting them."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.operations import coercion, indexing, iteration, lists
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Int,
    Slice,
    Stored,
    class_of,
    is_scalar,
    is_sequence,
    same,
)
from wgfuse.compiler.frontend.wording import shape_text
from wgfuse.compiler.library.numpy.shapes import padded_shape
from wgfuse.compiler.library.primitives import (
    axis_of,
    cast_like,
    expect,
    flat,
    promoted_zero,
    with_axes,
)
from wgfuse.compiler.library.registry import element_type, handles, stands_in


class _Pieces(NamedTuple):
    """Arrays to join. A long list is one array that comes `times` over, each `step` further on."""

    arrays: list[Array]
    times: Int = 1
    step: Int = 0

    def viewed(self, view: Callable[[Array], Any]) -> _Pieces:
        return self._replace(arrays=list(map(view, self.arrays)))


def _pieces(cx: Context, sequence: object, dimensions: int = 0) -> _Pieces:
    nothing = "There must be at least one array to join."
    items = lists.held(cx, sequence) if is_sequence(sequence) else None
    if isinstance(items, Stored) or isinstance(sequence, Array):
        whole = coercion.as_array(cx, sequence)
        expect(cx, bool(whole.shape) and whole.shape[0], nothing)
        first = with_axes(whole, range(1, len(whole.shape)))
        pieces = _Pieces([first], whole.shape[0], whole.strides[0])
    else:
        pieces = _Pieces(
            [coercion.as_array(cx, piece) for piece in iteration.collect(cx, sequence)]
        )
        expect(cx, bool(pieces.arrays), nothing)
    return pieces.viewed(lambda piece: padded_shape(cx, piece, dimensions))


def _joined(cx: Context, given: _Pieces, axis: object, dtype: object = None) -> Array:
    pieces = given.arrays
    shapes = [piece.shape for piece in pieces]
    expect(cx, all(shapes), "`np.concatenate` needs arrays of one dimension or more.")
    whole, along = list(shapes[0]), axis_of(cx, axis, len(shapes[0]))
    misfit = f"Shapes {' and '.join(map(shape_text, shapes))} cannot be joined."
    for shape in shapes[1:]:
        expect(cx, len(shape) == len(whole), misfit)
        for i, size in enumerate(shape):
            if i == along:
                whole[i] = scalars.address(cx, "add", whole[i], size)
            elif not same(size, whole[i]):
                expect(cx, inequalities.compare(cx, "eq", size, whole[i]), misfit)
    type = element_type(cx, dtype) or dtypes.common(piece.storage.type for piece in pieces)
    length = whole[along]
    whole[along] = scalars.address(cx, "mul", length, given.times)
    result = arrays.new(cx, type, whole)
    result.storage.c_ordered = len(whole) < 2
    stride = result.strides[along]

    def one_round(at: tuple[Int, ...]) -> None:
        offset = arrays.position(cx, 0, at, [scalars.address(cx, "mul", length, stride)])
        for piece in pieces:
            moved = arrays.position(cx, piece.offset, at, [given.step])
            place = dataclasses.replace(result, offset=offset, shape=piece.shape)
            coercion.assign(cx, place, dataclasses.replace(piece, offset=moved))
            offset = arrays.position(cx, offset, [piece.shape[along]], [stride])

    arrays.each(cx, [given.times], one_round)
    if dtype is None:
        arrays.inherit_widening(result, pieces)
    return result


@handles(np.concatenate)
def _concatenate(cx: Context, seq: object, /, axis: object = 0, *, dtype: object = None) -> Array:
    pieces = _pieces(cx, seq)
    if axis is None and pieces.times != 1:
        return _joined(cx, _Pieces([flat(cx, seq)]), 0, dtype)
    if axis is None:
        return _joined(cx, pieces.viewed(lambda piece: flat(cx, piece)), 0, dtype)
    return _joined(cx, pieces, axis, dtype)


@handles(np.stack)
def _stack(cx: Context, seq: object, /, axis: object = 0, *, dtype: object = None) -> Array:
    pieces = _pieces(cx, seq).viewed(lambda a: cx.call(np.expand_dims, [a, axis], {}))
    return _joined(cx, pieces, axis, dtype)


@handles(np.vstack)
def _vstack(cx: Context, tup: object, *, dtype: object = None) -> Array:
    return _joined(cx, _pieces(cx, tup, 2), 0, dtype)


@handles(np.hstack)
def _hstack(cx: Context, tup: object, *, dtype: object = None) -> Array:
    pieces = _pieces(cx, tup, 1)
    return _joined(cx, pieces, int(len(pieces.arrays[0].shape) > 1), dtype)


@handles(np.column_stack)
def _column_stack(cx: Context, tup: object) -> Array:
    def upright(piece: Array) -> Array:
        return piece if len(piece.shape) > 1 else with_axes(padded_shape(cx, piece, 2), [1, 0])

    return _joined(cx, _pieces(cx, tup).viewed(upright), 1)


@handles(np.append)
def _append(cx: Context, arr: object, values: object, axis: object = None) -> Array:
    return _concatenate(cx, (arr, values), axis)


@handles(np.block)
def _block(cx: Context, blocks: object, /) -> object:
    def measure(item: object) -> tuple[int, int]:
        """The depth of the lists, and the most dimensions of any array in them."""
        if class_of(item) is not list or isinstance(item, Array):
            return int(class_of(item) is list), len(arrays.shape_of(coercion.numeric(cx, item)))
        depths, dimensions = zip(*map(measure, iteration.collect(cx, item) or [0]), strict=True)
        expect(cx, len(set(depths)) == 1, "The lists of `np.block` must be equally deep.")
        return depths[0] + 1, max(dimensions)

    def build(item: object, depth: int) -> Array:
        if not depth or isinstance(item, Array):
            result: Array = padded_shape(cx, coercion.as_array(cx, item), max(sizes))
            return result
        pieces = tuple(build(each, depth - 1) for each in iteration.collect(cx, item))
        return _concatenate(cx, pieces, -depth)

    sizes = measure(blocks)
    return build(blocks, sizes[0]) if sizes[0] else cx.call(np.array, [blocks], {})


def _splitter(evenly: bool) -> Callable[..., object]:
    def handler(cx: Context, ary: object, indices_or_sections: object, axis: object = 0) -> object:
        array = coercion.as_array(cx, ary)
        along = axis_of(cx, axis, len(array.shape))
        if is_scalar(indices_or_sections):
            count = scalars.constant(cx, indices_or_sections, "The number of sections")
            expect(cx, count > 0, "The number of sections must be more than 0.")
            lists.few(cx, count)
            size, extra = divmod(scalars.constant(cx, array.shape[along], "The length"), count)
            problem = f"The length of {{}} does not split into {count} equal parts."
            expect(cx, not (evenly and extra), problem, "Use `np.array_split`.", array)
            cuts: Any = [i * size + min(i, extra) for i in range(1, count)]
        else:
            cuts = iteration.collect(cx, indices_or_sections)
        before = [Slice(None, None, None)] * along
        keys = [(*before, Slice(a, b, None)) for a, b in itertools.pairwise([None, *cuts, None])]
        return lists.new(cx, [indexing.get_item(cx, array, key) for key in keys])

    return handler


handles(np.split)(_splitter(evenly=True))
handles(np.array_split)(_splitter(evenly=False))


@stands_in(method=(type(np.r_), "__getitem__"))
def _by_rows(_: Any, key: Any, /) -> Any:
    return np.concatenate([np.atleast_1d(piece) for piece in _indexed(key)])


@stands_in(method=(type(np.c_), "__getitem__"))
def _by_columns(_: Any, key: Any, /) -> Any:
    return np.column_stack(_indexed(key))


def _indexed(key: Any) -> Any:
    pieces = key if isinstance(key, tuple) else (key,)
    for piece in pieces:
        expect(
            not isinstance(piece, slice | str),
            "`np.r_` and `np.c_` take only numbers and arrays in a kernel.",
            "Write a range as `np.arange(...)`.",
        )
    zero = promoted_zero(*pieces)
    return [cast_like(piece, zero) if np.isscalar(piece) else piece for piece in pieces]
