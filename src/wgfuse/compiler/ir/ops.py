"""Every IR operation: the type that it gives, and its meaning on constants.

Operands share one type, except for `select`'s condition. Integer arithmetic wraps; Python's
errors are separate `Check`s on operations such as `add_overflows`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.ir.nodes import (
    BOOL,
    F32,
    I32,
    INT_MAX,
    INT_MIN,
    U32,
    ZERO,
    Const,
    Let,
    Load,
    Local,
    Operand,
    Statement,
    Type,
    Value,
    const,
)
from wgfuse.core.philox import below


class Op(NamedTuple):
    fold: Callable[..., Any] | None
    result: Type | None = None  # None: the type of the last operand.


def _overflows(operation: Callable[[int, int], int]) -> Op:
    return Op(lambda a, b: not INT_MIN <= operation(a, b) <= INT_MAX, BOOL)


def _dividing(operation: Callable[[Any, Any], Any]) -> Op:
    return Op(lambda a, b: 0 if isinstance(b, int) and b == 0 else operation(a, b))


def _truncate(x: Any) -> int:
    return int(x) if math.isfinite(x) else 0


OPS = {
    "add": Op(operator.add),
    "sub": Op(operator.sub),
    "mul": Op(operator.mul),
    "neg": Op(operator.neg),
    "abs": Op(abs),
    # For floats, what these give for a NaN is up to the device.
    "min": Op(min),
    "max": Op(max),
    # These round down, as Python's do. The `u` forms are for operands that are not negative.
    "floordiv": _dividing(operator.floordiv),
    "mod": _dividing(operator.mod),
    "udiv": _dividing(operator.floordiv),
    "umod": _dividing(operator.mod),
    "add_overflows": _overflows(operator.add),
    "sub_overflows": _overflows(operator.sub),
    "mul_overflows": _overflows(operator.mul),
    "and": Op(operator.and_),
    "or": Op(operator.or_),
    "xor": Op(operator.xor),
    "not": Op(lambda a: not a if isinstance(a, bool) else ~a),
    "shl": Op(lambda a, b: a << (b & 31)),
    "shr": Op(lambda a, b: a >> (b & 31)),
    "lt": Op(operator.lt, BOOL),
    "le": Op(operator.le, BOOL),
    "eq": Op(operator.eq, BOOL),
    "select": Op(lambda condition, yes, no: yes if condition else no),
    "to_f32": Op(float, F32),
    "single": Op(np.float32),  # Rounds to float32, in a double-precision kernel.
    "to_i32": Op(_truncate, I32),
    "to_u32": Op(_truncate, U32),
    "isnan": Op(np.isnan, BOOL),
    "isinf": Op(np.isinf, BOOL),
    "isfinite": Op(np.isfinite, BOOL),
    "div": Op(np.divide),
    "pow": Op(np.power),
    "copysign": Op(np.copysign),
    "floor": Op(np.floor),
    "ceil": Op(np.ceil),
    "trunc": Op(np.trunc),
    "rint": Op(np.rint),
    "sqrt": Op(np.sqrt),
    "exp": Op(np.exp),
    "log": Op(np.log),
    "log2": Op(np.log2),
    "log10": Op(np.log10),
    "sin": Op(np.sin),
    "cos": Op(np.cos),
    "tanh": Op(np.tanh),
    "atan2": Op(np.arctan2),
    # Forms that `math_forms` chooses.
    "sincos": Op(None, Type.F32X2),
    "sincos_small": Op(None, Type.F32X2),
    "sincos_fast": Op(None, Type.F32X2),
    "sincos_native": Op(None, Type.F32X2),
    "tanh_fast": Op(np.tanh),
    "div_fast": Op(np.divide),
    "div_moderate": Op(np.divide),
    "mod_near": _dividing(operator.mod),
    # In a team: the second operand as a lane has it, and as the lane `mine ^ first` has it.
    "shuffle": Op(None),
    "swap": Op(None),
    # The primitives of `Random`, and the tick counter.
    "philox": Op(None, Type.U32X4),
    "lane": Op(None),
    "below": Op(below),
    "rounded": Op(lambda x: x),  # Its operand, which the driver's optimiser cannot see through.
    "progress": Op(None, I32),
    # For long work. Only the last passes make these, so none is moved or shared.
    "vector": Op(None),  # The reverse of `lane`.
    "ratio": Op(lambda a, b: a / max(b, 1)),  # Roughly, and of counts.
    "place": Op(None, I32),  # That of the `Pause` to go on from, or zero.
    "fuel": Op(None, I32),
    "called": Op(None, BOOL),  # Whether the CPU runner is waiting for a `Pause`.
}

SMALL_ANGLE = 8192.0  # The most that `sincos_small` takes, as in `wg_sincos`.
LANES = {Type.F32X2: (F32, 2), Type.U32X4: (U32, 4)}


def result_type(op: str, args: Sequence[Operand]) -> Type:
    if op == "lane":
        return LANES[args[0].type][0]
    if op == "vector":
        return next(type for type, lanes in LANES.items() if lanes == (args[0].type, len(args)))
    return OPS[op].result or args[-1].type


def append(block: list[Statement], op: str, *args: Operand) -> Operand:
    """Adds an operation to the end of a block, unless it folds, and returns its result."""
    if folded := fold(op, args):
        return folded
    result = Value(result_type(op, args))
    block.append(Let(result, op, args))
    return result


def load(
    block: list[Statement], memory: Local, index: Operand = ZERO, type: Type | None = None
) -> Value:
    """The same for a load. `type` is for memory that holds words of any type."""
    block.append(Load(result := Value(type or memory.type), memory, index))
    return result


def fold(op: str, args: Sequence[Operand]) -> Const | None:
    """The result, if all operands are constants.

    No constant expression may reach a WGSL compiler: they reject `1.0 / 0.0` and `2 << 31`,
    even in a branch that never runs.
    """
    meaning = OPS[op].fold
    values = [arg.value for arg in args if isinstance(arg, Const)]
    if meaning is None or len(values) < len(args):
        return None
    with np.errstate(all="ignore"):
        return const(result_type(op, args), meaning(*values))
