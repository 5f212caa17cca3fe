"""Reads and writes a fault in the status buffer, whose layout is in `core/status.py`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wgfuse.core.errors import DeviceError
from wgfuse.core.program import CompiledKernel, FaultSite, Words, stamp
from wgfuse.core.status import HEADER_WORDS, StatusHeader
from wgfuse.runtime.device import Device


def decode_fault(
    status: Sequence[int], kernels: Iterable[CompiledKernel]
) -> tuple[CompiledKernel, FaultSite, int]:
    """The kernel that faulted, the site at which its lowest thread did so, and that thread."""
    kernel = next(each for each in kernels if stamp(each.name) == status[StatusHeader.FAULT])
    marks = status[HEADER_WORDS:]
    return kernel, kernel.fault_sites[marks.index(max(marks))], ~max(marks) & 0xFFFFFFFF


def encode_fault(status: Words, kernel_name: str, site: int, thread: int) -> None:
    """Records a fault as a kernel on a GPU would, and ends the run."""
    status[HEADER_WORDS + site] = ~thread & 0xFFFFFFFF
    status[StatusHeader.FAULT], status[StatusHeader.DONE] = stamp(kernel_name), 1


def dropped_work(device: Device, consequence: str, advice: str) -> DeviceError:
    """The error for a status whose counts fall short of the work that was submitted."""
    return DeviceError(
        f"{device.info.name} did not finish its work, so {consequence}. Its driver may have "
        f"stopped a kernel that ran for too long: {advice}."
    )
