"""Large stencils, whose tiles take several steps at once."""

import math
import random

import numpy as np
import pytest
from support.effort import amount
from support.interpreted import IN_WORKGROUPS, after_each_pass, assert_every_pass_keeps_the_meaning
from support.oracle import assert_same, in_cpython
from support.random_stencils import random_stencil
from support.tuned import EAGER_WORKGROUPS, H100, in_workgroups, planning

import wgfuse
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes import manager
from wgfuse.compiler.passes.analysis.obstacles import BLOCK
from wgfuse.compiler.passes.teams import costs, variants
from wgfuse.compiler.passes.teams.blocking import tiles, tilings
from wgfuse.compiler.targets import GpuTarget
from wgfuse.core.tuning import Tuning
from wgfuse.fusion import cache

ROWS = np.array([[1, 2, 3], [2, 0, 40], [3, 1, -9]])
STREAMS = wgfuse.Random(5)
# Tiles are tiny, and blocks are as deep as they can be.
EAGER = {
    tiles: {"CELLS": range(16, 2**20), "FEWEST_STEPS": 1},
    tilings: {"TILES": [(8, 8)], "LINES": [(1, 12)], "RESERVED_WORDS": 0, "MAX_DEPTH": 2},
    variants: {"MARGIN": math.inf},
}
EAGER[tilings] |= {"DISPATCH_CYCLES": 10**9}
SETTING = IN_WORKGROUPS["workgroups"]
SETTING = SETTING._replace(thresholds=SETTING.thresholds | EAGER)


def is_blocked(function, *args, target=None):
    found = []

    def observe(kernel, step):
        loops = (each for each in ir.walk(kernel.body) if isinstance(each, ir.For))
        found.append(any(loop.index.name == BLOCK for loop in loops))

    cache.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manager, "OBSERVERS", [*manager.OBSERVERS, observe])
        wgfuse.fuse(function)._call(args, {}, None).compile(target or GpuTarget(H100))
    return any(found)


def blocked_program(seed, faults=False):
    source_of_chance = random.Random(seed)
    with planning(SETTING.thresholds):
        while True:
            function, source = random_stencil(source_of_chance, faults)
            if is_blocked(function, ROWS, 3, STREAMS, target=SETTING.target):
                return function, source


@pytest.mark.parametrize("seed", range(amount(2, 12)))
def test_no_pass_brings_in_a_race(seed):
    function, source = blocked_program(seed)
    assert_every_pass_keeps_the_meaning(
        SETTING, function, ROWS[:1], 3, STREAMS, note=f":\n{source}", rtol=0, atol=0
    )


@pytest.mark.parametrize("seed", range(amount(2, 12)))
def test_random_programs_on_a_device(seed):
    function, source = blocked_program(f"device {seed}")
    device = in_workgroups(16, groups=[2, 8][seed % 2])
    with planning(EAGER_WORKGROUPS | EAGER):
        fused = wgfuse.fuse(function)
        for steps in 0, 2, 5, 7:
            expected = in_cpython(function, ROWS, steps, STREAMS)
            actual = fused.map(ROWS, steps, STREAMS, device=device)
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
                    outcomes.append(run(rows, 4, STREAMS))
                except AssertionError:
                    outcomes.append(np.zeros(0))
            assert_same(*outcomes, rtol=0, atol=0, where=source)
