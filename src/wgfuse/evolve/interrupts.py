"""Ctrl-C as a request to stop, which a search honours at the end of a generation."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 0.5  # Work that is not over by then is given up.


class Interruption:
    def __init__(self) -> None:
        self._deadline = math.inf

    def __bool__(self) -> bool:
        return self._deadline < math.inf

    def request(self) -> None:
        if self:  # A second Ctrl-C does not wait.
            raise KeyboardInterrupt
        self._deadline = time.monotonic() + GRACE_SECONDS

    def insist(self) -> None:
        """Raises if the user has waited long enough."""
        if time.monotonic() > self._deadline:
            raise KeyboardInterrupt

    def renew(self) -> None:
        """Starts the wait again, after work that must not be given up."""
        if self:
            self._deadline = time.monotonic() + GRACE_SECONDS

    @contextmanager
    def listening(self) -> Iterator[None]:
        """A program's own handler is left in place. Only the main thread gets signals."""
        main = threading.current_thread() is threading.main_thread()
        if not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, lambda *_: self.request())
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
