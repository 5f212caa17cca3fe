"""Reports an innermost loop's most frequent kind of fault after that loop.

A GPU's thread runs on after a fault anyway. To note one in a flag takes one instruction, where to
record its site takes three, which in a short loop of divisions is a tenth of the time. The loop's
other checks pass once the flag is set, so the first fault is still the one that is reported.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append, load
from wgfuse.core.errors import OutOfBits


def check_after_loops(kernel: ir.Kernel) -> None:
    """Long work must have been sliced, so that no thread pauses inside such a loop."""

    def change(loop: ir.Statement) -> list[ir.Statement]:
        if not isinstance(loop, ir.For):
            return [loop]
        inside = list(ir.walk(loop.body))
        checks = [each for each in inside if isinstance(each, ir.Check)]
        if not checks or any(isinstance(each, ir.For | ir.Loop | ir.Pause) for each in inside):
            return [loop]
        ((kind, count),) = Counter(map(_kind, checks)).most_common(1)
        late = [check for check in checks if _kind(check) == kind]
        # Each of the others costs an instruction more, and a team's clock must stop at its fault.
        others = len(checks) - count
        if late[0].others or 2 * count <= others or (others and kernel.workgroup):
            return [loop]
        flag = ir.Local(ir.BOOL, None, "failed")
        notes: dict[ir.Statement, list[ir.Statement]] = {}
        for check in checks:
            out = notes[check] = []
            failed = load(out, flag)
            if check in late:
                out.append(ir.Store(flag, ir.ZERO, append(out, "or", failed, check.failed)))
            else:
                check.failed = append(out, "and", check.failed, append(out, "not", failed))
                out.append(check)
        ir.splice(loop.body, notes)
        code: list[ir.Statement] = [ir.Store(flag, ir.ZERO, ir.FALSE), loop]
        code.append(ir.Check(load(code, flag), late[0].site))
        return code

    ir.rewrite(kernel.body, change)


def _kind(check: ir.Check) -> Hashable:
    """Wherever an integer outgrows 32 bits, the kernel is just compiled again with 64."""
    return OutOfBits if check.site.exception is OutOfBits and not check.others else check.sites
