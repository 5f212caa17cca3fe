"""The queue for the model: one request at a time, in order of arrival.

Each request has a thread, which tokenises at once, waits for its turn, and generates. It posts
events and never waits for them to be read, so a slow client holds up nobody else.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from wgfuse.api.errors import ApiError, failure
from wgfuse.api.orders import Order
from wgfuse.api.tool_calls import ToolCall


@dataclass(frozen=True)
class Began:
    index: int


@dataclass(frozen=True)
class Wrote:
    index: int
    text: str


@dataclass(frozen=True)
class Called:
    index: int
    calls: Sequence[ToolCall]


@dataclass(frozen=True)
class Ended:
    index: int
    reason: str


@dataclass(frozen=True)
class Done:
    """The last event of a request that went well."""


Change = Began | Wrote | Called | Ended
Event = Order | Change | Done | ApiError


def _stopping() -> ApiError:
    return ApiError("The server is shutting down.", status=503, code="shutting_down")


class QueuedRequest:
    """One request. Its events begin with its `Order`, and end with `Done` or at any error."""

    def __init__(self, changed: threading.Condition) -> None:
        self.events: asyncio.Queue[Event] = asyncio.Queue()
        self.order: Order | None = None
        self.cancelled = False
        self._loop = asyncio.get_running_loop()
        self._changed = changed

    def post(self, event: Event) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody is listening.
            self._loop.call_soon_threadsafe(self.events.put_nowait, event)

    def cancel(self) -> None:
        with self._changed:
            self.cancelled = True
            self._changed.notify_all()
        self.close_replies()

    def close_replies(self) -> None:
        for choice in self.order.choices if self.order else ():
            choice.reply.close()


class RequestQueue:
    """Holds the request that is running, and up to `waiting` more."""

    def __init__(self, waiting: int) -> None:
        self._waiting = waiting
        self._jobs: list[QueuedRequest] = []
        self._changed = threading.Condition()
        self._closed = False

    def join(self, prepare: Callable[[], Order]) -> QueuedRequest:
        """Takes a place before `prepare` runs, so that a refusal costs no tokenising."""
        with self._changed:
            if self._closed:
                raise _stopping()
            if len(self._jobs) > self._waiting:
                raise ApiError(
                    f"The model is busy, and the queue of {self._waiting} is full. Try again "
                    "shortly, or start the server with a larger --queue.",
                    status=429,
                    code="queue_full",
                    headers={"Retry-After": "1"},
                )
            job = QueuedRequest(self._changed)
            # A daemon, since nothing can interrupt a tokeniser or a driver's compiler.
            threading.Thread(target=self._work, args=(job, prepare), daemon=True).start()
            self._jobs.append(job)
            self._changed.notify_all()
        return job

    def close(self) -> None:
        """Ends every request with an error, and takes no more."""
        with self._changed:
            self._closed = True
            jobs = self._jobs[:]
        for job in reversed(jobs):  # From the back, or each would start as the one before ended.
            job.post(_stopping())
            job.cancel()

    def wait_for(self, count: int, seconds: float) -> bool:
        """Whether the line comes to hold exactly `count` requests in that time."""
        with self._changed:
            return self._changed.wait_for(lambda: len(self._jobs) == count, seconds)

    def _work(self, job: QueuedRequest, prepare: Callable[[], Order]) -> None:
        last: Event = ApiError("The request was cut short.", status=500)
        try:
            job.order = order = prepare()
            job.post(order)
            with self._changed:
                self._changed.wait_for(lambda: job.cancelled or self._jobs[0] is job)
            if _generate(job, order):
                last = Done()
        except Exception as error:
            last = error if isinstance(error, ApiError) else failure(error)
        finally:
            job.close_replies()
            with self._changed:
                self._jobs.remove(job)
                self._changed.notify_all()
            job.post(last)  # Only now, so that the client's next request finds the place free.


def _generate(job: QueuedRequest, order: Order) -> bool:
    """Whether every reply reached its end."""
    for index, choice in enumerate(order.choices):
        if job.cancelled:
            return False
        job.post(Began(index))
        for text in choice:
            job.post(Wrote(index, text))
        reason = choice.finish_reason
        if reason is None or reason == "cancelled":
            return False
        if choice.calls:
            job.post(Called(index, choice.calls))
        job.post(Ended(index, reason))
    return True
