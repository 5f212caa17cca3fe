"""The `dtype=` option: which floats a kernel computes in."""

from __future__ import annotations

import contextlib
from typing import Any, Literal

import numpy as np

# None leaves each float as wide as CPython and NumPy would make it.
Precision = Literal["float32", "float64"] | None


def precision_of(dtype: Any, fast_math: bool = False) -> Precision:
    """Checks a `dtype=` argument. Fast math is the hardware's, which has it only in float32."""
    if dtype is None:
        return "float32" if fast_math else None
    with contextlib.suppress(TypeError):
        if np.dtype(dtype) == np.float32:
            return "float32"
        if np.dtype(dtype) == np.float64:
            return "float64"
    raise ValueError(f'`dtype` must be None, "float32" or "float64", not {dtype!r}.')


def float_dtype(precision: Precision) -> np.dtype[Any]:
    """What holds a Python float."""
    return np.dtype(precision or "float64")


def all_floats_are_single() -> bool:
    """False in plain Python, and true in a kernel that was compiled with `dtype="float32"`."""
    return False
