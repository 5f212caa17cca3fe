"""Applies the limits on rate and size to every request, and adds the security headers."""

from __future__ import annotations

import asyncio

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wgfuse.hub.rate_limits import RateLimiter
from wgfuse.web.asgi import BodyTooLarge, read_body
from wgfuse.web.pages import ISOLATION

MAX_BYTES = 2**16  # A run is about 5 kB.
BODY_SECONDS = 30

# These are defaults, which a response's own headers override.
HEADERS = ISOLATION | {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def charge(limiter: RateLimiter, request: Request, what: str, tokens: float = 1) -> None:
    """Charges the client's address, and raises status 429 if that is over its limit."""
    if wait := limiter.take(request.client.host if request.client else "", tokens):
        raise HTTPException(
            429,
            f"This address has made too many {what}. Try again in {wait} s.",
            {"Retry-After": str(wait)},
        )


class LimitsMiddleware:
    def __init__(self, app: ASGIApp, requests: RateLimiter, submissions: RateLimiter) -> None:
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
            charge(self._requests, request, "requests")
            if request.method == "POST":
                charge(self._submissions, request, "submissions")
                receive = _replaying(await _body(request), receive)
        except HTTPException as error:
            refusal = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            return await refusal(scope, receive, send_with_headers)
        await self._app(scope, receive, send_with_headers)


async def _body(request: Request) -> bytes:
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await read_body(request, MAX_BYTES)
    except BodyTooLarge:
        raise HTTPException(413, f"The body is larger than {MAX_BYTES >> 10} KiB.") from None
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The whole body did not come within {BODY_SECONDS} s.") from None


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Hands the application a body that has already been read."""
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
