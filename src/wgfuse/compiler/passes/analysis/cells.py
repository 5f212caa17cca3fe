"""Takes a flat index apart into a row and a column."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.outline import Outline
from wgfuse.compiler.passes.analysis.prover import Prover, constant, minus

MAX_ADDENDS = 8  # That are searched for a multiple of a run-time stride.


class Cell(NamedTuple):
    row: AffineIndex
    column: AffineIndex


class FixedAxis(NamedTuple):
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

    @property
    def columns(self) -> ir.Operand:
        return ir.i32(self.width)

    def cell_of(self, access: ir.Access, prover: Prover) -> Cell | None:
        outer, rest = constant(0), prover.sum_of(access.index)
        if self.period < self.size:
            if not (parts := _divided(rest, self.period, prover, access)):
                return None
            outer, rest = parts
        if not (parts := _divided(rest, self.stride, prover, access)):
            return None
        return Cell(parts.row, outer.times(self.stride).plus(parts.column))

    def index_of(self, row: ir.Operand, column: ir.Operand, out: list[ir.Statement]) -> ir.Operand:
        stride = ir.i32(self.stride)
        if self.period < self.size:
            outer = append(out, "mul", append(out, "udiv", column, stride), ir.i32(self.period))
            column = append(out, "add", outer, append(out, "umod", column, stride))
        return append(out, "add", append(out, "mul", row, stride), column)


class RunTimeAxis(NamedTuple):
    """The first axis of an array whose rows have a length that is known only at run time."""

    size: int
    columns: ir.Value
    width: int  # The most that that can be.
    outline: Outline

    @property
    def rows(self) -> int:
        """Narrow rows may be more, so `cell_of` makes sure."""
        return self.size // self.width

    def cell_of(self, access: ir.Access, prover: Prover) -> Cell | None:
        row = column = constant(0)
        for addend in _addends(access.index, self.outline):
            match self.outline.definitions.get(addend):
                case ir.Let(_, "mul", (a, b)) if self.columns in (a, b):
                    row = row.plus(prover.sum_of(b if a is self.columns else a))
                case _:
                    column = column.plus(prover.sum_of(addend))
        cell = _carried(Cell(row, column), prover.sum_of(self.columns), prover, access)
        return cell if cell and prover.within(cell.row, 0, self.rows - 1, access) else None

    def index_of(self, row: ir.Operand, column: ir.Operand, out: list[ir.Statement]) -> ir.Operand:
        return append(out, "add", append(out, "mul", row, self.columns), column)


Axis = FixedAxis | RunTimeAxis


def axes_along(loop: ir.For, store: ir.Store, outline: Outline, prover: Prover) -> Iterator[Axis]:
    """Those that a loop may move a store along. The IR has no shapes, so these are guesses."""
    assert isinstance(store.memory, ir.Local)
    size = store.memory.size or 0
    if stride := abs(prover.sum_of(store.index).terms.get(loop.index, 0)):
        indices = (prover.sum_of(access.index) for access in outline.accesses[store.memory])
        factors = {abs(factor) for index in indices for factor in index.terms.values()}
        for period in sorted({size, *factors}, reverse=True):
            if period > stride and period % stride == 0 and size % period == 0:
                yield FixedAxis(size, stride, period)
    for addend in _addends(store.index, outline):
        match outline.definitions.get(addend):
            case ir.Let(_, "mul", (row, ir.Value() as columns)) if not outline.defines(
                loop, columns
            ):
                if loop.index in prover.sum_of(row).terms:
                    width = prover.most(prover.sum_of(columns), size, loop)
                    if width and width > 0:
                        yield RunTimeAxis(size, columns, width, outline)


def _addends(index: ir.Operand, outline: Outline) -> list[ir.Operand]:
    found: list[ir.Operand] = []
    pending = [index]
    while pending:
        match outline.definitions.get(each := pending.pop()):
            case ir.Let(_, "add", args) if len(found) + len(pending) < MAX_ADDENDS:
                pending += args
            case _:
                found.append(each)
    return found


def _divided(total: AffineIndex, unit: int, prover: Prover, at: ir.Statement) -> Cell | None:
    """The quotient and the remainder, as sums. A term may be in both, as in `D[i, j - i]`."""
    nearest = {term: round(factor / unit) for term, factor in total.terms.items()}
    quotient = constant(total.constant // unit).plus(AffineIndex(nearest))
    return _carried(Cell(quotient, minus(total, quotient.times(unit))), constant(unit), prover, at)


def _carried(cell: Cell, width: AffineIndex, prover: Prover, at: ir.Statement) -> Cell | None:
    """The same element, with a column that is certain to lie within its row."""
    for carry in 0, 1, -1:
        column = minus(cell.column, width.times(carry))
        if prover.proves(column, at) and prover.proves(minus(width, column, 1), at):
            return Cell(cell.row.plus(constant(carry)), column)
    return None
