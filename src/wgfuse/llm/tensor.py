"""`Tensor`: a matrix that stays in its file until some of its rows are asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import gguf
import numpy as np
from numpy.typing import NDArray

Type = gguf.GGMLQuantizationType
Bytes = NDArray[np.uint8]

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

    def floats(self, start: int = 0, stop: int | None = None) -> NDArray[np.float32]:
        data = self.read(start, self.rows if stop is None else stop)
        values: NDArray[np.float32] = gguf.dequantize(np.ascontiguousarray(data), self.type)
        return values
