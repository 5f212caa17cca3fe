"""What a method is given, and what it adds to a search."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wgfuse.core import formula
from wgfuse.core.program import Dispatch
from wgfuse.core.random import Stream
from wgfuse.evolve.floats import Reals
from wgfuse.evolve.problem import MAX_GENES, Problem
from wgfuse.fusion.builder import ProgramBuilder, Variable

Arrays = dict[str, NDArray[Any]]

MAX_GROUPS = math.isqrt(MAX_GENES)
ENOUGH_THREADS = 2**18  # To fill a large GPU.
MAX_PORTION = 32
ISLAND_STEP = 0x2545F491  # Odd, so no two islands share a key.


@dataclass(frozen=True)
class Workshop:
    """For a page, the problem's population and key are formulas: see core/formula.py."""

    builder: ProgramBuilder
    problem: Problem
    share: range  # The islands that it builds. The builder replicates what is written for one.
    key: object  # For a kernel's random streams.
    table: Reals  # A `Gene` in each row.
    box: Variable  # The same, on the device.
    best: Variable  # The row with the lowest cost in the last generation.
    record: Variable  # See `ranking.Record`.
    noisy: bool


class HostMethod(Protocol):
    """A method that runs on the host for one island, and leaves only the scoring to the device."""

    def ask(self, generation: int, afresh: bool) -> Reals: ...

    def tell(self, costs: Reals) -> None: ...

    def move_to(self, genes: Reals) -> None: ...

    def state(self) -> Arrays: ...

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None: ...


@dataclass(frozen=True)
class Method:
    """In each generation, `propose` fills rows of `candidates`, the search fills `costs` with one
    number for each, and `learn` takes them in."""

    candidates: Variable
    costs: Variable
    propose: Sequence[Dispatch] = ()
    learn: Sequence[Dispatch] = ()
    state: Sequence[Variable] = ()  # What else a checkpoint must hold.
    stride: int = 0  # The row at which odd generations start.
    centre: Variable | None = None  # Of a distribution: its first column has the means.
    hosts: Sequence[HostMethod] = ()


class Portions(NamedTuple):
    """Shares out a kernel's work on a population: each thread takes one gene of a few rows.

    In a large population, that saves most of what it costs to start a thread.
    """

    rows: int
    genes: int
    each: int

    @classmethod
    def of(cls, problem: Problem) -> Portions:
        each = problem.population * (problem.genes * problem.islands.count) // ENOUGH_THREADS
        each = formula.least(formula.most(each, 1), MAX_PORTION)
        return cls(problem.population, problem.genes, each)

    @property
    def threads(self) -> int:
        return -(-self.rows // self.each) * self.genes

    def rows_of(self, thread: int) -> Iterator[int]:
        each = min(max(self.each, 1), MAX_PORTION)  # Known limits spare the kernel some checks.
        first = min(max(thread // self.genes * each, 0), MAX_GENES)
        for turn in range(min(each, self.rows - first)):
            yield first + turn


def island_key(copy: int, first: int, key: Any) -> Any:
    """For kernels: the key of `island_seed`."""
    return key[0], key[1] + np.uint32(first + copy) * np.uint32(ISLAND_STEP)


def island_seed(seed: int, island: int) -> int:
    """Until it takes a migrant, an island runs as a search with this seed would."""
    return (seed + (island * ISLAND_STEP << 32)) % 2**64


def groups_for(size: int) -> int:
    """How many threads share the first level of a sum or an argmin."""
    return formula.isqrt(size - 1) + 1


def every_nth(start: int, stop: int, step: int) -> Iterator[int]:
    """For kernels: a `range` for either level. It is seen to be short, so it need not pause."""
    for turn in range(min((stop - start - 1) // step + 1, MAX_GROUPS)):
        yield start + turn * step


def tournament(rng: Stream, costs: Any, entrants: int) -> Any:
    """For kernels: the best of so many rows, drawn at random."""
    winner = rng.integers(len(costs))
    low = costs[winner]
    for _ in range(entrants - 1):
        rival = rng.integers(len(costs))
        cost = costs[rival]
        if cost < low:
            winner, low = rival, cost
    return winner
