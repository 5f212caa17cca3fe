"""Finds the loops whose passes can run side by side, and says why each other one cannot.

A loop is parallel if its passes depend on each other only through reductions and scans. A pass may
gather, fault, and hold loops of any length, but it may not leave the loop.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.dependence import Dependences
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.compiler.passes.analysis.liveness import Live, flow_of, needed_by
from wgfuse.compiler.passes.analysis.reductions import Tracer, Web

MAX_REDUCED_ARRAY = 256  # Each lane needs a copy of an array that all passes add to.
MAX_COUNTED_ARRAY = 8192  # A workgroup can share one of integers.


@dataclass(frozen=True)
class Parallel:
    private: set[ir.Memory]  # What holds nothing from one pass to the next, nor after the last.
    reductions: list[Web]
    scans: list[Web]  # Each depends only on those before it.

    @property
    def webs(self) -> list[Web]:
        return [web for key in self.reductions + self.scans for web in (key, *key.payloads)]


class Serial(NamedTuple):
    """`carried` is what one pass hands to the next. None if a pass may leave the loop."""

    carried: ir.Memory | None


class ParallelLoops:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.indices = Indices(kernel)
        self.dependences = Dependences(kernel, self.indices)
        accesses = ir.accesses(kernel.body)
        self._accesses = Counter(each.memory for each in accesses)
        self._loads = Counter(each.memory for each in accesses if isinstance(each, ir.Load))
        self._verdicts: dict[ir.For, Parallel | Serial] = {}

    def __getitem__(self, loop: ir.For) -> Parallel | Serial:
        if loop not in self._verdicts:
            self._verdicts[loop] = self._examine(loop)
        return self._verdicts[loop]

    def _examine(self, loop: ir.For) -> Parallel | Serial:
        if ir.escapes(loop.body):
            return Serial(None)
        here: dict[ir.Memory, list[ir.Access]] = {}
        for access in ir.accesses(loop.body):
            here.setdefault(access.memory, []).append(access)
        written, carried = ir.written(loop.body), flow_of(loop.body).reads
        private: set[ir.Memory] = set()
        roots: list[ir.Local] = []
        for memory, accesses in here.items():
            if memory not in written:
                continue
            if isinstance(memory, ir.Local) and self._is_private(memory, accesses, loop, carried):
                private.add(memory)
            elif isinstance(memory, ir.Local) and memory.size is None:
                roots.append(memory)
            elif not self._is_divided(loop, accesses):
                if not isinstance(memory, ir.Local) or (memory.size or 0) > _most(memory):
                    return Serial(memory)
                roots.append(memory)
        webs = Tracer(loop, private).webs(roots) if roots else []
        if isinstance(webs, ir.Local):
            return Serial(webs)
        return _with_scans(loop, private, webs)

    def _is_private(
        self, local: ir.Local, accesses: list[ir.Access], loop: ir.For, carried: Live
    ) -> bool:
        if local.born > loop.born and len(accesses) == self._accesses[local]:
            return True
        loads = sum(isinstance(each, ir.Load) for each in accesses)
        return local.size is None and local not in carried and loads == self._loads[local]

    def _is_divided(self, loop: ir.For, accesses: list[ir.Access]) -> bool:
        """Whether the passes can write to an array or a buffer at the same time."""
        memory = accesses[0].memory
        if isinstance(memory, ir.Buffer) and (memory.limbs or memory.write_once):
            return True
        return loop.disjoint or self.dependences.independent(loop, accesses)


def _most(array: ir.Local) -> int:
    return MAX_COUNTED_ARRAY if array.type is ir.I32 else MAX_REDUCED_ARRAY


def _with_scans(loop: ir.For, private: set[ir.Memory], webs: list[Web]) -> Parallel | Serial:
    statements, written = list(ir.walk(loop.body)), ir.written(loop.body)
    reductions, needs = [], {}
    for web in webs:
        if looked_at := [each for each in web.payloads if each.observers(statements)]:
            return Serial(looked_at[0].root)
        if not web.observers(statements):
            reductions.append(web)
            continue
        recipe = recipe_for(loop.body, web.root)
        read = {each.memory for each in recipe if isinstance(each, ir.Load)}
        needs[web] = read & written - private - {web.root}
        pure = not any(isinstance(each, ir.Loop) for each in recipe)
        regroups = web.update is not None and not web.payloads and web.root.size is None
        if not (pure and regroups) or web.observers(list(recipe)):
            return Serial(web.root)
    scans = sorted(needs, key=lambda web: len(needs[web]))  # Each needs all that its sources do.
    earlier: set[ir.Memory] = set()
    for web in scans:
        if not needs[web] <= earlier:
            return Serial(web.root)
        earlier.add(web.root)
    return Parallel(private, reductions, scans)


def recipe_for(body: list[ir.Statement], variable: ir.Local) -> set[ir.Statement]:
    """All that it takes to update a variable, with no other effect."""

    def is_root(statement: ir.Statement) -> bool:
        stores = isinstance(statement, ir.Store) and statement.memory is variable
        return stores or isinstance(statement, ir.Exit)

    return needed_by(body, is_root)
