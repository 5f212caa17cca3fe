"""The manual's bounds for float64, against mpmath, and NumPy's special values."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special
from support.accuracy import Case, in_cpython, results, worst_error
from support.tuned import at_default_limits

from wgfuse.compiler.library.libm.angles import SMALL_ANGLE

WHOLE = np.arange(1.0, 200)
EXPONENTS = np.arange(-1074.0, 1024)
POWERS_OF_TWO = np.ldexp(1.0, np.arange(-1074, 1024))
POWERS_OF_TEN = [float(10**k) for k in range(23)]
LOG_LARGEST, LOG_NORMAL = math.log(np.finfo(float).max), math.log(np.finfo(float).tiny)


def at_least_one(truth):
    """The unit for a logarithm whose terms cancel: near zero, its error is absolute."""
    return math.ulp(max(abs(truth), 1))


# Exponentials, logarithms and powers


def exponents(s):
    edges = s.near(LOG_LARGEST, LOG_NORMAL, math.log(2) / 2, -math.log(2) / 2)
    return [s.between(-2, 2), s.between(-750, 715), s.signed(high=10), edges]


def positives(s):
    return [s.sizes(), s.sizes(high=-1020), s.between(0.5, 2), s.near(1), s.near(2**0.5, 0.5**0.5)]


def powers(s):
    bases = s.sizes(), s.between(0.6, 1.5), s.near(1) + 2**-52, s.near(2**0.5)
    whole_range = [(x, s.between(-750, 712) / np.log(x + (x == 1))) for x in bases]
    return [*whole_range, (s.between(0, 9), s.between(-9, 9)), (-s.sizes(-9, 9), s.whole(-99, 99))]


def halves(s):
    return [*positives(s), s.between(1, 4), s.sizes(-720, -680), s.sizes(680, 720)]


def pairs(s):
    ranges = (-1074, 1024), (-2, 2), (1020, 1024), (-1074, -1015), (460, 515), (-540, -460)
    return [(s.signed(*each), s.signed(*each)) for each in ranges]


def triples(s):
    return [(x, y, x * s.between(-1, 1)) for x, y in pairs(s)]


def log_sum(*terms):
    *rest, top = sorted(terms)
    return top + mp.log1p(sum(mp.exp(term - top) for term in rest))


EXACT_POWERS = [
    (10, np.arange(23)),
    (-3, np.arange(34)),
    (2, EXPONENTS),
    (8, 1 / 3),
    (WHOLE * WHOLE, 0.5),
    (np.geomspace(1e-320, 1e308, 200), 1),
]

POWERS = (
    Case("np.exp(x); math.exp(x)", 1, mp.exp, exponents),
    Case("np.expm1(x); math.expm1(x); special.expm1(x)", 2, mp.expm1, exponents),
    Case(
        "np.exp2(x); math.exp2(x)",
        1,
        lambda x: 2**x,
        lambda s: [s.between(-1080, 1030), s.signed(high=3)],
        [EXPONENTS],
    ),
    Case("np.log(x); math.log(x)", 1, mp.log, positives),
    Case("np.log2(x); math.log2(x)", 1, lambda x: mp.log(x, 2), positives, [POWERS_OF_TWO]),
    Case("np.log10(x); math.log10(x)", 1, mp.log10, positives, [POWERS_OF_TEN], libm_bound=2),
    Case(
        "np.log1p(x); math.log1p(x); special.log1p(x)",
        2,
        mp.log1p,
        lambda s: [s.sizes(), s.signed(-60, 0), s.between(-1, 2), s.sizes(-53, 0) - 1],
    ),
    Case("x ** y; math.pow(x, y)", 1, mp.power, powers, EXACT_POWERS),
    Case("x ** 1.5; np.power(x, 1.5)", 1, lambda x: x**1.5, halves, [WHOLE * WHOLE]),
    Case("x ** -1.5; np.power(x, -1.5)", 1, lambda x: x**-1.5, halves, [POWERS_OF_TWO[400:1740:2]]),
    Case("np.sqrt(x); math.sqrt(x)", 0.5, mp.sqrt, positives, [WHOLE * WHOLE]),
    Case(
        "np.cbrt(x); math.cbrt(x)",
        1,
        lambda x: mp.sign(x) * mp.cbrt(abs(x)),
        lambda s: [s.signed(), s.signed(high=-1020), s.signed(1020), s.between(1, 8)],
        [WHOLE**3, -((1000 * WHOLE + 1) ** 3), POWERS_OF_TWO[::3]],
    ),
)

SUMS = (
    Case(
        "np.hypot(x, y); math.hypot(x, y)",
        2,
        mp.hypot,
        pairs,
        [(3 * POWERS_OF_TWO[:-3:9], 4 * POWERS_OF_TWO[:-3:9])],
    ),
    Case(
        "math.hypot(x, y, z); math.dist((x, 0, z), (0, y, 0)); "
        "scipy.linalg.norm(np.array([x, y, z]), check_finite=False)",
        2,
        lambda *sides: mp.norm(sides),
        triples,
        special=[0, -1, 1e-300, 1e300, math.inf],
    ),
    Case(
        "np.linalg.norm(np.array([x, y, z]))",
        2,
        lambda *sides: mp.norm(sides),
        lambda s: [(s.signed(-500, 510), s.signed(-500, 510), s.signed(-500, 510))],
        special=[0, -1, 1e-300, 1e300, math.inf, math.nan],
    ),
    Case(
        "np.linalg.norm(np.array([x, y]), -3)",
        4,
        lambda x, y: 1 / mp.cbrt(abs(x) ** -3 + abs(y) ** -3),
        lambda s: [(s.signed(-2, 2), s.signed(-2, 2))],
    ),
    Case(
        "np.logaddexp(x, y); special.logsumexp([x, y])",
        2,
        log_sum,
        lambda s: [(s.signed(-9, high), s.signed(-9, high)) for high in (2, 10, 60)],
        special=[0, 1, -800, 1e300, math.inf, -math.inf, math.nan],
        unit=at_least_one,
    ),
    Case("np.logaddexp(0, x)", 3, lambda x: log_sum(0, x), exponents),
    Case("special.expit(x)", 3, lambda x: 1 / (1 + mp.exp(-x)), exponents),
    Case("special.log_expit(x)", 3, lambda x: -log_sum(0, -x), exponents),
    Case(
        "special.logit(x)",
        3,
        lambda p: mp.log(p / (1 - p)),
        lambda s: [s.between(0, 1), s.sizes(high=0), 1 - s.sizes(-53, 0), s.near(0.25, 0.5, 0.75)],
    ),
    Case(
        "special.xlogy(x, y)",
        2,
        lambda x, y: x * mp.log(y),
        lambda s: [(s.signed(), y) for y in positives(s)],
    ),
)


# Angles


def nearest_to_right_angles():
    """Of the small angles, those that a reduction with too few bits of π gets most wrong."""
    angles = np.arange(1, SMALL_ANGLE / (math.pi / 2)) * (math.pi / 2)
    angles = np.concatenate([angles, np.nextafter(angles, 0), np.nextafter(angles, math.inf)])
    return angles[np.argsort(abs(np.sin(2 * angles)) / angles)[:200]]


def small_angles(s):
    wide = s.between(-SMALL_ANGLE, SMALL_ANGLE)
    return [s.between(-7, 7), s.signed(high=17), wide, nearest_to_right_angles()]


def angles(s):
    with mp.workprec(200):
        multiples = [float(mp.pi / 2 * int(count)) for count in s.sizes(17, 50)]
    closest = [6381956970095103 * 2.0**797]  # No float64 is nearer to a multiple of π/2.
    return [*small_angles(s), s.signed(17), s.near(SMALL_ANGLE), multiples, closest]


def sines(s):
    return [s.between(-1, 1), s.signed(high=0), 1 - s.sizes(-53, 0), s.sizes(-53, 0) - 1]


def slopes(s):
    x = s.signed(-9, 9)
    return [*pairs(s), (x * s.near(0.5, 1, 2), x)]


def hyperbolic(s):
    return [s.between(-2, 2), s.between(-25, 25), s.signed(high=10), s.near(-710.4, 710.4)]


ANGLES = (
    Case("np.sin(x); math.sin(x)", 2, mp.sin, angles),
    Case("np.cos(x); math.cos(x)", 2, mp.cos, angles),
    Case("np.tan(x); math.tan(x)", 4, mp.tan, angles),
    # An angle that is known to be small takes a form with no branch.
    Case(f"np.sin(np.clip(x, -{SMALL_ANGLE}, {SMALL_ANGLE}))", 2, mp.sin, small_angles),
    Case(
        "np.sinc(x)",
        4,
        mp.sincpi,
        lambda s: [s.between(-9, 9), s.signed(-1000, 60), s.near(1, 2, -7, 1000)],
        special=[0, -0.0, 0.5, math.inf, math.nan],
    ),
    Case("np.arcsin(x); math.asin(x)", 3, mp.asin, sines),
    Case("np.arccos(x); math.acos(x)", 3, mp.acos, sines),
    Case("np.arctan(x); math.atan(x)", 2, mp.atan, lambda s: [s.signed(), s.between(-3, 3)]),
    Case("np.arctan2(x, y); math.atan2(x, y)", 2, mp.atan2, slopes),
)

HYPERBOLIC = (
    Case("np.sinh(x); math.sinh(x)", 3, mp.sinh, hyperbolic),
    Case("np.cosh(x); math.cosh(x)", 2, mp.cosh, hyperbolic),
    Case("np.tanh(x); math.tanh(x)", 3, mp.tanh, hyperbolic),
    Case(
        "np.arcsinh(x); math.asinh(x)",
        3,
        mp.asinh,
        lambda s: [s.signed(), s.signed(-60, 70), s.between(-2, 2)],
    ),
    Case(
        "np.arccosh(x); math.acosh(x)",
        4,
        mp.acosh,
        lambda s: [s.sizes(0), 1 + s.sizes(-52, 70), s.between(1, 3)],
    ),
    Case("np.arctanh(x); math.atanh(x)", 3, mp.atanh, sines),
)


# The error function and the normal distribution


def deviates(s):
    return [s.between(-2, 2), s.between(-9, 9), s.between(-40, 40), s.signed(high=70), s.near(1)]


def log_ndtr(x):
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x))


def ndtri(p):
    """Each of Newton's steps doubles the digits of SciPy's value."""
    z = mp.mpf(special.ndtri(float(p)))
    for _ in range(2):
        z -= (mp.ncdf(z) - p) / mp.npdf(z)
    return z


def probabilities(s):
    tails = s.sizes(high=-1), s.sizes(-20, -1), 1 - s.sizes(-53, -1)
    return [s.between(0, 1), *tails, s.near(0.5, 0.0017)]


NORMAL = (
    Case("special.erf(x); math.erf(x)", 2, mp.erf, deviates),
    Case("special.erfc(x); math.erfc(x)", 4, mp.erfc, lambda s: [*deviates(s), s.between(26, 28)]),
    Case("special.ndtr(x); stats.norm.cdf(x)", 4, mp.ncdf, deviates),
    Case("special.log_ndtr(x); stats.norm.logcdf(x)", 5, log_ndtr, deviates),
    Case("special.ndtri(x); stats.norm.ppf(x)", 4, ndtri, probabilities),
    Case("stats.norm.pdf(x)", 4, mp.npdf, deviates),
    Case("stats.norm.logpdf(x)", 2, lambda x: mp.log(mp.npdf(x)), deviates),
)


# The gamma function


def gammas(s):
    poles = s.whole(-185, 0) + s.signed(-44, -1)
    return [s.between(-8, 8), s.between(-190, 175), s.signed(high=0), poles, s.near(-8.1, 8, 171.6)]


def negatives(s):
    zeros = s.near(-2.4570247382208006, -2.7476826467274127, -3.14358088834998)
    poles = s.whole(-30, 0) + s.signed(-44, -1)
    return [s.between(-20, 0), -s.sizes(high=0), -np.floor(s.sizes(0, 50)) - 0.25, zeros, poles]


GAMMA = (
    Case(
        "special.gamma(x); math.gamma(x)",
        6,
        mp.gamma,
        lambda s: [x[(x > 0) | (x != np.floor(x))] for x in gammas(s)],
        [WHOLE[:171]],
    ),
    Case(
        "special.gammaln(x); math.lgamma(x)",
        4,
        mp.loggamma,
        lambda s: [s.sizes(), s.between(0, 3), s.between(3, 20), s.near(1, 2), s.near(1.25, 2.25)],
        [[1, 2]],
    ),
    # Below zero, the logarithm has zeros where the terms of the reflection formula cancel.
    Case(
        "special.gammaln(-abs(x))",
        4,
        lambda x: mp.log(abs(mp.gamma(x))),
        negatives,
        unit=lambda truth: math.ulp(truth) + 4e-15,
    ),
)


# Likelihoods


def log_poisson(k, mean):
    return k * mp.log(mean) - mean - mp.loggamma(k + 1)


def log_binomial(k, n, p):
    ways = mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)
    return ways + k * mp.log(p) + (n - k) * mp.log1p(-p)


def log_negative_binomial(k, n, p):
    return log_binomial(n, n + k, p) + mp.log(n / (n + k))


def log_student(x, df):
    peak = mp.loggamma((df + 1) / 2) - mp.loggamma(df / 2) - mp.log(df * mp.pi) / 2
    return peak - (df + 1) / 2 * mp.log1p(x * x / df)


def counts_around(s, mean, deviation):
    return np.floor(abs(mean + s.between(-6, 6) * deviation))


def poisson_counts(s):
    mean = s.sizes(-3, 45)
    likely, unlikely = counts_around(s, mean, mean**0.5), np.floor(mean * s.sizes(-3, 3))
    return [(likely, mean), (unlikely, mean), (s.whole(0, 30), s.sizes(high=10))]


def binomial_counts(s):
    n, p = np.floor(s.sizes(0, 45)), s.between(0, 1)
    likely = np.minimum(counts_around(s, n * p, (n * p * (1 - p)) ** 0.5), n)
    rare = (s.whole(0, 9), n + 9, 1 / (n + 9)), (n + s.whole(0, 9), n + 9, 1 - 1 / (n + 9))
    return [(likely, n, p), (np.floor(n * s.between(0, 1)), n, p), *rare]


def waiting_times(s):
    n, p = s.sizes(-6, 30), s.between(0, 1)
    return [(counts_around(s, n * (1 - p) / p, n**0.5 / p), n, p), (s.whole(0, 30), n, p)]


def per_unit_of_logarithm(truth):
    """The unit for a density, which is the exponential of its rounded logarithm."""
    return math.ulp(truth) * max(1, abs(math.log(truth))) if truth else math.ulp(0)


def likelihood(expression, truth, ranges):
    """The cases for the logarithm of a density, and for the density."""
    edges, density = [-1, 0, 0.5, 1, 3, math.nan], expression.replace("log", "")
    return (
        Case(expression, 8, truth, ranges, special=edges, unit=at_least_one),
        Case(
            density,
            16,
            lambda *arguments: mp.exp(truth(*arguments)),
            ranges,
            special=edges,
            unit=per_unit_of_logarithm,
        ),
    )


def student_deviates(s):
    return [(s.between(-4, 4), s.sizes(-4, 6)), (s.signed(-20, 60), s.sizes(-30, 60))]


LIKELIHOODS = (
    *likelihood("stats.poisson.logpmf(x, y)", log_poisson, poisson_counts),
    *likelihood("stats.binom.logpmf(x, y, z)", log_binomial, binomial_counts),
    *likelihood("stats.nbinom.logpmf(x, y, z)", log_negative_binomial, waiting_times),
    *likelihood("stats.t.logpdf(x, y)", log_student, student_deviates),
)

CASES = *POWERS, *SUMS, *ANGLES, *HYPERBOLIC, *NORMAL, *GAMMA, *LIKELIHOODS

# A software adapter takes long to compile these in integer arithmetic.
SLOW_TO_EMULATE = {GAMMA[-1], *LIKELIHOODS[1:]}

TRIALS = [
    pytest.param(
        case,
        device,
        id=f"{device}-{case.forms[0]}",
        marks=[pytest.mark.thorough] * (device == "emulated" and case in SLOW_TO_EMULATE),
    )
    for case in CASES
    for device in ("gpu", "emulated", "cpu")
]


def assert_special_values(form, rows, found):
    """`scipy.stats` gives a zero whichever sign its formula happens to, so that is not compared."""
    for row, actual, expected in zip(rows, found, in_cpython(form, rows), strict=True):
        if expected is not None:
            assert actual == pytest.approx(expected, rel=1e-12, abs=0, nan_ok=True), (form, row)
        if expected == 0 and not form.startswith("stats."):
            assert np.signbit(actual) == np.signbit(expected), (form, row)


@pytest.mark.sampled(10)
@pytest.mark.parametrize(("case", "device"), TRIALS)
def test_a_function_meets_its_bound_and_has_its_exact_and_special_values(case, device):
    bound = max(case.bound, case.libm_bound) if device == "cpu" else case.bound
    exact = [float(truth) for truth in case.truths["exact"]]
    for form, found in results(
        case, at_default_limits() if device == "emulated" else device
    ).items():
        error, arguments = worst_error(case, form, found["samples"])
        assert error <= bound, f"{form} is off by {error:.2f} ulp at {arguments}"
        np.testing.assert_array_equal(found["exact"], exact, form)
        assert_special_values(form, case.parts["special"], found["special"])
