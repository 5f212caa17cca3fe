"""Turns raw timings into scores.

web/static/bench/scores.js does the same in a browser, but the hub trusts only this module.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from wgfuse.bench.protocol import SEQUENTIAL, SIZES, SizeName

CONFIDENCE = 0.95

Timings = Mapping[str, Any]


class MedianEstimate(TypedDict):
    median: float
    low: float
    high: float


def estimate(values: Iterable[float]) -> MedianEstimate:
    """The interval is from order statistics, so it assumes no distribution, and from nine values
    on, a stall in one does not move it. It takes six to reach its confidence."""
    ordered = sorted(values)
    count, outside, tail = len(ordered), 0, 1
    while (tail := tail + math.comb(count, outside + 1)) <= 2**count * (1 - CONFIDENCE) / 2:
        outside += 1
    median = statistics.median(ordered)
    return {"median": median, "low": ordered[outside], "high": ordered[-1 - outside]}


def scores_of(timings: Timings, size: SizeName) -> dict[str, Any]:
    """A ratio is taken round by round, as its two variants took turns."""
    work, times = SIZES[size].work, _times(timings, size)
    workloads, rates, gains = {}, [], []
    for name, variants in timings["workloads"].items():
        fused, unfused = times[name]["fused"], times[name]["unfused"]
        idle = (variants["unfused"]["dispatches"] * each / 1000 for each in times["us"]["one_pass"])
        workloads[name] = {
            "fused_ms": estimate(fused),
            "unfused_ms": estimate(unfused),
            "speedup": estimate(_ratios(unfused, fused)),
            "overhead_share": estimate(min(share, 1.0) for share in _ratios(idle, unfused)),
        }
        if name in SEQUENTIAL:
            rates.append([work[name].total / each / 1000 for each in fused])
            gains.append(_ratios(unfused, fused))
    us = times["us"]
    return {
        "score": estimate(map(statistics.geometric_mean, zip(*rates, strict=True))),
        "speedup": estimate(map(statistics.geometric_mean, zip(*gains, strict=True))),
        "workloads": workloads,
        "overhead": {
            **{f"{name}_us": estimate(each) if each else None for name, each in us.items()},
            "overstatement": estimate(_ratios(us["single"], us["submits"])),
            "overstatement_one_pass": estimate(_ratios(us["single"], us["one_pass"])),
        },
    }


def over_native(browser: Timings, native: Timings, size: SizeName) -> dict[str, Any]:
    """A browser's times, as multiples of those of the same programs run from Python."""
    ours, theirs = _times(browser, size), _times(native, size)
    found = {
        name: {
            key: _quotient(estimate(each), estimate(theirs[name][key]))
            for key, each in series.items()
            if name != "us" or key in native["overhead"]
        }
        for name, series in ours.items()
        if name in theirs
    }
    return {"overhead": found.pop("us"), "workloads": found}


def _quotient(above: MedianEstimate, below: MedianEstimate) -> MedianEstimate:
    """Of runs that did not take turns. Its interval holds whenever both of theirs do."""
    return {
        "median": above["median"] / below["median"],
        "low": above["low"] / below["high"],
        "high": above["high"] / below["low"],
    }


def _times(timings: Timings, size: SizeName) -> dict[str, dict[str, list[float]]]:
    """Each workload's milliseconds an evaluation, and under "us", microseconds a dispatch."""

    def each(series: Mapping[str, Any], unit: float, key: str = "seconds") -> list[float]:
        return [seconds / series["repeats"] / unit for seconds in series[key]]

    times = {
        name: {variant: each(series, 1e-3) for variant, series in variants.items()}
        for name, variants in timings["workloads"].items()
    }
    single, submits, one_pass = map(timings["overhead"].get, ["single", "submits", "one_pass"])
    chain = 1e-6 * SIZES[size].chain
    times["us"] = {
        "single": each(single, 1e-6),
        "submits": each(submits, chain),
        "submits_host": each(submits, chain, "host_seconds"),
        "one_pass": each(one_pass, chain),
        "one_pass_host": each(one_pass, chain, "host_seconds"),
        "one_pass_gpu": [seconds / chain for seconds in one_pass["gpu_seconds"] or ()],
    }
    return times


def _ratios(above: Iterable[float], below: Iterable[float]) -> list[float]:
    return [one / other for one, other in zip(above, below, strict=True)]
