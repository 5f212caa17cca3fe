"""Keeps what a message says as text, even where it spells a control token.

Before the template runs, the first character of each such spelling is swapped for one that the
conversation does not use. Any spelling in the result is then the template's own. Those are
renamed to secret aliases, the characters are swapped back, and the prompt is encoded whole by a
twin of the tokenizer that knows control tokens by their aliases alone.
"""

from __future__ import annotations

import functools
import itertools
import json
import re
import secrets
from collections.abc import Callable
from typing import Any

import tokenizers

from wgfuse.llm.text.length import refuse_if_too_long
from wgfuse.llm.text.messages import map_texts

PRIVATE_USE = range(0xF0000, 0x110000)
NOTHING = "(?!)"


class Quoting:
    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._backend = backend
        added = backend.get_added_tokens_decoder().values()
        spellings = sorted(token.content for token in added if token.special)
        longest_first = sorted(spellings, key=len, reverse=True)
        self._spelling = re.compile("|".join(map(re.escape, longest_first)) or NOTHING)
        # A match takes only the first character, so that spellings which overlap are all found.
        starts = [
            f"{re.escape(first)}(?={'|'.join(re.escape(it[1:]) for it in group)})"
            for first, group in itertools.groupby(spellings, key=lambda it: it[0])
        ]
        self._start = re.compile("|".join(starts) or NOTHING)
        self._firsts = sorted({it[0] for it in spellings})
        self._beginnings = {it[:end] for it in spellings for end in range(1, len(it))}
        self._longest = max(map(len, spellings), default=0)

    def encode(
        self, quoted: Any, render: Callable[[Any], str], others: object, context: int | None
    ) -> list[int]:
        """`quoted` is plain data, such as messages. `others` is all else that may reach the prompt:
        the template and its variables."""
        whole = json.dumps([quoted, others], ensure_ascii=False, default=repr)
        used = set() if whole.isascii() else set(whole)
        spare = (character for character in map(chr, PRIVATE_USE) if character not in used)
        masks = dict(zip(self._firsts, spare, strict=False))
        if len(masks) < len(self._firsts):
            raise ValueError("The messages hold every private-use character. Leave some out.")

        masked = render(map_texts(quoted, lambda text: self._masked(text, masks)))
        prompt = _unmasked(masked, masks)
        refuse_if_too_long(self._backend, prompt, context)
        if self._spelling.findall(prompt) == self._spelling.findall(masked):
            return list(self._backend.encode_batch([prompt], add_special_tokens=False)[0].ids)
        twin = self._twin
        return twin.encode(
            _unmasked(self._spelling.sub(lambda it: twin.alias(it[0]), masked), masks)
        )

    def _masked(self, text: str, masks: dict[str, str]) -> str:
        text = self._start.sub(lambda found: masks[found[0]], text)
        # What the template puts next, perhaps another message, could finish a spelling.
        end = len(text.rstrip())
        for at in range(max(0, end - self._longest), end):
            if text[at:end] in self._beginnings:
                text = text[:at] + masks[text[at]] + text[at + 1 :]
        return text

    @functools.cached_property
    def _twin(self) -> _Twin:
        return _Twin(self._backend)


def _unmasked(text: str, masks: dict[str, str]) -> str:
    for first, mask in masks.items():
        text = text.replace(mask, first)
    return text


class _Twin:
    """It shares the vocabulary and the merges with the original, so it costs little."""

    def __init__(self, original: tokenizers.Tokenizer) -> None:
        self._original = original
        self._secret = secrets.token_hex(16)
        self._backend = tokenizers.Tokenizer(original.model)
        for stage in ("normalizer", "pre_tokenizer"):
            if (step := getattr(original, stage)) is not None:
                setattr(self._backend, stage, step)
        added = original.get_added_tokens_decoder()
        renamed = {
            id: tokenizers.AddedToken(
                self.alias(it.content), lstrip=it.lstrip, rstrip=it.rstrip, normalized=False
            )
            if it.special
            else it
            for id, it in added.items()
        }
        self._backend.add_tokens(list(renamed.values()))
        self._ids = {self._backend.token_to_id(it.content): id for id, it in renamed.items()}
        unknown = getattr(original.model, "unk_token", None)
        self._forged = {
            id: it.content
            for id, it in added.items()
            if it.special and it.content != unknown and original.model.id_to_token(id) == it.content
        }

    def alias(self, spelling: str) -> str:
        return f"\0{self._secret}{self._original.token_to_id(spelling)}\0"

    def encode(self, text: str) -> list[int]:
        ids = self._backend.encode_batch([text], add_special_tokens=False)[0].ids
        if forged := self._forged.keys() & ids:  # Ordinary merges have put a spelling together.
            raise ValueError(
                f"A message holds {self._forged[min(forged)]!r}, which this model can read only "
                "as a control token. Leave it out."
            )
        return [self._ids.get(id, id) for id in ids]
