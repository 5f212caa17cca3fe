"""Python with Python, over real WebRTC."""

import asyncio
import json
import logging
import re
import socket
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from support.commands import json_of, run
from support.network import until
from support.rooms import (
    BOX,
    NEEDLE,
    OTHER_NEEDLE,
    TRAP,
    Searching,
    haystack,
    hello,
    intrude,
    junk,
    migrant,
    terms_of,
)

import wgfuse
from wgfuse.cluster import Room, mesh, peer
from wgfuse.workloads.functions import rastrigin


@pytest.fixture
def said(caplog):
    caplog.set_level(logging.INFO, "wgfuse.cluster")
    yield lambda text: sum(text in message for message in caplog.messages)
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


def has(point):
    return lambda result: np.array_equal(result.x, point)


@pytest.mark.thorough
def test_a_point_larger_than_any_message_goes_peer_to_peer(hub):
    room, box = hub.room(), [(-1, 1)] * 70_000
    needle = np.resize(NEEDLE, len(box))
    assert needle.nbytes > 262_144
    with Searching(room, bounds=box, x0=needle, population=2) as first:
        first.goes_on()
        options = {"method": "ga", "population": 4, "generations": 10**5, "target": 1e-6}
        found = wgfuse.minimize(haystack, box, room=Room(room.link), device="gpu", **options)
    assert has(needle)(found) and found.migrants_received == 1
    assert found.fun == np.abs(needle).max()
    hub.assert_it_only_introduced()


def test_an_incumbent_is_sent_once_and_never_back_to_its_sender(monkeypatch):
    async def trade():
        other = peer.Peer("Peer", terms := terms_of(), [], lambda point: None)
        monkeypatch.setattr(other, "_send", lambda *messages: sent.append(messages[1]))
        other._send_incumbent(peer.Incumbent(NEEDLE, 0.0, 1))
        for message in hello(terms), *migrant(OTHER_NEEDLE):
            other._receive(message)
        for point in NEEDLE, OTHER_NEEDLE:
            other._send_incumbent(peer.Incumbent(point, 0.0, 2))
        await other.close()

    sent = []
    asyncio.run(trade())
    assert sent == [NEEDLE.tobytes()]


@pytest.mark.thorough
def test_two_rooms_never_mix(hub, said):
    one, other = hub.room(), hub.room()
    with (
        Searching(one, x0=NEEDLE * 100) as a,
        Searching(other, x0=OTHER_NEEDLE),
        Searching(one, islands=3) as b,
        Searching(other, method="ga") as c,
    ):
        b.reaches(has(NEEDLE * 100))
        c.reaches(has(OTHER_NEEDLE))
        a.goes_on()
    assert has(NEEDLE * 100)(a.stop()) and has(NEEDLE * 100)(b.stop())
    assert said("has joined") == 4


def test_lies_and_junk_gain_nothing(hub, said):
    room, terms = hub.room(), terms_of()
    with Searching(room, seed=1) as victim:
        victim.goes_on()
        scripts, endless = junk(terms), "sent a message that has no end"
        # One that floods can miss the end of its connection, and would wait 30 s to find out.
        intrude(room, *([*scripts[it], partial(said, it)] for it in scripts), patience=0)
        # A burst of lost packets can stall a flood until its sender is dropped for its silence.
        for _ in range(3):
            if not said(endless):
                intrude(room, [hello(terms), bytes(2**23), partial(said, endless)], patience=0)
        for words in *scripts, endless:
            assert said(words) == 1, words
        assert not said("\x1b") and victim.latest.migrants_received == 0
        intrude(room, [lambda: said("the handshake failed")], tamper=lambda sdp: "v=0\r\nm=audio")

        def scored(count):
            return lambda: victim.latest.migrants_received == count

        poor, trap = np.full(len(BOX), np.pi / 2e3), np.full(len(BOX), TRAP)
        lies = [hello(terms), *migrant(poor), scored(1), *migrant(trap), scored(2)]
        intrude(room, lies, patience=0)
        victim.goes_on()
    result = victim.stop()
    assert result.migrants_received == 2
    assert 1 < result.fun == pytest.approx(haystack(result.x), abs=1e-3)


@pytest.mark.thorough
def test_a_peer_is_killed_and_the_hub_restarts(hub, said, monkeypatch):
    monkeypatch.setattr(peer, "ABSENT_SECONDS", 2.5)
    command = [sys.executable, "-m", "wgfuse", "evolve", "rastrigin", "--dimensions", "300"]
    command += ["--hub", hub.url, "--time-limit", "300", "--population", "8", "--device", "gpu"]
    problem = {"f": rastrigin, "bounds": [(-5.12, 5.12)] * 300}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            room = Room(re.search(r"http\S+", child.stderr.readline())[0])
            with Searching(room, **problem) as survivor:
                survivor.reaches(lambda result: result.migrants_received > 0)
                hub.stop()
                until(lambda: said("has closed the connection"))
                before = survivor.latest.migrants_received
                survivor.reaches(lambda result: result.migrants_received > before + 1)
                hub.start()
                until(lambda: len(hub.messages("join")) == 4)
                assert said("has joined") == 1, "The connection outlived the hub."

                child.kill()
                until(lambda: said("has gone"))
                survivor.goes_on()
                with Searching(room, x0=NEEDLE, **problem):
                    survivor.reaches(lambda result: result.fun < 1e-6)
                until(lambda: said("has left"))
        finally:
            child.kill()


@pytest.mark.thorough
def test_the_command_joins_a_room(hub, said):
    room = hub.room()
    with Searching(room, rastrigin, [(-5.12, 5.12)] * 10, x0=np.zeros(10), seed=3) as host:
        host.goes_on()
        result = json_of("evolve", "rastrigin", "--room", room.link, "--generations", 5)
        assert (result["migrants_received"], result["fun"]) == (1, 0) and result["seed"] != 0
        twin = run("evolve", "rastrigin", "--room", room.link, "--seed", 3, "--population", 8)
        assert "has the same seed" in twin.stderr and re.search("Migrants +1 from", twin.stdout)
        other = run("evolve", "sphere", "--room", room.link, "--generations", 5, "--json")
    assert "runs another problem, which differs in the objective's code" in other.stderr
    assert json.loads(other.stdout)["migrants_received"] == 0


def test_an_empty_room_changes_nothing_and_no_hub_stops_nothing(hub, said, monkeypatch):
    options = {"population": 8, "generations": 30, "seed": 0, "device": "gpu"}
    alone = wgfuse.minimize(haystack, BOX, **options).to_json()
    assert wgfuse.minimize(haystack, BOX, room=hub.room(), **options).to_json() == alone
    assert said("No peer came")
    elsewhere = Room.create(f"{hub.url}/elsewhere")
    assert wgfuse.minimize(haystack, BOX, room=elsewhere, **options).to_json() == alone
    assert said("has no relay for rooms (status 403)")
    hub.stop()
    assert wgfuse.minimize(haystack, BOX, room=hub.room(), **options).to_json() == alone
    assert said(f"The hub at {hub.url} cannot be reached")
    monkeypatch.setattr(mesh, "WAIT_FOR_PEERS_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", hub.port)):  # It never answers.
        assert wgfuse.minimize(haystack, BOX, room=hub.room(), **options).to_json() == alone
    assert said(f"The hub at {hub.url} had not answered")


@pytest.mark.thorough
def test_the_user_is_told_why_a_peer_cannot_be_reached(hub, said, monkeypatch):
    monkeypatch.setattr(peer, "CONNECT_SECONDS", 1)
    with Searching(room := hub.room()) as search:
        search.goes_on()
        why = "cannot be reached: it is on another network, or a firewall blocks UDP, and the hub "
        script = [lambda: said(why + "names no STUN or TURN server")]
        intrude(room, script, tamper=lambda sdp: sdp.replace("192.0.2.1", "192.0.2.77"))
        assert script[0]()
        search.goes_on()
