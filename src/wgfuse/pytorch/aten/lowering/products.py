"""Matrix products and attention."""

from __future__ import annotations

import math
from typing import Any

import torch

from wgfuse.pytorch.aten.lowering.table import (
    LoweringContext,
    Number,
    aten,
    library,
    lowers,
    number,
    require_one_type,
)
from wgfuse.tensors import indices, reducing
from wgfuse.tensors.dtypes import BOOL, FLOAT32
from wgfuse.tensors.graph import Attention, Heads, Node
from wgfuse.tensors.indices import Index, Shape, variable
from wgfuse.tensors.scalars import Scalar, apply, cast, select

MAX_HEAD = 256  # The longest query or value that the attention kernel takes.

library.define(
    "attention(Tensor query, Tensor key, Tensor value, float dropout_p=0., bool is_causal=False, "
    "*, Tensor? attn_mask=None, float? scale=None) -> Tensor"
)
# It keeps attention whole on the "webgpu" device, for which PyTorch would write it out.
attention = torch.ops.wgfuse.attention.default


def _attention_by_pytorch(
    query: Any, key: Any, value: Any, dropout_p: float = 0.0, is_causal: bool = False, **more: Any
) -> Any:
    grouped = query.dim() > 2 and key.dim() > 2 and query.shape[-3] > key.shape[-3]
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, is_causal=is_causal, enable_gqa=bool(grouped), **more
    ).contiguous()


def _attention_shape(query: Any, key: Any, value: Any, *_: object, **__: object) -> Any:
    return query.new_empty([*query.shape[:-1], value.shape[-1]])


library.impl("attention", _attention_by_pytorch, "CompositeExplicitAutograd")
torch.library.register_fake(attention, _attention_shape, lib=library)


def _product(cx: LoweringContext, a: Node, b: Node) -> Node:
    """The product has shape (batch, rows, columns), whether or not the operands have a batch."""
    require_one_type(a, b)
    shape, depth, skipped = (1, *cx.shape)[-3:], a.shape[-1], 3 - len(a.shape)

    def left(*at: Index) -> Scalar:
        return a[at[skipped:]]

    def right(*at: Index) -> Scalar:
        return b[at[skipped:]]

    def term(at: Shape, k: Index) -> Scalar:
        factors = left(at[0], at[1], k), right(at[0], k, at[2])
        return apply("mul", *(cast(each, cx.dtype.working) for each in factors))

    if cx.dtype.floating:
        return reducing.multiply(cx.graph, shape, depth, left, right, cx.keeps_subnormals)
    return reducing.reduce(cx.graph, "add", shape, depth, cx.dtype.working, term, multiplies=True)


@lowers(aten.mm.default, aten.bmm.default)
def _multiply(cx: LoweringContext, a: Node, b: Node) -> Node:
    product = _product(cx, a, b)
    return cx.view(lambda at: product[(0, *at)[-3:]])


@lowers(aten.addmm.default, aten.baddbmm.default)
def _multiply_add(
    cx: LoweringContext, bias: Node, a: Node, b: Node, beta: Number = 1, alpha: Number = 1
) -> Node:
    product, dtype = _product(cx, a, b), cx.dtype.working

    def times(factor: Number, value: Scalar) -> Scalar:
        return value if factor == 1 else apply("mul", number(factor, dtype), value)

    def element(at: Shape) -> Scalar:
        value = times(alpha, product[(0, *at)[-3:]])
        return apply("add", value, times(beta, cx.broadcast(bias, at, dtype))) if beta else value

    return cx.map(element)


@lowers(attention, aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attend(
    cx: LoweringContext,
    query: Node,
    key: Node,
    value: Node,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Node | None = None,
    scale: Number | None = None,
) -> list[Node | None]:
    """The second result of PyTorch's own is only for gradients."""
    *batch, rows, width = cx.shape
    head, row = variable("head", indices.product(batch)), variable("row", rows)
    column, depth = variable("column", key.shape[-2]), variable("depth", key.shape[-1])
    outer, across = indices.unflatten(head, batch), variable("width", width)

    def element(x: Node, *inner: Index) -> Scalar:
        """A head of keys and values may serve several of queries."""
        own = (i // (whole // size) for i, whole, size in zip(outer, batch, x.shape, strict=False))
        return cast(x[*own, *inner], FLOAT32)

    bias = number(0)
    if attn_mask is not None and attn_mask.dtype is BOOL:
        bias = select(cx.broadcast(attn_mask, [*outer, row, column], BOOL), bias, number(-math.inf))
    elif attn_mask is not None:
        bias = cx.broadcast(attn_mask, [*outer, row, column], FLOAT32)
    factor = number(cx.graph.sizes.fixed(key.shape[-1]) ** -0.5 if scale is None else scale)
    operands = element(query, row, depth), element(key, column, depth)
    heads = Heads(
        *(head, row, column, depth, across),
        *(*operands, element(value, column, across), bias, factor),
        is_causal,
    )
    return [cx.graph.add(Attention(cx.shape, cx.dtype, heads)), None]
