"""Junk, floods and forged headers."""

import asyncio
import json
import sqlite3

import pytest
from anyio.from_thread import start_blocking_portal
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from support.runs import changed, flat, made_up

from wgfuse.hub import middleware, rate_limits, store
from wgfuse.hub.app import create_app

JSON = {"Content-Type": "application/json"}
FUSED = "timings.workloads.acrobot.fused"


def refusal(client, body, headers=JSON):
    answer = client.post("/api/results", content=body, headers=headers)
    assert client.get("/api/results").json()["total"] == 0
    return answer.status_code, answer.json()["detail"]


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("protocol", 2, "protocol: Input should be less than or equal to 1"),
        ("version", True, "version: Input should be a valid integer"),
        ("score", 1e9, "score: Extra inputs are not permitted"),
        ("\ud800", 1, "valid string"),
        ("device.gpu", "x" * 129, "device.gpu: String should have at most 128"),
        *(("device.gpu", f"a{c}", "character that is not allowed") for c in "\0\n\t\x1b\u202e"),
        ("device.gpu", "\udc00", "device.gpu: Input should be a valid string"),
        *(("device.gpu", blank, "The GPU has no name") for blank in " \xad\u3164"),
        ("device.software", 0, "device.software: Input should be a valid boolean"),
        ("device.browser", "Chrome", "A run in a browser has the backend WebGPU"),
        ("timings.workloads.nbody", None, "workloads.nbody: Input should be"),
        (f"{FUSED}.repeats", "5", "repeats: Input should be a valid integer"),
        (f"{FUSED}.repeats", 10**30, "repeats: Input should be less"),
        (f"{FUSED}.seconds", [float("nan")] * 15, "seconds.0: Input should be a finite number"),
        (f"{FUSED}.seconds", [-0.1] * 15, "seconds.0: Input should be greater"),
        (f"{FUSED}.seconds", [0.1], "at least 9 items"),
        (f"{FUSED}.seconds", [0.0] * 15, "fused acrobot has a round that is too short"),
        (f"{FUSED}.seconds", [0.1] * 15, "the very same time in every round"),
        (f"{FUSED}.seconds", lambda old: old[1:], "fused acrobot does not have 15 rounds"),
        (f"{FUSED}.repeats", 10**5, "fused acrobot is faster than any GPU"),
        ("timings.timer_seconds", 0.1, "too short to time"),
        ("timings.workloads.backtest.unfused.dispatches", 1, "too few dispatches"),
        ("timings.overhead.submits.host_seconds", [9.0] * 15, "longer than its round"),
        ("timings.overhead.one_pass.gpu_seconds", [0.001] * 9, "does not have 15 rounds"),
        ("timings.overhead.single.repeats", 90_000, "far less time with a read-back"),
    ],
)
def test_a_bad_field_is_named(client, path, value, cause):
    status, detail = refusal(client, json.dumps(changed(made_up(), path, value)))
    assert status == 422 and cause in detail


@pytest.mark.parametrize(
    ("body", "status"),
    [
        *((junk, 400) for junk in (b"{", b"\xff\xfe\xfd", b"[" * 60_000, b"9" * 5000)),
        *((junk, 422) for junk in (b"", b"null", b"[]", b"{}", b'"run"', b"NaN")),
        (b" " * (middleware.MAX_BYTES + 1), 413),
        ([b" " * 4096] * 17, 413),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_body_that_is_no_run(client, body, status):
    assert refusal(client, iter(body) if isinstance(body, list) else body)[0] == status


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", None])
def test_another_sites_page_cannot_submit(client, kind):
    assert refusal(client, json.dumps(made_up()), kind and {"Content-Type": kind})[0] == 415
    asked = {"Origin": "https://example.invalid", "Access-Control-Request-Method": "POST"}
    assert (
        "access-control-allow-origin" not in client.options("/api/results", headers=asked).headers
    )


@given(
    path=st.sampled_from([path[1:] for path in flat(made_up())]),
    value=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
        lambda inner: (
            st.lists(inner, max_size=2) | st.lists(st.floats(0, 600), min_size=15, max_size=15)
        ),
    ),
)
def test_no_value_in_any_field_breaks_the_hub(client, path, value):
    body = json.dumps(changed(made_up(), path, value))
    answer = client.post("/api/results", content=body, headers=JSON)
    assert answer.status_code in (200, 201, 422)
    if answer.status_code == 201:
        assert client.get(f"/api/results/{answer.json()['id']}").json()["score"] > 0
        assert client.get("/api/summary").status_code == 200


@pytest.mark.parametrize(
    "path",
    ["results?colour=red", "results?os=Linux&os=iOS", "results.csv?os=Linux", "summary?size=full"],
)
def test_a_filter_is_never_ignored(client, path):
    assert client.get(f"/api/{path}").status_code == 422


def test_nothing_is_acknowledged_once_the_file_is_gone(client, tmp_path):
    (tmp_path / "hub.db").unlink()
    answer = client.post("/api/results", json=made_up())
    assert answer.status_code == 503 and "moved or deleted" in answer.json()["detail"]


def test_a_body_that_never_ends(database, monkeypatch):
    monkeypatch.setattr(middleware, "BODY_SECONDS", 0.01)
    sent = []

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/api/results", "headers": []}
    with start_blocking_portal() as portal:
        portal.call(create_app(database), scope, lambda: asyncio.sleep(60), send)
    assert sent[0]["status"] == 408


def test_a_full_disk_stores_nothing_and_says_so(client, database, publish):
    with database.writing() as connection:
        connection.execute("PRAGMA max_page_count = 1")
    statuses = [client.post("/api/results", json=made_up(seed)).status_code for seed in range(4)]
    assert statuses[-1] == 503 and {*statuses} <= {201, 503}
    assert len(client.get("/api/results").json()["results"]) == statuses.count(201)
    with database.writing() as connection:
        connection.execute("PRAGMA max_page_count = 100000")
    assert publish(made_up(3)) == statuses.count(201) + 1


@pytest.mark.parametrize(
    ("proxies", "peer", "limited"),
    [
        ([], "127.0.0.1", [False, True, True]),
        (["10.0.0.0/8"], "127.0.0.1", [False, True, True]),
        (["10.0.0.0/8"], "10.1.2.3", [False, False, True]),
    ],
)
def test_only_a_named_proxy_is_believed_and_no_address_is_stored(
    database, tmp_path, proxies, peer, limited
):
    """A proxy adds its client to the end. What comes before is the client's own word."""
    client = TestClient(create_app(database, proxies, submissions=1), client=(peer, 1))
    chains = "192.0.2.1", "192.0.2.2", "192.0.2.3, 192.0.2.1"
    answers = [
        client.post("/api/results", json=made_up(seed), headers={"X-Forwarded-For": chain})
        for seed, chain in enumerate(chains)
    ]
    assert [answer.status_code == 429 for answer in answers] == limited
    assert 3500 < int(answers[-1].headers["Retry-After"]) <= 3600
    assert client.get("/api/results").json()["total"] == limited.count(False)
    stored = "".join(sqlite3.Connection.iterdump(database._writer))
    assert "192.0.2" not in stored and peer not in stored


def test_a_download_costs_by_its_size(database, monkeypatch):
    client = TestClient(create_app(database, requests=10))
    monkeypatch.setattr(store.ResultStore, "count", lambda self: 500)
    paths = "results.csv", "results.jsonl", "results"
    assert [client.get(f"/api/{path}").status_code for path in paths] == [200, 429, 200]


def test_head_answers_as_get_does_and_reads_no_download(database, publish, monkeypatch):
    publish(made_up())
    client = TestClient(create_app(database, requests=20))
    for path in "/docs", "/api/results", "/api/results/1", "/api/summary", "/api/results.csv":
        assert (head := client.head(path)).status_code == 200
        assert head.headers["Content-Type"] == client.get(path).headers["Content-Type"]
        assert head.headers["Access-Control-Allow-Origin"] == "*"
        assert client.delete(path).headers["Allow"].startswith("GET, HEAD")
    monkeypatch.setattr(store.ResultStore, "count", lambda self: 10**6)
    monkeypatch.setattr(store, "_plain", lambda row: pytest.fail("It read a row."))
    assert client.head("/api/results.jsonl").status_code == 200


def test_a_bucket_fills_again_and_few_are_kept(monkeypatch):
    monkeypatch.setattr(rate_limits, "MAX_CLIENTS", 3)
    now = [0.0]
    rate = rate_limits.RateLimiter(2, 60, lambda: now[0])
    assert [rate.take(f"2001:db8::{n}") for n in range(3)] == [0, 0, 30]
    assert [rate.take(it) for it in ("192.0.2.1", "::ffff:192.0.2.1", "192.0.2.1")] == [0, 0, 30]
    now[0] = 30
    assert [rate.take("192.0.2.1") for _ in range(2)] == [0, 30]
    assert [rate.take(f"2001:db8:{n}::") for n in range(1, 9)] == [0] * 8
    assert len(rate._buckets) == 3
    now[0] = 100
    assert rate.take("192.0.2.1", tokens=99) == 0 and len(rate._buckets) == 1


@pytest.mark.parametrize("path", ["/", "/bench", "/results", "/docs/", "/api/results", "/nowhere"])
def test_every_answer_has_a_strict_policy(client, path):
    answer = client.get(path)
    policy = answer.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';") and "frame-ancestors" in policy
    assert not any(lax in policy for lax in ("unsafe", "http", "*"))
    assert answer.headers["X-Content-Type-Options"] == "nosniff" and not answer.cookies
