"""Memory for large NumPy results, which is used again once they have been dropped.

The system clears each page of a new array when it is first written, and that takes several times as
long as the copy from a GPU does. `malloc` reuses only smaller blocks.
"""

from __future__ import annotations

import itertools

import numpy as np

from wgfuse.core.program import Words
from wgfuse.runtime.pool import rounded

LEAST_POOLED = 2**18  # These sizes are in words.
MOST_IDLE = 2**27

# The oldest is first. A block may come back at any time and on any thread, so loops go over copies,
# and a block belongs to whoever pops it.
_idle: dict[int, Words] = {}
_serials = itertools.count()


class _Lease:
    """The base of an array, and so of all its views. When the last one goes, so does this."""

    def __init__(self, block: Words, words: int) -> None:
        self._block = block
        self.__array_interface__ = block[:words].__array_interface__

    def __del__(self) -> None:
        if _idle is None:  # Python is shutting down.
            return
        _idle[next(_serials)] = self._block
        total = 0
        for serial, block in reversed(_idle.copy().items()):
            total += len(block)
            if total > MOST_IDLE:
                _idle.pop(serial, None)


def empty(words: int) -> Words:
    """An array with any contents, which shares its memory with no other."""
    if not LEAST_POOLED <= words <= MOST_IDLE:
        return np.empty(words, np.uint32)
    size = rounded(words)
    for serial, block in reversed(_idle.copy().items()):
        if len(block) == size and _idle.pop(serial, None) is block:
            return np.asarray(_Lease(block, words))
    return np.asarray(_Lease(np.empty(size, np.uint32), words))
