"""Finds the calls of tools in a reply, in the ways that the families of models write them.

[TOOL_CALLS] [{"name": "f", "arguments": {}}]                Mistral, and Phi after <|tool_call|>
[TOOL_CALLS]f[ARGS]{}                                        later Mistrals
<tool_call>{"name": "f", "arguments": {}}</tool_call>        Qwen and Hermes
<|python_tag|>{"name": "f", "parameters": {}}                Llama, which may leave the tag out
"""

from __future__ import annotations

import json
import re
import secrets
import string
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

_OPENINGS = "[TOOL_CALLS]", "<tool_call>", "<|tool_call|>", "<|python_tag|>"
_BARE = '{"name"', '{"type"'  # These open a call only at the start of a reply.
_OPENING = re.compile(
    "|".join([*map(re.escape, _OPENINGS), *(rf"\A\s*(?={re.escape(it)})" for it in _BARE)])
)
_NAME_FIRST = re.compile(r"\s*(?:([\w.-]+)(?:\[CALL_ID\]\w*)?(?:\[ARGS\])?\s*(?=\{))?")
_CLOSING = re.compile(r"\s*(?:</tool_call>|<\|/tool_call\|>)?\s*")


def _new_id() -> str:
    """Mistral's templates refuse any id but one of nine letters and digits."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str  # A JSON object.
    id: str = field(default_factory=_new_id)


class ToolCallParser:
    """Lets text through until a call may have begun. What proves to be no call stays text."""

    def __init__(self, names: Collection[str]) -> None:
        self.calls: list[ToolCall] = []
        self._names = names
        self._text = ""
        self._shown = 0
        self._opened = False

    def push(self, piece: str) -> str:
        """The text that is now safe to show."""
        self._text = text = self._text + piece
        if self._opened:
            return ""
        if opening := _OPENING.search(text, self._shown):
            self._opened, end = True, opening.start()
        elif not self._shown and any(it.startswith(text.lstrip()) for it in _BARE + _OPENINGS):
            end = 0
        else:
            starts = range(self._shown, len(text) + 1)
            end = next(at for at in starts if any(it.startswith(text[at:]) for it in _OPENINGS))
        shown, self._shown = text[self._shown : end], end
        return shown

    def finish(self) -> str:
        """Fills `calls`, and gives the rest of the text."""
        text, at, rest = self._text, self._shown, []
        for opening in _OPENING.finditer(text, at):
            if opening.start() >= at and (found := self._calls_at(opening.end())):
                rest.append(text[at : opening.start()])
                self.calls += found[0]
                at = found[1]
        return "".join([*rest, text[at:]])

    def _calls_at(self, start: int) -> tuple[list[ToolCall], int] | None:
        """Also gives where they end."""
        lead = _NAME_FIRST.match(self._text, start)
        assert lead
        try:
            value, end = json.JSONDecoder().raw_decode(self._text, lead.end())
            value = {"name": lead[1], "arguments": value} if lead[1] else value
            calls = list(map(self._call, value if isinstance(value, list) and value else [value]))
        except (ValueError, RecursionError):
            return None
        closing = _CLOSING.match(self._text, end)
        assert closing
        return calls, closing.end()

    def _call(self, value: Any) -> ToolCall:
        name = value.get("name") if isinstance(value, dict) else None
        if not isinstance(name, str) or name not in self._names:
            raise ValueError("It names no tool that was offered.")
        arguments = value.get("arguments", value.get("parameters", {}))
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        if not isinstance(arguments, dict):
            raise ValueError("Its arguments are not an object.")
        return ToolCall(name, json.dumps(arguments, ensure_ascii=False, allow_nan=False))
