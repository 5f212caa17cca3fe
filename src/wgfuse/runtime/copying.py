"""Copies large arrays on several threads, as into and out of the driver's memory.

One core of a server moves only a few gigabytes a second, which is less than the bus does.
"""

from __future__ import annotations

import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from wgfuse.core.program import Words
from wgfuse.runtime import host_memory

EXTRA_THREADS = 3  # More would mostly wait for Python's lock.
PIECE_WORDS = 2**17
LEAST_SHARED = 2**19  # Fewer words take less time than it does to wake the threads.


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    """Each process has its own, as a pool's threads do not survive a fork."""
    return ThreadPoolExecutor(EXTRA_THREADS, "wgfuse-copy")


def copy_of(source: Words, owner: object) -> Words:
    """`owner` is as for `copy_into`."""
    if len(source) < host_memory.LEAST_POOLED:
        return source.copy()
    copy_into(copy := host_memory.empty(len(source)), source, owner)
    return copy


def copy_into(target: Words, source: Words, owner: object = None) -> None:
    """`owner` keeps both arrays valid, for any thread that is still at work after Ctrl-C."""
    # A pool takes no more work once the main thread has ended.
    if len(source) < LEAST_SHARED or not threading.main_thread().is_alive():
        target[:] = source
        return
    starts = iter(range(0, len(source), PIECE_WORDS))

    def move(_: object) -> None:
        for start in starts:  # Each thread takes the next piece, so none waits for another to wake.
            target[start : start + PIECE_WORDS] = source[start : start + PIECE_WORDS]

    futures = [_threads(os.getpid()).submit(move, owner) for _ in range(EXTRA_THREADS)]
    move(owner)
    for future in futures:
        if not future.cancel():
            future.result()
