"""Reductions and scans over a team's lanes, as code that all of them run.

They go through small shared arrays, their *cells*. The barriers that those need are added later,
with all the others. Every lane ends with the same bits, so the team stays in step.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.teams.folds import Code, Fold, Record, at_once, combine_all
from wgfuse.compiler.passes.teams.regions import Team

FAN_IN = 8  # With no shuffles, a lane combines so many records at each level of a reduction.
SCAN_BLOCK = 16

Combine = Callable[[Code, Record, Record], Record]


class TeamReduction(NamedTuple):
    """For each element, it combines the records that `get` gives in all lanes, for `put`."""

    folds: Sequence[Fold]
    elements: int
    get: Callable[[Code, Operand], Record]
    put: Callable[[Code, Operand, Record], None]
    scatter: bool = False  # Whether only one lane puts each result.

    def combine(self, out: Code, first: Record, second: Record) -> Record:
        return combine_all(out, self.folds, first, second)


class Collectives:
    def __init__(self, team: Team, subgroup: int, lane: Operand, out: Code) -> None:
        self.apart: set[ir.Statement] = set()  # Those inside which lanes differ, and cannot wait.
        self.lane = lane
        self.size, self.subgroup = team, subgroup
        self.member = append(out, "and", lane, i32(team.workgroup - 1))
        self.group = append(out, "udiv", lane, i32(team.workgroup))
        self._cells: dict[Hashable, ir.Shared] = {}
        self._half = ir.Local(I32, None, "half")
        out.append(ir.Store(self._half, ZERO, ZERO))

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

    def reduce(self, out: Code, reductions: Sequence[TeamReduction], uniform: bool) -> None:
        """If records are `uniform`, each workgroup has just one, which all its lanes hold.

        Workgroups hand in their parts of all the reductions first, and so wait only once.
        """
        groups, later = self.size.groups, Code()
        half = self._other_half(out) if groups > 1 and reductions else ZERO
        for reduction in reductions:
            width = at_once(reduction.folds[0], reduction.elements, self.subgroup)
            blocks = _ElementBlocks(reduction, min(width, self.size.workgroup), self.member)
            body = blocks.start(out)
            records = [reduction.get(body, each) for each in blocks.elements(body)]
            if uniform:
                record = blocks.own(body, records)
            else:
                record = self._total(body, reduction.combine, records, self.size.workgroup)
            if groups > 1:
                cells = _partials(record, reduction.elements * groups)
                element, real = blocks.element_of(body, self.member)
                place = self._partial_place(body, reduction, half, element, self.group)
                self.only(body, real, _stores(cells, place, record))
                body = blocks.start(later)
                record = self._over_workgroups(body, reduction, blocks, cells, half)
            self._hand_out(body, reduction, blocks, record)
        out += later

    def _partial_place(
        self, out: Code, reduction: TeamReduction, half: Operand, element: Operand, group: Operand
    ) -> Operand:
        line = append(out, "add", append(out, "mul", half, i32(reduction.elements)), element)
        return append(out, "add", append(out, "mul", line, i32(self.size.groups)), group)

    def _over_workgroups(
        self,
        out: Code,
        reduction: TeamReduction,
        blocks: _ElementBlocks,
        cells: list[ir.Shared],
        half: Operand,
    ) -> Record:
        groups, records = self.size.groups, list[Record]()
        period = min(groups, self.size.workgroup)
        group = append(out, "and", self.member, i32(period - 1))
        for element in blocks.elements(out):
            first = self._partial_place(out, reduction, half, element, group)
            records.append(_folded(out, reduction.combine, cells, first, range(0, groups, period)))
        return self._total(out, reduction.combine, records, period)

    def _hand_out(
        self, out: Code, reduction: TeamReduction, blocks: _ElementBlocks, record: Record
    ) -> None:
        """Puts the results, of which the first few lanes hold one each."""
        if reduction.scatter:
            element, real = blocks.element_of(out, self.lane)
            reduction.put(code := Code(), element, record)
            self.only(out, real, code)
            return
        elements, width = reduction.elements, blocks.width
        for at, result in enumerate(self._broadcast(out, record, min(width, elements))):
            element = append(out, "add", blocks.first, i32(at))
            reduction.put(code := Code(), element, result)
            whole = at < (elements % width or width)
            out += code if whole else [ir.If(append(out, "lt", element, i32(elements)), code)]

    def _other_half(self, out: Code) -> Operand:
        """Which half of the `_partials` is next. A slow workgroup may still be reading the last."""
        half = append(out, "xor", load(out, self._half), i32(1))
        out.append(ir.Store(self._half, ZERO, half))
        return half

    def _total(self, out: Code, combine: Combine, records: list[Record], count: int) -> Record:
        """The lanes hold `count` sets of records, over and over. Lane `l` gets the total of record
        `l % len(records)`.
        """
        member, width, block = self.member, self.subgroup, len(records)
        cells = self._cells_for(records[0], self.size.workgroup // width * block)
        if width == 1:
            code = Code()
            for at, record in enumerate(records):
                code += _stores(
                    cells,
                    append(code, "add", append(code, "mul", member, i32(block)), i32(at)),
                    record,
                )
            self.only(out, append(out, "lt", member, i32(count)), code)
            return self._gathered(out, combine, cells, count * block, block)
        record = self._exchanged(out, combine, records, 1, min(width, count))
        if count > width:
            place = append(out, "mul", append(out, "udiv", member, i32(width)), i32(block))
            own = append(out, "and", member, i32(width - 1))
            leads = append(out, "lt", own, i32(block))
            self.only(out, leads, _stores(cells, append(out, "add", place, own), record))
            count = count // width * block
            record = self._gathered(out, combine, cells, count, min(width, count))
            record = self._exchanged(out, combine, [record], block, min(width, count))
        if any(isinstance(each, ir.Check) for each in out):
            out.append(ir.Tick())
        return record

    def _gathered(
        self, out: Code, combine: Combine, cells: list[ir.Shared], count: int, period: int
    ) -> Record:
        """Lane `l` gets the total of the cells whose place is equal to `l`, modulo `period`."""
        while count > FAN_IN * period:
            count, code = count // FAN_IN, Code()
            record = _folded(code, combine, cells, self.member, range(0, count * FAN_IN, count))
            code += _stores(cells, self.member, record)
            self.only(out, append(out, "lt", self.member, i32(count)), code)
        own = append(out, "and", self.member, i32(period - 1))
        return _folded(out, combine, cells, own, range(0, count, period))

    def _exchanged(
        self, out: Code, combine: Combine, records: list[Record], step: int, lanes: int
    ) -> Record:
        """Shuffles by recursive halving: each step, a lane hands over half of what it has left."""
        while step < lanes or len(records) > 1:
            kept = given = records
            if len(records) > 1:
                odd = append(out, "lt", ZERO, append(out, "and", self.member, i32(step)))
                pairs = list(zip(records[::2], records[1::2], strict=True))
                kept = [_chosen(out, odd, second, first) for first, second in pairs]
                given = [_chosen(out, odd, first, second) for first, second in pairs]
            if step < lanes:
                taken = [[append(out, "swap", i32(step), x) for x in each] for each in given]
                kept = [combine(out, *pair) for pair in zip(kept, taken, strict=True)]
            records, step = kept, step * 2
        return records[0]

    def _broadcast(self, out: Code, record: Record, count: int) -> list[Record]:
        """What the first few lanes hold."""
        if self.subgroup > 1:
            return [[append(out, "shuffle", i32(at), x) for x in record] for at in range(count)]
        if count == 1:
            return [record]
        cells = self._cells_for(record, count)
        self.only(
            out, append(out, "lt", self.member, i32(count)), _stores(cells, self.member, record)
        )
        return [_loads(out, cells, i32(at)) for at in range(count)]

    def _cells_for(self, record: Record, size: int) -> list[ir.Shared]:
        types = [each.type for each in record]
        keys = [(type, size, types[:at].count(type)) for at, type in enumerate(types)]
        return [self._cell(key, key[0], size) for key in keys]

    def _cell(self, key: Hashable, type: ir.Type, size: int) -> ir.Shared:
        cell = ir.Shared(type, size, "cells", in_workgroup=True, lasting=False)
        return self._cells.setdefault(key, cell)

    def scan(
        self, out: Code, fold: Fold, own: Record, before: Record, shuffles: bool
    ) -> tuple[list[Record], Record]:
        """What comes before a lane at each level, from the lowest, and then the total of all.

        Each level adds its parts in order, where the usual tree would not. So a running sum of
        floats that are not negative never falls, which a search of it relies on. `shuffles` are
        quicker than cells, but make a level of each pair.
        """
        scan = _Scan(self.member, fold, [fold.identity] if fold.identity else before, own)
        size, groups = self.size.workgroup, self.size.groups
        span = self.subgroup if shuffles and ir.BOOL not in fold.types else 1
        for step in (1 << bit for bit in range(span.bit_length() - 1)):
            scan.exchange(out, step)
        if span == self.size.lanes and fold.identity:
            return [*scan.offsets, before], scan.combine(out, before, scan.total)
        while span < size:
            cells = self._cells_for(own, size // span)
            part, count = append(out, "udiv", self.member, i32(span)), min(SCAN_BLOCK, size // span)
            leads = append(out, "eq", append(out, "and", self.lane, i32(span - 1)), ZERO)
            self.only(out, leads, _stores(cells, part, scan.total))
            span *= count
            scan.level(out, cells, part, count, before if span == self.size.lanes else None)
        if groups > 1:
            cells = _partials(own, groups)
            start = append(out, "mul", self._other_half(out), i32(groups))
            part, count = append(out, "add", start, self.group), groups
            self.only(out, append(out, "eq", self.member, ZERO), _stores(cells, part, scan.total))
            while SCAN_BLOCK < count <= SCAN_BLOCK * size:
                scan.level(out, cells, part, SCAN_BLOCK, None)
                part = append(out, "udiv", append(out, "sub", part, start), i32(SCAN_BLOCK))
                # Each workgroup adds up all the blocks for itself, which saves a dispatch.
                code, count = Code(), count // SCAN_BLOCK
                first = append(
                    code, "add", start, append(code, "mul", self.member, i32(SCAN_BLOCK))
                )
                total = _folded(code, scan.combine, cells, first, range(SCAN_BLOCK))
                cells = [
                    self._cell((count, at, it.type), it.type, count) for at, it in enumerate(own)
                ]
                code += _stores(cells, self.member, total)
                start = ZERO
                self.only(out, append(out, "lt", self.member, i32(count)), code)
            scan.level(out, cells, part, count, before)
        return scan.offsets, scan.total


class _ElementBlocks:
    """Goes through an array `width` elements at a time, which then share their barriers."""

    def __init__(self, reduction: TeamReduction, width: int, member: Operand) -> None:
        self._elements, self.width, self._member = reduction.elements, width, member
        self._unroll = not reduction.scatter
        self.first: Operand = ZERO

    def start(self, out: Code) -> Code:
        """With only one block, the elements' numbers are constants."""
        count = -(-self._elements // self.width)
        block, body = _loop(out, count, self._unroll)
        self.first = append(body, "mul", block, i32(self.width)) if count > 1 else ZERO
        return body

    def elements(self, out: Code) -> list[Operand]:
        """The last block is filled up with the last element."""
        every = [append(out, "add", self.first, i32(at)) for at in range(self.width)]
        return [append(out, "min", each, i32(self._elements - 1)) for each in every]

    def own(self, out: Code, records: list[Record]) -> Record:
        at, record = append(out, "and", self._member, i32(self.width - 1)), records[0]
        for other in range(1, self.width):
            record = _chosen(out, append(out, "eq", at, i32(other)), records[other], record)
        return record

    def element_of(self, out: Code, lane: Operand) -> tuple[Operand, Operand]:
        """That which one of the first lanes is to put, and whether there is one."""
        left = append(
            out, "min", append(out, "sub", i32(self._elements), self.first), i32(self.width)
        )
        return append(out, "add", self.first, lane), append(out, "lt", lane, left)


class _Scan:
    """`total` is that of the lanes that the levels so far have joined."""

    def __init__(self, lane: Operand, fold: Fold, nothing: Record, own: Record) -> None:
        self._lane, self._nothing, self.total = lane, nothing, own
        self.combine = functools.partial(fold.combine, checked=False)
        self._commutes = bool(fold.identity) or fold.timed or not own[0].type.floating
        self.offsets: list[Record] = []

    def exchange(self, out: Code, step: int) -> None:
        own, other = self.total, [append(out, "swap", i32(step), each) for each in self.total]
        upper = append(out, "lt", ZERO, append(out, "and", self._lane, i32(step)))
        self.offsets.append(_chosen(out, upper, other, self._nothing))
        if not self._commutes:  # Of two zeros, an extreme depends on which comes first.
            own, other = _chosen(out, upper, other, own), _chosen(out, upper, own, other)
        self.total = self.combine(out, own, other)

    def level(
        self, out: Code, cells: list[ir.Shared], part: Operand, count: int, start: Record | None
    ) -> None:
        """Goes through the block of `count` cells that has `part`."""
        so_far = [ir.Local(each.type, None, "so_far") for each in cells]
        offset = [ir.Local(each.type, None, "offset") for each in cells]
        out += _stores(so_far + offset, ZERO, (start or self._nothing) * 2)
        first = append(out, "and", part, i32(cells[0].size - count))
        within = append(out, "and", part, i32(count - 1))
        step, body = _loop(out, count, unroll=count <= SCAN_BLOCK)
        place, total = append(body, "add", first, step), _loads(body, so_far)
        chosen = _chosen(body, append(body, "eq", step, within), total, _loads(body, offset))
        more = self.combine(body, total, _loads(body, cells, place))
        body += _stores(offset + so_far, ZERO, chosen + more)
        self.offsets.append(_loads(out, offset))
        self.total = _loads(out, so_far)


def _chosen(out: Code, condition: Operand, yes: Record, no: Record) -> Record:
    return [append(out, "select", condition, a, b) for a, b in zip(yes, no, strict=True)]


def _loads(out: Code, cells: Sequence[ir.Shared | ir.Local], place: Operand = ZERO) -> Record:
    return [load(out, cell, place) for cell in cells]


def _loop(out: Code, count: int, unroll: bool = False) -> tuple[Value, Code]:
    out.append(loop := ir.For(Value(I32, hint="i"), i32(count), [], unroll=unroll))
    return loop.index, loop.body


def _partials(record: Record, size: int) -> list[ir.Shared]:
    """The cells through which workgroups hand each other their records, twice over."""
    return [ir.Shared(each.type, 2 * size, "partial", alternates=True) for each in record]


def _stores(cells: Sequence[ir.Shared | ir.Local], place: Operand, record: Record) -> Code:
    return [ir.Store(cell, place, value) for cell, value in zip(cells, record, strict=True)]


def _folded(
    out: Code, combine: Combine, cells: Sequence[ir.Shared], first: Operand, steps: range
) -> Record:
    places = (append(out, "add", first, i32(step)) for step in steps)
    records = [_loads(out, cells, place) for place in places]
    return functools.reduce(lambda a, b: combine(out, a, b), records)
