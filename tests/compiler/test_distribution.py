"""Short loops over the planes of a grid, whose nests each get a loop of their own."""

import math

import numpy as np
import pytest
from support.interpreted import IN_WORKGROUPS, assert_every_pass_keeps_the_meaning
from support.tuned import H100

import wgfuse
from wgfuse.compiler.passes.teams import distribution, variants
from wgfuse.compiler.targets import GpuTarget

EAGER = {distribution: {"FEWEST_IN_NEST": 8, "PASSES": range(2, 5)}, variants: {"MARGIN": math.inf}}


def species(u):
    rates = np.array([0.5, 0.25, 0.125])
    for _ in range(2):
        for k in range(3):
            u[k, 1:-1] += rates[k] * (u[k, 2:] - 2 * u[k, 1:-1] + u[k, :-2])
        u[0] -= u[1] * u[2]
    return u


def food_chain(u):
    """Each plane needs the one before."""
    for k in range(1, 3):
        u[k, 1:-1] += u[k - 1, 2:] + u[k, :-2]
    return u


@pytest.mark.parametrize("function", [species, food_chain])
def test_no_pass_changes_the_meaning(function):
    setting = IN_WORKGROUPS["workgroups"]
    setting = setting._replace(thresholds=setting.thresholds | EAGER)
    planes = np.random.default_rng(0).integers(9, size=(1, 3, 8, 7)).astype(float)
    assert_every_pass_keeps_the_meaning(setting, function, planes, rtol=0, atol=0)


@pytest.mark.parametrize("function", [species, food_chain])
def test_only_planes_that_are_independent_are_divided_at_once(function, monkeypatch):
    made, distribute = [], distribution._distributed
    monkeypatch.setattr(distribution, "_distributed", lambda *it: made.append(0) or distribute(*it))
    wgfuse.fuse(function)._call((np.zeros((1, 3, 256, 256)),), {}, None).compile(GpuTarget(H100))
    assert bool(made) == (function is species)
