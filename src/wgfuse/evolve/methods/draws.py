"""The random draws with which a method's kernels vary candidates.

They are float32 in any search, and so are the rates and weights that a method learns from them. A
draw only scales a step, so its rounding shrinks with that step and limits no accuracy. Where
float64 is worked out in integers, its logarithms and cosines take a driver seconds to compile.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.core.random import Purpose, Stream


class Draws(Stream):
    """The draws of a float32 `Stream`. NumPy's functions keep their arithmetic in float32 too."""

    def __init__(self, key: Any, row: int, generation: int, purpose: Purpose) -> None:
        super().__init__(key, row, generation, purpose, single=True)

    def unit(self) -> Any:
        """A uniform draw from [0, 1)."""
        return np.float32(self._word()[0] >> 8) * 2.0**-24

    def gaussian(self) -> Any:
        """Box and Muller's transform."""
        fine = np.float32(self._word()[0] | 1) * 2.0**-32
        return np.sqrt(2 * abs(np.log(fine))) * np.cos(math.tau * self.unit())

    def cauchy(self) -> Any:
        return np.tan(math.pi * (self.unit() - 0.5))

    def tournament(self, costs: Any, entrants: int) -> Any:
        """Tournament selection: the best of so many rows, drawn at random."""
        winner = self.integers(len(costs))
        low = costs[winner]
        for _ in range(entrants - 1):
            rival = self.integers(len(costs))
            cost = costs[rival]
            if cost < low:
                winner, low = rival, cost
        return winner


def for_selection(key: Any, row: int, generation: int) -> Draws:
    """The draws for the choices that are made once for each row."""
    return Draws(key, row, generation, Purpose.SELECTION)


def for_gene(key: Any, child: int, column: int, genes: int, generation: int) -> Draws:
    """The draws for one gene of one child."""
    number: Any = np.uint32(child) * np.uint32(genes) + np.uint32(column)
    return Draws(key, number, generation, Purpose.BREEDING)
