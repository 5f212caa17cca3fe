"""What the FastAPI applications share: a server for a claimed port, and a bounded read."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp

GRACE_SECONDS = 1.0
MAX_MESSAGE_BYTES = 2**16  # On a WebSocket.


class BodyTooLarge(Exception):
    """A request's body is over its limit. Each application words its own response."""


async def read_body(request: Request, max_bytes: int) -> bytes:
    """Refuses a stated length at once, and also counts the bytes, as a client may state none."""
    stated = request.headers.get("content-length", "")
    if stated.isdecimal() and float(stated) > max_bytes:  # `int` refuses very many digits.
        raise BodyTooLarge
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise BodyTooLarge
    return bytes(body)


class AsgiServer(uvicorn.Server):
    """Stops promptly, where uvicorn's own would wait for every reply to finish.

    It logs no addresses, and trusts no forwarded header.
    """

    def __init__(self, app: ASGIApp, ready: Callable[[], None], websockets: bool = False) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            ws="websockets-sansio" if websockets else "none",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
        )
        super().__init__(config)
        self._ready = ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A signal is the normal way to end a server, so it is not raised again afterwards."""
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        hang_up = asyncio.get_running_loop().call_later(GRACE_SECONDS, self._hang_up)
        await super().shutdown(sockets)
        hang_up.cancel()

    def _hang_up(self) -> None:
        """Drops clients that have stopped reading or sending, which would keep the server alive."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
