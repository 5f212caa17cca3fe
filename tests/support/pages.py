"""Serves folders to a browser, and works the exported pages as a user would."""

import base64
import gzip
import json
import re
import tempfile
from contextlib import contextmanager
from functools import partial
from importlib import resources
from pathlib import Path

from hypothesis import given

import wgfuse
from support.effort import examples
from wgfuse.web.pages import static
from wgfuse.web.serving import FolderHandler, in_background


def data_in(path):
    """What the page of a search is told."""
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', path.read_text("utf-8"), re.S)[1])
    return data | json.loads(gzip.decompress(base64.b64decode(data["packed"])))


@contextmanager
def hosting(folder, meddle=None):
    """Gives its URL, and the paths asked for. `meddle(handler)` may answer, and then gives True."""
    asked = []

    class Handler(FolderHandler):
        def do_GET(self):
            asked.append(self.path)
            return (meddle and meddle(self)) or super().do_GET()

    with in_background(partial(Handler, directory=folder)) as url:
        yield url + "/", asked


def module_names():
    """The path of each JavaScript module, from static/."""
    root = resources.files("wgfuse.web") / "static"
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*.js"))


@contextmanager
def with_modules(browser):
    """A page that can import any module, as in `await import("./chat/tokenizer.js")`.

    Its "./runner.js" is the single module that `export_runner` writes for users.
    """
    with tempfile.TemporaryDirectory() as folder:
        wgfuse.export_runner(Path(folder, "runner.js"))
        for name in module_names():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(static(name), "utf-8")
        with hosting(Path(folder)) as (url, _), browser.new_page() as page:
            page.goto(url)
            yield page


def drawn(strategy, quick, thorough):
    """Hypothesis's examples as a list, so that a page can take them all in one round trip."""
    found = []

    @examples(quick, thorough)
    @given(strategy)
    def keep(example):
        found.append(example)

    keep()
    return found


def reach(page, phase):
    """Waits for that phase or for a failure, and gives the problem that the page shows."""
    page.wait_for_selector(f"body[data-phase={phase}], body[data-phase=failed]")
    return page.inner_text("#problem")


def press(page, button, until):
    page.get_by_role("button", name=button, exact=True).click()
    return reach(page, until)


def fill(page, **fields):
    for label, value in fields.items():
        page.get_by_label(label, exact=True).fill(str(value))


def downloaded(page):
    with page.expect_download() as event:
        page.get_by_role("button", name="Download result").click()
    return wgfuse.Result.load(event.value.path())


def finish(page, **fields):
    """Runs a search with those settings to its end, and gives its result."""
    fill(page, **fields)
    assert press(page, "Run", "finished") == ""
    return downloaded(page)


def say(page, text):
    """The reply's text, and the note under it."""
    fill(page, Message=text)
    assert press(page, "Send", "ready") == ""
    turn = page.locator(".assistant").last
    return turn.locator("p").text_content(), turn.locator("small").text_content()


# An init script. It keeps the page's GPU, so that a test can take it away.
KEEP_DEVICE = """{
    const request = GPUAdapter.prototype.requestDevice;
    GPUAdapter.prototype.requestDevice = async function (...args) {
        return (window.device = await request.apply(this, args));
    };
}"""
