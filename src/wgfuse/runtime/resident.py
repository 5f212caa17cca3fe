"""`ResidentArray`: the data of an array that stays on a device between calls.

It is the storage under both a `DeviceArray` and a PyTorch tensor on "webgpu". It holds only bytes:
their type, shape and strides are the business of the array or the tensor.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.program import Words
from wgfuse.runtime.device import Device, Memory, Window

if TYPE_CHECKING:
    from wgfuse.runtime.stream import CommandStream

Bytes = NDArray[np.uint8]


class ResidentArray:
    """Its memory is released when it is dropped.

    Attributes:
        pages: Its buffers, end to end. All but the last have the same size. There are several
            only if a stream made it, and it is too large for one binding.
        size: Its length in words.
        stream: The stream whose kernels may write to it, if any. As nothing has waited for those,
            each read also checks that they ran.
        wide: Whether it may hold an int64 that does not fit in 32 bits.
    """

    __slots__ = "__weakref__", "device", "nbytes", "pages", "size", "stream", "wide"

    def __init__(
        self,
        device: Device,
        pages: Sequence[Memory],
        nbytes: int,
        stream: CommandStream | None = None,
    ) -> None:
        self.device = device
        self.pages = pages
        self.nbytes = nbytes
        self.size = -(-nbytes // 4)
        self.stream = stream
        self.wide = False

    @classmethod
    def upload(cls, device: Device, words: Words) -> ResidentArray:
        """A copy of `words` in one buffer, on any kind of device."""
        array = cls._owning(device, device.allocate(max(len(words), 1)), len(words))
        array.pages[0].write(0, words)
        return array

    @classmethod
    def empty(cls, device: Device, words: int) -> ResidentArray:
        """One buffer with any contents, which the caller must fill before anything reads it."""
        return cls._owning(device, device.empty(max(words, 1)), words)

    @classmethod
    def _owning(cls, device: Device, memory: Memory, words: int) -> ResidentArray:
        array = cls(device, [memory], 4 * words)
        # A cached runner may still refer to the memory, but will never use it again.
        weakref.finalize(array, memory.free).atexit = False
        return array

    def windows(self, offset: int, words: int) -> Iterator[Window]:
        """The parts of its pages that hold a span of words."""
        end, page_words = offset + words, self.pages[0].words
        while offset < end:
            page, start = divmod(offset, page_words)
            length = min(end - offset, page_words - start)
            yield Window(self.pages[page], start, length)
            offset += length

    def download(self) -> Words:
        """A copy of all its words."""
        return self.read(0, 4 * self.size).view(np.uint32)

    def read(self, start: int, stop: int) -> Bytes:
        """A copy of a span of its bytes."""
        windows = list(self.windows(start // 4, -(-stop // 4) - start // 4))
        if self.stream:
            parts = self.stream.read(windows)
        else:
            parts = [memory.read(offset, words) for memory, offset, words in windows]
        return _joined(parts).view(np.uint8)[start % 4 :][: stop - start]

    def write(self, start: int, data: Bytes) -> None:
        """Buffers are written in whole words, so bytes that share a word with `data` are read."""
        if self.stream:
            self.stream.check_usable()
        stop = start + len(data)
        before = self.read(start - start % 4, start) if start % 4 else data[:0]
        after = np.zeros(-stop % 4, np.uint8)
        if len(after) and stop < self.nbytes:
            after = self.read(stop, stop + len(after))
        whole = np.concatenate([before, data, after]) if len(before) or len(after) else data
        rest = whole.view(np.uint32)
        for memory, offset, words in self.windows(start // 4, len(rest)):
            memory.write(offset, rest[:words])
            rest = rest[words:]

    def copy(self, nbytes: int) -> ResidentArray:
        """A new array of the same stream, at least as long, which starts with these bytes."""
        assert self.stream
        self.stream.check_usable()
        copy = self.stream.empty(nbytes)
        for window, page in zip(self.windows(0, self.size), copy.pages, strict=False):
            page.copy_from(window, 0)
        copy.wide = self.wide
        return copy

    def grow(self, nbytes: int) -> None:
        """Lengthens it in place, so that every tensor on it sees the same data as before."""
        larger = self.copy(nbytes)
        self.pages, self.nbytes, self.size = larger.pages, nbytes, larger.size


def download_all(stream: CommandStream, arrays: Sequence[ResidentArray]) -> list[Bytes]:
    """A copy of each of a stream's arrays, for the price of one wait."""
    spans = [list(array.windows(0, array.size)) for array in arrays]
    parts = iter(stream.read(list(itertools.chain.from_iterable(spans))))
    return [
        _joined(list(itertools.islice(parts, len(windows)))).view(np.uint8)[: array.nbytes]
        for array, windows in zip(arrays, spans, strict=True)
    ]


def _joined(parts: Sequence[Words]) -> Words:
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.uint32), *parts])
