"""Convolution and pooling, in any number of dimensions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from wgfuse.compiler.ir.nodes import INT_MAX
from wgfuse.pytorch.aten.lowering.table import (
    LoweringContext,
    aten,
    lowers,
    number,
    require_one_type,
)
from wgfuse.pytorch.aten.lowering.views import padded
from wgfuse.tensors import indices, reducing, scalars
from wgfuse.tensors.dtypes import FLOAT32, INT32, NoKernel
from wgfuse.tensors.graph import Node
from wgfuse.tensors.indices import Index, Shape, clamp, flatten, unflatten
from wgfuse.tensors.scalars import Scalar, apply, below, cast, constant, every, inside, select

Sizes = Sequence[Index]


class _Axis(NamedTuple):
    """How a window moves along one axis."""

    length: Index
    stride: Index
    padding: Index
    dilation: Index

    def place(self, output: Index, tap: Index) -> Index:
        return output * self.stride - self.padding + tap * self.dilation

    def source(self, output: Index, tap: Index) -> tuple[Index, Index]:
        """The reverse, for a transposed convolution: a place, and a remainder that must be zero."""
        lift = self.length * self.dilation  # It keeps what is divided from being negative.
        distance = output + self.padding - tap * self.dilation + lift * self.stride
        return distance // self.stride - lift, distance % self.stride


def _axes(rank: int, *settings: Sizes) -> list[_Axis]:
    """A setting with one number holds for every axis."""
    spread = ([*each] * rank if len(each) == 1 else each for each in settings)
    return [_Axis(*each) for each in zip(*spread, strict=True)]


@lowers(aten.convolution.default)
def _convolution(
    cx: LoweringContext,
    x: Node,
    weight: Node,
    bias: Node | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Node:
    """A matrix product for each group, whose right operand is read through the windows."""
    if not cx.dtype.floating:
        raise NoKernel(cx.dtype.name)
    require_one_type(x, weight, bias)
    batch, channels, *picture = cx.shape
    axes = _axes(len(picture), weight.shape[2:], stride, padding, dilation)
    inputs, outputs = x.shape[1] // groups, channels // groups
    window, pixels = [inputs, *weight.shape[2:]], [batch, *picture]

    def left(group: Index, row: Index, k: Index) -> Scalar:
        channel, *taps = unflatten(k, window)
        if transposed:
            return weight[group * inputs + channel, row, *taps]
        return weight[group * outputs + row, channel, *taps]

    def right(group: Index, k: Index, column: Index) -> Scalar:
        (channel, *taps), (image, *at) = unflatten(k, window), unflatten(column, pixels)
        first, zero = (image, group * inputs + channel), number(0)
        if not transposed:
            return padded(x, [*first, *map(_Axis.place, axes, at, taps)], zero)
        places, remainders = zip(*map(_Axis.source, axes, at, taps), strict=True)
        met = every(below(each, 1) for each in remainders)
        return select(met, padded(x, [*first, *places], zero), zero)

    shape = groups, outputs, indices.product(pixels)
    product = reducing.multiply(
        cx.graph, shape, indices.product(window), left, right, cx.keeps_subnormals
    )

    def element(at: Shape) -> Scalar:
        value = product[at[1] // outputs, at[1] % outputs, flatten([at[0], *at[2:]], pixels)]
        return apply("add", value, cast(bias[[at[1]]], FLOAT32)) if bias else value

    return (cx.map if bias else cx.view)(element)


class _Windows(NamedTuple):
    """A pooling's windows. Each has `area` taps, though an adaptive one may not use them all."""

    rank: int
    area: Index
    tap: Callable[[Shape, Index], tuple[list[Index], Scalar]]  # A place, and whether it is used.

    def read(self, x: Node, at: Shape, k: Index, fill: Scalar) -> Scalar:
        places, used = self.tap(at[-self.rank :], k)
        return select(used, padded(x, [*at[: -self.rank], *places], fill), fill)


def _sliding(axes: Sequence[_Axis]) -> _Windows:
    lengths = [axis.length for axis in axes]

    def tap(at: Shape, k: Index) -> tuple[list[Index], Scalar]:
        return list(map(_Axis.place, axes, at, unflatten(k, lengths))), every([])

    return _Windows(len(axes), indices.product(lengths), tap)


def _spans(cx: LoweringContext, x: Node, at: Shape) -> list[tuple[Index, Index]]:
    """Where an adaptive window starts and ends, along each of the last axes."""
    sizes = zip(at, x.shape[-len(at) :], cx.shape[-len(at) :], strict=True)
    return [(i * old // new, (i * old + old + new - 1) // new) for i, old, new in sizes]


def _adaptive(cx: LoweringContext, x: Node, rank: int) -> _Windows:
    sizes = list(zip(x.shape[-rank:], cx.shape[-rank:], strict=True))
    if x.count == 0:
        raise RuntimeError("Adaptive pooling needs an element along each axis that it pools.")
    if not all(cx.graph.sizes.at_most((old + 1) * (new + 1), INT_MAX) for old, new in sizes):
        raise NoKernel("so long an axis")
    longest = [old // new + 2 * (old % new != 0) for old, new in sizes]

    def tap(at: Shape, k: Index) -> tuple[list[Index], Scalar]:
        starts, ends = zip(*_spans(cx, x, at), strict=True)
        places = [start + n for start, n in zip(starts, unflatten(k, longest), strict=True)]
        return places, every(map(below, places, ends))

    return _Windows(rank, indices.product(longest), tap)


def _largest(cx: LoweringContext, x: Node, windows: _Windows) -> list[Node]:
    """The values, and their places in the plane."""
    dtype, plane = x.dtype.working, x.shape[-windows.rank :]
    value = partial(windows.read, x, fill=reducing.identity("maximum", dtype))
    best = reducing.reduce(cx.graph, "maximum", cx.shape, windows.area, dtype, value)

    def rank_of(at: Shape, k: Index) -> Scalar:
        """PyTorch takes the first of the largest, but the last NaN. A NaN's place is inverted."""
        places, used = windows.tap(at[-windows.rank :], k)
        place = cast(scalars.number(flatten(places, plane)), INT32)
        found = every([used, *map(inside, places, plane), apply("eq", value(at, k), best[at])])
        ranked = select(found, place, constant(INT_MAX, INT32))
        if not dtype.floating:
            return ranked
        return select(apply("isnan", value(at, k)), apply("not", place), ranked)

    where = reducing.reduce(cx.graph, "minimum", cx.shape, windows.area, INT32, rank_of)
    return [
        cx.view(best.__getitem__),
        cx.map(lambda at: apply("maximum", where[at], apply("not", where[at])), 1),
    ]


def _average(
    cx: LoweringContext, x: Node, windows: _Windows, count: Callable[[Shape], Index]
) -> Node:
    if not cx.dtype.floating:
        raise NoKernel(cx.dtype.name)
    term = partial(windows.read, x, fill=number(0))
    total = reducing.reduce(cx.graph, "add", cx.shape, windows.area, FLOAT32, term)
    return cx.map(lambda at: apply("divide", total[at], number(count(at[-windows.rank :]))))


def _max_pool(
    rank: int,
    cx: LoweringContext,
    x: Node,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> list[Node]:
    return _largest(cx, x, _sliding(_axes(rank, kernel, stride or kernel, padding, dilation)))


def _average_pool(
    rank: int,
    cx: LoweringContext,
    x: Node,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Node:
    axes = _axes(rank, kernel, stride or kernel, padding, (1,))

    def counted(axis: _Axis, output: Index, size: Index) -> Index:
        margin = axis.padding if count_include_pad else 0
        start, edges = axis.place(output, 0) + margin, size + 2 * margin + 1
        return clamp(start + axis.length, edges) - clamp(start, edges)

    def count(at: Shape) -> Index:
        return divisor_override or indices.product(map(counted, axes, at, x.shape[-rank:]))

    return _average(cx, x, _sliding(axes), count)


@lowers(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def _adaptive_max_pool(cx: LoweringContext, x: Node, output_size: Sizes) -> list[Node]:
    return _largest(cx, x, _adaptive(cx, x, len(output_size)))


@lowers(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def _adaptive_average_pool(cx: LoweringContext, x: Node, output_size: Sizes) -> Node:
    def count(at: Shape) -> Index:
        return indices.product(end - start for start, end in _spans(cx, x, at))

    return _average(cx, x, _adaptive(cx, x, len(output_size)), count)


for _rank in 2, 3:
    lowers(getattr(aten, f"max_pool{_rank}d_with_indices").default)(partial(_max_pool, _rank))
    lowers(getattr(aten, f"avg_pool{_rank}d").default)(partial(_average_pool, _rank))
