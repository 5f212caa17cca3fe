"""The JSON of a response, whole or in streamed chunks, as OpenAI lays it out."""

import secrets
import time
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from wgfuse.api.parameters import ParsedRequest, ReplyChoice
from wgfuse.api.request_queue import (
    ChoiceEvent,
    ChoiceFinished,
    ChoiceStarted,
    TextDelta,
    ToolCallsDelta,
)
from wgfuse.api.tool_calls import ToolCall

Json = dict[str, Any]


def _usage(parsed: ParsedRequest) -> Json:
    """A prompt counts once, however many replies it has."""
    replies = [choice.reply for choice in parsed.choices]
    firsts = replies[:: parsed.n]
    prompt = sum(reply.prompt_tokens for reply in firsts)
    completion = sum(len(reply.token_ids) for reply in replies)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": sum(reply.cached_tokens for reply in firsts)},
    }


def _choice(index: int, content: Json, reason: str | None) -> Json:
    return {"index": index, **content, "logprobs": None, "finish_reason": reason}


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


class Serialiser(ABC):
    """Writes one response. All its chunks have the same id and time."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    def __init__(self, model_name: str) -> None:
        self._head = {
            "id": f"{self.id_prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model_name,
        }

    @abstractmethod
    def _content(self, choice: ReplyChoice) -> Json: ...

    @abstractmethod
    def _delta(self, event: ChoiceEvent) -> Json | None: ...

    def whole(self, parsed: ParsedRequest) -> Json:
        choices = [
            _choice(index, self._content(each), each.finish_reason)
            for index, each in enumerate(parsed.choices)
        ]
        usage = _usage(parsed)
        return {**self._head, "object": self.whole_object, "choices": choices, "usage": usage}

    def chunk(self, parsed: ParsedRequest, event: ChoiceEvent) -> Json | None:
        if (delta := self._delta(event)) is None:
            return None
        choice = _choice(
            event.index, delta, event.reason if isinstance(event, ChoiceFinished) else None
        )
        usage = {"usage": None} if parsed.stream_usage else {}
        return {**self._head, "object": self.chunk_object, "choices": [choice], **usage}

    def usage_chunk(self, parsed: ParsedRequest) -> Json:
        return {**self._head, "object": self.chunk_object, "choices": [], "usage": _usage(parsed)}


class ChatSerialiser(Serialiser):
    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def _content(self, choice: ReplyChoice) -> Json:
        message: Json = {"role": "assistant", "content": choice.text, "refusal": None}
        if choice.calls:
            message |= {
                "content": choice.text or None,
                "tool_calls": list(map(_call, choice.calls)),
            }
        return {"message": message}

    def _delta(self, event: ChoiceEvent) -> Json:
        if isinstance(event, ChoiceStarted):
            return {"delta": {"role": "assistant", "content": ""}}
        if isinstance(event, ToolCallsDelta):
            calls = [{"index": at, **_call(call)} for at, call in enumerate(event.calls)]
            return {"delta": {"tool_calls": calls}}
        return {"delta": {"content": event.text} if isinstance(event, TextDelta) else {}}


class CompletionSerialiser(Serialiser):
    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"

    def _content(self, choice: ReplyChoice) -> Json:
        return {"text": choice.text}

    def _delta(self, event: ChoiceEvent) -> Json | None:
        if isinstance(event, ChoiceStarted):
            return None
        return {"text": event.text if isinstance(event, TextDelta) else ""}
