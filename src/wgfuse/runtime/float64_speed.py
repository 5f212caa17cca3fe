"""Chooses between a GPU and the CPU runner for float64 work, which most GPUs do slowly.

The choice follows from the kind of GPU, the number of cores and the size of the work. Nothing is
timed, as the last bits of a result would then vary between runs. So the rates below are rough, and
a wrong choice costs little only because it is made where the two devices are about as fast.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from wgfuse.core.errors import PerformanceWarning, warn
from wgfuse.runtime import cpu
from wgfuse.runtime.device import Device
from wgfuse.runtime.selection import DeviceChoice, is_automatic, select


class Speed(NamedTuple):
    """The operations a second of one thread, and of the whole device."""

    thread: float
    whole: float

    def seconds(self, threads: int, operations: float) -> float:
        """The time for so many threads, of which each does so many operations."""
        return operations * max(1 / self.thread, threads / self.whole)


# These are for a GPU of the middle class, by whether it is integrated. Its own float64 has 1/32 of
# the rate of its float32, and emulating an operation takes about 100 instructions.
FLOAT32 = {False: Speed(5e8, 1e13), True: Speed(4e8, 2e12)}
NATIVE = {False: Speed(5e7, 3e11), True: Speed(4e7, 6e10)}
EMULATED = {False: Speed(5e6, 7e10), True: Speed(4e6, 1.5e10)}
CORE = 4e9  # Float64 operations a second on one core of a CPU.

OPERATIONS_PER_FUEL = 16
USUAL_FUEL = 2**12  # A guess for a thread whose loops have no known bound.
TRIVIAL_SECONDS = 1e-3  # Less work than this does not repay starting the CPU runner.
NOTABLE_SECONDS = 1e-2
MUCH_FASTER = 4

# WebGPU does not tell a GPU's rate. These have at least a quarter of float32's in float64.
_FULL_RATE = re.compile(
    r"\b(G?[PV]100S?|A(30|100|800)X?|G?H[128]00|G?B[12]00|K[248]0[cmX]*|TITAN V"
    r"|MI[56]0|MI[1-9]\d\d[AX]?|Radeon (Pro )?VII|Data Center GPU Max)\b",
    re.IGNORECASE,
)

_told = False


def for_float64(
    choice: DeviceChoice,
    device: Device,
    rows: int,
    fuel: float | None = None,
    lanes: int = 1,
    advise: bool = True,
) -> Device:
    """The device for a kernel with float64 arithmetic, where `choice` has selected `device`.

    Args:
        choice: Only an automatic one is changed. Pass `device` itself to keep the work there.
        fuel: What each thread needs, over all the runs of the kernel, if that is known.
        lanes: The threads that share a row on `device`.
        advise: Whether the user may be told, once in a process, that float32 would be much faster.
    """
    if device.info.kind != "gpu":
        return device
    native = device.tuning(rows).float64
    if native and _has_full_rate(device.info.name):
        return device
    threads, operations = rows * lanes, (fuel or USUAL_FUEL) * OPERATIONS_PER_FUEL
    seconds = (NATIVE if native else EMULATED)[device.integrated].seconds(threads, operations)
    if rows == 0 or seconds < TRIVIAL_SECONDS:
        return device
    on_cpu = Speed(CORE, CORE * cpu.all_cores()).seconds(rows, operations * lanes)
    moved = on_cpu < seconds and not isinstance(choice, Device) and is_automatic(choice)
    in_float32 = FLOAT32[device.integrated].seconds(threads, operations)
    if advise and (on_cpu if moved else seconds) > max(NOTABLE_SECONDS, MUCH_FASTER * in_float32):
        _tell_once(device, native, moved)
    return select("cpu") if moved else device


@functools.cache
def _has_full_rate(name: str) -> bool:
    return bool(_FULL_RATE.search(name))


def _tell_once(device: Device, native: bool, moved: bool) -> None:
    global _told
    if _told:
        return
    _told = True
    trouble = "does slowly" if native else "has to emulate"
    outcome = ", so it runs on the CPU" if moved else ""
    warn(
        f"This function computes in float64, which {device.info.name} {trouble}{outcome}. With "
        '`dtype="float32"` it would be much faster. To see whether that is accurate enough, call '
        '`f.check(..., dtype="float32", rows="all")`. To keep float64 without this notice, pass '
        '`dtype="float64"`.',
        PerformanceWarning,
    )
