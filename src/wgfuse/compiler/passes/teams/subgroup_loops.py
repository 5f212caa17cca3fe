"""Finds the parallel loops that the lanes of a subgroup can divide, with no memory in common.

No pass of such a loop can fault, and all that it carries is plain sums, of numbers or of short
vectors. Of any other array, pass `i` may write only the `i`th item, where an item is one element or
one row. A pass may leave loops of its own early, but must not exchange numbers if it does.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel, ParallelLoops

MAX_SUMMED = 4  # The elements of an array that all passes add to. Each lane has a copy.
WHOLE = 0  # In place of the size of an item: the array cannot be dealt out.


@dataclass
class Divided:
    parallel: Parallel
    items: dict[ir.Local, int] = field(default_factory=dict)  # Arrays, with the size of an item.
    # The accesses of each pass to its own item, with their places in it.
    own: dict[ir.Access, AffineIndex] = field(default_factory=dict)

    @property
    def sums(self) -> list[ir.Local]:
        return [web.root for web in self.parallel.reductions]


def find_subgroup_loops(analysis: ParallelLoops) -> dict[ir.For, Divided]:
    found = {}
    for loop in analysis.indices.loops.values():
        plain = not any(isinstance(it, ir.Check | ir.Loop) for it in ir.walk(loop.body))
        if not plain or any(isinstance(each, ir.Buffer) for each in ir.written(loop.body)):
            continue
        if isinstance(parallel := analysis[loop], Parallel) and not parallel.scans:
            sums = all(
                web.update == "add" and (web.root.size or 1) <= MAX_SUMMED
                for web in parallel.reductions
            )
            examiner = _Examiner(loop, analysis.indices, parallel)
            if sums and examiner.allows(loop.body, apart=False):
                found[loop] = examiner.found
    return found


class _Examiner:
    def __init__(self, loop: ir.For, indices: Indices, parallel: Parallel) -> None:
        self.found = Divided(parallel)
        self.found.items.update((total, WHOLE) for total in self.found.sums if total.size)
        self._loop = loop
        self._indices = indices
        self._written = ir.written(loop.body)
        self._varying: set[ir.Operand] = {loop.index}  # What may differ between lanes.

    def allows(self, block: list[ir.Statement], apart: bool) -> bool:
        """`apart`: the lanes may have taken different branches, and so cannot exchange numbers."""
        for statement in block:
            varies = not self._varying.isdisjoint(ir.operands(statement))
            match statement:
                case ir.Let(result) if varies:
                    self._varying.add(result)
                case ir.Load() | ir.Store():
                    if not self._may_access(statement, apart):
                        return False
                    if isinstance(statement, ir.Load) and (
                        varies or statement.memory in self._written
                    ):
                        self._varying.add(statement.result)
                case ir.If():
                    if not all(self.allows(side, apart or varies) for side in ir.blocks(statement)):
                        return False
                case ir.Block(body) if not self.allows(body, apart=True):
                    return False
                case ir.For(_, _, body) if varies or not self.allows(body, apart):
                    return False
        return True

    def _may_access(self, access: ir.Access, apart: bool) -> bool:
        array = access.memory
        if (
            not isinstance(array, ir.Local)
            or array.size is None
            or array in self.found.parallel.private
            or array in self.found.sums
        ):
            return True
        if access.index not in self._varying:
            return array not in self._written and not apart
        terms, constant = self._indices.linear(access.index)
        size = terms.get(self._loop.index, 0)
        rest = AffineIndex(terms, constant).without([self._loop.index])
        span = self._indices.span(rest)
        if span is None or span[0] < 0 or span[1] >= size:
            return False
        self.found.own[access] = rest
        return self.found.items.setdefault(array, size) == size
