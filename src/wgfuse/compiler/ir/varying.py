"""What may differ between rows that run in step, and what is the same for all."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir


class Varying:
    """`things` has such values and locals, and the loops that rows may not all be in together.

    Exits must have been lowered.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        self.things: set[object] = {kernel.thread} if kernel.width > 1 else set()
        known = 0
        while known < len(self.things):
            known = len(self.things)
            self._visit(kernel.body, apart=False, loop=None, leaving=False)

    def _visit(self, block: list[ir.Statement], apart: bool, loop: object, leaving: bool) -> None:
        """`apart`: only some rows may be here. `leaving`: and only some of those in `loop`."""
        things = self.things
        for statement in block:
            varies = not things.isdisjoint(ir.operands(statement))
            match statement:
                case ir.Let(result) if varies:
                    things.add(result)
                case ir.Load(result, memory) if varies or memory in things:
                    things.add(result)
                case ir.Store(ir.Local() as local) if varies or apart:
                    things.add(local)
                case ir.Break() if leaving:
                    things.add(loop)
                case ir.If():
                    for side in ir.blocks(statement):
                        self._visit(side, apart or varies, loop, leaving or varies)
                case ir.For() | ir.Loop():
                    if varies or apart:
                        things.add(statement)
                    self._visit(statement.body, statement in things, statement, False)
