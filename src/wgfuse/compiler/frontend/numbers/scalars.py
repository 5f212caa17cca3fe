"""Python's and NumPy's numbers in terms of the IR's: their classes, conversions and conditions.

When every operand is known, the result is computed here, as CPython would, and stays known.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import BOOL, FLOAT64, INT64, UINT64, Classes, DType
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import WIDE_INTEGERS, Retry
from wgfuse.compiler.frontend.values import (
    Int,
    Number,
    Scalar,
    classes_of,
    is_numpy,
    is_scalar,
    is_widened,
    specialisations_of,
    type_of,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.inputs import Word
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import OPS
from wgfuse.core.errors import OutOfBits, Unsupported

OVERFLOW = "integer overflow: a kernel's integers have 64 bits"
_OUTGROWN = "integer overflow: this kernel's integers have 32 bits"
_TOO_LONG = (
    "this number is an integer on some paths and a float on others, and is too long for a float to "
    "hold exactly. Make it an integer on every path, or use `float(...)`"
)
_EXACT_FLOATS = 2.0**53  # Up to here, a float64 holds every integer.
_INT = frozenset([int])
_BOOLEANS: dict[bool | None, Classes] = {
    True: frozenset([np.bool_]),
    False: frozenset([bool]),
    None: frozenset([bool, np.bool_]),
}

Truth = bool | Number


def known(*values: object) -> bool:
    return not any(isinstance(value, Number) for value in values)


def meaning(op: str) -> Callable[..., Any]:
    fold = OPS[op].fold
    assert fold is not None
    return fold


def as_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


# Classes


def promoted(*values: Scalar) -> Classes:
    """The classes of the result of an operation on these numbers."""
    return dtypes.promoted(*map(classes_of, values))


def promote(*values: Scalar) -> DType:
    """The type that an operation works in."""
    return dtypes.dtype_of(promoted(*values))


def plain_flag(cx: Context, *values: Scalar) -> ir.Operand:
    """Whether all are Python's own numbers, and none is NumPy's."""
    if any(map(is_numpy, values)):
        return ir.FALSE
    result: ir.Operand = ir.TRUE
    for value in values:
        if isinstance(value, Number) and is_numpy(value) is None:
            flag = value.plain
            result = flag if result in (ir.TRUE, flag) else cx.op("and", result, flag)
    return result


def derived(cx: Context, result: ir.Operand, classes: Classes, *sources: Scalar) -> Number:
    """The result of an operation, which is NumPy's number if any of its sources is."""
    plain = plain_flag(cx, *sources) if dtypes.numpys(classes) is None else ir.TRUE
    return Number(result, classes, specialisations_of(*sources), plain)


def condition(cx: Context, result: ir.Operand, *sources: Scalar) -> Number:
    """The result of a test, which is NumPy's boolean if any of its sources is NumPy's."""
    classes = dtypes.promoted(*(_BOOLEANS[is_numpy(source)] for source in sources))
    return derived(cx, result, classes, *sources)


def as_kind(value: Scalar, numpy: bool) -> Scalar:
    """The same number, as a NumPy scalar or as a Python one."""
    if isinstance(value, Number):
        return Number(value.operand, dtypes.of_kind(value.classes, numpy), value.specialisations)
    if isinstance(value, np.generic):
        return value if numpy else value.item()
    if not numpy or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        return value
    result: Scalar = type_of(value).cls(value)
    return result


# Errors


def require(cx: Context, holds: Truth, exception: type[BaseException], text: str) -> None:
    if isinstance(holds, Number):
        cx.check(cx.op("not", holds.operand), exception, text)
    elif not holds:
        cx.fault(exception, text)


def raise_if_plain(
    cx: Context,
    sources: tuple[Scalar, ...],
    failed: Callable[[], Truth],
    exception: type[BaseException],
    text: str,
) -> None:
    """Raises if `failed()` and all the sources are Python's own numbers.

    In the same case NumPy gives infinity, NaN or an integer that has wrapped round.
    """
    if any(map(is_numpy, sources)) or not (test := failed()):
        return
    plain = plain_flag(cx, *sources)
    if plain != ir.TRUE:
        test = both(cx, test, Number(plain))
    require(cx, negate(cx, test), exception, text)


def check_overflow(cx: Context, failed: ir.Operand, *sources: Scalar) -> None:
    """Faults where an int64 overflows. NumPy's integers wrap instead, but only at 64 bits."""
    if cx.formats.int64:
        raise_if_plain(cx, sources, lambda: Number(failed), OverflowError, OVERFLOW)
    else:
        cx.check(failed, OutOfBits, _OUTGROWN)


def check_exact(cx: Context, value: Scalar) -> None:
    """Faults if a number that is an integer on some paths is too long for its float.

    It comes before an operation that depends on the last digits, such as `%`.
    """
    if isinstance(value, Number) and value.operand.type is ir.F64 and is_widened(value):
        size = cx.op("abs", value.operand)
        long = cx.op("le", ir.const(ir.F64, _EXACT_FLOATS), size)
        cx.check(
            cx.op("and", long, cx.op("isfinite", size)),
            Unsupported,
            _TOO_LONG,
        )


def check_cancellation(cx: Context, result: Scalar, a: Scalar, b: Scalar) -> None:
    """Faults if a sum has cancelled, leaving only digits that were lost to rounding.

    That can happen only where the terms are long integers on some paths, and so are held as floats.
    """
    long = is_widened(result) and all(is_widened(x) or is_wide(x) for x in (a, b))
    if long and isinstance(result, Number) and result.operand.type is ir.F64:
        short = cx.op("lt", cx.op("abs", result.operand), ir.const(ir.F64, _EXACT_FLOATS))
        cx.check(cx.op("and", short, _may_be_rounded(cx, a, b)), Unsupported, _TOO_LONG)


def _may_be_rounded(cx: Context, a: Scalar, b: Scalar) -> ir.Operand:
    """Whether both have the size of an int64 that is too long for a float."""
    x, y = (cx.op("abs", operand(cx, value, FLOAT64)) for value in (a, b))
    low, high = ir.const(ir.F64, _EXACT_FLOATS / 2), ir.const(ir.F64, 2**63)
    return cx.op(
        "and", cx.op("le", low, x), cx.op("and", cx.op("le", low, y), cx.op("lt", x, high))
    )


def check_widening(cx: Context, value: Scalar, dtype: DType) -> None:
    """Faults if an integer would be rounded by being held as a float that nobody asked for."""
    x = value.operand if isinstance(value, Number) else None
    if x is not None and x.type is ir.I64 and cx.formats.type(dtype) is ir.F64:
        kept = cx.op("eq", cx.op("to_i64", cx.op("to_f64", x)), x)
        sentinel = outside(cx, x, (1024 - 2**63, 2**63 - 1024))  # Such as `sys.maxsize`.
        cx.check(cx.op("not", cx.op("or", kept, sentinel)), Unsupported, _TOO_LONG)


def need_wide_integers() -> NoReturn:
    raise Retry(frozenset([WIDE_INTEGERS]))


# Conversions


def converted(cx: Context, source: ir.Operand, type: ir.Type) -> ir.Operand:
    """Converts to another type of the IR with no check, so an integer may wrap round."""
    return source if source.type is type else cx.op(f"to_{type.value}", source)


def outside(cx: Context, x: ir.Operand, limits: tuple[int, int]) -> ir.Operand:
    """Whether an integer is below the first limit or above the second."""
    (least, most), (low, high) = ir.LIMITS.get(x.type, (0, 1)), limits
    tests = [cx.op("lt", x, ir.const(x.type, low))] if least < low else []
    tests += [cx.op("lt", ir.const(x.type, high), x)] if high < most else []
    return cx.op("or", *tests) if len(tests) > 1 else tests[0] if tests else ir.FALSE


def wrapped(cx: Context, x: ir.Operand, dtype: DType) -> ir.Operand:
    """The low bits of an integer, as NumPy keeps them in a type of 32 bits or fewer."""
    x = converted(cx, x, cx.formats.type(dtype))
    if dtype.bits >= 32:
        return x
    if dtype.limits[0] == 0:
        return cx.op("and", x, ir.const(ir.I32, dtype.limits[1]))
    unused = ir.const(ir.I32, 32 - dtype.bits)
    return cx.op("shr", cx.op("shl", x, unused), unused)


def _misfit(dtype: DType) -> str:
    return OVERFLOW if dtype is INT64 else f"Python integer out of bounds for {dtype.value}"


def operand(cx: Context, value: Scalar, dtype: DType) -> ir.Operand:
    """`value` as the kernel holds a `dtype`. It faults if an integer does not fit."""
    type = cx.formats.type(dtype)
    if not isinstance(value, Number):
        if dtype.floating:
            return ir.const(type, as_float(value))
        if not dtype.limits[0] <= int(value) <= dtype.limits[1]:
            cx.fault(OverflowError, _misfit(dtype))
        if dtype is INT64 and not ir.LIMITS[type][0] <= int(value) <= ir.LIMITS[type][1]:
            need_wide_integers()
        return ir.const(type, value)
    source = value.operand
    if dtype.integer and source.type is not ir.BOOL:
        if dtype is INT64 and source.type.words > type.words:
            need_wide_integers()
        if dtype is INT64 and source.type is ir.U32 and type is ir.I32:
            cx.check(cx.op("lt", ir.const(ir.U32, ir.INT_MAX), source), OutOfBits, _OUTGROWN)
        elif source.type is ir.U64 or not np.can_cast(type_of(value).numpy, dtype.numpy):
            cx.check(outside(cx, source, dtype.limits), OverflowError, _misfit(dtype))
    return converted(cx, source, type)


def to_float(cx: Context, value: Scalar) -> Scalar:
    classes = dtypes.as_floats(classes_of(value))
    if isinstance(value, Number):
        return derived(cx, operand(cx, value, dtypes.dtype_of(classes)), classes, value)
    return value if type_of(value).floating else as_kind(as_float(value), bool(is_numpy(value)))


def to_int(cx: Context, value: Scalar) -> Int:
    """Python's `int`."""
    if not isinstance(value, Number):
        try:
            return int(value)
        except (ValueError, OverflowError) as error:
            cx.fault(type(error), str(error))
    if value.operand.type in (ir.BOOL, ir.I32):
        return Number(converted(cx, value.operand, ir.I32), _INT, value.specialisations)
    if not value.operand.type.floating:
        return Number(operand(cx, value, INT64), _INT, value.specialisations)
    shared = all(isinstance(each, Word) for each in value.specialisations or ())
    if shared and cx.formats.precision == "float32":
        # `int(duration / dt)` is 1000 in float64 where it is 999 in float32. If it depends only on
        # shared arguments, CPython can work it out.
        cx.retry_with(value.specialisations)
    check_exact(cx, value)
    return Number(
        _truncated(cx, value.operand, cx.formats.type(INT64)), _INT, value.specialisations
    )


def _truncated(cx: Context, x: ir.Operand, whole: ir.Type) -> ir.Operand:
    cx.check(cx.op("isnan", x), ValueError, "cannot convert float NaN to integer")
    if whole is not ir.I32:
        cx.check(cx.op("isinf", x), OverflowError, "cannot convert float infinity to integer")
    low, high = ir.LIMITS[whole]
    too_high = cx.op("le", ir.const(x.type, high + 1), x)
    too_low = cx.op("lt", x, ir.const(x.type, low or -0.99))
    error = (OutOfBits, _OUTGROWN) if whole is ir.I32 else (OverflowError, OVERFLOW)
    cx.check(cx.op("or", too_high, too_low), *error)
    return converted(cx, x, whole)


def cast(cx: Context, value: Scalar, dtype: DType) -> Scalar:
    """What an array of `dtype` holds once `value` is stored in it."""
    if dtype is BOOL:
        return as_kind(truth(cx, value), True)
    if not isinstance(value, Number):
        now: Scalar = _cast_now(cx, value, dtype)
        return now
    classes, source = frozenset([dtype.cls]), value
    if dtype.floating or type_of(value) is dtype:
        keep = dtype is INT64 and value.operand.type is ir.I32
        return Number(
            value.operand if keep else operand(cx, value, dtype), classes, value.specialisations
        )
    x = value.operand
    if x.type.floating and dtype is UINT64:
        return Number(_truncated(cx, x, ir.U64), classes, value.specialisations)
    if x.type.floating or (dtype is INT64 and x.type is not ir.U64):
        whole = to_int(cx, value)
        assert isinstance(whole, Number)
        x = whole.operand
    elif dtype is INT64:
        x = converted(cx, x, ir.I64) if cx.formats.int64 else need_wide_integers()
    if dtype is not INT64:  # Between its own numbers, NumPy wraps.
        misfit = Number(outside(cx, x, dtype.limits))
        raise_if_plain(cx, (source,), lambda: misfit, OverflowError, _misfit(dtype))
        x = wrapped(cx, x, dtype)
    return Number(x, classes, value.specialisations)


def _cast_now(cx: Context, value: Any, dtype: DType) -> Any:
    if dtype.floating:
        with np.errstate(over="ignore"):
            unrounded = cx.formats.precision == "float64"
            return (FLOAT64 if unrounded else dtype).cls(as_float(value))
    whole, (low, high) = to_int(cx, value), dtype.limits
    assert isinstance(whole, int)
    if not is_numpy(value) and not low <= whole <= high:
        cx.fault(OverflowError, _misfit(dtype))
    return dtype.cls((whole - low) % (high - low + 1) + low)


# Counts and indices


def integer(cx: Context, value: object, role: str) -> Int:
    """A value that Python would take where it needs an integer."""
    if is_scalar(value) and not type_of(value).floating:
        users = bool(cx.frames) and not cx.frames[-1].internal
        if users and classes_of(value) == {np.bool_} and not hasattr(np.bool_, "__index__"):
            cx.fault(TypeError, "NumPy's boolean is not an integer: convert it with `int(...)`")
        return to_int(cx, value)
    if value is None:
        cx.fault(TypeError, f"{role[:1].lower()}{role[1:]} must be an integer, not None")
    if is_widened(value):
        cx.refuse(
            f"{role} must be an integer, and this is one on some paths but a float on others.",
            "Convert it with `int(...)`.",
        )
    hint = "Convert it with `int(...)`, or divide with `//`."
    cx.refuse(
        f"{role} must be an integer, not {describe(value)}.",
        hint if is_scalar(value) else "Use one.",
    )


def index(cx: Context, value: object, role: str) -> Int:
    """An integer for an index or a size, clamped to 32 bits, as all beyond are out of range."""
    number = integer(cx, value, role)
    return clamped(cx, number) if isinstance(number, Number) else number


def clamped(cx: Context, number: Int) -> Int:
    """The nearest integer that has 32 bits."""
    if isinstance(number, int):
        return max(ir.INT_MIN, min(number, ir.INT_MAX))
    x = number.operand
    if x.type is ir.I64:
        x = cx.op(
            "max", cx.op("min", x, ir.const(ir.I64, ir.INT_MAX)), ir.const(ir.I64, ir.INT_MIN)
        )
    return Number(converted(cx, x, ir.I32), _INT, number.specialisations)


def constant(cx: Context, value: object, role: str) -> int:
    """An integer that is needed at compile time."""
    number = integer(cx, value, role)
    if isinstance(number, Number):
        cx.refuse(
            f"{role} must be known at compile time, and this depends on the data.",
            "Work it out from constants and from arguments that all rows share.",
            number.specialisations,
        )
    return number


def offset(cx: Context, number: Int) -> ir.Operand:
    """A place in memory, or a loop's count, as the IR takes it."""
    number = clamped(cx, number)
    return number.operand if isinstance(number, Number) else ir.const(ir.I32, number)


def is_wide(number: Scalar) -> bool:
    """Whether an integer may need more than 32 bits."""
    if isinstance(number, Number):
        return number.operand.type is ir.I64
    return not ir.INT_MIN <= int(number) <= ir.INT_MAX


def address(cx: Context, op: str, a: Int, b: Int, wide: bool = False) -> Int:
    """Integer arithmetic that cannot overflow, such as that on offsets into an array.

    It has 32 bits, unless an operand has more or the result is to be `wide`.
    """
    if isinstance(a, int) and isinstance(b, int):
        return int(meaning(op)(a, b))
    if op == "mul" and 0 in (a, b):
        return 0
    neutral = {"add": 0, "sub": 0, "mul": 1, "floordiv": 1}.get(op)
    if b == neutral:
        return a
    if a == neutral and op in ("add", "mul"):
        return b
    if wide or is_wide(a) or is_wide(b):
        if not cx.formats.int64:
            need_wide_integers()
        x, y = operand(cx, a, INT64), operand(cx, b, INT64)
    else:
        x, y = offset(cx, a), offset(cx, b)
    return Number(cx.op(op, x, y), _INT, specialisations_of(a, b))


# Conditions


def truth(cx: Context, value: Scalar) -> Truth:
    if not isinstance(value, Number):
        return bool(value)
    if value.operand.type is ir.BOOL:
        return value
    zero = ir.const(value.operand.type, 0)
    return condition(cx, cx.op("not", cx.op("eq", value.operand, zero)), value)


def negate(cx: Context, test: Truth) -> Truth:
    if not isinstance(test, Number):
        return not test
    result = condition(cx, cx.op("not", test.operand), test)
    if implied := cx.implied.get(test.operand):
        cx.implied[result.operand] = implied[::-1]
    return result


def _logic(cx: Context, op: str, a: Truth, b: Truth) -> Truth:
    if known(a, b):
        return bool(meaning(op)(a, b))
    return condition(cx, cx.op(op, operand(cx, a, BOOL), operand(cx, b, BOOL)), a, b)


def either(cx: Context, a: Truth, b: Truth) -> Truth:
    return _logic(cx, "or", a, b)


def both(cx: Context, a: Truth, b: Truth) -> Truth:
    return _logic(cx, "and", a, b)


def select(cx: Context, test: Truth, yes: Scalar, no: Scalar) -> Scalar:
    """Either of two numbers that are both at hand."""
    if not isinstance(test, Number):
        return yes if test else no
    classes, pair = either_of(cx, yes, no)
    result = Number(
        cx.op("select", test.operand, *pair), classes, specialisations_of(test, yes, no)
    )
    if is_numpy(result) is None:
        result.plain = chosen_flag(cx, test.operand, yes, no)
    return result


def either_of(cx: Context, a: Scalar, b: Scalar) -> tuple[Classes, list[ir.Operand]]:
    """The classes of a number that is one of these, and both in a type that can hold either."""
    classes = dtypes.merged(classes_of(a), classes_of(b))
    if not dtypes.can_merge(classes):
        cx.refuse(
            "This is a uint64 or a different kind of number, and no type can hold both.",
            "Use `np.uint64(...)` for both.",
        )
    for value in a, b:
        check_widening(cx, value, dtypes.dtype_of(classes))
    return classes, alike(cx, dtypes.dtype_of(classes), a, b)


def alike(cx: Context, dtype: DType, *values: Any) -> list[ir.Operand]:
    """Operands for an operation whose result is no longer than they are."""
    types = {value.operand.type for value in values if isinstance(value, Number)}
    if dtype is INT64 and types <= {ir.BOOL, ir.I32} and not any(map(is_wide, values)):
        return [offset(cx, to_int(cx, value)) for value in values]
    return [operand(cx, value, dtype) for value in values]


def chosen_flag(cx: Context, test: ir.Operand, yes: Scalar, no: Scalar) -> ir.Operand:
    return cx.op("select", test, plain_flag(cx, yes), plain_flag(cx, no))
