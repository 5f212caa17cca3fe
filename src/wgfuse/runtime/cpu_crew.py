"""The threads that share the long loops of a row. `cpu_crew.ll` hands out the work."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

from wgfuse.runtime import cpu_jit

PATIENCE = 2**20  # A helper looks for work so many times, which takes about half a millisecond.
NAP_SECONDS = 1e-3  # Then it sleeps for so long.

_MEMBERS, _OVER = 0, 1
_LINE_WORDS = 32  # The crew has two such lines, and each member has one.


class Crew:
    """A leader, which runs a kernel, and those that have joined it."""

    def __init__(self, cores: int) -> None:
        words = np.zeros((cores + 3) * _LINE_WORDS, np.uint32)
        self._words = words[-words.ctypes.data // 4 % _LINE_WORDS :]
        self._words[_MEMBERS] = 1
        self._over = threading.Event()
        self.address = self._words.ctypes.data

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        """Dismisses the helpers."""
        self._words[_OVER] = 1
        self._over.set()

    @staticmethod
    def help(crews: Sequence[Crew], lock: threading.Lock) -> None:
        """Joins the smallest crew that is still at work, and so on until none is."""
        assist = cpu_jit.assistant()
        while True:
            with lock:
                working = (each for each in crews if not each._over.is_set())
                if not (crew := min(working, key=lambda it: it._words[_MEMBERS], default=None)):
                    return
                member = int(crew._words[_MEMBERS])
                crew._words[_MEMBERS] = member + 1
            assist(crew.address, member, PATIENCE)
            while not crew._over.wait(NAP_SECONDS):
                assist(crew.address, member, PATIENCE)
