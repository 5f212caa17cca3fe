"""Runs a plan: all compiling side by side, then the checks, then one timing at a time."""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np

from contest import oracle, plan
from contest.workers import Failure, Worker, summary


def grouped(entries, key):
    groups = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups


class Contest:
    def __init__(self, entries, results, in_float64, limit):
        self._entries, self._results = entries, results
        self._in_float64, self._limit = in_float64, limit
        self._workers, self._outputs = {}, {}
        self._found = {entry: {} for entry in entries}
        self._started = time.perf_counter()

    def run(self):
        with ExitStack() as self._cleanup:
            self._caches = self._cleanup.enter_context(
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            )
            self._prepare_and_check()
            fields = grouped(self._entries, lambda entry: (entry.case, entry.contestant))
            for (_, contestant), forms in fields.items():
                if contestant != plan.NUMPY:
                    self._time(forms)

    def _prepare_and_check(self):
        pool = ThreadPoolExecutor(min(max(os.cpu_count() * 3 // 4, 1), 12))
        try:
            groups = grouped(sorted(self._entries, key=plan.slowest_first), plan.worker_of)
            jobs = {key: pool.submit(self._prepare, group) for key, group in groups.items()}

            def check(case, entries):
                for entry in entries:
                    jobs[plan.worker_of(entry)].result()
                self._check(case, entries)

            cases = grouped(self._entries, lambda entry: entry.case)
            list(pool.map(check, cases, cases.values()))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _prepare(self, entries):
        worker = Worker(tempfile.mkdtemp(dir=self._caches))
        self._cleanup.callback(worker.stop)
        for entry in entries:
            self._workers[entry], found = worker, self._found[entry]
            with self._noting_failure(entry):
                found["first"], self._outputs[entry] = self._ask("prepare", entry)
                self._say(f"{entry}: first call {found['first']:.2f} s")
                if entry.contestant == plan.NUMPY:  # Slow, and needs no more than its own core.
                    found |= self._ask("measure", entry)[0]

    def _check(self, case, entries):
        done = [entry for entry in entries if entry in self._outputs]
        outputs = [self._outputs[entry] for entry in done]
        fused = next((self._outputs[e] for e in done if e.contestant == plan.WGFUSE), None)
        with self._noting_failure(*done):
            for entry, verdict in zip(done, self._judge(case, outputs), strict=True):
                if fused is not None and entry.contestant in (plan.DISPATCHES, plan.SUBMITS):
                    verdict["as_fused"] = int(oracle.agree(self._outputs[entry], fused).sum())
                self._found[entry]["check"] = verdict
            self._say(f"{case}: checked")
        self._save(entries)

    def _time(self, forms):
        """Only the fastest of a contestant's right forms is timed in full."""
        right = [entry for entry in forms if self._is_right(entry)]
        for entry in right if len(right) > 1 else ():
            with self._noting_failure(entry):
                self._found[entry]["trial"] = self._ask("trial", entry)
        if right := [entry for entry in right if self._is_right(entry)]:
            best = min(right, key=lambda entry: self._found[entry].get("trial", 0))
            found = self._found[best]
            with self._noting_failure(best):
                figures, outputs = self._ask("measure", best)
                changed = [x for x in outputs if not np.array_equal(x, self._outputs[best])]
                for verdict in self._judge(best.case, changed):
                    if verdict["wrong"] > found["check"]["wrong"]:
                        found["check"] = verdict
                found |= figures
                self._say(f"{best}: {1e3 * figures['sustained'][1]:.4g} ms")
        self._save(forms)

    def _judge(self, case, outputs):
        try:
            return oracle.judge(case, outputs, self._in_float64) if outputs else []
        except (MemoryError, RuntimeError) as error:
            raise Failure(f"could not be checked: {summary(error)}") from error

    def _is_right(self, entry):
        found = self._found[entry]
        return "error" not in found and not found["check"]["wrong"]

    def _ask(self, request, entry):
        return self._workers[entry].ask(request, entry, self._limit)

    @contextmanager
    def _noting_failure(self, *entries):
        try:
            yield
        except Failure as failure:
            for entry in entries:
                self._found[entry]["error"] = str(failure)
                self._say(f"{entry}: FAILED: {failure}")

    def _save(self, entries):
        self._results.update({entry: self._found[entry] for entry in entries}, self._elapsed())

    def _elapsed(self):
        return time.perf_counter() - self._started

    def _say(self, message):
        sys.stderr.write(f"{self._elapsed():5.0f} s  {message}\n")
