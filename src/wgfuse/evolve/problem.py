"""Checks what a user asks of an optimiser, and says clearly what is wrong with it."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from wgfuse.core.random import Random
from wgfuse.evolve.space import Space

METHODS = {
    "de": "differential evolution",
    "snes": "a separable natural evolution strategy",
    "cma": "CMA-ES",
    "ga": "a genetic algorithm",
}
DEFAULT_METHOD = "de"
DEFAULT_POPULATION = 512
DEFAULT_GENERATIONS = 200
DEFAULT_PATIENCE = 50  # If only `tol` is given.

MAX_GENES = 2**30  # In a whole population. Kernels number them with 32-bit integers.
MAX_GENERATIONS = 10_000_000  # Each leaves an entry in the history.

TOPOLOGIES = "ring", "full", "none"
DEFAULT_INTERVAL = 20
MAX_ISLANDS = 256


@dataclass(frozen=True)
class Islands:
    count: int = 1
    topology: str = TOPOLOGIES[0]
    interval: int = DEFAULT_INTERVAL  # Generations between migrations.

    @property
    def neighbours(self) -> int:
        """How many send to each."""
        return min({"ring": 1, "full": self.count, "none": 0}[self.topology], self.count - 1)


@dataclass(frozen=True)
class Problem:
    """All that decides which candidates a search tries."""

    objective: Callable[..., Any]
    space: Space
    args: tuple[Any, ...]
    sign: float  # A score times this is a cost, to be made small.
    method: str
    population: int
    random: Random
    forgiving: bool  # Whether a candidate that raises is only infeasible.
    keywords: Mapping[str, Any] = field(default_factory=dict)  # Further arguments, for a page.
    islands: Islands = Islands()
    in_room: bool = False  # Whether peers may send migrants.

    @property
    def direction(self) -> str:
        return "minimize" if self.sign > 0 else "maximize"

    @property
    def seats(self) -> int:
        """The most migrants that an island takes in one generation. A room's has the last seat."""
        return self.islands.neighbours + self.in_room

    @property
    def population_range(self) -> tuple[int, int]:
        least = max(4 if self.method in ("snes", "cma") else 2, self.seats + 1)
        return least, MAX_GENES // (self.genes * self.islands.count)

    @property
    def genes(self) -> int:
        return len(self.space)


@dataclass(frozen=True)
class Limits:
    """When a search ends."""

    generations: int
    seconds: float = math.inf
    target: float | None = None  # A score.
    patience: int | None = None
    tol: float = 0.0


def pose(
    objective: Callable[..., Any],
    space: Space,
    args: Any,
    sign: float,
    method: str | None,
    population: int | None,
    seed: int | None,
    on_fault: str,
    islands: Islands | None = None,
    in_room: bool = False,
) -> Problem:
    if not callable(objective):
        raise TypeError(f"The objective must be a function, not {objective!r}.")
    name = DEFAULT_METHOD if method is None else str(method).lower()
    if name not in METHODS:
        raise ValueError(f"There is no method {method!r}. The methods are: {', '.join(METHODS)}.")
    if on_fault not in ("raise", "infeasible"):
        raise ValueError(f'`on_fault` must be "raise" or "infeasible", not {on_fault!r}.')
    problem = Problem(
        objective,
        space,
        args if isinstance(args, tuple) else (args,),  # As in SciPy.
        sign,
        name,
        DEFAULT_POPULATION if population is None else population,
        Random(seed),
        on_fault == "infeasible",
        islands=islands or Islands(),
        in_room=in_room,
    )
    try:
        size = _count("population", problem.population, *problem.population_range)
    except ValueError as error:
        if problem.population <= problem.seats > 1:
            advice = ' The topology "ring" sends fewer.' * (problem.islands.neighbours > 1)
            error.add_note(
                f"An island takes up to {problem.seats} migrants at once, and each takes the place "
                f"of a candidate.{advice}"
            )
        elif problem.islands.count > 1:
            error.add_note("That is for each island.")
        raise
    return replace(problem, population=size)


def islands_of(count: int | None, topology: str | None, interval: int | None) -> Islands:
    name = TOPOLOGIES[0] if topology is None else str(topology).lower()
    if name not in TOPOLOGIES:
        raise ValueError(
            f"There is no topology {topology!r}. The topologies are: {', '.join(TOPOLOGIES)}."
        )
    every = DEFAULT_INTERVAL if interval is None else interval
    islands = Islands(
        _count("islands", 1 if count is None else count, 1, MAX_ISLANDS),
        name,
        _count("migration_interval", every, 1, MAX_GENERATIONS),
    )
    return islands if islands.count > 1 else Islands()


def limits_of(
    generations: int | None = None,
    time_limit: float | None = None,
    target: float | None = None,
    patience: int | None = None,
    tol: float | None = None,
    usual: int = DEFAULT_GENERATIONS,
) -> Limits:
    """`usual` is the number of generations, if nothing else would end the search."""
    seconds = math.inf if time_limit is None else _real("time_limit", time_limit, least=0)
    if patience is None and tol is not None:
        patience = DEFAULT_PATIENCE
    if generations is None:  # An unreachable target would never end a search, but these two do.
        ends = seconds < math.inf or patience is not None
        generations = MAX_GENERATIONS if ends else usual
    return Limits(
        _count("generations", generations, 1, MAX_GENERATIONS),
        seconds,
        None if target is None else _real("target", target),
        None if patience is None else _count("patience", patience, 1, MAX_GENERATIONS),
        0.0 if tol is None else _real("tol", tol, least=0),
    )


def limits_in(options: Mapping[str, Any], usual: int = DEFAULT_GENERATIONS) -> Limits:
    """From keywords of `minimize`."""
    rules = "generations", "time_limit", "target", "patience", "tol"
    return limits_of(**{rule: options[rule] for rule in rules if rule in options}, usual=usual)


def _count(name: str, value: Any, least: int, most: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` must be an integer, not {value!r}.") from None
    if not least <= count <= most:
        raise ValueError(f"`{name}` must be from {least} to {most:,}, not {count:,}.")
    return count


def _real(name: str, value: Any, least: float = -math.inf) -> float:
    if not isinstance(value, numbers.Real) or math.isnan(value):
        raise TypeError(f"`{name}` must be a number, not {value!r}.")
    if float(value) < least:
        raise ValueError(f"`{name}` must be {least} or more, not {value}.")
    return float(value)
