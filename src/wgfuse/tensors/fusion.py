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
from wgfuse.tensors.reducing import FEW_RESULTS, LONG, LONGEST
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
class _Draft:
    job: FusedKernel
    inlined: dict[Scalar, Scalar] = field(default_factory=dict)  # What each read stands for.
    sources: set[Node] = field(default_factory=set)  # What it reads, as far as is known.
    reductions: int = 0

    def finished(self) -> FusedKernel:
        job, fill = self.job, Rewrite(swap=self.inlined.get)
        if tiles := job.tiles:
            job.tiles = replace(tiles, left=fill(tiles.left), rights=list(map(fill, tiles.rights)))
        if heads := job.heads:
            query, key, value, bias, _ = map(fill, heads.operands)
            job.heads = heads._replace(query=query, key=key, value=value, bias=bias)
        job.value, job.index = fill(job.value), tuple(map(fill.index, job.index))
        job.labels = list(dict.fromkeys(filter(None, reversed(job.labels)))) or ["copy"]
        return job


class _Use(NamedTuple):
    draft: _Draft
    read: Scalar


def fuse(graph: Graph) -> list[FusedKernel | HostCall]:
    return _Fusion(graph).run()


class _Fusion:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._uses: dict[Node, dict[_Use, bool]] = defaultdict(dict)  # Whether each is repeated.

    def run(self) -> list[FusedKernel | HostCall]:
        if self._graph.target.fuse:
            _keep_ends_of_products(self._graph.steps)
        steps: list[_Draft | HostCall] = []
        for step in reversed(self._graph.steps):
            if isinstance(step, HostCall):
                steps.append(step)
            elif step.keep or (self._uses[step] and not self._fits(step)):
                steps += self._start(step)
            else:
                for use, repeated in self._uses[step].items():
                    self._inline(step, use, repeated)
        return [each.finished() if isinstance(each, _Draft) else each for each in reversed(steps)]

    def _start(self, node: Node) -> list[_Draft]:
        """The kernels that store a node, last first."""
        if isinstance(node, Scatter):
            mode: Literal["add", "scatter"] = "add" if node.adds else "scatter"
            jobs = [
                FusedKernel(node, node.domain, node.target, node.value, mode, labels=[node.label])
            ]
            jobs.append(FusedKernel(node, node.index, node.index, node.base, labels=[node.label]))
            drafts = [_Draft(job) for job in jobs]
            for draft in drafts:
                self._note(draft, [draft.job.value, *draft.job.index], repeated=False)
            return drafts
        draft = _Draft(FusedKernel(node, node.index, node.index, node[node.index]))
        self._inline(node, _Use(draft, draft.job.value), repeated=False)
        return [draft]

    def _note(self, draft: _Draft, formulas: Iterable[Scalar | Index], repeated: bool) -> None:
        for read in scalars.reads_in(*formulas):
            uses, use = self._uses[read.args[0]], _Use(draft, read)
            uses[use] = uses.get(use, False) or repeated
            draft.sources.add(read.args[0])

    def _inline(self, node: Node, use: _Use, repeated: bool) -> None:
        draft, job, at = use.draft, use.draft.job, use.read.args[1:]
        pairs = list(zip(node.index, at, strict=True))
        parts: Sequence[Scalar]
        if isinstance(node, Product):
            job.tiles = self._with_product(node, use)
            assert job.tiles
            value = scalars.make("sum", node.dtype, len(job.tiles.rights) - 1)
            parts, repeated = [job.tiles.left, job.tiles.rights[-1]], True
        elif isinstance(node, Attention):
            job.heads, parts, repeated = node.heads, node.heads.operands, True
            value = scalars.cast(scalars.make("sum", node.dtype.working, 0), node.dtype)
        elif isinstance(node, Reduction):
            counter = variable(f"k{draft.reductions}", size_of(node.counter))
            parts = [Rewrite([*pairs, (node.counter, counter)])(node.body)]
            value = scalars.make("reduce", node.dtype, node.operation, counter, *parts)
            job.rows, repeated = use.read.variables, node.multiplies
            draft.reductions += 1
        else:
            assert isinstance(node, Map)
            parts = [value := Rewrite(pairs)(node.body)]
        draft.inlined[use.read] = value
        job.labels.append(node.label)
        self._note(draft, parts, repeated)
        draft.sources.discard(node)

    def _fits(self, node: Node) -> bool:
        """Whether the one kernel that reads it may compute it too."""
        uses = self._uses[node]
        use, *others = uses
        draft = use.draft
        if not self._graph.target.fuse or any(uses.values()) or not isinstance(node, Map | Product):
            return False
        if any(other.draft is not draft for other in others) or len(uses) > MAX_READS:
            return False
        if len(draft.inlined) + len(uses) > MAX_FORMULAS or not self._can_bind(draft, node):
            return False
        if isinstance(node, Product):
            return not others and self._with_product(node, use) is not None
        return not isinstance(node, Reduction) or (not others and self._shares_rows(node, use))

    def _can_bind(self, draft: _Draft, node: Node) -> bool:
        page, hint = self._graph.target.page_words, self._graph.sizes.hint

        def buffers(nodes: Iterable[Node]) -> int:
            return sum(
                each.place.storage.pages if each.place else -(-hint(each.count) // page)
                for each in nodes
            )

        room = self._graph.target.bindings - OWN_BINDINGS - buffers([draft.job.node])
        after = buffers({*draft.sources, *node.sources} - {node})
        return after <= max(room, buffers(draft.sources))

    def _shares_rows(self, node: Reduction, use: _Use) -> bool:
        """A team computes it once for a row of the kernel, and then writes the whole row."""
        job, rows, sizes = use.draft.job, use.read.variables, self._graph.sizes
        domain = frozenset[Atom]().union(*map(indices.variables_of, job.domain))
        if job.tiles or not rows <= domain or job.rows not in (None, rows):
            return False
        count = sizes.hint(indices.product(atom.args[1] for atom in rows))
        if count > sizes.hint(node.count) or use.draft.reductions == MAX_REDUCTIONS:
            return False
        length = indices.product(atom.args[1] for atom in domain - rows)
        return sizes.at_most(length, LONGEST if count >= FEW_RESULTS else LONG)

    def _with_product(self, node: Product, use: _Use) -> Tiles | None:
        job = use.draft.job
        order = _order_of(use.read, job.domain)
        if order is None or job.rows is not None:
            return None
        index = tuple(map(variable, ["batch", "row", "column"], node.shape))
        left, right = map(Rewrite(zip(node.index, index, strict=True)), (node.left, node.right))
        alone = Tiles(index, node.counter, order, left, [right])
        if job.tiles is None:
            return alone
        paired = len(job.tiles.rights) == 1 and replace(job.tiles, rights=[right]) == alone
        return replace(alone, rights=[*job.tiles.rights, right]) if paired else None


def _order_of(read: Scalar, domain: Shape) -> list[Index] | None:
    """If a kernel reads each element of a tensor once, the order of its variables in that."""
    node, *at = read.args
    if indices.product(map(size_of, domain)) != node.count:
        return None
    return indices.counting_order(indices.flatten(at, node.shape), domain)


def _keep_ends_of_products(steps: Sequence[Node | HostCall]) -> None:
    """Stores the last tensor of the elementwise work that follows each product.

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
        if product and (end := _end_of(start, steps, readers)):
            end.keep = True


def _end_of(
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
