"""Large stencils, whose tiles take several steps at once."""

import math
import random

import numpy as np
import pytest
from support.effort import amount
from support.interpreted import IN_WORKGROUPS, assert_every_pass_keeps_the_meaning
from support.oracle import assert_same, in_cpython
from support.random_stencils import random_stencil
from support.tuned import EAGER_WORKGROUPS, has_loop, in_workgroups, planning

import wgfuse
from wgfuse.compiler.passes.analysis.obstacles import BLOCK
from wgfuse.compiler.passes.teams import variants
from wgfuse.compiler.passes.teams.blocking import tiles, tilings

ROWS = np.array([[1, 2, 3], [2, 0, 40], [3, 1, -9]])
# Tiles are tiny, and blocks are as deep as they can be.
EAGER = {
    tiles: {"CELLS": range(16, 2**20), "FEWEST_STEPS": 1},
    tilings: {"TILES": [(8, 8)], "LINES": [(1, 12)], "MAX_DEPTH": 2, "BLOCK_CYCLES": 10**9},
    variants: {"MARGIN": math.inf},
}
SETTING = IN_WORKGROUPS["workgroups"]
SETTING = SETTING._replace(thresholds=SETTING.thresholds | EAGER)


def is_blocked(function, *args, target=None):
    return has_loop(BLOCK, function, *args, target=target)


def blocked_program(seed, faults=False):
    source_of_chance = random.Random(seed)
    with planning(SETTING.thresholds):
        while True:
            function, source = random_stencil(source_of_chance, faults)
            if is_blocked(function, ROWS, 3, target=SETTING.target):
                return function, source


@pytest.mark.parametrize("seed", range(amount(2, 12)))
def test_no_pass_brings_in_a_race(seed):
    function, source = blocked_program(seed)
    assert_every_pass_keeps_the_meaning(
        SETTING, function, ROWS[:1], 3, note=f":\n{source}", rtol=0, atol=0
    )


@pytest.mark.parametrize("seed", range(amount(2, 12)))
def test_random_programs_on_a_device(seed):
    function, source = blocked_program(f"device {seed}")
    device = in_workgroups(16, groups=[2, 8][seed % 2])
    with planning(EAGER_WORKGROUPS | EAGER):
        fused = wgfuse.fuse(function)
        for steps in 0, 2, 5, 7:
            expected = in_cpython(function, ROWS, steps)
            actual = fused.map(ROWS, steps, device=device)
            assert_same(actual, expected, rtol=0, atol=0, where=source)


@pytest.mark.parametrize("seed", range(amount(1, 8)))
def test_only_true_cells_raise(seed):
    function, source = blocked_program(f"faults {seed}", faults=True)
    with planning(EAGER_WORKGROUPS | EAGER):
        fused = wgfuse.fuse(function)
        for forbidden in range(0, 40, 3):
            outcomes, rows = [], np.array([[1, 2, forbidden]])
            for run in (
                lambda *args: in_cpython(function, *args),
                lambda *args: fused.map(*args, device=in_workgroups(16, groups=2)),
            ):
                try:
                    outcomes.append(run(rows, 4))
                except AssertionError:
                    outcomes.append(np.zeros(0))
            assert_same(*outcomes, rtol=0, atol=0, where=source)


def periodic(rate, u, steps):
    """The edges are copies of the rows and columns next to the opposite ones."""
    u = u.copy()
    for _ in range(steps):
        u[0, :] = u[-2, :]
        u[-1, :] = u[1, :]
        u[:, 0] = u[:, -2]
        u[:, -1] = u[:, 1]
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += rate * (around - 4 * u[1:-1, 1:-1])
    return u


def maxwell(courant, start, steps):
    """Yee's staggered grid, with a point source."""
    e, time = start.copy(), 0.0
    hx, hy = np.zeros_like(e[:, 1:]), np.zeros_like(e[1:, :])
    for _ in range(steps):
        hx -= courant * (e[:, 1:] - e[:, :-1])
        hy += courant * (e[1:, :] - e[:-1, :])
        e[1:-1, 1:-1] += courant * (hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1])
        time += courant
        e[40, 50] += math.sin(time)
    return e, time


def life(density, start, steps):
    alive = (start < density).astype(int)
    for _ in range(steps):
        near = sum(np.roll(np.roll(alive, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1))
        alive = ((near == 3) | ((alive == 1) & (near == 4))).astype(int)
    return alive


def jacobi(heat, start, steps):
    u, new = start.copy(), start.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + heat) / 4
        u, new = new, u
    return u


def string(rate, start, steps):
    u = start.ravel().copy()
    for _ in range(steps):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


CLASSICS = periodic, maxwell, life, jacobi, string
GRID = np.random.default_rng(0).random((400, 500))


@pytest.mark.parametrize("function", CLASSICS)
def test_a_gpu_cuts_a_large_grid_into_tiles(function):
    assert is_blocked(function, np.array([0.2]), GRID, 100)


@pytest.mark.parametrize("function", amount([maxwell], CLASSICS))
def test_whole_tiles_on_a_device(function):
    rows, grid = np.array([0.2, 0.3]), GRID[:90, :101].copy()
    device = in_workgroups(256, groups=4, words=8192)
    with planning(EAGER_WORKGROUPS | {variants: {"MARGIN": math.inf}}):
        actual = wgfuse.fuse(function).map(rows, grid, 25, device=device)
        text = wgfuse.fuse(function).explain(rows, grid, 25, device=device)
    assert "Tiles of the grid take several steps" in text
    assert_same(actual, in_cpython(function, rows, grid, 25))


def test_a_grid_that_one_workgroup_can_hold_stays_whole():
    assert not is_blocked(jacobi, np.array([0.2]), GRID[:64, :64], 100)
