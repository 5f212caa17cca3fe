"""Checks what a user asks of an optimiser, and says clearly what is wrong with it."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.random import Random

METHODS = ("ga",)
DEFAULT_POPULATION = 512
DEFAULT_GENERATIONS = 200

MAX_GENES = 2**30  # In a whole population. Kernels number them with 32-bit integers.
MAX_GENERATIONS = 10_000_000  # Each leaves an entry in the history.
_FLOAT32_LIMIT = float(np.finfo(np.float32).max) / 4  # So that a box's width is finite too.


@dataclass(frozen=True)
class Problem:
    objective: Callable[..., Any]
    bounds: NDArray[np.float64]  # (genes, 2).
    args: tuple[Any, ...]
    sign: float  # A score times this is a cost, to be made small.
    method: str
    population: int
    generations: int
    random: Random

    @property
    def genes(self) -> int:
        return len(self.bounds)

    @property
    def box(self) -> NDArray[np.float32]:
        """The bounds in float32, rounded inwards so that no candidate lies outside them."""
        nearest = self.bounds.astype(np.float32)
        outside = np.sign(nearest - self.bounds) == [-1, 1]
        inward = np.where(outside, np.nextafter(nearest, np.array([np.inf, -np.inf], "f")), nearest)
        return np.where(inward[:, :1] <= inward[:, 1:], inward, nearest)


def pose(
    objective: Callable[..., Any],
    bounds: Any,
    args: Any,
    sign: float,
    method: str,
    population: int,
    generations: int,
    seed: int | None,
) -> Problem:
    if not callable(objective):
        raise TypeError(f"The objective must be a function, not {objective!r}.")
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. The methods are: {', '.join(METHODS)}.")
    box = _bounds(bounds)
    return Problem(
        objective,
        box,
        args if isinstance(args, tuple) else (args,),  # As in SciPy.
        sign,
        method,
        _count("population", population, 2, MAX_GENES // len(box)),
        _count("generations", generations, 1, MAX_GENERATIONS),
        Random(seed),
    )


def _bounds(bounds: Any) -> NDArray[np.float64]:
    try:
        box = np.array(bounds, np.float64)
    except (TypeError, ValueError):
        box = np.zeros(0)
    if box.ndim != 2 or box.shape[1] != 2 or not len(box):
        raise ValueError(
            "`bounds` must be a (low, high) pair for each parameter, such as [(0, 20), (0, 10)]. "
            f"It is {reprlib.repr(bounds)}."
        )
    for problem, bad in (
        (f"must be finite, and within ±{_FLOAT32_LIMIT:.1e}", ~(abs(box) < _FLOAT32_LIMIT).all(1)),
        ("have low above high", box[:, 0] > box[:, 1]),
    ):
        if bad.any():
            low, high = box[bad.argmax()]
            raise ValueError(f"The bounds of parameter {bad.argmax()} {problem}: ({low}, {high}).")
    return box


def _count(name: str, value: Any, least: int, most: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` must be an integer, not {value!r}.") from None
    if not least <= count <= most:
        raise ValueError(f"`{name}` must be from {least} to {most:,}, not {count:,}.")
    return count
