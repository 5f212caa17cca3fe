"""What an adapter offers beyond WebGPU's baseline, and so how kernels are tuned for it."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import Any

from wgfuse.core.errors import DeviceError
from wgfuse.core.tuning import FLOAT64, INT64, SUBGROUPS, Tuner, Tuning
from wgfuse.runtime.device import Device, probe

TEAMS = 1, 2, 4, 8, 16, 32
WORKGROUPS = 32, 64, 128, 256, 512, 1024
GROUPS = tuple(2**power for power in range(11))
MAX_SPARE_BINDINGS = 6
INTEL, NVIDIA = 0x8086, 0x10DE
LEAST_ON_INTEL = 8  # Its drivers choose a subgroup's size anew for each kernel.

# For each kind of GPU, this maps a number of rows to the lanes that are then spare for each row.
# WebGPU does not tell a GPU's size, and to time it would make the last bits of a result vary from
# run to run, so its kind has to do.
SPARE_LANES = {"DiscreteGPU": {4_608: 10.0, 12_288: 2.5}, "IntegratedGPU": {512: 10.0, 1_536: 2.5}}
THREADS = {"DiscreteGPU": 2**18, "IntegratedGPU": 2**15}  # About as many as each runs at once.

_NATIVE_NAMES = {SUBGROUPS: "subgroup", INT64: "shader-int64", FLOAT64: "shader-f64"}

_PROBE = """
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(64)
fn main(@builtin(subgroup_size) size: u32) {
    words[0] = size;
}
"""


def features_of(adapter: Any) -> dict[str, str]:
    """The adapter's optional features that kernels can use, each with wgpu's name for it."""
    return {ours: name for ours, name in _NATIVE_NAMES.items() if name in adapter.features}


def tuner_for(device: Any, adapter: Any, features: Collection[str], strict: bool) -> Tuner:
    hardware, asked = device.info.kind == "gpu", _requested_lanes()
    # A software adapter runs a subgroup on one core, and a few rows fill that.
    teams = SUBGROUPS in features and (asked or hardware)
    largest = _least_subgroup(device, adapter) if teams else 1
    lanes = (min(asked, largest),) if asked else tuple(n for n in TEAMS if n <= largest)
    nvidia = adapter.info["vendor_id"] == NVIDIA
    software, int64 = device.info.kind == "software", INT64 in features
    float64 = int64 and FLOAT64 in features  # The bits of a float64 are reached through a u64.
    full = Tuning(lanes, int64=int64, float64=float64, hardware=hardware, software=software)
    full = full._replace(nvidia=nvidia, strict=strict, workgroups=())
    if hardware:
        bindings = device.native.limits["max-storage-buffers-per-shader-stage"]
        full = full._replace(spare_bindings=min(bindings - 8, MAX_SPARE_BINDINGS))
    if nvidia:  # It keeps a thread's own memory in the nearest cache, but writes buffers through.
        full = full._replace(private_array=1024)
    if hardware and not asked and not device.restricts_barriers:
        full = _with_workgroups(
            full, device.native.limits, THREADS.get(adapter.info["adapter_type"], full.threads)
        )
    spare = SPARE_LANES.get(adapter.info["adapter_type"], {})
    idle = {most: full._replace(spare_lanes=count) for most, count in spare.items()}
    return lambda rows: next((tuning for most, tuning in idle.items() if rows <= most), full)


def _with_workgroups(tuning: Tuning, limits: Mapping[str, int], threads: int) -> Tuning:
    most = min(
        limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]
    )
    return tuning._replace(
        workgroups=tuple(size for size in WORKGROUPS if size <= most),
        workgroup_words=limits["max-compute-workgroup-storage-size"] // 4,
        groups=GROUPS,
        threads=threads,
    )


def _requested_lanes() -> int:
    asked = os.environ.get("WGFUSE_LANES", "").strip()
    if asked and asked not in map(str, TEAMS):
        raise DeviceError(f"WGFUSE_LANES must be one of {TEAMS}, not {asked!r}.")
    return int(asked or 0)


def _least_subgroup(device: Device, adapter: Any) -> int:
    """Measures it, as wgpu does not pass on the driver's figure. Each team also checks it."""
    (size,) = probe(device, _PROBE, [0])
    return min(size, LEAST_ON_INTEL) if adapter.info["vendor_id"] == INTEL else size
