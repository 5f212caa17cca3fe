"""Moves out of a loop the costly float64 operations that are the same in each of its passes.

A driver does that for others. But these become calls, or have a branch for extreme operands.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import COSTLY
from wgfuse.compiler.passes.analysis.invariants import Invariants


def hoist_invariants(kernel: ir.Kernel) -> bool:
    """Returns whether it moved any. Those that only some passes reach stay where they are."""
    moved = False
    for loop in reversed([it for it in ir.walk(kernel.body) if isinstance(it, ir.For | ir.Loop)]):
        lets = (it for it in loop.body if isinstance(it, ir.Let) and it.result.type is ir.F64)
        if costly := [let for let in lets if let.op in COSTLY or let.op in ("div", "sqrt")]:
            invariants = Invariants(loop)
            results = list[ir.Operand](let.result for let in costly if invariants.has(let.result))
            if new := {result: invariants.hoisted(result) for result in results}:
                loop.body[:] = [it for it in loop.body if getattr(it, "result", None) not in new]
                ir.substitute(loop.body, new)
                ir.splice(kernel.body, {loop: [*invariants.ahead, loop]})
                moved = True
    return moved
