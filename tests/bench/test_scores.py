import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.runs import changed, made_up

from wgfuse.bench.protocol import MIN_ROUNDS
from wgfuse.bench.scores import estimate, over_native, scores_of


def medians(found):
    return {name: each and each["median"] for name, each in found.items()}


@given(st.lists(st.floats(1e-6, 1e6), min_size=6, max_size=64))
def test_an_interval_is_scipys(values):
    interval = stats.quantile_test(values, q=1.0, p=0.5).confidence_interval(0.95)
    expected = {"median": np.median(values), "low": interval.low, "high": interval.high}
    assert estimate(values) == pytest.approx(expected)


def test_a_stall_among_the_fewest_rounds_moves_nothing():
    assert estimate([*[1.0] * (MIN_ROUNDS - 1), 100.0]) == {"median": 1, "low": 1, "high": 1}


def test_intervals_hold_the_true_median_as_often_as_they_claim():
    samples = np.random.default_rng(0).lognormal(0, 1, (2000, 15))
    assert np.mean([it["low"] <= 1 <= it["high"] for it in map(estimate, samples)]) > 0.95


@pytest.mark.parametrize("size", ["full", "quick"])
def test_the_scores_of_known_times(size):
    found = scores_of(made_up(score=100, speedup=8, dispatch_us=30, size=size)["timings"], size)
    assert found["score"]["median"] == pytest.approx(100, rel=1e-3)
    assert found["speedup"]["median"] == pytest.approx(8, rel=1e-3)
    costs = {"single": 300, "submits": 30, "submits_host": 27, "one_pass": 3}
    costs |= {"one_pass_host": 2.4, "one_pass_gpu": 1.5}
    assert medians(found["overhead"]) == pytest.approx(
        {f"{name}_us": us for name, us in costs.items()}
        | {"overstatement": 10, "overstatement_one_pass": 100},
        rel=1e-3,
    )
    rows, steps = (4096, 500) if size == "full" else (256, 100)
    fused = rows * steps / 100e3
    assert medians(found["workloads"]["acrobot"]) == pytest.approx(
        {"fused_ms": fused, "unfused_ms": 8 * fused, "speedup": 8}
        | {"overhead_share": steps * 0.003 / (8 * fused)},
        rel=1e-3,
    )


def test_neither_the_control_nor_the_transformer_nor_a_stall_moves_the_score():
    timings = made_up()["timings"]
    for path in "rastrigin", "transformer":
        timings = changed(timings, f"workloads.{path}.fused.repeats", 10**4)
    timings = changed(timings, "workloads.nbody.fused.seconds", lambda old: [50.0, *old[1:]])
    found = scores_of(timings, "full")
    assert found["score"] == pytest.approx(dict.fromkeys(["median", "low", "high"], 100), rel=1e-3)


def test_overhead_is_never_more_than_all_and_a_gpus_clock_may_be_missing():
    timings = made_up(score=1e4, dispatch_us=1000)["timings"]
    found = scores_of(changed(timings, "overhead.one_pass.gpu_seconds", None), "full")
    assert found["workloads"]["acrobot"]["overhead_share"]["high"] == 1
    assert found["overhead"]["one_pass_gpu_us"] is None


def test_a_browsers_times_over_the_native_ones():
    browser = made_up(1, score=50, speedup=12, dispatch_us=120)["timings"]
    native = changed(made_up()["timings"], "overhead.one_pass.gpu_seconds", None)
    found = over_native(browser, native, "full")
    assert medians(found["workloads"]["nbody"]) == pytest.approx({"fused": 2, "unfused": 3}, 1e-3)
    ways = "single", "submits", "one_pass"
    assert medians(found["overhead"]) == pytest.approx(dict.fromkeys(ways, 4), 1e-3)
