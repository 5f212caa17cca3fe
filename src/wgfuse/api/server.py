"""Claims a port, and serves on it until a signal comes."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING

import uvicorn
from fastapi import FastAPI

from wgfuse.api.app import create_app
from wgfuse.api.guard import check_key
from wgfuse.api.line import Line
from wgfuse.core.errors import warn
from wgfuse.core.ports import claim, is_loopback, url_of

if TYPE_CHECKING:
    from wgfuse.llm import Model

_GRACE_SECONDS = 1.0


def serve(
    load: Callable[[], Model],
    host: str,
    port: int,
    api_key: str | None,
    queue: int,
    ready: Callable[[Model, str], None],
) -> None:
    """Calls the slow `load` only once all else is in order. `ready` gets the URL for clients."""
    check_key(api_key)
    with claim(host, port) as listener:
        private = is_loopback(listener.getsockname()[0])
        if not private and api_key is None:
            warn(f"Anyone who can reach {host} can use the model. Set a key with --api-key.")
        model = load()
        app = create_app(model, api_key, queue, hosts=[host if private else "*"])
        Server(app, lambda: ready(model, f"{url_of(listener)}/v1")).run([listener])


class Server(uvicorn.Server):
    """Stops promptly, where uvicorn's own would wait for every reply to finish."""

    def __init__(self, app: FastAPI, ready: Callable[[], None]) -> None:
        config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
        super().__init__(config)
        self._line: Line = app.state.line
        self._ready = ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A signal is the normal way to end a server, so it is not raised again afterwards."""
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._line.close()
        hang_up = asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._hang_up)
        await super().shutdown(sockets)
        hang_up.cancel()
        self._line.wait_for(0, _GRACE_SECONDS)  # So the device is idle when Python lets it go.

    def _hang_up(self) -> None:
        """On clients that have stopped reading or sending, which would keep the server alive."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
