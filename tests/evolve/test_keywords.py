"""Keywords are listed once, and each function that takes them still has a whole signature."""

import inspect
import pydoc

import pytest

import wgfuse
from wgfuse.cli.options import RunFlags, SearchFlags
from wgfuse.evolve.options import MinimizeOptions, SearchOptions

SEARCH = (
    "x0 args integrality on_fault dtype seed method population generations time_limit target "
    "patience tol islands topology migration_interval"
)
MINIMIZE = f"f bounds {SEARCH} room cluster callback checkpoint device progress"


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (wgfuse.minimize, MINIMIZE),
        (wgfuse.maximize, MINIMIZE),
        (wgfuse.export, f"path f bounds maximize trace title hub {SEARCH}"),
    ],
    ids=["minimize", "maximize", "export"],
)
def test_help_shows_and_describes_every_parameter(function, names):
    assert list(inspect.signature(function).parameters) == names.split()
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert "population: 'int | None' = None" in shown
    described = inspect.getdoc(function).partition("Args:")[2].partition("\n\n")[0]
    assert [name for name in names.split() if f"\n    {name}: " not in described] == []


def test_the_defaults_in_the_signature_are_the_real_ones():
    given = (lambda x: x[0] ** 2, [(-1, 1)]), {"generations": 2, "seed": 0, "device": "gpu"}
    call = inspect.signature(wgfuse.minimize).bind(*given[0], **given[1])
    call.apply_defaults()
    spelt = wgfuse.minimize(*call.args, **call.kwargs)
    assert spelt.to_json() == wgfuse.minimize(*given[0], **given[1]).to_json()


def test_export_suggests_its_own_keywords_too(tmp_path):
    with pytest.raises(TypeError, match=r"no keyword `maximise`\. Did you mean `maximize`\?"):
        wgfuse.export(tmp_path / "page.html", sum, [(0, 1)], maximise=True)


def test_each_flag_of_a_search_is_a_keyword():
    assert SearchFlags.__annotations__.keys() <= SearchOptions.__annotations__.keys()
    assert RunFlags.__annotations__.keys() <= MinimizeOptions.__annotations__.keys()
