"""`Chain`: tiny dispatches that each depend on the last, with which the benchmark times one."""

from __future__ import annotations

import numpy as np
import wgpu

from wgfuse.core.program import Program
from wgfuse.core.status import STATUS
from wgfuse.runtime.device import Window
from wgfuse.runtime.gpu import GpuDevice, driver_call
from wgfuse.runtime.queue import StagingBuffer


class Chain:
    def __init__(self, device: GpuDevice, program: Program) -> None:
        """The program's stage "link" is one dispatch, which binds only the status buffer."""
        self.device = device
        self._link = program.stages["link"]
        self._buffers = {STATUS: Window(device.allocate(1), 0, 1)}
        self._executor = device.load(program.kernels)
        self._staging, self._queries = StagingBuffer(), None
        if device.timed and device.queue.submitter.timestamp_seconds:
            self._queries = device.native.create_query_set(type="timestamp", count=2)

    @driver_call
    def read(self, links: int = 0) -> int:
        """Runs so many links, waits for all, and gives the word that they work on.

        Its list of steps is always new, so the time to record them counts too.
        """
        steps = self._executor.steps(self._link, self._buffers) * links
        return int(self.device.queue.submit(steps, [self._buffers[STATUS]], self._staging)[0][0])

    @driver_call
    def send(self, links: int, passes: int, stamped: bool = False) -> None:
        """Submits so many passes of so many links. `stamped` has the GPU time the last pass."""
        steps = self._executor.steps(self._link, self._buffers) * links
        send = self.device.queue.send
        for _ in range(passes - 1):
            send(steps)
        send(steps, self._queries if stamped else None)

    @driver_call
    def stamped_seconds(self) -> float | None:
        """The GPU's own time for the last stamped pass, if it keeps one."""
        if self._queries is None:
            return None
        native = self.device.native
        usage = wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC
        stamps, encoder = (
            native.create_buffer(size=16, usage=usage),
            native.create_command_encoder(),
        )
        encoder.resolve_query_set(self._queries, 0, 2, stamps, 0)
        native.queue.submit([encoder.finish()])
        start, end = np.frombuffer(native.queue.read_buffer(stamps), np.uint64).tolist()
        return float((end - start) * self.device.queue.submitter.timestamp_seconds)
