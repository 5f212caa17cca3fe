"""What a search needs of a room, and what it tells one about its problem.

`wgfuse.cluster` implements these protocols. It lies in a higher layer, so it is not imported here.
"""

from __future__ import annotations

import dataclasses
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from wgfuse.evolve.fingerprint import digest_of, fingerprint
from wgfuse.evolve.problem import Problem
from wgfuse.evolve.space import Reals
from wgfuse.fusion.fused import name_of

MAX_PARAMETERS = 2**20  # A migrant is then 8 MiB in float64.
MAX_NAME = 64


@dataclass(frozen=True)
class ProblemIdentity:
    """Peers exchange migrants only if all of this is the same. Methods and seeds may differ."""

    parameters: int
    direction: str
    dtype: str
    objective: str
    bounds: str
    args: str
    settings: str = ""  # The arguments that a page's visitor has changed.

    @classmethod
    def of(cls, problem: Problem) -> ProblemIdentity:
        real = problem.space.real
        objective, args = fingerprint(problem, real, seeds=False)
        bounds = digest_of(problem.space.definition, real)
        return cls(problem.genes, problem.direction, real.name, objective, bounds, args)

    @property
    def digest(self) -> str:
        """The key by which a hub finds the page for a room."""
        return digest_of(dataclasses.astuple(dataclasses.replace(self, settings="")))


@dataclass(frozen=True)
class SharedProblem:
    """All that a room knows of a search."""

    name: str
    identity: ProblemIdentity
    search: str  # The method, population and seed. Peers with the same would repeat one another.
    bounds: Reals  # A row for each parameter. A migrant has this dtype, and must lie within them.

    @classmethod
    def of(cls, problem: Problem) -> SharedProblem:
        if problem.genes > MAX_PARAMETERS:
            raise ValueError(
                f"A room takes up to {MAX_PARAMETERS:,} parameters, not {problem.genes:,}."
            )
        search = f"{problem.method} {problem.population} {problem.random.seed}"
        name, bounds = name_of(problem.objective)[:MAX_NAME], problem.space.bounds
        return cls(name, ProblemIdentity.of(problem), search, bounds.astype(problem.space.real))


class RoomSession(Protocol):
    """One search's connection to a room. Only `wait_for_peers` blocks."""

    def wait_for_peers(self) -> None:
        """Gives the peers that are there already a few seconds to connect and send their best."""

    def publish(self, point: Reals, score: float, generation: int) -> None:
        """Makes this the incumbent that peers are sent."""

    @property
    def has_migrant(self) -> bool:
        """Whether `take_migrant` would return one."""

    def take_migrant(self) -> Reals | None:
        """The latest point of the peer whose turn it is. It is finite, and within the bounds."""


@runtime_checkable
class AbstractRoom(Protocol):
    """What `room=` takes."""

    def open_session(self, problem: SharedProblem) -> AbstractContextManager[RoomSession]: ...
