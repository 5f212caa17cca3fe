"""Identities that make one operation cheaper. On floats, only those that are exact."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from wgfuse.compiler.ir.nodes import (
    BOOL,
    F32,
    FALSE,
    LIMITS,
    TRUE,
    Const,
    Operand,
    Type,
    const,
)
from wgfuse.compiler.passes.analysis.ranges import Interval


class Builder(Protocol):
    def op(self, name: str, *args: Operand) -> Operand: ...
    def definition(self, operand: Operand) -> tuple[str, tuple[Operand, ...]]: ...
    def interval(self, operand: Operand) -> Interval | None: ...


COMMUTATIVE = {"add", "mul", "and", "or", "xor", "eq", "add_overflows", "mul_overflows"}


def _is(operand: Operand, value: float) -> bool:
    return isinstance(operand, Const) and operand is const(operand.type, value)


def _add(b: Builder, x: Operand, y: Operand) -> Operand | None:
    if _is(y, -0.0):
        return x
    if not x.type.floating and isinstance(y, Const):
        match b.definition(x):
            case "add", (base, Const() as offset):
                return b.op("add", base, b.op("add", offset, y))
    for product, rest in (x, y), (y, x):  # An index that was taken apart is put together again.
        match b.definition(product), b.definition(rest):
            case ("mul", (whole, stride)), ("umod", parts) if parts[1] == stride:
                if isinstance(stride, Const) and stride.value > 0:
                    return parts[0] if b.definition(whole) == ("udiv", parts) else None
    return None


def _sub(b: Builder, x: Operand, y: Operand) -> Operand | None:
    if _is(y, 0):
        return x
    if x.type.floating:
        return None
    if x is y:
        return const(x.type, 0)
    match b.definition(x):
        case "add", (base, offset) if base is y:
            return offset
    return None


def _mul(b: Builder, x: Operand, y: Operand) -> Operand | None:
    return x if _is(y, 1) else None


def _natural(b: Builder, *operands: Operand) -> bool:
    return all((bounds := b.interval(each)) and bounds[0] >= 0 for each in operands)


def _floordiv(b: Builder, x: Operand, y: Operand) -> Operand | None:
    if not x.type.floating and _is(y, 1):
        return x
    return b.op("udiv", x, y) if _natural(b, x, y) else None


def _mod(b: Builder, x: Operand, y: Operand) -> Operand | None:
    if not x.type.floating and isinstance(y, Const) and y.value > 0 and y.bits.bit_count() == 1:
        return b.op("and", x, const(y.type, y.bits - 1))
    return b.op("umod", x, y) if _natural(b, x, y) else None


def _digit(low: bool) -> Callable[[Builder, Operand, Operand], Operand | None]:
    """Takes `i * stride + j` apart again."""

    def rule(b: Builder, x: Operand, stride: Operand) -> Operand | None:
        if _is(stride, 1):
            return const(x.type, 0) if low else x
        op, terms = b.definition(x)
        if op != "add" or not isinstance(stride, Const) or stride.value <= 0:
            return None
        op, factors = b.definition(terms[0])
        if op != "mul" or factors[1] != stride or not _natural(b, factors[0], terms[1]):
            return None
        i, j = b.interval(factors[0]), b.interval(terms[1])
        if i and j and j[1] < stride.value and i[1] * stride.value + j[1] <= LIMITS[x.type][1]:
            return terms[1] if low else factors[0]
        return None

    return rule


def _add_overflows(b: Builder, x: Operand, y: Operand) -> Operand | None:
    if not isinstance(y, Const):
        return None
    if y.value > 0:
        return b.op("lt", const(y.type, LIMITS[y.type][1] - y.value), x)
    return b.op("lt", x, const(y.type, LIMITS[y.type][0] - y.value))


def _sub_overflows(b: Builder, x: Operand, y: Operand) -> Operand | None:
    if isinstance(y, Const) and y.value != LIMITS[y.type][0]:
        return b.op("add_overflows", x, const(y.type, -y.value))
    return None


def _opposite(b: Builder, x: Operand, y: Operand) -> bool:
    return b.definition(x) == ("not", (y,)) or b.definition(y) == ("not", (x,))


def _and(b: Builder, x: Operand, y: Operand) -> Operand | None:
    if _opposite(b, x, y) or y == FALSE:
        return const(x.type, 0)
    return x if x is y or y == TRUE else None


def _or(b: Builder, x: Operand, y: Operand) -> Operand | None:
    return x if x is y or _is(y, 0) else TRUE if y == TRUE else None


def _xor(b: Builder, x: Operand, y: Operand) -> Operand | None:
    """A driver that found this zero by itself would take any float times it for zero."""
    return const(x.type, 0) if x is y else None


def _not(b: Builder, x: Operand) -> Operand | None:
    match b.definition(x):
        case "not", (inner,):
            return inner
        case "lt" | "le" as op, (left, right) if not left.type.floating:
            return b.op("le" if op == "lt" else "lt", right, left)
    return None


def _eq(b: Builder, x: Operand, y: Operand) -> Operand | None:
    if x is not y:
        return None
    # Drivers fold `x == x` to true, NaN or not.
    return b.op("not", b.op("isnan", x)) if x.type.floating else TRUE


def _le(b: Builder, x: Operand, y: Operand) -> Operand | None:
    return FALSE if _follows(b, x, y) else _eq(b, x, y)


def _lt(b: Builder, x: Operand, y: Operand) -> Operand | None:
    return FALSE if x is y else TRUE if _follows(b, y, x) else None


def _follows(b: Builder, x: Operand, y: Operand) -> bool:
    """Whether `x` is `y` and a little more, as the length of a list is to its last index."""
    match b.definition(x), b.interval(y):
        case ("add", (base, Const() as step)), (_, int(high)) if base is y and y.type.signed:
            return bool(0 < step.value <= LIMITS[y.type][1] - high)
    return False


def _select(b: Builder, condition: Operand, yes: Operand, no: Operand) -> Operand | None:
    if isinstance(condition, Const) or yes == no:
        return no if condition == FALSE else yes
    match b.definition(yes):
        case "select", (same, inner, _) if same is condition:
            return b.op("select", condition, inner, no)
    if (yes, no) == (TRUE, FALSE) or (yes, no) == (FALSE, TRUE):
        return condition if yes == TRUE else b.op("not", condition)
    if yes.type is BOOL and (no == FALSE or yes == TRUE):
        return b.op("and", condition, yes) if no == FALSE else b.op("or", condition, no)
    return None


def _extreme(larger: bool) -> Callable[[Builder, Operand, Operand], Operand | None]:
    def rule(b: Builder, x: Operand, y: Operand) -> Operand | None:
        for low, high in (x, y), (y, x):
            below, above = b.interval(low), b.interval(high)
            if low is high or (below and above and below[1] <= above[0]):
                return high if larger else low
        return None

    return rule


def _round_trip(back: Type) -> Callable[[Builder, Operand], Operand | None]:
    """Takes back a conversion to a type that is at least as wide."""

    def rule(b: Builder, x: Operand) -> Operand | None:
        match b.definition(x):
            case op, (source,) if op.startswith("to_") and source.type is back:
                exact = x.type.floating is back.floating and x.type.words >= back.words
                return source if exact else None
        return None

    return rule


def _exchange(b: Builder, lane: Operand, x: Operand) -> Operand | None:
    return x if isinstance(x, Const) else None


RULES: dict[str, Callable[..., Operand | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "floordiv": _floordiv,
    "mod": _mod,
    "udiv": _digit(low=False),
    "umod": _digit(low=True),
    "add_overflows": _add_overflows,
    "sub_overflows": _sub_overflows,
    "and": _and,
    "or": _or,
    "xor": _xor,
    "not": _not,
    "eq": _eq,
    "le": _le,
    "lt": _lt,
    "select": _select,
    **{f"to_{type.value}": _round_trip(type) for type in (*LIMITS, F32)},
    "shuffle": _exchange,
    "swap": _exchange,
    "min": _extreme(larger=False),
    "max": _extreme(larger=True),
}
