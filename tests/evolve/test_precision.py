"""A search is in float64 unless it, or its objective, asks for float32."""

import math

import numpy as np
import pytest
from support.searches import each_method, each_method_and_runner, each_runner

import wgfuse

SMALL = {"population": 48, "seed": 0}
CENTRE = np.array([math.pi, -math.e, 0.1])
REFINING = "de", "snes", "cma"  # The mutations of "ga" have a smallest size.


def distance(x, centre, scale, lift):
    return lift + np.sum(((x - centre) / scale) ** 2)


def rooted(p):
    return max(0.0, math.sqrt(p[0] - 1)) + p[0]


@each_runner
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_an_objective_raises_where_python_does(device, dtype):
    options = {**SMALL, "device": device, "dtype": dtype}
    with pytest.raises(ValueError, match="math domain error") as caught:
        wgfuse.minimize(rooted, [(-5, 5)], **options)
    x = caught.value.candidate
    assert f"The candidate was [{x.astype(dtype)[0]!s}]." in str(caught.value)
    assert 'pass on_fault="infeasible"' in caught.value.__notes__[0]
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        rooted(x)

    result = wgfuse.minimize(rooted, [(-5, 5)], on_fault="infeasible", **options)
    assert result.nonfinite > 0 and result.x[0] >= 1
    assert result.fun == pytest.approx(1, abs=1e-3 if dtype else 1e-7)


@each_runner
def test_a_decay_is_fitted_on_timestamps(device):
    def misfit(p, times, levels):
        return np.sum((np.exp(-(times - times[0]) / p[0]) - levels) ** 2)

    times = 1.7e9 + np.arange(0.0, 200, 5)
    args = times, np.exp(-(times - times[0]) / 50)
    result = wgfuse.minimize(misfit, [(1, 200)], args=args, device=device, **SMALL)
    assert result.success and result.x[0] == pytest.approx(50, rel=1e-12)


@each_method_and_runner(quick=["de", "snes"], methods=REFINING)
def test_it_converges_to_the_last_digits(method, device):
    options = {**SMALL, "generations": 300, "method": method, "device": device}
    exact = wgfuse.minimize(distance, [(-5, 5)] * 3, args=(CENTRE, 1.0, 0.0), **options)
    np.testing.assert_allclose(exact.x, CENTRE, rtol=0, atol=1e-14)
    # Beside a constant, a score shows only half of the digits of a point.
    lifted = wgfuse.minimize(distance, [(-5, 5)] * 3, args=(CENTRE, 1.0, 1.0), **options)
    assert lifted.fun == 1
    np.testing.assert_allclose(lifted.x, CENTRE, rtol=0, atol=2e-8)


@each_method_and_runner(quick=["de", "ga"])
def test_bounds_may_be_tiny_huge_or_far_from_zero(method, device):
    bounds = np.array([(1e-50, 1e-40), (1.7e9, 1.7e9 + 100), (-1e300, 1e300)])
    centre, scale = np.array([3e-41, 1.7e9 + 12.345678, 2e299]), np.ptp(bounds, axis=1)
    options = {**SMALL, "generations": 200, "method": method, "device": device}
    result = wgfuse.minimize(distance, bounds, args=(centre, scale, 0.0), **options)
    assert np.all(abs(result.x - centre) <= (1e-7 if method in REFINING else 1e-4) * scale)


@each_runner
def test_integers_and_log_scales_reach_beyond_float32(device):
    def miss(p):
        return abs(p["n"] - 10**14 - 7) / 10**14 + abs(math.log(p["rate"] / 3e-200))

    bounds = {"n": (0, 2**51, "int"), "rate": (1e-300, 1e300, "log")}
    result = wgfuse.minimize(miss, bounds, generations=400, device=device, **SMALL)
    assert result.x["n"] == 10**14 + 7
    assert result.x["rate"] == pytest.approx(3e-200, rel=1e-12, abs=0)


@each_runner
def test_a_target_and_a_history_keep_their_digits(device):
    options = {**SMALL, "args": (CENTRE, 1.0, 1e9), "device": device}
    result = wgfuse.minimize(distance, [(-5, 5)] * 3, target=1e9 + 1e-3, **options)
    assert result.success and 1e9 < result.history[-1] <= 1e9 + 1e-3 < result.history[-2]


def tenth(x):
    return 0.1 + 0 * x[0]


@pytest.mark.parametrize(
    ("own", "asked", "expected"),
    [
        ({}, None, "float64"),
        ({}, np.float32, "float32"),
        ({"dtype": "float32"}, None, "float32"),
        ({"dtype": "float32"}, "float64", "float64"),
        ({"fast_math": True}, None, "float32"),
    ],
)
def test_the_call_overrules_the_function(own, asked, expected):
    options = {**SMALL, "generations": 1, "device": "gpu", "dtype": asked}
    result = wgfuse.minimize(wgfuse.fuse(tenth, **own), [(0, 1)], **options)
    assert (result.dtype, result.fun) == (expected, float(np.array(0.1, expected)))


@each_method(quick=["de"])
def test_a_seed_starts_the_same_run_in_both_precisions(method):
    options = {**SMALL, "generations": 3, "method": method, "device": "gpu"}
    narrow, wide = (
        wgfuse.minimize(distance, [(-5, 5)] * 3, args=(CENTRE, 1.0, 0.0), dtype=dtype, **options)
        for dtype in ("float32", None)
    )
    np.testing.assert_allclose(narrow.history, wide.history, rtol=1e-3)
