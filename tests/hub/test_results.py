import csv
import io
import json
from datetime import UTC, datetime

import numpy as np
import pytest
from support.commands import run
from support.runs import DEVICE, IN_CHROME, changed, made_up

from wgfuse.hub import store, summary
from wgfuse.hub.schema import ResultDetail, ResultPage

HOSTILE = [
    "<script>alert(1)</script><img src=x onerror=alert(1)>",
    "'); DROP TABLE results --",
    '=HYPERLINK("http://example.invalid", "x")',
    "+1",
    " -1",
    "@SUM(1)",
    'a;=1+1;"=2',
    "\uff1d1+1",
    '100% "Ünï_cödé" \\ 显卡 🎮, {x} ${y}',
]


def sheet(client):
    return list(csv.DictReader(io.StringIO(client.get("/api/results.csv").text)))


def test_the_set_starts_empty(client):
    assert client.get("/api/results").json() == {"total": 0, "results": []}
    assert client.get("/api/summary").json() == {"groups": []}
    assert client.get("/api/results.csv").text == ",".join(store.COLUMNS) + "\r\n"
    assert client.get("/api/results.jsonl").text == ""


def test_a_row_has_the_run_and_the_hubs_own_scores(client, publish):
    sent = made_up(score=250, speedup=5, dispatch_us=40)
    id = publish(sent | {"scores": {"score": {"median": 1e9}}})
    (row,) = ResultPage.model_validate(page := client.get("/api/results").json()).model_dump()[
        "results"
    ]
    assert page == {"total": 1, "results": [row]}
    assert abs(datetime.now(UTC) - datetime.fromisoformat(row.pop("time"))).days == 0
    scores = {name: row.pop(name) for name in ("score", "speedup", "dispatch_us")}
    assert scores == pytest.approx({"score": 250, "speedup": 5, "dispatch_us": 40}, rel=1e-3)
    known = {"id": id, "protocol": 1, "size": "full", "wgfuse": "0.1.0", "vendor": "NVIDIA"}
    assert row == known | DEVICE | {"timings": sent["timings"]}
    detail = ResultDetail.model_validate(client.get(f"/api/results/{id}").json())
    assert detail.scores["score"]["median"] == detail.score


def test_a_run_counts_once_however_it_is_written(client, publish):
    sent = changed(made_up(), "timings.overhead.single.seconds", lambda old: [1.0, *old[1:]])
    del sent["timings"]["workloads"]["transformer"]
    id = publish(sent)
    for text in (
        json.dumps(sent, indent=4, sort_keys=True).replace("1.0,", "1,").encode("utf-8-sig"),
        json.dumps(sent | {"scores": {}}).encode("utf-16"),
        json.dumps(changed(sent, "timings.workloads.transformer", None)).encode(),
    ):
        again = client.post(
            "/api/results", content=text, headers={"Content-Type": "application/json"}
        )
        assert (again.status_code, again.json()) == (
            200,
            {"id": id, "created": False, "hidden": False},
        )
    assert client.get("/api/results").json()["total"] == 1


def test_text_stays_text(client, publish):
    for text in HOSTILE:
        publish(made_up(gpu=text, driver=text))
    lines = map(json.loads, client.get("/api/results.jsonl").text.splitlines())
    assert [(row["gpu"], row["driver"]) for row in lines] == list(
        zip(HOSTILE, HOSTILE, strict=True)
    )
    for text in *HOSTILE[:3], "%", "ÜNÏ_CÖDÉ 显卡":
        assert client.get("/api/results", params={"q": text}).json()["total"] == 1
    assert client.get("/api/results", params={"q": "' OR 1=1 --"}).json()["total"] == 0

    inert = [*HOSTILE[:2], *(f"'{text}" for text in HOSTILE[2:6]), "a;'=1+1;'\"=2", "'\uff1d1+1"]
    assert [row["gpu"] for row in sheet(client)] == [*inert, HOSTILE[-1]]
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(client.get("/api/results.csv").text), delimiter=delimiter)
        assert [cell for row in rows for cell in row if cell.strip().startswith((*"=+-@",))] == []


def test_a_download_has_every_row_in_turn(client, publish, monkeypatch):
    monkeypatch.setattr(store, "BATCH", 3)
    runs = [made_up(seed) for seed in range(7)]
    ids = list(map(publish, runs))
    rows = sheet(client)
    assert [int(row["id"]) for row in rows] == ids
    assert [json.loads(row["timings"]) for row in rows] == [each["timings"] for each in runs]
    lines = list(map(json.loads, client.get("/api/results.jsonl").text.splitlines()))
    assert lines == client.get("/api/results?order=asc").json()["results"]


def test_the_operator_hides_a_row_from_everything(client, publish, tmp_path):
    def seen():
        (group,) = client.get("/api/summary").json()["groups"]
        page, found = (client.get(f"/api/results{query}").json() for query in ("", "?q=rude"))
        counts = group["runs"], group["devices"], page["total"], len(page["results"])
        assert {*counts, len(sheet(client)), found["total"] + 1} == {page["total"]}
        return page["total"], client.get(f"/api/results/{id}").status_code

    def operate(*args):
        return run("hub", "--db", tmp_path / "hub.db", *args, device=False)

    publish(made_up())
    id = publish(rude := made_up(gpu="NVIDIA Rude"))
    assert "no result 99, so nothing was changed" in operate("--hide", id, "--hide", 99).stderr
    assert seen() == (2, 200)
    for _ in range(2):
        assert operate("--hide", id).stdout == f"Result {id} is hidden.\n"
    assert client.post("/api/results", json=rude).json() == {
        "id": id,
        "created": False,
        "hidden": True,
    }
    assert seen() == (1, 404)
    assert operate("--unhide", id).exit_code == 0
    assert seen() == (2, 200)


def test_summaries_count_each_device_once_and_keep_unlike_runs_apart(client, publish, database):
    scores = {"A": [10, 20, 900], "B": [40], "C": [50, 70], "D": [100], "E": [5000]}
    for name, each in scores.items():
        for score in each:
            publish(made_up(score=score, gpu=f"AMD Radeon {name}"))
    publish(made_up(gpu="AMD Radeon A", size="quick"))
    publish(made_up(gpu="amd rdna-3", **IN_CHROME))
    publish(made_up(gpu="AMD Emulator", software=True))
    publish(made_up(gpu="llvmpipe (LLVM 15, on AMD)", software=False))
    with database.writing() as connection:
        store.insert(connection, made_up(gpu="AMD Radeon A") | {"protocol": 2})
    groups = client.get("/api/summary").json()["groups"]
    keys = "protocol", "size", "software", "native", "vendor", "runs", "devices"
    assert [tuple(map(group.get, keys)) for group in groups] == [
        (1, "full", False, False, "AMD", 1, 1),
        (1, "full", False, True, "AMD", 8, 5),
        (1, "full", True, True, "AMD", 1, 1),
        (1, "full", True, True, "Mesa", 1, 1),
        (1, "quick", False, True, "AMD", 1, 1),
        (2, "full", False, True, "AMD", 1, 1),
    ]
    expected = np.percentile([np.median(each) for each in scores.values()], [25, 50, 75])
    assert list(groups[1]["score"].values()) == pytest.approx(expected, rel=1e-3)


def test_a_slow_summary_is_not_made_again_at_once(client, publish, monkeypatch):
    monkeypatch.setattr(summary, "SLOW_SECONDS", -1)
    monkeypatch.setattr(summary, "COOLDOWN_FACTOR", 1e9)
    for seed in range(2):
        publish(made_up(seed))
        assert client.get("/api/summary").json()["groups"][0]["runs"] == 1
