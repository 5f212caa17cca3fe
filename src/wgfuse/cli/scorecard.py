"""A run of the benchmark, as tables."""

from __future__ import annotations

from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from wgfuse.bench.protocol import CONTROL, TRANSFORMER
from wgfuse.bench.report import Report, is_software, title
from wgfuse.bench.scores import MedianEstimate
from wgfuse.cli.terminal import results

_NOTES = {CONTROL: "\nthe control", TRANSFORMER: "\nagainst layered"}
_WAYS = {
    "single": "alone, with a read-back",
    "submits": "in a chain, a submit each",
    "one_pass": "in a chain, in one pass",
}


def print_run(run: Report) -> None:
    scores, rounds = run["scores"], len(run["timings"]["overhead"]["single"]["seconds"])
    costs = scores["overhead"]
    results.print(f"\n{title(run)}", style="bold")
    results.print(
        f"Protocol {run['protocol']}, {run['size']} size. Medians of {rounds} rounds, over their "
        "95% confidence intervals."
    )
    if is_software(run["device"]):
        results.print("This adapter runs on the CPU, so these are not a GPU's times.")
    table = _table(
        "Workload", "Fused, ms", "A dispatch\na step, ms", "Speed-up", "Overhead's\nshare"
    )
    for name, it in scores["workloads"].items():
        times = _cell(it["fused_ms"]), _cell(it["unfused_ms"]), _cell(it["speedup"], "×")
        named = Text.assemble(name, (_NOTES.get(name, ""), "dim"))
        table.add_row(named, *times, _cell(it["overhead_share"], "%", 100))
    results.print(table)
    table = _table("One dispatch, µs", "In all", "Host", "GPU's clock")
    for way, label in _WAYS.items():
        table.add_row(
            label, *(_cell(costs.get(f"{way}{part}_us")) for part in ("", "_host", "_gpu"))
        )
    results.print(table)
    over, over_pass, score, speedup = (
        _figure(each["median"])
        for each in (
            *map(costs.get, ["overstatement", "overstatement_one_pass"]),
            *map(scores.get, ["score", "speedup"]),
        )
    )
    results.print(
        f"To time a dispatch alone overstates its cost {over}× with a submit each, and "
        f"{over_pass}× in one pass."
    )
    results.print(f"Score: {score} million steps a second. Fusion gains {speedup}×.", style="bold")
    if "over_native" in scores:
        _print_comparison(scores["over_native"])


def _print_comparison(found: dict[str, Any]) -> None:
    results.print(f"\nThe browser's time, as a multiple of that on {found['native']}", style="bold")
    table = _table("Workload", "Fused", "Unfused")
    for name, variants in found["workloads"].items():
        table.add_row(name, _cell(variants["fused"], "×"), _cell(variants["unfused"], "×"))
    results.print(table)
    table = _table("One dispatch", "In all")
    for way, label in _WAYS.items():
        table.add_row(label, _cell(found["overhead"][way], "×"))
    results.print(table)


def _table(first: str, *others: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD)
    for name in others:
        table.add_column(name, justify="right", overflow="fold")
    return table


def _cell(it: MedianEstimate | None, unit: str = "", scale: float = 1) -> Text:
    if it is None:
        return Text("")
    median, low, high = (_figure(scale * each) for each in (it["median"], it["low"], it["high"]))
    return Text.assemble(median + unit, (f"\n{low} to {high}", "dim"))


def _figure(value: float) -> str:
    """Three digits, and no exponent."""
    rounded = f"{value:.2e}"
    return f"{float(rounded):,.{max(2 - int(rounded.partition('e')[2]), 0)}f}"
