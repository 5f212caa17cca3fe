"""Builds one loop that does what many segments do, with the code of each shape only once.

Each pass runs one segment. Constants that differ among the segments of a shape come from a table.
Values and locals that differ are given slots, which are used again once they are dead, as in
register allocation. If all segments of a shape then use the same slot, it is a plain variable.
Otherwise the slots are an array, and a table says which to use.
"""

from __future__ import annotations

import dataclasses
import heapq
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value
from wgfuse.compiler.ir.ops import LANES, append, load
from wgfuse.compiler.passes.common.segments import Segment, Variable
from wgfuse.core.program import Words

Code = list[ir.Statement]
Column = tuple[Any, ...]  # What each segment of one shape has in one place.


class Surroundings(NamedTuple):
    """What the rest of the kernel does with the segments' variables."""

    incoming: set[Variable]  # They hold something before the first segment.
    outgoing: set[Variable]  # What they hold after the last may be read.
    read_after_exits: set[Variable]  # It may be read, too, if a segment leaves their block.
    inputs: Mapping[Variable, ir.Load]  # The values that are loads from fixed places of inputs.


class Rolled(NamedTuple):
    code: Code
    constants: Words  # The kernel's, with the tables after them.


def roll(segments: Sequence[Segment], around: Surroundings, constants: Words) -> Rolled | None:
    builder = _LoopBuilder(segments, around, constants)
    return builder.build() if builder.is_possible() else None


def _int(value: int) -> ir.Const:
    return ir.const(I32, value)


def _varies(column: Column) -> bool:
    return len(set(column)) > 1


class _LoopBuilder:
    def __init__(self, segments: Sequence[Segment], around: Surroundings, constants: Words) -> None:
        self._segments, self._around = segments, around
        self._tables, self._words = [constants], len(constants)
        self._shapes: dict[Hashable, list[Segment]] = {}
        for segment in segments:
            self._shapes.setdefault(segment.shape, []).append(segment)
        self._written = ir.written([each for segment in segments for each in segment.code])
        self._made = {value for segment in segments for value in segment.results}
        self._passed = around.outgoing.union(*(segment.variables for segment in segments))
        columns = [each for alike in self._shapes.values() for each in self._columns(alike)]
        moving = {x for each in columns if self._needs_slots(each) for x in each}
        self._slotted = [
            each
            for each in columns
            if self._needs_slots(each) or (isinstance(each[0], Local) and each[0] in moving)
        ]
        self._places: dict[Variable, tuple[Local, int]] = {}  # Memory, and the offset there.

    def _columns(self, alike: Sequence[Segment]) -> list[Column]:
        """Of their variables, and of the results that any of them passes on."""
        results = zip(*(segment.results for segment in alike), strict=True)
        passed = [column for column in results if not self._passed.isdisjoint(column)]
        return [*zip(*(segment.variables for segment in alike), strict=True), *passed]

    def _needs_slots(self, column: Column) -> bool:
        return not self._made.isdisjoint(column) or (_varies(column) and not self._source(column))

    def _source(self, column: Column) -> ir.Memory | None:
        """The buffer from which all these values can be loaded again, if there is one."""
        loads = list(map(self._around.inputs.get, column))
        buffers = {each.memory if each else None for each in loads}
        return buffers.pop() if len(buffers) == 1 else None

    def is_possible(self) -> bool:
        """No array holds vectors, and an exit would skip the copies back from the slots."""
        slotted = {variable for column in self._slotted for variable in column}
        exposed = slotted & self._written & self._around.read_after_exits
        return not exposed and all(variable.type not in LANES for variable in slotted)

    def build(self) -> Rolled:
        self._allocate()
        before, body, after = Code(), Code(), Code()
        for variable, (memory, offset) in self._places.items():
            if variable in self._around.incoming:
                _copy(before, variable, memory, offset, back=False)
            changed = variable in self._made or variable in self._written
            if changed and variable in self._around.outgoing:
                _copy(after, variable, memory, offset, back=True)
        step = Value(I32, hint="step")
        shapes = {shape: number for number, shape in enumerate(self._shapes)}
        turns = {x: turn for alike in self._shapes.values() for turn, x in enumerate(alike)}
        which = self._integers(body, [shapes[each.shape] for each in self._segments], step)
        turn = self._integers(body, [turns[each] for each in self._segments], step)
        cases = [self._case(alike, turn) for alike in self._shapes.values()]
        loop = ir.For(step, _int(len(self._segments)), body + _switch(which, cases, 0))
        return Rolled([*before, loop, *after], np.concatenate(self._tables))

    # Slots

    def _lifetimes(self) -> dict[Variable, tuple[float, float]]:
        """A segment loads its values before its first statement, and stores them after its last."""
        times: dict[Variable, list[float]] = {}
        now = 0
        for segment in self._segments:
            for variable in segment.variables:
                if isinstance(variable, Value):
                    times.setdefault(variable, []).append(now)
            for statement in segment.code:
                now += 1
                for access in ir.accesses([statement]):
                    if isinstance(access.memory, Local):
                        times.setdefault(access.memory, []).append(now)
            for value in segment.results:
                times[value] = [now + 1]
            now += 2
        incoming, outgoing = self._around.incoming, self._around.outgoing
        return {
            variable: (
                -1 if variable in incoming else at[0],
                now if variable in outgoing else at[-1],
            )
            for variable, at in times.items()
        }

    def _allocate(self) -> None:
        lifetimes = self._lifetimes()
        for columns in _connected(self._slotted):
            slots: dict[Variable, int] = {}
            taken: list[tuple[float, int]] = []  # A heap of slots, by the time when each is free.
            free: list[int] = []
            members = dict.fromkeys(variable for column in columns for variable in column)
            for variable in sorted(members, key=lifetimes.__getitem__):
                start, end = lifetimes[variable]
                while taken and taken[0][0] < start:
                    heapq.heappush(free, heapq.heappop(taken)[1])
                slots[variable] = heapq.heappop(free) if free else len(taken)
                heapq.heappush(taken, (end, slots[variable]))
            first, count = columns[0][0], len(taken) + len(free)
            size, compensated = getattr(first, "size", None), getattr(first, "compensated", False)
            model = Local(first.type, size, first.name, compensated=compensated)
            if any(_varies(tuple(slots[x] for x in column)) for column in columns):
                pool = dataclasses.replace(model, size=count * (size or 1))
                self._places |= {x: (pool, slot * (size or 1)) for x, slot in slots.items()}
            else:
                own = [dataclasses.replace(model) for _ in range(count)]
                self._places |= {x: (own[slot], 0) for x, slot in slots.items()}

    # Tables

    def _constant(self, out: Code, column: Sequence[ir.Const], turn: Operand) -> Operand:
        type = column[0].type
        if not _varies(tuple(column)):
            return column[0]
        if type in (I32, ir.I64) and all(abs(each.value) <= ir.INT_MAX for each in column):
            number = self._integers(out, [each.value for each in column], turn)
            return number if type is I32 else append(out, "to_i64", number)
        return self._entry(out, type, [each.bits for each in column], turn)

    def _integers(self, out: Code, numbers: Sequence[int], turn: Operand) -> Operand:
        first, steps = numbers[0], {b - a for a, b in pairwise(numbers)}
        if steps <= {0}:
            return _int(first)
        if len(steps) == 1:
            return append(out, "add", append(out, "mul", turn, _int(steps.pop())), _int(first))
        number = self._entry(out, I32, [_int(each).bits for each in numbers], turn)
        # The bounds change nothing, but later passes learn them.
        return append(
            out, "max", append(out, "min", number, _int(max(numbers))), _int(min(numbers))
        )

    def _entry(self, out: Code, type: ir.Type, bits: Sequence[int], turn: Operand) -> Value:
        padding = np.zeros(self._words % type.words, np.uint32)
        table = np.array(bits, f"<u{4 * type.words}").view(np.uint32)
        start = (self._words + len(padding)) // type.words
        self._tables += [padding, table]
        self._words += len(padding) + len(table)
        out.append(
            ir.Load(entry := Value(type), ir.CONSTANTS, append(out, "add", turn, _int(start)))
        )
        return entry

    # Code

    def _case(self, alike: Sequence[Segment], turn: Operand) -> Code:
        """The code of the first of these segments, made to serve for each in turn."""
        out, slotted = Code(), set(self._slotted)
        new: dict[Any, Any] = {}
        results: dict[Value, tuple[Local, Operand]] = {}
        for column in self._columns(alike):
            first = column[0]
            if column in slotted:
                offsets = [self._places[variable][1] for variable in column]
                place = self._places[first][0], self._integers(out, offsets, turn)
                if isinstance(first, Local):
                    new[first] = place
                elif first in alike[0].variables:
                    new[first] = load(out, *place)
                else:
                    results[first] = place
            elif _varies(column):
                loads = [self._around.inputs[value] for value in column]
                indices: list[Any] = [each.index for each in loads]
                new[first] = dataclasses.replace(first)
                out.append(ir.Load(new[first], loads[0].memory, self._constant(out, indices, turn)))
        columns = zip(*(segment.constants for segment in alike), strict=True)
        constants = [self._constant(out, column, turn) for column in columns]
        checks = zip(*(segment.checks for segment in alike), strict=True)
        out += _Copier(new, iter(constants), checks, turn).block(alike[0].code)
        return out + [ir.Store(*place, new[value]) for value, place in results.items()]


@dataclasses.dataclass
class _Copier:
    new: dict[Any, Any]  # For a local, its new memory and the offset there.
    constants: Iterator[Operand]
    checks: Iterator[tuple[ir.Check, ...]]
    turn: Operand

    def block(self, block: Code) -> Code:
        out = Code()
        for statement in block:
            out.append(self._statement(out, statement))
        return out

    def _statement(self, out: Code, statement: ir.Statement) -> ir.Statement:
        args = [
            next(self.constants)
            if isinstance(operand, ir.Const)
            else self.new.get(operand, operand)
            for operand in ir.operands(statement)
        ]
        match statement:
            case ir.Let(result, op):
                return ir.Let(self._fresh(result), op, tuple(args))
            case ir.Load(result, memory):
                return ir.Load(self._fresh(result), *self._place(out, memory, args[0]))
            case ir.Store(memory):
                return ir.Store(*self._place(out, memory, args[0]), args[1])
            case ir.Check(_, site, others):
                sites = tuple(check.site for check in next(self.checks))
                if _varies(sites):
                    return ir.Check(args[0], site, sites[1:], self.turn)
                return ir.Check(args[0], site, others, *args[1:])
            case ir.If(_, then, otherwise):
                return ir.If(args[0], self.block(then), self.block(otherwise))
            case ir.For(index, _, body):  # It is newer than the slots, which it may carry.
                index, place = self._fresh(index), statement.location
                return ir.For(index, args[0], self.block(body), location=place)
            case ir.Loop(body, brief):
                return ir.Loop(self.block(body), brief, location=statement.location)
            case ir.Block(body, label):
                self.new[label] = ir.Label()
                return ir.Block(self.block(body), self.new[label])
        assert isinstance(statement, ir.Exit)
        return ir.Exit(self.new.get(statement.label, statement.label))

    def _fresh(self, value: Value) -> Value:
        self.new[value] = fresh = dataclasses.replace(value)
        return fresh

    def _place(self, out: Code, memory: ir.Memory, index: Operand) -> tuple[ir.Memory, Operand]:
        home, offset = self.new.get(memory, (memory, ZERO))
        return home, index if offset == ZERO else append(out, "add", index, offset)


def _connected(columns: Sequence[Column]) -> Iterator[list[Column]]:
    """Groups of columns, such that no variable is in two groups."""
    holders: dict[Variable, list[int]] = {}
    for number, column in enumerate(columns):
        for variable in column:
            holders.setdefault(variable, []).append(number)
    left = dict(enumerate(columns))
    while left:
        group = [left.pop(next(iter(left)))]
        for column in group:
            others = (number for variable in column for number in holders.pop(variable, ()))
            group += [left.pop(number) for number in others if number in left]
        yield group


def _copy(out: Code, variable: Variable, memory: Local, offset: int, back: bool) -> None:
    """To a slot, or `back` from it."""
    if isinstance(variable, Value):
        at = _int(offset)
        out.append(ir.Load(variable, memory, at) if back else ir.Store(memory, at, variable))
        return
    index: Operand = ZERO
    if variable.size:
        out.append(loop := ir.For(Value(I32), _int(variable.size), []))
        index, out = loop.index, loop.body
    slot, own = (memory, append(out, "add", index, _int(offset))), (variable, index)
    source, target = (slot, own) if back else (own, slot)
    out.append(ir.Store(*target, load(out, *source)))


def _switch(which: Operand, cases: Sequence[Code], first: int) -> Code:
    if len(cases) == 1:
        return cases[0]
    half, out = len(cases) // 2, Code()
    sides = _switch(which, cases[:half], first), _switch(which, cases[half:], first + half)
    out.append(ir.If(append(out, "lt", which, _int(first + half)), *sides))
    return out
