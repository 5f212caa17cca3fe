"""Moves a team's stores to scratch below the loads that follow them.

All of a row's large arrays lie in one buffer, so a driver must assume that any store there may
change what a later load gives. A lane that updates several elements would then wait for memory once
for each, and not once for all.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import Indices

MAX_HELD = 24  # Words, as each needs a register until it is stored.


def in_row_scratch(access: ir.Statement) -> bool:
    memory = access.memory if isinstance(access, ir.Access) else None
    return isinstance(memory, ir.Shared) and not memory.in_workgroup


def sink_stores(kernel: ir.Kernel) -> bool:
    """Returns whether it moved any."""
    blocks = [it for it in ir.all_blocks(kernel.body) if sum(map(in_row_scratch, it)) > 2]
    if not blocks:
        return False
    indices, moved = Indices(kernel), False
    for block in blocks:
        sunk = _sunk(block, indices)
        moved |= sunk != block
        block[:] = sunk
    return moved


def _sunk(block: list[ir.Statement], indices: Indices) -> list[ir.Statement]:
    def may_meet(store: ir.Store, load: ir.Load) -> bool:
        one, other = indices.linear(store.index), indices.linear(load.index)
        return store.memory is load.memory and (one.terms != other.terms or one == other)

    out: list[ir.Statement] = []
    held: list[ir.Store] = []
    last = max(
        (at for at, it in enumerate(block) if isinstance(it, ir.Load) and in_row_scratch(it)),
        default=0,
    )
    for at, statement in enumerate(block):
        if isinstance(statement, ir.Load):
            passes = not any(may_meet(store, statement) for store in held)
        else:
            passes = isinstance(statement, ir.Let | ir.Store | ir.Check | ir.Tick)
        if at > last or not passes or sum(it.value.type.words for it in held) >= MAX_HELD:
            out += held
            held = []
        if isinstance(statement, ir.Store) and in_row_scratch(statement):
            held.append(statement)
        else:
            out.append(statement)
    return out + held
