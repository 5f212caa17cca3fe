"""Evenly spaced numbers, and matrices with a pattern."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import FLOAT64, INT64
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.operations import coercion
from wgfuse.compiler.frontend.state import names
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, is_scalar, specialisations_of, type_of
from wgfuse.compiler.library.math.ufuncs import as_number
from wgfuse.compiler.library.numpy.shapes import writable_diagonal
from wgfuse.compiler.library.primitives import (
    as_array,
    at,
    cast_like,
    constant,
    expect,
    filled_from,
    flag,
    flat,
    generate,
    promoted_zero,
    zero_for,
)
from wgfuse.compiler.library.registry import element_type, handles, stands_in
from wgfuse.core.philox import rounded
from wgfuse.core.precision import all_floats_are_single

_LONGEST_TABLE = 32


def _computed_now(
    cx: Context, function: Callable[..., Any], dtype: object, /, *args: object, **options: object
) -> Array:
    """Where all the arguments are known, NumPy itself works the elements out, in float64."""
    try:
        with np.errstate(all="ignore"):
            values = function(*args, **options)
    except (TypeError, ValueError, ZeroDivisionError, MemoryError) as error:
        cx.refuse(f"This call of `np.{function.__name__}` fails: {error}")
    arrays.fixed(cx, values.shape)
    type = element_type(cx, dtype)
    if type and not type.floating:  # Before they lose precision.
        values = values.astype(type.numpy)
    table: Any = names.usable(cx, cx.host.table(values), "This array")
    return arrays.copy(cx, table, type)


def _is_long(start: Any, stop: Any, step: Any) -> bool:
    """Whether a range is better counted than read from a table."""
    plain = all(type(each) is int and abs(each) < 2**30 for each in (start, stop, step))
    return plain and step != 0 and len(range(start, stop, step)) > _LONGEST_TABLE


@handles(np.arange)
def _arange(
    cx: Context, start: object = 0, stop: object = None, step: object = None, dtype: object = None
) -> object:
    ends = (0, start) if stop is None else (start, stop)
    bounds = [as_number(cx, value) for value in (*ends, 1 if step is None else step)]
    type, whole = element_type(cx, dtype), not any(type_of(x).floating for x in bounds)
    if scalars.known(*bounds) and not (whole and _is_long(*bounds)):
        counting = int if type and type.integer else None
        return _computed_now(cx, np.arange, dtype, *bounds, dtype=counting)
    if not whole:
        cx.refuse(
            "With floats, the length of `np.arange` must be known at compile time.",
            "Use `np.linspace`, or write `start + step * np.arange(count)`.",
            specialisations_of(*bounds),
        )
    result = coercion.as_array(cx, cx.call(range, bounds, {}))
    type = type or dtypes.common([INT64, *map(type_of, bounds)])
    return result if type is INT64 else arrays.copy(cx, result, type)


def _evenly(start: Any, stop: Any, num: int, endpoint: bool) -> Any:
    """The numbers, along a new first axis, and their step."""
    zero = promoted_zero(start, stop, 1.0)
    first, last = cast_like(start, zero), cast_like(stop, zero)
    gaps = num - 1 if endpoint else num
    step = (last - first) / float(np.where(gaps > 0, gaps, np.nan))
    if np.ndim(step) > 0:
        first, last = np.broadcast_to(first, step.shape), np.broadcast_to(last, step.shape)

    def element(i: int, *rest: int) -> Any:
        a, b, h = [at(x, *rest) if rest else x for x in (first, last, step)]
        way = i * h if all_floats_are_single() else rounded(i * h)  # Bins need NumPy's own edges.
        return np.where(i == 0, a, np.where(i == gaps, b, a + way))

    return generate((num, *np.shape(step)), element), step


def _all_known(*values: object) -> bool:
    return all(map(is_scalar, values)) and scalars.known(*values)


def _converted(cx: Context, values: Any, dtype: object) -> Array:
    array, type = coercion.as_array(cx, values), element_type(cx, dtype)
    return array if type in (None, array.storage.type) else arrays.copy(cx, array, type)


@handles(np.linspace)
def _linspace(
    cx: Context,
    start: object,
    stop: object,
    num: object = 50,
    endpoint: object = True,
    retstep: object = False,
    dtype: object = None,
) -> object:
    count, closed = scalars.index(cx, num, "`num`"), flag(cx, endpoint, "endpoint")
    whole = (element_type(cx, dtype) or FLOAT64).integer
    if whole:  # Rounding down magnifies the difference between float32 and float64.
        cx.retry_with(specialisations_of(start, stop, count))
    pair: Any = cx.call(_evenly, [start, stop, count, closed], {})
    if _all_known(start, stop, count):
        options = {"endpoint": closed, "dtype": int if whole else None}
        values = _computed_now(cx, np.linspace, dtype, start, stop, count, **options)
    else:
        values = _converted(cx, cx.call(np.floor, pair[:1], {}) if whole else pair[0], dtype)
    return (values, pair[1]) if flag(cx, retstep, "retstep") else values


def _powers(start: Any, stop: Any, num: int, endpoint: bool, base: Any) -> Any:
    return np.power(base, np.linspace(start, stop, num, endpoint))


def _ratios(start: Any, stop: Any, num: int, endpoint: bool) -> Any:
    first, last = float(start), float(stop)
    if (first == 0) | (last == 0):
        raise ValueError("Geometric sequence cannot include zero")
    gaps, sign = num - 1 if endpoint else num, np.sign(first)
    # NumPy's base makes powers of ten come out exact. In float32, 2 loses the least.
    base, log = (2.0, np.log2) if all_floats_are_single() else (10.0, np.log10)
    low, high = log(first * sign), log(last * sign)

    def element(i: int) -> Any:
        inner = sign * np.power(base, low + rounded((high - low) / gaps * i))
        return np.where(i == 0, first, np.where(i == gaps, last, inner))

    return generate((num,), element)


def _spaced(cx: Context, original: Any, stand_in: object, dtype: object, *args: object) -> Array:
    if _all_known(*args):
        return _computed_now(cx, original, dtype, *args)
    return _converted(cx, cx.call(stand_in, args, {}), dtype)


@handles(np.logspace)
def _logspace(
    cx: Context,
    start: object,
    stop: object,
    num: object = 50,
    endpoint: object = True,
    base: object = 10.0,
    dtype: object = None,
) -> Array:
    return _spaced(cx, np.logspace, _powers, dtype, start, stop, num, endpoint, base)


@handles(np.geomspace)
def _geomspace(
    cx: Context,
    start: object,
    stop: object,
    num: object = 50,
    endpoint: object = True,
    dtype: object = None,
) -> Array:
    return _spaced(cx, np.geomspace, _ratios, dtype, start, stop, num, endpoint)


@stands_in(np.meshgrid)
def _meshgrid(*xi: Any, indexing: Any = "xy") -> Any:
    expect(indexing in ("xy", "ij"), '`indexing` must be "xy" or "ij".')
    lines = [flat(x) for x in xi]
    axes = list(range(len(lines)))
    if indexing == "xy" and len(lines) > 1:
        axes[0], axes[1] = 1, 0
    shape = tuple([len(lines[axis]) for axis in axes])

    def grid(k: int) -> Any:
        return generate(shape, lambda *i: at(lines[k], i[axes[k]]))

    return tuple([grid(k) for k in range(len(lines))])


# Matrices


def _pattern(rows: Any, columns: Any, dtype: Any, holds: Any) -> Any:
    zero = np.zeros(1, dtype)[0]
    shape = rows, rows if columns is None else columns
    return generate(shape, lambda i, j: cast_like(holds(j - i), zero))


@stands_in(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return _pattern(N, M, dtype, lambda above: above == k)


@stands_in(np.identity)
def _identity(n: Any, dtype: Any = None) -> Any:
    return np.eye(n, dtype=dtype)


@stands_in(np.tri)
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return _pattern(N, M, dtype, lambda above: above <= k)


def _masked(m: Any, kept: Any) -> Any:
    a, zero = as_array(m), zero_for(m)
    expect(a.ndim >= 2, "This needs a matrix, not {}.", "", a)
    result = generate(a.shape, lambda *i: np.where(kept(i[-1] - i[-2]), at(a, *i), zero))
    return filled_from(result, a)


@stands_in(np.triu)
def _triu(m: Any, k: Any = 0) -> Any:
    return _masked(m, lambda above: above >= k)


@stands_in(np.tril)
def _tril(m: Any, k: Any = 0) -> Any:
    return _masked(m, lambda above: above <= k)


@stands_in(np.diag)
def _diag(v: Any, k: Any = 0) -> Any:
    a, offset = as_array(v), constant(k, "The offset of a diagonal")
    expect(1 <= a.ndim <= 2, "`np.diag` needs a vector or a matrix, not {}.", "", a)
    if a.ndim == 2:
        return np.diagonal(a, offset)
    size = len(a) + abs(offset)
    result = np.zeros((size, size), zero_for(a).dtype)
    writable_diagonal(result, offset)[...] = a
    return filled_from(result, a)


@stands_in(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    expect(np.ndim(a) == 2, "`np.fill_diagonal` needs a matrix, not {}.", "", a)
    writable_diagonal(a)[...] = val


@stands_in(np.trace, method="trace")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)
