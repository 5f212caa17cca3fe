"""A kernel as the function `kernel(buffers, start, stop)`, over raw pointers.

It runs threads `start` to `stop`, and returns zero, or `thread << 32 | site + 1` for the first that
faults. The buffers are the status, the kernel's own, a `Note`, and the lengths of its own.

A kernel of some width runs so many rows at once, one in each lane of the CPU's vectors. Where rows
take different paths it takes both, under a mask. If one faults, the rows below it start again,
since they might fault later.
"""

from __future__ import annotations

from dataclasses import replace

from wgfuse.compiler.emit.emitted import Emitted, Sites, buffers_of, locals_of
from wgfuse.compiler.emit.llvm.code import LlvmFunction, Register, select
from wgfuse.compiler.emit.llvm.memory import LlvmMemory, kind_of, lane_numbers
from wgfuse.compiler.emit.llvm.operations import OPERATIONS, Held, convert
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.varying import Varying
from wgfuse.core.errors import DeviceError
from wgfuse.core.program import FaultSite
from wgfuse.core.status import STOP, Note, StatusHeader

NO_MEMORY = FaultSite(DeviceError, "There is no room in memory for this function's arrays")


def emit_llvm(kernel: ir.Kernel) -> Emitted:
    return _Function(kernel).emit()


class _Variable:
    def __init__(self, value: Register) -> None:
        self._example = value
        self._slot = value.code.slot(value.type)
        self.set(value)

    def get(self) -> Register:
        example = self._example
        return replace(example, name=example.code.load(self._slot, example.kind, example.wide).name)

    def set(self, value: Register) -> None:
        value.code.store(self._slot, value.widened(self._example.wide))


class _Function:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._code = code = LlvmFunction(kernel.width)
        self._varying = Varying(kernel)
        self._buffers = buffers_of(kernel)
        self._memory = LlvmMemory(code, self._buffers, self._varying.things)
        self._values: dict[ir.Operand, Held] = {}
        self._sites = Sites()
        self._start, self._stop = (
            Register(code, "i64", name, signed=True).cast("trunc", "i32")
            for name in ("%start", "%stop")
        )
        self._first = _Variable(self._start)  # Of the rows that are being run.
        self._end = _Variable(self._stop)
        self._outcome = _Variable(code.constant("i64", 0))
        self._heard = _Variable(code.constant("i32", 0))
        self._everyone = code.constant("i1", True).widened(kernel.width > 1)
        self._mask = _Variable(self._everyone)
        self._masked = False  # Whether that may lack some rows here.
        self._rejoin = ""  # Where to go when no row is left on this path.
        self._again, self._leave = code.label(), code.label()

    def emit(self) -> Emitted:
        code, kernel = self._code, self._kernel
        heap = self._memory.allocate(locals_of(kernel))
        if heap:
            failed = code.assign(f"icmp eq {heap}, null", "i1")
            self._fault(failed, self._int(self._sites.number(NO_MEMORY)), self._start, self._leave)
        count = self._memory.load(kernel.count[0], self._int(kernel.count[1]), ir.I32, None)
        self._end.set(OPERATIONS["min"](count, self._stop))

        code.begin(self._again)
        first, end = self._first.get(), self._end.get()
        code.jump(self._leave, end <= first)
        # Spare lanes repeat the last row.
        offsets = lane_numbers(code) if kernel.width > 1 else self._int(0)
        self._values[kernel.thread] = first + OPERATIONS["min"](offsets, end - first - 1)
        self._mask.set(self._everyone)
        self._block(kernel.body)
        self._first.set(first + OPERATIONS["min"](self._int(kernel.width), end - first))
        code.jump(self._again)

        code.begin(self._leave)
        code.lines += [code.call("void", "free", [heap])] if heap else []
        code.lines.append(f"ret {self._outcome.get()}")
        head = "define i64 @kernel(ptr %buffers, i64 %start, i64 %stop) nounwind {\nentry:"
        source = "\n".join([head, *code.slots, *code.lines, "}", *code.declarations.values(), ""])
        return Emitted(source, tuple(self._buffers), tuple(self._sites.all))

    def _int(self, value: int) -> Register:
        return replace(self._code.constant("i32", value), signed=True)

    def _held(self, operand: ir.Operand) -> Held:
        if isinstance(operand, ir.Value):
            return self._values[operand]
        constant = self._code.constant(kind_of(operand.type), operand.value)
        return replace(constant, signed=operand.type.signed)

    def _get(self, operand: ir.Operand) -> Register:
        held = self._held(operand)
        assert isinstance(held, Register)
        return held

    def _present(self) -> Register | None:
        return self._mask.get() if self._masked else None

    def _block(self, block: list[ir.Statement]) -> None:
        code, memory = self._code, self._memory
        for statement in block:
            match statement:
                case ir.Let(result):
                    self._values[result] = self._compute(statement)
                case ir.Load(result, source, index, guarded):
                    at = self._get(index)
                    at = memory.within(source, at, result.type) if guarded else at
                    self._values[result] = memory.load(source, at, result.type, self._present())
                case ir.Store(ir.DONE):
                    code.store(code.address(memory.status, "i32", StatusHeader.DONE), self._int(1))
                case ir.Store(target, index, value):
                    memory.store(
                        target, self._get(index), self._held(value), value.type, self._present()
                    )
                case ir.Check(failed):
                    site = self._int(self._sites.number(*statement.sites))
                    site = site + self._get(statement.which) if statement.others else site
                    self._fault(
                        self._get(failed), site, self._get(self._kernel.thread), self._again
                    )
                case ir.If(condition) if condition in self._varying.things:
                    self._both_sides(statement)
                case ir.If():
                    self._one_side(statement)
                case ir.For() | ir.Loop():
                    self._loop(statement)
                case ir.Break():
                    self._mask.set(code.constant("i1", False))
                    code.jump(self._rejoin)
                case ir.Pause(share):
                    self._answer(self._get(share).lane(0))
                case _:
                    raise AssertionError(f"{statement} should have been lowered")

    def _compute(self, let: ir.Let) -> Held:
        code, type = self._code, let.result.type
        match let.op, let.args:
            case "lane", (vector, ir.Const() as lane):
                parts = self._held(vector)
                assert isinstance(parts, tuple)
                return parts[lane.bits]
            case op, (x,) if op.startswith("to_"):
                return convert(self._get(x), kind_of(type), type.signed)
            case "progress", _:
                progress = code.load(
                    code.address(self._memory.status, "i32", StatusHeader.PROGRESS), "i32"
                )
                return replace(progress, signed=True)
            case "called", _:
                return ~self._call().equals(self._heard.get())
        result: Held = OPERATIONS[let.op](*map(self._get, let.args))
        wide = let.result in self._varying.things
        if isinstance(result, tuple):
            return tuple(part.widened(wide) for part in result)
        return replace(result, signed=type.signed)

    def _fault(self, failed: Register, site: Register, thread: Register, then: str) -> None:
        code, fine = self._code, self._code.label()
        failed = failed & self._mask.get() if self._masked else failed
        code.jump(fine, ~code.any(failed))
        row = select(failed, thread, ir.INT_MAX)
        if row.wide:
            row = row.result(
                code.call("i32", f"llvm.vector.reduce.smin.{row.suffix}", [row]), wide=False
            )
        self._outcome.set(row.cast("zext", "i64") << 32 | (site.lane(0) + 1).cast("zext", "i64"))
        self._end.set(row)
        code.jump(then)
        code.begin(fine)

    def _one_side(self, branch: ir.If) -> None:
        code, otherwise, end = self._code, self._code.label(), self._code.label()
        code.jump(otherwise, ~self._get(branch.condition))
        self._block(branch.then)
        code.jump(end)
        code.begin(otherwise)
        self._block(branch.otherwise)
        code.begin(end)

    def _both_sides(self, branch: ir.If) -> None:
        code, before, condition = self._code, self._mask.get(), self._get(branch.condition)
        outer, through = (self._masked, self._rejoin), code.constant("i1", False)
        for rows, side in (
            (before & condition, branch.then),
            (before & ~condition, branch.otherwise),
        ):
            self._masked, self._rejoin = True, code.label()
            self._mask.set(rows)
            code.jump(self._rejoin, ~code.any(rows))
            self._block(side)
            code.begin(self._rejoin)
            through |= self._mask.get()
        self._masked, self._rejoin = outer
        self._mask.set(through)
        if ir.breaks([branch]):
            code.jump(self._rejoin, ~code.any(through))

    def _loop(self, loop: ir.For | ir.Loop) -> None:
        code, top, end = self._code, self._code.label(), self._code.label()
        before, outer = self._mask.get(), (self._masked, self._rejoin)
        self._masked, self._rejoin = self._masked or loop in self._varying.things, end
        counter = _Variable(self._get(loop.start)) if isinstance(loop, ir.For) else None
        code.begin(top)
        if isinstance(loop, ir.For) and counter:
            self._values[loop.index] = index = counter.get()
            going = index < self._get(loop.count)
            if going.wide:
                self._mask.set(going := going & self._mask.get())
            code.jump(end, ~code.any(going))
            counter.set(index + 1)
        self._block(loop.body)
        code.jump(top)
        code.begin(end)
        self._mask.set(before)
        self._masked, self._rejoin = outer

    def _call(self) -> Register:
        """A load that stays inside its loop, because another thread may change the word."""
        at = self._code.address(self._memory.note, "i32", Note.CALL)
        return self._code.assign(f"load atomic i32, {at} monotonic, align 4", "i32")

    def _answer(self, share: Register) -> None:
        code, note = self._code, self._memory.note
        rows = OPERATIONS["min"](self._int(self._kernel.width), self._end.get() - self._first.get())
        code.store(code.address(note, "i32", Note.THREADS), self._first.get() - self._start)
        code.store(code.address(note, "i32", Note.SHARE), share * convert(rows, "float", False))
        self._heard.set(call := self._call())
        code.jump(self._leave, call.equals(STOP))
