"""What a search needs of a room, and what it tells one about its problem."""

from __future__ import annotations

import dataclasses
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from wgfuse.evolve.fingerprint import digest_of, fingerprint
from wgfuse.evolve.floats import Reals
from wgfuse.evolve.problem import Problem
from wgfuse.fusion.fused import name_of

MAX_PARAMETERS = 2**20  # A migrant is then 8 MiB in float64.
MAX_NAME = 64


@dataclass(frozen=True)
class Identity:
    """Peers trade only if all of this is the same. Methods, sizes and seeds may differ."""

    parameters: int
    direction: str
    dtype: str
    objective: str
    bounds: str
    args: str
    settings: str = ""  # The arguments that a page's visitor has changed.

    @classmethod
    def of(cls, problem: Problem) -> Identity:
        real = problem.space.real
        objective, args = fingerprint(problem, real, seeds=False)
        bounds = digest_of(problem.space.definition, real)
        return cls(problem.genes, problem.direction, real.name, objective, bounds, args)

    @property
    def digest(self) -> str:
        """By which a hub finds the page for a room."""
        return digest_of(dataclasses.astuple(dataclasses.replace(self, settings="")))


@dataclass(frozen=True)
class Terms:
    name: str
    identity: Identity
    search: str  # Peers with the same would only repeat one another's work.
    bounds: Reals  # (parameters, 2). A migrant has their type, and may not lie outside them.

    @classmethod
    def of(cls, problem: Problem) -> Terms:
        if problem.genes > MAX_PARAMETERS:
            raise ValueError(
                f"A room takes up to {MAX_PARAMETERS:,} parameters, not {problem.genes:,}."
            )
        search = f"{problem.method} {problem.population} {problem.random.seed}"
        name, bounds = name_of(problem.objective)[:MAX_NAME], problem.space.bounds
        return cls(name, Identity.of(problem), search, bounds.astype(problem.space.real))


class Visit(Protocol):
    """One search's stay in a room. Only `settle` waits."""

    def settle(self) -> None:
        """Gives those who were there first a few seconds to connect, and to send their best."""

    def offer(self, point: Reals, score: float, generation: int) -> None:
        """Makes this the champion that peers get."""

    @property
    def waiting(self) -> bool:
        """Whether `take` has a migrant."""

    def take(self) -> Reals | None:
        """The latest point of the peer whose turn it is. It is finite, and within the bounds."""


@runtime_checkable
class Meeting(Protocol):
    """What `room=` takes."""

    def visit(self, terms: Terms) -> AbstractContextManager[Visit]: ...
