"""Unroll and jam: makes a few rows of a matrix product at once, so that they share each load.

It applies to any parallel loop around a loop in vectors, if a loop inside that one loads the same
vectors in every outer pass. Each sum keeps its order.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied, zipped
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.dependence import Steady
from wgfuse.compiler.passes.analysis.indices import MEMORY
from wgfuse.compiler.passes.cpu.plans import CpuPlan
from wgfuse.compiler.passes.teams.folds import Code

COPIES = 4
FEWEST_PASSES = 24  # Of the outer loop, and of the innermost.
MAX_STATEMENTS = 60


def jam_loops(kernel: ir.Kernel, plan: CpuPlan) -> bool:
    new: dict[ir.Statement, Code] = {}
    for loop, parallel in plan.parallel.items():
        if not parallel.webs and _shares_loads(loop, plan):
            new[loop] = _jammed(loop, parallel.private)
    ir.splice(kernel.body, new)
    return bool(new)


def _shares_loads(loop: ir.For, plan: CpuPlan) -> bool:
    inside = list(ir.walk(loop.body))
    if len(inside) > MAX_STATEMENTS or plan.trips(loop) < FEWEST_PASSES:
        return False
    if not all(isinstance(each, ir.Let | ir.Access | ir.For) for each in inside):
        return False
    loops, steady = (
        [each for each in inside if isinstance(each, ir.For)],
        Steady(loop, plan.indices),
    )
    if len(loops) != 2 or loops[0] not in plan.widths or loops[1] not in loops[0].body:
        return False
    if plan.trips(loops[1]) < FEWEST_PASSES or not all(each.count in steady for each in loops):
        return False
    loads = (each for each in loops[1].body if isinstance(each, ir.Load))
    moves = (plan.indices.moves_with(load.index) for load in loads)
    return any(loops[0].index in each and not each & {loop.index, MEMORY} for each in moves)


def _jammed(loop: ir.For, private: set[ir.Memory]) -> Code:
    """The loop itself is left with the passes that make no whole group."""
    out: Code = []
    count = append(out, "max", loop.count, ir.ZERO)
    groups = ir.For(
        ir.Value(ir.I32), append(out, "udiv", count, ir.i32(COPIES)), [], born=loop.born
    )
    first, copies = append(groups.body, "mul", groups.index, ir.i32(COPIES)), list[Code]()
    for number in range(COPIES):
        new: dict[Any, Any] = {local: dataclasses.replace(local) for local in private}
        new[loop.index] = append(groups.body, "add", first, ir.i32(number))
        copies.append(copied(loop.body, new))
    groups.body += zipped(copies)
    groups.disjoint = loop.disjoint = True
    next(each for each in groups.body if isinstance(each, ir.For)).disjoint = True
    done, index, loop.index = (
        append(out, "mul", groups.count, ir.i32(COPIES)),
        loop.index,
        ir.Value(ir.I32),
    )
    loop.count = append(out, "sub", count, done)
    loop.body.insert(0, ir.Let(index, "add", (loop.index, done)))
    return [*out, groups, loop]
