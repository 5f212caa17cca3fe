"""Recognises a loop whose steps update the cells of a grid from their near neighbours.

The arrays that it writes are *fields*, and each lies in the middle of the grid. A step is a series
of *stages*, each of whose passes stores to one cell. The grid is taken to be periodic, which does
no harm where it is not.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.passes.analysis.liveness import needed_by
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.blocking.positions import Integers, NotAStencil, Positions, Track
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.regions import nests_at, sites
from wgfuse.core.errors import Location, OutOfBits

MAX_REACH = 4
MAX_STAGES = 24


class Span(NamedTuple):
    """The cells that a stage stores along one axis. Each is that of one value of the counter."""

    counter: ir.Value | None
    cells: range

    def holds(self, coordinates: Integers) -> NDArray[np.bool_]:
        cells = self.cells
        inside = (cells.start <= coordinates) & (coordinates < cells.stop)
        return inside & np.equal((coordinates - cells.start) % cells.step, 0)


class Displacement(NamedTuple):
    """From a pass's own cell to the one that it loads, along one axis."""

    usual: int
    at_edges: dict[int, int]  # By the counter's value.

    @property
    def every(self) -> tuple[int, ...]:
        return self.usual, *self.at_edges.values()


@dataclass
class StencilStage:
    body: Code  # Of one pass.
    location: Location | None
    spans: list[Span]
    offsets: dict[ir.Access, list[Displacement]]  # Of each access to a field.

    @property
    def exchanged(self) -> set[ir.Memory]:
        """The fields of which a pass loads other cells than its own."""
        return {it.memory for it, by in self.offsets.items() if any(by[0].every + by[1].every)}


@dataclass
class Stencil:
    loop: ir.For
    shape: tuple[int, int]
    fields: dict[ir.Local, tuple[int, int]]  # With the shape of each.
    lasting: list[ir.Local]  # Those that hold something from one step to the next, or to the end.
    step: list[StencilStage | ir.Statement]

    @property
    def stages(self) -> list[StencilStage]:
        return [part for part in self.step if isinstance(part, StencilStage)]

    @property
    def between(self) -> Code:
        """The rest of a step, which touches no field."""
        return [part for part in self.step if not isinstance(part, StencilStage)]


def find_stencil(
    kernel: ir.Kernel, loop: ir.For, analysis: ParallelLoops, trips: TripCounts
) -> Stencil | None:
    try:
        return _StencilFinder(kernel, loop, analysis, trips).stencil()
    except NotAStencil:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise NotAStencil


class _StencilFinder:
    def __init__(
        self, kernel: ir.Kernel, loop: ir.For, analysis: ParallelLoops, trips: TripCounts
    ) -> None:
        self._kernel, self._loop, self._analysis, self._trips = kernel, loop, analysis, trips
        # In a halo, cells hold nonsense, which must not decide how long a loop runs.
        for statement in ir.walk(loop.body):
            _require(not isinstance(statement, ir.Loop))
            # Draws cost more to make again in a halo than the waits that tiles would save.
            _require(not isinstance(statement, ir.Let) or statement.op != "draw")
            _require(not isinstance(statement, ir.For) or isinstance(statement.count, ir.Const))
        _require(not ir.escapes(loop.body))
        inner = (each for each in loop.body if isinstance(each, ir.For))
        private = set[ir.Memory]().union(*map(analysis.private, inner))
        self._fields: dict[ir.Local, tuple[int, int]] = {}
        for store in (each for each in ir.accesses(loop.body) if isinstance(each, ir.Store)):
            if not isinstance(array := store.memory, ir.Local):
                raise NotAStencil
            if array.size and array not in private and array not in self._fields:
                self._fields[array] = self._shape_of(array, array.size)
        _require(self._fields)
        height, width = map(max, zip(*self._fields.values(), strict=True))
        self._shape = height, width
        self._stored: list[tuple[ir.Memory, list[Span]]] = []  # For certain, so far in a step.
        self._carried: set[ir.Memory] = set()

    def _shape_of(self, array: ir.Local, size: int) -> tuple[int, int]:
        """Arrays are flat by now, so this goes by the strides of their stores."""
        indices, pitch = self._analysis.indices, size
        for access in ir.accesses(self._kernel.body):
            if isinstance(access, ir.Store) and access.memory is array:
                terms = indices.linear(access.index).terms
                strides = [terms[each] for each in terms if each in indices.loops]
                pitch = math.gcd(pitch, max(strides)) if len(strides) > 1 else pitch
        return size // pitch, pitch

    def stencil(self) -> Stencil:
        step, inside = list(self._step()), set(ir.walk(self._loop.body))
        self._carried.update(it.memory for it in ir.accesses(self._kernel.body) if it not in inside)
        lasting = [field for field in self._fields if field in self._carried]
        stencil = Stencil(self._loop, self._shape, self._fields, lasting, step)
        # Tiles cannot tell which of two kinds of fault came first.
        faults = {site for stage in stencil.stages for site in sites(stage.body)}
        _require(len({site.exception is OutOfBits or site for site in faults}) <= 1)
        _require(lasting and len(stencil.stages) <= MAX_STAGES)
        return stencil

    def _step(self) -> Iterator[StencilStage | ir.Statement]:
        """Between nests, what touches fields is a stage of one pass, such as a point source."""
        run: Code = []
        of_cells: set[ir.Operand] = set()
        for statement in self._loop.body:
            inside = list(ir.walk([statement]))
            used = of_cells.intersection(x for each in inside for x in ir.operands(each))
            touches = any(each.memory in self._fields for each in ir.accesses([statement]))
            if not isinstance(statement, ir.For) and (touches or used):
                _require(used <= {getattr(each, "result", None) for each in run})
                _require(ir.written([statement]) <= self._fields.keys())
                run.append(statement)
                of_cells.update(it.result for it in inside if isinstance(it, ir.Let | ir.Load))
                continue
            _require(not used)
            if run and ir.written([statement]):
                yield from self._stages((), run)
                run = []
            if isinstance(statement, ir.For) and touches:
                nests = list(nests_at(statement, self._analysis, self._trips))
                _require(nests and not nests[-1].parallel.webs)
                yield from self._stages(nests[-1].loops, _one_pass(nests[-1].loops))
            else:
                yield statement
        yield from self._stages((), run) if run else ()

    def _stages(self, loops: tuple[ir.For, ...], body: Code) -> Iterator[StencilStage]:
        """A pass that stores to several cells, such as opposite edges, gives a stage for each."""
        positions = Positions(loops, self._analysis.indices)
        tracks = {
            it: self._tracks(it, positions) for it in ir.accesses(body) if it.memory in self._fields
        }
        stores = {it: [*map(_span, tracks[it])] for it in tracks if isinstance(it, ir.Store)}
        _require(stores)
        for cells in dict.fromkeys(map(tuple, stores.values())):
            spans, offsets = list(cells), {}
            _require({span.counter for span in spans} >= {loop.index for loop in loops})
            others = {it: stores[it] for it in stores if stores[it] != spans}
            code, originals = self._without(body, others)
            for access in (each for each in ir.accesses(code) if each.memory in self._fields):
                own = tracks[originals[access]]
                rivals = (others[it] for it in others if it.memory is access.memory)
                _require(not any(_touches(own, each, np.any) for each in rivals))
                offsets[access] = list(map(_offset, own, spans, self._shape))
                earlier = (cells for field, cells in self._stored if field is access.memory)
                if isinstance(access, ir.Store):
                    self._stored += [(access.memory, spans)] * (access in code)
                elif not any(_touches(own, each, np.all) for each in earlier):
                    self._carried.add(access.memory)
            yield StencilStage(code, loops[0].location if loops else None, spans, offsets)

    def _without(self, body: Code, stores: Container[ir.Store]) -> tuple[Code, dict[Any, Any]]:
        """A copy that lacks those and all that only they need, and each statement's original."""
        code = copied(body, {})
        originals = dict(zip(ir.walk(code), ir.walk(body), strict=True))
        ir.splice(code, {copy: [] for copy in originals if originals[copy] in stores})
        needed = needed_by(code, self._has_effect)
        ir.splice(code, {copy: [] for copy in originals if copy not in needed})
        return code, originals

    def _has_effect(self, statement: ir.Statement) -> bool:
        stores = isinstance(statement, ir.Store) and statement.memory in self._fields
        return stores or isinstance(statement, ir.Check | ir.Exit)

    def _tracks(self, access: ir.Access, positions: Positions) -> list[Track]:
        """In the grid."""
        assert isinstance(access.memory, ir.Local)
        shape = self._fields[access.memory]
        found = zip(positions.of(access, shape), shape, self._shape, strict=True)
        return [Track(counter, at + (whole - own) // 2) for (counter, at), own, whole in found]


def _one_pass(loops: tuple[ir.For, ...]) -> Code:
    body = loops[-1].body
    for outer, inner in reversed(list(itertools.pairwise(loops))):
        at = outer.body.index(inner)
        body = [*outer.body[:at], *body, *outer.body[at + 1 :]]
    return body


def _span(track: Track) -> Span:
    first, last = int(track.coordinates[0]), int(track.coordinates[-1])
    steps = np.diff(track.coordinates) if track.counter else np.ones(1, np.int32)
    _require(steps[0] > 0 and not np.ptp(steps))
    return Span(track.counter, range(first, last + 1, int(steps[0])))


def _offset(track: Track, span: Span, size: int) -> Displacement:
    _require(track.counter is span.counter)
    own = np.arange(span.cells.start, span.cells.stop, span.cells.step, dtype=np.int32)
    offsets = (track.coordinates - own + size // 2) % size - size // 2
    usual = int(offsets[len(offsets) // 2])
    edges = np.flatnonzero(offsets != usual)
    _require(np.abs(offsets).max() <= MAX_REACH and len(edges) <= MAX_REACH)
    return Displacement(usual, {int(at): int(offsets[at]) for at in edges})


def _touches(tracks: list[Track], spans: list[Span], share: Callable[[Any], Any]) -> bool:
    """Whether `np.any` or `np.all` of an access's cells are among a stage's."""
    return all(share(span.holds(it.coordinates)) for it, span in zip(tracks, spans, strict=True))
