"""Chooses the century of two-digit years, so that a file's dates stay together."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from itertools import pairwise

from wgfuse.workloads.prices.cells import Column, quote

_LONGEST_STEP = 2 * 366  # Rows more than this many days apart give no evidence of a century.


def latest_year() -> int:
    """Returns the latest year that two digits can mean. Prices are past, so 68 is 1968."""
    return date.today().year + 1


def in_order(days: Sequence[date]) -> bool:
    return sorted(days) in (list(days), list(reversed(days)))


def settle(column: Column, days: dict[int, date], short: Collection[int]) -> dict[int, date]:
    """Corrects the centuries of `days`, or raises if they cannot be determined.

    `days` maps each row to its date, as read in isolation. The rows in `short` have two-digit
    years.
    """
    years = sorted({day.year for day in days.values()})
    if not short or years[-1] - years[0] <= 50:
        return days
    # Two-digit years wrap around, and the wrap should fall in the widest gap between the dates.
    cut, widest = years[0] + 100 - years[-1], max(b - a for a, b in pairwise(years))
    at_the_widest_gap = cut > 1 and cut >= widest and len(short) == len(days)
    vouched_for = len(short) < len(days) or (len(days) > 2 and in_order([*days.values()]))
    if at_the_widest_gap or (vouched_for and widest <= 50):
        return days
    with suppress(ValueError):  # 1900 has no 29 February.
        if found := _by_order(days, short):
            return found
    first, last = (pick(days, key=days.__getitem__) for pick in (min, max))
    at, other = (first, last) if first in short else (last, first)
    raise column.refusal(
        at,
        f"the century of {quote(column.cells[at])} is in doubt: it would be {days[at]}, and "
        f"{column.cite(other)} would be {days[other]}. Write the years in full.",
    )


def _by_order(days: dict[int, date], short: Collection[int]) -> dict[int, date] | None:
    """Returns the centuries under which each row closely follows the previous one, if any do."""
    years: dict[int, int] = {}
    previous = next(iter(days.values())).year
    for at, day in days.items():
        years[at] = previous = previous + (day.year - previous + 50) % 100 - 50
    shifts = {days[at].year - year for at, year in years.items() if at not in short}
    shift, *others = shifts or {(latest_year() - max(years.values())) // 100 * 100}
    found = {at: day.replace(year=years[at] + shift) for at, day in days.items()}
    close = all(abs((b - a).days) <= _LONGEST_STEP for a, b in pairwise(found.values()))
    return found if close and not others and in_order([*found.values()]) else None
