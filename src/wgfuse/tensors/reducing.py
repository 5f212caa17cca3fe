"""Reductions, scans and matrix products: which nodes each becomes, going by its sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from wgfuse.compiler.ir.nodes import INT_MAX, INT_MIN
from wgfuse.tensors import indices, scalars
from wgfuse.tensors.dtypes import BOOL, FLOAT32, INT64, ElementType
from wgfuse.tensors.graph import Graph, Node, Product, Reduction, counters
from wgfuse.tensors.indices import Index, Shape, clamp, rounded_up, variable
from wgfuse.tensors.scalars import Scalar, apply, below, cast, constant, select

MAX_TERMS = 2**18  # The terms that one workgroup adds up.
MAX_TERMS_IF_FEW = 2**14  # The same, if there are too few results to give every core a workgroup.
FEW_RESULTS = 256
CHUNK = 2**12  # A longer reduction is done in chunks of this length.
RADIX = 32  # Of a scan.
THIN = 4  # A product with no more rows or columns is cheaper by dot products than by tiles.
MAX_TILE_DEPTH = 2**14  # A tile's loop must stay within what a software driver allows.

Operand = Callable[[Index, Index, Index], Scalar]


def identity(operation: str, dtype: ElementType) -> Scalar:
    if operation in ("maximum", "minimum"):
        ends = (-math.inf, math.inf) if dtype.floating else (INT_MIN, INT_MAX)
        return constant(((0, 1) if dtype is BOOL else ends)[operation == "minimum"], dtype)
    return constant(operation in ("mul", "and"), dtype)


def reduce(
    graph: Graph,
    operation: str,
    shape: Sequence[Index],
    length: Index,
    dtype: ElementType,
    term: Callable[[Shape, Index], Scalar],
    multiplies: bool = False,
) -> Node:
    """Combines `length` terms for each element. The result has the working type of `dtype`."""
    sizes, neutral = graph.sizes, identity(operation, dtype.working)

    def working(at: Shape, k: Index) -> Scalar:
        return cast(cast(term(at, k), dtype), dtype.working)

    if length == 0:
        return graph.view(shape, lambda at: neutral)
    if length == 1:
        return graph.map(shape, lambda at: working(at, 0))
    many = sizes.hint(indices.product(shape)) >= FEW_RESULTS
    if sizes.at_most(length, MAX_TERMS if many else MAX_TERMS_IF_FEW):
        counter = variable("k", length)
        body = working(counters(shape), counter)
        return graph.add(Reduction(tuple(shape), body.dtype, body, operation, counter, multiplies))

    def chunk_term(at: Shape, k: Index) -> Scalar:
        whole = at[-1] * CHUNK + k
        return select(below(whole, length), working(at[:-1], clamp(whole, length)), neutral)

    count, chunk_dtype = rounded_up(length, CHUNK), dtype.working
    chunks = reduce(graph, operation, [*shape, count], CHUNK, chunk_dtype, chunk_term, multiplies)
    return reduce(graph, operation, shape, count, chunk_dtype, lambda at, k: chunks[*at, k])


def scan(graph: Graph, operation: str, node: Node) -> Node:
    """Running totals along the last axis: those within each block, on top of the blocks before."""
    *outer, length = node.shape
    dtype, neutral = node.dtype, identity(operation, node.dtype)

    def upto(at: Sequence[Index], k: Index, end: Index) -> Scalar:
        return select(below(k, end), node[*at, clamp(k, length)], neutral)

    def local(at: Shape, k: Index) -> Scalar:
        return upto(at[:-1], at[-1] // RADIX * RADIX + k, at[-1] + 1)

    def block(at: Shape, k: Index) -> Scalar:
        return upto(at[:-1], at[-1] * RADIX + k, length)

    within = reduce(graph, operation, node.shape, RADIX, dtype, local)
    if graph.sizes.at_most(length, RADIX):
        return within
    blocks = rounded_up(length, RADIX)
    totals = scan(graph, operation, reduce(graph, operation, [*outer, blocks], RADIX, dtype, block))

    def total(at: Shape) -> Scalar:
        before = totals[*at[:-1], clamp(at[-1] // RADIX - 1, blocks)]
        return apply(operation, select(below(at[-1], RADIX), neutral, before), within[at])

    return graph.map(node.shape, total)


def multiply(
    graph: Graph, shape: Shape, depth: Index, left: Operand, right: Operand, gradual: bool
) -> Node:
    """In float32. `left` takes (batch, row, k), and `right` takes (batch, k, column).

    Unless underflow is to be `gradual`, a subnormal factor or term may count as zero.
    """

    def factors(at: Shape, k: Index) -> tuple[Scalar, Scalar]:
        return cast(left(at[0], at[1], k), FLOAT32), cast(right(at[0], k, at[2]), FLOAT32)

    def term(at: Shape, k: Index) -> Scalar:
        return apply("mul" if gradual else "times", *factors(at, k))

    at_most = graph.sizes.at_most
    thin = any(at_most(size, THIN) for size in (*shape[1:], depth))
    if gradual or thin or not at_most(depth, MAX_TILE_DEPTH):
        return reduce(graph, "add", shape, depth, FLOAT32, term, multiplies=True)
    counter = variable("k", depth)
    return graph.add(Product(shape, FLOAT32, *factors(counters(shape), counter), counter))


def first_extreme(graph: Graph, operation: str, node: Node) -> tuple[Node, Node]:
    """The largest or least along the last axis, and where it first is. A NaN beats all."""
    *shape, length = node.shape
    best = reduce(graph, operation, shape, length, node.dtype, lambda at, k: node[*at, k])

    def place(at: Shape, k: Index) -> Scalar:
        value = cast(node[*at, k], best.dtype)
        found = apply("eq", value, best[at])
        found = apply("or", found, apply("isnan", value)) if best.dtype.floating else found
        return select(found, scalars.number(k), scalars.number(length))

    return best, reduce(graph, "minimum", shape, length, INT64, place)
