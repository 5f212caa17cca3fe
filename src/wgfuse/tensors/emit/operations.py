"""The text of each operation on scalars. Most functions of floats come from the Python compiler."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wgfuse.compiler.library.math.gamma_functions import lgamma
from wgfuse.compiler.pipeline import compile_function
from wgfuse.tensors import kernels
from wgfuse.tensors.dtypes import BFLOAT16, BOOL, FLOAT16, INT8, INT16, INT64, UINT8, ElementType


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _rsqrt(x: Any) -> Any:
    return 1 / np.sqrt(x)


_FROM_NUMPY = [
    *("sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin"),
    *("acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "floor", "ceil", "trunc"),
    *("rint", "divide", "power", "atan2", "hypot", "copysign", "floor_divide", "fmod"),
]
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _FROM_NUMPY},
    **{function.__name__: function for function in (math.erf, math.erfc)},
    "lgamma": lgamma,  # That of `math` raises at its poles.
    "sigmoid": _sigmoid,
    "rsqrt": _rsqrt,
}
# These are x itself for a tiny x, which must not be flushed to zero.
_X_NEAR_ZERO = "sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "expm1", "log1p"
_GRADUAL = "add sub mul maximum minimum fmax fmin remainder"  # They are all in subnormals.wgsl.

_ANY = {"select": "select({2}, {1}, {0})", "after": "{0}"}
# Each result is hidden from the driver, which would reorder sums, and merge constants that then
# overflow. So fusion changes no bit of elementwise work. "plus" and "times" are for inner loops.
_FLOATS = {
    **{name: f"wg_gradual_{name}({{}}, {{}})" for name in _GRADUAL.split()},
    **{name: f"select(wg_do_{name}({{0}}), {{0}}, wg_under({{0}}, -100))" for name in _X_NEAR_ZERO},
    "plus": "{} + {}",
    "times": "{} * {}",
    "neg": "bitcast<f32>(bitcast<u32>({}) ^ 0x80000000u)",
    "abs": "bitcast<f32>(wg_abs_bits({}))",
    "lt": "wg_ordered({0}, {1}) & (wg_rank({0}) < wg_rank({1}))",
    "le": "wg_ordered({0}, {1}) & (wg_rank({0}) <= wg_rank({1}))",
    "eq": "wg_ordered({0}, {1}) & (wg_rank({0}) == wg_rank({1}))",
    "isnan": "wg_isnan({})",
    "isinf": "wg_isinf({})",
    "signbit": "bitcast<i32>({}) < 0",
}
_INTEGERS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "neg": "-{}",
    "abs": "abs({})",
    "and": "{} & {}",
    "or": "{} | {}",
    "xor": "{} ^ {}",
    "not": "~{}",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "eq": "{} == {}",
    "signbit": "{} < 0",
    "maximum": "max({}, {})",
    "minimum": "min({}, {})",
    "floor_divide": "wg_floordiv({}, wg_divisor({}))",
    "trunc_divide": "wg_truncdiv({}, wg_divisor({}))",
    "remainder": "wg_mod({}, wg_divisor({}))",
    "fmod": "{0} - wg_truncdiv({0}, wg_divisor({1})) * {1}",
    "shift_left": "wg_shift_left_i32({}, {})",
    "shift_right": "wg_shift_right_i32({}, {})",
    "position": "wg_position({}, {})",
    "wrapped": "select({0}, {0} + {1}, {0} < 0)",
}
_LONGS = {
    **_INTEGERS,
    **{name: f"wg_long_{name}({{}}, {{}})" for name in ("add", "sub", "mul", "shift_left")},
    "neg": "wg_long_sub(0, {})",
    "abs": "wg_long_sub(max({0}, 0), min({0}, 0))",
    "floor_divide": "wg_long_quotient({0}, {1}, wg_floordiv({0}, wg_divisor({1})))",
    "trunc_divide": "wg_long_quotient({0}, {1}, wg_truncdiv({0}, wg_divisor({1})))",
}
_BOOLEANS = {
    **dict.fromkeys(["and", "mul", "minimum"], "{} & {}"),
    **dict.fromkeys(["or", "add", "maximum"], "{} | {}"),
    "xor": "{} != {}",
    "not": "!{}",
    "signbit": "false",
    "eq": "{} == {}",
    "lt": "!{} & {}",
    "le": "!{} | {}",
}
_NARROWING = {
    FLOAT16: "unpack2x16float(wg_float16_bits({})).x",
    BFLOAT16: "bitcast<f32>(wg_bfloat16_bits({}) << 16)",
    INT16: "extractBits({}, 0u, 16u)",
    INT8: "extractBits({}, 0u, 8u)",
    UINT8: "{} & 0xff",
}
_TO_WORD = {"f32": "bitcast<u32>({})", "i32": "bitcast<u32>({})", "bool": "u32({})"}
_FROM_WORD = {"f32": "bitcast<f32>({})", "i32": "bitcast<i32>({})", "bool": "({} != 0)"}


def _table(dtype: ElementType) -> dict[str, str]:
    return {"f32": _FLOATS, "bool": _BOOLEANS}.get(dtype.held) or (
        _LONGS if dtype is INT64 else _INTEGERS
    )


def exists(op: str, dtype: ElementType) -> bool:
    return op in _table(dtype) or (dtype.floating and op in FUNCTIONS)


def text(op: str, dtype: ElementType, operands: Sequence[str]) -> str:
    """`dtype` is that of the operands."""
    pattern = _ANY.get(op) or _table(dtype).get(op)
    if pattern:
        return pattern.format(*operands)
    gradual = f"wg_gradual_{op}"
    return f"{gradual if kernels.library().get(gradual) else f'wg_do_{op}'}({', '.join(operands)})"


def conversion(operand: str, old: ElementType, new: ElementType) -> str:
    if new is BOOL:
        return f"(wg_word({operand}) << 1) != 0" if old.floating else f"{operand} != 0"
    if old.floating and new is INT64:
        return f"wg_long({operand})"
    held = operand if old.held == new.held else f"{new.held}({operand})"
    return _NARROWING.get(new, "{}").format(held)


def to_word(operand: str, dtype: ElementType) -> str:
    return _TO_WORD[dtype.held].format(operand)


def from_word(word: str, dtype: ElementType) -> str:
    return _FROM_WORD[dtype.held].format(word)


@functools.cache
def function_source(name: str) -> str | None:
    """Compiles the function that `text` calls by this name, if it is one of `FUNCTIONS`."""
    function = FUNCTIONS.get(name.removeprefix("wg_do_")) if name.startswith("wg_do_") else None
    return function and compile_function(name, function, getattr(function, "nin", 1))
