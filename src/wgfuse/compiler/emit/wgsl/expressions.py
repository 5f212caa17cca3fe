"""The text of each operation and constant, with no more brackets than it needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import BOOL, F32, F64, I32, I64, U32, U64
from wgfuse.compiler.ir.ops import LANES


class Precedence(IntEnum):
    """How tightly an expression holds together. Only arithmetic goes without brackets."""

    LOOSE = 0
    SUM = 1
    PRODUCT = 2
    PREFIX = 3
    ATOM = 4


class Text(NamedTuple):
    source: str
    binding: Precedence = Precedence.ATOM

    def within(self, binding: Precedence) -> str:
        return self.source if self.binding >= binding else f"({self.source})"


@dataclass(frozen=True)
class Template:
    """An operation's text. `needs` is how tightly each operand must hold together."""

    pattern: str
    binding: Precedence = Precedence.ATOM
    needs: tuple[Precedence, ...] = ()

    def __call__(self, *args: Text) -> Text:
        needs = self.needs or (Precedence.SUM,) * len(args)
        return Text(self.pattern.format(*map(Text.within, args, needs)), self.binding)


def infix(symbol: str) -> Template:
    if symbol in ("+", "-"):
        return Template(f"{{}} {symbol} {{}}", Precedence.SUM, (Precedence.SUM, Precedence.PRODUCT))
    if symbol in ("*", "/"):
        return Template(
            f"{{}} {symbol} {{}}", Precedence.PRODUCT, (Precedence.PRODUCT, Precedence.PREFIX)
        )
    needs = Precedence.SUM if symbol in ("<", "<=", "==") else Precedence.PREFIX
    return Template(f"{{}} {symbol} {{}}", Precedence.LOOSE, (needs, needs))


def prefix(symbol: str) -> Template:
    return Template(f"{symbol}{{}}", Precedence.PREFIX, (Precedence.ATOM,))


class WgslCall(Template):
    def __call__(self, *args: Text) -> Text:
        # Among several arguments, `a < b, c >> d` would parse as a template.
        binding = Precedence.SUM if len(args) > 1 else Precedence.LOOSE
        return Text(f"{self.pattern}({', '.join(arg.within(binding) for arg in args)})")


_BUILT_IN = ["abs", "ceil", "floor", "max", "min", "sqrt", "trunc"]
_LIBRARY = [
    *("add_overflows", "sub_overflows", "mul_overflows", "below"),
    *("isnan", "isinf", "isfinite", "copysign", "rounded", "div", "div_moderate", "mod_near"),
    *("exp", "log", "log2", "log10", "pow", "tanh", "atan2", "sincos", "sincos_small"),
    *("sincos_fast", "sincos_native", "tanh_fast", "log_positive", "fence"),
]

# By an operation's name, or by its name and the type of its last operand.
OPERATIONS: Mapping[str | tuple[str, ir.Type], Template] = {
    **{name: WgslCall(name) for name in _BUILT_IN},
    **{name: WgslCall(f"wg_{name}") for name in _LIBRARY},
    **{f"{name}_strict": WgslCall(f"wg_{name}") for name in ("lt", "le", "eq", "sqrt")},
    "add": infix("+"),
    "sub": infix("-"),
    "mul": infix("*"),
    "div_fast": infix("/"),
    "neg": prefix("-"),
    "rint": WgslCall("round"),
    # Signed `%` is wrong on NVIDIA's Vulkan driver (wgpu 9578), so none is ever emitted.
    "floordiv": WgslCall("wg_floordiv"),
    "mod": WgslCall("wg_mod"),
    ("floordiv", F32): WgslCall("wg_floordiv_f32"),
    ("mod", F32): WgslCall("wg_mod_f32"),
    "udiv": Template("i32(u32({}) / u32({}))"),
    "umod": Template("i32(u32({}) % u32({}))"),
    ("udiv", U32): infix("/"),
    ("umod", U32): infix("%"),
    "and": infix("&"),
    "or": infix("|"),
    "xor": infix("^"),
    ("xor", BOOL): infix("!="),
    "not": prefix("~"),
    ("not", BOOL): prefix("!"),
    "shl": WgslCall("wg_shl"),
    "shr": WgslCall("wg_shr"),
    ("shl", U32): infix("<<"),
    ("shr", U32): infix(">>"),
    "lt": infix("<"),
    "le": infix("<="),
    "eq": infix("=="),
    "select": Template("select({2}, {1}, {0})"),
    "to_f32": WgslCall("f32"),
    "f32_from_word": WgslCall("bitcast<f32>"),
    "f32_word": WgslCall("bitcast<u32>"),
    "to_i32": WgslCall("i32"),
    "to_u32": WgslCall("u32"),
    "philox": Template("wg_philox(vec4u({}, {}, {}, {}), vec2({}, {}))"),
    ("rounded", I32): Template("({} ^ i32(wg_zero))", needs=(Precedence.PREFIX,)),
    ("rounded", U32): Template("({} ^ wg_zero)", needs=(Precedence.PREFIX,)),
    "lane": Template("{}[{}]"),
    "shuffle": Template("subgroupShuffle({1}, wg_team + u32({0}))"),
    ("shuffle", BOOL): Template("bool(subgroupShuffle(u32({1}), wg_team + u32({0})))"),
    "swap": Template("subgroupShuffleXor({1}, u32({0}))"),
    "progress": Template("i32(status.progress)"),
    ("vector", F32): WgslCall("vec2f"),
    ("vector", U32): WgslCall("vec4u"),
    "ratio": Template("({} / max({}, 1.0))", needs=(Precedence.PRODUCT, Precedence.SUM)),
    "place": Template("wg_place"),
    "fuel": Template("wg_fuel()"),
}


# A 64-bit integer is a pair of words, and so is a float64 on a device that has none of its own.
TYPES = {
    **{type: type.value for type in (BOOL, I32, U32, F32)},
    I64: "vec2u",
    U64: "vec2u",
    F64: "wg_f64",
    ir.Type.F32X2: "vec2f",
    ir.Type.F64X2: "wg_f64x2",
    ir.Type.U32X2: "vec2u",
    ir.Type.U32X4: "vec4u",
}

_ITSELF, _FIRST_WORD = (
    Template("{}", needs=(Precedence.ATOM,)),
    Template("{}.x", needs=(Precedence.ATOM,)),
)
_ANY_TYPE = {"select", "lane", "shuffle", "swap", "and", "or", "xor", "not"}
_ANY_SIGN = {"add", "sub", "mul", "eq", "shl"}
# The rest of those on 64-bit numbers are named for the type, as in `wg_add_i64`.
_WIDE: Mapping[tuple[str, ir.Type], Template] = {
    **{(f"{type.value}_from_words", U32): WgslCall("vec2u") for type in (I64, U64)},
    ("f64_from_words", U32): Template("wg_double(vec2u({}, {}))"),
    ("low_word", F64): Template("wg_bits({}).x"),
    ("high_word", F64): Template("wg_bits({}).y"),
    ("vector", F64): WgslCall("wg_f64x2"),
    ("to_f64", BOOL): Template("wg_to_f64_u32(u32({}))"),
    ("to_i64", U64): _ITSELF,
    ("to_u64", I64): _ITSELF,
    ("to_u64", I32): WgslCall("wg_to_i64_i32"),
    ("udiv", I64): WgslCall("wg_udiv_u64"),
    ("umod", I64): WgslCall("wg_umod_u64"),
    ("floordiv", U64): WgslCall("wg_udiv_u64"),
    ("mod", U64): WgslCall("wg_umod_u64"),
    **{
        key: template
        for pair in (I64, U64)
        for key, template in {
            ("low_word", pair): _FIRST_WORD,
            ("high_word", pair): Template("{}.y", needs=(Precedence.ATOM,)),
            ("to_u32", pair): _FIRST_WORD,
            ("to_i32", pair): Template("i32({}.x)", needs=(Precedence.ATOM,)),
            (f"to_{pair.value}", BOOL): Template("vec2u(u32({}), 0u)"),
            (f"to_{pair.value}", U32): Template("vec2u({}, 0u)"),
            ("rounded", pair): Template("({} ^ vec2(wg_zero))", needs=(Precedence.PREFIX,)),
        }.items()
    },
}
_NATIVE_FLOAT64 = {
    **{op: OPERATIONS[op] for op in ("add", "sub", "mul", "neg", "lt", "le", "eq", "abs", "sqrt")},
    "div": infix("/"),
}


def template_for(let: ir.Let, float64: bool) -> Template:
    """`float64` says whether the device has that type."""
    op, type = let.op, let.args[-1].type if let.args else let.result.type
    if op in _ANY_TYPE or type.words == let.result.type.words == 1:
        return OPERATIONS.get((op, type)) or OPERATIONS[op]
    if float64 and type is F64 and op in _NATIVE_FLOAT64:
        return _NATIVE_FLOAT64[op]
    suffix = I64 if type is U64 and op in _ANY_SIGN else type
    return _WIDE.get((op, type)) or WgslCall(f"wg_{op}_{suffix.value}")


def literal(constant: ir.Const, float64: bool) -> Text:
    type, value = constant.type, constant.value
    if type in LANES:  # Always zero.
        return Text(f"{TYPES[type]}()")
    pair = f"vec2u({constant.bits % 2**32:#x}, {constant.bits >> 32:#x})"
    if type is F64 and float64:
        if not (value == 0 or np.finfo(float).tiny <= abs(value) < np.inf):
            return Text(f"wg_double({pair})")
        source = f"{value}lf"
    elif type.words == 2:
        return Text(
            f"vec2u({value}, 0)"
            if type is not F64 and 0 <= value <= ir.INT_MAX
            else f"{pair[:-1]} /* {value} */)"
        )
    elif type is F32:
        # Tint rejects a constant that is infinite, or whose decimal form overflows. Fast math may
        # drop the sign of a zero.
        if not (constant.bits == 0 or np.finfo(np.float32).tiny <= abs(value) < 3e38):
            return Text(f"wg_float({constant.bits:#x}u)")
        source = str(value)
    elif value == ir.INT_MIN:
        source = f"i32({value})"
    else:
        source = {BOOL: str(value).lower(), I32: str(value), U32: f"{value}u"}[type]
    return Text(source, Precedence.PREFIX if source[0] == "-" else Precedence.ATOM)
