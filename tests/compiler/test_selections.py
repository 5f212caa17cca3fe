"""Work on the elements that a mask selects, done where they lie."""

import random

import numpy as np
import pytest
from support.effort import amount
from support.interpreted import IN_WORKGROUPS, assert_every_pass_keeps_the_meaning, watching
from support.oracle import assert_same, in_cpython
from support.random_programs import function_from
from support.tuned import EAGER_WORKGROUPS, in_workgroups, planning

import wgfuse

SETTING = IN_WORKGROUPS["workgroup"]
GRIDS = np.random.default_rng(0).integers(-9, 10, (3, 6, 9))
GRIDS[1], GRIDS[2] = abs(GRIDS[1]) + 1, -abs(GRIDS[2])  # All are selected, and none.

EXPANDED = [
    "a[m] *= -1",
    "a[m] = a[m] ** 2 + g[m]",
    "b[m] += 6 // a[m]",
    "m = ~m; b[m] = np.maximum(a[m], b[m])",
    "b[m] = table[a[m] % 5]",
    "total += np.sum(a[m] * b[m])",
    "for x in a[m]: total = (3 * total + x) % 101",
    "i, j = np.nonzero(m); b[i, j] = i - j",
]
PACKED = [
    "total += a[m] @ g.ravel()[: m.sum()]",
    "b[m] = a[m][::-1]",
    "b[m] = np.cumsum(a[m])[::-1]",
    "picked = a[m]; total += picked[0] if len(picked) else 0",
    "picked = a[m]\nfor _ in range(g[0, 0]): picked += 1\nb[m] = picked",
]


def program(statements):
    body = "".join(
        f"        {line}\n" for it in statements for line in ["m = a > 0", *it.split("\n")]
    )
    source = f"""def masked(g):
    a, b, total, table = g.copy(), np.ones_like(g), 0, np.array([3, 1, 4, 1, 5])
    for _ in range(2):
{body}    return a, b, total
"""
    return function_from(source, "masked"), source


def expands(function):
    names = []
    with watching(SETTING, lambda kernel, name: names.append(name)):
        wgfuse.fuse(function)._call((GRIDS,), {}, None).compile(SETTING.target)
    return "expand_selections" in names


@pytest.mark.parametrize("statement", EXPANDED + PACKED)
def test_only_elements_that_are_gone_through_in_order_stay_in_place(statement):
    function, _ = program([statement])
    assert expands(function) == (statement in EXPANDED)
    assert_same(wgfuse.fuse(function).map(GRIDS, device="cpu"), in_cpython(function, GRIDS))


@pytest.mark.parametrize("seed", range(amount(2, 8)))
def test_random_programs(seed):
    chance = random.Random(seed)
    function, source = program([*chance.sample(EXPANDED, 2), chance.choice(EXPANDED + PACKED)])
    assert_every_pass_keeps_the_meaning(SETTING, function, GRIDS[:1], note=f":\n{source}")
    with planning(EAGER_WORKGROUPS):
        actual = wgfuse.fuse(function).map(GRIDS, device=in_workgroups(8, groups=1 + seed % 2))
    assert_same(actual, in_cpython(function, GRIDS), where=source)


def looked_up(g, table):
    found, small = np.zeros_like(g), g < 5
    found[small] = table[g[small]]
    return found


@pytest.mark.parametrize("teamed", [False, True])
def test_only_a_selected_element_raises(teamed):
    device = in_workgroups(8) if teamed else "cpu"
    grids, table = abs(GRIDS) ** 9, np.arange(5) + 7
    with planning(EAGER_WORKGROUPS):
        fused = wgfuse.fuse(looked_up)
        assert_same(fused.map(grids, table, device=device), in_cpython(looked_up, grids, table))
        grids[1, 3, 3] = -6
        with pytest.raises(IndexError, match="row 1"):
            fused.map(grids, table, device=device)
