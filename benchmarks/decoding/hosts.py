"""Keeps an object in a process of its own, so that many can load and compile at once."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

_held = []


class Host:
    def __init__(self, kind, *arguments):
        """It starts to make `kind(*arguments)`. If that fails, `call` says why."""
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._made = self._pool.submit(_make, kind, *arguments)

    def settle(self):
        self._made.exception()

    def call(self, method, *arguments):
        self._made.result()
        return self._pool.submit(_call, method, *arguments).result()

    def close(self):
        self._pool.shutdown()


def _make(kind, *arguments):
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # The other hosts have the other cores.
    _held.append(kind(*arguments))


def _call(method, *arguments):
    return getattr(_held[0], method)(*arguments)
