"""Parses dates and times, and infers the order of day, month and year from the whole column."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, lru_cache
from itertools import pairwise, product
from statistics import median, mode
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.workloads.prices.cells import Column, optional, quote
from wgfuse.workloads.prices.centuries import in_order, latest_year, settle
from wgfuse.workloads.prices.counts import (
    COUNT,
    DAY,
    EPOCH,
    PACKED,
    SECOND,
    not_a_date,
    read_counts,
)
from wgfuse.workloads.prices.numbers import is_missing
from wgfuse.workloads.prices.words import fold

NO_TIME = np.iinfo(np.int64).min

# Croatian is left out, because its "listopad" is another month than in Czech and Polish.
_LANGUAGES = "en en_GB de de_AT fr es pt it nl pl cs sk hu ro sv da nb fi tr ru uk bg el id ms"
_FILLERS = frozenset(map(fold, "de del of st nd rd th er г года m 年 月 日 년 월 일".split()))  # noqa: RUF001, SIM905
_AFTERNOON = ("p", "下午", "午後", "오후")

_CLOCK = re.compile(
    r"(?P<early>[上下]午|午[前後]|오[전후])? ?"
    r"(?P<hour>\d\d?)(?P<colon>[:.])(?P<minute>\d\d)(?:(?P=colon)(?P<second>\d\d)(?P<part>[.,]\d+)?)?"
    r"\s*(?:(?P<late>[AaPp])\.? ?[Mm]\.?)?\s*(?:Z|[A-Z]{1,3}T|UTC|MSK|Uhr|[A-Z]\w+/\w+)?"
    r"\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: [A-Z]{3,4})?"
)
_STAMP = re.compile(
    r"(.{6,}?)(?:T|,?\s+|_)((?:[上下午오]. ?)?\d\d?(?::\d\d|\.\d\d\.\d\d).*|\d{6}Z?)"
)
_THREE_NUMBERS = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})\.?")
_MONTH_ONLY = re.compile(r"(?P<year>\d{4})[-/](?P<month>\d\d)|(\d\d?)[-/](\d{4})")


class _Fields(NamedTuple):
    """A date's three numbers, and their order if the text itself shows it."""

    numbers: tuple[int, int, int]
    order: str = ""
    dotted: bool = False


@dataclass(frozen=True)
class Times:
    """A column's local times as written, and each one's offset from UTC, in microseconds."""

    clock: NDArray[np.int64]
    offset: NDArray[np.int64]


def is_date(cell: str) -> bool:
    """Whether the cell has the form of a written date, though its day may not exist."""
    if not 6 <= len(cell) <= 60:
        return False
    text, time = _split(cell)
    return bool(_fields(text) or (time and PACKED.fullmatch(text)))


def is_clock(cell: str) -> bool:
    return ":" in cell and _clock(cell) is not None


def read_times(
    blocks: dict[int, Column], clocks: dict[int, Column], dayfirst: bool | None
) -> dict[int, Times]:
    """Returns the times of each column of dates, with `NO_TIME` where a date is missing."""
    parts = {index: [_split(cell) for cell in dates.cells] for index, dates in blocks.items()}
    # Blocks side by side were written together, so one's dates settle the order for all.
    every = replace(
        next(iter(blocks.values())),
        cells=[cell for dates in blocks.values() for cell in dates.cells],
        lines=[line for dates in blocks.values() for line in dates.lines],
    )
    if len({dates.label or dates.index for dates in blocks.values()}) > 1:
        every = replace(
            every, label=" or ".join(d.label or str(d.index + 1) for d in blocks.values())
        )
    starts = _read_days(every, [text for block in parts.values() for text, _ in block], dayfirst)
    return {
        index: _add_clocks(dates, clocks.get(index), parts[index], starts)
        for index, dates in blocks.items()
    }


def _read_days(dates: Column, texts: Sequence[str], dayfirst: bool | None) -> dict[str, int]:
    """The time that each distinct date stands for."""
    first_row: dict[str, int] = {}
    for at, text in enumerate(texts):
        first_row.setdefault(text, at)
    written, counted = {}, {}
    for text, at in first_row.items():
        if COUNT.fullmatch(text):
            counted[text] = at
        elif len(text) <= 60 and (fields := _fields(text)):
            written[at] = fields
        elif not is_missing(text):
            raise not_a_date(dates, at)
    starts = read_counts(dates, counted)
    for at, day in _read_written(dates, written, dayfirst).items():
        starts[texts[at]] = (day - EPOCH.date()).days * DAY
    _check_forms(dates, {at: text for text, at in first_row.items() if text in starts}, starts)
    return starts


def _check_forms(column: Column, texts: dict[int, str], starts: dict[str, int]) -> None:
    """Refuses a date that parses but is unlike its neighbours, as when it has lost digits."""
    rows, times = list(texts), [starts[text] for text in texts.values()]
    forms = [_form(text) for text in texts.values()]
    usual = mode(forms or [""])
    for at in (at for at, form in enumerate(forms) if form != usual):
        near = [other for other in (at - 1, at + 1) if 0 <= other < len(rows)]
        if all(
            forms[at] != forms[other]
            and (forms[at] == "month" or abs(times[at] - times[other]) > 31 * DAY)
            for other in near
        ):
            raise column.refusal(
                rows[at],
                f"{quote(column.cells[rows[at]])} is not a date like {column.cite(rows[near[0]])}. "
                "Write all dates in one form.",
            )


def _form(text: str) -> str:
    if COUNT.fullmatch(text):
        whole = text.replace(",", ".").partition(".")[0]
        return f"{len(whole)} digits"
    return "month" if _MONTH_ONLY.fullmatch(text) else "day"


def _add_clocks(
    dates: Column, clocks: Column | None, parts: Sequence[tuple[str, str]], starts: dict[str, int]
) -> Times:
    clock, offset = [], []
    for at, (text, time) in enumerate(parts):
        column = dates
        if clocks and not time:
            column, time = clocks, clocks.cells[at]
        if (reading := _clock(time)) is None:
            raise column.refusal(
                at, f"{quote(column.cells[at])} has no valid time of day. Write it like 16:30:00."
            )
        clock.append(starts[text] + reading[0] if text in starts else NO_TIME)
        offset.append(reading[1])
    return Times(np.array(clock, dtype=np.int64), np.array(offset, dtype=np.int64))


def _split(cell: str) -> tuple[str, str]:
    """The date, and the time of day if one follows."""
    match = _STAMP.fullmatch(cell) if 10 < len(cell) <= 80 else None
    return (match[1], match[2]) if match else (cell, "")


@lru_cache(maxsize=4096)
def _clock(text: str) -> tuple[int, int] | None:
    """The time since midnight and the offset from UTC."""
    if is_missing(text):
        return 0, 0
    if (packed := text.removesuffix("Z")).isdecimal():
        packed = packed.zfill(6)
        text = f"{packed[:2]}:{packed[2:4]}:{packed[4:]}"
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second, hours, minutes = (
        int(match[name] or 0) for name in ("hour", "minute", "second", "hours", "minutes")
    )
    if half := match["early"] or match["late"]:
        hour = hour % 12 + 12 * (half.lower() in _AFTERNOON)
    if hour > 23 or minute > 59 or second > 59:
        return None
    fraction = int((match["part"] or "")[1:7].ljust(6, "0"))
    offset = (hours * 60 + minutes) * 60 * SECOND
    since_midnight = ((hour * 60 + minute) * 60 + second) * SECOND + fraction
    return since_midnight, -offset if match["sign"] == "-" else offset


def _fields(text: str) -> _Fields | None:
    if match := _THREE_NUMBERS.fullmatch(text):
        return _numbered(match[1], match[3], match[4], dotted=match[2] == ".")
    if match := _MONTH_ONLY.fullmatch(text):
        return _numbered(match[1] or match[4], match[2] or match[3], "1")
    numbers = re.findall(r"\d+", text)
    words = [fold(word) for word in re.findall(r"[^\W\d_]+", text)]
    if not words or not 1 <= len(numbers) <= 3 or max(map(len, numbers)) > 4:
        return None
    months, weekdays = _calendar()
    if not all(word in months or word in weekdays or word in _FILLERS for word in words):
        return None
    # The last month name counts, because the Spanish "mar, 2 ene 2024" starts with Tuesday.
    month = next((str(months[word]) for word in reversed(words) if word in months), None)
    match [len(number) for number in numbers], month:
        case [_, _, _], _:
            first, second, third = numbers
            return _numbered(first, second, third, text.count(".") >= 2 and "/" not in text)
        case [4, 1 | 2], None if words[0] in _FILLERS:
            return _numbered(numbers[0], numbers[1], "1")
        case [4], str():
            return _numbered(numbers[0], month, "1")
        case [4, 1 | 2], str():
            return _numbered(numbers[0], month, numbers[1])
        case [1 | 2, 2 | 4], str():
            return _Fields((int(numbers[0]), int(month), int(numbers[1])), "dmy")
    return None


def _numbered(first: str, second: str, third: str, dotted: bool = False) -> _Fields | None:
    numbers = int(first), int(second), int(third)
    match len(first), len(second), len(third):
        case 4, 1 | 2, 1 | 2:
            return _Fields(numbers, "ymd")
        case 1 | 2, 1 | 2, 2 | 4:
            return _Fields(numbers, "", dotted)
    return None


@cache
def _calendar() -> tuple[dict[str, int], frozenset[str]]:
    """The months' numbers by name, and the names of the weekdays."""
    babel = optional("babel.dates")
    months = {"mrz": 3}
    weekdays: set[str] = set()
    forms = product(("wide", "abbreviated"), ("format", "stand-alone"), _LANGUAGES.split())
    for form in forms:
        months |= {fold(name): number for number, name in babel.get_month_names(*form).items()}
        for name in babel.get_day_names(*form).values():
            weekdays.update(map(fold, name.split("-")))
    # Spreadsheets cut names to three letters, which must not merge "juin" with "juillet".
    cut = {(name[:3], number) for name, number in months.items()}
    heads = [head for head, _ in cut]
    months = {head: number for head, number in cut if heads.count(head) == 1} | months
    return months, frozenset(weekdays | set("火水木金土"))


def _day(fields: _Fields, order: str) -> date | None:
    part = dict(zip(fields.order or order, fields.numbers, strict=True))
    if (year := part["y"]) < 100:
        year += 2000 if 2000 + year <= latest_year() else 1900
    try:
        return date(year, part["m"], part["d"]) if 1600 <= year <= 2200 else None
    except ValueError:
        return None


def _read_written(
    column: Column, written: dict[int, _Fields], dayfirst: bool | None
) -> dict[int, date]:
    """The day in each of the given rows, under the one order that fits them all."""
    open_rows = {at: fields for at, fields in written.items() if not fields.order}
    order = _find_order(column, open_rows, dayfirst) if open_rows else ""
    days = {}
    for at, fields in written.items():
        if (day := _day(fields, order)) is None:
            raise not_a_date(column, at)
        days[at] = day
    short = {at for at, it in written.items() if it.numbers[(it.order or order).index("y")] < 100}
    days = settle(column, days, short)
    # A spreadsheet set to the other order converts the dates that it can, wrongly, and leaves
    # the rest as text.
    converted = [at for at, fields in written.items() if fields.order]
    if (
        open_rows
        and converted
        and all((days[at].day > 12) == (at in open_rows) for at in days)
        and not in_order(list(days.values()))
    ):
        at = next((at for at in converted if days[at].day != days[at].month), converted[0])
        raise column.refusal(
            at,
            f"day and month of {quote(column.cells[at])} are ambiguous: a spreadsheet seems to "
            f"have swapped them, and left {column.cite(min(open_rows))} as text. "
            "Use the file as it was before the spreadsheet opened it.",
        )
    return days


def _find_order(column: Column, rows: dict[int, _Fields], dayfirst: bool | None) -> str:
    orders = ["dmy", "mdy", "ymd"] if dayfirst is None else ["dmy" if dayfirst else "mdy"]
    readings = {order: {at: _day(fields, order) for at, fields in rows.items()} for order in orders}
    fits = {
        order: [day for day in days.values() if day]
        for order, days in readings.items()
        if all(days.values())
    }
    if not fits:
        raise _no_order(column, rows, dayfirst)
    if "dmy" in fits and all(fields.dotted for fields in rows.values()):
        fits.pop("mdy", None)  # No country writes the month first with dots.
    if "ymd" in fits and len(fits) > 1:
        # If 24/01/02 has the year first, any other reading scatters the rows over many years.
        year_first = fits.pop("ymd")
        if all(_step(year_first) < _step(days) for days in fits.values()):
            fits = {order: days for order, days in fits.items() if in_order(days)}
            fits["ymd"] = year_first
    # The first day of each month is likelier than the first twelve days of each January.
    fits = {order: days for order, days in fits.items() if _is_monthly(days)} or fits
    (order, days), *rivals = fits.items()
    for _, others in rivals:
        for at, one, other in zip(rows, days, others, strict=True):
            if one != other:
                raise column.refusal(
                    at,
                    f"day and month are ambiguous: {quote(column.cells[at])} could be {one} or "
                    f"{other}, and no other row settles it. "
                    "Pass dayfirst=True or False (--dayfirst or --monthfirst)"
                    + (", or write the years in full." if "ymd" in fits else "."),
                )
    return order


def _no_order(column: Column, rows: dict[int, _Fields], dayfirst: bool | None) -> ValueError:
    misfits = {
        order: [at for at, fields in rows.items() if not _day(fields, order)]
        for order in ("dmy", "mdy")
    }
    if impossible := set(misfits["dmy"]) & set(misfits["mdy"]):
        return not_a_date(column, min(impossible))
    if dayfirst is None:
        order, rival = sorted(misfits, key=lambda order: len(misfits[order]))
        advice = f"as {column.cite(misfits[rival][0])} does. Write all dates in one order."
    else:
        order = "dmy" if dayfirst else "mdy"
        advice = f"as dayfirst={dayfirst} says. Leave that option out."
    at, part = misfits[order][0], "day" if order == "dmy" else "month"
    return column.refusal(at, f"{quote(column.cells[at])} cannot have the {part} first, {advice}")


def _is_monthly(days: Sequence[date]) -> bool:
    months = {12 * day.year + day.month for day in days}
    return len(days) == len(months) == max(months) - min(months) + 1 > 12


def _step(days: Sequence[date]) -> float:
    return median([(later - day).days for day, later in pairwise(sorted(days))] or [0])
