"""Decides where a team keeps each array: in registers, in its workgroup, or in scratch."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.teams.regions import (
    MAX_PADDING,
    Layout,
    Nest,
    Ownership,
    Team,
    ownership,
)

MAX_REPLICATED = (
    32  # Each lane has its own copy of an array this short, if all lanes fill it alike.
)
MAX_UNROLLED_PASSES = 32  # Of one lane. An array is in registers only if its loops are written out.
MAX_UNROLLED_STATEMENTS = 2500
REGISTER_WORDS = 2**15  # A workgroup's, for arrays. That is half of all that it can have.
LANE_WORDS = 96
MAX_DOUBLED = 8  # For each lane, the words of a workgroup's memory that double buffers may add.
CELL_WORDS = 8  # For each subgroup, or lane, in the reductions and scans.


@dataclass
class Homes:
    """An array that is in none of these stays each thread's own."""

    dealt: dict[ir.Memory, int] = field(default_factory=dict)  # With the elements of each lane.
    shared: dict[ir.Memory, ir.Shared] = field(default_factory=dict)
    owners: dict[ir.Access, Ownership] = field(default_factory=dict)
    flips: dict[ir.Access, Nest] = field(default_factory=dict)  # See `_find_flips`.


def find_homes(
    kernel: ir.Kernel,
    team: Team,
    layouts: Mapping[Nest, Layout],
    alone: list[ir.Statement],
    analysis: ParallelLoops,
    times: Mapping[ir.Statement, float],
    room: int,
) -> Homes:
    """`alone` has what only the first lane runs. `room` is the workgroup's memory, in words."""
    homes = Homes()
    places: dict[ir.Access, Nest | ir.Statement] = {}
    own: set[ir.Access] = set()  # Those to what a lane has for itself during a nest.
    for nest, layout in layouts.items():
        private = nest.parallel.private.union(web.root for web in nest.parallel.webs)
        for access in ir.accesses(nest.loops[0].body):
            places[access] = nest
            if access.memory in private:
                own.add(access)
            elif getattr(access.memory, "size", 1) and (
                found := ownership(access, nest, layout, analysis)
            ):
                homes.owners[access] = found
    places |= {access: statement for statement in alone for access in ir.accesses([statement])}

    arrays: dict[ir.Local, list[ir.Access]] = defaultdict(list)
    for access in ir.accesses(kernel.body):
        if isinstance(access.memory, ir.Local) and access.memory.size and access not in own:
            arrays[access.memory].append(access)
    traffic = Counter({it: sum(map(times.__getitem__, arrays[it])) / it.words for it in arrays})
    registers = min(LANE_WORDS, REGISTER_WORDS // team.workgroup)
    reduced = {web.root for nest in layouts for web in nest.parallel.webs}
    unrolled = {nest: _unrolled_passes(nest, it, team) for nest, it in layouts.items()}

    for array, _ in traffic.most_common():
        accesses, size = arrays[array], array.size or 0
        where = {places.get(access) for access in accesses}
        apart = any(isinstance(each, ir.Store) and each in places for each in accesses)
        confined = len(where) == 1 and where <= set(alone)
        if size <= MAX_REPLICATED and (confined or not apart):
            continue
        keys = {homes.owners[each].key if each in homes.owners else None for each in accesses}
        passes = [unrolled[each] if isinstance(each, Nest) else None for each in where]
        if len(keys) == 1 and None not in keys and all(passes) and array not in reduced:
            elements = max(filter(None, passes)) * homes.owners[accesses[0]].size
            if elements * array.type.words <= registers:
                registers -= elements * array.type.words
                homes.dealt[array] = elements
                continue
        near = team.groups == 1 and array.words <= room
        room -= near * (array.words + array.words % 4)
        homes.shared[array] = ir.Shared(array.type, size, array.name, in_workgroup=near)

    flips = _find_flips(layouts, homes, times)
    doubled = [homes.shared[array] for array in dict.fromkeys(store.memory for store in flips)]
    more = sum(array.words for array in doubled if array.in_workgroup)
    if more <= min(room, MAX_DOUBLED * team.lanes):
        homes.flips = flips
        for twice in doubled:
            twice.size *= 2
    return homes


def _find_flips(
    layouts: Mapping[Nest, Layout], homes: Homes, times: Mapping[ir.Statement, float]
) -> dict[ir.Access, Nest]:
    """The stores that should fill the spare half of a double buffer, which then becomes the array.

    A step of a stencil reads a field, and then replaces it. With one buffer, lanes would have to
    wait for each other in between.
    """
    flips: dict[ir.Access, Nest] = {}
    read: set[ir.Memory] = set()  # By lanes that do not own the element, with no barrier since.
    for nest, layout in layouts.items():
        accesses, plain = ir.accesses(nest.loops[0].body), (layout.chunk, 1, 0)
        own = {it for it in accesses if it in homes.owners and homes.owners[it].key == plain}
        for array in read & ir.written(nest.loops[0].body):
            *loads, store = (each for each in accesses if each.memory is array)
            simple = all(isinstance(each, ir.Load) and each in own for each in loads)
            whole = homes.shared[array].size <= MAX_PADDING * (layout.slots or 0)
            always = store in own and store in nest.loops[-1].body and not nest.parallel.scans
            if simple and whole and always and times[nest.loops[0]] > 1:
                flips[store] = nest
        read |= {it.memory for it in accesses if it.memory in homes.shared and it not in own}
        read = set() if nest.parallel.webs else read - ir.written(nest.loops[0].body)
    return flips


def _unrolled_passes(nest: Nest, layout: Layout, team: Team) -> int | None:
    """Those of each lane, if they are few enough to write out."""
    turns = layout.turns(team.lanes)
    if not turns or not layout.chunk:
        return None
    passes, size = turns * layout.chunk, sum(1 for _ in ir.walk(nest.loops[0].body))
    fits = passes <= MAX_UNROLLED_PASSES and (passes - 1) * size <= MAX_UNROLLED_STATEMENTS
    return passes if fits else None
