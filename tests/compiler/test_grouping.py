"""The sums of a few groups are made in one pass, and a team reduces many sums at once."""

import numpy as np
import pytest
from support.effort import rarely
from support.interpreted import IN_WORKGROUPS, assert_every_pass_keeps_the_meaning
from support.oracle import assert_matches_cpython
from support.tuned import in_workgroups

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.teams import grouping
from wgfuse.compiler.targets import gpu

# With shuffles among 4 lanes, sums go in packs of 3 and 4.
TWO_WORKGROUPS = IN_WORKGROUPS["workgroups"]._replace(
    target=IN_WORKGROUPS["workgroups"].target.retuned(lanes=(4,), workgroups=(8,))
)
POINTS = np.random.default_rng(0).integers(0, 9, (300, 2)).astype(float)


def k_means(start, points):
    centres = start.copy()
    for _ in range(3):
        labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        for k in range(len(centres)):
            if np.any(labels == k):
                centres[k] = points[labels == k].mean(axis=0)
    return centres


def adds_only_some_groups(start, points):
    """The total outlives the branch, so it cannot be made before the test."""
    total = 0.0
    for k in range(5):
        if np.sum(points[:, 0] == k) > start[k, 0]:
            for point in points:
                total += point[1] * k
    return total


def feeds_the_next_group(start, points):
    total = start[0, 0]
    for _ in range(5):
        total = np.sum(points[:, 0] < total) % 7 + 1.0
    return total


STARTS = np.array([[[1, 1], [7, 2], [50, 50], [4, 8], [8, 8]]], float)  # One cluster is empty.


@pytest.mark.parametrize(
    ("function", "passes_over_the_points"),
    [(k_means, 1), (adds_only_some_groups, 6), rarely(feeds_the_next_group, None)],
)
def test_sums_by_group(function, passes_over_the_points, monkeypatch):
    found = []

    def only_grouping(kernel, tuning, rewrites):
        """It is taken whether or not it pays."""
        variant = gpu.sum_groups_together(kernel)
        loops = (each for each in ir.walk((variant or kernel).body) if isinstance(each, ir.For))
        found.append(variant and sum(loop.count == ir.i32(40) for loop in loops))
        return variant or kernel

    monkeypatch.setattr(gpu, "choose_variant", only_grouping)
    monkeypatch.setattr(grouping, "FEWEST_TERMS", 40)
    assert_every_pass_keeps_the_meaning(TWO_WORKGROUPS, function, STARTS, POINTS[:40])
    assert found[-1] == passes_over_the_points


@pytest.mark.parametrize("team", [(16, 4, 4), rarely((32, 1, 4)), rarely((8, 2, 1))])
def test_k_means_in_a_team(team):
    assert_matches_cpython(k_means, STARTS, POINTS, device=in_workgroups(*team))
