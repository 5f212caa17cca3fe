"""Chooses how long a thread runs its row, before neighbours whose rows have ended take new ones.

Threads that run in step take as long as the longest of their rows. So if a kernel's outermost loop
ends unevenly, its rows pause after each quantum of fuel, and `frame/refilling.wgsl` gives the idle
threads new rows. Each quantum costs a pause, and a run of the code before and after that loop for
a few threads. A quantum is long enough for that to matter little, even if all rows are alike.
"""

from __future__ import annotations

import math
from collections.abc import Collection

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.divergence import divergent
from wgfuse.compiler.passes.analysis.long_loops import (
    STATEMENT_FUEL,
    UNKNOWN_PASSES,
    AnyLoop,
    LoopCosts,
    outermost_loops,
)
from wgfuse.core.status import MAX_FUEL

RATIO = 16  # A quantum does so many times the work that it costs to stop.
FRAME_FUEL = 8  # To take a row, and to save and restore a few numbers.
UNEVEN_PASSES = 4  # What a loop that ends unevenly is taken to make, unless it is bound to fewer.


def quantum_for(kernel: ir.Kernel, costs: LoopCosts, long: Collection[AnyLoop]) -> int:
    """Zero if threads are to keep their rows. A team's lanes must stay together, so they do."""
    if kernel.lanes > 1:
        return 0
    uneven = divergent(kernel)

    def passes(loop: AnyLoop) -> int:
        guess = UNEVEN_PASSES if loop in uneven else UNKNOWN_PASSES
        if isinstance(loop, ir.Loop):
            return guess
        fixed = isinstance(loop.count, ir.Const) and loop not in uneven
        return costs.most(loop.count) if fixed else min(costs.most(loop.count), guess)

    def fuel(block: list[ir.Statement], main: AnyLoop | None = None) -> float:
        """An estimate, with one pass of `main`: a pause may fall anywhere within that."""
        total = 0.0
        for each in block:
            if not ir.blocks(each):
                total += costs[each]
            elif isinstance(each, AnyLoop) and each is not main:
                total += passes(each) * (1 + fuel(each.body))
            else:
                total += STATEMENT_FUEL + sum(fuel(inner, main) for inner in ir.blocks(each))
        return total

    loops = [each for each in outermost_loops(kernel.body) if each in long and each in uneven]
    if not loops:
        return 0
    main = max(loops, key=lambda loop: fuel(loop.body))
    arrays = {each for each in ir.written(kernel.body) if each not in kernel.scratch}
    copied = sum(array.words for array in arrays if isinstance(array, ir.Local))
    return min(math.ceil(RATIO * (FRAME_FUEL + copied + fuel(kernel.body, main))), MAX_FUEL)
