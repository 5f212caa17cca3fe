"""Signalling through a hub's relay, with reconnection. The pages' relay.js does the same."""

from __future__ import annotations

import asyncio
import json
import random
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeGuard

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from wgfuse.cluster import wire
from wgfuse.cluster.peer import log
from wgfuse.core.links import is_local
from wgfuse.core.text import printable
from wgfuse.evolve.rooms import SharedProblem

RETRY_SECONDS = 0.5, 5.0  # The first pause before a retry, and the longest.
REFUSED_SECONDS = 15.0
MOST_BYTES = 2**16

_ID = re.compile(r"[0-9a-f]{16}")


class _Refused(Exception):
    pass


class RelayClient:
    def __init__(
        self, hub: str, code: str, problem: SharedProblem, signal: Callable[[str, str, str], None]
    ) -> None:
        """`signal` gets "offer" or "answer", who sent it, and its text."""
        self.me = ""
        self.members: list[str] = []  # The others that run a search.
        self.servers: list[dict[str, str]] = []
        self.tried = False  # Whether a first attempt to join has succeeded or failed.
        self.hub, self._signal = hub, signal
        summary = {"digest": problem.identity.digest, "name": problem.name}
        # The relay makes an id of the token, so this keeps its id when the relay restarts.
        member = {"room": code, "token": secrets.token_hex(16), "problem": summary}
        self._join = json.dumps({"type": "join", "version": wire.RELAY_VERSION, **member})
        self._socket: ClientConnection | None = None
        self._trouble = ""

    async def run(self) -> NoReturn:
        least, most = RETRY_SECONDS
        pause = least
        while True:
            trouble, refused = await self._attempt()
            pause = least if self._socket else min(2 * pause, most)
            if not self._trouble or (refused and trouble != self._trouble):
                log.warning("%s The search goes on, and keeps trying.", trouble)
            self._socket, self.members, self._trouble, self.tried = None, [], trouble, True
            await asyncio.sleep((REFUSED_SECONDS if refused else pause) * random.uniform(0.5, 1))

    async def send(self, kind: str, to: str, sdp: str) -> None:
        with suppress(ConnectionClosed):
            if self._socket:
                await self._socket.send(json.dumps({"type": kind, "to": to, "sdp": sdp}))

    async def _attempt(self) -> tuple[str, bool]:
        """Stays connected while it can. It returns why that ended, and whether it was refused."""
        url, hub = f"ws{self.hub.removeprefix('http')}/relay", f"The hub at {self.hub}"
        proxy: Any = None if is_local(self.hub) else True
        try:
            async with connect(url, proxy=proxy, max_size=MOST_BYTES, close_timeout=1) as socket:
                await socket.send(self._join)
                async for text in socket:
                    self._read(json.loads(text), socket)
        except _Refused as refusal:
            return f"{hub} refused: {refusal}", True
        except InvalidStatus as error:
            status = error.response.status_code
            advice = "Check the link. A proxy in front of a hub must pass WebSockets on."
            return f"{hub} has no relay for rooms (status {status}). {advice}", False
        except ConnectionClosed:
            pass
        except (OSError, WebSocketException, ValueError, RecursionError, ImportError) as error:
            return f"{hub} cannot be reached: {printable(str(error)[:200]) or 'no answer'}.", False
        return f"{hub} has closed the connection.", False

    def _read(self, message: object, socket: ClientConnection) -> None:
        match message:
            case {"type": "room", "you": str(me), "members": [*members], "ice": [*servers]}:
                ids = (it.get("id") for it in members if isinstance(it, dict) and it.get("problem"))
                self.members = [it for it in ids if _is_id(it) and it != me][: wire.MOST_PEERS]
                self.servers = [server for server in servers if _is_server(server)]
                if self._trouble:
                    log.info("The hub is back.")
                self.me, self._socket, self._trouble, self.tried = me, socket, "", True
            case {"type": "offer" | "answer" as kind, "from": str(sender), "sdp": str(sdp)}:
                if sender in self.members:
                    self._signal(kind, sender, sdp)
            case {"type": "refusal", "reason": str(reason)}:
                raise _Refused(printable(reason[:200]))


def _is_id(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and _ID.fullmatch(value) is not None


def _is_server(value: object) -> bool:
    texts = isinstance(value, dict) and all(isinstance(each, str) for each in value.values())
    return texts and "urls" in value  # type: ignore[operator]
