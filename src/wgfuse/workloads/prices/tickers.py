"""Tickers that stand outside the header: in a column of a long table, or in a title."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from wgfuse.workloads.prices.cells import MAX_COLUMNS, Column, Row, too_large
from wgfuse.workloads.prices.numbers import is_missing, is_number
from wgfuse.workloads.prices.shapes import CellKind
from wgfuse.workloads.prices.table import PriceTable
from wgfuse.workloads.prices.words import Field, could_be_ticker, field_of, is_symbol, is_unit


def is_ticker(text: str) -> bool:
    """Whether text with no label is a ticker, rather than a currency or a word like CLOSE."""
    known = field_of(text) != Field.UNKNOWN and not could_be_ticker(text)
    return is_symbol(text) and not is_unit(text) and not known


def title_ticker(titles: Sequence[Row]) -> str:
    """The ticker in a title such as "AAPL" or "Symbol: AAPL"."""
    for row in titles:
        match re.split(r"\t|: +", "\t".join(filter(None, row)).lstrip("# ")):
            case [word, name, *_] if field_of(word) == Field.TICKER:
                return str(name)
            case [name] if is_ticker(name) and any(map(str.isalpha, name)):
                return str(name)
    return ""


def ticker_column(table: PriceTable, kinds: Sequence[CellKind]) -> Column | None:
    """The column that says which asset each row is about, if the table is long."""
    days = table.dates.cells
    distinct_days = len(set(days))
    ranked = []
    for column, kind in zip(table.columns, kinds, strict=True):
        field = field_of(column.label)
        if kind not in (CellKind.TEXT, CellKind.NUMBERS, CellKind.EMPTY):
            continue
        if not field.is_asset and (field != Field.UNKNOWN or not all(column.cells)):
            continue
        # Without a word for tickers above it, a column qualifies only by having no numbers.
        if not field.is_asset and (kind == CellKind.EMPTY or is_number(column.cells[0])):
            continue
        values = set(column.cells) - {""}
        numbers = [value for value in values if is_number(value)]
        # COIN and STOCK head columns of prices too, but no ticker has decimals.
        priced = len(numbers) == len(values) and not all(map(str.isdecimal, numbers))
        if priced or (kind == CellKind.EMPTY and values != {"NA"}):
            continue
        keys = set(zip(days, column.cells, strict=True))
        # An "id" that differs in every row merely counts them.
        tells_apart = len(keys) > distinct_days and (len(values) < len(days) or not numbers)
        surely = field <= Field.TICKER and not (numbers and could_be_ticker(column.label))
        if surely or tells_apart:
            ranked.append((False, field, column.index))
        elif len(values) == 1 and (field.is_asset or (table.main is None and is_ticker(*values))):
            ranked.append((True, field, column.index))
    return table.columns[min(ranked)[-1]] if ranked else None


def rows_by_ticker(
    tickers: Column, dates: Column, closes: Sequence[Column]
) -> dict[str, list[int]]:
    """Each asset's rows, in the order in which the assets first appear."""
    rows: dict[str, list[int]] = defaultdict(list)
    for at, ticker in enumerate(tickers.cells):
        rows[ticker].append(at)
    if len(rows) > MAX_COLUMNS:
        raise too_large(tickers.source, f"{MAX_COLUMNS:,} assets")
    for at in rows.pop("", []):
        if not all(is_missing(column.cells[at]) for column in closes):
            raise tickers.refusal(at, "the price has no ticker. Fill it in, or delete the row.")
    spellings: dict[str, list[str]] = defaultdict(list)
    for ticker in rows:
        spellings[unicodedata.normalize("NFKC", ticker).casefold().rstrip(".")].append(ticker)
    assets = {}
    for alike in spellings.values():
        # "aapl" is a slip for "AAPL", but BCpC and BCPC both trade, on the same days.
        every = sorted(chain.from_iterable(rows[ticker] for ticker in alike))
        if len(alike) > 1 and len({dates.cells[at] for at in every}) == len(every):
            assets[max(alike, key=lambda ticker: len(rows[ticker]))] = every
        else:
            assets |= {ticker: rows[ticker] for ticker in alike}
    return assets
