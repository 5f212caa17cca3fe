"""Carries a costly value from one pass of a loop to the next, where it would be computed again.

A rollout typically takes `cos(angle)` for the reward at the end of a step, and the very same
cosine for the observation at the start of the next. The other costly values that a pass starts
with then move to the end of the last one too, so that a GPU can work on them all at once.
"""

from __future__ import annotations

from collections import Counter

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import COSTLY, append
from wgfuse.compiler.passes.common.algebra import COMMUTATIVE


def carry_values(kernel: ir.Kernel) -> None:
    def change(statement: ir.Statement) -> list[ir.Statement]:
        before = _carry(statement) if isinstance(statement, ir.For | ir.Loop) else []
        return [*before, statement]

    ir.rewrite(kernel.body, change)


def _carry(loop: ir.For | ir.Loop) -> list[ir.Statement]:
    """Rewrites a loop, and returns what must run before it."""
    following = _next_values(loop)
    definitions = {s.result: s for s in loop.body if isinstance(s, ir.Let | ir.Load)}
    before: list[ir.Statement] = []
    first: dict[ir.Operand, ir.Operand] = {}

    def on_entry(operand: ir.Operand) -> ir.Operand:
        """Computes, ahead of the loop, what `operand` is in the first pass."""
        if isinstance(operand, ir.Value) and operand in definitions and operand not in first:
            source, copy = definitions[operand], ir.Value(operand.type)
            if isinstance(source, ir.Load):
                before.append(ir.Load(copy, source.memory))
            else:
                args = tuple(map(on_entry, source.args))
                before.append(ir.Let(copy, source.op, args))
            first[operand] = copy
        return first.get(operand, operand)

    def in_next_pass(operand: ir.Operand) -> ir.Operand | None:
        return following.get(operand, operand)

    costly = [s for s in loop.body if isinstance(s, ir.Let) and s.op in COSTLY]
    if any(in_next_pass(each.result) for each in costly):
        for each in costly:
            args = tuple(filter(None, map(in_next_pass, each.args)))
            changes = len(args) == len(each.args) and args != each.args
            if changes and not in_next_pass(each.result) and each.result not in following.values():
                following[each.result] = append(loop.body, each.op, *args)
    for each in costly:
        if (successor := in_next_pass(value := each.result)) and successor is not value:
            variable = ir.Local(value.type, None, value.name or value.hint)
            before.append(ir.Store(variable, ir.ZERO, on_entry(value)))
            loop.body[loop.body.index(each)] = ir.Load(value, variable)
            loop.body.append(ir.Store(variable, ir.ZERO, successor))
    return before


def _next_values(loop: ir.For | ir.Loop) -> dict[ir.Operand, ir.Operand | None]:
    """For each value of the body, one of this pass that equals it in the next, if there is one."""
    stores = Counter(s.memory for s in ir.walk(loop.body) if isinstance(s, ir.Store))
    final = {s.memory: s.value for s in loop.body if isinstance(s, ir.Store)}
    computed = {(s.op, s.args): s.result for s in loop.body if isinstance(s, ir.Let)}
    following: dict[ir.Operand, ir.Operand | None] = {}
    if isinstance(loop, ir.For):
        following[loop.index] = None
    for statement in loop.body:
        match statement:
            case ir.Store(memory):
                final.pop(memory, None)  # From here on, a load no longer sees the last pass.
            case ir.Load(result, memory):
                variable = isinstance(memory, ir.Local) and memory.size is None
                following[result] = final.get(memory) if variable and stores[memory] == 1 else None
            case ir.Let(result, op, args):
                later = tuple(following.get(arg, arg) for arg in args)
                orders = [later, later[::-1]] if op in COMMUTATIVE else [later]
                matches = (computed.get((op, order)) for order in orders)  # type: ignore[arg-type]
                following[result] = next(filter(None, matches), None)
    return following
