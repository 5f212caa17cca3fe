"""`Model`: a language model on a GPU."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from wgfuse.core import checks
from wgfuse.core.errors import ContextError, ModelError
from wgfuse.core.files import FilePath
from wgfuse.core.program import Program
from wgfuse.llm import random_model
from wgfuse.llm.benchmark import WARM_SECONDS, Benchmark, BenchmarkSettings
from wgfuse.llm.engines.base import Engine, Generation
from wgfuse.llm.formats.opening import open_model
from wgfuse.llm.formats.stored import StoredModel
from wgfuse.llm.loading import Loader
from wgfuse.llm.options import Options, prompts_in, sampling_from, stop_strings, token_ids
from wgfuse.llm.reply import Reply
from wgfuse.llm.text import loading as tokenizers
from wgfuse.llm.text.length import too_long
from wgfuse.llm.text.tokenizer import Tokenizer
from wgfuse.runtime.selection import DeviceChoice


class Model:
    """A language model on a GPU. Make one with `Model.load` or `Model.random`.

    Threads may share a model, and its replies may be read in any order. Its device memory is freed
    when it and its replies are dropped.

    Attributes:
        name: Its name on the Hugging Face Hub, or the last part of its path.
        config: Its architecture and sizes.
        context: The most tokens that a prompt and its reply may have together.
        device: The adapter on which it runs.
        stop_ids: The tokens that end a reply, unless a call gives its own.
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
        """Loads a model from the Hugging Face Hub or from disk.

        Args:
            name_or_path: A name on the Hub, such as `"HuggingFaceTB/SmolLM2-135M-Instruct"`, or the
                path of a model's folder or of a GGUF file.
            quantize: `"int4"` or `"int8"` rounds the weights to so many bits as they load, which
                saves memory and time and costs some accuracy. By default they keep their type.
            cache: How the keys and values of past tokens are stored: `"f16"`, or `"int8"`, which
                takes a little over half the memory.
            context: The most tokens in a prompt and its reply together. The default is the model's
                own limit, or as many as the device can hold if that is fewer.
            schedule: How the work is divided into kernels. `"layered"` suits most models, and
                `"workgroup"` suits tiny ones. `"auto"` takes whichever should be faster at each
                call. `"thread"` and `"unfused"` are slower, and exist for comparison.
            revision: A branch, tag or commit on the Hub.
            device: The WebGPU adapter to use. The default is the best one. It cannot be `"cpu"`.
            progress: Whether to show progress bars. By default they appear only in a terminal.

        Raises:
            ModelError: If the model is missing, damaged or of an unsupported kind.
            DeviceError: If there is no adapter, or the model does not fit on it.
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
        """Makes a Llama with random weights, to try out a shape without a download.

        Its first 256 tokens are the bytes of UTF-8.

        Args:
            d_model: The width of the vector that stands for a token. It must be a multiple of
                `8 * n_heads`.
            n_heads: The number of attention heads.
            n_layers: The number of layers.
            n_kv_heads: The number of heads for keys and values, which must divide `n_heads`. The
                default is `n_heads`.
            d_ff: The width of the feed-forward layers. The default is `4 * d_model`.
            vocab_size: The number of different tokens.
            context: The most tokens in a prompt and its reply together.
            dtype: The type of the weights: `"f32"`, `"f16"` or `"bf16"`.
            seed: The same seed gives the same weights.
            quantize: As for `load`.
            cache: As for `load`.
            schedule: As for `load`.
            device: As for `load`.
            progress: As for `load`.
        """
        config = random_model.make_config(
            d_model, n_heads, n_layers, n_kv_heads, d_ff, vocab_size, context
        )
        loader = Loader(quantize, cache, context, schedule, device, progress)
        return cls(
            random_model.make_model(config, dtype, seed), random_model.byte_tokenizer(), loader
        )

    @property
    def tokenizer(self) -> Tokenizer:
        """Converts text to token ids and back.

        It has `encode(text)`, `encode_chat(messages)` and `decode(ids)`.

        Raises:
            ModelError: If the model's files include no tokenizer.
        """
        if self._tokenizer is not None:
            return self._tokenizer
        reason = tokenizers.absence(self.name, self._folder)
        raise ModelError(f"{reason} `logits` and `generate_ids` work without one.")

    @property
    def program(self) -> Program:
        """The model's kernels, buffers and stages, for inspection.

        With `schedule="auto"`, they are those of the layered schedule. Its matrices are on the
        device only, so this is not enough to run the model elsewhere.
        """
        return self._engines.main.runner.program

    @property
    def device_bytes(self) -> int:
        """The device memory that the model holds now. It rises as the cache grows."""
        return 4 * self._engines.words

    def schedule_for(self, prompt_tokens: int = 1, sequences: int = 1) -> str:
        """Names the schedule that a call would use, which with `"auto"` depends on the call.

        Args:
            prompt_tokens: The length of the longest prompt.
            sequences: The number of prompts.
        """
        return self._engines.choose(
            checks.integer("prompt_tokens", prompt_tokens, 1),
            checks.integer("sequences", sequences, 1),
        )

    def logits(self, token_ids: Iterable[int]) -> NDArray[np.float32]:
        """Scores every token that could follow each of `token_ids`.

        Args:
            token_ids: A list, array or tensor of integers.

        Returns:
            A float32 array of shape `(len(token_ids), config.vocabulary)`. The softmax of row `i`
                is the model's distribution for the token after `token_ids[i]`.

        Raises:
            ContextError: If there are more tokens than `context`.
        """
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
        """Continues a text.

        Args:
            prompt: A text, or its token ids.
            max_tokens: The longest reply. With `None`, only the context limits it.
            stop: A string, or several, at which the text ends. It is left out of the reply.
            skip_special_tokens: `True` hides all special tokens in the text, and `False` shows all.
                By default, only those that pad, start or end a text or a turn are hidden.
            **options: The keywords below, which control sampling. Any that is left out or `None`
                takes the value in the model's files, or else has no effect.

        Other Parameters:
            temperature (float): Higher values make the choice more random. With 0, the likeliest
                token is always taken.
            top_k (int): Draws only from so many of the likeliest tokens. With 0, all are allowed.
            top_p (float): Draws only from the fewest tokens whose probabilities add up to this.
            repetition_penalty (float): Above 1, it makes tokens less likely if they are in the
                prompt or the reply, as in transformers.
            presence_penalty (float): It is subtracted from the logit of each token in the reply.
            frequency_penalty (float): The same, but once for each time that the token occurs.
            seed (int): The same seed repeats a reply. By default each call draws a new one.
            stop_ids (Iterable[int]): The tokens that end the reply, in place of the model's own.

        Returns:
            An iterator of pieces of text. The model runs only while it is iterated.

        Raises:
            ContextError: If the prompt leaves no room for a reply.
        """
        engine, (generation,) = self._plan([prompt], max_tokens, options)
        stream = self.tokenizer.stream(generation.tokens, stop_strings(stop), skip_special_tokens)
        return Reply(engine, generation, stream)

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
        """Answers a conversation.

        Pass the whole conversation each time. The part that is still in the cache is not computed
        again.

        Args:
            messages: The turns so far, such as `[{"role": "user", "content": "Hi"}]`.
            max_tokens: The longest reply. By default, only the context limits it.
            stop: As for `generate`.
            skip_special_tokens: As for `generate`.
            template_variables: Variables for the model's chat template, such as `tools` or
                `enable_thinking`.
            continue_final_message: Whether to go on from the end of the last message, instead of
                starting a new turn.
            **options: The keywords of `generate` that control sampling.

        Returns:
            An iterator of pieces of text. The model runs only while it is iterated.

        Raises:
            ContextError: If the conversation leaves no room for a reply.
            ModelError: If the model has no chat template.
        """
        prompt = self.tokenizer.encode_chat(
            messages,
            template_variables or {},
            continue_final_message=continue_final_message,
            context=self.context,
        )
        engine, (generation,) = self._plan([prompt], max_tokens, options)
        before = prompt if continue_final_message and messages[-1]["content"] else ()
        stream = self.tokenizer.stream(before, stop_strings(stop), skip_special_tokens)
        return Reply(engine, generation, stream)

    def generate_ids(
        self,
        prompt: str | Iterable[int],
        *,
        max_tokens: int | None = 256,
        **options: Unpack[Options],
    ) -> Iterator[int]:
        """Continues a prompt as `generate` does, but gives token ids.

        Args:
            prompt: A text, or token ids. With ids, the model needs no tokenizer.
            max_tokens: The longest reply. With `None`, only the context limits it.
            **options: The keywords of `generate` that control sampling.

        Returns:
            An iterator of the new tokens. If a stop token ends the reply, it is the last of them.
        """
        engine, (generation,) = self._plan([prompt], max_tokens, options)
        return engine.tokens(generation)

    def generate_batch(
        self,
        prompts: Iterable[str | Iterable[int]],
        *,
        max_tokens: int | None = 256,
        stop: str | Iterable[str] | None = None,
        skip_special_tokens: bool | None = None,
        **options: Unpack[Options],
    ) -> list[Reply]:
        """Continues several prompts. A small model runs them in parallel.

        Args:
            prompts: Texts, lists of token ids, or an array with a row of ids for each prompt.
            max_tokens: The longest reply. With `None`, only the context limits it.
            stop: As for `generate`.
            skip_special_tokens: As for `generate`.
            **options: The keywords of `generate` that control sampling. The prompt at index `i` is
                sampled with `seed + i`.

        Returns:
            A finished reply for each prompt, whose `text` has all of it.
        """
        engine, generations = self._plan(prompts_in(prompts), max_tokens, options)
        stream, stops = self.tokenizer.stream, stop_strings(stop)
        replies = [
            Reply(engine, generation, stream(generation.tokens, stops, skip_special_tokens))
            for generation in generations
        ]
        if engine.batched:  # Otherwise each may as well end at its stop string.
            engine.finish(generations)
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
        """Continues several prompts as `generate_batch` does, but gives token ids.

        Args:
            prompts: Texts, lists of token ids, or an array with a row of ids for each prompt.
            max_tokens: The longest reply. With `None`, only the context limits it.
            **options: As for `generate_batch`.

        Returns:
            The new tokens of each prompt, including any stop token that ended them.
        """
        engine, generations = self._plan(prompts_in(prompts), max_tokens, options)
        engine.finish(generations)
        return [generation.generated() for generation in generations]

    def benchmark(
        self,
        runs: int = 10,
        tokens: int = 128,
        *,
        prompt_tokens: int = 1,
        sequences: int = 1,
        warm_up: float = WARM_SECONDS,
    ) -> Benchmark:
        """Times replies to random prompts, always taking the likeliest token.

        Args:
            runs: How many times to measure.
            tokens: The length of each reply, which must be at least 2.
            prompt_tokens: The length of each prompt.
            sequences: The number of prompts in each run.
            warm_up: Seconds of untimed runs that come first, as an idle GPU lowers its clock rate.
                There is always at least one such run.

        Raises:
            ContextError: If a prompt and its reply do not fit the context.
        """
        settings = BenchmarkSettings(runs, tokens, prompt_tokens, sequences, warm_up)
        if (length := prompt_tokens + tokens) > self.context:
            raise ContextError(
                f"`prompt_tokens` and `tokens` come to {length:,}, and the context holds "
                f"{self.context:,}."
            )
        engine = self._engines.engine_for(prompt_tokens, sequences)
        return settings.run(
            engine, self.schedule_for(prompt_tokens, sequences), self.config.vocabulary
        )

    def __repr__(self) -> str:
        return f"<Model {self.name} on {self.device}>"

    def _ids(self, name: str, given: object, most: int | None = None) -> list[int]:
        return token_ids(name, given, self.config.vocabulary, most)

    def _plan(
        self, prompts: Sequence[str | Iterable[int]], max_tokens: int | None, options: Options
    ) -> tuple[Engine, list[Generation]]:
        sampling, stops = sampling_from(options, self._defaults), options.get("stop_ids")
        most = self.context if max_tokens is None else checks.integer("max_tokens", max_tokens, 0)
        stop_ids = self.stop_ids if stops is None else frozenset(self._ids("stop_ids", stops))
        generations = []
        for row, prompt in enumerate(prompts):
            try:
                tokens = self._prompt(prompt)
            except (TypeError, ValueError, ContextError) as error:
                if len(prompts) > 1:
                    raise type(error)(f"At index {row} of `prompts`: {error}") from None
                raise
            limit = min(len(tokens) + most, self.context)
            generations.append(Generation(tokens, len(tokens), limit, sampling, stop_ids, row))
        longest = max((generation.prompt_length for generation in generations), default=1)
        return self._engines.engine_for(longest, len(generations)), generations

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
