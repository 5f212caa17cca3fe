"""Lists and tuples, whether their items are written out or stored.

A short list of a known length is written out: its items are separate values, of any kinds. A list
moves to memory when it gets long, or when an operation on it depends on the data.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from wgfuse.compiler import dtypes
from wgfuse.compiler.frontend.flow import choices
from wgfuse.compiler.frontend.item_layouts import ColumnLayout, Layout
from wgfuse.compiler.frontend.live.host import MISSING
from wgfuse.compiler.frontend.memory import arrays, layouts, packing, stored, subscripts, tables
from wgfuse.compiler.frontend.memory.layouts import Unstorable
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, scalars
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Int,
    Ref,
    Scalar,
    Slice,
    Specialisations,
    Stored,
    classes_of,
    is_scalar,
    specialisations_of,
)

Items = tuple[object, ...] | Stored


def new(cx: Context, items: Sequence[object] | Stored) -> Ref:
    return cx.new(list, items if isinstance(items, Stored) else dict(enumerate(items)))


def replace(cx: Context, target: Ref, items: Sequence[object] | Stored) -> None:
    cx.replace(target, items if isinstance(items, Stored) else dict(enumerate(items)))


def held(cx: Context, sequence: object) -> Items:
    """The items of a tuple, of a list, or of a row of a list of lists."""
    if isinstance(sequence, Array):
        inner = arrays.ints(sequence.shape[1:])
        layout = ColumnLayout(classes_of(sequence), inner, bool(inner))
        row = Stored(layout, (sequence,), None, sequence.shape[0])
        return packing.extended(cx, stored.empty(cx, layout), row)
    return stored.items_of(cx, sequence)


def count(cx: Context, items: Items) -> Int:
    return stored.length(cx, items) if isinstance(items, Stored) else len(items)


def written_out(cx: Context, sequence: object) -> tuple[object, ...]:
    if isinstance(sequence, Array):
        length = few(cx, sequence.shape[0])
        rows = (subscripts.subarray(cx, sequence, i) for i in range(length))
        return tuple(arrays.item(cx, sequence, row) for row in rows)
    items = held(cx, sequence)
    if not isinstance(items, Stored):
        return items
    return tuple(stored.load(cx, items, i) for i in range(few(cx, count(cx, items))))


def few(cx: Context, length: Int) -> int:
    """A number of items that are to be written out."""
    number = scalars.constant(cx, length, "The number of items")
    if number > stored.MAX_WRITTEN:
        cx.refuse(
            f"This needs {number:,} items written out one by one, and the limit is "
            f"{stored.MAX_WRITTEN:,}.",
            "Keep them in an array, or in a list whose items are alike: of one class, with the "
            "same fields or keys, and not changed by the function. A loop over that stays a loop.",
        )
    return number


def is_short(cx: Context, length: Int) -> bool:
    """Whether so many items are better written out."""
    return cx.write_out is not None or (isinstance(length, int) and length <= stored.SHORT)


# Moving to memory


@contextmanager
def _storing(cx: Context, specialisations: Specialisations = None) -> Iterator[None]:
    if cx.write_out:
        cx.retry_with(specialisations)
        raise cx.write_out.error
    cx.speculated = True
    try:
        yield
    except Unstorable as error:
        problem, hint = layouts.unstorable(error)
        cx.refuse(f"This list {problem}.", hint, error.specialisations or specialisations)


def _layout(cx: Context, *groups: Items) -> Layout:
    return layouts.common(
        layout
        for items in groups
        for layout in (
            [items.layout]
            if isinstance(items, Stored)
            else map(partial(stored.layout_of, cx), items)
        )
    )


def _joined(cx: Context, *groups: Items) -> Stored:
    """New columns, with the items of each group in turn."""
    layout = _layout(cx, *groups)
    if len(groups) > 1 or layouts.repeats(groups[0]):
        layout = layouts.unviewed(layout)
    result = stored.empty(cx, layout)
    for items in groups:
        result = packing.extended(cx, result, items)
    return result


def in_memory(cx: Context, sequence: object, specialisations: Specialisations = None) -> Stored:
    """The items as a stored list. A list that can change stays stored from here on."""
    items = held(cx, sequence)
    if isinstance(items, Stored):
        return items
    if table := stored.table(cx, items):
        return table
    with _storing(cx, specialisations):
        result = _joined(cx, items)
    if isinstance(sequence, Ref) and sequence.shared is None:
        cx.state.heap[sequence] = result
    return result


def for_looping(cx: Context, sequence: object) -> Items:
    """The items, stored if they are many and nothing is lost by that."""
    items = held(cx, sequence)
    if isinstance(items, Stored) or len(items) <= stored.SHORT:
        return items
    try:
        layout = _layout(cx, items)
    except Unstorable:
        return items
    exact = not layouts.is_mutable(layout) and not any(c.widened for c in layouts.columns(layout))
    if exact and (table := stored.table(cx, items)):
        return table
    if tables.holds(cx, items):
        return items
    worthwhile = (exact and isinstance(sequence, Ref)) or len(items) > stored.MAX_WRITTEN
    return in_memory(cx, sequence) if worthwhile and not cx.write_out else items


def _writable(cx: Context, target: Ref, *more: Items, reuses: bool = False) -> Stored:
    """The list in columns of its own, that can hold `more`. It `reuses` a place that was taken."""
    cx.note_write(target)
    items = held(cx, target)
    with _storing(cx):
        layout = _layout(cx, items, *more)
        added = [item for group in more if not isinstance(group, Stored) for item in group]
        if not isinstance(items, Stored):
            reuses |= layouts.repeats((*items, *added))
        elif layouts.is_mutable(layout):
            reuses |= any(stored.holds_already(cx, items, item) for item in added)
        if reuses or any(isinstance(group, Stored) for group in more):
            layout = layouts.unviewed(layout)
        if isinstance(items, Stored):
            return packing.writable(cx, items, layout)
        return packing.extended(cx, stored.empty(cx, layout), items)


# Reading


def get(cx: Context, sequence: object, key: object) -> object:
    if isinstance(key, Slice):
        return _slice(cx, sequence, key)
    items, noun = held(cx, sequence), "list" if isinstance(sequence, Ref) else "tuple"
    at = subscripts.in_range(cx, key, count(cx, items), f"{noun} index out of range")
    if isinstance(items, Stored):
        return stored.load(cx, items, at)
    if isinstance(at, int):
        return items[at]
    if len(items) > 4 and (table := stored.table(cx, items)):
        return stored.load(cx, table, at)
    if (item := tables.entry(cx, items, at)) is not MISSING:
        return item
    if (numbers := _few_numbers(cx, items)) is not None:
        chosen = numbers[-1]
        for position, number in enumerate(numbers[:-1]):
            chosen = scalars.select(cx, inequalities.holds(cx, "eq", at, position), number, chosen)
        return chosen
    if len(items) <= stored.SHORT and not cx.write_out and not _is_grid(cx, sequence, items):
        cx.speculated = True
        return choices.pick(cx, at, [partial(items.__getitem__, i) for i in range(len(items))])
    return stored.load(cx, in_memory(cx, sequence, at.specialisations), at)


def _is_grid(cx: Context, sequence: object, items: Items) -> bool:
    """Whether it is a list of rows that are alike, and that could be written to."""
    try:
        private = isinstance(sequence, Ref) and sequence.shared is None
        return private and isinstance(_layout(cx, items), ColumnLayout)
    except Unstorable:
        return False


def _few_numbers(cx: Context, items: Sequence[object]) -> list[Scalar] | None:
    """The items, if comparing an index with each position is the best way to reach them."""
    numbers = [item for item in items if is_scalar(item)]
    alike = len(numbers) == len(items) and dtypes.can_merge(
        dtypes.merged(*map(classes_of, numbers))
    )
    return numbers if alike and is_short(cx, len(numbers) - 1) else None


def _slice(cx: Context, sequence: object, key: Slice) -> object:
    items = held(cx, sequence)
    if not isinstance(items, Stored):
        if isinstance(sequence, tuple) or cx.write_out or scalars.known(key.start, key.stop):
            some = items[subscripts.known_slice(cx, key)]
            return some if isinstance(sequence, tuple) else new(cx, some)
        if not items:
            return new(cx, ())
        items = in_memory(cx, sequence, specialisations_of(key.start, key.stop))
    first, step, length = subscripts.slice_of(cx, key, count(cx, items))
    if items.reservation is None and step == 1:
        return new(cx, stored.part(cx, items, first, length))
    if step > 0:
        source = stored.part(cx, items, first, length)
        return new(cx, packing.extended(cx, stored.empty(cx, items.layout), source, step))
    result, whole = stored.grown(cx, stored.empty(cx, items.layout), length), items

    def move(at: tuple[Int, ...]) -> None:
        packing.put(
            cx, result, at[0], stored.load(cx, whole, arrays.position(cx, first, at, [step]))
        )

    arrays.each(cx, [length], move)
    return new(cx, result)


# New lists from old


def copied(cx: Context, sequence: object) -> Ref:
    items = held(cx, sequence)
    return new(cx, _joined(cx, items) if isinstance(items, Stored) and items.reservation else items)


def joined(cx: Context, a: object, b: object) -> Items:
    left, right = held(cx, a), held(cx, b)
    if not isinstance(left, Stored) and not isinstance(right, Stored):
        cx.step(len(right))
        return left + right
    with _storing(cx):
        return _joined(cx, left, right)


def repeated(cx: Context, sequence: object, times: Int) -> Items:
    items = held(cx, sequence)
    times = scalars.address(cx, "max", arrays.settled(cx, times, "A number of repeats"), 0)
    size = count(cx, items)
    total = scalars.index(cx, arithmetic.binary(cx, "mul", size, times), "")
    if size == 0:
        return ()
    if not isinstance(items, Stored) and (isinstance(sequence, tuple) or is_short(cx, total)):
        return items * (few(cx, total) // len(items))
    with _storing(cx):
        layout = layouts.unviewed(_layout(cx, items))
    result = stored.grown(cx, stored.empty(cx, layout), total)

    def one_round(at: tuple[Int, ...]) -> None:
        first = scalars.address(cx, "mul", at[0], size)
        if isinstance(items, Stored):
            packing.extended(cx, stored.resized(result, first), items)
            return
        for i, item in enumerate(items):
            packing.put(cx, result, scalars.address(cx, "add", first, i), item)

    arrays.each(cx, [times], one_round)
    return result


# Changing


def set_item(cx: Context, target: Ref, key: object, value: object) -> None:
    items = held(cx, target)
    at = subscripts.in_range(cx, key, count(cx, items), "list assignment index out of range")
    if not isinstance(items, Stored) and isinstance(at, int):
        replace(cx, target, (*items[:at], value, *items[at + 1 :]))
    elif not isinstance(items, Stored) and (numbers := _few_numbers(cx, (*items, value))):
        *olds, number = numbers
        here = partial(inequalities.holds, cx, "eq", at)
        replace(cx, target, [scalars.select(cx, here(i), number, x) for i, x in enumerate(olds)])
    else:
        if cx.write_out:
            cx.retry_with(specialisations_of(at))
        items = _writable(cx, target, (value,), reuses=True)
        packing.put(cx, items, at, value)
        cx.state.heap[target] = items


def extend(cx: Context, target: Ref, more: Items) -> None:
    items = held(cx, target)
    if not isinstance(items, Stored) and not isinstance(more, Stored):
        cx.step(len(more))
        replace(cx, target, items + more)
    else:
        cx.state.heap[target] = packing.extended(cx, _writable(cx, target, more), more)


def pop(cx: Context, target: Ref, index: int) -> object:
    """Takes the first item or the last, or any from a list that is written out."""
    items = held(cx, target)
    at = subscripts.in_range(cx, index, count(cx, items), "pop from an empty list, or out of range")
    if not isinstance(items, Stored):
        assert isinstance(at, int)
        replace(cx, target, items[:at] + items[at + 1 :])
        return items[at]
    items = _writable(cx, target, reuses=True)
    item, shorter = stored.load(cx, items, at), stored.resized(items, items.base, items.extra - 1)
    if index == 0:
        assert items.reservation is not None
        items.reservation.queue = True
        shorter = dataclasses.replace(shorter, start=stored.part(cx, items, 1, 0).start)
    cx.state.heap[target] = shorter
    return item
