"""Runs a `Program` in ticks, and turns what its status buffer says into results or errors."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import numpy as np

from wgfuse.core.errors import DeviceError
from wgfuse.core.program import FaultSite, Program, Words, stamp
from wgfuse.core.status import HEADER_WORDS, STATUS, Header
from wgfuse.runtime.device import Device, Window, size_text

SUBMIT_SECONDS = 0.05  # Long enough to hide a submit's cost, short enough for Ctrl-C to feel quick.
MAX_DISPATCHES = 4096  # In one submit.
MAX_TICKS = 2**31 - 1  # In a runner's life.


class Fault(Exception):
    """A thread raised. Only the caller knows what a thread stands for, and so how to say it."""

    def __init__(self, site: FaultSite, thread: int, progress: int) -> None:
        self.site = site
        self.thread = thread
        self.progress = progress


class Runner:
    """One program's buffers on one device. Use it from one thread at a time."""

    def __init__(self, device: Device, program: Program) -> None:
        self.device = device
        self.program = program
        self.progress = 0
        self._stop_at = 0
        self._written: dict[str, bytes] = {}
        self.buffers: dict[str, Window] = {}
        sizes = {name: max(buffer.words, 1) for name, buffer in program.buffers.items()}
        for name, words in sizes.items():
            if words > device.max_binding_words:
                raise DeviceError(
                    f"This needs {size_text(words)} for its {name}, and {device.info.name} lets a "
                    f"kernel use {size_text(device.max_binding_words)} of one buffer. Make it "
                    'smaller, or use device="cpu".'
                )
        self._executor = device.load(program.kernels)
        for name, words in {STATUS: program.status_words, **sizes}.items():
            self.buffers[name] = Window(device.allocate(words), 0, words)
        for name, buffer in program.buffers.items():
            if buffer.data is not None:
                self.write(name, buffer.data)

    def write(self, name: str, data: Words, offset: int = 0) -> None:
        if len(data):
            self.buffers[name].memory.write(offset, data)

    def update(self, name: str, data: Words) -> None:
        """Writes the start of a buffer that kernels only read, unless the last update did."""
        content = data.tobytes()
        if self._written.get(name) != content:
            self.write(name, data)
            self._written[name] = content

    def read(self, name: str, offset: int = 0, words: int | None = None) -> Words:
        window = self.buffers[name]
        return window.memory.read(offset, window.words - offset if words is None else words)

    def run(
        self,
        stage: str,
        ticks: int = 1,
        fetch: Sequence[str] = (),
        between_submits: Callable[[], object] | None = None,
    ) -> list[Words]:
        """Runs `ticks` more ticks, many to a submit, and returns the buffers named in `fetch`.

        Those come back with the status, in the same wait, so keep them small unless `ticks` is 1.
        """
        dispatches = self.program.stages[stage]
        wanted = [self.buffers[name] for name in (STATUS, *fetch)]
        goal, batch = self.progress + ticks, 1
        # One tick cannot overshoot, so a run of single ticks never has to write to the header.
        stop_at = goal if ticks > 1 else MAX_TICKS
        if stop_at != self._stop_at:
            self.write(STATUS, np.array([stop_at], np.uint32), Header.STOP_AT)
            self._stop_at = stop_at
        while True:
            batch = min(batch, goal - self.progress, MAX_DISPATCHES // len(dispatches) or 1)
            started = time.perf_counter()
            status, *fetched = self._executor.submit(dispatches, batch, self.buffers, wanted)
            elapsed = time.perf_counter() - started
            done = self._accept(status.tolist(), self.progress + batch)
            if between_submits:
                between_submits()
            if done or self.progress == goal:
                return fetched
            batch = max(1, int(batch * min(SUBMIT_SECONDS / max(elapsed, 1e-9), 8)))

    def _accept(self, status: list[int], expected: int) -> bool:
        """Takes over a status if it shows that all went well, and says whether it is done.

        Progress only ever grows, so a read-back that never happened cannot pass for one that did.
        """
        if status[Header.FAULT]:
            kernels = self.program.kernels.values()
            kernel = next(k for k in kernels if stamp(k.name) == status[Header.FAULT])
            marks = status[HEADER_WORDS:]
            site = kernel.fault_sites[marks.index(max(marks))]
            raise Fault(site, ~max(marks) & 0xFFFFFFFF, status[Header.PROGRESS])
        if status[Header.PROGRESS] != expected and not status[Header.DONE]:
            raise DeviceError(
                f"{self.device.info.name} did not finish its work, so there is no result. Its "
                "driver may have stopped a kernel that ran for too long: try fewer rows at a "
                'time, or device="cpu".'
            )
        self.progress = status[Header.PROGRESS]
        return bool(status[Header.DONE])
