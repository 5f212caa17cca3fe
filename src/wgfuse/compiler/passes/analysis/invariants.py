"""The values that are the same in every pass of a loop, and how to have them ahead of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

from wgfuse.compiler.ir import nodes as ir

# These depend on which lanes reach them, so they must stay where they are.
PINNED = {"shuffle", "swap", "uniform"}


class Invariants:
    def __init__(self, loop: ir.For | ir.Loop) -> None:
        self.ahead: list[ir.Statement] = []  # What must run before the loop. `hoisted` adds to it.
        self._varying: set[ir.Operand] = set()
        self._inside: dict[ir.Operand, ir.Let | ir.Load] = {}  # The invariants that it computes.
        self._copies: dict[ir.Operand, ir.Operand] = {}
        self._by_recipe: dict[Hashable, ir.Operand] = {}
        written = ir.written(loop.body)
        for statement in ir.walk([loop]):
            match statement:
                case ir.For(index):
                    self._varying.add(index)
                case ir.Let(result) | ir.Load(result):
                    if _may_move(statement, written) and all(map(self.has, ir.operands(statement))):
                        self._inside[result] = statement
                    else:
                        self._varying.add(result)

    def has(self, operand: ir.Operand) -> bool:
        return operand not in self._varying

    def hoisted(self, operand: ir.Operand) -> ir.Operand:
        """The same number as an invariant, but visible ahead of the loop and after it.

        Invariants that are computed in the same way give the same value.
        """
        if (source := self._inside.get(operand)) and operand not in self._copies:
            result = dataclasses.replace(source.result)
            args = tuple(map(self.hoisted, ir.operands(source)))
            recipe: Hashable
            copy: ir.Statement
            if isinstance(source, ir.Let):
                recipe, copy = (source.op, args), ir.Let(result, source.op, args)
            else:
                recipe, copy = (source.memory, args), ir.Load(result, source.memory, args[0])
            self._copies[operand] = self._by_recipe.setdefault(recipe, result)
            self.ahead += [copy] * (self._copies[operand] is result)
        return self._copies.get(operand, operand)


def _may_move(statement: ir.Let | ir.Load, written: set[ir.Memory]) -> bool:
    """A load stays unless its index is sure to be in range, as the CPU has no safe indexing."""
    if isinstance(statement, ir.Let):
        return statement.op not in PINNED
    memory = statement.memory
    own = isinstance(memory, ir.Local) and memory not in written
    return own and isinstance(statement.index, ir.Const)
