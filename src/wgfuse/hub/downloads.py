"""Results as text: JSON, JSON Lines, and CSV that is safe from formula injection."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from wgfuse.hub.store import COLUMNS, StoredRow

# Where a formula could start. In many countries, a spreadsheet also starts a cell at a semicolon.
_FORMULA = re.compile('(^|;)(?=[\\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def as_json(row: StoredRow) -> str:
    rest = {name: value for name, value in row.items() if name != "timings"}
    return f'{json.dumps(rest, separators=(",", ":"))[:-1]},"timings":{row["timings"]}}}'


def json_lines(batches: Iterable[list[StoredRow]]) -> Iterator[str]:
    for rows in batches:
        yield "".join(as_json(row) + "\n" for row in rows)


def csv_lines(batches: Iterable[list[StoredRow]]) -> Iterator[str]:
    yield ",".join(COLUMNS) + "\r\n"
    for rows in batches:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator=",")
        for *cells, timings in map(_cells, rows):
            writer.writerow(cells)
            # The csv module would charge most of a download on this last cell.
            text.write('"' + timings.replace('"', '""') + '"\r\n')
        yield text.getvalue()


def _cells(row: StoredRow) -> Iterable[Any]:
    """The schema leaves only two fields of free text."""
    escaped = {name: _FORMULA.sub(r"\1'", row[name]) for name in ("gpu", "driver")}
    return (row | escaped | {"software": json.dumps(row["software"])}).values()
