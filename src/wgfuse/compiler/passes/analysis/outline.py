"""Where each statement of a kernel lies, and what accesses each array or variable."""

from __future__ import annotations

from collections import defaultdict

from wgfuse.compiler.ir import nodes as ir


class Outline:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.accesses: dict[ir.Memory, list[ir.Access]] = defaultdict(list)
        self.definitions: dict[ir.Operand, ir.Statement] = {}
        self.block_of: dict[ir.Statement, list[ir.Statement]] = {}
        self._parents: dict[ir.Statement, ir.Statement | None] = {}
        # Statements are numbered in the order of the text. Each has its own number, and then
        # those of the statements inside it.
        self.numbers: dict[ir.Statement, range] = {}
        self._visit(kernel.body, None)

    def _visit(self, block: list[ir.Statement], parent: ir.Statement | None) -> None:
        for statement in block:
            first = len(self._parents)
            self._parents[statement], self.block_of[statement] = parent, block
            if isinstance(statement, ir.Access):
                self.accesses[statement.memory].append(statement)
            match statement:
                case ir.Let(value) | ir.Load(value) | ir.For(value):
                    self.definitions[value] = statement
            for inner in ir.blocks(statement):
                self._visit(inner, statement)
            self.numbers[statement] = range(first, len(self._parents))

    def around(self, statement: ir.Statement) -> list[ir.Statement]:
        """The statements that hold this one, innermost first."""
        found = []
        while parent := self._parents[statement]:
            found.append(statement := parent)
        return found

    def holds(self, outer: ir.Statement, inner: ir.Statement) -> bool:
        """A statement holds itself."""
        return self.numbers[inner].start in self.numbers[outer]

    def defines(self, outer: ir.Statement, value: ir.Operand) -> bool:
        return value in self.definitions and self.holds(outer, self.definitions[value])
