"""Decompositions that PyTorch lacks or has wrong, for the layers that it keeps as one operation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from wgfuse.pytorch import internals
from wgfuse.pytorch.aten.lowering.elementwise import require
from wgfuse.pytorch.aten.lowering.products import MAX_HEAD, attention

aten = torch.ops.aten
KEY_PADDING = 1  # The `mask_type` of a mask with a row for each sequence.


def _multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    q, k, v = (
        F.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True
        )
    )
    if mask is not None:
        mask = (mask[:, None, None] if mask_type == KEY_PADDING else mask) == 0
    if need_weights or width // heads > MAX_HEAD:
        scores = q @ k.mT / math.sqrt(width // heads)
        weights = (scores if mask is None else scores.where(mask, -math.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average_attn_weights else weights
    else:
        mixed = attention(q, k, v, attn_mask=mask)
    result = F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, weights if need_weights else None


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (gelu, norm_first, eps) = rest[:4], rest[4:7]
    norms, linears = rest[7:11], rest[11:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(h: Any) -> Any:
        given: Any = h, h, h, width, heads, *projections, mask, False, False, mask_type
        return _multi_head_attention(*given)[0]

    def feed(h: Any) -> Any:
        return F.linear((F.gelu if gelu else F.relu)(F.linear(h, *linears[:2])), *linears[2:])

    for block, gains in (attend, norms[:2]), (feed, norms[2:]):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], *gains, eps))
        else:
            x = F.layer_norm(x + block(x), [width], *gains, eps)
    return x


def _biased(gates: Any, bias: Any) -> Any:
    return gates if bias is None else gates + bias


def _lstm_cell(
    inputs: Any, hidden: Any, cell: Any, input_bias: Any = None, hidden_bias: Any = None
) -> tuple[Any, Any, Any]:
    """The last result of a cell is a workspace for gradients."""
    gates = _biased(inputs, input_bias) + _biased(hidden, hidden_bias)
    admit, keep, new, emit = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
    return emit.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def _gru_cell(
    inputs: Any, hidden: Any, state: Any, input_bias: Any = None, hidden_bias: Any = None
) -> tuple[Any, Any]:
    x, h = _biased(inputs, input_bias).chunk(3, 1), _biased(hidden, hidden_bias).chunk(3, 1)
    new = (x[2] + (x[0] + h[0]).sigmoid() * h[2]).tanh()
    return new + (x[1] + h[1]).sigmoid() * (state - new), state.new_empty(0)


def _histogram(x: Any, *args: Any, **kwargs: Any) -> Any:
    """Mixtures of experts count integers with it on any device but the CPU, which takes none."""
    if x.is_floating_point():
        return NotImplemented
    return torch.histc(x.double(), *args, **kwargs).to(x.dtype)


def _multilabel_margin(x: Any, target: Any, reduction: int) -> tuple[Any, Any]:
    """PyTorch's own decomposition takes each -1 that pads a row of targets for class 0."""
    if x.dim() > 2 or x.shape != target.shape or 0 in x.shape[-1:]:
        raise RuntimeError(f"Targets of shape {list(target.shape)} do not suit {list(x.shape)}.")
    scores, labels = torch.atleast_2d(x, target)
    count = scores.shape[1]
    labels = require(
        labels, (labels >= -1) & (labels < count), "A target is neither a class nor -1"
    )
    listed = (labels == -1).cumsum(1) == 0
    classes = torch.arange(count, device=x.device)
    wanted = ((labels[:, :, None] == classes) & listed[:, :, None]).any(1)
    margins = 1 - scores.gather(1, labels.clamp(min=0))[:, :, None] + scores[:, None]
    counted = listed[:, :, None] & ~wanted[:, None] & (margins > 0)
    losses = (torch.where(counted, margins, 0).sum((1, 2)) / count).reshape(x.shape[:-1])
    reduced = (torch.clone, torch.mean, torch.sum)[reduction](losses)
    return reduced, wanted.to(x.dtype).reshape(target.shape)


def multilabel_margin_loss(
    input: Any, target: Any, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
) -> Any:
    code = internals.loss_reduction(size_average, reduce, reduction)
    return _multilabel_margin(input, target, code)[0]


LAYERS: dict[Any, Callable[..., Any]] = {
    aten._native_multi_head_attention.default: _multi_head_attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    aten._thnn_fused_lstm_cell.default: _lstm_cell,
    aten._thnn_fused_gru_cell.default: _gru_cell,
    aten.multilabel_margin_loss_forward.default: _multilabel_margin,
    aten.histc.default: _histogram,
}
