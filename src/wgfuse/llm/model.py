"""`Model`: a language model on a GPU."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.errors import ContextError, ModelError
from wgfuse.core.files import FilePath
from wgfuse.core.program import Program
from wgfuse.llm import invented
from wgfuse.llm.benchmark import WARM_SECONDS, Benchmark, Trial
from wgfuse.llm.engines.base import Engine, Generation
from wgfuse.llm.formats.opening import open_model
from wgfuse.llm.formats.stored import StoredModel
from wgfuse.llm.loading import Loader
from wgfuse.llm.options import Options, prompts_in, sampling_from, stop_strings, token_ids
from wgfuse.llm.reply import Reply
from wgfuse.llm.sampling import whole_number
from wgfuse.llm.text import loading as tokenizers
from wgfuse.llm.text.length import too_long
from wgfuse.llm.text.tokenizer import Tokenizer
from wgfuse.runtime.selection import DeviceChoice


class Model:
    """Make one with `Model.load` or `Model.random`. Threads may share it, and its replies may be
    read in any order.

    `context` is the most tokens that a prompt and its reply may come to.
    """

    def __init__(self, stored: StoredModel, tokenizer: Tokenizer | None, loader: Loader) -> None:
        self.name = stored.name
        self.config = stored.config
        self.context = loader.context(stored.config)
        self.device = loader.device.info
        self.stop_ids = frozenset([*stored.stop_ids, *(tokenizer.stop_ids if tokenizer else ())])
        self._defaults = stored.sampling
        self._folder = stored.folder
        self._tokenizer = tokenizer
        self._engines = loader.start(stored.config, stored.weights)

    @classmethod
    def load(
        cls,
        name_or_path: FilePath,
        quantize: str | None = None,
        *,
        cache: str = "f16",
        context: int | None = None,
        schedule: str = "auto",
        revision: str | None = None,
        device: DeviceChoice = None,
        progress: bool | None = None,
    ) -> Model:
        """From a name on the Hugging Face Hub, a folder, or a GGUF file.

        `quantize` is "int4" or "int8", and `cache` is "f16" or "int8". `context` lowers the
        model's own. `schedule` is "layered", "workgroup", "thread" or "unfused", or "auto" for the
        faster at each call. By default, there are progress bars if standard error is a terminal.
        """
        loader = Loader(quantize, cache, context, schedule, device, progress)
        stored = open_model(name_or_path, revision, loader.progress, loader.context)
        return cls(stored, tokenizers.of(stored), loader)

    @classmethod
    def random(
        cls,
        d_model: int = 128,
        n_heads: int = 2,
        n_layers: int = 4,
        *,
        n_kv_heads: int | None = None,
        d_ff: int | None = None,
        vocab_size: int = 256,
        context: int = 2048,
        dtype: str = "f32",
        seed: int = 0,
        quantize: str | None = None,
        cache: str = "f16",
        schedule: str = "auto",
        device: DeviceChoice = None,
        progress: bool | None = False,
    ) -> Model:
        """A Llama with random weights, whose first 256 tokens are the bytes of UTF-8.

        `d_ff` is four times `d_model` by default, and `dtype` is "f32", "f16" or "bf16". The rest
        are as for `load`.
        """
        config = invented.shape(d_model, n_heads, n_layers, n_kv_heads, d_ff, vocab_size, context)
        loader = Loader(quantize, cache, context, schedule, device, progress)
        return cls(invented.stored(config, dtype, seed), invented.byte_tokenizer(), loader)

    @property
    def tokenizer(self) -> Tokenizer:
        """It has `encode(text)`, `encode_chat(messages)` and `decode(ids)`."""
        if self._tokenizer is not None:
            return self._tokenizer
        reason = tokenizers.absence(self.name, self._folder)
        raise ModelError(f"{reason} `logits` and `generate_ids` work without one.")

    @property
    def program(self) -> Program:
        """Its kernels, buffers and stages: with "auto", those of the layered schedule, whose
        matrices are on the device, and not in here."""
        return self._engines.main.runner.program

    @property
    def device_bytes(self) -> int:
        """The memory that it holds on the device now. The cache grows as it is needed."""
        return 4 * self._engines.words

    def schedule_for(self, prompt_tokens: int = 1, sequences: int = 1) -> str:
        """The schedule that would generate from so many prompts of that length."""
        return self._engines.choose(
            whole_number("prompt_tokens", prompt_tokens, 1), whole_number("sequences", sequences, 1)
        )

    def logits(self, token_ids: Iterable[int]) -> NDArray[np.float32]:
        """For each token, the scores of what may follow it: an array of (tokens, vocabulary)."""
        tokens = self._ids("token_ids", token_ids, self.context + 1)
        if len(tokens) > self.context:
            count = _count(token_ids, tokens)
            raise ContextError(f"There are {count} tokens, and the context holds {self.context:,}.")
        if not tokens:
            return np.empty((0, self.config.vocabulary), np.float32)
        return self._engines.main.logits(tokens)

    def generate(
        self,
        prompt: str | Iterable[int],
        *,
        max_tokens: int | None = 256,
        stop: str | Iterable[str] | None = None,
        skip_special_tokens: bool | None = None,
        **options: Unpack[Options],
    ) -> Reply:
        """Continues a text, or some token ids. With `max_tokens=None`, the context is the limit.

        The options are `temperature`, `top_k`, `top_p`, `repetition_penalty`, `presence_penalty`,
        `frequency_penalty`, `seed`, and `stop_ids` in place of the model's own.
        """
        engine, (job,) = self._plan([prompt], max_tokens, options)
        stream = self.tokenizer.stream(job.tokens, stop_strings(stop), skip_special_tokens)
        return Reply(engine, job, stream)

    def chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        max_tokens: int | None = None,
        stop: str | Iterable[str] | None = None,
        skip_special_tokens: bool | None = None,
        template_variables: Mapping[str, Any] | None = None,
        continue_final_message: bool = False,
        **options: Unpack[Options],
    ) -> Reply:
        """Answers `[{"role": "user", "content": "Hi"}]` and the like, with `generate`'s options.

        Pass the whole conversation each time: what the cache has of it is not computed again.
        With `continue_final_message`, the reply goes on from the end of the last message's text.
        """
        prompt = self.tokenizer.encode_chat(
            messages,
            template_variables or {},
            continue_final_message=continue_final_message,
            context=self.context,
        )
        engine, (job,) = self._plan([prompt], max_tokens, options)
        before = prompt if continue_final_message and messages[-1]["content"] else ()
        stream = self.tokenizer.stream(before, stop_strings(stop), skip_special_tokens)
        return Reply(engine, job, stream)

    def generate_ids(
        self,
        prompt: str | Iterable[int],
        *,
        max_tokens: int | None = 256,
        **options: Unpack[Options],
    ) -> Iterator[int]:
        """As `generate`, but it gives token ids, a stop token included, and needs no tokenizer."""
        engine, (job,) = self._plan([prompt], max_tokens, options)
        return engine.tokens(job)

    def generate_batch(
        self,
        prompts: Iterable[str | Iterable[int]],
        *,
        max_tokens: int | None = 256,
        stop: str | Iterable[str] | None = None,
        skip_special_tokens: bool | None = None,
        **options: Unpack[Options],
    ) -> list[Reply]:
        """A finished reply for each prompt. A small model makes them side by side.

        The prompt at index `i` is sampled with `seed + i`.
        """
        engine, jobs = self._plan(prompts_in(prompts), max_tokens, options)
        stream, stops = self.tokenizer.stream, stop_strings(stop)
        replies = [
            Reply(engine, job, stream(job.tokens, stops, skip_special_tokens)) for job in jobs
        ]
        if engine.side_by_side:  # Otherwise each may as well end at its stop string.
            engine.finish(jobs)
        for reply in replies:
            for _ in reply:
                pass
        return replies

    def generate_ids_batch(
        self,
        prompts: Iterable[str | Iterable[int]],
        *,
        max_tokens: int | None = 256,
        **options: Unpack[Options],
    ) -> list[list[int]]:
        """As `generate_batch`, but it gives token ids, and needs no tokenizer."""
        engine, jobs = self._plan(prompts_in(prompts), max_tokens, options)
        engine.finish(jobs)
        return [job.made() for job in jobs]

    def benchmark(
        self,
        runs: int = 10,
        tokens: int = 128,
        *,
        prompt_tokens: int = 1,
        sequences: int = 1,
        warm_up: float = WARM_SECONDS,
    ) -> Benchmark:
        """Times greedy replies of so many `tokens`, each to a new random prompt.

        Runs that do not count come first: one, and then more for `warm_up` seconds.
        """
        trial = Trial(runs, tokens, prompt_tokens, sequences, warm_up)
        if (length := prompt_tokens + tokens) > self.context:
            raise ContextError(
                f"`prompt_tokens` and `tokens` come to {length:,}, and the context holds "
                f"{self.context:,}."
            )
        engine = self._engines.engine_for(prompt_tokens, sequences)
        return trial.on(engine, self.schedule_for(prompt_tokens, sequences), self.config.vocabulary)

    def __repr__(self) -> str:
        return f"<Model {self.name} on {self.device}>"

    def _ids(self, name: str, given: object, most: int | None = None) -> list[int]:
        return token_ids(name, given, self.config.vocabulary, most)

    def _plan(
        self, prompts: Sequence[str | Iterable[int]], max_tokens: int | None, options: Options
    ) -> tuple[Engine, list[Generation]]:
        sampling, stops = sampling_from(options, self._defaults), options.get("stop_ids")
        most = self.context if max_tokens is None else whole_number("max_tokens", max_tokens, 0)
        stop_ids = self.stop_ids if stops is None else frozenset(self._ids("stop_ids", stops))
        jobs = []
        for row, prompt in enumerate(prompts):
            try:
                tokens = self._prompt(prompt)
            except (TypeError, ValueError, ContextError) as error:
                if len(prompts) > 1:
                    raise type(error)(f"At index {row} of `prompts`: {error}") from None
                raise
            limit = min(len(tokens) + most, self.context)
            jobs.append(Generation(tokens, len(tokens), limit, sampling, stop_ids, row))
        longest = max((job.prompt_length for job in jobs), default=1)
        return self._engines.engine_for(longest, len(jobs)), jobs

    def _prompt(self, prompt: str | Iterable[int]) -> list[int]:
        given = self.tokenizer.encode(prompt, self.context) if isinstance(prompt, str) else prompt
        tokens = self._ids("prompt", given, self.context)
        if not tokens:
            raise ValueError(
                "The prompt is empty. The model needs at least one token to go on from."
            )
        if len(tokens) >= self.context:
            raise too_long(_count(given, tokens), self.context)
        return tokens


def _count(given: object, read: list[int]) -> str:
    """How many tokens were given, of which only enough to overfill the context were `read`."""
    return f"{len(given):,}" if isinstance(given, Sized) else f"at least {len(read):,}"
