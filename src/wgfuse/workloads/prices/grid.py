"""Turns a file's bytes into rows of cells. It reads gzip, delimited text and workbooks."""

from __future__ import annotations

import csv
import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from wgfuse.workloads.prices.cells import (
    MAX_BYTES,
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_LINE,
    MAX_ROWS,
    Grid,
    Row,
    TooLarge,
    WorkbookNumber,
    optional,
    quote,
    spread,
    too_large,
)
from wgfuse.workloads.prices.table import is_record

# A tie goes to the first, since commas and spaces also occur inside numbers and dates.
_SEPARATORS = "\t;|, "
# Price files hold too few words to tell one code page from another, so only cp1252 is tried.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
_GARBLED = re.compile(r"[\xa1-\xff]{4}")  # Other scripts look like this when read as cp1252.
_RECODE = (
    'Save it as CSV in UTF-8, or pass its encoding, as in encoding="cp1251" (--encoding cp1251).'
)


def read_grid(path: Path, sheet: str | None, encoding: str | None) -> Grid:
    """Reads a file in the format that its content shows, because downloads are often misnamed."""
    with path.open("rb") as file:
        data = _read(file, path.name)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _read(gzip.GzipFile(fileobj=io.BytesIO(data)), path.name)
        except (OSError, EOFError, zlib.error):
            raise ValueError(
                f"{path.name}: the gzip data is damaged or cut short. Download it again."
            ) from None
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(
            f"{path.name}: this is an old .xls workbook, or one with a password. "
            "Save it as .xlsx or CSV, with no password."
        )
    if data.startswith(b"PK\x03\x04"):
        return _pick_sheet(_read_workbook(data, path.name, sheet), path.name)
    if sheet is not None:
        raise ValueError(f"{path.name}: this is not a workbook. Leave out sheet (--sheet).")
    return _read_text(_lines(data, path.name, encoding), path.name)


def _read(file: io.BufferedIOBase, source: str) -> bytes:
    data = file.read(MAX_BYTES + 1)
    _check_size(len(data), source)
    return data


def _check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise too_large(source, f"{MAX_BYTES:,} bytes when unpacked")


def _collect(source: str, numbered: Iterable[tuple[int, Row]]) -> tuple[list[Row], list[int]]:
    rows: list[Row] = []
    lines: list[int] = []
    width = 0
    for count, (line, row) in enumerate(numbered, 1):
        width = max(width, len(row))
        if line > MAX_ROWS:
            raise too_large(source, f"{MAX_ROWS:,} rows")
        if width > MAX_COLUMNS:
            raise too_large(source, f"{MAX_COLUMNS:,} columns")
        if count * width > MAX_CELLS:
            raise too_large(source, f"{MAX_CELLS:,} cells")
        if any(row):
            rows.append(row)
            lines.append(line)
    return rows, lines


def _lines(data: bytes, source: str, encoding: str | None) -> list[str]:
    detect = partial(optional("chardet").detect, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)
    given, encoding = encoding, encoding or detect(data)["encoding"] or "utf-8"
    try:
        lines = list(islice(io.TextIOWrapper(io.BytesIO(data), encoding), MAX_ROWS + 1))
    except (UnicodeError, LookupError):
        raise ValueError(f"{source}: it cannot be read as {encoding} text. {_RECODE}") from None
    if not given and not encoding.lower().startswith("utf") and not data.isascii():
        for number, line in enumerate(lines, 1):
            if _GARBLED.search(line):
                raise ValueError(
                    f"{source}, row {number}: {quote(line.strip())} seems to be in another code "
                    f"page. {_RECODE}"
                )
    if len(lines) > MAX_ROWS:
        raise too_large(source, f"{MAX_ROWS:,} rows")
    if max(map(len, lines), default=0) > MAX_LINE:
        raise too_large(source, f"{MAX_LINE:,} characters in one line")
    return [lines[0].removeprefix("\ufeff"), *lines[1:]] if lines else ["\n"]


def _read_text(lines: list[str], source: str) -> Grid:
    sample = [lines[at][:2000] for at in spread(len(lines), 30)]
    separator = max(_SEPARATORS, key=lambda candidate: _records(sample, candidate))
    rows, numbers = _collect(source, _split(lines, separator, source))
    return Grid(source, rows, numbers, separator, open_ended=not lines[-1].endswith("\n"))


def _records(lines: Iterable[str], separator: str) -> tuple[int, int]:
    """How many lines the separator splits into a date and a number, and how many it splits."""
    rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
    dated = sum(is_record(tuple(map(str.strip, row))) for row in rows)
    return dated, sum(len(row) > 1 for row in rows if separator != " ")


def _split(lines: list[str], separator: str, source: str) -> Iterator[tuple[int, Row]]:
    # A quote that is never closed consumes the line added here, which is how it is detected.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            swallowed = (inner[:2000] for inner in lines[line : reader.line_num])
            if reader.line_num > line and (
                reader.line_num > len(lines) or _records(swallowed, separator)[0]
            ):
                break
            yield line, tuple(map(str.strip, row))
            if reader.line_num >= len(lines):
                return
            line = reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f"{source}, row {line}: a cell is too long, as when a quote is not closed. "
            "Correct the row."
        ) from None
    raise ValueError(
        f"{source}, row {line}: a quote is not closed. "
        "Close it, or download the file again if it was cut short."
    )


def _read_workbook(data: bytes, name: str, wanted: str | None) -> list[tuple[str, Grid]]:
    """The wanted sheet, or else every visible one, with its title."""
    openpyxl = optional("openpyxl")
    sheets = []
    try:
        _check_size(
            sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).filelist), name
        )
        # openpyxl warns of styles and extensions that it drops, none of which hold values.
        with warnings.catch_warnings(action="ignore"):
            formulas, results = (
                openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only)
                for data_only in (False, True)
            )
            titles = [sheet.title for sheet in formulas.worksheets]
            for sheet in formulas.worksheets:
                if sheet.title == wanted or (wanted is None and sheet.sheet_state == "visible"):
                    source = f"{name}, sheet {quote(sheet.title)}" if len(titles) > 1 else name
                    rows, lines = _collect(source, _sheet_rows(sheet, results[sheet.title]))
                    width = max(map(len, rows), default=0)
                    rows = [row + ("",) * (width - len(row)) for row in rows]
                    sheets.append((sheet.title, Grid(source, rows, lines)))
    except (TooLarge, MemoryError):
        raise
    except Exception as error:  # Damage can come out of openpyxl's parsers as almost anything.
        raise ValueError(
            f"{name}: this is a damaged workbook, or a zip file of another kind. "
            "Unpack it, or save it again as .xlsx or CSV."
        ) from error
    if not sheets:
        cause = "is visible" if wanted is None else f"is named {quote(wanted)}"
        raise ValueError(f"{name}: no sheet {cause}. {_choose_among(titles)}")
    return sheets


def _sheet_rows(formulas: Any, results: Any) -> Iterator[tuple[int, Row]]:
    # Some programs record a wrong extent, beyond which rows would be lost.
    formulas.reset_dimensions()
    results.reset_dimensions()
    # The second pass, for the formulas' results, advances only as far as there are formulas.
    computed = enumerate(results.iter_rows(), 1)
    for line, row in enumerate(formulas.iter_rows(), 1):
        if any(cell.data_type == "f" for cell in row):
            saved = next(cells for number, cells in computed if number == line)
            # Without a saved result, the formula stays: it must not pass for a missing price.
            row = [
                formula if result.value is None and result.data_type == "n" else result
                for formula, result in zip(row, saved, strict=True)
            ]
        yield line, tuple(map(_text, row))


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value)
        case int() | float():
            return f"{value * 100:g}%" if "%" in cell.number_format else WorkbookNumber(value)
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return "=..." if cell.data_type == "f" else str(value).strip()


def _pick_sheet(sheets: list[tuple[str, Grid]], name: str) -> Grid:
    """Returns the one sheet with a table. A sheet with a single dated row is probably a note."""
    dated = [
        min(2, sum(is_record(grid.rows[at]) for at in spread(len(grid.rows), 100)))
        for _, grid in sheets
    ]
    best = [sheet for sheet, count in zip(sheets, dated, strict=True) if count == max(dated)]
    if len(best) > 1 and max(dated):
        raise ValueError(
            f"{name}: several sheets hold dates and numbers. "
            + _choose_among([title for title, _ in best])
        )
    return max((grid for _, grid in best), key=lambda grid: len(grid.rows))


def _choose_among(titles: list[str]) -> str:
    return f"Pass one of {', '.join(map(quote, titles))} as sheet (--sheet)."
