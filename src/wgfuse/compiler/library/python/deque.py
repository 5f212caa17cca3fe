"""`collections.deque`, as a list. Taking from the front of a stored list costs nothing."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.memory import stored
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.operations import lists
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Int, Number, Ref, Stored, Watched
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.primitives import primitive
from wgfuse.compiler.library.registry import LIBRARY, stands_in


@primitive
def _within(cx: Context, target: Ref, limit: Int) -> None:
    """Says that a list is no longer than `limit`, from which its capacity is then estimated."""
    items = lists.held(cx, target)
    if isinstance(items, Stored) and isinstance(length := stored.length(cx, items), Number):
        cx.state.heap[target] = stored.resized(items, scalars.address(cx, "min", length, limit))


@primitive
def _watched(cx: Context, items: Ref, changes: Ref) -> Watched:
    return Watched(items, changes)


def _new(items: list[Any], maxlen: Any) -> Deque:
    return Deque(items, maxlen, [np.uint32(0)])


@dataclass(frozen=True)
class Deque(Surrogate):
    title = original = "deque"
    hint = "Use a list."

    items: list[Any]
    maxlen: Any
    changes_: list[Any]  # One count, by which a loop tells that items were added or moved.

    def _changed(self) -> None:
        self.changes_[0] += 1

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return _watched(self.items, self.changes_)  # type: ignore[no-any-return]

    def __reversed__(self) -> Any:
        return reversed(_watched(self.items, self.changes_))

    def __array__(self) -> Any:
        return self.items

    def __getitem__(self, index: int) -> Any:
        return self.items[index]

    def __setitem__(self, index: int, item: Any) -> None:
        self.items[index] = item

    def __delitem__(self, index: int) -> None:
        del self.items[index]
        self._changed()

    def __iadd__(self, iterable: Any) -> Deque:
        self.extend(iterable)
        return self

    def __copy__(self) -> Deque:
        return _new(list(self.items), self.maxlen)

    copy = __copy__

    def append(self, item: Any) -> None:
        self._changed()
        self.items.append(item)
        if self.maxlen is not None:
            if len(self.items) > self.maxlen:
                self.items.pop(0)
            _within(self.items, self.maxlen)

    def appendleft(self, item: Any) -> None:
        self._changed()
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
        self._changed()
        return self.items.pop()

    def popleft(self) -> Any:
        self._changed()
        return self.items.pop(0)

    def rotate(self, n: int = 1) -> None:
        if len(self.items) > 1:
            self._changed()
            for _ in range(-n % len(self.items)):
                self.items.append(self.items.pop(0))

    def clear(self) -> None:
        self._changed()
        self.items.clear()

    def reverse(self) -> None:
        self._changed()
        self.items.reverse()

    def remove(self, item: Any) -> None:
        self._changed()
        self.items.remove(item)

    def count(self, item: Any) -> int:
        return self.items.count(item)

    def index(self, item: Any) -> int:
        return self.items.index(item)


@stands_in(collections.deque, consumes=True)
def _deque(iterable: Any = (), maxlen: Any = None) -> Deque:
    items = list(iterable)
    if maxlen is None:
        return _new(items, None)
    if maxlen < 0:
        raise ValueError("maxlen must be non-negative")
    return _new(items[len(items) - min(len(items), maxlen) :], maxlen)


def _surrogate(value: object) -> Deque | None:
    return _new(list(value), value.maxlen) if type(value) is collections.deque else None


LIBRARY.surrogates.append(_surrogate)
