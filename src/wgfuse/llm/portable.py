"""`PortableModel`: a model for any browser, as plain data. To make one needs no GPU."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from wgfuse.core.errors import ModelError
from wgfuse.core.program import BufferSpec, Program, Words
from wgfuse.llm import sequence
from wgfuse.llm.config import Config
from wgfuse.llm.formats.stored import StoredModel
from wgfuse.llm.load_options import LoadOptions
from wgfuse.llm.pages import PAGE
from wgfuse.llm.schedules.layered import Layered
from wgfuse.llm.tiling import HARDWARE, SOFTWARE
from wgfuse.runtime.device import size_text

BINDING_WORDS = 2**25  # By WebGPU's default limits.

# Only a page knows its GPU, so it gets a program for each kind, over the same weights. Neither has
# integer products, which many GPUs only emulate.
TILINGS = {"hardware": HARDWARE._replace(integers_from=None), "software": SOFTWARE}


def context_of(load_options: LoadOptions, config: Config) -> int:
    fits = load_options.cache(config).max_tokens(BINDING_WORDS)
    return load_options.context(config, fits, "in a browser")


class PortableModel:
    def __init__(self, stored: StoredModel, load_options: LoadOptions) -> None:
        self._cache = load_options.cache(stored.config)
        self._context = context_of(load_options, stored.config)
        weights = load_options.weights(stored.config, stored.weights)
        self._schedules = {
            kind: Layered(self._cache, weights, tiling, BINDING_WORDS)
            for kind, tiling in TILINGS.items()
        }
        self._storage = self._schedules["hardware"].storage
        self.programs = {kind: _for_chat(each.program) for kind, each in self._schedules.items()}
        largest = max(b.words for each in self.programs.values() for b in each.buffers.values())
        if largest > BINDING_WORDS:
            raise ModelError(
                f"This model needs {size_text(largest)} in one buffer, and a browser promises "
                f"only {size_text(BINDING_WORDS)}."
            )

    @property
    def words(self) -> int:
        """All that `contents` gives."""
        return self._storage.matrix_words + sum(len(words) for *_, words in self._vectors())

    def contents(self) -> Iterator[tuple[str, int, Words]]:
        """The weights, piece by piece: a buffer, an offset in it, and words to write there."""
        yield from self._vectors()
        yield from self._storage.contents()

    def _vectors(self) -> Iterator[tuple[str, int, Words]]:
        buffers = self._storage.buffers.items()
        return ((name, 0, buffer.data) for name, buffer in buffers if buffer.data is not None)

    def describe(self, kind: str) -> dict[str, Any]:
        """`Engine` in web/static/chat/decoder.js."""
        schedule, config = self._schedules[kind], self._cache.config
        two, four = self._cache.sizes(2), self._cache.sizes(4)
        return {
            "program": self.programs[kind].to_json(),
            "batch": schedule.batch,
            "unsplit": schedule.unsplit,
            "context": self._context,
            "vocabulary": config.vocabulary,
            "headSize": config.head_size,
            "rope": dataclasses.asdict(config.rope),
            "page": PAGE,
            "growth": {name: (2 * two[name] - four[name], four[name] - two[name]) for name in two},
            "maxStops": sequence.MAX_STOPS,
            "coldest": sequence.MIN_TEMPERATURE,
        }


def _for_chat(program: Program) -> Program:
    """With no weights in it, and without what only `logits` needs."""
    stages = {name: stage for name, stage in program.stages.items() if name != "score"}
    used = {dispatch.kernel for stage in stages.values() for dispatch in stage}
    kernels = {name: kernel for name, kernel in program.kernels.items() if name in used}
    return Program(
        kernels, {name: BufferSpec(b.words) for name, b in program.buffers.items()}, stages
    )
