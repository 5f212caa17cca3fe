"""Copies results out of the driver's memory.

One core of a server moves only a few gigabytes a second, which is less than the bus does.
"""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from wgfuse.core.program import Words

HELPERS = 3  # Threads beside the caller's. More would mostly wait for Python's lock.
PIECE = 2**18  # Words.
LEAST_SHARED = 2**20  # Fewer words take less time than it does to wake the threads.

_helpers = ThreadPoolExecutor(HELPERS, "wgfuse-copy")


def copy_of(source: Words, owner: object) -> Words:
    """`owner` keeps `source` valid, for any thread that is still at work after Ctrl-C."""
    # A pool takes no more work once the main thread has ended.
    if len(source) < LEAST_SHARED or not threading.main_thread().is_alive():
        return source.copy()
    copy, starts = np.empty_like(source), iter(range(0, len(source), PIECE))

    def move(_: object) -> None:
        for start in starts:  # Each thread takes the next piece, so none waits for another to wake.
            copy[start : start + PIECE] = source[start : start + PIECE]

    futures = [_helpers.submit(move, owner) for _ in range(HELPERS)]
    move(owner)
    for future in futures:
        if not future.cancel():
            future.result()
    return copy
