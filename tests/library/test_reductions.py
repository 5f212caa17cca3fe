"""Reductions, scans, sorting and searching, against NumPy."""

import math
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.expressions import assert_array_expressions, assert_faults, assert_refused
from support.oracle import assert_matches_cpython

import wgfuse
from wgfuse.core.errors import Unsupported

pytestmark = [pytest.mark.numeric, pytest.mark.sampled(8)]

ROWS = np.random.default_rng(0).uniform(-4, 4, (5, 6))
HOLED = np.random.default_rng(1).choice([np.nan, np.inf, -np.inf, 0, 1, 1, 2.5, -3], (60, 6))
HOLED[0] = np.nan
SETUP = "v, m, n = x[:3], x.reshape(2, 3), x.astype(int)"


def test_sums_and_moments(device):
    expressions = """
        np.sum(x, dtype=int), np.sum(x > 0), m.sum(-1, float, initial=2), np.prod(n, initial=2)
        np.sum(n.astype(np.uint32)), np.mean(n, dtype=float), np.sum(x[:0])
        np.max(x[:0], initial=3), m.min(0, initial=0), np.ptp(m, 1), np.count_nonzero(n)
        np.var(m, 0, keepdims=True), m.std(ddof=1)
        np.std(n), np.std([x[0], 1, 2]), np.var(v, ddof=3)
        np.average(v), np.average(v, weights=[1, 2, 3]), np.average(m, 1, abs(v))
        np.average(m, 0, abs(m)), np.cov(x), np.cov(v, x[3:]), np.cov(m.T, rowvar=False, bias=True)
        np.corrcoef(x, n)[0, 1], np.corrcoef(m), np.corrcoef(x)
        statistics.mean(x), statistics.fmean(a * a for a in x), statistics.median([x[0], 1.5, x[1]])
        statistics.stdev(list(x)), statistics.pstdev(x)
        statistics.variance(x), statistics.pvariance(v)
    """
    assert_array_expressions(expressions, ROWS, device, SETUP)


def test_reductions_that_skip_nans(device):
    expressions = """
        np.nansum(x), np.nanmean(m, 0), np.nanmin(m), np.nanmax(m, 1), np.nanmedian(x)
        np.nanargmax(np.append(x, 0)), np.nanargmin([x, np.ones(6)], 0), np.nancumsum(x)
        np.nanstd(f), np.nanvar(f, ddof=1), np.nanpercentile(f, 30), np.nanquantile(f, [0.5, 1])
    """
    assert_array_expressions(
        expressions, HOLED, device, "m, f = x.reshape(2, 3), np.clip(x, -9, 9)"
    )


def test_scans_and_filters(device):
    expressions = """
        np.cumsum(x), np.cumsum(x > 0), m.cumsum(0), np.cumsum(m), np.cumprod(m, -1), n.cumprod()
        np.cumsum([1, 2], dtype=float), np.ufunc.accumulate(np.maximum, x)
        np.ufunc.accumulate(np.minimum, m, axis=1), np.ufunc.accumulate(np.logical_or, x > 2)
        np.ufunc.reduce(np.add, m), np.ufunc.outer(np.subtract, v, [1, 2])
        np.diff(x), np.diff(n, 2), np.diff(m, axis=0)
        np.diff(x > 0), np.diff(v, prepend=0, append=v)
        np.gradient(x), np.gradient(n, 0.5), np.gradient(v, [0, 1, 3]), np.gradient(m)
        np.trapezoid(x), np.trapezoid(m, dx=0.5), scipy.integrate.trapezoid(v, x=[0, 1, 3])
        np.convolve(x, v), np.convolve(n, [1, 2], "same"), np.convolve(v, x, mode="valid")
        np.convolve(x[:4], x, "same"), np.correlate(x, v), np.correlate(x[:4], x, "same")
        scipy.signal.lfilter([1, 2], [2, -1, 0.5], m), scipy.signal.lfilter(1, [1, -0.9], x, zi=[2])
        np.correlate(x, x[:4], "same"), np.correlate(v, x, "full")
    """
    assert_array_expressions(expressions, ROWS, device, SETUP)


def test_order(device):
    expressions = """
        np.sort(x), np.sort(m, 0), np.sort(m, axis=None), np.sort(x > 0), np.sort(long), changed
        np.argsort(x, kind="stable"), m.argsort(stable=True), np.argsort(long, kind="stable")
        np.median(x), np.median(m, axis=1), np.percentile(f, 5), np.percentile(f, [0, 50, 100])
        np.quantile(f.reshape(2, 3), [0.3, 0.9], axis=1), np.quantile([3, 1, 2], 0.75)
    """
    setup = """
        m, long, f, changed = x.reshape(2, 3), np.tile(x, 3), np.clip(x, -9, 9), x.copy()
        changed[1:].sort()
    """
    assert_array_expressions(expressions, HOLED, device, setup)


def test_look_ups(device):
    expressions = """
        np.searchsorted([0, 1, 1, 2], x), y.searchsorted(x[0], side="right"), np.searchsorted(y, x)
        np.digitize(x, [0, 1, 2.5]), np.digitize(x, y[::-1], right=True), np.digitize(x, (2.5, 1))
        np.interp(x, [0, 2, 3], [5, 1, 2]), np.interp(x[0], y, y * y, left=-1, right=-2)
        np.interp(x, [1], [2]), np.interp(0.5, [0, 1], x[:2])
        np.bincount(n, minlength=4), np.bincount(n, y[:6], 5)
        np.histogram(x, [-3, 0, 1, 2.5]), np.histogram(n, 4), np.histogram(x, 2, (0, 2), weights=n)
    """
    table = np.array([-3, -2, 0, 0.5, 1, 1.5, 2, 2.25, 2.5, 7])
    assert_array_expressions(expressions, HOLED, device, "n = (x > 0) + 2 * (x > 1)", y=table)


def test_windows_of_a_length_that_only_the_kernel_knows(device):
    expressions = """
        np.std(w), np.ptp(w), np.nanmean(w), np.nanmax(w), np.trapezoid(w), np.linalg.norm(w, 1)
        np.average(w, weights=w), np.corrcoef(w, y[:x])[0, 1], np.interp(1.5, y[:x], w)
        np.median(w), np.sort(-w)[1], np.diff(w).std(), np.cumsum(w)[-2], np.roll(w, 1)[0]
        np.convolve(w, [1, 2]).sum(), np.append(w[::2].ravel(), 1).mean(), np.arange(x) @ w
        statistics.stdev(a for a in w), np.polyfit(y[:x], w, 1), np.searchsorted(w, 2.0)
    """
    series = np.cumsum(np.random.default_rng(2).uniform(0, 0.1, 100))
    assert_array_expressions(expressions, np.arange(20, 90, 7), device, "w = y[-x:]", y=series)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 4e-7), (np.float64, 8e-16)])
def test_long_sums_are_as_accurate_as_numpys(dtype, rtol, device):
    def sums(scale, y):
        return np.sum(y), np.mean(y[1:]), np.var(y), np.sum(y.reshape(-1, 2))

    series = np.full(8000, 0.1, dtype)
    series[::7] = 0.7
    found = wgfuse.fuse(sums).map([1], series, device=device)
    exact = series.tolist()
    expected = math.fsum(exact), statistics.mean(exact[1:]), statistics.pvariance(exact)
    np.testing.assert_allclose(np.ravel(found), [*expected, expected[0]], rtol)
    series[40] = np.inf
    assert wgfuse.fuse(sums).map([1], series, device=device)[0] == np.inf


def sorted_prefix(row):
    values = row[1:].copy()
    values[: int(row[0])].sort()
    return values, np.argsort(row[1:], kind="stable")


NUMBERS = st.floats() | st.integers(-3, 3)


@pytest.mark.parametrize("device", ["gpu", "cpu"])
@settings(max_examples=40)
@given(st.integers(0, 40), st.lists(NUMBERS, min_size=40, max_size=40))
def test_any_numbers_are_sorted(device, count, values):
    assert_matches_cpython(sorted_prefix, np.float64([[count, *values]]), device=device)


def interpolated(x, xp, fp):
    return np.interp(x, xp, fp), np.searchsorted(xp, x)


@pytest.mark.parametrize("device", ["gpu", "cpu"])
@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(-20, 20), st.integers(-9, 9)), min_size=1, max_size=30))
def test_any_table_is_interpolated(device, points):
    xp, fp = np.array(sorted(points), float).T
    assert_matches_cpython(interpolated, np.arange(-21, 21, 0.25), xp, fp, device=device)


def test_faults(device):
    cases = {
        "np.percentile([1, 2], x + 101)": (ValueError, "Percentiles must be in the range"),
        "np.average([1, 2], weights=[x, x])": (ZeroDivisionError, "Weights sum to zero"),
        "np.bincount([int(x) + 3], minlength=3)": (ValueError, "from 0 to minlength - 1"),
        "np.digitize(1, [1, x, 2])": (ValueError, "monotonically"),
        "np.interp(x, [3, 2, 1], [1, 2, 3])": (Unsupported, "not in increasing order"),
        "np.searchsorted([1, x, 2], 1)": (Unsupported, "not in increasing order"),
        "np.interp(1, x - np.arange(99), np.ones(99))": (Unsupported, "not in increasing order"),
        "statistics.stdev([x])": (ValueError, "at least two data points"),
        "np.interp(x, np.ones(3)[: int(x)], [1, 2])": (ValueError, "not of the same length"),
    }
    assert_faults(cases, device)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("np.mean(x, dtype=int)", "must be a float"),
        ("np.bincount(x.astype(int))", "The length of this result would depend on the data."),
        ("np.percentile(x, 5, method='lower')", 'Only `method="linear"`'),
        ("np.interp(1, x, [1, 2])", "`xp` and `fp` are not of the same length."),
        ("np.average(m, weights=x)", "The weights, an array of shape (3,), do not fit"),
        ("np.convolve(m, x)", "This needs two vectors"),
        ("np.ufunc.accumulate(np.hypot, x)", "`.accumulate` is not supported for this ufunc."),
        ("statistics.mean(x.astype(int))", "this function of `statistics` drops the fraction"),
        ("np.linalg.norm(x, x[:1])", "An option of this function is an array"),
        ("np.diff(x[0])", "There is no axis -1"),
    ],
)
@pytest.mark.sampled(1)
def test_refusals(expression, problem):
    assert_refused(expression, problem)
