"""Lists that live in memory: those that are long, or whose length only the kernel will know.

An array or an object is copied in when it becomes an item, and is noted as a possible alias of the
columns. So changing it afterwards is refused if the list is read again.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.frontend import arrays, inequalities, layouts, rooms, scalars, tables
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.host import strides_of
from wgfuse.compiler.frontend.layouts import ColumnLayout, Layout
from wgfuse.compiler.frontend.state import State
from wgfuse.compiler.frontend.values import (
    Array,
    Identity,
    Int,
    Ref,
    Stored,
    is_scalar,
)

FLOAT_ROWS = "float rows"  # The decision to keep lists of lists as floats, even if they start as 0.
MIXED_ROWS = "mixed rows"  # The decision that lists of lists of floats may hold integers too.


def length(cx: Context, items: Stored) -> Int:
    return scalars.address(cx, "add", items.base, items.extra)


def extent(contents: object) -> tuple[Int, int]:
    """The `base` and `extra` of any contents, stored or not."""
    if isinstance(contents, Stored):
        return contents.base, contents.extra
    assert isinstance(contents, Mapping)
    return len(contents), 0


def resized(items: Stored, base: Int, extra: int = 0) -> Stored:
    if isinstance(base, int):
        base, extra = base + extra, 0
    return dataclasses.replace(items, base=base, extra=extra)


def empty(cx: Context, layout: Layout) -> Stored:
    room, columns = rooms.Room(), []
    for column in layouts.columns(layout):
        storage = room.storage(cx, column.type, math.prod(column.shape))
        storage.lists_numpy = dtypes.numpys(column.classes) is True
        if column.shape:
            storage.mixed = column.classes
        shape = (0, *column.shape)
        columns.append(Array(storage, 0, shape, strides_of(shape), column.listed))
    return Stored(layout, tuple(columns), room, 0)


def layout_of(cx: Context, item: object, state: State | None = None) -> Layout:
    layout = layouts.of(state or cx.state, item)
    return with_room_for_stores(cx, layout)


def with_room_for_stores(cx: Context, layout: Layout) -> Layout:
    """With the classes of the numbers that will be assigned to the rows of a list of lists."""
    if not isinstance(layout, ColumnLayout) or not layout.listed:
        return layout
    more: set[type] = {float} if FLOAT_ROWS in cx.decisions else set()
    if MIXED_ROWS in cx.decisions and layout.type.floating:
        more.add(int)
    added = dataclasses.replace(layout, classes=frozenset(more))
    return layouts.merge(layout, added) if more else layout


def table(cx: Context, items: Sequence[object]) -> Stored | None:
    """Constants, or tuples or shared lists of them, as a list that all rows share."""
    if not items or not all(map(_is_constant, items)):
        return None
    try:
        layout = layouts.common(layouts.of(cx.state, item) for item in items)
    except layouts.Unstorable:
        return None
    rows = [layouts.flatten(cx, layout, item, []) for item in items]
    columns = []
    for column, leaves in zip(layouts.columns(layout), zip(*rows, strict=True), strict=True):
        if column.shape and None in leaves:
            return None
        numbers = [_numbers(leaf) for leaf in leaves]
        try:
            made = cx.host.table(np.array(numbers, column.type.numpy))
        except OverflowError:
            return None
        assert isinstance(made, Array)
        made.storage.mixed = column.classes if column.shape else frozenset()
        columns.append(dataclasses.replace(made, listed=column.listed))
    return Stored(layout, tuple(columns), None, len(items))


def _is_constant(item: object) -> bool:
    if isinstance(item, Ref):
        contents = item.shared
        return (
            isinstance(contents, Mapping)
            and item.cls is list
            and all(isinstance(x, Ref | int | float) and _is_constant(x) for x in contents.values())
            and bool(contents)
        )
    if isinstance(item, tuple):
        return all(map(_is_constant, item))
    return item is None or isinstance(item, str) or (is_scalar(item) and scalars.known(item))


def _numbers(leaf: Any) -> object:
    if isinstance(leaf, Ref) and isinstance(leaf.shared, Mapping):
        return list(map(_numbers, leaf.shared.values()))
    return 0 if leaf is None else leaf


# Items


def _slot(cx: Context, items: Stored, index: Int) -> Int:
    slot = scalars.address(cx, "add", items.start, index)
    if items.room is None or items.start == 0:
        return slot
    wrapped = scalars.address(cx, "sub", slot, rooms.capacity(cx, items.room))
    inside = inequalities.holds(cx, "lt", wrapped, 0)
    return scalars.to_int(cx, scalars.select(cx, inside, slot, wrapped))


def _storages(items: Stored) -> list[Identity]:
    return [column.storage for column in items.columns]


def load(cx: Context, items: Stored, index: Int) -> object:
    """The item at an index that is known to be in range."""
    slot, leaves, made = _slot(cx, items, index), list[object](), list[Identity]()
    for layout, column in zip(layouts.columns(items.layout), items.columns, strict=True):
        cx.note_read(column.storage, items=True)
        cell = arrays.row_of(cx, column, slot)
        if not layout.shape:
            leaves.append(arrays.item(cx, column, cell))
        elif layout.viewed:
            leaves.append(cell)
        else:
            copy = arrays.copy(cx, cell, c_ordered=True)
            leaves.append(dataclasses.replace(copy, listed=cell.listed))
            made.append(copy.storage)
    item = layouts.build(cx, items.layout, iter(leaves), made)
    cx.state.aliasing = cx.state.aliasing.linked(made, _storages(items))
    return item


def put(cx: Context, items: Stored, index: Int, item: object) -> None:
    """Writes an item that fits the layout, at an index for which there is room."""
    slot, held = _slot(cx, items, index), list[Identity]()
    leaves = layouts.flatten(cx, items.layout, item, held)
    for column, leaf in zip(items.columns, leaves, strict=True):
        if is_scalar(leaf):
            scalars.check_widening(cx, leaf, column.storage.type)
        if leaf is not None:
            arrays.fill(cx, arrays.row_of(cx, column, slot), arrays.numeric(cx, leaf))
    cx.state.aliasing = cx.state.aliasing.linked(_storages(items), held)


def holds_already(cx: Context, items: Stored, item: object) -> bool:
    """Whether a mutable part of `item` may be in the list."""
    held: list[Identity] = []
    with cx.inside([]):
        layouts.flatten(cx, layouts.of(cx.state, item), item, held)
    own = _storages(items)
    return any(each in own or not cx.state.aliasing.of(each).isdisjoint(own) for each in held)


# Whole lists


def grown(cx: Context, items: Stored, more: Int) -> Stored:
    """With room for more items, which the caller must put there."""
    if isinstance(more, int):
        items = resized(items, items.base, items.extra + more)
    else:
        items = resized(items, scalars.address(cx, "add", length(cx, items), more))
    assert items.room is not None
    rooms.need(cx, items.room, length(cx, items))
    return items


def extended(cx: Context, items: Stored, more: Sequence[object] | Stored, step: int = 1) -> Stored:
    """With more items, which fit its layout. Of a stored list, every `step`th is taken."""
    first = length(cx, items)
    if isinstance(more, Stored):
        source, count = more, length(cx, more)
        result = grown(cx, items, count)

        def move(at: tuple[Int, ...]) -> None:
            item = load(cx, source, scalars.address(cx, "mul", at[0], step))
            put(cx, result, scalars.address(cx, "add", first, at[0]), item)

        arrays.each(cx, [count], move)
        return result
    result = grown(cx, items, len(more))

    def put_entry(at: tuple[Any, ...]) -> None:
        put(cx, result, scalars.address(cx, "add", first, at[0]), tables.entry(cx, more, at[0]))

    if len(more) > tables.FEW and not layouts.is_mutable(items.layout) and tables.holds(cx, more):
        arrays.each(cx, [len(more)], put_entry)
        return result
    for i, item in enumerate(more):
        put(cx, result, scalars.address(cx, "add", first, i), item)
    return result


def writable(cx: Context, items: Stored, layout: Layout) -> Stored:
    """The same items, in columns of their own that can hold `layout` too."""
    merged = layouts.merge(items.layout, layout)
    if items.room and merged == items.layout:
        return items
    return resized(extended(cx, empty(cx, merged), items), items.base, items.extra)


def part(cx: Context, items: Stored, first: Int, count: Int) -> Stored:
    """Some neighbouring items, in the same columns."""
    return dataclasses.replace(items, start=_slot(cx, items, first), base=count, extra=0)


def as_columns(cx: Context, items: Stored) -> list[Array]:
    """Each column as an array. The items must not wrap round."""
    count = length(cx, items)
    cells = [arrays.row_of(cx, column, items.start) for column in items.columns]
    return [
        Array(cell.storage, cell.offset, (count, *cell.shape), column.strides)
        for cell, column in zip(cells, items.columns, strict=True)
    ]
