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

from wgfuse.api.errors import ApiError, server_error
from wgfuse.api.parameters import ParsedRequest
from wgfuse.api.tool_calls import ToolCall


@dataclass(frozen=True)
class ChoiceStarted:
    index: int


@dataclass(frozen=True)
class TextDelta:
    index: int
    text: str


@dataclass(frozen=True)
class ToolCallsDelta:
    index: int
    calls: Sequence[ToolCall]


@dataclass(frozen=True)
class ChoiceFinished:
    index: int
    reason: str


@dataclass(frozen=True)
class RequestFinished:
    """The last event of a request that went well."""


ChoiceEvent = ChoiceStarted | TextDelta | ToolCallsDelta | ChoiceFinished
Event = ParsedRequest | ChoiceEvent | RequestFinished | ApiError


def _shutting_down() -> ApiError:
    return ApiError("The server is shutting down.", status=503, code="shutting_down")


class QueuedRequest:
    """Its first event is the `ParsedRequest`, and its last is `RequestFinished` or an error."""

    def __init__(self, changed: threading.Condition) -> None:
        self.events: asyncio.Queue[Event] = asyncio.Queue()
        self.parsed: ParsedRequest | None = None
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
        for choice in self.parsed.choices if self.parsed else ():
            choice.reply.close()


class RequestQueue:
    """Holds the request that is running, and up to `waiting` more."""

    def __init__(self, waiting: int) -> None:
        self._waiting = waiting
        self._requests: list[QueuedRequest] = []
        self._changed = threading.Condition()
        self._closed = False

    def submit(self, prepare: Callable[[], ParsedRequest]) -> QueuedRequest:
        """Reserves a place before `prepare` runs, so that a refusal costs no tokenising."""
        with self._changed:
            if self._closed:
                raise _shutting_down()
            if len(self._requests) > self._waiting:
                raise ApiError(
                    f"The model is busy, and the queue of {self._waiting} is full. Try again "
                    "shortly, or start the server with a larger --queue.",
                    status=429,
                    code="queue_full",
                    headers={"Retry-After": "1"},
                )
            request = QueuedRequest(self._changed)
            # A daemon, since nothing can interrupt a tokeniser or a driver's compiler.
            threading.Thread(target=self._work, args=(request, prepare), daemon=True).start()
            self._requests.append(request)
            self._changed.notify_all()
        return request

    def close(self) -> None:
        """Ends every request with an error, and takes no more."""
        with self._changed:
            self._closed = True
            requests = self._requests[:]
        # From the front, each would start to generate as the one before it ended.
        for request in reversed(requests):
            request.post(_shutting_down())
            request.cancel()

    def wait_for(self, count: int, seconds: float) -> bool:
        """Whether the queue comes to hold exactly `count` requests in that time."""
        with self._changed:
            return self._changed.wait_for(lambda: len(self._requests) == count, seconds)

    def _work(self, request: QueuedRequest, prepare: Callable[[], ParsedRequest]) -> None:
        last: Event = ApiError("The request was cut short.", status=500)
        try:
            request.parsed = parsed = prepare()
            request.post(parsed)
            with self._changed:
                self._changed.wait_for(lambda: request.cancelled or self._requests[0] is request)
            if _generate(request, parsed):
                last = RequestFinished()
        except Exception as error:
            last = error if isinstance(error, ApiError) else server_error(error)
        finally:
            request.close_replies()
            with self._changed:
                self._requests.remove(request)
                self._changed.notify_all()
            request.post(last)  # Only now, so that the client's next request finds the place free.


def _generate(request: QueuedRequest, parsed: ParsedRequest) -> bool:
    """Whether every reply reached its end."""
    for index, choice in enumerate(parsed.choices):
        if request.cancelled:
            return False
        request.post(ChoiceStarted(index))
        for text in choice:
            request.post(TextDelta(index, text))
        reason = choice.finish_reason
        if reason is None or reason == "cancelled":
            return False
        if choice.calls:
            request.post(ToolCallsDelta(index, choice.calls))
        request.post(ChoiceFinished(index, reason))
    return True
