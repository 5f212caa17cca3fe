"""Splits the costly work that needs no earlier pass off a serial loop, so that vectors can do it.

The loop is cut into strips. For each, a parallel loop first fills short arrays with such numbers as
the logarithms of a running sum, the draws of a random walk, or the bins of a histogram. The serial
loop then reads those, and does the rest in its own order, with all of its checks.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.passes.analysis.liveness import flow_of, needed_by
from wgfuse.compiler.passes.cpu.costs import DIVISIONS, own_cost
from wgfuse.compiler.passes.cpu.dividing import in_strips
from wgfuse.compiler.passes.cpu.plans import CpuPlan
from wgfuse.compiler.passes.teams.folds import Code

STRIP = 256
FEWEST_PASSES = 48
LEAST_TOTAL = 50_000  # The instructions that it must take off a row's serial loop.
LEAST_WORK = 12  # The same, for each pass, and for each number that is handed over.
HANDOVER = 4  # A number that takes no more is computed where it is needed.


def split_serial_loops(kernel: ir.Kernel, plan: CpuPlan) -> bool:
    loads = Counter(each.memory for each in ir.walk(kernel.body) if isinstance(each, ir.Load))
    new: dict[ir.Statement, Code] = {}
    for loop, times in plan.scalar_loops(kernel.body):
        if plan.trips(loop) >= FEWEST_PASSES and not ir.escapes(loop.body):
            ready = _Readiness(loop, loads)
            handed = ready.handed_over()
            work = _work(loop.body, handed)
            if handed and work >= LEAST_WORK * len(handed):
                passes = plan.guess(loop)
                if passes >= FEWEST_PASSES and work * times * passes >= LEAST_TOTAL:
                    new[loop] = _split(loop, handed, ready.variables)
    ir.splice(kernel.body, new)
    return bool(new)


def _work(body: Code, results: Code) -> float:
    """All that it takes to compute these, but for remainders, which gain too little."""
    needed = needed_by(body, set(results).__contains__)
    return sum(own_cost(each) for each in needed if getattr(each, "op", "") not in DIVISIONS)


class _Readiness:
    """Finds the statements of an innermost loop that can run before any of its passes."""

    def __init__(self, loop: ir.For, loads: Counter[ir.Memory]) -> None:
        self._body, written = loop.body, ir.written(loop.body)
        own = Counter(each.memory for each in ir.walk(loop.body) if isinstance(each, ir.Load))
        carried = flow_of(loop.body).reads
        scalars = (each for each in written if isinstance(each, ir.Local) and each.size is None)
        self.variables = {x for x in scalars if x not in carried and own[x] == loads[x]}
        self._waiting: set[object] = set(written - self.variables)  # Values, too.
        known = -1
        while known < len(self._waiting):
            known, self._ready, self._checked = len(self._waiting), set[ir.Statement](), False
            self._visit(loop.body, waits=False)

    def _visit(self, block: Code, waits: bool) -> None:
        """`waits`: whether the pass comes here depends on earlier ones."""
        for statement in block:
            late = waits or not self._waiting.isdisjoint(ir.operands(statement))
            match statement:
                case ir.Load(_, memory, index):
                    # A check above it may be what keeps its index in range.
                    guarded = self._checked and not isinstance(index, ir.Const)
                    late |= memory in self._waiting or guarded
                case ir.Store(memory):
                    late |= memory in self._waiting
                case ir.Check() | ir.Block():
                    late = self._checked = True
            if not late:
                self._ready.add(statement)
            elif isinstance(statement, ir.Let | ir.Load):
                self._waiting.add(statement.result)
            elif isinstance(statement, ir.Store):
                self._waiting.add(statement.memory)
            for inner in ir.blocks(statement):
                self._visit(inner, late)

    def handed_over(self) -> list[ir.Statement]:
        """The definitions of the costly numbers that the rest of the loop needs."""
        rest = (each for each in ir.walk(self._body) if each not in self._ready)
        wanted = {operand for each in rest for operand in ir.operands(each)}
        return [
            each
            for each in ir.walk(self._body)
            if isinstance(each, ir.Let | ir.Load) and each in self._ready and each.result in wanted
            if _work(self._body, [each]) > HANDOVER
        ]


def _split(loop: ir.For, handed: Code, variables: set[ir.Local]) -> Code:
    out: Code = []
    strips = in_strips(out, loop, ir.i32(STRIP))
    stores: dict[ir.Statement, Code] = {}
    loads: dict[ir.Statement, Code] = {}
    for each in handed:
        assert isinstance(each, ir.Let | ir.Load)
        array = ir.Local(each.result.type, STRIP, each.result.name)
        stores[each] = [each, ir.Store(array, loop.index, each.result)]
        loads[each] = [ir.Load(each.result, array, loop.index)]
    ir.splice(loop.body, stores)
    filling = {code[1] for code in stores.values()}
    needed = needed_by([loop], filling.__contains__)
    new: dict[Any, Any] = {each: ir.Local(each.type, None, each.name) for each in variables}
    (ahead,) = copied([loop], new)
    dropped = {
        b: Code() for a, b in zip(ir.walk([loop]), ir.walk([ahead]), strict=True) if a not in needed
    }
    ir.splice([ahead], dropped)
    ir.splice(loop.body, loads | {each: Code() for each in filling})
    assert isinstance(ahead, ir.For)
    ahead.born = ir.now()
    strips.body += [ahead, loop]
    return [*out, strips]
