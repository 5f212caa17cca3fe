"""`CommandStream`: dispatches from many callers, on arrays that outlive them.

A `Runner` owns one program and its buffers, and waits for each submit. A tensor library has many
small programs that hand arrays on to each other, so it waits only when a result is read. Both use
the device's one queue and one buffer pool.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wgfuse.core.errors import DeviceError
from wgfuse.core.program import CompiledKernel, Words
from wgfuse.core.status import HEADER_WORDS, MAX_FUEL, StatusHeader
from wgfuse.runtime.device import Window
from wgfuse.runtime.faults import decode_fault, dropped_work
from wgfuse.runtime.gpu import GpuDevice, GpuMemory, driver_call
from wgfuse.runtime.queue import (
    TRANSFER_WORDS,
    Pipeline,
    StagingBuffer,
    deferring_interrupts,
    native_buffer,
)
from wgfuse.runtime.resident import ResidentArray

MAX_BIND_GROUPS = 2**14
MAX_BINDINGS = 16
STATUS_WORDS = HEADER_WORDS + 8  # A kernel may have up to eight fault sites.


class CommandStream:
    """Each workgroup of its kernels must add one to the header's FINISHED.

    That count is compared with the queue's, so a device can have only one stream at a time.
    """

    def __init__(self, device: GpuDevice) -> None:
        self.device = device
        self.lock = device.lock
        self.bindings = min(
            device.native.limits["max-storage-buffers-per-shader-stage"], MAX_BINDINGS
        )
        self.page_words = 1 << device.max_binding_words.bit_length() - 1
        self.unchecked = False  # Whether anything has been launched since the last wait.
        self.dispatches = 0
        self._failed = False  # Once work has been dropped, none of its arrays can be trusted.
        self._status = Window(device.allocate(STATUS_WORDS), 0, STATUS_WORDS)
        self._reset_status()
        self._counted_from = device.queue.flushed_workgroups  # This is when FINISHED was zero.
        self._kernels: list[CompiledKernel] = []
        self._pipelines: dict[str, Pipeline] = {}
        self._bind_group = functools.lru_cache(MAX_BIND_GROUPS)(self._bind)
        self._staging = StagingBuffer()

    @property
    def usable(self) -> bool:
        return not (self._failed or self.device.lost)

    def check_usable(self) -> None:
        if not self.usable:
            raise DeviceError(
                f"This tensor was on {self.device.info.name}, which failed, so it is lost. "
                "Move the model and its inputs to the device again."
            )

    def empty(self, nbytes: int) -> ResidentArray:
        """An array that is not initialised. If one binding cannot hold it, it has several pages."""
        device, words, pages = self.device, -(-nbytes // 4), []
        with self.lock:
            while words > self.page_words:
                pages.append(GpuMemory(device, self.page_words, pooled=True))
                words -= self.page_words
            pages.append(GpuMemory(device, words, pooled=True))
        return ResidentArray(device, pages, nbytes, self)

    @driver_call
    def load(self, kernels: Iterable[CompiledKernel]) -> dict[str, Pipeline]:
        """Compiles those that are new. Kernels with the same name must have the same source."""
        wanted = {kernel.name: kernel for kernel in kernels}
        new = {name: kernel for name, kernel in wanted.items() if name not in self._pipelines}
        self._kernels += new.values()
        self._pipelines.update(zip(new, self.device.pipelines(new.values()), strict=True))
        return {name: self._pipelines[name] for name in wanted}

    @driver_call
    def launch(self, launches: Iterable[tuple[Pipeline, tuple[Any, ...], int]]) -> None:
        """Each launch is a pipeline, the `native` of each of its pages, and its workgroups."""
        self.unchecked = True
        enqueue, bind_group = self.device.queue.enqueue, self._bind_group
        for pipeline, buffers, workgroups in launches:
            enqueue(pipeline, bind_group(pipeline, buffers), workgroups)
            self.dispatches += 1

    def _reset_status(self) -> None:
        """A stream never resumes a kernel, so it gives each all the fuel that there is."""
        status = np.zeros(STATUS_WORDS, np.uint32)
        status[StatusHeader.FUEL] = MAX_FUEL
        self._status.memory.write(0, status)

    def _bind(self, pipeline: Pipeline, buffers: tuple[Any, ...]) -> Any:
        """The cache is keyed by wgpu's buffers, as the pool hands the same ones out again."""
        status = native_buffer(self._status.memory), 0, STATUS_WORDS
        return self.device.bind(pipeline, [status, *((it, 0, it.size // 4) for it in buffers)])

    def read(self, windows: Sequence[Window]) -> list[Words]:
        """A copy of each window, once all the work so far is known to have run."""
        self.check_usable()
        if sum([window.words for window in windows]) <= TRANSFER_WORDS:
            return self.wait(windows)
        with self.lock:
            self.wait()
            return [memory.read(offset, words) for memory, offset, words in windows]

    @driver_call
    def _download(self, windows: Sequence[Window]) -> list[Words]:
        return self.device.queue.submit([], [self._status, *windows], self._staging)

    def wait(self, windows: Sequence[Window] = ()) -> list[Words]:
        """Waits for all the work so far, and raises its first fault, or else returns `windows`."""
        with self.lock:
            header, *found = self._download(windows)
            status, flushed = header.tolist(), self.device.queue.flushed_workgroups
            self.unchecked = False
            if status[StatusHeader.FINISHED] != (flushed - self._counted_from) % 2**32:
                self._failed = True
                raise dropped_work(self.device, "the tensors on it are lost", "try a smaller batch")
            if status[StatusHeader.FAULT]:
                with deferring_interrupts():
                    self._reset_status()
                    self._counted_from = flushed
                _, site, _ = decode_fault(status, self._kernels)
                raise site.exception(f"{site.message}.")
        return found
