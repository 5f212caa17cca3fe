"""What Python's operators and truth tests mean, for each kind of operand."""

from __future__ import annotations

import ast
from collections.abc import Callable
from enum import Enum
from types import FunctionType, ModuleType

import numpy as np

from wgfuse.compiler.frontend import arrays, indexing, iteration, scalars
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Number,
    Range,
    Ref,
    Scalar,
    class_of,
    describe,
    is_scalar,
    is_sequence,
)
from wgfuse.compiler.ir import nodes as ir

Function = Callable[..., Scalar]  # Of the context, and then of numbers.


def named(function: Function, op: str) -> Function:
    return lambda cx, *values: function(cx, op, *values)


SCALAR: dict[type[ast.AST], tuple[str, Function]] = {
    ast.Add: ("+", named(scalars.arithmetic, "add")),
    ast.Sub: ("-", named(scalars.arithmetic, "sub")),
    ast.Mult: ("*", named(scalars.arithmetic, "mul")),
    ast.Div: ("/", scalars.divide),
    ast.FloorDiv: ("//", named(scalars.arithmetic, "floordiv")),
    ast.Mod: ("%", named(scalars.arithmetic, "mod")),
    ast.Pow: ("**", scalars.power),
    ast.BitAnd: ("&", named(scalars.bitwise, "and")),
    ast.BitOr: ("|", named(scalars.bitwise, "or")),
    ast.BitXor: ("^", named(scalars.bitwise, "xor")),
    ast.LShift: ("<<", named(scalars.shift, "shl")),
    ast.RShift: (">>", named(scalars.shift, "shr")),
    ast.Lt: ("<", named(scalars.compare, "lt")),
    ast.LtE: ("<=", named(scalars.compare, "le")),
    ast.Gt: (">", named(scalars.compare, "gt")),
    ast.GtE: (">=", named(scalars.compare, "ge")),
    ast.Eq: ("==", named(scalars.compare, "eq")),
    ast.NotEq: ("!=", named(scalars.compare, "ne")),
    ast.USub: ("-", scalars.negative),
    ast.UAdd: ("+", scalars.positive),
    ast.Invert: ("~", scalars.invert),
}

_PLAIN = (str, type(None), Enum, type, np.dtype, FunctionType, ModuleType)


def _is_array(value: object) -> bool:
    return isinstance(value, Array) and not value.listed


def apply(cx: Context, op: ast.AST, *values: object) -> object:
    """A unary or binary operator, or one comparison."""
    if isinstance(op, ast.Is | ast.In | ast.IsNot | ast.NotIn):
        found = (_identical if isinstance(op, ast.Is | ast.IsNot) else _contains)(cx, *values)
        return found if isinstance(op, ast.Is | ast.In) else scalars.negate(cx, found)
    symbol, function = SCALAR.get(type(op), ("@", None))
    if function and all(map(is_scalar, values)):
        return function(cx, *values)
    if any(map(_is_array, values)):
        return arrays.elementwise(cx, function, *values) if function else arrays.matmul(cx, *values)
    if isinstance(op, ast.Eq | ast.NotEq):
        equal = _equal(cx, *values)
        return equal if isinstance(op, ast.Eq) else scalars.negate(cx, equal)
    if isinstance(op, ast.Add | ast.Mult) and (joined := _sequence(cx, op, *values)) is not None:
        return joined
    listed = any(class_of(value) in (list, tuple) for value in values)
    cx.refuse(
        f"`{symbol}` is not supported for {' and '.join(map(describe, values))}.",
        "For arithmetic on each item, convert it with `np.array(...)`." if listed else "",
    )


def _sequence(cx: Context, op: ast.AST, a: object, b: object) -> object:
    if isinstance(op, ast.Mult):
        a, b = (a, b) if is_sequence(a) else (b, a)
        if not is_sequence(a) or class_of(b) not in (int, bool, np.int64):
            return None
        items, times = indexing.items_of(cx, a), scalars.constant(cx, b, "A number of repeats")
        iteration.unrollable(cx, len(items) * times)
        items *= times
    elif isinstance(a, str) and isinstance(b, str):
        return a + b
    elif is_sequence(a) and is_sequence(b) and isinstance(a, Ref) == isinstance(b, Ref):
        items = indexing.items_of(cx, a) + indexing.items_of(cx, b)
    else:
        return None
    return indexing.new_list(cx, items) if isinstance(a, Ref) else items


def in_place(cx: Context, op: ast.operator, target: object, value: object) -> object:
    """`target op= value`, which changes an array or a list and rebinds anything else."""
    by_numpy = _is_array(value) or (is_scalar(value) and isinstance(op, ast.Add))
    if isinstance(target, Ref) and target.cls is list and not by_numpy:
        if isinstance(op, ast.Add):
            value = indexing.new_list(cx, iteration.collect(cx, value))
        result = apply(cx, op, target, value)
        if not isinstance(result, Ref):
            return result
        cx.replace(target, cx.contents(result))
        return target
    result = apply(cx, op, target, value)
    if not isinstance(target, Array) or target.listed:
        return result
    type = target.storage.type
    if isinstance(result, Array) and result.storage.type is not type and type is not ir.F32:
        cx.refuse(
            f"This array holds {np.dtype(ir.DTYPES[type])}, and NumPy would refuse to store "
            f"{np.dtype(ir.DTYPES[result.storage.type])} results in it.",
            "Create it with `dtype=float`, or from numbers with a decimal point.",
        )
    arrays.assign(cx, target, result)
    return target


def truth(cx: Context, value: object) -> bool | Number:
    if is_scalar(value):
        return scalars.truth(cx, value)
    if isinstance(value, Array) and not value.listed:
        if any(size != 1 for size in value.shape):
            cx.refuse(
                f"The truth value of {describe(value)} is ambiguous.", "Use `.any()` or `.all()`."
            )
        return scalars.truth(cx, arrays.load(cx, value, [0] * len(value.shape)))
    if isinstance(value, Array | Range):
        return scalars.truth(cx, iteration.items(cx, value).length)
    if isinstance(value, Ref) and value.cls in (list, dict):
        return bool(cx.contents(value))
    if isinstance(value, (tuple, *_PLAIN)):
        return bool(value)
    if hasattr(class_of(value), "__bool__") or hasattr(class_of(value), "__len__"):
        cx.refuse(f"The truth value of {describe(value)} is not supported.")
    return True


def _identical(cx: Context, a: object, b: object) -> bool:
    if a is None or b is None:
        return a is b
    if isinstance(a, Ref) and isinstance(b, Ref) and b not in cx.state.aliasing.of(a):
        if a is b or a.shared is None or b.shared is None:
            return a is b
    elif all(isinstance(value, (bool, *_PLAIN)) for value in (a, b)):
        return a is b
    cx.refuse(
        f"`is` cannot be decided for {describe(a)} and {describe(b)}.",
        "Compare values with `==`. `is None` always works.",
    )


def _equal(cx: Context, a: object, b: object) -> bool | Number:
    if is_scalar(a) and is_scalar(b):
        return scalars.truth(cx, scalars.compare(cx, "eq", a, b))
    if is_sequence(a) and is_sequence(b):
        left, right = indexing.items_of(cx, a), indexing.items_of(cx, b)
        if isinstance(a, Ref) != isinstance(b, Ref) or len(left) != len(right):
            return False
        pairs = zip(left, right, strict=True)
        return scalars.negate(cx, _any(cx, [scalars.negate(cx, _same_item(cx, *p)) for p in pairs]))
    if isinstance(a, _PLAIN) and isinstance(b, _PLAIN):
        return bool(a == b)
    for one, other in (a, b), (b, a):
        if (one is None or isinstance(one, str)) and (is_scalar(other) or is_sequence(other)):
            return False
    cx.refuse(f"`==` is not supported for {describe(a)} and {describe(b)}.")


def _same_item(cx: Context, a: object, b: object) -> bool | Number:
    """Inside a container, even a NaN equals itself."""
    return a is b or _equal(cx, a, b)


def _any(cx: Context, conditions: list[bool | Number]) -> bool | Number:
    if any(condition is True for condition in conditions):
        return True
    found: bool | Number = False
    for condition in conditions:
        found = scalars.either(cx, found, condition)
    return found


def _contains(cx: Context, item: object, container: object) -> bool | Number:
    if isinstance(container, Ref) and container.cls is dict:
        return indexing.dict_key(cx, item) in cx.contents(container)
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    if not is_sequence(container):
        cx.refuse(f"`in` is not supported for {describe(container)}.", "Use comparisons.")
    return _any(cx, [_same_item(cx, item, each) for each in indexing.items_of(cx, container)])
