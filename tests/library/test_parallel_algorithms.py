"""The algorithms that the library takes where a team can share a row, against NumPy and pandas.

The library vouches for some of their loops, so the interpreter looks for races in them.
"""

import numpy as np
import pandas as pd
import pytest
from support.interpreted import IN_WORKGROUPS, assert_every_pass_keeps_the_meaning
from support.oracle import assert_matches_cpython, assert_same, in_cpython
from support.tuned import EAGER_WORKGROUPS, in_workgroups, planning

import wgfuse
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.numpy import least_squares
from wgfuse.compiler.passes.analysis.parallel_loops import ParallelLoops, Serial
from wgfuse.compiler.passes.analysis.trip_counts import TripCounts
from wgfuse.compiler.targets import GpuTarget
from wgfuse.compiler.targets import gpu as gpu_target


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def with_gaps(count):
    values = normal(count)
    values[np.random.default_rng(1).random(count) < 0.2] = np.nan
    values[0] = values[count // 3 : count // 2] = np.nan
    return pd.Series(values)


@pytest.fixture(params=["team", "cpu"])
def runner(request):
    """Neither has been told to divide short loops, so each runs the algorithms as they stand."""
    return in_workgroups(32) if request.param == "team" else "cpu"


def sorts(x):
    return np.sort(x), np.argsort(np.round(x), kind="stable")


def masks(x):
    pairs = x.reshape(-1, 2)
    return np.cumsum(x[x > 0])[-1], pairs[pairs[:, 0] > 0].mean(axis=0), np.nonzero(pairs < 0)[1][2]


def assigns(x):
    y, pairs, low = x.copy(), x.reshape(-1, 2).copy(), x < 0
    y[low] = y[low] ** 2 + x[low]
    y[low] += 1
    low[0] = not low[0]
    y[low] *= 2
    y[y > 1] = 0.5
    pairs[pairs[:, 0] > 0] = -1
    pairs[pairs[:, 1] > 0, 0] = 7
    return y, pairs


def solves(x):
    m = x.reshape(9, 9)
    return np.linalg.solve(m, m[:, :2] ** 2), np.linalg.cholesky(m * m.T + 20 * np.eye(9))


def fits(x):
    return np.polyfit(np.arange(len(x)), x, 1)


def rolls(x):
    return pd.Series(x).rolling(int(abs(x[0])) + 63, 1).max()


def deviates(x):
    return pd.Series(x).rolling(int(abs(x[0])) + 16).std()


def draws_down(x):
    equity = np.cumsum(np.where(x[1:] > x[:-1], np.exp(x[1:]), -1.0))
    return equity[-1], np.max(np.maximum.accumulate(equity) - equity), np.argmax(equity)


def smooths(x):
    return pd.Series(x).ewm(span=20, adjust=False).mean()


def looks_up(x):
    edges = np.maximum.accumulate(x)
    return np.searchsorted(edges, x), np.histogram(x, 5, (-2, 2))[0], pd.Series(x).cumsum().ffill()


SIZES = {sorts: 22, masks: 24, solves: 81, fits: 48, rolls: 72, smooths: 66, looks_up: 20}
SIZES |= {deviates: 40, draws_down: 60, assigns: 24}


@pytest.mark.parametrize("setting", IN_WORKGROUPS)
@pytest.mark.parametrize("function", SIZES)
@pytest.mark.sampled(4)
def test_no_two_threads_race(function, setting, monkeypatch):
    monkeypatch.setattr(least_squares, "_LONG", 0)
    rows = normal(1, SIZES[function])
    assert_every_pass_keeps_the_meaning(IN_WORKGROUPS[setting], function, rows, rtol=1e-11)


@pytest.mark.parametrize("function", SIZES)
@pytest.mark.sampled(7)
def test_a_team_gives_numpys_answer(function, monkeypatch):
    monkeypatch.setattr(least_squares, "_LONG", 0)
    rows = normal(3, SIZES[function])
    with planning(EAGER_WORKGROUPS):
        found = wgfuse.fuse(function).map(rows, device=in_workgroups(32))
    assert_same(found, in_cpython(function, rows), rtol=1e-11)


@pytest.mark.parametrize("function", [sorts, masks, assigns, fits, rolls, smooths, looks_up])
@pytest.mark.sampled(2)
def test_no_loop_over_the_data_is_serial(function, monkeypatch):
    def plan_team(kernel, tuning, original=gpu_target.plan_team):
        analysis = ParallelLoops(kernel)
        trips = TripCounts(kernel, analysis.indices)
        long.extend(analysis[it] for it in ir.walk(kernel.body) if is_long(it, trips))
        return original(kernel, tuning)

    def is_long(statement, trips):
        return isinstance(statement, ir.For) and trips[statement] > 100

    long = []
    monkeypatch.setattr(gpu_target, "plan_team", plan_team)
    wgfuse.fuse(function, dtype="float32")._call((normal(2, 4000),), {}, None).compile(GpuTarget())
    assert long
    assert not any(isinstance(verdict, Serial) for verdict in long)


def sorted_up_to(count, x):
    values, order = x.copy(), np.zeros(len(x), int)
    values[:count].sort()
    order[:count] = np.argsort(x[:count], kind="stable")
    return values, order


def test_every_length_is_sorted_stably(runner):
    x = np.round(3 * with_gaps(240).to_numpy())
    assert_matches_cpython(sorted_up_to, range(241), x, device=runner)


def test_a_long_list_is_sorted_stably_either_way():
    def ranked(falling, x):
        return sorted(range(len(x)), key=lambda i: round(x[i]), reverse=falling)

    assert_matches_cpython(ranked, [False, True], normal(40), device=in_workgroups(32))


def test_windows_of_every_length(runner):
    def moving(window, s):
        return s.rolling(window, min(window, 3)).var()

    windows = [*range(80), 454, 455, 462, 519, 520, 521, 2**40]
    found = wgfuse.fuse(moving).map(windows, with_gaps(520), device=runner)
    x = with_gaps(520).to_numpy()
    for window, row in zip(windows, found, strict=True):
        for i in range(0, 520, 3):  # pandas' own running sums lose digits.
            numbers = (part := x[max(i + 1 - window, 0) : i + 1])[~np.isnan(part)]
            enough = len(numbers) >= max(min(window, 3), 2)
            exact = numbers.var(ddof=1) if enough else np.nan
            assert row[i] == pytest.approx(exact, 1e-12, nan_ok=True), (window, i)


def ends_of_a_walk(count, x):
    walk, rising = np.cumsum(x[:count]), np.cumsum(x[:count] > 0)
    steps = x[:count][np.maximum.accumulate(walk) > walk]
    return walk[-1], walk[count // 2], rising[-1], np.cumprod(1 + x / 9)[count - 1], steps.sum()


def test_a_scan_of_any_length(runner):
    counts = [1, 2, 223, 224, 225, 448, 999, 1000]
    assert_matches_cpython(ends_of_a_walk, counts, normal(1000), device=runner)
    with pytest.raises(IndexError):
        wgfuse.fuse(ends_of_a_walk).map([0], normal(1000), device=runner)


@pytest.mark.parametrize("adjust", [False, True])
@pytest.mark.sampled(2)
def test_weighted_windows_across_gaps(adjust, runner):
    def smoothed(alpha, s):
        return s.ewm(alpha=alpha, adjust=adjust, min_periods=3).mean()

    assert_matches_cpython(smoothed, [0.002, 0.1, 0.9, 1.0], with_gaps(500), device=runner)


def test_a_weighted_window_ties_with_level_prices(runner):
    level = pd.Series(np.full(100, 0.1))
    found = wgfuse.fuse(lambda a, s: s.ewm(alpha=a).mean()).map([0.03, 0.7], level, device=runner)
    assert (found == 0.1).all()


def changes_in_between(row):
    x, found = row.copy(), []
    mask = x > 0
    chosen = x[mask]
    found.append(np.median(x))
    x += 1
    found += [chosen.sum(), np.median(x)]
    chosen = x[mask]
    mask[:] = True
    found.append(chosen.mean())
    chosen, total = x[x > 1], np.percentile(x, 10)
    for _ in range(int(abs(row[0])) + 2):
        total += chosen.sum() + np.median(x)
        chosen[0] += 1
        x[3:] *= 2
    if row[1] > 0:
        total += np.median(row)
    return found, total, np.percentile(row, 30)


def test_a_sort_or_a_mask_is_not_used_again_after_a_change():
    assert_matches_cpython(changes_in_between, normal(6, 20), device="cpu")


def test_values_at_the_edges_of_even_bins():
    def counted(high, x):
        return np.histogram(x * high, 30, (0, high))[0]

    edges = np.arange(31) / 30
    x = np.concatenate([edges, np.nextafter(edges, -1), np.nextafter(edges, 2), [np.nan, np.inf]])
    assert_matches_cpython(counted, np.linspace(0.1, 7, 40), x, device="cpu")
