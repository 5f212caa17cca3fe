"""Builds the loop over a recurrence's diagonals, and what goes before and after it.

What a strip keeps from one step to the next lies in arrays with one element for each strip. A team
deals those out, so each element becomes a register of one lane.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import Counter

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import access_counts, copied
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.liveness import flow_of
from wgfuse.compiler.passes.analysis.obstacles import WAVEFRONT
from wgfuse.compiler.passes.analysis.prover import constant, minus
from wgfuse.compiler.passes.teams.folds import Code, Fold
from wgfuse.compiler.passes.teams.partials import Partial
from wgfuse.compiler.passes.teams.wavefronts.faults import NEVER, Faults
from wgfuse.compiler.passes.teams.wavefronts.recurrences import Recurrence
from wgfuse.compiler.passes.teams.wavefronts.tiles import Strips, Tile, only_if

MAX_ROWS = 2**29  # The steps are counted in 32 bits.


class Wavefront:
    def __init__(self, kernel: ir.Kernel, recurrence: Recurrence) -> None:
        """It changes the recurrence's loop, to update partial results in place of reductions."""
        self.recurrence, loop = recurrence, recurrence.loop
        self.outside: Counter[ir.Memory] = access_counts(kernel.body) - access_counts(loop.body)
        self._plain = copied([dataclasses.replace(loop, rare=True)], {})
        self.partials = [Partial(Fold(it), loop.body, loop.index) for it in recurrence.reductions]

    def skewed(self, width: int) -> Code:
        """For strips of that width. Rows too many to time in 32 bits are left to the plain loop."""
        recurrence = self.recurrence
        count = math.ceil((recurrence.last - recurrence.origin + 1) / width)
        faults = Faults(recurrence, count)
        code = _Builder(self, Strips(recurrence.origin, width, count), faults).code()
        most, out = min(ir.INT_MAX // max(faults.times_per_row, 1), MAX_ROWS), Code()
        if recurrence.most_rows < most:
            return code
        few = append(out, "lt", recurrence.loop.count, i32(most))
        return [*out, ir.If(few, code, self._plain)]


class _Builder:
    def __init__(self, wavefront: Wavefront, strips: Strips, faults: Faults) -> None:
        self._recurrence, self._partials = wavefront.recurrence, wavefront.partials
        self._outside, self._strips, self._faults = wavefront.outside, strips, faults
        self._step, self._strip = Value(I32, WAVEFRONT), Value(I32, "strip")
        self._before, self._after = Code(), Code()
        # Each strip runs the body of the first before the first step, and of the other at the end.
        self._entry, self._exit = self._each_strip(), self._each_strip()
        self._states: dict[Local, Local] = {}  # For each variable of a tile that outlasts it.

    def _each_strip(self, strip: Value | None = None) -> ir.For:
        return ir.For(strip or Value(I32, "strip"), i32(self._strips.number), [], disjoint=True)

    def code(self) -> Code:
        recurrence, strip, head = self._recurrence, self._strip, Code()
        row, active = self._row(head)
        tile = Tile(recurrence, self._strips, self._step, strip, row)
        body = tile.code(functools.partial(self._faults.deferred, row, strip))
        self._keep_lines(tile, body)
        self._keep_faults()
        self._keep_variables(tile)
        for partial in self._partials:
            self._keep_partial(partial, tile)

        start, end = Code(), Code()
        for variable, state in self._states.items():
            start.append(ir.Store(variable, ZERO, load(start, state, strip)))
            end.append(ir.Store(state, strip, load(end, variable)))
        # A bound that intervals can see may spare the loop from pausing.
        rows = append(self._before, "max", recurrence.loop.count, ZERO)
        rows = append(self._before, "min", rows, i32(min(recurrence.most_rows, MAX_ROWS)))
        steps = append(self._before, "mul", rows, i32(recurrence.pace))
        steps = append(self._before, "add", steps, i32(self._strips.number - 1))
        diagonals = ir.For(self._step, steps, [strips := self._each_strip(strip)])
        strips.owned = tuple(recurrence.owned)
        strips.body += [*head, ir.If(active, [*start, *body, *end])]
        diagonals.location, strips.location = recurrence.loop.location, recurrence.main.location
        # What is newer than a loop is taken to be private to its passes.
        self._entry.born = self._exit.born = ir.now()
        for local in *tile.variables.values(), *tile.elements.values(), self._faults.earliest:
            local.born = ir.now()
        return [*self._before, self._entry, diagonals, self._exit, *self._after]

    def _row(self, out: Code) -> tuple[Operand, Operand]:
        """The row that the strip has reached, and whether it has work there at this step."""
        pace, behind = self._recurrence.pace, append(out, "sub", self._step, self._strip)
        row = append(out, "shr", behind, i32(1)) if pace == 2 else behind
        ends = append(out, "le", ZERO, row), append(out, "lt", row, self._recurrence.loop.count)
        due = append(out, "eq", append(out, "and", behind, i32(pace - 1)), ZERO)
        return row, append(out, "and", due, append(out, "and", *ends))

    def _state(self, variable: Local, first: Operand) -> Local:
        """`first` must be visible at the end of the entry."""
        state = self._states[variable] = self._strips.array(variable)
        self._entry.body.append(ir.Store(state, self._entry.index, first))
        return state

    def _gathered(self, state: Local) -> Local:
        """A copy that any lane may read, which lets the state itself stay in registers."""
        copy, code, strip = self._strips.array(state), self._exit.body, self._exit.index
        code.append(ir.Store(copy, strip, load(code, state, strip)))
        return copy

    def _keep_lines(self, tile: Tile, body: Code) -> None:
        """The elements that matter go to their strips at the start, and come back at the end."""
        early, stored = flow_of(body).reads, ir.written(body)
        for (line, place), variable in tile.elements.items():
            returns = self._outside[line] and variable in stored
            if line not in self._recurrence.own and (returns or variable in early):
                code, strip = self._entry.body, self._entry.index
                index, real = self._element(code, strip, line, place)
                only_if(code, real, [ir.Load(first := Value(line.type), line, index)])
                state, code, strip = self._state(variable, first), self._exit.body, self._exit.index
                index, real = self._element(code, strip, line, place)
                only_if(code, real, [ir.Store(line, index, load(code, state, strip))])

    def _element(self, out: Code, strip: Value, line: Local, place: int) -> tuple[Operand, Operand]:
        """The index of a strip's place in a line, and whether the strip owns such an element."""
        columns = self._recurrence.columns
        shift, direction = columns.shifts[line], columns.direction
        low, high = sorted((shift, shift + direction * ((line.size or 0) - 1)))
        index = minus(self._strips.column(strip, place), constant(shift)).times(direction)
        return index.computed(out), self._strips.owns(out, strip, place, low, high)

    def _keep_variables(self, tile: Tile) -> None:
        recurrence, after = self._recurrence, self._after
        for variable in recurrence.kept:
            state = self._state(tile.variables[variable], load(self._before, variable))
            strip, _ = self._strips.place_of(recurrence.pins.get(variable, recurrence.origin))
            after.append(ir.Store(variable, ZERO, load(after, self._gathered(state), i32(strip))))

    def _keep_partial(self, partial: Partial, tile: Tile) -> None:
        """A fold takes its second record for the earlier in a tie, so it goes right to left."""
        fold, variables, after = partial.fold, partial.variables, self._after
        partial.start(self._before, list.append)
        firsts = [load(self._before, variable) for variable in variables]
        states = map(self._state, map(tile.variables.__getitem__, variables), firsts)
        copies = list(map(self._gathered, states))
        after.append(loop := ir.For(Value(I32, hint="i"), i32(self._strips.number), []))
        code = loop.body
        strip = append(code, "sub", i32(self._strips.number - 1), loop.index)
        so_far: list[Operand] = [load(code, variable) for variable in variables]
        record = fold.combine(code, so_far, [load(code, copy, strip) for copy in copies])
        code += [ir.Store(it, ZERO, value) for it, value in zip(variables, record, strict=True)]
        record = [load(after, variable) for variable in variables]
        if fold.identity:
            record = fold.combine(after, [load(after, fold.web.root)], record)
        after += [ir.Store(it, ZERO, value) for it, value in zip(fold.roots, record, strict=False)]

    def _keep_faults(self) -> None:
        if not self._recurrence.sites:
            return
        state, earliest = self._state(self._faults.earliest, NEVER), Local(I32, None, "fault")
        self._before.append(ir.Store(earliest, ZERO, NEVER))
        code = self._exit.body
        time = append(code, "min", load(code, earliest), load(code, state, self._exit.index))
        code.append(ir.Store(earliest, ZERO, time))
        self._faults.raise_earliest(self._after, load(self._after, earliest))
