"""The distributions of `Stream`, against SciPy's."""

import numpy as np
import pytest
from scipy import stats
from support.expressions import assert_faults
from support.oracle import assert_same, in_cpython

import wgfuse
from wgfuse.core import sampling
from wgfuse.core.philox import philox
from wgfuse.core.random import Purpose

pytestmark = pytest.mark.numeric

COUNT = 100_000
LEVEL = 1e-4  # About a hundred samples are tested in all.


def assert_follows(sample, law):
    """Pearson's test, on bins of about equal probability and two in the far tails."""
    edges = np.unique(law.ppf([2e-4, *np.linspace(0, 1, 41)[1:-1], 1 - 2e-4]))
    edges = edges[law.cdf(edges) < 1 - 1e-4]
    expected = np.diff([0, *law.cdf(edges), 1]) * len(sample)
    observed = np.bincount(np.searchsorted(edges, sample), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > LEVEL, (law.dist.name, law.args)


def counts(i, rng, mean, n, p):
    return rng.poisson(mean), rng.binomial(n, p)


@pytest.mark.parametrize("dtype", [None, "float32"])
@pytest.mark.large_in_float64
def test_poisson_and_binomial_at_every_scale(dtype, device):
    cases = [(0.05, 1, 0.3), (3.0, 20, 0.9), (9.99, 10**9, 4e-9), (10.0, 20, 0.5)]
    cases += [
        (31.7, 100, 0.11),
        (1234.5, 5000, 0.75),
        (3e6, 8_000_000, 0.25),
        (2.0**30, 10**9, 0.5),
    ]
    for seed, (mean, n, p) in enumerate(cases):
        args = range(COUNT), wgfuse.Random(seed), mean, n, p
        arrivals, successes = wgfuse.fuse(counts, dtype=dtype).map(*args, device=device)
        assert_follows(arrivals, stats.poisson(mean))
        assert_follows(successes, stats.binom(n, p))


def test_counts_beyond_32_bits():
    """So far out, both laws are normal to well within what this sample could show."""
    for seed, mean in enumerate([1e12, 4e18]):
        args = range(COUNT), wgfuse.Random(seed), mean, int(2 * mean), 0.75
        arrivals, successes = wgfuse.fuse(counts).map(*args, device="cpu")
        assert_follows(arrivals - int(mean), stats.norm(0, mean**0.5))
        assert_follows(successes - int(1.5 * mean), stats.norm(0, (0.375 * mean) ** 0.5))
        assert stats.chisquare(np.bincount(arrivals % 16)).pvalue > LEVEL
    waits = wgfuse.fuse(lambda i, rng: rng.geometric(1e-13))
    assert_follows(waits.map(range(COUNT), wgfuse.Random(0), device="cpu"), stats.expon(0, 1e13))
    for parameters in (3e9, 1, 0.5), (1.0, 10**10, 0.5):
        with pytest.raises(ValueError, match="in float32"):
            wgfuse.fuse(counts, dtype="float32").map(
                [0], wgfuse.Random(0), *parameters, device="cpu"
            )


def test_the_height_of_the_poisson_law_is_right_to_rounding():
    source, mean = sampling.Source(None, single=False), 12.5
    heights = [sampling._log_poisson(source, k, k - mean, mean) for k in range(60)]
    expected = stats.poisson.logpmf(range(60), mean) + 0.5 * np.log(2 * np.pi * mean)
    np.testing.assert_allclose(heights, expected, 0, 1e-13)


def test_heavy_tails_reach_infinity_as_numpys_do():
    heavy = wgfuse.fuse(lambda i, rng: (rng.pareto(1e-4), rng.weibull(1e-4), rng.standard_t(1e-4)))
    assert np.isinf(heavy.map(range(99), wgfuse.Random(0), device="cpu")).any(1).all()


@pytest.mark.large_in_float64
def test_counts_that_are_certain(device):
    for n, p, successes in (0, 0.5, 0), (7, 0.0, 0), (7, 1.0, 7):
        found = wgfuse.fuse(counts).map(range(9), wgfuse.Random(0), 0.0, n, p, device=device)
        assert_same(found, (np.zeros(9, int), np.full(9, successes)))


def gamma_family(i, rng, a):
    return rng.gamma(a, 2), rng.beta(a, 3), rng.standard_t(2 * a)


@pytest.mark.large_in_float64
def test_the_gamma_family_at_every_scale(device):
    for seed, a in enumerate([0.2, 1.0, 2.5, 400.0]):
        draws = wgfuse.fuse(gamma_family).map(range(COUNT), wgfuse.Random(seed), a, device=device)
        laws = stats.gamma(a, scale=2), stats.beta(a, 3), stats.t(2 * a)
        for sample, law in zip(draws, laws, strict=True):
            assert_follows(sample, law)


def others(i, rng):
    return (
        (rng.lognormal(1, 0.5), rng.laplace(1, 2), rng.gumbel(1, 2), rng.logistic(1, 2)),
        (rng.rayleigh(2), rng.standard_cauchy(), rng.triangular(1, 2, 5), rng.weibull(1.5)),
        (rng.pareto(3), rng.standard_exponential(), rng.standard_gamma(3), rng.chisquare(3)),
        (rng.noncentral_chisquare(0.8, 30), rng.negative_binomial(2.5, 0.1), rng.geometric(0.2)),
    )


def test_other_distributions():
    laws = [stats.lognorm(0.5, scale=np.e), stats.laplace(1, 2), stats.gumbel_r(1, 2)]
    laws += [stats.logistic(1, 2), stats.rayleigh(0, 2), stats.cauchy(), stats.triang(0.25, 1, 4)]
    laws += [stats.weibull_min(1.5), stats.lomax(3), stats.expon(), stats.gamma(3), stats.chi2(3)]
    laws += [stats.ncx2(0.8, 30), stats.nbinom(2.5, 0.1), stats.geom(0.2)]
    draws = wgfuse.fuse(others).map(range(COUNT), wgfuse.Random(0), device="gpu")
    for sample, law in zip(sum(draws, ()), laws, strict=True):
        assert_follows(sample, law)


SHARES = np.array([0.25, 0, 0.625, 0.125])
COVARIANCE = np.array([[2, -1], [-1, 3]])


def choices(i, rng):
    rows = np.arange(6).reshape(3, 2)
    rng.shuffle(rows)
    singles = rng.choice(4, p=SHARES), rng.choice([-1, 1]), rng.choice(rows)
    several = rng.choice(SHARES, 3), rng.choice(4, 3, replace=False, p=SHARES), rng.permutation(3)
    return singles, several


def splits(i, rng):
    return rng.multinomial(9, SHARES, 2)


def broadcast_counts(i, rng):
    return rng.poisson([[1], [50]], (2, 3))


@pytest.mark.parametrize("draws", [choices, splits, broadcast_counts])
@pytest.mark.large_in_float64
def test_a_replay_makes_the_same_draws(draws, device):
    args = range(50), wgfuse.Random(0)
    assert_same(wgfuse.fuse(draws).map(*args, device=device), in_cpython(draws, *args))


def test_choices_have_the_right_frequencies():
    draws = wgfuse.fuse(choices).map(range(COUNT), wgfuse.Random(1), device="gpu")
    (weighted, _, _), (_, distinct, order) = draws
    for picks in weighted, distinct[:, 0]:
        observed = np.bincount(picks)
        assert observed[1] == 0
        assert stats.chisquare(observed[[0, 2, 3]], SHARES[[0, 2, 3]] * COUNT).pvalue > LEVEL
    assert np.all(np.sort(distinct) == [0, 2, 3])
    _, orders = np.unique(order, axis=0, return_counts=True)
    assert len(orders) == 6
    assert stats.chisquare(orders).pvalue > LEVEL
    split = wgfuse.fuse(splits).map(range(COUNT), wgfuse.Random(1), device="gpu")
    assert np.all(split.sum(-1) == 9)
    for outcome in 0, 2, 3:
        assert_follows(split[:, 1, outcome], stats.binom(9, SHARES[outcome]))


def test_multivariate_normal():
    fused = wgfuse.fuse(lambda i, rng: rng.multivariate_normal([1, 2], COVARIANCE))
    draws = fused.map(range(COUNT), wgfuse.Random(0), device="gpu")
    for w in np.array([[1, 0], [0, 1], [1, 1]]):
        assert_follows(draws @ w, stats.norm(w @ [1, 2], np.sqrt(w @ COVARIANCE @ w)))


def wide_integers(row, rng):
    return rng.integers(int(row[0]), int(row[1]), endpoint=True), rng.integers(-(2**31), 2**31)


def test_integers_over_any_span_of_int32(device):
    spans = [
        (-(2**31), 2**31 - 1),
        (-(2**31), 2**31 - 2),
        (-2 * 10**9, 10**9 + 1),
        (-3, -3),
        (-5, 8),
    ]
    rows, rng = np.array(spans * 20), wgfuse.Random(3)
    drawn, anything = wgfuse.fuse(wide_integers).map(rows, rng, device=device)
    for row, (low, high) in enumerate(rows.tolist()):
        first, second, *_ = map(int, philox(0, row, 0, Purpose.MAP, *rng.key))
        assert drawn[row] == low + ((first << 32 | second) * (high - low + 1) >> 64)
    assert_same((drawn, anything), in_cpython(wide_integers, rows, rng))


def test_integers_over_any_span_of_int64(device):
    spans = [(-(2**63), 2**63 - 1), (0, 2**62 + 2**61), (-(2**40), 5), (2**50, 2**50 + 6), (1, 9)]
    rows, rng = np.array(spans * 2000), wgfuse.Random(3)
    drawn, anything = wgfuse.fuse(wide_integers).map(rows, rng, device=device)
    assert_same((drawn[:200], anything[:200]), in_cpython(wide_integers, rows[:200], rng))
    for i, (low, high) in enumerate(spans):
        parts = min(high - low + 1, 20)
        bins = [(n - low) * parts // (high - low + 1) for n in drawn[i :: len(spans)].tolist()]
        assert stats.chisquare(np.bincount(bins, minlength=parts)).pvalue > LEVEL
        assert max(bins) < parts


def each_kind(i, rng):
    exact = rng.random(), rng.uniform(-3, 7), rng.integers(-5, 1000), rng.permutation(9)[4]
    counted = rng.poisson(3.5), rng.poisson(400), rng.binomial(900, 0.3), rng.geometric(0.01)
    shaped = rng.normal(5, 1), rng.exponential(2), rng.gumbel(9), rng.gamma(0.7), rng.beta(2, 3)
    return (*exact, *counted, *shaped, rng.standard_t(5), rng.weibull(2), rng.pareto(3))


# What version 0.1 drew for rows 0 and 1 from the seed 2024, when every float was a float32.
RELEASED = """
    0.60368985 -0.3143673 984 8 3 388 246 15
    7.4924927 0.54527247 9.63364 0.7931362 0.12425107 0.6104098 0.95699924 0.117975704
    0.2849005 -2.2286527 525 5 3 405 266 58
    5.523264 0.92131627 11.438109 0.8531302 0.7433728 0.19611195 0.7984894 0.3193091
"""


@pytest.mark.parametrize("dtype", ["float32", None])
@pytest.mark.large_in_float64
def test_a_seed_gives_the_released_draws(dtype, device):
    """In float32 only the elementary functions, which vary with the device, may move a draw."""
    fused = wgfuse.fuse(each_kind, dtype=dtype)
    draws = np.transpose(fused.map(range(2), wgfuse.Random(2024), device=device))
    released = np.array(RELEASED.split(), np.float32).reshape(2, -1)
    np.testing.assert_allclose(draws, released, 5e-6)
    if dtype:
        assert np.array_equal(draws[:, :8], released[:, :8])


@pytest.mark.large_in_float64
def test_bad_parameters(device):
    cases = {
        "rng.poisson(x - 1)": (ValueError, "lam < 0,"),
        "rng.binomial(3, x * math.inf)": (ValueError, "p is NaN"),
        "rng.gamma(x - 1)": (ValueError, "shape < 0"),
        "rng.choice(2, p=[x, 0.5])": (ValueError, "sum to 1"),
        "rng.choice(2, 3, replace=False)": (ValueError, "larger sample"),
        "rng.choice(2, p=[x + 0.5, 0.500001])": (ValueError, "sum to 1"),
        "rng.integers(2**63 + 1)": (ValueError, "out of bounds for int64"),
        "rng.poisson(x + 1e19)": (ValueError, "above 9.2e18"),
    }
    assert_faults(cases, device, rng=wgfuse.Random(0))
