"""Arithmetic at its edges, against CPython and NumPy. Values arrive at run time, unfolded."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.expressions import function_of
from support.oracle import assert_matches_cpython, assert_same, in_cpython
from support.tuned import in_teams

import wgfuse

pytestmark = [pytest.mark.numeric, pytest.mark.sampled(8)]

INT32 = st.integers(-(2**31), 2**31 - 1)
SPECIAL = [0, -0.0, 1, -1, 0.5, -2.5, 3, -7.5, 2, 1e-30, 1e30, -3e38, np.inf, -np.inf, np.nan]
PAIRS = np.array(list(itertools.product(SPECIAL, repeat=2)), np.float32)
BOTH_WIDTHS = pytest.mark.parametrize("width", [np.float32, np.float64])


def integer_division(row):
    a, b = int(row[0]), int(row[1])
    return a // b, a % b, a % 768, a // 7, a % 8, a // -3, a >> (b % 40), a & b, a < b, ~a


@pytest.mark.parametrize("device", ["gpu", "cpu"])
@settings(max_examples=30)
@given(st.lists(st.tuples(INT32 | st.integers(-9, 9), INT32 | st.integers(-9, 9)), max_size=40))
def test_integers_divide_as_in_python(device, pairs):
    valid = [(a, b) for a, b in pairs if b and (a, b) != (-(2**31), -1)]
    rows = np.array([(-7, 2), (7, -2), (-1, 768), (-(2**31), 3), (5, -(2**31)), *valid])
    assert_matches_cpython(integer_division, rows, device=device)


def one_operation(row):
    which, a, b = int(row[0]), int(row[1]), int(row[2])
    if which < 3:
        return a + b if which == 0 else a - b if which == 1 else a * b
    if which < 6:
        return a << b % 40 if which == 3 else a ** (b % 40) if which == 4 else a // (b or 1)
    return -a if which == 6 else abs(a) if which == 7 else a + 5 if which == 8 else a - 5


EDGES = st.sampled_from([0, 1, -1, 2, -2, 31, 46340, 46341, -46341, 65536, 2**31 - 1, -(2**31)])
EDGES |= st.sampled_from([2**32, 3037000499, 3037000500, -3037000500, 2**63 - 1, -(2**63)])
INT64 = st.integers(-(2**63), 2**63 - 1)


@pytest.mark.parametrize("device", ["gpu", "cpu"])
@settings(max_examples=400)
@given(st.integers(0, 9), EDGES | INT32 | INT64, EDGES | INT32 | INT64)
def test_integers_are_right_or_overflow(device, which, a, b):
    expected, fused = one_operation([which, a, b]), wgfuse.fuse(one_operation)
    if -(2**63) <= expected < 2**63:
        assert fused.map([[which, a, b]], device=device).tolist() == [expected]
    else:
        with pytest.raises(OverflowError):
            fused.map([[which, a, b]], device=device)


def float_operators(row):
    a, b = row
    order = a < b, a <= b, a == b, a != b, not a > b, a == a, a != a
    extremes = min(a, b), max(a, b), np.minimum(a, b), np.maximum(a, b), np.clip(a, -1, 2)
    chosen = a if a < b else b, np.argmax(row), np.argmin(row), row.max(), bool(a)
    return a + b, a - b, a * b, a / b, a % b, a // b, np.arctan2(a, b), order, extremes, chosen


@BOTH_WIDTHS
def test_floats_at_infinity_zero_and_nan(width, device):
    assert_matches_cpython(float_operators, PAIRS.astype(width), device=device)


@BOTH_WIDTHS
@pytest.mark.parametrize(
    "expression",
    [
        "a < b or b <= a",
        "(not a < b) & (not b <= a)",
        "(a < b) | (a == b) | (a > b)",
        "a < 1 or a >= 1",
    ],
)
def test_opposite_comparisons_are_both_false_for_nan(expression, width, device):
    assert_matches_cpython(function_of(expression, "a, b = x"), PAIRS.astype(width), device=device)


def float_functions(x):
    kinds = np.isnan(x), np.isinf(x), np.isfinite(x), np.sign(x)
    whole = np.floor(x), np.ceil(x), np.trunc(x), np.round(x)
    waves = np.sin(x), np.cos(x), np.tanh(x), np.tanh(x * 100), np.arctan(x)
    return kinds, whole, waves, np.exp(x), np.log(x), np.log2(x), np.log10(x), np.sqrt(x), x**2


@BOTH_WIDTHS
@pytest.mark.large_in_float64
def test_functions_at_infinity_zero_and_nan(width, device):
    assert_matches_cpython(float_functions, np.array(SPECIAL, width), device=device, dtype=width)


def tempting_algebra(x):
    root, huge = np.sqrt(x), np.float32(1e20)
    nans = root**2, 1 / (root * root), x * 0, x - x, 0 / x, x / x, x + 1 - x
    total, lost = x + np.float32(1e8), np.float32(0)
    for _ in range(1000):  # Kahan summation.
        term = 1 - lost
        bigger = total + term
        total, lost = bigger, (bigger - total) - term
    return nans, np.arctan2(x * 0, -1), x * huge * huge, (x + 1e8) - 1e8, total - 1e8


def test_algebra_that_holds_only_for_real_numbers_is_not_applied(device):
    rows = np.float32([-2, 0, 1e-20, 3, np.inf, np.nan])
    assert_matches_cpython(tempting_algebra, rows, device=device, dtype="float32")


def test_nor_is_it_applied_to_float64(device):
    def function(x):
        root, total, lost = np.sqrt(x), x + 1e17, 0.0
        for _ in range(1000):
            term = 1 - lost
            bigger = total + term
            total, lost = bigger, (bigger - total) - term
        nans = root**2, x * 0, x - x, 0 / x, x / x, x + 1 - x
        return nans, x * 1e200 * 1e200, (x + 1e17) - 1e17, total - 1e17

    assert_matches_cpython(function, np.array([-2, 0, 1e-200, 3, np.inf, np.nan]), device=device)


@BOTH_WIDTHS
@pytest.mark.large_in_float64
def test_powers(width, device):
    bases = [0, 1, -1, 2, -3, 0.5, 10, np.inf, -np.inf, np.nan]
    exponents = [0, 1, 2, 3, -1, -2, 0.5, -1.5, 33, 34, np.inf, -np.inf, np.nan]
    rows = np.array(list(itertools.product(bases, exponents)), np.float32)
    actual = wgfuse.fuse(lambda row: row[0] ** row[1], dtype=width).map(rows, device=device)
    with np.errstate(all="ignore"):
        assert_same(actual, np.power(*rows.T.astype(float)), dtype=width)


@BOTH_WIDTHS
@pytest.mark.large_in_float64
def test_results_that_should_be_whole_are(width, device):
    def exact(row):
        a, b = row
        return a * b / b, int(a * b / a), math.sqrt(a * a), a * 10 / 10, (a % 7) ** (b % 5)

    rows = np.random.default_rng(0).integers(1, 2000, (5000, 2)).astype(float)
    actual = wgfuse.fuse(exact, dtype=width).map(rows, device=device)
    assert_same(actual, in_cpython(exact, rows), 0, 0, dtype=width)
    logs = wgfuse.fuse(lambda k: (math.log10(10.0**k), math.log2(2.0**k)), dtype=width)
    assert np.array_equal(logs.map(range(-9, 11), device=device), [range(-9, 11)] * 2)


def magnitudes(low, high, count=20_000):
    random = np.random.default_rng(0)
    sizes = np.exp(random.uniform(np.log(low), np.log(high), count))
    return (sizes * random.choice([-1, 1], count)).astype(np.float32)


def test_division_and_modulo_round_as_ieee_does(device):
    a, b = magnitudes(1e-10, 1e20), magnitudes(1e-10, 1e20)[::-1]
    fused = wgfuse.fuse(lambda a, b: (a / b, a % b, a // b))
    quotient, remainder, floor = fused.map(a, b, in_axes=0, device=device)
    np.testing.assert_array_equal(quotient, a / b)
    np.testing.assert_array_equal(remainder, a % b)
    np.testing.assert_allclose(floor, a // b, rtol=3e-7)
    assert fused.map([1.0], [0.1], in_axes=0, device=device)[2] == 1.0 // 0.1 == 9


def elementary(x):
    return np.sin(x), np.cos(x), np.tanh(x), np.log(abs(x)), np.arctan(x), np.sqrt(abs(x))


def test_elementary_functions_meet_their_documented_bounds(device):
    x = np.concatenate([magnitudes(1e-20, 1e38), magnitudes(0.01, 100), np.float32([1000])])
    sin, cos, *others = wgfuse.fuse(elementary).map(x, device=device)
    true_sin, true_cos, *truths = elementary(x.astype(float))
    assert_same((sin, cos), (true_sin, true_cos), rtol=0, atol=2e-7, dtype="float32")
    assert_same(sin[abs(x) < 3], true_sin[abs(x) < 3], rtol=3e-7, atol=0, dtype="float32")
    assert_same(tuple(others), tuple(truths), rtol=1e-6, atol=0, dtype="float32")


def test_exp_meets_its_documented_bound(device):
    x = magnitudes(1e-3, 80)
    error = (
        wgfuse.fuse(lambda x: math.exp(x), dtype="float32").map(x, device=device)
        / np.exp(x.astype(float))
        - 1
    )
    assert np.all(abs(error) < (3 + 2 * abs(x)) * 2.0**-23)


@pytest.mark.large_in_float64
def test_shortcuts_for_tame_operands_give_the_same_answers(device):
    def tame(x):
        small = np.clip(x, -5, 11)
        return small % 6.0, math.sin(small * 700), 1 / (2 + math.cos(x)), math.cos(small * 1e6)

    x = np.float32([-9, -5, -0.5, 0, 3, 6, 6.5, 11, 1e9, np.nan])
    source = wgfuse.fuse(tame).wgsl(x, dtype="float32").split("@compute")[0]
    for form in "wg_mod_near(", "wg_sincos_small(", "wg_div_moderate(", "wg_sincos(":
        assert form in source
    assert_matches_cpython(tame, x, device=device, dtype="float32")
    source = wgfuse.fuse(tame).wgsl(x.astype(float)).split("@compute")[0]
    for form in "wg_mod_near_f64(", "wg_sincos_small_f64(", "wg_sincos_f64(":
        assert form in source
    assert source.count("wg_check(") == 1  # Only the cosine of `x` itself can raise.
    assert_matches_cpython(tame, x.astype(float), device=device)


def test_a_real_gpus_forms_meet_the_same_bounds():
    x = np.concatenate([magnitudes(1e-20, 1e38), magnitudes(0.01, 100), np.float32(SPECIAL)])
    tanh = wgfuse.fuse(lambda x: np.tanh(x)).map(x, device=in_teams(1))
    assert_same(tanh, np.tanh(x.astype(float)), rtol=1e-6, atol=0, dtype="float32")


@BOTH_WIDTHS
def test_an_epsilon_is_added_after_the_sum_that_it_guards(width, device):
    def function(row, epsilon, settings):
        weights = row[:4], row[:4] * 2, row[:4] * 3, row[:4] * 4
        lasts = epsilon, 1e-9, settings[0], row[8]
        return tuple([w @ row[4:8] + last for w, last in zip(weights, lasts, strict=True)])

    args = np.array([[1.0, 2, 3, 4, 4, -2, 4, -3, 1e-9]]), 1e-9, np.array([1e-9])
    actual = wgfuse.fuse(function, dtype=width).map(*args, device=device)
    assert_same(actual, in_cpython(function, *args), atol=0, dtype=width)


def test_a_nan_in_a_bounded_divisor_is_not_lost(device):
    def function(row):
        return np.clip(row[0], 0, 1) % np.clip(row[1], 1, 2), np.sin(row[1]) % 3.0

    assert_matches_cpython(function, np.array([[0.5, np.nan], [0.5, 1.5]]), device=device)


def test_a_floor_quotient_of_zero_has_its_sign(device):
    rows = np.array(list(itertools.product([0.0, -0.0, 0.5, -0.5], [2.0, -2.0])))
    quotients = wgfuse.fuse(lambda row: row[0] // row[1]).map(rows, device=device)
    assert np.array_equal(np.signbit(quotients), np.signbit(rows[:, 0] // rows[:, 1]))


def test_a_long_chain_of_remainders_compiles(device):
    factors = tuple(range(2, 42))

    def function(state, steps):
        for i in range(steps):
            for factor in factors:
                state = (state * factor + i % 5) % 1009
        return state

    assert_matches_cpython(function, [1, 2], 3, device=device)
