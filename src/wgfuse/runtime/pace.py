"""Tunes how much work goes into one submit. No result depends on it."""

from __future__ import annotations

from wgfuse.core.program import Words
from wgfuse.core.status import HALF, PHASES, StatusHeader
from wgfuse.runtime.device import Device

SUBMIT_SECONDS = 0.05  # Long enough to hide a submit's cost, short enough for Ctrl-C to feel quick.
MAX_GROWTH = 8  # The work grows by at most this factor from one submit to the next.
MAX_SHRINKING = 16  # A submit may be slow for its idle threads alone, which less fuel cannot cure.
MIN_FUEL = 2**8  # With less, a thread would do little but save and restore.
FIRST_FUEL = 2**19  # This bounds the first submit, as a lone thread is slow on any GPU.


class Pace:
    """Adapts one stage's fuel, and its runs in a submit, to how long its submits take.

    Long work gets more fuel first, and more runs only where the device limits that.
    """

    def __init__(self, device: Device, threads: int) -> None:
        self._most = device.max_fuel
        # Fuel that suits a few threads still at work could hold up the device for seconds when all
        # start again. So a tick's first slice is tuned on its own, and within a bound.
        share = device.dispatch_fuel // threads
        self._least = max(min(share, FIRST_FUEL, self._most) // MAX_SHRINKING, MIN_FUEL)
        self._first_fuel = self._bounded(min(share, FIRST_FUEL))
        self._most_first_fuel = self._bounded(share * MAX_GROWTH)
        self.restart()

    def restart(self) -> None:
        self.fuel = self._first_fuel
        self.runs = 1
        self.pausing = False
        self._midway = False

    def update(self, runs: int, seconds: float, paused: bool, status: Words) -> None:
        """Learns from a submit: whether any of its runs paused, and the status that it left."""
        midway = _is_midway(status)
        wanted = runs * min(SUBMIT_SECONDS / max(seconds, 1e-9), MAX_GROWTH)
        fuel = self._bounded(self.fuel * min(wanted, MAX_GROWTH)) if paused else self.fuel
        self.runs = max(int(wanted * self.fuel / fuel), 1)
        if not self._midway:
            self._first_fuel = min(fuel, self._most_first_fuel)
        self.fuel = fuel if midway else self._first_fuel
        self.pausing, self._midway = paused, midway

    def runs_for(self, ticks: int, limit: int) -> int:
        """The most runs worth sending for so many ticks, up to a limit."""
        # Nobody knows how many runs a tick that pauses will take, so spare ones are sent.
        return min(self.runs, limit if self.pausing else min(limit, ticks))

    def _bounded(self, fuel: float) -> int:
        return min(max(int(fuel), self._least), self._most)


class PhasedPace(Pace):
    """For a stage with a kernel that pauses at each of its barriers, so that more fuel is no cure.

    A tick is likely to take as many runs as the last one did, and those go in one submit.
    """

    def __init__(self, device: Device, threads: int) -> None:
        super().__init__(device, threads)
        self._affordable = 1
        self._per_tick = self._made = 0  # The runs of the last whole tick, and of this one so far.

    def restart(self) -> None:
        self.fuel, self.pausing, self._made = self._first_fuel, False, 0

    def update(self, runs: int, seconds: float, paused: bool, status: Words) -> None:
        growth = min(SUBMIT_SECONDS / max(seconds, 1e-9), MAX_GROWTH)
        self._affordable = max(int(runs * growth), self._affordable if growth > 1 else 1)
        self._made, self.pausing = int(status[PHASES]), _is_midway(status)
        if not self.pausing:
            self._per_tick, self._made = self._made, 0

    def runs_for(self, ticks: int, limit: int) -> int:
        """A submit should end with a tick, as only then can the host read the stage's state."""
        most = min(self._affordable, limit)
        whole = (most + self._made) // max(self._per_tick, 1)
        expected = self._per_tick * min(ticks, whole or 1) - self._made
        return min(most, expected if expected > 0 else MAX_GROWTH * self._made or 1)


def _is_midway(status: Words) -> bool:
    return bool(status[StatusHeader.PAUSE] % HALF)
