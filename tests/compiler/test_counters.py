"""A workgroup counts into an array with atomic additions, unless a count may overflow."""

import numpy as np
import pytest
from support.interpreted import IN_WORKGROUPS, assert_every_pass_keeps_the_meaning
from support.oracle import assert_same, in_cpython
from support.tuned import EAGER_WORKGROUPS, in_workgroups, planning

import wgfuse

ROWS = np.random.default_rng(0).integers(0, 11, (2, 45))


def histogram(row):
    counts = np.arange(11)
    for _ in range(2):
        for value in row:
            counts[value] += 1
            if value > 5:
                counts[value - 6] += 2
    return counts


def large_counts(row):
    counts = np.zeros(11, int)
    for value in row:
        counts[value] += 2**29
    return counts


@pytest.mark.parametrize("setting", IN_WORKGROUPS)
def test_no_pass_brings_in_a_race(setting):
    assert_every_pass_keeps_the_meaning(IN_WORKGROUPS[setting], histogram, ROWS[:1])


@pytest.mark.parametrize(("function", "atomic"), [(histogram, True), (large_counts, False)])
def test_the_counts_are_pythons(function, atomic):
    fused, device = wgfuse.fuse(function), in_workgroups(8, 2)
    with planning(EAGER_WORKGROUPS):
        assert ("array<atomic<i32>" in fused.wgsl(ROWS, device=device)) == atomic
        assert_same(fused.map(ROWS, device=device), in_cpython(function, ROWS))
