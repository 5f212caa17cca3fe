"""The CPU runner: kernels compiled by LLVM, run on a pool of threads. It needs no driver."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress

import numpy as np

from wgfuse.core.errors import DeviceError
from wgfuse.core.program import CompiledKernel, Dispatch, Words
from wgfuse.core.status import STATUS, STOP, Note, StatusHeader
from wgfuse.core.tuning import Tuning
from wgfuse.runtime import cpu_jit, host_memory
from wgfuse.runtime.copying import copy_into, copy_of
from wgfuse.runtime.cpu_crew import Crew
from wgfuse.runtime.device import Device, DeviceInfo, Executor, Memory, Watcher, Window, size_text
from wgfuse.runtime.faults import encode_fault

PIECES_PER_CORE = 4  # Rows differ in cost, so cores that finish early take more.
BRIEF_SECONDS = 2e-4  # A dispatch that takes less than this is not worth splitting.
WAIT_SECONDS = 0.05  # Progress is reported this often. On Windows, Ctrl-C cannot end a wait.

LEAST_VECTORISED_ROWS = 8
MANY_ROWS = 1024  # So many keep 64 cores busy, with none sharing a row.
# None of these depends on the number of cores, so no result does.
_FOR_FEW_ROWS = Tuning(lanes=(1, 8, 16, 32), groups=(1, 64))
_FOR_SOME_ROWS = _FOR_FEW_ROWS._replace(widths=(1, 8))
_FOR_MANY_ROWS = _FOR_FEW_ROWS._replace(widths=(1, 16), groups=(1,))


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def describe(cores: int | None = None) -> DeviceInfo:
    cores = cores or all_cores()
    name = f"CPU, {cores} {platform.machine()} core{'s' * (cores > 1)}"
    return DeviceInfo(name, "cpu", "LLVM", f"llvmlite {cpu_jit.VERSION}")


@functools.cache
def _pool(process: int, cores: int) -> ThreadPoolExecutor:
    """Each process has its own, as a pool's threads do not survive a fork."""
    return ThreadPoolExecutor(cores, "wgfuse")


class CpuDevice(Device):
    language = "llvm"
    max_binding_words = 2**31 - 1

    def __init__(self, cores: int | None = None) -> None:
        self.info, self._cores = describe(cores), cores or all_cores()

    def tuning(self, rows: int) -> Tuning:
        if rows >= MANY_ROWS:
            return _FOR_MANY_ROWS
        return _FOR_SOME_ROWS if rows >= LEAST_VECTORISED_ROWS else _FOR_FEW_ROWS

    def allocate(self, words: int) -> Memory:
        try:
            return _CpuMemory(np.zeros(words, np.uint32))
        except MemoryError:
            raise DeviceError(f"There is no room for a buffer of {size_text(words)}.") from None

    def empty(self, words: int) -> Memory:
        try:
            return _CpuMemory(host_memory.empty(words))
        except MemoryError:
            return self.allocate(words)

    def load(self, kernels: Mapping[str, CompiledKernel]) -> Executor:
        return _CpuExecutor(kernels, self._cores)


class _CpuMemory(Memory):
    def __init__(self, array: Words) -> None:
        self.array = array
        self.words = len(array)

    def write(self, offset: int, data: Words) -> None:
        copy_into(self.array[offset : offset + len(data)], data)

    def read(self, offset: int, words: int) -> Words:
        return copy_of(self.array[offset : offset + words], None)

    def read_into(self, offset: int, into: Words) -> None:
        copy_into(into, self.array[offset : offset + len(into)])

    def copy_from(self, source: Window, offset: int) -> None:
        self.write(offset, _view(source))

    def free(self) -> None:
        self.array = np.zeros(0, np.uint32)


def _view(window: Window) -> Words:
    assert isinstance(window.memory, _CpuMemory)
    return window.memory.array[window.offset : window.offset + window.words]


class _CpuExecutor(Executor):
    def __init__(self, kernels: Mapping[str, CompiledKernel], cores: int) -> None:
        self._cores = cores
        sources = {name: kernel.source_for("llvm") for name, kernel in kernels.items()}
        self._functions = {name: cpu_jit.load(source) for name, source in sources.items()}
        self._forking = {name for name, source in sources.items() if cpu_jit.forks(source)}
        self._widths = {name: kernel.workgroup_size for name, kernel in kernels.items()}
        self._brief: set[Dispatch] = set()

    def submit(
        self,
        dispatches: Sequence[Dispatch],
        ticks: int,
        buffers: Mapping[str, Window],
        fetch: Sequence[Window],
        watcher: Watcher | None = None,
    ) -> list[Words]:
        status = _view(buffers[STATUS])
        steps = [(dispatch, self._bound(dispatch, buffers)) for dispatch in dispatches]
        for _ in range(ticks):
            if (
                status[StatusHeader.DONE]
                or status[StatusHeader.PROGRESS] >= status[StatusHeader.STOP_AT]
            ):
                break
            if all(self._dispatch(dispatch, run, status, watcher) for dispatch, run in steps):
                status[StatusHeader.PROGRESS] += 1
        return [_view(window).copy() for window in fetch]

    def _bound(self, dispatch: Dispatch, buffers: Mapping[str, Window]) -> Callable[..., int]:
        function = self._functions[dispatch.kernel]
        views = [_view(buffers[name]) for name in (STATUS, *dispatch.buffers)]
        addresses = [view.ctypes.data for view in views]
        lengths = np.array([len(view) for view in views[1:]], np.uint32)
        table = ctypes.c_void_p * (len(views) + 3)

        # It holds `views`, so a thread that outlives Ctrl-C still has its memory.
        def run(
            start: int, stop: int, note: Words, crew: Crew | None, views: object = views
        ) -> int:
            own = [note.ctypes.data, lengths.ctypes.data, crew.address if crew else 0]
            return function(table(*addresses, *own), start, stop)

        return run

    def _dispatch(
        self, dispatch: Dispatch, run: Callable[..., int], status: Words, watcher: Watcher | None
    ) -> bool:
        """Whether it ran without a fault."""
        threads, width = dispatch.threads, self._widths[dispatch.kernel]
        groups = -(-threads // width)
        pieces = 1 if dispatch in self._brief else min(groups, PIECES_PER_CORE * self._cores)
        notes = np.zeros((pieces, len(Note)), np.uint32)
        crews = [Crew(self._cores) for _ in range(pieces) if dispatch.kernel in self._forking]
        spent: list[float] = []

        def piece(i: int) -> int:
            start, stop = (min(groups * at // pieces * width, threads) for at in (i, i + 1))
            started, crew = time.perf_counter(), crews[i] if crews else None
            with crew or nullcontext():
                outcome = 0 if notes[i, Note.CALL] == STOP else run(start, stop, notes[i], crew)
            spent.append(time.perf_counter() - started)
            notes[i, Note.SHARE], notes[i, Note.THREADS] = 0, stop - start
            return outcome

        def report() -> None:
            if watcher:
                done = notes[:, Note.THREADS].sum() + notes[:, Note.SHARE].view(np.float32).sum()
                notes[:, Note.CALL] += 1
                watcher(float(done) / threads)

        try:
            pool = _pool(os.getpid(), self._cores)
            futures = [pool.submit(piece, i) for i in range(pieces)]
            if crews and dispatch not in self._brief:
                # These are queued last, so a thread helps only once no piece is left for it.
                lock = threading.Lock()
                for _ in range(self._cores - 1):
                    pool.submit(Crew.help, crews, lock)
            # They are awaited in order, so the first fault is the lowest row's, and ends the wait.
            fault = next(filter(None, (_outcome(future, report) for future in futures)), 0)
        finally:
            notes[:, Note.CALL] = STOP
        if fault:
            wait(futures)
            encode_fault(status, dispatch.kernel, (fault & 0xFFFFFFFF) - 1, fault >> 32)
        (self._brief.add if sum(spent) < BRIEF_SECONDS else self._brief.discard)(dispatch)
        return not fault


def _outcome(future: Future[int], meanwhile: Callable[[], None]) -> int:
    while True:
        with suppress(TimeoutError):
            return future.result(WAIT_SECONDS)
        meanwhile()
