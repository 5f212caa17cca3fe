"""What two peers say to each other, and the checks on all of it.

docs/reference/room-protocol.md has the format, and web/static/wire.js is its twin.
"""

from __future__ import annotations

import dataclasses
import json
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wgfuse.core.text import printable
from wgfuse.evolve.company import Terms
from wgfuse.evolve.floats import Reals

VERSION = 3  # Of what peers say to each other.
RELAY_VERSION = 1  # Of what they say to a hub, which never sees a migrant.
MOST_PEERS = 15
MOST_TEXT = 4096  # Characters in a message.
CHUNK_BYTES = 2**14  # Every implementation takes a message of this size.
SENT_RATE, LEAST_PAUSE = 16, 0.25  # Messages a second, and seconds between migrants.
ALLOWED_RATE, ALLOWED_BURST = 64, 1024  # A receiver that has stalled gets many at once.

_PARTS = {
    "parameters": "the number of parameters",
    "direction": "the direction",
    "objective": "the objective's code",
    "bounds": "the bounds",
    "args": "the arguments",
    "settings": "the settings",
}


class Breach(Exception):
    """Why a peer is sent away for good: the end of a sentence that starts with its name."""


class Hello(NamedTuple):
    agent: str
    same_search: bool


class Status(NamedTuple):
    generation: int


class Migrant(NamedTuple):
    point: Reals
    score: float  # As the sender claims. It is only ever shown.


class Bye(NamedTuple):
    pass


Event = Hello | Status | Migrant | Bye


def hello(terms: Terms) -> str:
    problem = dataclasses.asdict(terms.identity)
    return _text("hello", version=VERSION, agent="Python", problem=problem, search=terms.search)


def status(generation: int) -> str:
    return _text("status", generation=generation)


def migrant(point: Reals, score: float) -> list[str | bytes]:
    data = point.astype(point.dtype.newbyteorder("<")).tobytes()
    chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    return [_text("migrant", score=score, length=len(point)), *chunks]


def migrant_bytes(terms: Terms) -> int:
    return len(terms.bounds) * terms.bounds.itemsize


def bye() -> str:
    return _text("bye")


def _text(kind: str, **fields: Any) -> str:
    return json.dumps({"type": kind, **fields}, allow_nan=False)


class Reader:
    """Of one peer's messages, in order."""

    def __init__(self, terms: Terms, clock: Callable[[], float] = time.monotonic) -> None:
        self._terms, self._clock = terms, clock
        self._tokens, self._counted = float(ALLOWED_BURST), clock()
        self._greeted = False
        self._score = 0.0
        self._body: bytearray | None = None  # Of the migrant that is on its way.

    def read(self, message: str | bytes) -> Event | None:
        now = self._clock()
        self._tokens = min(self._tokens + (now - self._counted) * ALLOWED_RATE, ALLOWED_BURST) - 1
        self._counted = now
        if self._tokens < 0:
            raise Breach("sent too many messages")
        if isinstance(message, bytes):
            return self._chunk(message)
        if self._body is not None:
            raise Breach("sent a migrant that is too short")
        data = _parsed(message)
        if not self._greeted:
            return self._hello(data)
        match data:
            case {"type": "status", "generation": generation} if _is_count(generation):
                return Status(int(generation))
            case {"type": "migrant", "score": score, "length": length} if _is_number(score):
                if not _is_count(length) or length != len(self._terms.bounds):
                    raise Breach("sent a migrant of the wrong length")
                self._score, self._body = float(score), bytearray()
            case {"type": "bye"}:
                return Bye()
            case {"type": "hello" | "status" | "migrant"}:
                raise Breach("sent a message that makes no sense")
        return None

    def _hello(self, data: dict[str, Any]) -> Hello:
        version, theirs = data.get("version"), data.get("problem")
        if data["type"] == "hello" and _is_count(version) and version != VERSION:
            raise Breach(f"speaks version {version:.0f} of the protocol, and this is {VERSION}")
        if data["type"] != "hello" or not _is_count(version) or not isinstance(theirs, dict):
            raise Breach("sent a message that makes no sense")
        ours = dataclasses.asdict(self._terms.identity)
        if theirs.get("dtype") != ours["dtype"]:  # The digests would then differ too.
            raise Breach(f"does not compute in {ours['dtype']}, as this search does")
        if parts := [words for key, words in _PARTS.items() if theirs.get(key) != ours[key]]:
            changes = theirs.get("settings")
            detail = f" ({printable(changes[:200])})" if changes and type(changes) is str else ""
            raise Breach(f"runs another problem, which differs in {', '.join(parts)}{detail}")
        self._greeted = True
        agent = "Python" if data.get("agent") == "Python" else "a browser"
        return Hello(agent, data.get("search") == self._terms.search)

    def _chunk(self, chunk: bytes) -> Migrant | None:
        body, (low, high) = self._body, self._terms.bounds.T
        if body is None:
            raise Breach("sent a message that makes no sense")
        size = migrant_bytes(self._terms)
        if len(chunk) != min(size - len(body), CHUNK_BYTES):
            raise Breach("sent a migrant of the wrong length")
        body += chunk
        if len(body) < size:
            return None
        point, self._body = np.frombuffer(body, low.dtype.newbyteorder("<")).astype(low.dtype), None
        if not np.isfinite(point).all():
            raise Breach("sent a migrant that is not finite")
        if not ((low <= point) & (point <= high)).all():
            raise Breach("sent a migrant that is out of bounds")
        return Migrant(point, self._score)


def _parsed(text: str) -> dict[str, Any]:
    if len(text) > MOST_TEXT:
        raise Breach("sent a message that is too long")
    try:
        data = json.loads(text, parse_int=float, parse_constant=int)  # JSON has no NaN.
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or not isinstance(data.get("type"), str):
        raise Breach("sent a message that makes no sense")
    return data


def _is_number(value: object) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def _is_count(value: object) -> bool:
    return isinstance(value, float) and value.is_integer() and 0 <= value < 2**31
