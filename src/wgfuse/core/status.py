"""The status buffer: the few words through which kernels and a runner talk.

A header of `HEADER_WORDS` comes first. One word for each fault site follows: zero, or the
bitwise complement of the lowest thread that faulted there, so that `atomicMax` keeps it.

A kernel with long loops pauses when its fuel runs out. The rest of its tick then waits, and the
next run of the stage goes on from there. Each of its threads leaves a bookmark in its first word
of the scratch buffer: the share of its work done in the high half, and its place in the low half.
"""

from enum import IntEnum

STATUS = "status"


class StatusHeader(IntEnum):
    DONE = 0  # Not zero: every later dispatch does nothing.
    PROGRESS = 1  # Ticks completed.
    FAULT = 2  # The stamp of the kernel that faulted, or zero.
    STOP_AT = 3  # Ticks do nothing once PROGRESS has reached this.
    FUEL = 4  # What each thread may spend before it pauses. Zero stands for `MAX_FUEL`.
    ZERO = 5  # Always zero, but no optimiser can know that.
    FINISHED = 6  # Threads of a closing or pausing kernel that are through this dispatch.
    # Low half: the tag of the paused kernel, or zero. High half: stalls, which are the runs of a
    # stage that paused or were past STOP_AT. So every run adds one to either these or PROGRESS.
    PAUSE = 7


HEADER_WORDS = 8
HALF = 2**16
MAX_FUEL = 2**30
ENDED = 2**32 - 1  # The bookmark of a thread that has no more to do.


class Note(IntEnum):
    """The words through which the CPU runner talks to a kernel while that runs."""

    CALL = 0  # The runner changes this to ask for the next two, or sets it to `STOP`.
    THREADS = 1  # How many have ended.
    SHARE = 2  # How far the next one has got, as a float.


STOP = 2**32 - 1
