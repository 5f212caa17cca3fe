"""Between the slices of a long `map`, moves the rows that are still at work next to each other.

Threads that run in step take as long as the longest of their rows. A paused row has all its state
in scratch, so any thread can go on with it. Each looks up its row in the second word of its
scratch, which the kernel sets to the thread's own number, and this may permute. Once after each
ordinary slice is enough: on an H200, shorter slices are no faster.
"""

from __future__ import annotations

import numpy as np

from wgfuse.core.status import ENDED
from wgfuse.runtime.runner import Runner

FEWEST = 1 / 8  # Of a device's width. So few rows leave it idle anyway, and are quicker apart.
THINNED = 0.9  # The rows at work must have fallen to this share, for a move to be worth its time.


class Regrouper:
    """A runner's `between_submits`, for one part of a batch."""

    def __init__(self, runner: Runner, rows: int) -> None:
        self._runner = runner
        self._rows = self._at_work = self._grouped = rows

    def __call__(self) -> None:
        runner, fewest = self._runner, FEWEST * self._runner.device.width
        if not runner.midway or self._at_work < fewest:
            return
        ended = runner.read("scratch", 0, self._rows) == ENDED
        self._at_work = self._rows - int(np.count_nonzero(ended))
        if fewest <= self._at_work <= THINNED * self._grouped:
            runner.write("scratch", np.argsort(ended, kind="stable").astype(np.uint32), self._rows)
            self._grouped = self._at_work
