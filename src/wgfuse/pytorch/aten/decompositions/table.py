"""PyTorch's own tables, which bring the rest of ATen down to the core that is lowered."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from wgfuse.pytorch import internals
from wgfuse.pytorch.aten.decompositions.checks import checked
from wgfuse.pytorch.aten.decompositions.layers import LAYERS
from wgfuse.pytorch.aten.lowering import LOWERINGS
from wgfuse.pytorch.aten.lowering.products import MAX_HEAD, attention

aten = torch.ops.aten

# Core ATen keeps these whole, for devices that have a kernel for each.
_BEYOND_CORE = """
_softmax _log_softmax native_layer_norm native_batch_norm _native_batch_norm_legit
_native_batch_norm_legit_no_training _native_batch_norm_legit_functional _batch_norm_no_update
_addmm_activation addmv gelu elu leaky_relu hardtanh linalg_vector_norm dist logsumexp
grid_sampler_2d upsample_bicubic2d upsample_bilinear2d
upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d arange narrow_copy
permute_copy view_copy unbind_copy new_empty_strided
"""
_FLASH = aten._scaled_dot_product_flash_attention_for_cpu.default


def fits_attention(query: Any, key: Any, value: Any) -> bool:
    sizes = query.shape[-1], value.shape[-1]
    return all(0 < size <= MAX_HEAD for size in sizes) and bool(key.shape[-2] > 0)


def _only_for_floats(decomposition: Callable[..., Any], x: Any, *args: Any) -> Any:
    """For integers the decomposition would round its result, whereas the CPU refuses them."""
    return decomposition(x, *args) if x.is_floating_point() else NotImplemented


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    more = internals.get_decompositions([getattr(aten, name) for name in _BEYOND_CORE.split()])
    table = {**internals.core_aten_decompositions(), **more}
    written_out = table[_FLASH]

    def unless_it_fits(query: Any, key: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        if fits_attention(query, key, value):
            return NotImplemented
        return written_out(query, key, value, *args, **kwargs)

    # Random numbers are left to the CPU, so that a seed gives what it gives there.
    kept = {
        op: checked(op, function)
        for op, function in table.items()
        if op not in LOWERINGS and torch.Tag.nondeterministic_seeded not in op.tags
    }
    for op in aten._softmax.default, aten._log_softmax.default:
        kept[op] = functools.partial(_only_for_floats, kept[op])
    return {**kept, **LAYERS, _FLASH: unless_it_fits}


def keep_attention_whole(module: Any) -> None:
    """Stops PyTorch from decomposing attention in Dynamo's graph. On the CPU it does not anyway."""
    for node in module.graph.nodes:
        if node.target is torch.nn.functional.scaled_dot_product_attention:
            _replace_attention(node, *node.args, **node.kwargs)
    module.recompile()


def _replace_attention(
    node: Any,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: Any = False,
    scale: Any = None,
    enable_gqa: bool = False,
) -> None:
    q, k, v, result = (each.meta["example_value"] for each in (query, key, value, node))
    plain = dropout_p == 0 and isinstance(is_causal, bool) and isinstance(scale, float | int | None)
    alike = q.dim() == k.dim() == v.dim() and q.shape[:-1] == result.shape[:-1]
    alike = alike and q.dtype == result.dtype and result.is_contiguous()
    if q.device.type != "cpu" and plain and alike and fits_attention(q, k, v):
        node.target, node.args = attention, (query, key, value, 0.0, is_causal)
        node.kwargs = {"attn_mask": attn_mask, "scale": scale}
