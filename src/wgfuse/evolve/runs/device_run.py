"""A search in progress on a device: running generations, reading them, saving and restoring."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler.pipeline import decision_for
from wgfuse.compiler.targets import Target, target_of
from wgfuse.core.errors import CompileError, WgfuseError
from wgfuse.core.program import Words
from wgfuse.core.random import Random
from wgfuse.core.words import from_words, to_words, words_of
from wgfuse.evolve import search
from wgfuse.evolve.kernels import final_selection
from wgfuse.evolve.kernels.ranking import Statistic, evaluate
from wgfuse.evolve.methods.base import Arrays
from wgfuse.evolve.problem import Limits, Problem
from wgfuse.evolve.result import show_point
from wgfuse.evolve.runs.base import Migrants, ScoredPoint, SearchRun
from wgfuse.evolve.space import Reals
from wgfuse.fusion.builder import ProgramBuilder, Variable
from wgfuse.runtime.device import Device
from wgfuse.runtime.float64_speed import USUAL_FUEL, for_float64
from wgfuse.runtime.runner import MAX_DISPATCHES, Fault, Runner
from wgfuse.runtime.selection import DeviceChoice, select

_SNAPSHOT_BUFFERS = "incumbent", "stats", "history", "failures"
_USUAL_GENERATIONS = 1000  # A device is chosen as if a search had no more than these.


def _built(
    problem: Problem, limits: Limits, device: Device, shard: range | None
) -> tuple[search.SearchProgram, ProgramBuilder]:
    """A generation is never split into parts, so a large one may have no room for workgroups."""
    plan, builder = _built_for(problem, limits, lambda rows: target_of(device, rows), shard)
    if builder.uses_workgroups and not builder.fits(device.max_binding_words):
        return _built_for(
            problem, limits, lambda rows: target_of(device, rows).retuned(workgroups=()), shard
        )
    return plan, builder


def _built_for(
    problem: Problem, limits: Limits, targets: Callable[[int], Target], shard: range | None
) -> tuple[search.SearchProgram, ProgramBuilder]:
    builder = ProgramBuilder(targets, problem.space.precision)
    try:  # The ring of history has room for every generation of a few submits.
        return search.build(problem, limits, builder, MAX_DISPATCHES, shard, int64=False), builder
    except CompileError as error:
        if re.search(r"\b(str|dict)\b|missing its argument", error.problem):
            error.add_note(problem.space.argument_note)
        raise


class DeviceRun(SearchRun):
    def __init__(
        self, problem: Problem, limits: Limits, choice: DeviceChoice, shard: range | None = None
    ) -> None:
        """With a `shard`, it holds only those islands."""
        super().__init__(problem)
        device = select(choice)
        self._plan, self._builder = _built(problem, limits, device, shard)
        if doubles := [each for each in self._builder.compiled.values() if each.float64]:
            costliest = max(doubles, key=lambda each: each.fuel or math.inf)
            fuel = (costliest.fuel or USUAL_FUEL) * min(limits.generations, _USUAL_GENERATIONS)
            rows = problem.islands.count * self._plan.method.costs.shape[0]
            advise = problem.space.precision is None
            best = for_float64(choice, device, rows, fuel, costliest.lanes, advise)
            if best is not device:
                device, (self._plan, self._builder) = best, _built(problem, limits, best, shard)
        self._runner = Runner(device, self._plan.program)
        self._real = problem.space.real
        self._islands = shard or range(problem.islands.count)
        self._earlier_failures = 0  # These come from the run that wrote the checkpoint.
        self._winner_cost: float | None = None
        self.noisy, self.where = bool(self._plan.selection_stages), str(device.info)
        randoms = (each for each in self._builder.user.objects() if isinstance(each, Random))
        self.repeatable = all(each.seeded for each in randoms)
        self.rows = len(self._islands) * self._plan.method.costs.shape[0]

    def costs(self) -> Reals:
        return self._by_island(self._plan.method.costs)

    def last_generation(self) -> tuple[Reals, Reals]:
        costs, start = self.costs(), (self.generation - 1) % 2 * self._plan.stride
        points = self._by_island(self._plan.points)[:, start : start + costs.shape[1]]
        return points.reshape(costs.size, -1), costs.ravel()

    def score(self, points: Reals, generation: int, forgiving: bool) -> Reals | None:
        device, problem = self._runner.device, self.problem
        builder = self._builder.with_the_same_kernels()
        scored = dataclasses.replace(problem, forgiving=problem.forgiving or forgiving)
        runner = Runner(device, search.scoring(scored, builder, points))
        runner.seek(generation)
        while True:
            try:
                (costs,) = runner.run("score", 1, ["costs"])
                return self._reals(costs)
            except Fault as fault:
                if not (program := builder.recompiled(runner.program, fault.kernel, fault.site)):
                    return None
                runner.retry(fault, program)

    def islands(self) -> tuple[Reals, Reals]:
        """Each island's incumbent, and its statistics."""
        found = self._runner.gather([self._plan.incumbent.name, self._plan.stats.name])
        incumbents, stats = (self._reals(it).reshape(len(self._islands), -1) for it in found)
        return incumbents, stats

    def _advance(
        self, generations: int, should_stop: Callable[[], bool], migrants: Migrants
    ) -> None:
        hosts, self._winner_cost = self._plan.method.hosts, None
        self._runner.seek(self.generation)
        if hosts:
            self._ask()
        with self._faults_named():
            if migrants:
                self._immigrate(migrants, should_stop)
            else:
                self._run("evolve", 1 if hosts else generations, should_stop, self._observe)
        if hosts:
            self._tell()

    def _ask(self) -> None:
        method = self._plan.method
        ages = self._by_island(self._plan.stats)[:, Statistic.AGE]
        pairs = zip(method.hosts, ages, strict=True)
        self._write(method.candidates, [host.ask(self.generation, not age) for host, age in pairs])
        if method.centre and self.problem.slots:
            self._write(method.centre, np.full(method.centre.whole.shape, np.nan))

    def _tell(self) -> None:
        method = self._plan.method
        for host, costs in zip(method.hosts, self.costs(), strict=True):
            host.tell(costs)
        if method.centre and self.problem.slots:
            for host, centre in zip(method.hosts, self._by_island(method.centre), strict=True):
                if not np.isnan(centre).any():
                    host.move_to(centre[:, 0])

    def _immigrate(self, migrants: Migrants, should_stop: Callable[[], bool]) -> None:
        problem, runner = self.problem, self._runner
        occupied = np.zeros((len(self._islands), problem.slots), np.uint32)
        points = np.zeros((*occupied.shape, problem.genes), self._real)
        for (island, slot), point in migrants.items():
            at = self._islands.index(island), slot
            occupied[at], points[at] = 1, point
        runner.write("migrants", to_words(points, self._real))
        runner.write("occupied", occupied.ravel())
        try:
            self._run("immigrate", 1, should_stop, self._observe)
        except Fault as fault:  # A peer's migrant must not be able to end the run.
            if not (problem.in_room and fault.thread == problem.population - problem.slots):
                raise
            runner.reset()
            runner.seek(self.generation)
            points[0, -1] = self.snapshot.incumbent.point
            runner.write("migrants", to_words(points[0], self._real))
            self._run("reinsert", 1, should_stop, self._observe)
        runner.write("occupied", np.zeros(occupied.size, np.uint32))

    def choose_winner(self, poll: Callable[[], object]) -> float:
        """The first stage of the final selection. It returns the mean cost that won."""
        if self._winner_cost is None:
            self._winner_cost = self._run_selection(0, poll).cost
        return self._winner_cost

    def _select_winner(self, poll: Callable[[], object]) -> ScoredPoint:
        self.choose_winner(poll)
        return self._run_selection(1, poll)

    def _run_selection(self, step: int, poll: Callable[[], object]) -> ScoredPoint:
        self._runner.seek(self.generation + step)
        with self._faults_named():
            self._run(self._plan.selection_stages[step], 1, poll)
        winner, cost = map(self._reals, self._runner.gather(["winner", "cost"]))
        return ScoredPoint(winner, float(cost[0]))

    def _run(
        self,
        stage: str,
        ticks: int,
        poll: Callable[[], object],
        observe: Callable[[], None] = lambda: None,
    ) -> None:
        def between_submits() -> object:
            observe()
            return poll()

        # The CPU runner does not slice long work, so there a submit may take any time.
        watcher = (lambda _: poll()) if self._runner.device.info.kind == "cpu" else None
        runner, goal = self._runner, self._runner.progress + ticks
        while True:
            try:
                runner.run(stage, goal - runner.progress, (), between_submits, watcher)
                return
            except Fault as fault:
                self._recompile(fault)

    def _recompile(self, fault: Fault) -> None:
        """The objective starts with 32-bit integers, and is compiled again if it needs more."""
        started, program = time.monotonic(), None
        if fault.kernel == evaluate.__name__:
            program = self._builder.recompiled(self._runner.program, fault.kernel, fault.site)
        if program is None:
            raise fault
        self._runner.retry(fault, program)
        self.compiling += time.monotonic() - started

    def _observe(self) -> None:
        """Takes a snapshot, if the device has just finished a generation."""
        seen, done = self.generation, self._runner.progress
        if done == seen or self._runner.midway:
            return
        *reals, failures = self._runner.gather(_SNAPSHOT_BUFFERS)
        incumbent, stats, ring = map(self._reals, reals)
        self._extend_history(ring[np.arange(seen, done) % len(ring)])
        self._take_snapshot(done, incumbent, stats, self._earlier_failures + int(failures.sum()))

    @contextlib.contextmanager
    def _faults_named(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            raise self._error(fault) from None

    def _error(self, fault: Fault) -> BaseException:
        """The objective's exception, with the candidate that caused it."""
        plan, space = self._plan, self.problem.space
        if fault.stage in plan.selection_stages:
            where = "scoring the finalists"
            source = "finalists" if fault.stage == plan.selection_stages[0] else "winner"
            row = fault.thread // final_selection.TRIALS
        else:
            copy, candidate = divmod(fault.thread, plan.method.costs.shape[0])
            island = f"island {self._islands[copy]}, " * (self.problem.islands.count > 1)
            where = f"generation {fault.progress}, {island}candidate {candidate}"
            source = plan.points.name
            row = copy * plan.points.shape[0] + fault.progress % 2 * plan.stride + candidate
        words = len(space) * words_of(self._real)
        x = space.point(self._reals(self._runner.read(source, row * words, words)))
        error: Any = fault.site.error(where, f"The candidate was {show_point(x, self._real)}.")
        error.candidate = x
        if decision_for(fault.site):
            error.add_note(
                "The objective would be compiled again to allow for that, but a global that it "
                "reads has changed since the search began."
            )
        if isinstance(error, LookupError):
            error.add_note(self.problem.space.argument_note)
        if not isinstance(error, WgfuseError | KeyError):
            error.add_note('To count such a candidate as infeasible, pass on_fault="infeasible".')
        return error  # type: ignore[no-any-return]

    def _reals(self, words: Words) -> Reals:
        return from_words(words, self._real)

    def _read(self, variable: Variable) -> NDArray[Any]:
        shape = variable.whole.shape
        words = self._runner.read(variable.name, 0, math.prod(shape) * words_of(variable.dtype))
        return from_words(words, variable.dtype).reshape(shape)

    def _by_island(self, variable: Variable) -> NDArray[Any]:
        return self._read(variable).reshape(len(self._islands), *variable.shape)

    def _write(self, variable: Variable, values: Any) -> None:
        self._runner.write(variable.name, to_words(np.asarray(values), variable.dtype))

    def _device_state(self) -> Arrays:
        """With several islands, all but "incumbent" and "stats" have a first axis for those."""
        arrays = {variable.name: self._read(variable) for variable in self._plan.state}
        states = [host.state() for host in self._plan.method.hosts]
        for name in states[0] if states else ():
            each = np.stack([state[name] for state in states])
            arrays[name] = each if self.problem.islands.count > 1 else each[0, ...]
        return arrays

    def _restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for variable in self._plan.state:
            self._write(variable, state[variable.name])
        for copy, host in enumerate(self._plan.method.hosts):
            at: Any = (copy, ...) if self.problem.islands.count > 1 else ...
            host.restore({name: state[name][at] for name in host.state()})
        self._earlier_failures = self.snapshot.nonfinite
