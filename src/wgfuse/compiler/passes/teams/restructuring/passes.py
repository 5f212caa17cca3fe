"""Copies of a loop's pass, whole or in part, from which the rewrites build their own loops."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Container
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append
from wgfuse.compiler.passes.analysis.dependence import Steady
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops
from wgfuse.compiler.passes.analysis.reductions import Tracer
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts

MAX_SPECULATED_PASSES = 2**16  # Of an inner loop whose count comes from the data.

_GENTLE = {"add", "sub", "min", "max", "select", "floordiv", "udiv"}

Code = list[ir.Statement]


class SerialLoop:
    """A rewrite leaves `loop` as it is, and returns code to put in its place."""

    def __init__(self, loop: ir.For, analysis: ParallelLoops, trips: TripCounts) -> None:
        self.loop, self.analysis, self.trips = loop, analysis, trips
        self.statements = list(ir.walk(loop.body))
        self.private = analysis.private(loop)
        self.tracer = Tracer(loop, self.private)
        stored = (each.memory for each in self.statements if isinstance(each, ir.Store))
        self.lasting = [each for each in dict.fromkeys(stored) if each not in self.private]
        self.variables = [it for it in self.lasting if isinstance(it, ir.Local) and not it.size]

    def one_pass(
        self,
        index: Operand,
        new: dict[Any, Any] | None = None,
        only: Container[ir.Statement] | None = None,
    ) -> Code:
        """With private locals of its own. `new` has other replacements, and gathers the values."""
        new = {} if new is None else new
        for local in self.private:
            new.setdefault(local, dataclasses.replace(local))
        new[self.loop.index] = index
        code = copied(self.loop.body, new)
        if only is not None:
            pairs = zip(self.statements, ir.walk(code), strict=True)
            ir.splice(code, {copy: [] for each, copy in pairs if each not in only})
        return code

    def stretch(self, out: Code, first: Operand, count: Operand) -> tuple[ir.For, Operand]:
        """Adds an empty loop over so many passes from `first`, and returns it with their index."""
        loop = dataclasses.replace(self.loop, index=Value(I32, hint="i"), count=count, body=[])
        out.append(loop)
        return loop, append(loop.body, "add", first, loop.index)

    def can_speculate(self, part: Collection[ir.Statement]) -> bool:
        """Whether some statements are sure to end soon, even in a pass that Python never makes."""
        return not any(
            isinstance(each, ir.Loop) or (isinstance(each, ir.For) and not self._is_bounded(each))
            for each in part
        )

    def _is_bounded(self, inner: ir.For) -> bool:
        if self.trips.most(inner) <= MAX_SPECULATED_PASSES:
            return True
        # Otherwise it must be the same in all passes, or move no faster than a loop's counter.
        indices, steady = self.analysis.indices, Steady(self.loop, self.analysis.indices)
        pending = [inner.count]
        while pending:
            if (part := pending.pop()) not in steady and part not in indices.loops:
                let = indices.definitions[part]
                if not isinstance(let, ir.Let) or let.op not in _GENTLE:
                    return False
                pending += let.args[let.op == "select" :]
        return True


def influenced(statements: Code, sources: set[object]) -> set[ir.Statement]:
    """The forward slice of some values and memories. All that it reaches is added to `sources`."""
    found: set[ir.Statement] = set()
    known = -1
    while known < len(found):
        known = len(found)
        for statement in statements:
            reads = isinstance(statement, ir.Load) and statement.memory in sources
            if statement in found or reads or not sources.isdisjoint(ir.operands(statement)):
                found.update(ir.walk([statement]))
                match statement:
                    case ir.Let(made) | ir.Load(made) | ir.For(made) | ir.Store(made):
                        sources.add(made)
    return found


def set_to(variable: Local, number: int) -> ir.Store:
    return ir.Store(variable, ZERO, ir.const(variable.type, number))


def rounded_up(out: Code, count: Operand, size: int) -> Operand:
    """The parts of this size that cover a count, which may be too near the limit to add to."""
    whole = append(
        out, "floordiv", append(out, "sub", append(out, "max", count, ZERO), i32(1)), i32(size)
    )
    return append(out, "add", whole, i32(1))
