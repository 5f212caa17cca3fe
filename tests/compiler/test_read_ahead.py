"""Merged passes and early loads, which a real GPU gets when rows are few."""

import numpy as np
import pytest
from support.oracle import assert_matches_cpython
from support.tuned import in_teams

import wgfuse

pytestmark = pytest.mark.sampled(4)


def scan(k, series, other):
    level, total = 0, 0
    for i in range(k, len(series)):
        level = (3 * level + series[i] - other[len(series) - 1 - i]) % 1009
        total += series[level % len(series)]
    return level, total


def until(limit, series):
    for i, value in enumerate(series):
        if value > limit:
            return i
    return -1


@pytest.mark.parametrize("length", [1, 7, 16, 45])
def test_every_pass_is_made_once_and_in_order(length):
    series, other = np.random.default_rng(length).integers(0, 99, (2, length))
    assert "ahead" in wgfuse.fuse(scan).wgsl(range(50), series, other, device=in_teams(1))
    assert_matches_cpython(scan, range(50), series, other, device=in_teams(1))
    assert_matches_cpython(until, range(0, 100, 7), series, device=in_teams(1))


def test_only_the_pass_that_reads_past_the_end_faults():
    with pytest.raises(IndexError, match="row 2"):
        wgfuse.fuse(scan).map([9, 8, 7], np.ones(40, int), np.ones(32, int), device=in_teams(1))
