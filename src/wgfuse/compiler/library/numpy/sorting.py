"""Sorting, and the statistics of order. As in NumPy, NaNs come last."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.library.numpy.moments import count_numbers
from wgfuse.compiler.library.numpy.reductions import reduce
from wgfuse.compiler.library.primitives import (
    as_array,
    at,
    at_most,
    blank,
    each,
    expect,
    filled_from,
    flag,
    flat,
    halvings,
    lanes,
    whole_part,
    with_axis,
)
from wgfuse.compiler.library.registry import stands_in

_NETWORK = 8  # Up to so many elements are sorted with no index that depends on the data.
_KINDS = None, "quicksort", "mergesort", "heapsort", "stable"


def precedes(a: Any, b: Any) -> Any:
    return (a < b) | (np.isnan(b) & ~np.isnan(a))


def _by_network(a: Any, before: Any) -> None:
    """Odd-even transposition, which a GPU does in registers."""
    for stage in range(len(a)):
        for i in range(len(a) - 1):
            if (i + stage) & 1 == 0:
                left, right = at(a, i), at(a, i + 1)
                swap = before(right, left)
                a[i], a[i + 1] = np.where(swap, right, left), np.where(swap, left, right)


def _by_heap(a: Any, before: Any) -> None:
    """Heapsort: n log n at worst, with no stack. One loop builds the heap and then empties it."""
    parents = len(a) // 2
    for step in range(1, parents + len(a)):
        hole, end = max(parents - step, 0), len(a) - max(step - parents, 0)
        if step <= parents:
            item = at(a, hole)
        else:
            item, a[end] = at(a, end), at(a, 0)
        for _ in range(halvings(len(a))):
            if hole >= end >> 1:
                break
            child = 2 * hole + 1
            other = np.minimum(child + 1, end - 1)
            child = int(np.where(before(at(a, child), at(a, other)), other, child))
            if not before(item, at(a, child)):
                break
            a[hole], hole = at(a, child), child
        a[hole] = item


def _order(a: Any, before: Any) -> None:
    if at_most(len(a), _NETWORK):
        _by_network(a, before)
    else:
        _by_heap(a, before)


def sorted_copy(a: Any, axis: Any) -> Any:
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
    return filled_from(sorted_copy(data, along), data)


@stands_in(np.argsort, method="argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Sorts stably, whatever `kind` asks for."""

    def run(keys: Any, order: Any) -> None:
        def before(i: int, j: int) -> Any:
            x, y = at(keys, i), at(keys, j)
            return precedes(x, y) | (~precedes(y, x) & (i < j))

        for i in range(len(order)):
            order[i] = i
        _order(order, before)

    expect(kind in _KINDS, "This kind of sort is not one of NumPy's.")
    data, along = with_axis(a, axis)
    result = blank(data.shape, 0)
    lanes(run, along, data, result)
    return result


def _median_of(part: Any, skip_nans: bool) -> Any:
    ordered = sorted_copy(flat(part), 0)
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
        return reduce(
            lambda part: _quantile_of(sorted_copy(flat(part), 0), q, scale, skip), a, axis, keepdims
        )
    levels = as_array(q)
    expect(levels.ndim == 1, "`q` must be a number or a vector, not {}.", "", levels)
    if axis is None and not flag(keepdims, "keepdims"):
        ordered = sorted_copy(flat(a), 0)
        return each(lambda level: _quantile_of(ordered, level, scale, skip), levels)
    data = as_array(a)
    result = blank((len(levels), *np.shape(reduce(lambda part: 0, data, axis, keepdims))), 0.0)
    for i, level in enumerate(levels):
        result[i] = _quantiles(data, level, axis, method, keepdims, scale, skip)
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
