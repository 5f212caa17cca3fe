"""Scalar promotion: holds in a variable an element that a loop keeps returning to.

In `force[i] += ...`, inside a loop over `j`, the element is loaded before the loop and stored after
it. A few neighbours, as in `force[i, :] += ...`, move to a small array of their own, which can stay
in registers. No other access in the loop may be able to reach them. A check that gives the same
answer in every pass, such as that of a distribution's parameter, also moves ahead of the loop.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import ZERO, Operand, Statement, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.evolution import difference
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.analysis.invariants import Invariants
from wgfuse.core.errors import OutOfBits

SMALL_ARRAY = 32  # One of up to so many floats is likely to be in registers anyway.
MAX_NEIGHBOURS = 4
MAX_PROMOTED = 16  # Elements, for one loop.
MAX_ACCESSES = 64  # To one array in one loop. Each pair of them may have to be compared.

Code = list[Statement]
AnyLoop = ir.For | ir.Loop


def promote_elements(kernel: ir.Kernel) -> bool:
    """Inner loops come first, so an element moves out of as many as it can."""
    indices, changed = Indices(kernel), False

    def change(loop: Statement) -> Code:
        nonlocal changed
        if not isinstance(loop, AnyLoop):
            return [loop]
        invariants = Invariants(loop)
        before, after = _hoisted_checks(loop, invariants), Code()
        for window in _Survey(loop, invariants, indices).windows():
            window.promote(loop, before, after)
        changed |= bool(before)
        return [*invariants.ahead, *before, loop, *after] if before else [loop]

    ir.rewrite(kernel.body, change)
    return changed


def _hoisted_checks(loop: AnyLoop, invariants: Invariants) -> Code:
    """Takes out the invariant checks that a pass starts with, before it can have had any effect.

    That of an index stays, as the range that it proves simplifies the code after it.
    """
    out, moved = Code(), set()
    for statement in loop.body:
        match statement:
            case ir.Check(_, site) if site.exception is IndexError:
                break
            case ir.Check(failed, site, ()) if invariants.has(failed) and failed != ir.TRUE:
                runs = append(out, "lt", ZERO, loop.count) if isinstance(loop, ir.For) else ir.TRUE
                out.append(ir.Check(append(out, "and", invariants.hoisted(failed), runs), site))
                moved.add(statement)
            case ir.Check(_, site) if site.exception is OutOfBits:
                pass  # With wider integers, the pass would go on to the next check.
            case ir.Let() | ir.Load() | ir.Store(ir.Local()):
                pass
            case _:
                break
    loop.body[:] = [statement for statement in loop.body if statement not in moved]
    return out


@dataclass
class _ElementWindow:
    """Neighbouring elements, from `start` on, and each access to them with its offset."""

    array: ir.Local
    start: AffineIndex
    size: int
    offsets: dict[ir.Access, AffineIndex]
    # An index that no pass uses may be so wild that `start` wraps round to an element which other
    # accesses do change. If so, this variable notes whether there is anything to store.
    dirty: ir.Local | None = None

    @property
    def is_written(self) -> bool:
        return any(isinstance(access, ir.Store) for access in self.offsets)

    def promote(self, loop: AnyLoop, before: Code, after: Code) -> None:
        own = ir.Local(self.array.type, self.size if self.size > 1 else None, self.array.name)
        changes: dict[Statement, Code] = {}
        for access, offset in self.offsets.items():
            out = changes[access] = []
            access.memory, access.index = own, offset.computed(out)
            out.append(access)
            if self.dirty and isinstance(access, ir.Store):
                out.append(ir.Store(self.dirty, ZERO, ir.TRUE))
        before += self._copies(own, back=False)
        before += [ir.Store(self.dirty, ZERO, ir.FALSE)] if self.dirty else []
        if self.is_written:
            inside = list(ir.walk(loop.body))
            labels = {each.label for each in inside if isinstance(each, ir.Block)}
            for each in inside:
                if isinstance(each, ir.Exit) and each.label not in labels:
                    changes[each] = [*self._copies(own, back=True), each]
            after += self._copies(own, back=True) if isinstance(loop, ir.For) else []
        ir.splice(loop.body, changes)

    def _copies(self, own: ir.Local, back: bool) -> Code:
        """The loop may never come to an element, or only to a check that its index fails."""
        out = Code()
        for offset in range(self.size):
            index, place = self.start.plus(AffineIndex({}, offset)).computed(out), i32(offset)
            copy = Code()
            if back:
                copy.append(ir.Store(self.array, index, load(copy, own, place)))
            else:
                out.append(ir.Store(own, place, ir.Const(own.type, 0)))
                copy.append(ir.Store(own, place, load(copy, self.array, index)))
            below = append(out, "lt", index, i32(self.array.size or 0))
            out.append(ir.If(append(out, "and", append(out, "le", ZERO, index), below), copy))
        if back and self.dirty:
            return [ir.Load(dirty := ir.Value(ir.BOOL), self.dirty), ir.If(dirty, out)]
        return out


class _Survey:
    """The accesses of one loop, with their indices in terms that are visible ahead of it."""

    def __init__(self, loop: AnyLoop, invariants: Invariants, indices: Indices) -> None:
        self._loop, self._invariants, self._indices = loop, invariants, indices
        # Outer ones come first.
        self._counters = {each.index: each for each in ir.walk([loop]) if isinstance(each, ir.For)}

    def windows(self) -> list[_ElementWindow]:
        accesses: dict[ir.Local, list[ir.Access]] = defaultdict(list)
        for access in ir.accesses(self._loop.body):
            array = access.memory
            if (
                isinstance(array, ir.Local)
                and (array.size or 0) > SMALL_ARRAY * array.type.floating
            ):
                accesses[array].append(access)
        found = [
            window
            for array, some in accesses.items()
            if len(some) <= MAX_ACCESSES and array.born < self._loop.born
            for window in self._windows_of(array, some)
        ]
        if not any(window.is_written for window in found):
            # The loops of an array operation must stay a plain nest, which later passes look for.
            stores = (each for each in ir.written(self._loop.body) if getattr(each, "size", 1))
            found = [] if any(stores) else [window for window in found if window.size == 1]
        chosen, room = [], MAX_PROMOTED
        for window in sorted(found, key=lambda each: not each.is_written):
            if (room := room - window.size) >= 0:
                chosen.append(window)
        return chosen

    def _form(self, operand: Operand) -> AffineIndex:
        terms, constant = self._indices.linear(operand)
        form = AffineIndex({}, constant)
        for term, factor in terms.items():
            same = self._invariants.hoisted(term) if self._invariants.has(term) else term
            form = form.plus(self._indices.linear(same).times(factor))
        return form

    def _windows_of(self, array: ir.Local, accesses: list[ir.Access]) -> list[_ElementWindow]:
        forms = {access: self._form(access.index) for access in accesses}
        spans: dict[frozenset[tuple[ir.Value, int]], list[tuple[int, int, ir.Access]]] = {}
        for access, (terms, constant) in forms.items():
            fixed = {term: k for term, k in terms.items() if self._invariants.has(term)}
            moving = AffineIndex(
                {term: k for term, k in terms.items() if term not in fixed}, constant
            )
            inner = not isinstance(self._loop, ir.For) or self._loop.index not in terms
            if (
                inner
                and (span := self._indices.span(moving))
                and span[1] - span[0] < MAX_NEIGHBOURS
            ):
                spans.setdefault(frozenset(fixed.items()), []).append((*span, access))
        windows: list[_ElementWindow] = []
        for some in spans.values():
            fixed = {k: v for k, v in forms[some[0][2]].terms.items() if self._invariants.has(k)}
            end = -math.inf
            for low, high, access in sorted(some, key=lambda each: each[0]):
                if low > end:
                    windows.append(_ElementWindow(array, AffineIndex(fixed, low), 0, {}))
                window, end = windows[-1], max(end, high)
                window.size = int(end) - window.start.constant + 1
                window.offsets[access] = difference(forms[access], window.start)
        for window in windows:
            span = self._indices.span(window.start)
            tame = span and max(map(abs, span)) < ir.INT_MAX
            others = (difference(forms[x], window.start) for x in forms if x not in window.offsets)
            if not tame and any(other.terms for other in others):
                window.dirty = ir.Local(ir.BOOL, None, "dirty")
        return [each for each in windows if self._pays(each) and self._is_alone(each, forms)]

    def _pays(self, window: _ElementWindow) -> bool:
        """To copy the whole of a small array would gain nothing."""
        return window.size == 1 or (
            window.size <= MAX_NEIGHBOURS and (window.array.size or 0) > SMALL_ARRAY
        )

    def _is_alone(self, window: _ElementWindow, forms: dict[ir.Access, AffineIndex]) -> bool:
        """Whether no other access can reach it, leaving out loads if it is only read itself."""
        written = window.is_written
        return all(
            self._misses(difference(form, window.start), window.size)
            for access, form in forms.items()
            if access not in window.offsets and (written or isinstance(access, ir.Store))
        )

    def _misses(self, offset: AffineIndex, size: int) -> bool:
        """Whether an offset is never from 0 to `size` - 1."""
        stride = math.gcd(*offset.terms.values())
        if stride and offset.constant % stride >= size:
            return True
        return self._most(offset) < 0 or -self._most(offset.times(-1)) >= size

    def _most(self, form: AffineIndex) -> float:
        """Each counter gives way to its first or its last value, which may be in outer ones."""
        for index, loop in reversed(self._counters.items()):
            if factor := form.terms.get(index):
                last = self._form(self._limit(loop.count)).plus(AffineIndex({}, -1))
                extreme = last if factor > 0 else AffineIndex({})
                form = form.plus(difference(extreme, AffineIndex({index: 1})).times(factor))
        never_positive = all(
            k < 0 and term in self._indices.loops for term, k in form.terms.items()
        )
        return form.constant if never_positive else math.inf

    def _limit(self, count: Operand) -> Operand:
        """A loop that makes any pass has a positive count."""
        match self._indices.definitions.get(count):
            case ir.Let(_, "max", (limit, ir.ZERO)):
                return limit
        return count
