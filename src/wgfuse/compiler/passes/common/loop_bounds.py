"""Bounds a loop's count by the array that it goes through, where nothing else bounds it.

A loop with no bound must be able to pause, and a team cannot write out its turns.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.compiler.passes.analysis.long_loops import LoopCosts


def bound_loops(kernel: ir.Kernel) -> bool:
    """Returns whether it bounded any. An access that no check precedes is within its array."""
    loops = [it for it in ir.walk(kernel.body) if isinstance(it, ir.For)]
    if all(isinstance(loop.count, ir.Const) for loop in loops):
        return False
    indices, costs = Indices(kernel), LoopCosts(kernel)
    changed: dict[ir.Statement, list[ir.Statement]] = {}
    for loop in loops:
        most = min(_bounds(loop, indices, costs), default=ir.INT_MAX)
        if most < costs.most(loop.count) // 2:
            code = changed[loop] = []
            loop.count = append(code, "min", loop.count, ir.i32(most))
            code.append(loop)
    ir.splice(kernel.body, changed)
    return bool(changed)


def _bounds(loop: ir.For, indices: Indices, costs: LoopCosts) -> list[int]:
    if ir.escapes(loop.body) or any(isinstance(it, ir.Check) for it in ir.walk(loop.body)):
        return []
    found = []
    for store in loop.body:
        if isinstance(store, ir.Store) and isinstance(store.memory, ir.Local) and store.memory.size:
            terms, constant = indices.linear(store.index)
            others = (costs.interval(it) or (-1, 0) for it in terms if it is not loop.index)
            natural = all(low >= 0 for low, _ in others) and min(terms.values(), default=0) > 0
            if natural and loop.index in terms:
                found.append(-(-(store.memory.size - constant) // terms[loop.index]))
    return found
