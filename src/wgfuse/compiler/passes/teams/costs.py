"""Estimates a kernel's time under a team, in a GPU's clock cycles.

Each instruction takes a share of the GPU's issue slots, and also delays its own thread. Many rows
are limited by the first, and few by the second, so the estimate is the sum of both. The figures are
an H100's, rounded. They only have to rank the plans.
"""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import MEMORY
from wgfuse.compiler.passes.analysis.reductions import Web
from wgfuse.compiler.passes.teams.folds import packs
from wgfuse.compiler.passes.teams.homes import Homes
from wgfuse.compiler.passes.teams.jamming import RegisterTile
from wgfuse.compiler.passes.teams.regions import (
    DRAWING_CHUNK,
    FEW_SCANNED,
    MAX_REPLICATED,
    Division,
    Layout,
    Nest,
    Team,
    scan_chunk,
)
from wgfuse.compiler.passes.teams.survey import Survey
from wgfuse.core.tuning import Tuning


class Price(NamedTuple):
    issue: float  # In plain instructions.
    delay: float  # In cycles.


DELAY = 3  # Of an instruction, given that some of a thread's overlap.
REGISTER = Price(0.2, 0)
WORKGROUP_MEMORY = Price(4, 10)
CACHED = Price(4, 25)  # An input that all the rows read.
STREAMED = Price(30, 50)  # One that a row sweeps again and again, but that the cache cannot keep.
ROW_SCRATCH = Price(12, 50)
THREAD_SCRATCH = Price(16, 50)  # All the threads' arrays together outgrow any cache.
GATHERED = Price(64, 50)  # An element of a thread's own array, which its own data chooses.
SCATTERED = 8  # So many times the issue slots, if neighbouring threads touch distant words.
BARRIER = Price(4, 40)
REDUCTION = Price(40, 150)
SCAN = Price(150, 400)
UNKNOWN_COUNT = Price(30, 60)  # For a subgroup to count its turns, and to make those left over.
START = Price(60, 0)
# The share of its price that a pass costs in a strip, whose passes share their loads and overlap.
IN_STRIP = Price(0.65, 0.4)
COSTLY_PASS = 400  # Instructions.
DISPATCH_CYCLES = 8_000
WORKGROUP_CYCLES = 5  # To start one, and to count it when it ends.

WARP, CORE_LANES = 32, 128  # Threads that run in step, and those that one core issues in a cycle.
THREADS_PER_LANE = 16  # A GPU holds so many threads for each that it can issue in a cycle.
CORE_THREADS = CORE_LANES * THREADS_PER_LANE
CACHE_WORDS = 2**15  # Of one core.
THREAD_WORDS = 200  # Its registers, beside those for scalars.
LIFTED_LOADS = 256  # For each lane. So many inputs that a loop reads again stay in registers.


class Estimator:
    """Until arrays have homes, it takes them all to be as near as their total size allows."""

    def __init__(
        self,
        survey: Survey,
        tuning: Tuning,
        rows: int,
        team: Team,
        homes: Homes | None = None,
        division: Division | None = None,
    ) -> None:
        self._division = division
        self._survey, self.team, self._homes = survey, team, homes
        self._rows, self._tiles = rows, dict[tuple[Nest, int], RegisterTile]()
        self._subgroup = max(tuning.lanes)
        self._sending = DISPATCH_CYCLES * tuning.dispatches
        cores = tuning.threads / THREADS_PER_LANE
        self._cores = cores / CORE_LANES
        if team.workgroup:
            cores = min(cores, rows * team.groups * CORE_LANES)
        self._slots = rows / cores
        held = homes.workgroup_words if homes else 0
        # A core with few threads still hides much of their delay, so that memory counts for little.
        room = max(team.lanes, 64 * (team.workgroup > 0), held * 512 / tuning.workgroup_words)
        self._waves = max(rows * room / tuning.threads, 1)
        words = sum(it.words for it in survey.arrays if (it.size or 0) > MAX_REPLICATED)
        self._fits_thread = words <= THREAD_WORDS * (1 if team.workgroup else team.lanes)
        self._fits_thread &= all((it.size or 0) <= THREAD_WORDS for it in survey.arrays)
        fit = team.groups == 1 and words <= 2 * tuning.workgroup_words
        self._near: Collection[ir.Memory] = survey.arrays if fit else ()

    def _cycles(self, price: Price, active: float) -> float:
        """`active` lanes run it. They take the slots of whole warps, unless rows share those."""
        issuing = -(-active // WARP) * WARP if self.team.workgroup else self.team.lanes
        return price.issue * issuing * self._slots + price.delay * self._waves

    def one_workgroup(self, nest: Nest) -> Estimator:
        """For the code inside a pass that has a workgroup to itself."""
        one = copy.copy(self)
        one._slots, one._near = self._slots * self.team.groups, nest.parallel.private
        one.team = Team(self.team.workgroup, self.team.workgroup)
        return one

    def spread(self, nest: Nest, inside: float) -> float:
        """Of a nest whose passes go to whole workgroups, if one would take so long for all."""
        passes, times = self._survey.passes(nest), self._survey.times[nest.loops[0]]
        turns = -(-passes // self.team.groups)
        voting = turns * 3 * self.one_workgroup(nest).barrier()
        # With several workgroups to a core, the others make up for one that has no pass left.
        crowded = self._rows * self.team.groups > self._cores
        share = 1 / self.team.groups if crowded else turns / passes
        return inside * (share + turns / passes) / 2 + times * (voting + self.barrier())

    @property
    def start(self) -> float:
        counting = WORKGROUP_CYCLES * self._rows * self.team.groups * (self.team.groups > 1)
        return self._cycles(START, self.team.lanes) + counting

    def barrier(self) -> float:
        across = self._sending + self.start if self.team.groups > 1 else 0
        return across + self._cycles(BARRIER, self.team.lanes)

    def alone(self, statement: ir.Statement) -> float:
        """Of one that only the first lane runs."""
        rare = isinstance(statement, ir.For) and statement.rare
        waits = 0 if rare else 2 * self._survey.times[statement] * self.barrier()
        return self._cycles(self._price(statement, None), 1) + waits

    def plain(self, operations: float) -> float:
        """Of work in registers that all lanes do."""
        return self._cycles(Price(operations, DELAY * operations), self.team.lanes)

    def together(self, statement: ir.Statement) -> float:
        """Of one that all lanes run, on the same numbers."""
        cycles = self._cycles(self._price(statement, None), self.team.lanes)
        stores = filter(self.stores_shared, self._survey.contents(statement).accesses)
        waits = sum(self._survey.times[each] for each in stores)
        return cycles + waits * self.barrier() if waits else cycles

    def stores_shared(self, statement: ir.Statement) -> bool:
        if not self.team.workgroup or not isinstance(statement, ir.Store):
            return False
        return (getattr(statement.memory, "size", 0) or 0) > MAX_REPLICATED

    def nest(self, nest: Nest) -> float:
        team, survey, loop = self.team, self._survey, nest.loops[0]
        passes, times = survey.passes(nest), survey.times[loop]
        tile = self._tile(nest)
        turns, (issue, delay) = tile.repeats * tile.copies, self._price(loop, nest)
        if self._division and nest in self._division.stencils and self._is_near(nest):
            # Idle slots compute too, and the two ends of a strip cost about as much as a pass.
            turns = (self._division.layouts[nest].chunk or 0) + 1
            issue, delay = issue * IN_STRIP.issue, delay * IN_STRIP.delay
        # A lane with few passes keeps their costly terms, so a scan's later sweeps add little.
        costly = nest.draws or issue > COSTLY_PASS * passes * times
        kept = self._chunk(nest) <= FEW_SCANNED and costly
        if kept and nest.parallel.scans and not isinstance(loop.count, ir.Const):
            turns += self._chunk(nest) // 2  # On average, half of the last turn is idle.
        busy = min(passes, team.lanes)
        if nest.draws and team.workgroup and not nest.parallel.scans and 1 < turns < DRAWING_CHUNK:
            turns, busy = DRAWING_CHUNK, -(-passes // DRAWING_CHUNK)
        scale = (1 + len(nest.parallel.scans) * (not kept)) * turns / passes
        cycles = self._cycles(Price(issue * scale, delay * scale), busy)
        if not team.workgroup:
            varies = not isinstance(loop.count, ir.Const)
            cycles += times * varies * self._cycles(UNKNOWN_COUNT, 0)
            return cycles + times * len(nest.parallel.reductions) * self._cycles(BARRIER, 0)
        webs = nest.parallel.reductions
        elements = sum(self._reductions(web, nest) for web in webs)
        elements -= sum(len(pack) - 1 - len(pack) // 4 for pack in packs(webs, self._subgroup))
        stages = 1 + (team.groups > 1)
        collective = elements * stages * self._cycles(REDUCTION, team.lanes)
        scans = len(nest.parallel.scans) * -(-turns // self._chunk(nest))
        collective += scans * (self._cycles(SCAN, team.lanes) + self.barrier())
        waits = elements or any(map(self._needs_barrier, survey.contents(loop).accesses))
        return cycles + times * (collective + bool(waits) * self.barrier())

    def _is_near(self, nest: Nest) -> bool:
        """Whether one workgroup runs it, with some of its arrays in that workgroup's memory."""
        arrays = (it.memory for it in self._survey.contents(nest.loops[0]).accesses)
        return self.team.groups == 1 and WORKGROUP_MEMORY in map(self._shared, arrays)

    def _chunk(self, nest: Nest) -> int:
        """The passes that lie between those of neighbouring lanes."""
        scans = nest.parallel.scans and self.team.workgroup
        return (scans and scan_chunk(nest, self._survey.passes(nest), self.team)) or 1

    def _reductions(self, web: Web, nest: Nest) -> int:
        """The elements of an array share their barriers, and most of their shuffles."""
        return 1 if self._is_counted(web, nest) else 1 + (web.root.size or 0) // 4

    def _is_counted(self, web: Web, nest: Nest) -> bool:
        return web in self._homes.counted if self._homes else self._survey.can_count(web, nest)

    def _needs_barrier(self, access: ir.Access) -> bool:
        """A lane waits before it reads what others store, or overwrites what they read."""
        if not (homes := self._homes):
            return self.stores_shared(access)
        foreign = homes.foreign.get(access.memory, ())
        return (
            bool(foreign)
            and access not in homes.flips
            and (isinstance(access, ir.Store) or access in foreign)
        )

    def _price(self, statement: ir.Statement, nest: Nest | None) -> Price:
        """Of all its runs, for one thread."""
        issue, contents = self._survey.operations[statement], self._survey.contents(statement)
        delay = DELAY * issue
        if nest and nest.loops[1:] and (copies := self._tile(nest).copies) > 1:
            # A tile's passes share their indices and their loops, and do not wait for each other.
            own = {it: self._survey.operations[it] for it in contents.arithmetic}
            issue = (issue - sum(own.values())) / copies
            issue += sum(cost / self._sharing(nest, it.result) for it, cost in own.items())
            delay = issue * max(DELAY / copies, 1)
        for access in contents.accesses:
            price, times = self._access(access, nest), self._survey.times[access]
            issue, delay = issue + times * price.issue, delay + times * price.delay
        return Price(issue, delay)

    def _access(self, access: ir.Access, nest: Nest | None) -> Price:
        survey, team, memory = self._survey, self.team, access.memory
        moves = survey.indices.moves_with(access.index)
        scattered, stride = not team.workgroup and survey.kernel.thread in moves, 0
        if nest and nest.loops[-1].index in moves:
            stride = survey.indices.linear(access.index).terms.get(nest.loops[-1].index, 1)
            scattered = abs(stride) >= SCATTERED or self._chunk(nest) > FEW_SCANNED
        if isinstance(memory, ir.Buffer):
            price = self._input(access, nest) if isinstance(access, ir.Load) else CACHED
            scattered &= price in (CACHED, STREAMED)  # What threads spill lies side by side.
        elif nest and (web := next((it for it in nest.parallel.webs if it.root is memory), None)):
            price = WORKGROUP_MEMORY if self._is_counted(web, nest) else self._own(access)
        elif (memory.size or 0) <= MAX_REPLICATED:
            price = self._own(access)
        elif not team.workgroup or (nest and memory in nest.parallel.private):
            held = GATHERED if MEMORY in moves else REGISTER
            price, scattered = held if self._fits_thread else THREAD_SCRATCH, False
        else:
            price = self._shared(memory)
            # Only strides that meet in the same banks are slow there.
            if price is WORKGROUP_MEMORY:
                padded = not self._homes or memory in self._homes.paddings
                scattered &= not padded and stride % SCATTERED == 0
        issue = price.issue * memory_words(access) * (SCATTERED if scattered else 1)
        if price is REGISTER:
            return price
        if not nest or (copies := self._tile(nest).copies) == 1:
            return Price(issue, price.delay)
        return Price(issue / self._sharing(nest, access.index), price.delay / copies)

    def _input(self, load: ir.Load, nest: Nest | None) -> Price:
        """What a loop reads again stays in registers, or else in the cache if it fits."""
        survey, team = self._survey, self.team
        elements = survey.elements_read(load)
        if survey.times[load] <= 2 * elements and elements != 1:
            return CACHED
        busy = min(team.lanes, survey.passes(nest)) if nest else 1
        room = LIFTED_LOADS * busy / (8 if team.workgroup else 1)
        if elements <= room:
            return REGISTER
        own = survey.kernel.thread in survey.indices.moves_with(load.index)
        if own and not team.workgroup and elements <= 2 * room:  # Some are spilled.
            return Price(*(each * (1 - room / elements) for each in STREAMED))
        rows = min(self._slots, THREADS_PER_LANE / team.lanes) * CORE_LANES  # On one core at once.
        passes = survey.times[nest.loops[0]] if nest else 1
        swept = own and passes > 1 and elements * memory_words(load) * rows > CACHE_WORDS
        return STREAMED if swept else CACHED

    def _sharing(self, nest: Nest, number: ir.Operand) -> int:
        """The passes of a tile that need the same number."""
        tile, moves = self._tile(nest), self._survey.indices.moves_with(number)
        down = 1 if nest.loops[0].index in moves else tile.down
        return down * (1 if nest.loops[-1].index in moves else tile.across)

    def _own(self, access: ir.Access) -> Price:
        """A short array is in registers, unless the data decides which element is wanted."""
        return CACHED if MEMORY in self._survey.indices.moves_with(access.index) else REGISTER

    def _tile(self, nest: Nest) -> RegisterTile:
        """The passes that a lane makes at once."""
        lanes = self.team.lanes
        if known := self._tiles.get((nest, lanes)):
            return known
        passes = self._survey.passes(nest)
        if self.team.workgroup:
            jam = self._survey.jam(nest)
            tile = jam.tile(jam.layout(lanes) or Layout((), 0, 1, passes), lanes)
        else:
            tile = RegisterTile(1, 1, -(-passes // lanes))
        return self._tiles.setdefault((nest, lanes), tile)

    def _shared(self, array: ir.Memory) -> Price:
        if self._homes is None:
            return WORKGROUP_MEMORY if array in self._near else ROW_SCRATCH
        shared: Mapping[ir.Memory, ir.Shared] = self._homes.shared
        if array not in shared:
            return REGISTER
        return WORKGROUP_MEMORY if shared[array].in_workgroup else ROW_SCRATCH


def memory_words(access: ir.Access) -> int:
    return (access.result if isinstance(access, ir.Load) else access.value).type.words
