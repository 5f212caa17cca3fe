"""The status buffer: the few words through which kernels and a runner talk.

A header of `HEADER_WORDS` comes first. One word for each fault site follows: zero, or the
bitwise complement of the lowest thread that faulted there, so that `atomicMax` keeps it.
"""

from enum import IntEnum

STATUS = "status"


class Header(IntEnum):
    DONE = 0  # Not zero: every later dispatch does nothing.
    PROGRESS = 1  # Ticks completed.
    FAULT = 2  # The stamp of the kernel that faulted, or zero.
    STOP_AT = 3  # Ticks do nothing once PROGRESS has reached this.
    FUEL = 4  # Reserved for kernels that pause a long loop and go on in the next tick.
    ZERO = 5  # Always zero, but no optimiser can know that.
    FINISHED = 6  # Threads of the tick's closing kernel that have run to their end.


HEADER_WORDS = 8
