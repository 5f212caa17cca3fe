"""Puts a window of rows in the place of a table."""

from __future__ import annotations

import functools

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.outline import Outline
from wgfuse.compiler.passes.analysis.prover import Prover, constant, minus
from wgfuse.compiler.passes.common.contraction.initialisers import initialiser_of, only_if_equal
from wgfuse.compiler.passes.common.contraction.planning import Plan, plan_for

SMALL_TABLE = 32  # Elements. One of up to so many costs little to keep whole.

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
                _contract(kernel, plan, outline, prover)
            outline, prover, changed = Outline(kernel), Prover(kernel), True
    return changed


def _moved(access: ir.Access, memory: ir.Local, index: AffineIndex) -> Code:
    code: Code = []
    at = index.computed(code) if memory.size else ir.ZERO
    if isinstance(access, ir.Load):
        return [*code, ir.Load(access.result, memory, at)]
    return [*code, ir.Store(memory, at, access.value)]


def _copy(index: ir.Value, count: int, source: Place, target: Place) -> ir.For:
    value = ir.Value(source[0].type)
    body = _moved(ir.Load(value, source[0]), *source)
    body += _moved(ir.Store(target[0], ir.ZERO, value), *target)
    return ir.For(index, ir.const(ir.I32, count), body)


class _Window:
    """Each slot is an array of its own, unless some access chooses its slot at run time."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        table, width = plan.table, plan.axis.width
        self._joined = any(slot.terms for slot in plan.slots.values())
        sizes = [plan.depth * width] if self._joined else [width] * plan.depth
        self._arrays = [
            ir.Local(table.type, size if size > 1 else None, table.name, table.born)
            for size in sizes
        ]

    def _place(self, slot: AffineIndex, column: AffineIndex) -> Place:
        if self._joined:
            return self._arrays[0], slot.times(self._plan.axis.width).plus(column)
        return self._arrays[slot.constant], column

    def access(self, slot: AffineIndex, access: ir.Access) -> Code:
        return _moved(access, *self._place(slot, self._plan.cells[access].column))

    def shift(self) -> Code:
        code: Code = []
        for slot in range(1, self._plan.depth):
            column = AffineIndex({(index := ir.Value(ir.I32)): 1})
            places = self._place(constant(slot), column), self._place(constant(slot - 1), column)
            code.append(_copy(index, self._plan.axis.width, *places))
        return code


def _contract(kernel: ir.Kernel, plan: Plan, outline: Outline, prover: Prover) -> None:
    window, last = _Window(plan), constant(plan.depth - 1)
    new: dict[ir.Statement, Code] = {
        access: window.access(slot, access) for access, slot in plan.slots.items()
    }
    starting = [constant(slot) for slot in range(plan.depth - 1)]
    entering: Code = []
    for statement, initialiser in plan.initialisers.items():
        row = plan.row(last.plus(AffineIndex({plan.loop.index: 1})))
        entering += initialiser.replay(row, functools.partial(window.access, last))
        # Its stores to the first rows stay in order with its other accesses, if it has any.
        in_place = len(initialiser.stores) < len(plan.before[statement])
        for store in initialiser.stores:
            new[store] = [
                each
                for slot in (starting if in_place else [])
                for each in only_if_equal(
                    plan.row(slot), initialiser.line, window.access(slot, store)
                )
            ]
        if not in_place:
            code = new.setdefault(statement, [statement])  # What is left of it has its checks.
            for slot in starting:
                code += initialiser.replay(plan.row(slot), functools.partial(window.access, slot))
    ir.splice(kernel.body, new)
    plan.loop.body[:] = [*entering, *plan.loop.body, *window.shift()]


def _with_border_apart(
    plan: Plan, border: ir.Statement, outline: Outline, prover: Prover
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
    row = AffineIndex({(index := ir.Value(ir.I32)): 1})
    back = _copy(
        index, plan.axis.rows, (apart, row), (table, plan.axis.index_of(row, column.constant))
    )
    new[border] = [*new.get(border, [border]), back]
    return new
