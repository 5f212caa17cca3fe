"""Gets a model onto a device, or says why it cannot go there."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wgfuse.core.errors import DeviceError, OutOfMemory, warn
from wgfuse.llm.cache import Cache
from wgfuse.llm.engine import Engine
from wgfuse.llm.schedules.layered import Layered
from wgfuse.llm.tiling import HARDWARE, SOFTWARE
from wgfuse.llm.weights import Weights
from wgfuse.runtime import selection
from wgfuse.runtime.device import Device, size_text
from wgfuse.runtime.runner import Runner

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_SMALLER = 'Try quantize="int4", or a smaller model.'


def adapter_for(choice: selection.DeviceChoice) -> Device:
    """The kernels are WGSL, so "auto" takes a software adapter, and not the CPU runner."""
    if isinstance(choice, Device):
        return choice
    if selection.is_automatic(choice):
        if not selection.adapters():
            raise DeviceError(
                "A language model needs a WebGPU adapter, and none was found. "
                + selection.gpu_advice()
            )
        choice = "gpu"
    if selection.resolve(choice).kind == "cpu":
        raise DeviceError(
            'A language model needs a WebGPU adapter, and cannot use the CPU runner. Use "gpu" as '
            "the device: with no GPU, that takes a software adapter."
        )
    return selection.select(choice)


def usable_context(device: Device, cache: Cache, asked: int | None) -> int:
    """Each layer's cache is one binding."""
    trained, fits = cache.config.context, cache.most_tokens(device.max_binding_words)
    if asked is None:
        return min(trained, fits)
    if asked > trained:
        raise ValueError(f"`context` is {asked:,}, but the model was made for {trained:,} tokens.")
    if asked > fits:
        raise DeviceError(
            f"`context` is {asked:,}, but on {device.info.name} this model's cache can hold only "
            f"{fits:,} tokens." + ' cache="int8" holds more.' * (not cache.int8)
        )
    return int(asked)


def start(device: Device, cache: Cache, weights: Weights, context: int, progress: bool) -> Engine:
    tiling = HARDWARE if device.tuning(1).hardware else SOFTWARE
    schedule = Layered(cache, weights, tiling, device.max_binding_words)
    if schedule.storage.has_blank_norm:
        warn("A norm of this model is all zeros, as in a file that was only partly copied.")
    with _bar(schedule.storage.matrix_words, progress) as advance:
        runner = _allocate(device, schedule)  # All of it first, so that a failure comes quickly.
        for buffer, offset, words in schedule.storage.contents():
            runner.write(buffer, words, offset)
            advance(len(words))
    return Engine(runner, cache, schedule.batch, schedule.unsplit, context)


def _allocate(device: Device, schedule: Layered) -> Runner:
    buffers = schedule.program.buffers
    words = sum(buffer.words for buffer in buffers.values())
    too_large = f"This model is too large for {device.info.name}: it needs {size_text(words)}"
    # A software adapter is granted any amount, and the process is killed when it uses too much.
    if device.info.kind == "software" and words > (most := _host_words()):
        raise DeviceError(f"{too_large}, and this machine has {size_text(most)}. {_SMALLER}")
    if (largest := max(buffer.words for buffer in buffers.values())) > device.max_binding_words:
        raise DeviceError(
            f"{too_large}, with {size_text(largest)} in one buffer, where the limit is "
            f"{size_text(device.max_binding_words)}. {_SMALLER}"
        )
    with suppress(OutOfMemory):
        return Runner(device, schedule.program)
    # Raised out here, so that no traceback holds on to the buffers that were granted.
    raise DeviceError(f"{too_large}, and the device does not have that much free. {_SMALLER}")


def _host_words() -> int:
    if sys.platform == "win32":  # It refuses memory that it does not have.
        return sys.maxsize
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            size = min(size, int(Path(limit).read_text("ascii")))
    return size // 4


@contextmanager
def _bar(words: int, shown: bool) -> Iterator[Callable[[int], object]]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = "Loading", progress.BarColumn(), progress.DownloadColumn()
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    with progress.Progress(
        *columns, console=console, transient=True, disable=hidden, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=4 * words)
        yield lambda done: bar.advance(task, 4 * done)
