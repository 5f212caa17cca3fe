"""With no option set, a kernel gives CPython's numbers and errors. Values arrive at run time."""

import functools
import itertools
import math
import operator
import sys

import numpy as np
import pytest
from support.oracle import assert_matches_cpython, assert_same, in_cpython
from support.tuned import at_default_limits, in_groups_of, in_teams

import wgfuse
from wgfuse import fuse

pytestmark = [pytest.mark.numeric, pytest.mark.sampled(8)]


@pytest.fixture(params=["gpu", "emulated", "cpu", "vectors"])
def anywhere(request):
    made = {"emulated": at_default_limits, "vectors": lambda: in_groups_of(8)}
    return made[request.param]() if request.param in made else request.param


def formulas(row):
    sun, earth, r, m, v, now, since, span, other, large, small, p, infinite = row
    pull = 6.674e-11 * sun * earth / r**2
    norms = np.linalg.norm([3 * large, 4 * large]), np.linalg.norm([3 * small, 4 * small])
    steps = int(span / 0.1), int(other / 0.1)
    floor = math.log(max(p, 1e-300))
    return pull, (m * v) ** 2 / (2 * m), now - since, *steps, *norms, floor, np.nan_to_num(infinite)


def test_formulas_keep_their_range_and_their_digits(anywhere):
    row = 1.989e30, 5.972e24, 1.496e11, 9.109e-31, 1e6, 1700000030.0, 1.7e9, 0.3, 0.7
    rows = np.array([(*row, 1e20, 1e-24, 0, np.inf)])
    found = [column[0] for column in fuse(formulas).map(rows, device=anywhere)]
    right = [3.5422e22, 4.5545e-19, 30, 2, 6, 5e20, 5e-24, -690.78, 1.79769e308]
    np.testing.assert_allclose(found, right, rtol=2e-5)
    np.testing.assert_allclose(found, formulas(rows[0]), rtol=4e-16)


def loops(end, step, width):
    t, passes = 0.0, 0
    while t < end:
        t, passes = t + step, passes + 1
    low, high = 1.0, 2.0
    while high - low > width:
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < 2 else (low, middle)
    return passes, low


def test_loops_end_where_cpythons_do(anywhere):
    passes, root = fuse(loops).map([100.0], 1e-3, 1e-9, device=anywhere)
    assert (passes[0], root[0]) == loops(100.0, 1e-3, 1e-9)
    assert passes[0] == 100_000 and root[0] == pytest.approx(1.414213562, abs=1e-9)


def test_a_long_sum_does_not_drift(anywhere):
    def total(term, count):
        result = 0.0
        for _ in range(count):
            result += term
        return result

    in_order = np.full(10**7, 0.1).cumsum()[-1]
    assert fuse(total).map([0.1], 10**7, device=in_teams(1))[0] == in_order
    # A team adds in another order.
    assert abs(fuse(total).map([0.1], 10**7, device=anywhere)[0] - 1e6) <= abs(in_order - 1e6)


def test_a_finite_difference_has_its_slope(anywhere):
    slope = fuse(lambda x, h: (math.sin(x + h) - math.sin(x)) / h)
    assert slope.map([1.0], 1e-8, device=anywhere)[0] == pytest.approx(0.5403023, abs=1e-7)


def integers(n, seven, values):
    best = 0.0
    if n > 0:
        best = n
    least = sys.maxsize
    for value in values:
        least = min(least, value)
    return int(best) % 10, int(n / 10), least, seven**-seven


def test_integers_keep_their_digits(anywhere):
    last, tenth, least, power = fuse(integers).map(
        [20000001, 123456789], 7, [4, 2, 9], device=anywhere
    )
    assert (last.tolist(), tenth.tolist(), least.tolist()) == ([1, 9], [2000000, 12345678], [2, 2])
    assert power.tolist() == [7**-7] * 2


@pytest.mark.large_in_float64
def test_a_power_is_a_float_only_where_its_exponent_turns_out_negative(device):
    power = fuse(lambda k: (2**k, 3 ** abs(k)))
    for exponents, kind in ([3, 39], np.int64), ([3, -2], np.float64), ([3, 39], np.int64):
        twos, threes = power.map(exponents, device=device)
        assert twos.tolist() == [2**k for k in exponents] and twos.dtype == kind
        assert threes.tolist() == [3 ** abs(k) for k in exponents] and threes.dtype == np.int64
    with pytest.raises(ValueError, match="negative integer powers"):
        power.map(np.array([3, -2]), device=device)


def test_small_probabilities_are_drawn_at_their_rate():
    def tails(_, rng):
        hits, total = 0, 0.0
        for _ in range(3000):
            total -= math.log(rng.random())
            for _ in range(9):
                hits += rng.random() < 1e-9
        return hits, total / 3000

    hits, means = fuse(tails).map(range(10_000), wgfuse.Random(0), device="cpu")
    assert hits.sum() <= 3  # About 0.3 are expected. With 24 bits there would be 16.
    assert means.mean() == pytest.approx(1, abs=1e-3)


def test_draws_have_53_bits_everywhere(anywhere):
    draw, rng = fuse(lambda _, rng: rng.random(5)), wgfuse.Random(0)
    found = draw.map(range(40), rng, device=anywhere)
    assert np.array_equal(found, [rng.stream(row).random(5) for row in range(40)])
    coarse = draw.map(range(40), rng, device=anywhere, dtype="float32")
    assert np.array_equal(np.floor(found * 2**24), coarse * 2**24) and (found != coarse).all()


# Errors

SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    3.0,
    710.0,
    -800.0,
    1e200,
    math.inf,
    -math.inf,
    math.nan,
]
ONE = "sqrt log log2 log10 log1p exp expm1 exp2 sin cos tan asin acos sinh cosh acosh atanh gamma"
ONE += " lgamma floor"
TWO = [operator.truediv, operator.floordiv, operator.mod, operator.pow, math.pow, math.fmod]
TWO += [math.remainder, math.log, lambda x, y: divmod(x, y)[0], lambda x, y: x**2 + y**-1]


def outcome(function, *args):
    try:
        return function(*args)
    except (ArithmeticError, ValueError) as error:
        return type(error)


def assert_same_outcomes(functions, cases, device, dtype=None):
    """One kernel has all the functions. A call ends at its first error, so each has its own."""

    def chosen(which, *args):
        for number, function in enumerate(functions):
            if number == which:
                return float(function(*args))
        return 0.0

    fused, returning = fuse(chosen, dtype=dtype), []
    for row in ((which, *case) for which in range(len(functions)) for case in cases):
        expected = outcome(functions[row[0]], *row[1:])
        if isinstance(expected, complex | type):
            error = wgfuse.CompileError if isinstance(expected, complex) else expected
            with pytest.raises(error, match="row 0"):
                fused.map(*([each] for each in row), in_axes=0, device=device)
        elif not isinstance(expected, int) or abs(expected) < 2**63:
            returning.append((*row, expected))
    *columns, expected = map(list, zip(*returning, strict=True))
    actual = fused.map(*columns, in_axes=0, device=device)
    assert_same(actual, np.array(expected, float), atol=0, dtype=dtype)


@pytest.mark.large_in_float64
def test_maths_functions_raise_where_cpythons_do(device):
    functions = tuple(getattr(math, name) for name in ONE.split())
    assert_same_outcomes(functions, [(x,) for x in SPECIAL], device)


@pytest.mark.large_in_float64
def test_pythons_floats_raise_where_cpythons_do(device):
    few = [0.0, 1.0, -1.0, -2.5, 3.0, 1e200, math.inf, math.nan]
    cases = [case for case in itertools.product(few, repeat=2) if case != (-2.5, 1e200)]
    assert_same_outcomes(tuple(TWO), cases, device)


def test_they_raise_in_float32_too(device):
    functions = math.sqrt, math.log, math.exp, lambda x: 1 / x
    assert_same_outcomes(functions, [(-1.0,), (0.0,), (2.0,), (800.0,)], device, "float32")


def test_an_error_is_not_lost_in_a_maximum(anywhere):
    with pytest.raises(ValueError, match=r"math domain error \(row 1\)"):
        fuse(lambda x: max(0.0, math.sqrt(x))).map([1.0, -1.0], device=anywhere)
    with pytest.raises(ZeroDivisionError, match=r"float division by zero \(row 1\)"):
        fuse(lambda x: min(1.0 / x, 5.0)).map([1.0, 0.0], device=anywhere)


def test_numpys_numbers_give_infinity_and_nan(device):
    def function(x, n):
        floats = 1.0 / x, x % 0.0, x // 0.0, (x - 1) ** 0.5, x**-1, np.sqrt(x - 1), np.exp(x + 800)
        return floats, 1 / n, 5 // n, 5 % n, np.divide(1.0, float(x))

    assert_matches_cpython(function, np.zeros(1), np.int64(0), device=device)


def test_whether_a_division_raises_follows_the_path_taken(device):
    def carried(count, values):
        total = 0.0
        for value in values[:count]:
            total += value
        return 1 / total

    def listed(count, values):
        items = [0.0] * 20
        for i in range(count):
            items[i] = values[i]
        return 1 / items[1]

    def chosen(count, values):
        return 1 / max(0.0 - count, values[0])

    for function in carried, listed, chosen:
        assert fuse(function).map([2], np.zeros(3), device=device)[0] == math.inf
        with pytest.raises(ZeroDivisionError, match="row 1"):
            fuse(function).map([2, 0], np.zeros(3), device=device)


def test_a_function_that_the_library_calls_still_raises(device):
    with pytest.raises(ZeroDivisionError):
        fuse(lambda x: functools.reduce(operator.truediv, [1.0, x])).map([0.0], device=device)
    with pytest.raises(ValueError, match="math domain error"):
        fuse(lambda x: sum(map(math.log, [1.0, x]))).map([0.0], device=device)


# Integers

NARROW = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32


def wrapping(row):
    a, b = row
    total = 0
    for value in row:
        total = total * 3 + value
    changed = row.copy()
    changed += 100
    results = a + b, a - b, a * b, -a, abs(a), ~a, a // b, a % b, a << 3, a >> b, a**3, a ^ b
    return *results, a / b, a < b, a + 1, a + 0.5, int(a) * int(b), total, changed, row.sum()


@pytest.mark.parametrize("dtype", [*NARROW, np.int64, np.uint64])
def test_numpys_integers_wrap_as_they_do_there(dtype, device):
    def few(row):
        a, b = row
        return a + b, a - b, a * b, -a, abs(a), ~a, a // b, a % b, a << 3, a >> b, a**3, a < b

    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [low, low + 1, 0, 1, 7, high // 2 + 1, high] + [-1] * (low < 0)
    rows = np.array(list(itertools.product(edges, repeat=2)), dtype)
    if dtype is np.uint32:
        rows = rows[rows.astype(float).prod(1) < 2**63]
    function = wrapping if dtype in NARROW else few
    actual, expected = fuse(function).map(rows, device=device), in_cpython(function, rows)
    assert_same(actual, expected)
    assert [each.dtype for each in actual[:12]] == [each.dtype for each in expected[:12]]


def test_a_python_integer_must_fit_a_narrow_one(device):
    assert fuse(lambda a, n: a + n).map(np.uint8([2]), 255, device=device).tolist() == [1]
    for function in lambda a, n: a + n, lambda a, n: np.uint8(n), lambda a, n: a + 300:
        with pytest.raises(OverflowError, match="out of bounds for uint8"):
            fuse(function).map(np.uint8([0]), 256, device=device)


def test_mixed_signs_compare_and_promote_as_in_numpy(device):
    def function(n, a, b):
        return n < a, a <= n, n == a, n < b, b == n, np.int32(n) + a, b + 1, np.int64(n) + b

    for a, b in (np.uint32(2**32 - 1), np.uint64(2**64 - 1)), (np.uint32(3), np.uint64(3)):
        assert_matches_cpython(function, [-1, 3, 2**31 - 1], a, b, device=device)


def test_a_hash_in_uint64(anywhere):
    def split_mix(state):
        for _ in range(3):
            state += 0x9E3779B97F4A7C15
            z = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
            z = (z ^ (z >> 27)) * 0x94D049BB133111EB
        return z ^ (z >> 31)

    assert_matches_cpython(split_mix, np.arange(20, dtype=np.uint64), device=anywhere)


def test_integers_that_outgrow_32_bits_midway(anywhere):
    def collatz(n):
        peak, history = n, []
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            peak = max(peak, n)
            history.append(n)
        return peak, len(history), history[len(history) // 2]

    assert_matches_cpython(collatz, [27, 159487, 1410123943], device=anywhere)


def test_ranges_and_indices_of_64_bits(device):
    def function(n, values):
        factor = 0
        for factor in range(2, n):
            if n % factor == 0:
                break
        steps = [i for i in range(n, n + 30, 7)]  # noqa: C416
        far = range(0, 10**12, 10**9)[values[0]]
        return factor, steps[-1], far, len(values[:n]), len(range(n)), sum(range(n - 2, n))

    assert_matches_cpython(function, [91, 10**12 + 1, 2**40], np.arange(5, 9), device=device)
    assert_matches_cpython(lambda n: n + 1, range(2**40, 2**41, 2**38), device=device)
    with pytest.raises(IndexError, match="row 1"):
        fuse(lambda i, a: a[i]).map([1, 2**32 + 1], np.ones(3), device=device)


def test_a_long_integer_is_compared_with_a_float_exactly(device):
    def function(n, x):
        return n == x, n < x, x <= n, np.int64(n) == x, x < 2**53 + 1, x < sys.maxsize

    for x in 2.0**53, 2.0**63:
        assert_matches_cpython(function, [2**53, 2**53 + 1, 2**63 - 1, -5], x, device=device)


def test_digits_that_a_widened_integer_has_lost_are_not_made_up(device):
    def last_digit(n):
        best = 0.5 if n < 0 else n
        return best % 10

    assert fuse(last_digit).map([2**53 - 1], device=device)[0] == (2**53 - 1) % 10
    with pytest.raises(wgfuse.CompileError, match="too long for a float to hold exactly"):
        fuse(last_digit).map([2**53 + 1], device=device)


# Floats of both widths


def test_float32_data_is_promoted_as_in_numpy(anywhere):
    def function(row, scale, weights):
        x = row[0]
        narrow = x * scale, x + 1, np.sqrt(row), row.sum(), row.mean(), row @ row, np.exp(x)
        return *narrow, row * weights, math.sqrt(x), float(x) / 3, x * np.int64(3)

    args = np.float32([[0.1, 2.5], [70.0, 1e-3]]), 0.3, np.array([0.1, 0.7])
    actual, expected = fuse(function).map(*args, device=anywhere), in_cpython(function, *args)
    assert_same(actual, expected, rtol=None, atol=0)
    assert [each.dtype for each in actual] == [each.dtype for each in expected]


def test_products_that_decide_something_are_not_fused(anywhere):
    def function(a, b, c):
        return a * a - b * b, int(100 * c + 0.5), 0.1 * c + 0.2 >= a, c / 0.1, c * 0.1 * 3

    values = np.arange(1, 2000) / 1000 + 0.005
    actual = fuse(function).map(values, values, values, in_axes=0, device=anywhere)
    expected = [np.array(each) for each in zip(*map(function, *[values.tolist()] * 3), strict=True)]
    assert_same(actual, tuple(expected), rtol=0, atol=0)


@pytest.mark.large_in_float64
def test_whole_powers_keep_their_digits_and_their_range(device):
    def powers(x):
        return x**2, x**5, x**6, x**12, x**-1, x**-2, x**-6

    rows = np.array([*np.random.default_rng(0).uniform(0.5, 2, 2000), 1e155, 1e-154, 1e52])
    actual = fuse(powers).map(rows, device=device)
    for found, expected in zip(actual, in_cpython(powers, rows), strict=True):
        np.testing.assert_array_max_ulp(found, expected, 4)


def test_float64_keeps_its_brackets(device):
    def chains(x, p):
        a, b, c = x
        return a - b - c, a + (b + c), a + p + b - p, a / b / c, a * 0.3 * 0.7, 1 / a / a

    random = np.random.default_rng(0)
    rows = random.normal(size=(200, 3)) * 10.0 ** random.integers(-5, 5, (200, 3))
    found = fuse(chains).map(rows, 0.3, device=device)
    np.testing.assert_array_equal(found, in_cpython(chains, rows, 0.3))


def test_a_modular_product_by_doubling(device):
    def product(row):
        a, b, modulus = row
        result = 0
        for _ in range(63):
            result = (result - modulus + a * (b & 1)) % modulus
            a, b = (a - modulus + a) % modulus, b >> 1
        return result

    rows = np.sort(np.random.default_rng(0).integers(1, 2**63, (50, 3)) >> np.arange(50)[:, None])
    expected = [a * b % modulus for a, b, modulus in rows.tolist()]
    assert fuse(product).map(rows, device=device).tolist() == expected
