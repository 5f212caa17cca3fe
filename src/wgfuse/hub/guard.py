"""What every request meets: the limits of rate and size, and the security headers."""

from __future__ import annotations

import asyncio

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wgfuse.hub.rates import Rate
from wgfuse.web.asgi import body_of
from wgfuse.web.pages import ISOLATION

MOST_BYTES = 2**16  # A run is about 5 kB.
BODY_SECONDS = 30

# A response may give its own.
HEADERS = ISOLATION | {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def spend(rate: Rate, request: Request, what: str, tokens: float = 1) -> None:
    if wait := rate.take(request.client.host if request.client else "", tokens):
        raise HTTPException(
            429,
            f"This address has made too many {what}. Try again in {wait} s.",
            {"Retry-After": str(wait)},
        )


class RequestLimits:
    def __init__(self, app: ASGIApp, requests: Rate, submissions: Rate) -> None:
        self._app, self._requests, self._submissions = app, requests, submissions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                if request.method in ("GET", "HEAD"):  # All of it is public, for any site to read.
                    headers["Access-Control-Allow-Origin"] = "*"
            await send(message)

        try:
            spend(self._requests, request, "requests")
            if request.method == "POST":
                spend(self._submissions, request, "submissions")
                receive = _replaying(await _body(request), receive)
        except HTTPException as error:
            refusal = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            return await refusal(scope, receive, send_with_headers)
        await self._app(scope, receive, send_with_headers)


async def _body(request: Request) -> bytes:
    try:
        async with asyncio.timeout(BODY_SECONDS):
            body = await body_of(request, MOST_BYTES)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The whole body did not come within {BODY_SECONDS} s.") from None
    if body is None:
        raise HTTPException(413, f"The body is larger than {MOST_BYTES >> 10} KiB.")
    return body


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
