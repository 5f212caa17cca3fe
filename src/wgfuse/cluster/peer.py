"""The WebRTC connection to one peer. The pages' peer.js does the same."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from aiortc import RTCConfiguration, RTCIceServer, RTCPeerConnection, RTCSessionDescription

from wgfuse.cluster import wire
from wgfuse.core.text import printable
from wgfuse.evolve.rooms import SharedProblem
from wgfuse.evolve.space import Reals

CONNECT_SECONDS = 15.0
STATUS_SECONDS = 1.0
SILENT_SECONDS = 30.0  # A peer that is silent for so long has gone.
ABSENT_SECONDS = 5.0  # The same, for a peer that the hub no longer lists.

log = logging.getLogger("wgfuse.cluster")


class Incumbent(NamedTuple):
    point: Reals
    score: float
    generation: int


class Disconnection(NamedTuple):
    text: str  # The end of a sentence that starts with the peer's name.
    trouble: bool = False  # Whether the user should hear of it.
    final: bool = False  # Whether it is not to be tried again.


_GONE = Disconnection("has gone")


def name_of(peer: str) -> str:
    return f"Peer {peer[:4]}"


def why_unreachable(servers: Sequence[dict[str, str]], ours: str, theirs: str) -> str:
    """The likely cause, from the session descriptions (SDP) of the two ends."""
    kinds = {server["urls"][:4] for server in servers}
    if not theirs:
        return "it did not answer"
    if "a=candidate:" not in ours or "a=candidate:" not in theirs:
        who = "it" if "a=candidate:" in ours else "this machine"
        return f"{who} has no network address but loopback, or WebRTC is blocked there"
    if "turn" in kinds and " typ relay" not in ours + theirs:
        return "the hub's TURN server does not answer, or refuses the hub's password"
    if "turn" in kinds:
        return "a firewall blocks the way, even through the hub's TURN server"
    if "stun" in kinds:
        return (
            "a firewall or a strict NAT is in the way. The hub's operator can name a TURN server, "
            "with --turn"
        )
    return (
        "it is on another network, or a firewall blocks UDP, and the hub names no STUN or TURN "
        "server. Its operator can, with --stun and --turn"
    )


class Peer:
    def __init__(
        self,
        name: str,
        problem: SharedProblem,
        servers: Sequence[dict[str, str]],
        deliver: Callable[[Reals], None],
    ) -> None:
        self.name, self._servers, self._deliver = name, servers, deliver
        self.created = self._last_heard = time.monotonic()
        self.disconnection: Disconnection | None = None
        self.greeted = False
        self.synchronised = False  # It has sent its incumbent, or shown that it has none yet.
        self._reader, self._migrant_bytes = wire.Reader(problem), wire.migrant_bytes(problem)
        self._sent = self._received = b""  # The last point that went each way.
        self._next_status = self._next_migrant = 0.0
        # With no list, even an empty one, aiortc would ask a public STUN server.
        named = [
            RTCIceServer(it["urls"], it.get("username"), it.get("credential")) for it in servers
        ]
        self._connection = RTCPeerConnection(RTCConfiguration(named))
        self._channel = self._connection.createDataChannel("wgfuse", negotiated=True, id=0)
        self._channel.on("open", lambda: self._send(wire.hello(problem)))
        self._channel.on("message", self._receive)
        self._channel.on("close", lambda: self.end(_GONE if self.greeted else None))
        self._connection.on("datachannel", lambda _: self._reject("opened another channel"))

    async def describe(self, offer: str | None = None) -> str | None:
        """Makes an offer or answers one, with all its ICE candidates. It gives None on failure."""
        connection = self._connection
        with self._negotiating():
            if offer is not None:
                await self._accept("offer", offer)
            await connection.setLocalDescription(
                await (connection.createOffer() if offer is None else connection.createAnswer())
            )
            return str(connection.localDescription.sdp)

    async def accept_answer(self, answer: str) -> None:
        with self._negotiating():
            if self._connection.signalingState == "have-local-offer":
                await self._accept("answer", answer)

    async def _accept(self, kind: str, sdp: str) -> None:
        if sdp.count("\nm=") != 1 or "\nm=application " not in sdp:
            raise ValueError("it describes more than a data channel")
        await self._connection.setRemoteDescription(RTCSessionDescription(sdp, kind))

    @contextmanager
    def _negotiating(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Junk can come out of aiortc's parser as almost anything.
            cause = printable(str(error)[:200]) or type(error).__name__
            text = f"cannot be reached: the handshake failed ({cause})"
            self.end(Disconnection(text, trouble=True))

    def why_unreachable(self) -> str:
        ends: Any = self._connection.localDescription, self._connection.remoteDescription
        return why_unreachable(self._servers, *(end.sdp if end else "" for end in ends))

    def end(self, disconnection: Disconnection | None) -> None:
        self.disconnection = self.disconnection or disconnection

    def poll(self, incumbent: Incumbent | None, listed: bool) -> None:
        """Sends what is due, and notices a failure. `listed` says if the hub lists the peer."""
        now, failed = time.monotonic(), self._connection.connectionState in ("failed", "closed")
        # aiortc gathers a message of any size. Its receive window of 1 MiB falls as it does.
        if getattr(self._connection.sctp, "_advertised_rwnd", 0) < -self._migrant_bytes:
            self._reject("sent a message that has no end")
        elif not self.greeted:
            if failed or now > self.created + CONNECT_SECONDS:
                text = f"cannot be reached: {self.why_unreachable()}"
                self.end(Disconnection(text, trouble=True) if listed else _GONE)
        elif failed or now > self._last_heard + (SILENT_SECONDS if listed else ABSENT_SECONDS):
            self.end(_GONE)
        elif not self._channel.bufferedAmount:
            if now >= self._next_migrant:
                self._send_incumbent(incumbent)
            if now >= self._next_status:
                self._next_status = now + STATUS_SECONDS
                self._send(wire.status(incumbent.generation if incumbent else 0))

    def say_goodbye(self, incumbent: Incumbent | None) -> None:
        """The peer answers by closing the connection."""
        self._send_incumbent(incumbent)
        self._send(wire.bye())

    async def close(self) -> None:
        await self._connection.close()

    def _send_incumbent(self, incumbent: Incumbent | None) -> None:
        if incumbent and (data := incumbent.point.tobytes()) not in (self._sent, self._received):
            self._sent, messages = data, wire.migrant(incumbent.point, incumbent.score)
            pause = max(len(messages) / wire.SENT_RATE, wire.LEAST_PAUSE)
            self._next_migrant = time.monotonic() + pause
            self._send(*messages)

    def _send(self, *messages: str | bytes) -> None:
        for message in messages if self._channel.readyState == "open" else ():
            self._channel.send(message)

    def _reject(self, text: str) -> None:
        self.end(Disconnection(f"{text}, so it is ignored", trouble=True, final=True))

    def _receive(self, message: str | bytes) -> None:
        if self.disconnection:
            return None
        self._last_heard = time.monotonic()
        try:
            event = self._reader.read(message)
        except wire.ProtocolViolation as violation:
            return self._reject(str(violation))
        match event:
            case wire.Hello(agent, same_search):
                self.greeted = True
                log.info("%s has joined, from %s.", self.name, agent)
                if same_search:
                    log.warning("%s has the same seed, and only repeats this search.", self.name)
            case wire.Migrant(point, _):
                self._received, self.synchronised = point.tobytes(), True
                self._deliver(point)
            case wire.Status():
                self.synchronised = True
            case wire.Bye():
                self.end(Disconnection("has left", final=True))
