"""Tensors, each described by a formula for one of its elements."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from wgfuse.tensors import indices, scalars
from wgfuse.tensors.dtypes import ElementType, NoKernel
from wgfuse.tensors.indices import Index, Shape
from wgfuse.tensors.scalars import Rewrite, Scalar
from wgfuse.tensors.sizes import Sizes

# "fetched" is for a task on the CPU to read, and "sent" is what one gave.
Kind = Literal["input", "output", "temporary", "sizes", "fetched", "sent"]


class DeviceProfile(NamedTuple):
    """What a plan is made for."""

    hardware: bool  # Threads are plentiful, and barriers cheap.
    bindings: int
    page_words: int  # A larger storage lies in several buffers. It is a power of two.
    fuse: bool = True
    generic: bool = False  # Kernels read even fixed sizes from a buffer, so that many shapes share.


@dataclass(eq=False)
class TensorStorage:
    """Memory. A temporary one has a word for each element, and any other has PyTorch's bytes."""

    kind: Kind
    number: int
    bytes: Index
    pages: int


class Place(NamedTuple):
    storage: TensorStorage
    strides: Shape
    offset: Index = 0

    def address(self, index: Sequence[Index]) -> Index:
        return indices.dot([*index, self.offset], [*self.strides, 1])


def counters(shape: Sequence[Index], prefix: str = "i") -> Shape:
    return tuple(indices.variable(f"{prefix}{axis}", size) for axis, size in enumerate(shape))


@dataclass(eq=False)
class Node:
    """A tensor whose elements are given: an input, or the result of a `HostCall`."""

    shape: Shape
    dtype: ElementType
    label: str = field(default="", kw_only=True)  # The operation that it comes from.
    place: Place | None = field(default=None, kw_only=True)
    keep: bool = field(default=False, kw_only=True)  # It must be stored, and not computed anew.

    @cached_property
    def index(self) -> Shape:
        """The variables of its formulas."""
        return counters(self.shape)

    @cached_property
    def count(self) -> Index:
        return indices.product(self.shape)

    @property
    def formulas(self) -> tuple[Scalar | Index, ...]:
        return ()

    @cached_property
    def reads(self) -> list[Scalar]:
        return scalars.reads_in(*self.formulas)

    @cached_property
    def sources(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(read.args[0] for read in self.reads))

    def __getitem__(self, index: Sequence[Index]) -> Scalar:
        if not self.dtype.held or self.count == 0:
            raise NoKernel("an empty tensor" if self.dtype.held else self.dtype.name)
        return self._element(index)

    def _element(self, index: Sequence[Index]) -> Scalar:
        pairs = zip(index, self.shape, strict=True)
        return scalars.make("read", self.dtype, self, *(at * (size != 1) for at, size in pairs))


@dataclass(eq=False)
class Map(Node):
    body: Scalar

    @property
    def formulas(self) -> tuple[Scalar | Index, ...]:
        return (self.body,)


@dataclass(eq=False)
class View(Map):
    """A map that costs nothing. Whatever reads it gets its formula, so no kernel ever sees it."""

    def _element(self, index: Sequence[Index]) -> Scalar:
        return Rewrite(zip(self.index, index, strict=True))(self.body)


@dataclass(eq=False)
class Reduction(Map):
    """`body` is a term, which also depends on `counter`."""

    operation: str
    counter: Index
    multiplies: bool = False  # It is a matrix product, so it reads each operand many times.


@dataclass(eq=False)
class Product(Node):
    """A batch of matrix products, of shape (batch, rows, columns), for the tiled kernel."""

    left: Scalar
    right: Scalar
    counter: Index

    @property
    def formulas(self) -> tuple[Scalar | Index, ...]:
        return self.left, self.right


class Heads(NamedTuple):
    """The operands of attention, in terms of the variables before them."""

    head: Index
    row: Index  # A query.
    column: Index  # A key.
    depth: Index  # Along a query or a key.
    width: Index  # Along a value.
    query: Scalar
    key: Scalar
    value: Scalar
    bias: Scalar
    scale: Scalar
    causal: bool

    @property
    def operands(self) -> tuple[Scalar, ...]:
        return self.query, self.key, self.value, self.bias, self.scale


@dataclass(eq=False)
class Attention(Node):
    heads: Heads

    @property
    def formulas(self) -> tuple[Scalar | Index, ...]:
        return self.heads.operands


@dataclass(eq=False)
class Scatter(Node):
    """`base`, after `value` has been written at `target` for each combination of `domain`."""

    base: Scalar
    domain: Shape
    target: Shape
    value: Scalar
    adds: bool

    @property
    def formulas(self) -> tuple[Scalar | Index, ...]:
        return self.base, self.value, *self.target


@dataclass(eq=False)
class HostCall:
    """An operation that the caller does, between two runs of kernels."""

    task: Any
    sources: tuple[Node, ...]
    results: tuple[Node, ...]


class Graph:
    """Nodes in an order in which they can be computed."""

    def __init__(self, target: DeviceProfile) -> None:
        self.target = target
        self.sizes = Sizes()
        self.steps: list[Node | HostCall] = []
        self.updates: list[tuple[Node, Node]] = []  # Inputs, with what they hold at the end.
        self.label = ""  # For the nodes that come next.
        self._storages: Counter[Kind] = Counter()
        self._maps: dict[tuple[Shape, Scalar], Node] = {}

    def add(self, node: Node) -> Node:
        node.label = self.label
        self.steps.append(node)
        return node

    def view(self, shape: Sequence[Index], element: Callable[[Shape], Scalar]) -> Node:
        body = element(counters(shape))
        return View(tuple(shape), body.dtype, body)

    def map(self, shape: Sequence[Index], element: Callable[[Shape], Scalar]) -> Node:
        """One that is just like an earlier one is that one, such as the mask of each layer."""
        key = tuple(shape), element(counters(shape))
        if key not in self._maps:
            self._maps[key] = self.add(Map(key[0], key[1].dtype, key[1]))
        return self._maps[key]

    def _copy(self, node: Node) -> Node:
        copy = Map(node.shape, node.dtype, node[node.index])
        self.steps.append(copy)
        return copy

    def pages(self, bytes: Index) -> int:
        """The buffers that so much takes."""
        page = 4 * self.target.page_words
        pages = max(-(-self.sizes.hint(bytes) // page), 1)
        self.sizes.at_most(bytes, pages * page)
        self.sizes.at_most(bytes, (pages - 1) * page)
        return pages

    def storage(self, kind: Kind, bytes: Index, pages: int = 0) -> TensorStorage:
        self._storages[kind] += 1
        return TensorStorage(kind, self._storages[kind] - 1, bytes, pages or self.pages(bytes))

    def export(self, node: Node, kind: Kind, strides: Shape, offset: Index = 0) -> Node:
        """Has a tensor written to a new storage, which is the caller's."""
        end = offset + indices.span_of(node.shape, strides)
        place = Place(self.storage(kind, end * node.dtype.bytes), strides, offset)
        if (source := _reshaped_from(node, strides)) and may_move(source):
            source.place = place._replace(strides=indices.dense_strides(source.shape))
            source.keep = True
            return Node(node.shape, node.dtype, place=place)
        node = node if may_move(node) else self._copy(node)
        node.place, node.keep = place, True
        return node

    def update(self, given: Node, node: Node) -> None:
        """Has an input overwritten, once nothing needs what it held."""
        node = self._copy(node) if type(node) in (View, Node) else node
        node.keep = True
        self.updates.append((given, node))


def _reshaped_from(node: Node, strides: Shape) -> Node | None:
    """The tensor whose elements, in order, are those of a view that has these strides."""
    if not isinstance(node, View) or node.body.op != "read":
        return None
    source: Node = node.body.args[0]
    alike = indices.flatten(node.body.args[1:], source.shape) == indices.dot(node.index, strides)
    return source if alike and source.count == node.count else None


def may_move(node: Node) -> bool:
    """Whether its kernel can write it to a storage of the caller's."""
    adds_words = isinstance(node, Scatter) and node.adds and node.dtype.bytes != 4
    return not (isinstance(node, View) or node.place or adds_words)
