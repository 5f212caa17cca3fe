"""Summaries of any stretch of a series, for threads that each take one tile of it.

The lowest level of a pyramid has a summary of each tile, and each level above has one for every
eight of the level below. A stretch of whole tiles then takes a few summaries from each level.
Nothing is ever subtracted, so a huge value leaves no error outside the stretches that hold it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.library.primitives import at, bit_length, blank, has_teams, put, side_by_side

TILE = 7  # An odd length puts neighbouring threads on different banks of a workgroup's memory.
_BITS = 3
_FAN = 1 << _BITS


class Monoid(NamedTuple):
    """How to sum up stretches, in any grouping. Each summary is a named tuple of numbers."""

    empty: Any
    including: Callable[[Any, Any], Any]  # A summary, and the next value.
    joined: Callable[[Any, Any], Any]  # Two summaries, in the order of their stretches.

    def columns(self, count: int) -> tuple[Any, ...]:
        """Memory for so many summaries."""
        return tuple(blank((count,), field) for field in self.empty)

    def load(self, columns: tuple[Any, ...], place: Any) -> Any:
        return type(self.empty)(*[at(column, place) for column in columns])


def store(columns: tuple[Any, ...], place: Any, totals: Any) -> None:
    for column, field in zip(columns, totals, strict=True):
        put(column, place, field)


class Pyramid(NamedTuple):
    monoid: Monoid
    columns: tuple[Any, ...]  # The levels, end to end.
    tiles: Any
    levels: Any

    def between(self, low: Any, high: Any) -> Any:
        """The summary of the tiles from `low` up to `high`."""
        monoid, start, count = self.monoid, np.int32(0), self.tiles
        left = right = monoid.empty
        for _ in range(self.levels):
            inner_low = np.minimum((low + _FAN - 1) & -_FAN, high)
            inner_high = np.maximum(high & -_FAN, inner_low)
            for i in range((inner_low - low) & (_FAN - 1)):
                left = monoid.joined(left, monoid.load(self.columns, start + low + np.int32(i)))
            for i in range((high - inner_high) & (_FAN - 1)):
                last = monoid.load(self.columns, start + high - 1 - np.int32(i))
                right = monoid.joined(last, right)
            low, high = inner_low >> _BITS, inner_high >> _BITS
            start, count = start + count, count >> _BITS
        return monoid.joined(left, right)


def pyramid_of(values: Any, monoid: Monoid, reach: Any) -> Pyramid:
    """One with enough levels for stretches of up to `reach` tiles."""
    tiles = len(values) // TILE
    columns = monoid.columns(tiles + tiles // (_FAN - 1))
    levels = min((bit_length(reach) + _BITS - 1) // _BITS, (bit_length(tiles) + _BITS - 1) // _BITS)

    def sum_up_tile(tile: Any) -> None:
        totals = monoid.empty
        for i in range(TILE):
            totals = monoid.including(totals, at(values, tile * TILE + np.int32(i)))
        store(columns, tile, totals)

    def add_level(start: Any, count: Any) -> None:
        def sum_up(place: Any) -> None:
            totals = monoid.empty
            for i in range(_FAN):
                below = monoid.load(columns, start + place * _FAN + np.int32(i))
                totals = monoid.joined(totals, below)
            store(columns, start + count + place, totals)

        side_by_side((count >> _BITS,), sum_up)

    side_by_side((tiles,), sum_up_tile)
    start = np.int32(0)
    for level in range(levels - 1):
        count = np.int32(tiles) >> np.int32(level) * _BITS
        add_level(start, count)
        start += count
    return Pyramid(monoid, columns, np.int32(tiles), levels)


def each_prefix(values: Any, monoid: Monoid, take: Callable[[Any, Any], None]) -> None:
    """Calls `take(i, totals)` with the summary of the values up to each place, in any order."""

    def run(totals: Any, first: Any, count: Any) -> None:
        for offset in range(count):
            i = first + np.int32(offset)
            totals = monoid.including(totals, at(values, i))
            take(i, totals)

    def one_tile(tile: Any) -> None:
        first = tile * TILE
        run(pyramid.between(np.int32(0), tile), first, np.minimum(len(values) - first, TILE))

    if has_teams():
        pyramid = pyramid_of(values, monoid, len(values) // TILE)
        side_by_side(((len(values) + TILE - 1) // TILE,), one_tile)
    else:
        run(monoid.empty, np.int32(0), len(values))


def each_window(values: Any, window: Any, monoid: Monoid, take: Callable[[Any, Any], None]) -> None:
    """The same for windows of at least `TILE` values, whose order is of no account to `monoid`.

    The windows that end in one tile have most of their values in common. Each adds to those a tail
    before them, and a head within the tile. The monoid must skip NaN, which pads the series.
    """
    last = np.int32(len(values) - 1)
    common = np.int32(min(window, len(values) + TILE) - TILE)
    pyramid = pyramid_of(values, monoid, common // TILE)

    def including(totals: Any, i: Any) -> Any:
        value = at(values, np.minimum(np.maximum(i, 0), last))
        return monoid.including(totals, np.where((i >= 0) & (i <= last), value, np.nan))

    def one_tile(tile: Any) -> None:
        first = tile * TILE
        tail = pyramid.between(np.maximum(tile - common // TILE, 0), tile)
        for i in range(common % TILE):
            tail = including(tail, first - common + np.int32(i))
        tails, head = [tail], monoid.empty
        for i in tuple(range(1, TILE)):
            tails.append(including(tails[-1], first - common - i))
        for i in tuple(range(TILE)):
            head = including(head, first + i)
            if first + i <= last:
                take(first + i, monoid.joined(tails[TILE - 1 - i], head))

    side_by_side(((len(values) + TILE - 1) // TILE,), one_tile)
