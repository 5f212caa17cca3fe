"""Removes whatever no result, fault or jump depends on."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.liveness import needed_by

_EFFECTS = ir.Check, ir.Exit, ir.Break, ir.Loop, ir.Barrier, ir.Tick


def remove_dead_code(kernel: ir.Kernel) -> None:
    live = needed_by(kernel.body, _has_effect)
    ir.rewrite(kernel.body, lambda statement: [statement] if statement in live else [])


def _has_effect(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Store):
        return not isinstance(statement.memory, ir.Local)
    return isinstance(statement, _EFFECTS)
