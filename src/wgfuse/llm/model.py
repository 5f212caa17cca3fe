"""`Model`: a language model on a GPU."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import ContextError, ModelError
from wgfuse.core.files import FilePath
from wgfuse.core.program import Program
from wgfuse.llm import convert, loading
from wgfuse.llm.cache import CACHE_TYPES, Cache
from wgfuse.llm.config import Config
from wgfuse.llm.engine import Engine, Job
from wgfuse.llm.formats.opening import open_model
from wgfuse.llm.formats.stored import StoredModel
from wgfuse.llm.options import Options, sampling_from, stop_strings, token_ids
from wgfuse.llm.reply import Reply
from wgfuse.llm.sampling import whole_number
from wgfuse.llm.text import loading as tokenizers
from wgfuse.llm.text.tokenizer import Tokenizer
from wgfuse.runtime.selection import DeviceChoice


class Model:
    """Make one with `Model.load`. Threads may share it, and its replies may be read in any order.

    `context` is the most tokens that a prompt and its reply may come to.
    """

    def __init__(
        self, stored: StoredModel, tokenizer: Tokenizer | None, engine: Engine, context: int
    ) -> None:
        self.name = stored.name
        self.config = stored.config
        self.context = context
        self.device = engine.runner.device.info
        self.stop_ids = frozenset([*stored.stop_ids, *(tokenizer.stop_ids if tokenizer else ())])
        self._defaults = stored.sampling
        self._folder = stored.folder
        self._tokenizer = tokenizer
        self._engine = engine

    @classmethod
    def load(
        cls,
        name_or_path: FilePath,
        quantize: str | None = None,
        *,
        cache: str = "f16",
        context: int | None = None,
        revision: str | None = None,
        device: DeviceChoice = None,
        progress: bool | None = None,
    ) -> Model:
        """From a name on the Hugging Face Hub, a folder, or a GGUF file.

        `quantize` is "int4" or "int8", and `cache` is "f16" or "int8". `context` lowers the
        model's own. By default, there are progress bars if standard error is a terminal.
        """
        if quantize not in (None, *convert.QUANTISATIONS):
            raise ValueError(f'`quantize` must be "int4" or "int8", not {quantize!r}.')
        if cache not in CACHE_TYPES:
            raise ValueError(f'`cache` must be "f16" or "int8", not {cache!r}.')
        if context is not None:
            whole_number("context", context, least=2)
        if progress is None:
            progress = bool(sys.stderr and sys.stderr.isatty())
        adapter, int8 = loading.adapter_for(device), cache == "int8"

        def check(config: Config) -> int:
            return loading.usable_context(adapter, Cache(config, int8), context)

        stored = open_model(name_or_path, revision, progress, check)
        folder, config = stored.folder, stored.config
        tokenizer = (
            tokenizers.from_folder(folder) if folder else tokenizers.from_gguf(stored.metadata)
        )
        weights = convert.paired(stored.weights, config)
        if quantize:
            weights = convert.quantised(weights, convert.QUANTISATIONS[quantize])
        engine = loading.start(adapter, Cache(config, int8), weights, check(config), progress)
        return cls(stored, tokenizer, engine, check(config))

    @property
    def tokenizer(self) -> Tokenizer:
        """It has `encode(text)`, `encode_chat(messages)` and `decode(ids)`."""
        if self._tokenizer is not None:
            return self._tokenizer
        folder = self._folder
        reason = tokenizers.missing_reason(folder) if folder else f"{self.name} has no vocabulary."
        raise ModelError(f"{reason} `logits` and `generate_ids` work without one.")

    @property
    def program(self) -> Program:
        """Its kernels, buffers and stages. The matrices are on the device, and not in here."""
        return self._engine.runner.program

    @property
    def device_bytes(self) -> int:
        """The memory that it holds on the device now. The cache grows as it is needed."""
        return 4 * self._engine.runner.words

    def logits(self, token_ids: Iterable[int]) -> NDArray[np.float32]:
        """For each token, the scores of what may follow it: an array of (tokens, vocabulary)."""
        tokens = self._ids("token_ids", token_ids)
        if len(tokens) > self.context:
            raise ContextError(
                f"There are {len(tokens):,} tokens, and the context holds {self.context:,}."
            )
        if not tokens:
            return np.empty((0, self.config.vocabulary), np.float32)
        return self._engine.logits(tokens)

    def generate(
        self,
        prompt: str | Iterable[int],
        *,
        max_tokens: int | None = 256,
        stop: str | Iterable[str] | None = None,
        **options: Unpack[Options],
    ) -> Reply:
        """Continues a text, or some token ids. With `max_tokens=None`, the context is the limit.

        The options are `temperature`, `top_k`, `top_p`, `repetition_penalty`, `presence_penalty`,
        `frequency_penalty`, `seed`, and `stop_ids` in place of the model's own.
        """
        job = self._job(prompt, max_tokens, options)
        return Reply(self._engine, job, self.tokenizer.stream(job.tokens, stop_strings(stop)))

    def chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        max_tokens: int | None = None,
        stop: str | Iterable[str] | None = None,
        template_variables: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Reply:
        """Answers `[{"role": "user", "content": "Hi"}]` and the like, with `generate`'s options.

        Pass the whole conversation each time: what the cache has of it is not computed again.
        """
        prompt = self.tokenizer.encode_chat(messages, template_variables or {})
        job = self._job(prompt, max_tokens, options)
        return Reply(self._engine, job, self.tokenizer.stream((), stop_strings(stop)))

    def generate_ids(
        self,
        prompt: str | Iterable[int],
        *,
        max_tokens: int | None = 256,
        **options: Unpack[Options],
    ) -> Iterator[int]:
        """As `generate`, but it gives token ids, a stop token included, and needs no tokenizer."""
        return self._engine.tokens(self._job(prompt, max_tokens, options))

    def __repr__(self) -> str:
        return f"<Model {self.name} on {self.device}>"

    def _ids(self, name: str, given: object) -> list[int]:
        return token_ids(name, given, self.config.vocabulary)

    def _job(self, prompt: str | Iterable[int], max_tokens: int | None, options: Options) -> Job:
        sampling, stops = sampling_from(options, self._defaults), options.get("stop_ids")
        most = self.context if max_tokens is None else whole_number("max_tokens", max_tokens, 0)
        stop_ids = self.stop_ids if stops is None else frozenset(self._ids("stop_ids", stops))
        tokens = self._ids(
            "prompt", self.tokenizer.encode(prompt) if isinstance(prompt, str) else prompt
        )
        if not tokens:
            raise ValueError(
                "The prompt is empty. The model needs at least one token to go on from."
            )
        if len(tokens) >= self.context:
            raise ContextError(
                f"The prompt has {len(tokens):,} tokens, which leaves no room for a reply in a "
                f"context of {self.context:,}."
            )
        return Job(tokens, len(tokens), min(len(tokens) + most, self.context), sampling, stop_ids)
