import json
import queue
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.commands import error_of, json_of, run, serving
from support.pages import hosting, reach
from support.runs import changed, flat, made_up
from support.suites import little

from wgfuse import DeviceError, DeviceInfo
from wgfuse.bench import measure, report, suite
from wgfuse.bench.protocol import SIZES
from wgfuse.cli import bench as command
from wgfuse.runtime import selection

SAVED = Path(__file__).parents[1] / "bench/runs_v1.json"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    database = tmp_path_factory.mktemp("hub") / "hub.db"
    with serving("hub", "--db", database) as (_, url):
        yield url


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pretend(monkeypatch):
    """Gives the adapters that were measured. The second fails."""
    measured = []

    def pretend(info, suite, progress):
        measured.append(info)
        if len(measured) == 2:
            raise DeviceError("It was lost.")
        return report.scored(made_up(len(measured), **report.native(info)))

    monkeypatch.setattr(suite, "suite_for", little)
    monkeypatch.setattr(measure, "measure", pretend)
    return measured


@pytest.mark.thorough
def test_a_quick_run_is_printed_saved_and_published_once(hub):
    done = run("bench", "--quick", "--out", "run.json", "--submit", hub)
    assert done.exit_code == 0, done.stderr
    saved = json.loads(Path("run.json").read_text())
    info = selection.resolve("gpu")
    assert (saved["size"], saved["device"]["backend"]) == ("quick", info.backend)
    assert ("not a GPU's times" in done.stdout) == (info.kind == "software")
    for name, work in SIZES["quick"].work.items():
        assert f"\n  {name} " in done.stdout
        per_step = 14 if name == "transformer" else 1
        assert saved["timings"]["workloads"][name]["unfused"]["dispatches"] == per_step * work.steps
    assert all(0 < value < 1e7 for value in flat(saved["scores"]).values())
    link = done.stderr.split()[-1]
    assert "Published" in done.stderr and link.startswith(f"{hub}results?id=")

    again = run("bench", "--load", "run.json", "--submit", f"{hub}results?q=x", device=False)
    assert again.stdout == done.stdout
    assert "already had" in again.stderr and again.stderr.split()[-1] == link


def test_the_browser_runs_the_same_suite_and_is_compared(browser, monkeypatch):
    urls = queue.Queue()
    monkeypatch.setattr(suite, "suite_for", little)
    monkeypatch.setattr(report, "NEEDED", little().cases)
    monkeypatch.setattr(command, "open_in_browser", urls.put)
    with ThreadPoolExecutor() as pool, browser.new_page() as page:
        running = pool.submit(run, "bench", "--quick", "--browser", "--out", "runs.json")
        page.goto(url := urls.get(timeout=200))
        assert page.request.post(url[:-33] + "report", data="{}").status == 400
        page.set_default_timeout(200_000)
        assert reach(page, "finished") == "" and page.locator("#consent").is_hidden()
        done = running.result()
    native, chrome = json.loads(Path("runs.json").read_text())
    assert (native["device"]["browser"], chrome["device"]["browser"]) == ("native", "Chrome")
    ratio = chrome["scores"]["over_native"]["overhead"]["submits"]
    times = [each["scores"]["overhead"]["submits_us"]["median"] for each in (chrome, native)]
    assert ratio["low"] <= ratio["median"] == times[0] / times[1] <= ratio["high"]
    assert "The browser's time, as a multiple of that on" in done.stdout
    assert run("bench", "--load", "runs.json", device=False).stdout == done.stdout


def test_a_browser_with_no_webgpu_says_so_and_the_native_run_is_kept(browser, monkeypatch):
    urls = queue.Queue()
    monkeypatch.setattr(suite, "suite_for", little)
    monkeypatch.setattr(measure, "measure", lambda *_: report.scored(made_up()))
    monkeypatch.setattr(command, "open_in_browser", urls.put)
    with ThreadPoolExecutor() as pool, browser.new_page() as page:
        running = pool.submit(run, "bench", "--browser", "--json")
        page.add_init_script("delete Navigator.prototype.gpu")
        page.goto(urls.get(timeout=200))
        assert "does not offer WebGPU" in reach(page, "finished")
        done = running.result()
    assert done.exit_code == 1 and "The browser gave no result. This browser" in done.stderr
    assert len(json.loads(done.stdout)) == 1


def test_every_adapter_is_measured_though_one_fails(pretend, monkeypatch):
    infos = [DeviceInfo(name, "gpu", "Vulkan", "") for name in ("A", "A #2", "Old", "B")]

    def select(info):
        if info.name == "Old":
            raise DeviceError("It has no compute shaders.")

    monkeypatch.setattr(selection, "adapters", lambda: dict.fromkeys(infos))
    monkeypatch.setattr(selection, "select", select)
    done = run("bench", "--adapter", "all", "--json", device=False)
    assert [info.name for info in pretend] == ["A", "A #2", "B"]
    assert done.exit_code == 1 and "Error: It was lost." in done.stderr
    assert "Old (Vulkan) cannot be opened, so it is left out" in done.stderr
    assert [each["device"]["gpu"] for each in json.loads(done.stdout)] == ["A", "B"]


def test_a_run_that_the_hub_refuses_is_not_lost(hub, monkeypatch):
    refused = report.scored(changed(made_up(), "timings.timer_seconds", 0.5))
    monkeypatch.setattr(suite, "suite_for", little)
    monkeypatch.setattr(measure, "measure", lambda *_: refused)
    done = run("bench", "--submit", hub)
    (kept,) = Path().iterdir()
    assert done.exit_code == 1 and json.loads(kept.read_text()) == refused
    assert "status 422. This run is not plausible" in done.stderr and kept.name in done.stderr


def test_one_refused_run_does_not_hold_up_the_others(hub):
    Path("runs.json").write_text(json.dumps([made_up(gpu="Odd\tone"), made_up(gpu="Next")]))
    done = run("bench", "--load", "runs.json", "--submit", hub, device=False)
    assert done.exit_code == 1 and "Published Next" in done.stderr
    assert "Oddone (Vulkan) was not published" in done.stderr


def test_ctrl_c_keeps_a_finished_run(pretend, monkeypatch):
    def interrupt(url):
        raise KeyboardInterrupt

    monkeypatch.setattr(command, "open_in_browser", interrupt)
    done = run("bench", "--browser", "--json")
    (kept,) = Path().iterdir()
    assert done.exit_code == 130 and kept.name in done.stderr and len(report.load(kept)) == 1


def test_a_slip_is_found_before_the_run(pretend, tmp_path):
    def move(handler):
        if handler.path.startswith("/moved"):
            handler.send_response(308)
            handler.send_header("Location", "/elsewhere")
            handler.end_headers()
            return True

    (tmp_path / "other/api").mkdir(parents=True)
    (tmp_path / "other/api/results").write_text("Hello.")
    with hosting(tmp_path, move) as (url, asked):
        for args, cause in [
            (["--submit", "localhost:8080"], "starts with https:// or http://"),
            (["--submit", "file:///run.json"], "starts with https:// or http://"),
            (["--submit", url.replace("//", "//me:secret@")], "needs no name or password"),
            (["--submit", url], "answered with status 404"),
            (["--submit", f"{url}other"], "does not answer as a wgfuse hub does"),
            (["--submit", f"{url}moved"], "It has moved to /elsewhere"),
            (["--out", "no/run.json"], "No such file"),
            (["--adapter", "cpu"], "cannot use the CPU runner"),
            (["--adapter", "abacus"], "No adapter matches that. Give all"),
            (["--load", "run.json", "--quick"], "--load measures nothing"),
        ]:
            assert cause in error_of("bench", *args, device=False)
    assert "/elsewhere" not in asked and pretend == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_version_1_is_read_as_people_save_it(encoding):
    runs = json.loads(SAVED.read_text("utf-8"))
    Path("runs.json").write_text(json.dumps(runs, indent=1), encoding, newline="\r\n")
    for found, saved in zip(
        json_of("bench", "--load", "runs.json", device=False), runs, strict=True
    ):
        assert flat(found.pop("scores")) == pytest.approx(flat(saved.pop("scores")))
        assert found == saved


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(made_up())[:999], "is not whole JSON"),
        ("[]", "does not hold a run"),
        (json.dumps(made_up() | {"version": 2}), "has version 2, and this wgfuse reads version 1"),
        (json.dumps(changed(made_up(), "timings.overhead.single.seconds", [])), "is damaged"),
        (
            json.dumps(changed(made_up(), "timings.workloads.nbody.fused.repeats", -1)),
            "not above zero",
        ),
        (json.dumps(made_up()).replace("nbody", "rastrigin"), "is damaged: it has no 'nbody'"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_run(text, cause):
    Path("run.json").write_text(text)
    assert cause in error_of("bench", "--load", "run.json", device=False)
