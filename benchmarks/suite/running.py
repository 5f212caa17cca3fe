"""Runs one contestant after another: all compiling side by side, then one timing at a time."""

import importlib
import queue
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from contest import timing
from contest.workers import Failure, Worker, summary

from suite import checks

WGFUSE = "wgfuse"
SECONDS = 0.1  # For which a contestant's fastest form is timed.
PATIENCE = 120  # A worker that gives no answer for so many seconds, beyond any limit, is ended.


class Overrun(Failure):
    pass


@contextmanager
def _interrupted_after(seconds):
    """wgfuse stops at Ctrl-C and stays usable, so its process need not be ended."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class _Forms:
    """What a worker holds. A contestant's module yields each form's name, and how to call it."""

    def __init__(self):
        self._runs = {}

    def in_cpython(self, case):
        return checks.in_cpython(case)

    def prepare(self, request):
        """For each form, its first call's time and results, or else its failure."""
        contestant, case, limit = request
        module = importlib.import_module(f"suite.with_{contestant.lower()}")
        found = {}
        for form, run in module.forms(case):
            self._runs[case, form] = run
            try:
                with _interrupted_after(limit if contestant == WGFUSE else 0):
                    first, results = timing.timed(lambda _, run=run: run(), 1)
                found[form] = first, checks.compared(results)
            except KeyboardInterrupt:
                return Overrun(f"took over {limit:g} s")
            except Exception as error:
                found[form] = Failure(summary(error))
        return found

    def measure(self, request):
        case, forms = request
        runs = {form: lambda _, run=self._runs[case, form]: run() for form in forms}
        form, single, results = timing.fastest_single(runs, SECONDS)
        return form, single, checks.compared(results)


class Race:
    def __init__(self, cases, results, workers, limit):
        self._cases, self._results = cases, results
        self._workers, self._limit = workers, limit
        self._judges, self._running, self._started = {}, [], time.perf_counter()

    def run(self, contestants):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as self._caches:
            for contestant in contestants:
                try:
                    self._race(contestant)
                finally:
                    while self._running:
                        self._running.pop().stop()

    def _race(self, contestant):
        # CPython's rows are needed only once, and are computed while the first contestant compiles.
        exact = dict.fromkeys(case._replace(dtype="float64") for case in self._cases)
        jobs = [("in_cpython", case) for case in exact if not self._judges]
        jobs += [("prepare", (contestant, case, 2 * self._limit)) for case in self._cases]
        answers = self._side_by_side(jobs)
        for case in exact if not self._judges else ():
            _, sample = answers["in_cpython", case]
            if isinstance(sample, Failure):
                raise sample
            self._judges[case.name, case.setting] = checks.Judge(case.program, sample)
        self._say(f"{contestant} has made its first calls")
        for case in self._cases:
            try:
                prepared = answers.pop(("prepare", (contestant, case, 2 * self._limit)))
                record = self._time(contestant, case, *prepared)
                self._say(f"{case}, {contestant}: {1e3 * record['single'][1]:.3g} ms")
            except Overrun:
                record = {"over": self._limit}
                self._say(f"{case}, {contestant}: over {self._limit:g} s")
            except (Failure, checks.Wrong) as failure:
                record = {"error": str(failure)}
                self._say(f"{case}, {contestant}: FAILED: {failure}")
            self._results.add(case, contestant, record, time.perf_counter() - self._started)

    def _side_by_side(self, jobs):
        """For each job, the worker that did it, and its answer or its failure."""
        idle, living = queue.SimpleQueue(), [worker for worker in self._running if worker.alive]
        for _ in range(min(self._workers, len(jobs))):
            idle.put(living.pop() if living else self._new_worker())

        def do(job):
            worker = idle.get()
            try:
                return worker, worker.ask(*job, PATIENCE + 2 * self._limit)
            except Failure as failure:
                return worker, failure
            finally:
                idle.put(worker if worker.alive else self._new_worker())

        pool = ThreadPoolExecutor(self._workers)
        try:
            answers = dict(zip(jobs, pool.map(do, jobs), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        # A worker that was ended took with it the forms that it had prepared.
        lost = [
            job for job, (worker, it) in answers.items() if type(it) is dict and not worker.alive
        ]
        return answers | (self._side_by_side(lost) if lost else {})

    def _time(self, contestant, case, worker, forms):
        # Other cases may have kept the GPU busy, filled its memory or spoilt the worker's device.
        # So a case with nothing to show gets a second try, alone, unless it hung or crashed.
        interrupted = isinstance(forms, Overrun)
        if isinstance(forms, Failure) and not interrupted and not worker.alive:
            raise forms
        if isinstance(forms, Failure) or not worker.alive or not _answered(forms):
            if not (interrupted and worker.alive):
                worker = self._new_worker()
            forms = worker.ask("prepare", (contestant, case, self._limit), PATIENCE + self._limit)

        def judge(results):
            check = self._judges[case.name, case.setting]
            return check(results, case.dtype, contestant, same_draws=contestant == WGFUSE)

        right, failed = [], {form: str(it) for form, it in forms.items() if isinstance(it, Failure)}
        for form in _answered(forms):
            try:
                judge(forms[form][1])
                right.append(form)
            except checks.Wrong as wrong:
                failed[form] = str(wrong)
        if not right:
            raise Failure("; ".join(dict.fromkeys(failed.values())))
        for form, failure in failed.items():
            self._say(f"{case}, {contestant}: left out {form}: {failure}")
        form, single, results = worker.ask("measure", (case, right), PATIENCE + self._limit)
        # After an interrupted call, the next one may have had nothing left to compile.
        first = None if interrupted else forms[form][0]
        record = {"form": form, "single": single, "first": first, "agrees with": judge(results)}
        return record | ({"failed forms": failed} if failed else {})

    def _new_worker(self):
        self._running.append(worker := Worker(tempfile.mkdtemp(dir=self._caches), _Forms))
        return worker

    def _say(self, message):
        sys.stderr.write(f"{time.perf_counter() - self._started:5.0f} s  {message}\n")


def _answered(forms):
    return [form for form, it in forms.items() if not isinstance(it, Failure)]
