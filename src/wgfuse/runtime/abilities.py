"""What an adapter offers beyond WebGPU's baseline, and so how kernels are tuned for it."""

from __future__ import annotations

import os
from typing import Any

from wgfuse.core.errors import DeviceError
from wgfuse.core.tuning import INT64, SUBGROUPS, Tuning
from wgfuse.runtime.submission import has_direct_route

TEAMS = 1, 2, 4, 8, 16, 32
LEAST_SUBGROUP = 4  # That WebGPU allows.

# Up to so many rows leave a GPU partly idle. WebGPU does not tell a GPU's size, and to time it
# would make the last bits of a result depend on the day, so its kind has to do.
FEW_ROWS = {"DiscreteGPU": 12_288, "IntegratedGPU": 1_024}

_NATIVE_NAMES = {SUBGROUPS: "subgroup", INT64: "shader-int64"}


class Abilities:
    def __init__(self, adapter: Any, baseline: bool) -> None:
        offered = () if baseline else adapter.features
        self.features = {ours: name for ours, name in _NATIVE_NAMES.items() if name in offered}
        kind = adapter.info["adapter_type"]
        self._few_rows = FEW_ROWS.get(kind, 0)
        largest = _least_subgroup(adapter) if SUBGROUPS in self.features else 1
        possible = tuple(lanes for lanes in TEAMS if lanes <= largest)
        # A software adapter has a core to a subgroup, and a few rows fill that.
        lanes = _asked_for(possible) or ((1,) if kind == "CPU" else possible)
        self._tunings = [
            Tuning(lanes, few and len(lanes) > 1, INT64 in self.features) for few in (False, True)
        ]

    def tuning(self, rows: int) -> Tuning:
        return self._tunings[rows <= self._few_rows]


def _asked_for(possible: tuple[int, ...]) -> tuple[int, ...]:
    asked = os.environ.get("WGFUSE_LANES", "").strip()
    if asked and asked not in map(str, TEAMS):
        raise DeviceError(f"WGFUSE_LANES must be one of {TEAMS}, not {asked!r}.")
    return (min(int(asked), possible[-1]),) if asked else ()


def _least_subgroup(adapter: Any) -> int:
    """Some drivers choose a size for each kernel. wgpu-py does not pass on their range."""
    if not has_direct_route():
        return LEAST_SUBGROUP
    from wgpu.backends.wgpu_native import _api

    info = _api.ffi.new("WGPUAdapterInfo *")
    _api.lib.wgpuAdapterGetInfo(adapter._internal, info)
    least = int(info.subgroupMinSize)
    _api.lib.wgpuAdapterInfoFreeMembers(info[0])
    return max(least, LEAST_SUBGROUP)
