"""Rewrites that change nothing, except that a driver then gets them right, or makes good code."""

from __future__ import annotations

import dataclasses

from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.tuning import Tuning

_STEPS = {"add", "sub", "mul", "shl", "shr"}
_REMAINDER_CHAIN = 3
_MUCH_ARITHMETIC = 64  # Operations.
_LARGEST_CLAIMING_TEAM = 4


def hiding(let: ir.Let, position: int) -> list[ir.Statement]:
    """`let`, with one operand passed through an operation that no optimiser can see into."""
    original = let.args[position]
    hidden = ir.Value(original.type)
    let.args = (*let.args[:position], hidden, *let.args[position + 1 :])
    return [ir.Let(hidden, "rounded", (original,)), let]


def hide_exit_limits(kernel: ir.Kernel) -> None:
    """Keeps Mesa from counting the passes of a loop that tests a counter it has just stepped.

    Mesa 22 tries `k += 1; if k == 0: break` on the counter's first value and not on the stepped
    one, concludes that the loop ends at once, and compiles it so. It counts nothing if it cannot
    see the limit.
    """
    stepped = {
        s.result
        for s in ir.walk(kernel.body)
        if isinstance(s, ir.Let) and s.op in _STEPS and isinstance(s.args[1], ir.Const)
    }

    def hide(statement: ir.Statement) -> list[ir.Statement]:
        match statement:
            case ir.Let(_, "lt" | "le" | "eq", args) if stepped.intersection(args):
                for position, limit in enumerate(args):
                    if isinstance(limit, ir.Const):
                        return hiding(statement, position)
        return [statement]

    for loop in list(ir.walk(kernel.body)):
        if isinstance(loop, ir.For | ir.Loop) and ir.Break in map(type, ir.walk(loop.body)):
            ir.rewrite(loop.body, hide)


def claim_registers(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel:
    """For a loop with much arithmetic to overlap, if even then all its threads fit on the GPU."""
    arithmetic = (
        sum(isinstance(each, ir.Let) and each.result.type.floating for each in ir.walk(loop.body))
        for loop in ir.walk(kernel.body)
        if isinstance(loop, ir.For | ir.Loop)
    )
    fit = kernel.lanes <= min(tuning.spare_lanes, _LARGEST_CLAIMING_TEAM)
    claims = tuning.nvidia and fit and max(arithmetic, default=0) >= _MUCH_ARITHMETIC
    return dataclasses.replace(kernel, claims_registers=claims)


def break_remainder_chains(kernel: ir.Kernel) -> None:
    """Drivers built on LLVM take twice as long to compile a loop for each remainder in a chain."""
    depth: dict[ir.Operand, int] = {}

    def hide(statement: ir.Statement) -> list[ir.Statement]:
        if not isinstance(statement, ir.Let) or statement.result.type not in ir.LIMITS:
            return [statement]
        divides = statement.op in ("mod", "umod")
        found = max((depth.get(arg, 0) for arg in statement.args), default=0) + divides
        depth[statement.result] = 1 if found > _REMAINDER_CHAIN else found
        return hiding(statement, 0) if found > _REMAINDER_CHAIN else [statement]

    ir.rewrite(kernel.body, hide)
