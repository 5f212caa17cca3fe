"""`Budget`: the time and memory that one rendering of a chat template may take."""

from __future__ import annotations

import re
import string
import time
from collections.abc import Iterable, Iterator, MappingView, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

# What any template gets. A long conversation adds to both.
SECONDS = 2.0
CHARACTERS = 1_000_000

ITEM = 8  # What a place in a list counts for, in characters.
INTEGER_BITS = 4096
SCRATCH = 128  # A prompt that is built by `+` is copied many times over.

# Filters and methods whose cost is a product of their subject and their arguments.
MULTIPLYING = frozenset(
    {"batch", "center", "expandtabs", "indent", "join", "ljust", "lstrip", "replace", "rjust"}
    | {"round", "rstrip", "slice", "strip", "to_bytes", "tojson", "translate", "trim"}
    | {"urlize", "wordwrap", "zfill"}
)
FORMATTING = frozenset({"%", "format", "format_map"})
PERCENT_FIELD = re.compile(r"[%)]([-+ #.*\d]*)")
WIDE = re.compile(r"[*{]|\d{6}")  # A field's width that is enormous, or is not written out.


class BudgetExceeded(Exception):
    """Its text completes the sentence "The template ..."."""


class Budget:
    """Time is this thread's own, so a busy machine does not use it up."""

    def __init__(self, given: object) -> None:
        size = sum(_sizes(given))
        self._largest = CHARACTERS + 16 * size
        self._unwritten = self._largest
        self._scratch = SCRATCH * self._largest
        self._deadline = time.thread_time() + SECONDS * (1 + size / CHARACTERS)

    def tick(self) -> None:
        if time.thread_time() > self._deadline:
            raise BudgetExceeded("takes too long")

    def paced(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.tick()
            yield item

    def made(self, value: T) -> T:
        """Charges for a value that now exists."""
        self.tick()
        self._scratch -= self._weigh(value)
        self._require(self._scratch >= 0)
        return value

    def written(self, value: T) -> T:
        """Charges for output, be it the prompt's or a macro's."""
        self.tick()
        self._unwritten -= self._weigh(value)
        if self._unwritten < 0:
            raise BudgetExceeded("writes too much text")
        return value

    def precheck(self, operation: str, subject: Any, arguments: Sequence[Any]) -> None:
        """Refuses a single step that would be over only after the memory was gone."""
        self.tick()
        if operation == "*":
            for items, times in [(subject, arguments[0]), (arguments[0], subject)]:
                if isinstance(items, Sequence) and isinstance(times, int):
                    self._require(self._weigh(items) * times <= self._largest)
        elif operation == "**":
            if isinstance(subject, int) and isinstance(arguments[0], int):
                self._require((subject.bit_length() - 1) * arguments[0] <= INTEGER_BITS)
        elif operation in FORMATTING and not isinstance(subject, int | float):
            fields = _fields(operation, str(subject))
            self._require(not any(map(WIDE.search, fields)))
            self._require(len(fields) * (10**5 + self._weigh(list(arguments))) <= self._scratch)
        elif operation in MULTIPLYING:
            sizes = [abs(it) if isinstance(it, int) else self._weigh(it) for it in arguments]
            factor = max(sizes, default=1)
            self._require(factor <= self._largest)
            self._require(factor * self._weigh(subject) <= self._scratch)

    def _weigh(self, value: object) -> int:
        """Gives up early, since a list that holds another twice over can be vast when printed."""
        if isinstance(value, str):  # Nearly all are.
            self._require(len(value) <= self._largest)
            return len(value)
        if isinstance(value, int):
            self._require(value.bit_length() <= INTEGER_BITS)
        total = 0
        for size in _sizes(value):
            total += size
            self._require(total <= self._largest)
        return total

    def _require(self, fits: bool) -> None:
        if not fits:
            raise BudgetExceeded("builds a value that is too large")


def _fields(operation: str, text: str) -> list[str]:
    """How each field of a format string is to be laid out."""
    if operation == "%":
        return PERCENT_FIELD.findall(text)
    return [layout or "" for _, _, layout, _ in string.Formatter().parse(text)]


def _sizes(value: object) -> Iterator[int]:
    """The sizes of a value's parts, roughly in characters."""
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if isinstance(part, str | bytes):
            yield len(part)
        elif isinstance(part, dict):
            waiting += [part.keys(), part.values()]
        elif isinstance(part, list | tuple | set | range | MappingView):
            yield ITEM * len(part)
            waiting += part  # type: ignore[arg-type]
        else:
            yield 1 + part.bit_length() // 3 if isinstance(part, int) else 1
