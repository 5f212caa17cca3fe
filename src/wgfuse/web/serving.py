"""Serves a folder that is made for the occasion, until a signal comes."""

from __future__ import annotations

import functools
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from wgfuse.core import ports


def serve(fill: Callable[[Path], None], host: str, port: int, ready: Callable[[str], None]) -> None:
    """Calls the slow `fill` only once it has the port. `ready` gets the URL."""
    for name in "SIGTERM", "SIGHUP":  # The folder may hold gigabytes, so it must not be left.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with ports.claim(host, port) as listener, tempfile.TemporaryDirectory(prefix="wgfuse-") as name:
        fill(Path(name))
        with suppress(KeyboardInterrupt):
            server = PageServer(listener, files_in(Path(name)), host)
            ready(ports.url_of(listener) + "/")
            server.serve_forever()


def files_in(folder: Path) -> functools.partial[_Handler]:
    return functools.partial(_Handler, directory=str(folder))


class PageServer(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, handler: Callable[..., Any], host: str) -> None:
        super().__init__(listener.getsockname(), handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.hosts = [host if ports.is_loopback(listener.getsockname()[0]) else "*"]

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A tab was closed.
            super().handle_error(request, client_address)


class _Handler(SimpleHTTPRequestHandler):
    server: PageServer
    timeout = 60

    def send_head(self) -> Any:
        if not ports.is_ours(self.headers.get("Host", "localhost"), self.server.hosts):
            return self.send_error(HTTPStatus.FORBIDDEN, "Call it by localhost or its IP address")
        return super().send_head()

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")  # The next run may serve another model.
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
