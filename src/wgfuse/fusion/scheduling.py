"""Schedules jobs on the devices leased from a cluster, and runs a lost device's job again.

All compiling, and all that touches the user's objects, stays in this process: one thread drives
each device. So a worker needs none of the user's code, and cannot have another version of it.
"""

from __future__ import annotations

import itertools
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

from wgfuse.core.errors import DeviceError
from wgfuse.runtime.device import Device

WAIT_SECONDS = 0.05
MAX_LOSSES = 3  # A job that has lost this many workers is probably what kills them.


class WorkerLost(DeviceError):
    """A leased device is gone, with all that was on it."""


class WorkerPool(Protocol):
    size: int  # The number of devices when none is lost.

    def ready(self) -> Sequence[Device]:
        """The devices that can work now. It replaces lost ones, and raises if none will come."""


@runtime_checkable
class Cluster(Protocol):
    """What `cluster=` takes."""

    def lease(self, device: str | None) -> AbstractContextManager[WorkerPool]:
        """`device` is what each worker picks on its own machine."""


class Job(NamedTuple):
    # It gets a device, and a function to call now and then, which raises if it is cancelled.
    work: Callable[[Device, Callable[[], None]], Any]
    home: Device | None = None  # Where it has state. Elsewhere, it must build that again.


class _Cancelled(Exception):
    pass


def lease_from(cluster: object, device: object) -> AbstractContextManager[WorkerPool]:
    if isinstance(cluster, type) or not isinstance(cluster, Cluster):
        raise TypeError(f"`cluster` must be a `wgfuse.cluster.RayCluster()`, not {cluster!r}.")
    if device is not None and not isinstance(device, str):
        raise TypeError(
            'With a cluster, `device` is what each worker picks on its own machine: "auto", "gpu", '
            '"cpu", or part of an adapter\'s name.'
        )
    return cluster.lease(device)


def split(total: int, most: int) -> list[range]:
    """Splits `range(total)` into up to `most` even spans. None is empty, unless `total` is 0."""
    parts = max(min(most, total), 1)
    cuts = itertools.pairwise(total * i // parts for i in range(parts + 1))
    return [range(*cut) for cut in cuts]


def run_jobs(pool: WorkerPool, jobs: Sequence[Job], poll: Callable[[], object]) -> list[Any]:
    """Returns what each job returns, and calls `poll` while it waits.

    If some jobs raise, so does this, with the error of the first of them in the list.
    """
    waiting, losses = list(range(len(jobs))), Counter[int]()
    running: dict[Future[Any], tuple[int, Device]] = {}
    results: list[Any] = [None] * len(jobs)
    failure: BaseException | None = None
    stops = [threading.Event() for _ in jobs]

    def run(index: int, device: Device) -> Any:
        def check() -> None:
            if stops[index].is_set():
                raise _Cancelled

        return jobs[index].work(device, check)

    # Threads that overlap in `catch_warnings` would leave the filters of one in place for good.
    with warnings.catch_warnings(), ThreadPoolExecutor(pool.size, "wgfuse") as threads:
        try:
            while waiting or running:
                ready, busy = pool.ready(), [device for _, device in running.values()]
                for index, device in _matches(jobs, waiting, ready, busy):
                    waiting.remove(index)
                    running[threads.submit(run, index, device)] = index, device
                if not running:
                    time.sleep(WAIT_SECONDS)
                for future in wait(running, WAIT_SECONDS, FIRST_COMPLETED).done:
                    (index, _), error = running.pop(future), future.exception()
                    if stops[index].is_set():
                        continue
                    losses[index] += isinstance(error, WorkerLost)
                    if error is None:
                        results[index] = future.result()
                    elif isinstance(error, WorkerLost) and losses[index] < MAX_LOSSES:
                        waiting = sorted([*waiting, index])
                    else:
                        failure, waiting = error, [other for other in waiting if other < index]
                        for stop in stops[index:]:
                            stop.set()
                poll()
        finally:
            for stop in stops:
                stop.set()
    if isinstance(failure, WorkerLost):
        failure.add_note(f"{MAX_LOSSES} workers were lost to the same work. Is memory short?")
    if failure:
        raise failure
    return results


def _matches(
    jobs: Sequence[Job], waiting: Sequence[int], ready: Sequence[Device], busy: Sequence[Device]
) -> list[tuple[int, Device]]:
    """A job waits for its home, unless that is lost, or another device is home to none."""
    idle, homes = [device for device in ready if device not in busy], {job.home for job in jobs}
    matches: dict[int, Device] = {}
    for index in waiting:
        if (home := jobs[index].home) and home in idle:
            idle.remove(matches.setdefault(index, home))
    idle.sort(key=lambda device: device not in homes)
    for index in waiting:
        if (
            idle
            and index not in matches
            and (jobs[index].home not in ready or idle[-1] not in homes)
        ):
            matches[index] = idle.pop()
    return list(matches.items())
