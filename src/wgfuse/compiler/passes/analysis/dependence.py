"""Dependence tests: whether two passes of a loop can touch the same element of an array.

Each index is a sum of multiples of counters and of unknowns, all with bounds. Two accesses meet
only if an equation in those has a solution in integers, which the GCD and Banerjee tests rule out,
one stride at a time.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis import ranges
from wgfuse.compiler.passes.analysis.indices import MEMORY, AffineIndex, Indices
from wgfuse.compiler.passes.analysis.ranges import Interval

MAX_CASES = 4  # An unknown with more possible values than this is taken to have a solution.
MAX_SPLITS = 4  # The tests in one index whose two sides are examined apart.
MAX_FORMS = 64  # With more distinct indices into one array, a loop is not examined.

_ANY = ranges.FULL[ir.I32]
_DIVISIONS = "floordiv", "mod", "udiv", "umod", "below"

Bounds = Mapping[ir.Operand, Interval]
Unknown = tuple[int, Interval]  # A factor, and the bounds of what it multiplies.


class Footprint(NamedTuple):
    """The elements that an access may ever touch."""

    unknowns: tuple[Unknown, ...]
    constant: int

    def overlaps(self, other: Footprint) -> bool:
        opposite = ((-factor, bounds) for factor, bounds in other.unknowns)
        return _solvable([*self.unknowns, *opposite], self.constant - other.constant)


class _Form(NamedTuple):
    """An index, as one loop sees it."""

    stride: int  # The factor of the loop's counter.
    counter: Interval
    steady: tuple[tuple[ir.Value, int, Interval], ...]  # The terms that are equal in all passes.
    others: tuple[Unknown, ...]
    constant: int

    def renamed(self, new: Mapping[ir.Value, ir.Value]) -> _Form:
        return self._replace(steady=tuple((new.get(x, x), n, span) for x, n, span in self.steady))


class Dependences:
    def __init__(self, kernel: ir.Kernel, indices: Indices, after_faults: bool = False) -> None:
        """With `after_faults`, its bounds hold even if a thread runs on past a failed check."""
        self._indices, self._after_faults = indices, after_faults
        self._intervals: dict[ir.Operand, Interval] = {}
        # What the checks and the branches above each access tell of integers.
        self._narrowed: dict[ir.Access, Bounds] = {}
        self._visit(kernel.body, {})

    def independent(self, loop: ir.For, accesses: Sequence[ir.Access]) -> bool:
        """Whether no pass touches an element that another stores. All are to one array."""
        steady = Steady(loop, self._indices)
        for whole in False, True:
            forms = {access: self._form(access, loop, steady, whole) for access in accesses}
            every = set(forms.values())
            stores = {form for access, form in forms.items() if isinstance(access, ir.Store)}
            pairs = itertools.product(stores, every)
            if len(every) <= MAX_FORMS and not any(itertools.starmap(_meet_across_passes, pairs)):
                return True
        return False

    def aligned(
        self,
        first: Sequence[ir.For],
        first_accesses: Sequence[ir.Access],
        second: Sequence[ir.For],
        second_accesses: Sequence[ir.Access],
    ) -> bool:
        """Whether two nests of one shape depend on each other only between equal passes."""
        same: dict[ir.Value, ir.Value] = {}
        for one, other in zip(first, second, strict=True):
            sides = []
            for loop, accesses in (one, first_accesses), (other, second_accesses):
                steady = Steady(loop, self._indices)
                forms = ((self._form(it, loop, steady, whole=False), type(it)) for it in accesses)
                sides.append({(form.renamed(same), kind) for form, kind in forms})
            for (a, a_kind), (b, b_kind) in itertools.product(*sides):
                if ir.Store in (a_kind, b_kind) and _meet_across_passes(a, b):
                    return False
            same[other.index] = one.index
        return True

    def is_in_range(self, access: ir.Access, size: int) -> bool:
        known, index = self._narrowed[access], self._indices.linear(access.index)
        low, high = self._of(access.index, known)
        return (low >= 0 and high < size) or self._always_fits(index, known, size)

    def _always_fits(self, index: AffineIndex, known: Bounds, size: int, splits: int = 0) -> bool:
        """An index that wraps round, as `np.roll`'s does, is in range on each side of its test."""
        low, high = reach((factor, self._of(term, known)) for term, factor in index.terms.items())
        if low + index.constant >= 0 and high + index.constant < size:
            return True
        for term in index.terms if splits < MAX_SPLITS else ():
            match self._indices.definitions.get(term):
                case ir.Let(_, "select", (test, ir.Const() as yes, ir.Const() as no)):
                    rest, factor = index.without([term]), index.terms[term]
                    return all(
                        self._always_fits(
                            rest.plus(AffineIndex({}, factor * side.value)),
                            self._assuming(test, holds, known),
                            size,
                            splits + 1,
                        )
                        for holds, side in ((True, yes), (False, no))
                    )
        return False

    def footprint(self, access: ir.Access) -> Footprint | None:
        """None for one that is newer than this analysis."""
        if access not in self._narrowed:
            return None
        (terms, constant), known = self._indices.linear(access.index), self._narrowed[access]
        return Footprint(tuple((n, self._of(term, known)) for term, n in terms.items()), constant)

    def span(self, access: ir.Access, index: AffineIndex) -> Interval:
        """The bounds of part of an access's index."""
        known = self._narrowed[access]
        low, high = reach((factor, self._of(term, known)) for term, factor in index.terms.items())
        return low + index.constant, high + index.constant

    def _of(self, operand: ir.Operand, known: Bounds) -> Interval:
        if isinstance(operand, ir.Const):
            return int(operand.value), int(operand.value)
        return known.get(operand) or self._intervals.get(operand) or ranges.FULL[operand.type]

    def _visit(self, block: list[ir.Statement], known: Bounds) -> None:
        def interval(operand: ir.Operand) -> Interval | None:
            return self._of(operand, known) if operand.type in ranges.FULL else None

        for statement in block:
            match statement:
                case ir.Let(result, op, args) if result.type is ir.I32:
                    sound = not self._after_faults or self._is_defined(op, args, known)
                    found = ranges.interval(op, ir.I32, args, interval) if sound else None
                    self._intervals[result] = found or _ANY
                case ir.Load(memory=memory) | ir.Store(memory) if getattr(memory, "size", True):
                    self._narrowed[statement] = known
                case ir.Check(failed) if not self._after_faults:
                    known = self._assuming(failed, False, known)
                case ir.If(condition, then, otherwise):
                    self._visit(then, self._assuming(condition, True, known))
                    self._visit(otherwise, self._assuming(condition, False, known))
                case ir.For(index, count, body):
                    self._intervals[index] = 0, max(self._of(count, known)[1] - 1, 0)
                    self._visit(body, known)
                case ir.Loop(body) | ir.Block(body):
                    self._visit(body, known)

    def _is_defined(self, op: str, args: Sequence[ir.Operand], known: Bounds) -> bool:
        """Some operations rely on a check that their operands are positive."""
        if op not in _DIVISIONS:
            return True
        natural = op not in ("udiv", "umod") or self._of(args[0], known)[0] >= 0
        return natural and self._of(args[-1], known)[0] > 0

    def _assuming(self, condition: ir.Operand, holds: bool, known: Bounds) -> Bounds:
        match self._indices.definitions.get(condition):
            case ir.Let(_, "not", (inner,)):
                return self._assuming(inner, not holds, known)
            case ir.Let(_, "and" | "or" as op, (a, b)) if holds == (op == "and"):
                return self._assuming(b, holds, self._assuming(a, holds, known))
            case ir.Let(_, "lt" | "le" as op, (left, right)) if left.type is ir.I32:
                less, more = (left, right) if holds else (right, left)
                gap = int((op == "lt") == holds)
                below, above = self._of(less, known), self._of(more, known)
                found = dict(known)
                self._narrow(found, less, below[0], above[1] - gap)
                self._narrow(found, more, below[0] + gap, above[1])
                return found
        return known

    def _narrow(
        self, known: dict[ir.Operand, Interval], value: ir.Operand, low: int, high: int
    ) -> None:
        old = self._of(value, known)
        low, high = max(low, old[0]), min(high, old[1])
        if low <= high and (low, high) != old:
            known[value] = low, high
            match self._indices.definitions.get(value):
                case ir.Let(_, "add", (base, ir.Const() as step)) if old != _ANY:  # It cannot wrap.
                    self._narrow(known, base, low - step.value, high - step.value)
                case ir.Let(_, "mul", (base, ir.Const() as n)) if n.value > 0:
                    if self._intervals.get(value, _ANY) != _ANY:
                        self._narrow(known, base, -(-low // n.value), high // n.value)

    def _form(self, access: ir.Access, loop: ir.For, steady: Steady, whole: bool) -> _Form:
        """With `whole`, a part that a check has bounded is not taken apart."""
        known = self._narrowed[access]

        def linear(index: ir.Operand) -> AffineIndex:
            parts = self._indices.linear(index)
            if not whole or not isinstance(index, ir.Value) or index in steady:
                return parts
            if index in known and loop.index not in parts.terms:
                return AffineIndex({index: 1})
            match self._indices.definitions.get(index):
                case ir.Let(_, "add", (a, b)):
                    return linear(a).plus(linear(b))
                case ir.Let(_, "mul", (a, ir.Const() as factor)):
                    return linear(a).times(factor.value)
            return parts

        terms, constant = index = linear(access.index)
        rest = [(x, n, self._of(x, known)) for x, n in index.without([loop.index]).terms.items()]
        return _Form(
            terms.get(loop.index, 0),
            self._of(loop.index, known),
            tuple(each for each in rest if each[0] in steady),
            tuple((factor, bounds) for term, factor, bounds in rest if term not in steady),
            constant,
        )


class Steady:
    """Holds the operands that are the same in all passes of a loop."""

    def __init__(self, loop: ir.For, indices: Indices) -> None:
        inside = list(ir.walk([loop]))
        self._indices = indices
        self._changing = {MEMORY, *(each.index for each in inside if isinstance(each, ir.For))}
        self._own = {each.result for each in inside if isinstance(each, ir.Let | ir.Load)}

    def __contains__(self, operand: ir.Operand) -> bool:
        if operand in self._own:
            return self._changing.isdisjoint(self._indices.moves_with(operand))
        return operand not in self._changing


def _meet_across_passes(a: _Form, b: _Form) -> bool:
    unknowns = [*a.others, *((-factor, bounds) for factor, bounds in b.others)]
    steady: dict[ir.Value, Unknown] = {term: (factor, bounds) for term, factor, bounds in a.steady}
    for term, factor, bounds in b.steady:
        steady[term] = steady.get(term, (0,))[0] - factor, bounds
    unknowns += steady.values()
    constant = a.constant - b.constant
    if a.stride != b.stride:
        return _solvable([*unknowns, (a.stride, a.counter), (-b.stride, b.counter)], constant)
    later, earlier = (1, a.counter[1] - b.counter[0]), (a.counter[0] - b.counter[1], -1)
    distances = (each for each in (later, earlier) if each[0] <= each[1])
    return any(_solvable([*unknowns, (a.stride, each)], constant) for each in distances)


def reach(unknowns: Iterable[Unknown]) -> Interval:
    ends = [sorted((factor * low, factor * high)) for factor, (low, high) in unknowns]
    return sum(low for low, _ in ends), sum(high for _, high in ends)


def _solvable(unknowns: Iterable[Unknown], constant: int) -> bool:
    """Whether the multiples of the unknowns and the constant may add up to zero."""
    merged: dict[int, Interval] = {}
    for factor, bounds in unknowns:
        if factor:
            sign = 1 if factor > 0 else -1
            merged[sign * factor] = reach([(1, merged.get(sign * factor, (0, 0))), (sign, bounds)])
    if not merged:
        return constant == 0
    if constant % math.gcd(*merged):
        return False
    low, high = merged.pop(factor := max(merged))
    least, most = reach(merged.items())
    low, high = max(low, -((constant + most) // factor)), min(high, -(constant + least) // factor)
    return high - low >= MAX_CASES or any(
        _solvable(merged.items(), constant + factor * value) for value in range(low, high + 1)
    )
