"""`Generation`, which is a reply in progress, and `Engine`, which advances it."""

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
    """One prompt and its reply so far. All its state is here, so it can be left and resumed."""

    tokens: list[int]  # The prompt, and then what has been generated.
    prompt_length: int
    limit: int  # The most tokens that it may come to.
    sampling: Sampling
    stop_ids: frozenset[int]
    row: int = 0  # In its batch. It is added to the seed.
    reused: int | None = None  # How many of the prompt's tokens were in the cache.

    def generated(self) -> list[int]:
        """The new tokens, up to the first stop token, which the device may have run past."""
        generated = self.tokens[self.prompt_length :]
        if not self.stop_ids or not (stops := self.stop_ids.intersection(generated)):
            return generated
        return generated[: min(map(generated.index, stops)) + 1]

    def token_counts(self, vocabulary: int) -> Words:
        """The counts on which the penalties depend, as in kernels/shared/formulas.wgsl."""
        tokens = np.array(self.tokens)
        uses = 2 * np.bincount(tokens[self.prompt_length :], minlength=vocabulary)
        uses[tokens[: self.prompt_length]] |= 1
        return uses.astype(np.uint32)


class Engine(ABC):
    """Runs generations on one device. Any thread may call it.

    Generations may be interleaved. One that resumes finds its tokens in the cache, or else prefills
    them again, and its random draws depend only on its seed and its length.
    """

    batched = False  # Whether `finish` runs a batch in parallel.

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._lock = threading.Lock()

    @abstractmethod
    def advance(
        self, generation: Generation, cancelled: Callable[[], bool] = lambda: False
    ) -> list[int]:
        """Returns the next few tokens, or none if it is cancelled while it reads the prompt."""

    @abstractmethod
    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]: ...

    def tokens(self, generation: Generation) -> Iterator[int]:
        while len(generation.tokens) < generation.limit:
            for token in self.advance(generation):
                yield token
                if token in generation.stop_ids:
                    return

    def finish(self, generations: Sequence[Generation], first_only: bool = False) -> None:
        """Runs a batch to its end, or to the first new token of each generation.

        They may differ only in their tokens, their limits, and their rows, which count up.
        """
        for generation in generations:
            for _ in self.tokens(generation):
                if first_only:
                    break

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except Fault as fault:
            raise fault.site.exception(f"{fault.site.message}.") from None
