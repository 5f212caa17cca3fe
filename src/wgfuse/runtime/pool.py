"""Keeps buffers that are no longer in use, as to make one costs more than a small kernel does."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from wgfuse.core.errors import OutOfMemory
from wgfuse.runtime.device import WINDOW_ALIGNMENT, Device, Memory, Window

SPARE_WORDS = 2**26  # So much may always lie idle. Beyond it, no more than was ever in use.

_Numbered = tuple[int, Memory]


class Allocation:
    """Memory of any size, in as many buffers as that takes. They go back when it is dropped."""

    __slots__ = "_numbered", "pages", "pool"

    def __init__(self, pool: Pool, numbered: list[_Numbered]) -> None:
        self.pool = pool
        self.pages = [memory for _, memory in numbered]
        self._numbered = numbered

    def __del__(self) -> None:
        self.pool.returned.extend(self._numbered)  # This may run on any thread, at any time.

    def windows(self, offset: int, words: int, most: int = 2**62) -> Iterator[Window]:
        end, page_words = offset + words, self.pool.page_words
        while offset < end:
            page, start = divmod(offset, page_words)
            length = min(end - offset, page_words - start, most)
            yield Window(self.pages[page], start, length)
            offset += length


class Pool:
    """A buffer that is handed out again holds what it held. Use it from one thread at a time."""

    def __init__(self, device: Device, before_freeing: Callable[[], None]) -> None:
        self.page_words = 1 << device.max_binding_words.bit_length() - 1
        self.returned: deque[_Numbered] = deque()
        self._device = device
        self._before_freeing = before_freeing
        # The oldest of a size goes out first, so a loop soon meets the same buffers each time.
        self._idle: dict[int, list[_Numbered]] = defaultdict(list)
        # Or the collector would release the buffers of an allocation in a cycle as they came back.
        self._all: set[Memory] = set()
        self._numbers = itertools.count()
        self._idle_words = self._used_words = self._peak = 0

    @property
    def words(self) -> tuple[int, int]:
        """Those in use, and those that are idle."""
        self._collect()
        return self._used_words, self._idle_words

    def take(self, words: int) -> Allocation:
        self._collect()
        if words <= self.page_words:
            return Allocation(self, [self._take(words)])
        lengths = (
            min(words - start, self.page_words) for start in range(0, words, self.page_words)
        )
        parts = [Allocation(self, [self._take(length)]) for length in lengths]  # In case one fails.
        return Allocation(self, [part._numbered.pop() for part in parts])

    def _collect(self) -> None:
        while self.returned:
            _, memory = numbered = self.returned.popleft()
            heapq.heappush(self._idle[memory.words], numbered)
            self._idle_words += memory.words
            self._used_words -= memory.words

    def _take(self, words: int) -> _Numbered:
        step = max(WINDOW_ALIGNMENT, 1 << max(words.bit_length() - 4, 0))  # An eighth, at most.
        words = max(-(-words // step), 1) * step
        if self._idle[words]:
            numbered = heapq.heappop(self._idle[words])
            self._idle_words -= words
        else:
            numbered = next(self._numbers), self._make(words)
            self._all.add(numbered[1])
        self._used_words += words
        self._peak = max(self._peak, self._used_words)
        return numbered

    def _make(self, words: int) -> Memory:
        if self._idle_words > max(SPARE_WORDS, self._peak):
            self.empty()
        try:
            return self._device.allocate(words)
        except OutOfMemory:
            self.empty()
            return self._device.allocate(words)

    def empty(self) -> None:
        """Frees all that is idle."""
        self._collect()
        self._before_freeing()
        idle, self._idle = self._idle, defaultdict(list)
        self._idle_words, self._peak = 0, self._used_words
        for _, memory in itertools.chain.from_iterable(idle.values()):
            self._all.remove(memory)
            memory.free()
