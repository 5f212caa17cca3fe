"""LU and Cholesky factorisations of matrices that are too large for registers.

Both are in Crout's order: each step finishes one row of a factor from the rows above it. Every
entry is thus written once, and neighbouring threads read neighbouring words. The arithmetic is that
of plain elimination, term for term.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from wgfuse.compiler.library.primitives import at, blank, has_teams, put, side_by_side
from wgfuse.core.philox import rounded


def _subtract_products(target: Any, k: Any, given: Any, rows: Any, weights: Any) -> None:
    """`target[k:] = given(k:) - weights[:k] @ rows[:k, k:]`, where `given` takes one index."""
    count = np.int32(len(target)) - k

    def term(p: Any, j: Any) -> Any:
        # Fused, this would leave a crumb where a row is a multiple of another.
        return rounded(at(rows, p, j) * at(weights, p))

    def whole_entry(offset: Any) -> None:
        """The loads of a batch do not wait for each other, which hides the delay of memory."""
        j, batch = k + offset, 8 if len(target) > 64 else 4
        rest, done = given(j), k - (k & (batch - 1))
        for turn in range(k // batch):
            for place in tuple(range(batch)):
                rest -= term(np.int32(turn) * batch + place, j)
        for left_over in range(k & (batch - 1)):
            rest -= term(done + np.int32(left_over), j)
        put(target, j, rest)

    def one_term(p: int) -> None:
        side_by_side((count,), lambda j: put(target, k + j, at(target, k + j) - term(p, k + j)))

    if has_teams():
        side_by_side((count,), whole_entry)
    else:  # This order suits a CPU's vectors.
        side_by_side((count,), lambda j: put(target, k + j, given(k + j)))
        for p in range(k):
            one_term(p)


def _pivot_row(column: Any, k: Any) -> Any:
    """Where the first of the largest entries from `k` on is."""
    best = k
    largest: Any = np.float64(-1)
    for offset in range(len(column) - k):
        i = k + np.int32(offset)
        size = abs(at(column, i))
        best, largest = np.where(size > largest, i, best), np.where(size > largest, size, largest)
    return np.minimum(np.maximum(best, 0), len(column) - 1)  # The bounds spare later checks.


def eliminated(a: Any, b: Any) -> tuple[Any, Any]:
    """Gauss's method with partial pivoting, on `a` with the columns of `b` beside it.

    It gives the sign of the row exchanges, and a matrix whose upper triangle is the result.
    """
    n = len(a)
    upper, column = blank((n, n + b.shape[1]), 0.0), blank((n,), 0.0)
    order = np.arange(n, dtype=np.int32)
    # The multipliers of each step, for the rows below it. They take the triangle that is left over.
    lower = upper[::-1, n - 1 :: -1]

    def step(k: Any) -> Any:
        _subtract_products(column, k, lambda i: float(at(a, at(order, i), k)), lower, upper[:, k])
        best = _pivot_row(column, k)
        pivot, row, displaced = at(column, best), at(order, best), at(order, k)

        def given(j: Any) -> Any:
            in_a = b.shape[1] == 0 or j < n
            return float(at(a, row, j)) if in_a else float(at(b, row, j - n))

        def exchange(i: Any) -> None:
            """Row `k` is done with, and the one that was there moves to the pivot's place."""
            if i < k:
                put(lower, (i, best), at(lower, i, k))
            elif i > k:
                entry = at(column, np.where(i == best, k, i))
                put(lower, (k, i), np.where(pivot == 0, 0.0, entry / pivot))
            else:
                put(order, best, displaced)

        _subtract_products(upper[k], k, given, upper, lower[:, best])
        side_by_side((n,), exchange)
        return best != k

    sign: Any = 1.0
    for k in range(n):
        sign = np.where(step(np.int32(k)), -sign, sign)
    return sign, upper


def back_substituted(m: Any) -> Any:
    """Solves U x = b, where `m` has the upper triangle U and then the columns of b. It spoils b."""
    n = len(m)
    x = m[:, n:]

    def step(k: Any) -> None:
        """Takes the unknowns of row `k` out of the rows above, which settles the next of those."""

        def update(i: Any, j: Any) -> None:
            rest = at(x, i, j) - at(m, i, k) * at(x, k, j)
            put(x, (i, j), rest / at(m, i, i) if i == k - 1 else rest)

        side_by_side((k, x.shape[1]), update)

    side_by_side(x.shape[1:], lambda j: put(x, (n - 1, j), at(x, n - 1, j) / at(m, n - 1, n - 1)))
    for k in range(n - 1, 0, -1):
        step(np.int32(k))
    return x.copy()


def lower_factor(a: Any) -> Any:
    """Cholesky's, from the lower triangle of `a`. It is worked out as its transpose."""
    n = len(a)
    # With rows of an odd length, the columns too are spread over the banks of a workgroup's memory.
    upper, column = blank((n, n | 1), 0.0), blank((n,), 0.0)

    def step(k: Any) -> None:
        _subtract_products(column, k, lambda i: float(at(a, i, k)), upper, upper[:, k])
        if at(column, k) <= 0:
            raise LinAlgError("Matrix is not positive definite")
        root = np.sqrt(at(column, k))

        def scale(j: Any) -> None:
            put(upper, (k, j), at(column, j) / root if j > k else np.where(j == k, root, 0.0))

        side_by_side((n,), scale)

    for k in range(n):
        step(np.int32(k))
    return upper[:, :n].T.copy()
