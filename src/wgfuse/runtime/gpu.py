"""A WebGPU device, through wgpu: its pipelines, its buffers, and the executor under a `Runner`."""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np
import wgpu

from wgfuse.core.errors import DeviceError, OutOfMemory
from wgfuse.core.program import VECTOR_WORDS, Binding, CompiledKernel, Dispatch, Words
from wgfuse.core.status import MAX_FUEL, STATUS
from wgfuse.core.tuning import Tuning, relaxed
from wgfuse.runtime import adapters, background, checks, host_memory, verdicts
from wgfuse.runtime.capabilities import NVIDIA, features_of, tuner_for
from wgfuse.runtime.device import Device, DeviceInfo, Executor, Memory, Watcher, Window, size_text
from wgfuse.runtime.dot_speed import has_fast_dots
from wgfuse.runtime.loop_limit import safe_fuel
from wgfuse.runtime.pool import SPARE_WORDS, BufferPool, PoolEntry
from wgfuse.runtime.queue import CommandQueue, Pipeline, StagingBuffer, grid, native_buffer
from wgfuse.runtime.submission import Step
from wgfuse.runtime.verdicts import DeviceRefused, Verdict

MAX_COMPILER_THREADS = 8
DRAIN_SECONDS = 1.0  # Work that Ctrl-C leaves in the queue should have ended after so long.
MAX_INDEX_WORDS = 2**29  # Kernels index with int32, and drivers turn that into bytes.
# A buffer that must start as zeros is reused only up to this size. A larger one takes long to
# clear, and its owner expects the memory to be freed with it.
MAX_CLEARED_WORDS = 2**14
BIND_GROUPS = 8  # An executor keeps so many for each dispatch, as a loop alternates its arrays.

# These are the limits that a browser grants unless it is asked for more.
DEFAULT_LIMITS = {
    "max-buffer-size": 2**28,
    "max-storage-buffer-binding-size": 2**27,
    "max-storage-buffers-per-shader-stage": 8,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-storage-size": 2**14,
    "min-storage-buffer-offset-alignment": 256,
}

_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_ZEROS = np.zeros(MAX_CLEARED_WORDS, np.uint32)

P = ParamSpec("P")
R = TypeVar("R")

_owner = os.getpid()  # Drivers do not survive a fork, and this module is where one first starts.


def _check_process() -> None:
    if os.getpid() != _owner:
        raise DeviceError(
            "This process was forked after its parent had used the GPU, and GPU drivers do not "
            'survive that. Start workers with multiprocessing\'s "spawn" method, or use '
            'device="cpu".'
        )


def find_adapters() -> dict[DeviceInfo, Any]:
    _check_process()
    return adapters.find_adapters()


def driver_call(method: Callable[P, R]) -> Callable[P, R]:
    """Has a method hold the lock of its object's `device`, and fail with `DeviceError`."""

    @functools.wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        device: GpuDevice = args[0].device  # type: ignore[attr-defined]
        _check_process()
        if device.lost:
            raise DeviceError(
                f"{device.info.name} was lost, and all that was on it. The next call starts "
                "afresh, but arrays from `to_device` must be made again, and models loaded again."
            )
        try:
            with device.lock:
                return method(*args, **kwargs)
        except KeyboardInterrupt:
            device.interrupted_at = time.perf_counter()
            raise
        except (wgpu.GPUError, RuntimeError) as error:
            # wgpu only logs a lost device, but every later call fails and says so.
            device.lost = "lost" in str(error).lower()
            raise DeviceError(f"{device.info.name} failed: {error}") from error

    return guarded


class GpuDevice(Device):
    language = "wgsl"

    def __init__(
        self,
        info: DeviceInfo,
        adapter: Any,
        limits: Mapping[str, int] = {},
        timed: bool = False,
        verdict: Verdict | None = None,
    ) -> None:
        """Opens an adapter with all that it offers, or else with `limits` and no optional feature.

        A `timed` device also has timestamp queries, where they are offered. The driver is checked
        before it is used, unless a `verdict` is given or one has been cached.
        """
        _check_process()
        self.info = info
        self.lost = False
        self.interrupted_at: float | None = None  # It is reset once the queue has drained.
        self.lock = threading.RLock()
        self.features = {} if limits else features_of(adapter)
        self.timed = timed and "timestamp-query" in adapter.features
        try:
            self.native = adapter.request_device_sync(
                required_features=[*self.features.values(), *["timestamp-query"] * self.timed],
                required_limits=dict(limits),
            )
        except (wgpu.GPUError, RuntimeError) as error:
            raise DeviceError(f"{info.name} cannot be opened: {error}") from error
        granted = self.native.limits
        self.max_buffer_words = granted["max-buffer-size"] // 4 & -VECTOR_WORDS
        binding_words = min(granted["max-storage-buffer-binding-size"] // 4, MAX_INDEX_WORDS)
        self.max_binding_words = min(binding_words & -VECTOR_WORDS, self.max_buffer_words)
        hardware = info.kind == "gpu"
        self.integrated = adapter.info["adapter_type"] == "IntegratedGPU"
        self.dispatch_fuel, self.width = (2**32, 2**18) if hardware else (2**24, 2**10)
        if hardware and not self.integrated:
            self.idle_words = 2**28
        self.queue = CommandQueue(self.native, spin=hardware)
        self.pool = BufferPool(self._create_buffer, self._destroy_buffers)
        self.shader = self.queue.submitter.shader
        # Its hardware keeps each access within its buffer.
        self._guards_buffers = adapter.info["vendor_id"] == NVIDIA and info.backend == "Vulkan"
        self.restricts_barriers = adapters.uses_fxc(info)
        self.pipeline = functools.lru_cache(maxsize=256)(self._pipeline)
        self.verdict = Verdict(strict=True)  # The checks themselves must run as written.
        self.verdict = verdict or self._checked(adapter, whole=not limits)
        if self.verdict.refused:
            raise DeviceRefused(str(info), self.verdict)
        for feature in self.verdict.unused:
            self.features.pop(feature, None)
        self._tuner = tuner_for(self, adapter, self.features, self.verdict.strict)

    def _checked(self, adapter: Any, whole: bool) -> Verdict:
        """A verdict is cached only if it is on the `whole` adapter, with all its features."""
        key = checks.key_for(adapters.identity(self.info, adapter))
        if remembered := verdicts.recall(key):
            return remembered
        verdict = checks.examine(self, self.features, adapters.has_fast_math(self.info))
        if whole:
            verdicts.keep(key, verdict)
        return verdict

    @property
    def device(self) -> GpuDevice:
        return self

    def tuning(self, rows: int) -> Tuning:
        return self._tuner(rows)

    @functools.cached_property
    def max_fuel(self) -> int:
        """Only software drivers are known to limit loops, and a kernel notices if another does."""
        return safe_fuel(self) if self.info.kind == "software" else MAX_FUEL

    @functools.cached_property
    def fast_dots(self) -> bool:
        return self.info.kind == "gpu" and has_fast_dots(self)

    @property
    def usable(self) -> bool:
        return not self.lost

    @property
    def stalled(self) -> bool:
        """Lavapipe compiles a kernel as it first runs it, and nothing can cancel that."""
        if self.interrupted_at is None or self.info.backend.startswith("OpenGL"):
            return False
        with self.lock:
            if self.queue.submitter.drains(
                self.interrupted_at + DRAIN_SECONDS - time.perf_counter()
            ):
                self.interrupted_at = None
        return self.interrupted_at is not None

    @driver_call
    def allocate(self, words: int) -> GpuMemory:
        if words > self.max_buffer_words:
            raise DeviceError(
                f"A buffer of {size_text(words)} is too large for {self.info.name}, whose limit "
                f"is {size_text(self.max_buffer_words)}. Given a NumPy array, `map` works through "
                "it in parts."
            )
        memory = GpuMemory(self, words, pooled=words <= MAX_CLEARED_WORDS)
        if words <= MAX_CLEARED_WORDS:
            self.queue.write(memory.native, 0, _ZEROS[:words])
        return memory

    @driver_call
    def empty(self, words: int) -> GpuMemory:
        if words > min(SPARE_WORDS, self.max_buffer_words):
            return self.allocate(words)
        return GpuMemory(self, words, pooled=True)

    @driver_call
    def _create_buffer(self, words: int) -> Any:
        try:
            return self.native.create_buffer(size=4 * _in_vectors(words), usage=_STORAGE)
        except wgpu.GPUError as error:
            # wgpu-native calls it a validation error.
            if isinstance(error, MemoryError) or "not enough memory" in str(error).lower():
                raise OutOfMemory(f"{self.info.name} has run out of memory.") from error
            raise

    @driver_call
    def _destroy_buffers(self, buffers: Sequence[Any]) -> None:
        self.queue.wait(buffers[0])  # The driver frees nothing that queued work may still use.
        for buffer in buffers:
            buffer.destroy()

    @driver_call
    def load(self, kernels: Mapping[str, CompiledKernel]) -> _GpuExecutor:
        return _GpuExecutor(self, kernels)

    def pipelines(self, kernels: Iterable[CompiledKernel]) -> list[Pipeline]:
        """Compiles kernels in parallel, except on OpenGL, whose threads share one context."""
        calls = [
            functools.partial(self.pipeline, self._source(it), it.bindings, it.clamped)
            for it in kernels
        ]
        if self.info.backend.startswith("OpenGL"):
            return [call() for call in calls]
        return background.run_all(calls, min(os.cpu_count() or 1, MAX_COMPILER_THREADS))

    def _source(self, kernel: CompiledKernel) -> str:
        source = kernel.source_for("wgsl", self.features)
        return source if self.verdict.strict else relaxed(source)

    def _pipeline(
        self, source: str, bindings: tuple[Binding, ...], clamped: bool = False
    ) -> Pipeline:
        entries = [
            {
                "binding": number,
                "visibility": wgpu.ShaderStage.COMPUTE,
                "buffer": {"type": "storage" if binding.writable else "read-only-storage"},
            }
            for number, binding in enumerate([Binding(STATUS, True), *bindings])
        ]
        layout = self.native.create_bind_group_layout(entries=entries)
        pipeline = self.native.create_compute_pipeline(
            layout=self.native.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={
                "module": self.shader(source, not (clamped and self._guards_buffers)),
                "entry_point": "main",
            },
        )
        return Pipeline(pipeline, layout)

    def bind(self, pipeline: Pipeline, ranges: Sequence[tuple[Any, int, int]]) -> Any:
        """Makes a bind group. Each range is wgpu's buffer, and an offset and a size in words."""
        entries = [
            {"binding": number, "resource": {"buffer": buffer, "offset": 4 * at, "size": 4 * words}}
            for number, (buffer, at, words) in enumerate(ranges)
        ]
        return self.native.create_bind_group(layout=pipeline.layout, entries=entries)


def _in_vectors(words: int) -> int:
    """Rounds up, as a kernel may load the last words of an input as part of a vector."""
    return words + -words % VECTOR_WORDS


class GpuMemory(Memory):
    """A `pooled` one starts with any contents, and its buffer is reused once it is dropped."""

    _entry: PoolEntry | None = None

    def __init__(self, device: GpuDevice, words: int, pooled: bool) -> None:
        """The caller must hold the device's lock."""
        self.device = device
        self.words = words
        if pooled:
            self._entry = _, _, self.native = device.pool.take(words)
        else:
            self.native = device.pool.create(words)

    def __del__(self) -> None:
        if self._entry:
            self.device.pool.returned.append(self._entry)

    @driver_call
    def write(self, offset: int, data: Words) -> None:
        self.device.queue.write(native_buffer(self), offset, data)

    def read(self, offset: int, words: int) -> Words:
        self.read_into(offset, result := host_memory.empty(words))
        return result

    @driver_call
    def read_into(self, offset: int, into: Words) -> None:
        if len(into):
            self.device.queue.read(native_buffer(self), offset, into)

    @driver_call
    def copy_from(self, source: Window, offset: int) -> None:
        self.device.queue.copy(source, native_buffer(self), offset)

    def free(self) -> None:
        buffer, entry, self.native, self._entry = self.native, self._entry, None, None
        if entry:
            self.device.pool.returned.append(entry)
        elif buffer is not None and os.getpid() == _owner and not self.device.lost:
            buffer.destroy()


class _GpuExecutor(Executor):
    def __init__(self, device: GpuDevice, kernels: Mapping[str, CompiledKernel]) -> None:
        self.device = device
        self._kernels = kernels
        self._pipelines = dict(zip(kernels, device.pipelines(kernels.values()), strict=True))
        self._steps: dict[Dispatch, dict[tuple[Any, ...], Step]] = {}
        self._last: tuple[object, list[Step]] = None, []
        self._staging = StagingBuffer()

    def steps(
        self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Window], ticks: int = 1
    ) -> list[Step]:
        """The GPU is idle while these are made, so a submit like the last gets the same list."""
        if self._last[0] != (dispatches, buffers, ticks):
            steps = [self._step(dispatch, buffers) for dispatch in dispatches]
            self._last = (dispatches[:], dict(buffers), ticks), steps * ticks
        return self._last[1]

    def _step(self, dispatch: Dispatch, buffers: Mapping[str, Window]) -> Step:
        """Steps are found by wgpu's buffers, as the pool hands the same ones out again."""
        windows = [buffers[name] for name in (STATUS, *dispatch.buffers)]
        ranges = tuple([(native_buffer(memory), at, words) for memory, at, words in windows])
        known = self._steps.setdefault(dispatch, {})
        if (step := known.pop(ranges, None)) is None:
            pipeline = self._pipelines[dispatch.kernel]
            workgroups = -(-dispatch.threads // self._kernels[dispatch.kernel].workgroup_size)
            inputs = False, *(not it.writable for it in self._kernels[dispatch.kernel].bindings)
            whole = [
                (buffer, at, _in_vectors(words) if read_only else words)
                for (buffer, at, words), read_only in zip(ranges, inputs, strict=True)
            ]
            group = self.device.bind(pipeline, whole)
            step = Step(pipeline.native, group, *grid(max(workgroups, 1)))
            for old in list(known)[: 1 - BIND_GROUPS]:
                del known[old]
        known[ranges] = step
        return step

    @driver_call
    def submit(
        self,
        dispatches: Sequence[Dispatch],
        ticks: int,
        buffers: Mapping[str, Window],
        fetch: Sequence[Window],
        watcher: Watcher | None = None,
    ) -> list[Words]:
        return self.device.queue.submit(
            self.steps(dispatches, buffers, ticks), fetch, self._staging
        )

    @driver_call
    def send(
        self, dispatches: Sequence[Dispatch], ticks: int, buffers: Mapping[str, Window]
    ) -> None:
        self.device.queue.send(self.steps(dispatches, buffers, ticks))
