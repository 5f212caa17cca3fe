"""Runs a model's `Program` on one device: token ids in, and token ids or logits out."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import OutOfMemory
from wgfuse.llm import sequence
from wgfuse.llm.cache import Cache
from wgfuse.llm.pages import PAGE, Pages, pages_for
from wgfuse.llm.sampling import Sampling
from wgfuse.runtime.runner import Fault, Runner

FIRST_PAGES = 16
MOST_TICKS = 32  # Of `decode`, in one submit. Pages are set aside for them beforehand.
LOGITS_WORDS = 2**23  # The most that `logits` has on the device at once.


@dataclass(eq=False)
class Job:
    """A generation. All that it needs is here, so the engine can leave it and come back."""

    tokens: list[int]  # The prompt, and then what has been generated.
    prompt_length: int
    limit: int  # The most tokens that it may come to.
    sampling: Sampling
    stop_ids: frozenset[int]
    reused: int | None = None  # How many of the prompt's tokens were in the cache.


class Engine:
    """Any thread may call it. Jobs may take turns: one that comes back finds its pages, or fills
    them again, and its random draws depend only on its seed and its length.
    """

    def __init__(self, runner: Runner, cache: Cache, batch: int, context: int) -> None:
        self.runner = runner
        self._cache = cache
        self._batch = batch
        self._most_pages = pages_for(context)
        self._lock = threading.Lock()
        self._pages = Pages()
        self._job: Job | None = None  # The one whose state is on the device.
        self._cached: list[int] = []  # The tokens in the current sequence's pages.
        self._long = False
        self._rope_rows = 0  # Those that are written, for `_long`.

    def advance(self, job: Job) -> list[int]:
        """Makes one submit, and returns the tokens that it adds: none while it reads the prompt."""
        with self._lock, self._faults():
            known, seated = len(job.tokens), self._job is job
            self._job = (
                None  # In case of an error or Ctrl-C, which leave the device's state unknown.
            )
            if not seated or self._cache.is_long(known) != self._long:
                self._seat(job)
            if len(self._cached) < known - 1:
                self._prefill(job.tokens)
            else:
                self._decode(job)
            self._job = job
            return job.tokens[known:]

    def tokens(self, job: Job) -> Iterator[int]:
        while len(job.tokens) < job.limit:
            for token in self.advance(job):
                yield token
                if token in job.stop_ids:
                    return

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        runner, vocabulary = self.runner, self._cache.config.vocabulary
        row = runner.program.buffers["logits"].words
        batch = min(max(LOGITS_WORDS // row, 1), self._batch, len(tokens))
        result = np.empty((len(tokens), vocabulary), np.float32)
        with self._lock, self._faults():
            self._job = None
            self._start(tokens, 0, Sampling(), frozenset())
            runner.grow("logits", batch * row)
            for start in range(0, len(tokens), batch):
                stop = min(start + batch, len(tokens))
                self._set_length(stop)
                (words,) = runner.run("score", fetch=["logits"])
                rows = words.view(np.float32).reshape(-1, row)
                result[start:stop] = rows[: stop - start, :vocabulary]
                self._cached += tokens[start:stop]
        return result

    def _seat(self, job: Job) -> None:
        # The last token is always run, as its logits are needed.
        self._start(job.tokens, len(job.tokens) - 1, job.sampling, job.stop_ids)
        if job.reused is None:
            job.reused = len(self._cached)
        if job.sampling.penalises:
            tokens, split = np.array(job.tokens), job.prompt_length
            uses = 2 * np.bincount(tokens[split:], minlength=self._cache.config.vocabulary)
            uses[tokens[:split]] |= 1
            self.runner.write("uses", uses.astype(np.uint32))

    def _start(
        self, tokens: Sequence[int], reusable: int, sampling: Sampling, stops: frozenset[int]
    ) -> None:
        cached, self._cached = self._cached, []
        self._pages.release(cached)
        if (long := self._cache.is_long(len(tokens))) != self._long:
            self._long, self._rope_rows = long, 0
        found = self._pages.start(tokens[:reusable], b"long" if long else b"")
        self._cached = list(tokens[:found])
        self._make_room(len(tokens), written=0)
        self.runner.reset()
        self.runner.write("sequence", sequence.head(len(tokens), found, sampling, stops))
        self.runner.write("tokens", np.array(tokens, np.uint32))

    def _prefill(self, tokens: Sequence[int]) -> None:
        position, end = len(self._cached), len(tokens) - 1
        self._set_length(end)
        before = self.runner.progress
        self.runner.submit("prefill", -(-(end - position) // self._batch))
        reached = min(position + self._batch * (self.runner.progress - before), end)
        self._cached += tokens[position:reached]
        self._set_length(len(tokens))

    def _decode(self, job: Job) -> None:
        known = len(job.tokens)
        # The first token goes out by itself, so that a reply starts as soon as it can.
        ticks = min(job.limit - known, MOST_TICKS) if known > job.prompt_length else 1
        if self._cache.is_long(known + ticks - 1) != self._long:
            ticks = self._cache.config.rope.long_after + 1 - known
        self._make_room(known + ticks - 1, written=len(self._pages.table))
        before = self.runner.progress
        (tokens,) = self.runner.submit("decode", ticks, fetch=["tokens"])
        job.tokens += tokens[known : known + self.runner.progress - before].tolist()
        self._cached += job.tokens[known - 1 : -1]

    def _make_room(self, tokens: int, written: int) -> None:
        """The device has the first `written` entries of the page table."""
        pages, runner = self._pages, self.runner
        if pages_for(tokens) > pages.size:
            size = min(max(pages_for(tokens), pages.size * 3 // 2, FIRST_PAGES), self._most_pages)
            try:
                for name, words in self._cache.sizes(size).items():
                    runner.grow(name, words)
            except OutOfMemory as error:
                raise OutOfMemory(
                    f"{error} The cache cannot grow to hold {tokens:,} tokens. Use a shorter text, "
                    'or load the model with cache="int8" or quantize="int4".'
                ) from None
            pages.add(size)
        pages.extend(tokens)
        table = np.array(pages.table[written:], np.uint32)
        runner.write("sequence", table, sequence.PAGES + written)
        if (start := self._rope_rows) < (stop := PAGE * pages.size):
            rows = self._cache.rope(start, stop, self._long)
            runner.write("rope", rows, start * self._cache.config.head_size)
            self._rope_rows = stop

    def _set_length(self, length: int) -> None:
        self.runner.write("sequence", np.array([length], np.uint32), sequence.LENGTH)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            raise fault.site.exception(f"{fault.site.message}.") from None
