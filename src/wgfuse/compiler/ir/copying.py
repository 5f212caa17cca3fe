"""Copies of code, for the passes that put it in more than one place."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Any

from wgfuse.compiler.ir import nodes as ir


def copied(block: list[ir.Statement], new: dict[Any, Any]) -> list[ir.Statement]:
    """A copy with values and labels of its own. `new` has replacements, and gathers more."""

    def field(old: Any) -> Any:
        if isinstance(old, list):
            return copied(old, new)
        return tuple(map(field, old)) if isinstance(old, tuple) else new.get(old, old)

    copies: list[ir.Statement] = []
    for statement in block:
        if isinstance(statement, (ir.Let, ir.Load, ir.For)):
            old = statement.index if isinstance(statement, ir.For) else statement.result
            new[old] = ir.Value(old.type, old.name, old.hint)
        elif isinstance(statement, ir.Block):
            new[statement.label] = ir.Label()
        fields = (getattr(statement, name) for name in statement.__slots__)
        copies.append(type(statement)(*map(field, fields)))
    return copies


def draft_of(kernel: ir.Kernel) -> ir.Kernel:
    """A copy for a pass to change, when the original may turn out to be the better."""
    return dataclasses.replace(kernel, body=copied(kernel.body, {}))


def access_counts(block: list[ir.Statement]) -> Counter[ir.Memory]:
    return Counter(access.memory for access in ir.accesses(block))


def own_locals(loop: ir.For, counts: Counter[ir.Memory]) -> list[ir.Local]:
    """Those that each pass has afresh. `counts` are those of the whole kernel."""
    here = access_counts(loop.body)
    inside = (it for it in here if isinstance(it, ir.Local) and here[it] == counts[it])
    return [local for local in inside if local.born > loop.born]


def unrolled(loop: ir.For, counts: Counter[ir.Memory]) -> list[ir.Statement]:
    """The passes of a loop whose count is a constant, each with locals of its own."""
    assert isinstance(loop.count, ir.Const)
    code, own = list[ir.Statement](), own_locals(loop, counts)
    for number in range(loop.count.value):
        new: dict[Any, Any] = {local: dataclasses.replace(local) for local in own}
        code += copied(loop.body, new | {loop.index: ir.i32(number)})
    return code


def zipped(copies: list[list[ir.Statement]]) -> list[ir.Statement]:
    """The statements of all in turn, with one loop in place of each loop's copies."""
    out: list[ir.Statement] = []
    for statements in zip(*copies, strict=True):
        loops = [each for each in statements if isinstance(each, ir.For)]
        for other in loops[1:]:
            ir.substitute(other.body, {other.index: loops[0].index})
        if loops:
            loops[0].body = zipped([each.body for each in loops])
        out += loops[:1] or statements
    return out
