"""Has a recurrence work on copies of the latest rows of a table that must be kept whole.

    for i in range(1, n):                       previous = D[0]
        for j in range(1, m):                   for i in range(1, n):
            D[i, j] = f(D[i - 1, j],                current = D[i]
                        D[i, j - 1])                for j in range(1, m):
                                                        current[j] = f(previous[j], current[j - 1])
                                                    D[i] = previous[:] = current

The copies end up in registers, so no cell waits for the table's memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.prover import constant
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.wavefronts.recurrences import MAX_REACH, Recurrence

MAX_AGE = 2  # The rows above the present one that may have copies.


def buffer_rows(kernel: ir.Kernel, recurrences: Iterable[Recurrence], near_words: int) -> bool:
    """Returns whether it changed any. A table of more than `near_words` will lie in scratch."""
    new: dict[ir.Statement, Code] = {}
    for recurrence in recurrences:
        for table in recurrence.columns.axes:
            if isinstance(table, Local) and (ages := _ages(recurrence, table)):
                before = _Buffers(recurrence, table, ages).run(far=table.words > near_words)
                new[recurrence.loop] = before + new.get(recurrence.loop, [recurrence.loop])
    ir.splice(kernel.body, new)
    return bool(new)


def _ages(recurrence: Recurrence, table: Local) -> dict[ir.Access, int]:
    """How far above the row that is stored each access lies. Empty if copies would not do."""
    columns = recurrence.columns
    offsets = {it: offset for it, offset in columns.offsets.items() if it.memory is table}
    stored, *others = {offset for it, offset in offsets.items() if isinstance(it, ir.Store)}
    # A band would have to write back much more than it has changed.
    if others or stored.row is None or any(it.first.terms for it in columns.sweeps.values()):
        return {}
    if stored.column or any(column < -MAX_REACH for _, column in offsets.values()):
        return {}
    ages = {it: stored.row - (row or 0) for it, (row, _) in offsets.items()}
    return ages if any(offsets[it].column < 0 <= age for it, age in ages.items()) else {}


class _Buffers:
    def __init__(self, recurrence: Recurrence, table: Local, ages: dict[ir.Access, int]) -> None:
        self._loop, self._columns = recurrence.loop, recurrence.columns
        self._table, self._axis, self._ages = table, recurrence.columns.axes[table], ages
        self._stores = [access for access in ages if isinstance(access, ir.Store)]
        offsets = self._columns.offsets
        self._near = [x for x, age in ages.items() if offsets[x].column <= 0 <= age <= MAX_AGE]

    def run(self, far: bool) -> Code:
        """Changes the loop, and returns what must go before it."""
        table, near, before = self._table, self._near, Code()
        source = self._snapshot(before) if far else table
        births = [ir.now(), *[table.born] * max(self._ages[access] for access in near)]
        rows = [Local(table.type, self._axis.width, table.name, born) for born in births]

        def fetch(age: int, counter: Operand) -> Code:
            def step(out: Code, element: Operand, index: Operand) -> None:
                out.append(ir.Store(rows[age], element, load(out, source, index)))

            return self._along(near, age, counter, step)

        def write_back(out: Code, element: Operand, index: Operand) -> None:
            out.append(ir.Store(table, index, load(out, rows[0], element)))

        after = self._along(self._stores, 0, self._loop.index, write_back)
        for age in reversed(range(1, len(rows))):
            before += fetch(age, ZERO)
            loop, element = self._over(near)
            loop.body.append(ir.Store(rows[age], element, load(loop.body, rows[age - 1], element)))
            after.append(loop)
        entering, new = fetch(0, self._loop.index), dict[ir.Statement, Code]()
        for access in near:
            code = new[access] = []
            access.memory = rows[self._ages[access]]
            access.index = self._columns.cells[access].column.computed(code)
            code.append(access)
        ir.splice(self._loop.body, new)
        self._loop.body[:] = [*entering, *self._loop.body, *after]
        return before

    def _snapshot(self, out: Code) -> Local:
        """A copy of the table as it was, if no strip then touches another's part of the table.

        The steps then need no barrier for scratch, which is much slower than a workgroup's own.
        """
        table, offsets = self._table, self._columns.offsets
        others = [access for access in self._ages if access not in self._near]
        foreign = [access for access in others if offsets[access].column]
        if not foreign or any(self._ages[access] > 0 for access in foreign):
            return table
        copy, index = Local(table.type, table.size, table.name), Value(I32, hint="i")
        out.append(loop := ir.For(index, i32(table.size or 0), []))
        loop.body.append(ir.Store(copy, index, load(loop.body, table, index)))
        for access in others:
            access.memory = copy if self._ages[access] <= 0 else table
        return copy

    def _over(self, accesses: Iterable[ir.Access]) -> tuple[ir.For, Operand]:
        """A loop from left to right over the elements of a row that those may touch."""
        columns, ends = self._columns, list[int]()
        for access in accesses:
            sweep = columns.holders.get(access)
            span = columns.sweeps[sweep][2:] if sweep else [columns.fixed[access]]
            ends += [end + columns.offsets[access].column for end in span]
        elements = [columns.direction * (end - columns.shifts[self._table]) for end in ends]
        low, high = max(min(elements), 0), min(max(elements), self._axis.width - 1)
        loop = ir.For(Value(I32, hint="i"), i32(high - low + 1), [])
        first = low if columns.direction > 0 else high
        return loop, AffineIndex({loop.index: columns.direction}, first).computed(loop.body)

    def _along(
        self,
        accesses: Iterable[ir.Access],
        age: int,
        counter: Operand,
        step: Callable[[Code, Operand, Operand], None],
    ) -> Code:
        """`step` is given each such element that the table has, and its index in the table."""
        axis, index, out = self._axis, self._loop.index, Code()
        stored = self._columns.cells[self._stores[0]].row
        row_sum = stored.plus(constant(-age * stored.terms[index]))
        row = (row_sum if counter is index else row_sum.without([index])).computed(out)
        inside = append(out, "le", ZERO, row), append(out, "lt", row, i32(axis.rows))
        real = append(out, "and", *inside)
        loop, element = self._over(accesses)
        real = append(loop.body, "and", real, append(loop.body, "lt", element, axis.columns))
        step(code := Code(), element, axis.index_of(row, element, code))
        loop.body.append(ir.If(real, code))
        return [*out, loop]
