"""NumPy's advanced indexing: by arrays of integers, and by masks."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from wgfuse.compiler.dtypes import BOOL, INT64
from wgfuse.compiler.frontend.flow import control
from wgfuse.compiler.frontend.memory import arrays, subscripts
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.operations import coercion, folds
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Int,
    Number,
    Range,
    Record,
    Scalar,
    Slice,
    is_list,
    is_scalar,
)
from wgfuse.compiler.frontend.wording import shape_text

Indices = tuple[Int, ...]

_ALL = Slice(None, None, None)


def _is_array(part: object) -> bool:
    return isinstance(part, Array | Range | Record | tuple) or is_list(part)


def is_advanced(key: object) -> bool:
    return any(map(_is_array, key if isinstance(key, tuple) else (key,)))


def nonzero(cx: Context, mask: Array) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are true."""
    size = arrays.size(cx, mask.shape)
    found = [arrays.new(cx, INT64, [size]) for _ in mask.shape]

    def step(at: Indices, count: Number) -> list[Scalar]:
        def note() -> None:
            for indices, index in zip(found, at, strict=True):
                arrays.put(cx, indices, [count], index)

        holds = scalars.truth(cx, arrays.load(cx, mask, at))
        # One thread is quicker with no branch, as the next index overwrites one that is false.
        control.branch(cx, holds if cx.teams else True, note, lambda: None)
        return [scalars.address(cx, "add", count, scalars.to_int(cx, holds))]

    (count,) = folds.fold(cx, mask.shape, [0], step, disjoint=cx.teams)
    length = scalars.address(cx, "max", scalars.to_int(cx, count), 0)  # The bounds spare checks.
    length = scalars.address(cx, "min", length, size)
    return tuple(arrays.view(indices, [length], [1]) for indices in found)


def _places_of(cx: Context, mask: Array) -> tuple[Array, ...]:
    """A mask is often used several times over, as in `z[m] = z[m] ** 2 + c[m]`."""
    found: tuple[Array, ...] | None = cx.recall((nonzero, mask))
    if found is None or mask.storage in cx.state.aliasing.stale:
        cx.remember((nonzero, mask), found := nonzero(cx, mask), [mask])
    return found


def _selection(
    cx: Context, array: Array, key: object
) -> tuple[Indices, Callable[[Indices], Array]]:
    """The shape of what a key selects, and the place of each element of that."""
    given = key if isinstance(key, tuple) else (key,)
    parts = [coercion.as_array(cx, part) if _is_array(part) else part for part in given]
    taken = sum(_axes_taken(part) for part in parts)
    basic: list[object] = []
    chosen: dict[int, Scalar | Array] = {}  # By axis of the view that the basic parts give.
    masks: list[tuple[int, Array]] = []
    inside: set[int] = set()  # The axes whose indices come from a mask, and so need no check.
    for part in parts:
        if part is Ellipsis:
            basic += [_ALL] * (len(array.shape) - taken)
        elif isinstance(part, Array) and arrays.is_mask(cx, part):
            masks.append((len(basic), part))
            chosen |= dict(enumerate(_places_of(cx, part), len(basic)))
            inside.update(range(len(basic), len(basic) + len(part.shape)))
            basic += [_ALL] * len(part.shape)
        elif isinstance(part, Array) or is_scalar(part):
            chosen[len(basic)] = part
            basic.append(_ALL)
        else:
            basic.append(part)
    view = subscripts.subarray(cx, array, tuple(basic))
    for axis, mask in masks:
        _check_mask(cx, mask, view.shape[axis:])
    common = arrays.broadcast_shapes(cx, *map(arrays.shape_of, chosen.values()))
    others = [axis for axis in range(len(view.shape)) if axis not in chosen]
    advanced = [i for i, part in enumerate(parts) if isinstance(part, Array) or is_scalar(part)]
    together = advanced[-1] - advanced[0] < len(advanced)
    first = min(chosen) if together else 0  # Where NumPy puts the axes of the indices.
    shape = [view.shape[axis] for axis in others]
    shape[first:first] = common

    def place(at: Indices) -> Array:
        inner, rest = at[first : first + len(common)], at[:first] + at[first + len(common) :]
        indices = dict(zip(others, rest, strict=True))
        for axis, part in chosen.items():
            index = arrays.element(cx, part, inner, common)
            if axis in inside:
                indices[axis] = scalars.index(cx, index, "An index")
            else:
                length = view.shape[axis]
                indices[axis] = subscripts.in_range(cx, index, length, "index is out of bounds")
        ordered = [indices[axis] for axis in range(len(view.shape))]
        offset = arrays.position(cx, view.offset, ordered, view.strides)
        return dataclasses.replace(view, offset=offset, shape=(), strides=())

    return tuple(shape), place


def _axes_taken(part: object) -> int:
    if isinstance(part, Array) and part.storage.type is BOOL:
        return len(part.shape)
    return int(part is not None and part is not Ellipsis)


def _check_mask(cx: Context, mask: Array, shape: Indices) -> None:
    for own, wanted in zip(mask.shape, shape, strict=False):
        sizes = arrays.settled(cx, own), arrays.settled(cx, wanted)
        equal = own is wanted or inequalities.holds(cx, "eq", *sizes)
        if equal is False:
            cx.refuse(
                f"A mask of shape {shape_text(mask.shape)} does not fit axes of "
                f"{shape_text(shape[: len(mask.shape)])}.",
                "Make the mask from an array of the same shape.",
            )
        scalars.require(cx, equal, IndexError, "the mask does not match the indexed array")


def gather(cx: Context, array: Array, key: object) -> Scalar | Array:
    shape, place = _selection(cx, array, key)
    if not shape:
        return arrays.load(cx, place(()), ())
    result = arrays.generate(cx, shape, lambda at: arrays.load(cx, place(at), ()))
    if isinstance(key, Array) and arrays.is_mask(cx, key):
        cx.remember(result, (array, key), [result, array, key])
    return result


def selected_from(cx: Context, value: object) -> tuple[Array, Array] | None:
    """The `array` and the `mask` of a value that is `array[mask]`, if none of them has changed."""
    if not isinstance(value, Array) or not (source := cx.recall(value)):
        return None
    # One that is stale may have been changed under another name.
    return None if any(it.storage in cx.state.aliasing.stale for it in (value, *source)) else source


def scatter(cx: Context, array: Array, key: object, value: object) -> None:
    def unshared(part: object) -> object:
        overlaps = isinstance(part, Array) and part.storage is array.storage
        return arrays.copy(cx, part) if overlaps and isinstance(part, Array) else part

    arrays.check_writable(cx, array)
    parts = tuple(map(unshared, key if isinstance(key, tuple) else (key,)))
    match parts, coercion.numeric(cx, value):
        case (Array() as mask,), number if is_scalar(number) and _covers(cx, mask, array):
            _fill_where(cx, array, mask, number)
        case _, given:
            shape, place = _selection(cx, array, parts)
            source = arrays.fitted(cx, given, shape, array.storage)

            def assign(at: Indices) -> None:
                arrays.fill(cx, place(at), arrays.element(cx, source, at, shape))

            # Indices may repeat, and the last then wins. Those of a mask cannot.
            distinct = all(arrays.is_mask(cx, part) for part in parts if _is_array(part))
            arrays.each(cx, shape, assign, disjoint=distinct)
    cx.note_write(array.storage)


def _covers(cx: Context, mask: Array, array: Array) -> bool:
    return arrays.is_mask(cx, mask) and 0 < len(mask.shape) <= len(array.shape)


def _fill_where(cx: Context, array: Array, mask: Array, value: Scalar) -> None:
    _check_mask(cx, mask, array.shape)
    value = scalars.cast(cx, value, array.storage.type)

    def assign(at: Indices) -> None:
        holds = scalars.truth(cx, arrays.load(cx, mask, at[: len(mask.shape)]))
        arrays.put(cx, array, at, scalars.select(cx, holds, value, arrays.load(cx, array, at)))

    arrays.each(cx, array.shape, assign)
