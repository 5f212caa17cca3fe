"""`TextStream`: turns tokens into text as they arrive, and watches for stop strings."""

from __future__ import annotations

import codecs
import operator
from collections.abc import Collection, Sequence
from typing import NamedTuple

from wgfuse.llm.text.messages import checked_text
from wgfuse.llm.text.pieces import Pieces

LONGEST_CHARACTER = 4  # In bytes, and so in tokens.


class _Character(NamedTuple):
    text: str
    shown: bool  # Not if it is part of a special token's spelling.


class TextStream:
    """Holds back half a character, and whatever may turn out to begin a stop string.

    Of the special tokens, it spells out those in `shown`.
    """

    def __init__(
        self, pieces: Pieces, context: Sequence[int], stop: Sequence[str], shown: Collection[int]
    ) -> None:
        self._shown = shown
        self.stopped = False
        self._pieces = pieces
        stops = [stop] if isinstance(stop, str) else stop
        self._stops = [checked_text(it, "A stop string") for it in stops]
        if "" in self._stops:
            raise ValueError("A stop string cannot be empty: every reply would end at once.")
        # Only a stop string that names a special token sees any: "end" does not match <|im_end|>.
        self._named = {
            id: spelling
            for id, spelling in pieces.specials.items()
            if id not in shown and any(spelling in it for it in self._stops)
        }
        self._naming = [it for it in self._stops if any(s in it for s in self._named.values())]
        self._held: list[_Character] = []
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._first = True
        self._resume(context)

    def push(self, token: int) -> str:
        """The text that is now safe to show, which may be none."""
        if self.stopped:
            return ""
        token = operator.index(token)
        if token in self._named:
            self._held += [_Character(it, False) for it in self._named[token]]
        return self._release(self._decode(token), final=False)

    def flush(self) -> str:
        """What was held back, once no more tokens will come."""
        return "" if self.stopped else self._release(self._utf8.decode(b"", True), final=True)

    def _resume(self, context: Sequence[int]) -> None:
        """A prompt that was given as ids may end within a character."""
        last: list[int] = []
        for token in map(operator.index, reversed(context)):
            if self._pieces.spell(token, first=False) is not None:
                last.insert(0, token)
            if len(last) == LONGEST_CHARACTER:
                break
        for token in last:
            self._decode(token)

    def _decode(self, token: int) -> str:
        special = self._pieces.specials[token].encode() if token in self._shown else None
        piece = special or self._pieces.spell(token, self._first)
        if piece is None:
            return ""
        self._first = False
        return self._utf8.decode(piece)

    def _release(self, text: str, final: bool) -> str:
        if not self._stops:
            return text
        held = self._held + [_Character(it, True) for it in text]
        shown = [at for at, it in enumerate(held) if it.shown]
        stop, maybe = _search(held, shown, self._stops)
        named_stop, maybe_named = _search(held, range(len(held)), self._naming)
        cut = min(stop, named_stop)
        self.stopped = cut < len(held)
        if not (self.stopped or final):
            cut = min(maybe, maybe_named)
        self._held = [it for at, it in enumerate(held[cut:], cut) if it.shown or at >= maybe_named]
        return "".join(it.text for it in held[:cut] if it.shown)


def _search(held: list[_Character], places: Sequence[int], stops: list[str]) -> tuple[int, int]:
    """Where the first whole stop string begins, and the first unfinished one. Else, the end."""
    text = "".join(held[at].text for at in places)
    whole = min((text.find(it) for it in stops if it in text), default=len(text))
    unfinished = next(
        (at for at in range(len(text)) if any(it.startswith(text[at:]) for it in stops)), len(text)
    )
    places = [*places, len(held)]
    return places[whole], places[unfinished]
