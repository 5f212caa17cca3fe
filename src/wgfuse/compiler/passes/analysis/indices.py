"""What each number in a kernel moves with, and each index as a sum of multiples."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append, combined

# Besides loops' counters and the thread, a number may move with memory that the kernel writes.
MEMORY = ir.Value(ir.I32)
_STILL = frozenset[ir.Value]()


class AffineIndex(NamedTuple):
    """`constant`, plus each term's value times its factor."""

    terms: dict[ir.Value, int]
    constant: int = 0

    def plus(self, other: AffineIndex) -> AffineIndex:
        terms = self.terms.copy()
        for term, factor in other.terms.items():
            terms[term] = terms.get(term, 0) + factor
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
        return combined(out, "add", parts)


class Indices:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.loops: dict[ir.Value, ir.For] = {}  # By their counters.
        self.definitions: dict[ir.Operand, ir.Let | ir.Load] = {}
        self._linear: dict[ir.Operand, AffineIndex] = {}
        self._moves: dict[ir.Operand, frozenset[ir.Value]] = {
            kernel.thread: frozenset([kernel.thread])
        }
        for statement in ir.walk(kernel.body):
            if isinstance(statement, ir.Let):
                self._note_operation(statement)
            elif isinstance(statement, ir.Load):
                moves, fixed = self.moves_with(statement.index), ir.is_input(statement.memory)
                self.definitions[statement.result] = statement
                self._moves[statement.result] = moves if fixed else moves | {MEMORY}
            elif isinstance(statement, ir.For):
                self.loops[statement.index] = statement
                self._moves[statement.index] = frozenset([statement.index])

    def _note_operation(self, let: ir.Let) -> None:
        moves = _STILL
        for arg in let.args:
            if more := self._moves.get(arg):
                moves = moves | more if moves else more
        self.definitions[let.result], self._moves[let.result] = let, moves
        if let.result.type is ir.I32 and (linear := self._through(let)):
            self._linear[let.result] = linear

    def moves_with(self, operand: ir.Operand) -> frozenset[ir.Value]:
        return self._moves.get(operand, _STILL)

    def linear(self, index: ir.Operand) -> AffineIndex:
        if isinstance(index, ir.Const):
            return AffineIndex({}, index.value)
        return self._linear.get(index) or AffineIndex({index: 1})

    def _through(self, let: ir.Let) -> AffineIndex | None:
        if let.op not in ("add", "sub", "mul"):
            return None
        a, b = let.args
        if let.op != "mul":
            other = self.linear(b)
            return self.linear(a).plus(other if let.op == "add" else other.times(-1))
        if isinstance(b, ir.Const):
            return self.linear(a).times(b.value)
        return self.linear(b).times(a.value) if isinstance(a, ir.Const) else None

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
