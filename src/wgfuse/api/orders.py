"""What a request asks of the model: OpenAI's parameters, checked and turned into replies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wgfuse.api.fields import Fields

if TYPE_CHECKING:
    from wgfuse.llm import Model, Reply

MOST_MESSAGES = 10_000
MOST_PROMPTS = 256
MOST_CHOICES = 16
MOST_STOPS = 64
LONGEST_STOP = 1024
_MOST_TOKENS = 2**63 - 1  # Clients send their language's largest integer to mean "no limit".
_SEED_STRIDE = 0x9E3779B97F4A7C15  # With a stride of 1, neighbouring seeds would share choices.

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_NO_TOOLS = "this server cannot call tools"
_NO_FORMAT = "this server cannot hold a reply to a format"
_NO_SCORES = "this server gives no log probabilities"
_ONLY_TEXT = "this server reads and writes only text"
_UNSUPPORTED: dict[str, tuple[str, Sequence[object]]] = {
    "tools": (_NO_TOOLS, []),
    "functions": (_NO_TOOLS, []),
    "tool_choice": (_NO_TOOLS, ["auto"]),
    "function_call": (_NO_TOOLS, ["auto"]),
    "web_search_options": (_NO_TOOLS, []),
    "response_format": (_NO_FORMAT, [{"type": "text"}]),
    "logprobs": (_NO_SCORES, []),  # Not 0, which asks for those of the chosen tokens.
    "top_logprobs": (_NO_SCORES, [0]),
    "best_of": ("this server does not rank replies", [1]),
    "logit_bias": ("this server cannot bias tokens", []),
    "suffix": ("this server cannot fill in a gap", []),
    "moderation": ("this server does not moderate", []),
    "modalities": (_ONLY_TEXT, [["text"]]),
    "audio": (_ONLY_TEXT, []),
    # Other local servers take these, and whoever sends one relies on it.
    "grammar": (_NO_FORMAT, []),
    "json_schema": (_NO_FORMAT, []),
    "guided_json": (_NO_FORMAT, []),
    "structured_outputs": (_NO_FORMAT, []),
    "min_p": ("this server samples by top_k and top_p", [0]),
}
_UNSUPPORTED_IN_MESSAGE: dict[str, tuple[str, Sequence[object]]] = {
    "tool_calls": (_NO_TOOLS, []),
    "function_call": (_NO_TOOLS, []),
    "audio": (_ONLY_TEXT, []),
}


@dataclass(frozen=True)
class Choice:
    """A reply that has not begun, and the text to put before it."""

    reply: Reply
    echo: str = ""


@dataclass(frozen=True)
class Order:
    """`choices` has `n` for the first prompt, then `n` for the next."""

    choices: list[Choice]
    n: int
    stream: bool
    stream_usage: bool


def chat_order(model: Model, body: Fields) -> Order:
    body.refuse(_UNSUPPORTED)
    body.refuse({"echo": ("only /v1/completions echoes a prompt", [])})
    given = body.get("messages")
    if not isinstance(given, list) or not 1 <= len(given) <= MOST_MESSAGES:
        raise body.wrong("messages", f"a list of 1 to {MOST_MESSAGES} messages")
    messages = [_message(message) for message in body.children("messages")]
    older = body.integer("max_tokens", 1, _MOST_TOKENS)
    limit = body.integer("max_completion_tokens", 1, _MOST_TOKENS) or older
    variables = body.child("chat_template_kwargs").values or None
    settings, delivery = _settings(body), _delivery(body)
    choices = [
        Choice(model.chat(messages, max_tokens=limit, template_variables=variables, **each))
        for each in settings
    ]
    return Order(choices, len(settings), *delivery)


def completion_order(model: Model, body: Fields) -> Order:
    body.refuse(_UNSUPPORTED)
    prompts, echo = _prompts(body), body.flag("echo")
    older = body.integer("max_tokens", 0, _MOST_TOKENS)
    limit = body.integer("max_completion_tokens", 0, _MOST_TOKENS)
    limit = next(given for given in (limit, older, 16) if given is not None)
    settings, delivery = _settings(body), _delivery(body)
    choices = []
    for prompt in prompts:
        replies = [model.generate(prompt, max_tokens=limit, **each) for each in settings]
        lead = _spelled(model, prompt) if echo else ""
        choices += [Choice(reply, lead) for reply in replies]
    return Order(choices, len(settings), *delivery)


def _message(message: Fields) -> dict[str, str]:
    role, content = message.get("role"), message.get("content")
    if role in ("tool", "function"):
        raise message.unsupported("role", f"it is {role}, and {_NO_TOOLS}")
    if not isinstance(role, str) or role not in _ROLES:
        raise message.wrong("role", "system, developer, user or assistant")
    message.refuse(_UNSUPPORTED_IN_MESSAGE)
    if isinstance(content, list):
        content = "\n".join(map(_text, message.children("content")))
    elif content is None and role == "assistant":
        content = ""
    elif not isinstance(content, str):
        raise message.wrong("content", "a string or a list of text parts")
    return {"role": _ROLES[role], "content": content}


def _text(part: Fields) -> str:
    if part.get("type") != "text":
        raise part.wrong("type", '"text", as this server reads no images, audio or files')
    if not isinstance(text := part.get("text"), str):
        raise part.wrong("text", "a string")
    return text


def _is_prompt(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(type(token) is int and 0 <= token < 2**31 for token in value)
    return isinstance(value, str)


def _prompts(body: Fields) -> list[str | list[int]]:
    given = body.get("prompt")
    if _is_prompt(given):
        return [given]
    if isinstance(given, list) and 1 <= len(given) <= MOST_PROMPTS and all(map(_is_prompt, given)):
        return given
    wanted = f"a string, a list of token ids, or a list of 1 to {MOST_PROMPTS} of those"
    raise body.wrong("prompt", wanted)


def _spelled(model: Model, prompt: str | list[int]) -> str:
    return prompt if isinstance(prompt, str) else model.tokenizer.decode(prompt)


def _stops(body: Fields) -> list[str]:
    given = body.get("stop")
    stops = [] if given is None else given if isinstance(given, list) else [given]
    if len(stops) > MOST_STOPS or not all(
        isinstance(stop, str) and len(stop) <= LONGEST_STOP for stop in stops
    ):
        wanted = f"a string of up to {LONGEST_STOP} characters, or a list of up to {MOST_STOPS}"
        raise body.wrong("stop", wanted)
    return [stop for stop in stops if stop]  # An empty box in a client's settings.


def _settings(body: Fields) -> list[dict[str, Any]]:
    """How to sample each of a prompt's `n` replies."""
    top_k = body.integer("top_k", -1, _MOST_TOKENS)
    shared = {
        "temperature": body.number("temperature", 0, 2),
        "top_k": 0 if top_k == -1 else top_k,
        "top_p": body.number("top_p", 0, 1),
        "repetition_penalty": body.number("repetition_penalty", 0.01, 100),
        "presence_penalty": body.number("presence_penalty", -2, 2) or 0.0,
        "frequency_penalty": body.number("frequency_penalty", -2, 2) or 0.0,
        "stop": _stops(body),
    }
    seed = body.integer("seed", -(2**63), 2**64 - 1)
    return [
        {**shared, "seed": None if seed is None else seed + number * _SEED_STRIDE}
        for number in range(body.integer("n", 1, MOST_CHOICES) or 1)
    ]


def _delivery(body: Fields) -> tuple[bool, bool]:
    if not isinstance(body.get("model"), str | None):
        raise body.wrong("model", "a string")
    return body.flag("stream"), body.child("stream_options").flag("include_usage")
