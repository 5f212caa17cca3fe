"""Views, which only change an index, and the operations that join and pad tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from wgfuse.pytorch.aten.lowering.table import (
    LoweringContext,
    Number,
    aten,
    axis_of,
    lowers,
    number,
    prims,
    with_index,
)
from wgfuse.tensors import indices
from wgfuse.tensors.graph import Node
from wgfuse.tensors.indices import Index, Shape, clamp
from wgfuse.tensors.scalars import Scalar, below, cast, every, inside, select

MAX_JOINED = 4  # So that a kernel that joins them stays within WebGPU's eight buffers.


@lowers(aten.alias.default, aten.clone.default, aten.lift_fresh_copy.default)
def _same(cx: LoweringContext, x: Node, **_: object) -> Node:
    return x


@lowers(aten.view.default, aten.unsqueeze.default, aten.squeeze.dim, aten.squeeze.dims)
def _reshape(cx: LoweringContext, x: Node, *_: object) -> Node:
    return cx.view(lambda at: x[reshaped(at, cx.shape, x.shape)])


def reshaped(at: Sequence[Index], old: Sequence[Index], new: Sequence[Index]) -> Shape:
    """The same element's index in another shape. Axes that both have are left alone."""
    wide = [(i, size) for i, size in zip(at, old, strict=True) if size != 1]
    result: list[Index] = []
    while len(result) < len(new):
        rest = new[len(result) :]
        ours, theirs = next(
            (
                (m, n)
                for m, n in itertools.product(range(len(wide) + 1), range(1, len(rest) + 1))
                if indices.product(size for _, size in wide[:m]) == indices.product(rest[:n])
            ),
            (len(wide), len(rest)),
        )
        flat = indices.flatten([i for i, _ in wide[:ours]], [size for _, size in wide[:ours]])
        result += indices.unflatten(flat, rest[:theirs])
        wide = wide[ours:]
    return tuple(result)


@lowers(aten.permute.default)
def _permute(cx: LoweringContext, x: Node, dims: Sequence[int]) -> Node:
    order = [axis_of(x, dim) for dim in dims]
    return cx.view(lambda at: x[[at[order.index(axis)] for axis in range(len(order))]])


@lowers(aten.expand.default)
def _expand(cx: LoweringContext, x: Node, *_: object, **__: object) -> Node:
    return cx.view(lambda at: cx.broadcast(x, at, cx.dtype))


def start_of(cx: LoweringContext, start: Index | None, size: Index) -> Index:
    """Resolves an index as the bound of a slice: it may be negative, and it is clamped."""
    sizes, start = cx.graph.sizes, start or 0
    return sizes.most(start + size, 0) if sizes.at_most(start, -1) else sizes.least(start, size)


@lowers(aten.slice.Tensor)
def _slice(
    cx: LoweringContext,
    x: Node,
    dim: int = 0,
    start: Index | None = None,
    end: Index | None = None,
    step: Index = 1,
) -> Node:
    axis = axis_of(x, dim)
    first = start_of(cx, start, x.shape[axis])
    return cx.view(lambda at: x[with_index(at, axis, first + step * at[axis])])


@lowers(aten.select.int)
def _select(cx: LoweringContext, x: Node, dim: int, index: Index) -> Node:
    axis = axis_of(x, dim)
    return cx.view(lambda at: x[*at[:axis], start_of(cx, index, x.shape[axis]), *at[axis:]])


@lowers(aten.split_with_sizes.default)
def _split(cx: LoweringContext, x: Node, sizes: Sequence[Index], dim: int = 0) -> list[Node]:
    axis = axis_of(x, dim)

    def piece(which: int, first: Index) -> Node:
        shape, dtype = cx.results[which]
        if 0 in shape:
            return cx.view(lambda at: number(0, dtype), which)
        return cx.view(lambda at: x[with_index(at, axis, first + at[axis])], which)

    return [piece(which, sum(sizes[:which])) for which in range(len(sizes))]


@lowers(aten.unfold.default)
def _unfold(cx: LoweringContext, x: Node, dimension: int, size: Index, step: Index) -> Node:
    axis = axis_of(x, dimension)
    return cx.view(lambda at: x[with_index(at[:-1], axis, at[axis] * step + at[-1])])


@lowers(aten.diagonal.default)
def _diagonal(cx: LoweringContext, x: Node, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Node:
    shifts = {axis_of(x, dim1): max(-offset, 0), axis_of(x, dim2): max(offset, 0)}

    def element(at: Shape) -> Scalar:
        others = iter(at)
        return x[[at[-1] + shifts[a] if a in shifts else next(others) for a in range(len(x.shape))]]

    return cx.view(element)


@lowers(aten.flip.default, prims.rev.default)
def _flip(cx: LoweringContext, x: Node, dims: Sequence[int]) -> Node:
    axes = {axis_of(x, dim) for dim in dims}
    return cx.view(lambda at: x[[x.shape[a] - 1 - i if a in axes else i for a, i in enumerate(at)]])


@lowers(aten.repeat.default)
def _repeat(cx: LoweringContext, x: Node, repeats: object) -> Node:
    new = len(cx.shape) - len(x.shape)
    return cx.view(lambda at: x[[i % size for i, size in zip(at[new:], x.shape, strict=True)]])


@lowers(aten.cat.default)
def _concatenate(cx: LoweringContext, tensors: Sequence[Node], dim: int = 0) -> Node:
    axis, parts = dim % len(cx.shape), [each for each in tensors if each.count != 0]

    def joined(group: Sequence[Node]) -> Node:
        ends = list(itertools.accumulate(each.shape[axis] for each in group))
        length = cx.shape[axis] if len(group) == len(parts) else ends[-1]

        def element(at: Shape) -> Scalar:
            # Each part is read at a place that it has, so no check fails for a part not taken.
            inner = (
                clamp(at[axis] - end + part.shape[axis], part.shape[axis])
                for part, end in zip(group, ends, strict=True)
            )
            *values, value = (
                cast(part[with_index(at, axis, i)], cx.dtype)
                for part, i in zip(group, inner, strict=True)
            )
            for earlier, end in reversed(list(zip(values, ends, strict=False))):
                value = select(below(at[axis], end), earlier, value)
            return value

        if len(group) == 1 and group[0].dtype is cx.dtype:
            return group[0]
        return cx.graph.map(with_index(cx.shape, axis, length), element)

    while len(parts) > MAX_JOINED:
        parts = [joined(parts[n : n + MAX_JOINED]) for n in range(0, len(parts), MAX_JOINED)]
    return joined(parts)


def padded(x: Node, at: Sequence[Index], fill: Scalar) -> Scalar:
    """Reads an element at an index that may lie outside the tensor."""
    if x.count == 0:
        return fill
    within = every(map(inside, at, x.shape))
    return select(within, cast(x[list(map(clamp, at, x.shape))], fill.dtype), fill)


@lowers(aten.constant_pad_nd.default)
def _pad(cx: LoweringContext, x: Node, pad: Sequence[Index], value: Number = 0) -> Node:
    before = [*[0] * (len(x.shape) - len(pad) // 2), *pad[-2::-2]]
    fill = number(value, cx.dtype)
    return cx.map(lambda at: padded(x, [i - n for i, n in zip(at, before, strict=True)], fill))
