"""Transposes the right factor of a product such as `a @ b.T`, before the product reads it.

Neighbouring lanes make neighbouring columns of the result, so they should read neighbouring words.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import draft_of
from wgfuse.compiler.ir.nodes import I32, Local, Value
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.teams.folds import Code

SMALLEST = 16  # Each of a product's three sizes.
# A smaller factor is likely to be in a workgroup's memory, where padding does as well.
ELEMENTS = range(2**12 + 1, 2**20)


class _Factor(NamedTuple):
    """A load in the loops of a product, which goes through a matrix a row for each column."""

    load: ir.Load
    rows: ir.For
    columns: ir.For
    terms: ir.For


def transpose_factors(kernel: ir.Kernel) -> ir.Kernel | None:
    """A copy of the kernel. None if it has no such product. Its loads need safe indexing."""
    if not any(_factors(kernel, Indices(kernel))):
        return None
    kernel = draft_of(kernel)
    indices, new = Indices(kernel), dict[ir.Statement, Code]()
    for load, rows, columns, terms in list(_factors(kernel, indices)):
        copy = Local(load.result.type, _count(columns) * _count(terms), "transposed")
        copy.born = rows.born - 1
        inner = ir.For(Value(I32), terms.count, code := Code())
        outer = ir.For(Value(I32), columns.count, [inner], location=rows.location)
        old, counters = indices.linear(load.index), {columns.index: outer, terms.index: inner}
        moved = {counters[it].index if it in counters else it: n for it, n in old.terms.items()}
        source = AffineIndex(moved, old.constant).computed(code)
        code.append(read := ir.Load(Value(copy.type), load.memory, source))
        place = AffineIndex({inner.index: _count(columns), outer.index: 1}).computed(code)
        code.append(ir.Store(copy, place, read.result))
        new.setdefault(rows, [rows]).insert(0, outer)
        code = new[load] = []
        place = AffineIndex({terms.index: _count(columns), columns.index: 1}).computed(code)
        code.append(ir.Load(load.result, copy, place))
    ir.splice(kernel.body, new)
    return kernel


def _factors(kernel: ir.Kernel, indices: Indices) -> Iterator[_Factor]:
    for rows in _long(list(indices.loops.values())):
        for columns in _long(rows.body):
            for terms in _long(columns.body):
                written, inside = ir.written(rows.body), set(ir.walk(rows.body))
                for load in terms.body if _count(columns) * _count(terms) in ELEMENTS else ():
                    if not isinstance(load, ir.Load) or load.memory in written:
                        continue
                    steps = dict(indices.linear(load.index).terms)
                    across, along = (abs(steps.pop(it.index, 0)) for it in (columns, terms))
                    steady = inside.isdisjoint(map(indices.definitions.get, steps))
                    if 0 < along < across and steady and rows.index not in steps:
                        yield _Factor(load, rows, columns, terms)


def _long(block: Code) -> list[ir.For]:
    return [each for each in block if isinstance(each, ir.For) and _count(each) >= SMALLEST]


def _count(loop: ir.For) -> int:
    """Zero unless it is a constant."""
    return loop.count.value if isinstance(loop.count, ir.Const) else 0
