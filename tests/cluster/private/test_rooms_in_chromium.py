"""Chromium with Chromium and with Python, over real WebRTC."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from support.network import until
from support.pages import downloaded, fill, press, reach
from support.rooms import (
    BOX,
    NEEDLE,
    TRAP,
    Hub,
    Searching,
    haystack,
    hello,
    intrude,
    junk,
    migrant,
    terms_of,
)

import wgfuse
from wgfuse.cluster import Room
from wgfuse.hub.hosted_pages import exports
from wgfuse.workloads.functions import rastrigin

expect.set_options(timeout=120_000)
SEARCH = {"population": 8, "generations": 10**6, "seed": 0}


@pytest.fixture
def open_tab(browser):
    """Each is a visitor of its own, with no permission granted. No script may fail."""
    tabs, errors = [], []

    def open_tab(url):
        tabs.append(tab := browser.new_page())
        tab.set_default_timeout(120_000)
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(url)
        return tab

    yield open_tab
    for tab in tabs:
        tab.close()
    assert errors == []


@pytest.fixture
def own_hub(database, tmp_path):
    wgfuse.export(tmp_path / "my model.html", haystack, BOX, **SEARCH)
    yield (hub := Hub(database, exports=exports([tmp_path / "my model.html"])))
    hub.stop()


def from_disk(open_tab, path, link, *args, **options):
    wgfuse.export(path, *args, **{**SEARCH, **options})
    reach(tab := open_tab(path.as_uri()), "ready")
    tab.get_by_label("link").first.fill(link)
    tab.get_by_role("button", name="Join" if "/room" in link else "Open a room").click()
    reach(tab, "ready")
    return tab


@pytest.mark.thorough
def test_two_tabs_trade_while_the_hub_restarts(own_hub, open_tab, tmp_path):
    first = from_disk(open_tab, tmp_path / "a.html", own_hub.url, haystack, BOX, x0=NEEDLE)
    link = first.get_by_label("Share this link").input_value()
    assert re.fullmatch(rf"{own_hub.url}/room#[0-9a-f]{{32}}", link)
    expect(first.locator("#room-status")).to_have_text("Nobody else is here.")
    second = open_tab(link)
    expect(second.locator("#room-status")).to_have_text(
        "1 peer is connected. Press Run to take part."
    )
    assert "/pages/my-model#" in second.url and second.get_by_label("Seed").input_value() != "0"
    assert second.get_by_label("Share this link").input_value() == link

    own_hub.stop()
    expect(second.locator("#room-status")).to_contain_text("The hub has closed the connection.")
    fill(first, Generations=3)
    assert press(first, "Run", "finished") == press(second, "Run", "running") == ""
    expect(second.locator("#score")).to_have_text(first.inner_text("#score"))
    press(second, "Pause", "paused")
    result = downloaded(second)
    assert np.array_equal(result.x, NEEDLE) and result.migrants_received == 1
    best = first.inner_text("#score")
    expect(second.locator("#peers tr").nth(1).locator("td + td")).to_have_text([best, best, "1"])
    assert second.locator("#each .curve").count() == 2

    own_hub.start()
    expect(second.locator("#room-status")).to_have_text("1 peer is connected.")
    fill(first, scale=2.5)
    press(first, "Run", "finished")
    expect(second.locator("#peers")).to_contain_text("It has left.")
    expect(second.locator("#peers")).to_contain_text("differs in the settings (scale = 2.5)")
    second.set_viewport_size({"width": 360, "height": 640})
    assert second.evaluate("document.documentElement.scrollWidth") == 360
    own_hub.assert_it_only_introduced()


def test_a_rooms_link_leads_to_the_demo_that_python_runs(own_hub, open_tab):
    tab = open_tab((room := own_hub.room()).link)
    expect(tab.locator("#state")).to_have_text("Nobody is here yet.")
    expect(tab.get_by_role("link", name="Acrobot")).to_be_visible()
    problem = {"f": rastrigin, "bounds": [(-5.12, 5.12)] * 10, "method": "ga", "population": 2}
    with Searching(room, **problem):
        # Its incumbent goes ahead of the news of its first generation.
        expect(tab.locator("#peers")).to_contain_text(re.compile("In Python, at generation [1-9]"))
        fill(tab, Generations=20)
        assert press(tab, "Run", "finished") == ""
    result = downloaded(tab)
    assert result.migrants_received > 0
    # The tab's incumbent may be the first peer's own, and then only a newcomer is sent it.
    with Searching(room, **problem) as newcomer:
        newcomer.reaches(lambda found: found.migrants_received and found.fun <= result.fun + 1e-3)

    with Searching(room := own_hub.room(), bounds=BOX[1:]) as search:
        search.goes_on()
        tab.goto(room.link)
        expect(tab.locator("#state")).to_contain_text("runs “haystack”, in a form that the hub has")
    tab.goto(room.link[:-1])
    expect(tab.locator("#state")).to_contain_text("This link is cut short")


@pytest.mark.thorough
def test_a_point_larger_than_any_message_goes_both_ways(hub, open_tab, tmp_path):
    def well(x):  # A software GPU would take minutes over so many sines in float64.
        distance = np.max(np.abs(x))
        return distance if distance < 1e-6 else 2 + x[0]

    room, box = hub.room(), [(-1, 1)] * 70_000
    needle = np.resize(NEEDLE, len(box))
    options = {"population": 3, "target": 1e-6, "islands": 2}
    escaped = room.link.replace("#", "%23")
    tab = from_disk(open_tab, tmp_path / "a.html", escaped, well, box, **options)
    with Searching(room, well, box, x0=needle, population=2):
        assert press(tab, "Run", "finished") == ""
    assert np.array_equal(downloaded(tab).x, needle)
    with Searching(room, well, box, population=2) as search:
        search.reaches(lambda result: np.array_equal(result.x, needle))
    hub.assert_it_only_introduced()


@pytest.mark.thorough
def test_a_tab_ignores_lies_and_junk(own_hub, open_tab):
    tab, terms = open_tab(f"{own_hub.url}/room"), terms_of()
    expect(tab.locator("#room-status")).to_have_text("Nobody else is here.")
    room = Room(tab.get_by_label("Share this link").input_value())
    cases = list(junk(terms).items())
    for group in cases[:5], cases[5:]:  # A page lists only the last eight peers that have gone.
        intrude(room, *(script for _, script in group))
        for words, _ in group:
            expect(tab.locator("#peers")).to_contain_text(f"It {words}")
        assert tab.locator("#peers b").count() == 0

    poor, trap = np.full(len(BOX), np.pi / 2e3), np.full(len(BOX), TRAP)
    lies = ([hello(terms), *migrant(point), '{"type":"bye"}'] for point in (poor, trap))
    intrude(room, *lies)
    assert press(tab, "Run", "running") == ""
    for scored in "3", "not finite":
        expect(tab.locator("#peers tr", has_text=f"left.{scored}-1e+301")).to_be_visible()
    then = tab.inner_text("#generation")
    until(lambda: tab.inner_text("#generation") != then)
    assert press(tab, "Pause", "paused") == ""
    result = downloaded(tab)
    assert result.migrants_received == 2
    assert 1 < result.fun == pytest.approx(haystack(result.x), abs=1e-3)
