"""Makes a tile of a small product's long sums in each pass over the data, as for `X.T @ X`.

With few sums of many terms, the lanes divide the terms of each sum. One sum at a time, each term
then needs two loads from distant words. The sums of a tile share those loads.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied, draft_of, zipped
from wgfuse.compiler.ir.nodes import I32, Value, i32
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.common.fusion import sums_only
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.regions import Nest, nests_at

FEWEST_TERMS = 256  # In a sum.
TERMS_PER_SUM = 8  # It needs at least so many times as many terms as there are sums.
MOST_WORDS = 64  # Of a tile's sums. Each lane keeps its part of every one in registers.
MAX_STATEMENTS = 50  # For one sum.


def tile_tall_products(kernel: ir.Kernel) -> ir.Kernel | None:
    """A copy of the kernel. None if it has no such product."""
    if not any(_products(kernel)):
        return None
    kernel = draft_of(kernel)
    for nest, (down, across) in list(_products(kernel)):
        _jam(nest, down, across)
    return kernel


def _products(kernel: ir.Kernel) -> Iterator[tuple[Nest, tuple[int, int]]]:
    """Each with its tile."""
    analysis = ParallelLoops(kernel)
    indices, trips = analysis.indices, TripCounts(kernel, analysis.indices)
    for outer in indices.loops.values():
        inside = list(itertools.islice(ir.walk(outer.body), MAX_STATEMENTS + 1))
        match [each for each in inside if not isinstance(each, ir.Let | ir.Access)]:
            case [ir.For(_, ir.Const() as columns) as inner, ir.For() as terms]:
                if not isinstance(outer.count, ir.Const) or len(inside) > MAX_STATEMENTS:
                    continue
                rows, moves = outer.count.value, indices.moves_with(terms.count)
                alike = terms in inner.body and moves <= {kernel.thread} and sums_only(terms)
                fewest = max(FEWEST_TERMS, TERMS_PER_SUM * rows * columns.value)
                if alike and min(rows, columns.value) > 1 and trips[terms] >= fewest:
                    sums = (it for it in ir.written(terms.body) if isinstance(it, ir.Local))
                    tile = _best_tile(rows, columns.value, sum(it.type.words for it in sums))
                    nests = nests_at(outer, analysis, trips)
                    yield from ((x, tile) for x in nests if x.loops[1:] and not x.parallel.webs)


def _best_tile(rows: int, columns: int, words: int) -> tuple[int, int]:
    """Of those that divide the product evenly, the one with the fewest loads for each sum."""
    sides = ([n for n in range(1, side + 1) if side % n == 0] for side in (rows, columns))
    tiles = [(a, b) for a, b in itertools.product(*sides) if a * b * words <= MOST_WORDS]
    return min(tiles, key=lambda tile: 1 / tile[0] + 1 / tile[1], default=(1, 1))


def _jam(nest: Nest, down: int, across: int) -> None:
    """Its two loops then go through the tiles. Each sum keeps its order."""
    outer, inner = nest.loops
    body = [each for each in outer.body if each is not inner] + inner.body
    top, left, copies = Value(I32), Value(I32), list[Code]()
    for row, column in itertools.product(range(down), range(across)):
        code = Code()
        new: dict[Any, Any] = {local: dataclasses.replace(local) for local in nest.parallel.private}
        new[outer.index] = append(code, "add", append(code, "mul", top, i32(down)), i32(row))
        new[inner.index] = append(code, "add", append(code, "mul", left, i32(across)), i32(column))
        copies.append(code + copied(body, new))
    outer.index, outer.count = top, append([], "udiv", outer.count, i32(down))
    inner.index, inner.count = left, append([], "udiv", inner.count, i32(across))
    outer.body, inner.body = [inner], zipped(copies)
