"""Gives a column to each pass of the inner loops of a nest, and to each element that they touch.

The outer loop goes through *rows*, and each loop directly inside it is a *sweep* along one. The
columns are such that every access lies at a constant distance from the pass that makes it.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.cells import Axis, FixedAxis, axes_along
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
    sweeps: dict[ir.For, Sweep] = field(default_factory=dict)
    offsets: dict[ir.Access, Offset] = field(default_factory=dict)
    fixed: dict[ir.Access, int] = field(default_factory=dict)  # Of those outside the sweeps.


class _Element(NamedTuple):
    row: int | None
    offset: AffineIndex  # Within its row.


def find_columns(
    loop: ir.For, main: ir.For, arrays: Collection[ir.Memory], outline: Outline, prover: Prover
) -> Columns | None:
    """For some arrays that the sweeps touch. The columns rise with the passes of `main`."""
    elements: dict[ir.Access, _Element] = {}
    axes: dict[ir.Memory, Axis] = {}
    for array in arrays:
        inside = [each for each in outline.accesses[array] if outline.holds(loop, each)]
        if table := _in_table(loop, inside, outline, prover):
            axes[array], elements = table[0], elements | table[1]
        else:
            elements |= {each: _Element(None, prover.sum_of(each.index)) for each in inside}
    sweeps = sorted((it for it in loop.body if isinstance(it, ir.For)), key=lambda x: x is not main)
    own = {it: {x: elements[x] for x in ir.accesses(it.body) if x in elements} for it in sweeps}
    if not own[main]:
        return None
    anchor = max(own[main], key=lambda access: isinstance(access, ir.Store))
    shifts = {anchor.memory: 0}
    columns = Columns(elements[anchor].offset.terms.get(main.index, 0), shifts, axes)
    # The sweeps that share an array are placed in turn. Only stores can tell where an array lies,
    # so loads decide that as a last resort.
    while len(columns.sweeps) < len(sweeps) or len(columns.shifts) < len(arrays):
        waiting = (it for it in sweeps if it not in columns.sweeps)
        if sweep := next((it for it in waiting if any(x.memory in shifts for x in own[it])), None):
            if not _place_sweep(columns, sweep, own[sweep], outline, prover):
                return None
            continue
        known = len(shifts)
        for placed in columns.sweeps:
            _shift_arrays(columns, placed, own[placed], ir.Load)
        if len(shifts) == known:
            return None

    for access, (row, index) in elements.items():
        sweep = next((it for it in own if access in own[it]), None)
        distance = _distance(columns, sweep, index)
        if distance.terms:
            return None
        column = distance.constant + shifts[access.memory]
        columns.offsets[access] = Offset(row, column if sweep else 0)
        columns.fixed |= {} if sweep else {access: column}
    return columns


def _in_table(
    loop: ir.For, accesses: Sequence[ir.Access], outline: Outline, prover: Prover
) -> tuple[Axis, dict[ir.Access, _Element]] | None:
    """None unless each access keeps to one row of its array during a pass of the loop."""
    store = next(each for each in reversed(accesses) if isinstance(each, ir.Store))
    sweeps = [each for each in loop.body if isinstance(each, ir.For)]
    size, terms = getattr(store.memory, "size", 0), prover.sum_of(store.index).terms
    # The row may be any function of the counter, as it is in `D[i % 2, j]`.
    strides = (n for n in terms.values() if 1 < n < size and size % n == 0)
    for axis in (
        *axes_along(loop, store, outline, prover),
        *(FixedAxis(size, n, size) for n in strides),
    ):
        cells = {access: cell for access in accesses if (cell := axis.cell_of(access, prover))}
        rows = [cell.row.terms for cell in cells.values()]
        if len(cells) == len(accesses) and not any(it.index in x for x in rows for it in sweeps):
            moving = [term for term in rows[0] if outline.defines(loop, term)]
            step = rows[0][loop.index] if moving == [loop.index] else 0
            even = abs(step) == 1 and all(row == rows[0] for row in rows)
            return axis, {
                access: _Element(step * row.constant if even else None, column)
                for access, (row, column) in cells.items()
            }
    return None


def _place_sweep(
    columns: Columns,
    sweep: ir.For,
    elements: Mapping[ir.Access, _Element],
    outline: Outline,
    prover: Prover,
) -> bool:
    """Puts each pass at the element that it stores, or else at the rightmost that it loads."""
    known = {
        access: index.times(columns.direction).plus(constant(columns.shifts[access.memory]))
        for access, (_, index) in elements.items()
        if access.memory in columns.shifts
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
    _shift_arrays(columns, sweep, elements, ir.Store)
    return True


def _shift_arrays(
    columns: Columns, sweep: ir.For, elements: Mapping[ir.Access, _Element], kind: type
) -> None:
    """Each array that has no place yet gets one from the rightmost access of that kind."""
    distances = [
        (_distance(columns, sweep, index).constant, access)
        for access, (_, index) in elements.items()
        if isinstance(access, kind)
    ]
    for distance, access in sorted(distances, key=lambda each: -each[0]):
        columns.shifts.setdefault(access.memory, -distance)


def _distance(columns: Columns, sweep: ir.For | None, index: AffineIndex) -> AffineIndex:
    """From the column of a pass, or else from column zero, before the array's own shift."""
    column = index.times(columns.direction)
    if not sweep:
        return column
    first, step, _, _ = columns.sweeps[sweep]
    return minus(column, first.plus(AffineIndex({sweep.index: step})))
