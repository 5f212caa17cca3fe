"""The nests of loops that a team divides, and which lane makes each of their passes."""

from __future__ import annotations

import functools
import math
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import COSTLY
from wgfuse.compiler.passes.analysis.indices import AffineIndex
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel, ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.core.errors import OutOfBits
from wgfuse.core.program import VECTOR_WORDS, FaultSite

SIZES = {**dict.fromkeys(COSTLY, 20), "philox": 120, "draw": 60}
MAX_REPLICATED = 32  # Each lane has a copy of an array this short, if all lanes fill it alike.
DRAWING_CHUNK = 4  # A block of random words serves so many passes, which one lane should then make.
FEW_TURNS = 8
SHORT_VECTOR = 4  # Elements, as in a position in space.
MANY_PASSES = 16  # For each lane.
SHORT_PASS = 150  # In statements.
FEW_SCANNED = 23  # A lane with no more passes of a scan can keep their terms in registers.
SCANNED_IN_TURN = 7  # With more, one workgroup takes turns, so that its lanes' passes stay close.
DRAWN_IN_TURN = 8  # The same for a scan of draws, which a lane then need not make twice.
MAX_PADDING = 1.25  # A layout that follows an array may take so many times a dense one's turns.


class Team(NamedTuple):
    lanes: int
    workgroup: int  # Zero if the lanes lie in one subgroup.

    @property
    def groups(self) -> int:
        return self.lanes // self.workgroup if self.workgroup else 1


@dataclass(frozen=True, eq=False)
class Nest:
    """Parallel loops, each the only work of the one before, whose passes are dealt out as one."""

    loops: tuple[ir.For, ...]
    parallel: Parallel  # That of the outermost.

    @property
    def inner_counts(self) -> tuple[int, ...]:
        return tuple(it.count.value for it in self.loops[1:] if isinstance(it.count, ir.Const))

    @functools.cached_property
    def touches_arrays(self) -> bool:
        return not all(ir.is_variable(each.memory) for each in ir.accesses(self.loops[0].body))

    @functools.cached_property
    def draws(self) -> bool:
        """Whether each pass makes a few draws of its own, and not a loop of them."""
        pending = list(self.loops[-1].body)
        while pending:
            statement = pending.pop()
            if isinstance(statement, ir.Let) and statement.op == "draw":
                return True
            if isinstance(statement, ir.If | ir.Block):
                pending += (each for block in ir.blocks(statement) for each in block)
        return False

    def passes(self, trips: TripCounts) -> int:
        return trips[self.loops[0]] * math.prod(self.inner_counts)


def nests_at(loop: ir.For, analysis: ParallelLoops, trips: TripCounts) -> Iterator[Nest]:
    """Those that start with this loop, the shallowest first."""
    outer = analysis[loop]
    if not isinstance(outer, Parallel):
        return
    members = {memory for web in outer.webs for memory in web.members}
    loops, most = [loop], trips.most(loop)
    while True:
        yield Nest(tuple(loops), outer)
        inner = _only_work_of(loops[-1], members)
        if not inner or not isinstance(inner.count, ir.Const) or inner.count.value < 1:
            return
        verdict, most = analysis[inner], most * inner.count.value
        if not isinstance(verdict, Parallel) or most > ir.INT_MAX // 2:
            return
        if not members.issuperset(web.root for web in verdict.webs):
            return
        loops.append(inner)


def _only_work_of(loop: ir.For, members: set[ir.Memory]) -> ir.For | None:
    """Its inner loop, if all else that it does could as well be done at each pass of that."""
    inner = [each for each in loop.body if isinstance(each, ir.For)]
    if len(inner) != 1:
        return None
    written, copies, before = ir.written(loop.body), set[ir.Operand](), True
    for statement in loop.body:
        match statement:
            case ir.Load(result, ir.Local(size=None) as variable) if variable in members:
                copies.add(result)
            case ir.Load(_, memory) if memory not in written:
                pass
            case ir.Store(ir.Local(size=None) as variable, _, value) if variable in members:
                if value not in copies:
                    return None
            case ir.Let(_, _, args) if copies.isdisjoint(args):
                pass
            case ir.Check(failed) if before and failed not in copies:
                pass
            case ir.For() if copies.isdisjoint(
                x for s in ir.walk(inner[0].body) for x in ir.operands(s)
            ):
                before = False
            case _:
                return None
    return inner[0]


class Layout(NamedTuple):
    """Each pass of a nest has a *slot*: `offset`, plus each counter times its stride.

    Lane `l` of `n` takes the `chunk` slots from `l * chunk`, then those from `(l + n) * chunk`,
    and so on, one chunk at each *turn*. A scan over several workgroups has one turn, so its chunk
    may not be a constant. With a `pitch`, a chunk is a strip down a column of a grid so wide.
    With `across`, the lanes stand in a rectangle, and take so many turns to cross the nest's grid.
    """

    strides: tuple[int, ...]
    offset: int
    chunk: int | None
    slots: int | None  # At most. None if they may be too many for a constant number of turns.
    pitch: int = 1
    across: int = 1

    @property
    def deal(self) -> Hashable:
        """What decides the lane of each slot."""
        return self.chunk, self.pitch, self.across > 1 and (self.across, self.strides)

    @property
    def own(self) -> Hashable:
        """The key of an access whose index is the slot."""
        return self.deal, 1, 0

    def turns(self, lanes: int) -> int | None:
        if self.slots is None or self.chunk is None:
            return None
        return -(-self.slots // (lanes * self.chunk))


class Ownership(NamedTuple):
    """An access touches only the item of `size` elements that belongs to the slot of its pass."""

    key: Hashable  # Two accesses with equal keys give each element to the same lane.
    size: int
    within: AffineIndex


class Division(NamedTuple):
    """How a team runs some code. All that is not named here, all lanes run together."""

    layouts: dict[Nest, Layout]
    alone: list[ir.Statement]  # What only the first lane runs.
    inner: dict[Nest, Division]  # For a nest whose passes go to whole workgroups: how each is run.
    stencils: Container[Nest]  # Those that are cut into strips, and need no branches.


def lay_out(
    nests: list[Nest],
    team: Team,
    analysis: ParallelLoops,
    trips: TripCounts,
    whole_passes: Container[Nest],
) -> dict[Nest, Layout]:
    """Where it can, a slot is the index of the element that its pass stores.

    Loops over an array's interior and over all of it then give each element to the same lane. Nests
    of one shape get one layout, so that they can hand each other temporaries in registers.
    """
    lanes = team.lanes
    by_shape: dict[tuple[int | None, tuple[int, ...]], list[Nest]] = {}
    for nest in nests:
        by_shape.setdefault((_count(nest, lanes, trips), nest.inner_counts), []).append(nest)
    layouts = {}
    for (count, counts), alike in by_shape.items():
        dense = tuple(math.prod(counts[axis:]) for axis in range(len(counts) + 1)), 0
        chunk = DRAWING_CHUNK if any(nest.draws for nest in alike) else 1
        best = plain = _layout(count, counts, *dense, chunk)
        for strides, offset in (each for nest in alike for each in _stored_at(nest, analysis)):
            padded = _layout(count, counts, strides, offset, chunk)
            turns = plain.turns(lanes), padded.turns(lanes)
            if (
                (strides, offset) != dense
                and turns[0]
                and (turns[1] or 0) <= MAX_PADDING * turns[0]
            ):
                best = padded
                break
        if best.slots is not None and best.slots <= lanes:
            best = best._replace(chunk=1)
        for nest in alike:
            own = plain._replace(chunk=1) if nest in whole_passes else best
            if nest not in whole_passes and nest.passes(trips) >= MANY_PASSES * lanes:
                own = own._replace(chunk=max(own.chunk or 1, _vector_length(nest, analysis)))
            layouts[nest] = (
                plain._replace(chunk=scan_chunk(nest, plain.slots, team))
                if nest.parallel.scans
                else own
            )
    return {nest: layouts[nest] for nest in nests}


def _count(nest: Nest, lanes: int, trips: TripCounts) -> int | None:
    """That of the outermost loop, or a bound on it that gives each lane only a few turns."""
    most, fixed = trips.most(nest.loops[0]), isinstance(nest.loops[0].count, ir.Const)
    full = nest.parallel.scans and most <= MAX_PADDING * trips[nest.loops[0]]
    turns = FEW_SCANNED if full else FEW_TURNS
    return most if fixed or most * math.prod(nest.inner_counts) <= turns * lanes else None


def _layout(
    count: int | None, inner: tuple[int, ...], strides: tuple[int, ...], offset: int, chunk: int
) -> Layout:
    if count is None:
        return Layout(strides, offset, chunk, None)
    last = sum((n - 1) * stride for n, stride in zip((count, *inner), strides, strict=True))
    return Layout(strides, offset, chunk, offset + last + 1)


def scan_chunk(nest: Nest, slots: int | None, team: Team) -> int | None:
    """With an odd chunk, the lanes fall on different banks of a workgroup's memory."""
    chunk = slots and -(-slots // team.lanes) | 1
    if team.groups > 1 or (chunk and chunk <= FEW_SCANNED):
        return chunk
    return SCANNED_IN_TURN if nest.touches_arrays else DRAWN_IN_TURN if nest.draws else chunk


def code_size(block: list[ir.Statement]) -> int:
    """In statements, once a driver has written out every call."""
    return sum(SIZES.get(it.op, 1) if isinstance(it, ir.Let) else 1 for it in ir.walk(block))


def can_nest(nest: Nest) -> bool:
    """Whether each pass may go to a whole workgroup.

    Workgroups' clocks then differ, so they could not tell which of two kinds of fault came first.
    """
    faults = {site for site in sites(nest.loops[0].body) if site.exception is not OutOfBits}
    plain = all(
        web.update and not web.payloads and (web.root.size or 0) <= MAX_REPLICATED
        for web in nest.parallel.reductions
    )
    return plain and len(faults) <= 1 and not nest.parallel.scans


def sites(block: list[ir.Statement]) -> set[FaultSite]:
    return {site for each in ir.walk(block) if isinstance(each, ir.Check) for site in each.sites}


def _vector_length(nest: Nest, analysis: ParallelLoops) -> int:
    """The passes whose inputs one load can fetch, if they go through nothing else in order."""
    loop, parallel = nest.loops[0], nest.parallel
    own, words = parallel.private.union(web.root for web in parallel.webs), set[int]()
    if len(nest.loops) > 1 or code_size(loop.body) > SHORT_PASS:
        return 1
    for access in ir.accesses(loop.body):
        stride = analysis.indices.linear(access.index).terms.get(loop.index, 0)
        moves = analysis.indices.moves_with(access.index)
        in_order = isinstance(access.memory, ir.Local) and moves == {loop.index}
        match access:
            case ir.Load(result, ir.Buffer(writable=False)) if stride == 1 and access in loop.body:
                words.add(result.type.words)
            case _ if (stride or in_order) and access.memory not in own:
                return 1
    return VECTOR_WORDS // max(words, default=VECTOR_WORDS)


def _stored_at(nest: Nest, analysis: ParallelLoops) -> Iterator[tuple[tuple[int, ...], int]]:
    """The strides and the offset of each store that goes through an array in order."""
    counters = [loop.index for loop in nest.loops]
    for store in ir.accesses(nest.loops[-1].body):
        if isinstance(store, ir.Store) and isinstance(store.memory, ir.Local):
            terms, offset = analysis.indices.linear(store.index)
            strides = tuple(terms.get(each, 0) for each in counters)
            inner = zip(nest.inner_counts, strides[1:], strides, strict=False)
            in_order = strides[-1] == 1 and all(n * own <= outer for n, own, outer in inner)
            if in_order and len(terms) == len(counters) and offset >= 0:
                yield strides, offset


def ownership(
    access: ir.Access, nest: Nest, layout: Layout, analysis: ParallelLoops
) -> Ownership | None:
    counters = [loop.index for loop in nest.loops]
    index = analysis.indices.linear(access.index)
    factors = [index.terms.get(each, 0) for each in counters]
    size, counts = factors[-1], nest.inner_counts
    if size < 1 or layout.chunk is None:
        return None
    rest = index.without(counters)
    low, high = analysis.dependences.span(access, rest)
    first = low // size * size
    if high >= first + size:
        return None
    within, deal = rest.plus(AffineIndex({}, -first)), layout.deal
    if factors == [size * stride for stride in layout.strides]:
        return Ownership((deal, size, first - size * layout.offset), size, within)
    if factors == [size * math.prod(counts[axis:]) for axis in range(len(factors))]:
        key = deal, size, first, layout.strides, layout.offset, counts
        return Ownership(key, size, within)
    return None
