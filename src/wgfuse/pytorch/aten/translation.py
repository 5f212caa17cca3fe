"""Translates an FX graph of ATen operations to a `Graph`, and notes how to return its results."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from wgfuse.compiler.ir.nodes import INT_MAX
from wgfuse.pytorch import internals
from wgfuse.pytorch.aten import symbols, underflow
from wgfuse.pytorch.aten.decompositions import checks
from wgfuse.pytorch.aten.lowering import LOWERINGS, LoweringContext
from wgfuse.pytorch.aten.lowering.table import ResultType, dtype_of, number
from wgfuse.pytorch.aten.symbols import SYMBOLIC, Symbols
from wgfuse.pytorch.internals import pytree
from wgfuse.pytorch.resident import is_lazy_view
from wgfuse.tensors import indices
from wgfuse.tensors.dtypes import INT64, TOO_WIDE, NoKernel
from wgfuse.tensors.graph import DeviceProfile, Graph, HostCall, Node, Place
from wgfuse.tensors.indices import Index, Shape, dense_strides

aten = torch.ops.aten
_IGNORED = {aten._assert_tensor_metadata.default, aten.sym_size.int, aten.sym_stride.int}
# These look at a tensor's storage, which a node does not have.
_STRIDED = {aten.as_strided_copy.default, aten.as_strided_scatter.default}


class Untranslatable(Exception):
    """No plan can hold this call, nor any other that passes the guards of `symbols`."""

    def __init__(self, operation: str, reason: str, symbols: Symbols | None = None) -> None:
        self.operation, self.reason, self.symbols = operation, reason, symbols


class InputPlacement(NamedTuple):
    """How a resident input lies in its storage. Dynamo does not guard this, so a plan must."""

    first: int  # The number of the first input that has the same storage.
    offset: bool  # Whether it starts anywhere but at the start of the storage.
    pages: int


class CpuOperation(NamedTuple):
    """An operation for the CPU. Its arguments hold nodes for tensors."""

    op: Any
    args: Any
    kwargs: Any


class GraphOutput(NamedTuple):
    """A tensor that is returned: a view of an input, or of all that `base` holds."""

    base: int | Node
    dtype: Any
    shape: Shape
    strides: Shape
    offset: Index  # For an input, it counts from that input's own.


class StridedLayout(NamedTuple):
    """The layout in which a tensor that outputs are views of must be made."""

    shape: Shape
    strides: Shape
    offset: Index


def example_of(node: Any) -> Any:
    return node.meta.get("val")


def offset_name(number: int) -> str:
    """The name of the symbol for a resident input's offset in its storage."""
    return f"offset {number}"


def name_of(op: Any) -> str:
    return str(getattr(op, "overloadpacket", op))


def _is_double(node: Any) -> bool:
    return bool(getattr(example_of(node), "dtype", None) == torch.float64)


def _is_from_cpu(node: Node) -> bool:
    return node.place is not None and node.place.storage.kind == "sent"


def _base_of(node: Any) -> Any:
    """The node whose storage this one shares."""
    source = node.args[0] if node.target is operator.getitem else node
    shares = getattr(source.target, "is_view", False) or source.target is aten.copy_.default
    return _base_of(source.args[0]) if shares else node


class Translation:
    def __init__(
        self,
        fx: Any,
        inputs: Mapping[Any, Any],
        placements: Mapping[int, InputPlacement],
        bound: symbols.Bound,
        target: DeviceProfile,
    ) -> None:
        """`inputs` has the value of each placeholder and constant in the present call."""
        self.graph = Graph(target)
        self.symbols = Symbols(self.graph.sizes, bound)
        self.inputs: dict[int, Node] = {}
        self.updated: dict[int, Node] = {}  # The inputs that it changes, with their new values.
        self.bases: dict[Node, tuple[Any, StridedLayout]] = {}  # Each has a device too.
        self.fallbacks: dict[str, str] = {}  # Each has the reason that it got no kernel.
        self._bound = bound
        self._sensitive = underflow.sensitive_products(fx)
        self._numbers = {node: number for number, node in enumerate(inputs)}
        self._values: dict[Any, Any] = {}
        self._exports: dict[Any, Node] = {}
        node = None
        try:
            for node, value in inputs.items():
                if isinstance(value, torch.Tensor):
                    self._values[node] = self._input(node, value, placements)
            for node in fx.nodes:
                if node.op == "call_function":
                    self._values[node] = self._call(node)
                elif node.op == "output":
                    self.outputs = list(map(self._output, node.args[0]))
        except (symbols.Unbound, NoKernel) as refusal:
            operation = name_of(node.target) if node and node.op == "call_function" else "a tensor"
            raise Untranslatable(operation, str(refusal), self.symbols) from None

    def _layout(self, example: Any) -> StridedLayout:
        if example.layout != torch.strided or is_lazy_view(example):
            raise NoKernel
        shape, strides = self.symbols.shape(example.shape), self.symbols.shape(example.stride())
        for size in indices.product(shape), indices.span_of(shape, strides):
            if not self.graph.sizes.at_most(size, INT_MAX):
                raise NoKernel("2³¹ elements or more")
        return StridedLayout(shape, strides, self.symbols.index(example.storage_offset()))

    def _input(self, fx: Any, value: Any, placements: Mapping[int, InputPlacement]) -> Node:
        at, graph = self._numbers[fx], self.graph
        shape, strides, _ = self._layout(example_of(fx) if fx.op == "placeholder" else value)
        offset: Index = 0
        if placement := placements.get(at):
            first = self.inputs.get(placement.first)
            storage = first.place.storage if first and first.place else None
            storage = storage or graph.storage("input", 0, placement.pages)
            if placement.offset:
                offset = graph.sizes.integer(offset_name(at), value.storage_offset())
        else:
            storage = graph.storage("input", indices.span_of(shape, strides) * value.itemsize)
        self.inputs[at] = Node(shape, dtype_of(value.dtype), place=Place(storage, strides, offset))
        return self.inputs[at]

    def _argument(self, fx: Any) -> Any:
        example = example_of(fx)
        if isinstance(example, SYMBOLIC):
            return self.symbols.number(example)
        return self._values.get(fx, example)

    def _call(self, fx: Any) -> Any:
        op, example = fx.target, example_of(fx)
        if op is operator.getitem and isinstance(self._values.get(fx.args[0]), list):
            if (item := self._values[fx.args[0]][fx.args[1]]) is None and fx.users:
                raise NoKernel
            return item
        if isinstance(example, SYMBOLIC):
            return self.symbols.number(example) if op is aten._local_scalar_dense.default else None
        if op is aten.copy_.default:
            return self._update(fx)
        if op in _IGNORED:
            return example
        if (
            not isinstance(op, internals.OpOverload)
            or internals.schema_of(op).is_mutable
            or op in _STRIDED
        ):
            raise NoKernel
        examples = pytree.tree_leaves(example)
        if not all(each is None or isinstance(each, torch.Tensor) for each in examples):
            raise NoKernel
        self.graph.label = name_of(fx.meta.get("original_aten") or op).split(".")[-1].strip("_")
        results = [
            ResultType(self._layout(each).shape, dtype_of(each.dtype))
            for each in examples
            if each is not None
        ]
        nodes = self._strided(fx) if op is aten.as_strided.default else self._lower(fx, results)
        return nodes[0] if isinstance(example, torch.Tensor) else nodes

    def _lower(self, fx: Any, results: list[ResultType]) -> list[Any]:
        graph, op = self.graph, fx.target
        if results and all(0 in shape and dtype.held for shape, dtype in results):
            return list(map(self._empty, results))
        try:
            if op not in LOWERINGS:
                raise NoKernel
            if unheld := next((dtype for _, dtype in results if not dtype.held), None):
                raise NoKernel(unheld.name)
            if op is aten.scalar_tensor.default and all(map(_is_double, fx.users)):
                raise NoKernel("float64")
            dtype = getattr(example_of(fx), "dtype", None)
            if dtype and checks.may_refuse(op, fx.args, fx.kwargs, dtype):
                raise NoKernel("a number that is out of range")
            args, kwargs = torch.fx.node.map_arg((fx.args, fx.kwargs), self._argument)
            if torch.Tag.pointwise in op.tags and any(shape for shape, _ in results):
                args = [self._narrowed(each, results[0]) for each in args]
            examples = torch.fx.node.map_arg(fx.args, example_of)
            cx = LoweringContext(graph, results, examples, fx in self._sensitive)
            nodes = LOWERINGS[op](cx, *args, **kwargs)
            return nodes if isinstance(nodes, list) else [nodes]
        except NoKernel as refusal:
            if str(refusal) == TOO_WIDE and any(dtype is INT64 for _, dtype in results):
                raise  # No later kernel could read the result either.
            return self._fall_back(fx, results, str(refusal))

    def _empty(self, result: ResultType) -> Node:
        return self.graph.view(result.shape, lambda _: number(0, result.dtype))

    def _narrowed(self, operand: Any, result: ResultType) -> Any:
        """A NumPy scalar arrives as a float64 with no axes, and takes the other operand's type."""
        double = isinstance(operand, Node) and operand.dtype.name == "float64"
        if not double or operand.shape or not result.dtype.floating:
            return operand
        task = CpuOperation(aten._to_copy.default, (operand,), {"dtype": torch.float32})
        return self._on_cpu(task, [ResultType((), dtype_of(torch.float32))])[0]

    def _fall_back(self, fx: Any, results: list[ResultType], reason: str) -> list[Any]:
        def for_cpu(argument: Any) -> Any:
            if isinstance(example := example_of(argument), SYMBOLIC):
                return self._symbolic(example)
            return self._fetched(self._argument(argument))

        task = CpuOperation(fx.target, *torch.fx.node.map_arg((fx.args, fx.kwargs), for_cpu))
        tensors = [each for each in pytree.tree_leaves(task[1:]) if isinstance(each, Node)]
        # Dynamo passes Python's floats as float64 tensors. Their arithmetic belongs on the CPU.
        scalar = not any(each.shape for each in tensors) and not any(shape for shape, _ in results)
        if not (reason == "float64" and scalar and all(type(each) is Node for each in tensors)):
            self.fallbacks.setdefault(name_of(fx.meta.get("original_aten") or fx.target), reason)
        made = iter(self._on_cpu(task, results))
        return [None if each is None else next(made) for each in pytree.tree_leaves(example_of(fx))]

    def _fetched(self, value: Any) -> Any:
        """A node that the CPU can read."""
        if isinstance(value, Node) and type(value) is not Node and value.count != 0:
            return self.graph.export(value, "fetched", dense_strides(value.shape))
        return value

    def _on_cpu(self, task: CpuOperation, results: Sequence[ResultType]) -> list[Node]:
        nodes = []
        for shape, dtype in results:
            storage = self.graph.storage("sent", indices.product(shape) * dtype.bytes)
            nodes.append(Node(shape, dtype, place=Place(storage, dense_strides(shape))))
        sources = (each for each in pytree.tree_leaves(task[1:]) if isinstance(each, Node))
        self.graph.steps.append(HostCall(task, tuple(sources), tuple(nodes)))
        return nodes

    def _strided(self, fx: Any) -> list[Node]:
        """`as_strided` reaches past a view, to the storage, which must be all of one tensor."""
        base, sizes = _base_of(fx), self.graph.sizes
        node, (_, strides, start) = self._values[base], self._layout(example_of(base))
        shape, steps, offset = self._layout(example_of(fx))
        if 0 in shape:
            return [self._empty(ResultType(shape, node.dtype))]
        order = indices.counting_order(indices.dot(node.index, strides), node.index)
        end = offset - start + indices.span_of(shape, steps)
        within = sizes.at_most(start, offset) and sizes.at_most(end, node.count)
        if order is None or not within or example_of(base).dtype != example_of(fx).dtype:
            raise NoKernel

        def element(at: Shape) -> Any:
            flat = indices.dot(at, steps) + offset - start
            inner = indices.unflatten(flat, list(map(indices.size_of, order)))
            found = dict(zip(order, inner, strict=True))
            return node[[found.get(each, 0) for each in node.index]]

        return [self.graph.view(shape, element)]

    def _update(self, fx: Any) -> Node:
        target, source = fx.args[:2]
        if target not in self._numbers:
            raise NoKernel
        given, new = self._values[target], self._values[source]
        if given.count != 0:
            if not _is_from_cpu(new):
                if (new.shape, new.dtype) != (given.shape, given.dtype):
                    cx = LoweringContext(self.graph, [ResultType(given.shape, given.dtype)], ())
                    new = LOWERINGS[aten.copy.default](cx, given, new)
                self.graph.update(given, new)
            self.updated[self._numbers[target]] = new
        return given  # type: ignore[no-any-return]

    def _output(self, fx: Any) -> Any:
        example = example_of(fx) if isinstance(fx, torch.fx.Node) else fx
        if not isinstance(example, torch.Tensor):
            return self._symbolic(example)
        base, (shape, strides, offset) = _base_of(fx), self._layout(example)
        layout = self._layout(example_of(base))
        if base in self._numbers:
            if example.dtype != example_of(base).dtype:
                raise NoKernel
            return GraphOutput(
                self._numbers[base], example.dtype, shape, strides, offset - layout.offset
            )
        if base not in self._exports:
            node = self._values[base]
            if node.count == 0 or _is_from_cpu(node):  # Each base needs a node of its own.
                self._exports[base] = Node(node.shape, node.dtype, place=node.place)
            else:
                self._exports[base] = self.graph.export(
                    node, "output", layout.strides, layout.offset
                )
            self.bases[self._exports[base]] = example.device, layout
        return GraphOutput(self._exports[base], example.dtype, shape, strides, offset)

    def _symbolic(self, value: Any) -> Any:
        """A number that each call works out anew. It must not depend on a tensor's data."""
        if isinstance(value, SYMBOLIC):
            symbols.evaluate(internals.expression_of(value), self._bound)
        return value
