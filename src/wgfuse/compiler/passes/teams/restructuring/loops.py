"""Applies the rewrites to the long serial loops of a kernel, the outermost first."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import draft_of
from wgfuse.compiler.passes.analysis.long_loops import outermost_loops
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel, ParallelLoops, Serial
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.common.dead_code import remove_dead_code
from wgfuse.compiler.passes.common.simplify import simplify
from wgfuse.compiler.passes.gpu.neighbours import carry_neighbours
from wgfuse.compiler.passes.teams.restructuring.latches import split_at_latch
from wgfuse.compiler.passes.teams.restructuring.lengths import trust_lengths
from wgfuse.compiler.passes.teams.restructuring.passes import Code, SerialLoop
from wgfuse.compiler.passes.teams.restructuring.recurrences import split_recurrences
from wgfuse.compiler.passes.teams.restructuring.searches import split_search

FEWEST_PASSES = 200
MAX_STATEMENTS = 400  # Of a loop, which a rewrite copies several times.
MAX_ROUNDS = 6  # What one rewrite leaves serial, another may take on.


def restructure_loops(kernel: ir.Kernel) -> ir.Kernel | None:
    """A copy of the kernel. None if no loop became parallel. Its loads need safe indexing."""
    kernel, touched = draft_of(kernel), set[int]()
    for _ in range(MAX_ROUNDS):
        if not (changed := _Round(kernel).run()):
            break
        touched |= changed
        remove_dead_code(kernel := simplify(kernel))
    if not touched:
        return None
    analysis = ParallelLoops(kernel)
    made = (loop for loop in analysis.indices.loops.values() if loop.born in touched)
    return kernel if any(isinstance(analysis[loop], Parallel) for loop in made) else None


class _Round:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel, self._analysis = kernel, ParallelLoops(kernel)
        self._trips = TripCounts(kernel, self._analysis.indices)
        self._arrays: dict[ir.For, ir.Memory] = {}  # Those that keep each loop serial.
        self._rewrites: list[Callable[[SerialLoop], Code | None]] = [
            split_search,
            functools.partial(trust_lengths, kernel=kernel),
            split_at_latch,
            split_recurrences,
        ]

    def run(self) -> set[int]:
        """Returns when the loops that it changed were born, as were those made from them."""
        new = dict(self._rewritten(self._kernel.body, ()))
        ir.splice(self._kernel.body, new)
        loops = [each for each in new if isinstance(each, ir.For)]
        if not new and self._arrays and carry_neighbours(self._kernel, self._arrays):
            loops = list(self._arrays)
        return {loop.born for loop in loops}

    def _rewritten(
        self, block: Code, around: tuple[ir.For, ...]
    ) -> Iterator[tuple[ir.Statement, Code]]:
        for loop in outermost_loops(block):
            if isinstance(loop, ir.Loop):
                yield from self._rewritten(loop.body, around)
            elif code := self._rewrite(loop, around):
                yield loop, code
            elif not loop.rare:
                yield from self._rewritten(loop.body, (*around, loop))

    def _rewrite(self, loop: ir.For, around: tuple[ir.For, ...]) -> Code | None:
        trips, analysis = self._trips, self._analysis
        if loop.rare or trips.most(loop) < FEWEST_PASSES:
            return None
        if len(list(ir.walk(loop.body))) > MAX_STATEMENTS:
            return None
        verdict = analysis[loop]
        if not isinstance(verdict, Serial) or any(each.born == loop.born for each in around):
            return None
        serial = SerialLoop(loop, analysis, trips)
        code = next(filter(None, (rewrite(serial) for rewrite in self._rewrites)), None)
        array = verdict.carried if getattr(verdict.carried, "size", None) else None
        if not (code or array):  # Only now does it ask how large the call's arguments are.
            return None
        shared = [trips[each] for each in around if isinstance(analysis[each], Parallel)]
        if trips[loop] < max([FEWEST_PASSES, *shared]):
            return None
        if array and not code:
            self._arrays[loop] = array
        return code
