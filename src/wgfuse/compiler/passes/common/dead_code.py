"""Removes whatever no result, fault or jump depends on."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir


def remove_dead_code(kernel: ir.Kernel) -> None:
    parents: dict[ir.Statement, ir.Statement] = {}
    sources: dict[object, list[ir.Statement]] = {}  # Of each value and each local.
    pending: list[ir.Statement] = []
    for statement in ir.walk(kernel.body):
        for block in ir.blocks(statement):
            parents.update(dict.fromkeys(block, statement))
        match statement:
            case ir.Let(result) | ir.Load(result):
                sources[result] = [statement]
            case ir.Store(ir.Local() as local):
                sources.setdefault(local, []).append(statement)
            case ir.Store() | ir.Check() | ir.Exit() | ir.Break() | ir.Loop():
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

    ir.rewrite(kernel.body, lambda statement: [statement] if statement in live else [])
