"""Times a model's generations, by the host's clock."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wgfuse.llm.engines.base import Engine, Job
from wgfuse.runtime.device import DeviceInfo

WARM_SECONDS = 0.25  # An idle GPU slows its clock.


@dataclass(frozen=True)
class Benchmark:
    """Medians over the runs. A rate counts the tokens after the first, of all the sequences."""

    tokens_per_second: float
    slowest: float  # Of the runs, in tokens a second.
    fastest: float
    first_token_seconds: float  # Until each sequence has its first. It includes the prompt.
    dispatches_per_token: float
    device_bytes: int
    schedule: str
    device: DeviceInfo

    def __str__(self) -> str:
        return (
            f"{self.tokens_per_second:,.0f} tokens/s, the first after "
            f"{1000 * self.first_token_seconds:,.2f} ms, {self.dispatches_per_token:.3g} "
            f"dispatches a token, by the {self.schedule} schedule on {self.device}"
        )


class Run(NamedTuple):
    first_token_seconds: float
    tokens_per_second: float
    dispatches_per_token: float


def measure(
    engine: Engine, schedule: str, batch: Callable[[], Sequence[Job]], runs: int
) -> Benchmark:
    timed(engine, batch())  # It grows the cache, and some drivers compile at the first use.
    warm = time.perf_counter() + WARM_SECONDS
    while time.perf_counter() < warm:
        timed(engine, batch())
    waits, rates, dispatches = zip(*(timed(engine, batch()) for _ in range(runs)), strict=True)
    return Benchmark(
        tokens_per_second=statistics.median(rates),
        slowest=min(rates),
        fastest=max(rates),
        first_token_seconds=statistics.median(waits),
        dispatches_per_token=statistics.median(dispatches),
        device_bytes=4 * engine.runner.words,
        schedule=schedule,
        device=engine.runner.device.info,
    )


def timed(engine: Engine, jobs: Sequence[Job]) -> Run:
    started = time.perf_counter()
    engine.finish(jobs, first_only=True)
    known, sent = sum(len(job.tokens) for job in jobs), engine.runner.dispatches
    midway = time.perf_counter()
    engine.finish(jobs)
    seconds = time.perf_counter() - midway
    made = sum(len(job.tokens) for job in jobs) - known
    return Run(midway - started, made / seconds, (engine.runner.dispatches - sent) / made)
