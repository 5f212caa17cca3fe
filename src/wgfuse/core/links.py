"""A hub's URL, as users give it."""

import re
from urllib import parse

from wgfuse.core.ports import is_loopback

# As copied from a browser.
_PAGE = re.compile(r"(/(api/results|results|bench|docs|room|(demos|pages)/[\w-]+))?/*$")


def hub_url(url: str) -> str:
    """With no page, and no slash, at its end."""
    try:
        parts = parse.urlsplit(url.strip())
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https"):
        shown = url.partition("#")[0]  # What follows may be a room's code.
        raise ValueError(f"A hub's URL starts with https:// or http://, and {shown!r} is not one.")
    if "@" in parts.netloc:
        raise ValueError("A hub needs no name or password. Leave them out of its URL.")
    return parse.urlunsplit((parts.scheme, parts.netloc, _PAGE.sub("", parts.path), "", ""))


def is_local(url: str) -> bool:
    """No proxy can reach such a hub."""
    host = parse.urlsplit(url).hostname or ""
    return host == "localhost" or is_loopback(host)
