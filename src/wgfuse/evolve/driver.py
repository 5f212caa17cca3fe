"""Runs a search to its end: the stopping rules, callbacks, checkpoints, peers and Ctrl-C."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from wgfuse.core.errors import warn
from wgfuse.evolve import search
from wgfuse.evolve.checkpoints.checkpoint import Checkpoint
from wgfuse.evolve.problem import Limits
from wgfuse.evolve.progress import Progress
from wgfuse.evolve.result import Result
from wgfuse.evolve.rooms import RoomSession
from wgfuse.evolve.runs.base import Migrants, ScoredPoint, SearchRun

Callback = Callable[[Result], object]

GRACE_SECONDS = 0.5  # After Ctrl-C, work that is not over in this time is given up.

INTERRUPTED = "Interrupted: this is the best so far."
FLAT = (
    "Most candidates had the very same score, so the result is just one of them. If the objective "
    "is not flat, {} cannot tell its values apart: take a large constant out of it, or sum "
    "logarithms in place of a product."
)


class Interruption:
    """Turns Ctrl-C into a request to stop, which a search honours at the end of a generation."""

    def __init__(self) -> None:
        self._deadline = math.inf

    def __bool__(self) -> bool:
        return self._deadline < math.inf

    def request(self) -> None:
        if self:  # A second Ctrl-C does not wait.
            raise KeyboardInterrupt
        self._deadline = time.monotonic() + GRACE_SECONDS

    def raise_if_overdue(self) -> None:
        """Raises `KeyboardInterrupt` if the user has waited long enough."""
        if time.monotonic() > self._deadline:
            raise KeyboardInterrupt

    def renew(self) -> None:
        """Starts the wait again, after work that must not be given up."""
        if self:
            self._deadline = time.monotonic() + GRACE_SECONDS

    @contextmanager
    def listening(self) -> Iterator[None]:
        """A program's own handler is left in place. Only the main thread gets signals."""
        main = threading.current_thread() is threading.main_thread()
        if not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, lambda *_: self.request())
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class Driver:
    """The pages' search.js does the same, and the two must give the same messages."""

    def __init__(
        self,
        run: SearchRun,
        limits: Limits,
        callback: Callback | None,
        checkpoint: Checkpoint | None,
        progress: Progress | None,
        session: RoomSession | None,
    ) -> None:
        self._run = run
        self._limits = limits
        self._callback = callback
        self._checkpoint = checkpoint
        self._progress = progress
        self._session, self._received = session, 0
        self._target = search.target_cost(run.problem, limits)
        self._interruption = Interruption()
        self._deadline = time.monotonic() + limits.seconds
        self._reported = 0
        self._stop_requested = False  # Whether the callback has asked for the end.

    def run(self) -> Result:
        run = self._run
        self._publish()
        try:
            with self._interruption.listening():
                while not (reason := self._reason()):
                    self._advance()
                self._save()
                answer = run.answer(self._interruption.raise_if_overdue)
        except KeyboardInterrupt:
            if not run.generation:
                raise
            luck = " Its score is from one random stream." * run.noisy
            return self._result(run.snapshot.incumbent, INTERRUPTED + luck)
        if answer.cost > self._target and run.flat:
            warn(FLAT.format(run.problem.space.real))
        return self._result(answer, reason)

    def _advance(self) -> None:
        run = self._run
        remaining = self._limits.generations - run.generation
        run.advance(1 if self._callback else remaining, self._poll, self._migrants())
        if self._checkpoint and self._checkpoint.schedule.due:
            self._save()
        if self._callback:
            self._call_back(self._callback)

    def _migrants(self) -> Migrants:
        """None comes in the first generation, which has no incumbent to replace one that raises."""
        point = self._session.take_migrant() if self._session and self._run.generation else None
        self._received += point is not None
        return {} if point is None else {(0, self._run.problem.slots - 1): point}

    def _publish(self) -> None:
        done, (point, cost), *_ = self._run.snapshot
        if self._session and math.isfinite(cost):
            self._session.publish(point, self._run.problem.sign * cost, done)

    def _poll(self) -> bool:
        """Reports progress, and says whether the run should return after this generation."""
        self._interruption.raise_if_overdue()
        done = self._run.generation
        if self._progress and done > self._reported:
            self._reported = done
            self._progress(done, float(self._run.history[-1]))
        self._publish()
        due = self._checkpoint is not None and self._checkpoint.schedule.due
        due |= self._session is not None and self._session.has_migrant
        return due or bool(self._interruption) or self._out_of_time()

    def _out_of_time(self) -> bool:
        return time.monotonic() - self._run.compiling >= self._deadline

    def _call_back(self, callback: Callback) -> None:
        so_far = self._result(self._run.snapshot.incumbent, "Running.", final=False)
        try:
            answer = callback(so_far)
            # Only a real True counts: `lambda r: log.write(...)` returns a number by accident.
            self._stop_requested = isinstance(answer, bool | np.bool_) and bool(answer)
        except StopIteration:
            self._stop_requested = True
        except KeyboardInterrupt:
            self._interruption.request()
        except Exception:
            self._save()
            raise

    def _save(self) -> None:
        if self._checkpoint:
            self._checkpoint.save(self._run)
            self._interruption.renew()

    def _reason(self) -> str:
        """Why the search ends here, or an empty string if it goes on."""
        run, limits = self._run, self._limits
        done, incumbent, stalled, *_ = run.snapshot
        if not done:
            return ""
        # With noise, an incumbent that reaches the target may have been lucky.
        if incumbent.cost <= self._target and self._confirmed():
            return f"Reached the target of {limits.target:g}."
        if limits.patience and stalled >= limits.patience:
            gain = f"gain above {limits.tol:g}" if limits.tol else "gain"
            return f"Stagnated: no {gain} in {stalled:,} generations."
        if self._interruption:
            return INTERRUPTED
        if self._stop_requested:
            return "The callback asked to stop."
        if done > limits.generations:
            return f"The checkpoint already holds {done:,} generations, more than were asked for."
        if done == limits.generations:
            return "Ran the number of generations asked for."
        if self._out_of_time():
            return f"Reached the time limit of {limits.seconds:g} s."
        return ""

    def _confirmed(self) -> bool:
        return self._run.answer(self._interruption.raise_if_overdue).cost <= self._target

    def _result(self, answer: ScoredPoint, message: str, final: bool = True) -> Result:
        run, problem = self._run, self._run.problem
        finite, history = math.isfinite(answer.cost), run.history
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
            nit=run.generation,
            nfev=run.evaluations,
            success=finite and not missed,
            message=message,
            history=history,
            nonfinite=run.snapshot.nonfinite,
            seed=problem.random.seed,
            device=run.where,
            method=problem.method,
            maximized=problem.sign < 0,
            migrants_received=self._received,
            dtype=problem.space.real.name,
        )
