"""Removes checks for overflow, by bounding how far a kernel's loops can take its integers.

Intervals cannot bound `D[i, j] = min(D[i - 1, j] + 1, ...)`, as each pass may widen them. But no
store there exceeds the greatest number so far by more than 1, and there are only so many stores.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.bounds import Bounds
from wgfuse.compiler.passes.analysis import ranges
from wgfuse.compiler.passes.analysis.outline import Outline
from wgfuse.compiler.passes.analysis.prover import Prover
from wgfuse.core.errors import OutOfBits

MAX_LOCALS = 64  # That the checks depend on. The time grows with their square.
PASSES = 2**8, 2**12, 2**16  # The bounds that it tries to prove of a loop's count.


class _Ceiling(NamedTuple):
    """A number is at most `fixed`, or else at most `rise` more than the greatest in its group.

    A floor is the ceiling of the number's negative.
    """

    fixed: float
    rise: float = -math.inf


def remove_overflow_checks(kernel: ir.Kernel) -> bool:
    """Returns whether it removed any."""
    checks = [
        each
        for each in ir.walk(kernel.body)
        if isinstance(each, ir.Check) and issubclass(each.site.exception, OutOfBits | OverflowError)
    ]
    if not checks:
        return False
    growth = _Growth(kernel)
    growth.bound(checks)
    needless: dict[ir.Statement, list[ir.Statement]] = {
        check: [] for check in checks if growth.interval(check.failed) == (0, 0)
    }
    ir.splice(kernel.body, needless)
    return bool(needless)


class _Growth:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._outline, self._prover = Outline(kernel), Prover(kernel)
        self._held: dict[ir.Memory, ranges.Interval] = {}
        self._intervals: dict[ir.Operand, ranges.Interval | None] = {}
        self._passes: dict[ir.Statement, float] = {}

    def interval(self, operand: ir.Operand) -> ranges.Interval | None:
        loop = self._outline.definitions.get(operand)
        if isinstance(loop, ir.For) and math.isfinite(passes := self._most_passes(loop)):
            return 0, int(passes) - 1
        return self._intervals.get(operand) or self._prover.interval(operand)

    def bound(self, checks: list[ir.Check]) -> None:
        """Takes each group of locals that feed each other, after the locals that feed it."""
        tested = self._sources([check.failed for check in checks])
        feeds: dict[ir.Memory, set[ir.Memory]] = {}
        pending = _loaded(tested)
        while pending:
            if (local := pending.pop()) not in feeds:
                if len(feeds) == MAX_LOCALS:
                    return
                sources = _loaded(self._sources([store.value for store in self._stores([local])]))
                feeds[local] = {local, *sources}
                pending += sources
        for middle in feeds:  # Warshall's transitive closure.
            for reached in feeds.values():
                reached |= feeds[middle] if middle in reached else set()
        # Locals that feed each other have the same sources, and those that they feed have more.
        groups: dict[frozenset[ir.Memory], list[ir.Memory]] = {}
        for local in sorted(feeds, key=lambda each: len(feeds[each])):
            groups.setdefault(frozenset(feeds[local]), []).append(local)
        for group in groups.values():
            self._bound_group(group)
        self._evaluate(tested)

    def _stores(self, group: list[ir.Memory]) -> list[ir.Store]:
        accesses = (access for local in group for access in self._outline.accesses[local])
        return [access for access in accesses if isinstance(access, ir.Store)]

    def _sources(self, operands: list[ir.Operand]) -> list[ir.Let | ir.Load]:
        """The statements that compute these from memory, in order."""
        found: set[ir.Let | ir.Load] = set()
        while operands:
            source = self._outline.definitions.get(operands.pop())
            if not isinstance(source, ir.Let | ir.Load) or source in found:
                continue
            if source.result.type in ranges.FULL:
                found.add(source)
                operands += source.args if isinstance(source, ir.Let) else ()
        return sorted(found, key=lambda each: self._outline.numbers[each].start)

    def _evaluate(self, code: Sequence[ir.Let | ir.Load]) -> None:
        for each in code:
            if isinstance(each, ir.Let):
                found = ranges.interval(each.op, each.result.type, each.args, self.interval)
            else:
                found = self._held.get(each.memory)
            self._intervals[each.result] = found

    def _bound_group(self, group: list[ir.Memory]) -> None:
        stores = self._stores(group)
        code = self._sources([store.value for store in stores])
        self._evaluate(code)
        ends = []
        for sign in -1, 1:
            ceilings = self._ceilings(code, group, sign)
            stored = {s: ceilings.get(s.value) or self._plain(s.value, sign) for s in stores}
            end = max((each.fixed for each in stored.values()), default=math.inf)
            end += sum(each.rise * self._runs(s) for s, each in stored.items() if each.rise > 0)
            # All this holds only if no sum wraps on the way.
            for value, (fixed, rise) in ceilings.items():
                if max(fixed, end + rise) > sign * ir.LIMITS[value.type][sign > 0]:
                    return
            ends.append(sign * end)
        if all(map(math.isfinite, ends)):
            self._held |= dict.fromkeys(group, (int(ends[0]), int(ends[1])))

    def _plain(self, operand: ir.Operand, sign: int) -> _Ceiling:
        bounds: Bounds = self.interval(operand) or (-math.inf, math.inf)
        return _Ceiling(sign * bounds[sign > 0])

    def _ceilings(
        self, code: Sequence[ir.Let | ir.Load], group: list[ir.Memory], sign: int
    ) -> dict[ir.Operand, _Ceiling]:
        """Of the numbers that rise with the group. With a `sign` of -1, of their negatives."""
        found: dict[ir.Operand, _Ceiling] = {}

        def of(operand: ir.Operand) -> _Ceiling:
            return found.get(operand) or self._plain(operand, sign)

        def shifted(base: ir.Operand, by: _Ceiling) -> _Ceiling:
            return _Ceiling(found[base].fixed + by.fixed, found[base].rise + by.fixed)

        for each in code:
            match each:
                case ir.Load(result, memory) if memory in group:
                    found[result] = _Ceiling(-math.inf, 0)
                case ir.Let(_, _, args) if found.keys().isdisjoint(args):
                    pass
                case ir.Let(result, "add", (a, b)) if (a in found) != (b in found):
                    found[result] = shifted(a, of(b)) if a in found else shifted(b, of(a))
                case ir.Let(result, "sub", (a, b)) if b not in found:
                    found[result] = shifted(a, self._plain(b, -sign))
                case ir.Let(result, "min" | "max" as op, args) if (op == "min") == (sign > 0):
                    # Either operand bounds it. A constant may be a stand-in for infinity.
                    found[result] = min(found[arg] for arg in args if arg in found)
                case ir.Let(result, "min" | "max" | "select", (*_, a, b)):
                    found[result] = _Ceiling(*map(max, of(a), of(b)))
                case ir.Let(result, "to_i32" | "to_i64", (a,)):
                    found[result] = found[a]
        return found

    def _runs(self, statement: ir.Statement) -> float:
        """The most times that it may run."""
        loops = [x for x in self._outline.around(statement) if isinstance(x, ir.For | ir.Loop)]
        return math.prod(map(self._most_passes, loops))

    def _most_passes(self, loop: ir.For | ir.Loop) -> float:
        if isinstance(loop, ir.For) and loop not in self._passes:
            most = (self._prover.interval(loop.index) or ir.LIMITS[ir.I32])[1] + 1
            count = self._prover.sum_of(loop.count)
            fewer = (
                n for n in PASSES if n < most and self._prover.within(count, ir.INT_MIN, n, loop)
            )
            self._passes[loop] = next(fewer, most)
        return self._passes.get(loop, math.inf)


def _loaded(code: Sequence[ir.Let | ir.Load]) -> list[ir.Memory]:
    memories = (each.memory for each in code if isinstance(each, ir.Load))
    return [memory for memory in memories if isinstance(memory, ir.Local) and memory.type.signed]
