"""A row's memory does not grow with the data, unless the function keeps an array that long."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from support.effort import examples
from support.oracle import assert_matches_cpython, assert_same, in_cpython
from support.random_programs import is_about_aliases, random_program
from support.tuned import on_one_thread

import wgfuse
from wgfuse.compiler.passes.gpu import placement
from wgfuse.compiler.targets import GpuTarget

pytestmark = pytest.mark.sampled(4)

LENGTH = 3000
SERIES = np.random.default_rng(0).integers(-8, 9, LENGTH) / 4  # Sums of these are exact.
ROWS = np.array([0.5, -1.25, 2.0])


def scratch_words(function, *args):
    """For each row, where a float is one word."""
    return on_one_thread(function, *args, dtype="float32").scratch_words


def squares(mu, y):
    return ((y - mu) ** 2).sum(), np.mean(np.abs(y - mu * y[::-1])), np.std(y * mu)


def residuals(mu, y):
    eps, variance = y - mu, 1.0
    for t in range(1, len(y)):
        variance = 0.5 * variance + 0.25 * eps[t - 1] ** 2 + eps[t] / 8
    return variance + eps[0]


def regression(mu, y):
    table, beta = y.reshape(-1, 2), np.array([mu, 1.0])
    return ((y[::2] - table @ beta) ** 2).sum()


def by_axes(mu, y):
    centred = y.reshape(-1, 3) - mu
    return centred.sum(axis=0), (centred.T * 2).max(), centred.reshape(-1)[::7].sum()


def in_a_loop(mu, y):
    total = 0.0
    for t in range(3):
        weights = np.exp(-abs(y - mu * t))
        total += (weights * y).max() / weights.max()
    return total


def gathered(mu, y):
    order = (np.arange(len(y)) * 7 + int(mu * 4)) % len(y)
    same = np.arange(len(y))
    return (y[order[order[5]]] + y[same[same[int(mu * 4)]]]), (y * (order > 9)).sum()


@pytest.mark.parametrize("function", [squares, residuals, regression, by_axes, in_a_loop, gathered])
def test_a_temporary_takes_no_memory(function, device):
    assert scratch_words(function, ROWS, SERIES) < 100
    assert_matches_cpython(function, ROWS, SERIES, device=device)


def source_changes(mu, y):
    own = y + mu
    doubled = own * 2
    own[5] = 100
    return doubled[5] + doubled.sum() + own.sum()


def source_changes_as_it_is_read(mu, y):
    own = y + mu
    own[1:] += own[:-1] * 2
    return own[-3:]


def from_the_last_pass(mu, y):
    total, previous = 0.0, y * 0
    for t in range(3):
        total += previous.sum()
        previous = y + mu * t
    return total


def running(mu, y):
    return np.cumsum(y - mu).max()


@pytest.mark.parametrize(
    "function", [source_changes, source_changes_as_it_is_read, from_the_last_pass, running]
)
def test_an_array_that_cannot_be_computed_again(function, device):
    assert_matches_cpython(function, ROWS, SERIES, device=device)


def test_a_fault_comes_from_an_element_that_is_never_read(device):
    @wgfuse.fuse
    def function(k, counts):
        return (counts * k).astype(int)[0]

    counts = np.arange(LENGTH)
    assert scratch_words(function, [1.0], counts) < 100
    with pytest.raises(OverflowError, match="row 1"):
        function.map([1.0, 2.0**60], counts, device=device)


def test_a_costly_array_that_is_read_often_is_kept():
    def function(mu, y):
        waves, total = np.sin(y * mu), 0.0
        for t in range(50, len(y)):
            total += waves[t - 50 : t].max()
        return total

    assert LENGTH <= scratch_words(function, ROWS, SERIES) < LENGTH + 100


def test_arrays_that_are_never_in_use_together_share_their_memory():
    def phase(y, k):
        own = y * k
        own[::2] = 1
        return own

    def function(mu, y):
        kept, total = phase(y, mu), 0.0
        for k in (1, 2, 3):
            total += phase(y, k).sum()
        return total, phase(y, 4)[-5:] + phase(y, 5)[:5], kept[:5]

    assert scratch_words(function, ROWS, SERIES) < 3 * LENGTH + 100
    assert_matches_cpython(function, ROWS, SERIES, device="gpu")


@examples(2, thorough=6)
@given(random=st.randoms(use_true_random=True))
def test_random_programs_with_every_array_taken_for_long(random, monkeypatch):
    monkeypatch.setattr(GpuTarget, "short_array", 0)
    monkeypatch.setattr(placement, "MAX_PRIVATE_WORDS", 0)
    function, source = random_program(random)
    rows = np.random.default_rng(0).integers(-9, 10, (24, 3))
    try:
        actual = wgfuse.fuse(function).map(rows, device="gpu")
    except wgfuse.CompileError as error:
        assert is_about_aliases(error), source
        reject()
    assert_same(actual, in_cpython(function, rows), rtol=0, atol=0, where=source)


def test_an_element_is_read_before_another_array_takes_its_place():
    def second_and_last(scale, y):
        return np.sort(scale * y[:100])[1], np.cumsum(y[:100])[-1], np.sort(y[:100])[-2]

    assert scratch_words(second_and_last, ROWS, SERIES) < 400  # A sort has a spare array.
    assert_matches_cpython(second_and_last, ROWS, SERIES, device="gpu")


def test_a_length_plus_a_window_has_room_from_the_start():
    def smoothed(window, y):
        sums = np.cumsum(np.convolve(y * 2, np.ones(window)))
        return sums[window] + sums[-window]

    y = np.tile(SERIES, 3)
    assert len(y) < scratch_words(smoothed, [3], y) < 2 * len(y)
    assert_matches_cpython(smoothed, [1, 50], y, device="cpu")
