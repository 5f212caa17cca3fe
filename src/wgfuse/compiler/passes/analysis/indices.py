"""What each number in a kernel moves with, and each index as a sum of multiples."""

from __future__ import annotations

import functools
from collections.abc import Container
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append

# Besides loops' counters and the thread, a number may move with memory that the kernel writes.
MEMORY = ir.Value(ir.I32)


class AffineIndex(NamedTuple):
    """`constant`, plus each term's value times its factor."""

    terms: dict[ir.Value, int]
    constant: int = 0

    def plus(self, other: AffineIndex) -> AffineIndex:
        every = self.terms | other.terms
        terms = {each: self.terms.get(each, 0) + other.terms.get(each, 0) for each in every}
        return AffineIndex({k: v for k, v in terms.items() if v}, self.constant + other.constant)

    def times(self, factor: int) -> AffineIndex:
        return AffineIndex({k: v * factor for k, v in self.terms.items()}, self.constant * factor)

    def without(self, terms: Container[ir.Value]) -> AffineIndex:
        return AffineIndex({k: v for k, v in self.terms.items() if k not in terms}, self.constant)

    def computed(self, out: list[ir.Statement]) -> ir.Operand:
        parts = [
            term if factor == 1 else append(out, "mul", term, ir.i32(factor))
            for term, factor in self.terms.items()
        ]
        if self.constant or not parts:
            parts.append(ir.i32(self.constant))
        return functools.reduce(lambda total, part: append(out, "add", total, part), parts)


class Indices:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.loops: dict[ir.Value, ir.For] = {}  # By their counters.
        self.definitions: dict[ir.Operand, ir.Let | ir.Load] = {}
        self._linear: dict[ir.Operand, AffineIndex] = {}
        self._moves: dict[ir.Operand, frozenset[ir.Value]] = {
            kernel.thread: frozenset([kernel.thread])
        }
        for statement in ir.walk(kernel.body):
            match statement:
                case ir.For(index):
                    self.loops[index], self._moves[index] = statement, frozenset([index])
                case ir.Let(result, _, args):
                    self.definitions[result] = statement
                    self._moves[result] = frozenset().union(*map(self.moves_with, args))
                    if result.type is ir.I32 and (linear := self._through(statement)):
                        self._linear[result] = linear
                case ir.Load(result, memory, index):
                    self.definitions[result] = statement
                    fixed = isinstance(memory, ir.Buffer) and not memory.writable
                    self._moves[result] = self.moves_with(index) | (set() if fixed else {MEMORY})

    def moves_with(self, operand: ir.Operand) -> frozenset[ir.Value]:
        return self._moves.get(operand, frozenset())

    def linear(self, index: ir.Operand) -> AffineIndex:
        if isinstance(index, ir.Const):
            return AffineIndex({}, index.value)
        return self._linear.get(index) or AffineIndex({index: 1})

    def _through(self, let: ir.Let) -> AffineIndex | None:
        match let.op, let.args:
            case "add" | "sub", (a, b):
                return self.linear(a).plus(self.linear(b).times(1 if let.op == "add" else -1))
            case ("mul", (a, ir.Const() as factor)) | ("mul", (ir.Const() as factor, a)):
                return self.linear(a).times(factor.value)
        return None

    def span(self, linear: AffineIndex) -> tuple[int, int] | None:
        """The least and the most that it can be, if its terms count to constants."""
        low = high = linear.constant
        for term, factor in linear.terms.items():
            count = self.loops[term].count if term in self.loops else None
            if not isinstance(count, ir.Const):
                return None
            reach = factor * (count.value - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
        return low, high
