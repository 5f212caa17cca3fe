"""The hub's pages, in Chromium."""

import json
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from support.effort import rarely
from support.pages import fill, press, reach
from support.rooms import Hub
from support.runs import flat, made_up

from wgfuse.hub.hosted_pages import DEMOS


@pytest.fixture
def site(database):
    yield (hub := Hub(database)).url + "/"
    hub.stop()


def posts(tab):
    return [url for method, url in tab.requests if method != "GET"]


@pytest.mark.thorough
def test_a_user_runs_the_benchmark_agrees_and_finds_the_row(site, tab, client, publish):
    publish(made_up(size="quick", gpu="llvmpipe"))
    publish(made_up(size="quick", gpu="Apple M3"))
    publish(made_up(size="full", gpu="Intel Arc"))
    tab.goto(f"{site}bench")
    assert reach(tab, "ready") == ""
    tab.get_by_label("Size").select_option("quick")
    tab.get_by_role("button", name="Run").click()
    assert press(tab, "Stop", "ready") == "" and tab.locator("#consent").is_hidden()
    assert press(tab, "Run", "finished") == ""

    shown = tab.text_content("#payload")
    rival = "Mesa" if json.loads(shown)["device"]["software"] else "Apple"
    chart = tab.locator(".quartiles li > :first-child").all_inner_texts()
    assert {*chart} == {"Log scale", f"{rival}, native\n1 run, 1 device", "This run"}
    assert posts(tab) == [] and client.get("/api/results").json()["total"] == 3
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download result").click()
    with tab.expect_request("**/api/results") as request:
        tab.get_by_role("button", name="Agree and publish").click()
    assert request.value.post_data == shown

    tab.get_by_role("link", name="See it among the results").click()
    assert reach(tab, "ready") == "" and urlsplit(tab.url).query == "id=4"
    stored = client.get("/api/results/4").json()
    assert stored["timings"] == json.loads(shown)["timings"] and stored["browser"] == "Chrome"
    assert len(stored["timings"]["workloads"]) == 6
    own = json.loads(download.value.path().read_text())["scores"]
    assert flat(own) == pytest.approx(flat(stored["scores"]))
    expect(tab.locator("tr[aria-current]")).to_contain_text(stored["gpu"])
    tab.requests.remove(("POST", f"{site}api/results"))


def test_results_are_searched_sorted_and_paged_and_their_text_stays_text(site, tab, publish):
    def names():
        return tab.locator("#rows a")

    tab.goto(f"{site}results")
    expect(tab.locator("#range")).to_have_text("There are no results yet.")
    hostile = "<img src=x onerror=alert(1)></td><script>alert(2)</script>"
    for number in range(30):
        publish(made_up(score=10 + number, gpu=f"{['NVIDIA', 'Intel'][number % 2]} {number}"))
    publish(made_up(score=1, gpu=hostile, driver=hostile))
    tab.reload()
    expect(tab.locator("#range")).to_have_text("1 to 25 of 31")
    expect(tab.locator(".quartiles").first).to_contain_text("15 runs, 15 devices")
    names().first.click()
    expect(tab.locator("#name")).to_have_text(hostile)
    expect(tab.locator("#facts")).to_contain_text(hostile)
    assert tab.locator("main img, main script").count() == 0

    tab.get_by_role("button", name="Score").click()
    expect(names().first).to_have_text("Intel 29")
    tab.get_by_role("button", name="Next").click()
    expect(names()).to_have_text(
        ["NVIDIA 4", "Intel 3", "NVIDIA 2", "Intel 1", "NVIDIA 0", hostile]
    )
    tab.get_by_label("Vendor").select_option("Intel")
    expect(tab.locator("#range")).to_have_text("1 to 15 of 15")
    fill(tab, Search="5")
    expect(names()).to_have_text(["Intel 25", "Intel 15", "Intel 5"])
    tab.reload()
    expect(names()).to_have_count(3)
    tab.go_back()
    expect(names()).to_have_count(15)
    expect(tab.get_by_label("Search")).to_have_value("")
    tab.goto(f"{site}results?os=&offset=999")
    expect(tab.locator("#range")).to_have_text("26 to 31 of 31")
    tab.set_viewport_size({"width": 360, "height": 640})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360

    tab.goto(f"{site}docs")
    expect(tab.locator("#operations h2")).to_have_count(6)
    expect(tab.locator("#schemas")).to_contain_text("discarded_rounds")


@pytest.mark.thorough
def test_a_demo_runs_on_the_home_page(site, tab):
    tab.goto(site)
    demo = tab.frame_locator("#demo")
    expect(demo.locator("h1")).to_contain_text("Acrobot", timeout=200_000)
    tab.get_by_role("button", name="Rastrigin").click()
    expect(demo.locator("h1")).to_contain_text("rastrigin", timeout=200_000)
    fill(demo, Generations=3)
    demo.get_by_role("button", name="Run").click()
    expect(demo.locator("#generation")).to_have_text("3 of 3", timeout=200_000)


@pytest.mark.parametrize("name", ["backtest", *map(rarely, sorted({*DEMOS} - {"backtest"}))])
def test_each_demo_is_served(client, name):
    answer = client.get(f"/demos/{name}", headers={"Accept-Encoding": "identity"})
    assert "Download result" in answer.text and "content-encoding" not in answer.headers
    assert "; connect-src 'self'; " in answer.headers["Content-Security-Policy"]
