"""A search whose islands are spread over a cluster. It runs as it would on one device.

Each worker holds a shard of the islands. All shards run an epoch of a few generations, which ends
at the next migration if not before. A shard's state is saved now and then. If its worker is lost,
another restores that state, and replays the epochs since then.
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

from wgfuse.evolve import search
from wgfuse.evolve.kernels import ranking
from wgfuse.evolve.kernels.islands import sends_migrant, source_of
from wgfuse.evolve.kernels.ranking import Statistic
from wgfuse.evolve.methods.base import Arrays
from wgfuse.evolve.problem import Limits, Problem
from wgfuse.evolve.runs.base import Migrants, SaveSchedule, ScoredPoint, SearchRun
from wgfuse.evolve.runs.device_run import DeviceRun
from wgfuse.evolve.space import Reals
from wgfuse.fusion.scheduling import Job, WorkerPool, run_jobs, split
from wgfuse.runtime.device import Device

T = TypeVar("T")
Check = Callable[[], None]

EPOCH_SECONDS = 0.25  # A search can stop only between epochs.
MAX_GROWTH = 8  # An epoch is at most so many times as long as the one before.


class _Epoch(NamedTuple):
    end: int  # The generation at which it ends.
    migrants: Migrants


class _EpochReport(NamedTuple):
    costs: Reals  # The epoch's part of the history.
    incumbents: Reals
    stats: Reals
    nonfinite: int
    compiling: float


class _Shard:
    def __init__(self, problem: Problem, limits: Limits, islands: range) -> None:
        self.islands = islands
        self.home: Device | None = None  # The device that holds its buffers.
        self.epochs: list[_Epoch] = []  # Those that have run since it was saved.
        self._start = partial(DeviceRun, problem, Limits(limits.generations), shard=islands)
        self._run: DeviceRun | None = None
        self._saved: Arrays | None = None

    def roll_back(self, saved: Arrays | None = None) -> None:
        """Goes back to that state, or to the last saved one. Its next job replays the epochs."""
        self._run, self._saved = None, saved or self._saved

    def save(self, run: DeviceRun) -> Arrays:
        state = run.state()
        if run.generation:
            self._saved, self.epochs = state, []
        return state

    def job(self, task: Callable[[_Shard, DeviceRun, Check], Any]) -> Job:
        return Job(lambda device, check: task(self, self._on(device, check), check), self.home)

    def _on(self, device: Device, check: Check) -> DeviceRun:
        """Its run on that device, brought up to the end of its last epoch."""

        def should_stop() -> bool:
            check()
            return False

        run = self._run
        if run is None or device is not self.home:
            run = self._start(device)
            if self._saved:
                run.restore(self._saved)
            self._run, self.home = run, device
        for end, migrants in self.epochs:
            while run.generation < end:
                run.advance(end - run.generation, should_stop, migrants)
                migrants = {}
        return run


class ClusterRun(SearchRun):
    def __init__(self, problem: Problem, limits: Limits, pool: WorkerPool) -> None:
        super().__init__(problem)
        spans = split(problem.islands.count, pool.size)
        self._shards = [_Shard(problem, limits, islands) for islands in spans]
        self._pool, self._rules = pool, search.stopping_rules(problem, limits)
        self._stats = np.array(ranking.INITIAL_STATS, problem.space.real)
        self._island_incumbents = self._island_stats = np.zeros(0, problem.space.real)
        self._length, self._schedule = 1, SaveSchedule()
        runs = self._each(lambda _, run, __: run)
        self.noisy, self.rows = runs[0].noisy, sum(each.rows for each in runs)
        self.repeatable = runs[0].repeatable
        kinds = Counter(each.where for each in runs)
        self.where = ", ".join(f"{number} × {name}" for name, number in kinds.items())

    def _each(
        self,
        task: Callable[[_Shard, DeviceRun, Check], T],
        poll: Callable[[], object] = lambda: None,
        shards: Sequence[_Shard] = (),
    ) -> list[T]:
        return run_jobs(self._pool, [it.job(task) for it in shards or self._shards], poll)

    def costs(self) -> Reals:
        return np.concatenate(self._each(lambda _, run, __: run.costs()))

    def last_generation(self) -> tuple[Reals, Reals]:
        return self._each(lambda _, it, __: it.last_generation(), shards=self._shards[:1])[0]

    def score(self, points: Reals, generation: int, forgiving: bool) -> Reals | None:
        return self._each(
            lambda _, it, __: it.score(points, generation, forgiving), shards=self._shards[:1]
        )[0]

    def _advance(
        self, generations: int, should_stop: Callable[[], bool], migrants: Migrants
    ) -> None:
        if self._schedule.due and self.generation:
            with self._schedule.saving():
                self._device_state()
        start, interval = self.generation, self.problem.islands.interval
        length = min(generations, self._length)
        if self.problem.islands.neighbours:
            length = min(length, interval - start % interval)
        migrants, started = {**self._migrants(), **migrants}, time.monotonic()
        for shard in self._shards:
            own = {at: point for at, point in migrants.items() if at[0] in shard.islands}
            shard.epochs.append(_Epoch(start + length, own))
        reports = self._each(partial(_report, start), should_stop)
        rate = length / max(time.monotonic() - started, 1e-6)
        self._length = max(min(int(rate * EPOCH_SECONDS), MAX_GROWTH * self._length), 1)

        costs = self._update_stats(np.min([report.costs for report in reports], axis=0))
        if len(costs) < length:  # It has reached a limit, and the islands have gone past that.
            for shard in self._shards:
                shard.epochs[-1] = shard.epochs[-1]._replace(end=start + len(costs))
                shard.roll_back()
            reports, self._length = self._each(partial(_report, start), should_stop), 1
        self._island_incumbents = np.concatenate([report.incumbents for report in reports])
        self._island_stats = np.concatenate([report.stats for report in reports])
        self.compiling = max(self.compiling, *(report.compiling for report in reports))
        nonfinite = sum(report.nonfinite for report in reports)
        self._take_snapshot(self._extend_history(costs), self._incumbent(), self._stats, nonfinite)
        should_stop()

    def _migrants(self) -> Migrants:
        """What the kernel `migrate` would choose."""
        islands = self.problem.islands
        if not self.generation or self.generation % islands.interval:
            return {}
        sends = [sends_migrant(it, islands.interval, self.noisy) for it in self._island_stats]
        slots = itertools.product(range(islands.count), range(islands.neighbours))
        sources = {at: source_of(*at, islands.count) for at in slots}
        return {
            at: self._island_incumbents[source] for at, source in sources.items() if sends[source]
        }

    def _update_stats(self, costs: Reals) -> Reals:
        """Updates the statistics as a device would, and returns the costs up to any halt."""
        target, patience, tol = self._rules
        float_limits = self.problem.space.float_limits
        for i, cost in enumerate(costs):
            given = [0], [cost], self.noisy, float_limits, tol, [0], self._stats, [0.0]
            with np.errstate(all="ignore"):
                ranking.update_stats(0, self.generation + i, *given)
            if ranking.is_over(self._stats, target, patience):
                return costs[: i + 1]
        return costs

    def _incumbent(self) -> Reals:
        """Of the islands that have the best cost, the first to have got there."""
        tied = self._island_stats[:, Statistic.COST] == self._stats[Statistic.COST]
        if not tied.any():
            return self.snapshot.incumbent.point
        ages = 0 if self.noisy else self._island_stats[:, Statistic.STALLED]
        return np.asarray(self._island_incumbents[np.where(tied, ages, -1).argmax()])

    def _select_winner(self, poll: Callable[[], object]) -> ScoredPoint:
        costs = self._each(lambda _, run, check: run.choose_winner(check), poll)
        best = [self._shards[int(np.argmin(costs))]]
        return self._each(lambda _, run, check: run.answer(check), poll, best)[0]

    def _device_state(self) -> Arrays:
        states = self._each(lambda shard, run, _: shard.save(run))
        incumbent = self.snapshot.incumbent.point if self.generation else states[0]["incumbent"]
        own = {"incumbent": incumbent, "stats": self._stats.copy()}
        names = states[0].keys() - own.keys() - self._host_state().keys()
        return {name: np.concatenate([state[name] for state in states]) for name in names} | own

    def _restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._stats = state["stats"].copy()
        self._island_incumbents = state["island_incumbent"]
        self._island_stats = state["island_stats"]
        # A shard's overall incumbent is never used, and the first shard gets all earlier failures.
        first = np.array(ranking.INITIAL_STATS, self._stats.dtype)
        overall = {"incumbent": state["incumbent"], "stats": first}
        for shard in self._shards:
            own = slice(shard.islands.start, shard.islands.stop)
            arrays = {name: array[own] for name, array in state.items() if array.ndim}
            failures = {"nonfinite": np.array(self.snapshot.nonfinite * (own.start == 0))}
            shard.roll_back(arrays | overall | self._host_state() | failures)


def _report(start: int, _: _Shard, run: DeviceRun, __: Check) -> _EpochReport:
    problem = run.problem
    costs = (problem.sign * run.history[start:]).astype(problem.space.real)
    return _EpochReport(costs, *run.islands(), run.snapshot.nonfinite, run.compiling)
