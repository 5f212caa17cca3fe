"""A device in another process. Orders that need no answer wait, and go with the next that does."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from wgfuse.cluster.worker import Facts, Order, Place
from wgfuse.core.program import CompiledKernel, Dispatch, Words
from wgfuse.core.tuning import Tuning
from wgfuse.fusion.sharing import WorkerLost
from wgfuse.runtime.device import Device, Executor, Memory, Watcher, Window

BATCH_WORDS = 2**24  # Of writes, in one message.


class WorkerChannel(Protocol):
    """To one `Worker`."""

    def ask(self, orders: Sequence[Order], meanwhile: Callable[[], object]) -> Any:
        """It raises `WorkerLost` if the worker is."""

    def cut(self) -> None:
        """Ends the worker, whatever it is doing."""


class RemoteDevice(Device):
    def __init__(self, line: WorkerChannel, facts: Facts) -> None:
        self.info, self.language, self._facts = facts.info, facts.language, facts
        self.max_binding_words = facts.max_binding_words
        self.dispatch_fuel, self.width = facts.dispatch_fuel, facts.width
        self._line: WorkerChannel | None = line
        self._orders: deque[Order] = deque()  # The garbage collector adds to it, on any thread.
        self._held_words = 0
        self._numbers = itertools.count()
        self._tunings = functools.lru_cache(maxsize=64)(functools.partial(self.ask, "tuning"))

    @property
    def max_fuel(self) -> int:
        return self._facts.max_fuel

    @property
    def usable(self) -> bool:
        return self._line is not None

    def tuning(self, rows: int) -> Tuning:
        return self._tunings(rows)  # type: ignore[no-any-return]

    def allocate(self, words: int) -> Memory:
        return _RemoteMemory(self, words)

    def load(self, kernels: Mapping[str, CompiledKernel]) -> Executor:
        return _RemoteExecutor(self, kernels)

    def release(self) -> None:
        """Lets go of the worker, which then ends."""
        self._line = None
        self._orders.clear()

    def create(self, owner: object, order: str, argument: object) -> int:
        """The number of something that the worker keeps for as long as `owner` lives."""
        number = next(self._numbers)
        self.tell(order, number, argument)
        weakref.finalize(owner, self.tell, "forget", number).atexit = False
        return number

    def tell(self, *order: Any) -> None:
        if self.usable:
            self._orders.append(order)

    def write(self, number: int, offset: int, data: Words) -> None:
        for start in range(0, len(data), BATCH_WORDS):
            piece = np.array(data[start : start + BATCH_WORDS])
            self._held_words += len(piece)
            (self.ask if self._held_words >= BATCH_WORDS else self.tell)(
                "write", number, offset + start, piece
            )

    def ask(self, *order: Any, meanwhile: Callable[[], object] = lambda: None) -> Any:
        if (line := self._line) is None:
            raise WorkerLost("A worker was lost.")
        orders = [self._orders.popleft() for _ in range(len(self._orders))]
        self._held_words = 0
        try:
            if isinstance(answer := line.ask([*orders, order], meanwhile), Exception):
                raise answer
        except BaseException:  # Nobody knows which orders it has carried out.
            self.release()
            line.cut()
            raise
        return answer


def _place(window: Window) -> Place:
    assert isinstance(window.memory, _RemoteMemory)
    return window.memory.number, window.offset, window.words


class _RemoteMemory(Memory):
    def __init__(self, device: RemoteDevice, words: int) -> None:
        self._device, self.words = device, words
        self.number = device.create(self, "allocate", words)

    def write(self, offset: int, data: Words) -> None:
        self._device.write(self.number, offset, data)

    def read(self, offset: int, words: int) -> Words:
        return np.array(self._device.ask("read", self.number, offset, words))  # It came read-only.

    def copy_from(self, source: Window, offset: int) -> None:
        self._device.tell("copy", self.number, _place(source), offset)

    def free(self) -> None:
        self._device.tell("forget", self.number)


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
        places = {name: _place(window) for name, window in buffers.items()}
        order = "submit", self._number, dispatches, ticks, places, list(map(_place, fetch))
        # A GPU's submits are short, and to give one up would cost the worker.
        long = watcher if self._device.info.kind == "cpu" else None
        return list(map(np.array, self._device.ask(*order, meanwhile=lambda: long and long(0.0))))
