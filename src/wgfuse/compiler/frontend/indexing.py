"""`x[i]` and `x[i] = v`, for arrays, tuples, lists, ranges and dicts."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from enum import Enum

import numpy as np

from wgfuse.compiler.frontend import arrays, scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Int,
    Number,
    Range,
    Ref,
    Scalar,
    Slice,
    describe,
    is_numpy,
    is_scalar,
    is_sequence,
    remedies_of,
    type_of,
)
from wgfuse.compiler.ir import nodes as ir

MAX_CHOICES = 64  # A run-time index into a list compares itself with every position.


def items_of(cx: Context, sequence: object) -> tuple[object, ...]:
    """The items of a tuple or a list."""
    return tuple(cx.contents(sequence).values()) if isinstance(sequence, Ref) else sequence  # type: ignore[return-value]


def new_list(cx: Context, items: Sequence[object]) -> Ref:
    return cx.new(list, dict(enumerate(items)))


def as_table(cx: Context, items: Sequence[object]) -> Array | None:
    """Known numbers of one kind, as a constant array that a loop can index."""
    kinds = set(map(type, items))
    if kinds not in ({int}, {float}, {bool}, {np.float64}, {np.int64}):
        return None
    table = cx.host.table(np.array(items))
    if not isinstance(table, Array):
        return None
    return Array(table.storage, table.offset, table.shape, table.strides, not is_numpy(items[0]))


def get_item(cx: Context, container: object, key: object) -> object:
    if isinstance(container, Array):
        found = _subarray(cx, container, key)
        whole = any(part is Ellipsis for part in (key if isinstance(key, tuple) else (key,)))
        return found if whole else arrays.item(cx, container, found)
    if isinstance(container, Ref) and container.cls is dict:
        contents, name = cx.contents(container), dict_key(cx, key)
        if name not in contents:
            cx.fault(KeyError, repr(name))
        return contents[name]
    if isinstance(container, Range) and not isinstance(key, Slice):
        at = in_range(cx, key, container.length, "range object index out of range")
        return arrays.position(cx, container.start, [at], [container.step])
    if not is_sequence(container):
        cx.refuse(f"A kernel cannot index {describe(container)}.")
    items, noun = items_of(cx, container), "list" if isinstance(container, Ref) else "tuple"
    if isinstance(key, Slice):
        part = items[_known_slice(cx, key)]
        return new_list(cx, part) if noun == "list" else part
    at = in_range(cx, key, len(items), f"{noun} index out of range")
    if isinstance(at, int):
        return items[at]
    if len(items) > 4 and (table := as_table(cx, items)):
        return arrays.load(cx, table, [at])
    choices = _choices(cx, items, noun, at)
    chosen = choices[-1]
    for position, choice in enumerate(choices[:-1]):
        chosen = scalars.select(cx, _is_at(cx, at, position), choice, chosen)
    return chosen


def set_item(cx: Context, container: object, key: object, value: object) -> None:
    if isinstance(container, Array):
        arrays.assign(cx, _subarray(cx, container, key), value)
    elif isinstance(container, Ref) and container.cls is dict:
        cx.replace(container, {**cx.contents(container), dict_key(cx, key): value})
    elif isinstance(container, Ref) and container.cls is list:
        items = list(items_of(cx, container))
        if isinstance(key, Slice):
            cx.refuse("Assigning to a slice of a list is not supported.", "Use a NumPy array.")
        at = in_range(cx, key, len(items), "list assignment index out of range")
        if isinstance(at, int):
            items[at] = value
        else:
            *olds, new = _choices(cx, [*items, value], "list", at)
            items = [scalars.select(cx, _is_at(cx, at, i), new, old) for i, old in enumerate(olds)]
        cx.replace(container, dict(enumerate(items)))
    else:
        cx.refuse(f"The items of {describe(container)} cannot be assigned to.")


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
    index = scalars.index(cx, key, "An index")
    if isinstance(index, int) and not ir.INT_MIN < index < ir.INT_MAX:
        cx.fault(IndexError, message)
    if isinstance(index, int):
        at = scalars.address(cx, "add", index, length) if index < 0 else index
    else:
        at = scalars.address(cx, "add", index, _if_negative(cx, index, length, 0))
    inside = scalars.bitwise(
        cx, "and", scalars.compare(cx, "le", 0, at), scalars.compare(cx, "lt", at, length)
    )
    if length == 0:
        cx.fault(IndexError, message)
    scalars.require(cx, scalars.truth(cx, inside), IndexError, message)
    return at


def _if_negative(cx: Context, number: Int, yes: Int, no: Int) -> Int:
    negative = scalars.truth(cx, scalars.compare(cx, "lt", number, 0))
    return scalars.to_int(cx, scalars.select(cx, negative, yes, no))


def _is_at(cx: Context, index: Number, position: int) -> bool | Number:
    return scalars.truth(cx, scalars.compare(cx, "eq", index, position))


def _choices(cx: Context, items: Sequence[object], noun: str, index: Number) -> list[Scalar]:
    numbers = [item for item in items if is_scalar(item)]
    types = set(map(type_of, numbers))
    if (
        len(numbers) < len(items)
        or len(items) > MAX_CHOICES
        or (ir.U32 in types and len(types) > 1)
    ):
        cx.refuse(
            f"An index that is only known at run time can pick from a {noun} of up to "
            f"{MAX_CHOICES} numbers, and this {noun} is not one.",
            "Use a NumPy array, or an `if` for each case.",
            index.remedies,
        )
    return numbers


def _known_slice(cx: Context, key: Slice) -> slice:
    start, stop, step = (
        None if bound is None else scalars.constant(cx, bound, "A bound of this slice")
        for bound in (key.start, key.stop, key.step)
    )
    if step == 0:
        cx.fault(ValueError, "slice step cannot be zero")
    return slice(start, stop, step)


def _slice(cx: Context, key: Slice, length: Int) -> tuple[Int, int, Int]:
    """The first index, the step and the count, with Python's clamping."""
    step = _known_slice(cx, Slice(None, None, key.step)).step or 1
    low, high = (0, length) if step > 0 else (-1, scalars.address(cx, "sub", length, 1))

    def clamp(bound: object, default: Int) -> Int:
        if bound is None:
            return default
        given = scalars.index(cx, bound, "A bound of a slice")
        if isinstance(given, int):
            given = max(ir.INT_MIN, min(given, ir.INT_MAX))
        at = scalars.address(cx, "add", given, _if_negative(cx, given, length, 0))
        return scalars.address(cx, "min", scalars.address(cx, "max", at, low), high)

    start = clamp(key.start, low if step > 0 else high)
    stop = clamp(key.stop, high if step > 0 else low)
    span = scalars.address(cx, "sub", *((stop, start) if step > 0 else (start, stop)))
    if key.start is not None or key.stop is not None:
        span = scalars.address(cx, "max", span, 0)
    rounded_up = scalars.address(cx, "add", span, abs(step) - 1)
    return start, step, scalars.address(cx, "floordiv", rounded_up, abs(step))


def _subarray(cx: Context, array: Array, key: object) -> Array:
    keys = list(key) if isinstance(key, tuple) else [key]
    missing = len(array.shape) - sum(part is not None and part is not Ellipsis for part in keys)
    ellipses = [place for place, part in enumerate(keys) if part is Ellipsis]
    if missing < 0 or len(ellipses) > 1:
        cx.refuse(f"There are too many indices for {describe(array)}.")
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
            first, step, count = _slice(cx, part, length)
            shape.append(count)
            strides.append(scalars.address(cx, "mul", stride, step))
        elif not is_scalar(part) or (type_of(part) is ir.BOOL and not array.listed):
            cx.refuse(
                f"Indexing an array with {describe(part)} is not supported.",
                "Use integers and slices. In place of a mask, use `np.where` or a loop.",
            )
        else:
            size = f" with size {length}" if isinstance(length, int) else ""
            first = in_range(cx, part, length, f"index is out of bounds for axis {axis}{size}")
        offset = arrays.position(cx, offset, [first], [stride])
        axis += 1
    return Array(array.storage, offset, tuple(shape), tuple(strides), array.listed)
