"""A search's problem and stopping rules, checked and completed from the keywords of `minimize`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any

from wgfuse.core import checks
from wgfuse.core.precision import Precision
from wgfuse.core.random import Random
from wgfuse.evolve.space import Space, space_of
from wgfuse.fusion.fused import precision_for

METHODS = {
    "de": "differential evolution",
    "snes": "a separable natural evolution strategy",
    "cma": "CMA-ES",
    "ga": "a genetic algorithm",
}
TOPOLOGIES = "ring", "full", "none"

# Every other keyword defaults to None, which a checkpoint or one of the values below replaces.
DEFAULTS: dict[str, Any] = {"args": (), "on_fault": "raise"}
# Of the methods that run entirely on the device, only this one solves all the test functions.
DEFAULT_METHOD = "de"
DEFAULT_POPULATION = 512
DEFAULT_GENERATIONS = 200
DEFAULT_PATIENCE = 50  # It applies if `tol` is given without `patience`.
DEFAULT_TOPOLOGY = "ring"
DEFAULT_INTERVAL = 20

MAX_GENES = 2**30  # Kernels number the genes of all candidates with 32-bit integers.
MAX_GENERATIONS = 10_000_000  # Each one leaves an entry in the history.
MAX_ISLANDS = 256


@dataclass(frozen=True)
class Islands:
    """The settings of the island model."""

    count: int = 1
    topology: str = DEFAULT_TOPOLOGY
    interval: int = DEFAULT_INTERVAL  # The generations between migrations.

    @property
    def neighbours(self) -> int:
        """How many islands send migrants to each one."""
        return min({"ring": 1, "full": self.count, "none": 0}[self.topology], self.count - 1)


@dataclass(frozen=True)
class Problem:
    """All that decides which candidates a search tries."""

    objective: Callable[..., Any]
    space: Space
    args: tuple[Any, ...]
    sign: float  # A score times this is a cost, which is always to be made small.
    method: str
    population: int
    random: Random
    forgiving: bool  # Whether a candidate that raises an exception just counts as infeasible.
    islands: Islands
    in_room: bool  # Whether peers may send migrants.
    # A page passes the objective's numeric defaults as keywords, so that a visitor can change them.
    keywords: Mapping[str, Any] = field(default_factory=dict)

    @property
    def direction(self) -> str:
        return "minimize" if self.sign > 0 else "maximize"

    @property
    def slots(self) -> int:
        """The most migrants that an island takes at once. The last slot is for one from a room."""
        return self.islands.neighbours + self.in_room

    @property
    def population_range(self) -> tuple[int, int]:
        least = max(4 if self.method in ("snes", "cma") else 2, self.slots + 1)
        return least, MAX_GENES // (self.genes * self.islands.count)

    @property
    def genes(self) -> int:
        return len(self.space)


@dataclass(frozen=True)
class Limits:
    """The stopping rules."""

    generations: int
    seconds: float = math.inf
    target: float | None = None  # It is a score, not a cost.
    patience: int | None = None
    tol: float = 0.0


def problem_of(
    objective: Callable[..., Any],
    bounds: Any,
    options: Mapping[str, Any],
    *,
    maximize: bool = False,
    in_room: bool = False,
    precision: Precision | EllipsisType = ...,
) -> Problem:
    """`precision`, if it is given, overrules both `dtype` and the objective's own."""
    if not callable(objective):
        raise TypeError(f"The objective must be a function, not {objective!r}.")
    given = DEFAULTS | dict(options)
    if precision is ...:
        precision = precision_for(objective, given.get("dtype"))
    args = given["args"]
    problem = Problem(
        objective,
        space_of(bounds, given.get("x0"), given.get("integrality"), precision),
        args if isinstance(args, tuple) else (args,),  # SciPy does the same.
        sign=-1.0 if maximize else 1.0,
        method=checks.choice("method", _lower(_get(given, "method", DEFAULT_METHOD)), METHODS),
        population=checks.integer("population", _get(given, "population", DEFAULT_POPULATION)),
        random=Random(given.get("seed")),
        forgiving=checks.choice("on_fault", given["on_fault"], ("raise", "infeasible")) != "raise",
        islands=_islands_of(given),
        in_room=in_room,
    )
    _check_population(problem)
    return problem


def limits_of(options: Mapping[str, Any], default_generations: int = DEFAULT_GENERATIONS) -> Limits:
    """`default_generations` applies only if no other rule is sure to end the search."""
    seconds = checks.number("time_limit", _get(options, "time_limit", math.inf), least=0)
    target, tol = options.get("target"), options.get("tol")
    patience = _get(options, "patience", None if tol is None else DEFAULT_PATIENCE)
    # A target is no such rule, as it may be out of reach.
    ends = seconds < math.inf or patience is not None
    generations = _get(options, "generations", MAX_GENERATIONS if ends else default_generations)
    return Limits(
        checks.integer("generations", generations, 1, MAX_GENERATIONS),
        seconds,
        None if target is None else checks.number("target", target),
        None if patience is None else checks.integer("patience", patience, 1, MAX_GENERATIONS),
        0.0 if tol is None else checks.number("tol", tol, least=0),
    )


def _islands_of(options: Mapping[str, Any]) -> Islands:
    interval = _get(options, "migration_interval", DEFAULT_INTERVAL)
    islands = Islands(
        checks.integer("islands", _get(options, "islands", 1), 1, MAX_ISLANDS),
        checks.choice("topology", _lower(_get(options, "topology", DEFAULT_TOPOLOGY)), TOPOLOGIES),
        checks.integer("migration_interval", interval, 1, MAX_GENERATIONS),
    )
    return islands if islands.count > 1 else Islands()


def _check_population(problem: Problem) -> None:
    try:
        checks.integer("population", problem.population, *problem.population_range)
    except ValueError as error:
        if problem.population <= problem.slots > 1:
            advice = ' The topology "ring" sends fewer.' * (problem.islands.neighbours > 1)
            error.add_note(
                f"An island takes up to {problem.slots} migrants at once, and each takes the place "
                f"of a candidate.{advice}"
            )
        elif problem.islands.count > 1:
            error.add_note("That is for each island.")
        raise


def _get(options: Mapping[str, Any], name: str, default: Any) -> Any:
    """A keyword that is None is the same as one that is left out."""
    return default if options.get(name) is None else options[name]


def _lower(name: object) -> object:
    return name.lower() if isinstance(name, str) else name
