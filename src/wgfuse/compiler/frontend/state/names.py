"""Variables: where a name lives, and reading and writing it."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from wgfuse.compiler.frontend.live.host import MISSING, may_change
from wgfuse.compiler.frontend.source import local_names
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Conflict, Number, Scope, Specialisations, unbound
from wgfuse.compiler.ir import nodes as ir


def _owner(cx: Context, name: str) -> Scope | None:
    scope: Scope | None = cx.frames[-1].scope
    while scope and name not in local_names(scope.node):
        scope = scope.parent
    return scope


def usable(cx: Context, value: object, subject: str) -> object:
    """`value`, unless the paths that led here disagreed about it."""
    if isinstance(value, Conflict):
        cx.refuse(f"{subject} {value.problem}.", *value.advice)
    return value


def read(cx: Context, name: str) -> object:
    if scope := _owner(cx, name):
        value = cx.contents(scope).get(name, MISSING)
        if value is MISSING:  # The first pass of a loop may be the one that assigns it.
            value = unbound(_next_peel(cx))
    else:
        value = cx.host.adopt(_outside(cx, cx.frames[-1].scope.host, name))
    return usable(cx, value, f"`{name}`")


def _outside(cx: Context, function: FunctionType, name: str) -> object:
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        value = from_closure(cx, function, name)
    elif may_change(function):
        read = functools.partial(_global, name)
        value = cx.host.watch(function, ("global", name), read, function.__globals__)
    else:
        value = _global(name, function)
    if value is MISSING:
        cx.give_up(
            f"The name `{name}` is not defined.", "Define it, or import it, before the call."
        )
    return value


def _global(name: str, function: Any) -> object:
    value = function.__globals__.get(name, MISSING)
    return function.__builtins__.get(name, MISSING) if value is MISSING else value


def from_closure(cx: Context, function: FunctionType, name: str, label: str = "") -> object:
    read = functools.partial(_in_cell, function.__code__.co_freevars.index(name))
    return cx.host.watch(function, ("cell", label or name), read)


def _in_cell(index: int, function: Any) -> object:
    try:
        return function.__closure__[index].cell_contents
    except ValueError:
        return MISSING


def write(cx: Context, name: str, value: object) -> None:
    scope = _owner(cx, name)
    if scope is None:
        cx.refuse(
            f"`{name}` lives outside the fused function, and rows run at the same time.",
            "Return the value in place of assigning it.",
        )
    label(cx, value, name)
    cx.state.heap[scope] = {**cx.contents(scope), name: value}


def label(cx: Context, value: object, name: str) -> None:
    """Lets the first name that a value gets appear in the generated source."""
    if cx.frames[-1].internal:
        if isinstance(value, Number) and isinstance(value.operand, ir.Value):
            value.operand.hint = value.operand.hint or name
    elif isinstance(value, Number) and isinstance(value.operand, ir.Value):
        value.operand.name = value.operand.name or name
    elif isinstance(value, Array):
        cx.view_names.setdefault(value, name)
        if isinstance(memory := value.storage.memory, ir.Local):
            memory.name = memory.name or name


def _next_peel(cx: Context) -> Specialisations:
    """The decision to peel the loop, not yet peeled, that the latest condition depends on."""
    for specialisations in filter(None, reversed(cx.conditions)):
        untried = specialisations - cx.decisions
        if peels := frozenset(x for x in untried if isinstance(x, tuple) and x[0] == "peel"):
            return peels
    return None


def capture(cx: Context) -> Scope:
    """The present scope, which is then kept after its call has ended."""
    scope: Scope | None = cx.frames[-1].scope
    while scope:
        scope.captured = True
        scope = scope.parent
    return cx.frames[-1].scope
