"""A GPU's command queue. Every dispatch, copy, write and read-back reaches the driver through it.

A `Runner` submits its dispatches and waits for them. A `CommandStream` only enqueues its own, and
they go out in batches. Whatever comes next first flushes those, so work runs in the order in which
it was given, whoever gave it.
"""

from __future__ import annotations

import functools
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wgfuse.core.errors import DeviceError
from wgfuse.core.program import Words
from wgfuse.runtime.device import Window
from wgfuse.runtime.submission import Copy, Step, best_submitter
from wgfuse.runtime.transfers import LEAST_STAGED, READABLE, Transfers

BATCH = 32  # Enqueued dispatches go out in batches, so that the GPU works while more are recorded.
MAX_WORKGROUPS = 65_535  # WebGPU allows so many along one dimension of a dispatch.
TRANSFER_WORDS = 2**24  # The most that goes with one submit, which bounds staging memory.


@dataclass(eq=False, frozen=True)
class Pipeline:
    """A kernel that the driver has compiled, with the layout of its bind group."""

    native: Any
    layout: Any


@dataclass
class StagingBuffer:
    """The mappable buffer through which one reader gets its results. It grows as needed.

    Readers do not share one. If the driver dropped a submit, a reader would then find another's
    status header there, which might pass for its own.
    """

    native: Any = None


class CommandQueue:
    """Call its methods only while holding the device's lock."""

    def __init__(self, device: Any, spin: bool) -> None:
        """`device` is wgpu's. With `spin`, a short wait polls the device and does not sleep."""
        self.submitter = best_submitter(device, spin)
        self.flushed_workgroups = 0  # The total of all the dispatches that `flush` has sent.
        self._device = device
        self._transfers = Transfers(device, self.submitter)
        self._pending: list[tuple[Step, int]] = []
        self._staged_words = 0  # The driver holds a copy of these until the next wait.
        # It is made now, as `wait` must still work when the device has run out of memory.
        self._staging = StagingBuffer(device.create_buffer(size=4, usage=READABLE))

    def enqueue(self, pipeline: Pipeline, bind_group: Any, workgroups: int) -> None:
        """Adds a dispatch to the next batch."""
        self._pending.append((Step(pipeline.native, bind_group, *grid(workgroups)), workgroups))
        if len(self._pending) >= BATCH:
            self.flush()

    def flush(self) -> None:
        """Sends the dispatches that have been enqueued."""
        if self._pending:
            with deferring_interrupts():
                pending, self._pending = self._pending, []
                steps, workgroups = zip(*pending, strict=True)
                self.flushed_workgroups += sum(workgroups)
                self.submitter.send(steps)

    def send(self, steps: Sequence[Step], queries: Any = None) -> None:
        """Sends `steps` as one pass, with no wait. `queries` gets the pass's timestamps."""
        self.flush()
        self.submitter.send(steps, queries)

    def submit(
        self, steps: Sequence[Step], windows: Sequence[Window], staging: StagingBuffer
    ) -> list[Words]:
        """Runs `steps`, waits for all the work so far, and returns a copy of each window."""
        self.flush()
        copies: list[Copy] = []
        parts, end, following = [], 0, None
        for memory, offset, words in windows:
            if (memory, offset) == following:  # Each copy costs several microseconds.
                buffer, start, size = copies.pop()
            else:
                buffer, start, size = native_buffer(memory), 4 * offset, 0
            copies.append((buffer, start, size + 4 * words))
            following = memory, offset + words
            parts.append(slice(end, end := end + words))
        whole = self._read_back(steps, copies, 4 * end, staging)
        return list(map(whole.__getitem__, parts))

    def wait(self, buffer: Any) -> None:
        """Waits for all the work so far, by reading a word of any of wgpu's buffers."""
        self.flush()
        self._read_back([], [(buffer, 0, 4)], 4, self._staging)

    def _read_back(
        self, steps: Sequence[Step], copies: Sequence[Copy], size: int, staging: StagingBuffer
    ) -> Words:
        # It is taken out while in use, as Ctrl-C may leave it waiting to be mapped.
        buffer, staging.native = staging.native, None
        if buffer is None or buffer.size < size:
            buffer = self._device.create_buffer(size=size, usage=READABLE)
        self._staged_words = 0
        words = self.submitter(steps, copies, buffer)
        staging.native = buffer
        return words

    def read(self, buffer: Any, offset: int, into: Words) -> None:
        """Waits for all the work so far, and fills an array of any length but zero."""
        self.flush()
        self._transfers.read(buffer, offset, into)

    def write(self, buffer: Any, offset: int, data: Words) -> None:
        self.flush()
        if len(data) < LEAST_STAGED:
            if self._staged_words + len(data) > TRANSFER_WORDS:
                self.wait(buffer)
            self._staged_words += len(data)
        if len(data):
            self._transfers.write(buffer, offset, data)

    def copy(self, source: Window, buffer: Any, offset: int) -> None:
        self.flush()
        memory, start, words = source
        self._transfers.copy(native_buffer(memory), start, words, buffer, offset)


@functools.lru_cache(maxsize=4096)
def grid(workgroups: int) -> tuple[int, int]:
    """The width and the height of a dispatch that has at least so many workgroups."""
    height = -(-workgroups // MAX_WORKGROUPS)
    return -(-workgroups // height), height


def native_buffer(memory: Any) -> Any:
    """wgpu's buffer behind a `GpuMemory`. Given a destroyed one, wgpu-native aborts the process."""
    if memory.native is None:
        raise DeviceError("This buffer has been freed.")
    return memory.native


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Holds Ctrl-C back until the end. To lose part of a batch would spoil every tensor."""
    handler, received = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *details: received.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if received:
        handler(*received[0])
