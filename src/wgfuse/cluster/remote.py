"""A device in another process. Commands that need no answer are sent with the next that does."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from wgfuse.cluster.worker import Command, WindowRef, WorkerInfo
from wgfuse.core.program import CompiledKernel, Dispatch, Words
from wgfuse.core.tuning import Tuning
from wgfuse.fusion.scheduling import WorkerLost
from wgfuse.runtime.device import Device, Executor, Memory, Watcher, Window

BATCH_WORDS = 2**24  # One message carries about so many words of writes, at most.


class WorkerChannel(Protocol):
    """The connection to one `Worker`."""

    def request(self, commands: Sequence[Command], poll: Callable[[], object]) -> Any:
        """Returns what the last command gives, or raises `WorkerLost`. It polls meanwhile."""

    def kill(self) -> None:
        """Ends the worker, whatever it is doing."""


class RemoteDevice(Device):
    def __init__(self, channel: WorkerChannel, worker_info: WorkerInfo) -> None:
        self._worker_info = worker_info
        self.info, self.language = worker_info.info, worker_info.language
        self.max_binding_words = worker_info.max_binding_words
        self.dispatch_fuel, self.width = worker_info.dispatch_fuel, worker_info.width
        self._channel: WorkerChannel | None = channel
        self._commands: deque[Command] = deque()  # The garbage collector adds to it, on any thread.
        self._held_words = 0
        self._numbers = itertools.count()
        self._tunings = functools.lru_cache(maxsize=64)(functools.partial(self.request, "tuning"))

    @property
    def max_fuel(self) -> int:
        return self._worker_info.max_fuel

    @property
    def usable(self) -> bool:
        return self._channel is not None

    def tuning(self, rows: int) -> Tuning:
        return self._tunings(rows)  # type: ignore[no-any-return]

    def allocate(self, words: int) -> Memory:
        return _RemoteMemory(self, words)

    def load(self, kernels: Mapping[str, CompiledKernel]) -> Executor:
        return _RemoteExecutor(self, kernels)

    def release(self) -> None:
        """Lets go of the worker, which then ends."""
        self._channel = None
        self._commands.clear()

    def create(self, owner: object, command: str, argument: object) -> int:
        """The number of something that the worker keeps for as long as `owner` lives."""
        number = next(self._numbers)
        self.enqueue(command, number, argument)
        weakref.finalize(owner, self.enqueue, "forget", number).atexit = False
        return number

    def enqueue(self, *command: Any) -> None:
        if self.usable:
            self._commands.append(command)

    def write(self, number: int, offset: int, data: Words) -> None:
        for start in range(0, len(data), BATCH_WORDS):
            piece = np.array(data[start : start + BATCH_WORDS])
            self._held_words += len(piece)
            send = self.request if self._held_words >= BATCH_WORDS else self.enqueue
            send("write", number, offset + start, piece)

    def request(self, *command: Any, poll: Callable[[], object] = lambda: None) -> Any:
        if (channel := self._channel) is None:
            raise WorkerLost("A worker was lost.")
        commands = [self._commands.popleft() for _ in range(len(self._commands))]
        self._held_words = 0
        try:
            if isinstance(answer := channel.request([*commands, command], poll), Exception):
                raise answer
        except BaseException:  # Nobody knows which commands it has carried out.
            self.release()
            channel.kill()
            raise
        return answer


def _ref(window: Window) -> WindowRef:
    assert isinstance(window.memory, _RemoteMemory)
    return window.memory.number, window.offset, window.words


class _RemoteMemory(Memory):
    def __init__(self, device: RemoteDevice, words: int) -> None:
        self._device, self.words = device, words
        self.number = device.create(self, "allocate", words)

    def write(self, offset: int, data: Words) -> None:
        self._device.write(self.number, offset, data)

    def read(self, offset: int, words: int) -> Words:
        # An array from Ray is read-only, so it is copied.
        return np.array(self._device.request("read", self.number, offset, words))

    def copy_from(self, source: Window, offset: int) -> None:
        self._device.enqueue("copy", self.number, _ref(source), offset)

    def free(self) -> None:
        self._device.enqueue("forget", self.number)


class _RemoteExecutor(Executor):
    def __init__(self, device: RemoteDevice, kernels: Mapping[str, CompiledKernel]) -> None:
        self._device = device
        # Fault sites may name the user's own exceptions, and only this end reads them.
        plain = {name: dataclasses.replace(it, fault_sites=()) for name, it in kernels.items()}
        self._number = device.create(self, "load", plain)

    def submit(
        self,
        dispatches: Sequence[Dispatch],
        ticks: int,
        buffers: Mapping[str, Window],
        fetch: Sequence[Window],
        watcher: Watcher | None = None,
    ) -> list[Words]:
        refs = {name: _ref(window) for name, window in buffers.items()}
        command = "submit", self._number, dispatches, ticks, refs, list(map(_ref, fetch))
        # A GPU's submits are short, and to give one up would cost the worker.
        long = watcher if self._device.info.kind == "cpu" else None
        return list(map(np.array, self._device.request(*command, poll=lambda: long and long(0.0))))
