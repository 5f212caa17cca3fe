"""`**`, whose type and errors depend on the values as well as on the classes."""

from __future__ import annotations

from collections.abc import Hashable

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import INT64
from wgfuse.compiler.frontend.numbers import arithmetic, scalars
from wgfuse.compiler.frontend.numbers.arithmetic import LARGEST_BITS, floating
from wgfuse.compiler.frontend.numbers.inequalities import holds
from wgfuse.compiler.frontend.numbers.scalars import Truth, both, raise_if_plain
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Number, Scalar, is_numpy, type_of
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import Location, NegativePower, Unsupported

# The highest power that becomes multiplications. Each adds half a unit in the last place.
_LONGEST_PRODUCT = {ir.F32: 64, ir.F64: 6}
_ZERO_BASE = "0.0 cannot be raised to a negative power"


def as_float_at(location: Location | None) -> Hashable:
    """The decision that a power of integers there is a float, as its exponent may be negative."""
    return "float power", location


def power(cx: Context, base: Scalar, exponent: Scalar) -> Scalar:
    pair = base, exponent
    if scalars.promote(*pair).floating:
        return _checked_power(cx, base, exponent)
    negative = holds(cx, "lt", exponent, 0)
    if negative is not False:
        plain = scalars.plain_flag(cx, *pair)
        failed = both(cx, negative, scalars.negate(cx, Number(plain)))
        text = "Integers to negative integer powers are not allowed."
        scalars.require(cx, scalars.negate(cx, failed), ValueError, text)
        if negative is True:
            return _checked_power(cx, scalars.to_float(cx, base), exponent)
        if plain != ir.FALSE and _is_float_here(cx, exponent):
            result = _checked_power(cx, scalars.to_float(cx, base), exponent)
            assert isinstance(result, Number)
            classes = result.classes | dtypes.as_integers(scalars.promoted(*pair))
            return scalars.derived(cx, result.operand, classes, *pair)
        text = "an integer to a negative power is a float. Make the base a float"
        scalars.require(cx, scalars.negate(cx, negative), NegativePower, text)
    return _integer_power(cx, base, exponent)


def _is_float_here(cx: Context, exponent: Scalar) -> bool:
    decision = as_float_at(next(iter(cx.calls(innermost=True)), None))
    return decision in cx.decisions or getattr(exponent, "operand", None) in cx.negated


# Floats


def float_power(cx: Context, base: Scalar, exponent: Scalar) -> Scalar:
    """A power of floats that, like NumPy's, never raises."""
    classes = dtypes.as_floats(scalars.promoted(base, exponent))
    dtype = dtypes.dtype_of(classes)
    if isinstance(exponent, Number) or not isinstance(base, Number):
        return floating(cx, "pow", base, exponent)
    times = scalars.as_float(exponent)
    factor = scalars.derived(cx, scalars.operand(cx, base, dtype), classes, base, exponent)
    if times == 0.5:
        return floating(cx, "sqrt", factor)
    if not times.is_integer() or abs(times) > _LONGEST_PRODUCT[factor.operand.type]:
        return floating(cx, "pow", base, exponent)
    if times == 0:
        return scalars.derived(cx, ir.const(factor.operand.type, 1), classes, factor)
    if times < -1 and factor.operand.type is ir.F64:  # The whole product may overflow too soon.
        return floating(
            cx, "div", floating(cx, "div", 1.0, _product(cx, factor, -int(times) - 1)), factor
        )
    product = _product(cx, factor, abs(int(times)))
    return floating(cx, "div", 1.0, product) if times < 0 else product


def _product(cx: Context, factor: Scalar, times: int) -> Scalar:
    product = factor
    for bit in f"{times:b}"[1:]:
        product = arithmetic.binary(cx, "mul", product, product)
        if bit == "1":
            product = arithmetic.binary(cx, "mul", product, factor)
    return product


def _test(cx: Context, op: str, x: Scalar) -> Truth:
    return scalars.truth(cx, floating(cx, op, x))


def divides_by_zero(cx: Context, base: Scalar, exponent: Scalar) -> Truth:
    negative = holds(cx, "lt", exponent, 0)
    zero = negative and arithmetic.is_zero(cx, base)
    return zero and both(cx, both(cx, negative, zero), _test(cx, "isfinite", exponent))


def is_complex(cx: Context, base: Scalar, exponent: Scalar) -> Truth:
    """Whether it is a negative number to a power that is not whole."""
    if not type_of(exponent).floating:
        return False
    fraction = holds(cx, "lt", floating(cx, "floor", exponent), exponent)
    negative = fraction and holds(cx, "lt", base, 0)
    return negative and both(cx, both(cx, fraction, negative), _test(cx, "isfinite", base))


def overflowed(cx: Context, result: Scalar, *operands: Scalar) -> Truth:
    """Whether finite numbers gave an infinite one. In float32 that says nothing of CPython."""
    if isinstance(result, Number) and result.operand.type is not ir.F64:
        return False
    found = _test(cx, "isinf", result)
    for each in operands:
        found = found and both(cx, found, _test(cx, "isfinite", each))
    return found


def _checked_power(cx: Context, base: Scalar, exponent: Scalar) -> Scalar:
    if cx.in_own_formula:
        return float_power(cx, base, exponent)
    pair = base, exponent
    raise_if_plain(cx, pair, lambda: divides_by_zero(cx, *pair), ZeroDivisionError, _ZERO_BASE)
    text = (
        "a negative number to a fractional power is complex. Write `complex(x) ** y` for that, or "
        "`np.power(x, y)` for NaN"
    )
    raise_if_plain(cx, pair, lambda: is_complex(cx, *pair), Unsupported, text)
    result = float_power(cx, *pair)
    if isinstance(exponent, Number) or not 0 <= exponent <= 1:
        text = "Numerical result out of range"
        raise_if_plain(cx, pair, lambda: overflowed(cx, result, *pair), OverflowError, text)
    return result


# Integers


def _integer_power(cx: Context, base: Scalar, exponent: Scalar) -> Scalar:
    classes = dtypes.as_integers(scalars.promoted(base, exponent))
    dtype = dtypes.dtype_of(classes)
    if not isinstance(base, Number) and not isinstance(exponent, Number):
        times = int(exponent)
        if dtypes.numpys(classes):
            return arithmetic.whole(cx, pow(int(base), times, 2**64), classes)
        return arithmetic.whole(cx, int(base) ** min(times, LARGEST_BITS + 2 + times % 2), classes)

    def as_result(number: Scalar) -> Number:
        return scalars.derived(cx, scalars.operand(cx, number, dtype), classes, base, exponent)

    if not isinstance(exponent, Number):
        return _product(cx, as_result(base), int(exponent)) if exponent else as_result(1)
    times_held = scalars.to_int(cx, exponent)
    bits = 63 if scalars.is_wide(times_held) else 31
    if dtype is INT64 and not (cx.formats.int64 and is_numpy(as_result(1)) is not False):
        # Past 64 factors only -1, 0 and 1 do not overflow, and for those only the parity matters.
        parity = scalars.address(cx, "and", times_held, 1)
        times_held = scalars.address(cx, "min", times_held, scalars.address(cx, "add", parity, 64))
        bits = 7
    factor, one = as_result(base), as_result(1)
    product, loop = ir.Local(one.operand.type, None, "power"), ir.Value(ir.I32)
    cx.store(product, one.operand)
    with cx.inside(body := list[ir.Statement]()):  # By squaring, from the highest bit down.
        so_far = as_result(Number(cx.load(product, product.type), classes))
        place = scalars.address(cx, "sub", bits - 1, Number(loop))
        bit = arithmetic.bitwise(cx, "and", arithmetic.shift(cx, "shr", times_held, place), 1)
        step = scalars.select(cx, scalars.truth(cx, bit), factor, one)
        found = arithmetic.binary(cx, "mul", arithmetic.binary(cx, "mul", so_far, so_far), step)
        cx.store(product, scalars.operand(cx, found, dtype))
    cx.emit(ir.For(loop, ir.const(ir.I32, bits), body))
    return as_result(Number(cx.load(product, product.type), classes))
