"""Sends a request's events to its client, and cancels the request if the client disconnects."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from fastapi import Response
from starlette.types import Receive, Scope, Send

from wgfuse.api.errors import ApiError, encode, json_response
from wgfuse.api.parameters import ParsedRequest
from wgfuse.api.request_queue import ChoiceEvent, QueuedRequest, RequestFinished, RequestQueue
from wgfuse.api.serialisers import Serialiser

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Without this, nginx holds the chunks back.
]


class CompletionResponse(Response):
    """Watches for a disconnection throughout, as a waiting request has no write that could fail."""

    def __init__(
        self, requests: RequestQueue, prepare: Callable[[], ParsedRequest], serialiser: Serialiser
    ) -> None:
        super().__init__()
        self._requests, self._prepare, self._serialiser = requests, prepare, serialiser

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = self._requests.submit(self._prepare)
        tasks = [
            asyncio.create_task(self._deliver(request, scope, receive, send)),
            asyncio.create_task(_disconnection(receive)),
        ]
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                with suppress(OSError):  # Some servers report a disconnection this way.
                    task.result()
        finally:
            request.cancel()
            for task in tasks:
                task.cancel()

    async def _deliver(
        self, request: QueuedRequest, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Nothing is sent before the prompt is accepted, so even a stream can get a status 400."""
        parsed = event = await request.events.get()
        if isinstance(parsed, ParsedRequest):
            if parsed.stream:
                await self._stream(request, parsed, send)
                return
            while not isinstance(event, RequestFinished | ApiError):
                event = await request.events.get()
        if isinstance(event, ApiError):
            await event.response()(scope, receive, send)
        elif isinstance(parsed, ParsedRequest):
            await json_response(self._serialiser.whole(parsed))(scope, receive, send)

    async def _stream(self, request: QueuedRequest, parsed: ParsedRequest, send: Send) -> None:
        async def write(*payloads: bytes, more: bool) -> None:
            body = b"".join(b"data: %b\n\n" % payload for payload in payloads)
            await send({"type": "http.response.body", "body": body, "more_body": more})

        await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        while isinstance(event := await request.events.get(), ChoiceEvent):
            if chunk := self._serialiser.chunk(parsed, event):
                await write(encode(chunk), more=True)
                await asyncio.sleep(0)  # Neither await above yields while there is a backlog.
        if isinstance(event, ApiError):
            await write(encode(event.body()), more=False)
        else:
            usage = [encode(self._serialiser.usage_chunk(parsed))] if parsed.stream_usage else []
            await write(*usage, b"[DONE]", more=False)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
