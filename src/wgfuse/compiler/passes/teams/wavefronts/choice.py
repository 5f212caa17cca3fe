"""Chooses the width of the strips by estimated time."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import draft_of
from wgfuse.compiler.passes.analysis.cells import FixedAxis
from wgfuse.compiler.passes.common.dead_code import remove_dead_code
from wgfuse.compiler.passes.common.simplify import simplify
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.plans import estimate_cycles
from wgfuse.compiler.passes.teams.regions import code_size
from wgfuse.compiler.passes.teams.wavefronts.buffering import buffer_rows
from wgfuse.compiler.passes.teams.wavefronts.recurrences import (
    Recurrence,
    find_recurrences,
    has_deep_nest,
)
from wgfuse.compiler.passes.teams.wavefronts.skewing import Wavefront
from wgfuse.core.tuning import Tuning

MAX_WIDTH = 32
MAX_TILE_SIZE = 1200  # Statements, for one row of one strip.
BANKS, MAX_CONFLICT = 32, 4


def form_wavefronts(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel | None:
    """A copy of the kernel with its recurrences skewed, or None if it has none."""
    if not has_deep_nest(kernel):
        return None
    draft, recurrences = _analysed(kernel)
    if buffer_rows(draft, recurrences, tuning.workgroup_words):
        buffered = _tidied(draft)
        found = find_recurrences(buffered)
        draft, recurrences = (
            (buffered, found) if len(found) == len(recurrences) else _analysed(kernel)
        )
    if not recurrences:
        return None
    wavefronts = [Wavefront(draft, each) for each in recurrences]
    best, least = None, math.inf
    teams: dict[tuple[int, ...], list[int]] = {}
    for size in tuning.workgroups:
        teams.setdefault(tuple(_width(each, size, tuning) for each in recurrences), []).append(size)
    for widths, sizes in teams.items():
        pairs = zip(wavefronts, widths, strict=True)
        new = {it.recurrence.loop: it.skewed(width) for it, width in pairs}
        variant = _tidied(dataclasses.replace(draft, body=_with(draft.body, new)))
        cycles = estimate_cycles(variant, tuning._replace(workgroups=tuple(sizes)))
        if cycles < least:
            best, least = variant, cycles
    return best


def _analysed(kernel: ir.Kernel) -> tuple[ir.Kernel, list[Recurrence]]:
    draft = draft_of(kernel)
    return draft, find_recurrences(draft)


def _tidied(kernel: ir.Kernel) -> ir.Kernel:
    remove_dead_code(kernel := simplify(kernel))
    return kernel


def _width(recurrence: Recurrence, lanes: int, tuning: Tuning) -> int:
    """That of strips that are just enough for so many lanes, as far as the code's size allows."""
    widest = min(MAX_WIDTH, MAX_TILE_SIZE // code_size(recurrence.loop.body))
    even = math.ceil((recurrence.last - recurrence.origin + 1) / lanes)
    width = max(min(even, widest), recurrence.reach)
    return width + _crowds_banks(recurrence, width, tuning.workgroup_words)


def _crowds_banks(recurrence: Recurrence, width: int, near_words: int) -> bool:
    """Whether the strips would queue for a few banks of a table in a workgroup's memory.

    Each is a row above the one to its left, so in rows of 65 they may all be 64 words apart.
    """
    columns = recurrence.columns
    for access, (row, _) in columns.cells.items():
        axis = columns.axes.get(access.memory)
        if isinstance(axis, FixedAxis) and axis.size <= near_words:
            along = columns.direction * (axis.period if axis.stride == 1 else 1)
            apart = width * along - row.terms.get(recurrence.loop.index, 0) * axis.stride
            if math.gcd(apart, BANKS) > MAX_CONFLICT:
                return True
    return False


def _with(block: Code, new: Mapping[ir.For, Code]) -> Code:
    """Replaces some loops, and leaves the block itself as it is."""
    out: Code = []
    for statement in block:
        match statement:
            case ir.For() if statement in new:
                out += new[statement]
            case ir.If(condition, then, otherwise):
                out.append(ir.If(condition, _with(then, new), _with(otherwise, new)))
            case ir.For(body=body) | ir.Loop(body) | ir.Block(body):
                out.append(dataclasses.replace(statement, body=_with(body, new)))
            case _:
                out.append(statement)
    return out
