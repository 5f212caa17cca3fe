"""Pairs of a lowest and a highest value, for the analyses that bound numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar

Bounds = tuple[float, float]
N = TypeVar("N", int, float)

ANY: Bounds = (-math.inf, math.inf)


def hull(a: tuple[N, N], b: tuple[N, N]) -> tuple[N, N]:
    return min(a[0], b[0]), max(a[1], b[1])


def corners(function: Callable[[float, float], float]) -> Callable[[Bounds, Bounds], Bounds]:
    """For a function that is monotonic in each argument."""

    def bounds(a: Bounds, b: Bounds) -> Bounds:
        values = [function(x, y) for x in a for y in b]
        return ANY if any(map(math.isnan, values)) else (min(values), max(values))

    return bounds
