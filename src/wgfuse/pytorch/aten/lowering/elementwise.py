"""Elementwise operations with broadcasting, casts, and tensors that are made from nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from wgfuse.compiler.ir.nodes import INT_MAX
from wgfuse.pytorch import internals
from wgfuse.pytorch.aten.lowering.table import (
    LoweringContext,
    Number,
    Operand,
    aten,
    dtype_of,
    library,
    lowers,
    number,
    prims,
)
from wgfuse.tensors import scalars
from wgfuse.tensors.dtypes import BOOL, TOO_WIDE, ElementType, NoKernel
from wgfuse.tensors.emit import operations
from wgfuse.tensors.graph import Node
from wgfuse.tensors.indices import Polynomial, Shape
from wgfuse.tensors.scalars import Scalar, cast, constant, select

MAX_POWER = 8  # Up to this, a whole power is a product.

library.define("require(Tensor x, Tensor holds, str problem) -> Tensor")
# It gives `x`, and raises for an element of that whose element of `holds` is false.
require = torch.ops.wgfuse.require.default


def _require_by_pytorch(x: Any, holds: Any, problem: str) -> Any:
    if not holds.all():
        raise RuntimeError(f"{problem}.")
    return x.clone()


library.impl("require", _require_by_pytorch, "CompositeExplicitAutograd")
torch.library.register_fake(require, lambda x, *_: torch.empty_like(x), lib=library)


@lowers(require)
def _require(cx: LoweringContext, x: Node, holds: Node, problem: str) -> Node:
    def element(at: Shape) -> Scalar:
        check = scalars.make("require", BOOL, cx.broadcast(holds, at, BOOL), problem)
        return scalars.make("after", x.dtype, x[at], check)

    return cx.map(element)


def _apply(op: str, *args: Scalar) -> Scalar:
    if not operations.exists(op, args[-1].dtype):
        raise NoKernel(args[-1].dtype.name)
    return scalars.apply(op, *args)


def _map(
    cx: LoweringContext,
    formula: Callable[..., Scalar],
    *operands: Operand,
    common: ElementType | None = None,
) -> Node:
    """Operands are brought to one type, and then to its working type. Arithmetic takes Python's
    numbers straight to the second, as PyTorch's does."""
    dtype = common or cx.dtype

    def element(at: Shape) -> Scalar:
        return formula(
            *(
                cast(cx.broadcast(each, at, dtype), dtype.working)
                if common or isinstance(each, Node)
                else number(each, dtype.working)
                for each in operands
            )
        )

    return cx.map(element)


def _common(cx: LoweringContext) -> ElementType:
    return dtype_of(internals.promoted_dtype(*cx.examples))


def _overloads(name: str) -> list[Any]:
    packet = getattr(aten, name)
    usual = "default", "Tensor", "Scalar", "Tensor_Scalar", "Scalar_Tensor", "Tensor_Tensor"
    found = [getattr(packet, each) for each in usual if each in packet.overloads()]
    return [op for op in found if "Tensor" in str(internals.schema_of(op).returns[0].type)]


def _define(
    name: str,
    formula: Callable[..., Scalar],
    common: Callable[[LoweringContext], ElementType] | None = None,
) -> None:
    @lowers(*_overloads(name))
    def lower(cx: LoweringContext, *operands: Operand) -> Node:
        return _map(cx, formula, *operands, common=common(cx) if common else None)


def _whole_or(op: str) -> Callable[[Scalar], Scalar]:
    return lambda x: _apply(op, x) if x.dtype.floating else x


def _only_floats(op: str) -> Callable[[Scalar], Scalar]:
    return lambda x: _apply(op, x) if x.dtype.floating else constant(False, BOOL)


def _floats_or(op: str, otherwise: str) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda a, b: _apply(op if a.dtype.floating else otherwise, a, b)


def _sign(x: Scalar) -> Scalar:
    zero, one = constant(0, x.dtype), constant(1, x.dtype)
    return select(
        _apply("lt", zero, x), one, select(_apply("lt", x, zero), constant(-1, x.dtype), zero)
    )


def _relu(x: Scalar) -> Scalar:
    zero = constant(0, x.dtype)
    return select(_apply("lt", x, zero), zero, x)


_SAME_NAME = """
neg abs mul sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
asinh acosh atanh atan2 hypot copysign erf erfc lgamma sigmoid maximum minimum remainder fmod
"""
_ARITHMETIC: dict[str, Callable[..., Scalar]] = {
    **{name: functools.partial(_apply, name) for name in _SAME_NAME.split()},
    **{f"bitwise_{op}": functools.partial(_apply, op) for op in ("and", "or", "xor", "not")},
    **dict.fromkeys(["bitwise_left_shift", "__lshift__"], functools.partial(_apply, "shift_left")),
    **dict.fromkeys(
        ["bitwise_right_shift", "__rshift__"], functools.partial(_apply, "shift_right")
    ),
    **{name: _whole_or(name) for name in ("floor", "ceil", "trunc")},
    "round": _whole_or("rint"),
    "div": functools.partial(_apply, "divide"),
    "reciprocal": lambda x: _apply("divide", constant(1, x.dtype), x),
    "fmax": _floats_or("fmax", "maximum"),
    "fmin": _floats_or("fmin", "minimum"),
    "sign": _sign,
    "relu": _relu,
}
_TESTS: dict[str, Callable[..., Scalar]] = {
    **{op: functools.partial(_apply, op) for op in ("lt", "le", "eq", "signbit")},
    "gt": lambda a, b: _apply("lt", b, a),
    "ge": lambda a, b: _apply("le", b, a),
    "ne": lambda a, b: _apply("not", _apply("eq", a, b)),
    "isnan": _only_floats("isnan"),
    "isinf": _only_floats("isinf"),
}

for _name, _formula in _ARITHMETIC.items():
    _define(_name, _formula)
for _name, _formula in _TESTS.items():
    _define(_name, _formula, _common)
for _name in "and", "or", "xor", "not":
    _define(f"logical_{_name}", functools.partial(_apply, _name), lambda cx: BOOL)


def _sum(op: str, cx: LoweringContext, a: Operand, b: Operand, alpha: Number = 1) -> Node:
    if alpha == 1:
        return _map(cx, functools.partial(_apply, op), a, b)
    return _map(cx, lambda x, y, by: _apply(op, x, _apply("mul", y, by)), a, b, alpha)


lowers(aten.add.Tensor, aten.add.Scalar)(functools.partial(_sum, "add"))
lowers(aten.sub.Tensor, aten.sub.Scalar)(functools.partial(_sum, "sub"))


@lowers(aten.div.Tensor_mode, aten.div.Scalar_mode)
def _divide(cx: LoweringContext, a: Operand, b: Operand, rounding_mode: str | None) -> Node:
    def formula(x: Scalar, y: Scalar) -> Scalar:
        if rounding_mode == "trunc" and x.dtype.floating:
            return _apply("trunc", cast(cast(_apply("divide", x, y), cx.dtype), x.dtype))
        return _apply(f"{rounding_mode}_divide" if rounding_mode else "divide", x, y)

    return _map(cx, formula, a, b)


@lowers(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def _power(cx: LoweringContext, base: Operand, exponent: Operand) -> Node:
    def formula(x: Scalar, y: Scalar) -> Scalar:
        if exponent in (0.5, -0.5):
            return _apply("sqrt" if exponent == 0.5 else "rsqrt", x)
        if isinstance(exponent, int | float) and exponent in range(MAX_POWER + 1):
            factors = [x] * int(exponent) or [constant(1, x.dtype)]
            return functools.reduce(functools.partial(_apply, "mul"), factors)
        return _apply("power", x, y)

    return _map(cx, formula, base, exponent)


@lowers(aten.clamp.default, aten.clamp.Tensor)
def _clamp(
    cx: LoweringContext, x: Node, min: Operand | None = None, max: Operand | None = None
) -> Node:
    bounds = {op: it for op, it in (("maximum", min), ("minimum", max)) if it is not None}

    def formula(value: Scalar, *limits: Scalar) -> Scalar:
        for op, limit in zip(bounds, limits, strict=True):
            value = _apply(op, value, limit)
        return value

    return _map(cx, formula, x, *bounds.values())


@lowers(aten.where.self)
def _where(cx: LoweringContext, condition: Node, yes: Operand, no: Operand) -> Node:
    def element(at: Shape) -> Scalar:
        either = (cx.broadcast(each, at, cx.dtype) for each in (yes, no))
        return select(cx.broadcast(condition, at, BOOL), *either)

    return cx.map(element)


@lowers(aten._to_copy.default, prims.convert_element_type.default)
def _convert(cx: LoweringContext, x: Node, *_: object, **__: object) -> Node:
    free = cx.graph.target.fuse or x.dtype is cx.dtype
    return (cx.view if free else cx.map)(x.__getitem__)


@lowers(aten.copy.default, aten.fill.Tensor, aten.fill.Scalar)
def _copy(cx: LoweringContext, old: Node, new: Operand, non_blocking: bool = False) -> Node:
    return cx.view(lambda at: cx.broadcast(new, at, cx.dtype))


@lowers(aten.full.default, aten.full_like.default)
def _full(cx: LoweringContext, like: object, fill_value: Number, **_: object) -> Node:
    return cx.view(lambda at: number(fill_value, cx.dtype))


@lowers(aten.scalar_tensor.default)
def _scalar(cx: LoweringContext, value: Number, **_: object) -> Node:
    return _full(cx, (), value)


@lowers(aten.empty.memory_format, aten.empty_strided.default, aten.empty_permuted.default)
def _empty(cx: LoweringContext, *_: object, **__: object) -> Node:
    return _full(cx, (), 0)


@lowers(aten.arange.start_step)
def _range(cx: LoweringContext, start: Number, end: Number, step: Number = 1, **_: object) -> Node:
    if isinstance(start, int | Polynomial) and isinstance(step, int | Polynomial):
        ends = start, start + step * (cx.shape[0] - 1)
        if not all(cx.graph.sizes.at_most(it * sign, INT_MAX) for it in ends for sign in (1, -1)):
            raise NoKernel(TOO_WIDE)
        return cx.view(lambda at: scalars.number(start + step * at[0]))
    if not cx.dtype.floating:
        raise NoKernel("fractional steps")
    return cx.view(
        lambda at: _apply("add", number(start), _apply("mul", number(step), number(at[0])))
    )
