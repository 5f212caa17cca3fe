"""Runs a loop's passes side by side on the guess that none needs another's work, and then checks.

That holds in a red-black sweep, in a diagonal of a table of intervals, and in a step of Floyd and
Warshall's algorithm, but for reasons that no test of indices can see. So the passes load their
neighbours from a copy of the array, and note which elements they change. A second loop then looks
for a *hazard*: a neighbour that was changed. If it finds one, or if a pass raises, the kernel is
compiled again with the loop as it was written.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import copied, draft_of
from wgfuse.compiler.ir.nodes import BOOL, FALSE, I32, Const, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, fold, load
from wgfuse.compiler.passes.analysis.liveness import needed_by
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops, Serial
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.core.errors import Hazard
from wgfuse.core.program import FaultSite

FEWEST_PASSES = 16
FEWEST_ELEMENTS = 256
MAX_STATEMENTS = 300
MAX_DEPTH = 3  # Of the loops in a nest.

_HAZARD = FaultSite(Hazard, "the iterations of a loop may depend on each other")


def guess_independence(kernel: ir.Kernel) -> ir.Kernel | None:
    """A copy of the kernel. None if it has no such loop. Its loads need safe indexing."""
    if not (kernel.may_guess and any(_guesses(kernel))):
        return None
    kernel = draft_of(kernel)
    ir.splice(kernel.body, {guess.loop: guess.apply() for guess in list(_guesses(kernel))})
    return kernel


def _guesses(kernel: ir.Kernel) -> Iterator[_Guess]:
    analysis, inside = ParallelLoops(kernel), set[ir.Statement]()
    trips = TripCounts(kernel, analysis.indices)
    for loop in analysis.indices.loops.values():
        if loop in inside or loop.rare or trips.most(loop) < FEWEST_PASSES:
            continue
        verdict = analysis[loop]
        carried = verdict.carried if isinstance(verdict, Serial) else None
        if isinstance(carried, Local) and (carried.size or 0) >= FEWEST_ELEMENTS:
            guess = _Guess(loop, analysis)
            if guess.is_sound() and _DryRun(guess, analysis, trips).succeeds():
                inside.update(ir.walk(loop.body))
                yield guess


def _is_plain(block: Code, depth: int) -> bool:
    return depth > 0 and all(
        not isinstance(each, ir.Loop)
        and all(_is_plain(it, depth - isinstance(each, ir.For)) for it in ir.blocks(each))
        for each in block
    )


class _Guess:
    def __init__(self, loop: ir.For, analysis: ParallelLoops) -> None:
        self.loop, self._dependences, linear = loop, analysis.dependences, analysis.indices.linear
        self._private = analysis.private(loop)
        self._lasting = ir.written(loop.body) - self._private
        accesses = [it for it in ir.accesses(loop.body) if getattr(it.memory, "size", None)]
        accesses = [each for each in accesses if each.memory in self._lasting]
        self.stores = [each for each in accesses if isinstance(each, ir.Store)]
        stored = [(each.memory, linear(each.index)) for each in self.stores]
        self._own = [each for each in accesses if (each.memory, linear(each.index)) in stored]
        self.neighbours = [each for each in accesses if each not in self._own]
        self._arrays = [*dict.fromkeys(it.memory for it in self.neighbours)]

    def is_sound(self) -> bool:
        """Whether no two passes store one element, and their neighbours can be found again."""
        body = self.loop.body
        if len(list(ir.walk(body))) > MAX_STATEMENTS or not _is_plain(body, MAX_DEPTH):
            return False
        own = ([each for each in self._own if each.memory is it] for it in self._arrays)
        if not (self._arrays and all(self._dependences.independent(self.loop, it) for it in own)):
            return False
        search = self._search(self._copies())
        return self._lasting.isdisjoint(each.memory for each in ir.accesses([search]))

    def _search(self, copies: dict[Any, tuple[Local, Local]]) -> ir.For:
        """The loop with only what it takes to find each neighbour, and a check of that."""
        private = (it for it in self._private if isinstance(it, Local))
        (search,) = copied([self.loop], {it: dataclasses.replace(it) for it in private})
        assert isinstance(search, ir.For)
        checked: dict[ir.Statement, Code] = {}
        for access, copy in zip(ir.accesses([self.loop]), ir.accesses([search]), strict=True):
            if access in self.neighbours:
                copy.memory, changed = copies[access.memory]
                code = checked[copy] = [copy]
                code.append(ir.Check(load(code, changed, copy.index), _HAZARD))
        ir.splice(search.body, checked)
        self._take_both_sides(search.body)
        checks = {code[-1] for code in checked.values()}
        needed = needed_by(search.body, lambda it: it in checks or isinstance(it, ir.Exit))
        ir.rewrite(search.body, lambda each: [each] * (each in needed))
        return search

    def _take_both_sides(self, body: Code) -> None:
        """Of each branch on a pass's own elements, as those no longer hold what they did."""
        lost: set[Operand] = set()
        for each in list(ir.walk(body)):
            changed = getattr(each, "memory", None) in self._lasting
            if changed or not lost.isdisjoint(ir.operands(each)):
                if isinstance(each, ir.Let | ir.Load):
                    lost.add(each.result)
                plain = ir.written([each]) <= self._lasting and not ir.escapes([each])
                if isinstance(each, ir.If) and plain:
                    ir.splice(body, {each: each.then + each.otherwise})

    def _copies(self) -> dict[Any, tuple[Local, Local]]:
        """For each array, one with what it held before, and one that says what has changed."""
        born, arrays = self.loop.born - 1, (it for it in self._arrays if isinstance(it, Local))
        return {
            it: (Local(it.type, it.size, "old", born), Local(BOOL, it.size, "changed", born))
            for it in arrays
        }

    def apply(self) -> Code:
        out, copies = Code(), self._copies()
        search, noted = self._search(copies), dict[ir.Statement, Code]()
        for array, (old, changed) in copies.items():
            at, code = Value(I32, hint="i"), Code()
            code += ir.Store(old, at, load(code, array, at)), ir.Store(changed, at, FALSE)
            out.append(ir.For(at, i32(array.size), code))
        for each in ir.walk(self.loop.body):
            if isinstance(each, ir.Check):
                noted[each] = [ir.Check(each.failed, _HAZARD)]
            elif isinstance(each, ir.Load) and each in self.neighbours:
                each.memory = copies[each.memory][0]
            elif isinstance(each, ir.Store) and each.memory in copies:
                code, changed = Code(), copies[each.memory][1]
                differs = _differs(code, each)
                differs = append(code, "or", differs, load(code, changed, each.index))
                noted[each] = [*code, ir.Store(changed, each.index, differs), each]
        ir.splice(self.loop.body, noted)
        return [*out, self.loop, search]


def _differs(out: Code, store: ir.Store) -> Operand:
    """Whether it may change its element. The sign of a zero counts."""
    assert isinstance(store.memory, Local)
    pair = [load(out, store.memory, store.index), store.value]
    same = append(out, "eq", *pair)
    if store.value.type.floating:
        signs = [append(out, "copysign", ir.const(it.type, 1), it) for it in pair]
        same = append(out, "and", same, append(out, "eq", *signs))
    return append(out, "not", same)


class _DryRun:
    """Works out the indices of a few passes, to spare a kernel that is sure to find a hazard.

    It takes three from the middle of the loop, and the first and last two of each loop inside.
    """

    def __init__(self, guess: _Guess, analysis: ParallelLoops, trips: TripCounts) -> None:
        self._guess, self._trips, self._indices = guess, trips, analysis.indices
        self._touched: dict[type, set[object]] = {ir.Load: set(), ir.Store: set()}
        self._known: dict[Operand, Const | None] = {}

    def succeeds(self) -> bool:
        middle = self._count(self._guess.loop) // 2
        self._run(self._guess.loop, range(middle, middle + 3))
        loaded, stored = self._touched.values()
        return None not in loaded | stored and bool(stored) and loaded.isdisjoint(stored)

    def _count(self, loop: ir.For) -> int:
        count = self._value(loop.count)
        return int(count.value) if count else self._trips[loop]

    def _run(self, loop: ir.For, passes: Iterable[int]) -> None:
        for number in passes:
            self._known[loop.index] = i32(number)
            self._visit(loop.body)

    def _visit(self, block: Code) -> ir.Label | None:
        """Gives the label of an exit that is sure to be taken."""
        for each in block:
            taken = each.label if isinstance(each, ir.Exit) else None
            if isinstance(each, ir.Let):
                self._known.pop(each.result, None)
            elif isinstance(each, ir.For):
                passes = range(self._count(each))
                self._run(each, {*passes[:2], *passes[-2:]})
            elif isinstance(each, ir.Block):
                taken = None if (label := self._visit(each.body)) is each.label else label
            elif isinstance(each, ir.If) and (test := self._value(each.condition)):
                taken = self._visit(each.then if test.value else each.otherwise)
            elif isinstance(each, ir.If):
                self._visit(each.then)
                self._visit(each.otherwise)
            elif each in self._guess.neighbours or each in self._guess.stores:
                assert isinstance(each, ir.Access)
                index = self._value(each.index)
                self._touched[type(each)].add(index and (each.memory, index))
            if taken:
                return taken
        return None

    def _value(self, operand: Operand) -> Const | None:
        """The loops outside are a quarter of the way through. None if it depends on data."""
        if isinstance(operand, Const):
            return operand
        if operand not in self._known:
            self._known[operand], let = None, self._indices.definitions.get(operand)
            if loop := self._indices.loops.get(operand):
                self._known[operand] = i32(self._count(loop) // 4)
            elif isinstance(let, ir.Let) and not operand.type.floating:
                args = [value for value in map(self._value, let.args) if value]
                self._known[operand] = fold(let.op, args) if len(args) == len(let.args) else None
        return self._known[operand]
