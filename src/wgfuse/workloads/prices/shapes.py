"""Classifies a column by its cells, for when it has no label or an unknown one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from wgfuse.workloads.prices.cells import Column
from wgfuse.workloads.prices.counts import is_count
from wgfuse.workloads.prices.dates import is_clock, is_date
from wgfuse.workloads.prices.numbers import is_missing, is_number, parse
from wgfuse.workloads.prices.words import Field, field_of, names_time

_SAMPLE = 200
_ALMOST_A_NUMBER = re.compile(r"[=#].*|\D{0,8}\d[\d.,' ]*\D{0,8}")


class CellKind(Enum):
    EMPTY = auto()
    DATES = auto()
    CLOCKS = auto()
    PERCENTS = auto()
    ROW_NUMBERS = auto()
    NUMBERS = auto()
    TEXT = auto()


def kind_of(column: Column) -> CellKind:
    """Classifies a column by a sample of its cells.

    A doubtful column counts as numbers, so that an unreadable price raises an error and is not
    skipped as a note.
    """
    present = (cell for cell in column.cells if not is_missing(cell))
    if not (sample := list(islice(present, 15))):
        return CellKind.EMPTY
    field = field_of(column.label)
    timed = field.is_time and names_time(column.label)
    packed = all(cell.isdecimal() and len(cell) <= 6 for cell in sample)
    if all(map(is_clock, sample)) or (timed and field == Field.TIME and packed):
        return CellKind.CLOCKS
    if 2 * sum(is_date(cell) or (timed and is_count(cell)) for cell in sample) > len(sample):
        return CellKind.DATES
    if all(cell.endswith("%") for cell in sample):
        return CellKind.PERCENTS
    if _counts_rows(column.cells):
        return CellKind.ROW_NUMBERS
    almost = sum(len(cell) < 40 and bool(_ALMOST_A_NUMBER.fullmatch(cell)) for cell in sample)
    broken = any(cell.startswith("#") and cell.endswith("!") for cell in sample)
    if almost == len(sample) or broken or any(map(is_number, sample)):
        return CellKind.NUMBERS
    if any(map(is_number, set(column.cells))):
        return CellKind.NUMBERS
    return CellKind.TEXT


def _counts_rows(cells: Sequence[str]) -> bool:
    if len(cells) < 2 or not {cells[0], cells[-1]} & {"0", "1"}:
        return False
    start, step = (int(cells[0]), 1) if cells[0] in ("0", "1") else (int(cells[-1]), -1)
    return all(cell == str(number) for number, cell in enumerate(cells[::step], start))


def _values(columns: Sequence[Column]) -> NDArray[np.float64]:
    """Parses the first complete rows by column, with the decimal mark that reads more of them."""
    rows = list(islice(zip(*(column.cells for column in columns), strict=True), _SAMPLE))
    readings = (
        np.array([[parse(cell, mark) for cell in row] for row in rows], dtype=np.float64)
        for mark in ".,"
    )
    complete = max((values[~np.isnan(values).any(axis=1)] for values in readings), key=len)
    return complete.T.clip(1e-30, 1e30)  # Clipping keeps ratios and logarithms finite.


def _is_whole(values: NDArray[np.float64]) -> bool:
    return bool((values % 1 < 1e-20).all())


def _is_steady(values: NDArray[np.float64], step: float = 0.15) -> bool:
    """Whether the values move as prices do from row to row, and volumes do not."""
    if len(values) < 2:
        return False
    return bool(np.median(np.abs(np.diff(np.log(values)))) < step)


def bar_extremes(columns: Sequence[Column]) -> tuple[int, int] | None:
    """Where the high and the low are, if the first four columns are the prices of a bar."""
    if len(columns) < 4 or not (bars := _values(columns[:4])).size:
        return None
    top, bottom = bars.max(axis=0), bars.min(axis=0)
    highs = [at for at in (1, 2, 0, 3) if (bars[at] == top).mean() > 0.95]
    lows = [at for at in (2, 1, 3, 0) if (bars[at] == bottom).mean() > 0.95]
    if not highs or not lows or np.median(top - 1.5 * bottom) > 0:
        return None
    return highs[0], lows[0]


def looks_like_bars(columns: Sequence[Column]) -> bool:
    """Whether columns with unknown names are one asset's bars, rather than four assets."""
    if not 4 <= len(columns) <= 12 or not (extremes := bar_extremes(columns)):
        return False
    bars = _values(columns[:4])
    one, other = (bars[at] for at in range(4) if at not in extremes)
    # An open follows on from the last close, which unrelated assets do not do for each other.
    gap = min(np.abs(one[1:] - other[:-1]).sum(), np.abs(other[1:] - one[:-1]).sum())
    crossing = (one > other).any() and (one < other).any()
    return bool(crossing and gap < np.abs(one - other).sum())


def looks_like_volume(column: Column) -> bool:
    """Whether the column holds large whole numbers that jump up and down."""
    (values,) = _values([column]).reshape(1, -1)
    if len(values) < 3 or not _is_whole(values) or np.median(values) < 1000:
        return False
    steps = np.diff(values)
    return bool(steps.min() < 0 < steps.max()) and not _is_steady(values, 0.2)


def looks_like_prices(column: Column) -> bool:
    """Whether the column holds positive numbers that keep moving, by small steps."""
    (values,) = _values([column]).reshape(1, -1)
    return _is_steady(values) and values.min() > 1e-30 and not _is_steady(values, 1e-9)


def unlabelled_closes(columns: Sequence[Column]) -> Sequence[Column]:
    """The closes among numbers with no header, or none if the numbers do not show them."""
    if len(columns) == 1:
        return columns
    extremes = bar_extremes(columns)
    if extremes in ((1, 2), (1, 0)):  # Most sites use the first order, and Coinbase the second.
        return [columns[4 if _has_adjusted(columns) else 3]]
    values = _values(columns)
    if extremes or not values.size:
        return []
    steady = [_is_steady(series) for series in values]
    whole = [_is_whole(series) for series in values]
    # This is a close and a volume. Two whole numbers could be one price split at its comma.
    if steady == [True, False] and whole == [False, True]:
        return columns[:1]
    # Columns that stay close together may be an open and a close, or a bid and an ask.
    if all(steady) and not any(whole) and np.median(values.max(0) / values.min(0)) > 1.1:
        return columns
    return []


def _has_adjusted(columns: Sequence[Column]) -> bool:
    """Whether the fifth number is Yahoo's adjusted close: the close times a steady factor ≤ 1."""
    if len(columns) != 6:
        return False
    close, fifth = _values(columns[3:5])
    return bool((fifth <= close).all()) and _is_steady(fifth / close, 1e-3)
