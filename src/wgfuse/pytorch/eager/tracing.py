"""One eager operation, as an FX graph of core operations on tensors with no data."""

from __future__ import annotations

import operator
from typing import Any

import torch

from wgfuse.pytorch import internals
from wgfuse.pytorch.aten.decompositions.table import decompositions
from wgfuse.pytorch.internals import pytree
from wgfuse.pytorch.resident import NAME


def trace(op: Any, functional: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """The graph, and an example of the result. If `op` is not `functional`, it works in place."""
    with internals.fresh_dispatch_modes():
        tracer = _Tracer(op)
        args, kwargs = pytree.tree_map(tracer.placeholder_for, (args, kwargs))
        with tracer:
            result = functional(*args, **kwargs)
    if op is not functional:
        target = args[0]
        overlaps = any(
            n > 1 and not by for n, by in zip(target.shape, target.stride(), strict=True)
        )
        if (
            overlaps
            or result.shape != target.shape
            or not torch.can_cast(result.dtype, target.dtype)
        ):
            raise ValueError("The result does not fit in place.")
        tracer.record(torch.ops.aten.copy_.default, (target, result), {}, target)
    tracer.graph.output(
        list(map(tracer.node_for, pytree.tree_leaves(result) if op is functional else []))
    )
    return tracer.graph, result


class _Tracer(internals.TorchDispatchMode):  # type: ignore[misc]
    """`make_fx` does this too, but is far slower, and each new shape is traced."""

    def __init__(self, op: Any) -> None:
        super().__init__()
        self.graph = torch.fx.Graph()
        self._op = op
        self._nodes: dict[
            int, tuple[Any, Any]
        ] = {}  # Each keeps alive the tensor whose `id` it has.

    def placeholder_for(self, argument: Any) -> Any:
        """Even a scalar or an index on the CPU has no data here, so no shape depends on one."""
        if isinstance(argument, torch.device) and argument.type == NAME:
            return torch.device("meta")
        if not isinstance(argument, torch.Tensor):
            return argument
        layout = argument.shape, argument.stride()
        example = torch.empty_strided(*layout, dtype=argument.dtype, device="meta")
        self._note(node := self.graph.placeholder(f"input{len(self._nodes)}"), example)
        if argument.device.type != NAME:
            node.meta["val"] = torch.empty_strided(*layout, dtype=argument.dtype, device="cpu")
        return example

    def _note(self, node: Any, example: Any) -> None:
        node.meta.update(val=example, original_aten=self._op)
        if isinstance(example, torch.Tensor):
            self._nodes[id(example)] = node, example
        elif isinstance(example, tuple | list):
            for number, item in enumerate(example):
                self._note(self.graph.call_function(operator.getitem, (node, number)), item)

    def node_for(self, tensor: Any) -> Any:
        if tensor is None:
            return None
        if id(tensor) not in self._nodes:
            raise NotImplementedError("A decomposition has made a tensor out of sight.")
        return self._nodes[id(tensor)][0]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with self:
            result = decompositions().get(op, op.decompose)(*args, **kwargs)
        if result is NotImplemented:
            result = op(*args, **kwargs)
            self.record(op, args, kwargs, result)
        return result

    def record(self, op: Any, args: Any, kwargs: Any, result: Any) -> None:
        args, kwargs = pytree.tree_map_only(torch.Tensor, self.node_for, (args, kwargs))
        self._note(self.graph.call_function(op, args, kwargs), result)
