from importlib import resources

import pytest
from support.pages import hosting

import wgfuse


@pytest.fixture
def tab(browser):
    """Its console must stay clean, and it may ask only the origin of its page for anything.

    A test that expects some noise takes it out of `tab.noise`.
    """
    with browser.new_page() as page:
        page.noise, page.requests = [], []
        page.set_default_timeout(240_000)
        page.on("console", lambda message: page.noise.append(message.text))
        page.on("pageerror", lambda error: page.noise.append(error))
        page.on("request", lambda request: page.requests.append((request.method, request.url)))
        yield page
        home = page.url if page.url.startswith("file:") else page.url.rpartition("/")[0] + "/"
    assert page.noise == []
    assert [it for it in page.requests if it[0] != "GET" or not it[1].startswith(home)] == []


@pytest.fixture
def visit(tab, tmp_path):
    """Exports a search, and opens it from a file."""

    def visit(*args, **options):
        wgfuse.export(tmp_path / "page.html", *args, **options)
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    return visit


@pytest.fixture(scope="module")
def modules(browser):
    """A page in which `await import("./runner.js")` and the like work."""
    with hosting(resources.files("wgfuse.web") / "static") as (url, _), browser.new_page() as page:
        page.goto(url)
        yield page
