"""Least squares of full rank, by Givens rotations: a row at a time, so the data are not copied."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from wgfuse.compiler.frontend import calls
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import Conflict
from wgfuse.compiler.library.linalg import substitute
from wgfuse.compiler.library.primitives import as_array, at, constant, expect
from wgfuse.compiler.library.registry import handles, stands_in

# A column is lost in float32's rounding if no more than this share of it is new.
_DEPENDENT = 2e-6


def _fit(unknowns: int, y: Any, fill: Any, weights: Any = None) -> Any:
    """`fill(row, i)` writes the coefficients of equation i, whose right side is `y[i]`."""
    width = unknowns + (y.shape[1] if y.ndim == 2 else 1)
    triangle, row = np.zeros((unknowns, width)), np.empty(width)
    for i in range(len(y)):
        fill(row[:unknowns], i)
        row[unknowns:] = y[i]
        if weights is not None:
            row *= weights[i]
        for k in range(unknowns):
            length = np.hypot(at(triangle, k, k), at(row, k))
            cos = np.where(length == 0, 1.0, at(triangle, k, k) / length)
            sin = np.where(length == 0, 0.0, at(row, k) / length)
            for j in range(width):
                if j >= k:
                    upper, lower = at(triangle, k, j), at(row, j)
                    triangle[k, j], row[j] = cos * upper + sin * lower, cos * lower - sin * upper
    for k in range(unknowns):
        if at(triangle, k, k) <= _DEPENDENT * np.max(abs(triangle[:, k])):
            raise LinAlgError("in a kernel, least squares needs independent columns")
    solution = substitute(triangle, unknowns)
    return solution if y.ndim == 2 else solution.reshape(unknowns)


@stands_in(np.polyfit)
def _polyfit(x: Any, y: Any, deg: Any, *, w: Any = None) -> Any:
    places, values, degree = as_array(x), as_array(y), constant(deg, "The degree")
    expect(degree >= 0, "The degree cannot be negative.")
    expect(places.ndim == 1 and 1 <= values.ndim <= 2, "`np.polyfit` needs vectors.")
    expect(len(places) == len(values), "`x` and `y` are not of the same length.")
    weights = None if w is None else as_array(w)
    if weights is not None:
        expect(weights.shape == places.shape, "There must be one weight for each value.")
    # Powers of x are nearly parallel far from zero, so the fit is in x - centre.
    centre = np.mean(places)

    def fill(row: Any, i: int) -> None:
        power = 1.0
        for k in range(degree, -1, -1):
            row[k] = power
            power *= places[i] - centre

    coefficients = _fit(degree + 1, values, fill, weights)
    for done in range(degree):  # Taylor's shift, by repeated synthetic division.
        for k in range(1, degree + 1):
            if k <= degree - done:
                coefficients[k] -= centre * coefficients[k - 1]
    return coefficients


def _solution(a: Any, b: Any) -> Any:
    m, y = as_array(a), as_array(b)
    expect(m.ndim == 2 and 1 <= y.ndim <= 2, "`lstsq` cannot take {} and {}.", "", m, y)
    expect(len(m) == len(y), "`a` and `b` differ in their number of rows.")
    unknowns = constant(m.shape[1], "The number of unknowns")
    return _fit(unknowns, y, lambda row, i: np.copyto(row, m[i])), np.int64(unknowns)


@handles(np.linalg.lstsq)
def _lstsq(cx: Context, a: object, b: object, rcond: object = None) -> object:
    tiny = rcond is None or (isinstance(rcond, int | float) and rcond <= _DEPENDENT)
    expect(cx, tiny, "`lstsq` cannot drop small singular values in a kernel.", "Pass `rcond=None`.")
    pair: Any = calls.call(cx, _solution, [a, b], {})
    missing = Conflict(
        "is a part of `lstsq`'s result that a kernel does not work out",
        "Use only the solution and the rank. The residuals are `b - a @ x`.",
        None,
    )
    return pair[0], missing, pair[1], missing
