"""Takes the branch out of a loop that keeps some elements, as `a[mask]` does.

A CPU that guesses such a branch wrongly loses the time of ten passes. So each pass stores its
element, and those that are not wanted go to a spare place at the end of the array.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.cpu.plans import Plan

FEWEST_PASSES = 128


def compact_without_branches(kernel: ir.Kernel, plan: Plan) -> None:
    for loop, _ in plan.scalar_loops(kernel.body):
        if plan.trips(loop) >= FEWEST_PASSES:
            loop.body[:] = _without_branches(loop.body)


def _without_branches(body: list[ir.Statement]) -> list[ir.Statement]:
    written, out = ir.written(body), list[ir.Statement]()
    lengths: set[ir.Operand] = set()  # How many elements have been kept so far.
    for statement in body:
        match statement:
            case ir.Load(result, ir.Local(size=None) as variable) if variable in written:
                lengths.add(result)
            case ir.If(wanted, [ir.Store(ir.Local(size=int(size)) as array, at, value)], []):
                if at in lengths:
                    place, array.size = append(out, "select", wanted, at, ir.i32(size)), size + 1
                    statement = ir.Store(array, place, value)
        out.append(statement)
    return out
