"""Each of the IR's operations. All give the same bits for one number as for a vector of them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from wgfuse.compiler.emit.llvm.code import Register, alike, select
from wgfuse.compiler.ir.nodes import F32, UINT_MAX
from wgfuse.compiler.ir.ops import SMALL_ANGLE
from wgfuse.core.philox import KEY_STEPS, MULTIPLIERS, ROUNDS

Held = Register | tuple[Register, ...]


def _from_libm(name: str) -> Callable[..., Register]:
    def call(*operands: Register) -> Register:
        args = alike(*operands)
        result, code = args[0], args[0].code
        symbol = name + "f" * (result.kind == "float")
        for lane in range(code.width if result.wide else 1):
            parts = [arg.lane(lane) for arg in args]
            text = code.call(result.kind, symbol, parts, "nounwind willreturn memory(none)")
            one = code.assign(text, result.kind)
            if not result.wide:
                return one
            result = result.result(f"insertelement {result}, {one}, i32 {lane}")
        return result

    return call


_LIBM = {
    name: _from_libm(name)
    for name in ("exp", "log", "log2", "log10", "pow", "sin", "cos", "tanh", "atan2", "fmod")
}


def _tanh(value: Register) -> Register:
    """A minimax rational fit. Unlike libm's it vectorises."""
    if value.kind == "double":
        return _LIBM["tanh"](value)
    x = select(value > 9, 9, select(value < -9, -9, value))
    top = (x * x).horner([1.3419834e-8, 2.0661273e-5, 0.0034989968, 0.13383982, 1])
    y = x * top / (x * x).horner([7.804735e-7, 0.00032910396, 0.025890209, 0.467173, 1])
    return select((abs(y) > 1) | abs(x).equals(9), x.like(1).intrinsic("copysign", x), y)


def _sincos_small(x: Register) -> tuple[Register, ...]:
    """As `wg_sincos_small` in the WGSL library, which explains it."""
    if x.kind == "double":
        return _LIBM["sin"](x), _LIBM["cos"](x)
    shifted = x.intrinsic("fmuladd", 0.63661975, 12582912.0)
    k, quadrant, r = shifted - 12582912.0, shifted.cast("bitcast", "i32"), x
    for part in 1.5703125, float.fromhex("0x1.fb8p-12"), -1.6292068e-7:
        r = k.intrinsic("fmuladd", -part, r)
    z = r * r
    s = (r * z).intrinsic("fmuladd", z.horner([-0.00019508724, 0.008332113, -0.16666654]), r)
    c = z.horner([-0.0013585788, 0.041655324, -0.49999878, 1])
    even = (quadrant & 1).equals(0)
    pair = (select(even, s, c), quadrant), (select(even, c, s), quadrant + 1)
    sin, cos = (select((turn & 2).equals(0), value, -value) for value, turn in pair)
    return select(x.equals(0), x, sin), cos


def _sincos(x: Register) -> tuple[Register, ...]:
    if x.kind == "double":
        return _sincos_small(x)
    (sin, cos), large = _sincos_small(x), abs(x) > SMALL_ANGLE[F32]
    return (
        x.code.seldom(large, lambda: _LIBM["sin"](x), sin),
        x.code.seldom(large, lambda: _LIBM["cos"](x), cos),
    )


def _divisor(a: Register, b: Register) -> Register:
    """One that cannot trap. Where it differs, the row has faulted, or is not at this point."""
    overflows = a.equals(2 ** (a.bits - 1)) & b.equals(-1) if a.signed else b.equals(0)
    return select(b.equals(0) | overflows, 1, b)


def _opaque(rest: Register) -> Register:
    """LLVM's analysis of a loop takes twice as long for each remainder in a chain of them."""
    nothing = Register(rest.code, "ptr", "null")
    args = [rest, nothing, nothing, rest.code.constant("i32", 0)]
    return rest.result(rest.code.call(rest.kind, f"llvm.annotation.{rest.kind}.p0", args))


def _quotient(a: Register, b: Register, signed: bool) -> Register:
    """Rounded towards zero. Vectors cannot divide integers, but float64 is exact for 32 bits."""
    if a.bits == 32 and (a.wide or b.wide) and not b.is_constant:
        top, bottom = (convert(x, "double", False) for x in (a, _divisor(a, b)))
        return convert(top / bottom, "i32", a.signed)
    return a.binary("sdiv" if signed else "udiv", _divisor(a, b))


def _rest(a: Register, b: Register, signed: bool) -> Register:
    if a.wide or b.wide:
        return a - _quotient(a, b, signed) * b
    return _opaque(a.binary("srem" if signed else "urem", _divisor(a, b)))


def _fmod(a: Register, b: Register) -> Register:
    """The quotient may round up to the next whole number, but the remainder is exact even so."""
    if not (a.wide or b.wide):
        return _LIBM["fmod"](a, b)
    whole = (abs(a) / abs(b)).intrinsic("trunc")
    rest = (-whole).intrinsic("fma", abs(b), abs(a))
    usual = select(rest < 0, rest + abs(b), rest).intrinsic("copysign", a)
    plain = (whole < 2.0 ** (52 if a.kind == "double" else 23)) & (abs(b) < math.inf)
    return a.code.seldom(~plain, lambda: _LIBM["fmod"](a, b), usual)


def _remainder(a: Register, b: Register) -> tuple[Register, Register]:
    """With the sign of `a`, and whether Python's would be `b` more."""
    rest = _fmod(a, b) if a.floating else _rest(a, b, a.signed)
    return rest, ~rest.equals(0) & ((rest < 0) ^ (b < 0))


def _mod(a: Register, b: Register) -> Register:
    rest, short = _remainder(a, b)
    result = select(short, rest + b, rest)
    return result.intrinsic("copysign", b) if a.floating else result


def _floordiv(a: Register, b: Register) -> Register:
    """The quotient that goes with `%`. floor(a / b) would make 1 // 0.1 ten."""
    rest, short = _remainder(a, b)
    if a.floating:
        truncated = (a - rest) / b
        quotient = select(short, truncated - 1, truncated)
        below = quotient.intrinsic("floor")
        whole = select(quotient - below > 0.5, below + 1, below)  # CPython rounds a tie down.
        return select(b.equals(0), a / b, whole.intrinsic("copysign", a / b))
    whole = _quotient(a, b, a.signed)
    return select(short, whole - 1, whole)


def _long(x: Register) -> Register:
    return x.cast("sext" if x.signed else "zext", f"i{2 * x.bits}")


def _philox(*counter_and_key: Register) -> tuple[Register, ...]:
    """Each word stays in the low half of a long one, which is how vectors multiply them."""
    (a, b, c, d), (k0, k1) = map(_long, counter_and_key[:4]), counter_and_key[4:]
    for _ in range(ROUNDS):
        p, q = (a & UINT_MAX) * MULTIPLIERS[0], (c & UINT_MAX) * MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ b ^ _long(k0), q, (p >> 32) ^ d ^ _long(k1), p
        k0, k1 = k0 + KEY_STEPS[0], k1 + KEY_STEPS[1]
    return tuple(word.cast("trunc", "i32") for word in (a, b, c, d))


def _below(high: Register, low: Register, count: Register) -> Register:
    product = _long(high) * _long(count) + (_long(low) * _long(count) >> 32)
    return (product >> 32).cast("trunc", "i32")


def convert(x: Register, kind: str, signed: bool) -> Register:
    """To one of the IR's types."""
    if kind in ("float", "double"):
        floats = "fpext" if kind == "double" else "fptrunc"
        x = x.cast(floats if x.floating else "sitofp" if x.signed else "uitofp", kind)
    elif (
        x.floating
    ):  # Out of range it gives poison, though a check has made sure that it is unused.
        x = x.cast("fptosi" if signed else "fptoui", kind)
        x = x.result(f"freeze {x}")
    elif x.kind != kind:
        x = x.cast("trunc" if x.bits > int(kind[1:]) else "sext" if x.signed else "zext", kind)
    return replace(x, signed=signed)


def _bits(x: Register) -> Register:
    return x.cast("bitcast", "i64")


def _intrinsic(name: str) -> Callable[..., Register]:
    return lambda x, *others: x.intrinsic(name, *others)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **_LIBM,
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "lt", "le")},
    **{name: _intrinsic(name) for name in ("floor", "ceil", "trunc", "rint", "sqrt", "copysign")},
    "add_overflows": lambda a, b: ((a ^ (a + b)) & (b ^ (a + b))) < 0,
    "sub_overflows": lambda a, b: ((a ^ b) & (a ^ (a - b))) < 0,
    "mul_overflows": lambda a, b: ~(_long(a) * _long(b)).equals(_long(a * b)),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shl": lambda a, b: a << (b & a.bits - 1),
    "shr": lambda a, b: a >> (b & a.bits - 1),
    "eq": Register.equals,
    "min": lambda a, b: select(b < a, b, a),
    "max": lambda a, b: select(a < b, b, a),
    "select": select,
    "div": operator.truediv,
    "div_moderate": operator.truediv,
    "div_fast": operator.truediv,
    "floordiv": _floordiv,
    "mod": _mod,
    "mod_near": lambda a, b: a + select(a < 0, b, select(b <= a, -b, 0)),
    "udiv": lambda a, b: _quotient(a, b, signed=False),
    "umod": lambda a, b: _rest(a, b, signed=False),
    "isnan": lambda x: ~x.equals(x),
    "isinf": lambda x: abs(x).equals(math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "low_word": lambda x: _bits(x).cast("trunc", "i32"),
    "high_word": lambda x: (_bits(x) >> 32).cast("trunc", "i32"),
    "f64_from_words": lambda low, high: (_long(high) << 32 | _long(low)).cast("bitcast", "double"),
    "f32_word": lambda x: x.cast("bitcast", "i32"),
    "f32_from_word": lambda word: word.cast("bitcast", "float"),
    "mul_add": _intrinsic("fmuladd"),
    "vector": lambda *lanes: lanes,
    "tanh": _tanh,
    "sincos": _sincos,
    "sincos_small": _sincos_small,
    "philox": _philox,
    "below": _below,
    "rounded": lambda x: x,  # LLVM never fuses or reorders unless it is asked to.
    "ratio": lambda a, b: a / select(b < 1, 1, b),
}
