"""`wgfuse export`, up to the files that it writes. tests/web opens such files."""

import re
from pathlib import Path

import pytest
from support.commands import error_of, json_of, run
from support.pages import data_in

MODEL = """
import numpy as np
import wgfuse

def bowl(p, lift=1.0, Seed=2):
    return (p["kp"] - 2) ** 2 + lift

def ramp(p):
    '''A ramp'''
    return np.arange(4) * p["kp"]

film = wgfuse.Trace(ramp, "A film", frame_rate=5)
"""
OWN = "model.py:bowl", "--bounds", "kp=0:20"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)


def exported(*args):
    data = data_in(Path(json_of("export", *args, device=False)["path"]))
    return data | {field["label"]: field["value"] for field in data["fields"]}


@pytest.mark.parametrize(
    ("trace", "caption", "rate"), [("ramp", "A ramp", 30), ("model.py:film", "A film", 5)]
)
def test_a_function_of_ones_own(trace, caption, rate):
    flags = "--trace", trace, "--maximize", "--population", 24, "--seed", 7, "--target", 3
    page = exported(*OWN, *flags)
    assert Path("bowl.html").exists() and page["title"] == "Maximise bowl"
    assert (page["Population"], page["Seed"], page["lift"]) == ("24", "7", "1.0")
    assert page["Seed (argument)"] == "2"
    assert (page["trace"]["caption"], page["trace"]["frameRate"]) == (caption, rate)
    assert (page["rules"]["sign"], page["rules"]["target"]) == (-1, "3")


@pytest.mark.parametrize(
    ("args", "dtype"),
    [
        (OWN, "float64"),
        ((*OWN, "--dtype", "float32"), "float32"),
        (("sphere",), "float32"),
        (("sphere", "--dtype", "float64"), "float64"),
    ],
)
def test_only_a_built_in_task_is_in_float32_unasked(args, dtype):
    page = exported(*args)
    assert page["rules"]["dtype"] == page["room"]["identity"]["dtype"] == dtype


@pytest.mark.thorough
def test_a_backtest_on_ones_own_prices():
    days = (f"2024-{1 + day // 28:02}-{1 + day % 28:02},{100 + day % 17}" for day in range(330))
    Path("prices.csv").write_text("\n".join(["Date,Close", *days]))
    page = exported("backtest", "--prices", "prices.csv", "--fee", 0.005, "--split", 0.5)
    assert float(page["fee"]) == pytest.approx(0.005)
    assert page["trace"]["parts"][0]["shape"][0] == pytest.approx(165, abs=1)


def test_it_says_what_it_wrote(tmp_path, monkeypatch):
    done = run("export", "runner", device=False)
    assert re.fullmatch(r"Wrote runner.js \(\d+ kB\)\. Import it .*\n", done.stdout)
    monkeypatch.setenv("HOME", str(tmp_path))
    said = json_of("export", "runner", "--out=~/own.js", device=False)
    assert said == {"path": str(tmp_path / "own.js"), "bytes": Path("runner.js").stat().st_size}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["acrobat"], "There is no task, file or folder 'acrobat'. The tasks are: "),
        (["./absent"], "There is no task, file or folder './absent'."),
        (["sphere", "--out", "site"], "Give it a name such as site.html."),
        (["model.py", "--bounds", "0:1"], "Say which, as model.py:FUNCTION."),
        (["model.py:bowl"], "Say where to search, as in: wgfuse export model.py:bowl --bounds"),
        ([*OWN, "--trace", "rump"], "rump"),
        ([*OWN, "--out", "model.py"], "model.py"),
        ([*OWN, "--out", "nowhere/page.html"], "nowhere"),
        ([*OWN, "--temperature", 1], "--temperature is not an option for a search."),
        (["acrobot", "--trace", "ramp"], "--trace is for a function of your own."),
        (["acrobot", "--method", "cma"], '"cma" runs in Python'),
        (["backtest", "--bounds", "0:1"], "--bounds is not an option for the backtest."),
        (["runner", "--dtype", "float32"], "--dtype is not an option for the runner."),
        (["owner/name"], "Say which folder to write the model's page in, with --out."),
        (["owner/name", "--out", "page.html"], "needs a folder and not one page."),
        (["owner/name", "--population", 8], "--population is not an option for a language model."),
    ],
)
def test_a_mistake_writes_nothing(args, message):
    assert message in " ".join(error_of("export", *args, device=False).split())
    assert [path.name for path in Path().glob("*.*")] == ["model.py"]
    assert Path("model.py").read_text() == MODEL
