"""Writes a stencil's loop as one over blocks of steps, and over the tiles of each."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.nodes import I32, TRUE, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.obstacles import BLOCK
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.blocking.stencils import Offset, Stage, Stencil, find_stencil
from wgfuse.compiler.passes.teams.blocking.tilings import Tiling, choose_tiling
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.core.tuning import Tuning

CELLS = range(2**13, 2**24 + 1)  # Of a field. One workgroup can hold the whole of a smaller one.
FEWEST_STEPS = 4


def block_stencils(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel | None:
    """A copy of the kernel. None if it has no such loop. Its loads need safe indexing."""
    if max(tuning.groups) == 1 or not any(map(_may_be_stencil, ir.walk(kernel.body))):
        return None
    kernel = dataclasses.replace(kernel, body=copied(kernel.body, {}))
    analysis, new = ParallelLoops(kernel), dict[ir.Statement, Code]()
    trips, tiled = TripCounts(kernel, analysis.indices), list[tuple[Stencil, Tiling]]()
    for loop in filter(_may_be_stencil, analysis.indices.loops.values()):
        stencil = find_stencil(kernel, loop, analysis, trips)
        if stencil and stencil.lasting and trips[loop] >= FEWEST_STEPS:
            tiling = choose_tiling(stencil, kernel.magnitude(*kernel.count) or 1, tuning)
            tiled += [(stencil, tiling)] if tiling else []
    lasting = (field for stencil, _ in tiled for field in stencil.lasting)
    doubled = {it: dataclasses.replace(it, size=2 * (it.size or 0)) for it in lasting}
    new = {stencil.loop: _Tiler(stencil, tiling).blocks() for stencil, tiling in tiled}
    ir.splice(kernel.body, new)
    for access in ir.accesses(kernel.body):
        access.memory = doubled.get(access.memory, access.memory)  # type: ignore[arg-type]
    return kernel if tiled else None


def _may_be_stencil(loop: ir.Statement) -> bool:
    inner = [it for it in loop.body if isinstance(it, ir.For)] if isinstance(loop, ir.For) else []
    arrays = (each for each in ir.written([*inner]) if isinstance(each, Local))
    return any((array.size or 0) in CELLS for array in arrays)


def _all(out: Code, tests: Iterable[Operand]) -> Operand:
    return functools.reduce(lambda a, b: append(out, "and", a, b), tests, TRUE)


def _within(out: Code, value: Operand, cells: range) -> Operand:
    above = append(out, "le", i32(cells.start), value)
    return append(out, "and", above, append(out, "lt", value, i32(cells.stop)))


def _clamped(out: Code, value: Operand, most: int) -> Operand:
    return append(out, "min", append(out, "max", value, ZERO), i32(most))


class _Tiler:
    """A lasting field gets a second half. Blocks come in pairs, so it ends in the first."""

    def __init__(self, stencil: Stencil, tiling: Tiling) -> None:
        self._stencil, self._tiling, self._extents = stencil, tiling, tiling.extents
        self._tiles = self._loop(i32(tiling.count))
        self._tiles.index.name, self._tiles.disjoint = "tile", True
        self._origins: list[Operand] = []  # The tile's first cell, which may be outside the grid.
        cells = self._extents[0].tile * self._extents[1].tile
        self._near = {field: Local(field.type, cells, field.name) for field in stencil.fields}
        self._filled: set[ir.Memory] = set(stencil.lasting)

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
        scalars = [each for each in self._stencil.steps if not isinstance(each, Stage)]
        again, new = self._steps(code, first, steps)
        again += copied(scalars, new)
        ir.rewrite(again, lambda it: [] if isinstance(it, ir.Check) else [it])
        return out

    def _steps(self, out: Code, first: Operand, steps: Operand) -> tuple[Code, dict[Any, Any]]:
        out.append(loop := self._loop(steps))
        return loop.body, {self._stencil.loop.index: append(loop.body, "add", first, loop.index)}

    def _tile(self, first: Operand, steps: Operand, half: Operand) -> None:
        out, stencil, across = self._tiles.body, self._stencil, i32(self._extents[1].count)
        for extent, op in zip(self._extents, ("udiv", "umod"), strict=True):
            start = append(out, "mul", append(out, op, self._tiles.index, across), i32(len(extent.core)))
            self._origins.append(append(out, "sub", start, i32(extent.core.start)))
        self._transfer(out, half, back=False)
        own: dict[ir.Memory, Local] = {}
        for access in ir.accesses([each for each in stencil.steps if not isinstance(each, Stage)]):
            variable = access.memory
            if isinstance(access, ir.Store) and isinstance(variable, Local) and variable not in own:
                own[variable] = dataclasses.replace(variable, born=ir.now())
                out.append(ir.Store(own[variable], ZERO, load(out, variable)))
        code, new = self._steps(out, first, steps)
        new |= own
        for each in stencil.steps:
            if isinstance(each, Stage):
                self._stage(code, each, new)
            else:
                code += copied([each], new)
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
        return append(out, "umod", append(out, "add", append(out, "add", self._origins[axis], size), cell), size)

    def _index(self, out: Code, cell: Iterable[Operand], pitch: int) -> Operand:
        row, column = cell
        return append(out, "add", append(out, "mul", row, i32(pitch)), column)

    def _transfer(self, out: Code, half: Operand, back: bool) -> None:
        """Fetches the whole tile, or puts back its core."""
        out, row = self._over(out, range(self._extents[0].tile))
        out, column = self._over(out, range(self._extents[1].tile))
        cell = row, column
        here = self._index(out, cell, self._extents[1].tile)
        for field in self._stencil.lasting:
            shape, place, tests = self._stencil.fields[field], list[Operand](), list[Operand]()
            for axis, extent in enumerate(self._extents):
                whole = append(out, "add", self._origins[axis], cell[axis]) if back else self._in_grid(out, axis, cell[axis])
                place.append(append(out, "sub", whole, i32((extent.grid - shape[axis]) // 2)))
                tests += _within(out, cell[axis], extent.core), _within(out, place[axis], range(shape[axis]))
                place[axis] = _clamped(out, place[axis], shape[axis] - 1)
            start = append(out, "mul", half, i32(field.size or 0))
            there = append(out, "add", start, self._index(out, place, shape[1]))
            if back:
                store = ir.Store(field, there, load(out, self._near[field], here))
                out.append(ir.If(_all(out, tests), [store]))
            else:
                out.append(ir.Store(self._near[field], here, load(out, field, there)))

    def _stage(self, out: Code, stage: Stage, new: dict[Any, Any]) -> None:
        """A cell that the stage leaves alone is computed too, as its nearest one that is not."""
        cell, tests, code = list[Operand](), list[Operand](), out
        for axis, (span, extent) in enumerate(zip(stage.spans, self._extents, strict=True)):
            if span.counter or extent.grid == 1:
                cell.append(ZERO)
                continue
            ahead = append(code, "sub", i32(span.cells.start + extent.grid), self._origins[axis])
            cell.append(append(code, "umod", ahead, i32(extent.grid)))
            code.append(branch := ir.If(_within(code, cell[axis], extent.updated), []))
            code = branch.then
        for axis, (span, extent) in enumerate(zip(stage.spans, self._extents, strict=True)):
            if span.counter:
                code, cell[axis] = self._over(code, extent.updated)
        for axis, (counter, cells) in enumerate(stage.spans):
            if counter:
                along = append(code, "sub", self._in_grid(code, axis, cell[axis]), i32(cells.start))
                nearest = _clamped(code, along, cells[-1] - cells.start)
                new[counter] = append(code, "udiv", nearest, i32(cells.step))
                if len(cells) < self._extents[axis].grid:
                    tests.append(append(code, "eq", append(code, "mul", new[counter], i32(cells.step)), along))
        real = _all(code, tests)
        core = _all(code, (_within(code, at, it.core) for at, it in zip(cell, self._extents, strict=True)))
        stored = ir.written(stage.body)
        private = (it for it in stored if isinstance(it, Local) and it not in self._near)
        body = copied(stage.body, new | {it: dataclasses.replace(it, born=ir.now()) for it in private})
        # If its neighbours load what it leaves alone, a pass must not even store that again.
        if any(it.memory in stored and any(x for each in at for x in each.every) for it, at in stage.offsets.items()):
            code.append(branch := ir.If(real, []))
            code, real = branch.then, TRUE
        changes: dict[ir.Statement, Code] = {}
        for old, copy in zip(ir.walk(stage.body), ir.walk(body), strict=True):
            ahead_of = changes[copy] = []
            if isinstance(copy, ir.Check):
                copy.failed = _all(ahead_of, (copy.failed, real, core))
            elif isinstance(old, ir.Access) and old in stage.offsets:
                assert isinstance(copy, ir.Access) and isinstance(old.memory, Local)
                moves = zip(cell, stage.offsets[old], stage.spans, strict=True)
                there = [_moved(ahead_of, at, offset, new.get(span.counter)) for at, offset, span in moves]
                copy.memory, copy.index = self._near[old.memory], self._index(ahead_of, there, self._extents[1].tile)
                if isinstance(copy, ir.Store):
                    if old.memory in self._filled and real != TRUE:
                        kept = load(ahead_of, self._near[old.memory], copy.index)
                        copy.value = append(ahead_of, "select", real, copy.value, kept)
                    self._filled.add(old.memory)
            ahead_of.append(copy)
        ir.splice(body, changes)
        code += body


def _moved(out: Code, cell: Operand, offset: Offset, counter: Operand | None) -> Operand:
    moved: Operand = i32(offset.usual)
    for at, other in offset.at_edges.items():
        assert counter
        moved = append(out, "select", append(out, "eq", counter, i32(at)), i32(other), moved)
    return append(out, "add", cell, moved)
