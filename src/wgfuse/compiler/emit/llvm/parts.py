"""The body of a loop that forks, as a function that any core can call for one of its passes.

Each pass is a *part* of the work. `runtime/cpu_crew.ll` hands the parts out, and says what the
function takes and gives.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from wgfuse.compiler.emit.llvm.code import LlvmFunction, Register, StackVariable
from wgfuse.compiler.emit.llvm.operations import Held
from wgfuse.compiler.emit.llvm.statements import FunctionEmitter, Module, locals_in
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.varying import Varying, private_locals
from wgfuse.core.status import STOP

ABANDONED = -1  # What a part returns if it was told to stop.

Captured = ir.Value | ir.Local


def captures_of(loop: ir.For) -> list[Captured]:
    """What a part needs from outside: values, variables to copy, and the places of arrays."""
    inside = list(ir.walk([loop]))
    own: set[object] = {each.result for each in inside if isinstance(each, ir.Let | ir.Load)}
    own |= {each.index for each in inside if isinstance(each, ir.For)}
    own |= {local for local in private_locals(loop) if local.size}
    used = (x for each in inside[1:] for x in (*ir.operands(each), getattr(each, "memory", None)))
    return [x for x in dict.fromkeys(used) if isinstance(x, Captured) and x not in own]


class PartClosure(NamedTuple):
    """What the forking thread hands to every part, in a block of memory on its own stack."""

    captures: dict[Captured, Held]
    heard: Register  # The last call from the runner that it answered.
    rows_ended: Register

    def _registers(self) -> list[Register]:
        held = self.captures.values()
        numbers = (x for each in held for x in (each if isinstance(each, tuple) else (each,)))
        return [self.heard, self.rows_ended, *numbers]

    def stored(self, code: LlvmFunction) -> Register:
        registers = self._registers()
        block = code.slot(f"[{len(registers)} x i64]")
        for place, register in enumerate(registers):
            code.store(code.address(block, "i64", place), register)
        return block

    def loaded(self, code: LlvmFunction, block: Register) -> PartClosure:
        """The same, in another function."""
        found = (
            replace(code.load(code.address(block, "i64", place), it.kind), signed=it.signed)
            for place, it in enumerate(self._registers())
        )
        heard, rows_ended = next(found), next(found)
        captures: dict[Captured, Held] = {
            key: tuple(next(found) for _ in held) if isinstance(held, tuple) else next(found)
            for key, held in self.captures.items()
        }
        return PartClosure(captures, heard, rows_ended)


class PartFunction(FunctionEmitter):
    def __init__(self, module: Module, loop: ir.For, closure: PartClosure) -> None:
        super().__init__(module, loop.body, 1, Varying())
        code, self._loop_of_parts = self._code, loop
        self._closure = closure.loaded(code, Register(code, "ptr", "%closure"))
        self._number = Register(code, "i32", "%part", signed=True)
        self._heard = StackVariable(self._closure.heard)
        self._outcome, self._leave = StackVariable(code.integer(0)), code.label()

    def emit(self) -> str:
        """Adds the function to the module, and returns its name."""
        code, memory, loop = self._code, self._memory, self._loop_of_parts
        captures = self._closure.captures
        locals = locals_in(loop.body)
        heap = memory.allocate([x for x in locals if x.size is None or x not in captures])
        self._check_heap(heap)
        for key, held in captures.items():
            if isinstance(key, ir.Value):
                self._values[key] = held
            elif key.size is None:
                memory.set(key, held)
            elif isinstance(held, Register):
                memory.places[key] = held
        self._values[loop.index] = self._number
        self._block(loop.body)
        code.begin(self._leave)
        code.lines += [code.call("void", "free", [heap])] if heap else []
        code.lines.append(f"ret {self._outcome.get()}")
        name = f"@part{len(self._module.functions)}"
        parameters = "ptr %buffers, ptr noalias %closure, i32 %part, ptr %failure, ptr %ended"
        self._module.functions.append(code.text(f"internal i32 {name}({parameters})"))
        return name

    def _is_too_late(self) -> Register:
        """Whether a lower part has faulted."""
        failure = self._code.watch(Register(self._code, "ptr", "%failure"), "i64")
        return (failure >> 32).cast("trunc", "i32") < self._number

    def _raise(self, failed: Register, site: Register) -> None:
        self._outcome.set(site + 1)
        self._code.jump(self._leave)

    def _called(self) -> Register:
        return ~self._call().equals(self._heard.get()) | self._is_too_late()

    def _one_side(self, branch: ir.If) -> None:
        """Parts run in any order, so an answer counts those that have ended, not its own number."""
        code, index = self._code, self._loop_of_parts.index
        if any(isinstance(each, ir.Pause) for each in branch.then):
            self._values[index] = replace(code.watch(Register(code, "ptr", "%ended")), signed=True)
        super()._one_side(branch)
        self._values[index] = self._number

    def _answer(self, share: Register) -> None:
        self._report(self._closure.rows_ended, share)
        self._heard.set(call := self._call())
        self._fault(call.equals(STOP) | self._is_too_late(), self._code.integer(ABANDONED - 1))
