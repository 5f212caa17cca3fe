"""A search in progress on a device: running generations, reading them, saving and restoring."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import CheckpointError, CompileError, WgfuseError
from wgfuse.core.words import from_words, to_words
from wgfuse.evolve import finals, search
from wgfuse.evolve.method import Arrays
from wgfuse.evolve.problem import Limits, Problem
from wgfuse.evolve.ranking import Record
from wgfuse.evolve.result import show_point
from wgfuse.fusion.builder import ProgramBuilder, Variable
from wgfuse.runtime.device import Device
from wgfuse.runtime.runner import MAX_DISPATCHES, Fault, Runner

_STANDING = "champion", "record", "history", "failures"
_MANY = 16  # Ties in fewer generations, or among fewer candidates, say little.


class Answer(NamedTuple):
    point: NDArray[np.float32]
    cost: float


class Standing(NamedTuple):
    """How things stood after a whole generation. It holds whatever becomes of the device."""

    generation: int
    champion: Answer
    stalled: int
    nonfinite: int
    afresh: bool  # The next generation is the first of an attempt.


class Evolution:
    def __init__(self, problem: Problem, limits: Limits, device: Device) -> None:
        self.problem = problem
        try:  # The ring of history has room for every generation of a few submits.
            builder = ProgramBuilder(device.language, device.tuning)
            self._plan = search.build(problem, limits, builder, MAX_DISPATCHES)
        except CompileError as error:
            if re.search(r"\b(str|dict)\b|missing its argument", error.problem):
                error.add_note(problem.space.form)
            raise
        self._runner = Runner(device, self._plan.program)
        self.noisy = bool(self._plan.closing)
        self.device = device.info
        self.standing = Standing(0, Answer(np.zeros(0, np.float32), math.inf), 0, 0, True)
        self._scores = np.zeros(0)
        self._earlier_failures = 0  # Those of the run that wrote the checkpoint.
        self._finals = 0  # How many were held before the present generation.
        self._verdict: Answer | None = None  # Of the present generation's.

    @property
    def generation(self) -> int:
        return self.standing.generation

    @property
    def history(self) -> NDArray[np.float64]:
        return self._scores[: self.generation]

    @property
    def evaluations(self) -> int:
        held = self._finals + (self._verdict is not None)
        return self.generation * self._plan.method.costs.shape[0] + held * finals.EVALUATIONS

    @property
    def flat(self) -> bool:
        """Whether it has gained nothing, and most of its last candidates tie with the best."""
        space, cost = self.problem.space, self.standing.champion.cost
        real = np.any((space.bounds[:, 0] < space.bounds[:, 1]) & ~space.integer)
        if self.noisy or not real or not math.isfinite(cost) or self.history[0] != self.history[-1]:
            return False
        costs = self._read(self._plan.method.costs)
        return bool(min(len(costs), self.generation) >= _MANY and np.mean(costs == cost) > 0.5)

    def advance(self, generations: int, enough: Callable[[], bool]) -> None:
        """Runs at least one more generation, and stops after one in which `enough` says so.

        That is asked some 20 times a second. If it raises, only `standing` can still be used.
        """
        method, runner = self._plan.method, self._runner
        self._finals, self._verdict = self._finals + (self._verdict is not None), None
        runner.seek(self.generation)
        if method.host:
            self._write(method.candidates, method.host.ask(self.generation, self.standing.afresh))
        with self._faults_named():
            self._run("evolve", 1 if method.host else generations, enough, self._observe)
        if method.host:
            method.host.tell(self._read(method.costs))

    def verdict(self, meanwhile: Callable[[], object]) -> Answer:
        """The answer, were the search to end here."""
        if not self.noisy:
            return self.standing.champion
        if self._verdict is None:
            self._runner.seek(self.generation)
            with self._faults_named():
                for stage in self._plan.closing:
                    self._run(stage, 1, meanwhile)
            winner, cost = (w.view(np.float32) for w in self._runner.gather(["winner", "cost"]))
            self._verdict = Answer(winner, float(cost[0]))
        return self._verdict

    def _run(
        self,
        stage: str,
        ticks: int,
        ask: Callable[[], object],
        observe: Callable[[], None] = lambda: None,
    ) -> None:
        def between_submits() -> object:
            observe()
            return ask()

        # The CPU runner does not slice long work, so there a submit may take any time.
        watcher = (lambda _: ask()) if self.device.kind == "cpu" else None
        self._runner.run(stage, ticks, between_submits=between_submits, watcher=watcher)

    def _observe(self) -> None:
        seen, done = self.generation, self._runner.progress
        if done == seen or self._runner.midway:
            return
        *floats, failures = self._runner.gather(_STANDING)
        champion, record, ring = (words.view(np.float32) for words in floats)
        if done > len(self._scores):
            self._scores = np.resize(self._scores, 2 * done)
        self._scores[seen:done] = self.problem.sign * ring[np.arange(seen, done) % len(ring)]
        self._stand(done, champion, record, self._earlier_failures + int(failures.sum()))

    def _stand(self, generation: int, champion: Any, record: Any, nonfinite: int) -> None:
        best = Answer(champion, float(record[Record.COST]))
        stalled, afresh = int(record[Record.STALLED]), bool(record[Record.AGE] == 0)
        self.standing = Standing(generation, best, stalled, nonfinite, afresh)

    @contextlib.contextmanager
    def _faults_named(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            raise self._error(fault) from None

    def _error(self, fault: Fault) -> BaseException:
        plan, genes = self._plan, self.problem.genes
        if fault.stage == "evolve":
            where = f"generation {fault.progress}, candidate {fault.thread}"
            source, row = plan.points.name, fault.progress % 2 * plan.stride + fault.thread
        else:
            where = "scoring the finalists"
            source = "finalists" if fault.stage == plan.closing[0] else "winner"
            row = fault.thread // finals.TRIALS
        x = self.problem.space.point(self._runner.read(source, row * genes, genes).view(np.float32))
        error: Any = fault.site.error(where, f"The candidate was {show_point(x)}.")
        error.candidate = x
        if isinstance(error, LookupError):
            error.add_note(self.problem.space.form)
        if not isinstance(error, WgfuseError | KeyError):
            error.add_note('To count such a candidate as infeasible, pass on_fault="infeasible".')
        return error  # type: ignore[no-any-return]

    def _read(self, variable: Variable) -> NDArray[Any]:
        words = self._runner.read(variable.name, 0, math.prod(variable.shape))
        return from_words(words, variable.dtype).reshape(variable.shape)

    def _write(self, variable: Variable, values: NDArray[Any]) -> None:
        self._runner.write(variable.name, to_words(values)[0])

    def state(self) -> Arrays:
        """Between generations, all that is needed to go on exactly as this would."""
        host = self._plan.method.host
        return {
            "history": self.history.astype(np.float32),
            "nonfinite": np.array(self.standing.nonfinite, np.int64),
            "finals": np.array(self._finals, np.int64),
            **{variable.name: self._read(variable) for variable in self._plan.state},
            **(host.state() if host else {}),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for name, blank in self.state().items():
            found = state.get(name, np.array(""))
            shape = (max(found.size, 1),) if name == "history" else blank.shape
            if found.shape != shape or found.dtype.kind != blank.dtype.kind:
                raise CheckpointError(f"its array `{name}` is missing, or has the wrong form")
        for variable in self._plan.state:
            self._write(variable, state[variable.name])
        if host := self._plan.method.host:
            host.restore(state)
        self._scores = state["history"].astype(np.float64)
        self._earlier_failures, self._finals = int(state["nonfinite"]), int(state["finals"])
        self._stand(len(self._scores), state["champion"], state["record"], self._earlier_failures)
