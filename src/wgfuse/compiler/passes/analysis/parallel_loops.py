"""Finds the loops whose passes can run side by side, and says why each other one cannot.

A loop is parallel if its passes depend on each other only through reductions and scans. A pass may
gather, fault, and hold loops of any length, but it may not leave the loop.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.appends import appends
from wgfuse.compiler.passes.analysis.dependence import Dependences
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.compiler.passes.analysis.liveness import Live, flow_of, needed_by
from wgfuse.compiler.passes.analysis.reductions import Tracer, Web

MAX_REDUCED_ARRAY = 256  # Each lane needs a copy of an array that all passes add to.
MAX_COUNTED_ARRAY = 8192  # A workgroup can share one of integers.


@dataclass(frozen=True)
class Parallel:
    private: set[ir.Memory]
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
            self._verdicts[loop] = Serial(None) if ir.escapes(loop.body) else self.examine(loop)
        return self._verdicts[loop]

    def examine(self, loop: ir.For) -> Parallel | Serial:
        """The verdict that the loop would get if no pass could leave it."""
        private, written = self.private(loop), _written(loop)
        lasting = {memory: written[memory] for memory in written if memory not in private}
        roots: list[ir.Local] = []
        for memory, accesses in lasting.items():
            if isinstance(memory, ir.Local) and memory.size is None:
                roots.append(memory)
            elif not (self._is_divided(loop, accesses) or self._appends(loop, private, accesses)):
                if not isinstance(memory, ir.Local) or (memory.size or 0) > _most(memory):
                    return Serial(memory)
                roots.append(memory)
        webs = Tracer(loop, private).webs(roots) if roots else []
        if isinstance(webs, ir.Local):
            return Serial(webs)
        return _with_scans(loop, private, webs)

    def private(self, loop: ir.For) -> set[ir.Memory]:
        """What holds nothing from one pass to the next, nor after the last."""
        carried = flow_of(loop.body).reads
        return {
            memory
            for memory, accesses in _written(loop).items()
            if isinstance(memory, ir.Local) and self._is_private(memory, accesses, loop, carried)
        }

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

    def _appends(self, loop: ir.For, private: set[ir.Memory], accesses: list[ir.Access]) -> bool:
        if not all(isinstance(each, ir.Store) for each in accesses):
            return False
        tracer, lasting = Tracer(loop, private), _written(loop).keys() - private
        counters = (it for it in lasting if isinstance(it, ir.Local) and it.size is None)
        webs = (tracer.trace(each) for each in counters if each.type.signed)
        return any(web and appends(loop, accesses, web, self.indices) for web in webs)


def _written(loop: ir.For) -> dict[ir.Memory, list[ir.Access]]:
    """Each memory that it stores to, with all its accesses to that."""
    found: dict[ir.Memory, list[ir.Access]] = {}
    for access in ir.accesses(loop.body):
        found.setdefault(access.memory, []).append(access)
    written = ir.written(loop.body)
    return {memory: accesses for memory, accesses in found.items() if memory in written}


def _most(array: ir.Local) -> int:
    return MAX_COUNTED_ARRAY if array.type is ir.I32 else MAX_REDUCED_ARRAY


def _with_scans(loop: ir.For, private: set[ir.Memory], webs: list[Web]) -> Parallel | Serial:
    statements, written = list(ir.walk(loop.body)), ir.written(loop.body)
    reductions, needs = [], {}
    for web in webs:
        if not web.observers(statements):
            reductions.append(web)
            continue
        own = {each.root for each in (web, *web.payloads)}
        recipe = recipe_for(loop.body, *own)
        read = {each.memory for each in recipe if isinstance(each, ir.Load)}
        needs[web] = read & written - private - own
        pure = not any(isinstance(each, ir.Loop) for each in recipe)
        if not pure or web.root.size or web.observers(list(recipe)):
            return Serial(web.root)
    scans = sorted(needs, key=lambda web: len(needs[web]))  # Each needs all that its sources do.
    earlier: set[ir.Memory] = set()
    for web in scans:
        if not needs[web] <= earlier:
            return Serial(web.root)
        earlier.update(each.root for each in (web, *web.payloads))
    return Parallel(private, reductions, scans)


def recipe_for(body: list[ir.Statement], *variables: ir.Local) -> set[ir.Statement]:
    """All that it takes to update some variables, with no other effect."""

    def is_root(statement: ir.Statement) -> bool:
        stores = isinstance(statement, ir.Store) and statement.memory in variables
        return stores or isinstance(statement, ir.Exit)

    return needed_by(body, is_root)
