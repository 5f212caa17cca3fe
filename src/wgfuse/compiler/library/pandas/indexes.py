"""What a kernel knows of a pandas index.

It does not have the labels. It has a fingerprint of the index that a series was cut from, and the
place in that index where the series starts. That is enough to line two of them up.
"""

from __future__ import annotations

import hashlib
import sys
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Record
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library.primitives import copy_on_write, expect, primitive
from wgfuse.core.errors import Unsupported

_BY_PLACE = "Go by place, with `range(len(s))` and `.iloc`."


class Labels(NamedTuple):
    # "counted": 0, 1, 2 and so on. "numbers": other numbers. "other": dates or text.
    kind: str
    fingerprint: tuple[Any, Any]
    first: Any
    whole: Any  # False once items have been left out, so that places no longer match labels.
    rising: bool

    def cut(self, part: slice, length: int) -> Labels:
        whole = self.whole and (part.step is None or part.step == 1)
        return self._replace(first=self.first + len(range(length)[: part.start or 0]), whole=whole)

    def start(self) -> Any:
        """The first label, if they count up in ones."""
        expect(self.kind == "counted", "A kernel does not have these labels.", _BY_PLACE)
        if not self.whole:
            raise Unsupported("a kernel does not have the labels of a filtered Series. Use `.iloc`")
        return self.first


COUNTED = Labels("counted", (np.uint32(0), np.uint32(0)), 0, True, True)


@dataclass(frozen=True)
class Index(Surrogate):
    title = "pandas index"
    original = "Index"
    hint = _BY_PLACE

    labels: Labels
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return Index(self.labels.cut(key, self.size), len(range(self.size)[key]))
        return self._counted()[key]

    def __iter__(self) -> Any:
        return iter(self._counted())

    def __array__(self) -> Any:
        return self.labels.start() + np.arange(self.size)

    def __eq__(self, other: object) -> Any:
        return self.__array__() == (other.__array__() if isinstance(other, Index) else other)

    def __ne__(self, other: object) -> Any:
        return ~self.__eq__(other)

    def _counted(self) -> range:
        start = self.labels.start()
        return range(start, start + self.size)


# By the `id` of each live index. One never changes, and to hash it takes longer than many kernels.
_known: dict[int, Labels] = {}


def labels_of(index: Any) -> Labels:
    """What a kernel is to know of a live pandas index."""
    pandas = sys.modules["pandas"]
    if isinstance(index, pandas.RangeIndex) and index.step == 1 and abs(index.start) < 2**30:
        return COUNTED._replace(first=index.start)
    if id(index) not in _known:
        _known[id(index)] = _examined(index, pandas)
        weakref.finalize(index, _known.pop, id(index), None)
    return _known[id(index)]


def _examined(index: Any, pandas: Any) -> Labels:
    if (
        index.dtype.kind == "i"
        and len(index)
        and (np.diff(index) == 1).all()
        and abs(index[0]) < 2**30
    ):
        return COUNTED._replace(first=int(index[0]))
    plain = isinstance(index.dtype, np.dtype) and index.dtype.kind != "O"
    words = index.to_numpy() if plain else pandas.util.hash_pandas_object(index).to_numpy()
    digest = np.frombuffer(hashlib.blake2b(words.tobytes(), digest_size=8).digest(), np.uint32)
    rising = index.is_monotonic_increasing and index.is_unique
    return Labels(
        "numbers" if index.dtype.kind in "iuf" else "other", tuple(digest), 0, True, rising
    )


@primitive
def is_pandas_3(cx: Context) -> bool:
    """Before version 3, a slice was a view, and `s[i]` went by place among dates or text."""
    return int(sys.modules["pandas"].__version__.partition(".")[0]) >= 3


def part_of(view: Any) -> Any:
    """The numbers of a slice, or of a column."""
    return copy_on_write(view) if is_pandas_3() else view


@primitive
def is_frame(cx: Context, value: object) -> bool:
    return isinstance(value, Record) and value.cls.original == "DataFrame"
