"""Writes a stencil's loop as one over blocks of steps, and over the tiles of each."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied, draft_of
from wgfuse.compiler.ir.nodes import I32, TRUE, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, combined, load
from wgfuse.compiler.passes.analysis.obstacles import BLOCK
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.blocking.stencils import (
    Displacement,
    Stencil,
    StencilStage,
    find_stencil,
)
from wgfuse.compiler.passes.teams.blocking.tilings import TimeTiling, choose_tiling
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.core.tuning import Tuning

CELLS = range(2**13, 2**24 + 1)  # Of a field. One workgroup can hold the whole of a smaller one.
FEWEST_STEPS = 4

Cell = list[Operand]  # A row and a column.


def block_stencils(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel | None:
    """A copy of the kernel. None if it has no such loop. Its loads need safe indexing."""
    if max(tuning.groups) == 1 or not any(map(_may_be_stencil, ir.walk(kernel.body))):
        return None
    kernel = draft_of(kernel)
    analysis = ParallelLoops(kernel)
    trips, tiled = TripCounts(kernel, analysis.indices), list[tuple[Stencil, TimeTiling]]()
    for loop in filter(_may_be_stencil, analysis.indices.loops.values()):
        stencil = find_stencil(kernel, loop, analysis, trips)
        if stencil and trips[loop] >= FEWEST_STEPS:
            tiling = choose_tiling(stencil, kernel.magnitude(*kernel.count) or 1, tuning)
            tiled += [(stencil, tiling)] if tiling else []
    lasting = (field for stencil, _ in tiled for field in stencil.lasting)
    doubled: dict[ir.Memory, Local] = {
        it: dataclasses.replace(it, size=2 * (it.size or 0)) for it in lasting
    }
    ir.splice(kernel.body, {it.loop: _Tiler(it, tiling).blocks() for it, tiling in tiled})
    for access in ir.accesses(kernel.body):
        access.memory = doubled.get(access.memory, access.memory)
    return kernel if tiled else None


def _may_be_stencil(loop: ir.Statement) -> bool:
    inner = [it for it in loop.body if isinstance(it, ir.For)] if isinstance(loop, ir.For) else []
    arrays = (each for each in ir.written([*inner]) if isinstance(each, Local))
    return any((array.size or 0) in CELLS for array in arrays)


def _all(out: Code, tests: Iterable[Operand]) -> Operand:
    return combined(out, "and", [*tests] or [TRUE])


def _within(out: Code, value: Operand, cells: range) -> Operand:
    above = append(out, "le", i32(cells.start), value)
    return append(out, "and", above, append(out, "lt", value, i32(cells.stop)))


def _clamped(out: Code, value: Operand, most: int) -> Operand:
    return append(out, "min", append(out, "max", value, ZERO), i32(most))


class _Tiler:
    """A lasting field gets a second half. Blocks come in pairs, so it ends in the first."""

    def __init__(self, stencil: Stencil, tiling: TimeTiling) -> None:
        self._stencil, self._tiling, self._extents = stencil, tiling, tiling.extents
        self._tiles = self._loop(i32(tiling.tiles))
        self._tiles.index.name, self._tiles.disjoint = "tile", True
        self._tiles.location = max(stencil.stages, key=lambda stage: len(stage.body)).location
        self._origins: list[Operand] = []  # The tile's first cell, which may be outside the grid.
        cells = self._extents[0].tile * self._extents[1].tile
        self._near: dict[ir.Memory, Local] = {
            it: Local(it.type, cells, it.name) for it in stencil.fields
        }
        self._filled: set[ir.Memory] = set(stencil.lasting)  # So far in a step.

    def _loop(self, count: Operand) -> ir.For:
        return ir.For(Value(I32), count, [], location=self._stencil.loop.location)

    def blocks(self) -> Code:
        out, depth, count = Code(), self._tiling.depth, self._stencil.loop.count
        last = append(out, "sub", append(out, "max", count, i32(1)), i32(1))
        pairs = append(out, "add", append(out, "udiv", last, i32(2 * depth)), i32(1))
        out.append(blocks := self._loop(append(out, "mul", pairs, i32(2))))
        code, blocks.born, blocks.index.name = blocks.body, self._stencil.loop.born, BLOCK
        first = append(code, "mul", blocks.index, i32(depth))
        steps = _clamped(code, append(code, "sub", append(code, "max", count, ZERO), first), depth)
        half = append(code, "and", blocks.index, i32(1))
        code.append(self._tiles)
        self._tile(first, steps, half)
        # Each tile has advanced copies of the variables, such as a time.
        again, new = self._steps(code, first, steps)
        again += copied(self._stencil.between, new)
        ir.rewrite(again, lambda it: [] if isinstance(it, ir.Check) else [it])
        return out

    def _steps(self, out: Code, first: Operand, steps: Operand) -> tuple[Code, dict[Any, Any]]:
        out.append(loop := self._loop(steps))
        return loop.body, {self._stencil.loop.index: append(loop.body, "add", first, loop.index)}

    def _tile(self, first: Operand, steps: Operand, half: Operand) -> None:
        out, across = self._tiles.body, i32(self._extents[1].tiles)
        for extent, op in zip(self._extents, ("udiv", "umod"), strict=True):
            start = append(
                out, "mul", append(out, op, self._tiles.index, across), i32(len(extent.core))
            )
            self._origins.append(append(out, "sub", start, i32(extent.core.start)))
        self._transfer(out, half, back=False)
        own: dict[ir.Memory, Local] = {}
        for store in (it for it in ir.walk(self._stencil.between) if isinstance(it, ir.Store)):
            if isinstance(variable := store.memory, Local) and variable not in own:
                own[variable] = dataclasses.replace(variable, born=ir.now())
                out.append(ir.Store(own[variable], ZERO, load(out, variable)))
        code, new = self._steps(out, first, steps)
        new |= own
        for part in self._stencil.step:
            if isinstance(part, StencilStage):
                self._stage(code, part, new)
            else:
                code += copied([part], new)
        self._transfer(out, append(out, "sub", i32(1), half), back=True)

    def _over(self, out: Code, cells: range) -> tuple[Code, Operand]:
        """The body of a loop over some of a tile's cells along one axis, and the cell."""
        if len(cells) == 1:
            return out, i32(cells.start)
        out.append(loop := self._loop(i32(len(cells))))
        loop.disjoint = True
        return loop.body, append(loop.body, "add", loop.index, i32(cells.start))

    def _in_grid(self, out: Code, axis: int, cell: Operand) -> Operand:
        size = i32(self._extents[axis].grid)
        origin = append(out, "add", self._origins[axis], size)
        return append(out, "umod", append(out, "add", origin, cell), size)

    def _in_core(self, out: Code, cell: Cell) -> Operand:
        pairs = zip(cell, self._extents, strict=True)
        return _all(out, [_within(out, at, extent.core) for at, extent in pairs])

    def _transfer(self, out: Code, half: Operand, back: bool) -> None:
        """Fetches the whole tile, or puts back its core."""
        out, row = self._over(out, range(self._extents[0].tile))
        out, column = self._over(out, range(self._extents[1].tile))
        cell = [row, column]
        here = _index(out, cell, self._extents[1].tile)
        for field in self._stencil.lasting:
            shape, place, tests = self._stencil.fields[field], Cell(), [self._in_core(out, cell)]
            for axis, size in enumerate(shape):
                # The last core may go past the grid's end, where its cells are the first core's.
                at = append(out, "add", self._origins[axis], cell[axis])
                at = at if back else self._in_grid(out, axis, cell[axis])
                at = append(out, "sub", at, i32((self._extents[axis].grid - size) // 2))
                tests.append(_within(out, at, range(size)))
                place.append(_clamped(out, at, size - 1))
            start = append(out, "mul", half, i32(field.size or 0))
            there = append(out, "add", start, _index(out, place, shape[1]))
            if back:
                store = ir.Store(field, there, load(out, self._near[field], here))
                out.append(ir.If(_all(out, tests), [store]))
            else:
                out.append(ir.Store(self._near[field], here, load(out, field, there)))

    def _stage(self, out: Code, stage: StencilStage, outside: dict[Any, Any]) -> None:
        """A cell that the stage leaves alone is computed too, so that a strip needs no branches."""
        out, cell = self._cells(out, stage)
        real, counters = self._pass_at(out, stage, cell)
        stored = ir.written(stage.body)
        # If its neighbours load what it leaves alone, a pass must not even store that again.
        if not stored.isdisjoint(stage.exchanged):
            out.append(branch := ir.If(real, []))
            out, real = branch.then, TRUE
        private = (it for it in stored if isinstance(it, Local) and it not in self._near)
        new = {local: dataclasses.replace(local, born=ir.now()) for local in private}
        body, changes = copied(stage.body, outside | counters | new), dict[ir.Statement, Code]()
        for old, copy in zip(ir.walk(stage.body), ir.walk(body), strict=True):
            code = changes[copy] = []
            if isinstance(copy, ir.Check):
                copy.failed = _all(code, (copy.failed, real, self._in_core(code, cell)))
            elif (
                isinstance(old, ir.Access) and isinstance(copy, ir.Access) and old in stage.offsets
            ):
                moves = zip(cell, stage.offsets[old], stage.spans, strict=True)
                there = [
                    _moved(code, at, by, counters.get(it.counter, ZERO)) for at, by, it in moves
                ]
                self._redirect(code, copy, there, real)
            code.append(copy)
        ir.splice(body, changes)
        out += body

    def _cells(self, out: Code, stage: StencilStage) -> tuple[Code, Cell]:
        """Goes through the tile, or through its part of a row or a column, if it has one."""
        cell = Cell([ZERO, ZERO])
        axes = list(enumerate(zip(stage.spans, self._extents, strict=True)))
        for axis, (span, extent) in axes:
            if not span.counter and extent.grid > 1:
                ahead = append(out, "sub", i32(span.cells.start + extent.grid), self._origins[axis])
                cell[axis] = append(out, "umod", ahead, i32(extent.grid))
                out.append(branch := ir.If(_within(out, cell[axis], extent.updated), []))
                out = branch.then
        for axis, (span, extent) in axes:
            if span.counter:
                out, cell[axis] = self._over(out, extent.updated)
        return out, cell

    def _pass_at(
        self, out: Code, stage: StencilStage, cell: Cell
    ) -> tuple[Operand, dict[Any, Operand]]:
        """Whether a cell has a pass, and the counters of the nearest one."""
        tests, counters = list[Operand](), dict[Any, Operand]()
        for axis, (counter, cells) in enumerate(stage.spans):
            if counter:
                along = append(out, "sub", self._in_grid(out, axis, cell[axis]), i32(cells.start))
                nearest = _clamped(out, along, cells[-1] - cells.start)
                counters[counter] = append(out, "udiv", nearest, i32(cells.step))
                if len(cells) < self._extents[axis].grid:
                    own = append(out, "mul", counters[counter], i32(cells.step))
                    tests.append(append(out, "eq", own, along))
        return _all(out, tests), counters

    def _redirect(self, out: Code, access: ir.Access, cell: Cell, real: Operand) -> None:
        """To the tile. Unless its pass is `real`, a store keeps what the cell had."""
        field, near = access.memory, self._near[access.memory]
        access.memory, access.index = near, _index(out, cell, self._extents[1].tile)
        if isinstance(access, ir.Store):
            if field in self._filled and real != TRUE:
                kept = load(out, near, access.index)
                access.value = append(out, "select", real, access.value, kept)
            self._filled.add(field)


def _index(out: Code, cell: Cell, pitch: int) -> Operand:
    return append(out, "add", append(out, "mul", cell[0], i32(pitch)), cell[1])


def _moved(out: Code, cell: Operand, offset: Displacement, counter: Operand) -> Operand:
    moved: Operand = i32(offset.usual)
    for at, other in offset.at_edges.items():
        moved = append(out, "select", append(out, "eq", counter, i32(at)), i32(other), moved)
    return append(out, "add", cell, moved)
