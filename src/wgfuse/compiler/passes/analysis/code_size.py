"""Estimates how much work a piece of code is for the compiler that gets it.

The unit is one plain operation. The other sizes are rough, from the compile times of lavapipe and
of LLVM, which write out every call.
"""

from __future__ import annotations

from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import COSTLY


class SizeModel(NamedTuple):
    branch: int
    check: int
    loop: int
    word: int  # That is loaded from memory, or stored there.
    function: int  # An elementary one, of a float32.
    function64: int
    emulation: bool = True  # Whether an operation on float64 counts for more if it is emulated.
    int64: int = 1  # What an operation on 64-bit integers is multiplied by.

    def own(self, kernel: ir.Kernel, statement: ir.Statement) -> int:
        """Of a statement, without those inside it."""
        match statement:
            case ir.If():
                return self.branch
            case ir.Check():
                return self.check
            case ir.For():
                return self.loop
            case ir.Loop():  # It needs the code to pause, too.
                return self.loop + 8 * self.word
            case ir.Load(value, memory) | ir.Store(memory, _, value):
                variable = isinstance(memory, ir.Local) and memory.size is None
                return 1 if variable else self.word * value.type.words
            case ir.Let(_, "philox"):
                return _PHILOX
            case ir.Let(_, "draw"):  # Some share a block, and others each need their own.
                return _PHILOX // 2
            case ir.Let(result, op):
                wide, divides = ir.on_float64(statement), op in ("mod", "floordiv", "umod", "udiv")
                if op in COSTLY or op in ("log2", "log10") or (divides and result.type.floating):
                    size = self.function64 if wide else self.function
                else:
                    size = _DIVISION if divides or op in ("div", "mul_overflows") else 1
                if any(each.type in (ir.I64, ir.U64) for each in statement.args):
                    return size * self.int64
                return size * max(kernel.float64_cost // 4, 1) if wide and self.emulation else size
        return 1

    def of(self, kernel: ir.Kernel, block: list[ir.Statement]) -> int:
        return sum(self.own(kernel, statement) for statement in ir.walk(block))


_PHILOX, _DIVISION = 300, 6

FOR_GPU = SizeModel(branch=4, check=2, loop=20, word=12, function=20, function64=150, int64=4)
FOR_NATIVE_64 = FOR_GPU._replace(emulation=False, int64=1)  # As if 64 bits cost nothing extra.
FOR_CPU = SizeModel(branch=4, check=4, loop=80, word=2, function=20, function64=200)
