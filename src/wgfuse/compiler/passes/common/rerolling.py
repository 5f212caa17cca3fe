"""Turns repeated code into loops, in a kernel that would otherwise take long to compile.

A driver's compile time grows faster than its input, and so does LLVM's. Long code is nearly always
a few patterns, each repeated with other constants and variables. Where one pattern repeats without
a break, its loop costs little at run time. Where several take turns in no order, each pass must
choose among them, which is slower. So that is kept for larger kernels, and for the CPU and software
adapters.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import LANES
from wgfuse.compiler.passes.analysis import code_size
from wgfuse.compiler.passes.common.dead_code import remove_dead_code
from wgfuse.compiler.passes.common.pooling import pooled
from wgfuse.compiler.passes.common.segment_loops import Surroundings, roll
from wgfuse.compiler.passes.common.segments import Segment, Variable, periodic_runs

BUDGET = 2_500  # In `code_size`'s units: about a second of compiling.
IN_LOOPS = 3  # So many times a budget, before code that runs often must choose among patterns.
MIN_REPEATS = 6
MIN_SAVING = 200
MOST_LEFT = 0.5  # Of the size of the code, once it is a loop.
MAX_TRIES = 2  # For each statement, on average.

Cut = Callable[[ir.Statement], bool]  # Whether a segment ends with this statement.


class RerollPolicy(NamedTuple):
    """How hard a target's compiler needs this pass to try."""

    sizes: code_size.SizeModel
    budgets: int = 1  # Unbroken repeats are left alone in a kernel of up to so many budgets.
    by_lines: bool = False  # Whether to roll patterns that take turns, a source line at a time.
    by_statements: bool = False  # Whether to pool variables, and at last roll single statements.


def _has_blocks(statement: ir.Statement) -> bool:
    return bool(ir.blocks(statement))


def _ends_a_line(statement: ir.Statement) -> bool:
    """Roughly, of the user's source."""
    named = isinstance(statement, ir.Let) and bool(statement.result.name)
    return named or _has_blocks(statement)


def reroll(kernel: ir.Kernel, policy: RerollPolicy) -> ir.Kernel | None:
    """None if it changed nothing."""
    sizes, original = policy.sizes, kernel

    def size(kernel: ir.Kernel) -> int:
        return sizes.of(kernel, kernel.body)

    def rolled(kernel: ir.Kernel, budget: int, cut: Cut | None) -> ir.Kernel:
        if (before := size(kernel)) <= budget:
            return kernel
        step = _Step(kernel, sizes, cut, in_loops=cut is None or before > IN_LOOPS * budget)
        step.visit(kernel.body, None)
        if not step.changed:
            return kernel
        remove_dead_code(kernel)
        return dataclasses.replace(kernel, constants=step.constants)

    def periodic(kernel: ir.Kernel) -> ir.Kernel:
        """Twice, as a loop may itself hold repeats."""
        once = rolled(kernel, budget := BUDGET * policy.budgets, None)
        return once if once is kernel else rolled(once, budget, None)

    if size(kernel) <= BUDGET:
        return None
    if policy.by_statements and (trial := pooled(kernel)):
        trial = periodic(trial)
        kernel = trial if size(trial) <= MOST_LEFT * size(kernel) else kernel
    kernel = periodic(kernel)
    if policy.by_lines:
        kernel = rolled(kernel, 2 * BUDGET, _ends_a_line)
    if policy.by_statements:
        kernel = rolled(kernel, 2 * BUDGET, lambda _: True)
    return None if kernel is original else kernel


class _Step:
    """One walk through a kernel. It does not look inside the loops that it makes."""

    def __init__(
        self, kernel: ir.Kernel, sizes: code_size.SizeModel, cut: Cut | None, in_loops: bool
    ) -> None:
        self.constants = kernel.constants
        self.changed = False
        self._kernel, self._sizes, self._cut = kernel, sizes, cut
        self._in_loops = in_loops
        self._spans: dict[ir.Statement, range] = {}  # Its position, and those of all inside it.
        self._first: dict[object, int] = {kernel.thread: -1}  # Where each variable appears.
        self._last: dict[object, int] = {}
        self._inputs: dict[Variable, ir.Load] = {}
        self._totals = [0]  # The size of all that comes before each position.
        self._survey(kernel.body)

    def _survey(self, block: list[ir.Statement]) -> None:
        for statement in block:
            position = len(self._totals) - 1
            self._totals.append(self._totals[-1] + self._sizes.own(self._kernel, statement))
            own = (getattr(statement, name, None) for name in ("result", "memory", "index"))
            for thing in (*own, *ir.operands(statement)):
                self._first.setdefault(thing, position)
                self._last[thing] = position
            match statement:
                case ir.Load(result, ir.Buffer(writable=False), ir.Const()):
                    self._inputs[result] = statement
            for inner in ir.blocks(statement):
                self._survey(inner)
            self._spans[statement] = range(position, len(self._totals) - 1)

    def _size(self, code: list[ir.Statement]) -> int:
        """Of neighbours, as they were when the step began."""
        span = self._span(code) if code else range(0)
        return self._totals[span.stop] - self._totals[span.start]

    def visit(self, block: list[ir.Statement], loop: ir.For | ir.Loop | None) -> None:
        """`loop` is the innermost one around the block."""
        if self._size(block) < MIN_SAVING or (loop and not self._in_loops):
            return
        code, whole = block[:-1] if ir.diverts(block) else block[:], self._span(block)
        replaced: dict[ir.Statement, list[ir.Statement]] = {}
        runs = self._mixed(code, self._cut) if self._cut else self._periodic(code, replaced)
        for segments in runs if len(code) >= MIN_REPEATS else ():
            old = [statement for segment in segments for statement in segment.code]
            rolled = roll(segments, self._surroundings(segments, whole, loop), self.constants)
            most = MOST_LEFT * (self._size(old) - MIN_SAVING)
            if rolled and self._sizes.of(self._kernel, rolled.code) <= most:
                self.constants, self.changed = rolled.constants, True
                replaced |= {statement: [] for statement in old} | {old[0]: rolled.code}
        for statement in block:
            for inner in () if statement in replaced else ir.blocks(statement):
                self.visit(inner, statement if isinstance(statement, ir.For | ir.Loop) else loop)
        block[:] = [new for statement in block for new in replaced.get(statement, [statement])]

    def _periodic(
        self, code: list[ir.Statement], taken: Container[ir.Statement]
    ) -> Iterator[list[Segment]]:
        """Runs of segments that have one shape, those that would save most first."""

        def saving(run: range) -> int:
            return self._size([code[run.start], code[run[-1] - 1]])

        tried = 0
        for run in sorted(periodic_runs(code, MIN_REPEATS), key=saving, reverse=True):
            if saving(run) < MIN_SAVING or tried > MAX_TRIES * len(code):
                break
            if any(statement in taken for statement in code[run.start : run[-1] + run.step]):
                continue
            tried += len(run) * run.step
            segments = (Segment(code[start : start + run.step]) for start in run)
            for _, group in itertools.groupby(segments, lambda segment: segment.shape):
                if len(alike := list(group)) >= MIN_REPEATS:
                    yield alike

    def _mixed(self, code: list[ir.Statement], cut: Cut) -> Iterator[list[Segment]]:
        """All segments from the first whose shape comes again to the last."""
        segments, start, open_until = list[Segment](), 0, -1
        for end, statement in enumerate(code, 1):
            if isinstance(statement, ir.Let | ir.Load) and statement.result.type in LANES:
                open_until = max(open_until, self._last[statement.result])
            if cut(statement) and open_until < self._spans[statement].stop:
                segments.append(Segment(code[start:end]))
                start = end
        counts = Counter(segment.shape for segment in segments)
        repeated = [at for at, segment in enumerate(segments) if counts[segment.shape] > 1]
        if len(repeated) >= MIN_REPEATS:
            yield segments[repeated[0] : repeated[-1] + 1]

    def _span(self, code: list[ir.Statement]) -> range:
        return range(self._spans[code[0]].start, self._spans[code[-1]].stop)

    def _outlasts_a_pass(self, local: ir.Local, loop: ir.For | ir.Loop) -> bool:
        span = self._spans[loop]
        return (
            local.born < loop.born
            or self._first[local] < span.start
            or self._last[local] >= span.stop
        )

    def _surroundings(
        self, segments: Sequence[Segment], block: range, loop: ir.For | ir.Loop | None
    ) -> Surroundings:
        code = [statement for segment in segments for statement in segment.code]
        span, inside = self._span(code), list(ir.walk(code))
        variables = {x for segment in segments for x in (*segment.variables, *segment.results)}
        locals = {x for x in variables if isinstance(x, ir.Local)}
        carried: set[Variable] = {x for x in locals if loop and self._outlasts_a_pass(x, loop)}
        labels = {each.label for each in inside if isinstance(each, ir.Block)}
        leaves = any(isinstance(each, ir.Exit) and each.label not in labels for each in inside)
        return Surroundings(
            carried | {x for x in variables if self._first[x] < span.start},
            carried | {x for x in variables if self._last[x] >= span.stop},
            carried | {x for x in locals if self._last[x] >= block.stop} if leaves else set(),
            self._inputs,
        )
