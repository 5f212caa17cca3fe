"""A search in progress as the driver sees it, whether it runs on one device or on a cluster."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import CheckpointError
from wgfuse.evolve.kernels import final_selection
from wgfuse.evolve.kernels.ranking import Statistic
from wgfuse.evolve.methods.base import Arrays
from wgfuse.evolve.problem import Problem
from wgfuse.evolve.space import Reals

Migrants = Mapping[tuple[int, int], Reals]  # Points, by island and slot.

SAVE_SECONDS = 1.0
MAX_SAVING_SHARE = 0.05  # A state that is slow to save takes no more than this of a run's time.
_MANY = 16  # Ties in fewer generations than this, or among fewer candidates, say little.


class ScoredPoint(NamedTuple):
    point: Reals
    cost: float


class Snapshot(NamedTuple):
    """The host's copy of a search's progress. It stays valid whatever becomes of the device."""

    generation: int
    incumbent: ScoredPoint
    stalled: int
    nonfinite: int


class SaveSchedule:
    """Says when to save a search's state again."""

    def __init__(self) -> None:
        self._next = -math.inf

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def saving(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._next = started + max(SAVE_SECONDS, (time.monotonic() - started) / MAX_SAVING_SHARE)


class SearchRun(ABC):
    noisy: bool
    repeatable: bool  # Whether its noise, if any, is the same in every run.
    rows: int  # How many candidates a generation scores, over all islands.
    where: str  # The name of the device, or of the devices.

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.snapshot = Snapshot(0, ScoredPoint(np.zeros(0, problem.space.real), math.inf), 0, 0)
        self.compiling = 0.0  # The seconds spent on compiling again, which a time limit leaves out.
        self._scores = np.zeros(0)
        self._selections = 0  # How many final selections came before the present generation.
        self._selected: ScoredPoint | None = None  # The winner, if this generation has had one.

    @property
    def generation(self) -> int:
        return self.snapshot.generation

    @property
    def history(self) -> NDArray[np.float64]:
        return self._scores[: self.generation]

    @property
    def evaluations(self) -> int:
        selections = self._selections + (self._selected is not None)
        each = final_selection.evaluations(self.problem.islands.count)
        return self.generation * self.rows + selections * each

    @property
    def flat(self) -> bool:
        """Whether it has gained nothing, and most of its last candidates tie with the best."""
        space, cost = self.problem.space, self.snapshot.incumbent.cost
        real = np.any((space.bounds[:, 0] < space.bounds[:, 1]) & ~space.integer)
        if self.noisy or not real or not math.isfinite(cost) or self.history[0] != self.history[-1]:
            return False
        return bool(
            min(self.rows, self.generation) >= _MANY and np.mean(self.costs() == cost) > 0.5
        )

    def advance(
        self, generations: int, should_stop: Callable[[], bool], migrants: Migrants
    ) -> None:
        """Runs from one to `generations` more generations. `migrants` join the first of them.

        It calls `should_stop` about 20 times a second, and returns at the end of a generation if
        the answer is true. If that call raises, only `snapshot` can still be used.
        """
        self._selections, self._selected = self._selections + (self._selected is not None), None
        self._advance(generations, should_stop, migrants)

    def answer(self, poll: Callable[[], object]) -> ScoredPoint:
        """The result, if the search were to end here. With noise, that takes a final selection.

        `poll` is called now and then, and may raise to give the work up.
        """
        if not self.noisy:
            return self.snapshot.incumbent
        if self._selected is None:
            self._selected = self._select_winner(poll)
        return self._selected

    def state(self) -> Arrays:
        """All that is needed to go on exactly as this run would. Call it between generations."""
        return {**self._host_state(), **self._device_state()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """The reverse of `state`. It checks every array first, as they may come from a file."""
        for name, blank in self.state().items():
            found = state.get(name, np.array(""))
            shape = (max(found.size, 1),) if name == "history" else blank.shape
            narrowed = blank.dtype.kind == "f" and found.itemsize != blank.itemsize
            if found.shape != shape or found.dtype.kind != blank.dtype.kind or narrowed:
                raise CheckpointError(f"its array `{name}` is missing, or has the wrong form")
        self._scores, self._selections = (
            state["history"].astype(np.float64),
            int(state["selections"]),
        )
        nonfinite = int(state["nonfinite"])
        self._take_snapshot(len(self._scores), state["incumbent"], state["stats"], nonfinite)
        self._restore(state)

    def _host_state(self) -> Arrays:
        return {
            "history": self.history.astype(self.problem.space.real),
            "nonfinite": np.array(self.snapshot.nonfinite, np.int64),
            "selections": np.array(self._selections, np.int64),
        }

    def _extend_history(self, costs: Reals) -> int:
        """Adds a cost for each new generation, and returns the number of generations in all."""
        done = self.generation + len(costs)
        if done > len(self._scores):
            self._scores = np.resize(self._scores, 2 * done)
        self._scores[self.generation : done] = self.problem.sign * costs
        return done

    def _take_snapshot(self, generation: int, incumbent: Any, stats: Any, nonfinite: int) -> None:
        best = ScoredPoint(incumbent, float(stats[Statistic.COST]))
        self.snapshot = Snapshot(generation, best, int(stats[Statistic.STALLED]), nonfinite)

    @abstractmethod
    def costs(self) -> Reals:
        """The costs of the last generation's candidates, with a row for each island."""

    @abstractmethod
    def last_generation(self) -> tuple[Reals, Reals]:
        """Its candidates as the objective got them, and their costs, on some or all islands."""

    @abstractmethod
    def score(self, points: Reals, generation: int, forgiving: bool) -> Reals | None:
        """The costs that these points would have in that generation, or None after a fault.

        With `forgiving`, a point for which the objective raises is infeasible in any case.
        """

    @abstractmethod
    def _advance(
        self, generations: int, should_stop: Callable[[], bool], migrants: Migrants
    ) -> None: ...

    @abstractmethod
    def _select_winner(self, poll: Callable[[], object]) -> ScoredPoint: ...

    @abstractmethod
    def _device_state(self) -> Arrays: ...

    @abstractmethod
    def _restore(self, state: Mapping[str, NDArray[Any]]) -> None: ...
