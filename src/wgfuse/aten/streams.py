"""Which device runs tensors, and what plans for it may assume."""

from __future__ import annotations

from wgfuse.runtime import selection
from wgfuse.runtime.device import Device
from wgfuse.runtime.gpu import GpuDevice
from wgfuse.runtime.stream import Stream
from wgfuse.tensors.graph import Target

_streams: dict[Device, Stream] = {}
_chosen: selection.DeviceChoice = None
_current: Stream | None = None


def stream_for(choice: selection.DeviceChoice) -> Stream:
    device = selection.select_adapter(choice, "The PyTorch backend")
    assert isinstance(device, GpuDevice)
    if device not in _streams or not _streams[device].usable:
        _streams[device] = Stream(device)
    return _streams[device]


def choose(choice: selection.DeviceChoice) -> None:
    global _chosen, _current
    _current, _chosen = stream_for(choice), choice


def current() -> Stream:
    """That of new tensors."""
    if _current is None or not _current.usable:
        choose(_chosen)
    assert _current
    return _current


def target_for(stream: Stream) -> Target:
    return Target(stream.device.info.kind == "gpu", stream.bindings, stream.pool.page_words)
