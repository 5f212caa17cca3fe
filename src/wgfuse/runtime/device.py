"""What every device offers: memory, and a way to submit dispatches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from wgfuse.core.program import CompiledKernel, Dispatch, Language, Variant, Words
from wgfuse.core.status import MAX_FUEL, STATUS
from wgfuse.core.tuning import PORTABLE, Tuning

WINDOW_ALIGNMENT = 64  # This is in words. WebGPU binds a buffer at multiples of 256 bytes.

# A progress callback. It is called now and then with the share of a long dispatch that is done.
Watcher = Callable[[float], object]


@dataclass(frozen=True)
class DeviceInfo:
    """A device that can run kernels, as `devices()` lists it.

    Pass it, or part of its name, as `device=` to choose that device.

    Attributes:
        name: The name that the driver gives, such as `"NVIDIA GeForce RTX 4070"`. A second device
            of the same model has `" #2"` added.
        kind: `"gpu"` for real hardware. `"cpu"` for wgfuse's own CPU runner, which needs no driver.
            `"software"` for a WebGPU adapter that emulates a GPU on the CPU, which is slower.
        backend: The API through which it is reached: `"Vulkan"`, `"Metal"`, `"D3D12"` or
            `"OpenGL"`, or `"LLVM"` for the CPU runner. One GPU may be listed under several.
        driver: The driver's description of itself, usually with its version. It may be empty.
    """

    name: str
    kind: Literal["gpu", "software", "cpu"]
    backend: str
    driver: str

    def __str__(self) -> str:
        note = ", software" if self.kind == "software" else ""
        return f"{self.name} ({self.backend}{note})"


class Memory(ABC):
    """A buffer on a device. It starts as zeros. Offsets and sizes are in words."""

    words: int

    @abstractmethod
    def write(self, offset: int, data: Words) -> None: ...

    @abstractmethod
    def read(self, offset: int, words: int) -> Words: ...

    def read_into(self, offset: int, into: Words) -> None:
        """As `read`, for a caller who already has the array to fill."""
        into[:] = self.read(offset, len(into))

    @abstractmethod
    def copy_from(self, source: Window, offset: int) -> None:
        """Copies from other memory of the same device."""

    @abstractmethod
    def free(self) -> None:
        """Releases it at once, even if something still refers to it. It must not be used again."""


class Window(NamedTuple):
    """A slice of a buffer, in words."""

    memory: Memory
    offset: int
    words: int


class Executor(ABC):
    """A device's own way of running one program's kernels."""

    @abstractmethod
    def submit(
        self,
        dispatches: Sequence[Dispatch],
        ticks: int,
        buffers: Mapping[str, Window],
        fetch: Sequence[Window],
        watcher: Watcher | None = None,
    ) -> list[Words]:
        """Runs `dispatches` `ticks` times over, waits, and returns a copy of each of `fetch`."""

    def send(
        self, dispatches: Sequence[Dispatch], ticks: int, buffers: Mapping[str, Window]
    ) -> None:
        """Runs them as one pass, and does not wait if the device can work in the background."""
        self.submit(dispatches, ticks, buffers, ())


class Device(ABC):
    """An open device: a GPU, the CPU runner, or one of those in another process."""

    info: DeviceInfo
    language: Language
    max_binding_words: int  # The most that a kernel can see of one buffer.
    # The fuel, over all threads, that the slowest device of this kind burns in under a second.
    dispatch_fuel: int = 2**62
    width: int = 1  # The threads that it takes to keep the largest device of this kind busy.
    integrated: bool = False  # Whether it is a GPU that shares a chip with the CPU.
    idle_words: int = 2**27  # How much of its memory may be kept for calls that are yet to come.
    # Whether its compiler may refuse a barrier in a loop whose end depends on computed values.
    restricts_barriers: bool = False

    @abstractmethod
    def allocate(self, words: int) -> Memory: ...

    def empty(self, words: int) -> Memory:
        """As `allocate`, but it may start with any contents, which can be much quicker."""
        return self.allocate(words)

    @abstractmethod
    def load(self, kernels: Mapping[str, CompiledKernel]) -> Executor: ...

    def tuning(self, rows: int) -> Tuning:
        """How to compile a kernel that will run so many rows here."""
        return PORTABLE

    @property
    def max_fuel(self) -> int:
        """The most fuel that a thread may be given."""
        return MAX_FUEL

    @property
    def fast_dots(self) -> bool:
        """Whether it has an instruction for WGSL's `dot4I8Packed`."""
        return False

    @property
    def usable(self) -> bool:
        return True

    @property
    def stalled(self) -> bool:
        """Whether it is still busy with work that Ctrl-C has abandoned."""
        return False


def probe(device: Device, source: str, given: Sequence[int]) -> list[int]:
    """Runs one workgroup of some WGSL on a buffer of its own, and returns what that then holds."""
    return load_probe(device, source, len(given))(given)


def load_probe(device: Device, source: str, size: int) -> Callable[[Sequence[int]], list[int]]:
    """As `probe`, for many runs. What is given goes at the start of a buffer of `size` words."""
    executor = device.load({"probe": CompiledKernel("probe", (Variant("wgsl", source),), (), 1)})
    words = Window(device.allocate(size), 0, size)

    def run(given: Sequence[int]) -> list[int]:
        words.memory.write(0, np.array(given, np.uint32))
        (found,) = executor.submit([Dispatch("probe", (), 1)], 1, {STATUS: words}, [words])
        return list(map(int, found))

    return run


def size_text(words: int) -> str:
    return f"{words / 2**18:,.0f} MiB"
