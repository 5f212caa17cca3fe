import json
import math

import matplotlib.figure
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import wgfuse
from wgfuse import Result

# As the first release wrote it.
FIRST = {
    "format": "wgfuse-result",
    "version": 1,
    "x": [1.5, -2.0],
    "fun": 0.25,
    "nit": 2,
    "nfev": 8,
    "success": True,
    "message": "Ran the number of generations asked for.",
    "history": [None, 0.25],
    "nonfinite": 4,
    "seed": 2**64 - 1,
    "device": "CPU",
}


@pytest.mark.parametrize("bounds", [[(1, 5), (0, 1)], {"n": (1, 5, "int"), "θ": (0, 1)}])
@pytest.mark.parametrize(
    ("search", "worst"), [(wgfuse.minimize, math.inf), (wgfuse.maximize, -math.inf)]
)
def test_a_result_comes_back_whole(tmp_path, bounds, search, worst):
    for score in 0.1, math.nan:
        result = search(lambda x, s: s, bounds, args=score, generations=3, device="gpu")
        result.save(tmp_path / "result.json")
        loaded = Result.load(tmp_path / "result.json")
        np.testing.assert_equal(vars(loaded), vars(result))
        assert repr(loaded) == repr(result)
    assert loaded.fun == worst


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_result_of_the_first_release_loads(tmp_path, encoding):
    (tmp_path / "old.json").write_text(json.dumps(FIRST), encoding=encoding)
    result = Result.load(tmp_path / "old.json")
    later = {"method": "ga", "maximized": None, "migrants_received": 0, "dtype": "float32"}
    assert result.to_json() == FIRST | later
    assert math.isnan(result.history[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a wgfuse result, as it is not JSON"),
        ("[" * 100_000, "is not a wgfuse result, as it is not JSON"),
        ("[1]", "This is not a wgfuse result"),
        (json.dumps({**FIRST, "version": 2}), "format version 2.*Upgrade wgfuse"),
        (json.dumps({**FIRST, "x": ["1"]}), "its `x` is missing or wrong"),
        (json.dumps({key: FIRST[key] for key in FIRST if key != "fun"}), "its `fun` is missing"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(ValueError, match=rf"bad\.json.*{message}"):
        Result.load(tmp_path / "bad.json")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


@given(st.sampled_from([*FIRST, "method", "maximized", "dtype"]), JSON)
@example("x", [np.inf])
def test_any_field_is_taken_or_refused(key, value):
    try:
        result = Result.from_json({**FIRST, key: value})
    except ValueError as error:
        assert "result" in str(error)
    else:
        assert Result.from_json(result.to_json()).nit == result.nit


def test_plots(tmp_path):
    result = Result.from_json({**FIRST, "history": [None, 900.0, 3.0, 0.0]})
    axes = result.plot(tmp_path / "plot.PNG")
    assert (tmp_path / "plot.PNG").read_bytes().startswith(b"\x89PNG")
    np.testing.assert_equal(axes.lines[0].get_xydata(), [[1, np.nan], [2, 900], [3, 3], [4, 0]])
    assert axes.get_yscale() == "symlog"
    mine = matplotlib.figure.Figure().add_subplot()
    assert result.plot(ax=mine) is mine and len(mine.lines) == 1
    with pytest.raises(ValueError, match=r"must end in one of \.png"):
        result.plot(tmp_path / "plot.txt")
    assert [path.name for path in tmp_path.iterdir()] == ["plot.PNG"]


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Result.from_json(FIRST).save("~/result.json")
    assert (tmp_path / "result.json").exists() and Result.load("~/result.json").fun == 0.25
