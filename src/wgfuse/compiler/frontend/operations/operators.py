"""What Python's operators and truth tests mean, for each kind of operand."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from types import UnionType
from typing import Any

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import BOOL, DType
from wgfuse.compiler.frontend.flow import choices
from wgfuse.compiler.frontend.memory import arrays, layouts, stored
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, powers, scalars
from wgfuse.compiler.frontend.operations import coercion, comparisons, folds, iteration, lists
from wgfuse.compiler.frontend.state import protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Choice,
    Record,
    Ref,
    Scalar,
    class_of,
    is_list,
    is_listlike,
    is_numpy,
    is_scalar,
    same,
    type_of,
)
from wgfuse.compiler.frontend.wording import describe

Function = Callable[..., Scalar]  # Of the context, and then of numbers.


def named(function: Function, op: str) -> Function:
    return lambda cx, *values: function(cx, op, *values)


SCALAR: dict[type[ast.AST], tuple[str, Function]] = {
    ast.Add: ("+", named(arithmetic.binary, "add")),
    ast.Sub: ("-", named(arithmetic.binary, "sub")),
    ast.Mult: ("*", named(arithmetic.binary, "mul")),
    ast.Div: ("/", arithmetic.divide),
    ast.FloorDiv: ("//", named(arithmetic.binary, "floordiv")),
    ast.Mod: ("%", named(arithmetic.binary, "mod")),
    ast.Pow: ("**", powers.power),
    ast.BitAnd: ("&", named(arithmetic.bitwise, "and")),
    ast.BitOr: ("|", named(arithmetic.bitwise, "or")),
    ast.BitXor: ("^", named(arithmetic.bitwise, "xor")),
    ast.LShift: ("<<", named(arithmetic.shift, "shl")),
    ast.RShift: (">>", named(arithmetic.shift, "shr")),
    ast.Lt: ("<", named(inequalities.compare, "lt")),
    ast.LtE: ("<=", named(inequalities.compare, "le")),
    ast.Gt: (">", named(inequalities.compare, "gt")),
    ast.GtE: (">=", named(inequalities.compare, "ge")),
    ast.Eq: ("==", named(inequalities.compare, "eq")),
    ast.NotEq: ("!=", named(inequalities.compare, "ne")),
    ast.USub: ("-", arithmetic.negative),
    ast.UAdd: ("+", arithmetic.positive),
    ast.Invert: ("~", arithmetic.invert),
}


def _is_array(value: object) -> bool:
    return isinstance(value, Array) and not value.listed


def _is_mask(value: object) -> bool:
    return isinstance(value, Array) and value.storage.type is BOOL


def _is_one_of_many_strings(value: object) -> bool:
    """Whether it is a choice among so many strings that `==` should compare tags, not options."""
    options = value.options if isinstance(value, Choice) else ()
    return len(options) > stored.SHORT and set(map(type, options)) == {str}


def apply(cx: Context, op: ast.AST, *values: object) -> object:
    """A unary or binary operator, or one comparison."""
    if isinstance(op, ast.Eq | ast.NotEq) and all(map(_is_one_of_many_strings, values)):
        a, b = values
        assert isinstance(a, Choice)
        equal = inequalities.holds(cx, "eq", a.tag, layouts.tag_for(cx, b, a.atoms))
        return equal if isinstance(op, ast.Eq) else scalars.negate(cx, equal)
    if any(isinstance(value, Choice) for value in values):
        return choices.over(cx, functools.partial(apply, cx, op), *values)
    if isinstance(op, ast.Is | ast.In | ast.IsNot | ast.NotIn):
        test = comparisons.identical if isinstance(op, ast.Is | ast.IsNot) else comparisons.contains
        holds = test(cx, *values)
        return holds if isinstance(op, ast.Is | ast.In) else scalars.negate(cx, holds)
    symbol, function = SCALAR.get(type(op), ("@", None))
    if function and all(map(is_scalar, values)):
        return function(cx, *values)
    if (overloaded := _overloaded(cx, op, *values)) is not NotImplemented:
        return overloaded
    unset = any(value is None for value in values)
    by_numpy = any(map(_is_array, values)) or (
        any(map(is_numpy, values)) and any(map(is_listlike, values)) and symbol != "*"
    )
    if by_numpy and not unset:
        if symbol == "**" and _is_mask(values[0]) and same(values[1], 2):
            return arrays.copy(cx, coercion.as_array(cx, values[0]), DType.INT8)
        return (
            coercion.elementwise(cx, function, *values) if function else folds.matmul(cx, *values)
        )
    if isinstance(op, ast.Eq | ast.NotEq) and not by_numpy:
        equal = comparisons.equal(cx, *values)
        return equal if isinstance(op, ast.Eq) else scalars.negate(cx, equal)
    if unset:
        protocols.not_set(cx, f"`{symbol}`")
    if isinstance(op, ast.cmpop):
        found = comparisons.ordered(cx, op, *values)
    else:
        found = _on_containers(cx, op, *values) if len(values) == 2 else None
    if found is None:
        listed = any(
            is_listlike(x) or getattr(class_of(x), "original", "") == "tuple" for x in values
        )
        cx.refuse(
            f"`{symbol}` is not supported for {' and '.join(map(describe, values))}.",
            "For arithmetic on each item, convert it with `np.array(...)`."
            if listed
            else "Apply it to the numbers inside.",
        )
    return found


def _overloaded(cx: Context, op: ast.AST, *values: object) -> object:
    name, reflected = protocols.METHODS[type(op)]
    first, *others = values
    attempts = [(first, name, others)]
    if others:
        second = others[0]
        # NumPy would take the object apart, or apply the operator to each of its own elements.
        sized = hasattr(class_of(second), "__len__")
        if isinstance(second, Record) or not (_is_array(first) or (is_numpy(first) and sized)):
            ahead = class_of(second) is not class_of(first) and issubclass(
                class_of(second), class_of(first)
            )
            attempts.insert(0 if ahead else 1, (second, reflected, [first]))
    for receiver, method, args in attempts:
        result = protocols.attempt(cx, receiver, f"__{method}__", *args)
        if result is not NotImplemented:
            return result
    if isinstance(op, ast.NotEq) and any(protocols.special(cx, x, "__eq__") for x in values):
        return scalars.negate(cx, comparisons.truth(cx, apply(cx, ast.Eq(), *values)))
    return NotImplemented


def _on_containers(cx: Context, op: ast.AST, a: Any, b: Any) -> Any:
    if isinstance(op, ast.BitOr) and all(isinstance(x, type | UnionType) for x in (a, b)):
        return a | b
    if isinstance(op, ast.BitOr) and class_of(a) is class_of(b) is dict:
        return cx.new(dict, {**cx.contents(a), **cx.contents(b)})
    if isinstance(op, ast.Mult):
        a, b = (a, b) if is_listlike(a) else (b, a)
        if not is_listlike(a) or not is_scalar(b) or type_of(b).floating:
            return None
        items = lists.repeated(cx, a, scalars.integer(cx, b, "A number of repeats"))
    elif not isinstance(op, ast.Add):
        return None
    elif isinstance(a, str) and isinstance(b, str):
        return cx.text(a + b)
    elif is_listlike(a) and is_listlike(b) and isinstance(a, tuple) == isinstance(b, tuple):
        items = lists.joined(cx, a, b)
    else:
        return None
    return items if isinstance(a, tuple) else lists.new(cx, items)


def in_place(cx: Context, op: ast.operator, target: object, value: object) -> object:
    """`target op= value`, which changes an array or a list and rebinds anything else."""
    if isinstance(target, Choice):
        return choices.over(cx, lambda option: in_place(cx, op, option, value), target)
    own = protocols.attempt(cx, target, f"__i{protocols.METHODS[type(op)][0]}__", value)
    if own is not NotImplemented:
        return own
    if is_list(target) and isinstance(op, ast.Add) and not (_is_array(value) or is_scalar(value)):
        lists.extend(cx, target, lists.held(cx, iteration.to_list(cx, value)))
        return target
    result = apply(cx, op, target, value)
    if isinstance(target, Record):  # One that holds arrays changes them.
        changed = protocols.attempt(cx, target, "overwrite", result)
        return result if changed is NotImplemented else changed
    if isinstance(target, Ref) and target.cls in (list, dict) and isinstance(result, Ref):
        cx.replace(target, cx.held(result))
        return target
    if not isinstance(target, Array):
        return result
    if target.listed:
        cx.refuse("A row of a long list of lists cannot change its length.", "Make a new list.")
    held = target.storage.type
    if isinstance(result, Array) and not dtypes.can_store(result.storage.type, held):
        cx.refuse(
            f"This array holds {held.value}, and NumPy would refuse to store "
            f"{result.storage.type.value} results in it.",
            "Create it with `dtype=float`, or from numbers with a decimal point.",
        )
    coercion.assign(cx, target, result)
    return target
