"""WebRTC signalling: tells a room's members of one another, and relays their offers and answers.

It accepts nothing else, so no candidate passes through it. It logs nothing, and stores nothing. A
room's code comes in a message, as a proxy would log a URL.
docs/reference/room-protocol.md has the format.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from wgfuse.cluster.wire import MOST_PEERS, RELAY_VERSION
from wgfuse.evolve.rooms import MAX_NAME
from wgfuse.hub.rate_limits import RateLimiter, network_of

MAX_MEMBERS = MOST_PEERS + 1  # Of a room.
MAX_SOCKETS, MAX_SOCKETS_PER_ADDRESS = 4096, 256  # In all, and from one address.
MAX_CHARACTERS = 2**14  # In a message. An offer has one or two thousand.
MESSAGES = 120  # A minute, from one member.
JOIN_SECONDS = 10
BACKLOG = 256  # Messages that a member has not read.

M = TypeVar("M", bound=BaseModel)
Secret = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class _RelayMessage(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Versioned(BaseModel):
    version: int = Field(strict=True, ge=0, lt=2**31)


class _ProblemLabel(_RelayMessage):
    digest: str = Field(pattern=r"^[0-9a-f]{64}$")
    name: str = Field(max_length=MAX_NAME)


class _Join(_RelayMessage):
    type: Literal["join"]
    version: int
    room: Secret
    token: Secret
    problem: _ProblemLabel | None  # It is None for a member that only watches.


class _Signal(_RelayMessage):
    type: Literal["offer", "answer"]
    to: str = Field(pattern=r"^[0-9a-f]{16}$")
    sdp: str = Field(pattern=r"^v=0\r?\n")


class _RelayRefusal(Exception):
    pass


@dataclass(eq=False)
class _Member:
    id: str
    problem: dict[str, str] | None
    outbox: asyncio.Queue[dict[str, Any] | None] = field(default_factory=asyncio.Queue)

    def send(self, message: dict[str, Any] | None) -> None:
        """Queues a message. `None` closes the connection, and so does a full backlog."""
        if self.outbox.qsize() <= BACKLOG:
            self.outbox.put_nowait(message if self.outbox.qsize() < BACKLOG else None)


class SignallingRelay:
    def __init__(self, requests: RateLimiter, servers: Sequence[dict[str, str]] = ()) -> None:
        self._requests, self._servers = requests, list(servers)
        self._messages = RateLimiter(MESSAGES, 60)
        self._rooms: dict[str, dict[str, _Member]] = {}
        self._sockets = Counter[str]()

    async def serve(self, socket: WebSocket) -> None:
        address = socket.client.host if socket.client else ""
        self._sockets[network := network_of(address)] += 1
        try:
            with suppress(WebSocketDisconnect, RuntimeError):  # Either, if the client has gone.
                await socket.accept()
                try:
                    self._admit(address, network)
                    await self._serve_member(socket, await _receive_join(socket))
                except _RelayRefusal as refusal:
                    await socket.send_json({"type": "refusal", "reason": str(refusal)})
                await socket.close()
        finally:
            self._sockets[network] -= 1
            if not self._sockets[network]:
                del self._sockets[network]

    def _admit(self, address: str, network: str) -> None:
        if self._requests.take(address):
            raise _RelayRefusal("This address has made too many requests.")
        if self._sockets[network] > MAX_SOCKETS_PER_ADDRESS:
            raise _RelayRefusal(
                f"This address has {MAX_SOCKETS_PER_ADDRESS} connections, which is the most."
            )
        if self._sockets.total() > MAX_SOCKETS:
            raise _RelayRefusal("The hub is full.")

    async def _serve_member(self, socket: WebSocket, join: _Join) -> None:
        # Nobody can take another's id, and a member that comes back has the one it had.
        id = hashlib.sha256(join.token.encode()).hexdigest()[:16]
        room = self._rooms.setdefault(join.room, {})
        if id in room:
            room[id].send(None)
        elif len(room) >= MAX_MEMBERS:
            raise _RelayRefusal(f"The room is full: it has {MAX_MEMBERS} members.")
        member = room[id] = _Member(id, join.problem.model_dump() if join.problem else None)
        tasks = [
            asyncio.create_task(it)
            for it in (self._read(socket, room, member), _write(socket, member))
        ]
        try:
            self._announce(room)
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for error in filter(None, [task.exception() for task in done]):
                raise error
        finally:
            for task in tasks:
                task.cancel()
            if room.get(id) is member:
                del room[id]
                self._announce(room)
                if not room:
                    del self._rooms[join.room]

    async def _read(self, socket: WebSocket, room: dict[str, _Member], member: _Member) -> None:
        while True:
            text = await _receive(socket)
            if self._messages.take(member.id):
                raise _RelayRefusal(f"A member may send {MESSAGES} messages a minute.")
            signal = _parsed(_Signal, text, "The relay takes only offers and answers.")
            if other := room.get(signal.to):
                other.send({"type": signal.type, "from": member.id, "sdp": signal.sdp})

    def _announce(self, room: dict[str, _Member]) -> None:
        members = [{"id": each.id, "problem": each.problem} for each in room.values()]
        for each in room.values():
            each.send({"type": "room", "you": each.id, "members": members, "ice": self._servers})


async def _write(socket: WebSocket, member: _Member) -> None:
    while message := await member.outbox.get():
        await socket.send_text(json.dumps(message))


async def _receive(socket: WebSocket) -> str:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    if not isinstance(text := message.get("text"), str) or len(text) > MAX_CHARACTERS:
        raise _RelayRefusal(f"A message must be text, of up to {MAX_CHARACTERS:,} characters.")
    return text


async def _receive_join(socket: WebSocket) -> _Join:
    try:
        async with asyncio.timeout(JOIN_SECONDS):
            text = await _receive(socket)
    except TimeoutError:
        raise _RelayRefusal(f"No room was named within {JOIN_SECONDS} s.") from None
    wrong = "The first message must join a room, whose code has 32 hex digits."
    if (version := _parsed(_Versioned, text, wrong).version) != RELAY_VERSION:
        raise _RelayRefusal(
            f"This hub speaks version {RELAY_VERSION} of the protocol, and not {version}."
        )
    return _parsed(_Join, text, wrong)


def _parsed(model: type[M], text: str, refusal: str) -> M:
    try:
        return model.model_validate_json(text)
    except ValidationError:
        raise _RelayRefusal(refusal) from None
