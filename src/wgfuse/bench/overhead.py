"""What a dispatch costs, by Maczan's method (arXiv 2604.02344).

web/static/bench/overhead.js does the same in a browser.

To time one operation and its read-back is mostly to time the wait. So a long chain is timed too,
with one wait at its end.
"""

from __future__ import annotations

import time

from wgfuse.bench.rounds import Trial
from wgfuse.core.errors import DeviceError
from wgfuse.runtime.chain import Chain


class DispatchOverhead:
    def __init__(self, chain: Chain, length: int) -> None:
        """It checks each way of sending, as does every trial."""
        self._chain, self._length, self._count = chain, length, 0
        self.trials: dict[str, Trial] = {
            "single": self._single,
            "submits": self._submits,
            "one_pass": self._one_pass,
        }
        for trial in self.trials.values():
            trial(1)

    def wait_seconds(self) -> float:
        return min(self._single(1)["seconds"] for _ in range(3))

    def _single(self, repeats: int) -> dict[str, float]:
        started = time.perf_counter()
        for _ in range(repeats):
            found = self._chain.read(1)
        return {"seconds": self._since(started, found, repeats)}

    def _submits(self, repeats: int) -> dict[str, float]:
        return self._sent(1, repeats * self._length)

    def _one_pass(self, repeats: int) -> dict[str, float | None]:
        found = self._sent(self._length, repeats, stamped=True)
        own = self._chain.stamped_seconds()
        # Some drivers offer timestamps, and then write zeros, or count in an unknown unit.
        return {**found, "gpu_seconds": own if own and 0 < own <= found["seconds"] else None}

    def _sent(self, links: int, passes: int, stamped: bool = False) -> dict[str, float]:
        started = time.perf_counter()
        self._chain.send(links, passes, stamped)
        host = time.perf_counter() - started
        seconds = self._since(started, self._chain.read(), links * passes)
        return {"seconds": seconds, "host_seconds": host}

    def _since(self, started: float, found: int, links: int) -> float:
        seconds, self._count = time.perf_counter() - started, (self._count + links) % 2**32
        if found != self._count:
            raise DeviceError(
                f"On {self._chain.device.info}, a chain of dispatches counted to {found:,}, and "
                f"not to {self._count:,}. So this run has no score."
            )
        return seconds
