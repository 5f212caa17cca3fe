"""How kernels share a population among their threads."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from wgfuse.core import formula
from wgfuse.evolve.problem import MAX_GENES, Problem

MAX_GROUPS = math.isqrt(MAX_GENES)
ENOUGH_THREADS = 2**18  # So many fill a large GPU.
MAX_COARSENING = 32


class Coarsening(NamedTuple):
    """Thread coarsening: each thread takes one gene of a few candidates, and not of just one.

    In a large population, that saves most of what it costs to start the threads.
    """

    rows: int
    genes: int
    factor: int  # The rows for each thread.

    @classmethod
    def of(cls, problem: Problem) -> Coarsening:
        factor = problem.population * (problem.genes * problem.islands.count) // ENOUGH_THREADS
        factor = formula.least(formula.most(factor, 1), MAX_COARSENING)
        return cls(problem.population, problem.genes, factor)

    @property
    def threads(self) -> int:
        return -(-self.rows // self.factor) * self.genes

    def rows_of(self, thread: int) -> Iterator[int]:
        # The clamps change no value. They give the compiler limits, so that it can drop checks.
        factor = min(max(self.factor, 1), MAX_COARSENING)
        first = min(max(thread // self.genes * factor, 0), MAX_GENES)
        for offset in range(min(factor, self.rows - first)):
            yield first + offset


def groups_for(size: int) -> int:
    """How many threads share the first level of a two-level reduction, such as a sum."""
    return formula.isqrt(size - 1) + 1


def every_nth(start: int, stop: int, step: int) -> Iterator[int]:
    """A `range` for either level. The compiler can see that it is short, and so adds no pauses."""
    for i in range(min((stop - start - 1) // step + 1, MAX_GROUPS)):
        yield start + i * step
