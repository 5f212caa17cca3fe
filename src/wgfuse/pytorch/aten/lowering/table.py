"""The table of lowerings, and what each is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch

from wgfuse.tensors import scalars
from wgfuse.tensors.dtypes import DTYPES, FLOAT32, ElementType
from wgfuse.tensors.graph import Graph, Node
from wgfuse.tensors.indices import Index, Polynomial, Shape
from wgfuse.tensors.scalars import Scalar

aten, prims = torch.ops.aten, torch.ops.prims
library = torch.library.Library("wgfuse", "DEF")  # For the operations that PyTorch lacks.

# Each takes a `LoweringContext`, and the operation's arguments with nodes for tensors.
LOWERINGS: dict[Any, Callable[..., Any]] = {}
F = TypeVar("F", bound=Callable[..., Any])
Number = bool | int | float | Polynomial | Scalar  # The last two change from call to call.
Operand = Node | Number

_DTYPES = {getattr(torch, each.name): each for each in DTYPES}


def dtype_of(dtype: Any) -> ElementType:
    return _DTYPES.get(dtype) or ElementType(str(dtype).removeprefix("torch."), "", dtype.itemsize)


def lowers(*operations: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        LOWERINGS.update(dict.fromkeys(operations, function))
        return function

    return register


class ResultType(NamedTuple):
    shape: Shape
    dtype: ElementType


@dataclass
class LoweringContext:
    graph: Graph
    results: Sequence[ResultType]  # As PyTorch has worked them out.
    examples: Sequence[Any]  # The arguments, as PyTorch's tensors with no data.
    keeps_subnormals: bool = False  # Whether it is a product whose subnormal terms can matter.

    @property
    def shape(self) -> Shape:
        return self.results[0].shape

    @property
    def dtype(self) -> ElementType:
        return self.results[0].dtype

    def view(self, element: Callable[[Shape], Scalar], which: int = 0) -> Node:
        shape, dtype = self.results[which]
        return self.graph.view(shape, lambda at: scalars.cast(element(at), dtype))

    def map(self, element: Callable[[Shape], Scalar], which: int = 0) -> Node:
        shape, dtype = self.results[which]
        return self.graph.map(shape, lambda at: scalars.cast(element(at), dtype))

    def broadcast(self, operand: Operand, at: Sequence[Index], dtype: ElementType) -> Scalar:
        """The element that goes with `at`, as that type."""
        if not isinstance(operand, Node):
            return number(operand, dtype)
        own = at[len(at) - len(operand.shape) :]
        single = (self.graph.sizes.at_most(size, 1) for size in operand.shape)
        return scalars.cast(
            operand[[0 if one else i for i, one in zip(own, single, strict=True)]], dtype
        )


def number(value: Number, dtype: ElementType = FLOAT32) -> Scalar:
    if isinstance(value, Polynomial):
        value = scalars.number(value)
    return (
        scalars.cast(value, dtype) if isinstance(value, Scalar) else scalars.constant(value, dtype)
    )


def require_one_type(*operands: Node | None) -> None:
    """PyTorch leaves this check to each device."""
    if len(names := {each.dtype.name for each in operands if each}) > 1:
        raise RuntimeError(
            f"Expected operands of the same dtype, but got {' and '.join(sorted(names))}."
        )


def axis_of(node: Node, dim: int) -> int:
    return dim % max(len(node.shape), 1)


def with_index(at: Sequence[Index], axis: int, index: Index) -> Shape:
    """A tensor with no axes is taken as having one."""
    return (*at[:axis], index, *at[axis + 1 :]) if at else ()
