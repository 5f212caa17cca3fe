"""Joins the API, the site, the relay and the limits in one application, and serves it."""

from __future__ import annotations

import ipaddress
import logging
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

import wgfuse
from wgfuse.core.errors import warn
from wgfuse.core.ports import claim, is_loopback, url_of
from wgfuse.hub.database import Database
from wgfuse.hub.hosted_pages import HostedPage
from wgfuse.hub.middleware import LimitsMiddleware
from wgfuse.hub.rate_limits import REQUESTS, SUBMISSIONS, RateLimiter
from wgfuse.hub.relay import SignallingRelay
from wgfuse.hub.routes import api
from wgfuse.hub.site import site
from wgfuse.web.asgi import AsgiServer

MAX_ERRORS = 5  # In one message.

_ABOUT = (
    "Every result of wgfuse's benchmark that was sent to this hub. All of it is public, and needs "
    "no key. An error is JSON, whose detail names the cause."
)


def create_app(
    database: Database,
    proxies: Sequence[str] = (),
    requests: int = REQUESTS,
    submissions: int = SUBMISSIONS,
    exports: Sequence[HostedPage] = (),
    servers: Sequence[dict[str, str]] = (),
) -> FastAPI:
    """The limits are for each address: `requests` a minute, and `submissions` an hour.

    `servers` are for STUN and TURN.
    """
    # FastAPI's own pages of documentation load their scripts from another host.
    app = FastAPI(
        title="wgfuse hub",
        version=wgfuse.__version__,
        description=_ABOUT,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={
            405: _not_allowed,
            RequestValidationError: _invalid,
            sqlite3.OperationalError: _unavailable,
        },
    )
    limiter = RateLimiter(requests, 60)
    app.include_router(api(database, limiter))
    app.include_router(site(exports))
    app.router.add_websocket_route("/relay", SignallingRelay(limiter, servers).serve)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(
        LimitsMiddleware, requests=limiter, submissions=RateLimiter(submissions, 3600)
    )
    if proxies:
        app.add_middleware(ProxyHeadersMiddleware, trusted_hosts=list(proxies))
    return app


def serve(
    path: Path,
    host: str,
    port: int,
    proxies: Sequence[str],
    requests: int,
    submissions: int,
    ready: Callable[[str], None],
    exports: Sequence[HostedPage] = (),
    servers: Sequence[dict[str, str]] = (),
) -> None:
    networks = list(map(_network, proxies))
    with claim(host, port) as listener, closing(Database(path)) as database:
        if not (proxies or is_loopback(listener.getsockname()[0])):
            warn("Browsers offer WebGPU only over HTTPS. Put a proxy in front, and give --proxy.")
        app = create_app(database, networks, requests, submissions, exports, servers)
        AsgiServer(app, lambda: ready(f"{url_of(listener)}/"), websockets=True).run([listener])


def _network(proxy: str) -> str:
    try:
        return str(ipaddress.ip_network(proxy.strip(), strict=False))
    except ValueError:
        raise ValueError(
            f"--proxy takes an IP address or a network, such as 127.0.0.1 or 10.0.0.0/8, and not "
            f"{proxy!r}."
        ) from None


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own handler repeats the input, and fails on any that JSON cannot hold."""
    if isinstance(error.body, list):
        return JSONResponse({"detail": "The body is a list. Send one run at a time."}, 422)
    causes = []
    for each in error.errors()[:MAX_ERRORS]:
        if each["type"] == "json_invalid":
            return JSONResponse({"detail": f"The body is not JSON: {each['ctx']['error']}."}, 400)
        place = ascii(".".join(str(part)[:40] for part in each["loc"][1:] or each["loc"]))[1:-1]
        unfit = each["type"] == "string_pattern_mismatch"
        causes.append(
            f"{place}: {'It has a character that is not allowed' if unfit else each['msg']}."
        )
    return JSONResponse({"detail": " ".join(causes)}, 422)


async def _not_allowed(request: Request, error: HTTPException) -> Response:
    """Starlette's own handler lists only the methods of a path's first route."""
    listed = request.app.openapi()["paths"].get(request.scope["path"], {})
    methods = sorted({"GET", "HEAD", *map(str.upper, listed)})  # Every path can be read.
    return JSONResponse({"detail": error.detail}, 405, {"Allow": ", ".join(methods)})


async def _unavailable(request: Request, error: sqlite3.OperationalError) -> Response:
    logging.getLogger(__name__).error("The database failed: %s.", error)
    return JSONResponse({"detail": f"The hub's database failed: {error}. Try again later."}, 503)
