"""Loads and stores: of buffers' words, and of a thread's variables and arrays."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from wgfuse.compiler.emit.llvm.code import LlvmFunction, Register, alike, select
from wgfuse.compiler.emit.llvm.operations import Held
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import LANES

MAX_STACK_BYTES = 2**16  # Threads on macOS have 512 KiB of stack. Longer arrays use the heap.

_UNCHANGING = ", !invariant.load !{}"


def kind_of(type: ir.Type) -> str:
    return {ir.F32: "float", ir.F64: "double", ir.BOOL: "i1"}.get(type, f"i{32 * type.words}")


class LlvmMemory:
    """An array that is wide has the same element of all rows side by side."""

    def __init__(
        self, code: LlvmFunction, buffers: Sequence[ir.Buffer], wide: Collection[object]
    ) -> None:
        self._code = code
        self._wide = wide
        table = Register(code, "ptr", "%buffers")
        self.status, *bound, self.note, self._lengths = (
            code.load(code.address(table, "ptr", number), "ptr")
            for number in range(len(buffers) + 3)
        )
        self._buffers: list[ir.Memory] = list(buffers)
        self._places: dict[ir.Memory, Register] = dict(zip(buffers, bound, strict=True))
        self._parts: dict[ir.Local, list[ir.Local]] = {}

    def allocate(self, locals: Collection[ir.Local]) -> Register | None:
        """Returns what it took from the heap, if anything. That is null if there was no room."""
        code, stacked, heap, starts = self._code, 0, 0, {}
        for local in sorted(locals, key=lambda local: local.size or 0):
            if local.type in LANES:
                number, count = LANES[local.type]
                self._parts[local] = [ir.Local(number) for _ in range(count)]
            size = 4 * local.words * self._width(local)
            stacked += size
            if stacked > MAX_STACK_BYTES:
                starts[local], heap = heap, heap + size
                continue
            for part in self._parts.get(local, [local]):
                if size:
                    place = code.slot(f"[{size} x i8]")
                    fill = place, code.constant("i8", 0), code.constant("i64", size)
                    volatile = code.constant("i1", False)
                    code.lines.append(code.call("void", "llvm.memset.p0.i64", [*fill, volatile]))
                else:
                    kind = _element(part, part.type)
                    zero = Register(code, kind, "zeroinitializer", local in self._wide)
                    place = code.slot(zero.type)
                    code.store(place, zero)
                self._places[part] = place
        if not heap:
            return None
        sizes = [code.constant("i64", heap), code.constant("i64", 1)]
        memory = code.assign(code.call("ptr", "calloc", sizes), "ptr")
        for local, start in starts.items():
            self._places[local] = code.address(memory, "i8", code.constant("i64", start))
        return memory

    def within(self, buffer: ir.Memory, index: Register, type: ir.Type) -> Register:
        """An index into a buffer, or zero if it lies outside."""
        at = self._code.address(self._lengths, "i32", self._buffers.index(buffer))
        length = self._code.load(at, "i32") >> type.words - 1
        return select(replace(index, signed=False) < length, index, 0)

    def _width(self, memory: ir.Memory) -> int:
        return self._code.width if memory in self._wide else 1

    def _address(self, memory: ir.Memory, index: Register, kind: str) -> Register:
        code, place = self._code, self._places[memory]
        if isinstance(memory, ir.Local) and memory.size is None:
            return place
        row = code.address(place, code.type(kind, memory in self._wide), index)
        return (
            code.address(row, kind, lane_numbers(code))
            if row.wide and memory in self._wide
            else row
        )

    def load(
        self, memory: ir.Memory, index: Register, type: ir.Type, mask: Register | None
    ) -> Held:
        code, wide = self._code, memory in self._wide
        if isinstance(memory, ir.Local) and memory in self._parts:
            parts = self._parts[memory]
            return tuple(code.load(self._places[x], kind_of(x.type), wide) for x in parts)
        address = self._address(memory, index, kind := _element(memory, type))
        if address.wide:
            zero = code.constant(kind, 0).widened()
            args = [address, code.constant("i32", 4), _or_all(code, mask), zero]
            name = f"llvm.masked.gather.{zero.suffix}.v{code.width}p0"
            word = zero.result(code.call(zero.type, name, args))
        else:
            fixed = isinstance(memory, ir.Buffer) and not memory.writable
            word = code.load(address, kind, wide, _UNCHANGING * fixed)
        return replace(
            word if kind == kind_of(type) else word.cast("trunc", "i1"), signed=type.signed
        )

    def store(
        self, memory: ir.Memory, index: Register, value: Held, type: ir.Type, mask: Register | None
    ) -> None:
        code, wide = self._code, memory in self._wide
        if isinstance(value, tuple):
            assert isinstance(memory, ir.Local)
            for part, number in zip(self._parts[memory], value, strict=True):
                self._blend(self._places[part], number.widened(wide), mask)
            return
        if isinstance(memory, ir.Buffer) and memory.limbs:
            self._accumulate(memory, index, value)
            return
        address = self._address(memory, index, kind := _element(memory, type))
        word = value if value.kind == kind else value.cast("zext", kind)
        if address.wide or (isinstance(memory, ir.Buffer) and word.wide):
            word, address = alike(word, address)
            args = [word, address, code.constant("i32", 4), _or_all(code, mask)]
            name = f"llvm.masked.scatter.{word.suffix}.v{code.width}p0"
            code.lines.append(code.call("void", name, args))
        else:
            self._blend(address, word.widened(wide), mask)

    def _blend(self, address: Register, value: Register, mask: Register | None) -> None:
        if mask and value.wide:
            value = select(mask, value, self._code.load(address, value.kind, True))
        self._code.store(address, value)

    def _accumulate(self, buffer: ir.Buffer, index: Register, amount: Register) -> None:
        """Adds to one word of a long integer, and carries."""
        code, done = self._code, self._code.label()
        for _ in range(buffer.limbs):
            code.jump(done, amount.equals(0))
            address = code.address(self._places[buffer], "i32", index)
            before = code.assign(f"atomicrmw add {address}, {amount} monotonic", "i32")
            index += 1
            last = index.binary("urem", buffer.limbs).equals(0)
            amount = ((before + amount < amount) & ~last).cast("zext", "i32")
        code.begin(done)


def _element(memory: ir.Memory, type: ir.Type) -> str:
    """A boolean takes a word, unless it is a variable."""
    in_words = isinstance(memory, ir.Buffer) or memory.size
    return "i32" if type is ir.BOOL and in_words else kind_of(type)


def lane_numbers(code: LlvmFunction) -> Register:
    numbers = ", ".join(f"i32 {lane}" for lane in range(code.width))
    return Register(code, "i32", f"<{numbers}>", wide=True, signed=True)


def _or_all(code: LlvmFunction, mask: Register | None) -> Register:
    return mask or code.constant("i1", True).widened()
