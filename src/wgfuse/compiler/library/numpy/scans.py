"""Functions that run along a series: running totals, differences, integrals and filters."""

from __future__ import annotations

from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import BOOL
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.math.ufuncs import deliver
from wgfuse.compiler.library.numpy.reductions import accumulated, reduce, total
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
    is_known,
    is_mask,
    kind,
    lanes,
    primitive,
    put,
    resized,
    with_axis,
    zero_for,
)
from wgfuse.compiler.library.registry import handles, stands_in

# The ufuncs that can be accumulated, with the function that each one's `.reduce` is.
_REDUCTIONS: dict[object, object] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
    np.logical_or: np.any,
    np.logical_and: np.all,
}


def _scan(step: Any, a: Any, axis: Any, start: Any) -> Any:
    """The running results of `step`, in the type of `start`, which must leave a number as it is."""

    def run(source: Any, target: Any) -> None:
        carried = start
        for i, item in enumerate(source):
            carried = step(carried, item.astype(start.dtype))
            put(target, i, carried)

    result = blank(a.shape, start)
    lanes(run, axis, a, result)
    return result


def _running(step: Any, start: float, a: Any, axis: Any, dtype: Any) -> Any:
    data, along = with_axis(a, axis)
    first = np.float64(start).astype(accumulated(data, dtype))
    result = _scan(step, data, along, first)
    return filled_from(result, data) if dtype is None else result


@stands_in(np.cumsum, method="cumsum")
def _cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return deliver(_running(np.add, -0.0, a, axis, dtype), out)


@stands_in(np.cumprod, method="cumprod")
def _cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return deliver(_running(np.multiply, 1.0, a, axis, dtype), out)


@primitive
def _identity(cx: Context, ufunc: object, a: Array) -> object:
    """The number that gives way to any other, for a ufunc that chooses between two."""
    type, least = a.storage.type, ufunc in (np.maximum, np.fmax, np.logical_or)
    if ufunc in (np.logical_or, np.logical_and) or type is BOOL:
        return np.bool_(not least)
    if not type.floating:
        held = ir.LIMITS[cx.formats.type(type)]  # An int64 may be held in 32 bits.
        low, high = max(type.limits[0], held[0]), min(type.limits[1], held[1])
        return type.cls(low if least else high)
    return type.cls(np.nan if ufunc in (np.fmax, np.fmin) else -np.inf if least else np.inf)


def _running_choice(ufunc: Any, a: Any, axis: Any) -> Any:
    return filled_from(_scan(ufunc, a, axis, _identity(ufunc, a)), a)


def _reduction_of(cx: Context, ufunc: object, method: str) -> object:
    if not isinstance(ufunc, np.ufunc) or ufunc not in _REDUCTIONS:
        cx.refuse(f"`.{method}` is not supported for this ufunc.", "Write it as a loop.")
    return _REDUCTIONS[ufunc]


@handles(np.ufunc.accumulate, method=(np.ufunc, "accumulate"))
def _accumulate(cx: Context, ufunc: object, /, array: object, axis: object = 0) -> object:
    data = as_array(cx, array)
    if _reduction_of(cx, ufunc, "accumulate") in (np.sum, np.prod):
        return cx.call(np.cumsum if ufunc is np.add else np.cumprod, [data, axis], {})
    return cx.call(_running_choice, [ufunc, data, axis], {})


@handles(np.ufunc.reduce, method=(np.ufunc, "reduce"))
def _reduce(
    cx: Context, ufunc: object, /, array: object, axis: object = 0, **options: object
) -> object:
    return cx.call(_reduction_of(cx, ufunc, "reduce"), [array, axis], options)


@stands_in(np.ufunc.outer, method=(np.ufunc, "outer"))
def _outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    return ufunc(as_array(a)[(..., *[None] * np.ndim(b))], b)


# Differences


def _cut(a: Any, axis: int, start: Any, stop: Any) -> Any:
    return np.swapaxes(np.swapaxes(a, 0, axis)[start:stop], 0, axis)


def _as_end(end: Any, a: Any, axis: int) -> Any:
    return np.broadcast_to(end, resized(a.shape, axis, 1)) if np.ndim(end) == 0 else end


def _differences(a: Any, order: int, axis: int) -> Any:
    if order == 0:
        return a
    later, earlier = _cut(a, axis, 1, None), _cut(a, axis, None, -1)
    change = np.not_equal if is_mask(a) else np.subtract
    once = generate(later.shape, lambda *i: change(at(later, *i), at(earlier, *i)))
    return _differences(once, order - 1, axis)


@stands_in(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    data, order = as_array(a), constant(n, "The order of `np.diff`")
    expect(0 <= order <= 16, "The order of `np.diff` must be from 0 to 16.")
    along = axis_number(axis, data.ndim)
    if order and prepend is not None:
        data = np.concatenate((_as_end(prepend, data, along), data), along)
    if order and append is not None:
        data = np.concatenate((data, _as_end(append, data, along)), along)
    return _differences(data, order, along)


def _rise(values: Any, start: Any, end: Any) -> Any:
    """NumPy makes integers floats first, so their differences do not wrap."""
    return values[end] * 1.0 - values[start]


def _slopes(f: Any, spacing: Any, axis: int) -> Any:
    def run(y: Any, slope: Any) -> None:
        last = len(y) - 1
        if last < 1:
            raise ValueError("a numerical gradient needs at least 2 elements")
        for i in range(len(y)):
            before, after = np.maximum(i - 1, 0), np.minimum(i + 1, last)
            back, ahead = _rise(y, before, i), _rise(y, i, after)
            if np.ndim(spacing) == 0:
                slope[i] = _rise(y, before, after) / ((after - before) * spacing)
            else:
                h, k = _rise(spacing, before, i), _rise(spacing, i, after)
                inner = (back * k / h + ahead * h / k) / (h + k)
                slope[i] = np.where(i == 0, ahead / k, np.where(i == last, back / h, inner))

    if np.ndim(spacing) > 0:
        spacing = as_array(spacing)
        expect(spacing.shape == (f.shape[axis],), "There must be one coordinate for each value.")
    result = blank(f.shape, zero_for(f) * 1.0)
    lanes(run, axis, f, result)
    return result


@stands_in(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    expect(constant(edge_order, "`edge_order`") == 1, "Only `edge_order=1` is supported.")
    data = as_array(f)
    axes = tuple(range(data.ndim)) if axis is None else (axis,) if np.ndim(axis) == 0 else axis
    steps = varargs or (1.0,)
    if len(steps) == 1 and np.ndim(steps[0]) == 0:
        steps = steps * len(axes)
    expect(len(steps) == len(axes), "`np.gradient` takes one spacing, or one for each axis.")
    slopes = [_slopes(data, steps[i], axis_number(axes[i], data.ndim)) for i in range(len(axes))]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@stands_in(np.trapezoid, vars(np).get("trapz", np.trapezoid))  # NumPy 2.4 dropped the old name.
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    places = None if x is None else as_array(x)

    def strip(left: Any, right: Any, start: Any, end: Any) -> Any:
        width = end != start if is_mask(places) else end - start
        return width * (left + right) * 1.0  # Integers wrap before they become floats.

    def whole(part: Any) -> Any:
        if places is None and kind(part) == "f":
            return 0.5 * dx * total(np.add, part[1:], part[:-1])
        if places is None:
            return 0.5 * total(lambda a, b: dx * (a + b) * 1.0, part[1:], part[:-1])
        expect(places.shape == part.shape, "`x` must be a vector with one place for each value.")
        return 0.5 * total(strip, part[1:], part[:-1], places[:-1], places[1:])

    return reduce(whole, y, axis, False)


# Filters


def _filtered(a: Any, v: Any, mode: Any, late: Any) -> Any:
    """The convolution. With `late`, "same" starts on the later of two equally central places."""
    expect(mode in ("full", "same", "valid"), '`mode` must be "full", "same" or "valid".')
    expect(a.ndim == 1 and v.ndim == 1, "This needs two vectors, not {} and {}.", "", a, v)
    n, m = len(a), len(v)
    shorter, longer = min(n, m), max(n, m)
    if shorter == 0:
        raise ValueError("an array to convolve cannot be empty")
    if mode == "same":
        first, count = (shorter - 1 + late) // 2, longer
    else:
        first, count = (0, n + m - 1) if mode == "full" else (shorter - 1, longer - shorter + 1)

    zero = zero_for(a, v)
    series, weights = (v, a) if is_known(n) and is_known(m) and n < m else (a, v)
    overlaps_fully = mode == "valid" and len(weights) <= len(series)

    def weighted(end: Any, skipped: Any, taps: Any) -> Any:
        result = zero
        for tap in range(taps):
            j = np.int32(tap) + skipped
            result += (at(series, end - j) * at(weights, j)).astype(zero.dtype)
        return result

    def entry(k: int) -> Any:
        end = np.int32(k) + np.int32(first)
        if overlaps_fully or len(weights) - 1 <= end < len(series):
            return weighted(end, 0, len(weights))
        skipped = np.maximum(end - np.int32(len(series) - 1), 0)
        return weighted(end, skipped, np.minimum(np.int32(len(weights)), end + 1) - skipped)

    return filled_from(generate((count,), entry), a, v)


@stands_in(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return _filtered(np.atleast_1d(as_array(a)), np.atleast_1d(as_array(v)), mode, 0)


@stands_in(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    first, second = np.atleast_1d(as_array(a)), np.atleast_1d(as_array(v))
    return _filtered(first, second[::-1], mode, int(len(first) < len(second)))


def linear_filter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    """SciPy's `lfilter`, in the transposed direct form II."""
    top, bottom, data = flat(b), flat(a), as_array(x)
    order = constant(max(len(top), len(bottom)), "The number of coefficients") - 1
    if bottom[0] == 0:
        raise ValueError("a[0] cannot be zero")
    forward, back, state = np.zeros(order + 1), np.zeros(order + 1), np.zeros(order + 1)
    leading = np.float64(bottom[0])
    forward[: len(top)], back[: len(bottom)] = top / leading, bottom / leading

    def run(source: Any, target: Any) -> None:
        state[:order] = 0.0 if zi is None else zi
        for i, item in enumerate(source):
            y = forward[0] * item + state[0]
            for k in range(order):
                state[k] = state[k + 1] + forward[k + 1] * item - back[k + 1] * y
            target[i] = y

    if zi is not None:
        fits = data.ndim == 1 and np.shape(zi) == (order,)
        expect(fits, "`zi` needs a vector `x`, and one value for each delay.")
    result = blank(data.shape, 0.0)
    lanes(run, axis, data, result)
    return result if zi is None else (result, state[:order])
