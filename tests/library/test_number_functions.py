"""Functions of numbers, against `math`, NumPy and SciPy, and their bounds in float32."""

import itertools
import warnings

import numpy as np
import pytest
from support.expressions import assert_faults, assert_refused, function_of
from support.oracle import assert_same, in_cpython
from support.packing import map_each

import wgfuse

pytestmark = [pytest.mark.numeric, pytest.mark.sampled(6)]

EDGES = [
    0,
    -0.0,
    1,
    -1,
    2,
    -2,
    0.5,
    -0.5,
    -2.5,
    3,
    1e-30,
    -1e-30,
    1e30,
    -3e38,
    np.inf,
    -np.inf,
    np.nan,
]
PAIRS = np.array(list(itertools.product(EDGES, repeat=2)))


def spread(low, high, count=1500):
    """Sizes from `low` to `high`, evenly in the logarithm, with both signs."""
    random = np.random.default_rng(0)
    return np.exp(random.uniform(np.log(low), np.log(high), count)) * random.choice([-1, 1], count)


NEAR_ONE = np.concatenate([1 + spread(1e-7, 0.5, 300), spread(1e-7, 0.5, 300) - 1])
TINY = 2e-38  # A GPU may flush anything smaller to zero.


def in_float32(value):
    if isinstance(value, tuple):
        return tuple(map(in_float32, value))
    return value.astype(np.float32).astype(float) if value.dtype.kind == "f" else value


def assert_in(dtype, expressions, rows, device, setup="", rtol=None, atol=None, packed=False):
    """`x` is a row. CPython gets the same values as the kernel, but works in float64."""
    held = in_float32 if dtype == "float32" else lambda value: value
    lines = list(map(str.strip, expressions.strip().splitlines()))
    functions = [function_of(line, setup) for line in lines]
    with warnings.catch_warnings(action="ignore"):
        given = held(rows)
        expectations = [held(in_cpython(function, given)) for function in functions]
    if packed:
        results = map_each(functions, given, device, dtype)
    else:
        results = (wgfuse.fuse(each, dtype=dtype).map(given, device=device) for each in functions)
    for line, actual, expected in zip(lines, results, expectations, strict=True):
        assert_same(actual, expected, rtol, atol, f"({line})", dtype)


in_both_precisions = pytest.mark.parametrize("dtype", [None, "float32"])


def test_functions_that_hold_their_accuracy_over_all_floats(device):
    expressions = """
        np.log1p(x)
        np.arcsin(x)
        np.arccos(x)
        np.arcsinh(x)
        np.arccosh(x)
        np.arctanh(x)
        np.cbrt(x)
        np.reciprocal(x)
        np.deg2rad(x)
        np.modf(x)
        np.frexp(x)
        np.nan_to_num(x, posinf=7, neginf=-7), np.nan_to_num(np.float32(x), nan=2)
        np.signbit(x), np.isposinf(x), np.isneginf(x), np.bool_(x), np.fix(x)
        special.erf(x)
        special.logit(x)
        special.ndtri(x)
    """
    rows = np.concatenate([EDGES, spread(1e-30, 1e37), spread(0.01, 10), NEAR_ONE])
    assert_in("float32", expressions, rows, device, rtol=1e-6, atol=TINY, packed=True)


EXPONENTIAL = """
    np.expm1(x)
    np.sinh(x)
    np.cosh(x)
    np.exp2(x)
    special.expit(x)
    special.log_expit(x)
    special.erfc(x)
    special.ndtr(x)
    special.log_ndtr(x)
"""


def test_functions_that_are_as_accurate_as_exp(device):
    near = np.concatenate([EDGES, spread(1e-30, 2), spread(0.1, 2)])
    assert_in("float32", EXPONENTIAL, near, device, rtol=1e-6, atol=TINY, packed=True)
    far = np.concatenate([spread(2, 200), [88.9, -89.3]])
    bound = (3 + 2 * 88) * 2.0**-23
    assert_in("float32", EXPONENTIAL, far, device, rtol=bound, atol=TINY, packed=True)


def test_gamma_functions(device):
    whole = np.arange(-3.0, 14)
    rows = np.concatenate([EDGES, whole, spread(1e-30, 1), spread(0.1, 60), NEAR_ONE, [-300.5]])
    assert_in("float32", "special.gamma(x)", rows, device, rtol=2e-6, atol=1e-36)
    assert_in("float32", "special.gamma(x)", whole, device, rtol=0, atol=0)
    positive = abs(np.concatenate([rows, spread(1, 1e36), 1 + NEAR_ONE]))
    assert_in("float32", "special.gammaln(x)", positive, device, rtol=2e-6, atol=0)
    assert_in("float32", "special.gammaln(x)", -positive, device, rtol=2e-6, atol=2e-6)


@in_both_precisions
@pytest.mark.large_in_float64
def test_functions_of_two_numbers_at_the_edges(device, dtype):
    expressions = """
        np.hypot(a, b), math.hypot(a, b, 2), math.dist((a, 1), [b, 2])
        np.fmod(a, b)
        np.logaddexp(a, b)
        np.fmin(a, b), np.fmax(a, b), np.heaviside(a, b), np.logical_xor(a, b)
        np.isclose(a, b), np.isclose(a, b, 0.6, equal_nan=True), np.allclose(x, [b, a])
        math.isclose(a, b), math.isclose(a, b, rel_tol=0.5), math.isclose(a, b, abs_tol=1)
        np.array_equal(x, [b, a]), np.array_equal(x, x, equal_nan=True), np.array_equal(x, [a])
        special.xlogy(a, b)
        special.logsumexp(x)
    """
    rtol, atol = (1e-6, TINY) if dtype else (1e-15, 0)
    assert_in(dtype, expressions, PAIRS, device, "a, b = x", rtol, atol)


@in_both_precisions
@pytest.mark.large_in_float64
def test_math_on_ordinary_numbers(device, dtype):
    expressions = """
        math.asin(u), math.acos(u), math.atanh(u), math.log1p(u), math.expm1(u), math.exp2(a)
        math.sinh(u), math.cosh(u), math.asinh(a), math.acosh(1 + b), math.cbrt(a)
        math.erf(u), math.erfc(u), math.gamma(b), math.lgamma(b), math.radians(a), math.degrees(a)
        math.fmod(a, b), math.remainder(a, b), math.modf(a), math.frexp(a), math.ldexp(a, int(b))
        math.prod(x), math.prod((k for k in range(1, 5)), start=2), math.fsum([1e9, a, -1e9, b])
        round(a), round(a, 1), round(float(a) / 8, 2), round(a * 90, -1), round(int(a * 20), -1)
        np.round(x, 1), np.around(x * 50, -1), x.round(), np.round(x.astype(int) * 5, -1)
        np.sinc(x), np.float_power(int(b) + 1, -2), np.divmod(x, 1.5), np.fmod(x.astype(int), 3)
        math.gamma(5), math.erf(0.5), round(2.675, 2), int("42"), int("ff", 16), int()
        np.select([x < -1, x < 1], [x, [5, 6]], 9), np.clip(x, max=1), x.clip(-1), np.clip(a, 0, 1)
    """
    random = np.random.default_rng(1)
    rows = np.column_stack([random.integers(-40, 40, 200) / 4, random.integers(1, 12, 200) / 2])
    assert_in(dtype, expressions, rows, device, "a, b = x\nu = a / 11")


@in_both_precisions
@pytest.mark.large_in_float64
def test_the_normal_distribution(device, dtype):
    expressions = """
        stats.norm.cdf(x), stats.norm.sf(a, 1, 2), stats.norm.pdf(a, scale=b)
        stats.norm.logpdf(x, loc=[0, 1], scale=2), stats.norm.logcdf(a), stats.norm.logsf(a)
        stats.norm.ppf(b), stats.norm.isf(q=b, loc=3), stats.norm.ppf(0.975)
        statistics.NormalDist().cdf(a), statistics.NormalDist(1, abs(b)).pdf(a)
        law.cdf(a), law.inv_cdf(0.01 + abs(b) / 3), law.zscore(a), law.variance
        special.softmax(x), special.log_softmax([x, 2 * x], axis=1), special.logsumexp([x, -x], 0)
    """
    rows = np.random.default_rng(2).uniform(-2, 2, (30, 2))
    setup = "a, b = x\nlaw = statistics.NormalDist(mu=2, sigma=3)"
    assert_in(dtype, expressions, rows, device, setup)


@in_both_precisions
@pytest.mark.large_in_float64
def test_likelihoods(device, dtype):
    expressions = """
        stats.t.logpdf(a, b), stats.t.pdf(x, df=5, loc=1, scale=2), stats.t.logpdf(a, 1e6)
        stats.poisson.logpmf(a, b), stats.poisson.pmf(k=a, mu=b)
        stats.binom.logpmf(a, 7, b / 4), stats.binom.pmf(a, n=3, p=0.25)
        stats.nbinom.logpmf(a, b, 0.25), stats.nbinom.pmf(a, 3, b / 4)
    """
    rows = np.array(list(itertools.product([-1, 0, 1, 2.5, 7, 30, np.nan], [-1, 0, 0.5, 3, 4, 40])))
    assert_in(dtype, expressions, rows, device, "a, b = x")


def test_the_large_terms_of_a_likelihood_cancel_before_they_round(device):
    expressions = "stats.poisson.logpmf(x + 9000, 9050), stats.binom.logpmf(x + 9000, 36000, 0.25)"
    assert_in("float32", expressions, np.arange(-300.0, 300, 7), device)


@pytest.mark.large_in_float64
def test_float32_data_is_worked_out_in_float64_and_rounded(device):
    function = function_of(
        "np.exp(x), np.sinh(x), np.arcsinh(x), special.erfc(x), special.gamma(x)"
    )
    x = spread(1e-3, 30).astype(np.float32)
    found = wgfuse.fuse(function).map(x, device=device)
    for actual, expected in zip(found, function(x.astype(float)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2.0**-24, atol=TINY)
        assert actual.dtype == np.float32


@pytest.mark.large_in_float64
def test_integer_functions(device):
    expressions = """
        math.gcd(a, b), math.gcd(a, b, 6), math.lcm(a % 999, b % 999), np.gcd(x, 12)
        math.isqrt(abs(a)), math.factorial(a % 13)
        math.perm(a % 12, b % 9), math.comb(a % 34, b % 34)
        pow(a, abs(b), 1000), pow(a, abs(b), b), pow(a % 100 + 1, -1, 2147483647), pow(3, 10**20, 7)
        special.comb(a % 50, b % 30), special.factorial(x % 20 - 1)
        special.comb(9, b % 12, exact=True)
        sum(2.0**k / math.factorial(k) * (a % 3) for k in range(30))
    """
    random = np.random.default_rng(3)
    rows = [*random.integers(-(2**31) + 1, 2**31, (60, 2)), (2**31 - 1, 1), (46340**2 - 1, 5)]
    rows += [(33, 16), (0, -7), (46340**2, 2**31 - 1)]
    assert_in(None, expressions, np.array(rows), device, "a, b = int(x[0]), int(x[1])")


def test_out_and_where(device):
    setup = """
        a, b, n = x.copy(), x.copy(), x.astype(int)
        np.clip(a, 0, 1, out=a)
        np.maximum(b[1:], b[:-1], b[1:])
    """
    expressions = """
        a, b, np.exp(x, out=np.empty(3)), np.add(1, 2, out=np.zeros(2)), np.cumsum(x, out=x * 0)
        np.divide(7, n, out=np.full(3, -1.0), where=n != 0)
    """
    assert_in(None, expressions, np.array([[-1, 0.5, 2], [3, 0, -2]]), device, setup)


@pytest.mark.large_in_float64
def test_faults(device):
    cases = {
        "math.factorial(int(x) + 21)": (OverflowError, "64 bits"),
        "math.factorial(int(x) - 1)": (ValueError, "not defined for negative values"),
        "math.comb(int(x) + 80, 40)": (OverflowError, "64 bits"),
        "math.isqrt(int(x) - 1)": (ValueError, "must be nonnegative"),
        "pow(2, 3, int(x))": (ValueError, "cannot be 0"),
        "pow(2, -1, int(x) + 4)": (ValueError, "not invertible"),
        "math.asin(x + 2)": (ValueError, "math domain error"),
        "math.gamma(x - 3)": (ValueError, "math domain error"),
        "math.sinh(x - 711)": (OverflowError, "math range error"),
        "int('one')": (ValueError, "invalid literal"),
        "statistics.NormalDist().inv_cdf(x)": (ValueError, "p must be in the range"),
    }
    assert_faults(cases, device)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("math.erf(x)", "This function takes a number, not an array"),
        ("math.factorial(x[0])", "An argument of `math.factorial` must be an integer"),
        ("math.gcd(x[0], 2)", "must be an integer"),
        ("np.exp(x, where=x > 0)", "With `where=` and no `out=`"),
        ("np.exp(x, out=np.zeros(3, int))", "`out=` holds int64"),
        ("np.exp(x, out=[0, 0, 0])", "`out=` must be an array, not a list"),
        ("np.sum(m, 0, out=x)", "unexpected keyword argument 'out'"),
        ("stats.t.cdf(x, 3)", "`scipy.stats.t.cdf` is not supported"),
        ("stats.norm.cdf(x, sigma=3)", "This call of `scipy.stats.norm.cdf` is wrong"),
        ("round(x[0], 1.5)", "The number of digits must be an integer"),
    ],
)
@pytest.mark.sampled(1)
def test_refusals(expression, problem):
    assert_refused(expression, problem)


def test_the_powers_of_an_inverse_square_force_in_float32(device):
    """They have forms of their own, which must keep the special values of the general power."""
    sizes = np.exp2(np.random.default_rng(0).uniform(-84, 84, 1000))
    x = np.float32([*sizes, 2.5e-26, 0, -0.0, -1, np.inf, -np.inf, np.nan])
    powers = wgfuse.fuse(lambda x: (x**1.5, x**-1.5), dtype="float32").map(x, device=device)
    for found, exponent in zip(powers, [1.5, -1.5], strict=True):
        with np.errstate(all="ignore"):
            expected = x.astype(float) ** exponent
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1.2e-38)
