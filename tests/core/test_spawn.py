"""`Stream.spawn`: the same streams in CPython and in kernels, and independent ones."""

import copy

import numpy as np
import pytest
from scipy import stats
from support.oracle import assert_same, in_cpython
from support.tuned import at_default_limits, compiled_for

import wgfuse

RNG = wgfuse.Random(11)


def walk(rng):
    steps = 1
    while rng.random() < 0.7:
        steps += 1
    return steps


def looped_over(row, rng):
    a, b = rng.spawn(2)
    found, children = np.zeros(row, int), rng.spawn(row)
    for i, child in enumerate(children):
        found[i] = walk(child) * len(children)
    weighted = sum(w * walk(child) for w, child in zip(range(50), rng.spawn(60), strict=False))
    nested = np.array([[walk(inner) for inner in outer.spawn(2)] for outer in rng.spawn(30)])
    return a.random(), b.random(), a.random(), found.sum(), weighted, nested, rng.random()


def returned_to(row, rng):
    children, total = rng.spawn(row + 2), 0
    for step in range(3):
        for child in children:
            total += walk(child) + (child.triangular(0, 1, 1) < 0.5)
        total += children[-1].integers(99) + children[step % 2].spawn(2)[1].integers(99)
    for child in children[1::2]:
        total = 3 * total % 1009 + child.integers(99)
    twin = copy.copy(children[0])
    return total, twin.random(), children[0].random()


def replaced(row, rng):
    children, total = rng.spawn(3), 0
    for step in range(4):
        if (step + row) % 2:
            children = rng.spawn(3)
        total += sum(child.integers(99) for child in children)
    return total


class Walker:
    def __init__(self, rng):
        self.rng, self.place = rng, 0


def held_by_objects(row, rng):
    walkers = [Walker(child) for child in rng.spawn(3)]
    for _ in range(3):
        for walker in walkers:
            walker.place += walker.rng.integers(99)
    return [walker.place for walker in walkers]


@pytest.mark.parametrize("function", [looped_over, returned_to, replaced, held_by_objects])
def test_a_kernel_spawns_what_cpython_does(function, device):
    actual = wgfuse.fuse(function).map(range(6), RNG, device=device)
    assert_same(actual, in_cpython(function, range(6), RNG), rtol=0, atol=0)


def test_spawning_takes_none_of_the_parents_draws():
    plain, parent = RNG.stream(0), RNG.stream(0)
    first = parent.random()
    parent.spawn(3)[1].random()
    assert [first, *parent.random(9)] == list(plain.random(10))


def test_children_keep_their_parents_precision():
    long, short = (RNG.stream(0, dtype).spawn(1)[0].random() for dtype in (None, "float32"))
    assert long != short == np.floor(long * 2**24) / 2**24


def test_a_seed_gives_the_same_children_in_every_version():
    children = RNG.stream(5).spawn(2)
    draws = [child.integers(10**9) for child in (*children, *children[1].spawn(1))]
    assert draws == [453176387, 771314396, 504487342]


def test_one_loop_over_millions_needs_no_memory():
    def mean(row, rng, count):
        return sum(walk(child) for child in rng.spawn(count + row)) / count

    fused = wgfuse.fuse(mean)
    assert compiled_for(at_default_limits(), fused, range(1), RNG, 10**8).scratch_words < 100
    (found,) = fused.map(range(1), RNG, 2 * 10**6, device="cpu")
    assert abs(found - 1 / 0.3) < 4 * stats.geom(0.3).std() / np.sqrt(2 * 10**6)


def test_relatives_are_independent():
    def relatives(row, rng):
        (a, b), (c,) = rng.spawn(2), rng.spawn(1)
        (aa, ab), (ba,) = a.spawn(2), b.spawn(1)
        return np.array([each.random(2) for each in (rng, a, b, c, aa, ab, ba)]).reshape(-1)

    draws = wgfuse.fuse(relatives).map(range(20_001), RNG, device="cpu")
    assert len(np.unique(draws)) == draws.size
    assert stats.kstest(draws.reshape(-1), "uniform").pvalue > 0.001
    # Each draw against each other one, of its own row and of the next.
    table = np.hstack([draws[:-1], draws[1:, :1], draws[1:, 2:3]])
    scores = np.corrcoef(table.T)[np.triu_indices(table.shape[1], 1)] * np.sqrt(len(table))
    assert 0.001 < stats.chi2(len(scores)).sf(np.sum(scores**2)) < 0.999
    assert np.max(np.abs(scores)) < 4.5


def test_neighbouring_siblings_are_independent():
    firsts = wgfuse.fuse(lambda row, rng: np.array([c.integers(16) for c in rng.spawn(40_000)]))
    (draws,) = firsts.map(range(1), RNG, device="cpu")
    assert stats.chisquare(np.bincount(16 * draws[::2] + draws[1::2])).pvalue > 0.001


def test_faults(device):
    with pytest.raises(ValueError, match=r"n_children must be from 0 .*\(row 1\)"):
        wgfuse.fuse(lambda n, rng: len(rng.spawn(n))).map([0, -1], RNG, device=device)
    with pytest.raises(IndexError, match=r"list index out of range \(row 3\)"):
        wgfuse.fuse(lambda i, rng: rng.spawn(3)[i].random()).map(range(4), RNG, device=device)


def test_the_list_cannot_be_changed():
    with pytest.raises(wgfuse.CompileError, match=r"copy it with `list\(\.\.\.\)`"):
        wgfuse.fuse(lambda i, rng: rng.spawn(3).pop().random()).map(range(4), RNG, device="cpu")
