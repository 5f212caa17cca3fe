"""Has the user's own browser run the suite: serves its page on loopback, and awaits the report."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

from wgfuse.bench import report
from wgfuse.bench.report import Report
from wgfuse.bench.suite import served_suites
from wgfuse.core.errors import DeviceError
from wgfuse.web import pages
from wgfuse.web.serving import PageHandler, in_background


def measure_in_browser(natives: Sequence[Report], ready: Callable[[str], None]) -> Report:
    """At the size of the first native run. `ready` gets the URL, which no other page can guess."""
    size, root = natives[0]["size"], f"/{secrets.token_hex(16)}/"
    makers = {root + path: make for path, make in served_suites().items()}
    makers[root] = partial(
        pages.page, "bench", {"terminal": {"size": size}}, connects=pages.OWN_ORIGIN
    )
    posted: Future[Any] = Future()
    with in_background(partial(_BenchHandler, makers, f"{root}report", posted)) as url:
        ready(url + root)
        while not wait([posted], 0.2).done:  # On Windows, Ctrl-C cannot end a wait with no limit.
            pass
    if isinstance(found := posted.result(), dict) and "problem" in found:
        raise DeviceError(f"The browser gave no result. {found['problem']}")
    return report.compared(report.checked(found, "The browser's report"), natives)


class _BenchHandler(PageHandler):
    def __init__(
        self,
        makers: Mapping[str, Callable[[], str]],
        report_path: str,
        posted: Future[Any],
        *args: Any,
    ) -> None:
        self._makers, self._report_path, self._posted = makers, report_path, posted
        super().__init__(*args)

    def do_GET(self) -> None:
        if self.path not in self._makers:
            return self.send_error(HTTPStatus.NOT_FOUND)
        self._reply(self._makers[self.path](), "text/html" if self.path[-1] == "/" else None)

    def do_POST(self) -> None:
        with suppress(ValueError, RecursionError):
            length = int(self.headers.get("Content-Length", ""))
            if self.path == self._report_path and 0 < length <= report.MAX_FILE_BYTES:
                found = json.loads(self.rfile.read(length))
                self._reply("{}", None)
                return None if self._posted.done() else self._posted.set_result(found)
        self.send_error(HTTPStatus.BAD_REQUEST)

    def _reply(self, text: str, kind: str | None) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind or 'application/json'}; charset=utf-8")
        self.send_header("Content-Length", str(len(body := text.encode())))
        for name, value in pages.ISOLATION.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
