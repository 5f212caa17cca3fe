"""The operators on numbers, and the errors that they raise.

Python's numbers raise where NumPy's give infinity or NaN, or wrap round.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import BOOL, FLOAT64, INT64, Classes, DType
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.numbers.inequalities import holds
from wgfuse.compiler.frontend.numbers.scalars import Truth, derived, known, operand, promoted
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Number,
    Scalar,
    classes_of,
    is_numpy,
    may_be_bool,
    type_of,
)
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import OutOfRange, Unsupported

LARGEST_BITS = 4096  # Known integers may pass 64 bits on the way to a result, but not without end.
_KEEP_INTEGERS = {"add", "sub", "mul", "floordiv", "mod", "neg", "abs"}
_ROUGH_IN_FLOAT32 = {"exp", "pow"}  # A GPU's own lose a unit in the last place for each doubling.
_FLOAT32 = np.finfo(np.float32)


# Floats


def floating(cx: Context, op: str, *values: Scalar) -> Scalar:
    """An operation on floats. Like NumPy's, it never raises."""
    classes = promoted(*values)
    if op not in _KEEP_INTEGERS or not dtypes.dtype_of(classes).floating:
        classes = dtypes.as_floats(classes)
    dtype = dtypes.dtype_of(classes)
    if known(*values):
        with np.errstate(all="ignore"):
            result = scalars.meaning(op)(*(dtype.cls(scalars.as_float(v)) for v in values))
        return scalars.as_kind(result, any(map(is_numpy, values)))
    args = [operand(cx, value, dtype) for value in values]
    held = args[0].type
    if op in _ROUGH_IN_FLOAT32:
        args = [scalars.converted(cx, arg, cx.formats.type(FLOAT64)) for arg in args]
    found: ir.Operand = cx.op(op, *args)
    if found.type is ir.BOOL:
        return scalars.condition(cx, found, *values)
    watch_range(cx, found, *args)
    return derived(cx, scalars.converted(cx, found, held), classes, *values)


def watch_range(cx: Context, *numbers: ir.Operand) -> None:
    """For `check`: faults if a float would overflow or underflow in float32."""
    if not cx.watches_range:
        return
    for number in numbers:
        if number.type is ir.F64:
            size = cx.op("abs", number)
            for low, high, text in (_FLOAT32.max, math.inf, "large"), (0, _FLOAT32.tiny, "small"):
                above = cx.op("lt", ir.const(ir.F64, low), size)
                between = cx.op("and", above, cx.op("lt", size, ir.const(ir.F64, high)))
                cx.check(between, OutOfRange, f"a value is too {text} for float32")


def is_zero(cx: Context, value: Scalar) -> Truth:
    return scalars.negate(cx, scalars.truth(cx, value))


def _check_divisor(cx: Context, a: Scalar, b: Scalar, text: str) -> None:
    scalars.raise_if_plain(cx, (a, b), lambda: is_zero(cx, b), ZeroDivisionError, text)


def divide(cx: Context, a: Scalar, b: Scalar) -> Scalar:
    floats = scalars.promote(a, b).floating
    if not cx.in_own_formula:
        _check_divisor(cx, a, b, "float " * floats + "division by zero")
    if type(a) is int and type(b) is int and abs(a) < abs(b) * 2**1023:
        return a / b  # Each may be too long for a float.
    return floating(cx, "div", a, b)


# Integers


def whole(cx: Context, result: int, classes: Classes) -> Scalar:
    """The known result of an operation on known integers."""
    (cls,) = classes
    if cls in dtypes.PYTHON:
        if result.bit_length() > LARGEST_BITS:
            cx.fault(OverflowError, scalars.OVERFLOW)
        return bool(result) if cls is bool else result
    low, high = dtypes.dtype_of(classes).limits
    number: Scalar = cls((result - low) % (high - low + 1) + low)
    return number


def _known_integers(cx: Context, dtype: DType, *values: Any) -> list[int]:
    """NumPy raises if one of Python's integers does not fit the type of its own."""
    for value in values if any(map(is_numpy, values)) else ():
        scalars.cast(cx, value, dtype)
    return list(map(int, values))


def integer_result(cx: Context, result: ir.Operand, classes: Classes, *sources: Scalar) -> Number:
    """`result`, wrapped as NumPy would wrap it."""
    dtype = dtypes.dtype_of(classes)
    if dtype.integer and dtype.bits < 32:
        result = scalars.wrapped(cx, result, dtype)
    number = derived(cx, result, classes, *sources)
    for narrow in (each for each in DType if each.integer and each in dtypes.narrower(classes)):
        doubtful = [operand(cx, each, dtype) for each in sources if int in classes_of(each)]
        if classes == {int, narrow.cls}:
            short = Number(scalars.wrapped(cx, result, narrow), frozenset([narrow.cls]))
            number.operand = cx.op("select", number.plain, result, operand(cx, short, dtype))
        else:
            doubtful.append(result)
        by_numpy = cx.op("not", scalars.plain_flag(cx, number))
        for each in doubtful:
            cx.check(
                cx.op("and", by_numpy, scalars.outside(cx, each, narrow.limits)),
                Unsupported,
                f"this number is {narrow.value} on some paths and {dtype.value} on others, and "
                "they overflow differently. Give it one type on every path",
            )
    return number


def _forbid_minus(cx: Context, *values: Scalar) -> None:
    """Raises as NumPy does for `-` on booleans, on the paths where these numbers are NumPy's."""
    if (plain := scalars.plain_flag(cx, *values)) != ir.TRUE:
        text = "NumPy's booleans have no `-`: use `^` or `~`, or convert them with `int(...)`"
        scalars.require(cx, plain != ir.FALSE and Number(plain), TypeError, text)


def _numpy_booleans(cx: Context, symbol: str, *values: Scalar) -> bool:
    """Whether NumPy's logic applies here, as opposed to Python's arithmetic on 0 and 1."""
    if not all(may_be_bool(value) and not type_of(value).floating for value in values):
        return False
    classes = promoted(*values)
    if np.bool_ in classes and len(classes) > 1:
        cx.refuse(
            f"`{symbol}` means one thing for NumPy's booleans and another for Python's, and here "
            "it could be either.",
            "Use `int(...)` for arithmetic, and `and`, `or` or `not` for logic.",
        )
    return np.bool_ in classes


def binary(cx: Context, op: str, a: Scalar, b: Scalar) -> Scalar:
    """`add`, `sub`, `mul`, `floordiv` or `mod`."""
    classes, dividing = promoted(a, b), op in ("floordiv", "mod")
    if op == "add" and _numpy_booleans(cx, "+", a, b):
        return bitwise(cx, "or", a, b)
    if op == "mul" and classes == {np.bool_}:
        return bitwise(cx, "and", a, b)
    if op == "sub" and classes <= {bool, np.bool_}:
        _forbid_minus(cx, a, b)
    if dtypes.dtype_of(classes).floating:
        if dividing and not cx.in_own_formula:
            text = "float modulo" if op == "mod" else "float floor division by zero"
            _check_divisor(cx, a, b, text)
        if dividing and dtypes.narrower(classes):
            scalars.check_exact(cx, a)
        found = floating(cx, op, a, b)
        if op in ("add", "sub") and not cx.in_own_formula:
            scalars.check_cancellation(cx, found, a, b)
        return found
    if dividing:
        _check_divisor(cx, a, b, "integer division or modulo by zero")
    # A product of booleans is the same number, whether or not it is still a boolean.
    classes = classes if op == "mul" and np.bool_ in classes else dtypes.as_integers(classes)
    dtype = INT64 if dtypes.dtype_of(classes) is BOOL else dtypes.dtype_of(classes)
    if known(a, b):
        return whole(cx, scalars.meaning(op)(*_known_integers(cx, dtype, a, b)), classes)
    if dtypes.dtype_of(classes) is BOOL:
        classes = frozenset(int if cls is bool else cls for cls in classes)
    x, y = operand(cx, a, dtype), operand(cx, b, dtype)
    if dtype is INT64 and op == "floordiv":
        lowest, minus_one = ir.const(x.type, ir.LIMITS[x.type][0]), ir.const(x.type, -1)
        both = cx.op("and", cx.op("eq", x, lowest), cx.op("eq", y, minus_one))
        scalars.check_overflow(cx, both, a, b)
    elif dtype is INT64 and op != "mod":
        scalars.check_overflow(cx, cx.op(f"{op}_overflows", x, y), a, b)
    result = cx.op(op, x, y)
    if dividing and dtypes.numpys(classes) is not False:  # NumPy's quotient by zero is zero.
        zero = ir.const(x.type, 0)
        result = cx.op("select", cx.op("eq", y, zero), zero, result)
    return integer_result(cx, result, classes, a, b)


def negative(cx: Context, a: Scalar) -> Scalar:
    if classes_of(a) <= {*dtypes.PYTHON, np.bool_}:
        _forbid_minus(cx, a)
    if type_of(a).floating:
        return floating(cx, "neg", a)
    result = binary(cx, "sub", 0, a)
    if isinstance(result, Number):
        cx.negated.add(result.operand)
    return result


def positive(cx: Context, a: Scalar) -> Scalar:
    if classes_of(a) == {np.bool_} and not cx.frames[-1].internal:
        cx.fault(TypeError, "NumPy's booleans have no unary `+`: use `int(...)`")
    return binary(cx, "add", a, 0) if type_of(a) is BOOL else a


def absolute(cx: Context, a: Scalar) -> Scalar:
    dtype = type_of(a)
    if dtype.floating:
        return floating(cx, "abs", a)
    if dtype.limits[0] == 0:
        return a if is_numpy(a) else positive(cx, a)
    if not isinstance(a, Number):
        return whole(cx, abs(int(a)), classes_of(a))
    x = operand(cx, a, dtype)
    if dtype is INT64:
        scalars.check_overflow(cx, cx.op("eq", x, ir.const(x.type, ir.LIMITS[x.type][0])), a)
    return integer_result(cx, cx.op("abs", x), a.classes, a)


# Bits


def _integral(cx: Context, *values: Scalar) -> Classes:
    classes = promoted(*values)
    if dtypes.dtype_of(classes).floating:
        cx.refuse("Bitwise operators need integers, and this has a float.", "Use `int(...)`.")
    return classes


def bitwise(cx: Context, op: str, a: Scalar, b: Scalar) -> Scalar:
    classes = _integral(cx, a, b)
    dtype = dtypes.dtype_of(classes)
    if known(a, b):
        return whole(cx, scalars.meaning(op)(*_known_integers(cx, dtype, a, b)), classes)
    return derived(cx, cx.op(op, operand(cx, a, dtype), operand(cx, b, dtype)), classes, a, b)


def invert(cx: Context, a: Scalar) -> Scalar:
    if _numpy_booleans(cx, "~", a):
        return scalars.as_kind(scalars.negate(cx, scalars.truth(cx, a)), True)
    classes = dtypes.as_integers(_integral(cx, a))
    if not isinstance(a, Number):
        return whole(cx, ~int(a), classes)
    return integer_result(cx, cx.op("not", operand(cx, a, dtypes.dtype_of(classes))), classes, a)


def shift(cx: Context, op: str, a: Scalar, b: Scalar) -> Scalar:
    """NumPy takes a negative count for a very large one."""
    classes = dtypes.as_integers(_integral(cx, a, b))
    dtype = dtypes.dtype_of(classes)
    scalars.raise_if_plain(
        cx, (a, b), lambda: holds(cx, "lt", b, 0), ValueError, "negative shift count"
    )
    if known(a, b):
        number, places = _known_integers(cx, dtype, a, b)
        places = places if 0 <= places <= LARGEST_BITS else LARGEST_BITS + 1
        return whole(cx, number << places if op == "shl" else number >> places, classes)
    x, y = operand(cx, a, dtype), operand(cx, b, dtype)
    last, zero = ir.const(x.type, 32 * x.type.words - 1), ir.const(x.type, 0)
    count, beyond = cx.op("min", y, last), cx.op("lt", last, y)
    if x.type.signed and dtypes.numpys(classes) is not False:
        beyond = cx.op("or", beyond, cx.op("lt", y, zero))
        count = cx.op("select", beyond, last, y)
    result = cx.op(op, x, count)
    if not x.type.signed or op == "shl":
        result = cx.op("select", beyond, zero, result)
    if dtype is INT64 and op == "shl":
        kept = cx.op("eq", cx.op("shr", result, count), x)
        scalars.check_overflow(cx, cx.op("not", kept), a, b)
    return integer_result(cx, result, classes, a, b)
