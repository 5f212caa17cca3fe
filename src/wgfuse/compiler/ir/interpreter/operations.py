"""What each operation gives. Integers and booleans are Python's, and floats are NumPy's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import LANES, MODERATE_DIVISOR, OPS, ORDINARY, SMALL_ANGLE
from wgfuse.core.philox import philox, word_at

JUNK_BYTE = 0x5A  # As an index it is out of range, and as a float it is large but finite.

Function = Callable[..., Any]


@functools.cache
def junk(type: ir.Type) -> Any:
    if type in LANES:
        return (junk(LANES[type][0]),) * LANES[type][1]
    return ir.Const(type, int.from_bytes([JUNK_BYTE] * 4 * type.words)).value


def value_of(constant: ir.Const) -> Any:
    if constant.type in LANES:  # The only such constant is zero.
        type, count = LANES[constant.type]
        return (ir.Const(type, 0).value,) * count
    return constant.value


def _sincos(x: Any) -> tuple[Any, Any]:
    return np.sin(x), np.cos(x)


# Those that the compiler never folds. `thread` has the ones that depend on more than the operands.
_UNFOLDED: dict[str, Function] = {
    "sincos": _sincos,
    "sincos_small": _sincos,
    "sincos_fast": _sincos,
    "sincos_native": _sincos,
    "mul_add": lambda a, b, c: a * b + c,
    "philox": lambda *words: tuple(map(int, philox(*words))),
    "draw": word_at,
    "lane": lambda vector, lane: vector[lane],
    "vector": lambda *lanes: lanes,
}


def _domain(op: str, given: ir.Type, result: ir.Type) -> Callable[..., bool] | None:
    """A test of the operands, for an operation that is defined only for some."""
    if op in ("udiv", "umod"):
        return lambda a, b: a >= 0 and b > 0
    if op in ("floordiv", "mod") and not given.floating:
        return lambda a, b: b != 0
    if op in ("min", "max") and given.floating:
        return lambda a, b: a == a and b == b
    if op.startswith("to_") and given.floating and not result.floating:
        low, high = ir.LIMITS[result]
        return lambda x: low - 1 < float(x) < high + 1
    if op == "log_positive":
        return lambda x: np.finfo(np.float32).tiny <= x < np.inf
    if op == "div_ordinary":
        return lambda a, b: all(1 / ORDINARY <= abs(x) < ORDINARY for x in (a or 1, b))
    if op == "sqrt_ordinary":
        return lambda x: 1 / ORDINARY <= (x or 1) < ORDINARY
    # These three are defined for NaN, which fails every comparison.
    if op == "sincos_small":
        return lambda x: not abs(x) > SMALL_ANGLE[given]
    if op == "div_moderate":
        return lambda a, b: not (abs(a) > 1 and abs(b) > MODERATE_DIVISOR)
    if op == "mod_near":
        return lambda a, b: not (a <= -b or a >= 2 * b)
    return None


def _conversion(type: ir.Type) -> Function:
    """Integers wrap, and floats round."""
    if type in ir.LIMITS:
        low, high = ir.LIMITS[type]
        return lambda x: n if low <= (n := int(x)) <= high else (n - low) % (high - low + 1) + low
    return {ir.BOOL: bool, ir.F32: np.float32, ir.F64: np.float64}.get(type, tuple)


@functools.cache
def meaning(op: str, given: ir.Type, result: ir.Type, arity: int) -> Function:
    """`given` is the type of the last operand."""
    function = OPS[op].fold or _UNFOLDED[op]
    if OPS[op].typed:
        function = functools.partial(function, given)
    convert, defined, undefined = _conversion(result), _domain(op, given, result), junk(result)
    if defined is not None:
        return lambda *args: convert(function(*args)) if defined(*args) else undefined
    if arity == 2:  # Most have two operands, and such a call takes half as long without a star.
        return lambda a, b: convert(function(a, b))
    return lambda *args: convert(function(*args))
