"""Reading and writing at indices that come from tensors. Each of those is checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from wgfuse.pytorch.aten.lowering.table import (
    LoweringContext,
    Number,
    Operand,
    aten,
    axis_of,
    lowers,
    number,
    with_index,
)
from wgfuse.pytorch.aten.lowering.views import start_of
from wgfuse.tensors import indices, scalars
from wgfuse.tensors.dtypes import BOOL, INT32, INT64, UINT8, NoKernel
from wgfuse.tensors.graph import Node, Scatter, counters
from wgfuse.tensors.indices import Index, Shape, clamp
from wgfuse.tensors.scalars import Scalar, apply, cast, every, inside, select


class _CheckedIndex(NamedTuple):
    """An index, and the checks that go with it. A view may drop part of one, but not its check."""

    at: Shape
    checks: Sequence[Scalar] = ()

    def checked(self, value: Scalar) -> Scalar:
        for check in self.checks:
            value = scalars.make("after", value.dtype, value, check)
        return value


def _checked_index(x: Node, parts: Sequence[Index | Scalar], wraps: bool = False) -> _CheckedIndex:
    """`wraps` lets a negative index count from the end."""
    index: list[Index] = []
    checks = []
    for part, size in zip(parts, x.shape or (1,), strict=True):
        if size == 0:
            raise NoKernel("an empty tensor")
        known = scalars.as_index(part) if isinstance(part, Scalar) else part
        if isinstance(part, Scalar) and (known is None or not indices.within(known, size)):
            part, limit = cast(part, INT64), scalars.number(size)
            checks.append(
                apply("position", apply("wrapped", part, limit) if wraps else part, limit)
            )
            known = indices.chosen(checks[-1], size)
        index.append(known or 0)
    return _CheckedIndex(tuple(index[: len(x.shape)]), checks)


def _read(x: Node, index: _CheckedIndex) -> Scalar:
    return index.checked(x[index.at])


@lowers(aten.embedding.default)
def _embedding(cx: LoweringContext, weight: Node, ids: Node, *_: object) -> Node:
    return cx.map(lambda at: _read(weight, _checked_index(weight, [ids[at[:-1]], at[-1]])))


def _along(x: Node, dim: int, at: Sequence[Index], position: Scalar) -> _CheckedIndex:
    axis = axis_of(x, dim)
    return _checked_index(x, [*at[:axis], position, *at[axis + 1 :]])


def _listed(index: Node, at: Shape, axis: int) -> Scalar:
    """The element of `index`, a list along one axis, that goes with `at`. Both may be scalars."""
    return index[[at[axis] if at else 0][: len(index.shape)]]


@lowers(aten.index_select.default)
def _index_select(cx: LoweringContext, x: Node, dim: int, index: Node) -> Node:
    return cx.map(lambda at: _read(x, _along(x, dim, at, _listed(index, at, axis_of(x, dim)))))


@lowers(aten.gather.default)
def _gather(cx: LoweringContext, x: Node, dim: int, index: Node, sparse_grad: bool = False) -> Node:
    return cx.map(lambda at: _read(x, _along(x, dim, at, index[at])))


def _advanced(
    cx: LoweringContext, x: Node, given: Sequence[Node | None]
) -> tuple[Shape, Callable[[Shape], _CheckedIndex]]:
    """The shape that NumPy's advanced indexing selects, and where each of its elements lies."""
    tensors = {axis: each for axis, each in enumerate(given) if each is not None}
    if any(each.dtype not in (INT64, INT32) for each in tensors.values()):
        raise NoKernel("a mask")
    rank = max(len(each.shape) for each in tensors.values())
    lined_up = ((1,) * (rank - len(each.shape)) + each.shape for each in tensors.values())
    at_most = cx.graph.sizes.at_most
    common = [
        next((size for size in sizes if size == 0 or not at_most(size, 1)), 1)
        for sizes in zip(*lined_up, strict=True)
    ]
    first = min(tensors) if max(tensors) - min(tensors) < len(tensors) else 0
    kept = [size for axis, size in enumerate(x.shape) if axis not in tensors]

    def index_at(at: Shape) -> _CheckedIndex:
        inner, others = at[first : first + rank], iter(at[:first] + at[first + rank :])
        parts = [
            cx.broadcast(tensors[axis], inner, INT64) if axis in tensors else next(others)
            for axis in range(len(x.shape))
        ]
        return _checked_index(x, parts, wraps=True)

    return (*kept[:first], *common, *kept[first:]), index_at


@lowers(aten.index.Tensor)
def _index(cx: LoweringContext, x: Node, given: Sequence[Node | None]) -> Node:
    _, index_at = _advanced(cx, x, given)
    return cx.map(lambda at: _read(x, index_at(at)))


def _scattered(
    cx: LoweringContext,
    x: Node,
    shape: Shape,
    index_at: Callable[[Shape], _CheckedIndex],
    value: Callable[[Shape], Scalar],
    adds: bool = False,
) -> Node:
    if 0 in shape:
        return x
    dtype, domain = cx.dtype.working if adds else cx.dtype, counters(shape, "j")
    where = index_at(domain)
    written = where.checked(cast(cast(value(domain), cx.dtype), dtype))
    base = cast(x[counters(x.shape)], dtype)
    node = cx.graph.add(Scatter(x.shape, dtype, base, domain, where.at, written, adds))
    return node if dtype is cx.dtype else cx.view(node.__getitem__)


@lowers(aten.index_put.default)
def _index_put(
    cx: LoweringContext,
    x: Node,
    given: Sequence[Node | None],
    values: Node,
    accumulate: bool = False,
) -> Node:
    mask, *more = given
    if mask and mask.dtype in (BOOL, UINT8) and not more and values.count == 1 and not accumulate:
        value = cast(values[[0] * len(values.shape)], cx.dtype)
        return cx.map(lambda at: select(cast(mask[at[: len(mask.shape)]], BOOL), value, x[at]))
    shape, index_at = _advanced(cx, x, given)
    spare = (0,) * len(values.shape)  # The values may have more axes, if those have size one.
    return _scattered(
        cx, x, shape, index_at, lambda at: cx.broadcast(values, spare + at, cx.dtype), accumulate
    )


@lowers(aten.scatter.src, aten.scatter.value)
def _scatter(
    cx: LoweringContext, x: Node, dim: int, index: Node, src: Operand, adds: bool = False
) -> Node:
    def value(at: Shape) -> Scalar:
        if isinstance(src, Node):
            return src[(*at, 0)[: len(src.shape)]]
        return number(src, cx.dtype)

    return _scattered(cx, x, index.shape, lambda at: _along(x, dim, at, index[at]), value, adds)


@lowers(aten.scatter_add.default)
def _scatter_add(cx: LoweringContext, x: Node, dim: int, index: Node, src: Node) -> Node:
    return _scatter(cx, x, dim, index, src, adds=True)


@lowers(aten.index_copy.default)
def _index_copy(
    cx: LoweringContext, x: Node, dim: int, index: Node, src: Node, adds: bool = False
) -> Node:
    """PyTorch's decomposition would let a negative index count from the end."""

    def index_at(at: Shape) -> _CheckedIndex:
        return _along(x, dim, at[: len(x.shape)], _listed(index, at, axis_of(x, dim)))

    shape = src.shape or (1,) * len(x.shape)
    wanted = with_index(x.shape, axis_of(x, dim), index.count) if x.shape else shape
    if len(shape) != len(wanted) or not all(map(cx.graph.sizes.equal, shape, wanted)):
        raise NoKernel("sizes that do not match")
    return _scattered(cx, x, shape, index_at, lambda at: src[at[: len(src.shape)]], adds)


@lowers(aten.index_add.default)
def _index_add(
    cx: LoweringContext, x: Node, dim: int, index: Node, src: Node, alpha: Number = 1
) -> Node:
    if alpha != 1 and src.count != 0:
        dtype, given = cx.dtype.working, src
        src = cx.graph.map(
            src.shape, lambda at: apply("mul", cast(given[at], dtype), number(alpha, dtype))
        )
    return _index_copy(cx, x, dim, index, src, adds=True)


@lowers(aten.slice_scatter.default)
def _slice_scatter(
    cx: LoweringContext,
    x: Node,
    src: Node,
    dim: int = 0,
    start: Index | None = None,
    end: Index | None = None,
    step: Index = 1,
) -> Node:
    axis = axis_of(x, dim)
    first, length = start_of(cx, start, x.shape[axis]), src.shape[axis]
    if src.shape == x.shape or length == 0:
        return cx.view(src.__getitem__) if length != 0 else x
    if type(x) is Node:  # An input, such as a cache, which may then be written in place.

        def index_at(at: Shape) -> _CheckedIndex:
            return _CheckedIndex(with_index(at, axis, first + step * at[axis]))

        return _scattered(cx, x, src.shape, index_at, src.__getitem__)

    def element(at: Shape) -> Scalar:
        span = step * (length - 1) + 1
        offset = clamp(at[axis] - first, span)
        taken = every([inside(at[axis] - first, span), scalars.below(offset % step, 1)])
        return select(taken, cast(src[with_index(at, axis, offset // step)], cx.dtype), x[at])

    return cx.map(element)


@lowers(aten.select_scatter.default)
def _select_scatter(cx: LoweringContext, x: Node, src: Node, dim: int, index: Index) -> Node:
    axis = axis_of(x, dim)
    raised = cx.graph.view(with_index(x.shape, axis, 1), lambda at: src[at[:axis] + at[axis + 1 :]])
    return _slice_scatter(cx, x, raised, axis, index)
