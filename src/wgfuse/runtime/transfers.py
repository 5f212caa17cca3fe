"""Moves data between the host and a GPU's buffers.

Much data goes in pieces, through two staging buffers that are kept. The GPU works on one of them
while the host works on the other. To make a staging buffer takes longer than to fill it.
"""

from __future__ import annotations

from typing import Any

import wgpu

from wgfuse.core.program import Words
from wgfuse.runtime.submission import Submitter

PIECE_WORDS = 2**22
LEAST_STAGED = 2**14  # The driver stages a smaller write itself, with no submit of its own.

READABLE = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
_WRITABLE = wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC


class Transfers:
    """Buffers are wgpu's, and offsets are in words. Hold the device's lock while using this."""

    def __init__(self, device: Any, submitter: Submitter) -> None:
        self._device, self._submitter = device, submitter
        self._staging: dict[int, list[Any]] = {}  # By their usage.

    def read(self, buffer: Any, offset: int, into: Words) -> None:
        submitter, pieces = self._submitter, _pieces(into)
        staging = self._take(READABLE, pieces)

        def request(i: int) -> None:
            if i < len(pieces):
                start = 4 * (offset + i * PIECE_WORDS)
                submitter.copy((buffer, start, pieces[i].nbytes), staging[i % 2], 0)

        request(0)
        for i, piece in enumerate(pieces):
            request(i + 1)
            submitter.drain(staging[i % 2], piece)
        self._staging[READABLE] = staging

    def write(self, buffer: Any, offset: int, data: Words) -> None:
        """It does not wait for the last pieces to arrive."""
        submitter = self._submitter
        if len(data) < LEAST_STAGED:
            submitter.write(buffer, 4 * offset, data)
            return
        pieces = _pieces(data)
        staging = self._take(_WRITABLE, pieces)
        for i, piece in enumerate(pieces):
            submitter.fill(staging[0], piece)
            submitter.copy((staging[0], 0, piece.nbytes), buffer, 4 * (offset + i * PIECE_WORDS))
            staging.reverse()
        self._staging[_WRITABLE] = staging

    def copy(self, source: Any, start: int, words: int, buffer: Any, offset: int) -> None:
        self._submitter.copy((source, 4 * start, 4 * words), buffer, 4 * offset)

    def _take(self, usage: int, pieces: list[Words]) -> list[Any]:
        """They are taken out while in use, as Ctrl-C may leave one mapped."""
        staging, size = self._staging.pop(usage, []), pieces[0].nbytes
        if not staging or staging[0].size < size:
            size = 1 << (size - 1).bit_length()
            staging = [self._device.create_buffer(size=size, usage=usage) for _ in range(2)]
        return staging


def _pieces(words: Words) -> list[Words]:
    return [words[start : start + PIECE_WORDS] for start in range(0, len(words), PIECE_WORDS)]
