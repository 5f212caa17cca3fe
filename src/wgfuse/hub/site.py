"""The pages, the demos and the benchmark's programs. Each is made when it is first asked for.

None holds a user's text: pages fetch that as JSON, and show it through `textContent`.
"""

import gzip
import threading
import typing
from collections.abc import Callable, Sequence
from functools import partial

from fastapi import APIRouter, Request, Response

from wgfuse.bench.suite import served_suites
from wgfuse.hub import schema
from wgfuse.hub.hosted_pages import HostedPage, demos
from wgfuse.web import pages

_CHOICES = {"vendor": schema.Vendor, "backend": schema.Backend, "browser": schema.Browser}
_compiling = threading.Lock()


def site(exports: Sequence[HostedPage]) -> APIRouter:
    searches = [*exports, *demos()]
    choices = {name: typing.get_args(it) for name, it in (_CHOICES | {"os": schema.System}).items()}
    page = partial(pages.page, connects=pages.OWN_ORIGIN, above=pages.static("hub/nav.html"))
    makers: dict[str, Callable[[], str]] = {
        "": partial(page, "home", {"demos": {it.path: it.title for it in searches}}, frames=True),
        "bench": partial(page, "bench", {}),
        "results": partial(page, "results", {"choices": choices}),
        "docs": partial(page, "docs", {}),
        "room": lambda: page("lobby", {"searches": _for_rooms(searches)}),
        **{search.path: partial(_exclusively, partial(_with_hub, search)) for search in searches},
        **{path: partial(_exclusively, make) for path, make in served_suites().items()},
    }
    router = APIRouter(include_in_schema=False)
    for path, make in makers.items():
        router.add_route(f"/{path}", _Resource(make, path.startswith("suites/")).serve, ["GET"])
    for path in "bench", "results", "docs", "room":  # Their relative links would break below them.
        router.add_route(f"/{path}/", partial(_redirect, f"../{path}"), ["GET"], name=f"{path}/")
    return router


def _for_rooms(searches: Sequence[HostedPage]) -> list[dict[str, object]]:
    found = ((search, search.digest()) for search in searches)
    return [
        {"path": search.path, "title": search.title, "digest": digest, "own": search.own}
        for search, digest in found
        if digest
    ]


def _with_hub(search: HostedPage) -> str:
    """A search's HTML, changed so that it knows where its hub is and can reach no other."""
    text = search.make().replace(pages.ANY_HUB, pages.OWN_ORIGIN, 1)
    return text.replace("<title>", '<meta name="wgfuse-hub" content="..">\n<title>', 1)


def _redirect(path: str, request: Request) -> Response:
    return Response(status_code=308, headers={"Location": path})


class _Resource:
    def __init__(self, make: Callable[[], str], is_json: bool) -> None:
        self._make, self._lock = make, threading.Lock()
        self._kind = "application/json" if is_json else "text/html"
        self._headers = {"Vary": "Accept-Encoding"}
        self._plain = self._packed = b""

    def serve(self, request: Request) -> Response:
        with self._lock:
            if not self._packed:
                text = self._make()
                if policy := pages.policy_of(text):
                    self._headers["Content-Security-Policy"] = f"{policy}; frame-ancestors 'self'"
                self._plain = text.encode()
                self._packed = gzip.compress(self._plain, 6)
        if "gzip" not in request.headers.get("accept-encoding", ""):
            return Response(self._plain, 200, self._headers, self._kind)
        return Response(self._packed, 200, self._headers | {"Content-Encoding": "gzip"}, self._kind)


def _exclusively(make: Callable[[], str]) -> str:
    """Compiling holds the GIL, so several at once would only keep the API waiting."""
    with _compiling:
        return make()
