"""Turns Python's exceptions into a quiet end of the thread. What it has stored by then stays."""

from __future__ import annotations

from typing import TypeGuard

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append, load
from wgfuse.core.errors import WgfuseError


def forgive_faults(kernel: ir.Kernel) -> None:
    """wgfuse's own errors still raise: they say that it cannot tell what Python would do."""
    if kernel.workgroup:
        _forgive_in_team(kernel)
        return
    label = ir.Label()

    def leave(statement: ir.Statement) -> list[ir.Statement]:
        if not _is_forgiven(statement):
            return [statement]
        if statement.failed == ir.TRUE:
            return [ir.Exit(label)]
        return [ir.If(statement.failed, [ir.Exit(label)])]

    kernel.body[:] = [ir.Block(ir.rewrite(kernel.body[:], leave), label)]


def _is_forgiven(statement: ir.Statement) -> TypeGuard[ir.Check]:
    return isinstance(statement, ir.Check) and not issubclass(statement.site.exception, WgfuseError)


def _forgive_in_team(kernel: ir.Kernel) -> None:
    """One lane cannot leave the others. So all run on, and store nothing once any has faulted."""
    sound = ir.Local(ir.BOOL, None, "sound")

    def note(statement: ir.Statement) -> list[ir.Statement]:
        out: list[ir.Statement] = []
        if _is_forgiven(statement):
            passed = append(out, "and", load(out, sound), append(out, "not", statement.failed))
            out += [ir.Store(sound, ir.ZERO, passed), ir.Check(statement.failed, ir.FORGIVEN)]
        elif isinstance(statement, ir.Store) and isinstance(statement.memory, ir.Buffer):
            out.append(ir.If(load(out, sound), [statement]))
        return out or [statement]

    def vote(block: list[ir.Statement]) -> list[ir.Statement]:
        out: list[ir.Statement] = []
        for statement in block:
            if any(isinstance(each, ir.Barrier | ir.Tick) for each in ir.walk([statement])):
                for inner in ir.blocks(statement):
                    inner[:] = vote(inner)
            elif any(isinstance(each, ir.Buffer) for each in ir.written([statement])):
                out.append(ir.Store(sound, ir.ZERO, append(out, "uniform", load(out, sound))))
            out.append(statement)
        return out

    kernel.body[:] = [ir.Store(sound, ir.ZERO, ir.TRUE), *ir.rewrite(vote(kernel.body), note)]
