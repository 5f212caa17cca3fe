"""`Tuning`: what a device tells the compiler, beyond WebGPU's baseline."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

SUBGROUPS = "subgroups"
INT64 = "shader-int64"
FLOAT64 = "shader-f64"


class Tuning(NamedTuple):
    """The default gives a kernel that runs anywhere."""

    lanes: tuple[int, ...] = (1,)  # The sizes of team that may share a row: powers of two.
    workgroups: tuple[int, ...] = (32, 64, 128, 256)  # The sizes of workgroup that may share one.
    workgroup_words: int = 4096  # Its memory.
    groups: tuple[int, ...] = (1,)  # How many workgroups may share a row: powers of two.
    dispatches: int = 1  # Those that are sent each time such workgroups wait for each other.
    threads: int = 2**15  # About as many as it can run at once.
    private_array: int = 16  # The longest that a thread should hold itself, and not in scratch.
    spare_bindings: int = 0  # The buffers that a kernel may bind, beyond WebGPU's eight.
    widths: tuple[int, ...] = (1,)  # How many rows a CPU may run at once, in rising order.
    # If the rows leave it partly idle, a team of so many lanes takes twice as long as one thread
    # for each instruction. Zero if they fill it.
    spare_lanes: float = 0
    int64: bool = False
    float64: bool = False  # It has that arithmetic itself. If not, kernels do it in integers.
    hardware: bool = False  # It is known not to be a software adapter.
    software: bool = False  # It is known to be one. That runs a branch even if no thread takes it.
    nvidia: bool = False  # Its compiler has habits to work round.
    strict: bool = True  # Its driver may have fast math, so float32 arithmetic needs fences.


PORTABLE = Tuning()

Tuner = Callable[[int], Tuning]  # Given the number of rows.


def relaxed(source: str) -> str:
    """Strict WGSL with its fences turned off, for a driver that has shown that it needs none."""
    return source.replace("const wg_strict = true;", "const wg_strict = false;")
