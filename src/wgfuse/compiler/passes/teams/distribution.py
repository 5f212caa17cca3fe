"""Loop distribution: gives each large nest in a short parallel loop a copy of that loop.

    for k in range(9):                      for k in range(9):
        collide(f[k])                           collide(f[k])
        f[k] = shifted(f[k])                for k in range(9):
                                                f[k] = shifted(f[k])

The passes are too few to keep many workgroups busy, and to make them in turn would take a barrier
after each nest of each. Now a team divides all the planes at once.
"""

from __future__ import annotations

import dataclasses

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied, draft_of
from wgfuse.compiler.ir.nodes import Local, i32
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel, ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.regions import nests_at, sites

PASSES = range(2, 33)
FEWEST_IN_NEST = 2**12
MAX_WORDS = 2**24  # Of an array, once each pass has its own copy.


def distribute_loops(kernel: ir.Kernel) -> ir.Kernel | None:
    """A copy of the kernel. None if it has no such loop."""
    if not any(map(_is_short, ir.walk(kernel.body))):
        return None
    kernel = draft_of(kernel)
    analysis, new = ParallelLoops(kernel), dict[ir.Statement, Code]()
    trips = TripCounts(kernel, analysis.indices)
    loops = filter(_is_short, analysis.indices.loops.values())
    for loop in [each for each in loops if _may_distribute(each, analysis, trips)]:
        new[loop] = _distributed(loop, trips[loop], analysis.private(loop))
    ir.splice(kernel.body, new)
    return kernel if new else None


def _is_short(loop: ir.Statement) -> bool:
    if not (isinstance(loop, ir.For) and isinstance(loop.count, ir.Const)):
        return False
    return loop.count.value in PASSES and sum(isinstance(it, ir.For) for it in loop.body) > 1


def _may_distribute(loop: ir.For, analysis: ParallelLoops, trips: TripCounts) -> bool:
    """All else in it must only compute numbers. Faults change places, so they must be alike."""
    written = ir.written(loop.body)
    for each in loop.body:
        if isinstance(each, ir.For):
            nests = [*nests_at(each, analysis, trips)]
            if not nests or nests[-1].parallel.webs or nests[-1].passes(trips) < FEWEST_IN_NEST:
                return False
            if trips[each] in PASSES:  # It may be distributed itself.
                return False
        elif not isinstance(each, ir.Let | ir.Load) or getattr(each, "memory", None) in written:
            return False
    verdict = analysis[loop]
    if not isinstance(verdict, Parallel) or verdict.webs or len(sites(loop.body)) > 1:
        return False
    words = (each.words for each in verdict.private if isinstance(each, Local))
    return trips[loop] * max(words, default=0) <= MAX_WORDS


def _distributed(loop: ir.For, passes: int, private: set[ir.Memory]) -> Code:
    """An array that one nest of a pass hands to another gets a part for each pass."""
    nests = [each for each in loop.body if isinstance(each, ir.For)]
    users = [{access.memory for access in ir.accesses([nest])} for nest in nests]
    handed = (it for it in private if sum(it in used for used in users) > 1)
    widened: dict[ir.Memory, Local] = {
        it: dataclasses.replace(it, size=passes * it.size, born=loop.born - 1)
        for it in handed
        if isinstance(it, Local) and it.size
    }
    placed: dict[ir.Statement, Code] = {}
    for access in ir.accesses(loop.body):
        if array := widened.get(access.memory):
            code = placed[access] = []
            start = append(code, "mul", loop.index, i32((array.size or 0) // passes))
            access.memory, access.index = array, append(code, "add", start, access.index)
            code.append(access)
    ir.splice(loop.body, placed)
    out: Code = []
    for nest in nests:
        above = (it for it in loop.body[: loop.body.index(nest)] if not isinstance(it, ir.For))
        out += copied([dataclasses.replace(loop, body=[*above, nest])], {})
    return out
