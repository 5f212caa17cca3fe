"""The checks that PyTorch makes on the CPU, and that its decompositions leave out.

A check of a tensor's values becomes part of the kernel. An operation with a bad Python number gets
no kernel, so that it falls back to the CPU, which raises its own error.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from wgfuse.pytorch import internals
from wgfuse.pytorch.aten.decompositions.layers import multilabel_margin_loss
from wgfuse.pytorch.aten.lowering.elementwise import require

aten = torch.ops.aten

# The arguments that PyTorch converts to a tensor's type, and refuses if they do not fit it.
_CONVERTED = {
    *("value", "fill_value", "min", "max", "min_val", "max_val", "alpha", "beta", "weight"),
    *("threshold", "negative_slope", "lambd", "scale"),
}
_REFUSED: dict[tuple[Any, str], Callable[[float], bool]] = {
    (aten.celu, "alpha"): lambda alpha: alpha == 0,
    (aten.mvlgamma, "p"): lambda p: p < 1,
    (aten.smooth_l1_loss, "beta"): lambda beta: beta < 0,
}


def may_refuse(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], dtype: Any) -> bool:
    """Whether the CPU may refuse one of the Python numbers, for tensors of that type."""
    names = (each.name for each in internals.schema_of(op).arguments)
    for name, value in (*zip(names, args, strict=False), *kwargs.items()):
        if isinstance(value, int | float):
            refused = _REFUSED.get((op.overloadpacket, name))
            if (refused and refused(value)) or (name in _CONVERTED and _overflows(value, dtype)):
                return True
    return False


def _overflows(value: float, dtype: Any) -> bool:
    if dtype.is_floating_point:
        return bool(math.isfinite(value) and abs(value) > torch.finfo(dtype).max)
    if dtype.is_complex or dtype is torch.bool:
        return False
    limits = torch.iinfo(dtype)
    return not (limits.min or -limits.max) <= value <= limits.max  # An unsigned type takes -1.


def checked(op: Any, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    packet = op.overloadpacket
    names = {each.name for each in internals.schema_of(op).arguments}
    numbers = names & {*_CONVERTED, *(name for it, name in _REFUSED if it is packet)}
    if not numbers and packet not in _OF_VALUES:
        return decomposition

    def with_checks(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], torch.Tensor):
            dtype = kwargs.get("dtype") or args[0].dtype
            if may_refuse(op, args, kwargs, dtype):
                return NotImplemented
            if packet is aten.addcdiv and not any(each.is_floating_point() for each in args[1:3]):
                return NotImplemented
        args = _OF_VALUES[packet](*args) if packet in _OF_VALUES else args
        return decomposition(*args, **kwargs)

    return with_checks


def _within(x: Any, low: Any, high: Any) -> Any:
    return (x >= low) & (x <= high)


def _probabilities(x: Any, target: Any, *rest: Any) -> tuple[Any, ...]:
    problem = "An element of the input or the target is not between 0 and 1"
    return require(x, _within(x, 0, 1) & _within(target, 0, 1), problem), target, *rest


def _places(x: Any, indices: Any, size: Sequence[Any], *rest: Any) -> tuple[Any, ...]:
    holds = _within(indices, 0, math.prod(size) - 1)
    return x, require(indices, holds, "An index lies outside the output"), size, *rest


def checked_quantiles(q: Any) -> Any:
    if not isinstance(q, torch.Tensor):
        return q
    return require(q, _within(q, 0, 1), "A quantile's q is not between 0 and 1")


def _filling(x: Any, value: Any) -> Any:
    if not (
        isinstance(value, torch.Tensor) and value.is_floating_point() and x.is_floating_point()
    ):
        return value
    if torch.finfo(value.dtype).max <= (most := torch.finfo(x.dtype).max):
        return value
    problem = f"A value cannot be converted to {x.dtype} without overflow"
    return require(value, (value.abs() <= most) | ~value.isfinite(), problem)


def _masked_fill(x: Any, mask: Any, value: Any) -> tuple[Any, ...]:
    return x, mask, _filling(x, value)


def _index_fill(x: Any, dim: int, index: Any, value: Any) -> tuple[Any, ...]:
    """Here alone a negative index counts from the end, which `index_copy` would refuse."""
    size = x.shape[dim] if x.dim() else 1
    return x, dim, torch.where(index < 0, index + size, index), _filling(x, value)


# Each takes an operation's arguments, and gives the same with the checks attached.
_OF_VALUES: dict[Any, Callable[..., tuple[Any, ...]]] = {
    aten.binary_cross_entropy: _probabilities,
    aten.max_unpool2d: _places,
    aten.max_unpool3d: _places,
    aten.masked_fill: _masked_fill,
    aten.index_fill: _index_fill,
}


def keep_checks(module: Any) -> None:
    """Edits Dynamo's graph, for operations that PyTorch decomposes or drops before our table."""
    for node in list(module.graph.nodes):
        name = node.target if node.op == "call_method" else getattr(node.target, "__name__", "")
        if node.target is internals.assert_async and len(node.args) == 1 and not node.kwargs:
            node.args = *node.args, "An assertion failed."  # With no message it is dead code.
        elif node.target is torch.nn.functional.multilabel_margin_loss:
            node.target = multilabel_margin_loss
        elif name in ("quantile", "nanquantile"):
            place = "q" if "q" in node.kwargs else 1
            given = {**dict(enumerate(node.args)), **node.kwargs}[place]
            with node.graph.inserting_before(node):
                q = node.graph.call_function(checked_quantiles, (given,))
            (node.update_kwarg if place == "q" else node.update_arg)(place, q)
    module.recompile()
