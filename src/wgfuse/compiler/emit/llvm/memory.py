"""Loads and stores: of buffers' words, and of a thread's variables and arrays."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from wgfuse.compiler.emit.llvm.code import (
    ALIGNMENT,
    UNLIKELY,
    LlvmFunction,
    Register,
    StackVariable,
    alike,
    select,
)
from wgfuse.compiler.emit.llvm.operations import Held
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import LANES
from wgfuse.compiler.ir.varying import Stride

MAX_STACK_BYTES = 2**16  # Threads on macOS have 512 KiB of stack. Longer arrays use the heap.
# Between arrays on the heap. Without it, like elements of arrays whose lengths are powers of two
# would compete for the same few lines of the cache.
GAP_BYTES = 9 * ALIGNMENT

_UNCHANGING = ", !invariant.load !{}"


def kind_of(type: ir.Type) -> str:
    return {ir.F32: "float", ir.F64: "double", ir.BOOL: "i1"}.get(type, f"i{32 * type.words}")


class LaneIndex(NamedTuple):
    """If the lanes' elements may lie in one run, it has a stride, and the first lane's index."""

    value: Register
    stride: Stride | None = None
    first: Register | None = None
    numbers_lanes: bool = False  # It is each lane's own number.


class LlvmMemory:
    """`widths` has the locals of which each lane has its own.

    Such an array has the same element of all lanes side by side.
    """

    def __init__(
        self, code: LlvmFunction, buffers: Sequence[ir.Buffer], widths: Mapping[object, int]
    ) -> None:
        self._code = code
        self._widths = widths
        table = Register(code, "ptr", "%buffers")
        self.status, *bound, self.note, self._lengths, self.crew = (
            code.load(code.address(table, "ptr", number), "ptr")
            for number in range(len(buffers) + 4)
        )
        self._buffers: list[ir.Memory] = list(buffers)
        self.places: dict[ir.Memory, Register] = dict(zip(buffers, bound, strict=True))
        self._variables: dict[ir.Memory, list[StackVariable]] = {}

    def allocate(self, locals: Collection[ir.Local]) -> Register | None:
        """Returns what it took from the heap, if anything. That is null if there was no room."""
        code, stacked, heap, starts = self._code, 0, 0, {}
        for local in sorted(locals, key=lambda local: local.size or 0):
            size = 4 * local.words * self._widths.get(local, 1)
            stacked += size
            if local.size is None:
                type, count = LANES.get(local.type, (local.type, 1))
                zero = Register(code, kind_of(type), "zeroinitializer", local in self._widths)
                self._variables[local] = [StackVariable(zero) for _ in range(count)]
            elif stacked > MAX_STACK_BYTES:
                starts[local], heap = heap, heap + size + -size % ALIGNMENT + GAP_BYTES
            else:
                place = self.places[local] = code.slot(f"[{size} x i8]")
                fill = place, code.constant("i8", 0), code.constant("i64", size)
                volatile = code.constant("i1", False)
                code.lines.append(code.call("void", "llvm.memset.p0.i64", [*fill, volatile]))
        if not heap:
            return None
        memory = code.assign(code.call("ptr", "malloc", [code.constant("i64", heap)]), "ptr")
        padding = -memory.cast("ptrtoint", "i64") & ALIGNMENT - 1
        for local, start in starts.items():
            self.places[local] = code.address(memory, "i8", padding + start)
        return memory

    @contextmanager
    def in_lanes(self, variables: Collection[ir.Local]) -> Iterator[None]:
        """Meanwhile, each lane has its own copy of these."""
        outer = self._variables
        self._variables = outer | {
            local: [StackVariable(part.get().widened()) for part in outer[local]]
            for local in variables
        }
        yield
        self._variables = outer

    def get(self, variable: ir.Local) -> Held:
        parts = tuple(part.get() for part in self._variables[variable])
        return parts if variable.type in LANES else replace(parts[0], signed=variable.type.signed)

    def set(self, variable: ir.Local, value: Held, mask: Register | None = None) -> None:
        numbers = value if isinstance(value, tuple) else (value,)
        for part, number in zip(self._variables[variable], numbers, strict=True):
            part.set(number, mask)

    def within(self, buffer: ir.Memory, index: Register, type: ir.Type) -> Register:
        """An index into a buffer, or zero if it lies outside."""
        at = self._code.address(self._lengths, "i32", self._buffers.index(buffer))
        length = self._code.load(at, "i32") >> type.words - 1
        return select(replace(index, signed=False) < length, index, 0)

    def load(
        self, memory: ir.Memory, index: LaneIndex, type: ir.Type, mask: Register | None
    ) -> Register:
        code, kind = self._code, _element(type)

        def gather() -> Register:
            zero = code.constant(kind, 0).widened()
            address = self._address(memory, index.value, kind)
            args = [address, code.constant("i32", 4), _or_all(code, mask), zero]
            name = f"llvm.masked.gather.{zero.suffix}.v{code.width}p0"
            return zero.result(code.call(zero.type, name, args))

        def run() -> Register:
            return self._load_run(memory, index, kind, mask)

        if not index.value.wide:
            fixed = ir.is_input(memory)
            address = self._address(memory, index.value, kind)
            word = code.load(address, kind, memory in self._widths, _UNCHANGING * fixed)
        elif not index.stride:
            word = gather()
        else:
            test = _is_run(index, mask)
            word = code.either(test, run, gather) if test else run()
        word = word if kind == kind_of(type) else word.cast("trunc", "i1")
        return replace(word, signed=type.signed)

    def store(
        self, memory: ir.Memory, index: LaneIndex, value: Register, mask: Register | None
    ) -> None:
        code, wide = self._code, memory in self._widths
        if isinstance(memory, ir.Buffer) and memory.limbs:
            self._accumulate(memory, index.value, value)
            return
        word = value.cast("zext", "i32") if value.kind == "i1" else value
        if not index.value.wide and (wide or not word.wide):
            self._blend(self._address(memory, index.value, word.kind), word.widened(wide), mask)
            return
        scattered, end = code.label(), code.label()
        if index.stride:
            if test := _is_run(index, mask):
                code.jump(scattered, ~test, UNLIKELY)
            self._store_run(memory, index, word.widened(), mask)
            if not test:
                return
            code.jump(end)
        code.begin(scattered)
        word, address = alike(word, self._address(memory, index.value, word.kind))
        args = [word, address, code.constant("i32", 4), _or_all(code, mask)]
        name = f"llvm.masked.scatter.{word.suffix}.v{code.width}p0"
        code.lines.append(code.call("void", name, args))
        code.begin(end)

    def _address(self, memory: ir.Memory, index: Register, kind: str) -> Register:
        code, wide = self._code, memory in self._widths
        row = code.address(self.places[memory], code.type(kind, wide), index)
        return code.address(row, kind, code.lane_numbers()) if row.wide and wide else row

    def _is_one_vector(self, memory: ir.Memory, index: LaneIndex) -> bool:
        """Whether it has just a number for each lane. A masked access would keep it in memory."""
        return index.numbers_lanes and getattr(memory, "size", None) == self._code.width

    def _load_run(
        self, memory: ir.Memory, index: LaneIndex, kind: str, mask: Register | None
    ) -> Register:
        assert index.stride and index.first
        code, step = self._code, index.stride.step
        places = [lane * step - min(step, 0) * (code.width - 1) for lane in range(code.width)]
        address = self._address(memory, index.first - places[0], kind)
        if step != 1:
            type, order = f"<{max(places) + 1} x {kind}>", ", ".join(f"i32 {at}" for at in places)
            span = code.load(address, type)
            shuffle = f"shufflevector {span}, {type} poison, {code.type('i32', True)} <{order}>"
            return code.assign(shuffle, kind, wide=True)
        if not mask or self._is_one_vector(memory, index):
            return code.load(address, kind, wide=True)
        zero = code.constant(kind, 0).widened()
        args = [address, code.constant("i32", 4), mask, zero]
        return zero.result(code.call(zero.type, f"llvm.masked.load.{zero.suffix}.p0", args))

    def _store_run(
        self, memory: ir.Memory, index: LaneIndex, word: Register, mask: Register | None
    ) -> None:
        assert index.first
        code, address = self._code, self._address(memory, index.first, word.kind)
        if not mask or self._is_one_vector(memory, index):
            self._blend(address, word, mask)
            return
        args = [word, address, code.constant("i32", 4), mask]
        code.lines.append(code.call("void", f"llvm.masked.store.{word.suffix}.p0", args))

    def _blend(self, address: Register, value: Register, mask: Register | None) -> None:
        if mask and value.wide:
            value = select(mask, value, self._code.load(address, value.kind, True))
        self._code.store(address, value)

    def _accumulate(self, buffer: ir.Buffer, index: Register, amount: Register) -> None:
        """Adds to one word of a long integer, and carries."""
        code, done = self._code, self._code.label()
        for _ in range(buffer.limbs):
            code.jump(done, amount.equals(0))
            address = code.address(self.places[buffer], "i32", index)
            before = code.assign(f"atomicrmw add {address}, {amount} monotonic", "i32")
            index += 1
            last = index.binary("urem", buffer.limbs).equals(0)
            amount = ((before + amount < amount) & ~last).cast("zext", "i32")
        code.begin(done)


def _is_run(index: LaneIndex, mask: Register | None) -> Register | None:
    """Whether the lanes' elements can be moved as one block. None if they are sure to be."""
    assert index.stride and index.first
    step, certain = index.stride
    fits = mask if step != 1 else None  # A block with gaps is loaded whole.
    if not certain:
        there = index.value.equals(index.first + index.first.code.lane_numbers() * step)
        fits = there & fits if fits else there | ~mask if mask else there
    return fits and fits.reduced("and")


def _element(type: ir.Type) -> str:
    """In an array, a boolean takes a word."""
    return "i32" if type is ir.BOOL else kind_of(type)


def _or_all(code: LlvmFunction, mask: Register | None) -> Register:
    return mask or code.constant("i1", True).widened()
