from importlib import resources

import pytest
from support.pages import hosting

import wgfuse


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
