"""Finds the nests in which a cell needs only cells above it and to its left.

Both loops of such a nest carry dependences, as in an edit distance or a sweep of Gauss-Seidel. But
if the columns are cut into strips, a strip can start on a row as soon as the strip to its left has
finished that row, so the strips can work side by side along a diagonal.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import access_counts, own_locals
from wgfuse.compiler.passes.analysis.liveness import flow_of
from wgfuse.compiler.passes.analysis.outline import Outline
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops, Serial
from wgfuse.compiler.passes.analysis.prover import Prover
from wgfuse.compiler.passes.analysis.reductions import Tracer, Web
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.wavefronts.columns import Columns, find_columns
from wgfuse.core.errors import OutOfBits
from wgfuse.core.program import FaultSite

FEWEST_PASSES = 24  # With fewer rows or columns, a diagonal is too short to share.
MAX_REACH = 4  # The columns between a cell and one that it needs.
MAX_STATEMENTS = 500  # In a row. Each strip has several copies of them.
MANY_ROWS = 2**16  # It does not try to prove a larger bound on them.
MAX_ROUNDS = 4  # For the pins of what outlasts a row to settle.

Pinned = ir.Statement | ir.Operand | ir.Memory


@dataclass
class Recurrence:
    loop: ir.For
    most_rows: int
    main: ir.For  # The first sweep that carries a dependence.
    columns: Columns
    origin: int  # The first strip starts here, and also has the few columns further left.
    last: int
    own: set[ir.Local]  # What holds nothing from one row to the next, nor after the last.
    # The arrays that all rows use, and in which a pass stores only at its own column and loads
    # nothing to the right of that. Each strip can keep its part of one to itself.
    lines: list[ir.Local] = field(default_factory=list)
    owned: list[ir.Memory] = field(default_factory=list)  # No two strips share an element of one.
    kept: list[ir.Local] = field(default_factory=list)  # The variables that outlast a row.
    reductions: list[Web] = field(default_factory=list)
    # The variables that each sweep hands along its row.
    carried: dict[ir.For, list[ir.Local]] = field(default_factory=dict)
    # The statements between sweeps, and the variables, that belong to the strip of one column.
    # Every strip can work out the others for itself.
    pins: dict[Pinned, int] = field(default_factory=dict)
    reach: int = 1  # No strip may be narrower.
    # The steps that a strip takes for each row: two if a cell needs one above it and to its right.
    pace: int = 1
    sites: list[FaultSite] = field(default_factory=list)  # Empty unless their order matters.


def has_deep_nest(kernel: ir.Kernel) -> bool:
    """A quick test, which most kernels with no recurrence fail."""
    loops = (each for each in ir.walk(kernel.body) if isinstance(each, ir.For))
    return any(map(_candidates, loops))


def find_recurrences(kernel: ir.Kernel) -> list[Recurrence]:
    """None of them lies inside another."""
    analysis = ParallelLoops(kernel)
    trips = TripCounts(kernel, analysis.indices)
    mains: dict[ir.For, ir.For] = {}
    for loop in analysis.indices.loops.values():
        long = [it for it in _candidates(loop) if trips.most(it) >= FEWEST_PASSES]
        main = next((it for it in long if isinstance(analysis[it], Serial)), None)
        if main and isinstance(analysis[loop], Serial):
            mains[loop] = main
    if not mains:
        return []
    outline, prover, found = Outline(kernel), Prover(kernel), list[Recurrence]()
    for loop, main in reversed(mains.items()):
        if not any(outline.holds(loop, each.loop) for each in found):
            finder = _RecurrenceFinder(kernel, loop, outline)
            rows = prover.most(prover.sum_of(loop.count), MANY_ROWS, loop) or trips.most(loop)
            found += filter(None, [finder.recurrence(main, rows, prover)])
    return found


def _candidates(loop: ir.For) -> list[ir.For]:
    """Its inner loops that may be long, and that load and store the same array or variable."""

    def is_long(each: ir.For) -> bool:
        return not isinstance(each.count, ir.Const) or each.count.value >= FEWEST_PASSES

    def may_recur(sweep: ir.For) -> bool:
        loaded = {each.memory for each in ir.walk(sweep.body) if isinstance(each, ir.Load)}
        written = ir.written(sweep.body)
        return not all(map(ir.is_variable, written)) and not loaded.isdisjoint(written)

    sweeps = (each for each in loop.body if isinstance(each, ir.For) and is_long(loop))
    return [each for each in sweeps if is_long(each) and not each.disjoint and may_recur(each)]


class _RecurrenceFinder:
    def __init__(self, kernel: ir.Kernel, loop: ir.For, outline: Outline) -> None:
        self._loop, self._outline, self._counts = loop, outline, access_counts(kernel.body)
        self._sweeps = [each for each in loop.body if isinstance(each, ir.For)]
        self._statements = list(ir.walk(loop.body))
        stores = (each for each in self._statements if isinstance(each, ir.Store))
        self._written = list(dict.fromkeys(store.memory for store in stores))

    def recurrence(self, main: ir.For, most_rows: int, prover: Prover) -> Recurrence | None:
        loop, sweeps = self._loop, self._sweeps
        if len(self._statements) > MAX_STATEMENTS or ir.escapes(loop.body):
            return None
        if not all(map(_may_be_reordered, self._written)):
            return None
        own = self._private(loop)
        touched = {it.memory for sweep in sweeps for it in ir.accesses(sweep.body)}
        swept = {it for sweep in sweeps for it in ir.written(sweep.body)}
        inner = {it for sweep in sweeps for it in self._private(sweep)}
        arrays = [it for it in self._written if isinstance(it, ir.Local) and it.size]
        arrays = [it for it in arrays if it in (swept if it in own else touched) - inner]
        if not (columns := find_columns(loop, main, arrays, self._outline, prover)):
            return None

        ends = [*columns.fixed.values()]
        for sweep, (_, _, low, high) in columns.sweeps.items():
            offsets = (columns.offsets.get(access) for access in ir.accesses(sweep.body))
            ends += [high, *(low + min(it.column, 0) for it in offsets if it)]
        origin = columns.sweeps[main].low
        origin = origin if origin - min(ends) <= MAX_REACH else min(ends)
        found = Recurrence(loop, most_rows, main, columns, origin, max(ends), own)
        found.lines = [array for array in arrays if self._is_line(array, columns)]
        found.owned = [it for it in self._written if self._is_owned(it, columns)]
        self._trace_variables(found)
        if not self._flows_along(found):
            return None
        tables = (array for array in arrays if array not in found.lines)
        ordered = all(self._keeps_order(found, table) for table in tables)
        ordered = ordered and all(self._may_run_rightwards(found, sweep) for sweep in sweeps)
        return found if ordered and self._pin(found) and self._find_sites(found) else None

    def _accesses(self, memory: ir.Memory) -> list[ir.Access]:
        return [it for it in self._outline.accesses[memory] if self._outline.holds(self._loop, it)]

    def _private(self, loop: ir.For) -> set[ir.Local]:
        """What holds nothing from one of its passes to the next, nor after the last."""
        private, early = set(own_locals(loop, self._counts)), flow_of(loop.body).reads
        for memory in ir.written(loop.body):
            if isinstance(memory, ir.Local) and memory.size is None and memory not in early:
                loads = (it for it in self._outline.accesses[memory] if isinstance(it, ir.Load))
                if all(self._outline.holds(loop, each) for each in loads):
                    private.add(memory)
        return private

    def _piece(self, statement: ir.Statement) -> ir.Statement:
        """The statement of the row that holds it."""
        return next(each for each in self._loop.body if self._outline.holds(each, statement))

    def _is_line(self, array: ir.Local, columns: Columns) -> bool:
        return array not in columns.axes and all(
            (0 if isinstance(it, ir.Store) else -MAX_REACH) <= columns.offsets[it].column <= 0
            for it in self._accesses(array)
        )

    def _is_owned(self, memory: ir.Memory, columns: Columns) -> bool:
        """An array with no columns is pinned to one strip, unless each has its own."""
        axis, loops = columns.axes.get(memory), self._outline.around(self._loop)
        # If the rows may change their length, so may the strip that an element belongs to.
        repeating = (each for each in loops if isinstance(each, ir.For | ir.Loop))
        if axis and any(self._outline.defines(each, axis.columns) for each in repeating):
            return False
        offsets = (columns.offsets.get(access) for access in self._accesses(memory))
        return not ir.is_variable(memory) and not any(it and it.column for it in offsets)

    def _flows_along(self, found: Recurrence) -> bool:
        """Whether a cell needs what an earlier one of its row has made.

        If it does not, the cells of a row can run side by side once the old row has been copied.
        """
        offsets, accesses = found.columns.offsets, ir.accesses(found.main.body)
        stores = [it for it in accesses if isinstance(it, ir.Store) and it in offsets]
        loads = [it for it in accesses if isinstance(it, ir.Load) and it in offsets]
        return bool(found.carried[found.main]) or any(
            offsets[store].row == offsets[load].row and offsets[store].column > offsets[load].column
            for store, load in itertools.product(stores, loads)
            if store.memory is load.memory
        )

    def _trace_variables(self, found: Recurrence) -> None:
        variables = [it for it in self._written if isinstance(it, ir.Local) and it.size is None]
        roots = [variable for variable in variables if variable not in found.own]
        tracer, traced = Tracer(self._loop, found.own), list(roots)
        while isinstance(webs := tracer.webs(traced), ir.Local):
            traced.remove(webs)
        found.reductions = [web for web in webs if self._is_reduction(web)]
        reduced = {x for key in found.reductions for it in (key, *key.payloads) for x in it.members}
        found.kept = [variable for variable in roots if variable not in reduced]
        for sweep in self._sweeps:
            others = self._private(sweep) | reduced
            stored = ir.written(sweep.body)
            found.carried[sweep] = [it for it in variables if it in stored and it not in others]

    def _is_reduction(self, key: Web) -> bool:
        """Whether one sweep updates it, nothing else does, and nothing looks at it."""
        updating = set()
        for web in key, *key.payloads:
            if web.observers(self._statements):
                return False
            for each in web.statements:
                copies = isinstance(each, ir.Store) and each.value in web.carriers
                if each not in self._loop.body or not (copies or isinstance(each, ir.Load)):
                    updating.add(self._piece(each))
        return len(updating) == 1 and updating <= set(self._sweeps)

    def _dependences(self, columns: Columns, array: ir.Memory) -> Iterator[tuple[int, int]]:
        """The rows and the columns from each pass to a later one that must follow it."""
        for a, b in itertools.product(self._accesses(array), repeat=2):
            if isinstance(a, ir.Store) or isinstance(b, ir.Store):
                (row, column), (other_row, other_column) = columns.offsets[a], columns.offsets[b]
                across, (first, second) = column - other_column, map(self._piece, (a, b))
                if isinstance(first, ir.For) and first is second:
                    follows = across * columns.sweeps[first].step > 0
                else:
                    follows = self._loop.body.index(first) < self._loop.body.index(second)
                rows = (0, 1) if row is None or other_row is None else (row - other_row,)
                yield from ((down, across) for down in rows if down > 0 or (not down and follows))

    def _keeps_order(self, found: Recurrence, table: ir.Memory) -> bool:
        """A pass that must follow one to its right is at most one strip from that."""
        for down, across in self._dependences(found.columns, table):
            if across < 0:
                if not down or across < -MAX_REACH:
                    return False
                found.reach = max(found.reach, -across)
                found.pace = 2 if down == 1 else found.pace
        return True

    def _may_run_rightwards(self, found: Recurrence, sweep: ir.For) -> bool:
        """One that runs the other way must be little more than a copy."""
        if found.columns.sweeps[sweep].step > 0:
            return True
        lines = (each for each in ir.accesses(sweep.body) if each.memory in found.lines)
        variables = set(filter(ir.is_variable, ir.written(sweep.body))) - self._private(sweep)
        checks = any(isinstance(each, ir.Check) for each in ir.walk(sweep.body))
        return not (checks or variables or any(found.columns.offsets[x].column for x in lines))

    def _pin(self, found: Recurrence) -> bool:
        """What outlasts a row starts the next one in the strip where it ended."""
        start: dict[Pinned, int] = {}
        lasting = [it for it in self._written if it not in found.own]
        for _ in range(MAX_ROUNDS):
            found.pins = dict(start)
            if not all(self._pin_statement(found, each) for each in self._loop.body):
                return False
            start, before = {it: found.pins[it] for it in lasting if it in found.pins}, start
            if start == before:
                return True
        return False

    def _pin_sweep(self, found: Recurrence, sweep: ir.For) -> bool:
        """A variable that it carries must come from the first strip, and ends in the last."""
        pins, carried = found.pins, found.carried[sweep]
        needed = {x for each in ir.walk([sweep]) for x in _inputs(each)} - self._private(sweep)
        if any(each in pins for each in needed.difference(carried)):
            return False
        if any(pins.get(each, found.origin) != found.origin for each in carried):
            return False
        pins.update(dict.fromkeys(carried, found.last))
        return True

    def _pin_statement(self, found: Recurrence, statement: ir.Statement) -> bool:
        if isinstance(statement, ir.For):
            return self._pin_sweep(found, statement)
        pins, fixed, inside = found.pins, found.columns.fixed, list(ir.walk([statement]))
        stored = {it.memory for it in inside if isinstance(it, ir.Store) and it not in fixed}
        if isinstance(statement, ir.Store) and ir.is_variable(statement.memory):
            pins.pop(statement.memory, None)
        needed = stored.union(*map(_inputs, inside))
        wanted = {pins[each] for each in needed if each in pins}
        wanted |= {max(fixed[each], found.origin) for each in inside if each in fixed}
        if not all(ir.is_variable(each) or each in found.own for each in stored):
            wanted = wanted or {found.origin}  # It has an effect, which must happen only once.
        results = [statement.result] if isinstance(statement, ir.Let | ir.Load) else []
        for column in wanted:
            pins.update(dict.fromkeys([statement, *results, *stored], column))
        return len(wanted) <= 1

    def _find_sites(self, found: Recurrence) -> bool:
        """Strips meet faults in another order than Python does, so different ones must wait.

        Until then the strips go on with wrong numbers, with which a `while` loop might never end.
        """
        checks = [each for each in self._statements if isinstance(each, ir.Check)]
        sites = list(dict.fromkeys(site for check in checks for site in check.sites))
        if sum(site.exception is not OutOfBits for site in sites) <= 1:
            return True
        found.sites = sites
        loops = (each for each in self._statements if isinstance(each, ir.Loop))
        return all(each.brief for each in loops) and not any(check.others for check in checks)


def _inputs(statement: ir.Statement) -> list[ir.Operand | ir.Memory]:
    loaded = [statement.memory] if isinstance(statement, ir.Load) else []
    return [*ir.operands(statement), *loaded]


def _may_be_reordered(memory: ir.Memory) -> bool:
    """A compensated sum would lose its correction at the end of each strip."""
    if isinstance(memory, ir.Buffer):
        return bool(memory.limbs or memory.write_once)
    return isinstance(memory, ir.Local) and not memory.compensated
