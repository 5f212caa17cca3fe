"""Runs a search to its end: the stopping rules, callbacks, checkpoints, peers and Ctrl-C."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import numpy as np

from wgfuse.core.errors import warn
from wgfuse.evolve import search
from wgfuse.evolve.checkpoint import Checkpoint
from wgfuse.evolve.company import Visit
from wgfuse.evolve.course import Course, Guests, ScoredPoint
from wgfuse.evolve.interrupts import Interruption
from wgfuse.evolve.problem import Limits
from wgfuse.evolve.progress import Progress
from wgfuse.evolve.result import Result

Callback = Callable[[Result], object]

INTERRUPTED = "Interrupted: this is the best so far."
FLAT = (
    "Most candidates had the very same score, so the result is just one of them. If the objective "
    "is not flat, {} cannot tell its values apart: take a large constant out of it, or sum "
    "logarithms in place of a product."
)


class Driver:
    def __init__(
        self,
        evolution: Course,
        limits: Limits,
        callback: Callback | None,
        checkpoint: Checkpoint | None,
        progress: Progress | None,
        visit: Visit | None,
    ) -> None:
        self._evolution = evolution
        self._limits = limits
        self._callback = callback
        self._checkpoint = checkpoint
        self._progress = progress
        self._visit, self._received = visit, 0
        self._target = search.target_cost(evolution.problem, limits)
        self._interruption = Interruption()
        self._deadline = time.monotonic() + limits.seconds
        self._reported = 0
        self._dismissed = False  # Whether the callback has asked for the end.

    def run(self) -> Result:
        evolution = self._evolution
        self._offer()
        try:
            with self._interruption.listening():
                while not (reason := self._reason()):
                    self._advance()
                self._save()
                answer = evolution.verdict(self._interruption.insist)
        except KeyboardInterrupt:
            if not evolution.generation:
                raise
            luck = " Its score is from one random stream." * evolution.noisy
            return self._result(evolution.standing.champion, INTERRUPTED + luck)
        if answer.cost > self._target and evolution.flat:
            warn(FLAT.format(evolution.problem.space.real))
        return self._result(answer, reason)

    def _advance(self) -> None:
        evolution = self._evolution
        remaining = self._limits.generations - evolution.generation
        evolution.advance(1 if self._callback else remaining, self._enough, self._guests())
        if self._checkpoint and self._checkpoint.due:
            self._save()
        if self._callback:
            self._call_back(self._callback)

    def _guests(self) -> Guests:
        """The first generation has no champion to put in the place of a migrant that raises."""
        point = self._visit.take() if self._visit and self._evolution.generation else None
        self._received += point is not None
        return {} if point is None else {(0, self._evolution.problem.seats - 1): point}

    def _offer(self) -> None:
        done, (point, cost), *_ = self._evolution.standing
        if self._visit and math.isfinite(cost):
            self._visit.offer(point, self._evolution.problem.sign * cost, done)

    def _enough(self) -> bool:
        """Whether something needs doing at the end of the present generation."""
        self._interruption.insist()
        done = self._evolution.generation
        if self._progress and done > self._reported:
            self._reported = done
            self._progress(done, float(self._evolution.history[-1]))
        self._offer()
        due = self._checkpoint is not None and self._checkpoint.due
        due |= self._visit is not None and self._visit.waiting
        return due or bool(self._interruption) or self._out_of_time()

    def _out_of_time(self) -> bool:
        return time.monotonic() - self._evolution.compiling >= self._deadline

    def _call_back(self, callback: Callback) -> None:
        so_far = self._result(self._evolution.standing.champion, "Running.", final=False)
        try:
            answer = callback(so_far)
            # Only a real True counts: `lambda r: log.write(...)` returns a number by accident.
            self._dismissed = isinstance(answer, bool | np.bool_) and bool(answer)
        except StopIteration:
            self._dismissed = True
        except KeyboardInterrupt:
            self._interruption.request()
        except Exception:
            self._save()
            raise

    def _save(self) -> None:
        if self._checkpoint:
            self._checkpoint.save(self._evolution)
            self._interruption.renew()

    def _reason(self) -> str:
        """Why the search ends here. Empty if it goes on."""
        evolution, limits = self._evolution, self._limits
        done, champion, stalled, *_ = evolution.standing
        if not done:
            return ""
        # With noise, a champion that reaches the target may have been lucky.
        if champion.cost <= self._target and self._confirmed():
            return f"Reached the target of {limits.target:g}."
        if limits.patience and stalled >= limits.patience:
            gain = f"gain above {limits.tol:g}" if limits.tol else "gain"
            return f"Stagnated: no {gain} in {stalled:,} generations."
        if self._interruption:
            return INTERRUPTED
        if self._dismissed:
            return "The callback asked to stop."
        if done > limits.generations:
            return f"The checkpoint already holds {done:,} generations, more than were asked for."
        if done == limits.generations:
            return "Ran the number of generations asked for."
        if self._out_of_time():
            return f"Reached the time limit of {limits.seconds:g} s."
        return ""

    def _confirmed(self) -> bool:
        return self._evolution.verdict(self._interruption.insist).cost <= self._target

    def _result(self, answer: ScoredPoint, message: str, final: bool = True) -> Result:
        evolution, problem = self._evolution, self._evolution.problem
        finite, history = math.isfinite(answer.cost), evolution.history
        missed = self._limits.target is not None and not answer.cost <= self._target
        if final and not finite and np.isfinite(history).any():
            message += " The best candidates' scores were NaN or infinite on fresh random streams."
        elif final and not finite:
            message += " Every score was NaN or infinite."
        elif final and missed:
            message += f" The target of {self._limits.target:g} was not reached."
        # A copy for every callback would make a long run quadratic.
        history = history.copy() if final else history.view()
        history.flags.writeable = final
        return Result(
            x=problem.space.point(answer.point),
            fun=problem.sign * answer.cost,
            nit=evolution.generation,
            nfev=evolution.evaluations,
            success=finite and not missed,
            message=message,
            history=history,
            nonfinite=evolution.standing.nonfinite,
            seed=problem.random.seed,
            device=evolution.where,
            method=problem.method,
            maximized=problem.sign < 0,
            migrants_received=self._received,
            dtype=problem.space.real.name,
        )
