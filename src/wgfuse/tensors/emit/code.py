"""Writes formulas as WGSL functions, computing each value once."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from wgfuse.tensors import indices
from wgfuse.tensors.dtypes import BOOL, ElementType
from wgfuse.tensors.emit import buffers, operations
from wgfuse.tensors.emit.buffers import BoundStorage
from wgfuse.tensors.fusion import FusedKernel
from wgfuse.tensors.graph import Node, TensorStorage
from wgfuse.tensors.indices import Atom, Index
from wgfuse.tensors.scalars import Rewrite, Scalar

SIZES = TensorStorage("sizes", 0, 0, 1)


class SizeTable:
    """What a plan's kernels read from the buffer of sizes."""

    def __init__(self, generic: bool) -> None:
        self.generic = generic
        self.entries: dict[Index, int] = {}

    def word(self, size: Index) -> int:
        return self.entries.setdefault(size, len(self.entries))


class KernelWriter:
    """The generated part of one kernel."""

    def __init__(self, fused: FusedKernel, table: SizeTable) -> None:
        assert fused.node.place
        self.fused = fused
        self.lines: list[str] = []
        self.bound = {
            fused.node.place.storage: BoundStorage("result", fused.node.place.storage, True)
        }
        self.problems: dict[str, None] = {}  # What its checks of values may find.
        self.wide = False  # Whether neighbouring elements are wanted too, so that loads take quads.
        self._table = table
        self._known: ChainMap[object, str] = ChainMap()
        self._names = 0

    def line(self, text: str) -> None:
        self.lines.append("    " * (len(self._known.maps) - 1) + text)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(f"{opening} {{")
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        self.line("}")

    @contextmanager
    def function(self, signature: str, wide: bool = False) -> Iterator[None]:
        self._names, self.wide = 0, wide
        self.line("")
        with self.block(f"fn {signature}"):
            yield

    def constants(self, **values: int) -> None:
        for name, value in values.items():
            self.line(f"const {name} = {str(value).lower()}{'u' * (type(value) is int)};")

    def sizes(self, **values: Index) -> None:
        for name, value in values.items():
            self.line(f"fn {name}() -> u32 {{ return {self._size(value)}; }}")

    def returns(self, signature: str, kind: str, elements: Sequence[Scalar]) -> None:
        """A whole function, which gives an `f32`, a `vec4f` or a `mat4x4f`."""
        with self.function(f"{signature} -> {kind}", wide=len(elements) > 1):
            self.line(f"return {kind}({', '.join(map(self.value, elements))});")

    def know(self, scalar: Scalar, name: str) -> None:
        self._known[scalar] = name

    def let(self, text: str) -> str:
        if text.isidentifier():
            return text
        if text not in self._known:
            self._names += 1
            self._known[text] = f"v{self._names}"
            self.line(f"let v{self._names} = {text};")
        return self._known[text]

    def _size(self, size: Index) -> str:
        if isinstance(size, int) and (size < 2 or not self._table.generic):
            return f"{size}u"
        return self._from_table(size)

    def _from_table(self, size: Index) -> str:
        bound = self.bound.setdefault(SIZES, BoundStorage("sizes", SIZES, False))
        return bound.call("word", str(self._table.word(size)))

    def index(self, index: Index) -> str:
        """As a `u32`, which wraps if it is negative."""
        factors: dict[tuple[Atom, ...], Index] = {}
        for term, number in indices.terms_of(index).items():
            varying = tuple(atom for atom in term if indices.varies(atom))
            fixed = indices.product(indices.alone(a) for a in term if a not in varying) * number
            factors[varying] = factors.get(varying, 0) + fixed
        text = ""
        for term in sorted(factors, key=lambda term: (not term, [atom.key for atom in term])):
            factor, parts = factors[term], list(map(self._atom, term))
            negative = isinstance(factor, int) and factor < 0
            factor = -factor if negative else factor
            parts += [] if factor == 1 and term else [self._size(factor)]
            text += (" - " if negative else " + ") + " * ".join(parts)
        return text[3:] if text.startswith(" + ") else f"wg_zero{text}"

    def _atom(self, atom: Atom) -> str:
        if atom.kind == "variable":
            return atom.key
        if atom not in self._known:
            first, size = atom.args
            if atom.kind == "chosen":
                text = f"min(u32({self.value(first)}), {self.index(size - 1)})"
            elif atom.kind == "clamp":
                text = f"min(u32(max(i32({self.index(first)}), 0)), {self.index(size - 1)})"
            else:
                sign = "/" if atom.kind == "quotient" else "%"
                text = f"{_closed(self.index(first))} {sign} {_closed(self.index(size))}"
            self._known[atom] = self.let(text)
        return self._known[atom]

    def value(self, scalar: Scalar) -> str:
        """A name or a literal."""
        if scalar.op == "constant":
            return self._constant(scalar.args[0], scalar.dtype)
        if scalar not in self._known:
            self._known[scalar] = self.let(self._text(scalar))
        return self._known[scalar]

    def _constant(self, bits: int, dtype: ElementType, hidden: bool = False) -> str:
        """Drivers take `x * 0` for zero, and compilers refuse a constant that overflows."""
        if dtype is BOOL:
            return str(bool(bits)).lower()
        if self._table.generic:
            return self.let(operations.from_word(self._from_table(bits), dtype))
        value: Any = np.uint32(bits).view(np.float32) if dtype.floating else bits
        if hidden or not (1e-10 < abs(value) < 1e10 if dtype.floating else abs(value) < 2**31):
            return self.let(operations.from_word(f"{bits % 2**32:#x}u ^ wg_zero", dtype))
        text = f"{value!s}f" if dtype.floating else f"{value}i"
        return f"({text})" if value < 0 else text

    def _text(self, scalar: Scalar) -> str:
        op, args = scalar.op, scalar.args
        if op == "read":
            return self._load(args[0], args[1:])
        if op in ("index", "bits"):
            return f"bitcast<{scalar.dtype.held}>({self.index(args[0])})"
        if op == "sum":
            return f"sum{args[0]}"
        if op == "require":
            self.problems[args[1]] = None
            return f"wg_require({self.value(args[0])})"
        if all(arg.op == "constant" for arg in args):
            texts = [self._constant(arg.args[0], arg.dtype, hidden=True) for arg in args]
        else:
            texts = list(map(self.value, args))
        if op == "cast":
            return operations.conversion(texts[0], args[0].dtype, scalar.dtype)
        if op == "sub" and texts[0] == texts[1] and scalar.dtype.floating:
            texts[0] = f"wg_rounded({texts[0]})"  # It is not zero for an infinity.
        return operations.text(op, args[-1].dtype, texts)

    def _load(self, node: Node, index: Sequence[Index]) -> str:
        assert node.place
        storage, address = node.place.storage, node.place.address(index)
        bound = self.bound.setdefault(
            storage, BoundStorage(f"given{len(self.bound)}", storage, False)
        )
        width = buffers.width_of(storage, node.dtype)
        each = 16 // width
        if self.wide and not bound.writable and isinstance(rest := address % each, int):
            quad = self.let(bound.call("quad", self.index(address // each)))
            word, shift = f"{quad}[{rest * width // 4}]", f"{rest * width % 4 * 8}u"
        else:
            at, shift = self._word_and_shift(address, width)
            word = bound.call("word", at)
        return buffers.decode(word, shift, node.dtype, width)

    def _word_and_shift(self, address: Index, width: int) -> tuple[str, str]:
        at = self.index(address)
        if width >= 4:
            return at if width == 4 else f"2 * {_closed(at)}", "0u"
        at = self.let(at)
        return f"{at} / {4 // width}", f"({at} % {4 // width} * {8 * width})"

    def store(self, placed: Rewrite) -> None:
        """Writes the kernel's value, where `placed` gives its variables."""
        fused, place = self.fused, self.fused.node.place
        assert place
        width = buffers.width_of(place.storage, fused.node.dtype)
        value = self.value(placed(fused.value))
        at, shift = self._word_and_shift(placed.index(place.address(fused.index)), width)
        # After a fault nothing that is written is read, but for what the caller already had.
        with self.block("if status.fault == 0") if place.storage.kind == "input" else nullcontext():
            self._write(self.bound[place.storage], value, at, shift, width)

    def _write(self, bound: BoundStorage, value: str, at: str, shift: str, width: int) -> None:
        fused, call = self.fused, bound.call
        word = buffers.encode(value, fused.node.dtype, width)
        if fused.mode == "add":
            self.line(f"{call('add', at, word)};")
        elif width < 4:
            accessor = "set_part" if fused.mode == "set" else "swap_part"
            mask, bits = f"{256**width - 1:#x}u << {shift}", f"{word} << {shift}"
            self.line(f"{call(accessor, at, self.let(mask), self.let(bits))};")
        else:
            self.line(f"{call('set', at, word)};")
            if width == 8:
                self.line(f"{call('set', f'{at} + 1', f'bitcast<u32>({value} >> 31)')};")

    def combiner(self, name: str, op: str, dtype: ElementType) -> None:
        """A function that applies an operation to two words."""
        word = functools.partial(operations.from_word, dtype=dtype)
        with self.function(f"{name}(a: u32, b: u32) -> u32"):
            both = self.let(operations.text(op, dtype, [word("a"), word("b")]))
            self.line(f"return {operations.to_word(both, dtype)};")


def _closed(text: str) -> str:
    return f"({text})" if " " in text else text
