"""Times a model's generations, by the host's clock."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wgfuse.core import checks
from wgfuse.llm.engines.base import Engine, Generation
from wgfuse.llm.sampling import Sampling
from wgfuse.runtime.device import DeviceInfo

# An idle H200 has a sixth of its clock, and takes most of a second of steady work to get it back.
WARM_SECONDS = 1.0
GREEDY = Sampling()


@dataclass(frozen=True)
class Benchmark:
    """The result of `Model.benchmark`. Printing it gives a summary in one line.

    Attributes:
        tokens_per_second: The median rate over the runs. It counts the tokens after the first, of
            all the sequences together.
        slowest: The rate of the slowest run.
        fastest: The rate of the fastest run.
        first_token_seconds: The median time to read the prompts and make the first token of each.
        dispatches_per_token: The median number of kernel launches for each later token.
        device_bytes: The device memory that the schedule used.
        schedule: The schedule that ran.
        device: The adapter on which it ran.
    """

    tokens_per_second: float
    slowest: float
    fastest: float
    first_token_seconds: float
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


class DecodingRun(NamedTuple):
    first_token_seconds: float
    tokens_per_second: float
    dispatches_per_token: float


@dataclass(frozen=True)
class BenchmarkSettings:
    """The arguments of `Model.benchmark`."""

    runs: int
    tokens: int
    prompt_tokens: int
    sequences: int
    warm_up: float

    def __post_init__(self) -> None:
        for name, least in {"runs": 1, "tokens": 2, "prompt_tokens": 1, "sequences": 1}.items():
            checks.integer(name, getattr(self, name), least)
        checks.number("warm_up", self.warm_up, 0, 3600, unit="seconds")

    def run(self, engine: Engine, schedule: str, vocabulary: int) -> Benchmark:
        random, limit = np.random.default_rng(), self.prompt_tokens + self.tokens

        def timed_run() -> DecodingRun:
            """The prompts are unseeded, or a second benchmark would find them in the cache."""
            prompts = random.integers(
                vocabulary, size=(self.sequences, self.prompt_tokens)
            ).tolist()
            return _timed(
                engine, [Generation(ids, len(ids), limit, GREEDY, frozenset()) for ids in prompts]
            )

        timed_run()  # It grows the cache, and some drivers compile at the first use.
        warm = time.perf_counter() + self.warm_up
        while time.perf_counter() < warm:
            timed_run()
        waits, rates, dispatches = zip(*(timed_run() for _ in range(self.runs)), strict=True)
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


def _timed(engine: Engine, generations: Sequence[Generation]) -> DecodingRun:
    first, rest, made, sent = 0.0, 0.0, 0, 0
    for some in [generations] if engine.batched else [[generation] for generation in generations]:
        started = time.perf_counter()
        engine.finish(some, first_only=True)
        midway, before = time.perf_counter(), engine.runner.dispatches
        engine.finish(some)
        first, rest = first + midway - started, rest + time.perf_counter() - midway
        made += sum(len(generation.tokens) - generation.prompt_length - 1 for generation in some)
        sent += engine.runner.dispatches - before
    return DecodingRun(first, made / rest, sent / made)
