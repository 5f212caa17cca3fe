"""Finds the matrix products whose subnormal terms can matter.

Elementwise work and sums always keep subnormal numbers. In a product that costs many times the
arithmetic, so there they count as zero. That error is negligible, until a logarithm or a division
magnifies it, as in `log(weights @ likelihoods)`. Such a product is done the slow way.
"""

from __future__ import annotations

from typing import Any

import torch

aten = torch.ops.aten

_PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.convolution}
# For each operation, the argument whose relative error counts, however small it is.
_MAGNIFYING = {aten.log: 0, aten.log2: 0, aten.log10: 0, aten.reciprocal: 0, aten.div: 1}
# A tiny result of one of these may come of a tiny operand. So may that of a view.
_PASSING = """
mul div add sub neg abs relu sqrt sum mean cumsum amax amin max min maximum minimum clamp clone
_to_copy copy cat where index index_select gather flip repeat constant_pad_nd
"""
_PASSING_ON = {*(getattr(aten, name) for name in _PASSING.split()), *_PRODUCTS}


def sensitive_products(graph: Any) -> set[Any]:
    """The products of an FX graph whose result can reach a logarithm or a divisor."""
    sensitive: set[Any] = set()
    for node in reversed(graph.nodes):
        packet = getattr(node.target, "overloadpacket", None)
        if packet in _MAGNIFYING:
            sensitive.add(node.args[_MAGNIFYING[packet]])
        passes = packet in _PASSING_ON or getattr(node.target, "is_view", False)
        squares = packet is aten.mul and node.args[0] is node.args[1]  # A tiny square is zero.
        if node in sensitive and passes and not squares and not _is_kept_from_zero(node, packet):
            sensitive.update(node.all_input_nodes)
    nodes = (each for each in sensitive if isinstance(each, torch.fx.Node))
    return {each for each in nodes if getattr(each.target, "overloadpacket", None) in _PRODUCTS}


def _is_kept_from_zero(node: Any, packet: Any) -> bool:
    """Whether a bias keeps it from zero, or a number does, as in `x + 1e-6` or a clamp."""
    if packet is aten.convolution:
        return node.args[2] is not None
    if packet in (aten.addmm, aten.baddbmm):
        return bool(node.kwargs.get("beta", 1) != 0)
    number = node.args[1] if packet in (aten.add, aten.sub, aten.clamp) and node.args[1:] else None
    return isinstance(number, int | float) and abs(number) >= 1e-30
