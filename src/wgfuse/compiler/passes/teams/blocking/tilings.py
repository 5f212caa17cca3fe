"""Chooses the size of a stencil's tiles, and how many steps each takes at once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.teams.blocking.stencils import Stencil, StencilStage
from wgfuse.compiler.passes.teams.costs import CORE_LANES, THREADS_PER_LANE
from wgfuse.compiler.passes.teams.regions import code_size
from wgfuse.core.tuning import Tuning

# Heights and widths, the best first. A workgroup's lanes cut each into equal strips.
TILES = (64, 64), (48, 64), (32, 64), (32, 32)
LINES = (1, 3840), (1, 1792)  # For a grid of one dimension. Strips of odd length suit that.
MAX_DEPTH = 64
RESERVED_WORDS = 512  # Of a workgroup's memory, for the reductions elsewhere in the kernel.
BLOCK_CYCLES = 16_000  # For a dispatch, and the wait for a tile's first and last words.
TRANSFER = 60  # In instructions: to fetch a word of a tile, and to put it back.


class Extent(NamedTuple):
    """How tiles divide one axis of the grid."""

    grid: int
    tile: int
    updated: range  # The cells of a tile whose neighbours are all in it.
    core: range  # Those that are still right at the end of a block.

    @property
    def tiles(self) -> int:
        return -(-self.grid // len(self.core))


class TimeTiling(NamedTuple):
    extents: tuple[Extent, Extent]
    depth: int  # The steps of a block.

    @property
    def tiles(self) -> int:
        return math.prod(extent.tiles for extent in self.extents)


def choose_tiling(stencil: Stencil, rows: int, tuning: Tuning) -> TimeTiling | None:
    words = sum(field.type.words for field in stencil.fields if _is_shared(field, stencil))
    for height, width in TILES if stencil.shape[0] > 1 else LINES:
        within = height <= stencil.shape[0] and width <= stencil.shape[1]
        if within and height * width * words <= tuning.workgroup_words - RESERVED_WORDS:
            break
    else:
        return None
    cores = tuning.threads // (THREADS_PER_LANE * CORE_LANES) or 1
    transfer = TRANSFER * sum(field.type.words for field in stencil.lasting)
    step = sum(code_size(stage.body) for stage in stencil.stages if _is_broad(stage, stencil))

    def cycles_for_a_step(tiling: TimeTiling) -> float:
        waves = tiling.tiles * rows / cores
        waves = math.ceil(waves) if waves < 2 else waves + 0.5  # Later ones overlap.
        block = height * width * (transfer + tiling.depth * step) / CORE_LANES
        return (BLOCK_CYCLES + waves * block) / tiling.depth

    both = enumerate(
        zip(_extents(stencil, 0, height), _extents(stencil, 1, width), strict=False), 1
    )
    return min((TimeTiling(it, depth) for depth, it in both), key=cycles_for_a_step, default=None)


def _is_broad(stage: StencilStage, stencil: Stencil) -> bool:
    """Whether it goes through a whole tile, and not just a row, a column or a cell."""
    return all(it.counter or size == 1 for it, size in zip(stage.spans, stencil.shape, strict=True))


def _is_shared(field: ir.Local, stencil: Stencil) -> bool:
    """Whether it cannot stay in the lanes' registers."""
    users = (it for it in stencil.stages if any(each.memory is field for each in it.offsets))
    return any(field in stage.exchanged or not _is_broad(stage, stencil) for stage in users)


def _extents(stencil: Stencil, axis: int, tile: int) -> Iterator[Extent]:
    """For blocks of 1, 2, 3... steps, as long as the core is a good part of the tile."""
    stages = stencil.stages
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
