"""`RayCluster`: lends the workers of a Ray cluster to `map` and `minimize`, each as a device."""

from __future__ import annotations

import math
import numbers
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

from wgfuse.cluster import worker
from wgfuse.cluster.remote import RemoteDevice
from wgfuse.core.errors import DeviceError, warn
from wgfuse.core.extras import require
from wgfuse.fusion.sharing import MOST_LOSSES, WAIT_SECONDS, Crew, WorkerLost
from wgfuse.runtime.device import Device

IDLE_SECONDS = 10.0  # Then the workers end, so that the user's other tasks can have their places.
GATHERING_SECONDS = 3.0  # After the first worker has started, work waits so long for the others.


class RayCluster:
    """The Ray cluster that this process is connected to, for `cluster=`. It never starts one.

    It has one worker for each GPU, or for each CPU if there are no GPUs or `device` is "cpu".
    Workers start when they are needed. They end after 10 s with no work, or at `close`.

    Args:
        workers: The most to use.
        timeout: Seconds to wait while Ray has room for none.
    """

    def __init__(self, workers: int | None = None, *, timeout: float = 120) -> None:
        if workers is not None:
            _check("workers", workers, numbers.Integral, "integer")
        _check("timeout", timeout, numbers.Real, "number of seconds")
        self._most, self._timeout = workers, float(timeout)
        self._crews: dict[_Plan, _Crew] = {}  # At most one, unless a callback asks for another.
        self._lock = threading.RLock()
        self._loans = 0
        self._timer: threading.Timer | None = None
        weakref.finalize(self, _dismiss, self._crews, self._lock)

    def __repr__(self) -> str:
        return f"RayCluster({'' if self._most is None else f'workers={self._most}'})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers now. The next call starts others."""
        _dismiss(self._crews, self._lock)

    @contextmanager
    def lend(self, device: str | None) -> Iterator[Crew]:
        plan = _Plan.of(device, self._most)
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if plan not in self._crews and not self._loans:
                self.close()
            self._loans += 1
            try:
                crew = self._crews.setdefault(plan, _Crew(plan, self._timeout))
                crew.gather()
                yield crew
            finally:
                self._loans -= 1
                self._timer = threading.Timer(IDLE_SECONDS, _dismiss, [self._crews, self._lock])
                self._timer.daemon = True
                self._timer.start()


def _check(name: str, value: Any, kind: type, words: str) -> None:
    if not (isinstance(value, kind) and value > 0):  # type: ignore[operator]
        raise ValueError(f"`{name}` must be a positive {words}, not {value!r}.")


def _dismiss(crews: dict[_Plan, _Crew], lock: threading.RLock) -> None:
    """It makes no call to Ray, which would start a cluster if the user had shut theirs down."""
    with lock:
        while crews:
            crews.popitem()[1].release()


def _ray() -> Any:
    ray = require("ray", "ray", "A `RayCluster`")
    if not ray.is_initialized():
        raise DeviceError(
            "This process is not connected to Ray, and wgfuse never starts a cluster. First call "
            "`ray.init(address=...)`, or `ray.init()` for one on this machine."
        )
    return ray


class _Plan(NamedTuple):
    connection: object  # It tells one cluster from the next.
    choice: str | None
    resource: str
    size: int

    @classmethod
    def of(cls, choice: str | None, most: int | None) -> _Plan:
        ray = _ray()
        counts = ray.cluster_resources()
        resource = "GPU" if counts.get("GPU") and (choice or "").strip().lower() != "cpu" else "CPU"
        size = max(int(min(counts.get(resource, 0), most or math.inf)), 1)
        context = ray.get_runtime_context()
        return cls((context.get_node_id(), context.get_job_id()), choice, resource, size)


def _own_gpu() -> int | None:
    """On a worker."""
    return next((int(it) for it in _ray().get_gpu_ids() if str(it).isdigit()), None)


class _Actor:
    def __init__(self, plan: _Plan) -> None:
        needs = {"num_gpus": 1, "num_cpus": 0} if plan.resource == "GPU" else {"num_cpus": 1}
        self._handle = _ray().remote(**needs)(worker.Worker).remote(plan.choice, _own_gpu)
        self.greeting = self._handle.obey.remote([("start",)])

    def ask(self, orders: Sequence[worker.Order], meanwhile: Callable[[], object]) -> Any:
        _ray()
        return _answer(self._handle.obey.remote(orders), meanwhile)

    def cut(self) -> None:
        with suppress(DeviceError):
            _ray().kill(self._handle)


def _answer(promise: Any, meanwhile: Callable[[], object] = lambda: None) -> Any:
    while True:
        ray = _ray()
        try:
            return ray.get(promise, timeout=WAIT_SECONDS)
        except ray.exceptions.GetTimeoutError:
            pass
        except ray.exceptions.RayError as error:
            raise WorkerLost(f"A worker was lost. Ray says: {error}") from None
        meanwhile()


class _Crew:
    def __init__(self, plan: _Plan, timeout: float) -> None:
        self.size, self._plan, self._timeout = plan.size, plan, timeout
        self._devices: list[RemoteDevice] = []
        self._starting: list[_Actor] = []
        self._last_had = time.monotonic()  # When it last had a device.
        self._false_starts = 0  # In a row.

    def gather(self) -> None:
        """Workers start at nearly the same time, and work that is shared out once must not wait."""
        self._last_had, fresh = time.monotonic(), not self._devices
        while not self.ready():
            time.sleep(WAIT_SECONDS)
        deadline = time.monotonic() + GATHERING_SECONDS * fresh
        while len(self.ready()) < self.size and time.monotonic() < deadline:
            time.sleep(WAIT_SECONDS)

    def ready(self) -> Sequence[Device]:
        if self._devices:
            self._last_had = time.monotonic()
        self._devices = [device for device in self._devices if device.usable]
        missing = self.size - len(self._devices) - len(self._starting)
        self._starting += [_Actor(self._plan) for _ in range(missing)]
        if self._starting:
            greetings = {actor.greeting: actor for actor in self._starting}
            come, _ = _ray().wait(list(greetings), num_returns=len(greetings), timeout=0)
            for greeting in come:
                self._take_on(greetings[greeting])
        if not self._devices and time.monotonic() > self._last_had + self._timeout:
            raise DeviceError(
                f"Ray has had no free {self._plan.resource} for a worker in {self._timeout:g} s. "
                "`ray status` shows what holds them."
            )
        return self._devices

    def _take_on(self, actor: _Actor) -> None:
        self._starting.remove(actor)
        try:
            facts = _answer(actor.greeting)
        except WorkerLost as error:
            self._false_starts += 1
            if self._false_starts < MOST_LOSSES * self.size:
                return
            raise DeviceError(f"Workers cannot start. Has every node got wgfuse? {error}") from None
        if isinstance(facts, Exception):
            facts.add_note("That was on a worker of the cluster.")
            raise facts
        ours = worker.version()
        if ours and facts.version and facts.version != ours:
            raise DeviceError(
                f"A worker has wgfuse {facts.version}, and this process {ours}. "
                "Install the same on every node."
            )
        if self._plan.resource == "GPU" and facts.info.kind != "gpu":
            warn("A worker's GPU has no WebGPU driver. `wgfuse devices` on its node shows why.")
        self._false_starts = 0
        self._devices.append(RemoteDevice(actor, facts))

    def release(self) -> None:
        for device in self._devices:
            device.release()
        self._devices, self._starting = [], []
