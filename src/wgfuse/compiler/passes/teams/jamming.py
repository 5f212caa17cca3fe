"""Unroll and jam: a lane makes several passes of a nest at once, so that they share their loads.

In a product of matrices, those passes form a *tile* of a few rows and a few columns, which lie as
far apart as the lanes are many. Each sum keeps its order.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Container
from typing import Any, NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied, zipped
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Value, i32
from wgfuse.compiler.ir.ops import COSTLY, append
from wgfuse.compiler.passes.analysis.indices import MEMORY, Indices
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.regions import Layout, Nest, code_size, sites
from wgfuse.compiler.passes.teams.turns import Turns

FEWEST_PASSES = 9  # Of an inner loop. A shorter one is written out, and its loads are then hoisted.
MAX_COPIES = 16
MAX_COSTLY_COPIES = 4  # Passes that each divide, or call a function, need more registers.
MAX_ACROSS = 5  # The columns of a tile.
BUDGET = 800  # Statements.
NARROWEST = 8  # So many neighbouring lanes read a whole sector of memory.
LOAD = 4  # What one costs, in multiplications.


class RegisterTile(NamedTuple):
    """A lane makes `down` times `across` passes at once, and `repeats` that."""

    down: int
    across: int
    repeats: int

    @property
    def copies(self) -> int:
        return self.down * self.across


class Jam:
    """The start of a nest's body, up to its last inner loop that only computes numbers."""

    def __init__(self, nest: Nest, indices: Indices, trips: TripCounts) -> None:
        self._nest, parallel, body = nest, nest.parallel, nest.loops[0].body
        members = {memory for web in parallel.webs for memory in web.members}
        counters, written = {loop.index for loop in nest.loops}, ir.written(body)
        self._own, others = parallel.private - members, parallel.private | members
        # An idle slot repeats a real pass, but must not load what may be that pass's alone.
        self._masked = {
            load
            for load in ir.accesses(body)
            if isinstance(load, ir.Load)
            and load.memory not in others
            and not ir.is_variable(load.memory)
            if load.memory in written
            or MEMORY in (moves := indices.moves_with(load.index))
            or counters <= moves
        }
        start = self._start(nest.loops[-1].body, written)
        loops = [each for each in ir.walk(start) if isinstance(each, ir.For)]
        alike = all(indices.moves_with(it.count).isdisjoint({MEMORY, *counters}) for it in loops)
        fixed = isinstance(nest.loops[0].count, ir.Const) and not parallel.scans
        long = {it.index for it in loops if trips.most(it) >= FEWEST_PASSES}
        moving = (indices.moves_with(access.index) for access in ir.accesses(start))
        self._streams = [each for each in moving if each & long]  # What each load moves with.
        self._shares = any(MEMORY not in it and not counters <= it for it in self._streams)
        light = not any(getattr(memory, "size", None) for memory in self._own)
        pays = self._shares or (long and not parallel.webs)  # Its passes wait for memory together.
        room = BUDGET // code_size(body) if pays and light and alike and fixed else 1
        lets = (it for loop in loops for it in ir.walk(loop.body) if isinstance(it, ir.Let))
        slow = (let.result for let in lets if let.op in COSTLY or let.op in ("div", "sqrt"))
        costly = any(MEMORY in it or counters <= it for it in map(indices.moves_with, slow))
        self._most = max(min(room, MAX_COSTLY_COPIES if costly else MAX_COPIES), 1)

    def _start(self, body: Code, written: set[ir.Memory]) -> Code:
        """It leaves out what reads or sets the sum of a reduction."""
        start, end, late = Code(), 0, set[ir.Operand]()
        for statement in body:
            inside = list(ir.walk([statement]))
            foreign = (it for it in ir.accesses([statement]) if it not in self._masked)
            waits = any(it.memory in written and it.memory not in self._own for it in foreign)
            if waits or any(x in late for each in inside for x in ir.operands(each)):
                if isinstance(statement, ir.Let | ir.Load):
                    late.add(statement.result)
                elif not isinstance(statement, ir.Store) or not self._is_sum(statement.memory):
                    break
            elif any(isinstance(each, ir.Check | ir.Loop | ir.Block) for each in inside):
                break
            else:
                start.append(statement)
                end = len(start) if isinstance(statement, ir.For) else end
        return start[:end]

    def _is_sum(self, memory: ir.Memory) -> bool:
        return ir.is_variable(memory) and memory not in self._own

    def tile(self, layout: Layout, lanes: int, cover: int = 0) -> RegisterTile:
        """For turns that go through at least `cover` slots."""
        across, slots = layout.across, layout.slots or 0
        plain = layout.chunk == 1 and not layout.offset and (self._shares or not slots % lanes)
        if not (slots and plain and across <= self._most):
            return RegisterTile(1, 1, layout.turns(lanes) or 1)
        rows = -(-max(slots, cover) // (lanes * across))
        repeats = -(-rows // (self._most // across))
        return RegisterTile(-(-rows // repeats), across, repeats)

    def layout(self, lanes: int) -> Layout | None:
        """That which needs the fewest loads, if the nest goes through a grid."""
        counts = [it.count.value for it in self._nest.loops if isinstance(it.count, ir.Const)]
        if self._most == 1 or not self._shares or len(counts) != 2 or math.prod(counts) <= lanes:
            return None
        (rows, columns), options = counts, list[tuple[int, Layout]]()
        for width in (lanes >> bit for bit in range(lanes.bit_length())):
            across, down = -(-columns // width), -(-rows // (lanes // width))
            if across <= min(MAX_ACROSS, self._most) and width >= min(NARROWEST, columns):
                layout = Layout((across * width, 1), 0, 1, down * across * lanes, across=across)
                options.append((self._cost(self.tile(layout, lanes)), layout))
        return min(options, key=lambda each: each[0])[1] if options else None

    def _cost(self, tile: RegisterTile) -> int:
        rows, columns = (loop.index for loop in self._nest.loops)
        loads = sum(
            (tile.down if rows in moves else 1) * (tile.across if columns in moves else 1)
            for moves in self._streams
        )
        return tile.repeats * (tile.copies + LOAD * loads)

    def jam(self, turns: Turns, tile: RegisterTile) -> None:
        """Has each turn make the starts of a tile's passes, and then the rest."""
        mask, whole = turns.mask, turns.loop
        start = self._start(mask.then, ir.written(mask.then))
        ir.splice(mask.then, {statement: [] for statement in start})
        head, real = turns.steps.body[:-1], dict[ir.Operand, ir.Operand]()
        ir.rewrite(head, lambda it: [] if getattr(it, "result", None) in turns.place else [it])
        for loop in self._nest.loops:
            last = append(head, "sub", loop.count, i32(1))
            real[loop.index] = append(head, "min", loop.index, last)
        ir.substitute([*start, *mask.then], real)
        ir.rewrite(start, functools.partial(self._guarded, mask.condition))

        group, out, copies = Value(I32, hint="turn"), Code(), list[Code]()
        first = append(out, "mul", group, i32(tile.down))
        for number in range(tile.copies):
            new: dict[Any, Any] = {local: dataclasses.replace(local) for local in self._own}
            down, part = map(i32, divmod(number, tile.across))
            band = append(out, "add", first, down)
            new[whole.index] = append(out, "add", append(out, "mul", band, i32(tile.across)), part)
            new |= {turns.steps.index: ZERO, turns.place[0]: band, turns.place[1]: part}
            copies.append(copied([*head, *start, mask, *whole.body[1:]], new))
        shared = len(head) + len(start)
        out += zipped([each[:shared] for each in copies])
        out += (statement for each in copies for statement in each[shared:])
        whole.index, whole.count, whole.body = group, i32(tile.repeats), out

    def _guarded(self, condition: ir.Operand, statement: ir.Statement) -> Code:
        if statement not in self._masked:
            return [statement]
        assert isinstance(statement, ir.Load)
        result, held = statement.result, Local(statement.result.type)
        self._own.add(held)
        statement.result = dataclasses.replace(result)
        loading = ir.If(condition, [statement, ir.Store(held, ZERO, statement.result)])
        return [ir.Store(held, ZERO, ir.Const(result.type, 0)), loading, ir.Load(result, held)]


def cut_tiles(
    layouts: dict[Nest, Layout], others: Container[Nest], lanes: int, jam: Callable[[Nest], Jam]
) -> None:
    """Changes the layout of each product, and of all that share its shape. `others` are left alone.

    So are those with two kinds of fault, which rely on the turns following the order of the passes.
    """
    plain = [it for it in layouts if it not in others and len(sites(it.loops[0].body)) <= 1]
    for nest in plain:
        old = layouts[nest]
        if old.chunk == 1 and (new := jam(nest).layout(lanes)):
            shape = [loop.count for loop in nest.loops]
            for each in plain:
                if layouts[each] == old and [loop.count for loop in each.loops] == shape:
                    layouts[each] = new
