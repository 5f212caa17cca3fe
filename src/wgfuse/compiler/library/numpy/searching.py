"""Look-ups in a sorted table, and counting into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.operations import coercion, gathering
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Number, Scalar, type_of
from wgfuse.compiler.library.numpy.reductions import total
from wgfuse.compiler.library.numpy.sorting import precedes
from wgfuse.compiler.library.primitives import (
    as_table,
    at,
    at_most,
    bit_length,
    cast_like,
    each,
    expect,
    flat,
    has_teams,
    is_known,
    kind,
    primitive,
    promoted_zero,
    put,
    strong,
    zero_for,
)
from wgfuse.compiler.library.registry import handles, stands_in
from wgfuse.core.errors import Unsupported
from wgfuse.core.precision import all_floats_are_single

_SCAN = 8  # Up to so many entries, looking at them all is quicker than bisecting.


def _count_leading(table: Any, holds: Any) -> Any:
    """How many entries satisfy `holds`, given that those come first."""
    if at_most(len(table), _SCAN):
        return total(holds, table)
    low: Any = np.int32(0)
    length = np.int32(len(table))
    steps: Any = range(bit_length(length))
    if has_teams() and is_known(length):  # Written out, its indices are seen to need no clamps.
        steps = tuple(steps)
    for step in steps:
        size = length >> np.int32(step)
        low = np.where(holds(at(table, low + (size >> 1))), low + size - (size >> 1), low)
    return np.int64(np.minimum(np.maximum(low, 0), length))  # The bounds spare later checks.


def _vector(values: Any) -> Any:
    table = as_table(values)
    expect(table.ndim == 1, "A table to search must be a vector, not {}.", "", table)
    return table


@primitive
def _known_to_fall(cx: Context, table: Array) -> bool | None:
    """Whether an entry of a constant table is below the one before it. None for other tables."""
    known, layout = table.storage.known, (table.offset, *table.shape, *table.strides)
    if known is None or not scalars.known(*layout):
        return None
    offset, length, stride = arrays.ints(layout)
    entries = known[1][offset - known[0] + stride * np.arange(length)]
    return bool(np.any(entries[1:] < entries[:-1]))


def _check_order(table: Any, keys: Any) -> None:
    """What NumPy finds in an unsorted table depends on its version, and on the keys before.

    To read all of a long table would cost far more than the search, so there it takes a sample.
    """
    falls = _known_to_fall(table)
    if falls is None and not all_floats_are_single():
        stride = max(len(table) // _SCAN // max(np.size(keys), 1), 1)
        for i in range(stride, len(table), stride):  # A team need not wait to pool its findings.
            _refuse_if(at(table, i - stride) > at(table, i))
    _refuse_if(falls)


def _refuse_if(falls: Any) -> None:
    if falls:
        raise Unsupported("this table is not in increasing order. Sort it, or reverse it")


def _place_in(table: Any, x: Any, side: str) -> Any:
    """NaNs come last. Only the key is tested for one, which keeps each step of the search short."""
    if side == "right":
        return np.where(np.isnan(x), len(table), _count_leading(table, lambda entry: entry <= x))
    if kind(x) != "f":
        return _count_leading(table, lambda entry: entry < x)
    # Nothing is at or below a NaN.
    ceiling = np.where(np.isnan(x), np.inf, cast_like(np.float64(np.nan), x))
    return _count_leading(table, lambda entry: (entry < x) | (entry <= ceiling))


@stands_in(np.searchsorted, method="searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    expect(side in ("left", "right"), '`side` must be "left" or "right".')
    table, keys = _vector(a), strong(v)
    _check_order(table, keys)
    return each(lambda x: _place_in(table, x, side), keys)


@stands_in(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges = _vector(bins)
    rises = total(lambda a, b: a < b, edges[:-1], edges[1:]) > 0
    falls = total(lambda a, b: a > b, edges[:-1], edges[1:]) > 0
    if rises & falls:
        raise ValueError("bins must be monotonically increasing or decreasing")

    def passed(value: Any, edge: Any) -> Any:
        return (precedes(edge, value) if right else ~precedes(value, edge)) != falls

    return each(lambda value: _count_leading(edges, lambda edge: passed(value, edge)), strong(x))


@stands_in(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xs, ys = _vector(xp), _vector(fp)
    expect(len(xs) == len(ys), "`xp` and `fp` are not of the same length.")
    if len(xs) == 0:
        raise ValueError("array of sample points is empty")
    last = len(xs) - 1
    _check_order(xs, x)

    def one(x: Any) -> Any:
        count = _count_leading(xs, lambda entry: entry <= x)
        i, j = np.maximum(count - 1, 0), np.minimum(count, last)
        x0, x1, y0, y1 = float(at(xs, i)), float(at(xs, j)), float(at(ys, i)), float(at(ys, j))
        slope = (y1 - y0) / (x1 - x0)
        y = slope * (x - x0) + y0
        y = np.where(np.isnan(y), slope * (x - x1) + y1, y)  # Next to an infinity.
        y = np.where((x == x0) | (i == j) | (y0 == y1), y0, y)
        if left is not None:
            y = np.where(x < at(xs, 0), left, y)
        if right is not None:
            y = np.where(x > at(xs, last), right, y)
        return np.where(np.isnan(x) & (last > 0), x, y)

    return each(lambda x: one(np.float64(x)), x)


@stands_in(np.isin)
def _isin(element: Any, test_elements: Any, *, invert: Any = False) -> Any:
    table = flat(as_table(test_elements))
    return each(
        lambda x: (total(lambda entry: entry == x, table) > 0) != bool(invert), strong(element)
    )


@stands_in(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> Any:
    expect(kind(indices) != "f", "Indices must be integers.", "Use `int(...)`.")
    rest, found = cast_like(indices, 0), []
    for size in tuple(shape)[::-1]:
        rest, place = np.divmod(rest, size)
        found.append(place)
    if np.any(rest):
        raise ValueError("index is out of bounds for an array of this shape")
    return tuple(found[::-1])


@stands_in(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = None) -> Any:
    expect(
        minlength is not None,
        "The length of this result would depend on the data.",
        "Give `minlength`, greater than every value.",
    )
    values = _vector(x)
    expect(kind(values) != "f", "`np.bincount` counts integers.", "Use `.astype(int)`.")
    amounts = None if weights is None else _vector(weights)
    if amounts is not None:
        expect(len(amounts) == len(values), "There must be one weight for each value.")
    counts = np.zeros(minlength, int if weights is None else float)
    for i, value in enumerate(values):
        if (value < 0) | (value >= minlength):
            raise ValueError("in a kernel, np.bincount needs values from 0 to minlength - 1")
        counts[int(value)] += 1 if amounts is None else amounts[i]
    return counts


def _extent(values: Any) -> Any:
    zero = zero_for(values) * 1.0
    return (zero + np.min(values), zero + np.max(values)) if len(values) else (zero, zero + 1)


@stands_in(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    expect(not isinstance(bins, str), "The number of bins would depend on the data.", "Give it.")
    values = flat(a)
    if np.ndim(bins) > 0:
        edges = np.array(_vector(bins))
        if total(lambda a, b: a > b, edges[:-1], edges[1:]) > 0:
            raise ValueError("`bins` must increase monotonically, when an array")
    else:
        low, high = _extent(values) if range is None else range
        if not (low <= high) & np.isfinite(low) & np.isfinite(high):
            raise ValueError("the range of a histogram must be finite and in order")
        margin = 0.5 * float(low == high)
        edges = np.linspace(low - margin, high + margin, int(bins) + 1)
        edges = cast_like(edges, promoted_zero(low, high, values, 1.0))
    amounts = None if weights is None else flat(weights)
    if amounts is not None:
        expect(len(amounts) == len(values), "There must be one weight for each value.")
    counts = np.zeros(len(edges) - 1, int if amounts is None else amounts.dtype)
    first, last = edges[0], edges[-1]
    for i, value in enumerate(values):
        if (value >= first) & (value <= last):
            even = np.ndim(bins) == 0
            place = _even_bin(edges, value) if even else _place_in(edges[1:-1], value, "right")
            put(counts, place, at(counts, place) + (1 if amounts is None else at(amounts, i)))
    return counts, edges


def _even_bin(edges: Any, value: Any) -> Any:
    """As in NumPy, arithmetic finds the bin to within one, and its edges settle that."""
    last = np.int32(len(edges) - 2)
    first, end = float(at(edges, 0)), float(at(edges, last + 1))
    scale = float(last + 1) / (end - first)
    guess = (value - first) * scale
    place = np.minimum(np.maximum(_truncated(guess), 0), last)
    doubt = 2.0**-20 * (abs(first) + abs(end)) * scale  # Several roundings in float32, in bins.
    if not abs(guess - float(place) - 0.5) < 0.5 - doubt:
        place += np.int32(value >= at(edges, place + 1)) - np.int32(value < at(edges, place))
        place = np.minimum(np.maximum(place, 0), last)
    return place


@primitive
def _truncated(cx: Context, x: Scalar) -> Scalar:
    """A float as an `np.int32`, with no check that it fits."""
    return Number(cx.op("to_i32", scalars.operand(cx, x, type_of(x))), frozenset([np.int32]))


@handles(np.nonzero, method="nonzero")
def _nonzero(cx: Context, a: object) -> tuple[Array, ...]:
    array = coercion.as_array(cx, a)
    if not array.shape:
        cx.refuse("`np.nonzero` needs an array, not a number.", "Test the number with `if`.")
    return gathering.nonzero(cx, array)


@stands_in(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    return np.nonzero(flat(a))[0]


@stands_in(np.argwhere)
def _argwhere(a: Any) -> Any:
    return np.stack(np.nonzero(a), axis=1)
