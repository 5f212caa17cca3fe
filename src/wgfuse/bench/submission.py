"""Sends a run to a hub that the user names."""

from __future__ import annotations

import json
from http.client import HTTPException
from typing import Any
from urllib import error, request

from wgfuse.bench.report import Report, title
from wgfuse.core.errors import WgfuseError
from wgfuse.core.links import hub_url, is_local
from wgfuse.core.text import printable

TIMEOUT_SECONDS = 30
MAX_BYTES = 2**20  # Of a response.


class _NoRedirects(request.HTTPRedirectHandler):
    """Follows no redirect, so that a run goes only to the address that the user gave."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class HubClient:
    def __init__(self, url: str) -> None:
        """Checks at once that a hub is there, so that no run is made in vain."""
        self._url = hub_url(url)
        local = is_local(self._url)
        self._opener = request.build_opener(
            _NoRedirects, request.ProxyHandler({} if local else None)
        )
        self._request("/api/results?limit=1", "total")

    def submit(self, run: Report) -> str:
        """Publishes a run, and returns a sentence that says what became of it."""
        body = json.dumps({key: value for key, value in run.items() if key != "scores"})
        reply = self._request("/api/results", "id", body.encode())
        if reply.get("hidden"):
            return f"The hub already had {title(run)}, and its operator has hidden it."
        verb = "Published" if reply.get("created") else "The hub already had"
        return f"{verb} {title(run)}: {self._url}/results?id={reply['id']}"

    def _request(self, path: str, key: str, body: bytes | None = None) -> dict[str, Any]:
        """Returns the response's JSON, which must have an integer under `key`."""
        headers = {"Content-Type": "application/json", "User-Agent": "wgfuse"}
        try:
            asking = request.Request(self._url + path, body, headers)
            with self._opener.open(asking, timeout=TIMEOUT_SECONDS) as response:
                reply = _read(response)
        except error.HTTPError as refusal:
            with refusal:
                moved, detail = refusal.headers.get("Location"), _read(refusal).get("detail", "")
            advice = f"It has moved to {moved}." if moved else str(detail)
            text = printable(advice[:1000])
            raise WgfuseError(f"{self._url} answered with status {refusal.code}. {text}") from None
        except (OSError, HTTPException, ValueError) as failure:
            cause = getattr(failure, "reason", failure)
            raise WgfuseError(f"{self._url} cannot be reached: {cause}.") from None
        if not isinstance(reply.get(key), int):
            raise WgfuseError(f"{self._url} does not answer as a wgfuse hub does.")
        return reply


def _read(response: Any) -> dict[str, Any]:
    try:
        reply = json.loads(response.read(MAX_BYTES))
    except (OSError, HTTPException, ValueError, RecursionError):
        return {}
    return reply if isinstance(reply, dict) else {}
