"""Lists the devices here, and turns a `device=` argument into an open device."""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, Any

from wgfuse.core.errors import DeviceError, warn
from wgfuse.runtime import cpu
from wgfuse.runtime.device import Device, DeviceInfo
from wgfuse.runtime.verdicts import DeviceRefused, Verdict

if TYPE_CHECKING:
    from wgfuse.runtime.gpu import GpuDevice

DeviceChoice = str | DeviceInfo | Device | None

_ADVICE = {
    "linux": (
        "Install your GPU's Vulkan driver and the Vulkan loader. On Debian or Ubuntu, `apt install "
        "libvulkan1 mesa-vulkan-drivers` covers AMD and Intel; NVIDIA's own driver includes "
        "Vulkan, and needs only libvulkan1. In a container, pass the GPU in: for NVIDIA, `--gpus "
        "all -e NVIDIA_DRIVER_CAPABILITIES=all`. Then check with `vulkaninfo --summary`."
    ),
    "darwin": "wgfuse uses Metal, which every recent Mac has, but a virtual machine may lack.",
    "win32": "Update your graphics driver: wgfuse needs Direct3D 12 or Vulkan.",
}

_open: dict[DeviceInfo, Device] = {}
_spares: dict[DeviceInfo, list[Device]] = {}
_refused: set[DeviceInfo] = set()


def gpu_advice() -> str:
    """How to get a GPU working on this system."""
    return _ADVICE.get(sys.platform, _ADVICE["linux"])


@functools.cache
def adapters() -> dict[DeviceInfo, Any]:
    """Loading wgpu takes a moment, so it waits until a GPU is asked about."""
    try:
        from wgfuse.runtime import gpu

        return gpu.find_adapters()
    except (ImportError, OSError, RuntimeError):  # wgpu's own library does not load here.
        return {}


def devices() -> list[DeviceInfo]:
    """Lists the devices that can run kernels on this machine.

    Any entry, or part of its name, can be passed as `device=`. To list a device does not open it,
    so one may still be refused at its first use, if its driver gives wrong answers.

    Returns:
        The devices in the order that `device="auto"` prefers them: GPUs, then the CPU runner, and
            then software adapters. The CPU runner is always there.
    """
    order = ["gpu", "cpu", "software"]
    return sorted([*adapters(), cpu.describe()], key=lambda info: order.index(info.kind))


def resolve(choice: str | DeviceInfo | None = None) -> DeviceInfo:
    """Which device a `device=` argument means."""
    return choice if isinstance(choice, DeviceInfo) else _find(_wanted(choice))


def is_automatic(choice: str | DeviceInfo | None) -> bool:
    return not isinstance(choice, DeviceInfo) and _wanted(choice).lower() == "auto"


def select(choice: DeviceChoice = None) -> Device:
    """Opens the chosen device. While that is stalled, a spare on its adapter takes the work."""
    if isinstance(choice, Device):
        return choice
    device = _opened(choice)
    if not device.stalled:
        return device
    spares = _spares.setdefault(device.info, [])
    if ready := next((each for each in spares if each.usable and not each.stalled), None):
        return ready
    spares.append(open_adapter(device.info))
    return spares[-1]


def _opened(choice: str | DeviceInfo | None) -> Device:
    info = resolve(choice)
    if info not in _open or not _open[info].usable:
        try:
            _open[info] = cpu.CpuDevice() if info.kind == "cpu" else open_adapter(info)
        except DeviceRefused as refusal:
            _refused.add(info)
            _find.cache_clear()
            if resolve(choice) == info:
                raise
            warn(f"{refusal} Using {resolve(choice)} in its place.")
            return _opened(choice)
    return _open[info]


def select_adapter(choice: DeviceChoice, user: str) -> Device:
    """As `select`, for kernels that exist only in WGSL. `user` names them in the errors."""
    if isinstance(choice, Device):
        return choice
    if is_automatic(choice):
        if not adapters():
            raise DeviceError(f"{user} needs a WebGPU adapter, and none was found. {gpu_advice()}")
        choice = "gpu"
    if resolve(choice).kind == "cpu":
        raise DeviceError(
            f'{user} needs a WebGPU adapter, and cannot use the CPU runner. Use "gpu" as the '
            "device: with no GPU, that takes a software adapter."
        )
    return _opened(choice)


def _wanted(choice: object) -> str:
    if choice is None:
        return os.environ.get("WGFUSE_DEVICE", "").strip() or "auto"
    if not isinstance(choice, str):
        raise TypeError(
            '`device` must be "auto", "gpu", "cpu", part of an adapter\'s name, or an entry of '
            f"`wgfuse.devices()`, not {choice!r}."
        )
    return choice.strip()


@functools.cache
def _find(wanted: str) -> DeviceInfo:
    key = wanted.lower()
    if key == "cpu":
        return cpu.describe()
    if key == "auto":
        return min(devices(), key=_refused.__contains__)
    if key == "gpu":
        if not adapters():
            raise DeviceError(
                f'No WebGPU adapter was found; device="cpu" needs none. {gpu_advice()}'
            )
        return min(adapters(), key=_refused.__contains__)
    for info in devices():
        if key and key in str(info).lower():
            return info
    found = "".join(f"\n  {info}" for info in devices())
    raise DeviceError(
        f'No device matches {wanted!r}. Use "auto", "gpu", "cpu", or part of one of these:{found}'
    )


def close(info: DeviceInfo) -> None:
    """Forgets an open device, so that the next call opens it again under the latest verdict."""
    _open.pop(info, None)
    _spares.pop(info, None)
    _refused.discard(info)
    _find.cache_clear()


def open_adapter(info: DeviceInfo, verdict: Verdict | None = None) -> GpuDevice:
    """Opens a new device that no other caller shares."""
    if info not in adapters():
        raise DeviceError(f"{info} is not on this machine.")
    from wgfuse.runtime import gpu

    return gpu.GpuDevice(info, adapters()[info], verdict=verdict)
