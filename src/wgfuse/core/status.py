"""The status buffer: the few words through which kernels and a runner talk.

This is the one definition of its layout. Python's runners index it by `StatusHeader`, and kernels
get the same fields as a WGSL struct. Saved programs and runner.js rely on the order of the words.

A header of `HEADER_WORDS` comes first. One word for each fault site follows: zero, or the
bitwise complement of the lowest thread that faulted there, so that `atomicMax` keeps it.

A kernel with long loops pauses when its fuel runs out. The rest of its tick then waits, and the
next run of the stage goes on from there. Each of its threads leaves a bookmark in its first word
of the scratch buffer: the share of its work done in the high half, and its place in the low half.
"""

from enum import IntEnum

STATUS = "status"


class StatusHeader(IntEnum):
    """The position of each word of the header."""

    DONE = 0  # If it is not zero, every later dispatch does nothing.
    PROGRESS = 1  # The number of ticks completed.
    FAULT = 2  # The stamp of the kernel that faulted, or zero.
    STOP_AT = 3  # Ticks do nothing once PROGRESS has reached this.
    FUEL = 4  # What each thread may spend before it pauses. Every runner sets it, to at least 1.
    ZERO = 5  # Always zero, but no optimiser can know that.
    FINISHED = 6  # Counts the threads or workgroups that have run, so that none can go missing.
    # The low half is the tag of the paused kernel, or zero. The high half counts stalls: the runs
    # of a stage that paused or were past STOP_AT. So each run adds one to either it or PROGRESS.
    PAUSE = 7


HEADER_WORDS = len(StatusHeader)
# A phased kernel counts here the dispatches that its tick has taken. It is the word of a fault site
# that is never reported, and a count is smaller than the mark of any row.
PHASES = HEADER_WORDS + 2
HALF = 2**16
MAX_FUEL = 2**30  # The most that a thread can count down without overflow.
ENDED = 2**32 - 1  # The bookmark of a thread that has no more to do.


def wgsl_declarations() -> str:
    """The same layout for kernels, as the struct `Status` and the constants that go with it."""
    types = dict.fromkeys(StatusHeader, "u32") | {StatusHeader.FINISHED: "atomic<u32>"}
    fields = "".join(f"    {word.name.lower()}: {types[word]},\n" for word in sorted(StatusHeader))
    return (
        f"struct Status {{\n{fields}    faults: array<atomic<u32>>,\n}}\n\n"
        f"const wg_tag_mask = {HALF - 1:#x}u;\n"
        f"const wg_stall = {HALF:#x}u;\n"
        f"const wg_ended = {ENDED:#x}u;\n"
    )


class Note(IntEnum):
    """The words through which the CPU runner talks to a kernel while that runs."""

    CALL = 0  # The runner changes this to ask for the next two, or sets it to `STOP`.
    THREADS = 1  # How many have ended.
    SHARE = 2  # How far the next one has got, as a float.


STOP = 2**32 - 1
