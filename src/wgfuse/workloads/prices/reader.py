"""`read_prices` checks each asset's dates and closes, and joins them into one table."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wgfuse.core.files import expanded
from wgfuse.workloads.prices import currencies
from wgfuse.workloads.prices.cells import MAX_CELLS, Column, optional, quote, too_large
from wgfuse.workloads.prices.counts import DAY
from wgfuse.workloads.prices.dates import NO_TIME, Times, read_times
from wgfuse.workloads.prices.grid import read_grid
from wgfuse.workloads.prices.layout import PriceSeries, TableLayout, find_layout
from wgfuse.workloads.prices.numbers import Mark, find_mark, read_closes
from wgfuse.workloads.prices.table import PriceTable, find_table

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class _Quotes:
    """The prices that a series has, with their times and their positions in its column."""

    series: PriceSeries
    positions: NDArray[np.intp]
    closes: NDArray[np.float64]
    times: NDArray[np.int64]
    offsets: NDArray[np.int64]


def read_prices(
    path: str | os.PathLike[str],
    *,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pandas.DataFrame:
    """Reads closing prices from a CSV, gzipped CSV or xlsx file.

    The layout, date format and decimal mark are detected, and adjusted closes are preferred. The
    keywords are needed only when the file is ambiguous, and the error then says which one to pass.
    This needs the `data` extra.

    Args:
        path: The file to read.
        dayfirst: Whether 01/02/2024 means 1 February rather than 2 January.
        decimal: The decimal mark, `"."` or `","`.
        sheet: The name of the sheet to read, if several hold prices.
        encoding: The encoding of a file that is not UTF-8, UTF-16 or Windows-1252, such as
            `"cp1251"`.

    Returns:
        A pandas table with a float64 column for each asset, indexed by date, oldest first. A
            missing price is NaN. A date or an asset with no price at all is left out.

    Raises:
        ValueError: Something cannot be read with certainty. The message names the row and the
            cause.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}.')
    pd = optional("pandas")
    file = expanded(path)
    stem = re.sub(r"(?<=.)(\.(csv|tsv|txt|xls[xm]))?(\.gz)?$", "", file.name, count=1, flags=re.I)

    table = find_table(read_grid(file, sheet, encoding))
    layout = find_layout(table, stem)
    if not layout.series:
        raise table.dates.refusal(0, "every price is missing. Export the prices again.")
    if decimal:
        mark = Mark(decimal, f'decimal="{decimal}"')
    else:
        columns = [series.closes for series in layout.series]
        mark = find_mark(columns, layout.others, table.grid.separator)
    blocks = {
        index: table.columns[index] for index in sorted({series.dates for series in layout.series})
    }
    times = read_times(blocks, layout.clocks, dayfirst)
    quotes = [_read(each, table, layout, times[each.dates], mark) for each in layout.series]
    assets, index, closes = _join(_align_times(quotes), table.grid.source)
    dates = pd.DatetimeIndex(index.view("datetime64[us]"), name="date")
    return pd.DataFrame(closes, index=dates, columns=assets)


def _read(
    series: PriceSeries, table: PriceTable, layout: TableLayout, times: Times, mark: Mark
) -> _Quotes:
    closes = read_closes(series.closes, mark)
    positions = np.flatnonzero(~np.isnan(closes))
    rows = positions if series.rows is None else np.asarray(series.rows)[positions]
    for row in rows[times.clock[rows] == NO_TIME][:1].tolist():
        raise table.columns[series.dates].refusal(
            row, "the row has a price but no date. Fill it in, or delete the row."
        )
    currencies.check_cells(series.closes)
    for column in layout.currencies:
        currencies.check_column(column, rows.tolist())
    grid = table.grid
    ends_the_file = series.closes.lines[-1] == grid.lines[-1]
    if grid.open_ended and ends_the_file and series.closes.index == len(grid.rows[-1]) - 1:
        _check_last(series.closes, closes)
    return _Quotes(series, positions, closes[positions], times.clock[rows], times.offset[rows])


def _check_last(column: Column, closes: NDArray[np.float64]) -> None:
    """Refuses a last price that has fewer digits than the others, as in a truncated file."""
    *earlier, last = (len(re.sub(r"^.*[.,]|^\d*$", "", cell)) for cell in column.cells[-30:])
    lost_decimals = len(earlier) >= 20 and len(set(earlier)) == 1 and last < earlier[0]
    lost_digits = bool(earlier) and not last and closes[-1] < closes[-2] / 5
    at_the_mark = bool(earlier) and re.search(r"\d[.,]$", column.cells[-1])
    if (lost_digits or lost_decimals or at_the_mark) and not np.isnan(closes[-1]):
        raise column.refusal(
            -1,
            f"{quote(column.cells[-1])} seems cut short, after {column.cite(-2)}. "
            "Download the file again, or end the line if the price is right.",
        )


def _distinct(values: NDArray[np.int64]) -> int:
    return len(values) and 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def _on_the_eve(times: NDArray[np.int64]) -> bool:
    """Whether bars run from Sunday evening to Thursday evening, as Tokyo's days do in UTC."""
    days, clocks = np.divmod(times, DAY)
    weekdays = set(((days + 3) % 7).tolist())
    return weekdays == {6, 0, 1, 2, 3} and bool((clocks >= DAY // 2).all())


def _past_midnight(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Moves London's daily bars to their own dates.

    In UTC, London's midnight is 00:00 in winter, but 23:00 of the day before in summer.
    """
    hour, clocks = DAY // 24, times % DAY
    moved: NDArray[np.int64] = times + hour * (clocks > 0)
    british = np.array_equal(np.unique(clocks), [0, DAY - hour])
    return moved if british and _distinct(moved) == _distinct(times) else times


def _align_times(quotes: Sequence[_Quotes]) -> Sequence[_Quotes]:
    """Drops the time of day from daily bars, and keeps it for intraday ones."""
    quotes = [replace(each, times=_past_midnight(each.times)) for each in quotes]
    instants = [_distinct(each.times - each.offsets) for each in quotes]
    daily = instants == [_distinct(each.times // DAY) for each in quotes]
    if daily and not any(_on_the_eve(each.times) for each in quotes):
        return [replace(each, times=each.times // DAY * DAY) for each in quotes]
    # When summer time ends, the clock shows one hour twice. Only UTC keeps those bars apart.
    if instants != [_distinct(each.times) for each in quotes]:
        return [replace(each, times=each.times - each.offsets) for each in quotes]
    return quotes


def _join(
    quotes: Sequence[_Quotes], source: str
) -> tuple[list[str], NDArray[np.int64], NDArray[np.float64]]:
    by_asset: dict[str, list[_Quotes]] = defaultdict(list)
    for each in quotes:
        by_asset[str(each.series.asset)].append(each)
    index = np.unique(np.concatenate([each.times for each in quotes]))
    if len(index) * len(by_asset) > MAX_CELLS:
        raise too_large(source, f"{MAX_CELLS:,} cells with one column an asset")
    table = np.full((len(by_asset), len(index)), np.nan)
    for closes, parts in zip(table, by_asset.values(), strict=True):
        for part in parts:
            closes[np.searchsorted(index, part.times)] = part.closes
        # Of two prices for one time, only one has been kept, so the other now differs.
        for part in parts:
            for at in np.flatnonzero(closes[np.searchsorted(index, part.times)] != part.closes):
                raise _conflict(parts, int(part.times[at]))
    return list(by_asset), index, table.T


def _conflict(parts: Sequence[_Quotes], time: int) -> ValueError:
    (price, first, first_at), *later = (
        (part.closes[at], part.series.closes, int(part.positions[at]))
        for part in parts
        for at in np.flatnonzero(part.times == time)
    )
    column, at = next((column, at) for other, column, at in later if other != price)
    when = np.datetime_as_string(np.datetime64(time, "us"), unit="auto")
    elsewhere = "" if column.index == first.index else f", column {first.index + 1}"
    return column.refusal(
        at,
        f"{quote(column.cells[at])} is a second price of {parts[0].series.asset} for {when}, "
        f"after {first.cite(first_at)}{elsewhere}. Delete one of them.",
    )
