"""Serves pages to the user's own browser, for `wgfuse chat --web` and `wgfuse bench --browser`."""

from __future__ import annotations

import functools
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from wgfuse.core import ports

LOOPBACK = "127.0.0.1"


def serve(fill: Callable[[Path], None], host: str, port: int, ready: Callable[[str], None]) -> None:
    """Serves a temporary folder until a signal comes.

    The slow `fill` is called only once the port is claimed. `ready` gets the URL.
    """
    for name in "SIGTERM", "SIGHUP":  # The folder may hold gigabytes, so it must not be left.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with ports.claim(host, port) as listener, tempfile.TemporaryDirectory(prefix="wgfuse-") as name:
        fill(Path(name))
        with suppress(KeyboardInterrupt):
            server = PageServer(listener, functools.partial(FolderHandler, directory=name), host)
            ready(ports.url_of(listener) + "/")
            server.serve_forever()


class PageServer(ThreadingHTTPServer):
    """Serves on a claimed port with the standard library alone, so it needs no extra."""

    def __init__(self, listener: socket.socket, handler: Callable[..., Any], host: str) -> None:
        super().__init__(listener.getsockname(), handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.hosts = [host if ports.is_loopback(listener.getsockname()[0]) else "*"]

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A tab was closed.
            super().handle_error(request, client_address)


@contextmanager
def in_background(handler: Callable[..., PageHandler]) -> Iterator[str]:
    """Serves on a free port of loopback until the block ends, and gives the URL."""
    with ports.claim(LOOPBACK, 0) as listener:
        server = PageServer(listener, handler, LOOPBACK)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield ports.url_of(listener)
        finally:
            server.shutdown()


class PageHandler(BaseHTTPRequestHandler):
    """Logs nothing, and refuses a request for another host's name, as DNS rebinding would send."""

    server: PageServer
    timeout = 60

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        if not (ours := ports.is_ours(self.headers.get("Host", "localhost"), self.server.hosts)):
            self.send_error(HTTPStatus.FORBIDDEN, "Call it by localhost or its IP address")
        return ours

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")  # The next run may serve something else.
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class FolderHandler(PageHandler, SimpleHTTPRequestHandler):
    """Serves the files in a folder."""
