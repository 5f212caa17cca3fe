"""Runs the lanes of a team in step, and its workgroups one after another."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.interpreter.decoding import DecodedKernel
from wgfuse.compiler.ir.interpreter.memory import SharedArray, WordArray, scratch_for
from wgfuse.compiler.ir.interpreter.operations import junk
from wgfuse.compiler.ir.interpreter.thread import (
    MAX_PASSES,
    Exchange,
    Jump,
    LaneFault,
    Running,
    Thread,
    UndefinedBehaviour,
)
from wgfuse.core.program import FaultSite


class _Parted(UndefinedBehaviour):
    """Lanes that must stay together have come to different places."""


def in_step(
    lanes: Sequence[Running],
    subgroup: int,
    stops_at: Callable[[ir.Barrier], bool] = lambda _: False,
) -> Jump | ir.Barrier:
    """Runs each lane up to its next exchange, does that, and so on until they end or must stop."""
    received: list[Any] = [None] * len(lanes)
    while True:
        waiting: list[Exchange] = []
        ended: list[Jump] = []
        for lane, value in zip(lanes, received, strict=True):
            try:
                waiting.append(lane.send(value))
            except StopIteration as stop:
                ended.append(stop.value)
        places = {*ended, *(each.statement for each in waiting)}
        if len(places) > 1:
            raise _Parted(f"The lanes of a team have parted: {places!r:.300}")
        if ended:
            return ended[0]
        match waiting[0].statement:
            case ir.Barrier() as barrier if stops_at(barrier):
                return barrier
            case ir.Barrier():
                received = [None] * len(lanes)
            case ir.Let(_, "uniform"):
                received = [min(each.offer for each in waiting)] * len(lanes)
            case ir.Let(result):
                received = [
                    waiting[at - at % subgroup + source].offer
                    if 0 <= source < subgroup
                    else junk(result.type)
                    for at, (_, _, source) in enumerate(waiting)
                ]


class Workgroup:
    """`stop` says why it last stopped: None if it has ended."""

    def __init__(
        self,
        decoded: DecodedKernel,
        first: int,
        memories: Mapping[ir.Memory, WordArray | SharedArray],
        builtins: Mapping[str, Any],
    ) -> None:
        self._decoded, self._builtins, kernel = decoded, builtins, decoded.kernel
        numbers = range(first, first + kernel.workgroup)
        self._memories = {number: {**memories, **scratch_for(kernel)} for number in numbers}
        self._near = [array for array in kernel.shared if array.in_workgroup]
        self.threads: list[Thread] = []
        self.faults: list[LaneFault] = []
        self.stop: Jump | ir.Barrier = ir.Pause(ir.ZERO, waits=True)
        self._steps = 0

    @property
    def steps(self) -> int:
        return self._steps + sum(thread.steps for thread in self.threads)

    @property
    def busy(self) -> bool:
        return isinstance(self.stop, ir.Pause) and not self.stop.waits

    def go_on(self) -> None:
        if isinstance(self.stop, ir.Pause):
            self._dispatch(self.stop.place)
        try:
            self.stop = in_step(self._running, self._decoded.kernel.subgroup, self._stops_at)
        except _Parted:
            if not self._has_faulted():
                raise
            self.stop = None
        self.faults += [thread.fault for thread in self.threads if thread.fault]

    def _dispatch(self, place: int) -> None:
        clocks = [thread.clock if self.busy else 0 for thread in self.threads]
        near: dict[ir.Memory, Any] = {array: SharedArray(array) for array in self._near}
        self._steps, builtins = self.steps, {**self._builtins, "place": place}
        self.threads = [
            Thread(self._decoded, number, {**memories, **near}, builtins)
            for number, memories in self._memories.items()
        ]
        for thread, clock in zip(self.threads, clocks, strict=False):
            thread.clock = clock
        self._running = [thread.run() for thread in self.threads]

    def _has_faulted(self) -> bool:
        return bool(self.faults) or any(thread.fault for thread in self.threads)

    def _stops_at(self, barrier: ir.Barrier) -> bool:
        """Once a kernel can pause, lanes at an earlier time may be waiting to save their state."""
        return barrier.across or (self._has_faulted() and not self._decoded.kernel.pauses)


def run_team(team: Sequence[Workgroup], shared: Sequence[SharedArray]) -> FaultSite | None:
    """Each round is like a dispatch: no workgroup passes a barrier while another is busy."""
    for _ in range(MAX_PASSES):
        for workgroup in [it for it in team if it.busy] or [it for it in team if it.stop]:
            workgroup.go_on()
        threads = [thread for workgroup in team for thread in workgroup.threads]
        if faults := [fault for workgroup in team for fault in workgroup.faults]:
            first = min(faults, key=lambda fault: fault[:2])
            size = len(team[0].threads)
            busy = ((it.clock, at) for at, it in enumerate(threads) if team[at // size].busy)
            if all(first[:2] <= moment for moment in busy):
                return None if first.site is ir.FORGIVEN else first.site
        elif race := next((thread.race for thread in threads if thread.race), None):
            raise UndefinedBehaviour(f"Two lanes race: {race!r:.300}")
        elif not any(workgroup.stop for workgroup in team):
            return None
        for array in shared:
            array.forget()
    raise UndefinedBehaviour(f"A row has not ended after {MAX_PASSES:,} pauses.")
