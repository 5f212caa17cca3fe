"""Where the threads that run in step on a GPU may part. Exits must have been lowered.

Unlike `varying`, this ignores the threads that have left a loop or skipped a branch: a counter is
the same in all that are still counting. It only guides choices of speed.
"""

from __future__ import annotations

from collections.abc import Iterator

from wgfuse.compiler.ir import nodes as ir

Around = tuple[ir.Statement, ...]


def divergent(kernel: ir.Kernel) -> set[object]:
    """The values that may differ, the branches on them, and the loops that end unevenly."""
    statements = list(_placed(kernel.body, (), ()))
    found: set[object] = {kernel.thread}
    stored_within: dict[ir.Memory, set[ir.Statement]] = {}
    for statement, _, parting in statements:
        if isinstance(statement, ir.Store):
            stored_within.setdefault(statement.memory, set()).update(parting)
    known = 0
    while known < len(found):
        known = len(found)
        for statement, around, _ in statements:
            differs = not found.isdisjoint(ir.operands(statement))
            match statement:
                case ir.Let(result) if differs:
                    found.add(result)
                case ir.Load(result, memory):
                    rejoined = stored_within.get(memory, set()).difference(around)
                    if differs or memory in found or not found.isdisjoint(rejoined):
                        found.add(result)
                case ir.Store(memory) if differs:
                    found.add(memory)
                case ir.If() | ir.For() if differs:
                    found.add(statement)
                case ir.Break():
                    at = max(i for i, each in enumerate(around) if not isinstance(each, ir.If))
                    if not found.isdisjoint(around[at:]):
                        found.add(around[at])
    return found


def _placed(
    block: list[ir.Statement], around: Around, parting: Around
) -> Iterator[tuple[ir.Statement, Around, Around]]:
    """With all that is around each statement, and those after which threads may meet again."""
    for statement in block:
        yield statement, around, parting
        meet = not isinstance(statement, ir.If) or not any(map(ir.diverts, ir.blocks(statement)))
        for inner in ir.blocks(statement):
            yield from _placed(inner, (*around, statement), parting + (statement,) * meet)
