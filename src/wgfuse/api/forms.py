"""The JSON of an answer, whole or in chunks, as OpenAI lays it out."""

import secrets
import time
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from wgfuse.api.line import Began, Called, Change, Ended, Wrote
from wgfuse.api.orders import Order, ReplyChoice
from wgfuse.api.tool_calls import ToolCall

Json = dict[str, Any]


def _usage(order: Order) -> Json:
    """A prompt counts once, however many replies it has."""
    replies = [choice.reply for choice in order.choices]
    firsts = replies[:: order.n]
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


class Form(ABC):
    """One answer. All its chunks have the same id and time."""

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
    def _change(self, event: Change) -> Json | None: ...

    def whole(self, order: Order) -> Json:
        choices = [
            _choice(index, self._content(each), each.finish_reason)
            for index, each in enumerate(order.choices)
        ]
        usage = _usage(order)
        return {**self._head, "object": self.whole_object, "choices": choices, "usage": usage}

    def chunk(self, order: Order, event: Change) -> Json | None:
        if (change := self._change(event)) is None:
            return None
        choice = _choice(event.index, change, event.reason if isinstance(event, Ended) else None)
        usage = {"usage": None} if order.stream_usage else {}
        return {**self._head, "object": self.chunk_object, "choices": [choice], **usage}

    def usage_chunk(self, order: Order) -> Json:
        return {**self._head, "object": self.chunk_object, "choices": [], "usage": _usage(order)}


class ChatForm(Form):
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

    def _change(self, event: Change) -> Json:
        if isinstance(event, Began):
            return {"delta": {"role": "assistant", "content": ""}}
        if isinstance(event, Called):
            calls = [{"index": at, **_call(call)} for at, call in enumerate(event.calls)]
            return {"delta": {"tool_calls": calls}}
        return {"delta": {"content": event.text} if isinstance(event, Wrote) else {}}


class CompletionForm(Form):
    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"

    def _content(self, choice: ReplyChoice) -> Json:
        return {"text": choice.text}

    def _change(self, event: Change) -> Json | None:
        if isinstance(event, Began):
            return None
        return {"text": event.text if isinstance(event, Wrote) else ""}
