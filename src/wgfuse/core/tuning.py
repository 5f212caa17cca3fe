"""`Tuning`: what a device tells the compiler, beyond WebGPU's baseline."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

SUBGROUPS = "subgroups"
INT64 = "shader-int64"


class Tuning(NamedTuple):
    """The default gives a kernel that runs anywhere."""

    lanes: tuple[int, ...] = (1,)  # The sizes of team that may share a row: powers of two.
    widths: tuple[int, ...] = (1,)  # How many rows a CPU may run at once, in rising order.
    few_rows: bool = False  # Too few to fill the device, so more threads cost little.
    int64: bool = False
    hardware: bool = False  # It is known not to be a software adapter.


PORTABLE = Tuning()

Tuner = Callable[[int], Tuning]  # Given the number of rows.


def for_any_device(rows: int) -> Tuning:
    return PORTABLE
