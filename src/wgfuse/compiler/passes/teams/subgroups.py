"""Has a team of neighbouring threads, its lanes, run each row together.

All lanes run the whole function on the same numbers, so they take the same branches and meet the
same faults. Only in the loops of the plan do they part: lane `l` of `n` makes passes `l`, `l + n`
and so on, and keeps just those items of the arrays that such loops go through. Any other access to
such an array goes by way of a subgroup shuffle.
"""

from __future__ import annotations

import dataclasses

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Statement, Value
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.teams.subgroup_loops import Divided
from wgfuse.compiler.passes.teams.subgroup_plans import GATHERED, SubgroupPlan

Code = list[Statement]


def form_subgroups(kernel: ir.Kernel, plan: SubgroupPlan) -> ir.Kernel:
    thread, body = Value(I32, "thread"), Code()
    kernel.thread.name = "row"
    body.append(ir.Let(kernel.thread, "udiv", (thread, ir.i32(plan.lanes))))
    lane = Value(I32, "lane")
    body.append(ir.Let(lane, "and", (thread, ir.i32(plan.lanes - 1))))
    body += _SubgroupDealer(plan, lane).block(kernel.body, None)
    return dataclasses.replace(
        kernel, thread=thread, body=body, lanes=plan.lanes, subgroup=plan.lanes
    )


@dataclasses.dataclass(frozen=True)
class _Turn:
    """One pass that all lanes make together, each for an item of its own."""

    loop: ir.For
    parallel: Divided
    number: Value
    real: Operand  # False in a lane that has no item left. It repeats the last, to no effect.


class _SubgroupDealer:
    def __init__(self, plan: SubgroupPlan, lane: Value) -> None:
        self._plan = plan
        self._lane = lane
        self._lanes = ir.i32(plan.lanes)
        self._items = plan.items
        self._shares = {
            array: Local(array.type, -(-(array.size or 0) // (n * plan.lanes)) * n, array.name)
            for array, n in self._items.items()
        }

    def block(self, block: Code, turn: _Turn | None) -> Code:
        out: Code = []
        for statement in block:
            match statement:
                case ir.For() if statement in self._plan.loops:
                    self._split(out, statement)
                case ir.Load() | ir.Store() if turn and statement in turn.parallel.own:
                    self._own_item(out, statement, turn)
                case ir.Load() | ir.Store() if statement.memory in self._items:
                    self._any_item(out, statement)
                case ir.Store(Local() as total, at, value) if turn and total in turn.parallel.sums:
                    self._store_if(out, turn.real, total, at, value)
                case _:
                    for inner in ir.blocks(statement):
                        inner[:] = self.block(inner, turn)
                    out.append(statement)
        return out

    def _split(self, out: Code, loop: ir.For) -> None:
        parallel, body, number = self._plan.loops[loop], Code(), Value(I32, hint="turn")
        sums = [(total, ir.i32(at)) for total in parallel.sums for at in range(total.size or 1)]
        before = [load(out, total, at) for total, at in sums]
        out += [ir.Store(total, at, ir.const(total.type, -0.0)) for total, at in sums]
        last = append(out, "sub", append(out, "max", loop.count, ZERO), ir.i32(1))
        turns = append(out, "add", append(out, "floordiv", last, self._lanes), ir.i32(1))

        item = append(body, "add", append(body, "mul", number, self._lanes), self._lane)
        body.append(ir.Let(loop.index, "min", (item, last)))
        turn = _Turn(loop, parallel, number, append(body, "le", item, last))
        out.append(ir.For(number, turns, body + self.block(loop.body, turn)))
        for (total, at), start in zip(sums, before, strict=True):
            together = self._team_sum(out, load(out, total, at))
            out.append(ir.Store(total, at, append(out, "add", start, together)))

    def _team_sum(self, out: Code, partial: Operand) -> Operand:
        """It ends with all lanes adding the same numbers, so rounding cannot set them apart."""
        width = self._plan.lanes
        while width > GATHERED:
            width //= 2
            partial = append(out, "add", partial, append(out, "swap", ir.i32(width), partial))
        terms = [append(out, "shuffle", ir.i32(lane), partial) for lane in range(width)]
        while len(terms) > 1:
            terms = [
                append(out, "add", *pair) for pair in zip(terms[::2], terms[1::2], strict=True)
            ]
        return terms[0]

    def _own_item(self, out: Code, access: ir.Load | ir.Store, turn: _Turn) -> None:
        array = access.memory
        assert isinstance(array, Local)
        share, size, loop = self._shares[array], ir.i32(self._items[array]), turn.loop
        within = turn.parallel.own[access].computed(out)
        index = append(out, "add", append(out, "mul", turn.number, size), within)
        if isinstance(access, ir.Load):
            out.append(ir.Load(access.result, share, index))
        elif isinstance(loop.count, ir.Const) and loop.count.value * size.value >= array.size:
            out.append(ir.Store(share, index, access.value))  # Spare lanes write to padding.
        else:
            self._store_if(out, turn.real, share, index, access.value)

    def _any_item(self, out: Code, access: ir.Load | ir.Store) -> None:
        """All lanes have the same index."""
        array = access.memory
        assert isinstance(array, Local)
        share, size = self._shares[array], ir.i32(self._items[array])
        item, within = (append(out, op, access.index, size) for op in ("udiv", "umod"))
        owner = append(out, "and", item, ir.i32(self._plan.lanes - 1))
        first = append(out, "mul", append(out, "udiv", item, self._lanes), size)
        index = append(out, "add", first, within)
        if isinstance(access, ir.Load):
            out.append(ir.Let(access.result, "shuffle", (owner, load(out, share, index))))
        else:
            self._store_if(out, append(out, "eq", self._lane, owner), share, index, access.value)

    def _store_if(
        self, out: Code, condition: Operand, memory: Local, index: Operand, value: Operand
    ) -> None:
        """With no branch, so that the lanes stay together."""
        chosen = append(out, "select", condition, value, load(out, memory, index))
        out.append(ir.Store(memory, index, chosen))
