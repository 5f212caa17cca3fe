"""The hub as a process of its own."""

import itertools
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from support.commands import serving
from support.runs import made_up

WRITERS = 50


def ask(url, run=None):
    request = Request(url, run and json.dumps(run).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=120) as answer:
        return list(map(json.loads, answer))


def test_fifty_writers_lose_nothing_even_to_kill_9(tmp_path):
    acknowledged, enough = {}, threading.Semaphore(0)

    def write(writer):
        """All send one run in common, and then their own until the hub is gone."""
        (common,) = ask(f"{url}api/results", made_up(driver="common"))
        for number in itertools.count():
            try:
                (receipt,) = ask(f"{url}api/results", made_up(driver=f"{writer}/{number}"))
            except (OSError, HTTPException, ValueError):
                assert number > 2
                return common
            acknowledged[f"{writer}/{number}"] = receipt["id"]
            if number == 2:
                enough.release()

    command = "hub", "--db", tmp_path / "hub.db", "--max-submissions", "100000"
    with ThreadPoolExecutor(WRITERS) as pool, serving(*command) as (process, url):
        receipts = pool.map(write, range(WRITERS))
        assert all(enough.acquire(timeout=120) for _ in range(WRITERS))
        process.kill()
        receipts = list(receipts)
    assert len({it["id"] for it in receipts}) == sum(it["created"] for it in receipts) == 1

    with serving(*command) as (process, url):
        rows = ask(f"{url}api/results.jsonl")
        assert acknowledged.items() <= {row["driver"]: row["id"] for row in rows}.items()
        assert ask(f"{url}api/results")[0]["total"] == len(rows)
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (0, "")
    assert [path.name for path in tmp_path.iterdir()] == ["hub.db"]


@pytest.mark.thorough
def test_schemathesis_finds_nothing(tmp_path):
    # A run can fit the schema and be implausible, as nearly all that it makes up are.
    (tmp_path / "schemathesis.toml").write_text(
        '[[operations]]\ninclude-method = "POST"\n'
        'checks.positive_data_acceptance.expected-statuses = ["2xx", "422"]\n'
    )
    limits = "--max-requests", "1000000", "--max-submissions", "1000000"
    with serving("hub", "--db", tmp_path / "hub.db", *limits) as (_, url):
        ask(f"{url}api/results", made_up())
        effort = "--max-examples", "300"
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}openapi.json", *effort]
        done = subprocess.run(
            [*command, "--checks", "all", "--seed", "0", "--generation-database", "none"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 6" in done.stdout
