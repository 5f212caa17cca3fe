"""Finds the WebGPU adapters, and says what is known of each before it is opened."""

from __future__ import annotations

import ctypes.util
import os
import platform
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import wgpu

from wgfuse.runtime.device import DeviceInfo

_KINDS = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
# Of one GPU's back ends, Vulkan has float64 and no fast math, and OpenGL has the least.
_BACK_ENDS = {"Vulkan": 0, "Metal": 0, "D3D12": 1}

_has_dxc = False


def find_adapters() -> dict[DeviceInfo, Any]:
    """Every adapter, the most promising first."""
    if sys.platform == "win32":
        _prefer_dxc()
    with _runtime_folder():
        found = wgpu.gpu.enumerate_adapters_sync()

    def rank(adapter: Any) -> tuple[int, int]:
        info = adapter.info
        return _KINDS.get(info["adapter_type"], 2), _BACK_ENDS.get(info["backend_type"], 2)

    described: dict[DeviceInfo, Any] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for adapter in sorted(found, key=rank):
        name, backend = key = adapter.info["device"], adapter.info["backend_type"]
        seen[key] += 1
        name += f" #{seen[key]}" if seen[key] > 1 else ""
        kind: Any = "software" if adapter.info["adapter_type"] == "CPU" else "gpu"
        described[DeviceInfo(name, kind, backend, adapter.info["description"])] = adapter
    return described


def has_fast_math(info: DeviceInfo) -> bool:
    """wgpu leaves fast math on in the compilers of Metal, Direct3D and OpenGL (wgpu 9561).

    On a Mac, Vulkan is a layer over Metal.
    """
    return info.backend != "Vulkan" or sys.platform == "darwin"


def uses_fxc(info: DeviceInfo) -> bool:
    return info.backend == "D3D12" and not _has_dxc


def identity(info: DeviceInfo, adapter: Any) -> dict[str, str]:
    """All that decides how kernels are compiled. Metal's driver is a part of the system."""
    return {
        "device": info.name,
        "id": f"{adapter.info['vendor_id']:04x}:{adapter.info['device_id']:04x}",
        "backend": info.backend + " with FXC" * uses_fxc(info),
        "driver": info.driver,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "wgpu": wgpu.__version__,
    }


def _prefer_dxc() -> None:
    """wgpu has Direct3D compile with FXC unless it is shown DXC, which does not come with it."""
    global _has_dxc
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    if path := ctypes.util.find_library("dxcompiler"):
        with suppress(RuntimeError):  # The program has used wgpu already, and so made its choice.
            set_instance_extras(dx12_compiler="dxc", dxc_path=path)
            _has_dxc = True


@contextmanager
def _runtime_folder() -> Iterator[None]:
    """Sets `XDG_RUNTIME_DIR` for a while, if it is not set.

    Without it, Mesa prints an error as it looks for a display that is not needed, and some builds
    of lavapipe have nowhere to keep their memory, and crash.
    """
    if os.name != "posix" or "XDG_RUNTIME_DIR" in os.environ:
        yield
        return
    with ExitStack() as stack:
        try:
            os.environ["XDG_RUNTIME_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        except OSError:
            os.environ["XDG_RUNTIME_DIR"] = os.devnull
        stack.callback(os.environ.pop, "XDG_RUNTIME_DIR")
        yield
