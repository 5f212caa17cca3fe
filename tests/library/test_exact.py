"""The functions that CPython works out exactly, and those on integers of 64 bits: to the bit."""

import itertools
import math
import re
import statistics
import warnings
from fractions import Fraction

import numpy as np
import pytest
from support.expressions import assert_faults, function_of
from support.oracle import in_cpython
from support.tuned import at_default_limits, in_teams

import wgfuse
from wgfuse.compiler.library.python import sums
from wgfuse.core.errors import Unsupported

pytestmark = [pytest.mark.numeric, pytest.mark.sampled(4)]

LARGEST, SMALLEST = np.finfo(float).max, 5e-324
EDGES = [0.0, -0.0, 1.0, -2.5, SMALLEST, -3e-310, LARGEST, -LARGEST, math.inf, -math.inf, math.nan]


def spread(seed, shape, low=-1074, high=1023):
    """Floats of both signs whose exponents are uniform."""
    random = np.random.default_rng(seed)
    return np.ldexp(random.uniform(-1, 1, shape), random.integers(low, high, shape))


def assert_identical(expression, rows, device, setup=""):
    """`expression` is a tuple. Rows for which CPython raises are left out."""
    function, kept = function_of(expression, setup), []
    with warnings.catch_warnings(action="ignore"):
        for row in rows:
            try:
                function(row)
            except (OverflowError, ValueError):
                continue
            kept.append(row)
        expected = in_cpython(function, np.array(kept))
    assert len(kept) > len(rows) / 2
    found = wgfuse.fuse(function).map(np.array(kept), device=device)
    for place, (actual, wanted) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_array_equal(actual, wanted, f"({expression})[{place}]", strict=True)
        zeros = wanted == 0
        assert np.array_equal(np.signbit(actual[zeros]), np.signbit(wanted[zeros])), place


@pytest.mark.large_in_float64
def test_round_is_cpythons_for_its_floats_and_numpys_for_its_own(device):
    random = np.random.default_rng(0)
    near_ties = [(k / 1000, 2) for k in range(-995, 3000, 10)] + [(k * 5.0, -1) for k in range(9)]
    anywhere = spread(1, 3000)
    digits = random.integers(-2, 19, 3000) - np.log10(abs(anywhere) + SMALLEST).astype(int)
    ordinary = zip(spread(2, 1000, -20, 60), random.integers(-9, 24, 1000), strict=True)
    edges = itertools.product([*EDGES, 2.0**-24, 1e23, 5e22], [-400, -308, -23, 0, 2, 23, 323, 400])
    rows = [*near_ties, *zip(anywhere, digits, strict=True), *ordinary, *edges]
    expression = "round(float(a), n), round(a, n), round(float(a), 2), round(either, 2)"
    setup = "a, n = x[0], int(x[1])\neither = a if n % 2 else float(a)"
    assert_identical(expression, np.array(rows), device, setup)


def test_round_of_integers(device):
    numbers = [0, 5, 15, 25, -15, -25, 149, 150, 251, 2**62 + 5, 5 * 10**18, -(2**62) - 1]
    rows = np.array(list(itertools.product(numbers, [2, 0, -1, -2, -18, -19, -20, -400])))
    assert_identical("round(int(x[0]), int(x[1])),", rows, device)


def test_exponents_over_the_whole_range(device):
    shifts = np.random.default_rng(3).integers(-1200, 1200, 2000)
    edges = itertools.product(EDGES, [0, -1, 1, 2097, -2098, -2099, 2**40, -(2**40)])
    rows = np.array([*zip(spread(4, 2000), shifts, strict=True), *edges])
    expression = """*np.frexp(a), *math.frexp(a), np.ldexp(a, n), np.nan_to_num(a),
        *np.frexp(np.float32(a)), np.nan_to_num(np.float32(a))""".replace("\n", "")
    assert_identical(expression, rows, device, "a, n = x[0], int(x[1])")
    assert_identical("math.ldexp(x[0], int(x[1])),", rows, device)


def cancelling(seed):
    """Rows of 6 whose sums lose most of their digits, or fall on a tie but for a crumb."""
    rows = np.vstack([spread(seed, (200, 6), -70, 70), spread(seed, (200, 6))])
    rows[::2, 3:5] = -rows[::2, :2]
    ties = [[1, 2.0**-53, crumb, 0, 0, 0] for crumb in (0, 1e-200, -1e-200)]
    return np.vstack([rows, ties, np.full((2, 6), [[0.1], [1e308]])])


def test_sums(device):
    special = np.random.default_rng(5).choice(EDGES, (60, 6))
    rows = np.vstack([cancelling(6), special])
    assert_identical("math.fsum(x), statistics.fmean(x)", rows, device)
    expression = "sum(x), sum(items), sum(items, 3), sum(items, 0.5), sum([*items, x[0], *items])"
    in_order = device if device == "cpu" else in_teams(1)
    assert_identical(expression, rows, in_order, "items = x.tolist()")


@pytest.mark.large_in_float64
def test_statistics(device):
    close = 1e9 + np.random.default_rng(7).integers(0, 9, (50, 6)) * 2.0**-23
    rows = np.vstack([cancelling(8), close, spread(9, (100, 6), -1074, -1000)])
    expression = "statistics.mean(x), statistics.stdev(x.tolist()), statistics.median(x)"
    assert_identical(expression, rows, device)
    expression = "statistics.variance(x), statistics.pvariance(x, 0.1), statistics.pstdev(x)"
    assert_identical("statistics.stdev(x, 0.1),", rows[:200], device)
    assert_identical(expression, rows, device)


@pytest.mark.large_in_float64
def test_statistics_of_integers(device):
    rows = np.random.default_rng(10).integers(-99, 99, (60, 5)) + np.repeat([[0], [2**60]], 30, 0)
    expression = "statistics.mean(n) + 0.0, statistics.variance(n) + 0.0, statistics.median(n)"
    assert_identical(expression, rows, device, "n = x.tolist()")


def fused_exactly(x, y, z):
    total = Fraction(x) * Fraction(y) + Fraction(z)
    return float(total) if abs(total) <= LARGEST else None


def test_fma_rounds_once(device):
    """The kernel's form is called by its own name, as only Python 3.13 has `math.fma`."""
    rows = np.vstack([spread(11, (900, 3), -60, 60), spread(12, (900, 3), -560, -500)])
    rows[::3, 2] = -rows[::3, 0] * rows[::3, 1]
    rows[901::3, 2] = spread(13, 300, -1074, -1040)
    ties = [(1 + 2.0**-27, 1 + 2.0**-26, crumb) for crumb in (0, SMALLEST, -SMALLEST)]
    ties += [(SMALLEST, 0.5, SMALLEST), (LARGEST, 2, -LARGEST), (3 * SMALLEST, 1 / 6, 0)]
    rows = [row for row in [*rows, *spread(14, (300, 3)), *ties] if fused_exactly(*row) is not None]
    found = wgfuse.fuse(lambda x: sums.fma(*x)).map(np.array(rows), device=device)
    np.testing.assert_array_equal(found, [fused_exactly(*row) for row in rows])


@pytest.mark.large_in_float64
def test_sumprod_keeps_its_rounding_errors(device):
    rows = spread(15, (200, 2, 4), -20, 20)
    rows[:, 0, 3] = -np.sum(rows[:, 0, :3] * rows[:, 1, :3], 1) / rows[:, 1, 3]
    found = wgfuse.fuse(lambda x: sums.sumprod(*x.tolist())).map(rows, device=device)
    exact = [sum(Fraction(a) * Fraction(b) for a, b in row.T) for row in rows]
    np.testing.assert_allclose(found, np.array(exact, float), 3e-16)


def test_integer_functions_of_64_bits(device):
    random = np.random.default_rng(16)
    rows = random.integers(-(2**63) + 1, 2**63, (80, 2)) >> random.integers(0, 60, (80, 2))
    roots = [3037000499, 3037000498, 2**31, 94906267]
    rows = [*rows, *[(r * r + k, 2**63 - 1) for r in roots for k in (-1, 0, 1)], (2**63 - 1, 33)]
    setup = "a, b = int(x[0]), int(x[1])"
    for expression in (
        "math.isqrt(abs(a)), math.gcd(a, b), math.lcm(a >> 33, b >> 32), pow(a, abs(b), b)",
        "math.factorial(a % 21), math.comb(66, b % 70), math.perm(a % 99, 9)",
        "pow(a, -1, 2**61 - 1), pow(a, 5, 10**9 + 7)",
    ):
        assert_identical(expression, np.array(rows), device, setup)
    root = wgfuse.fuse(lambda x: math.isqrt(abs(int(x[0]))), dtype="float32")
    assert root.map(np.array(rows), device=device).tolist() == [math.isqrt(abs(a)) for a, _ in rows]


def test_emulated_floats_give_the_same_bits():
    expression = "round(v[0], 2), round(v[1], 30), math.fsum(v), *math.frexp(v[2])"
    assert_identical(expression, cancelling(18), at_default_limits(), "v = x.tolist()")


def test_faults():
    cases = {
        "math.fsum([1e308, 1e308 + x, -1e308])": (OverflowError, "intermediate overflow in fsum"),
        "math.fsum([math.inf, x - math.inf])": (ValueError, "-inf + inf in fsum"),
        "round(x + 1.7e308, -308)": (OverflowError, "too large to represent"),
        "math.ldexp(x + 1, 1024)": (OverflowError, "math range error"),
        "statistics.variance([x, 1e200])": (OverflowError, "too large for a float"),
        "statistics.fmean([x][1:])": (statistics.StatisticsError, "at least one data point"),
        "statistics.median([x, math.nan, 1.0])": (Unsupported, "Use `np.median`"),
        "math.factorial(int(x) + 21)": (OverflowError, "64 bits"),
        "math.comb(int(x) + 67, 33)": (OverflowError, "64 bits"),
        "math.lcm(int(x) + 2**62, 3)": (OverflowError, "64 bits"),
    }
    assert_faults(cases, "cpu")


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        ((math.inf, 0, 1), ValueError, "invalid operation in fma"),
        ((1e300, 1e300, 1), OverflowError, "overflow in fma"),
    ],
)
def test_faults_of_fma(row, error, message):
    with pytest.raises(error, match=re.escape(message)):
        wgfuse.fuse(lambda x: sums.fma(*x)).map(np.array([row]), device="cpu")


def test_float32_keeps_its_quicker_forms(device):
    expression = """math.fsum([1e9, a, -1e9, b]), round(a, 1), round(int(a * 20), -1),
        *np.round(x * 50, -1), *np.round((x * 20).astype(np.int16), -1), *math.frexp(a),
        math.ldexp(a, 3), statistics.mean(x), statistics.stdev(x), sum(x.tolist())"""
    function = function_of(expression.replace("\n", ""), "a, b = x")
    rows = np.random.default_rng(17).integers(-40, 40, (50, 2)) / 4
    found = wgfuse.fuse(function, dtype="float32").map(rows, device=device)
    np.testing.assert_allclose(found, in_cpython(function, rows), 1e-6)
    largest = wgfuse.fuse(lambda x: np.nan_to_num(x), dtype="float32")
    assert largest.map([math.inf], device=device) == np.finfo(np.float32).max
