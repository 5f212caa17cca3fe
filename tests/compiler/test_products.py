"""Products of matrices in a team: tiles of registers, padded rows, and overlaid arrays."""

import math

import numpy as np
import pytest
from support.interpreted import IN_WORKGROUPS, Call, assert_every_pass_keeps_the_meaning, watching
from support.oracle import assert_same, in_cpython
from support.tuned import EAGER_WORKGROUPS, in_workgroups, planning

import wgfuse
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes import manager
from wgfuse.compiler.passes.teams import splitting, tall_products, variants
from wgfuse.compiler.targets import GpuTarget
from wgfuse.compiler.targets import gpu as gpu_target
from wgfuse.core.tuning import Tuning
from wgfuse.fusion import cache


def whole_numbers(*shape):
    """Their sums are exact, in any order."""
    return np.random.default_rng(0).integers(-2, 3, shape).astype(float)


def powers(a):
    term, total = a @ a.T, np.eye(len(a))
    for _ in range(2):
        term = (term @ term) % 5
        total += term
    return total


def largest(a):
    return np.argmax(a.T @ a), np.abs(a @ a.T).sum()


def by_hand(a):
    c = a[:, :1] * a[:, 0]
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * a[j, k]
    return c


def chain(a):
    b = (a.T @ a) % 3
    c = (b @ b.T) % 5
    d = (c.T @ c) % 7
    return d @ d


def iterated(a):
    b, v = a % 3, a[0].copy()
    for _ in range(2):
        v = ((b @ v) @ a) % 7
    return v


def max_plus(a):
    v = a[:, 0].copy()
    for _ in range(2):
        w = (v[:, None] + a).max(axis=0)
        v = (a - w).min(axis=1) + (a > w).any(axis=1)
    return v


def all_pairs(a):
    x, v = a[:, :3].copy(), np.zeros((len(a), 3))
    for _ in range(2):
        for i in range(len(x)):
            offsets = x - x[i]
            v[i] += (offsets**2).sum(axis=1) % 3 @ offsets
        x += v % 2
    return v


PROGRAMS = [powers, largest, by_hand, chain, iterated, max_plus, all_pairs]


@pytest.mark.parametrize("setting", IN_WORKGROUPS)
@pytest.mark.parametrize("shape", [(8, 4), (5, 7), (4, 8)])
@pytest.mark.parametrize("function", PROGRAMS)
@pytest.mark.sampled(4)
def test_no_two_lanes_race(function, shape, setting):
    rows = whole_numbers(1, *shape)
    assert_every_pass_keeps_the_meaning(IN_WORKGROUPS[setting], function, rows, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shape", "team"), [((16, 32), (32, 1, 4)), ((37, 19), (32, 1, 1)), ((24, 50), (16, 4, 4))]
)
@pytest.mark.parametrize("function", PROGRAMS)
@pytest.mark.sampled(3)
def test_a_team_gives_numpys_answer(function, shape, team):
    rows = whole_numbers(3, *shape)
    with planning(EAGER_WORKGROUPS):
        found = wgfuse.fuse(function).map(rows, device=in_workgroups(*team))
    assert_same(found, in_cpython(function, rows), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("function", "array"), [(iterated, "parts"), (max_plus, "parts"), (by_hand, "transposed")]
)
def test_a_variant_is_right_whether_or_not_it_pays(function, array, monkeypatch):
    monkeypatch.setitem(EAGER_WORKGROUPS[variants], "MARGIN", math.inf)
    rows, setting = whole_numbers(1, 5, 7), IN_WORKGROUPS["workgroup"]
    names = set()
    with watching(setting, lambda kernel, name: names.update(array_names(kernel))):
        Call(setting, function, rows, ()).compile()
    assert array in names
    assert_every_pass_keeps_the_meaning(setting, function, rows, rtol=0, atol=0)


def test_sums_that_fill_a_workgroup_are_split_among_several(monkeypatch):
    monkeypatch.setitem(EAGER_WORKGROUPS[variants], "MARGIN", math.inf)
    monkeypatch.setattr(splitting, "LANES", 1)
    monkeypatch.setattr(splitting, "FEWEST_TERMS_IN_GRID", 2)
    rows, setting = whole_numbers(1, 7, 7), IN_WORKGROUPS["workgroups"]
    setting = setting._replace(target=setting.target.retuned(groups=(4,)))
    names = set()
    with watching(setting, lambda kernel, name: names.update(array_names(kernel))):
        Call(setting, iterated, rows, ()).compile()
    assert "parts" in names
    assert_every_pass_keeps_the_meaning(setting, iterated, rows, rtol=0, atol=0)


def weighted(a):
    return (a.T * a[:, 0]) @ a[:, :4] + np.eye(6, 4)


def in_place(a):
    c = a[:6].copy()
    for i in range(6):
        scale = a[i, 5]
        for j in range(6):
            for k in range(len(a)):
                c[i, j] += scale * a[k, i] * a[k, j]
    return c


@pytest.mark.parametrize("setting", IN_WORKGROUPS)
@pytest.mark.parametrize("function", [weighted, in_place])
def test_a_tall_product_makes_a_tile_of_sums_in_each_pass(function, setting, monkeypatch):
    def choose_variant(kernel, tuning, rewrites):
        tiled = tall_products.tile_tall_products(kernel)
        loops = (each for each in ir.walk(tiled.body) if isinstance(each, ir.For))
        sums.extend(len(ir.written(it.body)) for it in loops if it.count == ir.i32(13))
        return tiled

    monkeypatch.setattr(gpu_target, "choose_variant", choose_variant)
    for name, value in {"FEWEST_TERMS": 13, "TERMS_PER_SUM": 0, "MOST_WORDS": 12}.items():
        monkeypatch.setattr(tall_products, name, value)
    rows, sums = whole_numbers(1, 13, 6), []
    assert_every_pass_keeps_the_meaning(IN_WORKGROUPS[setting], function, rows, rtol=0, atol=0)
    assert 6 in sums


def test_a_tile_of_bodies_loads_only_the_other_body_at_each_pass(monkeypatch):
    def observe(kernel, step):
        if step.__name__ == "carry_values":
            loops = [each for each in ir.walk(kernel.body) if isinstance(each, ir.For)]
            (pairs,) = (it for it in loops if "mod" in {getattr(x, "op", "") for x in it.body[9:]})
            loads.extend(it for it in ir.accesses(pairs.body) if it.memory.name == "x")

    loads = []
    monkeypatch.setattr(manager, "OBSERVERS", [observe])
    call = wgfuse.fuse(all_pairs, dtype="float32")._call((np.ones((1, 4096, 3)),), {}, None)
    call.compile(GpuTarget(Tuning(workgroups=(256,), groups=(256,), threads=2**18)))
    assert len(loads) == 3


def array_names(kernel):
    return {access.memory.name for access in ir.accesses(kernel.body)}


def in_one_workgroup(function, shape, monkeypatch):
    """The kernel, as it is when it has just been given to 64 lanes."""

    def observe(kernel, step):
        if step.__name__ == "share_bases":
            found.append(kernel)

    found = []
    monkeypatch.setattr(manager, "OBSERVERS", [observe])
    cache.clear()
    call = wgfuse.fuse(function, dtype="float32")._call((np.ones((2, *shape)),), {}, None)
    call.compile(GpuTarget(Tuning(workgroups=(64,), workgroup_words=2500)))
    return found[0]


def test_a_tile_makes_two_multiplications_for_each_load(monkeypatch):
    kernel = in_one_workgroup(lambda a: a @ a.T, (32, 100), monkeypatch)
    (loop,) = (each for each in ir.walk(kernel.body) if isinstance(each, ir.For))
    loads = [each for each in ir.accesses(loop.body) if isinstance(each.memory, ir.Buffer)]
    assert (len(loads), len(ir.written(loop.body))) == (8, 16)


def test_three_matrices_fit_where_there_is_room_for_two(monkeypatch):
    shared = in_one_workgroup(chain, (32, 32), monkeypatch).shared
    assert [array.in_workgroup for array in shared] == [True, True]
    assert any(array.size > 32 * 32 for array in shared)  # Its columns are read, so it has gaps.
