"""New arrays of an old one's elements, moved, repeated, padded, added to or taken from."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from wgfuse.compiler.library.numpy.shapes import padded_shape
from wgfuse.compiler.library.primitives import (
    as_array,
    at,
    axis_number,
    blank,
    constant,
    expect,
    filled_from,
    flat,
    generate,
    kind,
    resized,
    strong,
    with_axis,
    zero_for,
)
from wgfuse.compiler.library.registry import stands_in


def _gathered(a: Any, axis: int, length: Any, source: Any) -> Any:
    """Along `axis`, element i is element `source(i)` of `a`, which must be in range."""
    return generate(
        resized(a.shape, axis, length), lambda *i: at(a, *resized(i, axis, source(i[axis])))
    )


def _rolled(a: Any, shift: Any, axis: int) -> Any:
    length = a.shape[axis]
    places = operator.index(shift) % np.maximum(length, 1)
    return _gathered(a, axis, length, lambda i: i - places + np.where(i < places, length, 0))


@stands_in(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        rolled = _rolled(flat(a), np.sum(shift) if np.ndim(shift) else shift, 0)
        return rolled if np.ndim(a) == 1 else rolled.reshape(np.shape(a))
    result, axes = as_array(a), tuple(axis) if np.ndim(axis) else (axis,)
    shifts = tuple(shift) if np.ndim(shift) else (shift,) * len(axes)
    expect(len(shifts) == len(axes), "`np.roll` needs one shift, or one for each axis.")
    for places, along in zip(shifts, axes):  # noqa: B905
        result = _rolled(result, places, axis_number(along, result.ndim))
    return result


@stands_in(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    counts = tuple(reps) if np.ndim(reps) else (reps,)
    a = padded_shape(A, len(counts))
    counts = (1,) * (a.ndim - len(counts)) + counts
    axes = tuple(range(a.ndim))
    return generate(
        tuple([a.shape[k] * counts[k] for k in axes]),
        lambda *i: at(a, *[i[k] if counts[k] == 1 else i[k] % a.shape[k] for k in axes]),
    )


@stands_in(np.repeat, method="repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    data, along = with_axis(a, axis)
    if np.ndim(repeats) == 0 or len(repeats) == 1:
        times = constant(repeats[0] if np.ndim(repeats) else repeats, "The number of repeats")
        return _gathered(data, along, data.shape[along] * times, lambda i: i // max(times, 1))
    counts = [constant(times, "The number of repeats") for times in repeats]
    expect(len(counts) == data.shape[along], "There must be one count for each element.")
    expect(min(counts) >= 0, "The number of repeats cannot be negative.")
    ends = np.cumsum(counts)
    return _gathered(data, along, sum(counts), lambda i: np.searchsorted(ends, i, "right"))


def _place(index: Any, length: Any, slack: int) -> Any:
    place = operator.index(index)
    if (place < -length) | (place >= length + slack):
        raise IndexError("index is out of bounds")
    return np.where(place < 0, place + length, place)


@stands_in(np.take, method="take")
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    data, along = with_axis(a, axis)
    chosen, length = as_array(indices), data.shape[along]
    expect(kind(chosen) != "f", "Indices must be integers.", "Use `.astype(int)`.")
    end = along + chosen.ndim

    def element(*i: int) -> Any:
        return at(data, *i[:along], _place(at(chosen, *i[along:end]), length, 0), *i[end:])

    shape = (*data.shape[:along], *chosen.shape, *data.shape[along + 1 :])
    return generate(shape, element) if shape else element()


@stands_in(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    expect(np.isscalar(obj), "`np.delete` takes one index in a kernel.", "Join slices instead.")
    data, along = with_axis(arr, axis)
    place = _place(obj, data.shape[along], 0)
    return _gathered(data, along, data.shape[along] - 1, lambda i: i + int(i >= place))


@stands_in(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    expect(np.isscalar(obj), "`np.insert` takes one index in a kernel.", "Join slices instead.")
    data, along = with_axis(arr, axis)
    place = _place(obj, data.shape[along], 1)
    new = padded_shape(np.asarray(values, zero_for(data).dtype), data.ndim)
    expect(new.ndim == data.ndim, "The values, {}, do not fit {}.", "", new, data)
    result = blank(resized(data.shape, along, data.shape[along] + len(new)), data)
    target, source = np.moveaxis(result, along, 0), np.moveaxis(data, along, 0)
    for i in range(len(source)):
        target[i + np.where(i < place, 0, len(new))] = source[i]
    for i in range(len(new)):
        target[place + i] = new[i]
    return filled_from(result, data)


def _for_each_side(given: Any, axis: int) -> Any:
    """What one of `np.pad`'s arguments says for the two ends of an axis."""
    if np.ndim(given) == 0:
        return given, given
    pair = given[axis if len(given) > 1 else 0] if np.ndim(given) == 2 else given
    expect(1 <= len(pair) <= 2, "`np.pad` takes a number, a pair, or a pair for each axis.")
    return pair[0], pair[-1]


def _padded(a: Any, axis: int, widths: Any, mode: str, values: Any) -> Any:
    before, after, n = operator.index(widths[0]), operator.index(widths[1]), a.shape[axis]
    if (before < 0) | (after < 0):
        raise ValueError("index can't contain negative values")
    if mode != "constant" and n == 0:
        raise ValueError("can't extend an empty axis")

    def source(i: int) -> Any:
        if mode == "edge":
            return np.clip(i - before, 0, n - 1)
        if mode == "wrap":
            return (i - before) % n
        period = 2 * n if mode == "symmetric" else np.maximum(2 * n - 2, 1)
        phase = (i - before) % period
        return np.where(phase < n, phase, period - phase - int(mode == "symmetric"))

    if mode != "constant":
        return _gathered(a, axis, before + n + after, source)
    result = blank(resized(a.shape, axis, before + n + after), a)
    target, inner = np.swapaxes(result, 0, axis), np.swapaxes(a, 0, axis)
    target[:before], target[before + n :] = strong(values[0]), strong(values[1])
    for i in range(n):
        target[before + i] = inner[i]
    return filled_from(result, a)


@stands_in(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    expect(
        mode in ("constant", "edge", "wrap", "reflect", "symmetric"),
        "This mode of `np.pad` is not supported.",
        'Use "constant", "edge", "wrap", "reflect" or "symmetric".',
    )
    result = as_array(array)
    for axis in tuple(range(result.ndim)):
        widths, values = _for_each_side(pad_width, axis), _for_each_side(constant_values, axis)
        result = _padded(result, axis, widths, mode, values)
    return result
