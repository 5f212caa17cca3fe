"""Finds the table in a grid: its dates, its rows, and its header among titles and footers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest

from wgfuse.workloads.prices.cells import Column, Grid, Row, spread
from wgfuse.workloads.prices.counts import is_count
from wgfuse.workloads.prices.dates import is_date
from wgfuse.workloads.prices.numbers import is_missing, is_number
from wgfuse.workloads.prices.words import (
    Field,
    field_of,
    is_summary,
    is_symbol,
    is_unit,
    meaning_of,
    names_time,
)

_HEADER_ROWS = 50
_EVENT = re.compile(r"[\d.,:/$ ]+(cash |stock )?(dividend[eo]?|splits?|capital gains?)", re.I)


@dataclass(frozen=True)
class PriceTable:
    """The dated rows by column, labelled from the main header row if there is one."""

    grid: Grid
    columns: Sequence[Column]
    dates: Column
    above: Sequence[Row]
    """Titles and header rows, each as wide as the table."""
    top: int
    """The index in the grid of the first row of `above`."""
    main: int | None
    """The index in `above` of the main header row."""


def is_record(row: Row) -> bool:
    """Whether the row could hold a date and a price."""
    cells = row
    if len(row) > 24:
        cells = (*islice(filter(None, row), 12), *islice(filter(None, reversed(row)), 12))
    numbers = [cell for cell in cells if is_number(cell) or cell.startswith("=")]
    if len(numbers) > 1 and any(map(is_count, numbers)):
        return True
    return bool(numbers) and any(map(is_date, cells))


def find_table(grid: Grid) -> PriceTable:
    if not grid.rows:
        raise ValueError(f"{grid.source}: it is empty. Export the prices again.")
    index = _date_column(grid)
    first, last = _extent(grid, index)
    top = max(0, first - _HEADER_ROWS)
    above = list(grid.rows[top:first])
    repeats = set(above)
    body = [
        at
        for at in range(first, last + 1)
        if grid.rows[at] not in repeats and not _is_event(grid.rows[at])
    ]
    if not any(_is_dated(grid.rows[at], index) for at in body):
        raise grid.refusal(first, "it lists dividends or splits, not prices. Export the prices.")
    sample = [grid.rows[body[at]] for at in spread(len(body), 20)]
    priced = {at for row in sample for at, cell in enumerate(row) if is_number(cell)} - {index}
    main = _main_row(above, index, priced)
    if main is not None and _lacks_corner(above[main], sample[0], index, grid.separator):
        above[main] = ("", *above[main])
    labels = () if main is None else above[main]
    if grid.separator:
        _check_widths(grid, body, labels, max(priced | {index}) + 1, index)
    _check_footer(grid, last, index, priced, repeats)

    lines = [grid.lines[at] for at in body]
    by_column = zip_longest(*(grid.rows[at] for at in body), fillvalue="")
    columns = [
        Column(grid.source, at, cells, lines, _cell(labels, at))
        for at, cells in enumerate(by_column)
    ]
    above = [tuple(_cell(row, at) for at in range(len(columns))) for row in above]
    return PriceTable(grid, columns, columns[index], above, top, main)


def _cell(row: Row, index: int) -> str:
    return row[index] if index < len(row) else ""


def _date_column(grid: Grid) -> int:
    """The column that its label, or else its content, marks best as the rows' dates."""
    count = len(grid.rows)
    picked = sorted({*range(min(count, 10)), *spread(count, 30), count - 1})
    sample = [grid.rows[at] for at in picked]
    sample = [row for row in sample if is_record(row)] or sample
    candidates = []
    for index, cells in enumerate(zip_longest(*sample, fillvalue="")):
        present = [cell for cell in cells if not is_missing(cell)]
        written = sum(map(is_date, present))
        if 2 * (written + sum(map(is_count, present))) < max(1, len(present)):
            continue
        label = _label_above(grid, index)
        if names_time(label) or written or _counts_time(present, label, index):
            rank = meaning_of(label).field
            if not names_time(label) and rank != Field.OTHER:
                rank = Field.UNKNOWN
            candidates.append((2 * len(present) < len(sample), rank, not written, index))
    if not candidates:
        raise _no_dates(grid)
    return min(candidates)[-1]


def _no_dates(grid: Grid) -> ValueError:
    for at, row in enumerate(grid.rows[:_HEADER_ROWS]):
        if sum(map(is_date, row[:12])) > 2:
            return grid.refusal(at, "the dates run across. Transpose the table, so they run down.")
    at = min(1, len(grid.rows) - 1)
    return grid.refusal(
        at,
        f"there is no date in {grid.quote(at)}, nor a column of dates below it. "
        "Give each row a date like 2024-01-31 and a price, under a header like Date,Close.",
    )


def _label_above(grid: Grid, index: int) -> str:
    """A word for dates above the column's first date, or else the nearest text there."""
    label = ""
    for row in grid.rows[: 4 * _HEADER_ROWS]:
        if _is_dated(row, index) and is_record(row):
            break
        if not field_of(label).is_time:
            label = _cell(row, index) or label
    return label


def _counts_time(cells: Sequence[str], label: str, index: int) -> bool:
    """Whether numbers with no word for dates above them are dates, not prices or volumes."""
    field = field_of(label)
    if index > 2 or (field == Field.OTHER and not label.startswith("Unnamed")):
        return False
    counts = [cell.removesuffix(".0") for cell in cells if is_count(cell)]
    if any(len(count.partition(".")[0]) < 8 for count in counts):
        # Serial days look just like prices of five digits.
        whole = all(count.isdecimal() for count in counts)
        if not whole or is_symbol(label) or field < Field.UNKNOWN:
            return False
    elif all(len(count) == 8 for count in counts) or field.is_asset:
        return field != Field.VOLUME
    elif field <= Field.VOLUME:
        return False
    keys = [(len(count), count) for count in counts]
    rises = sum(before < after for before, after in pairwise(keys))
    falls = sum(before > after for before, after in pairwise(keys))
    return min(rises, falls) <= len(keys) // 8 or all(len(count) >= 13 for count in counts)


def _is_dated(row: Row, index: int) -> bool:
    return is_date(cell := _cell(row, index)) or is_count(cell)


def _extent(grid: Grid, index: int) -> tuple[int, int]:
    """The first and the last row of the table. Every row between them has to be read."""
    rows, everywhere = grid.rows, range(len(grid.rows))
    dated = (at for at in everywhere if _is_dated(rows[at], index))
    earliest = next(dated)
    first = earliest if is_record(rows[earliest]) else None
    if first is None:
        first = next((at for at in dated if is_record(rows[at])), earliest)
    # Blocks side by side end in different rows, so any of their dates continues the table.
    blocks = [index, *(at for at, cell in enumerate(rows[first]) if is_date(cell))]

    def continues(at: int) -> bool:
        return any(_is_dated(rows[at], block) for block in blocks)

    last = next((at for at in reversed(everywhere) if continues(at) and is_record(rows[at])), first)
    while last + 1 < len(rows) and continues(last + 1):
        last += 1
    while first and (_is_dated(rows[first - 1], index) or _lost_its_date(rows, first - 1, index)):
        first -= 1
    return first, max(first, last)


def _lost_its_date(rows: Sequence[Row], at: int, index: int) -> bool:
    """Whether a row above the first good one holds prices, rather than tickers such as 7203."""
    row, corner = rows[at], _cell(rows[at], index)
    numbers = [
        cell
        for cell, below in zip(row, rows[at + 1], strict=False)
        if is_number(cell) and (is_number(below) or is_missing(below))
    ]
    words = [field_of(cell) for cell in row if not is_symbol(cell) or cell == corner]
    if not numbers or any(field.is_time or field.is_asset for field in words):
        return False
    previous = [cell for cell in rows[at - 1] if cell] if at else []
    if len(set(previous)) == len(previous) > 1 and field_of(_cell(rows[at - 1], index)).is_time:
        return True
    tickers = all(cell.isdecimal() and len(cell) >= 4 for cell in numbers)
    return not tickers or corner[:1].isdigit() or corner.startswith("#")


def _is_event(row: Row) -> bool:
    """Whether the row reports a dividend or a split in place of prices, as Yahoo's pages do."""
    text = "".join(row).lower()
    if "divid" not in text and "split" not in text and "gain" not in text:
        return False
    return any(map(_EVENT.fullmatch, row)) and not any(map(is_number, row))


def _main_row(above: Sequence[Row], index: int, priced: set[int]) -> int | None:
    """The row that names the columns, as opposed to titles, details of the export and units."""
    dated, named, weak = [], [], []
    for at, row in enumerate(above):
        corner = _cell(row, index)
        labels = [cell for column in priced or range(len(row)) if (cell := _cell(row, column))]
        if not labels or any(map(is_date, row)):
            continue
        if field_of(corner).is_time:
            dated.append(at)
        elif field_of(corner).is_asset or not (all(map(is_unit, labels)) or _is_detail(corner)):
            named += [at] if 2 * len(labels) >= len(priced) else []
        elif not corner:
            weak.append(at)  # Currencies are the assets only if nothing else names the columns.
    return max(dated or named or weak, default=None)


def _is_detail(corner: str) -> bool:
    """Whether a row that starts so describes the columns, as "Currency" and "Source" do."""
    return field_of(corner) == Field.OTHER and not corner.startswith(("Unnamed", "Year"))


def _lacks_corner(header: Row, row: Row, index: int, separator: str) -> bool:
    """Whether the header is one cell short because R wrote none above the row names.

    An unquoted decimal comma also makes the rows one cell longer, and must not be mistaken for
    this.
    """
    return (
        index == 0
        and len(header) == len(row) - 1
        and bool(row[-1] and header[0])
        and (field_of(header[0]) <= Field.VOLUME or is_symbol(header[0].partition(".")[0]))
        and not field_of(header[0]).is_time
        and (separator != "," or "." in row[1])
    )


def _filled(row: Row) -> int:
    """The row's width without the empty cells at its end."""
    width = len(row)
    while width and not row[width - 1]:
        width -= 1
    return width


def _check_widths(grid: Grid, body: Sequence[int], header: Row, needed: int, index: int) -> None:
    """Refuses a row with too many or too few cells, which would put prices under wrong names."""
    widths = [len(grid.rows[at]) for at in body]
    counts = Counter(widths)
    usual = max(counts, key=lambda width: (counts[width], width == len(header), width))
    room = len(header) or usual
    used = max(_filled(grid.rows[at]) for at in body if len(grid.rows[at]) == usual)
    for at, width in zip(body, widths, strict=True):
        if width > room and _filled(grid.rows[at]) > min(room, used):
            raise grid.refusal(
                at,
                f"{grid.quote(at)} has {width} cells, where the table has {room} columns. "
                "Name every column, and put numbers that contain the separator in quotes.",
            )
    if max(counts) < _filled(header):
        needed = _filled(header)
    for position, (at, width) in enumerate(zip(body, widths, strict=True)):
        row = grid.rows[at]
        if width >= needed:
            continue
        # Some programs leave off the empty cells of an asset that has no prices yet, or no more.
        in_a_run = widths[max(0, position - 1) : position + 2].count(width) > 1
        bare_date = width == index + 1 and at != body[-1]
        if _is_dated(row, index) and not bare_date and not (in_a_run and max(counts) >= needed):
            raise grid.refusal(
                at,
                f"{grid.quote(at)} is cut short: it has {width} of {max(room, needed)} cells. "
                "Complete the row, or delete it.",
            )


def _check_footer(grid: Grid, last: int, index: int, priced: set[int], repeats: set[Row]) -> None:
    """Refuses undated prices below the table. Notes and totals are allowed there."""
    for at in range(last + 1, len(grid.rows)):
        row = grid.rows[at]
        if at == last + 1 == len(grid.rows) - 1 and _is_stub(row, grid.rows[last], grid):
            raise grid.refusal(
                at, f"{grid.quote(at)} is cut short. Complete the row, or delete it."
            )
        numbers = any(is_number(cell) for column, cell in enumerate(row) if column in priced)
        if numbers and row not in repeats and not any(map(is_summary, row[: index + 2])):
            raise grid.refusal(
                at,
                f"{grid.quote(at)} has prices but no date. "
                "Write one like 2024-01-31, or delete the row.",
            )


def _is_stub(row: Row, whole: Row, grid: Grid) -> bool:
    """Whether the row is the start of one like `whole`."""
    stub, model = (
        re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", "\t".join(cells))) for cells in (row, whole)
    )
    return bool(grid.separator) and model.startswith(stub) and (grid.open_ended or "0" in stub)
