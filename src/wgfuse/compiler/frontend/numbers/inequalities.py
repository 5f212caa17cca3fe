"""Compares numbers of any two classes, and takes the lesser or the greater."""

from __future__ import annotations

import operator

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import BOOL, INT64
from wgfuse.compiler.frontend.numbers.scalars import (
    Truth,
    alike,
    as_float,
    as_kind,
    cast,
    chosen_flag,
    condition,
    converted,
    either_of,
    is_wide,
    known,
    operand,
    plain_flag,
    promote,
    promoted,
    truth,
)
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Number,
    Scalar,
    is_numpy,
    is_widened,
    specialisations_of,
    type_of,
)
from wgfuse.compiler.ir import nodes as ir


def holds(cx: Context, op: str, a: Scalar, b: Scalar) -> Truth:
    """A comparison, as a condition."""
    return truth(cx, compare(cx, op, a, b))


def compare(cx: Context, op: str, a: Scalar, b: Scalar) -> Scalar:
    """`lt`, `le`, `eq`, `ne`, `ge` or `gt`."""
    if known(a, b):
        with np.errstate(all="ignore"):
            result: Scalar = getattr(operator, op)(a, b)
        return result
    if op == "ne":
        equal = compare(cx, "eq", a, b)
        return condition(cx, cx.op("not", operand(cx, equal, BOOL)), equal)
    if op in ("gt", "ge"):
        return compare(cx, {"gt": "lt", "ge": "le"}[op], b, a)
    if type_of(a).floating or type_of(b).floating:
        return condition(cx, _compare_floats(cx, op, a, b), a, b)
    held = [_integer_type(value) for value in (a, b) if isinstance(value, Number)]
    low, high = ir.LIMITS[held[0]]
    if any(not isinstance(v, Number) and not low <= int(v) <= high for v in (a, b)):
        # The known side is beyond every value of the other, so any of them settles it.
        a, b = (as_kind(0, bool(is_numpy(v))) if isinstance(v, Number) else v for v in (a, b))
        return compare(cx, op, a, b)
    x, y = (
        converted(cx, v.operand, _integer_type(v))
        if isinstance(v, Number)
        else ir.const(held[0], v)
        for v in (a, b)
    )
    return condition(cx, _compare_integers(cx, op, x, y), a, b)


def _integer_type(number: Number) -> ir.Type:
    return ir.I32 if number.operand.type is ir.BOOL else number.operand.type


def _compare_integers(cx: Context, op: str, x: ir.Operand, y: ir.Operand) -> ir.Operand:
    """Compares two integers by value, even if one is signed and the other is not."""
    words, signed = max(x.type.words, y.type.words), [z for z in (x, y) if z.type.signed]
    type = {1: (ir.U32, ir.I32), 2: (ir.U64, ir.I64)}[words][len(signed) == 2]
    result = cx.op(op, converted(cx, x, type), converted(cx, y, type))
    if len(signed) != 1:
        return result
    negative = cx.op("lt", signed[0], ir.const(signed[0].type, 0))
    if op != "eq" and signed[0] is x:
        return cx.op("or", negative, result)
    return cx.op("and", cx.op("not", negative), result)


def _compare_floats(cx: Context, op: str, a: Scalar, b: Scalar) -> ir.Operand:
    dtype = promote(a, b)
    x, y = operand(cx, a, dtype), operand(cx, b, dtype)
    result, whole = cx.op(op, x, y), b if type_of(a).floating else a
    widened = is_widened(a) or is_widened(b)  # One that started as `sys.maxsize` still equals that.
    if x.type is not ir.F64 or type_of(whole) is not INT64 or not is_wide(whole):
        return result
    plain, rounded = plain_flag(cx, a, b), x if whole is a else y
    if plain == ir.FALSE or (known(whole) and (widened or whole == as_float(whole))):
        return result
    # Python does not round the integer. That matters only if it rounds to the float itself.
    error: ir.Operand
    if isinstance(whole, Number):
        above = cx.op("eq", rounded, ir.const(ir.F64, 2**63))
        error = cx.op("sub", whole.operand, cx.op("to_i64", rounded))
        error = cx.op("select", above, ir.const(ir.I64, 0 if widened else -1), error)
    else:
        error = ir.const(ir.I32, 1 if whole > as_float(whole) else -1)
    zero = ir.const(error.type, 0)
    exact = cx.op(op, *((error, zero) if whole is a else (zero, error)))
    return cx.op("select", cx.op("and", plain, cx.op("eq", x, y)), exact, result)


def is_nan(cx: Context, a: Scalar) -> Truth:
    if not isinstance(a, Number):
        return bool(a != a)
    return a.operand.type.floating and condition(cx, cx.op("isnan", a.operand), a)


def extreme(cx: Context, op: str, a: Scalar, b: Scalar, *, numpy: bool) -> Scalar:
    """`min` or `max`. With a NaN, NumPy's gives NaN and Python's gives its first argument."""
    beats = "lt" if op == "min" else "gt"
    if numpy:
        classes = dtypes.of_kind(promoted(a, b), numpy=True)
        dtype = dtypes.dtype_of(classes)
    if known(a, b):
        better = compare(cx, beats, b, a) or (numpy and is_nan(cx, b))
        return cast(cx, b if better else a, dtype) if numpy else b if better else a
    classes, (x, y) = (classes, alike(cx, dtype, a, b)) if numpy else either_of(cx, a, b)
    found = cx.op({"min": "and", "max": "or"}[op] if x.type is ir.BOOL else op, x, y)
    # What a GPU's own min and max make of a NaN is not defined.
    for value, own, instead in (b, y, y if numpy else x), (a, x, x):
        if isinstance(value, Number) and value.operand.type.floating:
            found = cx.op("select", cx.op("isnan", own), instead, found)
        elif is_nan(cx, value):
            found = cx.op("select", ir.TRUE, instead, found)
    result = Number(found, classes, specialisations_of(a, b))
    if is_numpy(result) is None:
        result.plain = chosen_flag(cx, operand(cx, holds(cx, beats, b, a), BOOL), b, a)
    return result
