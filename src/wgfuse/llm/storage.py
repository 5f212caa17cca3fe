"""Puts weights in buffers. A matrix too large for one binding is split by rows into parts."""

from __future__ import annotations

import itertools
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from wgfuse.core.program import BufferSpec, Words
from wgfuse.llm.layout import BAND, LAYOUTS, bands_in, groups_in, pack, row_words
from wgfuse.llm.shaders import Matrix
from wgfuse.llm.tensor import Tensor
from wgfuse.llm.weights import Linear

PART_BANDS = 64  # A part starts at a multiple of this, so no workgroup has bands of two.
PIECE_WEIGHTS = 2**21  # Read and repacked at a time. With MAX_THREADS, it bounds host memory.
MAX_THREADS = 8


class WeightBuffer(NamedTuple):
    """A buffer, with the bands from `first` up to `end` of some matrices."""

    buffer: str
    first: int
    end: int
    matrices: tuple[Matrix, ...]


class RowRange(NamedTuple):
    """Some rows of a tensor, and where they go."""

    buffer: str
    offset: int
    tensor: Tensor
    start: int
    stop: int

    def words(self) -> Words:
        return pack(self.tensor.read(self.start, self.stop), self.tensor.type, self.tensor.columns)


class _Placed(NamedTuple):
    tensor: Tensor
    origin: int  # The number of its first band.


class WeightStorage:
    """Vectors are read at once. Matrices stay in their files until `contents` is asked for.

    What is placed again under the same name is not stored again.
    """

    def __init__(self, binding_words: int) -> None:
        self.buffers: dict[str, BufferSpec] = {}
        self.matrix_words = 0
        self._most = binding_words
        self._pieces: list[RowRange] = []
        self._parts: dict[str, list[WeightBuffer]] = {}

    def stacked(self, name: str, *tensors: Tensor) -> list[WeightBuffer]:
        """Places matrices one above another, so that their bands are numbered in one sequence."""
        ends = [0, *itertools.accumulate(bands_in(tensor.rows) for tensor in tensors)]
        placed = list(map(_Placed, tensors, ends))
        return self._split(name, placed, ends[-1], max(map(_band_words, tensors)))

    def zipped(self, name: str, *tensors: Tensor) -> list[WeightBuffer]:
        """Places matrices so that each part has the same bands of them all."""
        bands, words = bands_in(tensors[0].rows), sum(map(_band_words, tensors))
        return self._split(name, [_Placed(tensor, 0) for tensor in tensors], bands, words)

    def gains(self, name: str, *vectors: Tensor) -> str:
        if name in self.buffers:
            return name
        return self._floats(name, [vector.floats()[0] for vector in vectors])

    def biases(self, name: str, *linears: Linear) -> str:
        if name in self.buffers:
            return name
        sizes = [BAND * bands_in(linear.matrix.rows) for linear in linears]
        if not any(linear.bias for linear in linears):
            zeros = self.buffers.get("zeros", BufferSpec(0))
            self.buffers["zeros"] = BufferSpec(max(zeros.words, sum(sizes)))
            return "zeros"
        arrays = [np.pad(each.biases(), (0, -each.matrix.rows % BAND)) for each in linears]
        return self._floats(name, arrays)

    def contents(self) -> Iterator[tuple[str, int, Words]]:
        """All the matrices, piece by piece: a buffer, an offset in it, and words to write there."""
        threads = min(os.cpu_count() or 1, MAX_THREADS)
        waiting = iter(self._pieces)
        started: deque[tuple[RowRange, Future[Words]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            while True:
                for piece in itertools.islice(waiting, threads + 1 - len(started)):
                    started.append((piece, pool.submit(piece.words)))
                if not started:
                    return
                piece, words = started.popleft()
                yield piece.buffer, piece.offset, words.result()

    def _floats(self, name: str, arrays: Sequence[np.typing.NDArray[np.float32]]) -> str:
        words = np.concatenate(arrays, dtype=np.float32).view(np.uint32)
        self.buffers[name] = BufferSpec(len(words), words)
        return name

    def _split(
        self, name: str, placed: Sequence[_Placed], bands: int, words: int
    ) -> list[WeightBuffer]:
        """Each of the `bands` takes at most `words`."""
        fit = self._most // words
        step = bands if bands <= fit else max(fit // PART_BANDS, 1) * PART_BANDS
        if name not in self._parts:
            self._parts[name] = [
                self._part(f"{name}.{first // step}" if step < bands else name, placed, first, end)
                for first, end in itertools.pairwise([*range(0, bands, step), bands])
            ]
        return self._parts[name]

    def _part(self, buffer: str, placed: Sequence[_Placed], first: int, end: int) -> WeightBuffer:
        """The matrices' bands lie end to end. A matrix that has none here still says where they
        would be, so that those of one format can all be read through the first."""
        offset, matrices = 0, []
        for tensor, origin in placed:
            start, stop = max(first, origin), min(end, origin + bands_in(tensor.rows))
            bits, stride = LAYOUTS[tensor.type].bits, row_words(tensor.type, tensor.columns)
            groups = groups_in(tensor.columns)
            matrices.append(Matrix(tensor.type, bits, groups, offset // BAND, start, stride))
            self._cut(buffer, offset, tensor, start - origin, stop - origin)
            offset += max(stop - start, 0) * _band_words(tensor)
        self.buffers[buffer] = BufferSpec(offset)
        self.matrix_words += offset
        return WeightBuffer(buffer, first, end, tuple(matrices))

    def _cut(self, buffer: str, offset: int, tensor: Tensor, low: int, high: int) -> None:
        step = max(PIECE_WEIGHTS // (BAND * tensor.columns), 1)
        for band in range(low, high, step):
            rows = BAND * band, min(BAND * min(band + step, high), tensor.rows)
            place = offset + (band - low) * _band_words(tensor)
            self._pieces.append(RowRange(buffer, place, tensor, *rows))


def _band_words(tensor: Tensor) -> int:
    return BAND * row_words(tensor.type, tensor.columns)
