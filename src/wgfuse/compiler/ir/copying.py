"""Copies of code, for the passes that put it in more than one place."""

from __future__ import annotations

import dataclasses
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
        match statement:
            case ir.Let(defined) | ir.Load(defined) | ir.For(defined):
                new[defined] = dataclasses.replace(defined)
            case ir.Block(_, label):
                new[label] = ir.Label()
        fields = (getattr(statement, each.name) for each in dataclasses.fields(statement))
        copies.append(type(statement)(*map(field, fields)))
    return copies
