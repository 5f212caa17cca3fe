"""Finds the loops whose passes could be dealt out among the lanes of a team.

No pass of such a loop can fault or leave it, and none depends on another, except to add to a sum.
Pass `i` may write only the `i`th item of an array, where an item is one element or one row.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.analysis.liveness import flow_of


@dataclass
class Parallel:
    items: dict[ir.Local, int] = field(default_factory=dict)  # Arrays, with the size of an item.
    # The accesses of each pass to its own item, with their places in it.
    own: dict[ir.Access, AffineIndex] = field(default_factory=dict)
    sums: dict[ir.Local, None] = field(default_factory=dict)  # In the order of the text.


def find_parallel_loops(kernel: ir.Kernel, indices: Indices) -> dict[ir.For, Parallel]:
    accesses: dict[ir.Memory, list[ir.Access]] = {}
    for each in ir.accesses(kernel.body):
        accesses.setdefault(each.memory, []).append(each)
    uses = Counter(operand for each in ir.walk(kernel.body) for operand in ir.operands(each))
    found = {
        loop: _Examiner(loop, indices, accesses, uses).run() for loop in indices.loops.values()
    }
    return {loop: parallel for loop, parallel in found.items() if parallel}


class _Examiner:
    def __init__(
        self,
        loop: ir.For,
        indices: Indices,
        accesses: Mapping[ir.Memory, list[ir.Access]],
        uses: Counter[ir.Operand],
    ) -> None:
        self._loop = loop
        self._indices = indices
        self._accesses = accesses
        self._uses = uses
        self._inside = list(ir.walk(loop.body))
        self._written = ir.written(loop.body)
        self._private: set[ir.Memory] = set()
        self._varying: set[ir.Operand] = {loop.index}  # What may differ between lanes.
        self._found = Parallel()

    def run(self) -> Parallel | None:
        if not all(isinstance(each, ir.Let | ir.Access | ir.If | ir.For) for each in self._inside):
            return None
        inside = set(self._inside)
        carried = flow_of(self._loop.body).reads
        definitions = {each.result: each for each in self._inside if isinstance(each, ir.Let)}
        for memory in dict.fromkeys(s.memory for s in self._inside if isinstance(s, ir.Store)):
            if isinstance(memory, ir.Buffer):
                return None
            here = [each for each in self._accesses[memory] if each in inside]
            outside = [each for each in self._accesses[memory] if each not in inside]
            if memory.size:
                private = not outside and self._filled_first(here[0])
            else:
                private = memory not in carried and ir.Load not in map(type, outside)
            if private:
                self._private.add(memory)
            elif memory.size is None:
                if not self._only_adds(here, definitions):
                    return None
                self._found.sums[memory] = None
        return self._found if self._allows(self._loop.body, apart=False) else None

    def _filled_first(self, first: ir.Access) -> bool:
        """Whether each pass sets all of an array before it reads any."""
        array = first.memory
        assert isinstance(array, ir.Local)
        return any(
            isinstance(fill, ir.For)
            and first in fill.body
            and (fill.index, fill.count) == (first.index, ir.const(ir.I32, array.size))
            and not any(isinstance(s, ir.Load) and s.memory is array for s in ir.walk(fill.body))
            for fill in self._loop.body
        )

    def _only_adds(self, accesses: list[ir.Access], definitions: dict[ir.Value, ir.Let]) -> bool:
        """Whether they are `total += term`, and nothing else sees the total so far."""
        if len(accesses) != 2:
            return False
        load, store = accesses
        if not (isinstance(load, ir.Load) and isinstance(store, ir.Store)):
            return False
        let = definitions.get(store.value) if isinstance(store.value, ir.Value) else None
        return (
            let is not None
            and any(load in block and store in block for block in ir.all_blocks(self._loop.body))
            and load.result in {"add": let.args, "sub": let.args[:1]}.get(let.op, ())
            and self._uses[load.result] == self._uses[let.result] == 1
        )

    def _allows(self, block: list[ir.Statement], apart: bool) -> bool:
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
                    if not all(
                        self._allows(side, apart or varies) for side in ir.blocks(statement)
                    ):
                        return False
                case ir.For(_, _, body) if varies or not self._allows(body, apart):
                    return False
        return True

    def _may_access(self, access: ir.Access, apart: bool) -> bool:
        array = access.memory
        if isinstance(array, ir.Buffer) or array.size is None or array in self._private:
            return True
        if access.index not in self._varying:
            return array not in self._written and not apart
        terms, constant = self._indices.linear(access.index)
        size = terms.get(self._loop.index, 0)
        rest = AffineIndex({k: v for k, v in terms.items() if k is not self._loop.index}, constant)
        span = self._indices.span(rest)
        if span is None or span[0] < 0 or span[1] >= size:
            return False
        self._found.own[access] = rest
        return self._found.items.setdefault(array, size) == size
