"""`Tensor`: a matrix that stays in its file until some of its rows are asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import gguf
import numpy as np
from numpy.typing import NDArray

Type = gguf.GGMLQuantizationType
Bytes = NDArray[np.uint8]
T = TypeVar("T", bound=np.generic)

STRIP = 2**18  # Weights.
FLOAT_TYPES = Type.F32, Type.F16, Type.BF16
TYPES = (
    *FLOAT_TYPES,
    *(Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q8_0),
    *(Type.Q4_K, Type.Q5_K, Type.Q6_K),
)


@dataclass(frozen=True, eq=False)
class Tensor:
    """Every format gives its rows as GGUF would store them. A vector is one row."""

    type: Type
    rows: int
    columns: int
    read: Callable[[int, int], Bytes]  # Rows [start, stop), as (rows, bytes). Any thread may call.

    def part(self, first: int, rows: int) -> Tensor:
        def read(start: int, stop: int) -> Bytes:
            return self.read(first + start, first + stop)

        return Tensor(self.type, rows, self.columns, read)

    def as_type(self, kind: Type) -> Tensor:
        """`kind` must be one of `FLOAT_TYPES`."""

        def read(start: int, stop: int) -> Bytes:
            return by_strips(gguf.quantize, self.floats(start, stop), kind, 1).view(np.uint8)

        return self if kind == self.type else Tensor(kind, self.rows, self.columns, read)

    def floats(self, start: int = 0, stop: int | None = None) -> NDArray[np.float32]:
        data = np.ascontiguousarray(self.read(start, self.rows if stop is None else stop))
        if self.type == Type.BF16:  # The gguf package takes several times as long over these.
            bits: NDArray[np.uint32] = np.left_shift(data.view("<u2"), 16, dtype=np.uint32)
            return bits.view(np.float32)
        return by_strips(gguf.dequantize, data, self.type, gguf.GGML_QUANT_SIZES[self.type][1])


def by_strips(
    convert: Callable[[NDArray[Any], Type], NDArray[T]],
    rows: NDArray[Any],
    kind: Type,
    block: int,
) -> NDArray[T]:
    """The gguf package converts 16 rows at a time, in calls so short that threads only fight over
    the GIL. So it is given long strips of blocks, each of `block` items, as single rows."""
    flat, size = rows.reshape(1, -1), block * (STRIP // gguf.GGML_QUANT_SIZES[kind][0])
    strips = [convert(flat[:, at : at + size], kind) for at in range(0, flat.size, size)]
    return np.concatenate(strips, axis=1).reshape(len(rows), -1)
