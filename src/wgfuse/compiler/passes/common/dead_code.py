"""Removes whatever no result, fault or jump depends on."""

from __future__ import annotations

from collections.abc import Callable

from wgfuse.compiler.ir import nodes as ir

_EFFECTS = ir.Check, ir.Exit, ir.Break, ir.Loop, ir.Barrier, ir.Tick


def remove_dead_code(kernel: ir.Kernel) -> None:
    live = needed_by(kernel.body, _has_effect)
    ir.rewrite(kernel.body, lambda statement: [statement] if statement in live else [])


def _has_effect(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Store):
        return not isinstance(statement.memory, ir.Local)
    return isinstance(statement, _EFFECTS)


def needed_by(
    body: list[ir.Statement], is_root: Callable[[ir.Statement], bool]
) -> set[ir.Statement]:
    """Some statements, and all in `body` that they depend on: their backward slice."""
    parents: dict[ir.Statement, ir.Statement] = {}
    sources: dict[object, list[ir.Statement]] = {}  # Of each value and each local.
    pending: list[ir.Statement] = []
    for statement in ir.walk(body):
        for block in ir.blocks(statement):
            parents.update(dict.fromkeys(block, statement))
        match statement:
            case ir.Let(result) | ir.Load(result):
                sources[result] = [statement]
            case ir.Store(ir.Local() as local):
                sources.setdefault(local, []).append(statement)
        if is_root(statement):
            pending.append(statement)

    live: set[ir.Statement] = set()
    while pending:
        statement = pending.pop()
        if statement not in live:
            live.add(statement)
            for operand in ir.operands(statement):
                pending += sources.pop(operand, ())
            if isinstance(statement, ir.Load):
                pending += sources.pop(statement.memory, ())
            if statement in parents:
                pending.append(parents[statement])
    return live
