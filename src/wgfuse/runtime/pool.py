"""A GPU's buffer pool. To create a buffer costs more than to run a small kernel, so it reuses them.

All of a device's storage buffers come from here, so whoever runs out of memory gets back what
others have left idle.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

from wgfuse.core.errors import OutOfMemory
from wgfuse.runtime.device import WINDOW_ALIGNMENT

SPARE_WORDS = 2**26  # So much may always lie idle. Beyond it, the bound is the peak of use.

# Whoever else keeps idle buffers adds a function that drops them.
on_shortage: list[Callable[[], None]] = []

PoolEntry = tuple[int, int, Any]  # A serial number, a size in words, and wgpu's buffer.


def rounded(words: int) -> int:
    """A size that is larger by at most an eighth, so that similar requests share buffers."""
    step = max(WINDOW_ALIGNMENT, 1 << max(words.bit_length() - 4, 0))
    return max(-(-words // step), 1) * step


class BufferPool:
    """Call its methods only while holding the device's lock."""

    def __init__(
        self, create: Callable[[int], Any], destroy: Callable[[Sequence[Any]], None]
    ) -> None:
        # The garbage collector may add to this at any time, on any thread, without the lock.
        self.returned: deque[PoolEntry] = deque()
        self._create, self._destroy = create, destroy
        # Each list is a heap that gives the oldest first. A loop then soon meets the same buffers
        # on every pass, and so finds its bind groups in the cache.
        self._idle: dict[int, list[PoolEntry]] = defaultdict(list)
        # Without this reference, a buffer whose owner died in a cycle would be finalised with it.
        self._buffers: set[Any] = set()
        self._serials = itertools.count()
        self._idle_words = self._used_words = self._peak_words = 0

    @property
    def words(self) -> tuple[int, int]:
        """The words that are in use, and those that are idle."""
        self._collect()
        return self._used_words, self._idle_words

    def take(self, words: int) -> PoolEntry:
        """A buffer of at least that size, with any contents. Add it to `returned` when done."""
        self._collect()
        words = rounded(words)
        if idle := self._idle[words]:
            entry = heapq.heappop(idle)
            self._idle_words -= words
        else:
            entry = next(self._serials), words, self.create(words)
            self._buffers.add(entry[2])
        self._used_words += words
        self._peak_words = max(self._peak_words, self._used_words)
        return entry

    def create(self, words: int) -> Any:
        """A new buffer of exactly that size, which the pool does not keep."""
        if self._idle_words > max(SPARE_WORDS, self._peak_words):
            self.empty()
        try:
            return self._create(words)
        except OutOfMemory:
            for release in on_shortage:
                release()
            self.empty()
            return self._create(words)

    def empty(self) -> None:
        """Frees every idle buffer."""
        self._collect()
        idle = [buffer for entries in self._idle.values() for _, _, buffer in entries]
        self._idle.clear()
        self._idle_words, self._peak_words = 0, self._used_words
        self._buffers.difference_update(idle)
        if idle:
            self._destroy(idle)

    def _collect(self) -> None:
        while self.returned:
            _, words, _ = entry = self.returned.popleft()
            heapq.heappush(self._idle[words], entry)
            self._idle_words += words
            self._used_words -= words
