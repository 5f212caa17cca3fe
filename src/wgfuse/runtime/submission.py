"""One submit: record the dispatches and the copies, send them, wait, and read what came back."""

from __future__ import annotations

import time
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import wgpu

from wgfuse.core.program import Words
from wgfuse.runtime.copying import copy_into, copy_of

# `NativeSubmitter` uses wgpu-py's private names, so it serves only the versions tested with it.
DIRECT_VERSIONS = {(0, 33)}
# A sleeping thread is slow to wake, so a wait is spent polling for so long, or for as long as the
# work took to record.
SPIN_SECONDS = 0.005
LONGEST_PAUSE = 0.01
# A long run of dispatches goes in batches that double, each recorded while the last one runs.
# They are finished on this thread, as to do that on another is hardly faster.
FIRST_BATCH = 16
LARGEST_BATCH = 128  # The GPU would sit idle while a much larger one was recorded.

_BOUNDS_CHECKS = 1  # This is a flag of wgpu-native's `WGPUShaderRuntimeChecks`.


class Step(NamedTuple):
    """One dispatch, ready to be recorded."""

    pipeline: Any
    bind_group: Any
    width: int
    height: int


# A buffer, and an offset and a size in bytes. Copies are laid end to end in the staging buffer.
Copy = tuple[Any, int, int]


class _Submitted(NamedTuple):
    steps: Sequence[Step]
    copies: Sequence[Copy]
    again: Any  # The same commands, recorded for the next time, or None.


def best_submitter(device: Any, spin: bool) -> Submitter:
    tested = tuple(wgpu.version_info[:2]) in DIRECT_VERSIONS
    return NativeSubmitter(device, spin) if tested else PublicSubmitter(device)


class PublicSubmitter:
    """Submits through wgpu-py's public API, which works with any version."""

    timestamp_seconds: float | None = None  # This API does not give a timestamp's unit.

    def __init__(self, device: Any) -> None:
        self._device = device

    def shader(self, source: str, checks: bool = True) -> Any:
        return self._device.create_shader_module(code=source)

    def send(self, steps: Sequence[Step], queries: Any = None) -> None:
        self._device.queue.submit([self._record(steps).finish()])

    def drains(self, seconds: float) -> bool:
        """The public API cannot ask without waiting, so the queue is taken to be empty."""
        return True

    def write(self, buffer: Any, offset: int, data: Words) -> None:
        """The data goes out ahead of the next submit."""
        self._device.queue.write_buffer(buffer, offset, data)

    def copy(self, source: Copy, target: Any, offset: int) -> None:
        """Sends a copy, with no wait."""
        (buffer, start, size), encoder = source, self._device.create_command_encoder()
        encoder.copy_buffer_to_buffer(buffer, start, target, offset, size)
        self._device.queue.submit([encoder.finish()])

    def drain(self, staging: Any, into: Words) -> None:
        """Waits until the GPU has done with a staging buffer, and copies from its start."""
        staging.map_sync(wgpu.MapMode.READ)
        into[:] = np.frombuffer(staging.read_mapped(0, into.nbytes), np.uint32)
        staging.unmap()

    def fill(self, staging: Any, data: Words) -> None:
        """Waits until the GPU has done with a staging buffer, and copies to its start."""
        staging.map_sync(wgpu.MapMode.WRITE)
        staging.write_mapped(data, 0)
        staging.unmap()

    def _record(self, steps: Sequence[Step]) -> Any:
        encoder = self._device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        for pipeline, bind_group, width, height in steps:
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, bind_group)
            compute.dispatch_workgroups(width, height)
        compute.end()
        return encoder

    def __call__(self, steps: Sequence[Step], copies: Sequence[Copy], staging: Any) -> Words:
        encoder, filled = self._record(steps), 0
        for buffer, offset, size in copies:
            encoder.copy_buffer_to_buffer(buffer, offset, staging, filled, size)
            filled += size
        self._device.queue.submit([encoder.finish()])
        staging.map_sync(wgpu.MapMode.READ)
        data = staging.read_mapped(0, filled)
        staging.unmap()
        return np.frombuffer(data, np.uint32)


class NativeSubmitter:
    """Submits through wgpu-native's C functions.

    The public API wraps each call, submits a second time before it maps, and waits by way of
    another thread. Together those cost more than a small kernel does.
    """

    def __init__(self, device: Any, spin: bool) -> None:
        from wgpu.backends.wgpu_native import _api

        self._device = device
        self._spin = spin
        self._ffi, self._raw, self._checked = _api.ffi, _api.lib, _api.libf
        self._outcomes: dict[int, int] = {}
        self._raised: list[BaseException] = []
        self._requests = 0
        self._last = weakref.WeakKeyDictionary[Any, _Submitted]()  # By their staging buffers.
        outcomes, raised, ffi = self._outcomes, self._raised, self._ffi

        def mapped(status: int, message: Any, request: Any, _: Any) -> None:
            outcomes[int(ffi.cast("uintptr_t", request))] = status

        def interrupted(_: Any, error: BaseException, __: Any) -> None:
            """Ctrl-C can come inside `mapped`, and an exception cannot pass through C."""
            raised.append(error)

        signature = "void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)"
        self._callback = ffi.callback(signature, mapped, onerror=interrupted)
        self._on_map = ffi.new("WGPUBufferMapCallbackInfo *")
        self._on_map.mode = self._raw.WGPUCallbackMode_AllowProcessEvents
        self._on_map.callback = self._callback

    @property
    def timestamp_seconds(self) -> float:
        return float(self._raw.wgpuQueueGetTimestampPeriod(self._device.queue._internal)) * 1e-9

    def shader(self, source: str, checks: bool = True) -> Any:
        """Compiles WGSL without the counter that wgpu adds to each loop in case it is endless.

        No loop is, and that counter can halve the speed of a short one. Without `checks`, it leaves
        indices as they are, too.
        """
        from wgpu.backends.wgpu_native import _api

        ffi, raw = self._ffi, self._raw
        text = ffi.new("char[]", source.encode())
        code = ffi.new("WGPUShaderSourceWGSL *")
        code.chain.sType = raw.WGPUSType_ShaderSourceWGSL
        code.code.data, code.code.length = text, len(text) - 1
        descriptor = ffi.new("WGPUShaderModuleDescriptor *")
        descriptor.nextInChain = ffi.cast("WGPUChainedStruct *", code)
        module = self._checked.wgpuDeviceCreateShaderModuleTrusted(
            self._device._internal, descriptor, _BOUNDS_CHECKS * checks
        )
        return _api.GPUShaderModule("", module, self._device)

    def __call__(self, steps: Sequence[Step], copies: Sequence[Copy], staging: Any) -> Words:
        """Submits, waits, and gives what the copies fetched.

        If `steps` is the very list that it was last time, it will probably come again. So its next
        commands are recorded while the GPU runs these.
        """
        started, target = time.perf_counter(), staging._internal
        last = self._last.pop(staging, None)
        repeats = last and last.steps is steps and last.copies == copies and steps
        if last and repeats and last.again:
            self._submit(last.again)
        else:
            first, batch = 0, FIRST_BATCH
            while len(steps) - first > 2 * batch:
                self._submit(self._record(steps[first : first + batch], (), target))
                first, batch = first + batch, min(2 * batch, LARGEST_BATCH)
            self._submit(self._record(steps[first:], copies, target))
        again = self._record(steps, copies, target) if repeats else None
        self._last[staging] = _Submitted(steps, copies, again)
        filled, recording = sum([size for _, _, size in copies]), time.perf_counter() - started
        data = copy_of(self._map(target, filled, self._raw.WGPUMapMode_Read, recording), staging)
        self._raw.wgpuBufferUnmap(target)
        return data

    def write(self, buffer: Any, offset: int, data: Words) -> None:
        queue, address = self._device.queue._internal, self._ffi.from_buffer(data)
        self._checked.wgpuQueueWriteBuffer(queue, buffer._internal, offset, address, data.nbytes)

    def copy(self, source: Copy, target: Any, offset: int) -> None:
        self._submit(self._record((), [source], target._internal, offset=offset))

    def drain(self, staging: Any, into: Words) -> None:
        mapped = self._map(staging._internal, into.nbytes, self._raw.WGPUMapMode_Read)
        copy_into(into, mapped, staging)
        self._raw.wgpuBufferUnmap(staging._internal)

    def fill(self, staging: Any, data: Words) -> None:
        mapped = self._map(staging._internal, data.nbytes, self._raw.WGPUMapMode_Write)
        copy_into(mapped, data, staging)
        self._raw.wgpuBufferUnmap(staging._internal)

    def send(self, steps: Sequence[Step], queries: Any = None) -> None:
        """Sends one pass, with no wait. `queries` gets the GPU's time at its start and end."""
        descriptor = None
        if queries is not None:
            writes = self._ffi.new("WGPUPassTimestampWrites *")
            writes.querySet, writes.endOfPassWriteIndex = queries._internal, 1
            descriptor = self._ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
        self._submit(self._record(steps, (), None, descriptor))

    def drains(self, seconds: float) -> bool:
        """Whether all the submitted work has ended, or ends within so many seconds."""
        deadline = time.perf_counter() + seconds
        # wgpu-native declares a whole word as the result, and sets only its lowest byte.
        while not self._raw.wgpuDevicePoll(self._device._internal, False, self._ffi.NULL) & 0xFF:
            if time.perf_counter() > deadline:
                return False
            time.sleep(LONGEST_PAUSE)
        return True

    def _submit(self, commands: Any) -> None:
        try:
            self._checked.wgpuQueueSubmit(self._device.queue._internal, 1, [commands])
        finally:
            self._ffi.release(commands)

    def _record(
        self,
        steps: Sequence[Step],
        copies: Sequence[Copy],
        target: Any,
        descriptor: Any = None,
        offset: int = 0,
    ) -> Any:
        """The copies go to `target`, from `offset` on."""
        raw, checked, null, filled = self._raw, self._checked, self._ffi.NULL, offset
        encoder = checked.wgpuDeviceCreateCommandEncoder(self._device._internal, null)
        try:
            if steps or descriptor:
                compute = raw.wgpuCommandEncoderBeginComputePass(encoder, descriptor or null)
                last = None
                for step in steps:
                    if step is not last:
                        pipeline, group, width, height = last = step
                        raw.wgpuComputePassEncoderSetPipeline(compute, pipeline._internal)
                        raw.wgpuComputePassEncoderSetBindGroup(compute, 0, group._internal, 0, null)
                    raw.wgpuComputePassEncoderDispatchWorkgroups(compute, width, height, 1)
                raw.wgpuComputePassEncoderEnd(compute)
                raw.wgpuComputePassEncoderRelease(compute)
            for buffer, start, size in copies:
                raw.wgpuCommandEncoderCopyBufferToBuffer(
                    encoder, buffer._internal, start, target, filled, size
                )
                filled += size
            # Whatever went wrong while recording is raised here.
            commands = checked.wgpuCommandEncoderFinish(encoder, null)
        finally:
            raw.wgpuCommandEncoderRelease(encoder)
        return self._ffi.gc(commands, raw.wgpuCommandBufferRelease)

    def _map(self, buffer: Any, size: int, mode: int, recording: float = 0.0) -> Words:
        """Waits for a buffer, and returns a view of its start, valid until it is unmapped."""
        spin = max(recording, SPIN_SECONDS) if self._spin else 0.0
        raw, null, device = self._raw, self._ffi.NULL, self._device._internal
        request = self._requests = self._requests + 1
        self._on_map.userdata1 = self._ffi.cast("void *", request)
        self._checked.wgpuBufferMapAsync(buffer, mode, 0, size, self._on_map[0])
        started = time.perf_counter()
        while request not in self._outcomes and not self._raised:
            # A blocking poll would ignore Ctrl-C. These pauses add a few percent at most.
            if (waited := time.perf_counter() - started) > spin:
                time.sleep(min(waited / 50, LONGEST_PAUSE))
            raw.wgpuDevicePoll(device, False, null)
        if self._raised:
            raise self._raised.pop()
        if self._outcomes.pop(request) != raw.WGPUMapAsyncStatus_Success:
            raise RuntimeError("its results could not be read back, so it may have been lost")
        if mode == raw.WGPUMapMode_Read:
            address = self._checked.wgpuBufferGetConstMappedRange(buffer, 0, size)
        else:
            address = self._checked.wgpuBufferGetMappedRange(buffer, 0, size)
        return np.frombuffer(self._ffi.buffer(address, size), np.uint32)


Submitter = PublicSubmitter | NativeSubmitter
