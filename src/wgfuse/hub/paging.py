"""Finds a page of results, in a time that hardly grows with their number.

Only this file's own words go into SQL. Whatever a client gave is a bound parameter.
"""

from __future__ import annotations

from sqlite3 import Connection
from typing import Any, NamedTuple

from wgfuse.hub.schema import ResultQuery

DEEP_SHARE = (
    0.002  # To skip this share of all rows costs more by sorting than by passing over them.
)

_FILTERS = "protocol", "size", "vendor", "backend", "browser", "os", "software"
_KEYS = {"time": "id", "score": "score", "speedup": "speedup", "dispatch_us": "dispatch_us"}


class _Setups(NamedTuple):
    """The setups that match a query: a condition on their table, and its parameters."""

    where: str
    values: list[Any]


def count_all(connection: Connection) -> int:
    return int(connection.execute("SELECT runs FROM totals").fetchone()[0])


def find(connection: Connection, search: ResultQuery) -> tuple[int, list[int]]:
    """How many match, and the ids of those that were asked for."""
    setups, total = _matching(search), count_all(connection)
    deep = DEEP_SHARE * total
    if setups.values:
        query = f"SELECT total(runs) FROM setups WHERE {setups.where}"
        total = int(connection.execute(query, setups.values).fetchone()[0])
    if (count := min(search.limit, total - search.offset)) <= 0:
        return total, []
    # To skip rows takes time, so a late page is counted from the far end.
    skipped = min(search.offset, total - search.offset - count)
    backwards = skipped < search.offset
    way = "DESC" if (search.order == "desc") != backwards else "ASC"
    if search.sort == "gpu":
        query, values = _by_name(setups, way)
    elif setups.values and skipped <= max(deep, count):
        query, values = _within_setups(setups, _KEYS[search.sort], way)
    else:
        query, values = _over_all(setups, _KEYS[search.sort], way)
    found = connection.execute(f"{query} LIMIT ? OFFSET ?", [*values, count, skipped])
    return total, [row[0] for row in found][:: -1 if backwards else 1]


def _matching(search: ResultQuery) -> _Setups:
    given = {name: value for name in _FILTERS if (value := getattr(search, name)) is not None}
    words = sorted(set(search.q.casefold().split()))
    tests = [*(f"{name} = ?" for name in given), *["instr(words, ?)"] * len(words)]
    return _Setups(" AND ".join(tests) or "1", [*given.values(), *words])


def _by_name(setups: _Setups, way: str) -> tuple[str, list[Any]]:
    return (
        "SELECT results.id FROM setups INDEXED BY setups_by_words "
        f"CROSS JOIN results INDEXED BY by_setup_id WHERE hidden = 0 AND setup = setups.id "
        f"AND {setups.where} ORDER BY words {way}, setups.id {way}, results.id {way}"
    ), setups.values


def _within_setups(
    setups: _Setups, key: str, way: str, wanted: str = "id"
) -> tuple[str, list[Any]]:
    """SQLite leaves each setup's part of the index at its first row that misses the page."""
    return (
        f"SELECT {wanted} FROM results INDEXED BY by_setup_{key} WHERE hidden = 0 "
        f"AND setup IN (SELECT id FROM setups WHERE {setups.where}) {_order(key, way)}"
    ), setups.values


def _over_all(setups: _Setups, key: str, way: str) -> tuple[str, list[Any]]:
    """It starts at the first match, as a slow vendor's runs all lie at one end of the index."""
    query = f"SELECT id FROM results INDEXED BY by_{key} WHERE hidden = 0"
    if setups.values:
        first, _ = _within_setups(setups, key, way, wanted=key)
        query += f" AND {key} {'<=' if way == 'DESC' else '>='} ({first} LIMIT 1)"
        query += f" AND +setup IN (SELECT id FROM setups WHERE {setups.where})"
    return f"{query} {_order(key, way)}", setups.values * 2


def _order(key: str, way: str) -> str:
    return f"ORDER BY {key} {way}" + f", id {way}" * (key != "id")
