"""Keeps each device's `CommandStream`, and knows which of them gets new tensors."""

from __future__ import annotations

from wgfuse.runtime import selection
from wgfuse.runtime.device import Device
from wgfuse.runtime.gpu import GpuDevice
from wgfuse.runtime.stream import CommandStream
from wgfuse.tensors.graph import DeviceProfile

_streams: dict[Device, CommandStream] = {}
_chosen: selection.DeviceChoice = None
_current: CommandStream | None = None


def stream_for(choice: selection.DeviceChoice) -> CommandStream:
    device = selection.select_adapter(choice, "The PyTorch backend")
    assert isinstance(device, GpuDevice)
    with device.lock:  # Two threads must not each make one.
        if device not in _streams or not _streams[device].usable:
            _streams[device] = CommandStream(device)
        return _streams[device]


def choose(choice: selection.DeviceChoice) -> None:
    global _chosen, _current
    _current, _chosen = stream_for(choice), choice


def current() -> CommandStream:
    """The stream that gets new tensors. One that has failed is replaced."""
    if _current is None or not _current.usable:
        choose(_chosen)
    assert _current
    return _current


def profile_of(stream: CommandStream) -> DeviceProfile:
    """What a plan for this stream may assume."""
    return DeviceProfile(stream.device.info.kind == "gpu", stream.bindings, stream.page_words)
