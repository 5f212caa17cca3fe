"""Tries other forms of a kernel, which do more work but let a team share it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.common.dead_code import remove_dead_code
from wgfuse.compiler.passes.common.simplify import simplify
from wgfuse.compiler.passes.teams.plans import MARGIN, estimate_cycles
from wgfuse.core.tuning import Tuning

# Gives a changed copy of a kernel, or None if it finds nothing to change.
Rewrite = Callable[[ir.Kernel], ir.Kernel | None]


def choose_variant(kernel: ir.Kernel, tuning: Tuning, rewrites: Sequence[Rewrite]) -> ir.Kernel:
    """Keeps each rewrite that makes the kernel clearly quicker, by the planner's estimate."""
    cycles = None
    for rewrite in rewrites if tuning.workgroups else ():
        if variant := rewrite(kernel):
            remove_dead_code(variant := simplify(variant))
            cycles, fewer = (
                cycles or estimate_cycles(kernel, tuning),
                estimate_cycles(variant, tuning),
            )
            if fewer < MARGIN * cycles:
                kernel, cycles = variant, fewer
    return kernel
