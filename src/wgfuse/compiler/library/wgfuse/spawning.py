"""The list that `Stream.spawn` returns, which may have millions of items.

If one loop is all that uses it, each pass makes its own stream, and the list takes no memory.
Otherwise evaluation starts again, and the streams keep their state in arrays.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import decision_at
from wgfuse.compiler.frontend.values import Range, Specialisations, Tabulated
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.primitives import is_known, primitive
from wgfuse.compiler.library.registry import stands_in
from wgfuse.core import random
from wgfuse.core.random import Stream


@primitive
def _keeping_here(cx: Context) -> Specialisations:
    """The decision that the streams which are spawned at this place keep their state."""
    return frozenset([decision_at("keep streams", cx.trail)])


@primitive
def _is_taken(cx: Context, decision: frozenset[Any]) -> bool:
    return decision <= cx.decisions


@primitive
def _take(cx: Context, decision: Specialisations) -> None:
    cx.retry_with(decision)


@primitive
def _tabulated(cx: Context, function: object, source: Range) -> Tabulated:
    return Tabulated(function, source)


def _held_in(column: int, kind: type) -> Any:
    def get(self: KeptStream) -> Any:
        return kind(self.columns_[column][self.number_])

    def put(self: KeptStream, value: Any) -> None:
        self.columns_[column][self.number_] = value

    return property(get, put)


@dataclass(frozen=True, eq=False)
class KeptStream(Surrogate, Stream):
    """A stream whose state is one element of each of some arrays."""

    title, original = "stream that stays in its list", "Stream"
    hint = "Use the methods of NumPy's `Generator`."

    _identity: Any
    _low_identity: Any
    _single: bool
    columns_: tuple[Any, ...]
    number_: int

    _position = _held_in(0, int)
    _skipped = _held_in(1, int)
    _spawns = _held_in(2, int)
    _first = _held_in(3, np.uint32)
    _earlier = _held_in(4, np.uint32)

    def __copy__(self) -> KeptStream:
        own = tuple([column[self.number_ : self.number_ + 1].copy() for column in self.columns_])
        return KeptStream(self._identity, self._low_identity, self._single, own, 0)


@dataclass(frozen=True, eq=False)
class Children(Surrogate):
    title, original = "list of spawned streams", "list"
    hint = "Loop over it, index it, or copy it with `list(...)`."

    family_: random.Family
    numbers_: range
    keeping_: Specialisations
    columns_: tuple[Any, ...] | None  # None until that decision is taken.
    loops_: list[int]  # One count, of the loops that there have been over it.

    def _item(self, number: int) -> Stream:
        fresh = random.child(self.family_, number)
        if (columns := self.columns_) is None:
            return fresh
        return KeptStream(fresh._identity, fresh._low_identity, fresh._single, columns, number)

    def __len__(self) -> int:
        return len(self.numbers_)

    def __iter__(self) -> Iterator[Stream]:
        if not is_known(self.columns_ is None):  # It comes from one of several places.
            _take(self.keeping_)
        if self.columns_ is None:
            if not is_known(self.loops_[0]) or self.loops_[0]:
                _take(self.keeping_)
            self.loops_[0] = 1
        return _tabulated(self._item, self.numbers_)  # type: ignore[no-any-return]

    def __getitem__(self, key: Any) -> Any:
        _take(self.keeping_)
        if isinstance(key, slice):
            return Children(self.family_, self.numbers_[key], self.keeping_, self.columns_, [0])
        if (key < -len(self.numbers_)) | (key >= len(self.numbers_)):
            raise IndexError("list index out of range")
        return self._item(self.numbers_[key])


@stands_in(random.children)
def _children(family: random.Family, count: int) -> Children:
    keeping, kinds = _keeping_here(), (int, int, int, np.uint32, np.uint32)
    columns = tuple([np.zeros(count, kind) for kind in kinds]) if _is_taken(keeping) else None
    return Children(family, range(count), keeping, columns, [0])
