"""What may differ between the lanes of a CPU's vectors, which run rows or passes in step."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir

MAX_STRIDE = 8  # Elements that lie further apart are gathered one by one.


class Stride(NamedTuple):
    """Each lane's number is `step` more than the last one's.

    If that is not `certain`, it still holds for most vectors, as it does for an index that wraps
    round at the end of an axis.
    """

    step: int
    certain: bool = True


def private_locals(loop: ir.For) -> set[ir.Local]:
    """Those of which each lane, or each core, has a copy if the loop's passes run side by side."""
    stored = (each for each in ir.written(loop.body) if isinstance(each, ir.Local))
    return {local for local in stored if local.size is None or local.born > loop.born}


class Varying:
    """`things` has such values and locals, and the loops that lanes may not all be in together."""

    def __init__(self) -> None:
        self.things: set[object] = set()
        self.strides: dict[ir.Operand, Stride] = {}
        self.lane_numbers: set[ir.Operand] = set()  # The values that are just that.
        self._own: Container[ir.Memory] = ()

    @classmethod
    def of_rows(cls, kernel: ir.Kernel) -> Varying:
        """The rows are neighbours, except that spare lanes repeat the last."""
        found = cls()
        found._own = {each for each in ir.written(kernel.body) if isinstance(each, ir.Local)}
        found._analyse(kernel.body, kernel.thread, Stride(1, certain=False), 1)
        return found

    @classmethod
    def of_passes(cls, loop: ir.For, own: Container[ir.Memory]) -> Varying:
        found = cls()
        found._own = own
        found._analyse(loop.body, loop.index, Stride(1), loop.width)
        return found

    def run_of(self, access: ir.Access) -> Stride | None:
        """Its stride, if the lanes' elements are near enough to be moved as one block."""
        stride = self.strides.get(access.index)
        if not stride or access.memory in self.things:
            return None
        near = 0 < abs(stride.step) <= MAX_STRIDE and isinstance(access, ir.Load)
        return stride if near or stride.step == 1 else None

    def _analyse(self, body: list[ir.Statement], seed: ir.Value, step: Stride, width: int) -> None:
        self.things.add(seed)
        known = 0
        while known < len(self.things):
            known = len(self.things)
            self._visit(body, apart=False, loop=None, leaving=False)
        self.strides[seed] = step
        for let in ir.walk(body):
            if isinstance(let, ir.Let) and let.result in self.things and let.result.type.signed:
                if width > 1 and let.op == "and" and let.args == (seed, ir.i32(width - 1)):
                    self.lane_numbers.add(let.result)
                if stride := step if let.result in self.lane_numbers else self._stride(let):
                    self.strides[let.result] = stride

    def _visit(self, block: list[ir.Statement], apart: bool, loop: object, leaving: bool) -> None:
        """`apart`: only some lanes may be here. `leaving`: and only some of those in `loop`."""
        things = self.things
        for statement in block:
            varies = not things.isdisjoint(ir.operands(statement))
            match statement:
                case ir.Let(result) if varies:
                    things.add(result)
                case ir.Load(result, memory) if varies or memory in things:
                    things.add(result)
                case ir.Store(memory) if (varies or apart) and memory in self._own:
                    things.add(memory)
                case ir.Break() if leaving:
                    things.add(loop)
                case ir.Exit(label) if apart:
                    things.add(label)
                case ir.Block(body, label):
                    self._visit(body, apart or label in things, loop, leaving)
                case ir.If():
                    for side in ir.blocks(statement):
                        self._visit(side, apart or varies, loop, leaving or varies)
                case ir.For() | ir.Loop():
                    if varies or apart:
                        things.add(statement)
                    self._visit(statement.body, statement in things, statement, False)

    def _stride(self, let: ir.Let) -> Stride | None:
        numbers = let.args[let.op == "select" :]
        found = [self.strides.get(x) if x in self.things else Stride(0) for x in numbers]
        known = [each for each in found if each]
        if len(known) < len(found):
            return None
        certain, steps = all(each.certain for each in known), [each.step for each in known]
        match let.op, numbers:
            case "add" | "sub", _:
                return Stride(steps[0] + (steps[1] if let.op == "add" else -steps[1]), certain)
            case "mul", (_, ir.Const() as factor):
                return Stride(steps[0] * factor.value, certain)
            case "rounded" | "to_i32" | "to_i64", _:
                # A number that has wrapped round at 32 bits is still right in its low word.
                return known[0]
            case "select" | "min" | "max", _:
                return Stride(max(steps, key=abs), certain=False)
            case "mod" | "umod", _ if not steps[1]:
                return Stride(steps[0], certain=False)
            case "floordiv" | "udiv" | "mul", _ if not steps[1] and (
                let.op != "mul" or not steps[0]
            ):
                return Stride(0, certain=False)
        return None
