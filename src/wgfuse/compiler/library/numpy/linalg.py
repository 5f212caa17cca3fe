"""`np.linalg`, with the algorithms for small matrices. `factorisations` has those for large.

Every loop here runs over a whole axis, and an `if` picks the triangle. No index depends on the
data, as rows are exchanged by choosing between their elements. So a GPU gets straight-line code on
registers, and the CPU gets short loops.
"""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from wgfuse.compiler.library.math import exact
from wgfuse.compiler.library.numpy import factorisations
from wgfuse.compiler.library.numpy.reductions import reduce, total
from wgfuse.compiler.library.primitives import (
    as_array,
    at,
    at_most,
    blank,
    cast_like,
    constant,
    expect,
    flag,
    has_teams,
    kind,
    zero_for,
)
from wgfuse.compiler.library.registry import stands_in
from wgfuse.core.philox import rounded
from wgfuse.core.precision import all_floats_are_single

_TINY = 3  # Rows.

_NOT_SQUARE = "This needs a square matrix, not {}."
_NO_SYSTEM = "There is no system of equations with {} on the left and {} on the right."


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def _vector_norm(v: Any, ord: Any) -> Any:
    if ord is None or ord == 2:
        return np.sqrt(total(lambda x: np.float64(x) ** 2, v))
    if ord == 1:
        return total(lambda x: abs(float(x)), v)
    if ord == 0:
        return float(np.count_nonzero(v))
    if abs(ord) == math.inf:
        best = 0.0 if ord > 0 else math.inf
        for x in v:
            best = (np.maximum if ord > 0 else np.minimum)(best, np.fabs(x))
        return best
    return total(lambda x: abs(np.float64(x)) ** ord, v) ** (1 / ord)


def _matrix_norm(m: Any, ord: Any) -> Any:
    if ord is None or ord == "fro":
        return _vector_norm(m, None)
    expect(
        not isinstance(ord, str) and abs(ord) in (1, math.inf),
        "This norm of a matrix is not supported.",
        'Use "fro", 1 or `np.inf`.',
    )
    sums = np.sum(np.fabs(m), int(abs(ord) != 1))
    return np.max(sums) if ord > 0 else np.min(sums)


@stands_in(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    def whole(part: Any) -> Any:
        if ord is None:
            return _vector_norm(part, None)
        expect(1 <= part.ndim <= 2, "This norm needs a vector or a matrix, not {}.", "", part)
        if part.ndim == 2:
            swapped = axis is not None and axis[0] % np.ndim(x) > axis[1] % np.ndim(x)
            return _matrix_norm(part.T if swapped else part, ord)
        expect(not isinstance(ord, str), "The order of a vector's norm must be a number.")
        return _vector_norm(part, ord)

    return reduce(lambda part: cast_like(whole(part), result_zero(part)), x, axis, keepdims)


def _square(a: Any) -> Any:
    """The matrix, or the stack of them, and its number of rows."""
    m = as_array(a)
    expect(m.ndim >= 2, _NOT_SQUARE, "For a number, use arithmetic.", m)
    n = constant(m.shape[-1], "The size of a matrix")
    expect(constant(m.shape[-2], "The size of a matrix") == n, _NOT_SQUARE, "", m)
    return m, n


def result_zero(*operands: Any) -> Any:
    """Zero in the type of a result. NumPy works in float64, and rounds if all were float32."""
    return zero_for(*[zero_for(each) * 1.0 for each in operands])


def _for_stack(function: Any, stack: Any, shape: tuple[int, ...], *others: Any) -> Any:
    result = blank((*stack.shape[:-2], *shape), result_zero(stack, *others))
    for i in range(len(stack)):
        result[i] = function(i)
    return result


def _is_large(m: Any) -> bool:
    """With no teams, the plain loops serve for longer: a CPU runs several rows in its vectors."""
    return len(m) > (8 if has_teams() else 32)


def _steps(count: int, rows: int) -> Any:
    """`range(count)`, which for a tiny matrix is a tuple, so that a loop over it is unrolled."""
    return tuple(range(count)) if rows <= _TINY and at_most(count, 2 * _TINY) else range(count)


def _eliminate(m: Any) -> Any:
    """Gauss's method with partial pivoting, in place. It gives the sign of the row exchanges."""
    rows, columns = m.shape
    sign: Any = 1.0
    for k in _steps(rows, rows):
        for i in _steps(rows, rows):
            if i > k:
                swap = abs(at(m, i, k)) > abs(at(m, k, k))
                sign = np.where(swap, -sign, sign)
                for j in _steps(columns, rows):
                    upper, lower = at(m, k, j), at(m, i, j)
                    m[k, j], m[i, j] = np.where(swap, lower, upper), np.where(swap, upper, lower)
        for i in _steps(rows, rows):
            if i > k:
                factor = np.where(at(m, k, k) == 0, 0.0, at(m, i, k) / at(m, k, k))
                for j in _steps(columns, rows):
                    # Fused, this would leave a crumb where a row is a multiple of another.
                    m[i, j] = at(m, i, j) - rounded(factor * at(m, k, j))
    return sign


def substitute(m: Any, n: int) -> Any:
    """Solves U x = b, where U is the upper triangle of m[:n, :n] and b is m[:n, n:]."""
    x = np.empty((n, m.shape[1] - n))
    for k in _steps(n, n)[::-1]:
        for j in _steps(x.shape[1], n):
            rest = at(m, k, n + j)
            for i in _steps(n, n):
                if i > k:
                    rest -= at(m, k, i) * at(x, i, j)
            x[k, j] = rest / at(m, k, k)
    return x


def _solved(a: Any, b: Any) -> Any:
    if _is_large(a):
        return factorisations.solution(a, b)
    m = np.concatenate((a, b), 1, dtype=float)
    _eliminate(m)
    if not np.all(np.diagonal(m)):
        raise LinAlgError("Singular matrix")
    return substitute(m, len(a))


@stands_in(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    (m, n), right = _square(a), as_array(b)
    expect(1 <= right.ndim <= m.ndim, _NO_SYSTEM, "", m, right)
    expect(right.shape[-min(right.ndim, 2)] == n, _NO_SYSTEM, "", m, right)
    if m.ndim > 2:
        paired = right.ndim == m.ndim
        expect(not paired or len(right) == len(m), _NO_SYSTEM, "", m, right)
        shape = right.shape[-2:]
        return _for_stack(lambda i: solve(m[i], right[i] if paired else right), m, shape, right)
    x = _solved(m, right) if right.ndim == 2 else _solved(m, right[:, None]).reshape(n)
    return cast_like(x, result_zero(m, right))


@stands_in(np.linalg.inv)
def inv(a: Any) -> Any:
    m, n = _square(a)
    return solve(m, np.eye(n, dtype=result_zero(m).dtype))


def _pivots(m: Any) -> Any:
    if _is_large(m):
        return factorisations.pivots(m)
    work = np.array(m, float)
    return _eliminate(work), np.diagonal(work)


def _product(pivots: Any) -> Any:
    """The exponents are added apart, as a part of the product may be out of range."""
    if all_floats_are_single() or len(pivots) <= 2:
        return np.prod(pivots)
    fraction, exponent = np.float64(1), np.int32(0)
    for pivot in pivots:
        factor, own = exact.split_exponent(pivot)
        fraction, carried = exact.split_exponent(fraction * factor)
        exponent += own + carried
    return exact.scaled(fraction, exponent)


@stands_in(np.linalg.det)
def det(a: Any) -> Any:
    m, _ = _square(a)
    if m.ndim > 2:
        return _for_stack(lambda i: det(m[i]), m, ())
    sign, pivots = _pivots(m)
    return cast_like(sign * _product(pivots) + 0.0, result_zero(m))


@stands_in(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    m, _ = _square(a)
    expect(m.ndim == 2, "`slogdet` takes one matrix in a kernel.", "Loop over the stack.")
    sign, pivots = _pivots(m)
    sign = np.where(np.all(pivots), sign * np.prod(np.copysign(1.0, pivots)), 0.0)
    size, zero = total(lambda pivot: np.log(abs(pivot)), pivots), result_zero(m)
    return SlogdetResult(cast_like(sign, zero), cast_like(size, zero))


@stands_in(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    m, n = _square(a)
    if m.ndim > 2:
        return _for_stack(lambda i: cholesky(m[i], upper=upper), m, (n, n))
    if flag(upper, "upper"):
        return cholesky(m.T).T.copy()
    if _is_large(m):
        return cast_like(factorisations.lower_factor(m), result_zero(m))
    lower = np.zeros((n, n))
    for i in _steps(n, n):
        for j in _steps(n, n):
            if j <= i:
                rest = float(at(m, i, j))
                for k in _steps(n, n):
                    if k < j:
                        rest -= rounded(at(lower, i, k) * at(lower, j, k))
                if (i == j) & (rest <= 0):
                    raise LinAlgError("Matrix is not positive definite")
                lower[i, j] = np.sqrt(rest) if i == j else rest / at(lower, j, j)
    return cast_like(lower, result_zero(m))


@stands_in(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    (m, size), exponent = _square(a), operator.index(n)
    expect(m.ndim == 2, "`matrix_power` takes one matrix in a kernel.", "Loop over the stack.")
    if kind(m) != "f":  # A negative power would be of another dtype.
        exponent = constant(n, "The power of a matrix of integers")
    factor = inv(m) if exponent < 0 else m.astype(zero_for(m).dtype)
    result, bits = np.eye(size, dtype=zero_for(factor).dtype), abs(exponent)
    while bits:
        if bits & 1:
            result[...] = result @ factor
        bits >>= 1
        if bits:
            factor[...] = factor @ factor
    return result
