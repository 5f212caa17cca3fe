import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import wgfuse
from wgfuse.evolve.space import space_of

QUICK = {"population": 32, "generations": 40, "seed": 0, "device": "gpu"}


def bowl(x):
    return np.sum((x - np.array([1.4, -2.6])) ** 2)


@pytest.mark.parametrize(
    ("bounds", "x0"),
    [
        (np.array([[-5, 5], [-5, 5]]), None),
        (zip([-5, -5], [5, 5], strict=True), None),
        (optimize.Bounds([-5, -5], [5, 5]), None),
        (optimize.Bounds(-5, 5), [0, 0]),
        (pd.DataFrame({"low": [-5, -5], "high": [5, 5]}), None),
        ({"a": [-5, 5], "b": np.array([-5.0, 5.0])}, {"b": 0, "a": 0}),
    ],
)
def test_ways_to_give_a_box(bounds, x0):
    assert space_of(bounds, x0).bounds.tolist() == [[-5, 5], [-5, 5]]


def test_integrality_means_what_it_does_in_scipy():
    bounds, integrality = [(1.5, 4.5), (-5, 5)], [True, False]
    theirs = optimize.differential_evolution(bowl, bounds, integrality=integrality, rng=0)
    ours = wgfuse.minimize(bowl, bounds, integrality=integrality, **QUICK)
    assert ours.x[0] == theirs.x[0] == 2
    assert ours.x[1] == pytest.approx(theirs.x[1], abs=1e-3)


def test_x0_alone_can_name_the_parameters():
    result = wgfuse.minimize(
        lambda p: (p["k"] - 3) ** 2 + p["c"] ** 2, x0={"k": 1, "c": 1}, **QUICK
    )
    assert result.x == pytest.approx({"k": 3, "c": 0}, abs=1e-2)


def test_a_named_integer_can_size_an_array():
    def window(p):
        return abs(np.sum(np.ones(p["n"])) - 4321)

    assert wgfuse.minimize(window, {"n": (1, 5000, "int")}, **QUICK).x == {"n": 4321}


@pytest.mark.parametrize(
    ("bounds", "limit", "share"),
    [
        ((1, 4, "int"), 1.5, 1 / 4),
        ((1, 4, int), 3.5, 3 / 4),
        ((1e-8, 1, "log"), 1e-6, 1 / 4),
        ((1, 1000, "log", "int"), 9.5, math.log(9.5 / 0.5) / math.log(1000.5 / 0.5)),
    ],
)
def test_the_first_generation_is_even_on_each_scale(bounds, limit, share):
    def below(x, limit):
        return math.nan if x[0] < limit else 0.0

    options = {**QUICK, "population": 20_000, "generations": 1}
    result = wgfuse.minimize(below, [bounds], args=limit, **options)
    assert result.nonfinite / 20_000 == pytest.approx(share, abs=0.012)


def inside(x, low, high, whole, sign):
    assert np.all((low <= x) & (x <= high))
    assert not np.any(whole & (x != np.round(x)))
    return sign * np.sum(x)


def ranges(numbers, *kinds):
    return st.lists(numbers, min_size=2, max_size=2).map(lambda pair: (*sorted(pair), *kinds))


def boxes(width, largest, largest_integer):
    return st.tuples(
        ranges(st.floats(-largest, largest, width=width, allow_subnormal=False)),
        ranges(st.floats(1 / largest, largest, width=width), "log"),
        ranges(st.integers(-largest_integer, largest_integer), "int"),
        ranges(st.integers(1, largest_integer), "int", "log"),
    )


BOXES = {"float32": boxes(32, 2.0**100, 2**22), "float64": boxes(64, 2.0**1000, 2**51)}


@pytest.mark.thorough
@pytest.mark.parametrize(("dtype", "rounding"), [("float32", 1e-6), ("float64", 1e-15)])
@settings(max_examples=40)
@given(st.data(), st.sampled_from(["de", "snes", "cma", "ga"]), st.sampled_from([1.0, -1.0]))
def test_every_candidate_is_in_its_space(dtype, rounding, data, method, sign):
    bounds = data.draw(BOXES[dtype])
    low, high = np.array([pair[:2] for pair in bounds], float).T
    args = low, high, np.array([False, False, True, True]), sign
    result = wgfuse.minimize(
        inside, bounds, args=args, method=method, dtype=dtype, **{**QUICK, "generations": 8}
    )
    assert result.fun == pytest.approx(
        inside(result.x, *args), abs=rounding * np.abs(result.x).sum()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": None}, "a .low, high. pair for each parameter"),
        ({"bounds": []}, "a .low, high. pair for each parameter"),
        ({"bounds": "0:1"}, "a .low, high. pair for each parameter"),
        ({"bounds": (0, 1)}, "pair for each parameter.*pass it as `x0=`"),
        ({"bounds": [(0, 1), (2, 1)]}, "parameter 1 have low above high"),
        ({"bounds": {"kp": (2, 1)}}, "parameter 'kp' have low above high"),
        ({"bounds": {"kp": 2}}, "parameter 'kp' must be a .low, high. pair"),
        ({"bounds": [(0, 1, 2)]}, 'parameter 0 must be a .low, high. pair, with "int" or "log"'),
        ({"bounds": [(0, "a")]}, "parameter 0 must be a .low, high. pair"),
        ({"bounds": [(0, None)]}, "parameter 0 must be finite, unless `x0`"),
        ({"bounds": [(0, math.inf)]}, "parameter 0 must be finite"),
        ({"bounds": [(0, math.nan)], "x0": [0]}, "parameter 0 must be finite"),
        ({"bounds": [(0, 1e308)]}, "parameter 0 must be finite, and within"),
        ({"bounds": [(0, 1e39)], "dtype": "float32"}, "must be finite, and within .* in float32"),
        ({"bounds": [(0, 1, "log")]}, "must be positive, as it has a log scale"),
        ({"bounds": [(0.2, 0.8, "int")]}, "hold no integer"),
        ({"bounds": [(0, 1e16, "int")]}, "within ±2,251,799,813,685,248, as it is an integer"),
        ({"bounds": [(0, 1e7, "int")], "dtype": "float32"}, "within ±4,194,304, as it is an int"),
        ({"bounds": dict.fromkeys(map(str, range(300)), (0, 1))}, "Up to 256 parameters"),
        ({"x0": [0]}, "`x0` has 1 values, and `bounds` has 2"),
        ({"x0": [0, 2]}, "parameter 1 is outside its bounds"),
        ({"x0": [0, math.nan]}, "parameter 1 is outside its bounds"),
        ({"x0": [[0, 0]]}, "`x0` must be one number for each parameter"),
        ({"x0": {"a": 0, "b": 0}}, "`bounds` has no names"),
        ({"x0": [0.5, 0], "integrality": True}, "parameter 0 is not an integer"),
        ({"integrality": [True] * 3}, "True or False for each of the 2 parameters"),
    ],
)
def test_bad_spaces(options, message):
    with pytest.raises(ValueError, match=message):
        wgfuse.minimize(bowl, **{"bounds": [(0, 1)] * 2, **options})
