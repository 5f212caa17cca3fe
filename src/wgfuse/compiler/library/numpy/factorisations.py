"""LU and Cholesky factorisations of matrices that are too large for registers.

Both are blocked and right-looking, as in LAPACK: they finish a few rows, and then subtract their
multiples from all the rest at once. So the whole matrix is gone through only once for each block.
The arithmetic is that of plain elimination, term for term.

A matrix is first padded to whole blocks, with an identity in its top left corner.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from wgfuse.compiler.library.primitives import at, blank, generate, has_teams, put, side_by_side

_TILE = 4  # A thread updates so many rows and columns, which share their loads.


def _block(n: int) -> int:
    """The rows that are finished together. Padding does not change that."""
    return _TILE if n <= 48 else 2 * _TILE


def _places(count: int) -> tuple[int, ...]:
    """A loop over these is written out."""
    return tuple(range(count))


def _padded(n: int, more: int, given: Any) -> Any:
    """`given(i, j)` for `n` rows, which have `more` columns beside their square."""
    pad = -n % _block(n)
    width = pad + n + more + -more % _TILE
    # With rows of an odd length, the columns too are spread over the banks of a workgroup's memory.
    m = blank((pad + n, width | 1), 0.0)[:, :width]

    def fill(i: Any, j: Any) -> None:
        real = (pad == 0 or (i >= pad) & (j >= pad)) and j < pad + n + more
        put(m, (i, j), float(given(i - pad, j - pad)) if real else float(i == j))

    side_by_side(m.shape, fill)
    return m


def _substitute(m: Any, row: Any, left: Any, width: Any, weight: Any, finish: Any) -> None:
    """Finishes `width` columns of a block's rows, by forward substitution.

    The block's row `i` is `m[row(i)]`, and its triangle of coefficients is `weight(i, k)`.
    `finish(i, j, rest)` divides by the diagonal.
    """

    def column(offset: Any) -> None:
        places, j = _places(_block(len(m))), left + offset
        done: Any = ()
        for i in places:
            rest = at(m, row(i), j)
            for k in _places(i):
                rest -= weight(i, k) * done[k]
            done = (*done, finish(i, j, rest))
        for i in places:
            put(m, (row(i), j), done[i])

    side_by_side((width,), column)


def _update(
    m: Any, row: Any, height: Any, left: Any, width: Any, weight: Any, wide: int, upper: bool
) -> None:
    """Subtracts the multiples of a finished block's rows from the `height` rows that follow it.

    `width` is a multiple of `wide`, that of a tile. With `upper`, only that triangle matters.
    """
    block = _block(len(m))

    def entry(i: Any, j: Any) -> None:
        rest = at(m, row(block + i), left + j)
        for k in _places(block):
            rest -= weight(block + i, k) * at(m, row(k), left + j)
        put(m, (row(block + i), left + j), rest)

    def line(i: Any) -> None:
        start = i & -_TILE if upper else 0
        side_by_side((width - start,), lambda j: entry(i, start + j))

    def tile(number: Any) -> None:
        """Its entries lie far apart, so that neighbouring threads touch neighbouring words."""
        top = number // np.maximum(across, 1)
        i = tuple([block + top + down * a for a in _places(_TILE)])
        j = tuple([left + number - top * across + across * b for b in _places(wide)])
        cells = tuple([(a, b) for a in _places(_TILE) for b in _places(wide)[a * upper :]])
        rows = tuple([row(each) for each in i])
        rests = tuple([at(m, rows[a], j[b]) for a, b in cells])
        for k in range(block):
            weights = tuple([weight(each, np.int32(k)) for each in i])
            above = tuple([at(m, row(np.int32(k)), each) for each in j])
            rests = tuple([rests[n] - weights[a] * above[b] for n, (a, b) in enumerate(cells)])
        for n, (a, b) in enumerate(cells):
            put(m, (rows[a], j[b]), rests[n])

    if has_teams():
        down, across = height // _TILE, width // wide
        side_by_side((down * across,), tile)
    else:  # This order suits a CPU's vectors.
        side_by_side((height,), line)


def _pivot_step(panel: Any, order: Any, k: Any, column: Any) -> Any:
    """Step `k` of elimination, on a block's columns. Returns whether it exchanged two rows."""
    best = k
    largest: Any = np.float64(-1)
    for offset in range(len(order) - k):
        i = k + np.int32(offset)
        size = abs(at(panel, column, at(order, i)))
        best, largest = np.where(size > largest, i, best), np.where(size > largest, size, largest)
    chosen, displaced = at(order, best), at(order, k)
    pivot = at(panel, column, chosen)

    def eliminate(offset: Any) -> None:
        i = k + offset
        row = np.where(offset == 0, chosen, np.where(i == best, displaced, at(order, i)))
        put(order, i, row)
        if offset > 0:
            factor = np.where(pivot == 0, 0.0, at(panel, column, row) / pivot)
            put(panel, (column, row), factor)
            for later in range(len(panel) - 1 - column):
                j = column + 1 + np.int32(later)
                put(panel, (j, row), at(panel, j, row) - factor * at(panel, j, chosen))

    side_by_side((len(order) - k,), eliminate)
    return best != k


def _eliminated(a: Any, b: Any) -> tuple[Any, Any, Any]:
    """Gauss's method with partial pivoting, on `a` with the columns of `b` beside it.

    No row moves. It gives the sign of the exchanges, and `m` and `order` such that the result is
    the upper triangle of `m[order]`.
    """
    n, more = b.shape
    m = _padded(n, more, lambda i, j: at(a, i, j) if more == 0 or j < n else at(b, i, j - n))
    size, block = len(m), _block(len(m))
    order, panel = generate((size,), np.int32), blank((block, size | 1), 0.0)

    def advance(first: Any) -> Any:
        def row(i: Any) -> Any:
            return at(order, first + i)

        def weight(i: Any, k: Any) -> Any:
            return at(panel, k, row(i))

        side_by_side(
            (size - first, block), lambda i, k: put(panel, (k, row(i)), at(m, row(i), first + k))
        )
        odd: Any = False
        for k in range(block):
            odd ^= bool(_pivot_step(panel, order, first + np.int32(k), np.int32(k)))
        side_by_side((block, block), lambda i, k: put(m, (row(i), first + k), weight(i, k)))
        left = first + block
        _substitute(m, row, left, m.shape[1] - left, weight, lambda i, j, rest: rest)
        _update(m, row, size - left, left, m.shape[1] - left, weight, _TILE, upper=False)
        return odd

    sign: Any = 1.0
    for number in range(size // block):
        sign = np.where(advance(np.int32(number) * block), -sign, sign)
    return sign, m, order


def _diagonal(m: Any, order: Any, n: int) -> Any:
    return generate((n,), lambda i: at(m, at(order, len(m) - n + i), len(m) - n + i))


def pivots(a: Any) -> tuple[Any, Any]:
    """The sign of the row exchanges, and the diagonal of U."""
    sign, m, order = _eliminated(a, a[:, :0])
    return sign, _diagonal(m, order, len(a))


def solution(a: Any, b: Any) -> Any:
    _, m, order = _eliminated(a, b)
    if not np.all(_diagonal(m, order, len(a))):
        raise LinAlgError("Singular matrix")
    size, block = len(m), _block(len(m))
    wide = min(b.shape[1], _TILE) or 1
    width = b.shape[1] + -b.shape[1] % wide

    def retreat(last: Any) -> None:
        """Back substitution is forward substitution, with the rows and columns in reverse."""

        def row(i: Any) -> Any:
            return at(order, last - i)

        def weight(i: Any, k: Any) -> Any:
            return at(m, row(i), last - k)

        _substitute(m, row, size, width, weight, lambda i, j, rest: rest / weight(i, i))
        _update(m, row, last + 1 - block, size, width, weight, wide, upper=False)

    for number in range(size // block):
        retreat(size - 1 - np.int32(number) * block)
    return generate(b.shape, lambda i, j: at(m, at(order, size - len(a) + i), size + j))


def _corner_factor(corner: Any, size: int) -> Any:
    """The rows of Cholesky's factor of `corner(i, j)`, and the reciprocals of its diagonal.

    They are tuples, so that each thread has them in its registers.
    """
    rows: Any = ()
    scales: Any = ()
    for i in _places(size):
        row: Any = ()
        for j in _places(i + 1):
            rest = corner(i, j)
            for k in _places(j):
                rest -= row[k] * (row if i == j else rows[j])[k]
            if i == j and rest <= 0:
                raise LinAlgError("Matrix is not positive definite")
            row = (*row, np.sqrt(rest) if i == j else rest * scales[j])
        rows, scales = (*rows, row), (*scales, 1 / row[i])
    return rows, scales


def lower_factor(a: Any) -> Any:
    """Cholesky's, from the lower triangle of `a`. It is worked out as its transpose."""
    m = _padded(len(a), 0, lambda i, j: at(a, j, i) if j >= i else 0.0)
    size, block = len(m), _block(len(m))

    def advance(first: Any) -> None:
        def row(i: Any) -> Any:
            return first + i

        def finish(i: int, j: Any, rest: Any) -> Any:
            return np.where(j == row(i), corner[i][i], rest * scales[i])

        corner, scales = _corner_factor(lambda i, j: at(m, row(j), row(i)), block)
        _substitute(m, row, first, size - first, lambda i, k: corner[i][k], finish)
        left, rest = first + block, size - first - block
        _update(m, row, rest, left, rest, lambda i, k: at(m, row(k), row(i)), _TILE, upper=True)

    for number in range(size // block):
        advance(np.int32(number) * block)
    pad = size - len(a)
    return generate(a.shape, lambda i, j: np.where(j <= i, at(m, pad + j, pad + i), 0.0))
