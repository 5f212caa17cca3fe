"""The distributions of `Stream`, against SciPy's."""

import numpy as np
import pytest
from scipy import stats
from support.expressions import assert_faults
from support.oracle import assert_same, in_cpython

import wgfuse
from wgfuse.core.philox import philox
from wgfuse.core.random import Purpose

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


def test_poisson_and_binomial_at_every_scale(device):
    cases = [(0.05, 1, 0.3), (3.0, 20, 0.9), (9.99, 10**9, 4e-9), (10.0, 20, 0.5)]
    cases += [
        (31.7, 100, 0.11),
        (1234.5, 5000, 0.75),
        (3e6, 8_000_000, 0.25),
        (2.0**30, 10**9, 0.5),
    ]
    for seed, (mean, n, p) in enumerate(cases):
        args = range(COUNT), wgfuse.Random(seed), mean, n, p
        arrivals, successes = wgfuse.fuse(counts).map(*args, device=device)
        assert_follows(arrivals, stats.poisson(mean))
        assert_follows(successes, stats.binom(n, p))


def test_counts_that_are_certain(device):
    for n, p, successes in (0, 0.5, 0), (7, 0.0, 0), (7, 1.0, 7):
        found = wgfuse.fuse(counts).map(range(9), wgfuse.Random(0), 0.0, n, p, device=device)
        assert_same(found, (np.zeros(9, int), np.full(9, successes)))


def gamma_family(i, rng, a):
    return rng.gamma(a, 2), rng.beta(a, 3), rng.standard_t(2 * a)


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


def test_bad_parameters(device):
    cases = {
        "rng.poisson(x - 1)": (ValueError, "lam < 0,"),
        "rng.binomial(3, x / x)": (ValueError, "p is NaN"),
        "rng.gamma(x - 1)": (ValueError, "shape < 0"),
        "rng.choice(2, p=[x, 0.5])": (ValueError, "sum to 1"),
        "rng.choice(2, 3, replace=False)": (ValueError, "larger sample"),
        "rng.integers(2**32)": (OverflowError, "draws 32-bit integers"),
    }
    assert_faults(cases, device, rng=wgfuse.Random(0))
