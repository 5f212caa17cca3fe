"""The functions of numbers that are an operation of the IR, or little more."""

from __future__ import annotations

import ast
import math

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import BOOL, FLOAT32, FLOAT64, DType
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, powers, scalars
from wgfuse.compiler.frontend.operations import coercion, operators
from wgfuse.compiler.frontend.operations.operators import Function, named
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Array, Number, Scalar, is_numpy, type_of
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.math import domain_errors
from wgfuse.compiler.library.math.ufuncs import as_number, define_plain, define_ufunc
from wgfuse.compiler.library.registry import handles
from wgfuse.core import philox


def _scaled(factor: float) -> Function:
    return lambda cx, x: arithmetic.floating(cx, "mul", scalars.to_float(cx, x), factor)


def _float_op(op: str) -> Function:
    return named(arithmetic.floating, op)


def _tan(cx: Context, x: Scalar) -> Scalar:
    sin, cos = (arithmetic.floating(cx, op, x) for op in ("sin", "cos"))
    return arithmetic.floating(cx, "div", sin, cos)


def _rounding(op: str) -> Function:
    """Whole numbers are left as they are, in NumPy as in `math`."""
    return lambda cx, x: arithmetic.floating(cx, op, x) if type_of(x).floating else x


def _to_whole(op: str) -> Function:
    return lambda cx, x: scalars.to_int(cx, _rounding(op)(cx, x))


def _square(cx: Context, x: Scalar) -> Scalar:
    if type_of(x) is BOOL:
        return scalars.cast(cx, x, DType.INT8)
    return powers.power(cx, scalars.as_kind(x, True), 2)


def _float_power(cx: Context, x: Scalar, y: Scalar) -> Scalar:
    return powers.float_power(cx, scalars.cast(cx, x, FLOAT64), y)


def _sign(cx: Context, x: Scalar) -> Scalar:
    result = x  # Zero and NaN are their own signs.
    for op, sign in ("gt", 1), ("lt", -1):
        if sign > 0 or type_of(x).numpy.kind != "u":
            holds = inequalities.holds(cx, op, x, 0)
            result = scalars.select(cx, holds, scalars.cast(cx, sign, type_of(x)), result)
    return result


def _where(cx: Context, condition: Scalar, yes: Scalar, no: Scalar) -> Scalar:
    classes = dtypes.of_kind(scalars.promoted(yes, no), numpy=True)
    sides = (scalars.cast(cx, side, dtypes.dtype_of(classes)) for side in (yes, no))
    chosen = scalars.select(cx, scalars.truth(cx, condition), *sides)
    # NumPy's type comes from both sides, whichever is chosen.
    return (
        Number(chosen.operand, classes, chosen.specialisations)
        if isinstance(chosen, Number)
        else chosen
    )


def _logical(op: str) -> Function:
    return lambda cx, a, b: arithmetic.bitwise(cx, op, scalars.truth(cx, a), scalars.truth(cx, b))


def _extreme(op: str) -> Function:
    return lambda cx, a, b: inequalities.extreme(cx, op, a, b, numpy=True)


def _cast(type: DType) -> Function:
    return lambda cx, x: scalars.cast(cx, x, type)


def _to_float32(cx: Context, x: Scalar) -> Scalar:
    """It rounds even where every float is held as a float64."""
    if not isinstance(x, Number):
        with np.errstate(over="ignore"):
            return np.float32(scalars.as_float(x))
    return Number(
        scalars.converted(cx, x.operand, ir.F32), frozenset([np.float32]), x.specialisations
    )


# NumPy's function, `math`'s, the number of arguments, and the meaning.
_SHARED: list[tuple[object, object, int, Function]] = [
    (np.sqrt, math.sqrt, 1, _float_op("sqrt")),
    (np.exp, math.exp, 1, _float_op("exp")),
    (np.log2, math.log2, 1, _float_op("log2")),
    (np.log10, math.log10, 1, _float_op("log10")),
    (np.sin, math.sin, 1, _float_op("sin")),
    (np.cos, math.cos, 1, _float_op("cos")),
    (np.tan, math.tan, 1, _tan),
    (np.tanh, math.tanh, 1, _float_op("tanh")),
    (np.arctan, math.atan, 1, lambda cx, x: arithmetic.floating(cx, "atan2", x, 1.0)),
    (np.arctan2, math.atan2, 2, _float_op("atan2")),
    (np.radians, math.radians, 1, _scaled(math.pi / 180)),
    (np.degrees, math.degrees, 1, _scaled(180 / math.pi)),
    (np.fabs, math.fabs, 1, _float_op("abs")),
    (np.copysign, math.copysign, 2, _float_op("copysign")),
    (np.isnan, math.isnan, 1, _float_op("isnan")),
    (np.isinf, math.isinf, 1, _float_op("isinf")),
    (np.isfinite, math.isfinite, 1, _float_op("isfinite")),
]

_UFUNCS: list[tuple[object, int, Function]] = [
    (np.log, 1, _float_op("log")),
    (np.deg2rad, 1, _scaled(math.pi / 180)),
    (np.rad2deg, 1, _scaled(180 / math.pi)),
    (np.absolute, 1, arithmetic.absolute),
    (np.square, 1, _square),
    (np.sign, 1, _sign),
    (np.floor, 1, _rounding("floor")),
    (np.ceil, 1, _rounding("ceil")),
    (np.trunc, 1, _rounding("trunc")),
    (np.fix, 1, _rounding("trunc")),
    (np.rint, 1, _float_op("rint")),
    (np.float_power, 2, _float_power),
    (np.minimum, 2, _extreme("min")),
    (np.maximum, 2, _extreme("max")),
    (np.logical_and, 2, _logical("and")),
    (np.logical_or, 2, _logical("or")),
    (np.logical_xor, 2, _logical("xor")),
    (np.logical_not, 1, lambda cx, x: scalars.negate(cx, scalars.truth(cx, x))),
    (np.float32, 1, _to_float32),
    *((type.cls, 1, _cast(type)) for type in DType if type is not FLOAT32),
    (philox.rounded, 1, _float_op("rounded")),
]

_OPERATORS: list[tuple[np.ufunc, type[ast.AST]]] = [
    (np.add, ast.Add),
    (np.subtract, ast.Sub),
    (np.multiply, ast.Mult),
    (np.divide, ast.Div),
    (np.floor_divide, ast.FloorDiv),
    (np.mod, ast.Mod),
    (np.power, ast.Pow),
    (np.negative, ast.USub),
    (np.positive, ast.UAdd),
    (np.invert, ast.Invert),
    (np.bitwise_and, ast.BitAnd),
    (np.bitwise_or, ast.BitOr),
    (np.bitwise_xor, ast.BitXor),
    (np.left_shift, ast.LShift),
    (np.right_shift, ast.RShift),
    (np.less, ast.Lt),
    (np.less_equal, ast.LtE),
    (np.greater, ast.Gt),
    (np.greater_equal, ast.GtE),
    (np.equal, ast.Eq),
    (np.not_equal, ast.NotEq),
]

_PLAIN: list[tuple[object, int, Function]] = [
    (math.floor, 1, _to_whole("floor")),
    (math.ceil, 1, _to_whole("ceil")),
    (math.trunc, 1, _to_whole("trunc")),
    (math.pow, 2, _float_power),
]


def _on_numpy_numbers(function: Function) -> Function:
    """One of Python's numbers still takes the width of the other operand, if that is NumPy's."""

    def as_ufunc(cx: Context, *values: Scalar) -> Scalar:
        if not any(map(is_numpy, values)):
            values = tuple(scalars.as_kind(value, True) for value in values)
        return function(cx, *values)

    return as_ufunc


def _register() -> None:
    for ufunc, plain, count, function in _SHARED:
        define_ufunc(ufunc, count, function)
        define_plain(plain, count, function)
    for original, count, function in _UFUNCS:
        define_ufunc(original, count, function)
    for original, op in _OPERATORS:
        define_ufunc(original, original.nin, _on_numpy_numbers(operators.SCALAR[op][1]))
    for original, count, function in _PLAIN:
        define_plain(original, count, function)


_register()


@handles(float)
def _float(cx: Context, value: object = 0.0, /) -> Scalar:
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError as error:
            cx.fault(ValueError, str(error))
    return scalars.to_float(cx, scalars.as_kind(as_number(cx, value), False))


@handles(int)
def _int(cx: Context, value: object = 0, /, base: object = None) -> Scalar:
    if isinstance(value, str):
        try:
            return int(value, 10 if base is None else scalars.constant(cx, base, "A base"))
        except ValueError as error:
            cx.fault(ValueError, str(error))
    if base is not None:
        cx.refuse("`int` takes a base only with a string.")
    return _to_whole("trunc")(cx, as_number(cx, value))


@handles(abs)
def _abs(cx: Context, value: object, /) -> object:
    number = value if isinstance(value, Array) and not value.listed else as_number(cx, value)
    return coercion.elementwise(cx, arithmetic.absolute, number)


@handles(math.log)
def _log(cx: Context, x: object, base: object = None, /) -> Scalar:
    def logarithm(value: object) -> Scalar:
        number = scalars.as_kind(as_number(cx, value), False)
        return domain_errors.checked(cx, math.log, _float_op("log"), [number])

    return logarithm(x) if base is None else arithmetic.divide(cx, logarithm(x), logarithm(base))


@handles(np.where)
def _where_or_nonzero(cx: Context, condition: object, /, *sides: object) -> object:
    if len(sides) not in (0, 2):
        cx.refuse("`np.where` needs both `x` and `y`, or neither.", "Give both.")
    if not sides:
        return cx.call(np.nonzero, [condition], {})
    result = coercion.elementwise(cx, _where, condition, *sides)
    return result if isinstance(result, Array) else scalars.as_kind(result, True)
