"""Runs the suite on an adapter: first every check, and then the timings."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import wgfuse
from wgfuse.bench import report
from wgfuse.bench.case import PREPARE, WORK, BenchmarkCase
from wgfuse.bench.overhead import DispatchOverhead
from wgfuse.bench.protocol import PASS_DISPATCHES, SIZES
from wgfuse.bench.rounds import TIMER_SECONDS, Rounds
from wgfuse.bench.suite import CHAIN, Suite
from wgfuse.core.errors import DeviceError
from wgfuse.runtime import gpu, selection
from wgfuse.runtime.chain import Chain
from wgfuse.runtime.device import DeviceInfo
from wgfuse.runtime.runner import Fault, Runner

VARIANTS = "fused", "unfused"
UNWRITTEN = 0xFFFFFFFF  # It is neither a number nor a token.

Progress = Callable[[str, float], object]  # It gets the next step, and the share that is done.


def measure(info: DeviceInfo, suite: Suite, progress: Progress = lambda *_: None) -> report.Report:
    """On a device of its own, with no more than a browser's default limits."""
    device = gpu.GpuDevice(info, selection.adapters()[info], gpu.DEFAULT_LIMITS, timed=True)
    size, done = SIZES[suite.size], itertools.count()

    def say(text: str) -> None:
        progress(text, next(done) / (2 * len(suite.cases) + 1))

    try:
        loaded = {}
        for name, case in suite.cases.items():
            say(f"Checking {name}")
            loaded[name] = {
                variant: _LoadedVariant(device, name, case, variant) for variant in VARIANTS
            }
        overhead = DispatchOverhead(Chain(device, CHAIN), size.chain)
        rounds = Rounds(size, overhead.wait_seconds())
        rounds.warm_up(next(iter(loaded.values()))["fused"].trial)
        workloads = {}
        for name, variants in loaded.items():
            say(f"Timing {name}")
            workloads[name] = _timed(variants, rounds)
        say("Timing dispatches")
        chains = rounds.time(overhead.trials)
    except Fault as fault:
        raise DeviceError(
            f"On {info}, a kernel raised {fault.site.exception.__name__}: {fault.site.message}. "
            "So this run has no score."
        ) from None
    timings = {"timer_seconds": TIMER_SECONDS, "discarded_rounds": 0}
    return report.scored(
        report.head(suite.size, wgfuse.__version__)
        | {"device": report.native(info)}
        | {"timings": timings | {"workloads": workloads, "overhead": chains}}
    )


def _timed(variants: dict[str, _LoadedVariant], rounds: Rounds) -> dict[str, dict[str, Any]]:
    """What the timed rounds gave is checked too."""
    for each in variants.values():
        each.erase()
    found = rounds.time({variant: each.trial for variant, each in variants.items()})
    for variant, each in variants.items():
        each.check()
        found[variant]["dispatches"] = each.dispatches
    return found


class _LoadedVariant:
    """One variant of a case on the device. To load it is to run it once, and to check that."""

    def __init__(self, device: gpu.GpuDevice, name: str, case: BenchmarkCase, variant: str) -> None:
        self._title, self._case = f"{variant} {name}", case
        self._variant = case.fused if variant == "fused" else case.unfused
        self._runner = runner = Runner(device, self._variant.program)
        if PREPARE in runner.program.stages:
            runner.run(PREPARE)
            runner.reset()
        length = len(runner.program.stages[WORK])
        self._pass_runs = max(PASS_DISPATCHES // length, 1)
        # A tick takes several runs where the driver limits loops, and always as many.
        self._runs = self._variant.ticks
        self.erase()
        self._send(1)
        runner.wait()
        while runner.progress < self._variant.ticks:
            runner.send(WORK, 1)
            runner.wait()
            self._runs += 1
        self.dispatches = self._runs * length
        self.check()

    def trial(self, repeats: int) -> dict[str, float]:
        runner = self._runner
        goal, started = runner.progress + repeats * self._variant.ticks, time.perf_counter()
        self._send(repeats)
        runner.wait()
        seconds = time.perf_counter() - started
        if runner.progress != goal:
            raise DeviceError(self._no_score("did not do all of its work"))
        return {"seconds": seconds}

    def _send(self, evaluations: int) -> None:
        rewind = self._variant.rewind
        for runs in [self._runs] * evaluations if rewind else [self._runs * evaluations]:
            for buffer, words in rewind.items():
                self._runner.write(buffer, words)
            for sent in range(0, runs, self._pass_runs):
                self._runner.send(WORK, min(self._pass_runs, runs - sent))

    def erase(self) -> None:
        buffer, offset, words = self._variant.output
        self._runner.write(buffer, np.full(words, UNWRITTEN, np.uint32), offset)

    def check(self) -> None:
        found = self._runner.read(*self._variant.output).view(self._case.expected.dtype)
        expected = np.resize(self._case.expected, found.shape)
        with np.errstate(invalid="ignore"):
            right = np.abs(found - expected.astype(np.float64)) <= self._case.tolerance
        if len(wrong := np.flatnonzero(~right)):
            raise DeviceError(
                self._no_score(
                    f"got {len(wrong):,} of {len(found):,} outputs wrong: the first is "
                    f"{found[wrong[0]]:.7g}, where CPython gives {expected[wrong[0]]:.7g}"
                )
            )

    def _no_score(self, fault: str) -> str:
        return f"On {self._runner.device.info}, {self._title} {fault}. So this run has no score."
