"""Turns Python's exceptions into a quiet end of the thread. What it has stored by then stays."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import WgfuseError


def forgive_faults(kernel: ir.Kernel) -> None:
    """wgfuse's own errors still raise: they say that it cannot tell what Python would do."""
    label = ir.Label()

    def leave(statement: ir.Statement) -> list[ir.Statement]:
        if not isinstance(statement, ir.Check) or issubclass(statement.site.exception, WgfuseError):
            return [statement]
        if statement.failed == ir.TRUE:
            return [ir.Exit(label)]
        return [ir.If(statement.failed, [ir.Exit(label)])]

    kernel.body[:] = [ir.Block(ir.rewrite(kernel.body[:], leave), label)]
