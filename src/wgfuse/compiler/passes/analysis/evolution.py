"""Scalar evolution: each integer as a sum of multiples, followed through variables.

What is not known becomes a term of its own. Where paths meet with `n` and `n + 2`, the result is
`n + 2 * t` for a new term `t` of 0 or 1. So a form tells both how far apart two numbers can be, and
what they are congruent to. Like the IR's arithmetic, the forms wrap round.
"""

from __future__ import annotations

import math
from collections import defaultdict

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import AffineIndex

State = dict[ir.Memory, AffineIndex]  # What the variables are known to hold.

_FOLLOWED = ir.I32, ir.I64
_ZERO = AffineIndex({})


def difference(a: AffineIndex, b: AffineIndex) -> AffineIndex:
    return a.plus(b.times(-1))


class Evolution:
    """With `low_words`, the forms are right only modulo 2**32, and so can mix the two widths.

    Without it, an operation that is not linear is a term itself, so a form can be computed.
    """

    def __init__(self, block: list[ir.Statement], low_words: bool = False) -> None:
        # For each loop and each variable that it writes: the term for what that holds at the start
        # of a pass, and what the pass adds to it.
        self.steps: dict[ir.Statement, dict[ir.Local, tuple[ir.Value, AffineIndex]]] = {}
        self.starts: dict[ir.Value, AffineIndex] = {}  # What those terms are at first, if known.
        self._low_words = low_words
        self._forms: dict[ir.Operand, AffineIndex] = {}
        self._most: dict[ir.Value, int] = {}  # Of the terms that lie between zero and a bound.
        self._in_any_pass: dict[ir.Value, AffineIndex] = {}  # For the terms in `steps`.
        self._exits: dict[ir.Label, list[State]] = defaultdict(list)
        self._block(block, {})

    def form(self, operand: ir.Operand) -> AffineIndex:
        if isinstance(operand, ir.Const):
            return AffineIndex({}, operand.value)
        return self._forms.get(operand) or AffineIndex({operand: 1})

    def bounds(self, form: AffineIndex) -> tuple[int, int] | None:
        """The least and the most that it can be, if it depends only on which paths were taken."""
        if not form.terms.keys() <= self._most.keys():
            return None
        reaches = [factor * self._most[term] for term, factor in form.terms.items()]
        low = form.constant + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches))

    def residues(self, form: AffineIndex, modulus: int) -> range:
        """What it can be, modulo a power of two."""
        terms, constant = self._expanded(form)
        stride = math.gcd(modulus, *terms.values())
        return range(constant % stride, modulus, stride)

    def _expanded(self, form: AffineIndex) -> AffineIndex:
        """In terms of what came before the loops that have been seen to their end."""
        while term := next((each for each in form.terms if each in self._in_any_pass), None):
            change = difference(self._in_any_pass[term], AffineIndex({term: 1}))
            form = form.plus(change.times(form.terms[term]))
        return form

    def _divisor(self, form: AffineIndex) -> int:
        terms, constant = self._expanded(form)
        return math.gcd(constant, *terms.values())

    def _some_multiple(self, form: AffineIndex) -> AffineIndex:
        stride = self._divisor(form)
        return AffineIndex({ir.Value(ir.I32): stride}) if stride else _ZERO

    def _either(self, a: AffineIndex, b: AffineIndex) -> AffineIndex:
        if a == b:
            return a
        gap = difference(b, a)
        if not (common := self._some_multiple(gap)).terms:  # Loops that step them by 0 part them.
            return a
        fixed = AffineIndex({k: v for k, v in a.terms.items() if k not in self._most})
        first, second = (self.bounds(difference(each, fixed)) for each in (a, b))
        if not first or not second:
            return a.plus(common)
        low, high = min(*first, *second), max(*first, *second)
        paths = (v for each in (a, b) for k, v in each.terms.items() if k in self._most)
        stride, term = math.gcd(gap.constant, *paths), ir.Value(ir.I32)
        self._most[term] = (high - low) // stride
        return fixed.plus(AffineIndex({term: stride}, low))

    def _met(self, states: list[State | None]) -> State | None:
        if not (arriving := [state for state in states if state is not None]):
            return None
        met, *others = arriving
        for other in others:
            met = {k: self._either(form, other[k]) for k, form in met.items() if k in other}
        return met

    def _block(self, block: list[ir.Statement], entry: State) -> State | None:
        """What holds at its end. None if control never gets there."""
        state: State | None = dict(entry)
        for statement in block:
            if state is None:
                break
            match statement:
                case ir.Let(result) if result.type in _FOLLOWED:
                    if form := self._through(statement):
                        self._forms[result] = form
                case ir.Load(result, memory) if _is_followed(memory):
                    self._forms[result] = state.setdefault(memory, AffineIndex({result: 1}))
                case ir.Store(memory, _, value) if _is_followed(memory):
                    state[memory] = self.form(value)
                case ir.If():
                    state = self._met([self._block(side, state) for side in ir.blocks(statement)])
                case ir.Block(body, label):
                    state = self._met([self._block(body, state), *self._exits.pop(label, ())])
                case ir.Exit(label):
                    self._exits[label].append(state)
                    state = None
                case ir.Check(failed) if failed == ir.TRUE:
                    state = None
                case ir.For() | ir.Loop():
                    state = self._loop(statement, state)
        return state

    def _loop(self, loop: ir.For | ir.Loop, entry: State) -> State | None:
        stores = (each.memory for each in ir.walk(loop.body) if isinstance(each, ir.Store))
        heads = {m: ir.Value(m.type) for m in stores if isinstance(m, ir.Local) and _is_followed(m)}
        inside = entry | {variable: AffineIndex({head: 1}) for variable, head in heads.items()}
        end = self._block(loop.body, inside)
        end = inside if end is None else end
        self.steps[loop] = {v: (head, difference(end[v], inside[v])) for v, head in heads.items()}
        after = {variable: form for variable, form in entry.items() if variable not in heads}
        for variable, (head, step) in self.steps[loop].items():
            if variable in entry:
                self.starts[head] = entry[variable]
                after[variable] = entry[variable].plus(self._some_multiple(step))
                self._in_any_pass[head] = entry[variable].plus(self._some_multiple(step))
        return after if isinstance(loop, ir.For) else None

    def _through(self, let: ir.Let) -> AffineIndex | None:
        match let.op, let.args:
            case "add", (a, b):
                return self.form(a).plus(self.form(b))
            case "sub", (a, b):
                return difference(self.form(a), self.form(b))
            case "mul", (a, ir.Const() as factor):
                return self.form(a).times(factor.value) if factor.value else _ZERO
            case "shl", (a, ir.Const() as places) if 0 <= places.value < 32:
                return self.form(a).times(2**places.value)
            case "mul", (a, b) if self._low_words:
                stride = self._divisor(self.form(a)) * self._divisor(self.form(b))
                return AffineIndex({ir.Value(ir.I32): stride}) if stride > 1 else None
            case "select", (_, a, b) if self._low_words:
                return self._either(self.form(a), self.form(b))
            case "to_i64", (a,) if self._low_words and a.type is ir.I32:
                return self.form(a)
        return None


def _is_followed(memory: ir.Memory) -> bool:
    return isinstance(memory, ir.Local) and memory.size is None and memory.type in _FOLLOWED
