"""Copies values into memory: nested sequences into an array, and items into a stored list.

Each needs the other, as an item of a stored list may be a list, and an array may be made from one.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import FLOAT64, DType
from wgfuse.compiler.frontend.item_layouts import ColumnLayout, Layout
from wgfuse.compiler.frontend.live.host import strides_of
from wgfuse.compiler.frontend.memory import arrays, layouts, stored, tables
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.state import protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import COPY_LISTS
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    Identity,
    Int,
    Range,
    Scalar,
    Storage,
    Stored,
    is_scalar,
    is_sequence,
    type_of,
)
from wgfuse.compiler.frontend.wording import describe

# Given a value and what it is needed for, rules out that it is `None`. That may take a branch,
# which this layer cannot emit, so the caller supplies it.
Present = Callable[[Context, object, str], object]


def _as_it_is(cx: Context, value: object, use: str) -> object:
    """A value that fits a column of numbers holds no `Choice`, so there is nothing to rule out."""
    return value


# Arrays


def as_array(cx: Context, value: object, type: DType | None, present: Present) -> Array:
    """`value` itself if it is an array, and otherwise a new array of its numbers."""
    value = _plain(cx, value, present)
    if isinstance(value, Array):
        return dataclasses.replace(value, listed=False) if value.listed else value
    if is_sequence(value) and isinstance(items := stored.items_of(cx, value), Stored):
        return _from_stored(cx, items, type, present)
    if isinstance(value, Range):
        whole = value
        return arrays.generate(cx, [value.length], lambda at: arrays.range_item(cx, whole, at[0]))
    shape, leaves = _nested(cx, value, present)
    types = list(map(type_of, leaves))
    result = arrays.allocate(cx, type or dtypes.common(types or [FLOAT64]), arrays.fixed(cx, shape))
    _lay_out(cx, result.storage, leaves)
    if type is None:
        arrays.inherit_widening(result, leaves)
    return result


def numeric(cx: Context, value: object, present: Present) -> Scalar | Array:
    """A number as it is, and anything else as an array."""
    value = present(cx, value, "arithmetic")
    return value if is_scalar(value) else as_array(cx, value, None, present)


def _plain(cx: Context, value: object, present: Present) -> object:
    """What an object, or a value that may be `None`, gives NumPy."""
    value = present(cx, value, "an array")
    found = protocols.attempt(cx, value, "__array__")
    return value if found is NotImplemented else found


def _nested(
    cx: Context, value: object, present: Present
) -> tuple[tuple[int, ...], list[Scalar | Array]]:
    value = _plain(cx, value, present)
    if is_scalar(value):
        return (), [value]
    items = stored.items_of(cx, value) if is_sequence(value) else None
    if isinstance(value, Array | Range) or isinstance(items, Stored):
        array = as_array(cx, value, None, present)
        return arrays.fixed(cx, array.shape), [array]
    if value is None:
        protocols.not_set(cx, "an array")
    if items is None:
        cx.refuse(
            f"This needs numbers or arrays, and got {describe(value)}.",
            "Take the numbers out of it first.",
        )
    rows = [_nested(cx, item, present) for item in items]
    if len({shape for shape, _ in rows}) > 1:
        cx.refuse(
            "The items of an array must all have the same shape, and these do not.",
            "Keep them in a tuple, or join them with `np.concatenate`.",
        )
    return (len(rows), *(rows[0][0] if rows else ())), [x for _, leaves in rows for x in leaves]


def _lay_out(cx: Context, storage: Storage, leaves: Sequence[Scalar | Array]) -> None:
    """Writes numbers and arrays one after another."""
    if len(leaves) > tables.FEW and all(map(is_scalar, leaves)):
        numbers: list[Any] = list(leaves)
        if scalars.known(*numbers):
            numbers = [scalars.cast(cx, number, storage.type) for number in numbers]
        if tables.holds(cx, numbers):
            whole = Array(storage, 0, (len(numbers),), (1,))
            entry: Callable[..., Any] = functools.partial(tables.entry, cx, numbers)
            arrays.each(cx, whole.shape, lambda at: arrays.put(cx, whole, at, entry(*at)))
            return
    offset = 0
    for leaf in leaves:
        inner = arrays.fixed(cx, leaf.shape) if isinstance(leaf, Array) else ()
        arrays.write(cx, Array(storage, offset, inner, strides_of(inner)), leaf)
        offset += math.prod(inner)


def _from_stored(cx: Context, items: Stored, type: DType | None, present: Present) -> Array:
    if (
        items.reservation is None
        and isinstance(items.layout, ColumnLayout)
        and COPY_LISTS not in cx.decisions
    ):
        column, *_ = stored.as_columns(cx, items)
        if not items.layout.widened and type in (None, column.storage.type):
            storage = dataclasses.replace(
                column.storage, access=Access.BORROWED, copy_decision=COPY_LISTS
            )
            return dataclasses.replace(column, storage=storage)

    def row(index: Int) -> Scalar | Array:
        return numeric(cx, stored.load(cx, items, index), present)

    return arrays.stack_rows(cx, stored.length(cx, items), row, type)


# Stored lists


def put(cx: Context, items: Stored, index: Int, item: object) -> None:
    """Writes an item that fits the layout, at an index within the capacity."""
    slot, held = stored.slot_of(cx, items, index), list[Identity]()
    leaves = layouts.flatten(cx, items.layout, item, held)
    for column, leaf in zip(items.columns, leaves, strict=True):
        if is_scalar(leaf):
            scalars.check_widening(cx, leaf, column.storage.type)
        if leaf is not None:
            arrays.fill(cx, arrays.row_of(cx, column, slot), numeric(cx, leaf, _as_it_is))
    cx.state.aliasing = cx.state.aliasing.linked(stored.storages_of(items), held)


def extended(cx: Context, items: Stored, more: Sequence[object] | Stored, step: int = 1) -> Stored:
    """Appends items that fit the list's layout. From a stored list, it takes every `step`th."""
    first = stored.length(cx, items)
    if isinstance(more, Stored):
        source, count = more, stored.length(cx, more)
        result = stored.grown(cx, items, count)

        def move(at: tuple[Int, ...]) -> None:
            item = stored.load(cx, source, scalars.address(cx, "mul", at[0], step))
            put(cx, result, scalars.address(cx, "add", first, at[0]), item)

        arrays.each(cx, [count], move)
        return result
    result = stored.grown(cx, items, len(more))

    def put_entry(at: tuple[Any, ...]) -> None:
        put(cx, result, scalars.address(cx, "add", first, at[0]), tables.entry(cx, more, at[0]))

    if len(more) > tables.FEW and not layouts.is_mutable(items.layout) and tables.holds(cx, more):
        arrays.each(cx, [len(more)], put_entry)
        return result
    for i, item in enumerate(more):
        put(cx, result, scalars.address(cx, "add", first, i), item)
    return result


def writable(cx: Context, items: Stored, layout: Layout) -> Stored:
    """The list in writable columns that can hold items of `layout` too. It copies if it must."""
    merged = layouts.merge(items.layout, layout)
    if items.reservation and merged == items.layout:
        return items
    return stored.resized(extended(cx, stored.empty(cx, merged), items), items.base, items.extra)
