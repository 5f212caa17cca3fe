"""Special methods: how a class of the user's, or a surrogate, joins in Python's syntax."""

from __future__ import annotations

import ast
from types import FunctionType, ModuleType
from typing import NoReturn

from wgfuse.compiler.frontend.live import introspection
from wgfuse.compiler.frontend.live.host import MISSING, may_change
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Compound, Record, class_of, is_scalar

# The special method of each operator, and the one that the right operand is asked for.
METHODS: dict[type[ast.AST], tuple[str, str]] = {
    **{
        op: (name, f"r{name}")
        for op, name in {
            ast.Add: "add",
            ast.Sub: "sub",
            ast.Mult: "mul",
            ast.Div: "truediv",
            ast.FloorDiv: "floordiv",
            ast.Mod: "mod",
            ast.Pow: "pow",
            ast.MatMult: "matmul",
            ast.BitAnd: "and",
            ast.BitOr: "or",
            ast.BitXor: "xor",
            ast.LShift: "lshift",
            ast.RShift: "rshift",
        }.items()
    },
    ast.Lt: ("lt", "gt"),
    ast.LtE: ("le", "ge"),
    ast.Gt: ("gt", "lt"),
    ast.GtE: ("ge", "le"),
    ast.Eq: ("eq", "eq"),
    ast.NotEq: ("ne", "ne"),
    ast.USub: ("neg", ""),
    ast.UAdd: ("pos", ""),
    ast.Invert: ("invert", ""),
}


def from_class(cx: Context, cls: type, name: str, after: type | None = None) -> object:
    start = cls.__mro__.index(after) + 1 if after else 0

    def read(live: type) -> object:
        for base in live.__mro__[start:]:
            if name in (space := vars(base)):
                return space[name]
        return MISSING

    if not may_change(cls):
        return read(cls)
    cx.host.watch_class(cls)
    return cx.host.watch(cls, ("member", name, start), read)


def live_attribute(cx: Context, owner: object, name: str, in_case: bool = False) -> object:
    """`in_case` says that the function may never use it."""
    # Which of NumPy's functions the library itself calls is no part of the user's problem.
    own = isinstance(owner, ModuleType) and bool(cx.frames) and cx.frames[-1].internal
    watch = cx.host.guard if own or in_case else cx.host.watch
    return watch(owner, ("attribute", name), lambda live: getattr(live, name, MISSING))


def special(cx: Context, value: object, name: str) -> FunctionType | None:
    """The special method, if the class of `value` has it in Python that can be compiled."""
    builtin = isinstance(value, Compound) and not isinstance(value, Record)
    if builtin or is_scalar(value) or class_of(value) in (list, dict, tuple, str, type(None)):
        return None
    cls = class_of(value)
    if not isinstance(getattr(cls, name, None), FunctionType):
        return None
    found = from_class(cx, cls, name)
    if (
        not isinstance(found, FunctionType)
        or introspection.is_foreign(found)
        or introspection.generated(found)
    ):
        return None
    return found


def attempt(cx: Context, value: object, name: str, *args: object) -> object:
    """What a special method gives, or `NotImplemented` if there is none."""
    function = special(cx, value, name)
    return cx.call(function, [value, *args], {}) if function else NotImplemented


def method(cx: Context, receiver: object, name: str, *args: object) -> object:
    """Calls one of the library's methods of the receiver's class."""
    return cx.call(cx.library.methods[class_of(receiver), name], [receiver, *args], {})


def not_set(cx: Context, use: str) -> NoReturn:
    """Raises in the kernel, not now: the path that gets here may be one that never runs."""
    cx.fault(TypeError, f"{use} needs a value, and got None")
