"""Python's numbers in terms of the IR's: conversions, arithmetic, and the errors they raise.

When every operand is known, the result is computed here, as CPython would, and stays known.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import (
    Int,
    Number,
    Scalar,
    describe,
    is_numpy,
    is_scalar,
    is_widened,
    remedies_of,
    type_of,
)
from wgfuse.compiler.inputs import Word
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import BOOL, F32, I32, U32
from wgfuse.compiler.ir.ops import OPS

_RANK = [BOOL, I32, U32, F32]
_KEEP_INTEGERS = {"add", "sub", "mul", "floordiv", "mod", "neg", "abs"}
_LONGEST_PRODUCT = 64  # The highest power that becomes multiplications.
_LARGEST_BITS = 4096  # Known integers may pass int32 on the way to a result, but not without end.
OVERFLOW = "integer overflow: a kernel's integers have 32 bits"


def widest(types: Iterable[ir.Type]) -> ir.Type:
    return max(types, key=_RANK.index)


def promote(*values: Scalar) -> ir.Type:
    """The type that an operation works in. As in NumPy, a Python int gives way to a uint32."""
    type = widest(map(type_of, values))
    signed = any(type_of(value) is I32 and is_numpy(value) is not False for value in values)
    return I32 if type is U32 and signed else type


def known(*values: object) -> bool:
    return not any(isinstance(value, Number) for value in values)


def derived(result: ir.Operand, *sources: Scalar) -> Number:
    kinds = set(map(is_numpy, sources))
    numpy = True if True in kinds else None if None in kinds else False
    return Number(result, numpy, remedies_of(*sources), _may_be_narrower(result.type, sources))


def _may_be_narrower(type: ir.Type, sources: Iterable[Scalar]) -> bool:
    deciding = [value for value in sources if type_of(value) is type]
    return bool(deciding) and all(map(is_widened, deciding))


def as_kind(value: Scalar, numpy: bool) -> Scalar:
    """The same number, as a NumPy scalar or as a Python one."""
    if isinstance(value, Number):
        return Number(value.operand, numpy, value.remedies, value.widened)
    if isinstance(value, np.generic):
        return value if numpy else value.item()
    if not numpy or (isinstance(value, int) and abs(value) >= 2**63):
        return value
    if isinstance(value, int):
        return np.bool_(value) if isinstance(value, bool) else np.int64(value)
    return np.float64(value)


def _float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


# Conversions


def operand(cx: Context, value: Scalar, type: ir.Type) -> ir.Operand:
    """`value` in a type at least as wide. It faults if an integer does not fit."""
    if not isinstance(value, Number):
        if type is F32:
            return ir.const(F32, _float(value))
        low, high = (0, ir.UINT_MAX) if type is U32 else (ir.INT_MIN, ir.INT_MAX)
        if not low <= int(value) <= high:
            cx.fault(OverflowError, OVERFLOW)
        return ir.const(type, value)
    source = value.operand
    if source.type is type:
        return source
    result = cx.op(f"to_{type.value}", source)
    if {source.type, type} == {I32, U32}:
        signed = source if source.type is I32 else result
        cx.check(cx.op("lt", signed, ir.ZERO), OverflowError, OVERFLOW)
    return result


def apply(cx: Context, op: str, type: ir.Type, *values: Scalar) -> Number:
    return derived(cx.op(op, *(operand(cx, value, type) for value in values)), *values)


def truth(cx: Context, value: Scalar) -> bool | Number:
    if not isinstance(value, Number):
        return bool(value)
    if value.operand.type is BOOL:
        return value
    return apply(cx, "not", BOOL, apply(cx, "eq", value.operand.type, value, 0))


def negate(cx: Context, condition: bool | Number) -> bool | Number:
    if not isinstance(condition, Number):
        return not condition
    result = apply(cx, "not", BOOL, condition)
    if implied := cx.implied.get(condition.operand):
        cx.implied[result.operand] = implied[::-1]
    return result


def select(cx: Context, condition: bool | Number, yes: Scalar, no: Scalar) -> Scalar:
    """Either of two numbers that are both at hand."""
    if not isinstance(condition, Number):
        return yes if condition else no
    type = promote(yes, no)
    result = cx.op("select", condition.operand, operand(cx, yes, type), operand(cx, no, type))
    numpy = is_numpy(yes) if is_numpy(yes) == is_numpy(no) else None
    widened = type_of(yes) is not type_of(no) or any(map(is_widened, (yes, no)))
    return Number(result, numpy, remedies_of(condition, yes, no), widened)


def to_float(cx: Context, value: Scalar) -> Scalar:
    if isinstance(value, Number):
        return Number(operand(cx, value, F32), value.numpy, value.remedies)
    return value if type_of(value) is F32 else as_kind(_float(value), bool(is_numpy(value)))


def to_int(cx: Context, value: Scalar) -> Int:
    """Python's `int`."""
    if not isinstance(value, Number):
        try:
            return int(value)
        except (ValueError, OverflowError) as error:
            cx.fault(type(error), str(error))
    if value.operand.type is not F32:
        return Number(operand(cx, value, I32), False, value.remedies)
    if all(isinstance(remedy, Word) for remedy in value.remedies or ()):
        # `int(duration / dt)` is 1000 in float64 where it is 999 in float32. If it depends only on
        # shared arguments, CPython can work it out.
        cx.try_remedies(value.remedies)
    x = value.operand
    cx.check(cx.op("isnan", x), ValueError, "cannot convert float NaN to integer")
    too_high = cx.op("le", ir.const(F32, 2**31), x)
    too_low = cx.op("lt", x, ir.const(F32, ir.INT_MIN))
    cx.check(cx.op("or", too_high, too_low), OverflowError, OVERFLOW)
    return Number(cx.op("to_i32", x), False, value.remedies)


def cast(cx: Context, value: Scalar, type: ir.Type) -> Scalar:
    """What an array of `type` holds once `value` is stored in it."""
    if type is BOOL:
        return as_kind(truth(cx, value), True)
    if type is F32:
        return as_kind(to_float(cx, value), True)
    if type is I32:
        return as_kind(to_int(cx, value), True)
    if type_of(value) is I32 and is_numpy(value):  # Between its own integers, NumPy wraps.
        return Number(cx.op("to_u32", operand(cx, value, I32)), True)
    whole = to_int(cx, value) if type_of(value) is F32 else value
    return Number(operand(cx, whole, U32), True, remedies_of(value))


def index(cx: Context, value: object, role: str) -> Int:
    """A value that Python would take as an index or a count."""
    if is_scalar(value) and type_of(value) is not F32:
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


def constant(cx: Context, value: object, role: str) -> int:
    """An integer that is needed at compile time."""
    number = index(cx, value, role)
    if isinstance(number, Number):
        cx.refuse(
            f"{role} must be known at compile time, and this depends on the data.",
            "Work it out from constants and from arguments that all rows share.",
            number.remedies,
        )
    return number


def address(cx: Context, op: str, a: Int, b: Int) -> Int:
    """Integer arithmetic that cannot overflow, such as that on offsets into an array."""
    if isinstance(a, int) and isinstance(b, int):
        return int(_meaning(op)(a, b))
    if op == "mul" and 0 in (a, b):
        return 0
    neutral = {"add": 0, "sub": 0, "mul": 1, "floordiv": 1}.get(op)
    if b == neutral:
        return a
    return b if a == neutral and op in ("add", "mul") else apply(cx, op, I32, a, b)


def _meaning(op: str) -> Callable[..., Any]:
    fold = OPS[op].fold
    assert fold is not None
    return fold


# Arithmetic


def floating(cx: Context, op: str, *values: Scalar) -> Scalar:
    """An operation on floats. Like NumPy's, it never raises."""
    if not known(*values):
        number = apply(cx, op, F32, *values)
        number.widened &= op in _KEEP_INTEGERS
        return number
    single = any(isinstance(value, np.float32) for value in values) and not any(
        isinstance(value, np.float64 | np.integer) for value in values
    )
    with np.errstate(all="ignore"):
        result = _meaning(op)(*((np.float32 if single else np.float64)(_float(v)) for v in values))
    return as_kind(result, any(map(is_numpy, values)))


def _whole(cx: Context, result: int, *sources: Scalar) -> Scalar:
    if result.bit_length() > _LARGEST_BITS:
        cx.fault(OverflowError, OVERFLOW)
    return as_kind(result, any(map(is_numpy, sources)))


def _numpy_booleans(cx: Context, symbol: str, *values: Scalar) -> bool:
    """Whether NumPy's logic applies here, as opposed to Python's arithmetic on 0 and 1."""
    certain = all(type_of(value) is BOOL for value in values)
    if not all(type_of(v) is BOOL or (type_of(v) is I32 and is_widened(v)) for v in values):
        return False
    kinds = set(map(is_numpy, values))
    if kinds != {False} and not (certain and True in kinds):
        cx.refuse(
            f"`{symbol}` means one thing for NumPy's booleans and another for Python's, and here "
            "it could be either.",
            "Use `int(...)` for arithmetic, and `and`, `or` or `not` for logic.",
        )
    return True in kinds


def arithmetic(cx: Context, op: str, a: Scalar, b: Scalar) -> Scalar:
    """`add`, `sub`, `mul`, `floordiv` or `mod`."""
    if op == "add" and _numpy_booleans(cx, "+", a, b):
        return bitwise(cx, "or", a, b)
    if op == "mul" and promote(a, b) is BOOL and (is_numpy(a) or is_numpy(b)):
        return bitwise(cx, "and", a, b)
    type = widest([promote(a, b), I32])
    if type is F32:
        return floating(cx, op, a, b)
    if op in ("floordiv", "mod"):
        _check_divisor(cx, b, "integer division or modulo by zero")
    if type is I32 and not isinstance(a, Number) and not isinstance(b, Number):
        return _whole(cx, _meaning(op)(int(a), int(b)), a, b)
    x, y = operand(cx, a, type), operand(cx, b, type)
    if type is I32 and op == "floordiv":
        lowest, minus_one = ir.const(I32, ir.INT_MIN), ir.const(I32, -1)
        both = cx.op("and", cx.op("eq", x, lowest), cx.op("eq", y, minus_one))
        cx.check(both, OverflowError, OVERFLOW)
    elif type is I32 and op != "mod":
        cx.check(cx.op(f"{op}_overflows", x, y), OverflowError, OVERFLOW)
    return derived(cx.op(op, x, y), a, b)


def _check_divisor(cx: Context, divisor: Scalar, message: str) -> None:
    require(cx, truth(cx, divisor), ZeroDivisionError, message)


def require(cx: Context, holds: bool | Number, exception: type[BaseException], text: str) -> None:
    if isinstance(holds, Number):
        cx.check(cx.op("not", holds.operand), exception, text)
    elif not holds:
        cx.fault(exception, text)


def divide(cx: Context, a: Scalar, b: Scalar) -> Scalar:
    if promote(a, b) is not F32:
        _check_divisor(cx, b, "division by zero")
    return floating(cx, "div", a, b)


def negative(cx: Context, a: Scalar) -> Scalar:
    return floating(cx, "neg", a) if type_of(a) is F32 else arithmetic(cx, "sub", 0, a)


def positive(cx: Context, a: Scalar) -> Scalar:
    return arithmetic(cx, "add", a, 0) if type_of(a) is BOOL else a


def absolute(cx: Context, a: Scalar) -> Scalar:
    if type_of(a) is F32:
        return floating(cx, "abs", a)
    if type_of(a) is not I32:
        return a if is_numpy(a) else positive(cx, a)
    if not isinstance(a, Number):
        return _whole(cx, abs(int(a)), a)
    cx.check(cx.op("eq", a.operand, ir.const(I32, ir.INT_MIN)), OverflowError, OVERFLOW)
    return apply(cx, "abs", I32, a)


def power(cx: Context, base: Scalar, exponent: Scalar) -> Scalar:
    fractional = promote(base, exponent) is F32
    if isinstance(exponent, Number):
        if fractional:
            return floating(cx, "pow", base, exponent)
        return _integer_power(cx, base, exponent)
    if not fractional and exponent < 0:
        _check_divisor(cx, base, "zero cannot be raised to a negative power")
        fractional = True
    if not fractional and not isinstance(base, Number) and type_of(base) is not U32:
        capped = min(int(exponent), _LARGEST_BITS + 2 + int(exponent) % 2)
        return _whole(cx, int(base) ** capped, base, exponent)
    if fractional and exponent == 0.5:
        return floating(cx, "sqrt", base)
    times = _float(exponent)
    if fractional and (known(base) or not times.is_integer() or abs(times) > _LONGEST_PRODUCT):
        return floating(cx, "pow", base, exponent)
    factor = to_float(cx, base) if fractional else positive(cx, base)
    product: Scalar = as_kind(1.0 if fractional else 1, bool(is_numpy(base)))
    for position, bit in enumerate(f"{abs(int(exponent)):b}" if exponent else ""):
        product = arithmetic(cx, "mul", product, product) if position else factor
        if position and bit == "1":
            product = arithmetic(cx, "mul", product, factor)
    return floating(cx, "div", 1.0, product) if exponent < 0 else product


def _integer_power(cx: Context, base: Scalar, exponent: Number) -> Number:
    if promote(base, exponent) is U32:
        cx.refuse("A power of uint32 needs a constant exponent.", "Convert it with `int(...)`.")
    require(
        cx,
        holds(cx, "le", 0, exponent),
        ValueError,
        "an integer to a negative power would be a float: make the base a float",
    )
    # Past 32 factors only -1, 0 and 1 do not overflow, and for those only the parity matters.
    whole = to_int(cx, exponent)
    times = address(cx, "min", whole, address(cx, "add", address(cx, "and", whole, 1), 32))
    product, body = ir.Local(I32, None, "power"), list[ir.Statement]()
    cx.store(product, ir.const(I32, 1))
    with cx.inside(body):
        step = arithmetic(cx, "mul", Number(cx.load(product, I32)), base)
        cx.store(product, operand(cx, step, I32))
    cx.emit(ir.For(ir.Value(I32), operand(cx, times, I32), body))
    return derived(cx.load(product, I32), base, exponent)


# Bits


def _integral(cx: Context, *values: Scalar) -> ir.Type:
    type = promote(*values)
    if type is F32:
        cx.refuse("Bitwise operators need integers, and this has a float.", "Use `int(...)`.")
    return type


def bitwise(cx: Context, op: str, a: Scalar, b: Scalar) -> Scalar:
    type = _integral(cx, a, b)
    if type is U32 or isinstance(a, Number) or isinstance(b, Number):
        return apply(cx, op, type, a, b)
    result = _whole(cx, _meaning(op)(int(a), int(b)), a, b)
    return as_kind(bool(result), bool(is_numpy(result))) if type is BOOL else result


def invert(cx: Context, a: Scalar) -> Scalar:
    if _numpy_booleans(cx, "~", a):
        return as_kind(negate(cx, truth(cx, a)), True)
    type = widest([_integral(cx, a), I32])
    if isinstance(a, Number) or type is U32:
        return apply(cx, "not", type, a)
    return _whole(cx, ~int(a), a)


def shift(cx: Context, op: str, a: Scalar, b: Scalar) -> Scalar:
    type = widest([_integral(cx, a, b), I32])
    require(cx, holds(cx, "le", 0, b), ValueError, "negative shift count")
    if type is I32 and not isinstance(a, Number) and not isinstance(b, Number):
        places = min(int(b), _LARGEST_BITS + 1)
        return _whole(cx, int(a) << places if op == "shl" else int(a) >> places, a, b)
    x, y = operand(cx, a, type), operand(cx, b, type)
    last, zero = ir.const(type, 31), ir.const(type, 0)
    count, beyond = cx.op("min", y, last), cx.op("lt", last, y)
    result = cx.op(op, x, count)
    if type is U32 or op == "shl":
        result = cx.op("select", beyond, zero, result)
    if type is I32 and op == "shl":
        kept = cx.op("eq", cx.op("shr", result, count), x)
        cx.check(cx.op("not", kept), OverflowError, OVERFLOW)
    return derived(result, a, b)


# Order


def holds(cx: Context, op: str, a: Scalar, b: Scalar) -> bool | Number:
    """A comparison, as a condition."""
    return truth(cx, compare(cx, op, a, b))


def compare(cx: Context, op: str, a: Scalar, b: Scalar) -> Scalar:
    """`lt`, `le`, `eq`, `ne`, `ge` or `gt`."""
    if not isinstance(a, Number) and not isinstance(b, Number):
        with np.errstate(all="ignore"):
            result: Scalar = getattr(operator, op)(a, b)
        return result
    if op == "ne":
        return apply(cx, "not", BOOL, compare(cx, "eq", a, b))
    if op in ("gt", "ge"):
        return compare(cx, {"gt": "lt", "ge": "le"}[op], b, a)
    type = widest([promote(a, b), I32])
    if type is not F32:
        low, high = (0, ir.UINT_MAX) if type is U32 else (ir.INT_MIN, ir.INT_MAX)
        if any(not isinstance(v, Number) and not low <= int(v) <= high for v in (a, b)):
            # The known side is beyond every value of the other, so any of them settles it.
            a, b = (as_kind(0, bool(v.numpy)) if isinstance(v, Number) else v for v in (a, b))
            return compare(cx, op, a, b)
    return apply(cx, op, type, a, b)


def is_nan(cx: Context, a: Scalar) -> bool | Number:
    return type_of(a) is F32 and truth(cx, floating(cx, "isnan", a))


def either(cx: Context, a: bool | Number, b: bool | Number) -> bool | Number:
    return truth(cx, bitwise(cx, "or", a, b))


def extreme(cx: Context, op: str, a: Scalar, b: Scalar, *, numpy: bool) -> Scalar:
    """`min` or `max`. With a NaN, NumPy's gives NaN and Python's gives its first argument."""
    type = promote(a, b)
    if known(a, b):
        better = compare(cx, "lt" if op == "min" else "gt", b, a) or (numpy and is_nan(cx, b))
        return cast(cx, b if better else a, type) if numpy else b if better else a
    if type is BOOL:
        return bitwise(cx, "and" if op == "min" else "or", a, b)
    plain: Scalar = apply(cx, op, type, a, b)
    if type is F32:  # What a GPU's own min and max make of a NaN is not defined.
        plain = select(cx, is_nan(cx, b), b if numpy else a, plain)
        plain = select(cx, is_nan(cx, a), a, plain)
    result = derived(operand(cx, plain, type), a, b)
    if not numpy:
        result.widened = type_of(a) is not type_of(b) or any(map(is_widened, (a, b)))
        result.numpy = is_numpy(a) if is_numpy(a) == is_numpy(b) else None
    return result
