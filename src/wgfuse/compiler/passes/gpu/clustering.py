"""Brings together a lane's accesses to neighbouring elements of an array that its team shares.

A lane that draws makes four passes in a row. A driver moves no load past a branch or a store, so it
would fetch their elements one by one, from the same banks of memory as other lanes do. Once they
stand side by side, it moves all four at once.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.compiler.passes.analysis.invariants import PINNED
from wgfuse.core.program import VECTOR_WORDS

Code = list[ir.Statement]


def cluster_accesses(kernel: ir.Kernel) -> bool:
    """Returns whether it moved any. Loads join the first of their run, and stores the last."""
    draws = (it for it in ir.walk(kernel.body) if isinstance(it, ir.Let) and it.op == "philox")
    if not kernel.workgroup or not any(draws):  # Other layouts keep their lanes' banks apart.
        return False
    indices, moved = Indices(kernel), dict[ir.Statement, Code]()
    for run in (run for block in ir.all_blocks(kernel.body) for run in _runs(block, indices)):
        moved |= {access: [] for access in run}
        if isinstance(run[0], ir.Store):
            moved[run[-1]] += run
            continue
        for offset, load in enumerate(run):
            if offset:
                load.index = append(moved[run[0]], "add", run[0].index, ir.i32(offset))
            moved[run[0]].append(load)
    ir.splice(kernel.body, moved)
    return bool(moved)


def _runs(block: Code, indices: Indices) -> list[list[ir.Access]]:
    """Loads, or stores, of consecutive elements, with nothing between that they must not pass."""
    runs: list[list[ir.Access]] = []
    growing: dict[ir.Memory, dict[object, list[ir.Access]]] = {}  # By the access that each wants.
    for statement in block:
        if isinstance(statement, ir.Access):
            array, kind = statement.memory, type(statement)
            if not isinstance(array, ir.Shared) or array.atomic:
                continue
            terms, constant = indices.linear(statement.index)
            base, others = frozenset(terms.items()), growing.get(array, {})
            if not (run := others.pop((kind, base, constant), [])):
                runs.append(run)
            run.append(statement)
            growing[array] = {k: it for k, it in others.items() if kind is type(it[0]) is ir.Load}
            if terms and len(run) < VECTOR_WORDS:
                growing[array][kind, base, constant + 1] = run
        elif not isinstance(statement, ir.Let) or statement.op in PINNED:
            checks = isinstance(statement, ir.Check | ir.Tick)  # A check may guard a later load.
            for array, others in growing.items():
                growing[array] = {
                    k: it for k, it in others.items() if checks and type(it[0]) is ir.Store
                }
    return [run for run in runs if len(run) > 1]
