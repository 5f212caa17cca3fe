"""Decides where a team keeps each array: in registers, in its workgroup's memory, or in scratch."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.analysis.reductions import Web
from wgfuse.compiler.passes.teams.banks import Padding, best_padding
from wgfuse.compiler.passes.teams.folds import Fold, at_once, packs
from wgfuse.compiler.passes.teams.regions import (
    MAX_PADDING,
    MAX_REPLICATED,
    Division,
    Layout,
    Nest,
    Ownership,
    Team,
    code_size,
    ownership,
)
from wgfuse.compiler.passes.teams.survey import Survey
from wgfuse.core.tuning import Tuning

MAX_UNROLLED_PASSES = 32  # Of one lane. An array is in registers only if its loops are written out.
MAX_UNROLLED_SIZE = 2500
REGISTER_WORDS = 2**15  # A workgroup's, for arrays. That is half of all that it can have.
LANE_WORDS = 96
MAX_DOUBLED = 24  # For each lane, the words of a workgroup's memory that double buffers may add.
ROOMY = 48  # With no more words of that memory for each lane, a core can hold workgroups enough.
CELL_WORDS = 8  # For each subgroup, or lane, in the reductions and scans.


@dataclass
class Homes:
    """An array that is in none of these stays each thread's own."""

    dealt: dict[ir.Memory, int] = field(default_factory=dict)  # With the elements of each lane.
    shared: dict[ir.Memory, ir.Shared] = field(default_factory=dict)
    paddings: dict[ir.Memory, Padding] = field(default_factory=dict)
    # The arrays that have the same memory as others, with which they are never live together.
    overlaid: set[ir.Memory] = field(default_factory=set)
    owners: dict[ir.Access, Ownership] = field(default_factory=dict)
    flips: dict[ir.Access, Nest] = field(default_factory=dict)  # See `_find_flips`.
    # For each shared array, the accesses by other lanes than those which mostly store its elements.
    foreign: dict[ir.Memory, set[ir.Access]] = field(default_factory=dict)
    margins: dict[ir.Memory, int] = field(default_factory=dict)  # Round each half of such a buffer.
    counted: set[Web] = field(default_factory=set)  # The reductions that use atomic additions.
    scratch_words: int = 0  # Roughly, for each row.

    @property
    def workgroup_words(self) -> int:
        return sum(array.words for array in {*self.shared.values()} if array.in_workgroup)


def find_homes(
    kernel: ir.Kernel,
    team: Team,
    division: Division,
    analysis: ParallelLoops,
    survey: Survey,
    tuning: Tuning,
) -> Homes | None:
    """None if a workgroup's memory is too small for what must be there."""
    room = tuning.workgroup_words - _cell_words(team, max(tuning.lanes), division)
    finder = _HomeFinder(analysis, survey, room, min(LANE_WORDS, REGISTER_WORDS // team.workgroup))
    for nest, inner in division.inner.items():
        one, private = Team(team.workgroup, team.workgroup), nest.parallel.private
        finder.place(nest.loops[0].body, one, inner, private)
    if room < 0 or not all(array.in_workgroup for array in finder.homes.shared.values()):
        return None
    finder.place(kernel.body, team, division)
    finder.double(team, division)
    return finder.homes


def _cell_words(team: Team, subgroup: int, division: Division) -> int:
    """The most of a workgroup's memory that reductions, scans and broadcasts may take."""
    parts = [division, *division.inner.values()]
    nests = [nest.parallel for part in parts for nest in part.layouts]
    published = (it for part in parts for each in part.alone for it in ir.written([each]))
    words = 16 + sum(4 for it in published if isinstance(it, ir.Local) and it.size is None)
    scanned = Counter[ir.Type]()
    for web in (web for nest in nests for web in nest.scans):
        scanned |= Counter(Fold(web).types)
    levels = team.workgroup + team.workgroup // 8 + team.groups // 8 + 8
    words += sum(levels * type.words for type in scanned.elements())
    types = Counter(web.root.type for nest in nests for web in nest.webs)
    cells = sum(min(count * type.words, CELL_WORDS) for type, count in types.items())
    arrays = [(web, web.root.size) for nest in nests for web in nest.reductions if web.root.size]
    arrays += [(it[0], len(it)) for nest in nests for it in packs(nest.reductions, subgroup)]
    blocks = {(web.root.type, at_once(Fold(web), size, subgroup)) for web, size in arrays}
    cells += sum(type.words * count for type, count in blocks if count > 1)
    words += CELL_WORDS * len(blocks)  # For their results.
    timed = any(it.update is None or it.payloads for nest in nests for it in nest.reductions)
    return words + (cells + timed * CELL_WORDS // 2) * max(team.workgroup // subgroup, 4)


class _HomeFinder:
    """`room` is what is left of the workgroup's memory, and `registers` of each lane's."""

    def __init__(self, analysis: ParallelLoops, survey: Survey, room: int, registers: int) -> None:
        self.homes = Homes()
        self._analysis, self._survey = analysis, survey
        self._room, self._registers, self._taken = room, registers, 0

    def place(
        self,
        body: list[ir.Statement],
        team: Team,
        division: Division,
        only: Collection[ir.Memory] | None = None,
    ) -> None:
        """The arrays with the most accesses to a word get the best places."""
        homes, times = self.homes, self._survey.times
        places: dict[ir.Access, Nest | ir.Statement] = {}
        own: set[ir.Access] = set()  # Those to what a lane has for itself during a nest.
        for nest, layout in division.layouts.items():
            own |= self._survey_nest(nest, None if nest in division.inner else layout, team, only)
            places |= dict.fromkeys(ir.accesses(nest.loops[0].body), nest)
        places |= {access: each for each in division.alone for access in ir.accesses([each])}

        arrays: dict[ir.Local, list[ir.Access]] = defaultdict(list)
        for access in ir.accesses(body):
            array = access.memory
            wanted = only is None or array in only
            if isinstance(array, ir.Local) and array.size and wanted and access not in own:
                arrays[array].append(access)
        traffic = Counter({it: sum(map(times.__getitem__, arrays[it])) / it.words for it in arrays})
        reduced = {web.root for nest in division.layouts for web in nest.parallel.webs}
        counted = {web.root for web in homes.counted}
        passes = {it: _unrolled_passes(it, layout, team) for it, layout in division.layouts.items()}
        passes |= dict.fromkeys(division.inner, 0)  # There, each workgroup needs every element.

        shared: list[ir.Local] = []
        for array, _ in traffic.most_common():
            accesses, size = arrays[array], array.size or 0
            where = {places.get(access) for access in accesses}
            apart = any(isinstance(each, ir.Store) and each in places for each in accesses)
            confined = len(where) == 1 and where <= set(division.alone)
            if size <= MAX_REPLICATED and (confined or not apart) and array not in counted:
                continue
            unrolled = [passes[each] if isinstance(each, Nest) else 0 for each in where]
            parked = team.groups > 1 and self._outlasts_a_dispatch(where, division)
            if array in reduced or parked or not self._deal(array, accesses, unrolled):
                homes.shared[array] = ir.Shared(array.type, size, array.name)
                homes.scratch_words += array.words
                homes.foreign[array] = self._foreign(accesses)
                shared.append(array)

        near: list[ir.Local] = []
        # If there is no room for them all, the first must not take it from the rest.
        crowded = sum(it.words for it in shared if it.words <= self._room) > self._room
        roomy = 0 if crowded else ROOMY * team.lanes
        for array in shared if team.groups == 1 else ():
            nests = {it: at for it in arrays[array] if isinstance(at := places.get(it), Nest)}
            padding = best_padding(nests, division.layouts, self._survey, array.type.words)
            hosts = [] if array in reduced else near
            if any(self._bring_near(array, it, hosts, roomy) for it in (padding, Padding())):
                hosts.append(array)

    def _bring_near(
        self, array: ir.Local, padding: Padding, others: list[ir.Local], roomy: int
    ) -> bool:
        """Puts it in the workgroup's memory if that has room, perhaps over some of the `others`.

        It shares none until `roomy` words are taken.
        """
        homes, size = self.homes, padding.place((array.size or 0) - 1) + 1
        words, shared = size * array.type.words, self.homes.shared[array]
        if words > self._room or self._taken + words > roomy:
            rivals = {homes.shared[it] for it in others if self._survey.live_together(it, array)}
            free = (homes.shared[it] for it in others if it.type is array.type)
            hosts = (it for it in free if it not in rivals and 2 * it.size > size)
            shared = min(hosts, key=lambda it: abs(it.size - size), default=shared)
        if not self._take(max(words - shared.words * shared.in_workgroup, 0)):
            return False
        if shared.in_workgroup:
            homes.overlaid.update((array,), (it for it in others if homes.shared[it] is shared))
        homes.shared[array], shared.size, shared.in_workgroup = shared, max(shared.size, size), True
        homes.paddings |= {array: padding} if padding.gap else {}
        return True

    def _foreign(self, accesses: list[ir.Access]) -> set[ir.Access]:
        owners, times = self.homes.owners, self._survey.times
        main = owners.get(max(accesses, key=lambda it: (isinstance(it, ir.Store), times[it])))
        keys = {access: owners[access].key for access in accesses if access in owners}
        return {it for it in accesses if not main or keys.get(it) != main.key}

    def _survey_nest(
        self, nest: Nest, layout: Layout | None, team: Team, only: Collection[ir.Memory] | None
    ) -> set[ir.Access]:
        """Notes who owns each element, and returns the accesses to the lanes' own locals."""
        homes, parallel = self.homes, nest.parallel
        for web in parallel.reductions if layout else ():
            wanted = only is None or web.root in only
            if wanted and self._survey.can_count(web, nest) and self._take(web.root.words):
                homes.counted.add(web)
        private = parallel.private.union(web.root for web in parallel.webs)
        counted = {web.root for web in homes.counted}
        words = sum(it.words for it in private - counted if isinstance(it, ir.Local))
        homes.scratch_words += words * (team.lanes if layout else team.groups)
        own = set()
        for access in ir.accesses(nest.loops[0].body):
            if access.memory in private:
                own.add(access)
            elif layout and not ir.is_variable(access.memory):
                found = ownership(access, nest, layout, self._analysis)
                homes.owners |= {access: found} if found else {}
        return own

    def _take(self, words: int) -> bool:
        fits = words <= self._room
        self._room -= fits * 4 * math.ceil(words / 4)
        self._taken += fits * words
        return fits

    def _outlasts_a_dispatch(self, where: Collection[object], division: Division) -> bool:
        """Registers are saved at each wait, whether the next dispatch needs them or not."""
        nests = list(division.layouts)
        used = [at for at, nest in enumerate(nests) if nest in where] or [0]
        span = nests[used[0] : used[-1] + 1]
        often = {self._survey.times[nest.loops[0]] for nest in span}
        return len(often) > 1 or any(nest.parallel.webs for nest in span[:-1])

    def _deal(self, array: ir.Local, accesses: list[ir.Access], passes: list[int]) -> bool:
        """Puts it in registers, if each element has one owner throughout, and they have room."""
        owners = [self.homes.owners.get(access) for access in accesses]
        if not owners[0] or len({each and each.key for each in owners}) > 1 or not all(passes):
            return False
        elements = max(passes) * owners[0].size
        if elements * array.type.words > self._registers:
            return False
        self._registers -= elements * array.type.words
        self.homes.dealt[array] = elements
        return True

    def double(self, team: Team, division: Division) -> None:
        """The idle slots of a strip load and store too, so each half has room for them."""
        flips, homes = self._find_flips(division), self.homes
        sizes = {store.memory: homes.shared[store.memory].size for store in flips}
        margins = dict.fromkeys(sizes, 0)
        for nest, layout in division.layouts.items():
            for access in ir.accesses(nest.loops[0].body) if nest in division.stencils else ():
                if (array := access.memory) in sizes:
                    start = self._analysis.indices.linear(access.index).constant
                    reach = abs(start - layout.offset)
                    margins[array] = max(margins[array], min(reach, 4 * layout.pitch))
                    sizes[array] = max(sizes[array], team.lanes * (layout.chunk or 1))
        grown = {homes.shared[it]: 2 * (sizes[it] + 2 * margins[it]) for it in sizes}
        more = sum((grown[it] - it.size) * it.type.words for it in grown if it.in_workgroup)
        if more <= min(self._room, MAX_DOUBLED * team.lanes):
            homes.flips, homes.margins = flips, margins
            for shared, size in grown.items():
                homes.scratch_words += shared.words
                shared.size = size

    def _find_flips(self, division: Division) -> dict[ir.Access, Nest]:
        """The stores that should fill the spare half of a double buffer, which then takes over.

        A step of a stencil reads a field, and then replaces it. With one buffer, lanes would have
        to wait for each other in between.
        """
        homes, flips = self.homes, dict[ir.Access, Nest]()
        read: set[ir.Memory] = set()  # By lanes that do not own the element, with no barrier since.
        stored: set[ir.Memory] = set()  # By the last nest.
        for nest, layout in division.layouts.items():
            body, plain = nest.loops[0].body, layout.own
            accesses = ir.accesses(body)
            own = {it for it in accesses if it in homes.owners and homes.owners[it].key == plain}
            if any(it.memory in stored and it in homes.foreign[it.memory] for it in accesses):
                read = set()  # It starts with a barrier in any case.
            stored = ir.written(body) & homes.foreign.keys()
            for array in dict.fromkeys(it.memory for it in accesses if it.memory in read):
                *loads, store = (each for each in accesses if each.memory is array)
                simple = all(isinstance(each, ir.Load) and each in own for each in loads)
                whole = homes.shared[array].size <= MAX_PADDING * (layout.slots or 0)
                always = isinstance(store, ir.Store) and store in nest.loops[-1].body
                repeats = self._survey.times[nest.loops[0]] > 1 and not nest.parallel.scans
                # Otherwise it might have to copy most of the array, which costs more than a wait.
                whole &= isinstance(nest.loops[0].count, ir.Const)
                plain_memory = array not in homes.paddings and array not in homes.overlaid
                if plain_memory and simple and whole and always and repeats and store in own:
                    flips[store] = nest
            read |= {it.memory for it in accesses if it.memory in homes.shared and it not in own}
            read = set() if nest.parallel.webs else read - ir.written(body)
        return flips


def _unrolled_passes(nest: Nest, layout: Layout, team: Team) -> int:
    """Those of each lane, or zero if they are too many to write out."""
    passes = (layout.turns(team.lanes) or 0) * (layout.chunk or 0)
    growth = (passes - 1) * code_size(nest.loops[0].body)
    return passes if passes <= MAX_UNROLLED_PASSES and growth <= MAX_UNROLLED_SIZE else 0
