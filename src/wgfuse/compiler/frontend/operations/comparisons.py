"""`is`, `in`, equality and order, for all that is not a number or an array."""

from __future__ import annotations

import ast
import dataclasses
import functools
import operator
from collections.abc import Sequence
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import BOOL
from wgfuse.compiler.frontend.flow import choices, control
from wgfuse.compiler.frontend.memory import arrays, tables
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.operations import iteration, lists, objects
from wgfuse.compiler.frontend.state import protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Choice,
    Closure,
    Compound,
    DictView,
    Number,
    Range,
    Ref,
    Stored,
    class_of,
    is_listlike,
    is_numpy,
    is_scalar,
    is_sequence,
    is_widened,
    type_of,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.core.errors import Unsupported

PLAIN = (str, type(None), Enum, type, np.dtype, FunctionType, BuiltinFunctionType, ModuleType)
_SINGLE = (bool, *PLAIN, type(NotImplemented), type(...), np.ufunc)

_TWO_NANS = (
    "this compares two NaNs as items of a list or a tuple, where Python finds them equal only if "
    "they are one object. Test for NaN with `math.isnan` first"
)

Truth = bool | Number


def truth(cx: Context, value: object) -> bool | Number:
    if is_scalar(value):
        return scalars.truth(cx, value)
    if isinstance(value, Choice):
        return truth(cx, choices.over(cx, functools.partial(truth, cx), value))
    for name in "__bool__", "__len__":
        if (found := protocols.attempt(cx, value, name)) is not NotImplemented:
            return truth(cx, found)
    if isinstance(value, Array) and not value.listed:
        if any(size != 1 for size in value.shape):
            cx.refuse(
                f"The truth value of {describe(value)} is ambiguous.", "Use `.any()` or `.all()`."
            )
        return scalars.truth(cx, arrays.load(cx, value, [0] * len(value.shape)))
    if isinstance(value, Array | Range | DictView):
        return scalars.truth(cx, iteration.items(cx, value).length)
    if isinstance(value, Ref) and value.cls in (list, dict):
        held = cx.held(value)
        return scalars.truth(cx, lists.count(cx, held)) if isinstance(held, Stored) else bool(held)
    if isinstance(value, (tuple, frozenset, *PLAIN)):
        return bool(value)
    if hasattr(class_of(value), "__bool__") or hasattr(class_of(value), "__len__"):
        cx.refuse(f"The truth value of {describe(value)} is not supported.", "Use a comparison.")
    return True


def identical(cx: Context, a: object, b: object) -> Truth:
    if a is None or b is None:
        return a is b
    if a is not b and any(tables.is_copy(cx, each) for each in (a, b)):
        serials = [tables.serial_of(cx, each) for each in (a, b)]
        if serials[0] is not None and serials[1] is not None:
            return inequalities.holds(cx, "eq", serials[0], serials[1])
    elif isinstance(a, Ref) and isinstance(b, Ref) and b not in cx.state.aliasing.of(a):
        if a is b or a.shared is None or b.shared is None:
            return a is b
    elif isinstance(a, _SINGLE) and isinstance(b, _SINGLE):
        return a is b
    for one, other in (a, b), (b, a):
        if type(one) is object:  # A sentinel.
            return one is other
        if isinstance(one, _SINGLE) and isinstance(other, Ref | Compound | tuple):
            return False
        if isinstance(one, bool) and isinstance(other, Number) and not is_widened(other):
            if type_of(other) is not BOOL or is_numpy(other):
                return False
            if is_numpy(other) is False:
                return other if one else scalars.negate(cx, other)
    (cx.refuse_alias if isinstance(a, Ref) and isinstance(b, Ref) else cx.refuse)(
        f"`is` cannot be decided for {describe(a)} and {describe(b)}.",
        "Compare values with `==`. `is None` always works.",
    )


def _compared(cx: Context, value: object, option: str) -> tuple[object, ...] | None:
    """The fields by which a dataclass is compared, if it has this option."""
    cls = class_of(value)
    if not getattr(getattr(cls, "__dataclass_params__", None), option, False):
        return None
    names = [field.name for field in dataclasses.fields(cls) if field.compare]
    return tuple(objects.get_attribute(cx, value, name) for name in names)


def _holds(cx: Context, op: ast.AST, a: object, b: object) -> Truth:
    return truth(cx, cx.apply(op, a, b))


def equal(cx: Context, a: object, b: object) -> Truth:
    if is_listlike(a) and is_listlike(b):
        if isinstance(a, tuple) != isinstance(b, tuple):
            return False
        if any(isinstance(x, Array) or isinstance(lists.held(cx, x), Stored) for x in (a, b)):
            return truth(cx, cx.call(_equal_lists, [a, b], {}))
        left, right = lists.written_out(cx, a), lists.written_out(cx, b)
        pairs = zip(left, right, strict=False)
        differences = [scalars.negate(cx, _same_item(cx, *pair)) for pair in pairs]
        return scalars.negate(cx, _any(cx, [len(left) != len(right), *differences]))
    if isinstance(a, PLAIN) and isinstance(b, PLAIN):
        return bool(a == b)
    if class_of(a) is class_of(b) and (fields := _compared(cx, a, "eq")) is not None:
        return equal(cx, fields, _compared(cx, b, "eq"))
    for one, other in (a, b), (b, a):
        structure = isinstance(other, Ref | Closure | tuple) or is_scalar(other)
        if one is None or (isinstance(one, str | Enum) and structure):
            return False
    if isinstance(a, Ref) and isinstance(b, Ref) and not any(map(_has_equality, (a, b))):
        return identical(cx, a, b)
    cx.refuse(
        f"`==` is not supported for {describe(a)} and {describe(b)}.",
        "Compare the numbers inside them.",
    )


def _has_equality(value: Ref) -> bool:
    return any("__eq__" in vars(base) for base in value.cls.__mro__[:-1])


def _equal_lists(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(is_item(a[i], b[i]) for i in range(len(a)))


def is_item(item: Any, wanted: Any) -> bool:
    """How containers compare their items, for code in the subset."""
    return (item,) == (wanted,)


def _first_difference(a: Any, b: Any, compare: Any) -> Any:
    for i in range(min(len(a), len(b))):
        if not is_item(a[i], b[i]):
            return compare(a[i], b[i])
    return compare(len(a), len(b))


def _same_item(cx: Context, a: object, b: object) -> Truth:
    """Inside a container, even a NaN equals itself. A kernel cannot tell two NaNs apart."""
    if a is b:
        return True
    if is_scalar(a) and is_scalar(b) and type_of(a).floating and type_of(b).floating:
        nans = [inequalities.is_nan(cx, a), inequalities.is_nan(cx, b)]
        if all(each is not False for each in nans):
            scalars.require(cx, scalars.negate(cx, scalars.both(cx, *nans)), Unsupported, _TWO_NANS)
    return _holds(cx, ast.Eq(), a, b)


def _any(cx: Context, conditions: Sequence[Truth]) -> Truth:
    if any(condition is True for condition in conditions):
        return True
    found: Truth = False
    for condition in conditions:
        found = scalars.either(cx, found, condition)
    return found


def ordered(cx: Context, op: ast.cmpop, a: object, b: object) -> Any:
    """`<` and its kin. None if they mean nothing for these."""
    if isinstance(a, str) and isinstance(b, str):
        return cx.apply(op, (a > b) - (a < b), 0)
    if class_of(a) is class_of(b) and (fields := _compared(cx, a, "order")) is not None:
        a, b = fields, _compared(cx, b, "order")
    if not (is_listlike(a) and is_listlike(b)) or isinstance(a, tuple) != isinstance(b, tuple):
        return None
    if any(isinstance(x, Array) or isinstance(lists.held(cx, x), Stored) for x in (a, b)):
        compare = getattr(operator, protocols.METHODS[type(op)][0])
        return cx.call(_first_difference, [a, b, compare], {})
    left, right = lists.written_out(cx, a), lists.written_out(cx, b)

    def from_item(i: int) -> object:
        if i == min(len(left), len(right)):
            return cx.apply(op, len(left), len(right))
        tied = _same_item(cx, left[i], right[i])
        decide = partial(_holds, cx, op, left[i], right[i])
        return control.branch(cx, tied, partial(from_item, i + 1), decide)

    return from_item(0)


def unordered(cx: Context, a: object, b: object) -> Truth:
    """Whether a NaN decides how these compare, so that neither comes first."""
    if is_scalar(a) and is_scalar(b):
        return scalars.either(cx, inequalities.is_nan(cx, a), inequalities.is_nan(cx, b))
    if class_of(a) is class_of(b) and (fields := _compared(cx, a, "order")) is not None:
        a, b = fields, _compared(cx, b, "order")
    if not (is_listlike(a) and is_listlike(b)):
        return False
    if any(isinstance(x, Array) or isinstance(lists.held(cx, x), Stored) for x in (a, b)):
        return truth(cx, cx.call(_first_difference, [a, b, _neither], {}))
    found: Truth = False
    for pair in [*zip(lists.written_out(cx, a), lists.written_out(cx, b), strict=False)][::-1]:
        if found is not False:
            found = scalars.both(cx, found, _same_item(cx, *pair))
        found = scalars.either(cx, found, unordered(cx, *pair))
    return found


def _neither(a: Any, b: Any) -> bool:
    return not (a <= b or b <= a)


def contains(cx: Context, item: object, container: object) -> Truth:
    if container is None:
        protocols.not_set(cx, "`in`")
    if isinstance(container, DictView) and container.part == "keys":
        container = container.source
    if isinstance(container, Ref) and container.cls is dict:
        container = tuple(cx.contents(container))
    if isinstance(container, frozenset):
        container = tuple(container)
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    if (found := protocols.attempt(cx, container, "__contains__", item)) is not NotImplemented:
        return truth(cx, found)
    items = lists.held(cx, container) if is_sequence(container) else None
    if isinstance(items, tuple) and (scalars.known(item) or not tables.are_many_numbers(cx, items)):
        return _any(cx, [_same_item(cx, item, each) for each in items])
    search = _in_array if isinstance(container, Array) and not container.listed else _in_items
    return truth(cx, cx.call(search, [item, container], {}))


def _in_array(item: Any, array: Any) -> bool:
    return bool(np.any(array == item))


def _in_items(item: Any, items: Any) -> bool:
    return any(is_item(each, item) for each in items)
