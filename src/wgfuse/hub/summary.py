"""Quartiles by vendor. A device counts once, however many runs it has sent."""

from __future__ import annotations

import sqlite3
import statistics
import threading
import time
from collections import defaultdict
from typing import Any

import numpy as np

from wgfuse.bench.report import NATIVE
from wgfuse.hub.database import Database
from wgfuse.hub.schema import Summary, VendorSummary

MEASURES = "score", "speedup", "dispatch_us"
# A summary reads every result. If that was slow, it is not redone for 20 times as long as it took.
SLOW_SECONDS, COOLDOWN_FACTOR = 0.05, 20

_GROUP_BY = "protocol", "size", "software", "native", "vendor"


class Summariser:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._summary, self._changes, self._cooldown_end = Summary(groups=[]), 0, 0.0

    def __call__(self) -> Summary:
        with self._lock, self._database.reading() as connection:
            (changes,) = connection.execute("SELECT changes FROM totals").fetchone()
            if changes != self._changes and time.monotonic() >= self._cooldown_end:
                started = time.thread_time()
                self._summary, self._changes = Summary(groups=_groups(connection)), changes
                if (seconds := time.thread_time() - started) > SLOW_SECONDS:
                    self._cooldown_end = time.monotonic() + COOLDOWN_FACTOR * seconds
            return self._summary


def _groups(connection: sqlite3.Connection) -> list[VendorSummary]:
    groups: dict[tuple[Any, ...], dict[tuple[str, str], list[Any]]] = defaultdict(dict)
    runs_of = {}
    setups = "SELECT *, browser = ? AS native FROM setups WHERE runs"
    for setup in connection.execute(setups, [NATIVE]):
        devices = groups[tuple(setup[name] for name in _GROUP_BY)]
        name = " ".join(setup["gpu"].casefold().split())
        runs_of[setup["id"]] = devices.setdefault((name, setup["os"]), [])
    results = f"SELECT setup, {', '.join(MEASURES)} FROM results NOT INDEXED WHERE hidden = 0"
    for setup, *measures in connection.execute(results):
        runs_of[setup].append(measures)
    return [_group(key, list(groups[key].values())) for key in sorted(groups)]


def _group(key: tuple[Any, ...], devices: list[list[Any]]) -> VendorSummary:
    medians = [list(map(statistics.median, zip(*runs, strict=True))) for runs in devices]
    quartiles = np.quantile(medians, [0.25, 0.5, 0.75], axis=0).T.tolist()
    fields = dict(zip(_GROUP_BY, key, strict=True))
    for name, (q1, median, q3) in zip(MEASURES, quartiles, strict=True):
        fields[name] = {"q1": q1, "median": median, "q3": q3}
    return VendorSummary(**fields, runs=sum(map(len, devices)), devices=len(devices))
