"""A row keeps the class that it has in the batch, and its numbers keep theirs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from support.effort import rarely
from support.oracle import assert_matches_cpython

import wgfuse
from wgfuse import CompileError, fuse


class Reading(NamedTuple):
    time: int
    level: float
    valid: bool


LONG = [list(range(i, i + 40)) for i in range(3)]
GRIDS = [[[i * j + k for k in range(20)] for j in range(20)] for i in range(2)]
SEQUENCES = {
    "lists": [[1, 2, 3], [2, 4, 0]],
    "tuples": [(3, 1), (0, 2)],
    "one zero": [[0]],
    "booleans": [[True, True]],
    "long lists": LONG,
    "long tuples": list(map(tuple, LONG)),
}


def as_a_sequence(r):
    first, *rest = r
    joined = sum(r + r[:1]) - r[0], len(r * 2), r[0] + r[-1], first + len(rest), r[r[0] % len(r)]
    tests = 1 if r else 0, 2 in r, r == r[:], r != r[::-1], r < r[1:], r.count(2)
    classes = isinstance(r, list), isinstance(r, tuple), isinstance(r, Sequence)
    return joined, tests, classes, np.ones(len(r)) * r


@pytest.mark.parametrize(
    "name", [rarely(x) if x in ("one zero", "booleans") else x for x in SEQUENCES]
)
def test_a_list_or_a_tuple_stays_one(device, name):
    assert_matches_cpython(as_a_sequence, SEQUENCES[name], device=device)


@pytest.mark.parametrize("name", ["lists", "long lists"])
def test_a_row_changes_its_own_list(device, name):
    def change(r):
        r.append(3)
        r[0] = 9
        r.sort()
        return r.pop(), r

    before = repr(SEQUENCES[name])
    assert_matches_cpython(change, SEQUENCES[name], device=device)
    assert repr(SEQUENCES[name]) == before


def test_each_place_keeps_its_type(device):
    def read(row):
        reading, (weights, pair), history, z = row
        classes = isinstance(reading, Reading), isinstance(pair[0], int), reading.valid is True
        total = sum(each.time % 7 * each.level for each in history)
        return reading.time % 10, classes, weights * 2, pair * 2, total, z * z

    history = [Reading(2**60 + i, i / 4, True) for i in range(20)]
    batch = [(history[i], (np.arange(3.0) + i, [i, 0.5]), history, i + 1j) for i in range(2)]
    assert_matches_cpython(read, batch, device=device)


def test_a_long_list_of_lists_can_be_written_to(device):
    def change(grid):
        before = np.array(grid)
        grid[1][int(grid[0][1])] = 0.5
        return before.sum(), grid[1][1], sum(map(sum, grid))

    expected = [change([list(line) for line in grid]) for grid in GRIDS]
    assert list(zip(*fuse(change).map(GRIDS, device=device), strict=True)) == expected


def test_pythons_numbers_raise_and_numpys_do_not(device):
    invert = fuse(lambda r: 1 / r[0])
    assert invert.map([[np.float64(0)], [2.0]], device=device).tolist() == [np.inf, 0.5]
    with pytest.raises(ZeroDivisionError, match="row 1"):
        invert.map([[np.float64(0)], [0.0]], device=device)
    assert_matches_cpython(lambda r: r[0] + r[1], [[np.True_, np.True_]], device=device)


def test_a_batch_that_is_passed_twice_gives_one_row(device):
    def change(a, b):
        a.append(1)
        return len(b)

    assert fuse(change).map(LONG, LONG, in_axes=0, device=device).tolist() == [41] * 3


def test_series_as_rows_keep_pandas_meaning(device):
    rows = [pd.Series([1.0, np.nan, x]) for x in (2.0, 5.0)]
    assert_matches_cpython(lambda s: s.std(), rows, device=device)


def test_integers_among_floats_never_change_an_answer(device):
    assert_matches_cpython(lambda x: x // 2 + x, [3, 2.5], device=device)
    with pytest.raises(CompileError, match="exact class of this number is not known"):
        fuse(lambda x: isinstance(x, int)).map([1, 2.5], device=device)
    with pytest.raises(CompileError, match="too long for a float"):
        fuse(lambda x: x * x + 1 - x * x).map([10**9, 2.5], device=device)


@pytest.mark.parametrize(
    ("batch", "error", "text"),
    [
        ([2**60 + 1, 0.5], OverflowError, "too long for a float"),
        ([2**63, -1], OverflowError, "does not fit in 64 bits"),
        ([[1], [1, 2]], ValueError, "sequences of 1 and of 2 items"),
        ([[1], (1,)], TypeError, "list and tuple in the same place"),
        ([range(2)], TypeError, "holds a range"),
        ([pd.Series([1], ["a"]), pd.Series([1], ["b"])], TypeError, "all have one index"),
    ],
)
def test_rows_that_would_lose_their_meaning_are_refused(batch, error, text):
    with pytest.raises(error, match=f"Argument 1 cannot be split into rows.*{text}"):
        fuse(lambda r: 0).wgsl(batch)


@pytest.mark.parametrize("name", ["lists", "tuples", "long lists", "long tuples"])
def test_array_arithmetic_on_a_list_says_how_to_get_an_array(name):
    for function in lambda r: r - 1, lambda r: r * 0.5, lambda r: r.sum(), lambda r: r[0, 1]:
        with pytest.raises(CompileError, match=r"np\.array\(\.\.\.\)"):
            fuse(function).wgsl(SEQUENCES[name])


@pytest.mark.parametrize("length", [2, 20])
def test_a_list_that_a_row_holds_twice_cannot_be_changed(length):
    def change(grid):
        grid[0][0] = 1
        return grid[1][0]

    with pytest.raises(CompileError, match="Make a copy"):
        fuse(change).wgsl([[[0, 0]] * length])


@pytest.mark.parametrize("cls", [list, tuple])
def test_the_kernel_does_not_grow_with_a_long_row(cls):
    lengths = 70_000, 300_000  # Both are long enough to be sliced.
    short, long = (fuse(lambda r: sum(r) + r[3]).wgsl([cls([0.5] * n)]) for n in lengths)
    assert len(long) < 1.1 * len(short)


def test_split_series_must_have_the_same_labels(device):
    a, subtract = pd.Series([1.0, 2.0], ["x", "y"]), fuse(lambda p, q: p - q)
    assert subtract.map(a, a * 3, in_axes=0, device=device).tolist() == [-2, -4]
    for other in a[::-1], a.set_axis(["x", "z"]), a[::-1].to_frame():
        with pytest.raises(ValueError, match="Align them first"):
            subtract.map(a, other, in_axes=0, device=device)


def test_a_transposed_batch_is_told_how_long_its_rows_are():
    def ratio(row):
        beta, gamma = row
        return beta / gamma

    with pytest.raises(wgfuse.CompileError, match="unpacks 5,000 values into 2 names"):
        fuse(ratio).map(np.ones((2, 5000)))


def test_a_generator_that_was_split_is_told_how_to_be_shared():
    with pytest.raises(TypeError, match=r"not Random\. .* None in its place in `in_axes`"):
        fuse(lambda x, rng: x + rng.random()).map([1.0], wgfuse.Random(0), in_axes=0)
