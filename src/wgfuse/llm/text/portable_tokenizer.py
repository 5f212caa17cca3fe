"""Refuses a tokenizer.json that web/static/chat/tokenizer.js would read differently."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from wgfuse.core.errors import ModelError

_KNOWN = {
    "normalizer": {"NFC", "NFD", "NFKC", "NFKD", "Prepend", "Replace"},
    "pre_tokenizer": {"ByteLevel", "Digits", "Metaspace", "Split"},
    "decoder": {"ByteFallback", "ByteLevel", "Fuse", "Metaspace", "Replace", "Strip"},
}

# The part of Oniguruma's syntax that means the same in JavaScript, once it has been respelled.
_PROPERTY = r"\\[pP]\{(?:[LMNPSZC][a-z]?)\}"
_ESCAPE = rf"{_PROPERTY}|\\[sSdrnt]|\\[^A-Za-z0-9]"
_REPEAT = r"(?:[*+?]|\{\d+,\d*\})\??|\{\d+\}"
_PATTERN = re.compile(
    rf"""(?:
        \(\?i:[a-z'|]+\)(?:{_REPEAT})? | \((?:\?[:=!])? | \| |
        (?: \) | {_ESCAPE} | \[\^?(?:{_ESCAPE}|(?!&&)[^\\\[\]])+\] | [^\\\[\]{{}}()|*+?.^$] )
        (?:{_REPEAT})?
    )*+""",
    re.VERBOSE,
)


def check(tokenizer: Mapping[str, Any]) -> None:
    for what in _obstacles(tokenizer):
        raise ModelError(
            f"This model's tokenizer has {what}, which the page's own tokenizer does not read. "
            "It can still chat from Python, or at a terminal."
        )


def _obstacles(tokenizer: Mapping[str, Any]) -> Iterator[str]:
    model = tokenizer["model"]
    if model["type"] != "BPE":
        yield f"the model {model['type']}"
    for option in "dropout", "continuing_subword_prefix", "end_of_word_suffix":
        if model.get(option):
            yield f"the option {option}"
    if not tokenizer["decoder"]:
        yield "no decoder"
    for stage, known in _KNOWN.items():
        for step in _steps(tokenizer[stage]):
            kind, pattern = step["type"], step.get("pattern", {})
            if kind not in known or (kind == "Strip" and step["stop"]):
                yield f"the {stage} {kind}"
            if kind == "Replace" and not (pattern.get("String") and step["content"]):
                yield f"a {stage} that replaces {pattern}"
            if not _PATTERN.fullmatch(pattern.get("Regex", "")):
                yield f"the pattern {pattern['Regex']!r}"


def _steps(step: Mapping[str, Any] | None) -> Iterator[Mapping[str, Any]]:
    if step and step["type"] == "Sequence":
        inner = next(value for value in step.values() if isinstance(value, list))
        yield from (each for item in inner for each in _steps(item))
    elif step:
        yield step
