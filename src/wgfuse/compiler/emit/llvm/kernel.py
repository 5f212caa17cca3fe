"""A kernel as the function `kernel(buffers, start, stop)`, over raw pointers.

It runs threads `start` to `stop`, and returns zero, or `thread << 32 | site + 1` for the first that
faults. The buffers are the status, the kernel's own, a `Note`, the lengths of its own, and the crew
of threads that helps with its loops.

A kernel of some width runs so many rows at once, one in each lane of the CPU's vectors. If one
faults, the rows below it start again, since they might fault later.
"""

from __future__ import annotations

from wgfuse.compiler.emit.emitted import Emitted, buffers_of, locals_of
from wgfuse.compiler.emit.llvm.code import Register, StackVariable, select
from wgfuse.compiler.emit.llvm.memory import LaneIndex
from wgfuse.compiler.emit.llvm.operations import OPERATIONS, Held, convert
from wgfuse.compiler.emit.llvm.parts import (
    ABANDONED,
    Captured,
    PartClosure,
    PartFunction,
    captures_of,
)
from wgfuse.compiler.emit.llvm.statements import FunctionEmitter, Module
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.varying import Varying, private_locals
from wgfuse.core.status import STOP


def emit_llvm(kernel: ir.Kernel) -> Emitted:
    module = Module(buffers_of(kernel))
    _Rows(module, kernel).emit()
    source = "\n".join([*module.functions, *module.declarations.values(), ""])
    return Emitted(source, tuple(module.buffers), tuple(module.sites.all))


class _Rows(FunctionEmitter):
    def __init__(self, module: Module, kernel: ir.Kernel) -> None:
        varying = Varying.of_rows(kernel) if kernel.width > 1 else Varying()
        super().__init__(module, kernel.body, kernel.width, varying)
        code, self._kernel = self._code, kernel
        self._start, self._stop = (
            Register(code, "i64", name, signed=True).cast("trunc", "i32")
            for name in ("%start", "%stop")
        )
        self._row = StackVariable(self._start)  # The first of those that are being run.
        self._end = StackVariable(self._stop)
        self._outcome = StackVariable(code.constant("i64", 0))
        self._heard = StackVariable(code.constant("i32", 0))
        self._again, self._leave = code.label(), code.label()

    def emit(self) -> None:
        code, kernel = self._code, self._kernel
        forks = (each for each in ir.walk(kernel.body) if isinstance(each, ir.For) and each.forks)
        in_parts = {local for loop in forks for local in private_locals(loop) if local.size}
        heap = self._memory.allocate([x for x in locals_of(kernel) if x not in in_parts])
        self._values[kernel.thread] = self._start
        self._check_heap(heap)
        at = LaneIndex(code.integer(kernel.count[1]))
        count = self._memory.load(kernel.count[0], at, ir.I32, None)
        self._end.set(OPERATIONS["min"](count, self._stop))

        code.begin(self._again)
        first, end = self._row.get(), self._end.get()
        code.jump(self._leave, end <= first)
        # Spare lanes repeat the last row.
        offsets = code.lane_numbers() if kernel.width > 1 else code.integer(0)
        self._values[kernel.thread] = first + OPERATIONS["min"](offsets, end - first - 1)
        self._mask.set(code.constant("i1", True))
        self._block(kernel.body)
        self._row.set(first + OPERATIONS["min"](code.integer(kernel.width), end - first))
        code.jump(self._again)

        code.begin(self._leave)
        code.lines += [code.call("void", "free", [heap])] if heap else []
        code.lines.append(f"ret {self._outcome.get()}")
        self._module.functions.append(code.text("i64 @kernel(ptr %buffers, i64 %start, i64 %stop)"))

    def _raise(self, failed: Register, site: Register) -> None:
        row = self._get(self._kernel.thread)
        row = select(failed, row, ir.INT_MAX).reduced("smin") if row.wide else row
        self._outcome.set(row.cast("zext", "i64") << 32 | (site + 1).cast("zext", "i64"))
        self._end.set(row)
        self._code.jump(self._again)

    def _called(self) -> Register:
        return ~self._call().equals(self._heard.get())

    def _answer(self, share: Register) -> None:
        code, first = self._code, self._row.get()
        rows = OPERATIONS["min"](code.integer(self._kernel.width), self._end.get() - first)
        self._report(first - self._start, share * convert(rows, "float", False))
        self._heard.set(call := self._call())
        code.jump(self._leave, call.equals(STOP))

    def _fork(self, loop: ir.For) -> None:
        code, memory = self._code, self._memory

        def held(key: Captured) -> Held:
            if isinstance(key, ir.Value):
                return self._values[key]
            return memory.places[key] if key.size else memory.get(key)

        captures = {key: held(key) for key in captures_of(loop)}
        closure = PartClosure(captures, self._heard.get(), self._row.get() - self._start)
        part = Register(code, "ptr", PartFunction(self._module, loop, closure).emit())
        buffers, count = Register(code, "ptr", "%buffers"), self._get(loop.count)
        args = [memory.crew, part, buffers, closure.stored(code), count]
        outcome = code.assign(code.call("i32", "wgfuse_fork", args), "i32")
        code.jump(self._leave, outcome.equals(ABANDONED))
        self._fault(~outcome.equals(0), outcome - 1)
