"""Every IR operation: the types that it takes and gives, and its meaning on constants.

Integer arithmetic wraps. Python's errors are separate `Check`s, on operations such as
`add_overflows`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.ir.nodes import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    LIMITS,
    U32,
    U64,
    ZERO,
    Const,
    Let,
    Load,
    Local,
    Operand,
    Shared,
    Statement,
    Type,
    Value,
    const,
)
from wgfuse.core.philox import below

INTEGERS, FLOATS = frozenset(LIMITS), frozenset([F32, F64])
NUMBERS, BITS = INTEGERS | FLOATS, INTEGERS | {BOOL}
_SCALARS, _ANY = NUMBERS | {BOOL}, frozenset(Type)
_F32, _F64, _U32, _PAIRS = (frozenset(each) for each in ([F32], [F64], [U32], [I64, U64, F64]))


class Op(NamedTuple):
    fold: Callable[..., Any] | None
    takes: frozenset[Type]  # The operands share one of these types, apart from the `leading` ones.
    result: Type | None = None  # None: the type of the last operand.
    leading: tuple[Type, ...] = ()
    typed: bool = False  # Whether `fold` takes that type first.


def _overflows(operation: Callable[[int, int], int]) -> Op:
    def fold(type: Type, a: int, b: int) -> bool:
        return not LIMITS[type][0] <= operation(a, b) <= LIMITS[type][1]

    return Op(fold, frozenset([I32, I64]), BOOL, typed=True)


def _dividing(operation: Callable[[Any, Any], Any], takes: frozenset[Type]) -> Op:
    return Op(lambda a, b: 0 if isinstance(b, int) and b == 0 else operation(a, b), takes)


def _shifting(operation: Callable[[int, int], int]) -> Op:
    return Op(lambda type, a, b: operation(a, b % (32 * type.words)), INTEGERS, typed=True)


def _truncate(x: Any) -> int:
    return int(x) if math.isfinite(x) else 0


def _word(position: int) -> Op:
    return Op(lambda type, x: const(type, x).bits >> 32 * position, _PAIRS, U32, typed=True)


def _from_words(type: Type) -> Op:
    return Op(lambda low, high: Const(type, high << 32 | low).value, _U32, type)


OPS = {
    "add": Op(operator.add, NUMBERS),
    "sub": Op(operator.sub, NUMBERS),
    "mul": Op(operator.mul, NUMBERS),
    "neg": Op(operator.neg, FLOATS),
    "abs": Op(abs, FLOATS | {I32, I64}),
    # For floats, what these give for a NaN is up to the device.
    "min": Op(min, NUMBERS),
    "max": Op(max, NUMBERS),
    # These round down, as Python's do. The `u` forms are for operands that are not negative.
    "floordiv": _dividing(operator.floordiv, NUMBERS),
    "mod": _dividing(operator.mod, NUMBERS),
    "udiv": _dividing(operator.floordiv, INTEGERS),
    "umod": _dividing(operator.mod, INTEGERS),
    "add_overflows": _overflows(operator.add),
    "sub_overflows": _overflows(operator.sub),
    "mul_overflows": _overflows(operator.mul),
    "and": Op(operator.and_, BITS),
    "or": Op(operator.or_, BITS),
    "xor": Op(operator.xor, BITS),
    "not": Op(lambda a: not a if isinstance(a, bool) else ~a, BITS),
    "shl": _shifting(operator.lshift),
    "shr": _shifting(operator.rshift),
    "lt": Op(operator.lt, NUMBERS, BOOL),
    "le": Op(operator.le, NUMBERS, BOOL),
    "eq": Op(operator.eq, _SCALARS, BOOL),
    "select": Op(lambda condition, yes, no: yes if condition else no, _ANY, leading=(BOOL,)),
    # Between integers these wrap. Of a float that is out of range, they give any integer.
    **{f"to_{type.value}": Op(_truncate, _SCALARS - {type}, type) for type in INTEGERS},
    **{f"to_{type.value}": Op(float, _SCALARS - {type}, type) for type in FLOATS},
    # The two words of a 64-bit number, and back.
    "low_word": _word(0),
    "high_word": _word(1),
    **{f"{type.value}_from_words": _from_words(type) for type in _PAIRS},
    "f32_from_word": Op(lambda word: Const(F32, word).value, _U32, F32),
    "f32_word": Op(lambda x: const(F32, x).bits, _F32, U32),
    "isnan": Op(np.isnan, FLOATS, BOOL),
    "isinf": Op(np.isinf, FLOATS, BOOL),
    "isfinite": Op(np.isfinite, FLOATS, BOOL),
    "div": Op(np.divide, FLOATS),
    "pow": Op(np.power, FLOATS),
    "copysign": Op(np.copysign, FLOATS),
    "floor": Op(np.floor, FLOATS),
    "ceil": Op(np.ceil, FLOATS),
    "trunc": Op(np.trunc, FLOATS),
    "rint": Op(np.rint, FLOATS),
    "sqrt": Op(np.sqrt, FLOATS),
    "exp": Op(np.exp, FLOATS),
    "log": Op(np.log, FLOATS),
    "log2": Op(np.log2, FLOATS),
    "log10": Op(np.log10, FLOATS),
    "sin": Op(np.sin, FLOATS),
    "cos": Op(np.cos, FLOATS),
    "tanh": Op(np.tanh, FLOATS),
    "atan2": Op(np.arctan2, FLOATS),
    # Forms that `math_forms` chooses. Those of sines give a pair.
    "sincos": Op(None, FLOATS),
    "sincos_small": Op(None, FLOATS),
    "sincos_fast": Op(None, _F32),
    "sincos_native": Op(None, _F32),
    "log_positive": Op(np.log, FLOATS),  # Of a normal number above zero.
    "box_muller": Op(lambda x, angle: np.sqrt(2 * abs(np.log(x))) * np.cos(angle), _F64),
    "root_cubed": Op(lambda x: np.power(x, 1.5), _F64),
    "inverse_root_cubed": Op(lambda x: np.power(x, -1.5), _F64),
    "tanh_fast": Op(np.tanh, _F32),
    "div_fast": Op(np.divide, _F32),
    "div_moderate": Op(np.divide, _F32),
    # For operands within a factor of `ORDINARY` of 1. The first may also be zero.
    "div_ordinary": Op(np.divide, _F64),
    "sqrt_ordinary": Op(np.sqrt, _F64),
    "mod_near": _dividing(operator.mod, FLOATS),
    "mul_add": Op(None, _F64),  # With one rounding or two, whichever is quicker.
    # In a team: the second operand as a lane has it, and as the lane `mine ^ first` has it.
    "shuffle": Op(None, _SCALARS, leading=(I32,)),
    "swap": Op(None, NUMBERS, leading=(I32,)),
    # Its operand, which a whole workgroup has. This one is known to be so, as barriers require.
    "uniform": Op(lambda x: x, frozenset([BOOL, I32])),
    # The primitives of `Random`, and the tick counter.
    "philox": Op(None, _U32, Type.U32X4),
    # One word of a stream, as `word_at` gives it. `lower_draws` turns these into blocks.
    "draw": Op(None, frozenset([I32, I64]), U32, leading=(U32,) * 8),
    "lane": Op(None, _ANY),
    "below": Op(below, _U32),
    # Its operand, which the driver's optimiser cannot see through.
    "rounded": Op(lambda x: x, NUMBERS),
    # What `fences` puts in, for drivers with fast math.
    "fence": Op(lambda x: x, _F32),
    "sqrt_strict": Op(np.sqrt, _F32),
    **{f"{name}_strict": Op(getattr(operator, name), _F32, BOOL) for name in ("lt", "le", "eq")},
    "progress": Op(None, _ANY, I32),
    # For long work. Only the last passes make these, so none is moved or shared.
    "vector": Op(None, NUMBERS),  # The reverse of `lane`.
    "ratio": Op(lambda a, b: a / max(b, 1), _F32),  # Roughly, and of counts.
    "place": Op(None, _ANY, I32),  # That of the `Pause` to go on from, or zero.
    "fuel": Op(None, _ANY, I32),
    "called": Op(None, _ANY, BOOL),  # Whether the CPU runner is waiting for a `Pause`.
}

# The elementary functions and the draw, each of which takes many instructions.
COSTLY = {"sin", "cos", "sincos", "sincos_small", "tanh", "exp", "log", "pow", "atan2"}
COSTLY |= {"sincos_fast", "sincos_native", "tanh_fast", "log_positive", "box_muller", "draw"}
COSTLY |= {"root_cubed", "inverse_root_cubed"}

SMALL_ANGLE = {F32: 2.0**13, F64: 2.0**17}  # The most that `sincos_small` takes.
# The most by which `div_moderate` divides a number above 1. Its reciprocal is not subnormal.
MODERATE_DIVISOR = 2.0**126
ORDINARY = 2.0**480
LANES = {Type.F32X2: (F32, 2), Type.F64X2: (F64, 2), Type.U32X2: (U32, 2), Type.U32X4: (U32, 4)}
_VECTORS = {lanes: type for type, lanes in LANES.items()}


def result_type(op: str, args: Sequence[Operand]) -> Type:
    if op == "lane":
        return LANES[args[0].type][0]
    if op == "vector":
        return _VECTORS[args[0].type, len(args)]
    if op.startswith("sincos"):
        return _VECTORS[args[0].type, 2]
    return OPS[op].result or args[-1].type


def append(block: list[Statement], op: str, *args: Operand) -> Operand:
    """Adds an operation to the end of a block, unless it folds, and returns its result."""
    if folded := fold(op, args):
        return folded
    result = Value(result_type(op, args))
    block.append(Let(result, op, args))
    return result


def combined(block: list[Statement], op: str, operands: Iterable[Operand]) -> Operand:
    """The same for a chain of one operation, from left to right. It needs at least one operand."""
    return functools.reduce(lambda a, b: append(block, op, a, b), operands)


def load(
    block: list[Statement], memory: Local | Shared, index: Operand = ZERO, type: Type | None = None
) -> Value:
    """The same for a load. `type` is for memory that holds words of any type."""
    block.append(Load(result := Value(type or memory.type), memory, index))
    return result


def fold(op: str, args: Sequence[Operand]) -> Const | None:
    """The result, if all operands are constants.

    No constant expression may reach a WGSL compiler: they reject `1.0 / 0.0` and `2 << 31`,
    even in a branch that never runs.
    """
    for arg in args:
        if not isinstance(arg, Const):
            return None
    return _folded(op, *args)


@functools.lru_cache(maxsize=4096)
def _folded(op: str, *args: Const) -> Const | None:
    meaning, values = OPS[op].fold, [arg.value for arg in args]
    if meaning is None:
        return None
    with np.errstate(all="ignore"):
        result = meaning(args[-1].type, *values) if OPS[op].typed else meaning(*values)
        return const(result_type(op, args), result)
