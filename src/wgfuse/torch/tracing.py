"""One eager operation, as an FX graph of core operations on tensors with no data."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from wgfuse.aten.decompositions import decompositions
from wgfuse.aten.resident import NAME

aten = torch.ops.aten


@contextmanager
def undisturbed() -> Iterator[None]:
    """Dynamo makes a model's constants while it traces, with its own modes on and Python's off."""
    keys = torch._C.DispatchKey
    with _disable_current_modes(), torch._C._SetExcludeDispatchKeyGuard(keys.Python, False):
        yield


def without_data(argument: Any) -> Any:
    """A tensor that stays on the CPU must be a scalar or an index, which "meta" accepts too."""
    if isinstance(argument, torch.device) and argument.type == NAME:
        return torch.device("meta")
    if not isinstance(argument, torch.Tensor):
        return argument
    device = "meta" if argument.device.type == NAME else "cpu"
    return torch.empty_strided(
        argument.shape, argument.stride(), dtype=argument.dtype, device=device
    )


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    """`make_fx` does this too, but takes twenty times as long, and each new shape is traced."""

    def __init__(self, op: Any, inputs: list[Any]) -> None:
        super().__init__()
        self.graph = torch.fx.Graph()
        self._op = op
        self._nodes: dict[int, Any] = {}
        for number, example in enumerate(inputs):
            self._note(self.graph.placeholder(f"input{number}"), example)

    def _note(self, node: Any, example: Any) -> None:
        node.meta.update(val=example, original_aten=self._op)
        if isinstance(example, torch.Tensor):
            self._nodes[id(example)] = node
        elif isinstance(example, tuple | list):
            for number, item in enumerate(example):
                self._note(self.graph.call_function(operator.getitem, (node, number)), item)

    def _node_for(self, tensor: Any) -> Any:
        if id(tensor) not in self._nodes:
            raise NotImplementedError("A decomposition has made a tensor out of sight.")
        return self._nodes[id(tensor)]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with self:
            decompose = decompositions().get(op)
            result = decompose(*args, **kwargs) if decompose else op.decompose(*args, **kwargs)
        if result is NotImplemented:
            if any(each.is_cpu for each in tree_leaves(args[:1]) if isinstance(each, torch.Tensor)):
                if torch.Tag.data_dependent_output in op.tags:
                    raise NotImplementedError("Its example has no data.")
            result = op(*args, **kwargs)
            self.record(op, args, kwargs, result)
        return result

    def record(self, op: Any, args: Any, kwargs: Any, result: Any) -> None:
        args, kwargs = tree_map_only(torch.Tensor, self._node_for, (args, kwargs))
        self._note(self.graph.call_function(op, args, kwargs), result)

    def finish(self, results: Any) -> Any:
        self.graph.output(tree_map(self._node_for, tree_leaves(results)))
        return self.graph
