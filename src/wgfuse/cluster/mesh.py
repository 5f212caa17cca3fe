"""A search's session in a room: a connection to each peer, kept up by a thread of its own.

Of each pair, the one with the lower id makes the offer. The pages' mesh.js does the same.
"""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

from wgfuse.cluster.peer import Disconnection, Incumbent, Peer, log, name_of
from wgfuse.cluster.relay import RelayClient
from wgfuse.cluster.wire import MOST_PEERS
from wgfuse.evolve.rooms import SharedProblem
from wgfuse.evolve.space import Reals

TICK_SECONDS = 0.05
WAIT_FOR_PEERS_SECONDS = 5.0
GOODBYE_SECONDS = 2.0
LINGER_SECONDS = 1.0  # A peer that is rejected must first get our hello, to know why.
RETRY_SECONDS = 1.0, 60.0  # The first pause before a retry, and the longest.
MOST_BACKOFFS = 1024  # So many peers are remembered after their connection has ended.


@dataclass
class _Backoff:
    """Why the last connection to a peer ended, and when to try it again."""

    text: str = ""
    pause: float = RETRY_SECONDS[0] / 2
    until: float = 0.0  # The time of the next attempt.


class Mesh:
    """A `RoomSession`. Its public methods are called from the search's thread."""

    def __init__(self, hub: str, code: str, problem: SharedProblem) -> None:
        self._problem, self._relay = problem, RelayClient(hub, code, problem, self._on_signal)
        self._peers: dict[str, Peer] = {}
        self._closing: set[Peer] = set()
        self._backoffs: OrderedDict[str, _Backoff] = OrderedDict()
        self._tasks: set[asyncio.Task[None]] = set()
        self._met = False
        # The two threads share the rest.
        self._incumbent: Incumbent | None = None
        self._inbox: dict[str, Reals] = {}
        self._lock = threading.Lock()
        self._synchronised, self._leaving = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._main, name="wgfuse room", daemon=True)
        self._thread.start()

    def wait_for_peers(self) -> None:
        self._synchronised.wait(WAIT_FOR_PEERS_SECONDS)

    def publish(self, point: Reals, score: float, generation: int) -> None:
        self._incumbent = Incumbent(point, score, generation)

    @property
    def has_migrant(self) -> bool:
        return bool(self._inbox)

    def take_migrant(self) -> Reals | None:
        with self._lock:
            return self._inbox.pop(next(iter(self._inbox))) if self._inbox else None

    def leave(self) -> None:
        self._leaving.set()
        self._thread.join(2 * GOODBYE_SECONDS)

    def _main(self) -> None:
        try:
            asyncio.run(self._run())
        except Exception:
            log.exception("The room has failed. The search goes on alone.")
        finally:
            self._synchronised.set()

    async def _run(self) -> None:
        relaying = asyncio.create_task(self._relay.run())
        while not self._leaving.is_set():
            if relaying.done():
                relaying.result()
            self._poll()
            await asyncio.sleep(TICK_SECONDS)
        connected = [it for it in self._peers.values() if it.greeted and not it.disconnection]
        for peer in connected:
            peer.say_goodbye(self._incumbent)
        deadline = time.monotonic() + GOODBYE_SECONDS
        while time.monotonic() < deadline and not all(peer.disconnection for peer in connected):
            await asyncio.sleep(TICK_SECONDS / 5)
        self._warn_if_alone()
        for task in self._tasks:
            task.cancel()
        closing = (peer.close() for peer in (*self._peers.values(), *self._closing))
        await asyncio.gather(*self._tasks, *closing, return_exceptions=True)

    def _warn_if_alone(self) -> None:
        if self._met or not self._incumbent:
            return
        for peer in self._peers.values():
            log.warning("%s had not connected by the end: %s.", peer.name, peer.why_unreachable())
        if not self._relay.tried:
            log.warning("The hub at %s had not answered by the end.", self._relay.hub)
        elif not (self._peers or self._backoffs) and self._relay.me:
            log.warning("No peer came while the search ran. A longer one gives them more time.")

    def _poll(self) -> None:
        relay, peers = self._relay, self._peers
        for member, peer in list(peers.items()):
            if not peer.disconnection:
                peer.poll(self._incumbent, member in relay.members)
            self._met |= peer.greeted
            if peer.disconnection:
                self._disconnect(member, peer.disconnection)
        for member in relay.members:
            due = time.monotonic() >= self._backoffs.get(member, _Backoff()).until
            if relay.me < member and member not in peers and due and len(peers) < MOST_PEERS:
                self._spawn(self._negotiate(member, self._add(member), None))
        awaited = (it for it in relay.members if it not in self._backoffs)
        if relay.tried and all(it in peers and peers[it].synchronised for it in awaited):
            self._synchronised.set()
        else:
            self._synchronised.clear()

    def _add(self, member: str) -> Peer:
        deliver = partial(self._deliver, member)
        peer = Peer(name_of(member), self._problem, self._relay.servers, deliver)
        self._peers[member] = peer
        return peer

    def _deliver(self, member: str, point: Reals) -> None:
        """A peer's migrant replaces its earlier one, so no peer can crowd out another."""
        with self._lock:
            if member in self._inbox or len(self._inbox) < 2 * MOST_PEERS:
                self._inbox[member] = point

    def _disconnect(self, member: str, why: Disconnection) -> None:
        peer, backoff = self._peers.pop(member), self._backoffs.setdefault(member, _Backoff())
        if peer.greeted or why.text != backoff.text:
            (log.warning if why.trouble else log.info)("%s %s.", peer.name, why.text)
        least, most = RETRY_SECONDS
        backoff.text = why.text
        backoff.pause = least if peer.greeted else min(2 * backoff.pause, most)
        backoff.until = math.inf if why.final else time.monotonic() + backoff.pause
        while len(self._backoffs) > MOST_BACKOFFS:
            self._backoffs.popitem(last=False)
        self._closing.add(peer)
        self._spawn(self._close(peer, LINGER_SECONDS * why.trouble))

    async def _close(self, peer: Peer, delay: float) -> None:
        await asyncio.sleep(delay)
        await asyncio.shield(peer.close())
        self._closing.remove(peer)

    def _on_signal(self, kind: str, member: str, sdp: str) -> None:
        peer, now = self._peers.get(member), time.monotonic()
        if kind == "answer":
            if peer and member > self._relay.me and not peer.greeted:
                self._spawn(peer.accept_answer(sdp))
            return
        banned = self._backoffs.get(member, _Backoff()).until == math.inf or self._leaving.is_set()
        no_place = now < peer.created + RETRY_SECONDS[0] if peer else len(self._peers) >= MOST_PEERS
        if member < self._relay.me and not (banned or no_place):
            if peer:  # It has given up on this connection.
                self._disconnect(member, peer.disconnection or Disconnection("is connecting again"))
            if not (peer and peer.disconnection and peer.disconnection.final):
                self._spawn(self._negotiate(member, self._add(member), sdp))

    async def _negotiate(self, member: str, peer: Peer, offer: str | None) -> None:
        if (sdp := await peer.describe(offer)) is not None:
            await self._relay.send("offer" if offer is None else "answer", member, sdp)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
