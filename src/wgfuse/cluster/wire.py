"""What two peers say to each other, and the checks on all of it.

The manual's page on the room protocol has the format, and the pages' wire.js does the same.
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
from wgfuse.evolve.rooms import SharedProblem
from wgfuse.evolve.space import Reals

VERSION = 3  # The version of the protocol between peers.
RELAY_VERSION = 1  # The version of the protocol with a hub, which never sees a migrant.
MOST_PEERS = 15
MOST_TEXT = 4096  # The most characters in a message.
CHUNK_BYTES = 2**14  # Every implementation of WebRTC takes a message of this size.
SENT_RATE, LEAST_PAUSE = (
    16,
    0.25,
)  # The messages sent in a second, and the seconds between migrants.
# A token bucket limits what is received. Its burst is large, as a stalled receiver gets a backlog.
ALLOWED_RATE, ALLOWED_BURST = 64, 1024

_PARTS = {
    "parameters": "the number of parameters",
    "direction": "the direction",
    "objective": "the objective's code",
    "bounds": "the bounds",
    "args": "the arguments",
    "settings": "the settings",
}


class ProtocolViolation(Exception):
    """Why a peer is rejected for good. The text ends a sentence that starts with its name."""


class Hello(NamedTuple):
    agent: str
    same_search: bool


class Status(NamedTuple):
    generation: int


class Migrant(NamedTuple):
    point: Reals
    score: float  # This is the sender's claim, which is shown but never trusted.


class Bye(NamedTuple):
    pass


Event = Hello | Status | Migrant | Bye


def hello(problem: SharedProblem) -> str:
    identity = dataclasses.asdict(problem.identity)
    return _text("hello", version=VERSION, agent="Python", problem=identity, search=problem.search)


def status(generation: int) -> str:
    return _text("status", generation=generation)


def migrant(point: Reals, score: float) -> list[str | bytes]:
    data = point.astype(point.dtype.newbyteorder("<")).tobytes()
    chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    return [_text("migrant", score=score, length=len(point)), *chunks]


def migrant_bytes(problem: SharedProblem) -> int:
    return len(problem.bounds) * problem.bounds.itemsize


def bye() -> str:
    return _text("bye")


def _text(kind: str, **fields: Any) -> str:
    return json.dumps({"type": kind, **fields}, allow_nan=False)


class Reader:
    """Checks and decodes one peer's messages, in order."""

    def __init__(self, problem: SharedProblem, clock: Callable[[], float] = time.monotonic) -> None:
        self._problem, self._clock = problem, clock
        self._tokens, self._counted = float(ALLOWED_BURST), clock()
        self._greeted = False
        self._score = 0.0
        self._body: bytearray | None = None  # The bytes so far of a migrant that is arriving.

    def read(self, message: str | bytes) -> Event | None:
        now = self._clock()
        self._tokens = min(self._tokens + (now - self._counted) * ALLOWED_RATE, ALLOWED_BURST) - 1
        self._counted = now
        if self._tokens < 0:
            raise ProtocolViolation("sent too many messages")
        if isinstance(message, bytes):
            return self._chunk(message)
        if self._body is not None:
            raise ProtocolViolation("sent a migrant that is too short")
        data = _parsed(message)
        if not self._greeted:
            return self._hello(data)
        match data:
            case {"type": "status", "generation": generation} if _is_count(generation):
                return Status(int(generation))
            case {"type": "migrant", "score": score, "length": length} if _is_number(score):
                if not _is_count(length) or length != len(self._problem.bounds):
                    raise ProtocolViolation("sent a migrant of the wrong length")
                self._score, self._body = float(score), bytearray()
            case {"type": "bye"}:
                return Bye()
            case {"type": "hello" | "status" | "migrant"}:
                raise ProtocolViolation("sent a message that makes no sense")
        return None

    def _hello(self, data: dict[str, Any]) -> Hello:
        version, theirs = data.get("version"), data.get("problem")
        if data["type"] == "hello" and _is_count(version) and version != VERSION:
            raise ProtocolViolation(
                f"speaks version {version:.0f} of the protocol, and this is {VERSION}"
            )
        if data["type"] != "hello" or not _is_count(version) or not isinstance(theirs, dict):
            raise ProtocolViolation("sent a message that makes no sense")
        ours = dataclasses.asdict(self._problem.identity)
        if theirs.get("dtype") != ours["dtype"]:  # The digests would then differ too.
            raise ProtocolViolation(f"does not compute in {ours['dtype']}, as this search does")
        if parts := [words for key, words in _PARTS.items() if theirs.get(key) != ours[key]]:
            changes = theirs.get("settings")
            detail = f" ({printable(changes[:200])})" if changes and type(changes) is str else ""
            raise ProtocolViolation(
                f"runs another problem, which differs in {', '.join(parts)}{detail}"
            )
        self._greeted = True
        agent = "Python" if data.get("agent") == "Python" else "a browser"
        return Hello(agent, data.get("search") == self._problem.search)

    def _chunk(self, chunk: bytes) -> Migrant | None:
        body, (low, high) = self._body, self._problem.bounds.T
        if body is None:
            raise ProtocolViolation("sent a message that makes no sense")
        size = migrant_bytes(self._problem)
        if len(chunk) != min(size - len(body), CHUNK_BYTES):
            raise ProtocolViolation("sent a migrant of the wrong length")
        body += chunk
        if len(body) < size:
            return None
        point, self._body = np.frombuffer(body, low.dtype.newbyteorder("<")).astype(low.dtype), None
        if not np.isfinite(point).all():
            raise ProtocolViolation("sent a migrant that is not finite")
        if not ((low <= point) & (point <= high)).all():
            raise ProtocolViolation("sent a migrant that is out of bounds")
        return Migrant(point, self._score)


def _parsed(text: str) -> dict[str, Any]:
    if len(text) > MOST_TEXT:
        raise ProtocolViolation("sent a message that is too long")
    try:
        data = json.loads(text, parse_int=float, parse_constant=int)  # JSON has no NaN.
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or not isinstance(data.get("type"), str):
        raise ProtocolViolation("sent a message that makes no sense")
    return data


def _is_number(value: object) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def _is_count(value: object) -> bool:
    return isinstance(value, float) and value.is_integer() and 0 <= value < 2**31
