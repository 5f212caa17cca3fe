"""Has several lanes share each sum in a product of a matrix and a vector, or in a loop like it.

With a lane to each sum, a team has few lanes at work. And if the sums run along the matrix's rows,
neighbouring lanes read distant words. And where each body of a simulation sums the forces of all
the others, a lane could share its loads among several bodies, if only it had several. So a new nest
first reduces every few terms to a *part*, and the loop is left to combine those. This is known as
split-K.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied, draft_of
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.dependence import Steady
from wgfuse.compiler.passes.analysis.liveness import needed_by
from wgfuse.compiler.passes.analysis.parallel_loops import Parallel, ParallelLoops
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.folds import Code, Fold
from wgfuse.compiler.passes.teams.regions import SHORT_VECTOR
from wgfuse.compiler.passes.teams.survey import Survey
from wgfuse.core.tuning import Tuning

FEWEST_SUMS = 16
FEWEST_TERMS = 8  # In a part.
FEWEST_PARTS, MOST_PARTS = 4, 32  # Of a sum.
LANES = 1024  # The most in a workgroup, and so the parts that are wanted in all.
# Sums that fill a workgroup by themselves are split only to keep several busy. Those then wait for
# each other once more, which short parts would not repay.
FEWEST_TERMS_IN_GRID, MOST_PARTS_IN_GRID = 16, 64
ALONG_ROWS = 4  # So many times more, if that brings the words of neighbouring lanes together.
MAX_STATEMENTS = 80
LEAST_SHARE = 0.1  # Of a kernel's work. Less would not repay the time that it takes to plan again.


def split_sums(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel | None:
    """A copy of the kernel. None if it has no such loop. Its loads need safe indexing."""
    analysis = ParallelLoops(kernel)
    trips = TripCounts(kernel, analysis.indices)
    if not (loops := {split.outer for split in _splits(kernel, analysis, trips, tuning)}):
        return None
    work = Survey(kernel, analysis.indices, trips).operations
    if sum(map(work.__getitem__, loops)) < LEAST_SHARE * sum(map(work.__getitem__, kernel.body)):
        return None
    kernel = draft_of(kernel)
    new: dict[ir.Statement, Code] = {}
    analysis = ParallelLoops(kernel)
    for split in list(_splits(kernel, analysis, TripCounts(kernel, analysis.indices), tuning)):
        new.setdefault(split.outer, [split.outer]).insert(0, split.apply())
    ir.splice(kernel.body, new)
    return kernel


def _splits(
    kernel: ir.Kernel, analysis: ParallelLoops, trips: TripCounts, tuning: Tuning
) -> Iterator[_Split]:
    def lanes() -> int:
        """Those that a row could have. A kernel that asks then depends on the number of rows."""
        share = tuning.threads // (kernel.magnitude(*kernel.count) or 1)
        return min(share, max(tuning.groups) * max(tuning.workgroups))

    pending = list(kernel.body)
    while pending:
        outer = pending.pop()
        loops = [it for block in ir.blocks(outer) for it in block if ir.blocks(it)]
        if not (loops and isinstance(outer, ir.For) and isinstance(analysis[outer], Parallel)):
            pending += loops
        elif isinstance(outer.count, ir.Const) and trips[outer] >= FEWEST_SUMS:
            splits = (
                _Split(outer, it, analysis, trips, lanes) for it in loops if isinstance(it, ir.For)
            )
            yield from (each for each in splits if each.parts >= FEWEST_PARTS and each.is_sound())


def _is_plain(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.For):
        return isinstance(statement.count, ir.Const) and statement.count.value <= SHORT_VECTOR
    return isinstance(statement, ir.Let | ir.Access | ir.If)


class _Split:
    def __init__(
        self,
        outer: ir.For,
        inner: ir.For,
        analysis: ParallelLoops,
        trips: TripCounts,
        lanes: Callable[[], int],
    ) -> None:
        self.outer, self._inner, self._analysis = outer, inner, analysis
        self._sums = trips[outer]
        strides = (analysis.indices.linear(it.index).terms for it in ir.accesses(inner.body))
        self._along_rows = any(
            abs(it.get(outer.index, 0)) > abs(it.get(inner.index, 0)) > 0 for it in strides
        )
        wanted = LANES * (ALONG_ROWS if self._along_rows else 1) // self._sums
        most = min(wanted, MOST_PARTS, trips[inner] // FEWEST_TERMS)
        if wanted < FEWEST_PARTS <= (long_parts := trips[inner] // FEWEST_TERMS_IN_GRID):
            most = min(lanes() // self._sums, MOST_PARTS_IN_GRID, long_parts)
        self.parts = 1 << most.bit_length() >> 1
        above = outer.body[: outer.body.index(inner)]
        needed = needed_by([*above, inner], set(ir.walk([inner])).__contains__)
        self._setup = [each for each in above if each in needed]
        verdict = analysis[inner]
        webs = verdict.reductions if isinstance(verdict, Parallel) and not verdict.scans else []
        self._folds = list(map(Fold, webs))

    def is_sound(self) -> bool:
        """Whether the inner loop only reduces numbers, which no pass of the outer one changes."""
        inside, analysis = list(ir.walk([*self._setup, self._inner])), self._analysis
        if not self._folds or any(fold.timed for fold in self._folds):
            return False
        if len(inside) > MAX_STATEMENTS:
            return False
        plain = all(_is_plain(it) or it is self._inner for it in inside)
        own = {memory for memory in analysis.private(self.outer) if ir.is_variable(memory)}
        used = {it.memory for it in inside if isinstance(it, ir.Access)}
        apart = used.isdisjoint(ir.written(self.outer.body) - own)
        count = self._inner.count  # It may rely on a check, which the new nest would come before.
        checked = any(isinstance(it, ir.Check) for it in ir.walk(self.outer.body))
        steady = count in Steady(self.outer, analysis.indices) and not checked
        return plain and apart and (steady or isinstance(count, ir.Const))

    def apply(self) -> ir.For:
        """Leaves the inner loop to combine the parts, and gives the nest that works them out."""
        inner, parts = self._inner, i32(self.parts)
        sums, each = ir.For(Value(I32), i32(self._sums), []), ir.For(Value(I32), parts, [])
        nest, body = (sums, each) if self._along_rows else (each, sums), Code()
        nest[0].body, nest[1].body, nest[0].location = [nest[1]], body, self.outer.location
        variables = (it for it in ir.written([*self._setup, inner]) if isinstance(it, Local))
        new: dict[Any, Any] = {it: dataclasses.replace(it, born=ir.now()) for it in variables}
        new[self.outer.index] = sums.index
        body += copied(self._setup, new)
        for fold in self._folds:
            body += [ir.Store(new[fold.web.root], ZERO, fold.identity)] if fold.identity else []

        def term(out: Code, turn: ir.Operand) -> ir.Operand:
            return append(out, "add", append(out, "mul", turn, parts), each.index)

        count = append(body, "max", new.get(inner.count, inner.count), ZERO)
        body.append(turns := ir.For(Value(I32), append(body, "udiv", count, parts), []))
        turns.body += copied(inner.body, new | {inner.index: term(turns.body, turns.index)})
        left_over = append(body, "lt", each.index, append(body, "umod", count, parts))
        last = copied(inner.body, new | {inner.index: term(body, turns.count)})
        body.append(ir.If(left_over, last))

        def place(out: Code, sum: ir.Operand, part: ir.Operand) -> ir.Operand:
            row, column = (sum, part) if self._along_rows else (part, sum)
            return append(out, "add", append(out, "mul", row, nest[1].count), column)

        inner.count, inner.body = parts, []
        for fold in self._folds:
            root, code = fold.web.root, inner.body
            held = Local(root.type, self._sums * self.parts, "parts", born=self.outer.born - 1)
            body.append(ir.Store(held, place(body, sums.index, each.index), load(body, new[root])))
            part = load(code, held, place(code, self.outer.index, inner.index))
            code.append(ir.Store(root, ZERO, fold.combine(code, [load(code, root)], [part])[0]))
        return nest[0]
