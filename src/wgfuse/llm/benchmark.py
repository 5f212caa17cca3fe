"""Times a model's generations, by the host's clock."""

from __future__ import annotations

import numbers
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wgfuse.llm.engines.base import Engine, Generation
from wgfuse.llm.sampling import Sampling, whole_number
from wgfuse.runtime.device import DeviceInfo

# An idle H200 has a sixth of its clock, and takes most of a second of steady work to get it back.
WARM_SECONDS = 1.0
GREEDY = Sampling()


@dataclass(frozen=True)
class Benchmark:
    """Medians over the runs. A rate counts the tokens after the first, of all the sequences."""

    tokens_per_second: float
    slowest: float  # Of the runs, in tokens a second.
    fastest: float
    first_token_seconds: float  # For the prompts and the first token of each sequence.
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
class Trial:
    """The arguments of `Model.benchmark`."""

    runs: int
    tokens: int
    prompt_tokens: int
    sequences: int
    warm_up: float

    def __post_init__(self) -> None:
        for name, least in {"runs": 1, "tokens": 2, "prompt_tokens": 1, "sequences": 1}.items():
            whole_number(name, getattr(self, name), least)
        if not (isinstance(self.warm_up, numbers.Real) and 0 <= float(self.warm_up) <= 3600):
            raise ValueError(f"`warm_up` must be from 0 to 3,600 seconds, not {self.warm_up!r}.")

    def on(self, engine: Engine, schedule: str, vocabulary: int) -> Benchmark:
        random, limit = np.random.default_rng(), self.prompt_tokens + self.tokens

        def run() -> DecodingRun:
            """With a seed, a second trial would find its prompts in the cache."""
            prompts = random.integers(
                vocabulary, size=(self.sequences, self.prompt_tokens)
            ).tolist()
            return _timed(
                engine, [Generation(ids, len(ids), limit, GREEDY, frozenset()) for ids in prompts]
            )

        run()  # It grows the cache, and some drivers compile at the first use.
        warm = time.perf_counter() + self.warm_up
        while time.perf_counter() < warm:
            run()
        waits, rates, dispatches = zip(*(run() for _ in range(self.runs)), strict=True)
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


def _timed(engine: Engine, jobs: Sequence[Generation]) -> DecodingRun:
    first, rest, made, sent = 0.0, 0.0, 0, 0
    for some in [jobs] if engine.side_by_side else [[job] for job in jobs]:
        started = time.perf_counter()
        engine.finish(some, first_only=True)
        midway, before = time.perf_counter(), engine.runner.dispatches
        engine.finish(some)
        first, rest = first + midway - started, rest + time.perf_counter() - midway
        made += sum(len(job.tokens) - job.prompt_length - 1 for job in some)
        sent += engine.runner.dispatches - before
    return DecodingRun(first, made / rest, sent / made)
