"""Finds a loop that moves down a table, and the window of rows that it needs."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass, field

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.cells import Axis, Cell, axes_along
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.outline import Outline
from wgfuse.compiler.passes.analysis.prover import Prover, constant, minus
from wgfuse.compiler.passes.common.contraction.initialisers import Initialiser, initialiser_of

# Every pass copies the whole window, so it has few rows, or else few elements.
MAX_ROWS = 4
MAX_ELEMENTS = 17
LONG_LOOP = 4096  # Passes.
MAX_ACCESSES = 256  # The time to plan grows with their square.
MIN_BORDERED_WIDTH = 4  # In a narrower table, one column is too much of it to keep.


@dataclass
class ContractionPlan:
    """Pass `t` of the loop touches rows `first + step * (t + slot)`, for each slot of the window.

    Before and after the loop, the window has all but its last slot.
    """

    table: ir.Local
    loop: ir.For
    axis: Axis
    cells: dict[ir.Access, Cell]
    first: AffineIndex
    step: int
    depth: int  # The number of slots.
    slots: dict[ir.Access, AffineIndex]  # Of the accesses that are certain to be in the window.
    # The statements that access the table before the loop, in order, each with its accesses.
    before: dict[ir.Statement, list[ir.Access]]
    initialisers: dict[ir.Statement, Initialiser] = field(default_factory=dict)
    # One of them that fills a column in a way that cannot be replayed, such as by a running sum.
    border: ir.Statement | None = None

    def row(self, slot: AffineIndex) -> AffineIndex:
        return self.first.plus(slot.times(self.step))


def plan_for(table: ir.Local, outline: Outline, prover: Prover) -> ContractionPlan | None:
    stores = [access for access in outline.accesses[table] if isinstance(access, ir.Store)]
    if len(outline.accesses[table]) > MAX_ACCESSES:
        return None
    tried = set()
    for store in reversed(stores):
        for loop in reversed(outline.around(store)):
            if not isinstance(loop, ir.For) or not (parts := _parted(table, loop, outline)):
                continue
            for axis in axes_along(loop, store, outline, prover):
                if (loop, axis) not in tried:
                    tried.add((loop, axis))
                    plan = _window(table, loop, store, axis, *parts, outline, prover)
                    if plan and _find_initialisers(plan, outline):
                        return None if _may_be_shared(plan, outline, prover) else plan
    return None


def _parted(
    table: ir.Local, loop: ir.For, outline: Outline
) -> tuple[dict[ir.Statement, list[ir.Access]], list[ir.Access]] | None:
    """The accesses before a loop and those after it, if they all run in the order of the text.

    The later ones must be in the loop's own block, which only its last pass leads on to.
    """
    way: list[ir.Statement] = [loop]
    for outer in outline.around(loop):
        if isinstance(outer, ir.For | ir.Loop):
            if table.born < outer.born:  # It may hold something from that loop's last pass.
                return None
            break
        way.append(outer)
    before: dict[ir.Statement, list[ir.Access]] = defaultdict(list)
    after: list[ir.Access] = []
    for access in outline.accesses[table]:
        if outline.holds(loop, access):
            continue
        early = outline.numbers[access].start < outline.numbers[loop].start
        blocks = [outline.block_of[each] for each in (way if early else [loop])]
        for holder in access, *outline.around(access):
            if holder not in way and any(outline.block_of[holder] is each for each in blocks):
                (before[holder] if early else after).append(access)
                break
        else:
            return None
    return before, after


def _window(
    table: ir.Local,
    loop: ir.For,
    store: ir.Store,
    axis: Axis,
    before: dict[ir.Statement, list[ir.Access]],
    after: list[ir.Access],
    outline: Outline,
    prover: Prover,
) -> ContractionPlan | None:
    written = axis.cell_of(store, prover)
    if not written or abs(step := written.row.terms.get(loop.index, 0)) != 1:
        return None
    count = prover.sum_of(loop.count)
    fixed = {k: v for k, v in written.row.terms.items() if not outline.defines(loop, k)}
    origin = AffineIndex(fixed, written.row.constant)
    reach = min(max(MAX_ROWS, MAX_ELEMENTS // axis.width), axis.rows // 2)

    cells: dict[ir.Access, Cell] = {}
    offsets: dict[ir.Access, AffineIndex] = {}
    low = high = 0
    inside = [access for access in outline.accesses[table] if outline.holds(loop, access)]
    for access in [*after, *inside]:
        late = not outline.holds(loop, access)
        if not (cell := axis.cell_of(access, prover)):
            return None
        passes = count if late else AffineIndex({loop.index: 1})
        offset = minus(minus(cell.row, origin).times(step), passes)
        ahead, behind = (prover.most(offset.times(sign), reach, access) for sign in (1, -1))
        if ahead is None or behind is None or (late and not prover.proves(count, access)):
            return None
        low, high = min(low, -behind), max(high, ahead + late)
        if high - low >= reach:
            return None
        cells[access], offsets[access] = cell, constant(ahead) if ahead == -behind else offset

    first = origin.plus(constant(step * low))
    slots = {access: minus(offset, constant(low)) for access, offset in offsets.items()}
    for access in itertools.chain(*before.values()):
        if not (cell := axis.cell_of(access, prover)):
            return None
        cells[access], slot = cell, minus(cell.row, first).times(step)
        if prover.within(slot, 0, high - low - 1, access):
            slots[access] = slot
    return ContractionPlan(table, loop, axis, cells, first, step, high - low + 1, slots, before)


def _may_be_shared(plan: ContractionPlan, outline: Outline, prover: Prover) -> bool:
    """Whether it is a very long loop that never looks back, as that of `np.cumsum(x)[-1]` is.

    Many threads might share that, but not once a window ties each pass to the last.
    """
    slots = [slot for access, slot in plan.slots.items() if outline.holds(plan.loop, access)]
    if plan.depth == 1 or any(slot != slots[0] for slot in slots):
        return False
    return not prover.proves(minus(constant(LONG_LOOP), prover.sum_of(plan.loop.count)), plan.loop)


def _find_initialisers(plan: ContractionPlan, outline: Outline) -> bool:
    """Returns whether there is a way to set each row that is not in the window from the start."""
    for statement, accesses in plan.before.items():
        if not (outside := [access for access in accesses if access not in plan.slots]):
            continue
        rows = {each: plan.cells[each].row for each in outside if isinstance(each, ir.Store)}
        found = len(rows) == len(outside) and initialiser_of(statement, rows, plan.loop, outline)
        column, *others = (plan.cells[access].column for access in accesses)
        in_one_column = not column.terms and all(other == column for other in others)
        if found:
            plan.initialisers[statement] = found
        elif in_one_column and plan.axis.width >= MIN_BORDERED_WIDTH:
            plan.border = plan.border or statement
        else:
            return False
    return True
