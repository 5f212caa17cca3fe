"""The functions that the kernels for matrix products and attention call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wgfuse.tensors import indices, kernels, scalars
from wgfuse.tensors.dtypes import FLOAT32
from wgfuse.tensors.emit.code import KernelWriter
from wgfuse.tensors.graph import Graph
from wgfuse.tensors.indices import Index, clamp, rounded_up, size_of, variable
from wgfuse.tensors.scalars import Rewrite, Scalar

THREADS = 256
SOFTWARE_THREADS = 16


class ProductTiling(NamedTuple):
    side: int  # As in tiles.wgsl.
    least: int  # The fewest such tiles that keep a large GPU busy.


TILINGS = {
    128: ProductTiling(16, 256),
    64: ProductTiling(16, 128),
    32: ProductTiling(8, 0),
}  # By the tile's edge.


def _quad(formula: Scalar, counter: Index, name: str) -> list[Scalar]:
    """Four neighbouring elements, which are zero past the end."""
    size = size_of(counter)
    first, zero = 4 * variable(name, rounded_up(size, 4)), scalars.constant(0, FLOAT32)
    return [
        scalars.select(
            scalars.below(at, size), Rewrite([(counter, clamp(at, size))])(formula), zero
        )
        for at in (first, first + 1, first + 2, first + 3)
    ]


def _block(formulas: Sequence[Scalar], across: Index, counter: Index) -> list[Scalar]:
    """Past the edge it repeats the last row or column, whose sums are not stored."""
    size, each = size_of(across), 4 // len(formulas)
    first = each * variable("quad", rounded_up(size, each))
    lines = [
        _quad(Rewrite([(across, clamp(first + n, size))])(formula), counter, "step")
        for n in range(each)
        for formula in formulas
    ]
    return [line[depth] for depth in range(4) for line in lines]


def _is_k_major(formula: Scalar, counter: Index) -> bool:
    reads = (each.args for each in scalars.reads_in(formula))
    return any(indices.stride_along(n.place.address(at), counter) == 1 for n, *at in reads)


def _epilogue(code: KernelWriter, signature: str, flat: Index, order: Sequence[Index]) -> None:
    with code.function(f"epilogue({signature})"):
        at = indices.unflatten(flat, list(map(size_of, order)))
        code.store(Rewrite(zip(order, at, strict=True)))


def emit_products(code: KernelWriter, graph: Graph) -> tuple[int, Index]:
    """Gives the threads of a workgroup, and the workgroups."""
    tiles = code.fused.tiles
    assert tiles
    (_, row, column), shape = tiles.index, list(map(size_of, tiles.index))
    batches, rows, columns = shape[0], shape[1], shape[2] * len(tiles.rights)

    def count(edge: int) -> Index:
        return batches * rounded_up(rows, edge) * rounded_up(columns, edge)

    code.constants(PAIR=len(tiles.rights))
    code.sizes(batches=batches, rows=rows, columns=columns, depth=size_of(tiles.counter))
    if graph.target.hardware:
        hint = graph.sizes.hint
        # A tile that is over half empty wastes more than its size gains.
        filled = (it for it in TILINGS if 2 * min(hint(rows), hint(columns)) > it)
        edge = next((it for it in filled if hint(count(it)) >= TILINGS[it].least), min(TILINGS))
        # This leaves a guard, so that a far smaller call gets a plan of its own.
        graph.sizes.at_most(TILINGS[edge].least // 4, count(edge))
        code.constants(SIDE=TILINGS[edge].side, SPAN=edge // (4 * TILINGS[edge].side))
        code.constants(LEFT_K_MAJOR=_is_k_major(tiles.left, tiles.counter))
        code.constants(RIGHT_K_MAJOR=_is_k_major(tiles.rights[0], tiles.counter))
        threads, workgroups = THREADS, count(edge)
    else:
        threads, workgroups = SOFTWARE_THREADS, rounded_up(count(8), SOFTWARE_THREADS)
    code.lines += ["", kernels.template("tiles" if graph.target.hardware else "blocks")]
    given = "(batch: u32, quad: u32, step: u32)"
    code.returns(f"left_block{given}", "mat4x4f", _block([tiles.left], row, tiles.counter))
    code.returns(f"right_block{given}", "mat4x4f", _block(tiles.rights, column, tiles.counter))
    signature = "batch: u32, row: u32, column: u32, sum0: f32, sum1: f32"
    _epilogue(code, signature, indices.flatten(tiles.index, shape), tiles.order)
    return threads, workgroups


def emit_attention(code: KernelWriter, graph: Graph) -> tuple[int, Index]:
    it = code.fused.heads
    assert it
    heads, rows, columns, depth, width = map(size_of, it[:5])
    code.constants(DEPTH_QUADS=graph.sizes.fixed(rounded_up(depth, 4)), CAUSAL=it.causal)
    code.constants(WIDTH_QUADS=graph.sizes.fixed(rounded_up(width, 4)))
    code.sizes(rows=rows, columns=columns, width=width)
    code.lines += ["", kernels.template("attention")]
    by_row, by_column = "(head: u32, row: u32, quad: u32)", "(head: u32, column: u32, quad: u32)"
    code.returns(f"query_quad{by_row}", "vec4f", _quad(it.query, it.depth, "quad"))
    code.returns(f"key_quad{by_column}", "vec4f", _quad(it.key, it.depth, "quad"))
    code.returns(f"value_quad{by_column}", "vec4f", _quad(it.value, it.width, "quad"))
    code.returns("bias(head: u32, row: u32, column: u32)", "f32", [it.bias])
    code.returns("scale()", "f32", [it.scale])
    flat = indices.flatten([it.head, it.row, variable("at", width)], [heads, rows, width])
    _epilogue(code, "head: u32, row: u32, at: u32, sum0: f32", flat, code.fused.domain)
    return THREADS if graph.target.hardware else 64, heads * rounded_up(rows, 4)
