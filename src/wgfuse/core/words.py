"""NumPy arrays as the flat 32-bit words that buffers hold, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.program import Words

_INT32 = np.iinfo(np.int32)


def kernel_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What a kernel computes in: bool, int32, uint32 or float32."""
    if dtype.kind == "f":
        return np.dtype(np.float32)
    if dtype.kind == "b":
        return np.dtype(np.bool_)
    if dtype.kind == "u" and dtype.itemsize == 4:
        return np.dtype(np.uint32)
    if dtype.kind == "i" and dtype.itemsize >= 4:
        return np.dtype(np.int32)
    if dtype.kind in "iu":
        raise TypeError(
            f"{dtype.name} wraps around where a kernel's 32-bit integers would not. "
            "Convert it with `.astype(int)`."
        )
    kind = "text" if dtype.kind in "SUT" else dtype.name
    raise TypeError(f"kernels take arrays of floats, integers and booleans, not of {kind}.")


def to_words(array: NDArray[Any], double: bool = False) -> tuple[Words, np.dtype[Any]]:
    """The elements in C order, and the dtype that they stand for. It may be a view.

    With `double`, the words have 64 bits, and floats keep them all.
    """
    dtype = kernel_dtype(array.dtype)
    if dtype == np.int32 and array.itemsize > 4 and array.size:
        for extreme in array.min(), array.max():
            if not _INT32.min <= extreme <= _INT32.max:
                raise OverflowError(
                    f"{extreme} does not fit in a kernel's 32-bit integers. "
                    "Convert it with `.astype(float)` if rounding is acceptable."
                )
    if double:
        wide = (
            array.astype(np.float64).view(np.uint64)
            if dtype.kind == "f"
            else to_words(array)[0].astype(np.uint64)
        )
        return wide.reshape(-1), dtype  # type: ignore[return-value]
    stored = np.uint32 if dtype == np.bool_ else dtype
    if array.dtype != stored:
        with np.errstate(over="ignore"):
            array = array.astype(stored, order="C")
    return np.ascontiguousarray(array).reshape(-1).view(np.uint32), dtype


def from_words(words: Words, dtype: np.dtype[Any]) -> NDArray[Any]:
    if words.itemsize == 8:
        return (
            words.view(np.float64)
            if dtype.kind == "f"
            else from_words(words.astype(np.uint32), dtype)
        )
    return words.astype(np.bool_) if dtype == np.bool_ else words.view(dtype)
