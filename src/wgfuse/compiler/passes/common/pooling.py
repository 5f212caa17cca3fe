"""Puts the variables that loops carry into one array of each type, if there are very many.

Code that does the same to each then differs only in a constant index, and can be rerolled.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Container

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.ops import LANES

MAX_CARRIED = 64  # So many stay variables.


def pooled(kernel: ir.Kernel) -> ir.Kernel | None:
    """A copy of the kernel. None if its loops carry few variables."""
    carried: dict[ir.Local, None] = {}
    for loop in ir.walk(kernel.body):
        if isinstance(loop, ir.For | ir.Loop):
            stored = (each.memory for each in loop.body if isinstance(each, ir.Store))
            variables = (x for x in stored if isinstance(x, ir.Local) and x.size is None)
            variables = (x for x in variables if not x.compensated)
            carried |= {x: None for x in variables if x.born < loop.born and x.type not in LANES}
    if len(carried) <= MAX_CARRIED:
        return None
    body = copied(kernel.body, {})
    for block in ir.all_blocks(body):
        block[:] = _with_stores_early(_with_loads_late(block, carried), carried)
    pools = {type: ir.Local(type, 0, "carried", born=-1) for type in ir.Type}
    places: dict[ir.Memory, tuple[ir.Local, ir.Const]] = {}
    for variable in carried:
        pool = pools[variable.type]
        places[variable], pool.size = (pool, ir.const(ir.I32, pool.size)), (pool.size or 0) + 1
    for access in ir.accesses(body):
        access.memory, access.index = places.get(access.memory, (access.memory, access.index))
    return dataclasses.replace(kernel, body=body)


def _with_loads_late(block: list[ir.Statement], variables: Container[object]) -> list[ir.Statement]:
    """Each load waits until its value is needed, or its variable changes."""
    out: list[ir.Statement] = []
    waiting: dict[ir.Operand, ir.Load] = {}
    values: dict[ir.Memory, list[ir.Operand]] = defaultdict(list)
    for statement in block:
        if isinstance(statement, ir.Load) and statement.memory in variables:
            waiting[statement.result] = statement
            values[statement.memory].append(statement.result)
            continue
        for inner in ir.walk([statement]):
            overwritten = values.pop(inner.memory, []) if isinstance(inner, ir.Store) else []
            out += [waiting.pop(x) for x in (*ir.operands(inner), *overwritten) if x in waiting]
        out.append(statement)
    return out


def _with_stores_early(
    block: list[ir.Statement], variables: Container[object]
) -> list[ir.Statement]:
    """Each store follows the making of its value, unless its variable is used, or an exit comes."""
    groups: list[list[ir.Statement]] = []
    latest: dict[object, int] = {}  # The group that makes a value, or last uses a variable.
    last_exit = 0
    for statement in block:
        match statement:
            case ir.Store(memory, _, value) if memory in variables and value in latest:
                latest[memory] = max(latest[value], latest.get(memory, 0), last_exit)
                groups[latest[memory]].append(statement)
                continue
            case ir.Let(result) | ir.Load(result):
                latest[result] = len(groups)
        latest |= {access.memory: len(groups) for access in ir.accesses([statement])}
        if any(isinstance(inner, ir.Exit) for inner in ir.walk([statement])):
            last_exit = len(groups)
        groups.append([statement])
    return [statement for group in groups for statement in group]
