import pytest
from support.pages import with_modules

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
    with with_modules(browser) as page:
        yield page
