"""Claims a port, and serves on it until a signal comes."""

from __future__ import annotations

import socket
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from fastapi import FastAPI

from wgfuse.api.access import check_key
from wgfuse.api.app import create_app
from wgfuse.api.request_queue import RequestQueue
from wgfuse.core.errors import warn
from wgfuse.core.ports import claim, is_loopback, url_of
from wgfuse.web import asgi

if TYPE_CHECKING:
    from wgfuse.llm import Model


def serve(
    load: Callable[[], Model],
    host: str,
    port: int,
    api_key: str | None,
    queue: int,
    ignore: Collection[str],
    ready: Callable[[Model, str], None],
) -> None:
    """Calls the slow `load` only once every check has passed. `ready` gets the clients' URL."""
    check_key(api_key)
    with claim(host, port) as listener:
        private = is_loopback(listener.getsockname()[0])
        if not private and api_key is None:
            warn(f"Anyone who can reach {host} can use the model. Set a key with --api-key.")
        model = load()
        app = create_app(model, api_key, queue, hosts=[host if private else "*"], ignore=ignore)
        ApiServer(app, lambda: ready(model, f"{url_of(listener)}/v1")).run([listener])


class ApiServer(asgi.AsgiServer):
    """Ends the replies that are under way when it stops."""

    def __init__(self, app: FastAPI, ready: Callable[[], None]) -> None:
        super().__init__(app, ready)
        self._requests: RequestQueue = app.state.requests

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._requests.close()
        await super().shutdown(sockets)
        self._requests.wait_for(0, asgi.GRACE_SECONDS)  # The device must be idle at exit.
