"""Lanes that run in step wait for each other, which must not keep a fault from being reported."""

from __future__ import annotations

from collections.abc import Callable

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.varying import Varying
from wgfuse.core.errors import OutOfBits


def may_raise(statement: ir.Statement) -> bool:
    """Python would have gone on where an integer outgrows 32 bits."""
    return isinstance(statement, ir.Check) and statement.site.exception is not OutOfBits


def may_hold_up(
    block: list[ir.Statement],
    varying: Varying,
    is_long: Callable[[ir.For], bool],
    checked_later: bool = False,
) -> bool:
    """Whether a lane could stay in a loop for ever, or for long, while a lower one is to fault."""
    for statement in reversed(block):
        match statement:
            case ir.Loop(body, brief=False) if checked_later and statement in varying.things:
                if not ir.diverts(body):
                    return True
            case ir.For() if checked_later and statement in varying.things and is_long(statement):
                return True
        # A check in another pass of a loop, or on the other side of a branch, may come later too.
        after = checked_later
        checked_later = after or any(map(may_raise, ir.walk([statement])))
        inside = after if isinstance(statement, ir.Block) else checked_later
        if any(may_hold_up(each, varying, is_long, inside) for each in ir.blocks(statement)):
            return True
    return False
