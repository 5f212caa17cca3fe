"""Genes: the real numbers that the methods vary, and how they become an objective's parameters.

A gene is its parameter, or the logarithm of that. An integer's gene has half a unit more at each
end, so that every value gets an equal share.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.evolve.space import Reals, Space

# A normal distribution keeps at least this σ, in steps, on an integer. With less it would stop
# trying the neighbouring values long before the real parameters had settled.
INTEGER_SPREAD = 0.2
# Its first σ is this share of the range. It never grows beyond that, as wider draws would only be
# reflected at the bounds.
FIRST_SPREAD = 0.25


class Gene(NamedTuple):
    """One row of the table of genes, or with an array in each field, the whole table."""

    low: Any
    high: Any
    first: Any  # The search starts between these two. They are `low` and `high` unless open.
    last: Any
    x0: Any  # It is NaN if there is none.
    least_spread: Any  # It is zero unless the parameter is an integer.

    def start(self, child: int, unit: float) -> Any:
        """Its value in a child of the first generation, given a uniform draw."""
        drawn = min(self.first + (self.last - self.first) * unit, self.last)
        return drawn if child or math.isnan(self.x0) else self.x0


def gene_table(space: Space) -> Reals:
    """A row for each parameter, with the fields of `Gene`."""

    def scaled(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.log(values, out=values.copy(), where=space.log)

    low, high = _inwards(space).T.astype(np.float64)
    low, high = scaled(low - space.integer / 2), scaled(high + space.integer / 2)
    x0 = np.full(len(space), np.nan) if space.x0 is None else np.clip(scaled(space.x0), low, high)
    reach = np.where(space.log, math.log(10), np.maximum(abs(x0), 1 + 2 * space.integer))
    open_below, open_above = np.isinf(space.bounds).T
    first = np.where(open_below, np.maximum(x0 - reach, low), low)
    last = np.where(open_above, np.minimum(x0 + reach, high), high)
    step = np.where(space.log, 1 / np.maximum(space.limits[:, 1], 1), 1)
    table = Gene(low, high, first, last, x0, INTEGER_SPREAD * step * space.integer)
    return np.column_stack(table).astype(space.real)


def decoding_table(space: Space) -> Reals:
    """A row for each parameter: low, high, whether it is an integer, and whether it is a log."""
    return np.column_stack([_inwards(space), space.integer, space.log]).astype(space.real)


def decode(
    thread: int, generation: int, box: Any, table: Any, candidates: Any, stride: int, points: Any
) -> None:
    """Turns genes into points. They are kept, so that a result is just what the objective got."""
    row, column = divmod(thread, points.shape[1])
    gene = Gene(*box[column])
    low, high, integer, log = table[column]
    value = candidates[generation % 2 * stride + row, column]
    if log:  # `exp` could round past a bound, or stop short of it.
        value = low if value <= gene.low else high if value >= gene.high else np.exp(value)
    points[row, column] = min(max(np.floor(value + 0.5) if integer else value, low), high)


def _inwards(space: Space) -> Reals:
    """The limits in the search's floats, rounded so that no candidate lies outside them."""
    bounds = space.limits
    nearest, middle = bounds.astype(space.real), np.array([np.inf, -np.inf], space.real)
    outside = np.sign(nearest - bounds) == [-1, 1]
    inward = np.where(outside, np.nextafter(nearest, middle), nearest)
    return np.where(inward[:, :1] <= inward[:, 1:], inward, nearest)
