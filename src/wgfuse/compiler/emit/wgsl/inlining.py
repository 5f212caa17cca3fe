"""Decides which values need no line of their own, so that output reads as formulas."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Container

from wgfuse.compiler.ir import nodes as ir

MAX_TERMS = 12  # Operations in one expression.


def inlined_values(kernel: ir.Kernel) -> set[ir.Value]:
    body = kernel.body
    uses = ir.use_counts(body)
    inlined: set[ir.Value] = set()
    for block in ir.all_blocks(body):
        _inline_operations(block, uses, inlined)
    for block in ir.all_blocks(body):
        _inline_loads(block, uses, inlined, kernel.scratch)
    return inlined


def _inline_operations(
    block: list[ir.Statement], uses: Counter[ir.Operand], inlined: set[ir.Value]
) -> None:
    """An operation moves into its only use, if that is in the same block."""
    terms: dict[ir.Operand, int] = {}
    for statement in block:
        size, operands = 1, () if isinstance(statement, ir.For) else ir.operands(statement)
        for operand in sorted(operands, key=lambda operand: terms.get(operand, 0)):
            if not isinstance(operand, ir.Value) or operand not in terms or uses[operand] > 1:
                continue
            # A named value keeps its line, unless that would only say `x = x_1`.
            renamed = isinstance(statement, ir.Store) and statement.memory.name == operand.name
            if renamed or (not operand.name and size + terms[operand] <= MAX_TERMS):
                inlined.add(operand)
                size += terms[operand]
        if isinstance(statement, ir.Let) and statement.op != "uniform":
            terms[statement.result] = size


def _inline_loads(
    block: list[ir.Statement],
    uses: Counter[ir.Operand],
    inlined: set[ir.Value],
    scratch: Container[ir.Memory],
) -> None:
    """A load moves into its uses if no store to the same memory comes first."""

    def home(memory: ir.Memory) -> ir.Memory | None:
        return None if memory in scratch else memory  # Arrays in scratch may share words.

    stores: dict[ir.Memory | None, list[float]] = {}
    for position, statement in enumerate(block):
        # A plain store happens after its own operands are read. One in a nested block may not.
        moment = position + 0.5 if isinstance(statement, ir.Store) else position
        for memory in ir.written([statement]):
            stores.setdefault(home(memory), []).append(moment)

    last_read: dict[ir.Operand, int] = {}
    nested: set[ir.Operand] = set()
    for position, statement in reversed(list(enumerate(block))):
        if isinstance(statement, ir.Load) and statement.result in last_read:
            value, memory = statement.result, statement.memory
            later = stores.get(home(memory), [])
            following = bisect_right(later, position)
            safe = following == len(later) or later[following] > last_read[value]
            variable = isinstance(memory, ir.Local) and memory.size is None
            once = uses[value] == 1 and value not in nested and not value.name
            if safe and (variable or once):
                inlined.add(value)
        moved = isinstance(statement, ir.Let | ir.Load) and statement.result in inlined
        read_at = last_read[statement.result] if moved else position  # type: ignore[union-attr]
        for inner in ir.walk([statement]):
            for operand in ir.operands(inner):
                last_read[operand] = max(last_read.get(operand, 0), read_at)
                if inner is not statement or isinstance(inner, ir.For):
                    nested.add(operand)
