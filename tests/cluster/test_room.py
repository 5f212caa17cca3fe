"""A room's link, and what makes two problems the same. Nothing here connects."""

import re
import sys

import numpy as np
import pytest
from support.commands import error_of
from support.rooms import BOX, haystack, terms_of

import wgfuse
from wgfuse.cluster import RayCluster, Room
from wgfuse.evolve.problem import problem_of
from wgfuse.evolve.rooms import ProblemIdentity
from wgfuse.workloads.functions import rastrigin

CODE = "0123456789abcdef" * 2


def test_a_new_room_has_a_fresh_code_and_does_not_show_it():
    rooms = [Room.create(hub) for hub in ("https://a.test/x", " https://a.test/x/results ") * 5]
    assert all(re.fullmatch(r"https://a\.test/x/room#[0-9a-f]{32}", room.link) for room in rooms)
    assert len({room.link for room in rooms}) == 10
    assert repr(rooms[0]) == "<Room at https://a.test/x>"


@pytest.mark.parametrize("path", ["/room#", "/room/#", "/#", "/room%23", "/demos/a#", "/pages/a#"])
def test_a_link_as_people_copy_it(path):
    assert Room(f" http://[::1]:80{path}{CODE.upper()}\n").link == f"http://[::1]:80/room#{CODE}"


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ("https://a.test/room", "this has none. To make a room"),
        (f"https://a.test/room#{CODE[1:]}", "a wrong one, of 31 characters"),
        (f"a.test/room#{CODE}", "starts with https:// or http://"),
        (CODE, "a code alone"),
    ],
)
def test_a_bad_link_is_refused_and_its_code_is_not_repeated(link, message):
    assert message in (said := error_of("evolve", "sphere", "--room", link))
    assert CODE[1:] not in said


@pytest.mark.parametrize("mark", ["#", "%23"])
def test_a_link_is_no_hub(mark):
    assert "To join it" in error_of("evolve", "sphere", "--hub", f"https://a.test/room{mark}{CODE}")


def test_a_missing_extra_is_named(monkeypatch):
    for module in "aiortc", "ray":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"wgfuse\[p2p\]"):
        Room.create("https://a.test")
    with pytest.raises(ImportError, match=r"wgfuse\[ray\]"):
        wgfuse.fuse(haystack).map(np.zeros((1, 3)), cluster=RayCluster())


def test_peers_may_differ_in_how_they_search_but_not_in_what():
    def identity(f=haystack, bounds=BOX, x0=None, data=(1.0,), sign=1.0, method="de", seed=0, n=1):
        options = {"x0": x0, "args": (*data, wgfuse.Random(seed)), "method": method, "islands": n}
        options |= {"population": 8 + seed, "seed": seed}
        return ProblemIdentity.of(problem_of(f, bounds, options, maximize=sign < 0))

    assert identity() == identity(x0=np.zeros(len(BOX)), method="ga", seed=5, n=3)
    changes = [{"f": np.sum}, {"bounds": BOX[1:]}, {"bounds": [(-1, 2)] * len(BOX)}, {"sign": -1.0}]
    others = [identity(**change) for change in [{}, *changes, {"data": (1.5,)}]]
    assert len({each.digest for each in others}) == len(others)


def test_the_digest_of_version_3_holds():
    """Pages that were exported earlier have it in them."""
    digest = terms_of(rastrigin, [(-5.12, 5.12)] * 10).identity.digest
    assert digest == "e4c02167d0dd51181fe68c3245f7e6887e98c1cf035ab62be2b6e9ceee9f561c"
