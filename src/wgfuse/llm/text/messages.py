"""Checks what callers give as text, and reduces it to the plain data that a template may see."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Message = dict[str, Any]

# Some templates spell a control token as "<|" + role + "|>", so a role has no such punctuation.
ROLE = re.compile(r"\w[\w .-]*")
SURROGATE = re.compile("[\ud800-\udfff]")
EXAMPLE = '{"role": "user", "content": "Hello"}'


def checked_text(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}.")
    if found := SURROGATE.search(text):
        raise ValueError(
            f"{name} is not valid Unicode: it has the lone surrogate U+{ord(found[0]):04X} at "
            f"index {found.start()}. It may have been cut short, or read in the wrong encoding."
        )
    return str.__str__(text)  # Of a subclass, such as an enum, only the text.


def checked_messages(messages: object) -> list[Message]:
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
        raise TypeError(
            f"messages must be a list such as [{EXAMPLE}], not {type(messages).__name__}."
        )
    if not messages:
        raise ValueError(f"messages is empty. Give at least one, such as {EXAMPLE}.")
    return [_message(message, f"messages[{at}]") for at, message in enumerate(messages)]


def checked_variables(variables: object) -> dict[str, Any]:
    if not isinstance(variables, Mapping):
        raise TypeError(f"Template variables must be a dict, not {type(variables).__name__}.")
    if "messages" in variables:
        raise ValueError("Template variables cannot hold 'messages', which is the conversation.")
    return {
        checked_text(key, "A variable's name"): _plain(value, f"variables[{key!r}]")
        for key, value in variables.items()
    }


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of plain data, with each of its strings changed."""
    if isinstance(value, dict):
        return {change(key): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _message(message: object, name: str) -> Message:
    if not isinstance(message, Mapping):
        raise TypeError(f"{name} must be a dict such as {EXAMPLE}, not {type(message).__name__}.")
    for key in ("role", "content"):
        if key not in message:
            raise ValueError(f"{name} has no {key!r}. A message looks like {EXAMPLE}.")
        checked_text(message[key], f"{name}[{key!r}]")
    if not ROLE.fullmatch(message["role"]):
        raise ValueError(
            f"{name} has the role {message['role']!r}. A role is a plain name, such as 'system', "
            "'user' or 'assistant'."
        )
    # Templates ask whether a key is there, and would print a None.
    return {key: value for key, value in _plain(message, name).items() if value is not None}


def _plain(value: object, name: str) -> Any:
    """A template can call the methods of whatever it is given, so it gets only JSON's types."""
    if isinstance(value, str):
        return checked_text(value, name)
    if isinstance(value, Mapping):
        return {
            checked_text(key, f"A key of {name}"): _plain(item, f"{name}[{key!r}]")
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(item, f"{name}[{at}]") for at, item in enumerate(value)]
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    if value is not None:
        raise TypeError(
            f"{name} is of type {type(value).__name__}. A chat template takes only strings, "
            "numbers, booleans, None, and lists and dicts of those."
        )
    return None
