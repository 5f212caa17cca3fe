"""Runs a layered schedule: one sequence at a time, over a paged cache that they all share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import OutOfMemory
from wgfuse.llm import sequence
from wgfuse.llm.cache import Cache
from wgfuse.llm.engines.base import LOGITS_WORDS, Engine, Generation
from wgfuse.llm.pages import PAGE, Pages, pages_for
from wgfuse.llm.sampling import Sampling
from wgfuse.runtime.runner import Runner

FIRST_PAGES = 16  # The cache then grows by as many, or by an eighth, so little of it is spare.
MAX_DECODE_TICKS = 32  # Of `decode`, in one submit. Pages are set aside for them beforehand.


class PagedEngine(Engine):
    def __init__(
        self, runner: Runner, cache: Cache, batch: int, unsplit: int, context: int
    ) -> None:
        """`batch` and `unsplit` are the schedule's."""
        super().__init__(runner)
        self._cache = cache
        self._batch = batch
        self._unsplit = unsplit
        self._context_pages = pages_for(context)
        self._pages = Pages()
        self._generation: Generation | None = None  # The one whose state is on the device.
        self._cached: list[int] = []  # The tokens in the current sequence's pages.
        self._long = False
        self._rope_rows = 0  # Those that are written, for `_long`.
        self._inconsistent = False  # Ctrl-C may have come in the middle of the bookkeeping.

    def advance(
        self, generation: Generation, cancelled: Callable[[], bool] = lambda: False
    ) -> list[int]:
        """It holds the lock until it has a token, or two generations could livelock, each evicting
        the other's last page."""
        with self._exclusive():
            known, active = len(generation.tokens), self._generation is generation
            self._generation = None  # An error or Ctrl-C leaves the device's state unknown.
            if not active or self._cache.is_long(known) != self._long:
                self._activate(
                    generation, returning=not active and known > generation.prompt_length
                )
            while len(self._cached) < known - 1:
                self._prefill(generation.tokens)
                if cancelled():
                    return []
            self._decode(generation)
            self._generation = generation
            return generation.tokens[known:]

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        runner, vocabulary = self.runner, self._cache.config.vocabulary
        row = runner.program.buffers["logits"].words
        batch = min(max(LOGITS_WORDS // row, 1), self._batch, len(tokens))
        result = np.empty((len(tokens), vocabulary), np.float32)
        with self._exclusive():
            self._generation = None
            self._find(tokens, 0)
            self._start(Generation(list(tokens), 0, 0, Sampling(), frozenset()))
            runner.grow("logits", batch * row)
            for start in range(0, len(tokens), batch):
                stop = min(start + batch, len(tokens))
                self._set_length(stop)
                (words,) = runner.run("score", fetch=["logits"])
                rows = words.view(np.float32).reshape(-1, row)
                result[start:stop] = rows[: stop - start, :vocabulary]
                self._cached += tokens[start:stop]
        return result

    def _activate(self, generation: Generation, returning: bool) -> None:
        self._find(
            generation.tokens, len(generation.tokens) - 1
        )  # The last is always run, for its logits.
        if generation.reused is None:
            generation.reused = len(self._cached)
        if returning and (lost := (len(generation.tokens) - 1) // PAGE - len(self._pages.table)):
            # The cache grows, or generations that evict one another would prefill at every turn.
            most = self._cache.max_tokens(self.runner.device.max_binding_words) // PAGE
            with suppress(OutOfMemory):
                self._grow(min(self._pages.size + max(lost, self._pages.size // 2), most))
        self._start(generation)

    def _find(self, tokens: Sequence[int], reusable: int) -> None:
        """Ends the current sequence, and gives a new one the pages that hold its first tokens."""
        if self._inconsistent:
            self._pages, self._cached, self._rope_rows = Pages(), [], 0
        self._inconsistent = True
        self._pages.release(self._cached)
        if (long := self._cache.is_long(len(tokens))) != self._long:
            self._long, self._rope_rows = long, 0
        found = self._pages.start(tokens[:reusable], b"long" if long else b"")
        self._cached = list(tokens[:found])
        self._inconsistent = False

    def _start(self, generation: Generation) -> None:
        runner, counts = self.runner, (len(generation.tokens), len(self._cached), 0)
        self._reserve(len(generation.tokens), written=0)
        runner.reset()
        runner.write(
            "sequence",
            sequence.settings(counts, generation.sampling, generation.stop_ids, generation.row),
        )
        runner.write("tokens", np.array(generation.tokens, np.uint32))
        if generation.sampling.penalises:
            runner.write("uses", generation.token_counts(self._cache.config.vocabulary))

    def _prefill(self, tokens: Sequence[int]) -> None:
        position, end = len(self._cached), len(tokens) - 1
        self._set_length(end)
        before = self.runner.progress
        self.runner.submit("prefill", -(-(end - position) // self._batch))
        reached = min(position + self._batch * (self.runner.progress - before), end)
        self._cached += tokens[position:reached]
        self._set_length(len(tokens))

    def _decode(self, generation: Generation) -> None:
        known = len(generation.tokens)
        # The first token goes out by itself, so that a reply starts as soon as it can.
        ticks = (
            min(generation.limit - known, MAX_DECODE_TICKS)
            if known > generation.prompt_length
            else 1
        )
        if self._cache.is_long(known + ticks - 1) != self._long:
            ticks = self._cache.config.rope.long_after + 1 - known
        stage = "decode-long"
        if known <= self._unsplit:  # The length alone decides, so no result depends on the submits.
            stage, ticks = "decode", min(ticks, self._unsplit + 1 - known)
        self._reserve(known + ticks - 1, written=len(self._pages.table))
        before = self.runner.progress
        (tokens,) = self.runner.submit(stage, ticks, fetch=["tokens"])
        generation.tokens += tokens[known : known + self.runner.progress - before].tolist()
        self._cached += generation.tokens[known - 1 : -1]

    def _reserve(self, tokens: int, written: int) -> None:
        """The device has the first `written` entries of the page table."""
        pages, runner = self._pages, self.runner
        if (needed := pages_for(tokens)) > pages.size:
            try:
                ample = pages.size + max(pages.size // 8, FIRST_PAGES)
                self._grow(min(max(needed, ample), self._context_pages))
            except OutOfMemory as error:
                raise OutOfMemory(
                    f"{error} The cache cannot grow to hold {tokens:,} tokens. Use a shorter text, "
                    'or load the model with cache="int8" or quantize="int4".'
                ) from None
        self._inconsistent = True
        pages.extend(tokens)
        self._inconsistent = False
        table = np.array(pages.table[written:], np.uint32)
        runner.write("sequence", table, sequence.PAGES + written)
        if (start := self._rope_rows) < (stop := PAGE * min(pages.size, self._context_pages)):
            rows = self._cache.rope(start, stop, self._long)
            runner.write("rope", rows, start * self._cache.config.head_size)
            self._rope_rows = stop

    def _grow(self, pages: int) -> None:
        for name, words in self._cache.sizes(pages).items():
            self.runner.grow(name, words)
        self._inconsistent = True
        self._pages.add(pages)
        self._inconsistent = False

    def _set_length(self, length: int) -> None:
        self.runner.write("sequence", np.array([length], np.uint32), sequence.LENGTH)
