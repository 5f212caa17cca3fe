"""Reductions and scans over a team's lanes, as code that all of them run.

They go through small shared arrays, their *cells*. The barriers that those need are added later,
with all the others. Every lane ends with the same bits, so the team stays in step.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Sequence

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.teams.folds import Code, Fold, Record, combine_all
from wgfuse.compiler.passes.teams.regions import Team

FAN_IN = 8  # With no shuffles, a lane combines so many records at each level of a reduction.
SCAN_BLOCK = 16

Combine = Callable[[Code, Record, Record], Record]


class Collectives:
    def __init__(self, team: Team, subgroup: int, lane: Operand, out: Code) -> None:
        self.apart: set[ir.Statement] = set()  # Those inside which lanes differ, and cannot wait.
        self.lane = lane
        self.size, self._subgroup = team, subgroup
        self.member = append(out, "and", lane, i32(team.workgroup - 1))
        self.group = append(out, "udiv", lane, i32(team.workgroup))
        self._cells: dict[Hashable, ir.Shared] = {}

    def one_workgroup(self) -> Collectives:
        """The same, for each workgroup as a team of its own."""
        one = copy.copy(self)
        one.size, one.lane = Team(self.size.workgroup, self.size.workgroup), self.member
        return one

    def only(self, out: Code, condition: Operand, code: Code) -> None:
        """Has the lanes for which a condition holds run some code."""
        out.append(branch := ir.If(condition, code))
        self.apart.add(branch)
        if any(isinstance(each, ir.Check) for each in ir.walk(code)):
            out.append(ir.Tick())

    def first_lane(self, out: Code, code: Code) -> None:
        self.only(out, append(out, "eq", self.lane, ZERO), code)

    def reduce(
        self,
        out: Code,
        folds: Sequence[Fold],
        elements: int,
        get: Callable[[Code, Operand], Record],
        put: Callable[[Code, Operand, Record], None],
        uniform: bool,
    ) -> None:
        """For each element, combines the records that `get` gives in all lanes, for `put`.

        If they are `uniform`, each workgroup has just one, which all its lanes hold.
        """

        def combine(code: Code, first: Record, second: Record) -> Record:
            return combine_all(code, folds, first, second)

        groups, size = self.size.groups, self.size.workgroup
        element, body = _loop(out, elements)
        record = get(body, element)
        record = record if uniform else self._in_workgroup(body, combine, record, size)
        if groups > 1:
            cells = [ir.Shared(each.type, elements * groups, "partial") for each in record]
            place = append(body, "add", append(body, "mul", element, i32(groups)), self.group)
            self.only(body, append(body, "eq", self.member, ZERO), _stores(cells, place, record))
            element, body = _loop(out, elements)
            first, period = append(body, "mul", element, i32(groups)), min(groups, size)
            place = append(body, "add", first, append(body, "and", self.member, i32(period - 1)))
            record = _folded(body, combine, cells, place, range(0, groups, period))
            record = self._in_workgroup(body, combine, record, period)
        put(body, element, record)

    def _in_workgroup(self, out: Code, combine: Combine, record: Record, count: int) -> Record:
        """The lanes hold `count` records, over and over."""
        member, width = self.member, self._subgroup
        cells = self._cells_for(record, self.size.workgroup // width)
        if width == 1:
            self.only(out, append(out, "lt", member, i32(count)), _stores(cells, member, record))
            while count > FAN_IN:
                count, code = count // FAN_IN, Code()
                record = _folded(code, combine, cells, member, range(0, count * FAN_IN, count))
                code += _stores(cells, member, record)
                self.only(out, append(out, "lt", member, i32(count)), code)
            return _folded(out, combine, cells, ZERO, range(count))
        while True:
            for step in (1 << bit for bit in range(min(width, count).bit_length() - 1)):
                record = combine(out, record, [append(out, "swap", i32(step), x) for x in record])
            if count <= width:
                if any(isinstance(each, ir.Check) for each in out):
                    out.append(ir.Tick())
                return [append(out, "shuffle", ZERO, each) for each in record]
            place = append(out, "udiv", member, i32(width))
            leads = append(out, "eq", append(out, "and", member, i32(width - 1)), ZERO)
            self.only(out, leads, _stores(cells, place, record))
            count //= width
            place = append(out, "and", member, i32(count - 1))
            record = [load(out, each, place) for each in cells]

    def _cells_for(self, record: Record, size: int) -> list[ir.Shared]:
        types = [each.type for each in record]
        keys = [(type, size, types[:at].count(type)) for at, type in enumerate(types)]
        return [self._cell(key, key[0], size) for key in keys]

    def _cell(self, key: Hashable, type: ir.Type, size: int) -> ir.Shared:
        cell = ir.Shared(type, size, "cells", in_workgroup=True, lasting=False)
        return self._cells.setdefault(key, cell)

    def scan(
        self, out: Code, fold: Fold, own: Operand, before: Operand
    ) -> tuple[list[Operand], Operand]:
        """What comes before a lane at each level, from the lowest, and then the total of all.

        Each level adds its parts in order, where the usual tree would not. So a running sum of
        floats that are not negative never falls, which a search of it relies on.
        """
        offsets, span, team = [], 1, self.size
        while span < team.lanes:
            within = span < team.workgroup
            count = min(SCAN_BLOCK, team.workgroup // span) if within else team.groups
            if within:
                cell = self._cell((own.type, span), own.type, team.workgroup // span)
            else:
                cell = ir.Shared(own.type, count, "partial")
            part = append(out, "udiv", self.member if within else self.lane, i32(span))
            leads = append(out, "eq", append(out, "and", self.lane, i32(span - 1)), ZERO)
            self.only(out, leads, [ir.Store(cell, part, own)])
            span *= count
            start = before if span == team.lanes else fold.identity or before
            offset, own = self._prefix(out, fold, cell, part, count, start)
            offsets.append(offset)
        return offsets, own

    def _prefix(
        self, out: Code, fold: Fold, cell: ir.Shared, part: Operand, count: int, start: Operand
    ) -> tuple[Operand, Operand]:
        """Of the block of `count` cells that has `part`: what precedes that, and the total."""
        so_far, offset = ir.Local(cell.type, None, "so_far"), ir.Local(cell.type, None, "offset")
        out += [ir.Store(so_far, ZERO, start), ir.Store(offset, ZERO, start)]
        first = append(out, "and", part, i32(-count))
        step, body = _loop(out, count, unroll=count <= SCAN_BLOCK)
        place, total = append(body, "add", first, step), load(body, so_far)
        chosen = append(body, "select", append(body, "eq", place, part), total, load(body, offset))
        (more,) = fold.combine(body, [total], [load(body, cell, place)])
        body += [ir.Store(offset, ZERO, chosen), ir.Store(so_far, ZERO, more)]
        return load(out, offset), load(out, so_far)


def _loop(out: Code, count: int, unroll: bool = False) -> tuple[Value, Code]:
    out.append(loop := ir.For(Value(I32, hint="i"), i32(count), [], unroll=unroll))
    return loop.index, loop.body


def _stores(cells: Sequence[ir.Shared], place: Operand, record: Record) -> Code:
    return [ir.Store(cell, place, value) for cell, value in zip(cells, record, strict=True)]


def _folded(
    out: Code, combine: Combine, cells: Sequence[ir.Shared], first: Operand, steps: range
) -> Record:
    places = (append(out, "add", first, i32(step)) for step in steps)
    records: list[Record] = [[load(out, cell, place) for cell in cells] for place in places]
    return functools.reduce(lambda a, b: combine(out, a, b), records)
