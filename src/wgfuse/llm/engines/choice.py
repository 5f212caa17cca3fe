"""`Engines`: a model's engines, and which of them takes a piece of work."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple

from wgfuse.llm.config import Config
from wgfuse.llm.engines.base import Engine

SINGLE_DISPATCH = "workgroup", "thread"
SCHEDULES = "auto", "layered", *SINGLE_DISPATCH, "unfused"
# The length that a choice assumes. With the real one, `max_tokens` could change a seeded reply.
TYPICAL_REPLY = 128
LOGIT_WEIGHTS = 32  # To write a logit and choose among them costs about as much as so many weights.


class EngineCosts(NamedTuple):
    """Rough times on one kind of device, in microseconds. benchmarks/llm_small.py shows them."""

    dispatch: float
    layered_weight: float  # For each weight that a token meets.
    step: float  # In a workgroup: a layer or the head, beside its products.
    weight: float
    cached: float  # In a workgroup: for each number of each key that a query meets.
    concurrent: int  # So many workgroups take about as long as one.

    def favour_workgroup(self, config: Config, prompt_tokens: int, sequences: int) -> bool:
        """The layered schedule is parallel within a prompt, but serial across a batch."""
        head = config.vocabulary * (config.width + LOGIT_WEIGHTS)
        tokens = prompt_tokens + TYPICAL_REPLY
        weights = tokens * config.layer_weights + TYPICAL_REPLY * head
        dispatches = (TYPICAL_REPLY + 1) * (5 * config.layers + 4)
        layered = dispatches * self.dispatch + weights * self.layered_weight
        attention = tokens**2 / 2 * config.layers * config.attention_width
        steps = tokens * config.layers + TYPICAL_REPLY
        alone = steps * self.step + weights * self.weight + attention * self.cached
        return alone * -(-sequences // self.concurrent) < layered * sequences


class Alternative(NamedTuple):
    """The workgroup schedule, for a model that has the layered one too."""

    start: Callable[[], Engine]
    is_faster: Callable[[int, int], bool]  # For a prompt's length, and a number of sequences.


class Engines:
    def __init__(self, schedule: str, main: Engine, alternative: Alternative | None = None) -> None:
        """The alternative goes onto the device when it is first chosen."""
        self.main = main
        self._schedule, self._alternative = schedule, alternative
        self._second: Engine | None = None
        self._lock = threading.Lock()

    def choose(self, prompt_tokens: int, sequences: int) -> str:
        faster = self._alternative and self._alternative.is_faster(prompt_tokens, sequences)
        return "workgroup" if faster else self._schedule

    def engine_for(self, prompt_tokens: int, sequences: int = 1) -> Engine:
        if not (self._alternative and self._alternative.is_faster(prompt_tokens, sequences)):
            return self.main
        with self._lock:
            self._second = self._second or self._alternative.start()
            return self._second

    @property
    def words(self) -> int:
        return self.main.runner.words + (self._second.runner.words if self._second else 0)
