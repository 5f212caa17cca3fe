"""Proves linear inequalities between integers, where intervals alone cannot.

In `for j in range(i)`, or after a check of `i < n`, what is known relates one number to another.
The prover gathers such facts, adds the opposite of its goal, and looks for a contradiction by
Fourier-Motzkin elimination. It splits cases on `min`, `max` and `select`.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis import ranges
from wgfuse.compiler.passes.analysis.indices import AffineIndex

# A proof that would need more than these is given up.
MAX_CONDITIONS = 48  # The latest ones on the way to a statement.
MAX_TERMS = 12
MAX_SPLITS = 6
MAX_EFFORT = 4_000  # Inequalities that are looked at. Each takes a few microseconds.
MAX_EFFORT_IN_ALL = 40_000  # For all that one prover is asked.
MAX_DEPTH = 24  # Of the operations that one sum or condition is made from.

# One of these cases holds. In each, every sum is zero or more.
Cases = list[list[AffineIndex]]
UNKNOWN: Cases = [[]]


def constant(number: int) -> AffineIndex:
    return AffineIndex({}, number)


def minus(a: AffineIndex, b: AffineIndex, less: int = 0) -> AffineIndex:
    return a.plus(b.times(-1)).plus(constant(-less))


class _Path(NamedTuple):
    """The conditions under which a statement is reached, as a linked list."""

    condition: ir.Operand
    holds: bool
    earlier: _Path | None


class Prover:
    """It works on demand, so a kernel must not change while questions are asked about it."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._paths: dict[ir.Statement, _Path | None] = {}
        self._definitions: dict[ir.Operand, ir.Let | ir.For] = {}
        self._depths: dict[ir.Operand, int] = {}
        self._intervals: dict[ir.Operand, ranges.Interval | None] = {}
        self._sums: dict[ir.Operand, AffineIndex] = {}
        self._cases: dict[tuple[ir.Operand, bool], Cases] = {}
        self._meanings: dict[ir.Value, list[Cases]] = {}
        # Statements are numbered in order. Each value is visible below the number that it has here.
        self._numbers: dict[ir.Statement, int] = {}
        self._scopes: dict[ir.Operand, int] = {}
        self._flags: dict[ir.Memory, ir.Operand] = {}  # What some bool variables hold at present.
        self._effort_left = MAX_EFFORT_IN_ALL
        self._visit(kernel.body, None)

    def _visit(self, block: list[ir.Statement], path: _Path | None) -> None:
        for statement in block:
            self._paths[statement], self._numbers[statement] = path, len(self._numbers)
            match statement:
                case ir.Let(result, op, args) if result.type in ranges.FULL:
                    self._intervals[result] = ranges.interval(op, result.type, args, self.interval)
                    depth = 1 + max((self._depths.get(arg, 0) for arg in args), default=0)
                    if depth <= MAX_DEPTH:
                        self._definitions[result], self._depths[result] = statement, depth
                case ir.Store(ir.Local(ir.BOOL, None) as flag, _, value):
                    self._flags[flag] = value
                case ir.Load(result, flag) if flag in self._flags:
                    self._choose(result, ir.TRUE, self._flags[flag], ir.FALSE)
                case ir.Check(failed):
                    path = _Path(failed, False, path)
                case ir.If(condition, then, otherwise):
                    before = dict(self._flags)
                    self._visit(then, _Path(condition, True, path))
                    taken, self._flags = self._flags, before
                    self._visit(otherwise, _Path(condition, False, path))
                    self._join(condition, taken)
                    if ir.diverts(then) or ir.diverts(otherwise):
                        path = _Path(condition, ir.diverts(otherwise), path)
                case ir.For(index, count, body):
                    self._definitions[index] = statement
                    self._intervals[index] = 0, max(self._bounds(count)[1] - 1, 0)
                    self._visit_apart(body, _Path(index, True, path))
                case ir.Loop(body) | ir.Block(body):
                    self._visit_apart(body, path)
        for statement in block:
            if isinstance(statement, ir.Let):
                self._scopes[statement.result] = len(self._numbers)

    def _visit_apart(self, block: list[ir.Statement], path: _Path | None) -> None:
        """For a block that may repeat, or be left early."""
        self._flags = {}
        self._visit(block, path)
        self._flags = {}

    def _join(self, condition: ir.Operand, taken: dict[ir.Memory, ir.Operand]) -> None:
        """Python's `and` and `or` hand their results out of branches in variables."""
        others, self._flags = self._flags, {}
        for flag in taken.keys() & others.keys():
            self._flags[flag] = taken[flag]
            if taken[flag] != others[flag]:
                self._flags[flag] = either = ir.Value(ir.BOOL)
                self._choose(either, condition, taken[flag], others[flag])

    def _choose(self, result: ir.Value, *args: ir.Operand) -> None:
        depth = 1 + max(self._depths.get(arg, 0) for arg in args)
        if depth <= MAX_DEPTH:
            self._definitions[result], self._depths[result] = ir.Let(result, "select", args), depth

    def interval(self, operand: ir.Operand) -> ranges.Interval | None:
        """What holds anywhere, with no proof."""
        if isinstance(operand, ir.Const) and operand.type in ranges.FULL:
            return int(operand.value), int(operand.value)
        return self._intervals.get(operand) or ranges.FULL.get(operand.type)

    def _bounds(self, integer: ir.Operand) -> ranges.Interval:
        return self.interval(integer) or ir.LIMITS[integer.type]

    def _span(self, total: AffineIndex) -> ranges.Interval:
        ends = [sorted(k * end for end in self._bounds(term)) for term, k in total.terms.items()]
        low, high = (total.constant + sum(each[side] for each in ends) for side in (0, 1))
        return low, high

    # Questions

    def sum_of(self, integer: ir.Operand) -> AffineIndex:
        """An exact sum of multiples. An operation that may wrap is a term of its own."""
        if isinstance(integer, ir.Const):
            return constant(integer.value)
        if integer not in self._sums:
            let = self._definitions.get(integer)
            found = self._through(let) if isinstance(let, ir.Let) else None
            if not (let and found and self.within(found, *ir.LIMITS[integer.type], let)):
                found = AffineIndex({integer: 1})
            self._sums[integer] = found
        return self._sums[integer]

    def proves(self, total: AffineIndex, at: ir.Statement) -> bool:
        """Whether a sum is certain to be zero or more, whenever that statement is reached."""
        low, high = self._span(total)
        return low >= 0 or (high >= 0 and self._refutes([minus(constant(-1), total)], at))

    def within(self, total: AffineIndex, low: int, high: int, at: ir.Statement) -> bool:
        above, below = minus(total, constant(low)), minus(constant(high), total)
        return self.proves(above, at) and self.proves(below, at)

    def most(self, total: AffineIndex, limit: int, at: ir.Statement) -> int | None:
        """The least bound above a sum that it can prove, from `-limit` to `limit`."""
        low, high = self._span(total)
        if not self.proves(minus(constant(limit), total), at):
            return None
        low, high = max(low, -limit), max(min(high, limit), -limit)
        middle = high - 1  # Intervals have often found it already.
        while low < high:
            if self.proves(minus(constant(middle), total), at):
                high = middle
            else:
                low = middle + 1
            middle = (low + high) // 2
        return high

    def rules_out(self, condition: ir.Operand, holds: bool, at: ir.Statement) -> bool:
        cases = self._cases_of(condition, holds)
        return all(case and self._refutes(case, at) for case in cases)

    # Facts

    def _through(self, let: ir.Let) -> AffineIndex | None:
        match let.op, let.args:
            case "add", (a, b):
                return self.sum_of(a).plus(self.sum_of(b))
            case "sub", (a, b):
                return minus(self.sum_of(a), self.sum_of(b))
            case "mul", (a, ir.Const() as factor):
                return self.sum_of(a).times(factor.value).plus(constant(0))
            case "to_i32" | "to_i64", (a,) if a.type.signed:
                total = self.sum_of(a)  # The terms of an index must be fit to compute one from.
                fit = let.op == "to_i64" or all(term.type is ir.I32 for term in total.terms)
                return total if fit else None
        return None

    def _cases_of(self, condition: ir.Operand, holds: bool) -> Cases:
        if (condition, holds) not in self._cases:
            cases = self._compared(condition, holds)
            self._cases[condition, holds] = cases if len(cases) <= MAX_SPLITS else UNKNOWN
        return self._cases[condition, holds]

    def _compared(self, condition: ir.Operand, holds: bool) -> Cases:
        if isinstance(condition, ir.Const):
            return UNKNOWN if condition.value == holds else []
        match self._definitions.get(condition):
            case ir.For(index, count):  # It stands for being inside that loop.
                return [[minus(self.sum_of(count), self.sum_of(index), 1)]]
            case ir.Let(_, "not", (inner,)):
                return self._cases_of(inner, not holds)
            case ir.Let(_, "and" | "or" as op, parts):
                first, second = (self._cases_of(part, holds) for part in parts)
                if holds == (op == "and"):
                    return [one + other for one in first for other in second]
                return first + second
            case ir.Let(_, "select", (test, yes, no)):
                return [
                    one + other
                    for taken, chosen in ((True, yes), (False, no))
                    for one in self._cases_of(test, taken)
                    for other in self._cases_of(chosen, holds)
                ]
            case ir.Let(_, op, (left, right)) if left.type.signed:
                a, b = self.sum_of(left), self.sum_of(right)
                if op in ("lt", "le"):
                    return [[minus(b, a, op == "lt") if holds else minus(a, b, op == "le")]]
                if op == "eq":
                    return [_equal(a, b)] if holds else [[minus(a, b, 1)], [minus(b, a, 1)]]
                if op in ("add_overflows", "sub_overflows"):
                    total = a.plus(b) if op == "add_overflows" else minus(a, b)
                    low, high = map(constant, ir.LIMITS[left.type])
                    if holds:
                        return [[minus(low, total, 1)], [minus(total, high, 1)]]
                    return [[minus(total, low), minus(high, total)]]
        return UNKNOWN

    def _meaning(self, term: ir.Value) -> list[Cases]:
        """What a term's own definition says of it, starting with its bounds."""
        if term not in self._meanings:
            own, (low, high) = AffineIndex({term: 1}), map(constant, self._bounds(term))
            facts = [[[minus(own, low), minus(high, own)]]]
            match self._definitions.get(term):
                case ir.Let(_, "min" | "max" as op, args):
                    sign = 1 if op == "max" else -1
                    gaps = [minus(own, self.sum_of(arg)).times(sign) for arg in args]
                    facts += [[gaps], [[gap.times(-1)] for gap in gaps]]
                case ir.Let(_, "select", (condition, yes, no)):
                    facts.append(
                        [
                            case + _equal(own, self.sum_of(chosen))
                            for holds, chosen in ((True, yes), (False, no))
                            for case in self._cases_of(condition, holds)
                        ]
                    )
                case ir.Let(_, "to_i32", (wide,)) as let if wide.type.signed:
                    if self.within(self.sum_of(wide), *ir.LIMITS[ir.I32], let):
                        facts.append([_equal(own, self.sum_of(wide))])
            self._meanings[term] = facts
        return self._meanings[term]

    def _refutes(self, supposed: list[AffineIndex], at: ir.Statement) -> bool:
        """It takes only the facts that bear on what is supposed, the nearest first."""
        if self._effort_left <= 0:
            return False
        steps = list(itertools.islice(_steps(self._paths[at]), MAX_CONDITIONS))
        known = [self._cases_of(step.condition, step.holds) for step in reversed(steps)]
        unused = [(cases, _terms(cases)) for cases in reversed(known) if all(cases)]
        facts, terms = [[supposed]], list(_terms([supposed]))
        for term in itertools.islice(terms, MAX_TERMS):
            # A flag may tell of a value in a branch, whose definition holds only there.
            visible = self._numbers[at] < self._scopes.get(term, math.inf)
            near = self._meaning(term)[: None if visible else 1]
            near += [cases for cases, about in unused if term in about]
            unused = [(cases, about) for cases, about in unused if term not in about]
            facts += near
            for cases in near:
                terms += [each for each in _terms(cases) if each not in terms]
        certain = [total for cases in facts if len(cases) == 1 for total in cases[0]]
        search = _Search()
        found = search.refutes(certain, [cases for cases in facts if len(cases) > 1][:MAX_SPLITS])
        self._effort_left -= min(search.effort, MAX_EFFORT)
        return found


def _steps(path: _Path | None) -> Iterator[_Path]:
    while path:
        yield path
        path = path.earlier


def _equal(a: AffineIndex, b: AffineIndex) -> list[AffineIndex]:
    return [minus(a, b), minus(b, a)]


def _terms(cases: Cases) -> dict[ir.Value, None]:
    return {term: None for case in cases for total in case for term in total.terms}


class _Search:
    def __init__(self) -> None:
        self.effort = 0

    def refutes(self, certain: list[AffineIndex], choices: Sequence[Cases]) -> bool:
        if self._contradict(certain):
            return True
        return bool(choices) and all(self.refutes(certain + x, choices[1:]) for x in choices[0])

    def _contradict(self, totals: list[AffineIndex]) -> bool:
        """Whether no integers make all these sums zero or more. It may miss a contradiction."""
        while totals:
            if any(not terms and number < 0 for terms, number in totals):
                return True
            if not (totals := _tightest(totals)):
                break
            signs = Counter((term, k > 0) for total in totals for term, k in total.terms.items())
            term, _ = min(signs, key=lambda each: signs[each[0], True] * signs[each[0], False])
            floors = [total for total in totals if total.terms.get(term, 0) > 0]
            ceilings = [total for total in totals if total.terms.get(term, 0) < 0]
            self.effort += len(totals) + len(floors) * len(ceilings)
            if self.effort > MAX_EFFORT:
                break
            totals = [total for total in totals if term not in total.terms] + [
                floor.times(-ceiling.terms[term]).plus(ceiling.times(floor.terms[term]))
                for floor in floors
                for ceiling in ceilings
            ]
        return False


def _tightest(totals: list[AffineIndex]) -> list[AffineIndex]:
    """Of the inequalities that differ only in their constants, in lowest terms."""
    found: dict[frozenset[tuple[ir.Value, int]], AffineIndex] = {}
    for total in totals:
        terms, number = total
        if (common := math.gcd(*terms.values())) > 1:
            terms, number = {term: k // common for term, k in terms.items()}, number // common
        key = frozenset(terms.items())
        if terms and (key not in found or number < found[key].constant):
            found[key] = AffineIndex(terms, number)
    return list(found.values())
