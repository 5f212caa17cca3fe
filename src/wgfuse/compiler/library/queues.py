"""`collections.deque`, as a list. Taking from the front of a stored list costs nothing."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wgfuse.compiler.frontend import lists, scalars, stored
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import Int, Number, Ref, Stored
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.primitives import primitive
from wgfuse.compiler.library.registry import LIBRARY, stands_in


@primitive
def _within(cx: Context, target: Ref, limit: Int) -> None:
    """Says that a list is no longer than `limit`, from which its room is then estimated."""
    items = lists.held(cx, target)
    if isinstance(items, Stored) and isinstance(length := stored.length(cx, items), Number):
        cx.state.heap[target] = stored.resized(items, scalars.address(cx, "min", length, limit))


@dataclass(frozen=True)
class Deque(Surrogate):
    title = original = "deque"
    hint = "Use a list."

    items: list[Any]
    maxlen: Any

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __reversed__(self) -> Any:
        return reversed(self.items)

    def __array__(self) -> Any:
        return self.items

    def __getitem__(self, index: int) -> Any:
        return self.items[index]

    def __setitem__(self, index: int, item: Any) -> None:
        self.items[index] = item

    def __delitem__(self, index: int) -> None:
        del self.items[index]

    def __iadd__(self, iterable: Any) -> Deque:
        self.extend(iterable)
        return self

    def __copy__(self) -> Deque:
        return Deque(list(self.items), self.maxlen)

    copy = __copy__

    def append(self, item: Any) -> None:
        self.items.append(item)
        if self.maxlen is not None:
            if len(self.items) > self.maxlen:
                self.items.pop(0)
            _within(self.items, self.maxlen)

    def appendleft(self, item: Any) -> None:
        self.items.insert(0, item)
        if self.maxlen is not None:
            if len(self.items) > self.maxlen:
                self.items.pop()
            _within(self.items, self.maxlen)

    def extend(self, iterable: Any) -> None:
        for item in list(iterable):
            self.append(item)

    def extendleft(self, iterable: Any) -> None:
        for item in list(iterable):
            self.appendleft(item)

    def pop(self) -> Any:
        return self.items.pop()

    def popleft(self) -> Any:
        return self.items.pop(0)

    def rotate(self, n: int = 1) -> None:
        if self.items:
            for _ in range(-n % len(self.items)):
                self.items.append(self.items.pop(0))

    def clear(self) -> None:
        self.items.clear()

    def reverse(self) -> None:
        self.items.reverse()

    def remove(self, item: Any) -> None:
        self.items.remove(item)

    def count(self, item: Any) -> int:
        return self.items.count(item)

    def index(self, item: Any) -> int:
        return self.items.index(item)


@stands_in(collections.deque, consumes=True)
def _deque(iterable: Any = (), maxlen: Any = None) -> Deque:
    items = list(iterable)
    if maxlen is None:
        return Deque(items, None)
    if maxlen < 0:
        raise ValueError("maxlen must be non-negative")
    return Deque(items[len(items) - min(len(items), maxlen) :], maxlen)


def _surrogate(value: object) -> Deque | None:
    return Deque(list(value), value.maxlen) if type(value) is collections.deque else None


LIBRARY.surrogates.append(_surrogate)
