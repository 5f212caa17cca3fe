"""Refuses runs that no machine could have made. A careful forgery would pass."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator
from typing import Any

from wgfuse.bench.protocol import SIZES, TRANSFORMER, Size
from wgfuse.bench.report import NATIVE, Report

MIN_ROUND_SECONDS = 0.005  # Seconds. A run starts again after a round of under twice that.
MIN_TICKS = 3
# A twentieth or less of what an H200 takes, in seconds.
MIN_DISPATCH, MIN_STEP, MIN_READ = 5e-8, 1e-8, 1e-6
ROUNDING = 1.0001  # Times have six digits.


def first_problem(run: Report) -> str | None:
    return next(_problems(run), None)


def _problems(run: Report) -> Iterator[str]:
    device, timings, size = run["device"], run["timings"], SIZES[run["size"]]
    if (device["browser"] == NATIVE) == (device["backend"] == "WebGPU"):
        yield "A run in a browser has the backend WebGPU, and a native one has another."
    if not re.search("[0-9A-Za-z]", device["gpu"]):
        yield "The GPU has no name with a Latin letter or a digit in it."
    rounds, tick = len(timings["overhead"]["single"]["seconds"]), timings["timer_seconds"]
    for name, series, least in _series(timings, size):
        seconds = series["seconds"]
        parts = [series[key] for key in ("host_seconds", "gpu_seconds") if series.get(key)]
        if any(len(each) != rounds for each in (seconds, *parts)):
            yield f"{name} does not have {rounds} rounds, as the others do."
        if min(seconds) < max(MIN_ROUND_SECONDS, MIN_TICKS * tick):
            yield f"{name} has a round that is too short to time."
        if min(seconds) < series["repeats"] * least:
            yield f"{name} is faster than any GPU could be."
        if len(set(seconds)) == 1 and tick < 1e-6:
            yield f"{name} took the very same time in every round, by a fine clock."
        if any(a > ROUNDING * b for part in parts for a, b in zip(part, seconds, strict=True)):
            yield f"{name} has a part that took longer than its round."
    for name, variants in timings["workloads"].items():
        layers = 2 if name == TRANSFORMER else 1
        if variants["unfused"]["dispatches"] < layers * size.work[name].steps:
            yield f"unfused {name} has too few dispatches for its steps."
    single, one_pass = (timings["overhead"][key] for key in ("single", "one_pass"))
    if _each(single) < _each(one_pass) / size.chain / 2:
        yield "A dispatch took far less time with a read-back than without one."


def _series(timings: dict[str, Any], size: Size) -> Iterator[tuple[str, dict[str, Any], float]]:
    """Each with its name, and the least time that one repeat could take."""
    for name, variants in timings["workloads"].items():
        for variant, series in variants.items():
            least = max(size.work[name].steps * MIN_STEP, series["dispatches"] * MIN_DISPATCH)
            yield f"{variant} {name}", series, least
    for name, series in timings["overhead"].items():
        yield name, series, MIN_READ if name == "single" else size.chain * MIN_DISPATCH


def _each(series: dict[str, Any]) -> float:
    return float(statistics.median(series["seconds"]) / series["repeats"])
