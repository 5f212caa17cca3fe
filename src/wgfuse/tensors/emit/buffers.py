"""A kernel's bindings, and the functions through which it reads and writes them."""

from __future__ import annotations

from dataclasses import dataclass, field
from textwrap import indent

from wgfuse.tensors.dtypes import BFLOAT16, BOOL, FLOAT16, UINT8, ElementType
from wgfuse.tensors.emit.operations import from_word, to_word
from wgfuse.tensors.graph import TensorStorage

_SWAP = """loop {
        let old = atomicLoad(&CELL);
        if atomicCompareExchangeWeak(&CELL, old, (old & ~mask) | bits).exchanged {
            return;
        }
    }"""
# WGSL cannot add floats atomically. A thread takes the sum out, puts it back with its own, and goes
# on with whatever another left meanwhile. No turn is wasted, as most are with compare-and-swap.
_ADD = """var rest = word;
    while rest != 0 {
        rest = atomicExchange(&CELL, accumulate(atomicExchange(&CELL, 0u), rest));
    }"""

# What follows `at: u32` in each function's signature, and its body. CELL is the word at `at`.
_ACCESSORS = {
    "word": (") -> u32", "return CELL;"),
    "quad": (") -> vec4u", "return CELL;"),
    "set": (", word: u32)", "CELL = word;"),
    # Other threads own the rest of the word. In a scatter, one may even write the same part.
    "set_part": (", mask: u32, bits: u32)", "atomicAnd(&CELL, ~mask);\n    atomicOr(&CELL, bits);"),
    "swap_part": (", mask: u32, bits: u32)", _SWAP),
    "add": (", word: u32)", _ADD),
}
_ATOMIC = {"set_part", "swap_part", "add"}


@dataclass
class BoundStorage:
    """A storage, as one kernel sees it."""

    name: str
    storage: TensorStorage
    writable: bool
    accessors: set[str] = field(default_factory=set)

    def call(self, accessor: str, *args: str) -> str:
        self.accessors.add(accessor)
        return f"{self.name}_{accessor}({', '.join(args)})"

    @property
    def page_names(self) -> list[str]:
        return [f"{self.name}_{n}" if n else self.name for n in range(self.storage.pages)]

    def source(self, page_words: int) -> str:
        """A binding for each page, and the functions that the kernel calls to reach them."""
        atomic, wide = bool(self.accessors & _ATOMIC), "quad" in self.accessors
        element = "atomic<u32>" if atomic else "vec4u" if wide else "u32"
        access = "read_write" if self.writable else "read"
        lines = [f"var<storage, {access}> {name}: array<{element}>;" for name in self.page_names]
        for accessor in sorted(self.accessors):
            signature, body = _ACCESSORS[accessor]
            cell = "{0}[{1}]"
            if accessor == "word" and (atomic or wide):
                cell = "atomicLoad(&{0}[{1}])" if atomic else "{0}[{1} / 4][at % 4]"
            page = page_words // 4 if accessor == "quad" else page_words
            lines += [f"fn {self.name}_{accessor}(at: u32{signature} {{"]
            lines += [*self._by_page(body, cell, page), "}"]
        return "\n".join(lines) + "\n"

    def _by_page(self, body: str, cell: str, page: int) -> list[str]:
        first, *others = self.page_names
        lines = []
        for number, name in reversed(list(enumerate(others, 1))):
            there = body.replace("CELL", cell.format(name, f"(at - {number * page})"))
            there += "" if "return" in body else "\n    return;"
            lines += [f"    if at >= {number * page} {{", indent(f"    {there}", "    "), "    }"]
        return [*lines, "    " + body.replace("CELL", cell.format(first, "at"))]


def width_of(storage: TensorStorage, dtype: ElementType) -> int:
    """The bytes that an element takes."""
    return 4 if storage.kind == "temporary" else dtype.bytes


def decode(word: str, shift: str, dtype: ElementType, width: int) -> str:
    """The element that starts so many bits into a word. Of an int64, that is the low word."""
    if width >= 4:
        return from_word(word, dtype)
    if dtype is FLOAT16:
        return f"unpack2x16float({word} >> {shift}).x"
    if dtype is BFLOAT16:
        return f"bitcast<f32>(({word} >> {shift}) << 16)"
    if dtype in (BOOL, UINT8):
        return from_word(f"(({word} >> {shift}) & 0xff)", dtype)
    return f"extractBits(bitcast<i32>({word}), {shift}, {8 * width}u)"


def encode(value: str, dtype: ElementType, width: int) -> str:
    if width >= 4:
        return to_word(value, dtype)
    if dtype.floating:
        return f"wg_{dtype.name}_bits({value})"
    return f"({to_word(value, dtype)} & {256**width - 1:#x})"
