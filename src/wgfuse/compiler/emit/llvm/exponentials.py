"""Exponentials, logarithms and powers of float32 in vectors, which the C library has no form for.

Those of float64 are routines of `library/libm`. The same series serve here in both types, as a
float32 power needs its logarithm to about 40 bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from wgfuse.compiler.emit.llvm.code import Register, alike, select
from wgfuse.compiler.emit.llvm.operations import OPERATIONS, convert

_LN2_HIGH = 355 / 512  # It is short enough for an exact product with any exponent.
_LN2_LOW = math.log(2) - _LN2_HIGH
_REACH = 110.0  # Beyond ± this, an exponential is zero or infinite in float32.


class _Format(NamedTuple):
    integer: str
    fraction_bits: int
    bias: int
    exp_terms: int
    log_terms: int


_FORMATS = {"float": _Format("i32", 23, 127, 8, 4), "double": _Format("i64", 52, 1023, 11, 7)}


def _bits(x: Register) -> Register:
    return replace(x.cast("bitcast", _FORMATS[x.kind].integer), signed=True)


def _exp(value: Register) -> Register:
    """2ᵏ exp(r), where |r| ≤ ln(2) / 2. 2ᵏ may be out of range, so it is applied in two halves."""
    format = _FORMATS[value.kind]
    x = select(value > _REACH, _REACH, select(value < -_REACH, -_REACH, value))
    rounder = x.like(1.5 * 2**format.fraction_bits)
    shifted = x.intrinsic("fmuladd", 1 / math.log(2), rounder)
    whole, k = shifted - rounder, _bits(shifted) - _bits(rounder)
    r = whole.intrinsic("fmuladd", -_LN2_LOW, whole.intrinsic("fmuladd", -_LN2_HIGH, x))
    result = r.horner([1 / math.factorial(n) for n in reversed(range(format.exp_terms))])
    for half in k >> 1, k - (k >> 1):
        result *= (half + format.bias << format.fraction_bits).cast("bitcast", x.kind)
    return result


def _log_of_normal(x: Register) -> Register:
    """With x = 2ᵏ (1 + f) and s = f / (2 + f), ln(1 + f) = 2 atanh(s), and 2s = f - s f."""
    format = _FORMATS[x.kind]
    k = _bits(x) - _bits(x.like(math.sqrt(0.5))) >> format.fraction_bits
    f = (_bits(x) - (k << format.fraction_bits)).cast("bitcast", x.kind) - 1
    s, whole = f / (f + 2), convert(convert(k, "i32", True), x.kind, False)
    rest = s * s * (s * s).horner([2 / (2 * n + 3) for n in reversed(range(format.log_terms))])
    small = whole.intrinsic("fmuladd", _LN2_LOW, s * (rest - f))
    return whole.intrinsic("fmuladd", _LN2_HIGH, f + small)


def _logarithm(name: str, of_normal: Callable[[Register], Register]) -> Callable[..., Register]:
    def compute(x: Register) -> Register:
        normal = (x > 2.0**-126) & (x < math.inf)
        limit = select(x.equals(0), x.like(-math.inf), select(x > 0, x, math.nan))
        usual = select(normal, of_normal(x), limit)
        return x.code.seldom(~normal & (x > 0), lambda: OPERATIONS[name](x), usual)

    return compute


def _long_log(x: Register) -> Register:
    return _log_of_normal(x.cast("fpext", "double"))


def _in_base(base: int) -> Callable[[Register], Register]:
    return lambda x: (_long_log(x) * (1 / math.log(base))).cast("fptrunc", "float")


def _pow(base: Register, exponent: Register) -> Register:
    x, y = alike(base, exponent)
    usual = _exp(_long_log(x) * y.cast("fpext", "double")).cast("fptrunc", "float")
    vanishes = _bits(x).equals(0) & (y > 0)
    plain = (x > 0) & (x < math.inf) & (abs(y) < math.inf) | vanishes
    return x.code.seldom(~plain, lambda: OPERATIONS["pow"](x, y), select(vanishes, 0, usual))


IN_VECTORS: dict[str, Callable[..., Register]] = {
    "exp": _exp,
    "log": _logarithm("log", _log_of_normal),
    "log2": _logarithm("log2", _in_base(2)),
    "log10": _logarithm("log10", _in_base(10)),
    "pow": _pow,
}
