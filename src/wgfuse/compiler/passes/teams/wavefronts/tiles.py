"""The code for a *tile*: one row of one strip, with its columns written out."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.nodes import FALSE, TRUE, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.prover import minus
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.regions import MAX_REPLICATED
from wgfuse.compiler.passes.teams.wavefronts.recurrences import Recurrence


class Strips(NamedTuple):
    """Strip `s` has column `origin + s * width + k` at its *place* `k`.

    Its negative places hold copies of columns to its left. Only the first strip owns those.
    """

    origin: int
    width: int
    number: int

    def place_of(self, column: int) -> tuple[int, int]:
        """Its strip, and its place there."""
        strip = max(column - self.origin, 0) // self.width
        return strip, column - self.origin - strip * self.width

    def column(self, strip: Value, place: int) -> AffineIndex:
        return AffineIndex({strip: self.width}, self.origin + place)

    def owns(self, out: Code, strip: Value, place: int, low: int, high: int) -> Operand:
        """Whether that place is a column of its own, from `low` to `high`."""
        first = max(-((self.origin + place - low) // self.width), 0)
        last = min((high - self.origin - place) // self.width, 0 if place < 0 else self.number - 1)
        if first > last:
            return FALSE
        tests = [append(out, "le", i32(first), strip)] if first else []
        tests += [append(out, "le", strip, i32(last))] if last < self.number - 1 else []
        return functools.reduce(functools.partial(append, out, "and"), tests) if tests else TRUE

    def array(self, like: Local, copies: int = 1) -> Local:
        """For a number from each strip. It is too long for a team to give each lane a copy."""
        return Local(like.type, max(copies * self.number, MAX_REPLICATED + 1), like.name)


def only_if(out: Code, condition: Operand, code: Code) -> None:
    """The result of a lone load stays visible."""
    match code:
        case _ if condition == TRUE:
            out += code
        case [ir.Load(result, memory, index)]:
            held, then = Local(result.type, None, result.name), Code()
            then.append(ir.Load(value := Value(result.type), memory, index))
            then.append(ir.Store(held, ZERO, value))
            out.append(ir.If(condition, then, [ir.Store(held, ZERO, ir.const(result.type, 0))]))
            out.append(ir.Load(result, held))
        case _:
            out.append(ir.If(condition, code))


# It is given the number of a statement in its row, and the code for it or for one of its passes.
Finisher = Callable[[int, Code], Code]


class Tile:
    """It has a variable of its own for each that the row sets, and for each place of a line."""

    def __init__(
        self, recurrence: Recurrence, strips: Strips, step: Value, strip: Value, row: Operand
    ) -> None:
        self._recurrence, self._strips, self._step, self._strip = recurrence, strips, step, strip
        self._new: dict[Any, Any] = {recurrence.loop.index: row}
        self.variables: dict[Local, Local] = {}
        self.elements: dict[tuple[Local, int], Local] = {}
        columns = recurrence.columns
        for each in ir.written(recurrence.loop.body):
            mine = ir.is_variable(each) or (each in recurrence.own and each not in columns.shifts)
            if mine and isinstance(each, Local):
                self._new[each] = self.variables[each] = dataclasses.replace(each)

    def code(self, finish: Finisher) -> Code:
        out: Code = []
        for number, statement in enumerate(self._recurrence.loop.body):
            if isinstance(statement, ir.For):
                self._sweep(out, statement, functools.partial(finish, number))
                continue
            pin = self._recurrence.pins.get(statement)
            code = self._copy([statement], self._new, None)
            # In the other strips, an operation or a variable does no harm by being wrong.
            harmless = isinstance(statement, ir.Let) or (
                isinstance(statement, ir.Access) and ir.is_variable(statement.memory)
            )
            if pin is not None and not harmless:
                mine = append(out, "eq", self._strip, i32(self._strips.place_of(pin)[0]))
                only_if(guarded := Code(), mine, code)
                code = guarded
            out += finish(number, code)
        return out

    def _element(self, line: Local, place: int) -> Local:
        return self.elements.setdefault((line, place), Local(line.type, None, line.name))

    def _copy(self, block: Code, new: dict[Any, Any], place: int | None) -> Code:
        """For the pass at a place, or else for a statement between the sweeps."""
        code, columns = copied(block, new), self._recurrence.columns
        for old, access in zip(ir.accesses(block), ir.accesses(code), strict=True):
            if isinstance(old.memory, Local) and old.memory in self._recurrence.lines:
                at = self._strips.place_of(columns.fixed[old])[1] if place is None else place
                access.memory = self._element(old.memory, at + columns.offsets[old].column)
                access.index = ZERO
        return code

    def _sweep(self, out: Code, sweep: ir.For, finish: Callable[[Code], Code]) -> None:
        recurrence, strips = self._recurrence, self._strips
        first, step, low, high = recurrence.columns.sweeps[sweep]
        # Each variable that it needs from the strip to its left, with what that strip sends.
        edge = {self.variables[it]: self.variables[it] for it in recurrence.carried[sweep]}
        for access in ir.accesses(sweep.body):
            if isinstance(line := access.memory, Local) and line in recurrence.lines:
                for place in range(recurrence.columns.offsets[access].column, 0):
                    edge[self._element(line, place)] = self._element(line, place + strips.width)
        messages = [strips.array(variable, copies=2) for variable in edge]
        self._receive(out, dict(zip(edge, messages, strict=True)))

        count = self._new.get(sweep.count, sweep.count)
        first = AffineIndex(
            {self._new.get(x, x): n for x, n in first.terms.items()}, first.constant
        )
        certain = isinstance(count, ir.Const) and not first.terms
        if isinstance(count, ir.Const) and certain:
            low, high = sorted((first.constant, first.constant + step * (count.value - 1)))
        for place in range(min(low - strips.origin, 0), strips.width):
            if (real := strips.owns(out, self._strip, place, low, high)) == FALSE:
                continue
            index = minus(strips.column(self._strip, place), first).times(step).computed(out)
            if not certain:
                ends = append(out, "le", ZERO, index), append(out, "lt", index, count)
                real = append(out, "and", real, append(out, "and", *ends))
            code = finish(self._copy(sweep.body, self._new | {sweep.index: index}, place))
            out += code if real == TRUE else [ir.If(real, code)]

        slot = self._slot(out, self._step, self._strip)
        for variable, message in zip(edge.values(), messages, strict=True):
            out.append(ir.Store(message, slot, load(out, variable)))

    def _receive(self, out: Code, messages: dict[Local, Local]) -> None:
        """The first strip keeps what it has."""
        left = append(out, "max", append(out, "sub", self._strip, i32(1)), ZERO)
        slot = self._slot(out, append(out, "add", self._step, i32(1)), left)
        first = append(out, "eq", self._strip, ZERO)
        for variable, message in messages.items():
            value = append(out, "select", first, load(out, variable), load(out, message, slot))
            out.append(ir.Store(variable, ZERO, value))

    def _slot(self, out: Code, step: Operand, strip: Operand) -> Operand:
        """Odd and even steps send through different halves, so one barrier a step is enough."""
        half = append(out, "mul", append(out, "and", step, i32(1)), i32(self._strips.number))
        return append(out, "add", half, strip)
