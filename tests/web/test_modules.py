"""The folders of static/ are layers, as import-linter has Python's be."""

import posixpath
import re

import pytest
from support.pages import module_names

from wgfuse.web import pages

MAY_IMPORT = {
    "runner": set(),
    "shared": {"runner"},
    "room": {"runner"},
    "search": {"runner", "shared", "room"},
    "chat": {"runner", "shared"},
    "bench": {"runner", "shared"},
    "hub": {"shared", "room", "bench"},
}


def imported_by(name):
    """Imports of types count too."""
    specifiers = re.findall(r'"(\.\.?/[\w/]+\.js)"', pages.static(name))
    return {posixpath.normpath(posixpath.join(name, "..", each)) for each in specifiers}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    names = [name for name in module_names() if name.startswith(f"{folder}/")]
    used = {each.partition("/")[0] for name in names for each in imported_by(name)}
    assert used - {folder} == MAY_IMPORT[folder]


def test_every_module_belongs_to_a_page():
    reached, waiting = set(), [f"{path}.js" for path in pages.PAGES.values()]
    while waiting:
        reached.add(name := waiting.pop())
        waiting += imported_by(name) - reached
    assert reached == set(module_names())
    assert {name.partition("/")[0] for name in reached} == set(MAY_IMPORT)
