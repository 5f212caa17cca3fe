"""The STUN and TURN servers that an operator names, in the form that WebRTC takes."""

import re
from collections.abc import Sequence

_ADDRESS = r"[A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?(?::(?P<port>\d{1,5}))?"
_PATTERNS = {
    "stun": re.compile(rf"stun:{_ADDRESS}"),
    "turn": re.compile(rf"turns?:{_ADDRESS}(?:\?transport=(?:udp|tcp))?"),
}


def ice_servers(
    stun: Sequence[str], turn: Sequence[str], user: str | None, password: str | None
) -> list[dict[str, str]]:
    if turn and not (user and password):
        raise ValueError("--turn needs --turn-user, and a password in WGFUSE_TURN_PASSWORD.")
    if user and not turn:
        raise ValueError("--turn-user is for a server that --turn names.")
    login = {"username": user or "", "credential": password or ""}
    return [{"urls": _url("stun", it)} for it in stun] + [
        {"urls": _url("turn", it), **login} for it in turn
    ]


def _url(kind: str, given: str) -> str:
    url = given.strip() if re.match(r"\s*(stun|turn)s?:\D|\s*(stun|turn)s?:\d+\.", given) else None
    found = _PATTERNS[kind].fullmatch(url or f"{kind}:{given.strip()}")
    if not found or not 0 < int(found["port"] or 1) < 2**16:
        raise ValueError(
            f"--{kind} takes a server such as {kind}:{kind}.example.org:3478, and not {given!r}."
        )
    return found[0]
