"""Every loop is made a long one, and given so little fuel that it pauses at nearly every pass."""

import math

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from support.effort import examples, rarely
from support.oracle import assert_matches_cpython, assert_same, in_cpython
from support.programs import CASES
from support.random_programs import is_about_aliases, random_program

import wgfuse
from wgfuse.compiler.passes.cpu import polling
from wgfuse.compiler.passes.gpu import slicing
from wgfuse.fusion import cache, mapping
from wgfuse.runtime import gpu, selection
from wgfuse.workloads.acrobot import POLICY, acrobot_euler

ROWS = np.random.default_rng(0).integers(-9, 10, (24, 3))
QUICK = ["collatz", "slices_that_differ_by_row", "the_data_picks_which_one_changes"]
OTHERS = [name for name in CASES if name not in QUICK]
PARTS = [QUICK, *(rarely(OTHERS[start::8]) for start in range(8))]  # For workers to share.


@pytest.fixture(scope="module")
def starved():
    info, adapter = next(iter(selection.adapters().items()))
    return gpu.GpuDevice(info, adapter, gpu.DEFAULT_LIMITS)


@pytest.fixture
def all_loops_are_long(monkeypatch):
    monkeypatch.setattr(slicing, "SHORT_FUEL", 0)
    monkeypatch.setattr(slicing, "GRAIN", 0)
    monkeypatch.setattr(polling, "POLL_FUEL", 16)
    cache.clear()
    yield
    cache.clear()


def with_fuel(device, fuel, function, *args):
    device.max_fuel = fuel
    mapping._idle.clear()
    return wgfuse.fuse(function).map(*args, device=device)


@pytest.mark.parametrize("names", PARTS)
def test_the_corpus(names, starved, all_loops_are_long):
    sliced = 0
    for name in names:
        function, batch, shared = CASES[name]
        if "wg_pause(" in wgfuse.fuse(function).wgsl(batch, *shared, device=starved):
            least, more = (with_fuel(starved, n, function, batch, *shared) for n in (1, 1000))
            np.testing.assert_equal(least, more, name)
            assert_same(least, in_cpython(function, batch, *shared), where=name)
            sliced += 1
    assert sliced >= 1


@examples(1, thorough=8)
@given(random=st.randoms(use_true_random=True))
def test_random_programs(random, starved, all_loops_are_long):
    function, source = random_program(random)
    try:
        results = [with_fuel(starved, fuel, function, ROWS) for fuel in (1, 23)]
    except wgfuse.CompileError as error:
        assert is_about_aliases(error), source
        reject()
    for result in results:
        assert_same(result, in_cpython(function, ROWS), rtol=0, atol=0, where=source)


def test_a_cpu_strip_that_is_left_early(all_loops_are_long):
    def first_multiple(k):
        for i in range(1, 40):
            if i % k == 0:
                return i
        return -1

    assert_matches_cpython(first_multiple, range(1, 45), device="cpu")


def test_vectors_survive_a_pause(starved, all_loops_are_long):
    def function(x, n):
        total = 0.0
        for _ in range(n):
            total += math.sin(x)  # Its sine and cosine are carried from the last pass.
            x = x * 0.5 + total * 0.125
            total += math.sin(x)
            for i in range(n):
                total += i
            total += math.cos(x)
        return total

    batch = np.float32([0.5, 2])
    assert_same(with_fuel(starved, 1, function, batch, 3), in_cpython(function, batch, 3))


def test_short_work_is_not_sliced():
    assert "scratch" not in acrobot_euler.wgsl(np.zeros((1, POLICY.genes)), dtype="float32")


@pytest.mark.parametrize(("dtype", "words"), [("float32", 2), ("float64", 3)])
def test_a_hot_loop_neither_counts_fuel_nor_saves_what_it_can_read_again(dtype, words):
    def rollout(weights, steps):
        x = 0.0
        for _ in range(steps):
            x = np.tanh(weights * x + 1).mean()
        return x

    source = wgfuse.fuse(rollout).wgsl(np.zeros((1, 16)), 5, dtype=dtype, device="gpu")
    body = source[source.index("fn rollout") : source.index("@compute")]
    loop, pause = body[body.index("for (") :].split("\n    }\n", 1)
    for slow in "fuel", "resume", "scratch", "inputs[", "if ":
        assert slow not in loop
    assert pause.count("scratch[") == words, "x, and the counter"
