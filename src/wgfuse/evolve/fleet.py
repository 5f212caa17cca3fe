"""A search whose islands are spread over a cluster. It runs as it would on one device.

The islands go in shares, one for each worker, and in legs, which end at each migration. A share is
saved now and then. If its worker is lost, another starts from there and runs the same legs again.
"""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from wgfuse.evolve import checkpoint, ranking, search
from wgfuse.evolve.course import Course, Guests, ScoredPoint
from wgfuse.evolve.evolution import Evolution
from wgfuse.evolve.floats import Reals
from wgfuse.evolve.islands import has_news, source_of
from wgfuse.evolve.method import Arrays
from wgfuse.evolve.problem import Limits, Problem
from wgfuse.evolve.ranking import Statistic
from wgfuse.fusion.sharing import Crew, Job, share_out, split
from wgfuse.runtime.device import Device

T = TypeVar("T")
Check = Callable[[], None]

LEG_SECONDS = 0.25  # Between legs, a search can stop.
MAX_GROWTH = 8  # Of a leg's length.


class _Leg(NamedTuple):
    end: int  # A generation.
    guests: Guests


class _Report(NamedTuple):
    costs: Reals  # The history of a leg.
    champions: Reals
    records: Reals
    nonfinite: int
    compiling: float


class _Share:
    def __init__(self, problem: Problem, limits: Limits, islands: range) -> None:
        self.islands = islands
        self.home: Device | None = None
        self.legs: list[_Leg] = []  # Those since it was saved.
        self._start = partial(Evolution, problem, Limits(limits.generations), share=islands)
        self._evolution: Evolution | None = None
        self._saved: Arrays | None = None

    def go_back(self, saved: Arrays | None = None) -> None:
        """To where it was last saved, or to that state. It runs its legs again from there."""
        self._evolution, self._saved = None, saved or self._saved

    def save(self, evolution: Evolution) -> Arrays:
        state = evolution.state()
        if evolution.generation:
            self._saved, self.legs = state, []
        return state

    def job(self, task: Callable[[_Share, Evolution, Check], Any]) -> Job:
        return Job(lambda device, check: task(self, self._on(device, check), check), self.home)

    def _on(self, device: Device, check: Check) -> Evolution:
        def enough() -> bool:
            check()
            return False

        evolution = self._evolution
        if evolution is None or device is not self.home:
            evolution = self._start(device)
            if self._saved:
                evolution.restore(self._saved)
            self._evolution, self.home = evolution, device
        for end, guests in self.legs:
            while evolution.generation < end:
                evolution.advance(end - evolution.generation, enough, guests)
                guests = {}
        return evolution


class Fleet(Course):
    def __init__(self, problem: Problem, limits: Limits, crew: Crew) -> None:
        super().__init__(problem)
        spans = split(problem.islands.count, crew.size)
        self._shares = [_Share(problem, limits, islands) for islands in spans]
        self._crew, self._rules = crew, search.stopping_rules(problem, limits)
        self._record = np.array(ranking.FIRST_RECORD, problem.space.real)
        self._champions = self._records = np.zeros(0, problem.space.real)  # Of each island.
        self._length, self._saving = 1, checkpoint.Schedule()
        evolutions = self._each(lambda _, evolution, __: evolution)
        self.noisy, self.rows = evolutions[0].noisy, sum(each.rows for each in evolutions)
        self.repeatable = evolutions[0].repeatable
        kinds = Counter(each.where for each in evolutions)
        self.where = ", ".join(f"{number} × {name}" for name, number in kinds.items())

    def _each(
        self,
        task: Callable[[_Share, Evolution, Check], T],
        meanwhile: Callable[[], object] = lambda: None,
        shares: Sequence[_Share] = (),
    ) -> list[T]:
        return share_out(self._crew, [it.job(task) for it in shares or self._shares], meanwhile)

    def costs(self) -> Reals:
        return np.concatenate(self._each(lambda _, evolution, __: evolution.costs()))

    def last_generation(self) -> tuple[Reals, Reals]:
        return self._each(lambda _, it, __: it.last_generation(), shares=self._shares[:1])[0]

    def score(self, points: Reals, generation: int, forgiving: bool) -> Reals | None:
        return self._each(
            lambda _, it, __: it.score(points, generation, forgiving), shares=self._shares[:1]
        )[0]

    def _advance(self, generations: int, enough: Callable[[], bool], guests: Guests) -> None:
        if self._saving.due and self.generation:
            with self._saving.timing():
                self._arrays()
        start, interval = self.generation, self.problem.islands.interval
        length = min(generations, self._length)
        if self.problem.islands.neighbours:
            length = min(length, interval - start % interval)
        guests, started = {**self._migrants(), **guests}, time.monotonic()
        for share in self._shares:
            own = {at: point for at, point in guests.items() if at[0] in share.islands}
            share.legs.append(_Leg(start + length, own))
        reports = self._each(partial(_report, start), enough)
        rate = length / max(time.monotonic() - started, 1e-6)
        self._length = max(min(int(rate * LEG_SECONDS), MAX_GROWTH * self._length), 1)

        costs = self._review(np.min([report.costs for report in reports], axis=0))
        if len(costs) < length:  # It has reached a limit, and the islands have gone past that.
            for share in self._shares:
                share.legs[-1] = share.legs[-1]._replace(end=start + len(costs))
                share.go_back()
            reports, self._length = self._each(partial(_report, start), enough), 1
        self._champions = np.concatenate([report.champions for report in reports])
        self._records = np.concatenate([report.records for report in reports])
        self.compiling = max(self.compiling, *(report.compiling for report in reports))
        nonfinite = sum(report.nonfinite for report in reports)
        self._stand(self._extend(costs), self._champion(), self._record, nonfinite)
        enough()

    def _migrants(self) -> Guests:
        """What the kernel `migrate` would choose."""
        islands = self.problem.islands
        if not self.generation or self.generation % islands.interval:
            return {}
        news = [has_news(record, islands.interval, self.noisy) for record in self._records]
        seats = itertools.product(range(islands.count), range(islands.neighbours))
        sources = {at: source_of(*at, islands.count) for at in seats}
        return {at: self._champions[source] for at, source in sources.items() if news[source]}

    def _review(self, costs: Reals) -> Reals:
        """Keeps the record as a device would. It gives those costs that come before any halt."""
        target, patience, tol = self._rules
        floats = self.problem.space.floats
        for i, cost in enumerate(costs):
            given = [0], [cost], self.noisy, floats, tol, [0], self._record, [0.0]
            with np.errstate(all="ignore"):
                ranking.review(0, self.generation + i, *given)
            if ranking.is_over(self._record, target, patience):
                return costs[: i + 1]
        return costs

    def _champion(self) -> Reals:
        """Of the islands that have the best cost, the first to have got there."""
        tied = self._records[:, Statistic.COST] == self._record[Statistic.COST]
        if not tied.any():
            return self.standing.champion.point
        first = np.where(
            tied, 0 if self.noisy else self._records[:, Statistic.STALLED], -1
        ).argmax()
        return np.asarray(self._champions[first])

    def _hold_finals(self, meanwhile: Callable[[], object]) -> ScoredPoint:
        merits = self._each(lambda _, evolution, check: evolution.nominate(check), meanwhile)
        best = [self._shares[int(np.argmin(merits))]]
        return self._each(lambda _, evolution, check: evolution.verdict(check), meanwhile, best)[0]

    def _arrays(self) -> Arrays:
        states = self._each(lambda share, evolution, _: share.save(evolution))
        champion = self.standing.champion.point if self.generation else states[0]["champion"]
        own = {"champion": champion, "record": self._record.copy()}
        names = states[0].keys() - own.keys() - self._counts().keys()
        return {name: np.concatenate([state[name] for state in states]) for name in names} | own

    def _restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._record = state["record"].copy()
        self._champions, self._records = state["island_champion"], state["island_record"]
        # A share's own champion counts for nothing, and all its earlier failures go to the first.
        first = np.array(ranking.FIRST_RECORD, self._record.dtype)
        overall = {"champion": state["champion"], "record": first}
        for share in self._shares:
            own = slice(share.islands.start, share.islands.stop)
            arrays = {name: array[own] for name, array in state.items() if array.ndim}
            failures = {"nonfinite": np.array(self.standing.nonfinite * (own.start == 0))}
            share.go_back(arrays | overall | self._counts() | failures)


def _report(start: int, _: _Share, evolution: Evolution, __: Check) -> _Report:
    problem = evolution.problem
    costs = (problem.sign * evolution.history[start:]).astype(problem.space.real)
    return _Report(costs, *evolution.islands(), evolution.standing.nonfinite, evolution.compiling)
