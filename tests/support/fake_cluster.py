"""A cluster whose workers are objects in this process, and die when a test says so."""

import itertools
import pickle
from contextlib import nullcontext

from wgfuse.cluster.remote import RemoteDevice
from wgfuse.cluster.worker import Worker
from wgfuse.fusion.scheduling import WorkerLost


class FakeCluster:
    """`deaths` are the numbers of messages, over all workers, that kill the one which gets them."""

    def __init__(self, size, deaths=(), replaces=True):
        self.size, self.deaths, self.lost = size, deaths, 0
        self._replaces, self._devices, self._messages = replaces, [], itertools.count()

    def lease(self, device):
        self._choice = device or "gpu"
        return nullcontext(self)

    def ready(self):
        self._devices = [device for device in self._devices if device.usable]
        while len(self._devices) < (self.size if self._replaces else max(self.size - self.lost, 1)):
            worker = Worker(self._choice, lambda: None)
            self._devices.append(RemoteDevice(_Channel(self, worker), worker.start()))
        return self._devices


class _Channel:
    def __init__(self, cluster, worker):
        self._cluster, self._worker = cluster, worker

    def request(self, commands, poll):
        answer = self._worker.execute(pickle.loads(pickle.dumps(commands)))
        if next(self._cluster._messages) in self._cluster.deaths:
            self._cluster.lost += 1
            raise WorkerLost("A worker was lost.")
        return answer

    def kill(self):
        self._worker = None
