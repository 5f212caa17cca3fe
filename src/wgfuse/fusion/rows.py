"""Describes the row that each thread gets of a list or a tuple. It keeps the class that it has."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wgfuse.compiler.frontend.memory.stored import MAX_WRITTEN, SHORT
from wgfuse.compiler.inputs import ColumnInput, Computed, Group, Input, Listing, Origin, Row, Static
from wgfuse.compiler.library import LIBRARY
from wgfuse.compiler.library.python.long_tuples import LongTuple
from wgfuse.fusion import columns
from wgfuse.fusion.columns import TO_ARRAY

if TYPE_CHECKING:
    from wgfuse.fusion.arguments import Arguments


class Rows:
    """Short lists and tuples are written out, so that each place keeps its own type."""

    def __init__(self, arguments: Arguments, batch: Sequence[Any]) -> None:
        self._arguments = arguments
        self._batch = batch
        self._count = len(batch)
        self._repeats = _repeats(batch)

    def describe(self) -> Input:
        return self._place(self._batch, owned=True)

    def _place(self, items: Sequence[Any], owned: bool) -> Input:
        """`items` has what each row holds in one place."""
        cls = columns.class_of(items, kinds := set(map(type, items)))
        if cls is float:
            precision = self._arguments.precision
            return self._leaves(columns.numbers_of(items, kinds, (self._count,), precision), owned)
        if cls is list or issubclass(cls, tuple):
            return self._sequence(cls, items, owned)
        if hasattr(cls, "iloc"):
            return self._series(items, owned)
        return self._leaves(self._columns(items), owned)

    def _sequence(self, cls: type, items: Sequence[Any], owned: bool) -> Input:
        flat, length = columns.flattened(items)
        kinds, inner = set(map(type, flat)), owned and not self._repeats
        origin = self._origin(owned) if cls is list else None
        if cls in (list, tuple) and _is_long(items[0], flat[:length]):
            item = self._arguments.columns(self._columns(flat, length), 0, self._origin(inner))
            listing = Row(Listing(item, origin or self._origin(False)))
            return listing if cls is list else Group(LongTuple, ((0, listing),))
        if len(kinds) == 1 and columns.class_of(flat, kinds) is float:
            # They travel as one array, which is quicker to send than one for each place.
            shape, precision = (self._count, length), self._arguments.precision
            row = self._leaves(columns.numbers_of(flat, kinds, shape, precision), owned)
            places: list[Input] = [Computed(_item, (row, Static(i))) for i in range(length)]
        else:
            places = [self._place(flat[i::length], inner) for i in range(length)]
        return Group(cls, tuple(enumerate(places)), origin)

    def _series(self, items: Sequence[Any], owned: bool) -> Input:
        first = items[0]
        if first.ndim > 1 or not all(each.index.equals(first.index) for each in items):
            raise TypeError(f"its rows may be Series only if all have one index. {TO_ARRAY}")
        surrogates: list[Any] = list(map(LIBRARY.surrogate, items))
        values = self._place([each.values_ for each in surrogates], owned)
        labels = self._arguments.shared(surrogates[0].labels, "Its index")
        return Group(type(surrogates[0]), tuple(enumerate([values, labels])))

    def _columns(
        self, items: Sequence[Any], *inner: int
    ) -> columns.Numbers | columns.RecordColumns:
        return columns.columns_of(items, (self._count, *inner), self._arguments.precision)

    def _leaves(self, found: columns.Numbers | columns.RecordColumns, owned: bool) -> Input:
        described = self._arguments.columns(found, 0, self._origin(owned))
        return _rows_of(described)

    def _origin(self, owned: bool) -> Origin:
        return self._arguments.new_origin(owned)


def _rows_of(described: Input) -> Input:
    if isinstance(described, Group):
        return Group(described.cls, tuple((key, _rows_of(x)) for key, x in described.items))
    assert isinstance(described, ColumnInput)
    return Row(described)


def _item(row: Any, index: int) -> Any:
    return row[index]


def _is_long(sequence: Sequence[Any], items: Sequence[Any]) -> bool:
    """Whether it is better kept in memory, where all its items have one form."""
    if len(sequence) <= SHORT and _size(sequence) <= MAX_WRITTEN:
        return False
    kinds = set(map(type, items))
    numbers = all(issubclass(cls, int | float | np.number) for cls in kinds)
    lengths = {len(item) for item in items if isinstance(item, list | tuple | np.ndarray)}
    if len(sequence) > MAX_WRITTEN or (numbers and isinstance(sequence, list)):
        return True
    record = isinstance(sequence, tuple) and len(sequence) <= SHORT
    return len(kinds) == 1 and len(lengths) <= 1 and not record


def _size(item: object) -> int:
    """The numbers that would be written out, if a list's items are all like its first."""
    if not isinstance(item, list | tuple) or not 0 < len(item) <= SHORT:
        return 1
    return sum(map(_size, item))


def _repeats(batch: Sequence[Any]) -> bool:
    """Whether some row holds one list or array twice, as `[[0] * 3] * 2` does.

    A kernel has a copy for each place, so it cannot let the row change them.
    """
    found = list(_identities(batch, len(batch)))
    if not found:
        return False
    ordered = np.sort(np.concatenate(found, axis=1), axis=1)
    return bool((ordered[:, 1:] == ordered[:, :-1]).any())


def _identities(items: Sequence[Any], rows: int) -> Iterator[Any]:
    """For each level below the rows, an array with the `id` of all that a row could change."""
    first = items[0] if items else None
    if not isinstance(first, list | tuple) or not all(
        issubclass(cls, list | tuple) for cls in set(map(type, items))
    ):
        return
    inner = [i for i, item in enumerate(first) if isinstance(item, list | tuple | np.ndarray)]
    if not inner:
        return
    flat, length = columns.flattened(items)
    alike = len(first) > SHORT and _is_long(first, first)
    for part in [flat] if alike else [flat[i::length] for i in inner]:
        if not isinstance(part[0], tuple):
            yield np.fromiter(map(id, part), np.uintp, len(part)).reshape(rows, -1)
        yield from _identities(part, rows)


def check_labels(split: Sequence[object]) -> None:
    """Rows are paired by position, where pandas would pair them by label."""
    pandas = sys.modules.get("pandas")
    labelled = [x for x in split if pandas and isinstance(x, pandas.Series | pandas.DataFrame)]
    if not all(each.index.equals(labelled[0].index) for each in labelled[1:]):
        raise ValueError(
            "The Series or DataFrames to be split into rows have different labels, or the same "
            "labels in another order. Align them first, as in `a, b = a.align(b)`, or pair them by "
            "position with `.to_numpy()`."
        )
