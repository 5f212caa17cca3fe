"""Has one workgroup, or several, run each row together.

All lanes run the sequential code on the same numbers, so they take the same branches. They part
only to make the passes of a parallel nest, or while the first lane runs a long stretch alone.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import access_counts, copied, unrolled
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.parallel_loops import recipe_for
from wgfuse.compiler.passes.teams.barriers import FIRST_LANE, Touch, add_barriers
from wgfuse.compiler.passes.teams.collectives import Collectives
from wgfuse.compiler.passes.teams.folds import Code, Fold
from wgfuse.compiler.passes.teams.partials import Partial, batches
from wgfuse.compiler.passes.teams.plans import WorkgroupPlan
from wgfuse.compiler.passes.teams.regions import Layout, Nest, can_jam

SHORT_TURNS = 200  # A lane's passes are written out if they make no more statements than this.


def form_workgroups(kernel: ir.Kernel, plan: WorkgroupPlan, subgroup: int) -> ir.Kernel:
    team, thread, lane, body = plan.team, Value(I32, "thread"), Value(I32, "lane"), Code()
    kernel.thread.name, subgroup = "row", min(subgroup, team.workgroup)
    body.append(ir.Let(kernel.thread, "udiv", (thread, i32(team.lanes))))
    body.append(ir.Let(lane, "and", (thread, i32(team.lanes - 1))))
    collectives = Collectives(team, subgroup, lane, body)
    dealer = _Dealer(kernel, plan, collectives)
    body += [ir.Store(half, ZERO, ZERO) for half in dealer.halves.values()]
    body += dealer.block(kernel.body)
    add_barriers(body, dealer.touches, collectives.apart, across=team.groups > 1)
    # With locals of their own, the passes' inner loops can fuse, and so share their loads.
    counts = access_counts(body)
    ir.splice(body, {loop: unrolled(loop, counts) for loop in dealer.jammed})
    return dataclasses.replace(
        kernel,
        thread=thread,
        body=body,
        lanes=team.lanes,
        workgroup=team.workgroup,
        subgroup=subgroup,
    )


class _Dealer:
    def __init__(self, kernel: ir.Kernel, plan: WorkgroupPlan, collectives: Collectives) -> None:
        self.touches: dict[ir.Access, Touch] = {}
        self.jammed: list[ir.For] = []
        # For each double buffer, where its present half starts.
        self.halves = {it.memory: Local(I32, None, "half") for it in plan.homes.flips}
        self._plan, self._team = plan, collectives
        self._nests = {nest.loops[0]: nest for nest in plan.layouts}
        self._alone = set(plan.alone)
        self._loads = Counter(it.memory for it in ir.walk(kernel.body) if isinstance(it, ir.Load))
        self._dealt = {
            array: Local(array.type, elements, array.name)
            for array, elements in plan.homes.dealt.items()
            if isinstance(array, Local)
        }

    def block(self, block: Code) -> Code:
        out: Code = []
        for statement in block:
            if isinstance(statement, ir.For) and (nest := self._nests.get(statement)):
                self._divide(out, nest, self._plan.layouts[nest])
            elif statement in self._alone:
                self._run_alone(out, statement)
            elif isinstance(statement, ir.Access):
                self._access(out, statement)
            else:
                for inner in ir.blocks(statement):
                    inner[:] = self.block(inner)
                out.append(statement)
        return out

    def _move(
        self, out: Code, access: ir.Access, owner: object, index: Operand | None = None
    ) -> None:
        """Sends an access to its array's home, perhaps with a cheaper form of its index."""
        homes, half = self._plan.homes, self.halves.get(access.memory)
        access.memory = homes.shared.get(access.memory, access.memory)
        if not isinstance(access.memory, Local):
            flips = access in homes.flips
            footprint = None if flips else self._plan.analysis.dependences.footprint(access)
            self.touches[access] = Touch(owner, footprint, flips)
        access.index = index or access.index
        if half:
            start = (
                self._spare(out, access.memory, half) if access in homes.flips else load(out, half)
            )
            access.index = append(out, "add", start, access.index)

    def _spare(self, out: Code, array: Any, half: Local) -> Operand:
        return append(out, "sub", i32(array.size // 2), load(out, half))

    def _access(self, out: Code, access: ir.Access) -> None:
        """In sequential code. All lanes load, and one stores for all."""
        self._move(out, access, FIRST_LANE if isinstance(access, ir.Store) else None)
        if isinstance(access, ir.Store) and not isinstance(access.memory, Local):
            self._team.first_lane(out, [access])
        else:
            out.append(access)

    def _run_alone(self, out: Code, statement: ir.Statement) -> None:
        """The first lane then hands the others the variables that it has set."""
        inside = ir.accesses([statement])
        loads = Counter(each.memory for each in inside if isinstance(each, ir.Load))
        stored = dict.fromkeys(each.memory for each in inside if isinstance(each, ir.Store))
        new: dict[Any, Code] = {access: [] for access in inside}
        for access, before in new.items():
            self._move(before, access, FIRST_LANE)
        code, after, near = [statement], Code(), self._plan.team.groups == 1
        ir.rewrite(code, lambda it: [*new[it], it] if it in new else [it])
        for it in stored:
            if isinstance(it, Local) and it.size is None and self._loads[it] > loads[it]:
                cell = ir.Shared(it.type, 1, it.name, in_workgroup=near, lasting=False)
                code.append(ir.Store(cell, ZERO, load(code, it)))
                after.append(ir.Store(it, ZERO, load(after, cell)))
        self._team.first_lane(out, code)
        out += after

    def _divide(self, out: Code, nest: Nest, layout: Layout) -> None:
        slot, body = Value(I32, hint="slot"), nest.loops[0].body
        reductions = [Partial(Fold(web), body, slot) for web in nest.parallel.reductions]
        scans = [Partial(Fold(web), body, slot) for web in nest.parallel.scans]
        flipped = [store.memory for store, at in self._plan.homes.flips.items() if at is nest]
        turns = self._turns(out, nest, layout, slot, flipped)
        for at, scan in enumerate(scans):
            scan.start(out, self._access)
            self._run(out, _only_for(turns, scan.variables[0]))
            scan.settle(out, self._team, turns)
            for earlier in scans[: at + 1]:
                earlier.restart(out)
        for reduction in reductions:
            reduction.start(out, self._access)
        self._run(out, turns)
        for array in flipped:
            half = self.halves[array]
            out.append(ir.Store(half, ZERO, self._spare(out, self._plan.homes.shared[array], half)))
        for scan in scans:
            scan.finish_scan(out)
        for batch in batches(reductions):
            Partial.reduce(out, batch, self._team, self._access)

    def _run(self, out: Code, turns: Code) -> None:
        out += turns
        self._team.apart.update(turns)
        if any(isinstance(each, ir.Check) for each in ir.walk(turns)):
            out.append(ir.Tick())

    def _turns(
        self, out: Code, nest: Nest, layout: Layout, slot: Value, flipped: list[ir.Memory]
    ) -> Code:
        """The loop in which a lane makes its passes."""
        lanes, outer = i32(self._plan.team.lanes), nest.loops[0]
        slots: Operand = i32(layout.slots or 0)
        if layout.slots is None:
            slots = append(
                out, "mul", append(out, "max", outer.count, ZERO), i32(layout.strides[0])
            )
        chunk = i32(layout.chunk) if layout.chunk else None
        size = chunk or append(out, "or", _rounded_up(out, slots, lanes), i32(1))
        covered = [i32(self._plan.homes.shared[array].size // 2) for array in flipped]
        most = functools.reduce(lambda a, b: append(out, "max", a, b), covered, slots)
        count = _rounded_up(out, most, append(out, "mul", size, lanes)) if chunk else i32(1)
        step = ir.For(Value(I32, hint="step"), size, [])
        turn = ir.For(Value(I32, hint="turn"), count, [], location=outer.location)

        code = turn.body
        first = append(code, "add", append(code, "mul", turn.index, lanes), self._team.lane)
        first = append(code, "mul", first, size)
        code.append(step)
        step.body.append(ir.Let(slot, "add", (first, step.index)))
        own = append(step.body, "add", append(step.body, "mul", turn.index, size), step.index)
        in_registers = self._one_pass(step.body, nest, layout, slot, slots, own)

        statements, mask = list(ir.walk(step.body)), step.body[-1]
        for array in flipped:
            self._keep(ir.blocks(mask)[1], array, slot, layout)
        if len({site for it in statements if isinstance(it, ir.Check) for site in it.sites}) > 1:
            turn.body.append(ir.Tick())
        passes = (layout.turns(lanes.value) or SHORT_TURNS) * (layout.chunk or SHORT_TURNS)
        turn.unroll = in_registers or passes * len(statements) <= SHORT_TURNS
        step.unroll = turn.unroll or not nest.parallel.scans
        if can_jam(nest, layout, lanes.value):
            turn.born = outer.born
            self.jammed.append(turn)
        return [turn]

    def _keep(self, out: Code, array: ir.Memory, slot: Value, layout: Layout) -> None:
        """Copies to a double buffer's spare half an element that no pass stores."""
        shared, half, code = self._plan.homes.shared[array], self.halves[array], Code()
        old, new = (
            append(code, "add", it, slot)
            for it in (load(code, half), self._spare(code, shared, half))
        )
        code += [
            read := ir.Load(Value(shared.type), shared, old),
            write := ir.Store(shared, new, read.result),
        ]
        self.touches |= {
            read: Touch((layout.chunk, 1, 0)),
            write: Touch((layout.chunk, 1, 0), flips=True),
        }
        out.append(ir.If(append(out, "lt", slot, i32(shared.size // 2)), code))

    def _one_pass(
        self, out: Code, nest: Nest, layout: Layout, slot: Value, slots: Operand, own: Operand
    ) -> bool:
        """`own` counts the lane's passes. Returns whether any array is in the lanes' registers."""
        place = append(out, "sub", slot, i32(layout.offset))
        tests = [append(out, "le", i32(layout.offset), slot), append(out, "lt", slot, slots)]
        rest, body = append(out, "max", place, ZERO), nest.loops[0].body
        # If a turn is a whole number of rows, a lane stays in one column, as the code then shows.
        rows, odd = divmod(self._plan.team.lanes, layout.strides[0])
        steady = not odd and not layout.offset and layout.chunk == 1
        first = append(out, "mul", own, i32(rows)) if steady else ZERO
        rest = self._team.lane if steady else rest
        for loop, stride in zip(nest.loops, layout.strides, strict=True):
            out.append(ir.Let(loop.index, "add", (append(out, "udiv", rest, i32(stride)), first)))
            rest, first = append(out, "umod", rest, i32(stride)), ZERO
            if loop is not nest.loops[0]:
                tests.append(append(out, "lt", loop.index, loop.count))
        ir.splice(body, {loop: loop.body for loop in nest.loops[1:]})

        homes, counters = self._plan.homes, [loop.index for loop in nest.loops]
        new: dict[ir.Statement, Code] = {}
        in_registers = False
        for access in ir.accesses(body):
            if isinstance(access.memory, Local) and not access.memory.size:
                continue
            owned, code = homes.owners.get(access), Code()
            if owned and access.memory in self._dealt:
                start = append(code, "mul", own, i32(owned.size))
                access.memory, in_registers = self._dealt[access.memory], True
                access.index = append(code, "add", start, owned.within.computed(code))
            else:
                index, direct = self._plan.analysis.indices.linear(access.index), None
                factors = [index.terms.get(each, 0) for each in counters]
                if len(counters) > 1 and factors == [factors[-1] * it for it in layout.strides]:
                    start = append(code, "mul", place, i32(factors[-1]))
                    direct = append(code, "add", start, index.without(counters).computed(code))
                self._move(code, access, owned and owned.key, direct)
            new[access] = [*code, access]
        ir.splice(body, new)
        while len(tests) > 1:
            tests.append(append(out, "and", tests.pop(), tests.pop()))
        out.append(ir.If(tests[0], body))
        return in_registers


def _rounded_up(out: Code, count: Operand, size: Operand) -> Operand:
    return append(out, "udiv", append(out, "add", count, append(out, "sub", size, i32(1))), size)


def _only_for(code: Code, variable: Local) -> Code:
    """A copy that updates a variable, and does nothing else."""
    new: dict[Any, Any] = {}
    code = copied(code, new)
    needed = recipe_for(code, variable)
    return ir.rewrite(code, lambda statement: [statement] if statement in needed else [])
