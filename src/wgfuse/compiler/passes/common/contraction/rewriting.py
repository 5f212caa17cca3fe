"""Puts a window of rows in the place of a table."""

from __future__ import annotations

import functools
import itertools

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import load
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.outline import Outline
from wgfuse.compiler.passes.analysis.prover import Prover, constant, minus
from wgfuse.compiler.passes.common.contraction.initialisers import initialiser_of, only_if_equal
from wgfuse.compiler.passes.common.contraction.planning import ContractionPlan, plan_for

SMALL_TABLE = 32  # Elements. One of up to so many costs little to keep whole.
SHORT_ROW = 130  # Elements. Two such rows still fit in a GPU thread's registers.

Code = list[ir.Statement]
Place = tuple[ir.Local, AffineIndex]


def contract_tables(kernel: ir.Kernel) -> bool:
    """Returns whether it contracted any."""
    stored = dict.fromkeys(s.memory for s in ir.walk(kernel.body) if isinstance(s, ir.Store))
    tables = [it for it in stored if isinstance(it, ir.Local) and (it.size or 0) > SMALL_TABLE]
    if not tables:
        return False
    outline, prover, changed = Outline(kernel), Prover(kernel), False
    for table in tables:
        while plan := plan_for(table, outline, prover):
            if plan.border:
                ir.splice(kernel.body, _with_border_apart(plan, plan.border, outline, prover))
            else:
                _widen_fills(plan, outline)
                _contract(kernel, plan)
            outline, prover, changed = Outline(kernel), Prover(kernel), True
    return changed


def _moved(access: ir.Access, memory: ir.Local, index: AffineIndex) -> Code:
    code: Code = []
    at = index.computed(code) if memory.size else ir.ZERO
    if isinstance(access, ir.Load):
        return [*code, ir.Load(access.result, memory, at)]
    return [*code, ir.Store(memory, at, access.value)]


class _LiveRows:
    """Each slot is an array of its own, unless some access chooses its slot at run time."""

    def __init__(self, plan: ContractionPlan) -> None:
        self._plan = plan
        table, width = plan.table, plan.axis.width
        self._joined = any(slot.terms for slot in plan.slots.values())
        sizes = [plan.depth * width] if self._joined else [width] * plan.depth
        born = table.born if plan.depth > 1 else ir.now()  # One slot lasts for only one pass.
        self._arrays = [ir.Local(table.type, n if n > 1 else None, table.name, born) for n in sizes]

    def _place(self, slot: AffineIndex, column: AffineIndex) -> Place:
        if self._joined:
            return self._arrays[0], slot.times(self._plan.axis.width).plus(column)
        return self._arrays[slot.constant], column

    def access(self, slot: AffineIndex, access: ir.Access) -> Code:
        return _moved(access, *self._place(slot, self._plan.cells[access].column))

    def shift(self) -> Code:
        code: Code = []
        for slot in range(1, self._plan.depth):
            index, value = ir.Value(ir.I32), ir.Value(self._plan.table.type)
            column = AffineIndex({index: 1})
            source, target = (self._place(constant(x), column) for x in (slot, slot - 1))
            body = _moved(ir.Load(value, source[0]), *source)
            body += _moved(ir.Store(target[0], ir.ZERO, value), *target)
            code.append(ir.For(index, _columns_to_set(self._plan), body))
        return code


def _columns_to_set(plan: ContractionPlan) -> ir.Operand:
    """A short row is set up to its capacity. In registers, that needs no test at each element."""
    width = plan.axis.width
    return ir.i32(width) if width <= SHORT_ROW else plan.axis.columns


def _widen_fills(plan: ContractionPlan, outline: Outline) -> None:
    """Has each loop that gives a whole row one number go on to the row's capacity."""
    for store in (store for each in plan.initialisers.values() for store in each.stores):
        match outline.around(store)[:1]:
            case [ir.For(index, count, body) as loop] if count is plan.axis.columns:
                row, column = plan.cells[store]
                alone = all(each is store or isinstance(each, ir.Let) for each in body)
                along_row = column == AffineIndex({index: 1}) and index not in row.terms
                if alone and along_row and isinstance(store.value, ir.Const):
                    loop.count = _columns_to_set(plan)


def _contract(kernel: ir.Kernel, plan: ContractionPlan) -> None:
    window, last = _LiveRows(plan), constant(plan.depth - 1)
    new: dict[ir.Statement, Code] = {
        access: window.access(slot, access) for access, slot in plan.slots.items()
    }
    starting = [constant(slot) for slot in range(plan.depth - 1)]
    entering: Code = []
    for statement, initialiser in plan.initialisers.items():
        row = plan.row(last.plus(AffineIndex({plan.loop.index: 1})))
        entering += initialiser.replay(row, functools.partial(window.access, last))
        new |= {store: [] for store in initialiser.stores}
        if len(initialiser.stores) < len(plan.before[statement]):
            # Its stores to the first rows must stay in order with its other accesses to them.
            for store, slot in itertools.product(initialiser.stores, starting):
                code = window.access(slot, store)
                new[store] += only_if_equal(plan.row(slot), initialiser.line, code)
        else:
            code = new.setdefault(statement, [statement])  # What is left of it has its checks.
            for slot in starting:
                code += initialiser.replay(plan.row(slot), functools.partial(window.access, slot))
    ir.splice(kernel.body, new)
    plan.loop.body[:] = [*entering, *plan.loop.body, *window.shift()]
    plan.loop.disjoint &= plan.depth == 1


def _with_border_apart(
    plan: ContractionPlan, border: ir.Statement, outline: Outline, prover: Prover
) -> dict[ir.Statement, Code]:
    """Has a statement fill an array of its own, which a plain initialiser copies to its column."""
    table, cells = plan.table, plan.cells
    column = cells[plan.before[border][0]].column
    apart = ir.Local(table.type, plan.axis.rows, table.name, table.born)

    def mirrored(access: ir.Access) -> Code:
        return _moved(access, apart, cells[access].row)

    def may_meet(store: ir.Store) -> bool:
        gaps = minus(cells[store].column, column, 1), minus(column, cells[store].column, 1)
        return not any(prover.proves(gap, store) for gap in gaps)

    new: dict[ir.Statement, Code] = {}
    for statement, accesses in plan.before.items():
        if statement is border:
            break
        columns = {x: cells[x].column for x in accesses if isinstance(x, ir.Store) and may_meet(x)}
        if columns and (initialiser := initialiser_of(statement, columns, statement, outline)):
            new[statement] = [statement, *initialiser.replay(column, mirrored)]
        else:
            for store, own in columns.items():
                new[store] = [store, *only_if_equal(own, column, mirrored(store))]
    new |= {access: mirrored(access) for access in plan.before[border]}
    row, back = ir.Value(ir.I32), list[ir.Statement]()
    value = load(back, apart, row)
    back.append(ir.Store(table, plan.axis.index_of(row, ir.i32(column.constant), back), value))
    new.setdefault(border, [border]).append(ir.For(row, ir.i32(plan.axis.rows), back))
    return new
