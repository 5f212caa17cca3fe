"""Runs calls that Ctrl-C cannot interrupt, such as a driver's compiler, on other threads."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

R = TypeVar("R")

POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait that has no limit.


def run_all(calls: Sequence[Callable[[], R]], threads: int) -> list[R]:
    """After Ctrl-C, those that have begun go on by themselves, and the rest never start.

    A `ThreadPoolExecutor` would keep the process from ending until they had finished.
    """
    futures: list[Future[R]] = [Future() for _ in calls]
    waiting = deque(zip(calls, futures, strict=True))

    def work() -> None:
        with suppress(IndexError):
            while True:
                call, future = waiting.popleft()
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)

    try:
        for _ in range(min(threads, len(calls))):
            threading.Thread(target=work, daemon=True).start()
        while wait(futures, POLL_SECONDS).not_done:
            pass
    finally:
        waiting.clear()
    return [future.result() for future in futures]
