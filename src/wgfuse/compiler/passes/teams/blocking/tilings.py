"""Chooses the size of a stencil's tiles, and how many steps each takes at once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.teams.blocking.stencils import Stage, Stencil
from wgfuse.compiler.passes.teams.costs import CORE_LANES, DISPATCH_CYCLES, THREADS_PER_LANE
from wgfuse.compiler.passes.teams.regions import code_size
from wgfuse.core.tuning import Tuning

# Heights and widths, the best first. A workgroup's lanes cut each into equal strips.
TILES = (64, 64), (48, 64), (32, 64), (32, 32)
LINES = (1, 3840), (1, 1792)  # For a grid of one dimension. Strips of odd length suit that.
MAX_DEPTH = 64
RESERVED_WORDS = 512  # Of a workgroup's memory, for the reductions elsewhere in the kernel.
TRANSFER = 40  # In instructions: to fetch a word of a tile, and to put it back.


class Extent(NamedTuple):
    """How tiles divide one axis of the grid."""

    grid: int
    tile: int
    updated: range  # The cells of a tile whose neighbours are all in it.
    core: range  # Those that are still right at the end of a block.

    @property
    def count(self) -> int:
        return -(-self.grid // len(self.core))


class Tiling(NamedTuple):
    extents: tuple[Extent, Extent]
    depth: int  # The steps of a block.

    @property
    def count(self) -> int:
        return math.prod(extent.count for extent in self.extents)


def choose_tiling(stencil: Stencil, rows: int, tuning: Tuning) -> Tiling | None:
    stages = [each for each in stencil.steps if isinstance(each, Stage)]
    words = sum(field.type.words for field in _exchanged(stencil, stages))
    for height, width in TILES if stencil.shape[0] > 1 else LINES:
        within = height <= stencil.shape[0] and width <= stencil.shape[1]
        if within and height * width * words <= tuning.workgroup_words - RESERVED_WORDS:
            break
    else:
        return None
    cores = tuning.threads // (THREADS_PER_LANE * CORE_LANES) or 1
    transfer = TRANSFER * sum(field.type.words for field in stencil.lasting)
    step = sum(code_size(stage.body) for stage in stages if _is_broad(stage, stencil))

    def cycles_for_a_step(tiling: Tiling) -> float:
        waves = max(tiling.count * rows / cores + 0.25, 1)  # The last is seldom full.
        block = height * width * (transfer + tiling.depth * step) / CORE_LANES
        return (DISPATCH_CYCLES + waves * block) / tiling.depth

    down = _extents(stencil, stages, 0, height)
    across = _extents(stencil, stages, 1, width)
    both = enumerate(zip(down, across, strict=False), 1)
    return min((Tiling(it, depth) for depth, it in both), key=cycles_for_a_step, default=None)


def _is_broad(stage: Stage, stencil: Stencil) -> bool:
    return all(it.counter or size == 1 for it, size in zip(stage.spans, stencil.shape, strict=True))


def _exchanged(stencil: Stencil, stages: list[Stage]) -> set[ir.Local]:
    """The fields that cannot stay in the lanes' registers."""
    memories = {
        access.memory
        for stage in stages
        for access, offsets in stage.offsets.items()
        if any(any(each.every) for each in offsets) or not _is_broad(stage, stencil)
    }
    return {field for field in stencil.fields if field in memories}


def _extents(stencil: Stencil, stages: list[Stage], axis: int, tile: int) -> Iterator[Extent]:
    """For blocks of 1, 2, 3... steps, as long as the core is a good part of the tile."""
    offsets = [d for stage in stages for it in stage.offsets.values() for d in it[axis].every]
    updated = range(-min(offsets), tile - max(offsets))
    right: dict[ir.Memory, range] = dict.fromkeys(stencil.lasting, range(tile))
    core = updated
    for _ in range(MAX_DEPTH):
        right = {field: right[field] for field in stencil.lasting}
        for stage in stages:
            cells = updated
            for access, each in stage.offsets.items():
                old, every = right.get(access.memory, updated), each[axis].every
                cells = _common(cells, range(old.start - min(every), old.stop - max(every)))
            right |= {it.memory: cells for it in stage.offsets if isinstance(it, ir.Store)}
            core = _common(core, cells)
        if 3 * len(core) < tile:
            return
        yield Extent(stencil.shape[axis], tile, updated, core)


def _common(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))
