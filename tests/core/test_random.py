import random

import numpy as np
import pytest
from scipy import stats
from support.oracle import assert_same, in_cpython

import wgfuse
from wgfuse.core.philox import philox
from wgfuse.core.random import Purpose

pytestmark = pytest.mark.numeric


def test_philox_gives_the_published_answers():
    """The known-answer vectors of Random123, the algorithm's reference implementation."""
    assert philox(0, 0, 0, 0, 0, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox(*[0xFFFFFFFF] * 6) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)
    digits_of_pi = 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0
    assert philox(*digits_of_pi) == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)


def words_in_order(seed, row, wanted):
    """The stream as version 0.1 had it: single words come from a queue, and blocks go past it."""
    blocks = (philox(counter, row, 0, Purpose.MAP, seed, 0) for counter in range(len(wanted)))
    queue = []
    for whole in wanted:
        queue += () if whole or queue else next(blocks)
        yield next(blocks)[0] if whole else queue.pop(0)


@pytest.mark.parametrize("seed", range(8))
def test_single_words_and_whole_blocks_keep_their_order(seed):
    chance = random.Random(seed)
    wanted = [chance.random() < seed / 8 for _ in range(200)]
    stream = wgfuse.Random(seed).stream(3, "float32")
    found = [stream.triangular(0, 1, 1) if whole else stream.random() for whole in wanted]
    units = [int(word >> 8) * 2.0**-24 for word in words_in_order(seed, 3, wanted)]
    assert found == [np.sqrt(u) if whole else u for u, whole in zip(units, wanted, strict=True)]


def test_a_stream_goes_on_past_32_bits_and_then_ends(device):
    def late(i, rng, position, sampling):
        rng._position = position  # It would take minutes to draw so many.
        return rng.random(3).sum() + (rng.weibull(1.0) > 99 if sampling else 0)

    fused, rng, last = wgfuse.fuse(late), wgfuse.Random(0), 2**34 - 4
    for args in (2**31 - 2, False), (last - 3, False), (last - 7, True):
        actual = fused.map(range(2), rng, *args, device=device)
        assert_same(actual, in_cpython(late, range(2), rng, *args), rtol=0, atol=0)
    for args in (last - 2, False), (last - 6, True):
        with pytest.raises(OverflowError, match="used up its stream"):
            fused.map(range(2), rng, *args, device=device)
        with pytest.raises(OverflowError, match="used up its stream"):
            late(0, rng.stream(0), *args)


def exact_draws(i, rng, high):
    total = 0
    for _ in range(i % 5):  # Rows use up different numbers of words.
        total += rng.integers(10)
    singles = rng.random(), rng.uniform(-0.1, high), rng.integers(-5, i), rng.integers(2**31)
    arrays = rng.uniform([0, 1], 3.3), rng.random((2, 2)), rng.integers(1, 6, 3, endpoint=True)
    return total, singles, arrays


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_uniform_and_integer_draws_are_bit_exact(seed, device):
    args = range(300), wgfuse.Random(seed), 7.7
    actual = wgfuse.fuse(exact_draws).map(*args, device=device)
    assert_same(actual, in_cpython(exact_draws, *args), rtol=0, atol=0)


def shaped_draws(i, rng):
    return rng.normal(1, 2), rng.standard_normal(2), rng.exponential(3), rng.normal(np.zeros(2))


@pytest.mark.large_in_float64
def test_other_draws_agree_to_rounding(device):
    args = range(300), wgfuse.Random(1)
    actual = wgfuse.fuse(shaped_draws).map(*args, device=device)
    assert_same(actual, in_cpython(shaped_draws, *args), rtol=1e-14, atol=1e-14)


def test_float32_draws_are_replayed_too(device):
    rng = wgfuse.Random(4)
    exact = wgfuse.fuse(lambda i, rng: (rng.random(), rng.uniform(-0.1, 7.7)), dtype="float32")
    streams = [rng.stream(row, dtype="float32") for row in range(300)]
    replayed = [(stream.random(), stream.uniform(-0.1, 7.7)) for stream in streams]
    assert np.array_equal(np.transpose(exact.map(range(300), rng, device=device)), replayed)


def test_a_float64_draw_has_53_bits_and_starts_with_the_float32_one():
    rng = wgfuse.Random(5)
    long, short = (rng.stream(0, dtype).random(4000) for dtype in (None, "float32"))
    assert np.array_equal(np.floor(long * 2**24), short * 2**24)
    steps = (long * 2**53).astype(int)
    assert np.array_equal(steps / 2**53, long)
    ones = [np.sum(steps >> place & 1) for place in range(53)]
    assert stats.chi2(53).sf(np.sum((np.array(ones) - 2000) ** 2 / 1000)) > 0.001


def test_one_draw_is_a_python_float_whatever_the_parameters():
    stream, single = wgfuse.Random(0).stream(0), np.float32(0.5)
    draws = stream.normal(single, single), stream.lognormal(single), stream.gamma(single, single)
    assert {type(draw) for draw in draws} == {float}


def test_distributions():
    rng = wgfuse.Random(2)
    normal, pair, exponential, _ = wgfuse.fuse(shaped_draws).map(range(200_000), rng, device="gpu")
    simple = wgfuse.fuse(lambda i, rng: (rng.random(), rng.integers(7)))
    uniform, integers = simple.map(range(200_000), rng, device="gpu")
    for sample, law in (normal, stats.norm(1, 2)), (exponential, stats.expon(0, 3)):
        assert stats.kstest(sample, law.cdf).pvalue > 0.001
    assert stats.kstest(uniform, "uniform").pvalue > 0.001
    assert stats.chisquare(np.bincount(integers)).pvalue > 0.001
    assert stats.pearsonr(*pair.T).pvalue > 0.001
    assert stats.pearsonr(uniform[1:], uniform[:-1]).pvalue > 0.001


def test_first_draws_of_neighbouring_seeds_are_independent():
    firsts = np.array([wgfuse.Random(seed).stream(0).random() for seed in range(2000)])
    assert stats.kstest(firsts, "uniform").pvalue > 0.001
    assert stats.pearsonr(firsts[1:], firsts[:-1]).pvalue > 0.001


def test_one_generator_passed_twice_is_one_stream():
    both, rng = wgfuse.fuse(lambda i, a, b: a.random() == b.random()), wgfuse.Random(0)
    assert not both.map(range(9), rng, rng, device="gpu").any()
    assert both.map(range(9), rng, wgfuse.Random(0), device="gpu").all()


def test_bad_parameters_raise_as_numpys_do():
    with pytest.raises(ValueError, match=r"scale < 0 \(row 2\)"):
        wgfuse.fuse(lambda s, rng: rng.normal(0, s)).map([1, 0, -1], wgfuse.Random(0), device="gpu")
    with pytest.raises(ValueError, match="low >= high"):
        wgfuse.Random(0).stream(0).integers(3, 3)


@pytest.mark.parametrize(
    ("seed", "error"), [(-1, ValueError), (2**64, ValueError), (0.5, TypeError)]
)
def test_bad_seeds(seed, error):
    with pytest.raises(error, match="A seed must be"):
        wgfuse.Random(seed)


def test_a_random_says_how_to_draw_from_it_in_plain_python():
    with pytest.raises(AttributeError, match=r"pass `rng.stream\(0\)`"):
        wgfuse.Random(0).normal()
