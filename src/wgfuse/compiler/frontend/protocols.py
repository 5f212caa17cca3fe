"""Special methods: how a class of the user's, or a surrogate, joins in Python's syntax."""

from __future__ import annotations

from types import FunctionType

from wgfuse.compiler.frontend import calls, objects
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import (
    Compound,
    Record,
    class_of,
    is_scalar,
)


def special(cx: Context, value: object, name: str) -> FunctionType | None:
    """The special method, if the class of `value` has it in Python that can be compiled."""
    builtin = isinstance(value, Compound) and not isinstance(value, Record)
    if builtin or is_scalar(value) or class_of(value) in (list, dict, tuple, str, type(None)):
        return None
    cls = class_of(value)
    if not isinstance(getattr(cls, name, None), FunctionType):
        return None
    found = objects.from_class(cx, cls, name)
    if not isinstance(found, FunctionType) or calls.is_foreign(found) or objects.generated(found):
        return None
    return found


def attempt(cx: Context, value: object, name: str, *args: object) -> object:
    """What a special method gives, or `NotImplemented` if there is none."""
    function = special(cx, value, name)
    return calls.call(cx, function, [value, *args], {}) if function else NotImplemented


def method(cx: Context, receiver: object, name: str, *args: object) -> object:
    """Calls one of the library's methods of the receiver's class."""
    return calls.call(cx, cx.library.methods[class_of(receiver), name], [receiver, *args], {})
