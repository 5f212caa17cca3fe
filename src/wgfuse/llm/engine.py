"""Runs a model's `Program` on one device: token ids in, and token ids or logits out."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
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

    def __init__(self, runner: Runner, cache: Cache, batch: int, unsplit: int, context: int) -> None:
        self.runner = runner
        self._cache = cache
        self._batch = batch
        self._unsplit = unsplit
        self._context_pages = pages_for(context)
        self._lock = threading.Lock()
        self._pages = Pages()
        self._job: Job | None = None  # The one whose state is on the device.
        self._cached: list[int] = []  # The tokens in the current sequence's pages.
        self._long = False
        self._rope_rows = 0  # Those that are written, for `_long`.
        self._unsettled = False  # Ctrl-C may have come in the middle of the bookkeeping.

    def advance(self, job: Job, cancelled: Callable[[], bool] = lambda: False) -> list[int]:
        """Returns the next few tokens, or none if it is cancelled while it reads the prompt.

        No other job comes between, or two could undo each other's last page for ever.
        """
        with self._lock, self._faults():
            known, seated = len(job.tokens), self._job is job
            self._job = None  # An error or Ctrl-C leaves the device's state unknown.
            if not seated or self._cache.is_long(known) != self._long:
                self._seat(job, returning=not seated and known > job.prompt_length)
            while len(self._cached) < known - 1:
                self._prefill(job.tokens)
                if cancelled():
                    return []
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
            self._find(tokens, 0)
            self._start(tokens, Sampling(), frozenset())
            runner.grow("logits", batch * row)
            for start in range(0, len(tokens), batch):
                stop = min(start + batch, len(tokens))
                self._set_length(stop)
                (words,) = runner.run("score", fetch=["logits"])
                rows = words.view(np.float32).reshape(-1, row)
                result[start:stop] = rows[: stop - start, :vocabulary]
                self._cached += tokens[start:stop]
        return result

    def stage(self, length: int) -> str:
        """The one that makes the next token of a sequence."""
        return "decode" if length <= self._unsplit else "decode-long"

    def _seat(self, job: Job, returning: bool) -> None:
        self._find(job.tokens, len(job.tokens) - 1)  # The last is always run, for its logits.
        if job.reused is None:
            job.reused = len(self._cached)
        if returning and (lost := (len(job.tokens) - 1) // PAGE - len(self._pages.table)):
            # Jobs that evict one another would read their whole prompts again at every turn.
            most = self._cache.most_tokens(self.runner.device.max_binding_words) // PAGE
            with suppress(OutOfMemory):
                self._grow(min(self._pages.size + max(lost, self._pages.size // 2), most))
        self._start(job.tokens, job.sampling, job.stop_ids)
        if job.sampling.penalises:
            tokens, split = np.array(job.tokens), job.prompt_length
            uses = 2 * np.bincount(tokens[split:], minlength=self._cache.config.vocabulary)
            uses[tokens[:split]] |= 1
            self.runner.write("uses", uses.astype(np.uint32))

    def _find(self, tokens: Sequence[int], reusable: int) -> None:
        """Ends the current sequence, and gives a new one the pages that hold its first tokens."""
        if self._unsettled:
            self._pages, self._cached, self._rope_rows = Pages(), [], 0
        self._unsettled = True
        self._pages.release(self._cached)
        if (long := self._cache.is_long(len(tokens))) != self._long:
            self._long, self._rope_rows = long, 0
        found = self._pages.start(tokens[:reusable], b"long" if long else b"")
        self._cached = list(tokens[:found])
        self._unsettled = False

    def _start(self, tokens: Sequence[int], sampling: Sampling, stops: frozenset[int]) -> None:
        self._make_room(len(tokens), written=0)
        self.runner.reset()
        head = sequence.head(len(tokens), len(self._cached), sampling, stops)
        self.runner.write("sequence", head)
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
        if known <= self._unsplit:  # The length alone decides, so no result depends on the submits.
            ticks = min(ticks, self._unsplit + 1 - known)
        self._make_room(known + ticks - 1, written=len(self._pages.table))
        before = self.runner.progress
        (tokens,) = self.runner.submit(self.stage(known), ticks, fetch=["tokens"])
        job.tokens += tokens[known : known + self.runner.progress - before].tolist()
        self._cached += job.tokens[known - 1 : -1]

    def _make_room(self, tokens: int, written: int) -> None:
        """The device has the first `written` entries of the page table."""
        pages, runner = self._pages, self.runner
        if (needed := pages_for(tokens)) > pages.size:
            try:
                self._grow(min(max(needed, pages.size * 3 // 2, FIRST_PAGES), self._context_pages))
            except OutOfMemory as error:
                raise OutOfMemory(
                    f"{error} The cache cannot grow to hold {tokens:,} tokens. Use a shorter text, "
                    'or load the model with cache="int8" or quantize="int4".'
                ) from None
        self._unsettled = True
        pages.extend(tokens)
        self._unsettled = False
        table = np.array(pages.table[written:], np.uint32)
        runner.write("sequence", table, sequence.PAGES + written)
        if (start := self._rope_rows) < (stop := PAGE * min(pages.size, self._context_pages)):
            rows = self._cache.rope(start, stop, self._long)
            runner.write("rope", rows, start * self._cache.config.head_size)
            self._rope_rows = stop

    def _grow(self, pages: int) -> None:
        for name, words in self._cache.sizes(pages).items():
            self.runner.grow(name, words)
        self._unsettled = True
        self._pages.add(pages)
        self._unsettled = False

    def _set_length(self, length: int) -> None:
        self.runner.write("sequence", np.array([length], np.uint32), sequence.LENGTH)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            raise fault.site.exception(f"{fault.site.message}.") from None
