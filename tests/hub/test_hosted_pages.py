"""`wgfuse hub --page`, and how a room's link finds its page."""

import json
import re

import pytest
from fastapi.testclient import TestClient
from support.commands import json_of
from support.effort import rarely

import wgfuse
from wgfuse.hub.app import create_app
from wgfuse.hub.hosted_pages import DEMOS, exports
from wgfuse.web import pages
from wgfuse.workloads.functions import sphere

TITLE = "</script><b>Mine"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    wgfuse.export(path := tmp_path_factory.mktemp("page") / "a.html", sphere, [(0, 1)], title=TITLE)
    return path.read_text("utf-8")


def data_at(client, path):
    return json.loads(pages.data_of(client.get(path).text))


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_an_export_is_served_however_it_was_saved(database, tmp_path, page, encoding, newline):
    (path := tmp_path / "my {tuning} #2.html").write_text(page, encoding, newline=newline)
    with TestClient(create_app(database, exports=exports([path]))) as client:
        path.unlink()
        answer, (search, *demos) = (
            client.get("/pages/my-tuning-2"),
            data_at(client, "/room")["searches"],
        )
        assert next(iter(data_at(client, "/")["demos"].items())) == ("pages/my-tuning-2", TITLE)
        assert TITLE not in client.get("/").text + client.get("/room").text
    assert pages.is_intact(answer.text) and pages.data_of(answer.text) == pages.data_of(page)
    assert "; connect-src 'self'; " in answer.headers["Content-Security-Policy"]
    assert search["digest"] == json.loads(pages.data_of(page))["room"]["digest"] and search["own"]
    assert len(demos) == len(DEMOS)


@pytest.mark.parametrize("name", ["rastrigin", *map(rarely, sorted({*DEMOS} - {"rastrigin"}))])
def test_a_demo_is_the_export_and_has_the_digest_that_leads_to_it(client, tmp_path, name):
    digests = {search["path"]: search["digest"] for search in data_at(client, "/room")["searches"]}
    demo = data_at(client, f"/demos/{name}")
    assert demo["room"]["digest"] == digests[f"demos/{name}"]
    json_of("export", name, "--out", path := tmp_path / "a.html", device=False)
    assert demo == json.loads(pages.data_of(path.read_text("utf-8")))


def test_an_export_from_before_rooms_is_still_served(database, tmp_path, page):
    data = json.loads(pages.data_of(page))
    del data["room"]
    older = page.replace(pages.data_of(page), json.dumps(data).replace("<", "\\u003c"))
    (path := tmp_path / "old.html").write_text(older, "utf-8")
    with pytest.warns(wgfuse.WgfuseWarning, match="had no rooms"):
        app = create_app(database, exports=exports([path]))
    with TestClient(app) as client:
        assert data_at(client, "/pages/old") == data
        assert len(data_at(client, "/room")["searches"]) == len(DEMOS)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda page: "", "is not the page of a search"),
        (lambda page: "<h1>Hello</h1>", "is not the page of a search"),
        (lambda page: pages.page("chat", {"title": "A chat"}), "is not the page of a search"),
        (lambda page: page[:-2000], "has been changed"),
        (lambda page: re.sub("\nconst ", "\n  const ", page), "has been changed"),
    ],
)
def test_another_file_is_refused(tmp_path, page, spoil, message):
    (path := tmp_path / "a.html").write_text(spoil(page), "utf-8")
    with pytest.raises(ValueError, match=message):
        exports([path])


def test_two_pages_need_two_names(tmp_path, page):
    (path := tmp_path / "a.html").write_text(page, "utf-8")
    with pytest.raises(ValueError, match="Two pages would be served as /pages/a"):
        exports([path, path])
