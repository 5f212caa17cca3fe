"""What must hold for every method, on every runner."""

import json
import math

import numpy as np
import pytest
from scipy import stats
from support.effort import rarely
from support.searches import each_method, each_method_and_runner

import wgfuse

# Kernels depend on the number of parameters, so most tests share one.
BOX = [(-5, 5)] * 3
SMALL = {"population": 48, "generations": 60, "seed": 0}


def quadratic(x, centre, shape):
    return np.sum(((x - centre) @ shape) ** 2)


def slanted(dimensions, seed):
    """A centre, and the square root of a rotated matrix of condition 100."""
    rotation = stats.ortho_group.rvs(dimensions, random_state=seed)
    centre = np.random.default_rng(seed).uniform(-4, 4, dimensions)
    return centre, rotation * np.geomspace(1, 10, dimensions)


@pytest.mark.thorough
@each_method_and_runner()
def test_it_converges_on_shifted_rotated_quadratics(method, device):
    tolerance = 0.1 if method == "ga" else 1e-3
    for seed in range(3):
        args = slanted(10, seed)
        options = {"population": 256, "generations": 600, "seed": seed, "device": device}
        result = wgfuse.minimize(quadratic, [(-5, 5)] * 10, args=args, method=method, **options)
        assert result.nfev == 256 * 600
        assert quadratic(result.x, *args) < tolerance
        assert np.linalg.norm(result.x - args[0]) < tolerance


@each_method_and_runner()
def test_the_result_is_a_point_that_was_scored(method, device):
    args = slanted(3, 0)
    for generations in 1, 2, 15:
        options = {**SMALL, "generations": generations, "method": method, "device": device}
        result = wgfuse.minimize(quadratic, BOX, args=args, **options)
        assert result.fun == wgfuse.fuse(quadratic).map([result.x], *args, device=device)[0]
        assert result.fun == result.history[-1] == result.history.min()


@each_method()
def test_a_seed_fixes_the_run_and_leaves_numpys_alone(method):
    def run(seed):
        options = {**SMALL, "generations": 10, "seed": seed, "method": method, "device": "gpu"}
        return wgfuse.minimize(quadratic, BOX, args=slanted(3, 0), **options).to_json()

    np.random.seed(1)
    assert run(1) == run(1) != run(2)
    assert np.random.random() == np.random.RandomState(1).random_sample()


def edge(x, widest):
    if not (0.1 <= x[0] <= 0.7 and abs(x[1]) <= widest):
        raise ValueError("outside")
    assert x[2] == 2
    return x[1] - x[0]


@each_method_and_runner()
# The float32 nearest to 0.3 lies above it, so there the box must end at the one before.
@pytest.mark.parametrize(("dtype", "widest"), [(None, 0.3), rarely("float32", 0.29999998)])
def test_no_point_outside_the_box_is_evaluated(method, device, dtype, widest):
    bounds = np.array([(0.1, 0.7), (-0.3, 0.3), (2, 2)])
    options = {**SMALL, "args": widest, "method": method, "device": device, "dtype": dtype}
    result = wgfuse.minimize(edge, bounds, **options)
    np.testing.assert_allclose(result.x, [0.7, -0.3, 2], atol=1e-4)
    assert np.all((bounds[:, 0] <= result.x) & (result.x <= bounds[:, 1]))


@each_method()
@pytest.mark.parametrize("free", [0, 1])
def test_hardly_anything_to_vary(method, free):
    bounds = [(-5, 5)] * free + [(0.1, 0.1)] * (3 - free)
    args = np.ones(3), np.eye(3)
    result = wgfuse.minimize(quadratic, bounds, args=args, method=method, device="gpu", **SMALL)
    assert result.x[:free] == pytest.approx([1] * free, abs=1e-2)
    assert result.x[free:].tolist() == [0.1] * (3 - free)


def half(x, bad, limit):
    return bad if x[0] < limit else x[0]


@each_method_and_runner(quick=["de", "ga"])
def test_scores_that_are_not_finite_rank_last(method, device):
    options = {**SMALL, "method": method, "device": device}
    for bad in math.nan, math.inf, -math.inf:
        result = wgfuse.minimize(half, BOX, args=(bad, 0.0), **options)
        assert result.success
        assert 0 <= result.fun < 0.01
        assert 0 < result.nonfinite < result.nfev
        result = wgfuse.minimize(half, BOX, args=(bad, 6.0), **options)
        assert (result.success, result.nonfinite) == (False, result.nfev)
        assert "Every score was NaN or infinite" in result.message
        assert np.all(abs(result.x) <= 5)
        assert json.loads(json.dumps(result.to_json(), allow_nan=False))["fun"] is None


@each_method(quick=["de"])
def test_a_constraint_by_infinity(method):
    def on_a_ball(x):
        return np.sum(x) if np.sum(x**2) <= 9 else math.inf

    result = wgfuse.minimize(on_a_ball, BOX, method=method, population=128, seed=0, device="gpu")
    assert result.fun == pytest.approx(-3 * math.sqrt(3), abs=0.02)


def noisy(x, rng):
    return np.sum((x - 1) ** 2) + 5 * rng.normal()


@each_method_and_runner(quick=["de", "snes"])
def test_with_noise_the_score_comes_from_fresh_streams(method, device):
    options = {**SMALL, "method": method, "device": device}
    result = wgfuse.minimize(noisy, BOX, args=wgfuse.Random(0), **options)
    assert result.x == pytest.approx([1] * 3, abs=0.05), "common streams keep noise out of ranks"
    assert abs(result.fun) < 4 * 5 / 8  # Four standard errors of a mean of 64.
    assert result.history[30:].std() > 2, "each generation has its own stream"
    survivors = 48 * (method == "de")
    assert result.nfev == (48 + survivors) * 60 + 17 * 64


def mixed(p):
    assert 1 <= p["depth"] <= 9 and 1e-6 <= p["rate"] <= 10
    layers = sum(1 for _ in range(p["depth"]))
    return (layers - 7) ** 2 + math.log(p["rate"] / 3e-5) ** 2 + (p["bias"] + 0.25) ** 2


@each_method_and_runner()
def test_named_integer_and_log_parameters(method, device):
    bounds = {"depth": (1, 9, "int"), "rate": (1e-6, 10, "log"), "bias": (-1, 1)}
    result = wgfuse.minimize(mixed, bounds, method=method, device=device, **SMALL)
    assert result.x == pytest.approx({"depth": 7, "rate": 3e-5, "bias": -0.25}, rel=0.02)
    assert type(result.x["depth"]) is int
    assert result.fun == pytest.approx(mixed(result.x), abs=1e-14)


@each_method()
def test_x0_is_tried(method):
    def needle(x):
        return 0.0 if np.all(x == np.array([0.1, -4.9, 5.0])) else 1.0

    options = {**SMALL, "generations": 1, "method": method, "device": "gpu"}
    assert wgfuse.minimize(needle, BOX, x0=[0.1, -4.9, 5], **options).fun == 0


@each_method(quick=["de"])
def test_with_x0_the_bounds_may_be_open(method):
    options = {"args": (np.array([9.0, -7, -3]), np.eye(3)), "method": method, "device": "gpu"}
    options |= {"x0": [1, 0, 1], "population": 48, "generations": 300, "seed": 0}
    assert wgfuse.minimize(quadratic, **options).x == pytest.approx([9, -7, -3], abs=0.01)
    sides = [(0, None), (None, math.inf), (0, None)]
    assert wgfuse.minimize(quadratic, sides, **options).x == pytest.approx([9, -7, 0], abs=0.01)


@each_method(quick=["de", "ga"])
def test_with_open_bounds_it_goes_far_from_x0(method):
    options = {"args": (np.array([3000.0, -7, -3]), np.eye(3)), "method": method, "device": "gpu"}
    options |= {"x0": [1, 0, 1], "population": 48, "generations": 600, "seed": 0}
    assert wgfuse.minimize(quadratic, **options).x[0] == pytest.approx(3000, abs=1)


@each_method(quick=["de", "snes", "ga"])
@pytest.mark.parametrize("population", [4, 17, 3000])
def test_any_size_of_population(method, population):
    args = slanted(3, 0)
    options = {"generations": 12, "seed": 0, "method": method, "device": "gpu"}
    result = wgfuse.minimize(quadratic, BOX, args=args, population=population, **options)
    assert result.fun == pytest.approx(quadratic(result.x, *args), rel=1e-10, abs=1e-18)
    assert result.fun < result.history[0]


@pytest.mark.thorough
@each_method()
@pytest.mark.parametrize("slope", [0.0, 1.0])
@pytest.mark.filterwarnings("ignore:Most candidates had the very same score")
def test_a_long_run_with_nothing_left_to_find_stays_sound(method, slope):
    def tilted(x, slope):
        assert not np.any(np.isnan(x))
        return slope * x[0]

    bounds = [(None, 0), (-5, 5), (None, None)]
    options = {"population": 16, "generations": 1500, "seed": 0, "method": method, "device": "gpu"}
    assert wgfuse.minimize(tilted, bounds, x0=[0, 0, 0], args=slope, **options).success


@each_method_and_runner(quick=["de", "snes", "ga"])
def test_how_many_rows_a_thread_breeds_changes_no_result(method, device, monkeypatch):
    def search():
        settings = {"method": method, "population": 50, "generations": 8, "seed": 0}
        return wgfuse.minimize(quadratic, BOX, args=slanted(3, 0), device=device, **settings)

    expected = search()
    monkeypatch.setattr("wgfuse.evolve.kernels.threads.ENOUGH_THREADS", 20)
    assert np.array_equal(search().history, expected.history)
