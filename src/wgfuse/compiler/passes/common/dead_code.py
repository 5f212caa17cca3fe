"""Removes whatever no result, fault or jump depends on."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.liveness import needed_by

_EFFECTS = frozenset([ir.Check, ir.Exit, ir.Break, ir.Loop, ir.Barrier, ir.Tick])


def remove_dead_code(kernel: ir.Kernel) -> None:
    live = needed_by(kernel.body, _has_effect)
    for block in ir.all_blocks(kernel.body):
        block[:] = filter(live.__contains__, block)


def _has_effect(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Store):
        return not isinstance(statement.memory, ir.Local)
    return type(statement) in _EFFECTS
