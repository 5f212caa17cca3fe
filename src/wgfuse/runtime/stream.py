"""Dispatches from many callers, on buffers that outlive them, sent many to a submit.

A `Runner` owns one program and its buffers. A tensor library has many small programs that hand
buffers on to each other, and it waits only when a result is read.
"""

from __future__ import annotations

import itertools
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.core.errors import DeviceError
from wgfuse.core.program import CompiledKernel, Words, stamp
from wgfuse.core.status import HEADER_WORDS, StatusHeader
from wgfuse.runtime.device import Memory, Window
from wgfuse.runtime.gpu import TRANSFER_WORDS, GpuDevice, driver_call, grid
from wgfuse.runtime.pool import Allocation, Pool
from wgfuse.runtime.submission import Step

BATCH = 32  # Dispatches go out once there are so many, and the GPU works while more are recorded.
MAX_BIND_GROUPS = 2**14
MAX_SITES = 8
MAX_BINDINGS = 16


@dataclass(eq=False, frozen=True)
class Loaded:
    """A kernel that the device has compiled."""

    pipeline: Any
    layout: Any


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C waits for the end. In the middle of a submit, it would cost all the buffers."""
    handler, came = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *details: came.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if came:
        handler(*came[0])


class CommandStream:
    """Each workgroup of its kernels must add one to the header's FINISHED."""

    def __init__(self, device: GpuDevice) -> None:
        self.device = device
        self.lock = device.lock
        self.bindings = min(
            device.native.limits["max-storage-buffers-per-shader-stage"], MAX_BINDINGS
        )
        self.pool = Pool(device, self._before_freeing)
        self.failed = False  # Work was dropped, so nothing on it can be trusted.
        self.unchecked = False  # Whether anything was launched since the last wait.
        self.dispatches = 0
        self.uploaded = self.downloaded = 0  # Bytes.
        self._status = Window(
            device.allocate(HEADER_WORDS + MAX_SITES), 0, HEADER_WORDS + MAX_SITES
        )
        self._pending: list[tuple[Step, int]] = []
        self._workgroups = 0  # All that FINISHED should come to.
        self._kernels: dict[int, CompiledKernel] = {}  # By stamp.
        self._groups: dict[tuple[Loaded, tuple[Memory, ...]], Any] = {}
        self._loaded: dict[str, Loaded] = {}
        self._staging: Any = None

    @property
    def usable(self) -> bool:
        return self.device.usable and not self.failed

    @driver_call
    def load(self, kernels: Iterable[CompiledKernel]) -> dict[str, Loaded]:
        """A kernel's name must tell its source."""
        wanted = {kernel.name: kernel for kernel in kernels}
        new = [kernel for name, kernel in wanted.items() if name not in self._loaded]
        for kernel, compiled in zip(new, self.device.pipelines(new), strict=True):
            self._loaded[kernel.name] = Loaded(*compiled)
            self._kernels[stamp(kernel.name)] = kernel
        return {name: self._loaded[name] for name in wanted}

    @driver_call
    def launch(self, launches: Iterable[tuple[Loaded, tuple[Memory, ...], int]]) -> None:
        """Each is a kernel, its buffers, and its number of workgroups."""
        self.unchecked = True
        for kernel, buffers, workgroups in launches:
            group = self._groups.get((kernel, buffers)) or self._bind(kernel, buffers)
            self._pending.append((Step(kernel.pipeline, group, *grid(workgroups)), workgroups))
            self.dispatches += 1
            if len(self._pending) >= BATCH:
                self._send()

    def _bind(self, kernel: Loaded, buffers: tuple[Memory, ...]) -> Any:
        if len(self._groups) == MAX_BIND_GROUPS:
            self._groups.clear()
        windows = [self._status, *(Window(each, 0, each.words) for each in buffers)]
        group = self._groups[kernel, buffers] = self.device.bind(kernel.layout, windows)
        return group

    def _send(self) -> None:
        if self._pending:
            with _uninterrupted():
                pending, self._pending = self._pending, []
                self._workgroups += sum(workgroups for _, workgroups in pending)
                self.device.route.send([step for step, _ in pending])

    def _before_freeing(self) -> None:
        self.wait()
        self._groups.clear()

    @driver_call
    def write(self, allocation: Allocation, offset: int, data: Words) -> None:
        self._send()  # A write goes ahead of all that has not been submitted.
        self.uploaded += data.nbytes
        start = 0
        for window in allocation.windows(offset, len(data)):
            window.memory.write(window.offset, data[start : start + window.words])
            start += window.words

    @driver_call
    def copy(self, source: Allocation, target: Allocation, words: int) -> None:
        self._send()
        for window, page in zip(source.windows(0, words), target.pages, strict=False):
            page.copy_from(window, 0)

    def read(self, spans: Sequence[tuple[Allocation, int, int]]) -> list[Words]:
        """Each is an offset and a number of words. Small ones share a wait."""
        batches: list[list[Window]] = []
        room = 0
        for allocation, offset, words in spans:
            for window in allocation.windows(offset, words, TRANSFER_WORDS):
                if window.words > room:
                    batches.append([])
                    room = TRANSFER_WORDS
                batches[-1].append(window)
                room -= window.words
        parts = list(map(self.wait, batches)) or [np.empty(0, np.uint32)]
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
        self.downloaded += whole.nbytes
        ends = itertools.accumulate((words for _, _, words in spans), initial=0)
        return [whole[start:stop] for start, stop in itertools.pairwise(ends)]

    @driver_call
    def _download(self, windows: Sequence[Window]) -> Words:
        self._send()
        # Taken out while in use: after Ctrl-C it may be left waiting to be mapped.
        staging, self._staging = self._staging, None
        words, self._staging = self.device.download([], windows, staging)
        return words

    def wait(self, windows: Sequence[Window] = ()) -> Words:
        """For all the work so far. It raises the first fault in that, or gives `windows`."""
        with self.lock:
            words = self._download([self._status, *windows])
            status = words[: self._status.words].tolist()
            self.unchecked = False
            if status[StatusHeader.FINISHED] != self._workgroups % 2**32:
                self.failed = True
                raise DeviceError(
                    f"{self.device.info.name} did not finish its work, so the tensors on it are "
                    "lost. Its driver may have stopped a kernel that ran for too long: try a "
                    "smaller batch."
                )
            if status[StatusHeader.FAULT]:
                with _uninterrupted():
                    self._status.memory.write(0, np.zeros(self._status.words, np.uint32))
                    self._workgroups, marks = 0, status[HEADER_WORDS:]
                site = self._kernels[status[StatusHeader.FAULT]].fault_sites[
                    marks.index(max(marks))
                ]
                raise site.exception(f"{site.message}.")
        return words[self._status.words :]
