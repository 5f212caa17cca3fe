"""NumPy arrays as the flat 32-bit words that buffers hold, and back.

A 64-bit number is two words, the low one first, and starts at an even word.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wgfuse.core.precision import Precision
from wgfuse.core.program import Words

_INT32, _UINT32, _INT64 = np.dtype(np.int32), np.dtype(np.uint32), np.dtype(np.int64)


@functools.cache
def kernel_dtype(dtype: np.dtype[Any], precision: Precision = None) -> np.dtype[Any]:
    """What a kernel computes in. It has no float16, so that becomes float32."""
    if dtype.kind == "f" and dtype.itemsize <= 8:
        return np.dtype(precision or f"f{max(dtype.itemsize, 4)}")
    if dtype.kind == "f" and precision:
        return np.dtype(precision)
    if dtype.kind == "f":
        raise TypeError(
            f"{dtype.name} has more digits than a kernel's floats. "
            "Convert it with `.astype(float)`."
        )
    if dtype.kind in "biu":
        return np.dtype(dtype.name)
    kind = "text" if dtype.kind in "SUT" else dtype.name
    raise TypeError(f"kernels take arrays of floats, integers and booleans, not of {kind}.")


@functools.cache
def stored_dtype(dtype: np.dtype[Any], precision: Precision = None) -> np.dtype[Any]:
    """What a buffer holds in its place. Anything shorter than a word takes a whole one."""
    dtype = kernel_dtype(dtype, precision)
    return _INT32 if dtype.itemsize < 4 else dtype


def compact_dtype(array: NDArray[Any], precision: Precision = None) -> np.dtype[Any]:
    """The same for an array that is only read. Its int64s take one word each if all of them fit."""
    dtype = stored_dtype(array.dtype, precision)
    return _INT32 if dtype == _INT64 and not leaves_32_bits(array) else dtype


def leaves_32_bits(values: NDArray[np.int64]) -> bool:
    return bool(values.size) and not -(2**31) <= values.min() <= values.max() < 2**31


@functools.cache
def words_of(dtype: DTypeLike) -> int:
    """For each number."""
    return max(np.dtype(dtype).itemsize // 4, 1)


def struct_code(stored: np.dtype[Any]) -> str:
    """The letter with which `struct` packs one number as `to_words` would."""
    return {"f4": "f", "f8": "d", "i4": "i", "i8": "q", "u4": "I", "u8": "Q"}[stored.str[1:]]


def to_words(array: NDArray[Any], stored: DTypeLike) -> Words:
    """The elements in C order, as `stored`. It may be a view."""
    stored = stored_dtype(np.dtype(stored))
    if array.dtype != stored:
        with np.errstate(over="ignore"):
            array = array.astype(stored, order="C")
    return np.ascontiguousarray(array).ravel().view(_UINT32)


def from_words(words: Words, stored: DTypeLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """The reverse. `dtype` is what the numbers stand for, if that is not `stored`."""
    numbers = words.view(stored_dtype(np.dtype(stored)))
    return numbers.astype(stored if dtype is None else dtype, copy=False)
