"""Least squares, by Givens rotations: a row at a time, so the data are not copied.

That leaves a small triangle with the same singular values, which tell the rank as in NumPy.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Conflict, Int
from wgfuse.compiler.intrinsics import is_single
from wgfuse.compiler.library.numpy.linalg import result_zero, substitute
from wgfuse.compiler.library.primitives import (
    as_array,
    at,
    bit_length,
    cast_like,
    constant,
    expect,
    primitive,
    put,
    side_by_side,
    zero_for,
)
from wgfuse.compiler.library.registry import handles, stands_in
from wgfuse.core.precision import all_floats_are_single

# A column is lost in float32's rounding if no more than this share of it is new.
_DEPENDENT = 2e-6
_EPSILON, _SINGLE_EPSILON = 2.0**-52, 2.0**-23
_MOST_SWEEPS = 30  # Jacobi's method converges quadratically, and seldom needs ten.
_LONG = 512  # So many equations are worth dividing among threads.
_PART, _MOST_PARTS = 8, 4096  # A part has at least so many equations for each unknown.


def _rotate_in(triangle: Any, row: Any) -> None:
    """Adds one equation to a triangle, and spoils the row that held it."""
    for k in range(len(triangle)):
        length = np.hypot(at(triangle, k, k), at(row, k))
        cos = np.where(length == 0, 1.0, at(triangle, k, k) / length)
        sin = np.where(length == 0, 0.0, at(row, k) / length)
        for j in range(len(row)):
            if j >= k:
                upper, lower = at(triangle, k, j), at(row, j)
                put(triangle, (k, j), cos * upper + sin * lower)
                put(row, j, cos * lower - sin * upper)


@primitive
def _parts_for(cx: Context, equations: Int, unknowns: int) -> object:
    """Into how many parts to divide the equations, for the threads of a team."""
    if not (cx.teams and unknowns):
        return 1
    return cx.call(_parts, [arrays.settled(cx, equations), unknowns], {})


def _parts(count: int, unknowns: int) -> int:
    return max(min(count // (_PART * unknowns) * (count >= _LONG), _MOST_PARTS), 1)


def _triangle(unknowns: int, y: Any, fill: Any, weights: Any = None) -> Any:
    """R beside Qᵀy. `fill(row, i)` writes the coefficients of the equation for `y[i]`."""
    width = unknowns + (y.shape[1] if y.ndim == 2 else 1)
    parts = _parts_for(len(y), unknowns)

    def of_part(first: int) -> Any:
        triangle, row = np.zeros((unknowns, width)), np.empty(width)
        for turn in range((len(y) - first + parts - 1) // parts):
            i = first + turn * parts
            fill(row[:unknowns], i)
            row[unknowns:] = y[i]
            if weights is not None:
                row *= weights[i]
            _rotate_in(triangle, row)
        return triangle

    if parts == 1:
        return of_part(0)
    triangles = np.empty((parts, unknowns, width))
    for part in range(parts):
        triangles[part] = of_part(part)
    for level in range(bit_length(parts - 1)):
        _join_pairs(triangles, np.int32(level))
    return triangles[0].copy()


def _join_pairs(triangles: Any, level: Any) -> None:
    """One round of the tall and skinny QR of Demmel, Grigori, Hoemmen and Langou (2012)."""
    gap = np.int32(1) << level

    def join(pair: Any) -> None:
        kept, spoilt = triangles[2 * pair * gap], triangles[(2 * pair + 1) * gap]
        for row in spoilt:
            _rotate_in(kept, row)

    side_by_side(((len(triangles) + gap - 1) >> (level + 1),), join)


def _orthogonalise(rows: Any) -> None:
    """Hestenes's one-sided Jacobi method: rotations turn R into ΣVᵀ, and carry the rest along."""
    n = len(rows)
    for _ in range(_MOST_SWEEPS):
        turned = False
        for i in range(n):
            for j in range(i):
                p, q = rows[i, :n], rows[j, :n]
                pp, qq, pq = p @ p, q @ q, p @ q
                if abs(pq) > _EPSILON * np.sqrt(pp) * np.sqrt(qq):
                    cot = (qq - pp) / (2 * pq)
                    tan = np.copysign(1.0, cot) / (abs(cot) + np.sqrt(1 + cot * cot))
                    cos, turned = 1 / np.sqrt(1 + tan * tan), turned | bool(tan != 0)
                    for k in range(rows.shape[1]):
                        a, b = at(rows, i, k), at(rows, j, k)
                        rows[i, k], rows[j, k] = cos * (a - tan * b), cos * (b + tan * a)
        if not turned:
            return


def _solved(triangle: Any, rcond: Any) -> tuple[Any, Any]:
    """The solution of least norm, and the number of singular values above `rcond` of the first."""
    n = len(triangle)
    if all_floats_are_single():
        for k in range(n):
            if at(triangle, k, k) <= _DEPENDENT * np.max(abs(triangle[:, k])):
                raise LinAlgError("in float32, least squares needs independent columns")
        return substitute(triangle, n), n
    largest = np.max(abs(triangle[:, :n]))
    if not np.isfinite(largest):
        raise LinAlgError("SVD did not converge in Linear Least Squares")
    rows = triangle / (largest or 1.0)  # So that no square leaves the range.
    _orthogonalise(rows)
    squares = np.sum(rows[:, :n] ** 2, 1)
    kept = np.sqrt(squares) > rcond * np.sqrt(np.max(squares))
    rank = int(np.sum(kept))
    if rank == n:  # This way is the more accurate where columns differ in scale.
        return substitute(triangle, n), rank
    return rows[:, :n].T @ (rows[:, n:] * np.where(kept, 1 / squares, 0.0)[:, None]), rank


@stands_in(np.polyfit)
def _polyfit(x: Any, y: Any, deg: Any, *, w: Any = None) -> Any:
    places, values, degree = as_array(x), as_array(y), constant(deg, "The degree")
    expect(degree >= 0, "The degree cannot be negative.")
    expect(places.ndim == 1 and 1 <= values.ndim <= 2, "`np.polyfit` needs vectors.")
    expect(len(places) == len(values), "`x` and `y` are not of the same length.")
    weights = None if w is None else as_array(w)
    if weights is not None:
        expect(weights.shape == places.shape, "There must be one weight for each value.")
    # Far from zero, powers of x are too nearly parallel for float32, so the fit is in x - centre.
    centre = np.mean(places) if all_floats_are_single() else np.float64(0)

    def fill(row: Any, i: int) -> None:
        power = 1.0
        for k in range(degree, -1, -1):
            row[k] = power
            power *= places[i] - centre

    triangle = _triangle(degree + 1, values, fill, weights)
    if all_floats_are_single():
        coefficients = _solved(triangle, None)[0]
        _shift(coefficients, centre)
    else:  # NumPy gives each column a length of 1, which decides what the rank is.
        lengths = np.linalg.norm(triangle[:, : degree + 1], axis=0)
        triangle[:, : degree + 1] /= lengths
        epsilon = _SINGLE_EPSILON if is_single(zero_for(places)) else _EPSILON
        coefficients = _solved(triangle, len(places) * epsilon)[0] / lengths[:, None]
    return coefficients if values.ndim == 2 else coefficients.reshape(degree + 1)


def _shift(coefficients: Any, centre: Any) -> None:
    """Converts a polynomial in x - centre to one in x, by repeated synthetic division."""
    degree = len(coefficients) - 1
    for done in range(degree):
        for k in range(1, degree + 1):
            if k <= degree - done:
                coefficients[k] -= centre * coefficients[k - 1]


def _solution(a: Any, b: Any, rcond: Any) -> Any:
    m, y = as_array(a), as_array(b)
    expect(m.ndim == 2 and 1 <= y.ndim <= 2, "`lstsq` cannot take {} and {}.", "", m, y)
    expect(len(m) == len(y), "`a` and `b` differ in their number of rows.")
    unknowns = constant(m.shape[1], "The number of unknowns")
    if rcond is None:
        share = _EPSILON * max(len(m), unknowns)
    elif all_floats_are_single():
        share, hint = rcond, "Pass `rcond=None`, or leave `dtype` unset."
        expect(rcond <= _DEPENDENT, "In float32, `lstsq` cannot drop small singular values.", hint)
    else:
        share = rcond if 0 < rcond < 1 else _EPSILON / 2  # That is what LAPACK makes of the rest.
    x, rank = _solved(_triangle(unknowns, y, lambda row, i: np.copyto(row, m[i])), share)
    return cast_like(x if y.ndim == 2 else x.reshape(unknowns), result_zero(m, y)), np.int32(rank)


@handles(np.linalg.lstsq)
def _lstsq(cx: Context, a: object, b: object, rcond: object = None) -> object:
    pair: Any = cx.call(_solution, [a, b, rcond], {})
    missing = Conflict(
        "is a part of `lstsq`'s result that a kernel does not work out",
        "Use only the solution and the rank. The residuals are `b - a @ x`.",
        None,
    )
    return pair[0], missing, pair[1], missing
