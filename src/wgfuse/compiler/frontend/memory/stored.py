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
from wgfuse.compiler.frontend.item_layouts import ColumnLayout, Layout
from wgfuse.compiler.frontend.live.host import strides_of
from wgfuse.compiler.frontend.memory import arrays, capacities, layouts
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import FLOAT_ROWS, MIXED_ROWS
from wgfuse.compiler.frontend.state.heap import State
from wgfuse.compiler.frontend.values import (
    Array,
    Identity,
    Int,
    Ref,
    Reservation,
    Stored,
    is_scalar,
)

SHORT = 16  # A list of more items than this is stored, if it can be.
MAX_WRITTEN = 256  # The most items to write out, as drivers' compile times grow faster than code.


def items_of(cx: Context, sequence: object) -> tuple[object, ...] | Stored:
    """The items of a tuple or of a list."""
    if isinstance(sequence, Ref):
        contents = cx.held(sequence)
        return contents if isinstance(contents, Stored) else tuple(contents.values())
    assert isinstance(sequence, tuple)
    return sequence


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
    reservation, columns = Reservation(), []
    for column in layouts.columns(layout):
        storage = capacities.storage(cx, reservation, column.type, math.prod(column.shape))
        storage.lists_numpy = dtypes.numpys(column.classes) is True
        if column.shape:
            storage.mixed = column.classes
        shape = (0, *column.shape)
        columns.append(Array(storage, 0, shape, strides_of(shape), column.listed))
    return Stored(layout, tuple(columns), reservation, 0)


def layout_of(cx: Context, item: object, state: State | None = None) -> Layout:
    layout = layouts.of(state or cx.state, item)
    return widened_for_stores(cx, layout)


def widened_for_stores(cx: Context, layout: Layout) -> Layout:
    """Widens the layout of a list of lists, so that it can hold what will be assigned to it."""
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


def slot_of(cx: Context, items: Stored, index: Int) -> Int:
    slot = scalars.address(cx, "add", items.start, index)
    if items.reservation is None or items.start == 0:
        return slot
    wrapped = scalars.address(cx, "sub", slot, capacities.capacity(cx, items.reservation))
    inside = inequalities.holds(cx, "lt", wrapped, 0)
    return scalars.to_int(cx, scalars.select(cx, inside, slot, wrapped))


def storages_of(items: Stored) -> list[Identity]:
    return [column.storage for column in items.columns]


def load(cx: Context, items: Stored, index: Int) -> object:
    """The item at an index that is known to be in range."""
    slot, leaves, made = slot_of(cx, items, index), list[object](), list[Identity]()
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
    cx.state.aliasing = cx.state.aliasing.linked(made, storages_of(items))
    return item


def holds_already(cx: Context, items: Stored, item: object) -> bool:
    """Whether a mutable part of `item` may be in the list."""
    held: list[Identity] = []
    with cx.inside([]):
        layouts.flatten(cx, layouts.of(cx.state, item), item, held)
    own = storages_of(items)
    return any(each in own or not cx.state.aliasing.of(each).isdisjoint(own) for each in held)


# Whole lists


def grown(cx: Context, items: Stored, more: Int) -> Stored:
    """The list with `more` items at its end, which the caller must then write."""
    if isinstance(more, int):
        items = resized(items, items.base, items.extra + more)
    else:
        items = resized(items, scalars.address(cx, "add", length(cx, items), more))
    assert items.reservation is not None
    capacities.require(cx, items.reservation, length(cx, items))
    return items


def part(cx: Context, items: Stored, first: Int, count: Int) -> Stored:
    """Some neighbouring items, in the same columns."""
    return dataclasses.replace(items, start=slot_of(cx, items, first), base=count, extra=0)


def as_columns(cx: Context, items: Stored) -> list[Array]:
    """Each column as an array. The items must not wrap round."""
    count = length(cx, items)
    cells = [arrays.row_of(cx, column, items.start) for column in items.columns]
    return [
        Array(cell.storage, cell.offset, (count, *cell.shape), column.strides)
        for cell, column in zip(cells, items.columns, strict=True)
    ]
