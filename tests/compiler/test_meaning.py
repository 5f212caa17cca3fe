"""Where a kernel could differ from CPython with no error, it agrees, raises or is refused."""

import cmath
import collections
import functools
import itertools
import math
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.oracle import assert_matches_cpython

import wgfuse
from wgfuse import CompileError, fuse

pytestmark = [pytest.mark.numeric, pytest.mark.sampled(4)]


def assert_raises_as_cpython(function, rows, *shared, device):
    """Each row is run by itself, and all share one kernel."""
    fused = fuse(function)
    for row in rows:
        with pytest.raises((ArithmeticError, KeyError, RuntimeError, TypeError, ValueError)) as own:
            function(row, *shared)
        with pytest.raises(own.type, match="row 0"):
            fused.map([row], *shared, device=device)


def test_read_only_views_cannot_be_written_to(device):
    def write(case):
        a = np.ones(4) * case
        spread, diagonal = np.broadcast_to(a[:1], 4), np.diag(a.reshape(2, 2))
        either = diagonal if case == 4 else np.zeros(2)
        if case == 0:
            spread += 1
        elif case == 1:
            sliding_window_view(a, 2).T[[0]] = 1
        elif case == 2:
            np.add(a[:2], 1, out=diagonal)
        elif case == 3:
            spread[1:].sort()
        elif case == 4:
            either[:1][0] = 7
            return np.zeros(2)
        copy = diagonal.copy()
        copy[0] = a[3] = 9
        return copy + diagonal

    assert_raises_as_cpython(write, range(5), device=device)
    assert write(5).tolist() == fuse(write).map([5], device=device)[0].tolist() == [14, 14]


@functools.cache
def tables(n):
    return np.ones(n), [n]


@functools.lru_cache
def draw(rng):
    return rng.random()


def test_what_a_cache_holds_can_be_read_and_copied_but_not_changed(device):
    def copied(x):
        own = tables(3)[0].copy()
        own[0] = x
        return own + tables(3)[0]

    def written(x):
        tables(2)[0][0] = x
        return tables(2)[0][0]

    tables.cache_clear()
    for function in written, lambda x: tables(2)[1].pop():
        with pytest.raises(CompileError, match="`tables` keeps in its cache"):
            fuse(function).map([1.0], device=device)
    assert_matches_cpython(copied, [2.0], device=device)
    tables(3)[0][1] = 5
    assert_matches_cpython(copied, [2.0], device=device)
    with pytest.raises(CompileError, match="Make a copy"):
        fuse(written).map([1.0], device=device)
    with pytest.raises(CompileError, match="`draw` is cached, and it changes something"):
        fuse(lambda x, rng: draw(rng) - draw(rng)).map([1], wgfuse.Random(0), device=device)


def test_a_deque_that_changes_during_a_loop_raises(device):
    def loop(case):
        window = collections.deque([case, 5, 6], maxlen=3)
        for i, item in enumerate(window):
            window[i] = item * 2
            if item == 0:
                window.append(1)
            elif item == 1:
                window.rotate()
        for item in window:
            window.append(item)
            break
        return list(window)

    assert_raises_as_cpython(loop, [0, 1], device=device)
    assert_matches_cpython(loop, [2], device=device)


def test_a_loop_sees_changes_to_later_items(device):
    def fill(x):
        a, b = [x] * 5, [x] * 4
        for i, (left, right) in enumerate(itertools.pairwise(a)):
            a[min(i + 2, 4)] = left + right
        for i, item in zip((k for k in range(3)), b, strict=False):
            b[i + 1] += item
        return a, b

    assert_matches_cpython(fill, [1, 2], device=device)


def test_a_loop_that_changes_a_dicts_keys_is_refused():
    def rename(x):
        table = {"a": x, "b": 2}
        for key in table:
            table[key + "x"] = table.pop(key)
        return len(table)

    with pytest.raises(CompileError, match="changes the keys of what it loops over"):
        fuse(rename).wgsl([1])


def test_nan_in_a_list_gives_pythons_answer_or_raises(device):
    def search(r):
        by_place = sorted(enumerate(r))[0][0]
        return min(r), max(r), min(r, key=abs), 1.0 in r, r.count(1.0), r.index(1.0), by_place

    rows = [[1.0, math.nan, 0.0], [math.nan, 2.0, 1.0]]
    assert_matches_cpython(search, rows, device=device)
    for function, text in (
        (lambda r: sorted(r), "sorts a NaN"),
        (lambda r: sorted((x, 0) for x in r)[0], "sorts a NaN"),
        (lambda r: r.count(math.nan), "compares two NaNs"),
    ):
        with pytest.raises(CompileError, match=text):
            fuse(function).map(rows, device=device)


def test_a_widened_integer_is_exact_or_raises(device):
    def search(n, x):
        least, best = sys.maxsize, 0.0
        if n > 0:
            least, best = min(least, x), n
        return least == sys.maxsize, best == n - 1

    assert_matches_cpython(search, [-1, 5, 10**18], 0.5, device=device)
    with pytest.raises(CompileError, match="too long for a float"):
        fuse(search).map([2**53 + 1], 0.5, device=device)


def store_an_integer(n):
    grid = [[0.0] * 20 for _ in range(20)]
    grid[n][n] = n
    return isinstance(grid[n][n], int)


def change_a_box(n):
    a = b = np.where(n > 0, n, 0)
    a += 1
    return b


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (store_an_integer, "exact class of this number is not known"),
        (change_a_box, "array with no dimensions, which has another name"),
        (lambda n: isinstance(np.where(n > 0, n, 0), np.ndarray), "array with no dimensions"),
        (lambda n: isinstance(n if n else 1j, complex), "real on some paths and complex on others"),
        (lambda n: n.sum(), "belongs to NumPy's numbers"),
        (lambda n: next([n]), "`next` needs an iterator"),
        (lambda n: list(reversed(zip([n], [n], strict=True))), "cannot be reversed"),
    ],
)
@pytest.mark.sampled(1)
def test_refused(function, text):
    with pytest.raises(CompileError, match=text):
        fuse(function).wgsl([1])


def test_numpys_booleans_are_not_integers(device):
    def use(case):
        flag = np.less(case, 9)
        if case == 0:
            return [1, 2][flag]
        return len(range(flag)) if case == 1 else int(+flag) if case == 2 else int(flag - flag)

    fused = fuse(use)
    for case in range(4):
        with pytest.raises(TypeError):
            use(case)
        with pytest.raises(TypeError, match="NumPy's boolean"):
            fused.map([case], device=device)


# pandas

FLOATS, WHOLE = pd.Series([1.0, 0.0, 3.0]), pd.Series([80, 0, 120], dtype=np.int8)
NAMED = pd.Series([1.0, 2.0], ["a", "b"])


def test_a_series_raises_where_pandas_does(device):
    def use(case, floats, whole, named):
        own, short = floats.copy(), whole.copy()
        if case == 0:
            own.values[0] = 1
        elif case == 1:
            own[0] = case > 0
        elif case == 2:
            short[0] = case * 1000
        elif case == 3:
            return sum(case / value for value in floats)
        elif case == 4:
            return named[case - 4]
        return floats[case]

    assert_raises_as_cpython(use, range(-1, 6), FLOATS, WHOLE, NAMED, device=device)


def test_short_integers_and_booleans_compute_as_in_pandas(device):
    assert_matches_cpython(lambda n, s: (s.cumsum(), -(s > n), s // n), [7], WHOLE, device=device)


def test_what_pandas_would_hold_in_another_dtype_is_refused(device):
    frame, less = pd.DataFrame({"x": [0.5, 1.5], "t": [0, 1]}), fuse(lambda n, f: (f - n).values)
    with pytest.raises(CompileError, match="integers are divided by zero"):
        fuse(lambda n, s: n // s).map([1], WHOLE, device=device)
    with pytest.raises(CompileError, match="too long for a float"):
        less.map([2**60], frame.assign(t=frame.t + 2**60), device=device)
    with pytest.raises(CompileError, match="short or unsigned integers"):
        less.map([1], frame.astype({"t": np.uint8}), device=device)
    with pytest.raises(TypeError, match=r"pd\.NA"):
        less.map([1], pd.Series([1, None], dtype="Int64"), device=device)


# Complex numbers


@pytest.mark.large_in_float64
def test_pythons_complex_numbers_raise_where_cpython_does(device):
    def compute(row):
        case, z = row
        if case == 0:
            return 1 / z
        if case == 1:
            return z**-2 + z**2
        if case == 2:
            return cmath.log(z)
        return cmath.exp(z) if case == 3 else abs(z)

    rows = [(0, 0j), (1, 0j), (1, 1e200 + 0j), (2, 0j), (3, 710 + 0j), (3, complex(0, math.inf))]
    assert_raises_as_cpython(compute, [*rows, (4, 1.5e308 + 1.5e308j)], device=device)


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
@pytest.mark.large_in_float64
def test_numpys_complex_numbers_keep_their_dtype_and_do_not_raise(device, dtype):
    def compute(z):
        return 1 / z, z**-2, np.log(z), np.exp(z), np.sqrt(z) * 1j, abs(z)

    batch = np.array([0, 800, 0.6 - 0.8j, -4], dtype)
    assert_matches_cpython(compute, batch, device=device)
    assert fuse(compute).map(batch, device=device)[4].dtype == dtype


@pytest.mark.large_in_float64
def test_complex_functions_are_accurate_at_the_ends_of_the_range(device):
    def compute(row):
        near_one, huge, steep, n = row
        return cmath.log(near_one).real, cmath.sqrt(huge), cmath.exp(steep), 1j**n == 1

    row = 1 + 1e-9j, 1.5e308 + 1.5e308j, 710 + 0.8j, 8
    found = [each[0] for each in fuse(compute).map([row], device=device)]
    for actual, expected in zip(found, compute(row), strict=True):
        parts = [(x.real, x.imag) for x in map(complex, (actual, expected))]
        np.testing.assert_allclose(*parts, rtol=2e-15)


def test_the_root_of_a_number_that_may_be_real_is_not_guessed(device):
    root = fuse(lambda x: np.sqrt(x if x < 0 else x * 2j))
    assert root.map([1.0], device=device)[0] == pytest.approx(1 + 1j, rel=1e-15)
    with pytest.raises(CompileError, match="real on some paths and complex on others"):
        root.map([-1.0], device=device)
