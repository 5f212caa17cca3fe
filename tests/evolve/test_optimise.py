import json
import math

import numpy as np
import pytest
from scipy import optimize

import wgfuse
from wgfuse.runtime import pace

BOX = [(-5, 5)] * 6
CENTRE = np.array([1.0, -2.0, 3.0, 0.5, -4.0, 2.5])


def sphere(x):
    return np.sum((x - CENTRE) ** 2)


def rastrigin(x):
    return np.sum((x - CENTRE) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - CENTRE)))


def test_it_converges(device):
    result = wgfuse.minimize(sphere, BOX, seed=0, device=device)
    np.testing.assert_allclose(result.x, CENTRE, atol=1e-3)
    assert (result.success, result.nit, result.nfev) == (True, 200, 512 * 200)
    assert result.fun == wgfuse.fuse(sphere).map([result.x], device=device)[0]
    assert result.fun == result.history[-1]
    assert np.all(np.diff(result.history) <= 0), "the elite is never lost"


def test_it_escapes_local_minima():
    assert wgfuse.minimize(rastrigin, BOX, seed=0, device="gpu").fun < 1e-3


def test_it_finds_what_scipy_finds():
    def misfit(x, t, y):
        return np.mean((x[0] * np.exp(-x[1] * t) - y) ** 2)

    t = np.linspace(0, 4, 30)
    args, bounds = (t, 2 * np.exp(-0.7 * t) + 0.05 * np.sin(9 * t)), [(0, 10), (0, 5)]
    ours = wgfuse.minimize(misfit, bounds, args=args, seed=0, device="gpu")
    theirs = optimize.differential_evolution(misfit, bounds, args=args, seed=0, tol=1e-9)
    np.testing.assert_allclose(ours.x, theirs.x, atol=2e-3)


def test_maximize_reports_scores_as_the_function_gives_them():
    result = wgfuse.maximize(lambda x: 7 - sphere(x), BOX, seed=0, device="gpu")
    assert result.fun == pytest.approx(7, abs=1e-4)
    assert result.history[0] < result.history[-1] == result.fun


def test_a_seed_fixes_the_run_however_it_is_submitted(monkeypatch):
    def run(seed, **options):
        return wgfuse.minimize(sphere, BOX, generations=40, seed=seed, device="gpu", **options)

    first, reports = run(None), []
    monkeypatch.setattr(pace, "SUBMIT_SECONDS", 0)
    again = run(first.seed, progress=lambda *report: reports.append(report))
    assert again.to_json() == first.to_json()
    assert reports == list(enumerate(first.history, 1))
    assert run(1).history.tolist() != run(2).history.tolist()


def test_many_generations_go_out_in_one_submit(monkeypatch, device):
    monkeypatch.setattr(pace, "SUBMIT_SECONDS", 1e6)
    done = []
    wgfuse.minimize(sphere, BOX, population=8, device=device, progress=lambda n, _: done.append(n))
    assert done == [1, 9, 73, 200]


def test_no_point_outside_the_box_is_evaluated():
    def edge(x):
        if not (0.1 < x[0] * 1.0 < 0.7 or x[0] == np.float32(0.1) or x[0] == np.float32(0.7)):
            raise ValueError("outside")
        if not -0.3 <= x[1] <= 0.3 or x[2] != 2:
            raise ValueError("outside")
        return x[1] - x[0]

    bounds = np.array([(0.1, 0.7), (-0.3, 0.3), (2, 2)])
    result = wgfuse.minimize(edge, bounds, seed=0, device="gpu")
    np.testing.assert_allclose(result.x, [0.7, -0.3, 2], atol=1e-6)
    assert np.all((bounds[:, 0] <= result.x) & (result.x <= bounds[:, 1]))


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_scores_that_are_not_finite_rank_last(bad):
    def half(x, bad, limit):
        return bad if x[0] < limit else x[0]

    options = {"generations": 30, "seed": 0, "device": "gpu"}
    result = wgfuse.minimize(half, [(-1, 1)], args=(bad, 0.0), **options)
    assert result.success
    assert 0 <= result.fun < 0.01
    assert 200 < result.nonfinite < result.nfev
    result = wgfuse.minimize(half, [(-1, 1)], args=(bad, 2.0), **options)
    assert (result.success, result.nonfinite) == (False, result.nfev)
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["fun"] is None


def test_with_noise_the_score_comes_from_fresh_streams(device):
    def noisy(x, rng):
        return x[0] ** 2 + rng.normal() * (1 + x[1])

    result = wgfuse.minimize(
        noisy, [(-3, 3), (0, 1)], args=(wgfuse.Random(0),), seed=0, device=device
    )
    assert abs(result.x[0]) < 0.05, "common streams keep the noise out of the ranking"
    assert abs(result.fun) < 4 * 2 / 8  # Four standard errors of a mean of 64.
    assert result.history.std() > 0.5, "each generation has its own stream"


def test_an_objective_may_write_to_its_argument():
    def shifted(x):
        x -= 2
        return x[0] ** 2

    assert wgfuse.minimize(shifted, [(-5, 5)], seed=0, device="gpu").x == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("population", [2, 3, 17, 5000])
def test_any_size_of_population(population):
    result = wgfuse.minimize(
        sphere, BOX, population=population, generations=20, seed=0, device="gpu"
    )
    assert result.fun == pytest.approx(sphere(result.x), rel=1e-4)
    assert result.fun <= result.history[0]


def test_a_fault_names_the_generation_and_the_candidate(device):
    def fragile(x):
        return (1, 0)[int(x[0] < 1e-4) * 2] + x[0]

    with pytest.raises(IndexError, match=r"\(generation [1-9]\d*, candidate \d+\)\n.*in fragile"):
        wgfuse.minimize(fragile, [(0, 100)], seed=0, device=device)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bounds": None}, ValueError, "a .low, high. pair for each parameter"),
        ({"bounds": (0, 1)}, ValueError, "a .low, high. pair for each parameter"),
        ({"bounds": [(0, 1), (2, 1)]}, ValueError, "parameter 1 have low above high"),
        ({"bounds": [(0, None)]}, ValueError, "parameter 0 must be finite"),
        ({"bounds": [(0, math.inf)]}, ValueError, "parameter 0 must be finite"),
        ({"method": "bfgs"}, ValueError, "There is no method 'bfgs'"),
        ({"population": 1}, ValueError, "`population` must be from 2"),
        ({"generations": 2.5}, TypeError, "`generations` must be an integer"),
        ({"f": 3}, TypeError, "must be a function"),
        ({"f": lambda x: x * 2}, wgfuse.CompileError, "must return one number.*\n  File"),
        ({"args": (1,)}, wgfuse.CompileError, "got 2 positional arguments, and takes 1.*\n  File"),
    ],
)
def test_bad_requests(options, error, message):
    with pytest.raises(error, match=message):
        wgfuse.minimize(**{"f": sphere, "bounds": BOX, "device": "gpu", **options})
