"""Lets a GPU thread pause in a long loop when its fuel runs out, and go on in a later dispatch.

The places where it can pause are numbered from 1, in the order of the text. WGSL has no goto, so
a thread gets back to its place by skipping all that comes before it, for as long as `resume`
holds that number. An innermost long loop has its fuel folded into its bound, so that a pass costs
what it did:

    if resume == 0 { what comes before the loop }
    if resume != 0 { restore `start` and all that is live; resume = 0 }
    for i in range(start, start + min(count - start, allowed)) { ... }
    if it made all the passes allowed { save all that is live; return }

What depends only on the inputs, such as a policy's weights, is computed again and never saved.

A team pauses as one. Between two barriers or shuffles its lanes may drift apart, so there each only
notes its place and leaves that stretch, and they then vote. A barrier across workgroups is a pause
too.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import I32, ZERO, Local, Operand, Statement, Value, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.indices import Indices
from wgfuse.compiler.passes.analysis.liveness import Live, pieces_of
from wgfuse.compiler.passes.analysis.long_loops import (
    AnyLoop,
    LongLoop,
    LoopCosts,
    Position,
    find_long_loops,
    fuel_outside,
    share_done,
)
from wgfuse.compiler.passes.common.exits import lower_exits
from wgfuse.compiler.passes.gpu.placement import place_arrays
from wgfuse.compiler.passes.gpu.refilling import quantum_for
from wgfuse.compiler.passes.gpu.save_areas import SaveArea, WorkgroupBackup
from wgfuse.core.tuning import PORTABLE, Tuning

# A kernel within both of these is left whole. The first is below lavapipe's limit of 65,535.
SHORT_PASSES = 60_000
SHORT_FUEL = 2**18
GRAIN = 512  # The fuel that the short loops of one body may use, with no chance to pause.
TEAM_GRAINS = 16  # A workgroup's pause is a vote, and much more code, so it has fewer chances.
MAX_COPIES = 4  # With more long loops, arrays live in scratch: each would have code to save them.

TEAM_HEAD = (
    3  # Words of scratch: the bookmark, the lane's clock, and part of its workgroup's record.
)
THROUGH = i32(2**16)  # The place of a lane that has come to the end of such a stretch.

Code = list[Statement]


class _Stretch(NamedTuple):
    """Code with no barrier or shuffle, in which each lane of a team stops for itself."""

    label: ir.Label
    stopped_at: Local
    share: Local
    kept: Live  # What it does not change, which is saved when the whole workgroup pauses.


def slice_long_work(kernel: ir.Kernel, tuning: Tuning) -> ir.Kernel:
    costs = LoopCosts(kernel)
    short = costs.total <= SHORT_FUEL and LoopCosts(kernel, statement_fuel=0).total <= SHORT_PASSES
    phased = any(map(ir.ends_dispatch, kernel.body))
    long = {} if short else find_long_loops(kernel, costs, GRAIN * (TEAM_GRAINS if phased else 1))
    # On NVIDIA, a kernel that has workgroup memory too can be many times slower with long ones.
    longest = (PORTABLE if kernel.workgroup else tuning).private_array
    kernel = place_arrays(kernel, longest if len(long) <= MAX_COPIES else 0)
    if not long and not phased:
        return dataclasses.replace(kernel, fuel=round(costs.total) + 1)
    return _Slicer(kernel, long).run(costs)


class _Slicer:
    def __init__(self, kernel: ir.Kernel, long: Mapping[AnyLoop, LongLoop]) -> None:
        self._kernel = kernel
        self._long = long
        self._area = SaveArea()
        self._backup = WorkgroupBackup(kernel)
        self._indices = Indices(kernel)
        self._stretch: _Stretch | None = None
        self._resume = Local(I32, None, "resume")
        self._fuel = Local(I32, None, "fuel")
        self._places = 0
        self._copy_loops = 0
        self._nest: list[Position] = []
        self._written: set[ir.Memory] = set()
        # The values that a thread has again, unsaved, on its way back to its place.
        self._steady: set[Value | Local] = {kernel.thread}
        # Sets have no fixed order, and the same function must always give the same source.
        self._order: dict[object, int] = {}
        for statement in ir.walk(kernel.body):
            for field in "result", "memory":
                self._order.setdefault(getattr(statement, field, None), len(self._order))

    def run(self, costs: LoopCosts) -> ir.Kernel:
        quantum = quantum_for(self._kernel, costs, self._long)
        refill = ir.Refill(quantum, self._fuel) if quantum else None
        outside = fuel_outside(self._kernel.body, costs, self._long)
        body: Code = []
        body.append(ir.Store(self._resume, ZERO, append(body, "place")))
        body.append(ir.Store(self._fuel, ZERO, append(body, "fuel")))
        sliced = self._block(self._kernel.body, set(), set())
        self._backup.restore(body, self._resume)
        body += sliced
        if refill:  # A thread may run any number of rows, so all that a row does must use up fuel.
            self._charge(body, i32(outside + self._copy_loops))
        # One thread's scratch starts with its bookmark, and then the row that it has taken.
        head = TEAM_HEAD if self._kernel.workgroup else 1 + bool(refill)
        scratch = {array: offset + head for array, offset in self._kernel.scratch.items()}
        scratch[self._area.memory] = self._kernel.scratch_words + head
        kernel = dataclasses.replace(
            self._kernel, body=body, scratch=scratch, saved=self._area.memory, refill=refill
        )
        lower_exits(kernel, by_break=False)
        return kernel

    def _sorted(self, things: Iterable[Value | Local]) -> list[Value | Local]:
        return sorted(things, key=self._order.__getitem__)

    def _can_pause(self, statement: Statement) -> bool:
        return any(
            inner in self._long or (isinstance(inner, ir.Barrier) and inner.across)
            for inner in ir.walk([statement])
        )

    def _fresh(self, out: Code) -> Operand:
        """Whether the thread is running, and not on its way back."""
        return append(out, "eq", load(out, self._resume), ZERO)

    def _up_to(self, out: Code, place: int) -> Operand:
        return append(out, "le", load(out, self._resume), i32(place))

    def _block(self, block: Code, after: Live, after_loop: Live) -> Code:
        """Takes a block as stretches that cannot pause, between statements that can."""
        pieces, out = pieces_of(block, self._can_pause, after, after_loop), Code()
        last = max((i for i, piece in enumerate(pieces) if piece.sought), default=-1)
        for i, (pausing, code, before, live) in enumerate(pieces):
            if pausing:
                sliced = self._pausing(code[0], before, live, after_loop)
                out += [ir.If(self._up_to(out, self._places), sliced)] if i < last else sliced
            else:
                self._written |= ir.written(code)
                out += self._skippable(code, before, live) if i < last else code
        return out

    def _skippable(self, stretch: Code, before: Live, after: Live) -> Code:
        """Guards a stretch, and gets the values that it leaves behind past the guard."""
        out = self._steady_part(stretch, after)
        lifted = set(out)
        stretch = [statement for statement in stretch if statement not in lifted]
        skipped: Code = []
        following: Code = []
        renamed: dict[Operand, Operand] = {}
        for thing in self._sorted(after - before - self._steady):
            variable = thing
            if isinstance(variable, Value):
                variable = Local(thing.type, None, thing.name)
            # Tells the driver that it need not keep a register for the variable up to here.
            out.append(ir.Store(variable, ZERO, ir.Const(thing.type, 0)))
            if isinstance(thing, Value):
                renamed[thing] = dataclasses.replace(thing)
                stretch.append(ir.Store(variable, ZERO, thing))
                skipped.append(ir.Store(variable, ZERO, self._area.get(skipped, thing)))
                following.append(ir.Load(thing, variable))
        if stretch:
            ir.substitute(stretch, renamed)
            out.append(ir.If(self._fresh(out), stretch, skipped))
        return out + following

    def _steady_part(self, stretch: Code, after: Live) -> Code:
        """The statements that give steady values which are needed after the stretch."""
        steady: dict[Operand, Statement] = {}
        for statement in stretch:
            if isinstance(statement, ir.Let | ir.Load) and not _reads_changing_memory(statement):
                operands = (each for each in ir.operands(statement) if isinstance(each, Value))
                if all(each in steady or each in self._steady for each in operands):
                    steady[statement.result] = statement
        wanted: list[Operand] = [value for value in steady if value in after]
        while wanted:
            value = wanted.pop()
            if isinstance(value, Value) and value not in self._steady:
                self._steady.add(value)
                wanted += ir.operands(steady[value])
        return [statement for value, statement in steady.items() if value in self._steady]

    def _pausing(self, statement: Statement, live: Live, after: Live, after_loop: Live) -> Code:
        """What is `live` before a loop is live at the top of each of its passes."""
        if isinstance(statement, ir.Barrier):
            out: Code = []
            out.append(ir.If(self._fresh(out), *self._place(live, barrier=statement)))
            return out
        if self._kernel.lanes > 1 and not self._stretch and self._may_drift(statement):
            return self._apart(statement, live, after)
        if isinstance(statement, ir.If):
            return self._branch(statement, after, after_loop)
        assert isinstance(statement, AnyLoop)
        self._written |= ir.written(statement.body)
        if self._long[statement].innermost:
            return self._inner_loop(statement, live)
        return self._outer_loop(statement, live, after)

    def _may_drift(self, statement: Statement) -> bool:
        """Whether lanes that start it together may run out of fuel at different places."""
        if ir.is_collective(statement) or ir.breaks([statement]):
            return False
        if not self._kernel.workgroup:  # Lanes that exchange numbers have kept together.
            inside = list(ir.walk([statement]))
            parting = (it for it in inside if not isinstance(it, ir.For) or ir.breaks(it.body))
            return not any(map(ir.is_shuffle, inside)) and any(map(self._can_pause, parting))
        if not isinstance(statement, ir.For) or ir.breaks(statement.body):
            return True
        return not (self._long[statement].innermost and self._is_shared(statement.count))

    def _is_shared(self, count: Operand) -> bool:
        """Whether it follows from the arguments that all rows share, and so all lanes have it."""
        return not self._indices.moves_with(count)

    def _apart(self, statement: Statement, live: Live, after: Live) -> Code:
        changed: Live = {each for each in ir.written([statement]) if isinstance(each, Local)}
        stopped_at, share = Local(I32, None, "stopped_at"), Local(ir.F32, None, "share")
        stretch = _Stretch(ir.Label(), stopped_at, share, (live | after) - changed)
        resume, fuel, outer = Local(I32, None, "resume"), Local(I32, None, "fuel"), self._resume
        left = self._fuel
        self._resume, self._fuel, self._stretch = resume, fuel, stretch
        code = self._pausing(statement, live, after, set())
        self._resume, self._fuel, self._stretch = outer, left, None

        save, restore = self._saving(after & changed)
        save.append(ir.Store(share, ZERO, share_done(save, self._nest)))
        pause, go_on = self._place(stretch.kept, share=share)
        go_on.append(ir.Store(resume, ZERO, self._area.get(go_on, stopped_at)))
        go_on.append(ir.If(append(go_on, "eq", load(go_on, resume), THROUGH), restore))
        out: Code = [ir.Store(resume, ZERO, ZERO), ir.Store(stopped_at, ZERO, THROUGH)]
        out.append(ir.If(append(out, "not", self._fresh(out)), go_on))
        out.append(ir.Store(fuel, ZERO, load(out, left)))
        running = append(out, "lt", load(out, resume), THROUGH)
        out.append(ir.If(running, [ir.Block(code, stretch.label)]))

        through = append(out, "eq", load(out, stopped_at), THROUGH)
        vote = append(out, "select", through, append(out, "max", load(out, fuel), ZERO), i32(-1))
        out.append(ir.Store(left, ZERO, least := self._least(out, vote)))
        noted: Code = [ir.If(through, save)]
        self._area.save(noted, stopped_at)
        out.append(ir.If(append(out, "lt", least, ZERO), noted + pause))
        return out

    def _least(self, out: Code, vote: Operand) -> Operand:
        """Of all the lanes that pause together."""
        if self._kernel.workgroup:
            return append(out, "uniform", vote)
        for bit in range(self._kernel.lanes.bit_length() - 1):
            vote = append(out, "min", vote, append(out, "swap", i32(1 << bit), vote))
        return vote

    def _branch(self, branch: ir.If, after: Live, after_loop: Live) -> Code:
        out: Code = []
        then = self._block(branch.then, after, after_loop)
        back = self._up_to(out, self._places)
        condition = append(out, "select", self._fresh(out), branch.condition, back)
        return [*out, ir.If(condition, then, self._block(branch.otherwise, after, after_loop))]

    def _saving(self, live: Live) -> tuple[Code, Code]:
        """The code that saves some things, and the code that restores the variables among them."""
        pause: Code = []
        go_on: Code = []
        for thing in self._sorted(live - self._steady):
            if isinstance(thing, Value):
                self._area.save(pause, thing)
            elif thing in self._written and thing not in self._kernel.scratch:
                self._area.save(pause, thing)
                self._area.restore(go_on, thing)
                self._copy_loops += 2 * bool(thing.size)
        return pause, go_on

    def _place(
        self, live: Live, barrier: ir.Barrier | None = None, share: Local | None = None
    ) -> tuple[Code, Code]:
        """A new place, here in the nest: the code that pauses at it, and the code that goes on."""
        self._places += 1
        stretch = self._stretch
        pause, go_on = self._saving(live - stretch.kept if stretch else live)
        for position in self._nest:
            if isinstance(position.index, Value):
                self._area.save(pause, position.index)
        done = load(pause, share) if share else share_done(pause, self._nest)
        if stretch:
            pause.append(ir.Store(stretch.share, ZERO, done))
            pause += [ir.Store(stretch.stopped_at, ZERO, i32(self._places)), ir.Exit(stretch.label)]
        else:
            self._backup.save(pause, self._places, barrier)
            pause.append(ir.Pause(done, self._places, waits=bool(barrier)))
        return pause, [*go_on, ir.Store(self._resume, ZERO, ZERO)]

    def _enter(self, out: Code, index: Operand | Local | None, go_on: Code) -> Operand:
        """Runs `go_on` in a thread that is on its way back, and gives the pass to start from."""
        start = Local(I32, None, "start")
        if isinstance(index, Value):
            out.append(ir.Store(start, ZERO, ZERO))
            go_on.append(ir.Store(start, ZERO, self._area.get(go_on, index)))
        if go_on:
            out.append(ir.If(append(out, "lt", ZERO, load(out, self._resume)), go_on))
        return load(out, start) if isinstance(index, Value) else ZERO

    def _charge(self, out: Code, fuel: Operand) -> None:
        out.append(ir.Store(self._fuel, ZERO, append(out, "sub", load(out, self._fuel), fuel)))

    def _inner_loop(self, loop: AnyLoop, live: Live) -> Code:
        long, out = self._long[loop], Code()
        end = Value(I32)  # The first pass that was not completed.
        self._nest.append(
            Position(long, end if isinstance(loop, ir.For) else loop.counter, loop.count)
        )
        pause, go_on = self._place(live)
        start = self._enter(out, self._nest.pop().index, go_on)

        # Rounded up, so that any fuel at all buys a pass.
        fuel = append(out, "max", load(out, self._fuel), ZERO)
        allowed = append(out, "udiv", append(out, "add", fuel, i32(long.fuel - 1)), i32(long.fuel))
        index, stop = Value(I32, hint="turn"), allowed
        if isinstance(loop, ir.For):
            passes = append(out, "min", append(out, "sub", loop.count, start), allowed)
            index, stop = loop.index, append(out, "add", start, passes)
        reached = Local(I32, None, "reached")
        loop.body.append(ir.Store(reached, ZERO, append(loop.body, "add", index, i32(1))))
        out += [ir.Store(reached, ZERO, start), ir.For(index, stop, loop.body, start)]
        out.append(ir.Load(end, reached))

        made = append(out, "sub", end, start) if isinstance(loop, ir.For) else end
        out.append(ir.If(append(out, "eq", made, allowed), pause))
        # One more, for a pass that a `break` ended.
        self._charge(out, append(out, "mul", append(out, "add", made, i32(1)), i32(long.fuel)))
        return out

    def _outer_loop(self, loop: AnyLoop, live: Live, after: Live) -> Code:
        long, out, go_on, body = self._long[loop], Code(), Code(), Code()
        index = loop.index if isinstance(loop, ir.For) else loop.counter
        if isinstance(index, Value):
            self._steady.add(index)  # Every place inside saves it.
        self._nest.append(Position(long, index, loop.count))
        copy_loops = self._copy_loops
        # It needs no place of its own if each pass comes to that of an innermost loop.
        inner = (self._long.get(each) for each in loop.body if isinstance(each, AnyLoop))
        waits = any(isinstance(each, ir.Barrier) and each.across for each in loop.body)
        if not waits and not any(each and each.innermost for each in inner):
            pause, here = self._place(live)
            go_on.append(ir.If(self._up_to(go_on, self._places), here))
            body.append(ir.If(append(body, "le", load(body, self._fuel), ZERO), pause))
        body += self._block(loop.body, live, after)
        fuel = i32(long.fuel + self._copy_loops - copy_loops)
        self._charge(body, fuel)

        start = self._enter(out, self._nest.pop().index, go_on)
        out.append(
            ir.For(loop.index, loop.count, body, start)
            if isinstance(loop, ir.For)
            else ir.Loop(body)
        )
        self._charge(out, fuel)
        return out


def _reads_changing_memory(statement: ir.Let | ir.Load) -> bool:
    if isinstance(statement, ir.Let):
        return False
    return not isinstance(statement.memory, ir.Buffer) or statement.memory.writable
