"""`x[i]` and `x[i] = v`, for arrays, tuples, lists, ranges and dicts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.flow import choices
from wgfuse.compiler.frontend.memory import arrays, stored, subscripts, tables
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, scalars
from wgfuse.compiler.frontend.operations import coercion, gathering, lists
from wgfuse.compiler.frontend.state import protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import FLOAT_ROWS, MIXED_ROWS
from wgfuse.compiler.frontend.values import (
    Array,
    Int,
    Number,
    Range,
    Ref,
    Slice,
    class_of,
    classes_of,
    is_list,
    is_scalar,
    is_sequence,
    is_widened,
    specialisations_of,
    type_of,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.core.errors import Unsupported

NEW_KEY = "a dict cannot get a new key that depends on the data. Give it all its keys at the start"


def get_item(cx: Context, container: object, key: object) -> object:
    if isinstance(container, tuple):  # Its items stay as they are.
        return choices.over(cx, partial(_get_item, cx, container), key)
    return choices.over(cx, partial(_get_item, cx), container, key)


def _get_item(cx: Context, container: object, key: object) -> object:
    if container is None or (key is None and is_sequence(container)):
        protocols.not_set(cx, "indexing")
    if isinstance(container, Array):
        if container.listed and isinstance(key, Slice):
            return lists.get(cx, container, key)
        if container.listed:
            key = scalars.integer(cx, list_index(cx, container, key), "An index")
        if gathering.is_advanced(key):
            return gathering.gather(cx, container, key)
        view = subscripts.subarray(cx, container, key)
        whole = any(part is Ellipsis for part in (key if isinstance(key, tuple) else (key,)))
        return view if whole else arrays.item(cx, container, view)
    if isinstance(container, Ref) and container.cls is dict:
        if isinstance(key, Number):
            cx.keys_found.add((container, key))
        return look_up(cx, container, key, lambda: cx.fault(KeyError, _key_text(key)))
    if isinstance(container, Range):
        if isinstance(key, Slice):
            first, step, count = subscripts.slice_of(cx, key, container.length)
            stride = scalars.to_int(cx, arithmetic.binary(cx, "mul", container.step, step))
            return Range(arrays.range_item(cx, container, first), stride, count)
        at = subscripts.in_range(cx, key, container.length, "range object index out of range")
        return arrays.range_item(cx, container, at)
    if isinstance(container, str):
        if isinstance(key, Slice):
            return container[subscripts.known_slice(cx, key)]
        return lists.get(cx, tuple(container), key)
    if is_sequence(container):
        return lists.get(cx, container, list_index(cx, container, key))
    if (class_of(container), "__getitem__") in cx.library.methods:
        return protocols.method(cx, container, "__getitem__", key)
    found = protocols.attempt(cx, container, "__getitem__", key)
    if found is NotImplemented:
        hint = "Index the array that it came from." if is_scalar(container) else "Use a list."
        cx.refuse(f"A kernel cannot index {describe(container)}.", hint)
    return found


def list_index(cx: Context, sequence: object, key: object) -> object:
    """`key`, unless it is one that only an array would take."""
    if is_sequence(key) or (isinstance(key, Array) and key.shape):
        cx.refuse(
            f"Only an array can be indexed by {describe(key)}, and this is {describe(sequence)}.",
            "Convert it with `np.array(...)`, or give one index at a time, as in `a[i][j]`.",
        )
    return key


def look_up(cx: Context, source: Ref, key: object, missing: Callable[[], object]) -> object:
    """A dict's value for a key, which may be a number that only the kernel will know."""
    contents = cx.contents(source)
    if not isinstance(key, Number) or cx.write_out:
        name = dict_key(cx, key)
        return contents[name] if name in contents else missing()
    cx.speculated = True
    names = [name for name in contents if is_scalar(name)]
    options = [partial(contents.__getitem__, name) for name in names]
    at = position_among(cx, key, names)
    if not isinstance(at, Number):
        return missing()
    if len(names) <= stored.SHORT:
        return choices.pick(cx, at, [*options, missing])
    return choices.pick(cx, at, [partial(choices.pick, cx, at, options), missing], [0, len(names)])


def position_among(cx: Context, key: Number, names: Sequence[Any]) -> Int:
    if tables.are_many_numbers(cx, names):
        return scalars.index(cx, cx.call(_position, [key, tuple(names)], {}), "")
    at: Int = len(names)
    for position, name in enumerate(names):
        here = inequalities.holds(cx, "eq", key, name)
        at = scalars.to_int(cx, scalars.select(cx, here, position, at))
    return at


def _position(key: Any, names: Any) -> int:
    at = len(names)
    for position, name in enumerate(names):
        at = position if key == name else at
    return at


def _key_text(key: object) -> str:
    return "the dict has no such key" if isinstance(key, Number) else repr(key)


def set_item(cx: Context, container: object, key: object, value: object) -> None:
    choices.over(cx, partial(_set_item, cx, value), container, key)


def _set_item(cx: Context, value: object, container: object, key: object) -> None:
    if container is None:
        protocols.not_set(cx, "indexing")
    if isinstance(container, Array) and container.listed:
        _set_in_row(cx, container, key, value)
    elif isinstance(container, Array):
        if gathering.is_advanced(key):
            gathering.scatter(cx, container, key, value)
        else:
            coercion.assign(cx, subscripts.subarray(cx, container, key), value)
    elif isinstance(container, Ref) and container.cls is dict:
        contents = cx.contents(container)

        def store(name: Hashable) -> None:
            cx.replace(container, {**cx.contents(container), name: value})

        names = [name for name in contents if is_scalar(name)]
        if isinstance(key, Number) and names and not cx.write_out:
            if (container, key) not in cx.keys_found:
                cx.retry_with(key.specialisations)
            cx.speculated = True
            unknown = partial(cx.fault, Unsupported, NEW_KEY)
            at = position_among(cx, key, names)
            assert isinstance(at, Number)
            choices.pick(cx, at, [*(partial(store, name) for name in names), unknown])
        else:
            store(dict_key(cx, key))
    elif is_list(container):
        if isinstance(key, Slice):
            protocols.method(cx, container, "__setitem__", key, value)
        else:
            lists.set_item(cx, container, list_index(cx, container, key), value)
    elif protocols.attempt(cx, container, "__setitem__", key, value) is NotImplemented:
        cx.refuse(
            f"The items of {describe(container)} cannot be assigned to.",
            "Use a list or an array.",
        )


def _set_in_row(cx: Context, row: Array, key: object, value: object) -> None:
    """A row of a list of lists has one type for all its numbers, and cannot be replaced."""
    value = choices.present(cx, value, "a list of lists")
    if len(row.shape) == 1 and is_scalar(value) and not isinstance(key, Slice):
        cx.note_write(row.storage, listed=True)  # A borrowed row is copied before it is widened.
        exact = type_of(value) is row.storage.type and not is_widened(value)
        if not exact and not row.storage.type.floating:
            cx.retry_with(frozenset([FLOAT_ROWS]))
        whole = not classes_of(value) <= {float, np.float32, np.float64}
        if whole and row.storage.type.floating and not is_widened(row):
            cx.retry_with(frozenset([MIXED_ROWS]))
        if exact or row.storage.type.floating:
            scalars.check_widening(cx, value, row.storage.type)
            coercion.assign(cx, subscripts.subarray(cx, row, list_index(cx, row, key)), value)
            return
    cx.refuse(
        "In a long list of lists, only single numbers of one kind can be assigned to.",
        "Use a NumPy array.",
    )


def dict_key(cx: Context, key: object) -> Hashable:
    if isinstance(key, tuple):
        return tuple(dict_key(cx, part) for part in key)
    if key is None or isinstance(key, str | int | float | np.generic | Enum):
        return key
    cx.refuse(
        "The key of a dict must be a string or a number that is known at compile time.",
        "To look a value up by a computed number, use a tuple or an array.",
        specialisations_of(key),
    )
