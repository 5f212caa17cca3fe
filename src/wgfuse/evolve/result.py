"""What an optimiser returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of `minimize` or `maximize`. The first six fields are named as in SciPy.

    Attributes:
        x: The best parameters found.
        fun: Their score. With a `Random` argument, its mean over fresh streams.
        nit: Generations run.
        nfev: Calls of the objective.
        success: Whether `fun` is finite.
        message: Why the search ended.
        history: The best score in each generation.
        nonfinite: How many scores, over all generations, were NaN or infinite. They rank last.
        seed: The seed of the search, which repeats it on the same device.
        device: Where it ran.
    """

    x: NDArray[np.float64]
    fun: float
    nit: int
    nfev: int
    success: bool
    message: str
    history: NDArray[np.float64]
    nonfinite: int
    seed: int
    device: str

    def to_json(self) -> dict[str, Any]:
        """The fields as JSON data. JSON has no infinity, so a score that is not finite is null."""
        data = {field.name: _plain(getattr(self, field.name)) for field in fields(self)}
        return {"format": "wgfuse-result", "version": FORMAT_VERSION, **data}

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=8, edgeitems=3, linewidth=200):
            lines = [f"{field.name:>10}: {getattr(self, field.name)}" for field in fields(self)]
        return "\n".join(lines)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return list(map(_plain, value.tolist()))
    return None if isinstance(value, float) and not math.isfinite(value) else value
