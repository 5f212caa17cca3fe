"""Gets a model onto a device, or says why it cannot go there."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from wgfuse.core import checks
from wgfuse.core.errors import DeviceError, ModelError, OutOfMemory
from wgfuse.core.program import Program
from wgfuse.llm.cache import Cache
from wgfuse.llm.config import Config
from wgfuse.llm.engines.base import Engine
from wgfuse.llm.engines.choice import SCHEDULES, SINGLE_DISPATCH, Alternative, Engines
from wgfuse.llm.engines.paged import PagedEngine
from wgfuse.llm.engines.workgroup import WorkgroupEngine
from wgfuse.llm.load_options import LoadOptions
from wgfuse.llm.schedules import workgroup
from wgfuse.llm.schedules.layered import Layered
from wgfuse.llm.schedules.unfused import Unfused
from wgfuse.llm.tiling import HARDWARE, SOFTWARE, Tiling
from wgfuse.llm.weights import Weights
from wgfuse.runtime import selection
from wgfuse.runtime.device import Device, size_text
from wgfuse.runtime.runner import Runner

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_SMALLER = 'Try quantize="int4", or a smaller model.'


class Loader:
    """The options of a load. They are checked first, as a download may follow."""

    def __init__(
        self,
        quantize: str | None,
        cache: str,
        context: int | None,
        schedule: str,
        device: selection.DeviceChoice,
        progress: bool | None,
    ) -> None:
        self._load_options = LoadOptions(quantize, cache, context)
        self._schedule, self.progress = checks.choice("schedule", schedule, SCHEDULES), progress
        self.device = selection.select_adapter(device, "A language model")
        self._tiling = _tiling_for(self.device)

    def context(self, config: Config) -> int:
        """The most tokens in a sequence, or an error if the model cannot be loaded as asked.

        Each layer's cache is one binding. In the workgroup schedule, the whole cache is.
        """
        cache, words = self._load_options.cache(config), self.device.max_binding_words
        fits, hint = cache.max_tokens(words), ""
        if self._schedule in SINGLE_DISPATCH:
            if reason := workgroup.unsupported_reason(cache):
                raise ModelError(f'This model cannot have schedule="{self._schedule}": {reason}.')
            fits, hint = workgroup.max_tokens(config, words), ' schedule="layered" holds more.'
        return self._load_options.context(config, fits, f"on {self.device.info.name}", hint)

    def start(self, config: Config, weights: Weights) -> Engines:
        cache, context = self._load_options.cache(config), self.context(config)
        weights, schedule = self._load_options.weights(config, weights), self._schedule
        if schedule in SINGLE_DISPATCH:
            return Engines(schedule, self._single_dispatch(cache, weights)())
        main = self._layered(cache, weights, context)
        if schedule != "auto":
            return Engines(schedule, main)
        fits = workgroup.max_tokens(config, self.device.max_binding_words)
        if workgroup.unsupported_reason(cache) or context > fits or self.device.restricts_barriers:
            return Engines("layered", main)
        is_faster = partial(self._tiling.costs.favour_workgroup, config)
        return Engines(
            "layered", main, Alternative(self._single_dispatch(cache, weights), is_faster)
        )

    def _layered(self, cache: Cache, weights: Weights, context: int) -> Engine:
        kind = Unfused if self._schedule == "unfused" else Layered
        schedule = kind(cache, weights, self._tiling, self.device.max_binding_words)
        with bar("Loading", schedule.storage.matrix_words, self.progress) as advance:
            runner = _allocate(self.device, schedule.program)  # First, to fail quickly.
            for buffer, offset, words in schedule.storage.contents():
                runner.write(buffer, words, offset)
                advance(len(words))
        return PagedEngine(runner, cache, schedule.batch, schedule.unsplit, context)

    def _single_dispatch(self, cache: Cache, weights: Weights) -> Callable[[], Engine]:
        """The weights are read now, as their files may be gone by the time that it is called."""
        threads = 1 if self._schedule == "thread" else self._tiling.row_threads
        program = workgroup.program(
            cache.config, weights, threads, self._tiling.rolls(cache.config)
        )
        return lambda: WorkgroupEngine(
            _allocate(self.device, program), cache, self._tiling.chunk_tokens
        )


def _tiling_for(device: Device) -> Tiling:
    if not device.tuning(1).hardware:
        return SOFTWARE
    with suppress(OutOfMemory):  # Then the model will not fit either, and its error says more.
        if device.fast_dots:
            return HARDWARE
    return HARDWARE._replace(integers_from=None)


def _allocate(device: Device, program: Program) -> Runner:
    buffers = program.buffers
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
        return Runner(device, program)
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
def bar(title: str, words: int, shown: bool | None) -> Iterator[Callable[[int], object]]:
    """By default, it shows at a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    shown = bool(sys.stderr and sys.stderr.isatty()) if shown is None else shown
    columns = title, progress.BarColumn(), progress.DownloadColumn()
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    with progress.Progress(
        *columns, console=console, transient=True, disable=hidden, redirect_stdout=False
    ) as display:
        task = display.add_task("", total=4 * words)
        yield lambda done: display.advance(task, 4 * done)
