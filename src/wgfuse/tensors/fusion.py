"""Decides which tensors are stored, and which are computed inside the kernels that read them.

It goes backwards from the results. So when it comes to a tensor it knows every read of it: by which
kernel, at which index, and whether inside a product's loop.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from wgfuse.tensors import indices, scalars
from wgfuse.tensors.graph import (
    Attention,
    Graph,
    Heads,
    HostCall,
    Map,
    Node,
    Product,
    Reduction,
    Scatter,
)
from wgfuse.tensors.indices import Atom, Index, Shape, size_of, variable
from wgfuse.tensors.reducing import FEW_RESULTS, MAX_TERMS, MAX_TERMS_IF_FEW
from wgfuse.tensors.scalars import Rewrite, Scalar

MAX_READS = 6  # A tensor that one kernel reads at more indices is stored.
MAX_FORMULAS = 96  # In a kernel.
MAX_REDUCTIONS = 6
OWN_BINDINGS = 2  # The status, and the sizes.


@dataclass
class Tiles:
    """A kernel's matrix products: one, or two with the same left side, such as gate and up."""

    index: Shape  # The variables for the batch, the row and the column.
    counter: Index
    order: list[Index]  # The kernel's variables, in the order in which the products' results lie.
    left: Scalar
    rights: list[Scalar]


@dataclass(eq=False)
class FusedKernel:
    """One dispatch. For each combination of `domain`, it writes `value` to `node` at `index`."""

    node: Node
    domain: Shape
    index: Shape
    value: Scalar
    mode: Literal["set", "scatter", "add"] = "set"
    rows: frozenset[Atom] | None = None  # The variables that its reductions depend on.
    tiles: Tiles | None = None
    heads: Heads | None = None
    labels: list[str] = field(default_factory=list)  # The operations in it, in order.

    @property
    def formulas(self) -> list[Scalar | Index]:
        tiles = [self.tiles.left, *self.tiles.rights] if self.tiles else []
        return [self.value, *self.index, *tiles, *(self.heads.operands if self.heads else ())]

    @property
    def reads(self) -> list[Scalar]:
        return scalars.reads_in(*self.formulas)


@dataclass(eq=False)
class _PendingKernel:
    fused: FusedKernel
    inlined: dict[Scalar, Scalar] = field(default_factory=dict)  # What each read stands for.
    sources: set[Node] = field(default_factory=set)  # What it reads, as far as is known.
    reductions: int = 0

    def finished(self) -> FusedKernel:
        fused, fill = self.fused, Rewrite(swap=self.inlined.get)
        if tiles := fused.tiles:
            fused.tiles = replace(
                tiles, left=fill(tiles.left), rights=list(map(fill, tiles.rights))
            )
        if heads := fused.heads:
            query, key, value, bias, _ = map(fill, heads.operands)
            fused.heads = heads._replace(query=query, key=key, value=value, bias=bias)
        fused.value, fused.index = fill(fused.value), tuple(map(fill.index, fused.index))
        fused.labels = list(dict.fromkeys(filter(None, reversed(fused.labels)))) or ["copy"]
        return fused


class _Use(NamedTuple):
    pending: _PendingKernel
    read: Scalar


def fuse(graph: Graph) -> list[FusedKernel | HostCall]:
    return _Fusion(graph).run()


class _Fusion:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._uses: dict[Node, dict[_Use, bool]] = defaultdict(dict)  # Whether each is repeated.

    def run(self) -> list[FusedKernel | HostCall]:
        if self._graph.target.fuse:
            _keep_epilogues(self._graph.steps)
        steps: list[_PendingKernel | HostCall] = []
        for step in reversed(self._graph.steps):
            if isinstance(step, HostCall):
                steps.append(step)
            elif step.keep or (self._uses[step] and not self._fits(step)):
                steps += self._start(step)
            else:
                for use, repeated in self._uses[step].items():
                    self._inline(step, use, repeated)
        return [
            each.finished() if isinstance(each, _PendingKernel) else each
            for each in reversed(steps)
        ]

    def _start(self, node: Node) -> list[_PendingKernel]:
        """The kernels that store a node, last first."""
        if isinstance(node, Scatter):
            mode: Literal["add", "scatter"] = "add" if node.adds else "scatter"
            kernels = [
                FusedKernel(node, node.domain, node.target, node.value, mode, labels=[node.label])
            ]
            kernels.append(
                FusedKernel(node, node.index, node.index, node.base, labels=[node.label])
            )
            started = [_PendingKernel(fused) for fused in kernels]
            for pending in started:
                self._note(pending, [pending.fused.value, *pending.fused.index], repeated=False)
            return started
        pending = _PendingKernel(FusedKernel(node, node.index, node.index, node[node.index]))
        self._inline(node, _Use(pending, pending.fused.value), repeated=False)
        return [pending]

    def _note(
        self, pending: _PendingKernel, formulas: Iterable[Scalar | Index], repeated: bool
    ) -> None:
        for read in scalars.reads_in(*formulas):
            uses, use = self._uses[read.args[0]], _Use(pending, read)
            uses[use] = uses.get(use, False) or repeated
            pending.sources.add(read.args[0])

    def _inline(self, node: Node, use: _Use, repeated: bool) -> None:
        pending, fused, at = use.pending, use.pending.fused, use.read.args[1:]
        pairs = list(zip(node.index, at, strict=True))
        parts: Sequence[Scalar]
        if isinstance(node, Product):
            fused.tiles = self._with_product(node, use)
            assert fused.tiles
            value = scalars.make("sum", node.dtype, len(fused.tiles.rights) - 1)
            parts, repeated = [fused.tiles.left, fused.tiles.rights[-1]], True
        elif isinstance(node, Attention):
            fused.heads, parts, repeated = node.heads, node.heads.operands, True
            value = scalars.cast(scalars.make("sum", node.dtype.working, 0), node.dtype)
        elif isinstance(node, Reduction):
            counter = variable(f"k{pending.reductions}", size_of(node.counter))
            parts = [Rewrite([*pairs, (node.counter, counter)])(node.body)]
            value = scalars.make("reduce", node.dtype, node.operation, counter, *parts)
            fused.rows, repeated = use.read.variables, node.multiplies
            pending.reductions += 1
        else:
            assert isinstance(node, Map)
            parts = [value := Rewrite(pairs)(node.body)]
        pending.inlined[use.read] = value
        fused.labels.append(node.label)
        self._note(pending, parts, repeated)
        pending.sources.discard(node)

    def _fits(self, node: Node) -> bool:
        """Whether the one kernel that reads it may compute it too."""
        uses = self._uses[node]
        use, *others = uses
        pending = use.pending
        if not self._graph.target.fuse or any(uses.values()) or not isinstance(node, Map | Product):
            return False
        if any(other.pending is not pending for other in others) or len(uses) > MAX_READS:
            return False
        if len(pending.inlined) + len(uses) > MAX_FORMULAS or not self._can_bind(pending, node):
            return False
        if isinstance(node, Product):
            return not others and self._with_product(node, use) is not None
        return not isinstance(node, Reduction) or (not others and self._shares_rows(node, use))

    def _can_bind(self, pending: _PendingKernel, node: Node) -> bool:
        page, hint = self._graph.target.page_words, self._graph.sizes.hint

        def buffers(nodes: Iterable[Node]) -> int:
            return sum(
                each.place.storage.pages if each.place else -(-hint(each.count) // page)
                for each in nodes
            )

        available = self._graph.target.bindings - OWN_BINDINGS - buffers([pending.fused.node])
        after = buffers({*pending.sources, *node.sources} - {node})
        return after <= max(available, buffers(pending.sources))

    def _shares_rows(self, node: Reduction, use: _Use) -> bool:
        """A team computes it once for a row of the kernel, and then writes the whole row."""
        fused, rows, sizes = use.pending.fused, use.read.variables, self._graph.sizes
        domain = frozenset[Atom]().union(*map(indices.variables_of, fused.domain))
        if fused.tiles or not rows <= domain or fused.rows not in (None, rows):
            return False
        count = sizes.hint(indices.product(atom.args[1] for atom in rows))
        if count > sizes.hint(node.count) or use.pending.reductions == MAX_REDUCTIONS:
            return False
        length = indices.product(atom.args[1] for atom in domain - rows)
        return sizes.at_most(length, MAX_TERMS if count >= FEW_RESULTS else MAX_TERMS_IF_FEW)

    def _with_product(self, node: Product, use: _Use) -> Tiles | None:
        fused = use.pending.fused
        order = _order_of(use.read, fused.domain)
        if order is None or fused.rows is not None:
            return None
        index = tuple(map(variable, ["batch", "row", "column"], node.shape))
        left, right = map(Rewrite(zip(node.index, index, strict=True)), (node.left, node.right))
        alone = Tiles(index, node.counter, order, left, [right])
        if fused.tiles is None:
            return alone
        paired = len(fused.tiles.rights) == 1 and replace(fused.tiles, rights=[right]) == alone
        return replace(alone, rights=[*fused.tiles.rights, right]) if paired else None


def _order_of(read: Scalar, domain: Shape) -> list[Index] | None:
    """If a kernel reads each element of a tensor once, the order of its variables in that."""
    node, *at = read.args
    if indices.product(map(size_of, domain)) != node.count:
        return None
    return indices.counting_order(indices.flatten(at, node.shape), domain)


def _keep_epilogues(steps: Sequence[Node | HostCall]) -> None:
    """Stores the last tensor of each product's epilogue: the elementwise work that follows it.

    The product and that work then make one kernel. Otherwise the work would join a later kernel,
    and could read the product in a way that a tile cannot serve.
    """
    readers: dict[Node, list[int]] = defaultdict(list)
    for number, step in enumerate(steps):
        for source in step.sources:
            readers[source].append(number)
    for start in steps:
        if not isinstance(start, Product | Reduction):
            continue
        product = isinstance(start, Product) or start.multiplies
        if product and (end := _epilogue_end(start, steps, readers)):
            end.keep = True


def _epilogue_end(
    start: Node, steps: Sequence[Node | HostCall], readers: dict[Node, list[int]]
) -> Node | None:
    end, members, waiting = start, {start}, sorted(readers[start])
    while waiting and not end.keep:
        node = steps[heapq.heappop(waiting)]
        if isinstance(node, Scatter) and not waiting:
            return None  # It is stored anyway, and may take the product with it.
        if type(node) is not Map:
            break
        if any(r.args[0] in members and _order_of(r, node.index) is None for r in node.reads):
            break
        members.add(node)
        end = end if waiting else node
        waiting = sorted({*waiting, *readers[node]})
    return end if readers[end] else None
