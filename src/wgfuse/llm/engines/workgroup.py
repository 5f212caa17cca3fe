"""Runs the one-dispatch schedule: each sequence is a row, and a batch's rows run side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import OutOfMemory
from wgfuse.core.program import Words
from wgfuse.llm import sequence
from wgfuse.llm.cache import Cache
from wgfuse.llm.config import Config
from wgfuse.llm.engines.base import LOGITS_WORDS, Engine, Generation
from wgfuse.llm.layout import BAND, bands_in
from wgfuse.llm.pages import PAGE, pages_for
from wgfuse.llm.sampling import Sampling
from wgfuse.llm.schedules.workgroup import ROWS, page_words, stage_for
from wgfuse.runtime.runner import Runner

LENGTH, POSITION, UNTIL, STEP, TOKENS = range(5)  # A row's words, as in workgroup/generate.wgsl.
MAX_CACHE_WORDS = 2**28  # Of the cache for one batch. A larger one goes in several waves.


class ResidentBatch(NamedTuple):
    """The generations that ran last, and how many of each one's tokens are in the cache."""

    generations: Sequence[Generation]
    positions: list[int]


class WorkgroupEngine(Engine):
    batched = True

    def __init__(self, runner: Runner, cache: Cache, chunk_tokens: int) -> None:
        """A reply that is being read gets up to `chunk_tokens` tokens at a time."""
        super().__init__(runner)
        self._cache, self._config, self._chunk_tokens = cache, cache.config, chunk_tokens
        self._logits_words = _logits_words(cache.config)
        self._resident: ResidentBatch | None = None  # None if an error or Ctrl-C left it unknown.
        self._rope_pages = 0

    def advance(
        self, generation: Generation, cancelled: Callable[[], bool] = lambda: False
    ) -> list[int]:
        with self._exclusive():
            known = len(generation.tokens)
            while len(generation.tokens) == known:
                position = self._reusable(generation)
                generation.reused = position if generation.reused is None else generation.reused
                until = min(position + self._chunk_tokens, generation.limit - 1)
                self._run([generation], [position], [until], pages_for(until))
                if cancelled():
                    break
            return generation.tokens[known:]

    def finish(self, generations: Sequence[Generation], first_only: bool = False) -> None:
        if len(generations) < 2 and not first_only:
            return super().finish(generations)
        pages = pages_for(max(generation.limit for generation in generations) - 1) or 1
        most = min(MAX_CACHE_WORDS, self.runner.device.max_binding_words)
        wave = min(max(most // max(row_words(self._config, pages).values()), 1), ROWS[-1])
        start = 0
        while some := generations[start : start + wave]:
            untils = [
                min(
                    len(generation.tokens) if first_only else generation.limit, generation.limit - 1
                )
                for generation in some
            ]
            try:
                with self._exclusive():
                    again = (
                        self._resident
                        and self._resident.generations == some
                        and self._resident.positions
                    )
                    self._run(some, again or [0] * len(some), untils, pages)
                start += wave
            except OutOfMemory:
                if not (wave := len(some) // 2):
                    raise

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        width, row = self._config.width, self._logits_words
        batch = min(max(LOGITS_WORDS // row, 1), len(tokens))
        result = np.empty((len(tokens), self._config.vocabulary), np.float32)
        generation = Generation(list(tokens), len(tokens), len(tokens), Sampling(), frozenset())
        with self._exclusive():
            self.runner.grow("scratch", width + batch * row)
            for start in range(0, len(tokens), batch):
                count = min(batch, len(tokens) - start)
                self._run([generation], [start], [start + count], pages_for(len(tokens)), start)
                found = self.runner.read("scratch", width, count * row).view(np.float32)
                result[start : start + count] = found.reshape(count, row)[:, : result.shape[1]]
        return result

    def _reusable(self, generation: Generation) -> int:
        """How many of its tokens are in the cache already.

        The first row lies at the start of the cache, whatever the batch was. The last token is
        always run again, for its logits.
        """
        if self._resident is None:
            return 0
        (first, *_), (position, *_) = self._resident
        if first is generation:
            return position
        most = min(position, len(generation.tokens) - 1)
        same = next((i for i in range(most) if first.tokens[i] != generation.tokens[i]), most)
        return same // PAGE * PAGE  # As with the layered schedule.

    def _run(
        self,
        generations: Sequence[Generation],
        positions: list[int],
        untils: list[int],
        pages: int,
        scored_from: int = sequence.NO_TOKEN,
    ) -> None:
        """One tick, which takes each generation from its position up to its `until`."""
        runner, first = self.runner, generations[0]
        if self._resident is None:
            runner.reset()
        self._resident = None
        self._reserve(len(generations), pages)
        table = _table(generations, positions, untils, pages)
        counts = len(generations), pages, scored_from
        runner.update("batch", sequence.settings(counts, first.sampling, first.stop_ids, first.row))
        runner.write("rows", table.reshape(-1))
        if first.sampling.penalises:
            runner.write(
                "uses",
                np.concatenate(
                    [generation.token_counts(self._logits_words) for generation in generations]
                ),
            )
        (words,) = runner.run(stage_for(len(generations)), fetch=[("rows", table.size)])
        table = words.reshape(table.shape)
        for generation, length, tokens in zip(
            generations, table[:, LENGTH].tolist(), table[:, TOKENS:], strict=True
        ):
            generation.tokens += tokens[len(generation.tokens) : length].tolist()
        self._resident = ResidentBatch(generations, table[:, POSITION].tolist())

    def _reserve(self, rows: int, pages: int) -> None:
        runner = self.runner
        try:
            for name, words in row_words(self._config, pages).items():
                if rows * words > (held := runner.buffers[name].words):
                    ample = min(held // 2 // BAND * 3 * BAND, runner.device.max_binding_words)
                    runner.grow(name, max(rows * words, ample))
            runner.grow("rope", pages * PAGE * self._config.head_size)
        except OutOfMemory as error:
            raise OutOfMemory(
                f"{error} The cache cannot grow to hold {pages * PAGE:,} tokens."
            ) from None
        if (start := PAGE * self._rope_pages) < PAGE * pages:
            table = self._cache.rope(start, PAGE * pages, long=False)
            runner.write("rope", table, start * self._config.head_size)
            self._rope_pages = pages


def row_words(config: Config, pages: int) -> dict[str, int]:
    """What one sequence of so many pages takes of each buffer."""
    return {
        "cache": pages * page_words(config),
        "rows": TOKENS + pages * PAGE + 1,
        "uses": _logits_words(config),
        "scratch": config.width + _logits_words(config),
    }


def _logits_words(config: Config) -> int:
    return BAND * bands_in(config.vocabulary)


def _table(
    generations: Sequence[Generation], positions: list[int], untils: list[int], pages: int
) -> Words:
    """Of a prompt that is longer than its pages, only the start is needed as yet."""
    room = pages * PAGE + 1
    table = np.zeros((len(generations), TOKENS + room), np.uint32)
    table[:, LENGTH] = [len(generation.tokens) for generation in generations]
    table[:, POSITION], table[:, UNTIL] = positions, untils
    for generation, tokens in zip(generations, table[:, TOKENS:], strict=True):
        tokens[: len(generation.tokens)] = generation.tokens[:room]
    return table
