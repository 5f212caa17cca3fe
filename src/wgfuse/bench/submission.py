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
MOST_BYTES = 2**20  # Of an answer.


class _Staying(request.HTTPRedirectHandler):
    """A run goes only where the user said."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class Hub:
    def __init__(self, url: str) -> None:
        """It asks at once whether a hub is there, so that no run is made in vain."""
        self._url = hub_url(url)
        local = is_local(self._url)
        self._opener = request.build_opener(_Staying, request.ProxyHandler({} if local else None))
        self._ask("/api/results?limit=1", "total")

    def submit(self, run: Report) -> str:
        """Says what became of it."""
        body = json.dumps({key: value for key, value in run.items() if key != "scores"})
        answer = self._ask("/api/results", "id", body.encode())
        if answer.get("hidden"):
            return f"The hub already had {title(run)}, and its operator has hidden it."
        verb = "Published" if answer.get("created") else "The hub already had"
        return f"{verb} {title(run)}: {self._url}/results?id={answer['id']}"

    def _ask(self, path: str, number: str, body: bytes | None = None) -> dict[str, Any]:
        """The answer must have that number in it."""
        headers = {"Content-Type": "application/json", "User-Agent": "wgfuse"}
        try:
            asking = request.Request(self._url + path, body, headers)
            with self._opener.open(asking, timeout=TIMEOUT_SECONDS) as response:
                answer = _read(response)
        except error.HTTPError as refusal:
            with refusal:
                moved, detail = refusal.headers.get("Location"), _read(refusal).get("detail", "")
            advice = f"It has moved to {moved}." if moved else str(detail)
            text = printable(advice[:1000])
            raise WgfuseError(f"{self._url} answered with status {refusal.code}. {text}") from None
        except (OSError, HTTPException, ValueError) as failure:
            cause = getattr(failure, "reason", failure)
            raise WgfuseError(f"{self._url} cannot be reached: {cause}.") from None
        if not isinstance(answer.get(number), int):
            raise WgfuseError(f"{self._url} does not answer as a wgfuse hub does.")
        return answer


def _read(response: Any) -> dict[str, Any]:
    try:
        answer = json.loads(response.read(MOST_BYTES))
    except (OSError, HTTPException, ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) else {}
