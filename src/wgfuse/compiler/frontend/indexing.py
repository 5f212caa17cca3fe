"""`x[i]` and `x[i] = v`, for arrays, tuples, lists, ranges and dicts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import BOOL
from wgfuse.compiler.frontend import (
    arithmetic,
    arrays,
    calls,
    choices,
    gathering,
    inequalities,
    lists,
    protocols,
    scalars,
    stored,
    tables,
)
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Int,
    Number,
    Range,
    Ref,
    Slice,
    class_of,
    classes_of,
    describe,
    is_list,
    is_scalar,
    is_sequence,
    is_widened,
    remedies_of,
    type_of,
)
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import Unsupported

_RECENT = 64  # Statements, among which those that compute the bounds of a slice are sought.
NEW_KEY = "a dict cannot get a new key that depends on the data. Give it all its keys at the start"


def get_item(cx: Context, container: object, key: object) -> object:
    if isinstance(container, tuple):  # Its items stay as they are.
        return choices.over(cx, partial(_get_item, cx, container), key)
    return choices.over(cx, partial(_get_item, cx), container, key)


def _get_item(cx: Context, container: object, key: object) -> object:
    if container is None or (key is None and is_sequence(container)):
        choices.not_set(cx, "indexing")
    if isinstance(container, Array):
        if container.listed and isinstance(key, Slice):
            return lists.get(cx, container, key)
        if container.listed:
            key = scalars.integer(cx, list_index(cx, container, key), "An index")
        if gathering.is_advanced(key):
            return gathering.gather(cx, container, key)
        view = subarray(cx, container, key)
        whole = any(part is Ellipsis for part in (key if isinstance(key, tuple) else (key,)))
        return view if whole else arrays.item(cx, container, view)
    if isinstance(container, Ref) and container.cls is dict:
        if isinstance(key, Number):
            cx.keys_found.add((container, key))
        return look_up(cx, container, key, lambda: cx.fault(KeyError, _key_text(key)))
    if isinstance(container, Range):
        if isinstance(key, Slice):
            first, step, count = slice_of(cx, key, container.length)
            stride = scalars.to_int(cx, arithmetic.binary(cx, "mul", container.step, step))
            return Range(arrays.range_item(cx, container, first), stride, count)
        at = in_range(cx, key, container.length, "range object index out of range")
        return arrays.range_item(cx, container, at)
    if isinstance(container, str):
        if isinstance(key, Slice):
            return container[known_slice(cx, key)]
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
    cx.ventured = True
    names = [name for name in contents if is_scalar(name)]
    options = [partial(contents.__getitem__, name) for name in names]
    at = position_among(cx, key, names)
    if not isinstance(at, Number):
        return missing()
    if len(names) <= lists.SHORT:
        return choices.pick(cx, at, [*options, missing])
    return choices.pick(cx, at, [partial(choices.pick, cx, at, options), missing], [0, len(names)])


def position_among(cx: Context, key: Number, names: Sequence[Any]) -> Int:
    if tables.are_many_numbers(cx, names):
        return scalars.index(cx, calls.call(cx, _position, [key, tuple(names)], {}), "")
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
        choices.not_set(cx, "indexing")
    if isinstance(container, Array) and container.listed:
        _set_in_row(cx, container, key, value)
    elif isinstance(container, Array):
        if gathering.is_advanced(key):
            gathering.scatter(cx, container, key, value)
        else:
            arrays.assign(cx, subarray(cx, container, key), value)
    elif isinstance(container, Ref) and container.cls is dict:
        contents = cx.contents(container)

        def store(name: Hashable) -> None:
            cx.replace(container, {**cx.contents(container), name: value})

        names = [name for name in contents if is_scalar(name)]
        if isinstance(key, Number) and names and not cx.write_out:
            if (container, key) not in cx.keys_found:
                cx.try_remedies(key.remedies)
            cx.ventured = True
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
            cx.try_remedies(frozenset([stored.FLOAT_ROWS]))
        whole = not classes_of(value) <= {float, np.float32, np.float64}
        if whole and row.storage.type.floating and not is_widened(row):
            cx.try_remedies(frozenset([stored.MIXED_ROWS]))
        if exact or row.storage.type.floating:
            scalars.check_widening(cx, value, row.storage.type)
            arrays.assign(cx, subarray(cx, row, list_index(cx, row, key)), value)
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
        remedies_of(key),
    )


def in_range(cx: Context, key: object, length: Int, message: str) -> Int:
    """An index counted from the start. It faults if it is out of range."""
    index = (scalars.integer if scalars.is_wide(length) else scalars.index)(cx, key, "An index")
    if isinstance(index, int) and scalars.is_wide(index) and not scalars.is_wide(length):
        cx.fault(IndexError, message)
    if isinstance(index, int):
        at = scalars.address(cx, "add", index, length) if index < 0 else index
    else:
        at = scalars.address(cx, "add", index, _if_negative(cx, index, length, 0))
    inside = scalars.both(
        cx, inequalities.holds(cx, "le", 0, at), inequalities.holds(cx, "lt", at, length)
    )
    if length == 0:
        cx.fault(IndexError, message)
    scalars.require(cx, inside, IndexError, message)
    return at


def _if_negative(cx: Context, number: Int, yes: Int, no: Int) -> Int:
    negative = inequalities.holds(cx, "lt", number, 0)
    return scalars.to_int(cx, scalars.select(cx, negative, yes, no))


def known_slice(cx: Context, key: Slice) -> slice:
    start, stop, step = (
        None if bound is None else scalars.constant(cx, bound, "A bound of this slice")
        for bound in (key.start, key.stop, key.step)
    )
    if step == 0:
        cx.fault(ValueError, "slice step cannot be zero")
    return slice(start, stop, step)


def slice_of(cx: Context, key: Slice, length: Int) -> tuple[Int, int, Int]:
    """The first index, the step and the count, with Python's clamping."""
    step = known_slice(cx, Slice(None, None, key.step)).step or 1
    low, high = (0, length) if step > 0 else (-1, scalars.address(cx, "sub", length, 1))

    def clamp(bound: object, default: Int) -> Int:
        if bound is None:
            return default
        given = scalars.integer(cx, bound, "A bound of a slice")
        given = given if scalars.is_wide(length) else scalars.clamped(cx, given)
        at = scalars.address(cx, "add", given, _if_negative(cx, given, length, 0))
        return scalars.address(cx, "min", scalars.address(cx, "max", at, low), high)

    start = clamp(key.start, low if step > 0 else high)
    stop = clamp(key.stop, high if step > 0 else low)
    span = scalars.address(cx, "sub", *((stop, start) if step > 0 else (start, stop)))
    if key.start is not None or key.stop is not None:
        span = scalars.address(cx, "max", span, 0)
    if isinstance(span, Number) and step > 0 and (width := _width(cx, key)) is not None:
        span = scalars.address(cx, "min", span, width)  # It changes nothing, but is a bound.
    rounded_up = scalars.address(cx, "add", span, abs(step) - 1)
    return start, step, scalars.address(cx, "floordiv", rounded_up, abs(step))


def _width(cx: Context, key: Slice) -> int | None:
    """The `n` of `[-n:]`, `[i - n : i]` or `[i : i + n]`, if it is a constant."""
    if key.stop is None:
        return -key.start if isinstance(key.start, int) and key.start < 0 else None
    recent = {s.result: s for s in cx.block[-_RECENT:] if isinstance(s, ir.Let)}

    def split(bound: object) -> tuple[object, int]:
        let = recent.get(bound.operand) if isinstance(bound, Number) else None  # type: ignore[arg-type]
        if let and let.op == "to_i64":
            return split(Number(let.args[0]))
        if let and let.op in ("add", "sub") and isinstance(offset := let.args[1], ir.Const):
            base, more = split(Number(let.args[0]))
            return base, more + (offset.value if let.op == "add" else -offset.value)
        return bound.operand if isinstance(bound, Number) else object(), 0

    (one, low), (other, high) = split(key.start), split(key.stop)
    return high - low if one is other and 0 <= high - low <= ir.INT_MAX else None


def subarray(cx: Context, array: Array, key: object) -> Array:
    keys = list(key) if isinstance(key, tuple) else [key]
    missing = len(array.shape) - sum(part is not None and part is not Ellipsis for part in keys)
    ellipses = [place for place, part in enumerate(keys) if part is Ellipsis]
    if missing < 0 or len(ellipses) > 1:
        cx.refuse(f"There are too many indices for {describe(array)}.", "Give one for each axis.")
    place = ellipses[0] if ellipses else len(keys)
    keys[place : place + 1] = [Slice(None, None, None)] * missing

    offset, shape, strides, axis = array.offset, list[Int](), list[Int](), 0
    for part in keys:
        if part is None:
            shape.append(1)
            strides.append(0)
            continue
        length, stride = array.shape[axis], array.strides[axis]
        if isinstance(part, Slice):
            first, step, count = slice_of(cx, part, length)
            shape.append(count)
            strides.append(scalars.address(cx, "mul", stride, step))
        elif not is_scalar(part) or (type_of(part) is BOOL and not array.listed):
            cx.refuse(
                f"Indexing an array with {describe(part)} is not supported.",
                "Use integers, slices, and arrays of integers or booleans.",
            )
        else:
            size = f" with size {length}" if isinstance(length, int) else ""
            first = in_range(cx, part, length, f"index is out of bounds for axis {axis}{size}")
        offset = arrays.position(cx, offset, [first], [stride])
        axis += 1
    return Array(array.storage, offset, tuple(shape), tuple(strides), array.listed, array.writable)
