"""Copies results out of the driver's memory.

One core of a server moves only a few gigabytes a second, which is less than the bus does.
"""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from wgfuse.core.program import Words

THREADS = 4
LEAST_SHARED = 2**21  # Words. Fewer take less time than it does to wake the threads.

_threads = ThreadPoolExecutor(THREADS, "wgfuse-copy")


def copy_of(source: Words, owner: object) -> Words:
    """`owner` keeps `source` valid, for any thread that is still at work after Ctrl-C."""
    # A pool takes no more work once the main thread has ended.
    if len(source) < LEAST_SHARED or not threading.main_thread().is_alive():
        return source.copy()
    copy, size = np.empty_like(source), -(-len(source) // THREADS)

    def move(start: int, _: object) -> None:
        copy[start : start + size] = source[start : start + size]

    for future in [_threads.submit(move, at, owner) for at in range(0, len(source), size)]:
        future.result()
    return copy
