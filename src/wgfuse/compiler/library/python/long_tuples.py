"""A long tuple in a row of the batch. It stays in memory, where a short one is written out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wgfuse.compiler.intrinsics import Surrogate


@dataclass(frozen=True)
class LongTuple(Surrogate):
    title = original = "tuple"
    hint = "Convert it with `list(...)` or `np.array(...)`."

    items_: list[Any]

    def __len__(self) -> int:
        return len(self.items_)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items_)

    def __reversed__(self) -> Any:
        return reversed(self.items_)

    def __array__(self) -> Any:
        return self.items_

    def __getitem__(self, key: Any) -> Any:
        found = self.items_[key]
        return LongTuple(found) if isinstance(key, slice) else found

    def __add__(self, other: Any) -> Any:
        return LongTuple(self.items_ + list(other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return LongTuple(list(other) + self.items_) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, times: Any) -> Any:
        return NotImplemented if hasattr(times, "__len__") else LongTuple(self.items_ * times)

    __rmul__ = __mul__

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, tuple):
            return self.items_ == list(other)
        return False if isinstance(other, list) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return not self == other if isinstance(other, tuple | list) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return self.items_ < list(other) if isinstance(other, tuple) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return self.items_ <= list(other) if isinstance(other, tuple) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return self.items_ > list(other) if isinstance(other, tuple) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return self.items_ >= list(other) if isinstance(other, tuple) else NotImplemented

    def count(self, item: Any) -> int:
        return self.items_.count(item)

    def index(self, item: Any) -> int:
        return self.items_.index(item)
