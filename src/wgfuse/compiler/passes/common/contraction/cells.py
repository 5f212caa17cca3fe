"""Takes a flat index apart into a row and a column."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.prover import Prover, constant


class Cell(NamedTuple):
    row: AffineIndex
    column: AffineIndex


class Axis(NamedTuple):
    """That along which the rows of an array are counted. All its other axes make the columns."""

    size: int  # Of the array.
    stride: int
    period: int  # The stride of the axis before it, or the size if it is the first.

    @property
    def rows(self) -> int:
        return self.period // self.stride

    @property
    def width(self) -> int:
        return self.size // self.rows

    def cell_of(self, access: ir.Access, prover: Prover) -> Cell | None:
        outer, rest = constant(0), prover.sum_of(access.index)
        if self.period < self.size:
            if not (parts := _divided(rest, self.period, prover, access)):
                return None
            outer, rest = parts
        if not (parts := _divided(rest, self.stride, prover, access)):
            return None
        return Cell(parts[0], outer.times(self.stride).plus(parts[1]))

    def index_of(self, row: AffineIndex, column: int) -> AffineIndex:
        outer, inner = divmod(column, self.stride)
        return row.times(self.stride).plus(constant(outer * self.period + inner))


def axes_with(stride: int, size: int, indices: list[AffineIndex]) -> Iterator[Axis]:
    """The IR has no shapes, so these are guesses from the multiples that the indices have."""
    factors = {abs(factor) for index in indices for factor in index.terms.values()}
    for period in sorted({size, *factors}, reverse=True):
        if period > stride and period % stride == 0 and size % period == 0:
            yield Axis(size, stride, period)


def _divided(
    total: AffineIndex, unit: int, prover: Prover, at: ir.Statement
) -> tuple[AffineIndex, AffineIndex] | None:
    """The quotient and the remainder, if each is a sum of some of the terms."""
    whole = {term: factor // unit for term, factor in total.terms.items() if factor % unit == 0}
    rest = {term: factor for term, factor in total.terms.items() if factor % unit}
    for carry in 0, 1, -1:
        quotient = total.constant // unit + carry
        remainder = AffineIndex(rest, total.constant - quotient * unit)
        if prover.within(remainder, 0, unit - 1, at):
            return AffineIndex(whole, quotient), remainder
    return None
