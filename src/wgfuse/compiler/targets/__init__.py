"""What a kernel is compiled for. Each `Target` has its own passes, emitter and limits."""

from __future__ import annotations

from typing import Protocol

from wgfuse.compiler.targets.base import Target
from wgfuse.compiler.targets.cpu import CpuTarget
from wgfuse.compiler.targets.gpu import GpuTarget
from wgfuse.core.program import Language
from wgfuse.core.tuning import Tuning

__all__ = ["ANY_GPU", "CpuTarget", "GpuTarget", "Target", "target_of"]

ANY_GPU = GpuTarget()  # Its kernels need no optional feature, so they also run in a browser.

_BY_LANGUAGE = {target.language: target for target in (GpuTarget, CpuTarget)}


class Tunable(Protocol):
    """What the compiler needs to know of a device, which it cannot import from the runtime."""

    language: Language

    def tuning(self, rows: int) -> Tuning: ...


def target_of(device: Tunable, rows: int) -> Target:
    """The target for a kernel that will run so many rows on this device."""
    return _BY_LANGUAGE[device.language](device.tuning(rows))
