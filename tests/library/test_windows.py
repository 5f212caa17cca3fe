"""Rolling windows, against pandas and against exact arithmetic."""

import math
import statistics

import numpy as np
import pandas as pd
import pytest
from support.oracle import assert_matches_cpython
from support.tuned import in_workgroups

import wgfuse

pytestmark = pytest.mark.sampled(6)


def every_statistic(row, s):
    windows = s.rolling(row[0], row[1])
    return (
        windows.sum(),
        windows.mean(),
        windows.var(),
        windows.std(0),
        windows.min(),
        windows.max(),
    )


def gappy():
    rng = np.random.default_rng(0)
    values = rng.normal(size=60)
    values[rng.choice(60, 12, replace=False)] = [np.nan, np.inf, -np.inf] * 4
    values[30:42] = np.nan
    return pd.Series(values)


def test_windows_of_any_length_skip_what_pandas_skips(device):
    rows = [(n, min(least, n)) for n in (0, 1, 2, 7, 10, 59, 60, 61, 2**40) for least in (0, 1, 7)]
    assert_matches_cpython(every_statistic, rows, gappy(), device=device)


def full_windows(window, s):
    windows = s.rolling(window)
    return windows.mean(), windows.var(), windows.max()


def assert_any_gap_spoils_a_full_window(device):
    values = np.random.default_rng(2).normal(size=900)
    values[[0, 30, 61, 104, 120, 121]] = np.nan, np.inf, -np.inf, np.nan, np.inf, -np.inf
    values[140:160] = np.inf
    windows = [0, 1, *range(4, 24), 230, 231, 237, 238, 500, 740, 741, 900, 901, 2**40]
    assert_matches_cpython(full_windows, windows, pd.Series(values), device=device)


@pytest.mark.numeric
def test_windows_that_must_be_full(device):
    assert_any_gap_spoils_a_full_window(device)


def test_windows_that_must_be_full_in_a_team():
    assert_any_gap_spoils_a_full_window(in_workgroups(32))


def moments(scale, s):
    windows = (s * scale).rolling(20)
    return windows.sum(), windows.mean(), windows.var()


@pytest.mark.parametrize("runner", ["cpu", "gpu", "team"])
@pytest.mark.parametrize("kind", ["large mean", "spikes", "level"])
def test_windows_keep_every_digit(runner, kind):
    device = in_workgroups(32) if runner == "team" else runner
    values = np.random.default_rng(1).normal(size=90)
    if kind == "large mean":
        values = 1e9 + values * 1e-3
    elif kind == "spikes":
        values[[25, 31]] = 1e12, -1e12
    else:
        values[17:70] = 0.1
    found = wgfuse.fuse(moments).map([1.0], pd.Series(values), device=device)
    windows = [values[i : i + 20].tolist() for i in range(71)]
    for ours, exact in zip(found, (math.fsum, statistics.mean, statistics.variance), strict=True):
        np.testing.assert_allclose(ours[0, 19:], list(map(exact, windows)), rtol=1e-14)
    assert kind != "level" or (found[1][0, 36:70] == 0.1).all()


def test_an_outlier_costs_a_variance_few_digits_in_a_team():
    """The windows have no whole tile in common, then one, and then enough for two levels."""
    values, windows = np.random.default_rng(3).standard_cauchy(600), [8, 11, 14, 15, 300]
    variances = wgfuse.fuse(lambda n, x: pd.Series(x).rolling(n).var())
    found = variances.map(windows, values, device=in_workgroups(32))
    for n, row in zip(windows, found, strict=True):
        exact = np.lib.stride_tricks.sliding_window_view(values, n).var(axis=1, ddof=1)
        np.testing.assert_allclose(row[n - 1 :], exact, rtol=3e-15)


def test_the_work_follows_the_series_and_not_the_window():
    def fuel(size):
        s = pd.Series(np.zeros(size))
        average = wgfuse.fuse(lambda x, s: (s * x).rolling(len(s) // 10).mean())
        return average._call(([1.0], s), {}, None).compile().fuel

    assert fuel(1000) < 11 * fuel(100)
