"""Who may use the server. It is settled from the headers, before any of the body is read."""

import hashlib
import hmac
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from wgfuse.api.errors import ApiError
from wgfuse.core.ports import is_loopback, is_ours


def check_key(key: str | None) -> None:
    """An empty key usually comes from an unset variable, and must not leave the server open."""
    if key is None:
        return
    if not key.strip():
        raise ValueError(
            "The API key is empty. Give a key, or to serve without one, leave out the option and "
            "unset WGFUSE_API_KEY."
        )
    if not (key.isascii() and key.isprintable() and key == key.strip()):
        raise ValueError(
            "The API key must be printable ASCII with no space at either end, so that clients can "
            "send it in a header."
        )


def _digest(key: str) -> bytes:
    """Digests are of one length, so comparing them does not give away the key's."""
    return hashlib.sha256(key.encode()).digest()


class AccessControl:
    """Asks for the key. With no key, it keeps out the web pages in the user's browser."""

    def __init__(self, app: ASGIApp, key: str | None, hosts: Collection[str]) -> None:
        self._app = app
        self._key = None if key is None else _digest(key)
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (error := self._refusal(scope)):
            await error.response()(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> ApiError | None:
        headers = Headers(scope=scope)
        if self._key is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if (
                hmac.compare_digest(_digest(given.strip()), self._key)
                and scheme.lower() == "bearer"
            ):
                return None
            return ApiError(
                "The API key is missing or wrong. Send the header `Authorization: Bearer KEY`.",
                status=401,
                code="invalid_api_key",
                headers={"WWW-Authenticate": "Bearer"},
            )
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] != host:
            return ApiError(
                "This server has no API key, so it refuses requests from web pages, which have an "
                "Origin header. Start it with --api-key.",
                status=403,
                code="origin_not_allowed",
            )
        if is_loopback((scope.get("server") or [""])[0]) and not is_ours(host, self._hosts):
            return ApiError(
                "This server has no API key, so it answers only to localhost and to its IP "
                "address. Call it by one of those, or start it with --api-key.",
                status=403,
                code="host_not_allowed",
            )
        return None
