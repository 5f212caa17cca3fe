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

# Does something so many times, with one wait unless it waits by nature. It gives "seconds", and
# perhaps further times.
Lap = Callable[[int], Mapping[str, float | None]]


class Rounds:
    def __init__(self, size: protocol.Size, wait_seconds: float) -> None:
        waits = min(protocol.ROUND_WAITS * wait_seconds, protocol.LONGEST_ROUND)
        self._seconds = max(size.round_seconds, protocol.ROUND_TICKS * TIMER_SECONDS, waits)
        affordable = int(protocol.SERIES_SECONDS / self._seconds)
        self._count = min(max(affordable, protocol.FEWEST_ROUNDS), size.rounds)
        self._warm_seconds = size.warm_seconds

    def warm_up(self, lap: Lap) -> None:
        end = time.perf_counter() + self._warm_seconds
        repeats = self._enough(lap, 1)
        while time.perf_counter() < end:
            lap(repeats)

    def time(self, laps: Mapping[str, Lap]) -> dict[str, dict[str, Any]]:
        """They take turns, so that a drift in the machine's speed touches all alike."""
        repeats = {name: self._enough(lap, 1) for name, lap in laps.items()}
        rounds: list[dict[str, Mapping[str, float | None]]] = []
        while len(rounds) < self._count:
            rounds.append({name: lap(repeats[name]) for name, lap in laps.items()})
            for name, found in rounds[-1].items():
                if _seconds(found) < self._seconds / 3:  # A stall had made it seem long enough.
                    repeats[name], rounds = self._enough(laps[name], 2 * repeats[name]), []
        return {
            name: {"repeats": repeats[name]}
            | {key: _listed([each[name][key] for each in rounds]) for key in rounds[0][name]}
            for name in laps
        }

    def _enough(self, lap: Lap, repeats: int) -> int:
        while (seconds := _seconds(lap(repeats))) < self._seconds:
            repeats = math.ceil(repeats * 1.15 * self._seconds / max(seconds, self._seconds / 30))
        return repeats


def _seconds(found: Mapping[str, float | None]) -> float:
    return found["seconds"] or 0.0


def _listed(times: list[float | None]) -> list[float] | None:
    return None if None in times else [float(f"{each:.6g}") for each in times]
