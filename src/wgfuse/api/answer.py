"""Carries a request's events to its client, and cancels the request if the client leaves."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from fastapi import Response
from starlette.types import Receive, Scope, Send

from wgfuse.api.errors import ApiError, encode, json_response
from wgfuse.api.forms import Form
from wgfuse.api.line import Change, Done, QueuedRequest, RequestQueue
from wgfuse.api.orders import Order

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx holds the chunks back.
]


class Answer(Response):
    """Listens for the client's leaving all along: a queued request has no write that could fail."""

    def __init__(self, line: RequestQueue, prepare: Callable[[], Order], form: Form) -> None:
        super().__init__()
        self._line, self._prepare, self._form = line, prepare, form

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        job = self._line.join(self._prepare)
        tasks = [
            asyncio.create_task(self._deliver(job, scope, receive, send)),
            asyncio.create_task(_departure(receive)),
        ]
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                with suppress(OSError):  # How some servers say that the client has gone.
                    task.result()
        finally:
            job.cancel()
            for task in tasks:
                task.cancel()

    async def _deliver(
        self, job: QueuedRequest, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Nothing is sent before the prompt is accepted, so a stream's refusal has a status too."""
        order = event = await job.events.get()
        if isinstance(order, Order):
            if order.stream:
                await self._stream(job, order, send)
                return
            while not isinstance(event, Done | ApiError):
                event = await job.events.get()
        if isinstance(event, ApiError):
            await event.response()(scope, receive, send)
        elif isinstance(order, Order):
            await json_response(self._form.whole(order))(scope, receive, send)

    async def _stream(self, job: QueuedRequest, order: Order, send: Send) -> None:
        async def write(*payloads: bytes, more: bool) -> None:
            body = b"".join(b"data: %b\n\n" % payload for payload in payloads)
            await send({"type": "http.response.body", "body": body, "more_body": more})

        await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        while isinstance(event := await job.events.get(), Change):
            if chunk := self._form.chunk(order, event):
                await write(encode(chunk), more=True)
                await asyncio.sleep(0)  # Neither await above yields while there is a backlog.
        if isinstance(event, ApiError):
            await write(encode(event.body()), more=False)
        else:
            usage = [encode(self._form.usage_chunk(order))] if order.stream_usage else []
            await write(*usage, b"[DONE]", more=False)


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
