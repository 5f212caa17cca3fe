"""Times things in rounds that are long enough for the clock.

web/static/bench/rounds.js does the same in a browser.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from wgfuse.bench import protocol

TIMER_SECONDS = time.get_clock_info("perf_counter").resolution

# Repeats some work a given number of times, and waits once at the end. It returns "seconds", and
# perhaps further times.
Trial = Callable[[int], Mapping[str, float | None]]


class Rounds:
    def __init__(self, size: protocol.Size, wait_seconds: float) -> None:
        waits = min(protocol.ROUND_WAITS * wait_seconds, protocol.MAX_ROUND_SECONDS)
        self._seconds = max(size.round_seconds, protocol.ROUND_TICKS * TIMER_SECONDS, waits)
        affordable = int(protocol.SERIES_SECONDS / self._seconds)
        self._count = min(max(affordable, protocol.MIN_ROUNDS), size.rounds)
        self._warm_seconds = size.warm_seconds

    def warm_up(self, trial: Trial) -> None:
        end = time.perf_counter() + self._warm_seconds
        repeats = self._calibrated(trial, 1)
        while time.perf_counter() < end:
            trial(repeats)

    def time(self, trials: Mapping[str, Trial]) -> dict[str, dict[str, Any]]:
        """The trials take turns, so that a drift in the machine's speed affects all alike."""
        repeats = {name: self._calibrated(trial, 1) for name, trial in trials.items()}
        rounds: list[dict[str, Mapping[str, float | None]]] = []
        while len(rounds) < self._count:
            rounds.append({name: trial(repeats[name]) for name, trial in trials.items()})
            for name, found in rounds[-1].items():
                if _seconds(found) < self._seconds / 3:  # A stall had made it seem long enough.
                    repeats[name], rounds = self._calibrated(trials[name], 2 * repeats[name]), []
        return {
            name: {"repeats": repeats[name]}
            | {key: _listed([each[name][key] for each in rounds]) for key in rounds[0][name]}
            for name in trials
        }

    def _calibrated(self, trial: Trial, repeats: int) -> int:
        while (seconds := _seconds(trial(repeats))) < self._seconds:
            repeats = math.ceil(repeats * 1.15 * self._seconds / max(seconds, self._seconds / 30))
        return repeats


def _seconds(found: Mapping[str, float | None]) -> float:
    return found["seconds"] or 0.0


def _listed(times: list[float | None]) -> list[float] | None:
    return None if None in times else [float(f"{each:.6g}") for each in times]
