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
_TOP_BITS = 5  # Another level would not pay for a stretch of under 32 summaries.

Statistic = Callable[[Any, Any], float]  # Of the place where a stretch ends, and its summary.


class Monoid(NamedTuple):
    """How to sum up stretches, in any grouping. Each summary is a named tuple of numbers."""

    empty: Any
    of: Callable[[Any], Any]  # The summary of one value.
    including: Callable[[Any, Any], Any]  # A summary, and the next value.
    joined: Callable[[Any, Any], Any]  # Two summaries, in the order of their stretches.
    skips: bool = True  # Whether it leaves out NaN. If not, a summary's `size` is its length.
    quicker_sides: Callable[[Any, Any], tuple[Any, Any]] | None = None

    def sides(self, totals: Any, value: Any) -> tuple[Any, Any]:
        """Two summaries that make up a stretch and one more value.

        They may be of a kind that is only good for taking in a few more, and then being joined.
        """
        if self.quicker_sides is None:
            return totals, self.of(value)
        return self.quicker_sides(totals, value)

    def load(self, columns: tuple[Any, ...], place: Any, length: Any = None) -> Any:
        return self.sized(load(self.empty, columns, place), length)

    def sized(self, totals: Any, length: Any) -> Any:
        """A size that the compiler can see needs no memory, and no test for an empty stretch."""
        return totals if self.skips or length is None else totals._replace(size=np.int32(length))


def columns_for(model: Any, count: int) -> tuple[Any, ...]:
    """Memory for so many summaries."""
    return tuple(blank((count,), field) for field in model)


def load(model: Any, columns: tuple[Any, ...], place: Any) -> Any:
    return type(model)(*[at(column, place) for column in columns])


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
    columns = columns_for(monoid.empty, tiles + tiles // (_FAN - 1) + bit_length(tiles))

    def sum_up_tile(tile: Any) -> None:
        totals = monoid.of(at(values, tile * TILE))
        for i in range(1, TILE):  # No stretch takes in the last tile, so it may end in any way.
            value = at(values, np.minimum(tile * TILE + np.int32(i), last))
            totals = monoid.including(totals, value)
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
    whole, odd = (core - 1) // TILE, (core - 1) % TILE  # The core's values, after its first.
    levels = min(_levels_for(whole), _levels_for(tiles))  # The second may be known.
    columns, table = _pyramid(values, monoid, levels, running=False), blank((TILE, tiles), 0.0)

    def joined(totals: Any, place: Any, level: Any) -> Any:
        occupied = monoid.sized(totals, np.maximum(totals.size, 1))
        return monoid.joined(occupied, monoid.load(columns, place, _length(level)))

    def with_tiles(totals: Any, low: Any, high: Any) -> Any:
        """Each level gives the summaries that do not make up a whole one of the next."""
        start = np.int32(0)
        for level in range(levels - 1):
            inner_low = np.minimum((low + _FAN - 1) & -_FAN, high)
            inner = np.maximum(high & -_FAN, inner_low) - inner_low
            for i in range(min(high - low - inner, 2 * _FAN - 2)):
                place = low + np.int32(i)
                totals = joined(
                    totals, start + np.where(place < inner_low, place, place + inner), level
                )
            low, high = inner_low >> _BITS, (inner_low + inner) >> _BITS
            start += _groups(tiles, level)
        for i in range(min(high - low, 2**_TOP_BITS - 1)):
            totals = joined(totals, start + low + np.int32(i), levels - 1)
        return totals

    def fill_tile(tile: Any) -> None:
        first = tile * TILE
        tail = monoid.of(_padded(values, first - core, monoid))
        tail = with_tiles(tail, np.maximum(tile - whole, 0), tile)
        for i in range(odd):
            tail = monoid.sized(tail, 1 + whole * TILE + np.int32(i))
            tail = monoid.including(tail, _padded(values, first - core + 1 + np.int32(i), monoid))
        tail, head = monoid.sides(monoid.sized(tail, core), at(values, first))
        tails = columns_for(tail, TILE)
        for i in range(TILE):
            store(tails, TILE - 1 - i, tail)
            tail = monoid.including(tail, _padded(values, first - core - 1 - np.int32(i), monoid))
        for offset in range(TILE):
            i = first + np.int32(offset)
            put(table, (offset, tile), statistic(i, monoid.joined(load(tail, tails, offset), head)))
            head = monoid.including(head, at(values, np.minimum(i + 1, last)))

    def fill_directly(tile: Any) -> None:
        for offset in range(np.minimum(last + 1 - tile * TILE, TILE)):
            i = tile * TILE + np.int32(offset)
            put(table, (offset, tile), statistic(i, short_window(values, i, window, monoid)))

    side_by_side((tiles,), lambda tile: fill_tile(tile) if window > TILE else fill_directly(tile))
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
