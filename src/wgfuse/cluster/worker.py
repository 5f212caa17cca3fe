"""The far end of a `RemoteDevice`: it holds buffers, and runs the kernels that it is sent."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

from wgfuse.core.program import CompiledKernel, Dispatch, Language, Words
from wgfuse.core.tuning import Tuning
from wgfuse.runtime import selection
from wgfuse.runtime.cpu import CpuDevice
from wgfuse.runtime.device import Device, DeviceInfo, Executor, Memory, Window

Command = tuple[Any, ...]  # The name of a method of `Worker`, and its arguments.
WindowRef = tuple[int, int, int]  # A `Window`, with a number for its memory.


class WorkerInfo(NamedTuple):
    """What a worker reports about itself and its device when it starts."""

    version: str
    info: DeviceInfo
    language: Language
    max_binding_words: int
    dispatch_fuel: int
    width: int
    max_fuel: int


def version() -> str:
    try:
        return metadata.version("wgfuse")
    except metadata.PackageNotFoundError:  # It runs from a folder of source.
        return ""


def own_device(choice: str | None, gpu: int | None) -> Device:
    """A worker has one core, or its machine's GPU of that number.

    Ray hides the other GPUs from CUDA alone, so WebGPU still lists them all.
    """
    info = selection.resolve(choice)
    if info.kind == "cpu":
        return CpuDevice(cores=1)
    if gpu is not None:
        model = info.name.partition(" #")[0], info.backend
        alike = [
            it for it in selection.devices() if (it.name.partition(" #")[0], it.backend) == model
        ]
        info = alike[gpu % len(alike)]
    return selection.select(info)


class Worker:
    def __init__(self, choice: str | None, gpu: Callable[[], int | None]) -> None:
        self._choice, self._gpu = choice, gpu
        self._memories: dict[int, Memory] = {}
        self._executors: dict[int, Executor] = {}

    def execute(self, commands: Sequence[Command]) -> Any:
        """Returns what the last one gives. An error is returned, so that Ray does not wrap it."""
        try:
            return [getattr(self, name)(*arguments) for name, *arguments in commands][-1]
        except Exception as error:
            return error

    def start(self) -> WorkerInfo:
        self._device = device = own_device(self._choice, self._gpu())
        limits = device.max_binding_words, device.dispatch_fuel, device.width, device.max_fuel
        return WorkerInfo(version(), device.info, device.language, *limits)

    def tuning(self, rows: int) -> Tuning:
        return self._device.tuning(rows)

    def allocate(self, number: int, words: int) -> None:
        self._memories[number] = self._device.allocate(words)

    def load(self, number: int, kernels: Mapping[str, CompiledKernel]) -> None:
        self._executors[number] = self._device.load(kernels)

    def forget(self, number: int) -> None:
        self._executors.pop(number, None)
        if memory := self._memories.pop(number, None):
            memory.free()

    def write(self, number: int, offset: int, data: Words) -> None:
        self._memories[number].write(offset, data)

    def read(self, number: int, offset: int, words: int) -> Words:
        return self._memories[number].read(offset, words)

    def copy(self, number: int, source: WindowRef, offset: int) -> None:
        self._memories[number].copy_from(self._window(source), offset)

    def submit(
        self,
        number: int,
        dispatches: Sequence[Dispatch],
        ticks: int,
        buffers: Mapping[str, WindowRef],
        fetch: Sequence[WindowRef],
    ) -> list[Words]:
        windows = {name: self._window(ref) for name, ref in buffers.items()}
        wanted = list(map(self._window, fetch))
        return self._executors[number].submit(dispatches, ticks, windows, wanted)

    def _window(self, ref: WindowRef) -> Window:
        return Window(self._memories[ref[0]], *ref[1:])
