"""Dates that are one number: 20240131, a spreadsheet's serial day, or an epoch time."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from decimal import Decimal

from wgfuse.workloads.prices.cells import Column, quote

# Times are counted in microseconds since 1970.
SECOND = 10**6
DAY = 86_400 * SECOND
EPOCH = datetime(1970, 1, 1)
_SERIAL_OF_EPOCH = 25_569
_EPOCH_UNITS = [Decimal(SECOND), Decimal(1000), Decimal(1), Decimal("0.001")]

PACKED = re.compile(r"((?:18|19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(\d\d)?(\d\d)?(\d\d)?(?:\.0+)?")
COUNT = re.compile(r"-?\d{1,19}([.,]\d+)?([eE]\+?\d\d?)?")


def is_count(cell: str) -> bool:
    """Whether the cell is a number that could stand for a date, as a price or a volume may."""
    if not COUNT.fullmatch(cell):
        return False
    return PACKED.fullmatch(cell) is not None or _counted(_decimal(cell)) is not None


def not_a_date(column: Column, at: int) -> ValueError:
    return column.refusal(
        at, f"{quote(column.cells[at])} is not a date. Write it like 2024-01-31, or delete the row."
    )


def read_counts(column: Column, rows: dict[str, int]) -> dict[str, int]:
    """Returns the time that each text stands for. `rows` gives the first row of each text."""
    packed = {text: _packed(text) for text in rows}
    # 199411200000 is also a time in milliseconds, so the other rows decide.
    if 2 * sum(time is not None for time in packed.values()) > len(rows):
        times = packed
    else:
        counts = {text: _decimal(text) for text in rows}
        times = {text: _counted(count) for text, count in counts.items()}
        # Before 1973 an epoch time is too small to show its unit, so it takes the column's.
        unit = _epoch_unit(max(counts.values(), default=Decimal(0)))
        if unit and not all(map(_epoch_unit, counts.values())):
            for text, count in counts.items():
                if (early := count * unit) < 10**8 * SECOND:
                    plausible = early > -(10**10) * SECOND and early % (60 * SECOND) == 0
                    times[text] = int(early) if plausible else None
        if rows and all(re.fullmatch(r"\d[.,]\d{1,5}E\+\d\d", text) for text in rows):
            at = min(rows.values())
            raise column.refusal(
                at,
                f"a spreadsheet has rounded the time {quote(column.cells[at])}. "
                "Use the file as it was before the spreadsheet opened it.",
            )
    for text, time in times.items():
        if time is None:
            raise not_a_date(column, rows[text])
    return {text: time for text, time in times.items() if time is not None}


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", "."))


def _packed(text: str) -> int | None:
    if not (match := PACKED.fullmatch(text)):
        return None
    year, month, day, hour, minute, second = map(int, match.groups("0"))
    try:
        moment = datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None
    return (moment - EPOCH) // timedelta(microseconds=1)


def _counted(count: Decimal) -> int | None:
    if 10_000 <= count < 73_000:  # These are a spreadsheet's serial days from 1927 to 2099.
        return round((count - _SERIAL_OF_EPOCH) * 86_400) * SECOND
    unit = _epoch_unit(count)
    return int(count * unit) if unit else None


def _epoch_unit(count: Decimal) -> Decimal | None:
    """Returns the unit that puts the count between 1973 and 2100.

    Each count gets its own, because Binance's files change their unit partway through.
    """
    for unit in _EPOCH_UNITS:
        if 10**14 <= count * unit < 41 * 10**14:
            return unit
    return None
