"""The relay, by the protocol's page. Nothing here opens a WebRTC connection."""

import hashlib
import json
import secrets
import signal
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from starlette.websockets import WebSocketDisconnect
from support.commands import run, serving
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from wgfuse.hub import relay
from wgfuse.hub.app import create_app
from wgfuse.hub.ice import ice_servers

CODE, SDP = "c0de" * 8, "v=0\r\ns=-\r\n"
PROBLEM = {"digest": "0" * 64, "name": "sphere"}


def joining(room=CODE, **changes):
    fields = {"version": 1, "room": room, "token": secrets.token_hex(16), "problem": PROBLEM}
    return {"type": "join", **fields, **changes}


@pytest.fixture
def enter(client):
    """Gives a socket, and the first that it was told."""
    with ExitStack() as stack:

        def enter(*args, **changes):
            socket = stack.enter_context(client.websocket_connect("/relay"))
            socket.send_json(joining(*args, **changes))
            return socket, socket.receive_json()

        yield enter


def refusal(socket):
    while (message := socket.receive_json())["type"] != "refusal":
        pass
    with pytest.raises(WebSocketDisconnect):
        socket.receive_json()
    return message["reason"]


def test_members_hear_of_their_own_room_alone(enter):
    (a, first), (c, elsewhere), (b, second) = enter(), enter("f" * 32), enter(problem=None)
    ida, idb = first["you"], second["you"]
    members = [{"id": ida, "problem": PROBLEM}, {"id": idb, "problem": None}]
    assert second == {"type": "room", "you": idb, "members": members, "ice": []}
    assert a.receive_json()["members"] == members and len(elsewhere["members"]) == 1
    c.send_json({"type": "offer", "to": ida, "sdp": SDP + "from another room"})
    c.send_json({"type": "offer", "to": elsewhere["you"], "sdp": SDP})
    assert c.receive_json()["from"] == elsewhere["you"]
    b.send_json({"type": "answer", "to": ida, "sdp": SDP})
    assert a.receive_json() == {"type": "answer", "from": idb, "sdp": SDP}
    b.close()
    assert a.receive_json()["members"] == members[:1]


def test_a_member_that_comes_back_keeps_its_id(enter):
    (old, before), (_, after) = enter(token="7" * 32), enter(token="7" * 32)
    assert before["you"] == after["you"] == hashlib.sha256(b"7" * 32).hexdigest()[:16]
    with pytest.raises(WebSocketDisconnect):
        old.receive_json()
    assert len(enter()[1]["members"]) == 2


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"room": "c0de"}, "whose code has 32 hex digits"),
        ({"room": CODE + "\n"}, "whose code has 32 hex digits"),
        ({"type": "list"}, "must join a room"),
        ({"problem": {**PROBLEM, "name": "x" * 65}}, "must join a room"),
        ({"version": 2, "new": 1}, "speaks version 1 of the protocol, and not 2"),
    ],
)
def test_a_bad_join_is_refused(enter, changes, reason):
    assert reason in enter(**changes)[1]["reason"]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ({"type": "migrant", "to": "0" * 16, "sdp": SDP}, "only offers and answers"),
        ({"type": "offer", "to": "0" * 16, "sdp": SDP, "genes": [1]}, "only offers and answers"),
        ({"type": "offer", "to": "0" * 16, "sdp": "[0.5, 1]"}, "only offers and answers"),
        ({"type": "offer", "to": "0" * 16, "sdp": SDP * 2000}, "up to 16,384 characters"),
        ("[" * 16000, "only offers and answers"),
        (b"\0" * 8, "must be text"),
    ],
)
def test_it_passes_on_nothing_else(enter, message, reason):
    socket, _ = enter()
    {dict: socket.send_json, str: socket.send_text, bytes: socket.send_bytes}[type(message)](
        message
    )
    assert reason in refusal(socket)


def test_a_room_has_sixteen_places_and_a_member_a_rate(enter):
    first, *_ = (enter()[0] for _ in range(16))
    assert enter()[1]["reason"] == "The room is full: it has 16 members."
    for _ in range(2 * relay.MESSAGES):
        first.send_json({"type": "offer", "to": "0" * 16, "sdp": SDP})
    assert refusal(first) == "A member may send 120 messages a minute."
    assert len(enter()[1]["members"]) == 16


@pytest.mark.parametrize(
    ("limit", "reason"),
    [("MAX_SOCKETS_PER_ADDRESS", "has 2 connections"), ("MAX_SOCKETS", "hub is full")],
)
def test_connections_are_limited(enter, monkeypatch, limit, reason):
    monkeypatch.setattr(relay, limit, 2)
    assert [enter()[1]["type"] for _ in range(2)] == ["room", "room"]
    assert reason in enter()[1]["reason"]


def test_silence_and_haste_are_refused(database, monkeypatch):
    monkeypatch.setattr(relay, "JOIN_SECONDS", 0.05)
    with TestClient(create_app(database, requests=1)) as client:
        for reason in "No room was named", "too many requests":
            with client.websocket_connect("/relay") as socket:
                assert reason in refusal(socket)


def test_a_member_that_does_not_read_is_cut_off():
    member = relay._Member("", None)
    for _ in range(10_000):
        member.send({"type": "room"})
    assert [member.outbox.get_nowait() for _ in range(member.outbox.qsize())][256:] == [None]


def test_the_command_names_its_servers_and_keeps_no_code(tmp_path):
    flags = "--stun stun.test --turn turns:turn.test:443?transport=tcp --turn-user me".split()
    hub = "hub", "--db", str(tmp_path / "hub.db"), *flags
    with serving(*hub, WGFUSE_TURN_PASSWORD="secret") as (process, url):
        with connect(f"ws{url[4:]}relay", proxy=None) as socket:
            socket.send(json.dumps(joining()))
            assert json.loads(socket.recv())["ice"] == [
                {"urls": "stun:stun.test"},
                {"urls": flags[3], "username": "me", "credential": "secret"},
            ]
            with pytest.raises(ConnectionClosedError):
                socket.send(CODE * 4000)
                socket.recv()
        process.send_signal(signal.SIGTERM)
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert not any(CODE.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_servers_as_operators_write_them():
    given = ["stun:10.0.0.1:3478", " a.test:1 ", "stun:3478"]
    urls = ["stun:10.0.0.1:3478", "stun:a.test:1", "stun:stun:3478"]
    assert ice_servers(given, [], None, None) == [{"urls": url} for url in urls]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--stun https://a.test", "--stun takes a server such as stun:stun.example.org:3478"),
        ("--stun turn:a.test", "--stun takes a server"),
        ("--stun a.test:70000", "--stun takes a server"),
        ("--turn a.test --turn-user me", "a password in WGFUSE_TURN_PASSWORD"),
        ("--turn-user me", "is for a server that --turn names"),
    ],
)
def test_mistakes(tmp_path, flags, message):
    done = run("hub", "--db", tmp_path / "hub.db", *flags.split(), device=False)
    assert done.exit_code == 1 and message in done.stderr and not any(tmp_path.iterdir())
