"""Counts into an array, as a histogram does, by atomic additions in each workgroup's memory.

Integers add up alike in any order, so the result does not depend on the lanes' timing.
"""

from __future__ import annotations

from collections.abc import Callable

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.reductions import Web
from wgfuse.compiler.passes.teams.accesses import Router
from wgfuse.compiler.passes.teams.collectives import Collectives
from wgfuse.compiler.passes.teams.folds import Code, Fold


class Counters:
    def __init__(self, web: Web, body: Code, team: Collectives, router: Router) -> None:
        """It changes the loop's `body` to count here."""
        self._web, self._team, self._router = web, team, router
        self._size = size = web.root.size or 0
        self._counts = ir.Shared(I32, size, web.root.name, in_workgroup=True, atomic=True)
        new: dict[ir.Statement, Code] = {statement: [] for statement in web.statements}
        for store, term in (web.increments() or {}).items():
            new[store] = [ir.Store(self._counts, store.index, term)]
        ir.splice(body, new)

    def start(self, out: Code) -> None:
        def clear(code: Code, element: Operand) -> None:
            ir.assign(code, self._counts, element, ZERO)

        self._each_element(out, self._team.member, self._team.size.workgroup, clear)

    def finish(self, out: Code) -> None:
        team, counts, groups = self._team, self._counts, self._team.size.groups
        gathered = ir.Shared(I32, self._size * groups, "partial")

        def hand_in(code: Code, element: Operand) -> None:
            place = append(code, "add", append(code, "mul", team.group, i32(self._size)), element)
            code.append(ir.Store(gathered, place, load(code, counts, element)))

        def add_up(code: Code, element: Operand) -> None:
            self._add(code, element, load(code, counts, element))

        def add_up_groups(code: Code, element: Operand) -> None:
            total, loop = ir.Local(I32), ir.For(Value(I32, hint="group"), i32(groups), [])
            code += [ir.Store(total, ZERO, ZERO), loop]
            body, first = loop.body, append(loop.body, "mul", loop.index, i32(self._size))
            count = load(body, gathered, append(body, "add", first, element))
            body.append(ir.Store(total, ZERO, append(body, "add", load(body, total), count)))
            self._add(code, element, load(code, total))

        if groups > 1:
            self._each_element(out, team.member, team.size.workgroup, hand_in)
        self._each_element(out, team.lane, team.size.lanes, add_up_groups if groups > 1 else add_up)

    def _add(self, out: Code, element: Operand, count: Operand) -> None:
        read = ir.Load(Value(I32), self._web.root, element)
        self._router.to_shared(out, read, None)
        out.append(read)
        (total,) = Fold(self._web).combine(out, [read.result], [count])
        self._router.to_shared(out, write := ir.Store(self._web.root, element, total), None)
        out.append(write)

    def _each_element(
        self, out: Code, lane: Operand, lanes: int, do: Callable[[Code, Operand], None]
    ) -> None:
        loop = ir.For(Value(I32, hint="turn"), i32(-(-self._size // lanes)), [])
        element = append(loop.body, "add", append(loop.body, "mul", loop.index, i32(lanes)), lane)
        loop.body.append(mask := ir.If(append(loop.body, "lt", element, i32(self._size)), []))
        do(mask.then, element)
        self._team.only(out, ir.TRUE, [loop])
