"""Summaries of the prefixes or the windows of a series, for threads that each take one tile of it.

The lowest level of a pyramid has a summary of each tile, and each level above has one for every
eight of the level below. A stretch of whole tiles then takes a few summaries from each level.
Nothing is ever subtracted, so a huge value leaves no error outside the stretches that hold it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler.library.primitives import (
    at,
    bit_length,
    blank,
    generate,
    put,
    side_by_side,
)

TILE = 7  # An odd length puts neighbouring threads on different banks of a workgroup's memory.
_BITS = 3
_FAN = 1 << _BITS
_TOP_BITS = 4  # Another level would not pay for a stretch of under 16 summaries.

Statistic = Callable[[Any, Any], float]  # Of the place where a stretch ends, and its summary.


class Monoid(NamedTuple):
    """How to sum up stretches, in any grouping. Each summary is a named tuple of numbers."""

    empty: Any
    including: Callable[[Any, Any], Any]  # A summary, and the next value.
    joined: Callable[[Any, Any], Any]  # Two summaries, in the order of their stretches.
    skips: bool = True  # Whether it leaves out NaN. If not, a summary's `size` is its length.

    def columns(self, count: int) -> tuple[Any, ...]:
        """Memory for so many summaries."""
        return tuple(blank((count,), field) for field in self.empty)

    def load(self, columns: tuple[Any, ...], place: Any, length: Any = None) -> Any:
        return self.sized(type(self.empty)(*[at(column, place) for column in columns]), length)

    def sized(self, totals: Any, length: Any) -> Any:
        """A size that the compiler can see needs no memory, and no test for an empty stretch."""
        return totals if self.skips or length is None else totals._replace(size=np.int32(length))


def store(columns: tuple[Any, ...], place: Any, totals: Any) -> None:
    for column, field in zip(columns, totals, strict=True):
        put(column, place, field)


def _groups(count: Any, level: Any) -> Any:
    """The summaries at a level of a pyramid with `count` at its lowest."""
    return ((np.int32(count) - 1) >> np.int32(level) * _BITS) + 1


def _pyramid(values: Any, monoid: Monoid, levels: Any, running: bool) -> tuple[Any, ...]:
    """Its levels, end to end.

    If `running`, a place below the top ends up with the summary of all before it in its group.
    """
    tiles, last = _tiles(values), np.int32(len(values) - 1)
    columns = monoid.columns(tiles + tiles // (_FAN - 1) + bit_length(tiles))

    def sum_up_tile(tile: Any) -> None:
        totals = monoid.empty
        for i in range(TILE):  # No stretch takes in the last tile, so it may end in any way.
            totals = monoid.including(
                totals, at(values, np.minimum(tile * TILE + np.int32(i), last))
            )
        store(columns, tile, totals)

    def add_level(start: Any, count: Any, length: Any) -> None:
        def sum_up(group: Any) -> None:
            totals = monoid.empty
            for i in range(np.minimum(count - group * _FAN, _FAN)):
                place = start + group * _FAN + np.int32(i)
                below = monoid.load(columns, place, length)
                if running:
                    store(columns, place, totals)
                totals = monoid.joined(totals, below)
            store(columns, start + count + group, totals)

        side_by_side((_groups(count, 1),), sum_up)

    side_by_side((tiles,), sum_up_tile)
    start = np.int32(0)
    for level in range(levels - 1):
        add_level(start, _groups(tiles, level), _length(level))
        start += _groups(tiles, level)
    return columns


def _tiles(values: Any) -> int:
    return (len(values) + TILE - 1) // TILE


def _levels_for(tiles: Any) -> Any:
    """Enough for a stretch of so many to take few summaries from the top."""
    return 1 + (max(bit_length(tiles) - _TOP_BITS, 0) + _BITS - 1) // _BITS


def _length(level: Any) -> Any:
    """The values in one summary."""
    return np.int32(TILE) << np.int32(level) * _BITS


def _in_order(table: Any, count: int) -> Any:
    """A series from a table with a column for each tile, which threads fill along its rows."""
    return generate((count,), lambda i: at(table, np.int32(i) % TILE, np.int32(i) // TILE))


def prefixes(values: Any, monoid: Monoid, statistic: Statistic) -> Any:
    """The statistic of the values up to each place."""
    tiles, last = _tiles(values), np.int32(len(values) - 1)
    levels = (bit_length(tiles) + _BITS - 1) // _BITS
    columns = _pyramid(values, monoid, levels + 1, running=True)
    table = blank((TILE, tiles), 0.0)

    def fill_tile(tile: Any) -> None:
        totals, start = monoid.empty, np.int32(0)
        for level in range(levels):
            before = monoid.load(columns, start + (tile >> np.int32(level) * _BITS))
            totals, start = monoid.joined(before, totals), start + _groups(tiles, level)
        for offset in range(TILE):
            i = tile * TILE + np.int32(offset)
            totals = monoid.including(totals, at(values, np.minimum(i, last)))
            put(table, (offset, tile), statistic(i, totals))

    side_by_side((tiles,), fill_tile)
    return _in_order(table, len(values))


def windows(values: Any, window: Any, monoid: Monoid, statistic: Statistic) -> Any:
    """That of the window that ends at each place. The order of values must not matter to `monoid`.

    The windows that end in one tile have a *core* in common, if they are longer than it. Each adds
    to that a tail before it, and a head within the tile.
    """
    tiles, last = _tiles(values), np.int32(len(values) - 1)
    core = np.int32(max(min(window, len(values) + TILE) - TILE, 1))
    levels = min(_levels_for(core // TILE), _levels_for(tiles))  # The second may be known.
    table = blank((TILE, tiles), 0.0)

    def between(low: Any, high: Any) -> Any:
        totals, start = monoid.empty, np.int32(0)
        for level in range(levels):
            inner_low = np.where(
                level < levels - 1, np.minimum((low + _FAN - 1) & -_FAN, high), high
            )
            inner_high = np.maximum(high & -_FAN, inner_low)
            for i in range(min(high - low - (inner_high - inner_low), 2**_TOP_BITS - 1)):
                place = low + np.int32(i)
                place = np.where(place < inner_low, place, place + (inner_high - inner_low))
                totals = monoid.joined(totals, monoid.load(columns, start + place, _length(level)))
            low, high = inner_low >> _BITS, inner_high >> _BITS
            start += _groups(tiles, level)
        return totals

    def fill_tile(tile: Any) -> None:
        first, tails = tile * TILE, monoid.columns(TILE)
        tail = between(np.maximum(tile - core // TILE, 0), tile)
        for i in range(core % TILE):
            tail = monoid.including(tail, _padded(values, first - core + np.int32(i), monoid))
        tail, head = monoid.sized(tail, core), monoid.empty
        for i in range(TILE):
            store(tails, TILE - 1 - i, tail)
            tail = monoid.including(tail, _padded(values, first - core - 1 - np.int32(i), monoid))
        for offset in range(TILE):
            i = first + np.int32(offset)
            head = monoid.including(head, at(values, np.minimum(i, last)))
            totals = monoid.joined(monoid.load(tails, offset), head)
            put(table, (offset, tile), statistic(i, totals))

    def fill_one(i: Any) -> None:
        put(table, (i % TILE, i // TILE), statistic(i, short_window(values, i, window, monoid)))

    if window > TILE:
        columns = _pyramid(values, monoid, levels, running=False)
        side_by_side((tiles,), fill_tile)
    else:
        side_by_side(values.shape, fill_one)
    return _in_order(table, len(values))


def short_window(values: Any, i: Any, window: Any, monoid: Monoid) -> Any:
    """The summary of one that is no longer than a tile."""
    totals = monoid.empty
    for back in range(np.int32(window) % (TILE + 1)):  # The remainder shows the loop to be short.
        totals = monoid.including(totals, _padded(values, i - np.int32(back), monoid))
    return totals


def _padded(values: Any, i: Any, monoid: Monoid) -> Any:
    """The value at a place that may be before the first. Unless the monoid skips, any will do."""
    value = at(values, np.maximum(i, 0))
    return np.where(i >= 0, value, np.nan) if monoid.skips else value
