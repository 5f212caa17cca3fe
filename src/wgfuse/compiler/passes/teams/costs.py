"""Estimates a kernel's time under a team, in a GPU's clock cycles.

Each instruction takes a share of the GPU's issue slots, and also delays its own thread. Many rows
are limited by the first, and few by the second, so the estimate is the sum of both. The figures are
an H100's, rounded. They only have to rank the plans.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import COSTLY
from wgfuse.compiler.passes.analysis.indices import MEMORY, Indices
from wgfuse.compiler.passes.analysis.long_loops import weight
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.homes import MAX_REPLICATED, Homes
from wgfuse.compiler.passes.teams.regions import Layout, Nest, Team, can_jam
from wgfuse.core.tuning import Tuning


class Price(NamedTuple):
    issue: float  # In plain instructions.
    delay: float  # In cycles.


OPERATIONS = {**dict.fromkeys(COSTLY, 12), "div": 8, "mod": 8, "sqrt": 4, "philox": 60, "draw": 20}
INTEGER = 0.3  # Most are parts of indices, which the driver folds into others.
DELAY = 3  # Of an instruction, given that some of a thread's overlap.
REGISTER = Price(0.2, 0)
WORKGROUP_MEMORY = Price(4, 10)
CACHED = Price(4, 25)  # An input that all the rows read.
ROW_SCRATCH = Price(12, 100)
THREAD_SCRATCH = Price(25, 100)  # All the threads' arrays together outgrow any cache.
SCATTERED = 8  # So many times the issue slots, if neighbouring threads touch distant words.
BARRIER = Price(4, 40)
REDUCTION = Price(40, 150)
SCAN = Price(150, 400)
START = Price(60, 0)
DISPATCH_CYCLES = 12_000

WARP, CORE_LANES = 32, 128  # Threads that run in step, and those that one core issues in a cycle.
THREADS_PER_LANE = 16  # A GPU holds so many threads for each that it can issue in a cycle.
THREAD_WORDS = 200  # Its registers, beside those for scalars.
LIFTED_LOADS = 256  # For each lane. So many inputs that a loop reads again stay in registers.


class Survey:
    """What a kernel does, and how often, whatever the team."""

    def __init__(self, kernel: ir.Kernel, indices: Indices, trips: TripCounts) -> None:
        self.kernel, self.indices, self.trips = kernel, indices, trips
        self.times: dict[ir.Statement, float] = {}
        self.operations: dict[ir.Statement, float] = {}  # In all its runs, with what is inside it.
        self._visit(kernel.body, 1.0)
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
        return sum(map(self.operations.__getitem__, block))

    def elements_read(self, load: ir.Access) -> float:
        moves = self.indices.moves_with(load.index)
        counters = (self.indices.loops.get(each) for each in moves)
        return math.inf if MEMORY in moves else math.prod(self.trips[it] for it in counters if it)


class Estimator:
    """Until arrays have homes, it takes them all to be as near as their total size allows."""

    def __init__(
        self, survey: Survey, tuning: Tuning, rows: int, team: Team, homes: Homes | None = None
    ) -> None:
        self._survey, self._team, self._homes = survey, team, homes
        cores = tuning.threads / THREADS_PER_LANE
        if team.workgroup:
            cores = min(cores, rows * team.groups * CORE_LANES)
        self._slots = rows / cores
        held = sum(it.words for it in homes.shared.values() if it.in_workgroup) if homes else 0
        # Workgroups that each take all of that memory fill a quarter of a core's.
        room = max(team.lanes, 64 * (team.workgroup > 0), held * 512 / tuning.workgroup_words)
        self._waves = max(rows * room / tuning.threads, 1)
        words = sum(it.words for it in survey.arrays if (it.size or 0) > MAX_REPLICATED)
        self._fits_thread = words <= THREAD_WORDS * (1 if team.workgroup else team.lanes)
        self._fits_workgroup = team.groups == 1 and words <= 2 * tuning.workgroup_words

    def _cycles(self, price: Price, active: float) -> float:
        """`active` lanes run it. They take the slots of whole warps, unless rows share those."""
        issuing = -(-active // WARP) * WARP if self._team.workgroup else self._team.lanes
        return price.issue * issuing * self._slots + price.delay * self._waves

    @property
    def start(self) -> float:
        return self._cycles(START, self._team.lanes)

    def barrier(self) -> float:
        across = DISPATCH_CYCLES + self.start if self._team.groups > 1 else 0
        return across + self._cycles(BARRIER, self._team.lanes)

    def alone(self, statement: ir.Statement) -> float:
        """Of one that only the first lane runs."""
        waits = 2 * self._survey.times[statement] * self.barrier()
        return self._cycles(self._price(statement, None), 1) + waits

    def together(self, statement: ir.Statement) -> float:
        """Of one that all lanes run, on the same numbers."""
        cycles = self._cycles(self._price(statement, None), self._team.lanes)
        stores = (each for each in ir.walk([statement]) if self.stores_shared(each))
        return cycles + sum(self._survey.times[each] for each in stores) * self.barrier()

    def stores_shared(self, statement: ir.Statement) -> bool:
        if not self._team.workgroup or not isinstance(statement, ir.Store):
            return False
        return (getattr(statement.memory, "size", 0) or 0) > MAX_REPLICATED

    def nest(self, nest: Nest) -> float:
        team, survey, loop = self._team, self._survey, nest.loops[0]
        passes, times = nest.passes(survey.trips), survey.times[loop]
        turns, (issue, delay) = -(-passes // team.lanes), self._price(loop, nest)
        scale = (1 + len(nest.parallel.scans)) * turns / passes
        cycles = self._cycles(Price(issue * scale, delay * scale), min(passes, team.lanes))
        if not team.workgroup:
            return cycles + times * len(nest.parallel.reductions) * self._cycles(BARRIER, 0)
        elements = sum(web.root.size or 1 for web in nest.parallel.reductions)
        stages = 1 + (team.groups > 1)
        collective = elements * stages * self._cycles(REDUCTION, team.lanes)
        collective += len(nest.parallel.scans) * (self._cycles(SCAN, team.lanes) + self.barrier())
        waits = elements or any(map(self._is_seen_by_others, ir.accesses(loop.body)))
        return cycles + times * (collective + bool(waits) * self.barrier())

    def _is_seen_by_others(self, access: ir.Access) -> bool:
        return self.stores_shared(access) and not (
            self._homes and access.memory in self._homes.dealt
        )

    def _price(self, statement: ir.Statement, nest: Nest | None) -> Price:
        """Of all its runs, for one thread."""
        issue = self._survey.operations[statement]
        delay = DELAY * issue
        for access in ir.accesses([statement]):
            if getattr(access.memory, "size", True):
                price, times = self._access(access, nest), self._survey.times[access]
                issue, delay = issue + times * price.issue, delay + times * price.delay
        return Price(issue, delay)

    def _access(self, access: ir.Access, nest: Nest | None) -> Price:
        survey, team, memory = self._survey, self._team, access.memory
        moves = survey.indices.moves_with(access.index)
        scattered = not team.workgroup and survey.kernel.thread in moves
        if nest and nest.loops[-1].index in moves:
            stride = survey.indices.linear(access.index).terms.get(nest.loops[-1].index, 1)
            scattered = abs(stride) >= SCATTERED
        if isinstance(memory, ir.Buffer):
            elements = survey.elements_read(access)
            again = survey.times[access] > 2 * elements or elements == 1
            lifted = again and elements <= LIFTED_LOADS * (team.lanes if nest else 1) / (
                8 if team.workgroup else 1
            )
            price = REGISTER if lifted and isinstance(access, ir.Load) else CACHED
        elif (memory.size or 0) <= MAX_REPLICATED:
            price = REGISTER
        elif not team.workgroup or (nest and memory in nest.parallel.private):
            price, scattered = REGISTER if self._fits_thread else THREAD_SCRATCH, False
        else:
            price = self._shared(memory)
        issue = price.issue * memory_words(access) * (SCATTERED if scattered else 1)
        jammed = self._jammed(nest) if nest else 1
        sharing = jammed if nest and nest.loops[0].index not in moves else 1
        return price if price is REGISTER else Price(issue / sharing, price.delay / jammed)

    def _jammed(self, nest: Nest) -> int:
        """The passes that a lane makes at once."""
        passes, lanes = nest.passes(self._survey.trips), self._team.lanes
        jams = self._team.workgroup and can_jam(nest, Layout((), 0, 1, passes), lanes)
        return passes // lanes if jams else 1

    def _shared(self, array: ir.Memory) -> Price:
        if self._homes is None:
            return WORKGROUP_MEMORY if self._fits_workgroup else ROW_SCRATCH
        shared: Mapping[ir.Memory, ir.Shared] = self._homes.shared
        if array not in shared:
            return REGISTER
        return WORKGROUP_MEMORY if shared[array].in_workgroup else ROW_SCRATCH


def memory_words(access: ir.Access) -> int:
    return (access.result if isinstance(access, ir.Load) else access.value).type.words
