"""One call of `map`, split into shards of rows for the devices of a cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from wgfuse.core.tally import absorb
from wgfuse.fusion.mapping import MapCall, RowResults
from wgfuse.fusion.scheduling import Job, lease_from, run_jobs, split
from wgfuse.fusion.unpacking import assembled, gather
from wgfuse.runtime.device import Device, Watcher

SPANS_PER_WORKER = 4  # So that fast workers take more, and a lost one costs less.


def map_on_cluster(call: MapCall, cluster: object, choice: object, watcher: Watcher | None) -> Any:
    """Runs a call in shards. Each row keeps its number, and so its random stream."""
    with lease_from(cluster, choice) as pool:
        spans = split(call.rows, SPANS_PER_WORKER * pool.size)
        done = [0.0] * len(spans)

        def work(index: int, device: Device, check: Callable[[], None]) -> RowResults:
            def watch(share: float) -> None:
                check()
                done[index] = share

            shard = call.run_rows(device, spans[index], watch)
            done[index] = 1.0
            return shard

        jobs = [Job(partial(work, index)) for index in range(len(spans))]
        shards = run_jobs(pool, jobs, lambda: watcher and watcher(sum(done) / len(spans)))
    arrays = None
    for span, shard in zip(spans, shards, strict=True):
        arrays = gather(arrays, shard.arrays, span.start, call.rows)
    absorb(each for shard in shards for each in shard.sums)
    return assembled(shards[0].outputs, arrays)
