"""Makes parallel the loops whose passes only seem to depend on each other.

An index that might be negative might wrap round to another pass's element, as in
`for t in range(window, n): out[t] = ...`. And a pass may read an element before a later one
replaces it, as in `v[j] = p * v[j + 1] + q * v[j]`. Such a loop gets a second version, which runs
if no index wraps, and which first fetches all the elements that would be replaced.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import access_counts, copied, draft_of, own_locals
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, combined
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.analysis.liveness import needed_by
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops, Serial
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts

FEWEST_PASSES = 48
MAX_STATEMENTS = 400
MAX_STRIDE = 64  # So that no index of a pass overflows, given that the passes are not too many.

Code = list[ir.Statement]


def separate_passes(kernel: ir.Kernel) -> ir.Kernel | None:
    """A copy of the kernel. None if it has no such loop. Its loads need safe indexing."""
    if not _candidates(kernel):
        return None
    kernel = draft_of(kernel)
    indices, counts = Indices(kernel), access_counts(kernel.body)
    versions: dict[ir.Statement, Code] = {}
    for loop, size in reversed(_candidates(kernel)):  # The innermost first.
        if versions.keys().isdisjoint(ir.walk(loop.body)):
            code = _Separator(loop, indices, size).run(own_locals(loop, counts))
            versions |= {loop: code} if code else {}
    ir.splice(kernel.body, versions)
    return kernel if versions else None


def _candidates(kernel: ir.Kernel) -> list[tuple[ir.For, int]]:
    """The long loops that an array keeps serial, each with that array's size."""
    analysis = ParallelLoops(kernel)
    trips, found = TripCounts(kernel, analysis.indices), []
    for loop in analysis.indices.loops.values():
        if trips.most(loop) >= FEWEST_PASSES and len(list(ir.walk(loop.body))) <= MAX_STATEMENTS:
            match analysis[loop]:
                case Serial(Local(size=int(size))) if size >= FEWEST_PASSES:
                    found.append((loop, size))
    return found


class _Separator:
    def __init__(self, loop: ir.For, indices: Indices, size: int) -> None:
        self._loop, self._indices, self._size = loop, indices, size
        self._written = ir.written(loop.body)
        self._changing: set[Operand] = set()
        for statement in ir.walk([loop]):
            match statement:
                case ir.For(index):
                    self._changing.add(index)
                case ir.Let(result) | ir.Load(result):
                    unsteady = getattr(statement, "memory", None) in self._written
                    if unsteady or not self._changing.isdisjoint(ir.operands(statement)):
                        self._changing.add(result)
        self._wraps: dict[Value, AffineIndex] = {}  # What is added to an index if it is negative.

    def run(self, own: list[Local]) -> Code | None:
        arrays = {it for it in self._written if isinstance(it, Local) and it.size} - set(own)
        accesses = [each for each in ir.accesses(self._loop.body) if each.memory in arrays]
        places = {access: self._place(access.index) for access in accesses}
        stores = [each for each in accesses if isinstance(each, ir.Store)]
        if not all(self._stride(places[store]) for store in stores):
            return None
        fetched, naturals = {}, list(self._wraps.values())
        for at, load in enumerate(accesses):
            rivals = [each for each in stores if each.memory is load.memory]
            leads = [self._lead(places[load], places[store]) for store in rivals]
            ahead = [each for each in leads if each and (each.terms or each.constant > 0)]
            first = all(accesses.index(store) > at for store in rivals)
            if isinstance(load, ir.Load) and ahead and first and self._is_direct(load):
                if None in leads or any(it and not it.terms and it.constant < 0 for it in leads):
                    return None
                fetched[load] = places[load]
                naturals += [each for each in ahead if each.terms]
        return self._versions(own, fetched, naturals) if fetched or self._wraps else None

    def _place(self, index: Operand) -> AffineIndex:
        """An index, if no part of it that moves only with the loop's counter is negative."""
        place = self._indices.linear(index)
        for term in place.terms.keys() & self._changing:
            match self._indices.definitions.get(term):
                case ir.Let(_, "select", (test, _, ir.ZERO)):
                    match self._indices.definitions.get(test):
                        case ir.Let(_, "lt", (x, ir.ZERO)) if self._stride(inner := self._place(x)):
                            self._wraps[term] = inner
        return place.without(self._wraps)

    def _stride(self, place: AffineIndex) -> int:
        """Zero unless it moves with the loop's counter, and with nothing else."""
        stride = place.terms.get(self._loop.index, 0)
        plain = self._changing.isdisjoint(place.without([self._loop.index]).terms)
        return stride if plain and abs(stride) <= MAX_STRIDE else 0

    def _lead(self, load: AffineIndex, store: AffineIndex) -> AffineIndex | None:
        """How far a load is ahead of a store, in the direction in which both move."""
        if (stride := self._stride(load)) != self._stride(store):
            return None
        return load.plus(store.times(-1)).times(1 if stride > 0 else -1)

    def _is_direct(self, load: ir.Load) -> bool:
        inner = (each for each in ir.walk(self._loop.body) if isinstance(each, ir.For | ir.Loop))
        return not any(load in ir.walk(each.body) for each in inner)

    def _versions(
        self, own: list[Local], fetched: dict[ir.Load, AffineIndex], naturals: list[AffineIndex]
    ) -> Code | None:
        """None if an index always wraps, as the first of `a[j - 1]` does on a ring."""
        loop = self._loop
        terms = {term for each in (*naturals, *fetched.values()) for term in each.terms}
        needed = needed_by(loop.body, lambda it: getattr(it, "result", None) in terms)
        steady = [
            it for it in ir.walk(loop.body) if it in needed and isinstance(it, ir.Let | ir.Load)
        ]
        hoisted: dict[Any, Any] = {}
        out = copied([each for each in steady if each.result not in self._changing], hoisted)

        def at(code: Code, place: AffineIndex, index: Operand) -> Operand:
            rest = {hoisted.get(it, it): n for it, n in place.without([loop.index]).terms.items()}
            moved = append(code, "mul", index, i32(place.terms.get(loop.index, 0)))
            return append(code, "add", moved, AffineIndex(rest, place.constant).computed(code))

        tests, last = (
            [append(out, "le", loop.count, i32(self._size))],
            append(out, "sub", loop.count, i32(1)),
        )
        tests += [
            append(out, "le", ZERO, at(out, it, end)) for it in naturals for end in (ZERO, last)
        ]
        if ir.FALSE in tests:
            return None
        count = append(out, "min", loop.count, i32(self._size))

        new: dict[Any, Any] = {local: dataclasses.replace(local) for local in own}
        (quick,) = copied([loop], new)
        assert isinstance(quick, ir.For)
        quick.count = count
        fetch = ir.For(Value(I32, hint="i"), count, [], location=loop.location)
        loads = {each.result: each for each in ir.walk(quick.body) if isinstance(each, ir.Load)}
        for load, place in fetched.items():
            old = Local(load.result.type, self._size, "old", born=-1)
            read = ir.Load(Value(old.type), load.memory, at(fetch.body, place, fetch.index))
            fetch.body += [read, ir.Store(old, fetch.index, read.result)]
            loads[new[load.result]].memory, loads[new[load.result]].index = old, quick.index
        wraps = {new[each] for each in self._wraps}
        for let in ir.walk(quick.body):
            if isinstance(let, ir.Let) and let.result in wraps:
                let.op, let.args = "add", (ZERO, ZERO)
        rare = dataclasses.replace(loop, rare=True)
        holds = combined(out, "and", tests)
        return [*out, ir.If(holds, [fetch, quick], [rare])]
