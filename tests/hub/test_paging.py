from contextlib import closing, contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.runs import IN_CHROME, made_up

from wgfuse.hub.database import Database
from wgfuse.hub.schema import ResultQuery
from wgfuse.hub.store import ResultStore, insert

GPUS = ["NVIDIA RTX 4070", "nvidia ada", "AMD Radeon RX 7800", "Apple M3", "llvmpipe", "Ünknown"]
SORTS = ["time", "gpu", "score", "speedup", "dispatch_us"]


def fill(database, count):
    """With ties in every order."""
    random = np.random.default_rng(0)
    with database.writing() as connection:
        for number in range(count):
            scores = random.choice([10.0, 20.0, 30.0], 3).tolist()
            device = {"gpu": GPUS[random.integers(6)], "os": ["Linux", "macOS"][random.integers(2)]}
            device |= {**(IN_CHROME if random.integers(2) else {}), "driver": str(number)}
            insert(connection, made_up(0, *scores, ["full", "quick"][random.integers(2)], **device))


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    with closing(Database(tmp_path_factory.mktemp("paging") / "hub.db")) as database:
        fill(database, 80)
        (store := ResultStore(database)).hide(dict.fromkeys(range(1, 80, 9), True))
        yield store, [row for rows in store.batches() for row in rows]


@given(
    st.sampled_from(["", "NVIDIA", "rtx  40", "ünk mac", "mesa", "chrome", "none such"]),
    st.fixed_dictionaries(
        {},
        optional={
            "vendor": st.sampled_from(["NVIDIA", "Other"]),
            "software": st.booleans(),
            "size": st.just("quick"),
            "browser": st.just("native"),
        },
    ),
    st.sampled_from(SORTS),
    st.sampled_from(["asc", "desc"]),
    st.integers(2, 30),
)
def test_pages_hold_each_match_once_and_in_order(filled, q, filters, sort, order, limit):
    store, rows = filled

    def matches(row):
        text = " ".join(row[name] for name in ("gpu", "vendor", "backend", "browser", "os"))
        return filters.items() <= row.items() and all(w in text.lower() for w in q.lower().split())

    expected, found = list(filter(matches, rows)), []
    for offset in range(0, len(expected) + limit, limit):
        search = ResultQuery(q=q, **filters, sort=sort, order=order, limit=limit, offset=offset)
        total, page = store.page(search)
        assert total == len(expected)
        found += page
    assert sorted(found, key=lambda row: row["id"]) == expected
    keys = [row["gpu"].lower() if sort == "gpu" else (row[sort], row["id"]) for row in found]
    assert keys == sorted(keys, reverse=order == "desc")


def test_a_page_takes_sqlite_no_more_steps_as_the_set_grows(database, monkeypatch):
    """benchmarks/hub.py has the times."""
    store, steps, reading = ResultStore(database), [], database.reading

    @contextmanager
    def counting():
        with reading() as connection:
            connection.set_progress_handler(lambda: steps.append(1), 10)
            yield connection

    def costs():
        for sort in SORTS:
            for filters in {}, {"q": "nvidia"}, {"vendor": "Mesa", "os": "macOS"}, {"q": "no such"}:
                total, _ = store.page(ResultQuery(**filters))
                for offset in 0, max(total - 20, 0):
                    steps.clear()
                    store.page(ResultQuery(**filters, sort=sort, limit=20, offset=offset))
                    yield len(steps)

    def multiply(times):
        copies = "SELECT randomblob(32), setup, time, driver, wgfuse, random(), random(), random()"
        columns = "digest, setup, time, driver, wgfuse, score, speedup, dispatch_us"
        with database.writing() as connection:
            for _ in range(times):
                connection.execute(f"INSERT INTO results ({columns}) {copies} FROM results")
            connection.execute("INSERT OR IGNORE INTO timings SELECT id, '{}' FROM results")

    monkeypatch.setattr(database, "reading", counting)
    fill(database, 100)
    multiply(4)
    few = np.array(list(costs()))
    multiply(4)
    assert store.count() == 25_600
    assert (np.array(list(costs())) / few).max() < 1.5
