"""Every public name is documented, and the built site works without any other host."""

import re
import subprocess
import sys
import zlib

import griffe
import pytest
from support.manual import PAGES, ROOT, read
from support.pages import hosting

MODULES = "", ".api", ".cluster", ".llm", ".torch", ".workloads"


@pytest.fixture(scope="module")
def package():
    """Read from the source, as mkdocstrings reads it, so that a field can have a docstring."""
    return griffe.load("wgfuse", search_paths=[ROOT / "src"], docstring_parser="google")


def public_members(parent):
    """Without `__all__`, a module exports what it defines, except constants with no docstring."""
    members = [member for name, member in parent.all_members.items() if not name.startswith("_")]
    if parent.is_class:
        return members
    if parent.exports is not None:
        return [member for member in members if member.name in parent.exports]
    own = [member for member in members if not member.is_imported]
    return [member for member in own if member.docstring or not member.is_attribute]


def described_attributes(parent):
    """The names that a docstring lists under `Attributes:`, or those of its base classes do."""
    return {
        item.name
        for each in [parent, *(parent.mro() if parent.is_class else ())]
        for section in (each.docstring.parsed if each.docstring else ())
        if section.kind is griffe.DocstringSectionKind.attributes
        for item in section.value
    }


def walk(parent, path):
    """Each public name below `parent`, with its object and whether the parent describes it."""
    described = described_attributes(parent)
    for member in public_members(parent):
        yield f"{path}.{member.name}", member, member.name in described
        if member.is_class or member.is_module:
            yield from walk(member, f"{path}.{member.name}")


def public_names(package, suffix):
    return list(walk(package[suffix[1:]] if suffix else package, f"wgfuse{suffix}"))


@pytest.mark.parametrize("suffix", MODULES)
def test_every_public_name_has_a_docstring(package, suffix):
    names = public_names(package, suffix)
    assert names
    assert [path for path, member, described in names if not (member.docstring or described)] == []


def test_the_reference_asks_for_every_export(package):
    asked = [name for page in PAGES for name in re.findall(r"^::: (\S+)", read(page), re.MULTILINE)]
    exported = [
        f"wgfuse{suffix}.{name}"
        for suffix in MODULES
        for name in (package[suffix[1:]] if suffix else package).exports
    ]
    assert sorted(asked) == sorted(exported)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.thorough
def test_every_public_name_is_in_the_site(package, site):
    compressed = (site / "objects.inv").read_bytes().split(b"\n", 4)[4]  # Sphinx's format.
    shown = {line.split()[0] for line in zlib.decompress(compressed).decode().splitlines()}
    names = [name for suffix in MODULES for name in public_names(package, suffix)]
    assert [path for path, _, described in names if not described and path not in shown] == []


@pytest.mark.thorough
def test_no_page_loads_anything_from_another_host(site):
    remote = r"""(?:<link[^>]*href=|\ssrc=|url\(|@import )["']?(?:https?:)?//"""
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert len(files) > len(PAGES) / 2
    assert [path for path in files if re.search(remote, path.read_text(encoding="utf-8"))] == []


@pytest.mark.thorough
def test_search_finds_guides_and_the_reference(site, tab):
    """The fixture `tab` also fails if the page asks another host for anything."""
    with hosting(site) as (url, _):
        tab.goto(url)
        box = tab.get_by_role("textbox", name="Search")
        for query, link in ("histogram", "guides/monte-carlo/"), ("maximize", "#wgfuse.maximize"):
            box.clear()
            box.press_sequentially(query)
            tab.wait_for_selector(f".md-search-result a[href*='{link}']", state="attached")
