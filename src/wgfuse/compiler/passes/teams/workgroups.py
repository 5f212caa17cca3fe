"""Has one workgroup, or several, run each row together.

All lanes run the sequential code on the same numbers, so they take the same branches. They part
only to make the passes of a parallel nest, or while the first lane runs a long stretch alone.
"""

from __future__ import annotations

import dataclasses
from collections import Counter

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.copying import access_counts
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.teams.accesses import Router
from wgfuse.compiler.passes.teams.barriers import FIRST_LANE, add_barriers
from wgfuse.compiler.passes.teams.collectives import Collectives
from wgfuse.compiler.passes.teams.counters import Counters
from wgfuse.compiler.passes.teams.folds import Code, Fold
from wgfuse.compiler.passes.teams.jamming import Jam, RegisterTile
from wgfuse.compiler.passes.teams.partials import Partial, reduce_partials
from wgfuse.compiler.passes.teams.plans import WorkgroupPlan
from wgfuse.compiler.passes.teams.regions import (
    SHORT_VECTOR,
    Division,
    Layout,
    Nest,
    code_size,
    sites,
)
from wgfuse.compiler.passes.teams.sweeps import first_sweep
from wgfuse.compiler.passes.teams.turns import Turns

SHORT_TURNS = 200  # A lane's passes are written out if they make no more code than this.


def form_workgroups(kernel: ir.Kernel, plan: WorkgroupPlan, subgroup: int) -> ir.Kernel:
    team, thread, lane, body = plan.team, Value(I32, "thread"), Value(I32, "lane"), Code()
    kernel.thread.name, subgroup = "row", min(subgroup, team.workgroup)
    body.append(ir.Let(kernel.thread, "udiv", (thread, i32(team.lanes))))
    body.append(ir.Let(lane, "and", (thread, i32(team.lanes - 1))))
    work = _Work(
        plan,
        Router(plan.homes, plan.analysis, body),
        Counter(each.memory for each in ir.walk(kernel.body) if isinstance(each, ir.Load)),
        _sole_stores(kernel.body),
    )
    collectives = Collectives(team, subgroup, lane, body)
    body += _WorkgroupDealer(work, plan.division, collectives).block(kernel.body)
    add_barriers(body, work.router.touches, collectives.apart, across=team.groups > 1)
    counts = access_counts(body)
    for jam, turns, tile in work.jammed:
        jam.jam(turns, tile)
    ir.splice(body, {turns.loop: turns.peeled(counts) for turns in work.peeled})
    for turns in work.unswitched:
        turns.unswitch()
    for loop in ir.walk(body):
        if isinstance(loop, ir.For) and _reads_short_vector(loop):
            loop.unroll = True
    sizes = {"lanes": team.lanes, "workgroup": team.workgroup, "subgroup": subgroup}
    return dataclasses.replace(kernel, thread=thread, body=body, **sizes)  # type: ignore[arg-type]


def _sole_stores(body: Code) -> set[ir.Store]:
    stores = [each for each in ir.walk(body) if isinstance(each, ir.Store)]
    counts = Counter(store.memory for store in stores)
    return {store for store in stores if counts[store.memory] == 1}


def _reads_short_vector(loop: ir.For) -> bool:
    """One that lanes share. Once it is written out, its loads can be shared, or lifted."""
    count = loop.count.value if isinstance(loop.count, ir.Const) else SHORT_TURNS
    if count > SHORT_VECTOR or any(map(ir.blocks, loop.body)):
        return False
    loaded = (each.memory for each in loop.body if isinstance(each, ir.Load))
    shared = any(isinstance(memory, ir.Shared) for memory in loaded)
    return shared and count * code_size(loop.body) <= SHORT_TURNS


@dataclasses.dataclass
class _Work:
    """What the dealers of one kernel have in common."""

    plan: WorkgroupPlan
    router: Router
    loads: Counter[ir.Memory]
    sole: set[ir.Store]  # Each is the only store to its array.
    jammed: list[tuple[Jam, Turns, RegisterTile]] = dataclasses.field(default_factory=list)
    peeled: list[Turns] = dataclasses.field(default_factory=list)
    unswitched: list[Turns] = dataclasses.field(default_factory=list)


class _WorkgroupDealer:
    """For the whole team, or for one workgroup while it makes a pass by itself."""

    def __init__(self, work: _Work, division: Division, collectives: Collectives) -> None:
        self._work, self._division, self._team = work, division, collectives
        self._router, self._homes = work.router, work.plan.homes
        self._nests = {nest.loops[0]: nest for nest in division.layouts}
        self._alone = set(division.alone)

    def block(self, block: Code) -> Code:
        out: Code = []
        for statement in block:
            if isinstance(statement, ir.For) and (nest := self._nests.get(statement)):
                divide = self._among_workgroups if nest in self._division.inner else self._divide
                divide(out, nest, self._division.layouts[nest])
            elif statement in self._alone:
                self._run_alone(out, statement)
            elif isinstance(statement, ir.Access):
                self._access(out, statement)
            else:
                for inner in ir.blocks(statement):
                    inner[:] = self.block(inner)
                out.append(statement)
        return out

    def _access(self, out: Code, access: ir.Access) -> None:
        """In sequential code. All lanes load, and one stores for all."""
        stores = isinstance(access, ir.Store)
        self._router.to_shared(out, access, FIRST_LANE if stores else None)
        if stores and not isinstance(access.memory, Local):
            self._team.first_lane(out, [access])
        else:
            out.append(access)

    def _run_alone(self, out: Code, statement: ir.Statement) -> None:
        """The first lane then hands the others the variables that it has set."""
        inside = ir.accesses([statement])
        loads = Counter(each.memory for each in inside if isinstance(each, ir.Load))
        stored = dict.fromkeys(each.memory for each in inside if isinstance(each, ir.Store))
        new: dict[ir.Statement, Code] = {}
        for access in inside:
            self._router.to_shared(before := Code(), access, FIRST_LANE)
            new[access] = [*before, access]
        code, after, near = [statement], Code(), self._team.size.groups == 1
        ir.splice(code, new)
        for it in stored:
            if isinstance(it, Local) and it.size is None and self._work.loads[it] > loads[it]:
                cell = ir.Shared(it.type, 1, it.name, in_workgroup=near, lasting=False)
                code.append(ir.Store(cell, ZERO, load(code, it)))
                after.append(ir.Store(it, ZERO, load(after, cell)))
        self._team.first_lane(out, code)
        out += after

    def _divide(self, out: Code, nest: Nest, layout: Layout) -> None:
        team, parallel = self._team, nest.parallel
        flipped = [store.memory for store, at in self._homes.flips.items() if at is nest]
        cover = max(map(self._router.half_size, flipped), default=0)
        jam = self._work.plan.jam(nest)
        turns = Turns(out, nest, layout, team.lane, team.size.lanes, cover)
        body, code = turns.mask.then, Code([turns.loop])
        counted = [web for web in parallel.reductions if web in self._homes.counted]
        counters = [Counters(web, body, team, self._router) for web in counted]
        others = (web for web in parallel.reductions if web not in counted)
        reductions = [Partial(Fold(web), body, turns.slot) for web in others]
        scans = [Partial(Fold(web), body, turns.slot) for web in parallel.scans]
        in_registers = self._route(turns, nest)
        unmasked = nest in self._division.stencils and self._unmask(turns, flipped, layout.own)
        for array in () if unmasked else flipped:
            self._router.keep(turns.mask.otherwise, array, turns.slot, layout.own)

        if len(sites(body)) > 1:
            turns.loop.body.append(ir.Tick())
        passes = (layout.turns(team.size.lanes) or SHORT_TURNS) * (layout.chunk or SHORT_TURNS)
        if in_registers or unmasked or passes * code_size(body) <= SHORT_TURNS:
            turns.loop.unroll = turns.steps.unroll = True
        if (tile := jam.tile(layout, team.size.lanes, cover)).copies > 1:
            self._work.jammed.append((jam, turns, tile))
        elif not (scans or flipped) and turns.can_peel():
            self._work.peeled.append(turns)
        elif nest.draws and not (scans or unmasked) and turns.can_unswitch():
            self._work.unswitched.append(turns)

        for reduction in reductions:
            reduction.start(out, self._access)
        for each in counters:
            each.start(out)
        within = out
        if turns.rounds:
            out.append(turns.rounds)
            within, turns.rounds.unroll = turns.rounds.body, in_registers
        for at, scan in enumerate(scans):
            scan.start(within, self._access)
            self._run(within, first_sweep(turns, scan, layout.chunk))
            scan.settle(within, team, code, layout.chunk)
            for earlier in scans[: at + 1]:
                earlier.restart(within)
        self._run(within, code)
        for scan in scans:
            scan.finish_scan(within)
        for array in flipped:
            self._router.flip(out, array)
        for each in counters:
            each.finish(out)
        reduce_partials(out, reductions, team, self._access, self._router)

    def _route(self, turns: Turns, nest: Nest) -> bool:
        """Returns whether any of a pass's arrays is in the lanes' registers."""
        new: dict[ir.Statement, Code] = {}
        in_registers = False
        for access in ir.accesses(turns.mask.then):
            if isinstance(access.memory, Local) and not access.memory.size:
                continue
            code = new[access] = []
            if self._router.to_registers(code, access, turns.own_pass):
                in_registers = True
            else:
                owned, indices = self._homes.owners.get(access), self._work.plan.analysis.indices
                direct = turns.without_division(code, indices.linear(access.index))
                owner = nest if access.memory in nest.loops[0].owned else owned and owned.key
                self._router.to_shared(code, access, owner, direct)
            code.append(access)
        ir.splice(turns.mask.then, new)
        return in_registers

    def _unmask(self, turns: Turns, flipped: list[ir.Memory], owner: object) -> bool:
        """Has idle slots compute too, so that a strip needs no branches and can share its loads.

        Returns whether it could.
        """
        mask, router, free = turns.mask, self._router, Code()
        doubled = {self._homes.shared[array]: array for array in flipped}
        loaded = {each.memory for each in mask.then if isinstance(each, ir.Load)}
        others = (it for it in ir.written(mask.then) - doubled.keys() if it not in router.registers)
        if any(not ir.is_variable(it) and (isinstance(it, Local) or it in loaded) for it in others):
            return False
        masked: Code = []
        for statement in mask.then:
            match statement:
                case ir.Store(ir.Shared() as shared, _, value) if shared in doubled:
                    old = router.present(free, doubled[shared], turns.slot, owner)
                    value = append(free, "select", mask.condition, value, old)
                    router.replace(free, doubled[shared], turns.slot, owner, value)
                case ir.Store(Local() as local) if local.size and statement in self._work.sole:
                    free.append(statement)  # No pass needs what an idle slot had there.
                case ir.Store(Local() as local, index, value):
                    value = append(free, "select", mask.condition, value, load(free, local, index))
                    free.append(ir.Store(local, index, value))
                case ir.Store():
                    masked.append(statement)
                case ir.Check(failed):
                    statement.failed = append(free, "and", failed, mask.condition)
                    free.append(statement)
                case _:
                    free.append(statement)
                    if isinstance(statement, ir.Load) and (touch := router.touches.get(statement)):
                        router.touches[statement] = touch._replace(footprint=None)
        mask.then[:] = masked
        turns.steps.body[-1:-1] = free
        return True

    def _among_workgroups(self, out: Code, nest: Nest, layout: Layout) -> None:
        """Each workgroup makes whole passes, and divides the loops inside them among its lanes."""
        team, touches = self._team, self._router.touches
        turns = Turns(out, nest, layout, team.group, team.size.groups)
        body = turns.mask.then
        body[:] = _WorkgroupDealer(
            self._work, self._division.inner[nest], team.one_workgroup()
        ).block(body)
        add_barriers([turns.loop], touches, team.apart, across=False)
        for access in ir.accesses(body):  # From outside, nobody knows whose lane that is.
            if access in touches:
                touches[access] = touches[access]._replace(owner=None)
        reductions = [Partial(Fold(web), body, turns.slot) for web in nest.parallel.reductions]
        for reduction in reductions:
            reduction.start(out, self._access)
        self._run(out, [turns.loop])
        if sites(body):  # The workgroups' clocks differ now, and start afresh after this.
            out.append(ir.Barrier((), across=True))
        reduce_partials(out, reductions, team, self._access, self._router, uniform=True)

    def _run(self, out: Code, turns: Code) -> None:
        out += turns
        self._team.apart.update(turns)
        if sites(turns):
            out.append(ir.Tick())
