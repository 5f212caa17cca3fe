"""Sums, extremes, moments and running totals. Softmax and the norms decompose into these."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from wgfuse.pytorch.aten.lowering.table import (
    LoweringContext,
    Number,
    aten,
    axis_of,
    lowers,
    number,
)
from wgfuse.pytorch.aten.lowering.views import reshaped
from wgfuse.tensors import indices, reducing
from wgfuse.tensors.dtypes import BOOL, FLOAT32, ElementType
from wgfuse.tensors.graph import Node
from wgfuse.tensors.indices import Index, Shape
from wgfuse.tensors.scalars import Scalar, apply, cast

Dims = int | Sequence[int] | None


def _reduced_axes_last(cx: LoweringContext, x: Node, dims: Dims) -> Node:
    """A view whose last axis runs through `dims`. With no `dims`, it runs through all."""
    every = range(len(x.shape))
    named = [dims] if isinstance(dims, int) else dims or every
    axes = [axis for axis in every if axis in {axis_of(x, dim) for dim in named}]
    order, inner = [*(a for a in every if a not in axes), *axes], [x.shape[a] for a in axes]
    shape = [*(x.shape[a] for a in every if a not in axes), indices.product(inner)]

    def element(at: Shape) -> Scalar:
        if x.count == 0:
            return number(0, x.dtype)
        index = [*at[:-1], *indices.unflatten(at[-1], inner)]
        return x[[index[order.index(axis)] for axis in every]]

    return cx.graph.view(shape, element)


def _require_terms(operation: str, rows: Node) -> None:
    if rows.shape[-1] == 0 and operation in ("maximum", "minimum"):
        raise RuntimeError(f"There is no {operation} of no elements.")


def _total(cx: LoweringContext, operation: str, rows: Node, dtype: ElementType) -> Node:
    *shape, length = rows.shape
    return reducing.reduce(cx.graph, operation, shape, length, dtype, lambda at, k: rows[*at, k])


def _shaped(cx: LoweringContext, node: Node, which: int = 0) -> Node:
    shape, dtype = cx.results[which]
    if (node.shape, node.dtype) == (shape, dtype):
        return node
    return cx.view(lambda at: node[reshaped(at, shape, node.shape)], which)


def _reduce(
    operation: str,
    cx: LoweringContext,
    x: Node,
    dim: Dims = None,
    keepdim: bool = False,
    **_: object,
) -> Node:
    _require_terms(operation, rows := _reduced_axes_last(cx, x, dim))
    return _shaped(cx, _total(cx, operation, rows, cx.dtype))


lowers(aten.sum.dim_IntList)(functools.partial(_reduce, "add"))
lowers(aten.prod.default, aten.prod.dim_int)(functools.partial(_reduce, "mul"))
lowers(aten.amax.default, aten.max.default)(functools.partial(_reduce, "maximum"))
lowers(aten.amin.default, aten.min.default)(functools.partial(_reduce, "minimum"))


@lowers(aten.any.default, aten.any.dim, aten.any.dims)
def _any(cx: LoweringContext, x: Node, dim: Dims = None, keepdim: bool = False) -> Node:
    if dim == []:  # Elsewhere an empty list means every axis, but here it means none.
        return cx.map(lambda at: cast(x[at], BOOL))
    return _shaped(cx, _total(cx, "or", _reduced_axes_last(cx, x, dim), BOOL))


def _mean_of(cx: LoweringContext, rows: Node) -> Node:
    total, count = _total(cx, "add", rows, FLOAT32), number(rows.shape[-1])
    return cx.graph.map(total.shape, lambda at: apply("divide", total[at], count))


@lowers(aten.mean.default, aten.mean.dim)
def _mean(
    cx: LoweringContext, x: Node, dim: Dims = None, keepdim: bool = False, **_: object
) -> Node:
    return _shaped(cx, _mean_of(cx, _reduced_axes_last(cx, x, dim)))


def _moments(cx: LoweringContext, rows: Node, correction: Number) -> tuple[Node, Node]:
    """The variance and the mean, in two passes, so that a large mean costs no accuracy."""
    (*shape, length), mean = rows.shape, _mean_of(cx, rows)

    def square(at: Shape, k: Index) -> Scalar:
        deviation = apply("sub", cast(rows[*at, k], FLOAT32), mean[at])
        return apply("mul", deviation, deviation)

    squares = reducing.reduce(cx.graph, "add", shape, length, FLOAT32, square)
    count = number(length)
    if correction != 0:
        count = apply("maximum", apply("sub", count, number(correction)), number(0))
    return cx.graph.map(shape, lambda at: apply("divide", squares[at], count)), mean


@lowers(aten.var.correction, aten.var_mean.correction)
def _variance(
    cx: LoweringContext,
    x: Node,
    dim: Dims = None,
    correction: Number | None = None,
    keepdim: bool = False,
) -> list[Node]:
    both = _moments(cx, _reduced_axes_last(cx, x, dim), 1 if correction is None else correction)
    return [_shaped(cx, both[which], which) for which in range(len(cx.results))]


@lowers(aten.native_group_norm.default)
def _group_norm(
    cx: LoweringContext,
    x: Node,
    weight: Node | None,
    bias: Node | None,
    batch: Index,
    channels: Index,
    pixels: Index,
    groups: int,
    eps: float,
) -> list[Node]:
    """PyTorch's own decomposition hides the rows, and would take three kernels."""
    if x.count == 0:
        return [cx.view(lambda at: number(0), which) for which in range(len(cx.results))]
    shape = batch, groups, channels // groups * pixels
    rows = cx.graph.view(shape, lambda at: x[reshaped(at, shape, x.shape)])
    variance, mean = _moments(cx, rows, 0)
    scale = cx.graph.map(
        mean.shape, lambda at: apply("rsqrt", apply("add", variance[at], number(eps)))
    )

    def element(at: Shape) -> Scalar:
        value = apply("mul", apply("sub", cast(rows[at], FLOAT32), mean[at[:2]]), scale[at[:2]])
        channel = at[1] * (channels // groups) + at[2] // pixels
        for op, each in ("mul", weight), ("add", bias):
            value = apply(op, value, cast(each[[channel]], FLOAT32)) if each else value
        return cast(value, cx.dtype)

    normed = cx.graph.map(shape, element)
    normed.keep = True
    return [_shaped(cx, node, which) for which, node in enumerate([normed, mean, scale])]


def _extreme(operation: str, wanted: slice) -> Callable[..., list[Node]]:
    def lower(
        cx: LoweringContext, x: Node, dim: int | None = None, keepdim: bool = False
    ) -> list[Node]:
        _require_terms(operation, rows := _reduced_axes_last(cx, x, dim))
        for source in rows.sources:  # Both passes must see the same bits.
            source.keep = True
        found = reducing.first_extreme(cx.graph, operation, rows)
        return [_shaped(cx, node, which) for which, node in enumerate(list(found)[wanted])]

    return lower


lowers(aten.max.dim)(_extreme("maximum", slice(2)))
lowers(aten.min.dim)(_extreme("minimum", slice(2)))
lowers(aten.argmax.default)(_extreme("maximum", slice(1, 2)))
lowers(aten.argmin.default)(_extreme("minimum", slice(1, 2)))


def _scan(operation: str, cx: LoweringContext, x: Node, dim: int, **_: object) -> Node:
    rows, axis = _reduced_axes_last(cx, x, dim), axis_of(x, dim)
    working = cx.graph.view(rows.shape, lambda at: cast(cast(rows[at], cx.dtype), cx.dtype.working))
    totals = reducing.scan(cx.graph, operation, working)
    return cx.view(lambda at: totals[*at[:axis], *at[axis + 1 :], at[axis] if at else 0])


lowers(aten.cumsum.default)(functools.partial(_scan, "add"))
lowers(aten.cumprod.default)(functools.partial(_scan, "mul"))
