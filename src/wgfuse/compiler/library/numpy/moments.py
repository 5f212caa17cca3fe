"""Averages, spreads and correlations, and the reductions that skip NaNs. None copies its data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.library.numpy.reductions import float_dtype, reduce, total
from wgfuse.compiler.library.primitives import (
    as_array,
    at,
    cast_like,
    expect,
    flag,
    generate,
    kind,
    zero_for,
)
from wgfuse.compiler.library.registry import stands_in

_MISFIT = "The weights, {}, do not fit {}."


def _freedom(count: Any, ddof: Any) -> float:
    return max(int(count) - float(ddof), 0.0)


@stands_in(np.var, method="var")
def _var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False
) -> Any:
    def whole(part: Any) -> Any:
        mean = np.mean(part, dtype=dtype)
        squares = total(lambda x: (x - mean) ** 2, part)
        return cast_like(squares / _freedom(part.size, ddof), mean)

    float_dtype(dtype)
    return reduce(whole, a, axis, keepdims)


@stands_in(np.std, method="std")
def _std(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False
) -> Any:
    return np.sqrt(np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@stands_in(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@stands_in(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(lambda part: total(bool, part), a, axis, keepdims)


@stands_in(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    data, w = as_array(a), as_array(weights)
    zero = zero_for(data, w) * 1.0 if kind(data) == "f" else np.float64(0)
    if data.ndim > 1 and w.ndim == data.ndim and axis is not None:
        expect(data.shape == w.shape, _MISFIT, "", w, data)
        weighted = np.sum(data * cast_like(w, zero), axis, keepdims=keepdims)
        return _share(weighted, np.sum(w, axis, zero.dtype, keepdims=keepdims))

    def whole(part: Any) -> Any:
        expect(part.shape == w.shape, _MISFIT, "", w, data)
        weighted = total(lambda x, y: cast_like(x, zero) * y, part, w)
        return _share(weighted, np.sum(w, dtype=zero.dtype))

    return reduce(whole, data, axis, keepdims)


def _share(weighted: Any, weight: Any) -> Any:
    if np.any(weight == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return weighted / weight


# Skipping NaNs


def _or(x: Any, default: Any) -> Any:
    return np.where(np.isnan(x), default, x)


def count_numbers(part: Any) -> Any:
    return total(lambda x: ~np.isnan(x), part)


@stands_in(np.nansum)
def _nansum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if kind(a) != "f":
        return np.sum(a, axis, keepdims=keepdims)
    return reduce(lambda part: total(lambda x: _or(x, 0.0), part), a, axis, keepdims)


@stands_in(np.nanmean)
def _nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    def whole(part: Any) -> Any:
        return total(lambda x: _or(x, 0.0), part) / int(count_numbers(part))

    return reduce(whole, a, axis, keepdims)


@stands_in(np.nanvar)
def _nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    def whole(part: Any) -> Any:
        count = int(count_numbers(part))
        mean, freedom = total(lambda x: _or(x, 0.0), part) / count, _freedom(count, ddof)
        squares = total(lambda x: np.where(np.isnan(x), 0.0, (x - mean) ** 2), part)
        return np.where(freedom > 0, squares / freedom, math.nan)

    return reduce(whole, a, axis, keepdims)


@stands_in(np.nanstd)
def _nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _best(better: Any, part: Any) -> Any:
    if part.ndim == 0:
        return part if np.isscalar(part) else at(part)
    if len(part) == 0:
        raise ValueError("min or max of an empty array")
    if kind(part) == "f":  # NaN gives way to any number, and needs no load before the loop.
        best = cast_like(np.float64(np.nan), part)
    else:
        best = _best(better, part[0]) if part.ndim > 1 else part[0]
    for item in part:
        best = better(best, _best(better, item))
    return best


@stands_in(np.nanmin)
def _nanmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(lambda part: _best(np.fmin, part), a, axis, keepdims)


@stands_in(np.nanmax)
def _nanmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(lambda part: _best(np.fmax, part), a, axis, keepdims)


def _place_of(find: Any, a: Any, axis: Any, worst: float) -> Any:
    if np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return find(_or(a, worst) if kind(a) == "f" else a, axis)


@stands_in(np.nanargmin)
def _nanargmin(a: Any, axis: Any = None) -> Any:
    return _place_of(np.argmin, a, axis, math.inf)


@stands_in(np.nanargmax)
def _nanargmax(a: Any, axis: Any = None) -> Any:
    return _place_of(np.argmax, a, axis, -math.inf)


@stands_in(np.nancumsum)
def _nancumsum(a: Any, axis: Any = None) -> Any:
    return np.cumsum(_or(a, 0.0) if kind(a) == "f" else a, axis)


# Several variables


def _variables(m: Any, rowvar: Any) -> Any:
    """A matrix with a row for each variable."""
    data = as_array(m)
    expect(1 <= data.ndim <= 2, "Covariance needs vectors or a matrix, not {}.", "", data)
    if data.ndim == 1:
        return data[None, :]
    return data if flag(rowvar, "rowvar") else data.T


def _covariances(a: Any, b: Any, ddof: Any) -> Any:
    count = a.shape[1]
    expect(count == b.shape[1], "The variables differ in their number of observations.")
    means_a, means_b = np.mean(a, 1, float), np.mean(b, 1, float)

    def entry(i: int, j: int) -> Any:
        p, q = means_a[i], means_b[j]
        return total(lambda x, y: (x - p) * (y - q), a[i], b[j]) / _freedom(count, ddof)

    return generate((len(a), len(b)), entry)


def _covariance_matrix(m: Any, y: Any, rowvar: Any, ddof: Any) -> Any:
    a = _variables(m, rowvar)
    if y is None:
        return _covariances(a, a, ddof)
    b = _variables(y, rowvar)
    across = _covariances(a, b, ddof)
    return np.block([[_covariances(a, a, ddof), across], [across.T, _covariances(b, b, ddof)]])


@stands_in(np.cov)
def _cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    matrix = _covariance_matrix(m, y, rowvar, int(not bias) if ddof is None else ddof)
    return matrix[0, 0] if len(matrix) == 1 else matrix


@stands_in(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    matrix = _covariance_matrix(x, y, rowvar, 1)
    if len(matrix) == 1:
        return matrix[0, 0] / matrix[0, 0]
    spreads = np.sqrt(np.diagonal(matrix))
    return np.clip(matrix / spreads[:, None] / spreads, -1, 1)
