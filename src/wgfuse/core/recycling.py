"""Large arrays for results, in memory that an earlier result has given up.

The system maps fresh memory a page at a time, as it is first written. In a virtual machine that can
take longer than the kernel whose results go there.
"""

from __future__ import annotations

import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SMALLEST, LARGEST = 2**18, 2**25  # Bytes. The allocator itself reuses smaller blocks.
KEPT = 4  # Blocks that nothing uses. The oldest is freed first.

_unused: deque[NDArray[np.uint8]] = deque(maxlen=KEPT)


def copy_of(vector: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """As `vector.astype(dtype)`."""
    size = len(vector) * np.dtype(dtype).itemsize
    if not SMALLEST <= size <= LARGEST:
        return vector.astype(dtype)
    block = _block(size)
    # Every view of the copy keeps the copy itself alive, as its base is not an array.
    copy = np.frombuffer(block.data, dtype)
    weakref.finalize(copy, _unused.append, block).atexit = False
    np.copyto(copy, vector, casting="unsafe")
    return copy


def _block(size: int) -> NDArray[np.uint8]:
    with suppress(IndexError):  # Another thread may take the last one.
        for _ in range(len(_unused)):
            if len(block := _unused.popleft()) == size:
                return block
            _unused.append(block)
    return np.empty(size, np.uint8)
