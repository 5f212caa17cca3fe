"""One call of `map`, in spans of rows on the devices of a cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from wgfuse.core.tally import absorb
from wgfuse.fusion.mapping import Harvest, MapCall
from wgfuse.fusion.sharing import Job, lease_from, share_out, split
from wgfuse.fusion.unpacking import assembled, gather
from wgfuse.runtime.device import Device, Watcher

SPANS_PER_WORKER = 4  # So that fast workers take more, and a lost one costs less.


def scatter(call: MapCall, cluster: object, choice: object, watcher: Watcher | None) -> Any:
    """Each row keeps its number, and so its random stream."""
    with lease_from(cluster, choice) as pool:
        spans = split(call.rows, SPANS_PER_WORKER * pool.size)
        shares = [0.0] * len(spans)

        def work(index: int, device: Device, check: Callable[[], None]) -> Harvest:
            def watch(share: float) -> None:
                check()
                shares[index] = share

            outcome = call.outcome(device, spans[index], watch)
            shares[index] = 1.0
            return outcome

        jobs = [Job(partial(work, index)) for index in range(len(spans))]
        outcomes = share_out(pool, jobs, lambda: watcher and watcher(sum(shares) / len(spans)))
    arrays = None
    for span, outcome in zip(spans, outcomes, strict=True):
        arrays = gather(arrays, outcome.arrays, span.start, call.rows)
    absorb(each for outcome in outcomes for each in outcome.sums)
    return assembled(outcomes[0].outputs, arrays)
