"""The protocol: what is run, at what size, and for how long.

Runs can be compared only if they share its number and a size. So a change to the work or to the
method, here or in web/static/bench/rounds.js, needs a new number. Runs that were stored under an
old one must still be scored by its sizes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

PROTOCOL = 1

SizeName = Literal["full", "quick"]

SEQUENTIAL = "acrobot", "mountaincar", "backtest", "nbody"  # The score is over these.
CONTROL, TRANSFORMER = "rastrigin", "transformer"


class Work(NamedTuple):
    rows: int
    steps: int
    width: int = 0  # Assets, bodies or dimensions.
    taken: float = 1.0  # The share of its steps that a row takes, on average.

    @property
    def total(self) -> float:
        return self.rows * self.steps * self.taken


class Size(NamedTuple):
    work: Mapping[str, Work]
    chain: int  # Its dispatches.
    rounds: int
    round_seconds: float  # The least that a round should take.
    warm_seconds: float  # An idle GPU takes up to a second of work to reach its full clock.


SIZES: Mapping[SizeName, Size] = {
    "full": Size(
        {
            "acrobot": Work(4096, 500),
            "mountaincar": Work(4096, 200, taken=0.76),
            "backtest": Work(4096, 1500, 16),
            "nbody": Work(4096, 200, 16),
            CONTROL: Work(4096, 1, 2000),
            TRANSFORMER: Work(1, 128),
        },
        chain=1000,
        rounds=15,
        round_seconds=0.08,
        warm_seconds=1.0,
    ),
    "quick": Size(
        {
            "acrobot": Work(256, 100),
            "mountaincar": Work(256, 200, taken=0.76),
            "backtest": Work(256, 100, 4),
            "nbody": Work(256, 100, 4),
            CONTROL: Work(256, 1, 500),
            TRANSFORMER: Work(1, 16),
        },
        chain=100,
        rounds=9,
        round_seconds=0.03,
        warm_seconds=0.1,
    ),
}

# A round is stretched to so many ticks of a coarse clock, and to so many waits for a read-back,
# of which it has one. A clock that would need more than the longest round is refused.
ROUND_TICKS, ROUND_WAITS, MAX_ROUND_SECONDS = 20, 10, 2.5
# Long rounds are cut to what fits a series' time, but not below the fewest whose confidence
# interval leaves out a stall.
MIN_ROUNDS = 9
SERIES_SECONDS = 5.0
# A workload's dispatches go out in passes of up to so many. Each is recorded while the last runs.
PASS_DISPATCHES = 250
