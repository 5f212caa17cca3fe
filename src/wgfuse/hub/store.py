"""The results: adding one, hiding one, and finding them.

Only this file's own words go into SQL. Whatever a visitor gave is bound as a value.
"""

from __future__ import annotations

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from wgfuse.bench.report import Report, is_software, vendor_of
from wgfuse.bench.scores import scores_of
from wgfuse.core.errors import WgfuseError
from wgfuse.hub.database import Database
from wgfuse.hub.schema import MOST_ID, Receipt, Search

BATCH = 200  # The rows that a download holds at a time.
DEEP = 0.01  # To skip this share of all rows costs more by sorting than by passing over them.
COLUMNS = (
    *("id", "time", "protocol", "size", "gpu", "vendor", "backend", "driver", "browser"),
    *("browser_version", "os", "software", "wgfuse", "score", "speedup", "dispatch_us", "timings"),
)

Row = dict[str, Any]  # Its "timings" are JSON text, which mostly goes out as it is.

_FILTERS = "protocol", "size", "vendor", "backend", "browser", "os", "software"
_SETUP = "gpu", "protocol", "size", "backend", "browser", "os", "software"
_WORDS = "gpu", "vendor", "backend", "browser", "os"
_SORTS = {"time": "id", "score": "score", "speedup": "speedup", "dispatch_us": "dispatch_us"}
_ROWS = (
    f"SELECT results.{', '.join(COLUMNS)} FROM results "
    "CROSS JOIN setups ON setups.id = setup CROSS JOIN timings ON timings.id = results.id "
    "WHERE hidden = 0"
)


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run: Report) -> Receipt:
        """The run must have passed the schema, which gives each of its numbers one form."""
        with self._database.writing() as connection:
            return insert(connection, run)

    def hide(self, changes: Mapping[int, bool]) -> None:
        """Sets whether each id is hidden."""
        with self._database.writing() as connection:
            for each, hidden in changes.items():
                change = "UPDATE results SET hidden = ? WHERE id = ?"
                if not (
                    0 < each <= MOST_ID and connection.execute(change, (hidden, each)).rowcount
                ):
                    raise WgfuseError(f"There is no result {each}, so nothing was changed.")

    def count(self) -> int:
        with self._database.reading() as connection:
            return _total(connection, "", [])

    def get(self, id: int) -> Row | None:
        with self._database.reading() as connection:
            return _row(connection, id)

    def page(self, search: Search) -> tuple[int, list[Row]]:
        """How many match, and those of them that were asked for."""
        where, values = _conditions(search)
        with self._database.reading() as connection:
            total = _total(connection, where, values)
            skipped, count = search.offset, min(search.limit, total - search.offset)
            if count <= 0:
                return total, []
            # To skip rows takes time, so a late page is counted from the far end.
            backwards = (behind := total - skipped - count) < skipped
            skipped = min(skipped, behind)
            by_setup = bool(where) and skipped <= max(DEEP * _total(connection, "", []), count)
            query = _ordered(search.sort, (search.order == "desc") != backwards, where, by_setup)
            found = connection.execute(query, [*values, count, skipped]).fetchall()
            rows = [row for (id,) in found if (row := _row(connection, id))]
        return total, rows[::-1] if backwards else rows

    def batches(self) -> Iterator[list[Row]]:
        """All results, the oldest first. A slow reader holds nothing open between batches."""
        query, last = f"{_ROWS} AND results.id > ? ORDER BY results.id LIMIT {BATCH}", 0
        while True:
            with self._database.reading() as connection:
                rows = list(map(_plain, connection.execute(query, [last])))
            if not rows:
                return
            yield rows
            last = rows[-1]["id"]


def insert(connection: sqlite3.Connection, run: Report) -> Receipt:
    digest = hashlib.sha256(json.dumps(run, sort_keys=True).encode()).digest()
    if known := connection.execute("SELECT id FROM results WHERE digest = ?", [digest]).fetchone():
        return Receipt(id=known[0], created=False)
    device, scores = run["device"], scores_of(run["timings"], run["size"])
    fields = run | device | {"vendor": vendor_of(device["gpu"]), "software": is_software(device)}
    fields |= {
        "words": "\n".join(map(fields.__getitem__, _WORDS)).casefold(),
        "digest": digest,
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "score": scores["score"]["median"],
        "speedup": scores["speedup"]["median"],
        "dispatch_us": scores["overhead"]["submits_us"]["median"],
        "timings": json.dumps(run["timings"], separators=(",", ":")),
    }

    def put(table: str, *columns: str) -> int:
        values = ", ".join(f":{name}" for name in columns)
        query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values})"
        return connection.execute(query, fields).lastrowid or 0

    same = " AND ".join(f"{name} = :{name}" for name in _SETUP)
    setup = connection.execute(f"SELECT id FROM setups WHERE {same}", fields).fetchone()
    fields["setup"] = setup[0] if setup else put("setups", *_SETUP, "vendor", "words")
    own = "digest", "setup", "time", "driver", "browser_version", "wgfuse"
    fields["id"] = put("results", *own, "score", "speedup", "dispatch_us")
    return Receipt(id=put("timings", "id", "timings"), created=True)


def _conditions(search: Search) -> tuple[str, list[Any]]:
    """On the table of setups."""
    given = {name: value for name in _FILTERS if (value := getattr(search, name)) is not None}
    words = sorted(set(search.q.casefold().split()))
    tests = [*(f"{name} = ?" for name in given), *["instr(words, ?)"] * len(words)]
    return " AND ".join(tests), [*given.values(), *words]


def _total(connection: sqlite3.Connection, where: str, values: list[Any]) -> int:
    query = f"SELECT total(runs) FROM {f'setups WHERE {where}' if where else 'totals'}"
    return int(connection.execute(query, values).fetchone()[0])


def _ordered(sort: str, falling: bool, where: str, by_setup: bool) -> str:
    """The ids of a page. SQLite leaves a setup's index at its first row that misses the page."""
    if sort == "gpu":
        keys = ["words", "setups.id", "results.id"]
        source = "setups INDEXED BY setups_by_words CROSS JOIN results INDEXED BY by_setup_id"
        where = f"setup = setups.id AND {where or 1}"
    else:
        keys = list(dict.fromkeys([key := _SORTS[sort], "id"]))
        source = f"results INDEXED BY by_{'setup_' * by_setup}{key}"
        setup = "setup" if by_setup else "+setup"  # With a sign, it is only a test.
        where = f"{setup} IN (SELECT id FROM setups WHERE {where})" if where else "1"
    order = ", ".join(f"{key} {'DESC' if falling else 'ASC'}" for key in keys)
    return (
        f"SELECT results.id FROM {source} WHERE hidden = 0 AND {where} "
        f"ORDER BY {order} LIMIT ? OFFSET ?"
    )


def _row(connection: sqlite3.Connection, id: int) -> Row | None:
    found = connection.execute(f"{_ROWS} AND results.id = ?", [id]).fetchone()
    return _plain(found) if found else None


def _plain(found: sqlite3.Row) -> Row:
    return dict(zip(COLUMNS, found, strict=True)) | {"software": bool(found["software"])}
