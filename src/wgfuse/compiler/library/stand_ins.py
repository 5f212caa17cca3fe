"""Library functions written in the subset of Python that the compiler takes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.compiler.library.registry import stands_in


@stands_in(np.ndarray.clip, method="clip")
def _clip_method(a: Any, min: Any = None, max: Any = None) -> Any:
    return np.clip(a, min, max)


@stands_in(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    if a_min is None:
        return np.copy(a) if a_max is None else np.minimum(a, a_max)
    return np.maximum(a, a_min) if a_max is None else np.minimum(np.maximum(a, a_min), a_max)


@stands_in(np.dot, method="dot")
def _dot(a: Any, b: Any) -> Any:
    return np.multiply(a, b) if np.ndim(a) == 0 or np.ndim(b) == 0 else np.matmul(a, b)


@stands_in(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)[None, :]


@stands_in(np.var, method="var")
def _var(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    deviation = np.asarray(a) - np.mean(a, axis, keepdims=True)
    squares = np.sum(deviation * deviation, axis)
    return squares / float(max(deviation.size // max(np.size(squares), 1) - ddof, 0))


@stands_in(np.std, method="std")
def _std(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof))


@stands_in(np.linalg.norm)
def _norm(x: Any, *, axis: Any = None) -> Any:
    return np.sqrt(np.sum(np.square(np.asarray(x, dtype=float)), axis))


@stands_in(np.radians, np.deg2rad)
def _radians(x: Any, /) -> Any:
    return np.multiply(x, math.pi / 180)


@stands_in(np.degrees, np.rad2deg)
def _degrees(x: Any, /) -> Any:
    return np.multiply(x, 180 / math.pi)


@stands_in(math.radians)
def _plain_radians(x: Any, /) -> float:
    return float(x) * (math.pi / 180)


@stands_in(math.degrees)
def _plain_degrees(x: Any, /) -> float:
    return float(x) * (180 / math.pi)
