"""Copies results out of the driver's memory.

One core of a server moves only a few gigabytes a second, which is less than the bus does.
"""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from wgfuse.core.program import Words

EXTRA_THREADS = 3  # More would mostly wait for Python's lock.
PIECE_WORDS = 2**18
LEAST_SHARED = 2**20  # Fewer words take less time than it does to wake the threads.

_threads = ThreadPoolExecutor(EXTRA_THREADS, "wgfuse-copy")


def copy_of(source: Words, owner: object) -> Words:
    """`owner` keeps `source` valid, for any thread that is still at work after Ctrl-C."""
    # A pool takes no more work once the main thread has ended.
    if len(source) < LEAST_SHARED or not threading.main_thread().is_alive():
        return source.copy()
    copy, starts = np.empty_like(source), iter(range(0, len(source), PIECE_WORDS))

    def move(_: object) -> None:
        for start in starts:  # Each thread takes the next piece, so none waits for another to wake.
            copy[start : start + PIECE_WORDS] = source[start : start + PIECE_WORDS]

    futures = [_threads.submit(move, owner) for _ in range(EXTRA_THREADS)]
    move(owner)
    for future in futures:
        if not future.cancel():
            future.result()
    return copy
