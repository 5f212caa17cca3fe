"""What a request asks of the model: OpenAI's parameters, checked and turned into replies."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wgfuse.api.conversation import parse_conversation
from wgfuse.api.fields import RequestFields
from wgfuse.api.tool_calls import ToolCall, ToolCallParser
from wgfuse.api.unsupported import check_unread

if TYPE_CHECKING:
    from wgfuse.llm import Model, Reply

MAX_PROMPTS = 256
MAX_CHOICES = 16
MAX_STOPS = 64
MAX_STOP_LENGTH = 1024
_MAX_TOKENS = 2**63 - 1  # Clients send their language's largest integer to mean "no limit".
_SEED_STRIDE = 0x9E3779B97F4A7C15  # With a stride of 1, neighbouring seeds would share choices.

_LIMITS = "max_completion_tokens max_tokens n_predict num_predict max_new_tokens max_output_tokens"
_NO_LIMIT = -1, -2  # The second is Ollama's, for "until the context is full".


@dataclass
class ReplyChoice:
    """One of a response's choices: the echoed prompt, then a reply, with its tool calls apart."""

    reply: Reply
    echo: str = ""
    tools: Sequence[str] = ()
    one_call: bool = False  # Any further calls are left for a later turn.
    text: str = ""
    calls: Sequence[ToolCall] = ()

    def __iter__(self) -> Iterator[str]:
        for piece in filter(None, itertools.chain([self.echo], self._pieces())):
            self.text += piece
            yield piece

    def _pieces(self) -> Iterator[str]:
        if not self.tools:
            yield from self.reply
            return
        parser = ToolCallParser(self.tools)
        yield from map(parser.push, self.reply)
        yield parser.finish()
        self.calls = parser.calls[:1] if self.one_call else parser.calls

    @property
    def finish_reason(self) -> str | None:
        reason = self.reply.finish_reason
        return "tool_calls" if self.calls and reason == "stop" else reason


@dataclass(frozen=True)
class ParsedRequest:
    """A request that has passed every check.

    `choices` has `n` for the first prompt, then `n` for the next. None has started to generate.
    """

    choices: list[ReplyChoice]
    n: int
    stream: bool
    stream_usage: bool


def parse_chat(model: Model, body: RequestFields) -> ParsedRequest:
    conversation = parse_conversation(body, model)
    body.refuse({"add_special_tokens": ("a chat's template writes its special tokens", [])})
    one_call = body.get("parallel_tool_calls") is False
    options: dict[str, Any] = {"template_variables": conversation.variables or None}
    options["max_tokens"] = _max_tokens(body, least=1, default=None)
    if conversation.continues:
        options["continue_final_message"] = True
    settings, streaming = _settings(body, model), _streaming(body)
    check_unread(body)
    replies = [model.chat(conversation.messages, **options, **each) for each in settings]
    choices = [ReplyChoice(reply, "", conversation.tools, one_call) for reply in replies]
    return ParsedRequest(choices, len(settings), *streaming)


def parse_completion(model: Model, body: RequestFields) -> ParsedRequest:
    prompts, echo, limit = _prompts(body), body.flag("echo"), _max_tokens(body, least=0, default=16)
    body.refuse({"add_special_tokens": ("a text gets the BOS that its model needs", [True])})
    settings, streaming = _settings(body, model), _streaming(body)
    check_unread(body)
    # Each prompt is tried once before any is tried again, so a bad one is soon found.
    rounds = [[model.generate(it, max_tokens=limit, **each) for it in prompts] for each in settings]
    choices = []
    for prompt, *replies in zip(prompts, *rounds, strict=True):
        prefix = _as_text(model, prompt) if echo else ""
        choices += [ReplyChoice(reply, prefix) for reply in replies]
    return ParsedRequest(choices, len(settings), *streaming)


def _max_tokens(body: RequestFields, least: int, default: int | None) -> int | None:
    name = body.first(*_LIMITS.split())
    if body.get(name) in _NO_LIMIT:
        return None
    return default if (given := body.integer(name, least, _MAX_TOKENS)) is None else given


def _is_prompt(value: object) -> bool:
    return isinstance(value, str) or _are_ids(value)


def _are_ids(value: object, below: int = 2**31) -> bool:
    if not isinstance(value, list) or set(map(type, value)) != {int}:
        return False
    return bool(min(value) >= 0 and max(value) < below)


def _prompts(body: RequestFields) -> list[str | list[int]]:
    given = body.get("prompt")
    if _is_prompt(given):
        return [given]
    if isinstance(given, list) and 1 <= len(given) <= MAX_PROMPTS and all(map(_is_prompt, given)):
        return given
    wanted = f"a string, a list of token ids, or a list of 1 to {MAX_PROMPTS} of those"
    raise body.wrong("prompt", wanted)


def _as_text(model: Model, prompt: str | list[int]) -> str:
    return prompt if isinstance(prompt, str) else model.tokenizer.decode(prompt)


def _stops(body: RequestFields) -> list[str]:
    given = body.get("stop")
    stops = [] if given is None else given if isinstance(given, list) else [given]
    if len(stops) > MAX_STOPS or not all(
        isinstance(stop, str) and len(stop) <= MAX_STOP_LENGTH for stop in stops
    ):
        wanted = f"a string of up to {MAX_STOP_LENGTH} characters, or a list of up to {MAX_STOPS}"
        raise body.wrong("stop", wanted)
    return [stop for stop in stops if stop]  # Clients send "" for a setting left blank.


def _stop_ids(body: RequestFields, model: Model) -> dict[str, Any]:
    more, endless = body.get("stop_token_ids") or [], body.flag("ignore_eos")
    if more and not _are_ids(more, model.config.vocabulary):
        wanted = f"a list of token ids from 0 to {model.config.vocabulary - 1}"
        raise body.wrong("stop_token_ids", wanted)
    return {"stop_ids": {*more, *(() if endless else model.stop_ids)}} if more or endless else {}


def _settings(body: RequestFields, model: Model) -> list[dict[str, Any]]:
    """How to sample each of a prompt's `n` replies."""
    top_k = body.integer("top_k", -1, _MAX_TOKENS)
    penalty = body.first("repetition_penalty", "repeat_penalty")
    shared = {
        "temperature": body.number("temperature", 0, 2),
        "top_k": 0 if top_k == -1 else top_k,
        "top_p": body.number("top_p", 0, 1),
        "repetition_penalty": body.number(penalty, 0.01, 100),
        "presence_penalty": body.number("presence_penalty", -2, 2) or 0.0,
        "frequency_penalty": body.number("frequency_penalty", -2, 2) or 0.0,
        "stop": _stops(body),
        **_stop_ids(body, model),
    }
    if body.get("skip_special_tokens") is not None:
        shared["skip_special_tokens"] = body.flag("skip_special_tokens")
    if (shared["repetition_penalty"] or 1) == 1:
        body.get("repeat_last_n")  # With no penalty, its window does not matter.
    seed = body.integer("seed", -(2**63), 2**64 - 1)
    seed = None if seed == -1 else seed  # To llama.cpp and vLLM, that is a random one.
    return [
        {**shared, "seed": None if seed is None else seed + number * _SEED_STRIDE}
        for number in range(body.integer("n", 1, MAX_CHOICES) or 1)
    ]


def _streaming(body: RequestFields) -> tuple[bool, bool]:
    if not isinstance(body.get("model"), str | None):
        raise body.wrong("model", "a string")
    return body.flag("stream"), body.child("stream_options").flag("include_usage")
