"""Checks that each asset has one currency, whether it is named in the cells or in a column."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

from wgfuse.workloads.prices.cells import Column, optional, quote
from wgfuse.workloads.prices.numbers import is_currency, is_missing, unit_of
from wgfuse.workloads.prices.words import Field, field_of, fold

_LABELS = frozenset(
    fold(word)
    for word in """currency currencies currencycode ccy cur curr crncy curcd curcdd währung whg
    devise monnaie moneda divisa moeda valuta valuutta waluta měna mena pénznem deviza parabirimi
    döviz matauang νόμισμα валюта 币种 货币 幣別 貨幣 通貨 통화""".split()  # noqa: SIM905
)
_OF_SOMETHING_ELSE = re.compile(r"divid|fee|commis|report|financ|fundam", re.IGNORECASE)
_SPELLINGS = {"GBp": "GBX", "p": "GBX", "ZAc": "ZAC", "US$": "USD", "U$": "USD", "EURO": "EUR"}


def names_several(column: Column) -> bool:
    """Returns whether the column names more than one currency.

    If its label is not a word for currency, every cell must be a currency code.
    """
    label = column.label
    words = map(fold, [label, *re.findall(r"[A-Z]?[a-z]+|[^\W_]+", label)])
    labelled = not _LABELS.isdisjoint(words)
    if _OF_SOMETHING_ELSE.search(label) or not (labelled or field_of(label) == Field.UNKNOWN):
        return False
    cells = [cell for cell in set(column.cells) if _says_something(cell)]
    codes = (is_currency(cell) and (len(cell) > 2 or not cell.isalpha()) for cell in cells)
    return len(cells) > 1 and (labelled or all(codes))


def check_cells(closes: Column) -> None:
    """Refuses a column whose prices are written with different currencies."""
    if re.search(r"[^\d.,]", "".join(closes.cells)):
        _check(closes, ((at, unit_of(cell)) for at, cell in enumerate(closes.cells)), "")


def check_column(currencies: Column, rows: Sequence[int]) -> None:
    """Refuses different currencies among `rows`, the rows in which one asset has a price."""
    cells = ((at, currencies.cells[at]) for at in rows)
    _check(currencies, cells, ' If each currency is an asset, name this column "Ticker".')


def _check(column: Column, units: Iterable[tuple[int, str]], advice: str) -> None:
    first_rows: dict[str, int] = {}
    for at, unit in units:
        if unit not in first_rows and _says_something(unit):
            for other, row in first_rows.items():
                if not _may_be_the_same(unit, other):
                    relation = "is" if advice else "is in"
                    raise column.refusal(
                        at,
                        f"{quote(column.cells[at])} {relation} another currency than "
                        f"{column.cite(row)}. Convert the prices to one.{advice}",
                    )
            first_rows[unit] = at


def _says_something(cell: str) -> bool:
    return is_currency(cell) or not is_missing(cell)


def _may_be_the_same(one: str, other: str) -> bool:
    """Whether two units may be one currency, as € and EUR are. A sign like $ fits several codes."""
    codes = [_code(one), _code(other)]
    symbols = (optional("babel.numbers").get_currency_symbol(code, "en") for code in codes)
    return codes[0] == codes[1] or any(
        code.isalpha() and not sign.isalpha() and symbol.endswith(sign)
        for code, symbol, sign in zip(codes, symbols, codes[::-1], strict=True)
    )


def _code(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit)
    if match := re.search(r"(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])", unit):  # As in "Euro (EUR)".
        unit = match[0] if is_currency(match[0]) else unit
    code = _SPELLINGS.get(unit, unit).upper().rstrip(".")
    return _SPELLINGS.get(code, code)
