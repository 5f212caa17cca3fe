"""A search in progress as the driver sees it, whether it runs on one device or on a cluster."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import CheckpointError
from wgfuse.evolve import finals
from wgfuse.evolve.floats import Reals
from wgfuse.evolve.method import Arrays
from wgfuse.evolve.problem import Problem
from wgfuse.evolve.ranking import Statistic

Guests = Mapping[tuple[int, int], Reals]  # Points, by island and seat.

_MANY = 16  # Ties in fewer generations, or among fewer candidates, say little.


class ScoredPoint(NamedTuple):
    point: Reals
    cost: float


class Standing(NamedTuple):
    """How things stood after a whole generation. It holds whatever becomes of the device."""

    generation: int
    champion: ScoredPoint
    stalled: int
    nonfinite: int


class Course(ABC):
    noisy: bool
    repeatable: bool  # Whether its noise, if any, is the same in every run.
    rows: int  # The candidates that a generation scores, on all its islands.
    where: str  # The device, or the devices.

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.standing = Standing(0, ScoredPoint(np.zeros(0, problem.space.real), math.inf), 0, 0)
        self.compiling = 0.0  # Seconds spent on compiling again. A time limit leaves them out.
        self._scores = np.zeros(0)
        self._finals = 0  # How many were held before the present generation.
        self._verdict: ScoredPoint | None = None  # Of the present generation's.

    @property
    def generation(self) -> int:
        return self.standing.generation

    @property
    def history(self) -> NDArray[np.float64]:
        return self._scores[: self.generation]

    @property
    def evaluations(self) -> int:
        held = self._finals + (self._verdict is not None)
        return self.generation * self.rows + held * finals.evaluations(self.problem.islands.count)

    @property
    def flat(self) -> bool:
        """Whether it has gained nothing, and most of its last candidates tie with the best."""
        space, cost = self.problem.space, self.standing.champion.cost
        real = np.any((space.bounds[:, 0] < space.bounds[:, 1]) & ~space.integer)
        if self.noisy or not real or not math.isfinite(cost) or self.history[0] != self.history[-1]:
            return False
        return bool(
            min(self.rows, self.generation) >= _MANY and np.mean(self.costs() == cost) > 0.5
        )

    def advance(self, generations: int, enough: Callable[[], bool], guests: Guests) -> None:
        """Runs at least one more generation, and stops after one in which `enough` says so.

        That is asked some 20 times a second. If it raises, only `standing` can still be used.
        `guests` join the first generation.
        """
        self._finals, self._verdict = self._finals + (self._verdict is not None), None
        self._advance(generations, enough, guests)

    def verdict(self, meanwhile: Callable[[], object]) -> ScoredPoint:
        """The answer, were the search to end here."""
        if not self.noisy:
            return self.standing.champion
        if self._verdict is None:
            self._verdict = self._hold_finals(meanwhile)
        return self._verdict

    def state(self) -> Arrays:
        """Between generations, all that is needed to go on exactly as this would."""
        return {**self._counts(), **self._arrays()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for name, blank in self.state().items():
            found = state.get(name, np.array(""))
            shape = (max(found.size, 1),) if name == "history" else blank.shape
            narrowed = blank.dtype.kind == "f" and found.itemsize != blank.itemsize
            if found.shape != shape or found.dtype.kind != blank.dtype.kind or narrowed:
                raise CheckpointError(f"its array `{name}` is missing, or has the wrong form")
        self._scores, self._finals = state["history"].astype(np.float64), int(state["finals"])
        self._stand(len(self._scores), state["champion"], state["record"], int(state["nonfinite"]))
        self._restore(state)

    def _counts(self) -> Arrays:
        return {
            "history": self.history.astype(self.problem.space.real),
            "nonfinite": np.array(self.standing.nonfinite, np.int64),
            "finals": np.array(self._finals, np.int64),
        }

    def _extend(self, costs: Reals) -> int:
        """Adds generations to the history, and gives their new number."""
        done = self.generation + len(costs)
        if done > len(self._scores):
            self._scores = np.resize(self._scores, 2 * done)
        self._scores[self.generation : done] = self.problem.sign * costs
        return done

    def _stand(self, generation: int, champion: Any, record: Any, nonfinite: int) -> None:
        best = ScoredPoint(champion, float(record[Statistic.COST]))
        self.standing = Standing(generation, best, int(record[Statistic.STALLED]), nonfinite)

    @abstractmethod
    def costs(self) -> Reals:
        """Of the last generation's candidates."""

    @abstractmethod
    def last_generation(self) -> tuple[Reals, Reals]:
        """Its candidates as the objective got them, and their costs, on some or all islands."""

    @abstractmethod
    def score(self, points: Reals, generation: int, forgiving: bool) -> Reals | None:
        """The costs that these would have in that generation, or None after a fault.

        With `forgiving`, a point for which the objective raises is infeasible in any case.
        """

    @abstractmethod
    def _advance(self, generations: int, enough: Callable[[], bool], guests: Guests) -> None: ...

    @abstractmethod
    def _hold_finals(self, meanwhile: Callable[[], object]) -> ScoredPoint: ...

    @abstractmethod
    def _arrays(self) -> Arrays: ...

    @abstractmethod
    def _restore(self, state: Mapping[str, NDArray[Any]]) -> None: ...
