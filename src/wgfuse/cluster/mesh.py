"""A search's stay in a room: a connection to each peer, kept up by a thread of its own.

Of each pair, the one with the lower id makes the offer. web/static/mesh.js is its twin.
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

from wgfuse.cluster.peer import Champion, Ending, Peer, log, name_of
from wgfuse.cluster.relay import RelayClient
from wgfuse.cluster.wire import MOST_PEERS
from wgfuse.evolve.company import Terms
from wgfuse.evolve.floats import Reals

TICK_SECONDS = 0.05
SETTLE_SECONDS = 5.0
PARTING_SECONDS = 2.0
LINGER_SECONDS = 1.0  # So that a peer which is sent away has had our hello, and knows why.
RETRY_SECONDS = 1.0, 60.0  # At first, and at most.
MOST_PAST = 1024  # Peers that are remembered after their connection has ended.


@dataclass
class _Past:
    text: str = ""
    pause: float = RETRY_SECONDS[0] / 2
    until: float = 0.0  # It is left alone until then.


class Mesh:
    def __init__(self, hub: str, code: str, terms: Terms) -> None:
        self._terms, self._relay = terms, RelayClient(hub, code, terms, self._on_signal)
        self._peers: dict[str, Peer] = {}
        self._parting: set[Peer] = set()
        self._past: OrderedDict[str, _Past] = OrderedDict()
        self._tasks: set[asyncio.Task[None]] = set()
        self._met = False
        # What the two threads share.
        self._champion: Champion | None = None
        self._inbox: dict[str, Reals] = {}
        self._lock = threading.Lock()
        self._settled, self._leaving = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._main, name="wgfuse room", daemon=True)
        self._thread.start()

    def settle(self) -> None:
        self._settled.wait(SETTLE_SECONDS)

    def offer(self, point: Reals, score: float, generation: int) -> None:
        self._champion = Champion(point, score, generation)

    @property
    def waiting(self) -> bool:
        return bool(self._inbox)

    def take(self) -> Reals | None:
        with self._lock:
            return self._inbox.pop(next(iter(self._inbox))) if self._inbox else None

    def leave(self) -> None:
        self._leaving.set()
        self._thread.join(2 * PARTING_SECONDS)

    def _main(self) -> None:
        try:
            asyncio.run(self._run())
        except Exception:
            log.exception("The room has failed. The search goes on alone.")
        finally:
            self._settled.set()

    async def _run(self) -> None:
        relaying = asyncio.create_task(self._relay.run())
        while not self._leaving.is_set():
            if relaying.done():
                relaying.result()
            self._tend()
            await asyncio.sleep(TICK_SECONDS)
        friends = [peer for peer in self._peers.values() if peer.greeted and not peer.ending]
        for peer in friends:
            peer.take_leave(self._champion)
        deadline = time.monotonic() + PARTING_SECONDS
        while time.monotonic() < deadline and not all(peer.ending for peer in friends):
            await asyncio.sleep(TICK_SECONDS / 5)
        self._report_solitude()
        for task in self._tasks:
            task.cancel()
        closing = (peer.close() for peer in (*self._peers.values(), *self._parting))
        await asyncio.gather(*self._tasks, *closing, return_exceptions=True)

    def _report_solitude(self) -> None:
        if self._met or not self._champion:
            return
        for peer in self._peers.values():
            log.warning("%s had not connected by the end: %s.", peer.name, peer.why_apart())
        if not self._relay.tried:
            log.warning("The hub at %s had not answered by the end.", self._relay.hub)
        elif not (self._peers or self._past) and self._relay.me:
            log.warning("No peer came while the search ran. A longer one gives them more time.")

    def _tend(self) -> None:
        relay, peers = self._relay, self._peers
        for member, peer in list(peers.items()):
            if not peer.ending:
                peer.tend(self._champion, member in relay.members)
            self._met |= peer.greeted
            if peer.ending:
                self._part_with(member, peer.ending)
        for member in relay.members:
            due = time.monotonic() >= self._past.get(member, _Past()).until
            if relay.me < member and member not in peers and due and len(peers) < MOST_PEERS:
                self._spawn(self._negotiate(member, self._add(member), None))
        awaited = (it for it in relay.members if it not in self._past)
        if relay.tried and all(it in peers and peers[it].settled for it in awaited):
            self._settled.set()
        else:
            self._settled.clear()

    def _add(self, member: str) -> Peer:
        deliver = partial(self._deliver, member)
        peer = Peer(name_of(member), self._terms, self._relay.servers, deliver)
        self._peers[member] = peer
        return peer

    def _deliver(self, member: str, point: Reals) -> None:
        """A newer one takes the place of a migrant that waits, so no peer can crowd out another."""
        with self._lock:
            if member in self._inbox or len(self._inbox) < 2 * MOST_PEERS:
                self._inbox[member] = point

    def _part_with(self, member: str, ending: Ending) -> None:
        peer, past = self._peers.pop(member), self._past.setdefault(member, _Past())
        if peer.greeted or ending.text != past.text:
            (log.warning if ending.trouble else log.info)("%s %s.", peer.name, ending.text)
        past.text = ending.text
        past.pause = RETRY_SECONDS[0] if peer.greeted else min(2 * past.pause, RETRY_SECONDS[1])
        past.until = math.inf if ending.final else time.monotonic() + past.pause
        while len(self._past) > MOST_PAST:
            self._past.popitem(last=False)
        self._parting.add(peer)
        self._spawn(self._close(peer, LINGER_SECONDS * ending.trouble))

    async def _close(self, peer: Peer, delay: float) -> None:
        await asyncio.sleep(delay)
        await asyncio.shield(peer.close())
        self._parting.remove(peer)

    def _on_signal(self, kind: str, member: str, sdp: str) -> None:
        peer, now = self._peers.get(member), time.monotonic()
        if kind == "answer":
            if peer and member > self._relay.me and not peer.greeted:
                self._spawn(peer.conclude(sdp))
            return
        shunned = self._past.get(member, _Past()).until == math.inf or self._leaving.is_set()
        no_place = now < peer.born + RETRY_SECONDS[0] if peer else len(self._peers) >= MOST_PEERS
        if member < self._relay.me and not (shunned or no_place):
            if peer:  # It has given up on this connection.
                self._part_with(member, peer.ending or Ending("is connecting again"))
            if not (peer and peer.ending and peer.ending.final):
                self._spawn(self._negotiate(member, self._add(member), sdp))

    async def _negotiate(self, member: str, peer: Peer, offer: str | None) -> None:
        if (sdp := await peer.describe(offer)) is not None:
            await self._relay.send("offer" if offer is None else "answer", member, sdp)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
