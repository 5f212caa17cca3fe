"""Reports a fault after an innermost loop, where only one kind can happen inside it.

A GPU's thread runs on after a fault anyway. To note one in a flag takes one instruction, where to
record its site takes three, which in a short loop of divisions is a tenth of the time.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append, load


def check_after_loops(kernel: ir.Kernel) -> None:
    """Long work must have been sliced, so that no thread pauses inside such a loop."""

    def change(loop: ir.Statement) -> list[ir.Statement]:
        if not isinstance(loop, ir.For):
            return [loop]
        inside = list(ir.walk(loop.body))
        checks = [each for each in inside if isinstance(each, ir.Check)]
        innermost = not any(isinstance(each, ir.For | ir.Loop | ir.Pause) for each in inside)
        if not innermost or len({site for check in checks for site in check.sites}) != 1:
            return [loop]
        flag = ir.Local(ir.BOOL, None, "failed")
        notes: dict[ir.Statement, list[ir.Statement]] = {}
        for check in checks:
            out = notes[check] = []
            out.append(ir.Store(flag, ir.ZERO, append(out, "or", load(out, flag), check.failed)))
        ir.splice(loop.body, notes)
        code: list[ir.Statement] = [ir.Store(flag, ir.ZERO, ir.FALSE), loop]
        code.append(ir.Check(load(code, flag), checks[0].site))
        return code

    ir.rewrite(kernel.body, change)
