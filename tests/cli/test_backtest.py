import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.commands import error_of, json_of, run

from wgfuse.workloads import backtest as bt

SMALL = "--population", 16, "--generations", 3


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prices = bt.synthetic(seed=1, steps=300, assets=4)
    table = pd.DataFrame(prices.closes.round(2), prices.dates, ["A", "[bold]B", "C", "D"])
    table.to_csv("all.csv.gz")
    table.iloc[::-1, :3].to_csv("most.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    table[["D"]].to_excel("rest.xlsx")


@pytest.mark.thorough
def test_with_no_file_the_market_is_synthetic_and_it_says_so():
    done = run("backtest", *SMALL, "--json", "--out", "report.json", "--plot", "equity.png")
    report = json.loads(done.stdout)
    assert report["synthetic"] and "synthetic" in done.stderr
    assert report == json.loads(Path("report.json").read_text())
    assert Path("equity.png").read_bytes().startswith(b"\x89PNG")
    assert (len(report["x"]), len(report["assets"])) == (246, 16)
    assert (report["train"]["steps"], report["test"]["steps"]) == (1050, 450)
    later = bt.market_of(bt.synthetic().closes).part(1050, None)
    assert report["test"]["strategy"]["return"] == bt.replay(report["x"], later).equity[-1] - 1


def test_the_same_prices_in_any_files_give_the_same_report():
    report = json_of("backtest", "all.csv.gz", *SMALL)
    assert report == json_of("backtest", "most.csv", "rest.xlsx", *SMALL)
    assert not report["synthetic"]
    summary, unseen = run("backtest", "all.csv.gz", *SMALL).stdout, report["test"]
    assert "4 assets: A, [bold]B, C, D" in summary
    assert f"{report['train']['score']:.5f} in CPython" in summary
    for label, key, form in (
        ("Return  ", "return", "+.1%"),
        ("Sharpe ratio", "sharpe", ".2f"),
        ("Deepest drawdown", "drawdown", ".1%"),
        ("Turnover a year", "turnover", ".2f"),
    ):
        cells = summary[summary.index(label) + len(label) :].split()[:2]
        assert cells == [format(unseen[who][key], form) for who in ("strategy", "buy_and_hold")]


def test_the_summary_names_an_asset_whose_prices_stop():
    table = pd.read_csv("all.csv.gz", index_col=0)
    assert "Prices stop" not in run("backtest", "all.csv.gz", *SMALL).stdout
    table.iloc[251:, 1] = None
    table.to_csv("delisted.csv")
    summary = run("backtest", "delisted.csv", *SMALL).stdout
    assert "Prices stop" in summary and f"[bold]B after {table.index[250]}" in summary


def test_a_checkpoint_is_for_one_set_of_prices():
    json_of("backtest", "all.csv.gz", *SMALL, "--checkpoint", "run.npz")
    more = "backtest", "all.csv.gz", "--population", 16, "--generations", 6
    assert json_of(*more, "--checkpoint", "run.npz") == json_of(*more)
    assert "differs in `args`" in error_of(*more, "--split", 0.5, "--checkpoint", "run.npz")


@pytest.mark.thorough
def test_in_float64_the_search_scores_as_the_report_does():
    report = json_of("backtest", "all.csv.gz", *SMALL, "--dtype", "float64")
    assert report["dtype"] == "float64"
    assert report["fun"] == pytest.approx(report["train"]["score"], abs=1e-13)


@pytest.mark.thorough
def test_mistakes():
    Path("days.csv").write_text("date,A\n" + "".join(f"0{n}/01/2024,{n}\n" for n in range(2, 9)))
    assert "--dayfirst" in error_of("backtest", "days.csv")
    assert json_of("backtest", "days.csv", "--dayfirst", *SMALL)["test"]["end"] == "2024-01-08"
    assert error_of("backtest", "none.csv").startswith("Error: none.csv: No such file")
    assert "--out would overwrite days.csv" in error_of("backtest", "days.csv", "--out", "days.csv")
    assert "The split must be" in error_of("backtest", "--split", "half")


@pytest.mark.thorough
def test_a_name_that_the_terminal_cannot_show():
    pd.read_csv("all.csv.gz").rename(columns={"A": "トヨタ"}).to_csv("names.csv", index=False)
    command = [sys.executable, "-m", "wgfuse", "backtest", "names.csv", "--device", "gpu"]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    printed = subprocess.check_output([*command, *map(str, SMALL)], env=environment, text=True)
    assert "4 assets: ???" in printed and "Sharpe ratio" in printed
