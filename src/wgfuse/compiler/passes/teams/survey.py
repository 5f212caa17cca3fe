"""What a kernel does, and how often, whatever its team."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import COSTLY
from wgfuse.compiler.passes.analysis.indices import MEMORY, Indices
from wgfuse.compiler.passes.analysis.long_loops import weight
from wgfuse.compiler.passes.analysis.reductions import Web
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.jamming import Jam
from wgfuse.compiler.passes.teams.regions import Nest

# In plain instructions.
OPERATIONS = {**dict.fromkeys(COSTLY, 12), "div": 8, "mod": 8, "sqrt": 4, "philox": 60, "draw": 20}
INTEGER = 0.3  # Most are parts of indices, which the driver folds into others.


class Stretch(NamedTuple):
    """A block, with the statements that touch only registers summed up."""

    operations: float
    others: list[ir.Statement]


class Contents(NamedTuple):
    """What a statement is or holds, at any depth."""

    statements: frozenset[ir.Statement]
    accesses: list[ir.Access]  # Those to arrays and buffers.
    arithmetic: list[ir.Let]  # Less that on indices.
    loops: bool
    escapes: bool


class Survey:
    """Dozens of teams are tried, so whatever does not depend on the team is found here, once."""

    def __init__(self, kernel: ir.Kernel, indices: Indices, trips: TripCounts) -> None:
        self.kernel, self.indices, self.trips = kernel, indices, trips
        self.times: dict[ir.Statement, float] = {}
        self.operations: dict[ir.Statement, float] = {}  # In all its runs, with what is inside it.
        self._stretches: dict[int, Stretch] = {}  # By the identities of their blocks.
        self._visit(kernel.body, 1.0)
        self.contents = functools.cache(_contents)
        self.passes: Callable[[Nest], int] = functools.cache(lambda nest: nest.passes(trips))
        self.jam = functools.cache(lambda nest: Jam(nest, indices, trips))
        memories = {each.memory for each in ir.accesses(kernel.body)}
        self.arrays = [it for it in memories if isinstance(it, ir.Local) and it.size]

    def _visit(self, block: list[ir.Statement], times: float) -> float:
        for statement in block:
            self.times[statement], own, inside = times, 0.0, times
            match statement:
                case ir.Let(result, op):
                    own = OPERATIONS.get(op, INTEGER if result.type is ir.I32 else 1)
                    slower = weight(self.kernel, statement)
                    own = max(own, slower) if slower > 1 else own
                case ir.For() | ir.Loop():
                    own, inside = self.trips[statement], times * self.trips[statement]
                case ir.If() | ir.Check():
                    own = 1
            inner = sum(self._visit(each, inside) for each in ir.blocks(statement))
            self.operations[statement] = own * times + inner
        plain = sum(self.operations[each] for each in block if _is_plain(each))
        self._stretches[id(block)] = Stretch(plain, [it for it in block if not _is_plain(it)])
        return sum(map(self.operations.__getitem__, block))

    def stretch(self, block: list[ir.Statement]) -> Stretch:
        """For all the runs of the block."""
        return self._stretches[id(block)]

    def live_together(self, array: ir.Local, other: ir.Local) -> bool:
        (start, end), (other_start, other_end) = self._lives[array], self._lives[other]
        return start <= other_end and other_start <= end

    @functools.cached_property
    def _lives(self) -> dict[ir.Memory, tuple[int, int]]:
        """The first and the last statement, in the order of the text, at which each is live."""
        statements, lives = list(ir.walk(self.kernel.body)), dict[ir.Memory, tuple[int, int]]()
        for at, statement in enumerate(statements):
            if isinstance(statement, ir.Access):
                lives[statement.memory] = lives.get(statement.memory, (at,))[0], at
        for at, loop in enumerate(statements):
            if isinstance(loop, ir.For | ir.Loop):
                last = at + sum(1 for _ in ir.walk(loop.body))
                for array in self.arrays:
                    start, end = lives[array]
                    afresh = array.born > loop.born and at < start and end <= last
                    if start <= last and at <= end and not afresh:
                        lives[array] = min(start, at), max(end, last)
        return lives

    def elements_read(self, load: ir.Access) -> float:
        moves = self.indices.moves_with(load.index)
        counters = (self.indices.loops.get(each) for each in moves)
        return math.inf if MEMORY in moves else math.prod(self.trips[it] for it in counters if it)

    def can_count(self, web: Web, nest: Nest) -> bool:
        """Whether atomic additions can make a reduction. They cannot tell of an overflow."""
        increments = web.increments()
        if not increments or not web.root.size or web.root.type is not ir.I32:
            return False
        most = sum(
            self.trips.largest(term) * self._most_runs(nest.loops[0], store)
            for store, term in increments.items()
        )
        return not web.overflow or most <= ir.INT_MAX

    def _most_runs(self, around: ir.Statement, store: ir.Store) -> float:
        inner = (it for block in ir.blocks(around) for it in block if store in ir.walk([it]))
        runs = self._most_runs(next(inner), store) if around is not store else 1
        if isinstance(around, ir.Loop):
            return math.inf
        return runs * self.trips.most(around) if isinstance(around, ir.For) else runs


def _is_plain(statement: ir.Statement) -> bool:
    if isinstance(statement, (ir.Load, ir.Store)):
        return ir.is_variable(statement.memory)
    return not ir.blocks(statement)


def _contents(statement: ir.Statement) -> Contents:
    inside = list(ir.walk([statement]))
    return Contents(
        frozenset(inside),
        [it for it in inside if isinstance(it, (ir.Load, ir.Store)) and not _is_plain(it)],
        [it for it in inside if isinstance(it, ir.Let) and it.result.type is not ir.I32],
        any(isinstance(it, (ir.For, ir.Loop)) for it in inside),
        ir.escapes([statement]),
    )
