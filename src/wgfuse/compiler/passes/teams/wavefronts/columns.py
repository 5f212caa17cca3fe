"""Gives a column to each pass of the inner loops of a nest, and to each element that they touch.

The outer loop goes through *rows*, and each loop directly inside it is a *sweep* along one. The
columns are such that every access lies at a constant distance from the pass that makes it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.cells import Axis, Cell, FixedAxis, axes_along
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.outline import Outline
from wgfuse.compiler.passes.analysis.prover import Prover, constant, minus

MAX_COLUMN = 2**15


class Sweep(NamedTuple):
    """Pass `j` is at column `first + step * j`, which lies from `low` to `high`."""

    first: AffineIndex
    step: int
    low: int
    high: int


class Offset(NamedTuple):
    """From a pass to the element that it touches. With no `row`, it may be in any."""

    row: int | None
    column: int


@dataclass
class Columns:
    """Element `e` of an array's row is at column `direction * e + shifts[array]`."""

    direction: int
    shifts: dict[ir.Memory, int]
    axes: dict[ir.Memory, Axis]  # Of the arrays that have several rows.
    cells: dict[ir.Access, Cell]
    holders: dict[ir.Access, ir.For]  # The sweep that makes it, if any does.
    sweeps: dict[ir.For, Sweep] = field(default_factory=dict)
    offsets: dict[ir.Access, Offset] = field(default_factory=dict)
    fixed: dict[ir.Access, int] = field(default_factory=dict)  # Of those outside the sweeps.


def find_columns(
    loop: ir.For, main: ir.For, arrays: Collection[ir.Memory], outline: Outline, prover: Prover
) -> Columns | None:
    """For some arrays that the sweeps touch. The columns rise with the passes of `main`."""
    cells: dict[ir.Access, Cell] = {}
    axes: dict[ir.Memory, Axis] = {}
    rows: dict[ir.Access, int] = {}
    for array in arrays:
        inside = [each for each in outline.accesses[array] if outline.holds(loop, each)]
        if table := _in_table(loop, inside, outline, prover):
            axes[array], own_cells = table
            cells, rows = cells | own_cells, rows | _row_offsets(loop, own_cells, outline)
        else:
            cells |= {each: Cell(constant(0), prover.sum_of(each.index)) for each in inside}
    sweeps = sorted((it for it in loop.body if isinstance(it, ir.For)), key=lambda x: x is not main)
    own = {it: [each for each in ir.accesses(it.body) if each in cells] for it in sweeps}
    if not own[main]:
        return None
    anchor = max(own[main], key=lambda access: isinstance(access, ir.Store))
    shifts, holders = {anchor.memory: 0}, {each: it for it in sweeps for each in own[it]}
    columns = Columns(cells[anchor].column.terms.get(main.index, 0), shifts, axes, cells, holders)
    # The sweeps that share an array are placed in turn. Only stores can tell where an array lies,
    # so loads decide that as a last resort.
    while len(columns.sweeps) < len(sweeps) or len(shifts) < len(arrays):
        waiting = (it for it in sweeps if it not in columns.sweeps)
        if sweep := next((it for it in waiting if any(x.memory in shifts for x in own[it])), None):
            if not _place_sweep(columns, sweep, own[sweep], outline, prover):
                return None
            continue
        known = len(shifts)
        _shift_arrays(columns, (x for it in columns.sweeps for x in own[it]))
        if len(shifts) == known:
            return None

    for access in cells:
        distance = _distance(columns, access)
        if distance.terms:
            return None
        column = distance.constant + shifts[access.memory]
        columns.offsets[access] = Offset(rows.get(access), column if access in holders else 0)
        columns.fixed |= {} if access in holders else {access: column}
    return columns


def _in_table(
    loop: ir.For, accesses: Sequence[ir.Access], outline: Outline, prover: Prover
) -> tuple[Axis, dict[ir.Access, Cell]] | None:
    """None unless they are to an array of several rows, and no sweep moves from row to row."""
    store = next(each for each in reversed(accesses) if isinstance(each, ir.Store))
    counters = {each.index for each in loop.body if isinstance(each, ir.For)}
    size, factors = getattr(store.memory, "size", 0), prover.sum_of(store.index).terms.values()
    # The row may be any function of the counter, as it is in `D[i % 2, j]`.
    guesses = [FixedAxis(size, n, size) for n in factors if 1 < n < size and size % n == 0]
    for axis in *axes_along(loop, store, outline, prover), *guesses:
        cells = {access: cell for access in accesses if (cell := axis.cell_of(access, prover))}
        level = all(counters.isdisjoint(row.terms) for row, _ in cells.values())
        if level and len(cells) == len(accesses):
            return axis, cells
    return None


def _row_offsets(
    loop: ir.For, cells: Mapping[ir.Access, Cell], outline: Outline
) -> dict[ir.Access, int]:
    """Empty unless they all move by one row at each pass of the loop."""
    terms, *others = (row.terms for row, _ in cells.values())
    moving = [term for term in terms if outline.defines(loop, term)]
    if moving != [loop.index] or abs(terms[loop.index]) != 1 or any(it != terms for it in others):
        return {}
    return {access: terms[loop.index] * row.constant for access, (row, _) in cells.items()}


def _place_sweep(
    columns: Columns, sweep: ir.For, accesses: Sequence[ir.Access], outline: Outline, prover: Prover
) -> bool:
    """Puts each pass at the element that it stores, or else at the rightmost that it loads."""
    known = {
        access: columns.cells[access].column.times(columns.direction).plus(constant(shift))
        for access in accesses
        if (shift := columns.shifts.get(access.memory)) is not None
    }
    column = known[max(known, key=lambda it: (isinstance(it, ir.Store), known[it].constant))]
    first, step = column.without([sweep.index]), column.terms.get(sweep.index, 0)
    if abs(step) != 1 or abs(columns.direction) != 1:
        return False
    if any(outline.defines(sweep, term) for term in first.terms):
        return False
    high, low = (prover.most(column.times(sign), MAX_COLUMN, sweep.body[0]) for sign in (1, -1))
    if high is None or low is None:
        return False
    columns.sweeps[sweep] = Sweep(first, step, -low, high)
    _shift_arrays(columns, (each for each in accesses if isinstance(each, ir.Store)))
    return True


def _shift_arrays(columns: Columns, accesses: Iterable[ir.Access]) -> None:
    """Each array that has no place yet gets one from the rightmost of these accesses to it."""
    shifts = {access: -_distance(columns, access).constant for access in accesses}
    for access in sorted(shifts, key=shifts.__getitem__):
        columns.shifts.setdefault(access.memory, shifts[access])


def _distance(columns: Columns, access: ir.Access) -> AffineIndex:
    """From the column of its pass, or else from column zero, before its array's shift."""
    column = columns.cells[access].column.times(columns.direction)
    if not (sweep := columns.holders.get(access)):
        return column
    first, step, _, _ = columns.sweeps[sweep]
    return minus(column, first.plus(AffineIndex({sweep.index: step})))
