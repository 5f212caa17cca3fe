"""Sorting, and the statistics of order. As in NumPy, NaNs come last."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import key_of
from wgfuse.compiler.library.numpy.moments import count_numbers
from wgfuse.compiler.library.numpy.reductions import reduce
from wgfuse.compiler.library.primitives import (
    as_array,
    at,
    at_most,
    bit_length,
    blank,
    each,
    expect,
    filled_from,
    flag,
    flat,
    has_teams,
    is_known,
    lanes,
    primitive,
    put,
    side_by_side,
    whole_part,
    with_axis,
)
from wgfuse.compiler.library.registry import stands_in

_NETWORK = 8  # Up to so many elements are sorted with no index that depends on the data.
_KINDS = None, "quicksort", "mergesort", "heapsort", "stable"


def precedes(a: Any, b: Any) -> Any:
    return ~((b <= a) | np.isnan(a))


def _by_network(a: Any, before: Any) -> None:
    """Odd-even transposition, which a GPU does in registers."""
    for stage in range(len(a)):
        for i in range(len(a) - 1):
            if (i + stage) & 1 == 0:
                left, right = at(a, i), at(a, i + 1)
                swap = before(right, left)
                a[i], a[i + 1] = np.where(swap, right, left), np.where(swap, left, right)


def _tile_for(length: Any) -> int:
    """The elements that one thread takes at a time.

    The tiles come to just under a power of two, as teams do. An odd length puts neighbouring
    threads on different banks of their workgroup's memory.
    """
    if not is_known(length):
        return 7
    fewest = _levels(length, 9)
    return 5 if _levels(length, 5) == fewest else 7 if _levels(length, 7) == fewest else 9


def _levels(length: Any, tile: int) -> Any:
    """The rounds of merging that make one run of all the tiles."""
    return bit_length(max(length - 1, 0) // tile)


def _sort_tile(source: Any, target: Any, first: Any, tile: int, before: Any) -> None:
    """Odd-even transposition again, written out so that it needs no array."""
    last = np.int32(len(source) - 1)
    items = [at(source, np.minimum(first + i, last)) for i in tuple(range(tile))]
    for stage in tuple(range(tile)):
        for i in tuple(range(stage % 2, tile - 1, 2)):
            left, right = items[i], items[i + 1]
            swap = before(right, left) & (first + i < last)
            items[i], items[i + 1] = np.where(swap, right, left), np.where(swap, left, right)
    for i in tuple(range(tile)):
        if first + i <= last:
            put(target, first + i, items[i])


def _taken_from_left(source: Any, ends: Any, done: Any, steps: Any, before: Any) -> Any:
    """How many of the first `done` items of a merge come from its left run."""
    start, middle, end = ends
    low = np.maximum(done - (end - middle), 0)
    choices = np.minimum(done, middle - start) - low
    for step in range(steps):
        size = choices >> np.int32(step)
        if size > 0:
            probe = low + (size >> 1)
            late = before(at(source, middle + done - 1 - probe), at(source, start + probe))
            low = np.where(late, low, low + size - (size >> 1))
    return low


def _merge_runs(source: Any, target: Any, tile: int, level: Any, before: Any) -> None:
    """Merges each pair of runs of `tile << level` items.

    In a team, each thread makes one tile of the result, and bisects to find where that starts. See
    Green, McColl and Bader, "GPU Merge Path" (2012).
    """
    length, width = np.int32(len(source)), np.int32(tile) << level

    def merge(part: Any) -> None:
        start = (part >> (level + 1) if has_teams() else part) * 2 * width
        middle, end = np.minimum(start + width, length), np.minimum(start + 2 * width, length)
        first, count, i, j = start, end - start, start, middle
        if has_teams():
            first, steps = part * tile, level + bit_length(tile)
            taken = _taken_from_left(source, (start, middle, end), first - start, steps, before)
            count, i, j = (
                np.minimum(end - first, tile),
                start + taken,
                middle + first - start - taken,
            )
        left, right = at(source, np.minimum(i, end - 1)), at(source, np.minimum(j, end - 1))
        for place in range(count):
            overtakes = (j < end) & ((i >= middle) | before(right, left))
            put(target, first + np.int32(place), np.where(overtakes, right, left))
            i, j = np.where(overtakes, i, i + 1), np.where(overtakes, j + 1, j)
            fresh = at(source, np.minimum(np.where(overtakes, j, i), end - 1))
            left, right = np.where(overtakes, left, fresh), np.where(overtakes, fresh, right)

    tiles = (len(source) + tile - 1) // tile
    side_by_side((tiles if has_teams() else (np.int32(tiles - 1) >> (level + 1)) + 1,), merge)


def _by_merging(a: Any, before: Any) -> None:
    """A stable merge sort from the bottom up, to and fro between `a` and a spare array."""
    tile, spare = _tile_for(len(a)), blank(a.shape, a)
    levels = _levels(len(a), tile)
    if not is_known(levels):
        levels += levels & 1  # To merge a run with nothing is to copy it.
    odd = levels % 2 if is_known(levels) else 0
    tiles = (len(a) + tile - 1) // tile
    side_by_side((tiles,), lambda t: _sort_tile(a, spare if odd else a, t * tile, tile, before))
    for pair in range((levels + 1) >> 1):
        level = 2 * np.int32(pair) - odd
        if not odd or level >= 0:
            _merge_runs(a, spare, tile, level, before)
        _merge_runs(spare, a, tile, level + 1, before)


def _order(a: Any, before: Any) -> None:
    if at_most(len(a), _NETWORK):
        _by_network(a, before)
    else:
        _by_merging(a, before)


def _sorted_copy(a: Any, axis: Any) -> Any:
    result = blank(a.shape, a)
    result[...] = a
    _sort_in_place(result, axis)
    return result


@stands_in(np.ndarray.sort, method="sort")
def _sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    expect(kind in _KINDS, "This kind of sort is not one of NumPy's.")
    lanes(lambda lane: _order(lane, precedes), axis, as_array(a))


@stands_in(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    expect(kind in _KINDS, "This kind of sort is not one of NumPy's.")
    data, along = with_axis(a, axis)
    return filled_from(_sorted_copy(data, along), data)


def _rank(keys: Any, order: Any, falling: Any = False) -> None:
    def before(i: int, j: int) -> Any:
        return precedes(at(keys, j if falling else i), at(keys, i if falling else j))

    for i in range(len(order)):
        put(order, i, i)
    _order(order, before)


def stable_order(keys: Any, falling: Any) -> Any:
    """The indices that sort a vector. Equal keys keep their order, even if the rest are to fall."""
    order = blank(keys.shape, 0)
    _rank(keys, order, falling)
    return order


@stands_in(np.argsort, method="argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Sorts stably, whatever `kind` asks for."""
    expect(kind in _KINDS, "This kind of sort is not one of NumPy's.")
    data, along = with_axis(a, axis)
    result = blank(data.shape, 0)
    lanes(_rank, along, data, result)
    return result


@primitive
def _in_order(cx: Context, a: object) -> object:
    """All the elements, sorted, for reading. A median and a percentile thus share one sort."""
    data = as_array(cx, a)
    key = "sorted", key_of(data)
    cx.note_read(data.storage)
    if found := cx.recall(key):
        return found[1]
    result = cx.call(_sorted_copy, [flat(cx, data), 0], {})
    cx.remember(key, (data, result), [data])  # The key holds only while `data` is kept alive.
    return result


def _median_of(part: Any, skip_nans: bool) -> Any:
    ordered = _in_order(part)
    count = count_numbers(ordered) if skip_nans else len(ordered)
    if count == 0 or np.isnan(ordered[count - 1]):
        return math.nan
    low, high = float(ordered[(count - 1) // 2]), float(ordered[count // 2])
    return np.where(count % 2 == 1, low, 0.5 * low + 0.5 * high)


@stands_in(np.median)
def _median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(lambda part: _median_of(part, False), a, axis, keepdims)


@stands_in(np.nanmedian)
def _nanmedian(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(lambda part: _median_of(part, True), a, axis, keepdims)


def _quantile_of(ordered: Any, q: Any, scale: int, skip_nans: bool) -> Any:
    if not 0 <= q <= scale:
        if scale == 1:
            raise ValueError("Quantiles must be in the range [0, 1]")
        raise ValueError("Percentiles must be in the range [0, 100]")
    count = count_numbers(ordered) if skip_nans else len(ordered)
    if (skip_nans and count == 0) or np.isnan(ordered[count - 1]):
        return math.nan
    place = float(q) * (count - 1) / scale
    below = np.minimum(whole_part(place), count - 1)
    low, high = float(ordered[below]), float(ordered[np.minimum(below + 1, count - 1)])
    share, gap = place - below, high - low
    return np.where(share < 0.5, low + gap * share, high - gap * (1 - share))


def _quantiles(
    a: Any, q: Any, axis: Any, method: Any, keepdims: Any, scale: int, skip: bool
) -> Any:
    expect(method == "linear", 'Only `method="linear"` is supported.', "Sort, and index.")
    if np.ndim(q) == 0:
        return reduce(lambda part: _quantile_of(_in_order(part), q, scale, skip), a, axis, keepdims)
    levels = as_array(q)
    expect(levels.ndim == 1, "`q` must be a number or a vector, not {}.", "", levels)
    if axis is None and not flag(keepdims, "keepdims"):
        ordered = _in_order(a)
        return each(lambda level: _quantile_of(ordered, level, scale, skip), levels)
    data = as_array(a)
    result = blank((len(levels), *np.shape(reduce(lambda part: 0, data, axis, keepdims))), 0.0)
    once = axis is not None and np.ndim(axis) == 0  # One sort then serves all the levels.
    source = _sorted_copy(data, axis) if once else data

    def at_level(level: Any) -> Any:
        return lambda part: _quantile_of(part if once else _in_order(part), level, scale, skip)

    for i, level in enumerate(levels):
        result[i] = reduce(at_level(level), source, axis, keepdims)
    return result


def _define_quantile(original: object, scale: int, skip_nans: bool) -> None:
    @stands_in(original)
    def stand_in(
        a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False
    ) -> Any:
        return _quantiles(a, q, axis, method, keepdims, scale, skip_nans)


_define_quantile(np.quantile, 1, skip_nans=False)
_define_quantile(np.percentile, 100, skip_nans=False)
_define_quantile(np.nanquantile, 1, skip_nans=True)
_define_quantile(np.nanpercentile, 100, skip_nans=True)
