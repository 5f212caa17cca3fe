"""The text of each operation and constant, with no more brackets than it needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import BOOL, F32, I32, U32
from wgfuse.compiler.ir.ops import LANES


class Binding(IntEnum):
    """How tightly an expression holds together. Only arithmetic goes without brackets."""

    LOOSE = 0
    SUM = 1
    PRODUCT = 2
    PREFIX = 3
    ATOM = 4


class Text(NamedTuple):
    source: str
    binding: Binding = Binding.ATOM

    def within(self, binding: Binding) -> str:
        return self.source if self.binding >= binding else f"({self.source})"


@dataclass(frozen=True)
class Template:
    """An operation's text. `needs` is how tightly each operand must hold together."""

    pattern: str
    binding: Binding = Binding.ATOM
    needs: tuple[Binding, ...] = ()

    def __call__(self, *args: Text) -> Text:
        needs = self.needs or (Binding.SUM,) * len(args)
        return Text(self.pattern.format(*map(Text.within, args, needs)), self.binding)


def infix(symbol: str) -> Template:
    if symbol in ("+", "-"):
        return Template(f"{{}} {symbol} {{}}", Binding.SUM, (Binding.SUM, Binding.PRODUCT))
    if symbol in ("*", "/"):
        return Template(f"{{}} {symbol} {{}}", Binding.PRODUCT, (Binding.PRODUCT, Binding.PREFIX))
    needs = Binding.SUM if symbol in ("<", "<=", "==") else Binding.PREFIX
    return Template(f"{{}} {symbol} {{}}", Binding.LOOSE, (needs, needs))


def prefix(symbol: str) -> Template:
    return Template(f"{symbol}{{}}", Binding.PREFIX, (Binding.ATOM,))


class Call(Template):
    def __call__(self, *args: Text) -> Text:
        # Among several arguments, `a < b, c >> d` would parse as a template.
        binding = Binding.SUM if len(args) > 1 else Binding.LOOSE
        return Text(f"{self.pattern}({', '.join(arg.within(binding) for arg in args)})")


_BUILT_IN = ["abs", "ceil", "floor", "max", "min", "sqrt", "trunc"]
_LIBRARY = [
    *("add_overflows", "sub_overflows", "mul_overflows", "below"),
    *("isnan", "isinf", "isfinite", "copysign", "rounded", "div", "div_moderate", "mod_near"),
    *("exp", "log", "log2", "log10", "pow", "tanh", "atan2", "sincos", "sincos_small"),
    *("sincos_fast", "sincos_native", "tanh_fast"),
]

# By an operation's name, or by its name and the type of its last operand.
OPERATIONS: Mapping[str | tuple[str, ir.Type], Template] = {
    **{name: Call(name) for name in _BUILT_IN},
    **{name: Call(f"wg_{name}") for name in _LIBRARY},
    "add": infix("+"),
    "sub": infix("-"),
    "mul": infix("*"),
    "div_fast": infix("/"),
    "neg": prefix("-"),
    "rint": Call("round"),
    # Signed `%` is wrong on NVIDIA's Vulkan driver (wgpu 9578), so none is ever emitted.
    "floordiv": Call("wg_floordiv"),
    "mod": Call("wg_mod"),
    ("floordiv", F32): Call("wg_floordiv_f32"),
    ("mod", F32): Call("wg_mod_f32"),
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
    "shl": Call("wg_shl"),
    "shr": Call("wg_shr"),
    ("shl", U32): infix("<<"),
    ("shr", U32): infix(">>"),
    "lt": infix("<"),
    "le": infix("<="),
    "eq": infix("=="),
    "select": Template("select({2}, {1}, {0})"),
    "to_f32": Call("f32"),
    "to_i32": Call("i32"),
    "to_u32": Call("u32"),
    "philox": Template("wg_philox(vec4u({}, {}, {}, {}), vec2({}, {}))"),
    ("rounded", I32): Template("({} ^ i32(wg_zero))", needs=(Binding.PREFIX,)),
    ("rounded", U32): Template("({} ^ wg_zero)", needs=(Binding.PREFIX,)),
    "lane": Template("{}[{}]"),
    "shuffle": Template("subgroupShuffle({1}, wg_team + u32({0}))"),
    ("shuffle", BOOL): Template("bool(subgroupShuffle(u32({1}), wg_team + u32({0})))"),
    "swap": Template("subgroupShuffleXor({1}, u32({0}))"),
    "progress": Template("i32(status.progress)"),
    ("vector", F32): Call("vec2f"),
    ("vector", U32): Call("vec4u"),
    "ratio": Template("({} / max({}, 1.0))", needs=(Binding.PRODUCT, Binding.SUM)),
    "place": Template("wg_place"),
    "fuel": Template("wg_fuel()"),
}


def literal(constant: ir.Const) -> Text:
    value = constant.value
    if constant.type in LANES:  # Always zero.
        return Text(f"{constant.type.value}()")
    if constant.type is F32:
        # Tint rejects a constant that is infinite, or whose decimal form overflows.
        if not (value == 0 or np.finfo(np.float32).tiny <= abs(value) < 3e38):
            return Text(f"wg_float({constant.bits:#x}u)")
        source = str(value)
    elif value == ir.INT_MIN:
        source = f"i32({value})"
    else:
        source = {BOOL: str(value).lower(), I32: str(value), U32: f"{value}u"}[constant.type]
    return Text(source, Binding.PREFIX if source[0] == "-" else Binding.ATOM)
