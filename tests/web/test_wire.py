"""What a peer may send. Python and a page must take, and refuse, the very same."""

import dataclasses
import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples
from support.rooms import hello, junk, migrant, terms_of

from wgfuse.cluster import peer, wire
from wgfuse.evolve.problem import problem_of
from wgfuse.evolve.rooms import SharedProblem

BOUNDS = [(0.1, 0.3), (None, 0), (1, 9, "int")]
TERMS, NARROW_TERMS = (
    SharedProblem.of(problem_of(sum, BOUNDS, {"x0": [0.2, 0, 1], "seed": 0, "dtype": it}))
    for it in (None, "float32")
)
HELLO, GOOD = hello(TERMS), [0.25, -1e30, 9.0]

READ = """async ([problem, messages, step]) => {
    const { ProtocolViolation, Reader } = await import("./room/wire.js");
    let [now, events] = [0, []];
    const reader = new Reader(problem, () => (now += step));
    try {
        for (const it of JSON.parse(messages)) {
            const event = reader.read(typeof it === "string" ? it : Uint8Array.from(it).buffer);
            if (event) events.push(event.point ? [...event.point] : event.type);
        }
    } catch (error) {
        if (!(error instanceof ProtocolViolation)) throw error;
        events.push(error.message);
    }
    return events;
}"""


def for_a_page(terms):
    bounds = [
        [side if np.isfinite(side) else None for side in row] for row in terms.bounds.tolist()
    ]
    return {
        "identity": dataclasses.asdict(terms.identity),
        "search": terms.search,
        "bounds": bounds,
    }


def in_python(terms, messages, step):
    clock = itertools.count(0.0, step)
    reader, events = wire.Reader(terms, lambda: next(clock)), []
    try:
        for event in filter(lambda it: it is not None, map(reader.read, messages)):
            is_point = isinstance(event, wire.Migrant)
            events.append(event.point.tolist() if is_point else type(event).__name__.lower())
    except wire.ProtocolViolation as breach:
        events.append(str(breach))
    return events


def read(modules, messages, terms=TERMS, step=0.0):
    """`step` is the seconds between messages."""
    plain = json.dumps([it if isinstance(it, str) else list(it) for it in messages])
    events = in_python(terms, messages, step)
    theirs = modules.evaluate(READ, [for_a_page(terms), plain, step])
    assert [it.replace("\x1b", "") if isinstance(it, str) else it for it in theirs] == events
    return events


def test_all_junk_is_named(modules):
    for words, script in junk(terms := terms_of()).items():
        assert read(modules, script, terms)[-1].startswith(words)


@pytest.mark.parametrize(
    ("messages", "last"),
    [
        (migrant(GOOD), GOOD),
        (migrant([0.1, 0, 1]), [0.1, 0, 1]),
        (['{"type":"new","x":1}', '{"type":"status","generation":3,"new":0}'], "status"),
        (['{"type":"bye"}'], "bye"),
        (migrant([np.nextafter(0.1, 0), 0, 1]), "sent a migrant that is out of bounds"),
        (migrant([0.2, -np.inf, 1]), "sent a migrant that is not finite"),
        (migrant(GOOD, score=np.nan), "sent a message that makes no sense"),
        (migrant(GOOD, length=2**40), "sent a migrant of the wrong length"),
        (migrant(GOOD, dtype="float32"), "sent a migrant of the wrong length"),
        ([migrant(GOOD)[0], b"\0" * 23], "sent a migrant of the wrong length"),
        ([migrant(GOOD)[0], '{"type":"bye"}'], "sent a migrant that is too short"),
        ([b"\0" * 24], "sent a message that makes no sense"),
        ([HELLO], "sent a message that makes no sense"),
        (["[" * 4000], "sent a message that makes no sense"),
    ],
)
def test_after_a_hello(modules, messages, last):
    assert read(modules, [HELLO, *messages]) == ["hello", last]


def test_peers_in_float32_trade_it_and_meet_no_others(modules):
    edge, greeting = np.float32([0.3, 0, 1]), hello(NARROW_TERMS)
    messages = [greeting, *migrant(edge, dtype="float32")]
    assert read(modules, messages, NARROW_TERMS) == ["hello", edge.tolist()]
    assert read(modules, [HELLO], NARROW_TERMS)[0].startswith("does not compute in float32")


def test_an_honest_peer_is_never_too_fast(modules):
    messages = [HELLO, *[wire.status(1)] * 3000]
    assert read(modules, messages, step=1 / (2 * wire.SENT_RATE))[-1] == "status"
    assert read(modules, messages, step=1 / 200)[-1] == "sent too many messages"


VALUES = st.sampled_from([None, True, 0, 1, 3, 3.0, -1, 1.5, 10**400, "", "3", [], {}, [3]])
KINDS = st.sampled_from(["hello", "status", "migrant", "bye", "other", 1])
FIELDS = dict.fromkeys(["version", "problem", "generation", "score", "length"], VALUES)
MESSAGES = st.one_of(
    st.fixed_dictionaries({"type": KINDS}, optional=FIELDS).map(json.dumps),
    st.sampled_from(migrant(GOOD)),
    st.binary(min_size=24, max_size=24),
    st.text(max_size=4),
)


@examples(30, 150)
@given(st.booleans(), st.lists(MESSAGES, max_size=4))
def test_both_read_anything_alike(modules, greets, messages):
    for event in read(modules, [HELLO] * greets + messages):
        assert isinstance(event, str) or (0.1 <= event[0] <= 0.3 and 1 <= event[2] <= 9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [1, 4096, 4097])
def test_both_write_a_migrant_alike(modules, size, dtype):
    point = np.random.default_rng(size).normal(size=size).astype(dtype)
    script = f"""async (point) => (await import("./room/wire.js"))
        .migrant({dtype.title()}Array.from(point), 0.5)
        .map((it) => (typeof it === "string" ? it : [...new Uint8Array(it)]))"""
    for header, *chunks in modules.evaluate(script, point.tolist()), wire.migrant(point, 0.5):
        assert json.loads(header) == {"type": "migrant", "score": 0.5, "length": size}
        assert list(map(bytes, chunks)) == migrant(point, dtype=dtype)[1:]


HOST, RELAYED = "a=candidate:1 1 udp 1 192.0.2.1 9 typ host", "a=candidate:1 typ relay"


@pytest.mark.parametrize(
    ("urls", "ours", "theirs", "cause"),
    [
        ([], HOST, "", "it did not answer"),
        ([], "v=0", HOST, "this machine has no network address but loopback"),
        ([], HOST, "v=0", "it has no network address but loopback"),
        ([], HOST, HOST, "the hub names no STUN or TURN server"),
        (["stun:a"], HOST, HOST, "can name a TURN server"),
        (["stun:a", "turns:a"], HOST, HOST, "TURN server does not answer"),
        (["turn:a"], HOST, RELAYED, "even through the hub's TURN server"),
    ],
)
def test_why_peers_cannot_connect(modules, urls, ours, theirs, cause):
    given = [[{"urls": url} for url in urls], ours, theirs]
    script = "async (given) => (await import('./room/peer.js')).whyUnreachable(...given)"
    assert cause in peer.why_unreachable(*given) == modules.evaluate(script, given)
