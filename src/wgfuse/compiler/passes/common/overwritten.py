"""Leaves out the part of an array's first filling that a later loop overwrites unread.

After `line = np.zeros(n)`, a loop often sets every element but the one at each end.
"""

from __future__ import annotations

from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices

SHORT_FILL = 32  # Elements. A fill of up to so many is likely to be of registers, and free.


class _StoredRun(NamedTuple):
    """Neighbouring elements, which are certain to be stored in rising order."""

    start: AffineIndex
    length: int
    latest: AffineIndex  # The index of the store that does it.


def trim_fills(kernel: ir.Kernel) -> bool:
    """Returns whether it trimmed any."""
    fills = [
        (block, each, store)
        for block in ir.all_blocks(kernel.body)
        for each in block
        if isinstance(each, ir.For) and (store := _only_store(each))
    ]
    if not fills:
        return False
    indices = Indices(kernel)
    new: dict[ir.Statement, list[ir.Statement]] = {}
    for block, fill, store in fills:
        filled = _elements(fill, store.memory, indices)
        later = block[block.index(fill) + 1 :]
        if len(filled) > SHORT_FILL and (dead := _overwritten(later, store.memory, indices)):
            low, high = (max(end - filled.start, 0) for end in (dead.start, dead.stop))
            rest = filled[:low], filled[high:]
            if sum(map(len, rest)) < len(filled):
                new[fill] = [_fill(store, part) for part in rest if part]
    ir.splice(kernel.body, new)
    return bool(new)


def _only_store(loop: ir.For) -> ir.Store | None:
    """Its store to a long array, if all that a nest of loops does is to store one number."""
    body = loop.body
    while len(work := [each for each in body if not isinstance(each, ir.Let)]) == 1:
        match work[0]:
            case ir.For(_, _, body):
                pass
            case ir.Store(ir.Local(size=int(size)), _, ir.Const()) as store if size > SHORT_FILL:
                return store
            case _:
                break
    return None


def _fill(like: ir.Store, elements: range) -> ir.For:
    index = ir.Value(ir.I32)
    body: list[ir.Statement] = []
    at = AffineIndex({index: 1}, elements.start).computed(body)
    body.append(ir.Store(like.memory, at, like.value))
    return ir.For(index, ir.i32(len(elements)), body)


def _overwritten(later: list[ir.Statement], array: ir.Memory, indices: Indices) -> range:
    """The elements that one of these loops stores before anything reads them."""
    loads: list[AffineIndex] = []
    for statement in later:
        inside = list(ir.walk([statement]))
        if any(isinstance(each, ir.Exit) for each in inside):
            break
        own = [
            indices.linear(x.index) for x in inside if isinstance(x, ir.Load) and x.memory is array
        ]
        stretch = _stretch([statement], array, indices) if isinstance(statement, ir.For) else None
        if stretch and not stretch.start.terms and stretch.length > SHORT_FILL // 2:
            stored = range(stretch.start.constant, stretch.start.constant + stretch.length)
            lags = (indices.span(stretch.latest.plus(index.times(-1))) for index in own)
            loads += [x for x, lag in zip(own, lags, strict=True) if not lag or lag[0] <= 0]
            spans = map(indices.span, loads)
            unread = all(x and (x[1] < stored.start or x[0] >= stored.stop) for x in spans)
            return stored if unread else range(0)
        loads += own
    return range(0)


def _elements(fill: ir.For, array: ir.Memory, indices: Indices) -> range:
    stretch = _stretch([fill], array, indices)
    if not stretch or stretch.start.terms:
        return range(0)
    return range(stretch.start.constant, stretch.start.constant + stretch.length)


def _stretch(block: list[ir.Statement], array: ir.Memory, indices: Indices) -> _StoredRun | None:
    """The first that a block with no exits is certain to store."""
    for statement in block:
        match statement:
            case ir.Store(memory, index) if memory is array:
                return _StoredRun(indices.linear(index), 1, indices.linear(index))
            case ir.If(_, then, otherwise):
                found = _stretch(then, array, indices)
                if found and found == _stretch(otherwise, array, indices):
                    return found
            case ir.For(index, ir.Const() as count, body) if count.value > 0:
                found = _stretch(body, array, indices)
                if found and found.start.terms.get(index) == found.length:
                    start = found.start.plus(AffineIndex({index: -found.length}))
                    return _StoredRun(start, found.length * count.value, found.latest)
    return None
