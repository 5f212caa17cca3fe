"""Rewrites that change nothing, except that a faulty driver then gets them right."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir

_STEPS = {"add", "sub", "mul", "shl", "shr"}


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
                for limit in args:
                    if isinstance(limit, ir.Const):
                        hidden = ir.Value(limit.type)
                        statement.args = tuple(hidden if arg is limit else arg for arg in args)
                        return [ir.Let(hidden, "rounded", (limit,)), statement]
        return [statement]

    for loop in list(ir.walk(kernel.body)):
        if isinstance(loop, ir.For | ir.Loop) and ir.Break in map(type, ir.walk(loop.body)):
            ir.rewrite(loop.body, hide)


def keep_choices(kernel: ir.Kernel) -> None:
    """Keeps a driver from making `a if a < b else b` a minimum, which treats NaN differently."""
    compared = {
        s.result: set(s.args)
        for s in ir.walk(kernel.body)
        if isinstance(s, ir.Let) and s.op in ("lt", "le") and s.args[0].type is ir.F32
    }

    def hide(statement: ir.Statement) -> list[ir.Statement]:
        match statement:
            case ir.Let(_, "select", (ir.Value() as test, yes, no)):
                if compared.get(test) == {yes, no}:
                    hidden = ir.Value(ir.F32)
                    statement.args = test, hidden, no
                    return [ir.Let(hidden, "rounded", (yes,)), statement]
        return [statement]

    ir.rewrite(kernel.body, hide)
