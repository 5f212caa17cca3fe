"""`RayCluster`: leases the workers of a Ray cluster to `map` and `minimize`, each as a device."""

from __future__ import annotations

import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

from wgfuse.cluster import worker
from wgfuse.cluster.remote import RemoteDevice
from wgfuse.core import checks
from wgfuse.core.errors import DeviceError, warn
from wgfuse.core.extras import require
from wgfuse.fusion.scheduling import MAX_LOSSES, WAIT_SECONDS, WorkerLost, WorkerPool
from wgfuse.runtime.device import Device

IDLE_SECONDS = 10.0  # Idle workers then end, to free their resources for the user's other tasks.
STARTUP_SECONDS = 3.0  # After the first worker has started, work waits so long for the others.


class RayCluster:
    """The [Ray](https://www.ray.io) cluster that this process is connected to.

    Pass it as `cluster=` to a fused function's `map`, whose rows the workers then share, or to
    `minimize`, whose islands they share. The result is the same as on one device of that kind, even
    if a worker is lost on the way. It needs the `ray` extra, and the same version of wgfuse on
    every node. The nodes need none of your own code, as all compiling is done in this process.

    ```python
    ray.init(address="auto")  # wgfuse never starts a cluster, or connects to one.
    with wgfuse.cluster.RayCluster() as cluster:
        result = wgfuse.minimize(cost, bounds, islands=8, cluster=cluster)
    ```

    There is one worker for each of the cluster's GPUs. If it has none, or the call passes
    `device="cpu"`, there is one for each CPU. Workers start when a call needs them. They end after
    10 seconds without work, at `close`, or at the end of a `with` block.

    Args:
        workers: The most workers to use. By default there is no limit.
        timeout: How many seconds a call waits if Ray has no free GPU or CPU for any worker. It then
            raises `DeviceError`.
    """

    def __init__(self, workers: int | None = None, *, timeout: float = 120) -> None:
        self._most = None if workers is None else checks.integer("workers", workers, least=1)
        self._timeout = checks.positive("timeout", timeout, finite=False)
        # There is at most one pool, unless a callback asks for another.
        self._pools: dict[_PoolSpec, _RayPool] = {}
        self._lock = threading.RLock()
        self._leases = 0
        self._timer: threading.Timer | None = None
        weakref.finalize(self, _release_all, self._pools, self._lock)

    def __repr__(self) -> str:
        return f"RayCluster({'' if self._most is None else f'workers={self._most}'})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers now. The cluster can still be used, and then starts new ones."""
        _release_all(self._pools, self._lock)

    @contextmanager
    def lease(self, device: str | None) -> Iterator[WorkerPool]:
        """Reserves the workers for one call. `map` and `minimize` use this, so you need not."""
        spec = _PoolSpec.of(device, self._most)
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if spec not in self._pools and not self._leases:
                self.close()
            self._leases += 1
            try:
                pool = self._pools.setdefault(spec, _RayPool(spec, self._timeout))
                pool.wait_for_workers()
                yield pool
            finally:
                self._leases -= 1
                self._timer = threading.Timer(IDLE_SECONDS, _release_all, [self._pools, self._lock])
                self._timer.daemon = True
                self._timer.start()


def _release_all(pools: dict[_PoolSpec, _RayPool], lock: threading.RLock) -> None:
    """It makes no call to Ray, which would start a cluster if the user had shut theirs down."""
    with lock:
        while pools:
            pools.popitem()[1].release()


def _ray() -> Any:
    ray = require("ray", "ray", "A `RayCluster`")
    if not ray.is_initialized():
        raise DeviceError(
            "This process is not connected to Ray, and wgfuse never starts a cluster. First call "
            "`ray.init(address=...)`, or `ray.init()` for one on this machine."
        )
    return ray


class _PoolSpec(NamedTuple):
    connection: object  # It tells one cluster from the next.
    choice: str | None
    resource: str
    size: int

    @classmethod
    def of(cls, choice: str | None, most: int | None) -> _PoolSpec:
        ray = _ray()
        counts = ray.cluster_resources()
        resource = "GPU" if counts.get("GPU") and (choice or "").strip().lower() != "cpu" else "CPU"
        size = max(int(min(counts.get(resource, 0), most or math.inf)), 1)
        context = ray.get_runtime_context()
        return cls((context.get_node_id(), context.get_job_id()), choice, resource, size)


def _own_gpu() -> int | None:
    """The number of the GPU that Ray has given to the worker that calls this."""
    return next((int(it) for it in _ray().get_gpu_ids() if str(it).isdigit()), None)


class _Actor:
    def __init__(self, spec: _PoolSpec) -> None:
        needs = {"num_gpus": 1, "num_cpus": 0} if spec.resource == "GPU" else {"num_cpus": 1}
        self._handle = _ray().remote(**needs)(worker.Worker).remote(spec.choice, _own_gpu)
        self.startup = self._handle.execute.remote([("start",)])

    def request(self, commands: Sequence[worker.Command], poll: Callable[[], object]) -> Any:
        _ray()
        return _answer(self._handle.execute.remote(commands), poll)

    def kill(self) -> None:
        with suppress(DeviceError):
            _ray().kill(self._handle)


def _answer(future: Any, poll: Callable[[], object] = lambda: None) -> Any:
    while True:
        ray = _ray()
        try:
            return ray.get(future, timeout=WAIT_SECONDS)
        except ray.exceptions.GetTimeoutError:
            pass
        except ray.exceptions.RayError as error:
            raise WorkerLost(f"A worker was lost. Ray says: {error}") from None
        poll()


class _RayPool:
    def __init__(self, spec: _PoolSpec, timeout: float) -> None:
        self.size, self._spec, self._timeout = spec.size, spec, timeout
        self._devices: list[RemoteDevice] = []
        self._starting: list[_Actor] = []
        self._last_had_worker = time.monotonic()
        self._failed_starts = 0  # It counts only those in a row.

    def wait_for_workers(self) -> None:
        """Waits for one worker, and briefly for the rest, as islands are shared out only once."""
        self._last_had_worker, fresh = time.monotonic(), not self._devices
        while not self.ready():
            time.sleep(WAIT_SECONDS)
        deadline = time.monotonic() + STARTUP_SECONDS * fresh
        while len(self.ready()) < self.size and time.monotonic() < deadline:
            time.sleep(WAIT_SECONDS)

    def ready(self) -> Sequence[Device]:
        if self._devices:
            self._last_had_worker = time.monotonic()
        self._devices = [device for device in self._devices if device.usable]
        missing = self.size - len(self._devices) - len(self._starting)
        self._starting += [_Actor(self._spec) for _ in range(missing)]
        if self._starting:
            startups = {actor.startup: actor for actor in self._starting}
            started, _ = _ray().wait(list(startups), num_returns=len(startups), timeout=0)
            for startup in started:
                self._add_worker(startups[startup])
        if not self._devices and time.monotonic() > self._last_had_worker + self._timeout:
            raise DeviceError(
                f"Ray has had no free {self._spec.resource} for a worker in {self._timeout:g} s. "
                "`ray status` shows what holds them."
            )
        return self._devices

    def _add_worker(self, actor: _Actor) -> None:
        self._starting.remove(actor)
        try:
            worker_info = _answer(actor.startup)
        except WorkerLost as error:
            self._failed_starts += 1
            if self._failed_starts < MAX_LOSSES * self.size:
                return
            raise DeviceError(f"Workers cannot start. Has every node got wgfuse? {error}") from None
        if isinstance(worker_info, Exception):
            worker_info.add_note("That was on a worker of the cluster.")
            raise worker_info
        ours = worker.version()
        if ours and worker_info.version and worker_info.version != ours:
            raise DeviceError(
                f"A worker has wgfuse {worker_info.version}, and this process {ours}. "
                "Install the same on every node."
            )
        if self._spec.resource == "GPU" and worker_info.info.kind != "gpu":
            warn("A worker's GPU has no WebGPU driver. `wgfuse devices` on its node shows why.")
        self._failed_starts = 0
        self._devices.append(RemoteDevice(actor, worker_info))

    def release(self) -> None:
        for device in self._devices:
            device.release()
        self._devices, self._starting = [], []
