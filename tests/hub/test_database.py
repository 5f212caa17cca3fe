import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from support.commands import run
from support.runs import made_up

from wgfuse import WgfuseError
from wgfuse.hub import database as module
from wgfuse.hub.app import create_app
from wgfuse.hub.database import Database

HERE = Path(__file__).parent


def make(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def test_a_file_of_version_1_opens_whole(tmp_path):
    """It has the runs of tests/bench/runs_v1.json, of which the last is hidden."""
    first, hidden = json.loads((HERE.parent / "bench/runs_v1.json").read_text("utf-8"))
    with closing(Database(make(tmp_path / "hub.db", (HERE / "v1.sql").read_text("utf-8")))) as old:
        client = TestClient(create_app(old))
        (row,) = client.get("/api/results").json()["results"]
        assert first["device"].items() <= row.items() and row["timings"] == first["timings"]
        assert row["score"] == pytest.approx(first["scores"]["score"]["median"])
        receipts = [
            client.post("/api/results", json=it).json() for it in (first, hidden, made_up())
        ]
        assert [(*it.values(),) for it in receipts] == [(1, 0, 0), (2, 0, 1), (3, 1, 0)]
        assert client.get("/api/results").json()["total"] == 2


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE results (x)", "another program's database"),
        (
            f"PRAGMA application_id = {module.APPLICATION_ID}; PRAGMA user_version = 99",
            "schema version 99, and this wgfuse reads up to 1. Upgrade",
        ),
        (None, "cannot be the hub's database: file is not a database"),
    ],
)
def test_another_file_is_left_as_it_is(tmp_path, script, cause):
    path = tmp_path / "hub.db"
    make(path, script) if script else path.write_text("Some notes.\n" * 99)
    before = path.read_bytes()
    done = run("hub", "--db", path, "--port", 0, device=False)
    assert done.exit_code == 1 and cause in done.stderr
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_migration_that_fails_changes_nothing(tmp_path, monkeypatch):
    Database(path := tmp_path / "a b?#%.db").close()
    monkeypatch.setattr(module, "VERSION", 2)
    monkeypatch.setattr(module, "_migration", lambda number: ["DROP TABLE timings", "Nonsense"])
    with pytest.raises(WgfuseError, match="syntax error"):
        Database(path)
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT count(*) FROM timings").fetchall() == [(0,)]
        assert connection.execute("PRAGMA user_version").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--db", "no/such.db"], "no/such.db: No such file"),
        (["--db", "slip.db", "--hide", 1], "slip.db: No such file"),
        (["--hide", 1, "--unhide", 1], "both --hide and --unhide"),
        (["--proxy", "*"], "--proxy takes an IP address or a network"),
    ],
)
def test_a_slip_on_the_command_line(tmp_path, monkeypatch, args, cause):
    monkeypatch.chdir(tmp_path)
    done = run("hub", "--port", 0, *args, device=False)
    assert done.exit_code == 1 and cause in done.stderr and not any(tmp_path.iterdir())
