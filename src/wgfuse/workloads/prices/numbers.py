"""Parses prices, and infers a file's decimal mark."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median

import numpy as np
from numpy.typing import NDArray

from wgfuse.workloads.prices.cells import Column, WorkbookNumber, optional, quote

_MISSING = re.compile(
    r"[-\u2013\u2014\u2026.?*$€£ ]{0,4}|null|none|nil|nan|nat|<na>|\\n|missing|holiday|closed"
    r"|no data|k\. ?a\.|н/д|n[./]? ?[adv]\.?|#(n/?[adv]|н/д)\b.*",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"\d+(\.\d+)?")
_DECORATED = re.compile(
    r"(?P<minus>[-(]?)\+?(?P<before>(?:[^\d.,+-]+\.(?= )|[^\d.,+-]*)) ?(?P<sign>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)(?:[.,]-?)?(?P<after>[^\d()-]*)[)-]?"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}([{other}' ])(?:\d{{2,3}}\1)*\d{{3}})"
        rf"(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_EITHER_WAY = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
_TYPOGRAPHY = str.maketrans(
    "\u00a0\u202f\u2009\u2019\u2212\u2013\uff0e\uff0c", "   '--.,", "\u200e\u200f\u200b"
)
_SIGNS = "p r kr fr sfr rs rp rm zł kč ft lei tl 円 元 원 ₽ руб р грн лв gbx usdt usdc btc eth euro"  # noqa: RUF001
_MARK_NAMES = {".": "point", ",": "comma"}


def is_missing(cell: str) -> bool:
    return not cell or _MISSING.fullmatch(cell) is not None


def is_currency(text: str) -> bool:
    """Whether this is a sign such as $, R$ or zł, or a code such as USD."""
    if 0 < len(text) <= 3 and any(unicodedata.category(sign) == "Sc" for sign in text):
        return True
    return 0 < len(text) <= 5 and text.lower().rstrip(".") in _currencies()


@cache
def _currencies() -> frozenset[str]:
    codes = optional("babel.numbers").list_currencies()
    return frozenset([*map(str.lower, codes), *_SIGNS.split()])


def parse(cell: str, mark: str) -> float | None:
    """The cell's number if `mark` is the decimal mark, or None if it cannot be one."""
    if isinstance(cell, WorkbookNumber):
        return float(cell)
    text = cell.translate(_TYPOGRAPHY)
    match = _DECORATED.fullmatch(text) if len(text) <= 80 else None
    if not match or not (shape := _DIGITS[mark].fullmatch(digits := match["digits"])):
        return None
    for unit in match["before"].strip(), match["after"].strip():
        if unit and not is_currency(unit):
            return None
    value = float((digits.replace(shape[1], "") if shape[1] else digits).replace(",", "."))
    negative = match["minus"] or match["sign"] == "-" or (text[-1] == "-" and text[-2] not in ".,")
    return -value if negative else value


def unit_of(cell: str) -> str:
    """The currency that is written beside a price, if any."""
    match = _DECORATED.fullmatch(cell.translate(_TYPOGRAPHY)) if len(cell) <= 80 else None
    units = (match["before"].strip(), match["after"].strip()) if match else ()
    return max(units, key=len, default="")  # In "$10 CAD", the code is the more specific.


def is_number(cell: str) -> bool:
    return parse(cell, ".") is not None or parse(cell, ",") is not None


@dataclass(frozen=True)
class Mark:
    """A file's decimal mark, and the cell or option that established it, for error messages."""

    sign: str
    witness: str


def find_mark(closes: Sequence[Column], others: Sequence[Column], separator: str) -> Mark:
    """Infers the decimal mark. Only a number like 1,234 or 1.234 needs evidence from others."""
    for column in *closes, *others:
        for at, cell in enumerate(column.cells):
            if sign := _only_mark(cell):
                return Mark(sign, column.cite(at))
    for column in closes:
        for at in _doubtful(column):
            return Mark(_settle(column, at, others, separator), column.cite(at))
    return Mark(".", "the file")


def _only_mark(cell: str) -> str | None:
    if ("." not in cell and "," not in cell) or isinstance(cell, WorkbookNumber):
        return None
    marks = [mark for mark in ".," if parse(cell.rstrip("%KMB"), mark) is not None]
    return marks[0] if len(marks) == 1 else None


def _doubtful(column: Column) -> Iterator[int]:
    for at, cell in enumerate(column.cells):
        if _EITHER_WAY.fullmatch(cell) and not isinstance(cell, WorkbookNumber) and is_number(cell):
            yield at


def _settle(column: Column, at: int, others: Sequence[Column], separator: str) -> str:
    cell = column.cells[at]
    # One asset's prices are of similar size, so 1,002 is 1002 beside 998, and 1.002 beside 1.
    doubtful = set(_doubtful(column))
    sure = [parse(text, ".") for row, text in enumerate(column.cells) if row not in doubtful]
    if known := [value for value in sure if value and value > 0]:
        for mark in ".,":
            typical = median(parse(column.cells[row], mark) or 0 for row in doubtful)
            if 0.1 < typical / median(known) < 10:
                return mark
    # A program that groups with points separates with semicolons, and groups the volume too.
    ungrouped = (len(text) > 3 and text.isdecimal() for other in others for text in other.cells)
    if "." in re.sub(r"^\D+|\D+$", "", cell) and (
        separator == "," or (separator not in ("", ";") and any(ungrouped))
    ):
        return "."
    low, high = sorted(parse(cell, mark) or 0 for mark in ".,")
    raise column.refusal(
        at,
        f"{quote(cell)} is ambiguous: it could be {low:g} or {high:g}, and nothing in the file "
        'shows its decimal mark. Pass decimal="." or "," (--decimal).',
    )


def read_closes(column: Column, mark: Mark) -> NDArray[np.float64]:
    """One asset's prices, with NaN where one is missing."""
    plain, point = _PLAIN.fullmatch, mark.sign == "."
    closes = np.array(
        [
            float(cell) if point and plain(cell) else _read_close(column, at, mark)
            for at, cell in enumerate(column.cells)
        ],
        dtype=np.float64,
    )
    for at in np.flatnonzero((closes <= 0) | np.isinf(closes))[:1].tolist():
        cause = "not positive" if closes[at] <= 0 else "too large"
        raise column.refusal(
            at,
            f"the price {quote(column.cells[at])} is {cause}. "
            "Correct it, or leave the cell empty if there is no price.",
        )
    _check_strays(column, closes, mark)
    return closes


def _read_close(column: Column, at: int, mark: Mark) -> float:
    cell = column.cells[at]
    if is_missing(cell):
        return math.nan
    if (value := parse(cell, mark.sign)) is not None:
        return value
    if cell.startswith("="):
        problem = "the formula has no saved result. Open the file in a spreadsheet and save it."
    elif is_number(cell):
        problem = (
            f"{quote(cell)} does not fit the decimal {_MARK_NAMES[mark.sign]} of {mark.witness}. "
            "Use one decimal mark throughout."
        )
    else:
        problem = (
            f"{quote(cell)} is not a price. Correct it, or leave the cell empty if there is none."
        )
    raise column.refusal(at, problem)


def _check_strays(column: Column, closes: NDArray[np.float64], mark: Mark) -> None:
    """Refuses 1,234 next to 1.233, which is a mistyped decimal mark and not a real rise."""
    present = np.flatnonzero(~np.isnan(closes))
    for step in np.flatnonzero(np.abs(np.diff(np.log10(closes[present]))) > 2.5).tolist():
        pair = present[step : step + 2].tolist()
        for at, neighbour in pair, pair[::-1]:
            cell = column.cells[at]
            other = parse(cell, "," if mark.sign == "." else ".")
            if other and 0.5 < other / float(closes[neighbour]) < 2:
                raise column.refusal(
                    at,
                    f"{quote(cell)} reads as {closes[at]:g}, far from {column.cite(neighbour)}. "
                    "Use one decimal mark throughout.",
                )
