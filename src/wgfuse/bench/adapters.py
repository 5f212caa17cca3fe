"""Which adapters to measure, and at what size."""

from __future__ import annotations

from wgfuse.bench.protocol import SizeName
from wgfuse.core.errors import DeviceError, warn
from wgfuse.runtime import selection
from wgfuse.runtime.device import DeviceInfo

ALL = "all"


def means_all(wanted: str | None) -> bool:
    return (wanted or "").strip().lower() == ALL


def adapters_for(wanted: str | None) -> list[DeviceInfo]:
    if not (found := list(selection.adapters())):
        raise DeviceError(
            f"The benchmark needs a WebGPU adapter, and none was found. {selection.gpu_advice()}"
        )
    if means_all(wanted):
        return [info for info in found if _opens(info)] or found
    try:
        info = found[0] if selection.is_automatic(wanted) else selection.resolve(wanted)
    except DeviceError:
        names = "".join(f"\n  {each}" for each in found)
        raise DeviceError(
            f"No adapter matches that. Give {ALL}, or part of one of:{names}"
        ) from None
    if info.kind == "cpu":
        raise DeviceError(
            "The benchmark measures WebGPU, so it cannot use the CPU runner. Give --adapter gpu: "
            "with no GPU, that takes a software adapter."
        )
    return [info]


def _opens(info: DeviceInfo) -> bool:
    """An old OpenGL is listed as an adapter, though it has no compute shaders."""
    try:
        selection.select(info)
    except DeviceError:
        warn(f"{info} cannot be opened, so it is left out.")
        return False
    return True


def size_for(info: DeviceInfo, quick: bool | None) -> SizeName:
    """The full size would take a software adapter many minutes."""
    return "quick" if (info.kind == "software" if quick is None else quick) else "full"
