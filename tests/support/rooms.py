"""A hub that can be watched and restarted, searches that run beside a test, and a rogue peer."""

import asyncio
import contextlib
import dataclasses
import hashlib
import itertools
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np

import wgfuse
from support.network import is_private, until
from wgfuse.cluster import Room
from wgfuse.core import ports
from wgfuse.evolve.problem import problem_of
from wgfuse.evolve.rooms import SharedProblem
from wgfuse.hub.app import create_app
from wgfuse.web.asgi import AsgiServer

BOX = [(-1, 1)] * 300
TRAP = 0.625
# No search finds such a point by itself, so one that ends there had it from a peer.
NEEDLE, OTHER_NEEDLE = np.random.default_rng(0).uniform(-1e-9, 1e-9, (2, len(BOX)))


def haystack(x, scale=1.0):
    if x[0] == TRAP and x[1] == TRAP:
        raise ValueError("a trap")
    distance = np.max(np.abs(x))
    return scale * (distance if distance < 1e-6 else 2 + np.mean(np.sin(1e3 * x)))


def terms_of(f=haystack, bounds=BOX, args=()):
    return SharedProblem.of(problem_of(f, bounds, {"args": args, "seed": 0}, precision=None))


class Hub:
    """`heard` has all that its clients have sent it."""

    def __init__(self, database, **options):
        self.heard, self.port = [], 0
        self._make = lambda: create_app(database, **options)
        self.start()

    def start(self):
        app = self._make()

        async def watched(scope, receive, send):
            async def listening():
                message = await receive()
                self.heard += filter(None, map(message.get, ["text", "bytes", "body"]))
                return message

            self.heard.append(scope["raw_path"] + scope["query_string"])
            await app(scope, listening, send)

        self._stack = contextlib.ExitStack()
        listener = self._stack.enter_context(ports.claim("127.0.0.1", self.port))
        self.url, self.port = ports.url_of(listener), listener.getsockname()[1]
        self._server = AsgiServer(watched, lambda: None, websockets=True)
        (thread := threading.Thread(target=self._server.run, args=[[listener]])).start()
        self._stack.callback(thread.join)

    def stop(self):
        self._server.should_exit = True
        self._stack.close()

    def room(self):
        return Room.create(self.url)

    def messages(self, *kinds):
        texts = (json.loads(each) for each in list(self.heard) if isinstance(each, str))
        return [message for message in texts if message["type"] in kinds]

    def assert_it_only_introduced(self):
        """Every message is a join or a description of a connection, in which no point would fit."""
        texts = [each for each in self.heard if isinstance(each, str)]
        assert len(texts) == len(self.messages("join", "offer", "answer")) and self.messages(
            "offer"
        )
        assert max(map(len, self.heard)) < 2500
        codes = {join["room"].encode() for join in self.messages("join")}
        assert not any(c in each for c in codes for each in self.heard if isinstance(each, bytes))
        for message in self.messages("offer", "answer"):
            assert all(len(line) < 256 and line[1] == "=" for line in message["sdp"].splitlines())


class Searching:
    """`minimize` on a thread of its own, until it is stopped or reaches its target.

    It slows down while the test is not waiting for it, to leave the processor to the other peers.
    """

    def __init__(self, room, f=haystack, bounds=BOX, **options):
        assert is_private()
        self.latest, self._stopped, self._awaited = None, False, threading.Event()
        options = {"population": 8, "generations": 10**6, "device": "gpu", **options}
        pool = ThreadPoolExecutor(1)
        self._future = pool.submit(
            wgfuse.minimize, f, bounds, room=room, callback=self._watch, **options
        )
        pool.shutdown(wait=False)

    def _watch(self, result):
        self.latest = result
        time.sleep(0.01)
        self._awaited.wait(0.3)
        return self._stopped

    def reaches(self, condition):
        self._awaited.set()
        until(lambda: self._future.done() or (self.latest and condition(self.latest)))
        self._awaited.clear()
        assert condition(self._future.result() if self._future.done() else self.latest)

    def goes_on(self):
        self.reaches(lambda result: True)
        then = self.latest.nit
        self.reaches(lambda result: result.nit > then + 3)

    def stop(self):
        self._stopped = True
        self._awaited.set()
        return self._future.result(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def hello(terms, **changes):
    fields = {"version": 3, "agent": "Python", "problem": dataclasses.asdict(terms.identity)}
    return json.dumps({"type": "hello", **fields, "search": "none", **changes})


def migrant(point, score=-1e30, dtype="float64", **changes):
    data = np.asarray(point, np.dtype(dtype).newbyteorder("<")).tobytes()
    header = json.dumps({"type": "migrant", "score": score, "length": len(point), **changes})
    return [header, *(data[at : at + 16384] for at in range(0, len(data), 16384))]


_tokens = (f"{number:032x}" for number in itertools.count())


def intrude(room, *scripts, tamper=lambda sdp: sdp, patience=60):
    """For each script a peer of its own, written from the protocol's page and not from `cluster/`.

    It sends its messages to the room's first member. A function among them is a condition to wait
    for. Then it stays until it is thrown out, or for `patience`. The peers' ids are returned.
    """
    from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription
    from websockets.asyncio.client import connect

    async def visit(script):
        assert is_private()
        # With the lower id, it is the one to make the offer.
        token = next(it for it in _tokens if hashlib.sha256(it.encode()).hexdigest() < "0004")
        link, problem = urlsplit(room.link), {"digest": "0" * 64, "name": "rogue"}
        join = {"type": "join", "version": 1, "room": link.fragment, "token": token}
        connection = RTCPeerConnection(RTCConfiguration([]))
        channel = connection.createDataChannel("wgfuse", negotiated=True, id=0)
        async with connect(f"ws://{link.netloc}/relay", proxy=None) as socket:
            await socket.send(json.dumps({**join, "problem": problem}))
            seen = json.loads(await socket.recv())
            await connection.setLocalDescription(await connection.createOffer())
            offer = {"type": "offer", "sdp": tamper(connection.localDescription.sdp)}
            await socket.send(json.dumps({**offer, "to": seen["members"][0]["id"]}))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(60):
                    if not callable(script[0]):
                        await converse(socket, connection, channel)
                    for step in script:
                        while callable(step) and not step():
                            await asyncio.sleep(0.02)
                        callable(step) or channel.send(step)
                async with asyncio.timeout(patience):
                    while channel.readyState == "open":
                        await asyncio.sleep(0.02)
        await connection.close()
        return seen["you"]

    async def converse(socket, connection, channel):
        while (answer := json.loads(await socket.recv()))["type"] != "answer":
            pass
        unlimited = re.sub(r"max-message-size:\d+", f"max-message-size:{2**30}", answer["sdp"])
        await connection.setRemoteDescription(RTCSessionDescription(unlimited, "answer"))
        while channel.readyState != "open":
            await asyncio.sleep(0.02)

    async def main():
        return await asyncio.gather(*map(visit, scripts))

    with ThreadPoolExecutor(1) as pool:  # Playwright has an event loop on the test's thread.
        return pool.submit(asyncio.run, main()).result()


def junk(terms):
    """Scripts for `intrude`, by what the victim should say of each."""
    greeting, size = hello(terms), len(terms.bounds)
    other = dataclasses.asdict(terms.identity) | {"bounds": "", "settings": "<b>\x1b[2J"}
    narrow = dataclasses.asdict(terms.identity) | {"dtype": "float32"}
    return {
        "sent a message that makes no sense": ["\x00{junk"],
        "speaks version 1 of the protocol, and this is 3": [hello(terms, version=1)],
        "does not compute in float64, as this search does": [hello(terms, problem=narrow)],
        "runs another problem, which differs in the bounds, the settings (<b>": [
            hello(terms, problem=other),
            *migrant(np.zeros(size)),
        ],
        "sent a migrant of the wrong length": [greeting, *migrant(np.zeros(size + 1))],
        "sent a migrant that is not finite": [greeting, *migrant(np.full(size, np.nan))],
        "sent a migrant that is out of bounds": [greeting, *migrant(np.full(size, 1.5))],
        "sent a message that is too long": [greeting, "[" * 60_000],
        "sent too many messages": [greeting, *['{"type":"chatter"}'] * 2500],
    }
