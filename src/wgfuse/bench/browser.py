"""Has the user's own browser run the suite: serves its page on loopback, and awaits the report."""

from __future__ import annotations

import json
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from wgfuse.bench import report
from wgfuse.bench.report import Report
from wgfuse.bench.suite import served_suites
from wgfuse.core import ports
from wgfuse.core.errors import DeviceError
from wgfuse.web import pages
from wgfuse.web.serving import PageServer

HOST = "127.0.0.1"


def measure_in_browser(natives: Sequence[Report], ready: Callable[[str], None]) -> Report:
    """At the size of the first native run. `ready` gets the URL, which no other page can guess."""
    size, root = natives[0]["size"], f"/{secrets.token_hex(16)}/"
    makers = {root + path: make for path, make in served_suites().items()}
    makers[root] = partial(
        pages.page, "bench", {"terminal": {"size": size}}, connects=pages.OWN_ORIGIN
    )
    answer: Future[Any] = Future()
    with ports.claim(HOST, 0) as listener:
        server = PageServer(listener, partial(_BenchHandler, makers, f"{root}report", answer), HOST)
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            ready(ports.url_of(listener) + root)
            while not wait([answer], 0.2).done:  # On Windows, a wait with no end is deaf to Ctrl-C.
                pass
        finally:
            server.shutdown()
    if isinstance(found := answer.result(), dict) and "problem" in found:
        raise DeviceError(f"The browser gave no result. {found['problem']}")
    return report.compared(report.checked(found, "The browser's report"), natives)


class _BenchHandler(BaseHTTPRequestHandler):
    timeout = 60

    def __init__(
        self, makers: Mapping[str, Callable[[], str]], inbox: str, answer: Future[Any], *args: Any
    ) -> None:
        self._makers, self._inbox, self._answer = makers, inbox, answer
        super().__init__(*args)

    def do_GET(self) -> None:
        if self.path not in self._makers:
            return self.send_error(HTTPStatus.NOT_FOUND)
        self._reply(self._makers[self.path](), "text/html" if self.path[-1] == "/" else None)

    def do_POST(self) -> None:
        with suppress(ValueError, RecursionError):
            length = int(self.headers.get("Content-Length", ""))
            if self.path == self._inbox and 0 < length <= report.MOST_FILE_BYTES:
                found = json.loads(self.rfile.read(length))
                self._reply("{}", None)
                return None if self._answer.done() else self._answer.set_result(found)
        self.send_error(HTTPStatus.BAD_REQUEST)

    def _reply(self, text: str, kind: str | None) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind or 'application/json'}; charset=utf-8")
        self.send_header("Content-Length", str(len(body := text.encode())))
        for name, value in pages.ISOLATION.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
