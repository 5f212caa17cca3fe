"""Loops that are run side by side on a guess, which a second loop checks."""

import math
import random

import numpy as np
import pytest
from support.effort import amount
from support.interpreted import IN_WORKGROUPS, assert_every_pass_keeps_the_meaning
from support.oracle import assert_same, in_cpython
from support.random_programs import function_from
from support.tuned import EAGER_WORKGROUPS, H100, in_workgroups, planning

import wgfuse
from wgfuse.compiler.passes.teams import hazards, variants
from wgfuse.compiler.targets import GpuTarget
from wgfuse.core.errors import Hazard
from wgfuse.fusion import mapping

EAGER = {hazards: {"FEWEST_PASSES": 4, "FEWEST_ELEMENTS": 4}, variants: {"MARGIN": math.inf}}
STREAMS = wgfuse.Random(3)


def grids(side):
    return np.random.default_rng(side).integers(1, 30, (2, side, side)).astype(float)


def shortest_paths(d, _):
    n, through = len(d), np.zeros(d.shape, int)
    for k in range(n):
        for i in range(n):
            if d[i, k] > 28:
                continue
            for j in range(n):
                if d[i, k] + d[k, j] < d[i, j]:
                    d[i, j], through[i, j] = d[i, k] + d[k, j], through[i, k] + 1
    return d, through


def intervals(m, _):
    """The cost of a chain of matrix products, as textbooks write it."""
    n, sizes = len(m), m[0].copy()
    for length in range(1, n):
        for i in range(n - length):
            j = i + length
            m[i, j] = math.inf
            for k in range(i, j):
                m[i, j] = min(m[i, j], m[i, k] + m[k + 1, j] + sizes[i] * sizes[k])
    return m


def red_black(u, _):
    n = len(u)
    for colour in range(4):
        for i in range(1, n - 1):
            for j in range(1 + (i + colour) % 2, n - 1, 2):
                u[i, j] = (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1]) / 4
    return u


def checkerboard(s, rng):
    n = len(s)
    for colour in range(4):
        for i in range(n):
            for j in range(n):
                if (i + j) % 2 != colour % 2:
                    continue
                near = s[(i + 1) % n, j] + s[i - 1, j] + s[i, (j + 1) % n] + s[i, j - 1]
                if rng.random() < near / 100:
                    s[i, j] = -s[i, j]
    return s


def on_a_torus(u, _):
    """Each cell needs the one before it."""
    n = len(u)
    for i in range(n):
        for j in range(n):
            u[i, j] = (u[i - 1, j] + u[i, j - 1] + u[(i + 1) % n, j]) / 4
    return u


def substitution(a, _):
    x = a.ravel().copy()
    for i in range(len(x)):
        x[i] = sum(x[j] for j in range(i)) % 7
    return x


INDEPENDENT = shortest_paths, intervals, red_black, checkerboard


def guesses(function, batch):
    compiled = wgfuse.fuse(function)._call((batch, STREAMS), {}, None).compile(GpuTarget(H100))
    return any(site.exception is Hazard for site in compiled.kernel.fault_sites)


@pytest.mark.parametrize("function", [*INDEPENDENT, on_a_torus, substitution])
def test_it_guesses_only_if_a_few_passes_show_no_hazard(function):
    assert guesses(function, grids(200)) == (function in INDEPENDENT)


def test_a_loop_whose_first_index_wraps_is_not_taken_to_be_rare():
    rows = np.zeros((2**16, 64, 64), "float32")
    assert wgfuse.fuse(on_a_torus)._call((rows, 0), {}, None).compile(GpuTarget(H100)).lanes == 1


@pytest.mark.parametrize("setting", amount(["workgroups"], IN_WORKGROUPS))
@pytest.mark.parametrize("function", amount([intervals], INDEPENDENT))
def test_no_pass_brings_in_a_race(function, setting):
    setting = IN_WORKGROUPS[setting]._replace(thresholds=IN_WORKGROUPS[setting].thresholds | EAGER)
    assert_every_pass_keeps_the_meaning(setting, function, grids(8)[:1], STREAMS, rtol=0, atol=0)


def on_a_device(function, batch):
    """Its results, and whether its guess held."""
    device, failed = in_workgroups(16, groups=2), []
    with planning(EAGER_WORKGROUPS | EAGER), pytest.MonkeyPatch.context() as patch:
        decide = mapping.decision_for
        patch.setattr(mapping, "decision_for", lambda it: failed.append(it) or decide(it))
        fused = wgfuse.fuse(function)
        return fused.map(batch, STREAMS, device=device), not failed


@pytest.mark.parametrize("function", INDEPENDENT)
def test_a_right_guess(function):
    found, held = on_a_device(function, grids(18))
    assert held
    assert_same(found, in_cpython(function, grids(18), STREAMS), rtol=0, atol=0)


NEGATIVE_CYCLE = grids(18)
NEGATIVE_CYCLE[1, 5, 5] = -1


@pytest.mark.parametrize(
    ("function", "batch"), [(shortest_paths, NEGATIVE_CYCLE), (checkerboard, grids(17))]
)
def test_a_wrong_guess_gives_pythons_answer(function, batch):
    found, held = on_a_device(function, batch)
    assert not held
    assert_same(found, in_cpython(function, batch, STREAMS), rtol=0, atol=0)


def guarded(d, _):
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])
                assert d[i, j] >= 0
    return d


def test_an_exception_is_the_loops_own():
    with pytest.raises(AssertionError, match="row 1"):
        on_a_device(guarded, NEGATIVE_CYCLE)


def random_update(chance):
    def near():
        places = ["i, k", "k, j", "i - 1, j", "i, (j + 1) % n", "j, i", "i - 2, j - 2", "k, k"]
        return f"{chance.choice('aab')}[{chance.choice(places)}]"

    guard = chance.choice(
        ["(i + j) % 2 == k % 2", "i > k and j > k", "i < j", f"{near()} > 9", "k"]
    )
    updates = [
        f"a[i, j] = min(a[i, j], {near()} + {near()})",
        f"a[i, j] = ({near()} + {near()}) % 13",
        f"if a[i, j] > {near()}: b[i, j] = {near()}",
        f"a[i, j] += 1; total += {near()}; a[i, j] -= 1",
        f"if {near()} < 5: continue",
    ]
    body = "".join(f"{' ' * 20}{line}\n" for line in chance.sample(updates, 2))
    source = f"""def update(a, _):
    n, b, total = len(a), a.T.copy(), 0.0
    for k in range(3):
        for i in range(n):
            for j in range(n):
                if {guard}:
{body}    return a, b, total
"""
    return function_from(source, "update"), source


@pytest.mark.parametrize("seed", range(amount(2, 10)))
def test_a_blind_guess_never_changes_an_answer(seed, monkeypatch):
    monkeypatch.setattr(hazards._DryRun, "succeeds", lambda self: True)
    function, source = random_update(random.Random(seed))
    found, _ = on_a_device(function, grids(6))
    assert_same(found, in_cpython(function, grids(6), STREAMS), rtol=0, atol=0, where=source)
