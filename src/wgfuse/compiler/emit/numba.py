"""IR to Python source for Numba. The names that it uses are in `runtime/numba_prelude.py`.

A kernel is `main(buffers, start, stop)`, over raw pointers. It runs threads `start` to `stop`,
and returns zero, or `wg_fault(site, thread)` for the first that faults. Its last buffer is a
`Note`, through which the runner can call to it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import ClassVar

from wgfuse.compiler.emit.printer import Binding, Emitted, Printer, Template, Text, infix, prefix
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import BOOL, F32, I32, U32
from wgfuse.core.status import STOP, Header, Note

MAX_STACK_WORDS = 16_384  # Threads on macOS have 512 KiB of stack. Longer arrays use the heap.

_TYPE_NAMES = {BOOL: "boolean", I32: "i32", U32: "u32", F32: "f32"}
_INTEGER_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_INTEGER_SYMBOLS |= {"floordiv": "//", "udiv": "//", "mod": "%", "umod": "%"}
_INTEGER_SYMBOLS |= {"shl": "<<", "shr": ">>"}
_FROM_NUMPY = ["floor", "ceil", "trunc", "rint", "sqrt", "exp", "log", "log2", "log10"]
_FROM_NUMPY += ["sin", "cos", "isnan", "isinf", "isfinite"]


def emit_numba(kernel: ir.Kernel) -> Emitted:
    return (_Double if ir.DOUBLE.get() else _Numba)(kernel).emit()


def _narrowed(type: ir.Type, pattern: str, operands: int = 2) -> Template:
    """Numba widens integers to 64 bits, so each operation is cast back."""
    return Template(f"{_TYPE_NAMES[type]}({pattern})", needs=(Binding.PREFIX,) * operands)


def _overflows(symbol: str) -> Template:
    return Template(f"wg_overflows({{}} {symbol} {{}})", needs=(Binding.PREFIX,) * 2)


def _in_words(memory: ir.Memory) -> bool:
    """Numba cannot store a boolean through a pointer, so arrays of them hold words too."""
    return isinstance(memory, ir.Buffer) or (memory.type is BOOL and memory.size is not None)


class _Numba(Printer):
    OPERATIONS: ClassVar[Mapping[str | tuple[str, ir.Type], Template]] = {
        **{
            (op, type): _narrowed(type, f"{{}} {symbol} {{}}")
            for op, symbol in _INTEGER_SYMBOLS.items()
            for type in (I32, U32)
        },
        **{name: Template(f"np.{name}({{}})") for name in _FROM_NUMPY},
        **{op: infix(_INTEGER_SYMBOLS[op]) for op in ("add", "sub", "mul", "and", "or", "xor")},
        **{f"{op}_overflows": _overflows(_INTEGER_SYMBOLS[op]) for op in ("add", "sub", "mul")},
        "div": infix("/"),
        "neg": prefix("-"),
        "floordiv": Template("wg_floordiv({}, {})"),
        "mod": Template("np.remainder({}, {})"),
        "pow": Template("np.power({}, {})"),
        "atan2": Template("np.arctan2({}, {})"),
        "copysign": Template("np.copysign({}, {})"),
        "tanh": Template("wg_tanh({})"),
        "abs": Template("abs({})"),
        "min": Template("min({}, {})"),
        "max": Template("max({}, {})"),
        ("not", I32): _narrowed(I32, "~{}", 1),
        ("not", U32): _narrowed(U32, "~{}", 1),
        ("not", BOOL): Template("not {}", Binding.LOOSE),
        "lt": infix("<"),
        "le": infix("<="),
        "eq": infix("=="),
        "select": Template("wg_select({}, {}, {})"),
        "to_f32": Template("f32({})"),
        "to_i32": Template("i32({})"),
        "to_u32": Template("u32({})"),
        "philox": Template("wg_philox({}, {}, {}, {}, {}, {})"),
        "lane": Template("{}[{}]"),
        "below": Template("wg_below({}, {}, {})"),
        "rounded": Template("({})"),  # Numba never fuses or reorders unless it is asked to.
        "progress": Template(f"i32(status[{Header.PROGRESS:d}])"),
        "ratio": Template("({} / max({}, f32(1)))", needs=(Binding.PRODUCT, Binding.SUM)),
        "called": Template(f"wg_fresh(wg_note, {Note.CALL:d}) != wg_heard", Binding.LOOSE),
    }
    HALT = f"status[{Header.DONE:d}] = u32(1)"

    def emit(self) -> Emitted:
        self.line("status = wg_buffers[0]")
        for number, buffer in enumerate(self.buffers, 1):
            self.define(self.name(buffer), self._pointer(buffer, f"wg_buffers[{number}]"))
        self.line(f"wg_note, wg_heard = wg_buffers[{len(self.buffers) + 1}], u32(0)")
        stacked = 0
        for local in sorted(self.locals, key=lambda local: local.size or 0):
            zero = self.source(ir.const(U32 if _in_words(local) else local.type, 0))
            stacked += local.size or 0
            if local.size is None:
                self.define(self.name(local), zero)
            elif stacked <= MAX_STACK_WORDS:
                self.define(self.name(local), f"wg_stack({zero}, {local.size})")
            else:
                self.define(self.name(local), f"np.full({local.size}, {zero})")
        threads = f"{self.name(self.kernel.count[0])}[{self.kernel.count[1]}]"
        self.line(f"for wg_thread in range(wg_start, min(wg_stop, i32({threads}))):")
        self.nested(self.kernel.body, f"{self.name(self.kernel.thread)} = i32(wg_thread)")
        self.line("return 0")
        source = "\n".join(["def main(wg_buffers, wg_start, wg_stop):", *self.lines, ""])
        return Emitted(source, tuple(self.buffers), tuple(self.sites))

    def _pointer(self, buffer: ir.Buffer, words: str) -> str:
        return words

    def literal(self, constant: ir.Const) -> Text:
        value = constant.value
        if constant.type is BOOL:
            return Text(str(value))
        if constant.type is F32 and not math.isfinite(value):
            return Text(f"wg_as_f32(u32({constant.bits:#x}))")
        return Text(f"{_TYPE_NAMES[constant.type]}({value!s})")

    def define(self, name: str, source: str) -> None:
        self.line(f"{name} = {source}")

    def _place(self, memory: ir.Memory, index: ir.Operand) -> str:
        if isinstance(memory, ir.Local) and memory.size is None:
            return self.name(memory)
        at = index.value if isinstance(index, ir.Const) else self.source(index)
        return f"{self.name(memory)}[{at}]"

    def load(self, load: ir.Load) -> Text:
        place, type = self._place(load.memory, load.index), load.result.type
        if not _in_words(load.memory) or type is U32:
            return Text(place)
        return Text(f"{'wg_as_f32' if type is F32 else _TYPE_NAMES[type]}({place})")

    def store(self, store: ir.Store) -> None:
        source = self.source(store.value)
        if isinstance(buffer := store.memory, ir.Buffer) and buffer.limbs:
            at = self.source(store.index)
            self.line(f"wg_accumulate({self.name(buffer)}, {at}, {source}, {buffer.limbs})")
            return
        if _in_words(store.memory):
            source = f"{'wg_as_u32' if store.value.type is F32 else 'u32'}({source})"
        self.define(self._place(store.memory, store.index), source)

    def check(self, check: ir.Check) -> None:
        fault = f"return wg_fault({self.site_number(check.site)}, wg_thread)"
        self.line(f"if {self.source(check.failed)}: {fault}")

    def branch(self, test: Text, then: list[ir.Statement], otherwise: list[ir.Statement]) -> None:
        self.line(f"if {test.source}:")
        self.nested(then)
        if otherwise:
            self.line("else:")
            self.nested(otherwise)

    def loop(self, loop: ir.For | ir.Loop) -> None:
        if isinstance(loop, ir.For):
            index = self.name(loop.index)
            limits = [loop.count] if loop.start == ir.ZERO else [loop.start, loop.count]
            self.line(f"for wg_at_{index} in range({', '.join(map(self.source, limits))}):")
            self.nested(loop.body, f"{index} = i32(wg_at_{index})")
        else:
            self.line("while True:")
            self.nested(loop.body)

    def leave(self) -> None:
        self.line("break")

    def pause(self, pause: ir.Pause) -> None:
        self.line(f"wg_note[{Note.THREADS:d}] = u32(wg_thread - wg_start)")
        self.line(f"wg_note[{Note.SHARE:d}] = wg_as_u32(f32({self.source(pause.share)}))")
        self.line(f"wg_heard = wg_fresh(wg_note, {Note.CALL:d})")
        self.line(f"if wg_heard == {STOP}: return 0")


class _Double(_Numba):
    """The same kernel in float64, over words of 64 bits."""

    OPERATIONS: ClassVar[Mapping[str | tuple[str, ir.Type], Template]] = {
        **_Numba.OPERATIONS,
        "tanh": Template("np.tanh({})"),
        "to_f32": Template("np.float64({})"),
        "single": Template("np.float64(f32({}))"),
    }

    def _pointer(self, buffer: ir.Buffer, words: str) -> str:
        return words if buffer.limbs else f"wg_wide({words})"

    def literal(self, constant: ir.Const) -> Text:
        if constant.type is not F32:
            return super().literal(constant)
        if not math.isfinite(constant.value):
            return Text(f"wg_as_f64(np.uint64({constant.bits:#x}))")
        return Text(f"np.float64({float(constant.value)!r})")

    def load(self, load: ir.Load) -> Text:
        place, type = self._place(load.memory, load.index), load.result.type
        if not _in_words(load.memory):
            return Text(place)
        return Text(f"{'wg_as_f64' if type is F32 else _TYPE_NAMES[type]}({place})")

    def store(self, store: ir.Store) -> None:
        if _in_words(store.memory) and store.value.type is F32:
            source = f"wg_as_u64({self.source(store.value)})"
            self.define(self._place(store.memory, store.index), source)
        else:
            super().store(store)
