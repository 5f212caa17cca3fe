"""`Generation` and `Engine`: a generation, and what every way of running one offers."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.program import Words
from wgfuse.llm.sampling import Sampling
from wgfuse.runtime.runner import Fault, Runner

LOGITS_WORDS = 2**23  # The most that `logits` has on the device at once.


@dataclass(eq=False, slots=True)
class Generation:
    """A generation. All that it needs is here, so an engine can leave it and come back."""

    tokens: list[int]  # The prompt, and then what has been generated.
    prompt_length: int
    limit: int  # The most tokens that it may come to.
    sampling: Sampling
    stop_ids: frozenset[int]
    row: int = 0  # In its batch. It is added to the seed.
    reused: int | None = None  # How many of the prompt's tokens were in the cache.

    def made(self) -> list[int]:
        """Up to its first stop token. A device knows only some of those, and may go on."""
        made = self.tokens[self.prompt_length :]
        if not self.stop_ids or not (stops := self.stop_ids.intersection(made)):
            return made
        return made[: min(map(made.index, stops)) + 1]

    def uses(self, vocabulary: int) -> Words:
        """What the penalties go by, as in kernels/shared/formulas.wgsl."""
        tokens = np.array(self.tokens)
        uses = 2 * np.bincount(tokens[self.prompt_length :], minlength=vocabulary)
        uses[tokens[: self.prompt_length]] |= 1
        return uses.astype(np.uint32)


class Engine(ABC):
    """Any thread may call it. Jobs may take turns: one that comes back finds its tokens in the
    cache, or reads them again, and its random draws depend only on its seed and its length.
    """

    side_by_side = False  # Whether `finish` is quicker than to take the jobs in turn.

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._lock = threading.Lock()

    @abstractmethod
    def advance(self, job: Generation, cancelled: Callable[[], bool] = lambda: False) -> list[int]:
        """Returns the next few tokens, or none if it is cancelled while it reads the prompt."""

    @abstractmethod
    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]: ...

    def tokens(self, job: Generation) -> Iterator[int]:
        while len(job.tokens) < job.limit:
            for token in self.advance(job):
                yield token
                if token in job.stop_ids:
                    return

    def finish(self, jobs: Sequence[Generation], first_only: bool = False) -> None:
        """Runs a batch to its end, or to the first new token of each job.

        Its jobs differ only in their tokens, their limits, and their rows, which count up.
        """
        for job in jobs:
            for _ in self.tokens(job):
                if first_only:
                    break

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except Fault as fault:
            raise fault.site.exception(f"{fault.site.message}.") from None
