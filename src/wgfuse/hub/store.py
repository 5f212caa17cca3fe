"""The results: adding one, hiding one, and fetching them. Clients' text is never put into SQL."""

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
from wgfuse.hub import paging
from wgfuse.hub.database import Database
from wgfuse.hub.schema import MAX_ID, Receipt, ResultQuery

BATCH = 200  # The rows that a download holds at a time.
COLUMNS = (
    *("id", "time", "protocol", "size", "gpu", "vendor", "backend", "driver", "browser"),
    *("browser_version", "os", "software", "wgfuse", "score", "speedup", "dispatch_us", "timings"),
)

StoredRow = dict[str, Any]  # Its "timings" are JSON text, which mostly goes out as it is.

_SETUP = "gpu", "protocol", "size", "backend", "browser", "os", "software"
_WORDS = "gpu", "vendor", "backend", "browser", "os"
_ROWS = (
    f"SELECT results.{', '.join(COLUMNS)} FROM results "
    "CROSS JOIN setups ON setups.id = setup CROSS JOIN timings ON timings.id = results.id "
    "WHERE hidden = 0"
)


class ResultStore:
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
                if not (0 < each <= MAX_ID and connection.execute(change, (hidden, each)).rowcount):
                    raise WgfuseError(f"There is no result {each}, so nothing was changed.")

    def count(self) -> int:
        with self._database.reading() as connection:
            return paging.count_all(connection)

    def get(self, id: int) -> StoredRow | None:
        with self._database.reading() as connection:
            return _row(connection, id)

    def page(self, search: ResultQuery) -> tuple[int, list[StoredRow]]:
        """How many match, and those of them that were asked for."""
        with self._database.reading() as connection:
            total, ids = paging.find(connection, search)
            return total, [row for id in ids if (row := _row(connection, id))]

    def batches(self) -> Iterator[list[StoredRow]]:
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
    known = connection.execute("SELECT * FROM results WHERE digest = ?", [digest]).fetchone()
    if known:
        return Receipt(id=known["id"], created=False, hidden=known["hidden"])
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
    return Receipt(id=put("timings", "id", "timings"), created=True, hidden=False)


def _row(connection: sqlite3.Connection, id: int) -> StoredRow | None:
    found = connection.execute(f"{_ROWS} AND results.id = ?", [id]).fetchone()
    return _plain(found) if found else None


def _plain(found: sqlite3.Row) -> StoredRow:
    return dict(zip(COLUMNS, found, strict=True)) | {"software": bool(found["software"])}
