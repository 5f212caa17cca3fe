"""Does 64-bit integer arithmetic in 32 bits wherever intervals show that to be the same."""

from __future__ import annotations

from wgfuse.compiler.ir.nodes import BOOL, I32, I64, LIMITS, Operand, Type
from wgfuse.compiler.passes.analysis.ranges import Interval
from wgfuse.compiler.passes.common.algebra import Builder

_SAME_IF_SHORT = {"add", "sub", "mul", "abs", "min", "max", "and", "or", "xor", "not", "select"}
_SAME_IF_SHORT |= {"floordiv", "mod", "udiv", "umod", "shl", "shr", "lt", "le", "eq"}
_SAME_IF_SHORT |= {"to_f32", "to_f64", "to_u32"}


def is_short(bounds: Interval | None) -> bool:
    return bounds is not None and LIMITS[I32][0] <= bounds[0] and bounds[1] <= LIMITS[I32][1]


def narrowed(
    b: Builder, op: str, args: tuple[Operand, ...], type: Type, bounds: Interval | None
) -> Operand | None:
    """The same result from 32-bit operands in place of `I64`s, given its own type and bounds."""
    if op not in _SAME_IF_SHORT:
        return None
    if not all(is_short(b.interval(arg)) for arg in args) or (type is I64 and not is_short(bounds)):
        return None
    if op in ("shl", "shr"):  # Each width takes the count modulo its own number of bits.
        low, high = b.interval(args[1]) or LIMITS[I32]
        if low < 0 or high > 31:
            return None
    result = b.op(op, *(arg if arg.type is BOOL else b.op("to_i32", arg) for arg in args))
    return b.op("to_i64", result) if type is I64 else result
