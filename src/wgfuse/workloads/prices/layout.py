"""Decides which columns hold closes, and of which assets, in each supported layout."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from wgfuse.core.errors import warn
from wgfuse.workloads.prices.cells import Column, Row, quote
from wgfuse.workloads.prices.currencies import names_several
from wgfuse.workloads.prices.numbers import is_missing
from wgfuse.workloads.prices.shapes import (
    CellKind,
    kind_of,
    looks_like_bars,
    looks_like_prices,
    looks_like_volume,
    unlabelled_closes,
)
from wgfuse.workloads.prices.table import PriceTable
from wgfuse.workloads.prices.tickers import is_ticker, rows_by_ticker, ticker_column, title_ticker
from wgfuse.workloads.prices.words import (
    Field,
    Meaning,
    among_tickers,
    could_be_ticker,
    field_of,
    is_symbol,
    is_unit,
    meaning_of,
    read_labels,
)

# These tickers of large companies look like header words in a file that is all in lower case.
_LOWER_CASE_TICKERS = ("low", "ma", "open", "t")
_NOT_CLOSES = frozenset(
    map(Meaning, (Field.OPEN, Field.HIGH, Field.LOW, Field.VOLUME, Field.OTHER))
)


@dataclass(frozen=True)
class PriceSeries:
    """One asset's closes. `rows` says which rows of the table they are, if not all of them."""

    asset: str
    closes: Column
    field: Field
    dates: int
    rows: Sequence[int] | None = None


@dataclass(frozen=True)
class TableLayout:
    """A table's series, the time-of-day column for each date column, and its other numbers."""

    series: Sequence[PriceSeries]
    clocks: dict[int, Column]
    others: Sequence[Column]
    currencies: Sequence[Column]  # These columns each name more than one currency.


def find_layout(table: PriceTable, stem: str) -> TableLayout:
    """Finds each asset's closes. An asset that the table does not name is called `stem`."""
    kinds = [
        CellKind.DATES if column is table.dates else kind_of(column) for column in table.columns
    ]
    tickers = ticker_column(table, kinds)
    numeric = [
        column
        for column, kind in zip(table.columns, kinds, strict=True)
        if column is not tickers and _may_hold_prices(column, kind, table)
    ]
    if not numeric:
        raise table.dates.refusal(
            0, "there are no prices beside the dates. Export them again, with a column of closes."
        )
    long = tickers is not None
    if table.main is None:
        closes = _without_header(table, numeric, stem, long)
    else:
        closes = _with_header(table, numeric, long)

    blocks = _date_columns(table, kinds)
    if len({asset for _, (_, asset) in closes}) == 1:
        # One asset's other dates, such as that of an update, start no block.
        blocks = [at for at in blocks if table.columns[at].label == table.dates.label]
    blocks = blocks or [table.dates.index]

    def dates_of(column: Column) -> int:
        return blocks[max(0, bisect(blocks, column.index) - 1)]

    series = [
        PriceSeries(asset or stem, column, field, dates_of(column))
        for column, (field, asset) in closes
    ]
    if tickers:
        assets = rows_by_ticker(tickers, table.dates, [column for column, _ in closes])
        series = [
            replace(each, asset=asset, closes=each.closes.take(rows), rows=rows)
            for (asset, rows), each in product(assets.items(), series)
        ]
    chosen = {column.index for column, _ in closes}
    others = [
        column
        for column, kind in zip(table.columns, kinds, strict=True)
        if kind in (CellKind.NUMBERS, CellKind.PERCENTS) and column.index not in chosen
        if column is not tickers
    ]
    clocks: dict[int, Column] = {}
    for column, kind in zip(table.columns, kinds, strict=True):
        if kind == CellKind.CLOCKS:
            clocks.setdefault(dates_of(column), column)
    currencies = [
        column
        for column, kind in zip(table.columns, kinds, strict=True)
        if kind in (CellKind.TEXT, CellKind.EMPTY)
        and column is not tickers
        and column.index not in chosen
        if names_several(column)
    ]
    return TableLayout(_best_of_each(series), clocks, others, currencies)


def _may_hold_prices(column: Column, kind: CellKind, table: PriceTable) -> bool:
    before = column.index < table.dates.index
    if before and kind == CellKind.ROW_NUMBERS and "0" in (column.cells[0], column.cells[-1]):
        return False  # pandas puts the name of a level, such as "Price", above its row numbers.
    if field_of(column.label).is_close:
        return kind in (CellKind.NUMBERS, CellKind.ROW_NUMBERS, CellKind.TEXT, CellKind.EMPTY)
    if kind == CellKind.ROW_NUMBERS:
        # A short named column of 1, 2, 3 is more likely a toy example than row numbers.
        return is_symbol(column.label) or (not before and len(column.cells) <= 5)
    # Row numbers are no longer consecutive once pandas has sorted or filtered the rows.
    numbering = before and column.label.lower() in ("", "index")
    return kind == CellKind.NUMBERS and not (
        numbering and all(map(str.isdecimal, column.cells[:100]))
    )


def _date_columns(table: PriceTable, kinds: Sequence[CellKind]) -> list[int]:
    """The column of dates of each block, where blocks stand side by side."""
    blocks: list[int] = []
    priced = True
    for column, kind in zip(table.columns, kinds, strict=True):
        if column is table.dates and not priced:
            blocks[-1] = column.index
        elif kind == CellKind.DATES and priced:
            blocks.append(column.index)
            priced = False
        elif kind == CellKind.NUMBERS and blocks:
            priced = True
    return blocks


def _without_header(
    table: PriceTable, numeric: Sequence[Column], stem: str, long: bool
) -> list[tuple[Column, Meaning]]:
    closes = unlabelled_closes(numeric)
    if not closes or (long and len(closes) > 1):
        raise table.dates.refusal(
            0,
            "there is no header, and the numbers do not show which of them are closes. "
            'Add a header row with "Close" or a ticker above each price.',
        )
    if len(closes) == 1:
        return [(closes[0], Meaning(Field.CLOSE, title_ticker(table.above)))]
    return [
        (column, Meaning(Field.CLOSE, f"{stem}_{number}"))
        for number, column in enumerate(closes, 1)
    ]


def _with_header(
    table: PriceTable, numeric: Sequence[Column], long: bool
) -> list[tuple[Column, Meaning]]:
    assert table.main is not None
    at, meanings = _field_row(table, table.main, numeric)
    if at == table.main and not long:
        meanings = among_tickers([column.label for column in numeric], meanings)
    if at == table.main and _is_wide(numeric, meanings, long):
        closes = _named_by_label(numeric, meanings)
        if (long and len(closes) > 1) or (
            not all(is_symbol(column.label) for column, _ in closes)
            and looks_like_bars([column for column, _ in closes])
        ):
            closes = []
    else:
        closes = _named_by_field(table, at, numeric, meanings)
    if not closes:
        labels = ", ".join(quote(table.above[at][column.index]) for column in numeric[:8])
        raise table.grid.refusal(
            table.top + at,
            f'none of the columns {labels} is known to hold closes. Name that column "Close". '
            "If the names look garbled, pass encoding (--encoding).",
        )
    return closes


def _merged(row: Row) -> list[str]:
    """Repeats each label over the empty cells after it, which merged cells leave behind."""
    label = ""
    return [label := cell or label for cell in row]


def _field_row(
    table: PriceTable, main: int, numeric: Sequence[Column]
) -> tuple[int, list[Meaning]]:
    """The header row that tells closes from other numbers: the main one, unless it has tickers."""
    labels = [column.label for column in numeric]
    meanings = read_labels(labels)
    of_tickers = field_of(table.above[main][table.dates.index]).is_asset
    if not of_tickers and any(field.is_close for field, _ in meanings):
        return main, meanings
    repeated = len(set(labels)) < len(labels) or not all(labels)
    for at in sorted(range(len(table.above)), key=lambda at: abs(at - main))[1:4]:
        row = _merged(table.above[at])
        other = read_labels([row[column.index] for column in numeric])
        tells_apart = repeated and any(field.is_close for field, _ in other)
        covers_all = all(field <= Field.VOLUME and not asset for field, asset in other)
        is_title = not any(table.above[at][column.index] for column in numeric)
        if (tells_apart or covers_all) and not is_title:
            return at, other
    return main, [Meaning(Field.UNKNOWN)] * len(labels) if of_tickers else meanings


def _is_wide(numeric: Sequence[Column], meanings: Sequence[Meaning], long: bool) -> bool:
    """Whether unknown labels are assets, rather than further facts about the one asset."""
    closes = [meaning for meaning in meanings if meaning.field.is_close]
    unknown = [
        column.label
        for column, (field, _) in zip(numeric, meanings, strict=True)
        if field == Field.UNKNOWN
    ]
    fields = {field for field, _ in meanings}
    if not closes:
        return True
    if not unknown or long or {Field.HIGH, Field.LOW} <= fields:
        return False
    best = min(
        (field for field, asset in closes if not asset or is_unit(asset)), default=Field.VALUE
    )
    return best == Field.VALUE or (best > Field.CLOSE and all(map(is_symbol, unknown)))


def _named_by_label(
    numeric: Sequence[Column], meanings: Sequence[Meaning]
) -> list[tuple[Column, Meaning]]:
    bars = {Field.HIGH, Field.LOW} <= {field for field, _ in meanings}
    several = sum(field == Field.UNKNOWN for field, _ in meanings) > 1
    labels = {column.label for column in numeric}
    closes = []
    for column, (field, asset) in zip(numeric, meanings, strict=True):
        if not column.label:
            at = next(at for at, cell in enumerate(column.cells) if not is_missing(cell))
            raise column.refusal(
                at,
                f"{quote(column.cells[at])} has no name above it. Name the column, or delete it.",
            )
        if (
            field == Field.UNKNOWN
            and len(numeric) > 1
            and not is_symbol(column.label)
            and looks_like_volume(column)
        ):
            raise column.refusal(
                0,
                "its numbers jump about as volumes do. "
                'Name the column "Volume", or with a ticker in capitals if it holds prices.',
            )
        if field.is_close and asset:
            closes.append((column, Meaning(field, asset)))
        elif (
            field.is_close
            or field in (Field.UNKNOWN, Field.NAME)
            or (
                (could_be_ticker(column.label) or (several and column.label in _LOWER_CASE_TICKERS))
                and not (bars and field.is_bar)
            )
        ):
            closes.append((column, Meaning(Field.CLOSE, column.label)))
        elif several and not bars and asset not in labels and looks_like_prices(column):
            warn(
                f"{column.source}: {column} is left out, as its name is not that of a price. If it "
                "is an asset, name it by its ticker."
            )
    # Beside a high and a low, one unknown label may be the close, but several are a guess.
    return [] if bars and len(closes) > 1 else closes


def _named_by_field(
    table: PriceTable, field_row: int, numeric: Sequence[Column], meanings: Sequence[Meaning]
) -> list[tuple[Column, Meaning]]:
    closes = [pair for pair in zip(numeric, meanings, strict=True) if pair[1].field.is_close]
    if field_row != table.main:
        # A heading such as "Prices" may span a volume too.
        closes = [
            (column, meaning)
            for column, meaning in closes
            if could_be_ticker(column.label) or meaning_of(column.label) not in _NOT_CLOSES
        ]
    if any(field < Field.VALUE for _, (field, _) in closes):
        # Beside a close, a "value" is the turnover, so it cannot stand in for an empty one.
        closes = [pair for pair in closes if pair[1].field < Field.VALUE]
    assets = {asset for _, (_, asset) in closes}
    if "" in assets:
        plain = min(field for _, (field, asset) in closes if not asset)
        closes = [
            (column, Meaning(field))
            for column, (field, asset) in closes
            if not asset or field < plain
        ]
    elif len(assets) == 1 and is_unit(*assets):
        closes = [(column, Meaning(field)) for column, (field, _) in closes]
    else:
        return closes
    names = _names_above(table, field_row, closes)
    return [
        (replace(column, label=column.label or name), Meaning(field, name))
        for (column, (field, _)), name in zip(closes, names, strict=True)
    ]


def _names_above(
    table: PriceTable, field_row: int, closes: list[tuple[Column, Meaning]]
) -> list[str]:
    """The asset of each column of closes, from another header row or from a title."""
    fields = [field for _, (field, _) in closes]
    several = len(set(fields)) < len(fields)
    rows = sorted(
        (at for at in range(len(table.above)) if at != field_row),
        key=lambda at: (at != table.main, not _is_ticker_row(table, at), abs(at - field_row)),
    )
    for at in rows:
        row = _merged(table.above[at])
        names = [row[column.index] for column, _ in closes]
        if not all(names) or len(set(zip(names, fields, strict=True))) < len(names):
            continue
        over = not table.above[at][table.dates.index] and len(set(names)) == 1
        if at == table.main or several or (over and is_ticker(names[0])):
            return names
        if _is_ticker_row(table, at) and len(set(names)) == 1 and len(set(row)) == 2:
            return names
    if several:
        first, second = _first_twins(closes)
        if first.cells != second.cells:
            raise second.refusal(
                0,
                f"columns {first.index + 1} and {second.index + 1} both hold closes, and nothing "
                "names their assets. Put a ticker above each, or delete one.",
            )
    return [title_ticker(table.above[:field_row])] * len(closes)


def _first_twins(closes: list[tuple[Column, Meaning]]) -> tuple[Column, Column]:
    seen: dict[Field, Column] = {}
    twins = ((seen.setdefault(field, column), column) for column, (field, _) in closes)
    return next(pair for pair in twins if pair[0] is not pair[1])


def _is_ticker_row(table: PriceTable, at: int) -> bool:
    return field_of(next(filter(None, table.above[at]), "")).is_asset


def _best_of_each(series: Sequence[PriceSeries]) -> list[PriceSeries]:
    """Keeps the most preferred kind of close that each asset has any prices for."""
    present = [each for each in series if not all(map(is_missing, each.closes.cells))]
    best: dict[str, Field] = {}
    for each in present:
        best[each.asset] = min(each.field, best.get(each.asset, each.field))
    return [each for each in present if each.field == best[each.asset]]
