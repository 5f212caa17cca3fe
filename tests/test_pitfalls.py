"""Mistakes that compilers and GPU runtimes of this kind are known to make, a test for each kind.

Values arrive at run time, so that constant folding cannot hide a fault.
"""

import gc
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from support.oracle import assert_matches_cpython, assert_same, in_cpython
from support.random_programs import function_from

import wgfuse
from wgfuse.runtime import gpu, selection
from wgfuse.runtime.runner import Runner

DT = 0.5


def run(function, *args, device, **options):
    return wgfuse.fuse(function).map(*args, device=device, **options)


def python(*arguments, stdin=None):
    command = [sys.executable, *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)


def test_division_rounds_down(device):
    def function(row):
        a, b = int(row[0]), int(row[1])
        x = a - 0.5
        return a // b, a % b, divmod(a, b), x % b, x // b, a // 2, a % 2, a % -4, row // b, row % b

    rows = np.array(list(itertools.product([-7, 7, -8, 0], [2, -2, 3, -8])))
    assert_matches_cpython(function, rows, device=device)


def test_a_negative_remainder_wraps_round(device):
    def function(i, n, ring):
        return (i - 1) % 768, (i - 1) % n, (i - 1000) % 7, (i - 1) // 768, ring[(i - 1) % len(ring)]

    assert_matches_cpython(
        function, [0, 1, -768, -(2**31) + 1000], 768, np.arange(5), device=device
    )


def test_a_loop_variable_outlives_its_loop(device):
    def function(n):
        for i in range(5):
            pass
        after, j = i, -1
        for j in range(n):
            j += 10  # The next pass starts from the range again.
        for k in range(9, 0, -2):
            if k < n:
                break
        while i < n:
            i += 2
        for m in range(2):
            for m in range(3):
                after += m
            after += m
        return after, i, j, k

    assert_matches_cpython(function, [0, 1, 4, 8], device=device)


def test_the_right_side_is_evaluated_first(device):
    def function(n):
        a, b, c, x = 0, 1, n, np.arange(3) + n
        for _ in range(n):
            a, b = b, a + b
            a, b, c = c, a, b
            x[0], x[2] = x[2], x[0]
        i = n % 2
        i, x[i] = 2, -1  # Targets are then assigned from left to right.
        x[:] = x[::-1]
        return a, b, c, x

    assert_matches_cpython(function, range(7), device=device)


def test_each_part_is_evaluated_once_and_in_order(device):
    def bump(x):
        x[0] += 10
        return x[0] % 3

    def function(i, a):
        x, y = np.array([i, 0, 0]), np.array([i, 5, 7])
        x[0] += bump(x)
        y[bump(y)] += bump(y)
        total = x[0] + bump(x) + x[0]
        chained = 0 < bump(x) < 2
        guarded = i < len(a) and a[i] > 0, i >= len(a) or a[i] > 0, 6 // i if i else -1
        return x, y, total, chained, guarded

    assert_matches_cpython(function, range(5), np.array([1, -1, 2]), device=device)


@pytest.mark.parametrize("size", [3, 2000])
def test_an_array_made_in_a_loop_is_fresh_on_each_pass(size, device):
    def function(n):
        total = 0.0
        for i in range(n):
            fresh, items = np.zeros(size), [0, 0]
            fresh[i % 3] += 1 + i
            items[i % 2] += 1
            total += fresh.sum() + items[0]
        return total

    assert_matches_cpython(function, [1, 2, 7], device=device)


def test_an_integer_becomes_a_float(device):
    def function(n, half):
        total = quotient = chosen = count = 0
        for _ in range(n):
            total += half
            quotient = (quotient + 1) / 2
            count += half > 0
        if n > 1:
            chosen = half
        return total * 1.0, quotient * 1.0, chosen * 1.0, count, n / 2

    assert_matches_cpython(function, [0, 1, 3], 0.5, device=device)


def test_globals_and_closures_have_their_present_values(device, monkeypatch):
    def scaled(x):
        return x * DT

    def factory(k):
        return wgfuse.fuse(lambda x: scaled(x) + k + table[0])

    table = np.zeros(1)
    one, two = factory(1), factory(2)
    assert [f.map([4], device=device).item() for f in (one, two)] == [3, 4]
    monkeypatch.setitem(globals(), "DT", 0.25)
    assert one.map([4], device=device) == 2
    table[0] = 10
    assert two.map([4], device=device) == 13


def test_a_function_from_a_notebook_or_the_command_line(device):
    cell = function_from("def f(x):\n    return x * 21\n", "f")
    assert run(cell, [2], device=device) == 42
    script = f"import wgfuse; print(wgfuse.fuse(lambda x: x * 21).map([2], device={device!r}))"
    assert python("-c", script).stdout == "[42]\n"
    typed = python("-i", stdin=script + "\n")  # Only a recent Python keeps what was typed.
    assert typed.stdout == "[42]\n" or "Define it in a file" in typed.stderr


def test_any_name_will_do(device):
    def main(target, type):
        step, _, __x, θ, theta, loop, fn, var, let = (target + i for i in range(9))
        fuel = resume = saved = scratch = status = inputs = thread = wg_fault = f32 = 0
        for self in range(type):
            fuel, resume, saved, scratch = fuel + self, resume + θ, saved + theta, scratch + __x
            status, inputs, thread = status + _, inputs + step, thread + loop
            wg_fault, f32 = wg_fault + fn, f32 + var * let
        return fuel, resume, saved, scratch, status, inputs, thread, wg_fault, f32

    assert_matches_cpython(main, [1, 5], 3, device=device)


@pytest.mark.parametrize("name", ["done", "seen", "exp2", "vec2u"])
def test_a_function_may_have_a_name_that_the_generated_code_uses(name):
    def function(x, steps):
        return sum(np.sin(x) + np.tanh(x) for _ in range(steps))

    function.__name__ = name
    assert_matches_cpython(function, [0.5], 2, device="gpu")


def test_constants_that_are_not_finite(device):
    """Chromium rejects them as literals, and it gets this kernel too."""

    def function(row):
        best, worst = math.inf, -np.inf
        for x in row:
            best, worst = min(best, x), max(worst, x)
        return best, worst, math.nan if best > 1 else float("inf"), best * 1e39, best + 3.4e38

    rows = np.float32([[3, 2], [-1, np.inf]])
    expected = [2, -1], [3, np.inf], [np.nan, np.inf], [np.inf, -np.inf], [3.4e38] * 2
    actual = run(function, rows, device=device, dtype="float32")
    assert_same(actual, tuple(np.array(x, float) for x in expected), dtype="float32")
    assert_matches_cpython(function, rows.astype(float) * 1e300, device=device)


def test_nan_is_noticed(device):
    def function(x):
        made = x - x
        return math.isnan(x), x != x, x == x, math.isinf(x), math.isfinite(x), np.isnan(made)

    assert_matches_cpython(function, np.float32([np.nan, np.inf, -np.inf, 0, 3e38]), device=device)


def test_functions_saturate(device):
    def function(x):
        return np.tanh(x), 1 / (1 + np.exp(-x)), np.arctan(x)

    x = np.float32([100, -100, 45, 89, 1e30, -1e30, np.inf])
    assert_matches_cpython(function, x, device=device)
    assert run(function, x, device=device)[0].tolist() == np.sign(x).tolist()


def test_powers_of_negative_numbers_and_zero(device):
    def function(row):
        x, y = row
        return x**2, x**3, x**0, x**y, math.pow(x, y), int(x) ** int(y)

    rows = np.float32([[-3, 2], [-3, 3], [0, 0], [-1, 0], [0, 2], [3, 2]])
    assert_same(run(function, rows, device=device), in_cpython(function, rows), rtol=0, atol=0)


def test_waves_far_from_zero(device):
    x = np.float32([1000, -1000, 8191.5, 8193, 1e6, 1e20, 3e38])
    actual = run(lambda x: (math.sin(x), math.cos(x)), x, device=device)
    assert_same(actual, (np.sin(x.astype(float)), np.cos(x.astype(float))), rtol=0, atol=2e-7)


def test_first_draws_are_independent(device):
    first = wgfuse.fuse(lambda _, rng: rng.random())
    draws = np.array([first.map(range(100), wgfuse.Random(s), device=device) for s in range(100)])
    for sample in draws[:, 0], draws[0], draws.ravel():
        assert stats.kstest(sample, "uniform").pvalue > 1e-3
    neighbours = (draws[1:], draws[:-1]), (draws[:, 1:], draws[:, :-1])
    for a, b in (*neighbours, (draws[1:, :-1], draws[:-1, 1:])):
        assert stats.pearsonr(a.ravel(), b.ravel()).pvalue > 1e-3


def count_passes(steps, inner):
    passes = 0
    for _ in range(steps):
        for _ in range(inner):
            passes += 1 + (passes % 1009 == 2000)
    return passes


def test_work_that_a_driver_gives_up_on_is_an_error(modest_gpu):
    """Some return zeros, and say nothing."""
    assert run(count_passes, [3000], 64, device=modest_gpu) == 192_000
    route = modest_gpu.queue.submitter
    modest_gpu.queue.submitter = lambda *args: np.zeros_like(route(*args))
    with pytest.raises(wgfuse.DeviceError, match="did not finish its work"):
        run(count_passes, [3000], 64, device=modest_gpu)


def test_more_passes_than_lavapipe_allows(device):
    assert run(count_passes, [1500], 64, device=device) == 96_000
    assert run(lambda more: count_passes(1500, 64) + more, [0], device=device) == 96_000


def test_more_rows_and_arrays_than_a_dispatch_can_have(device, modest_gpu):
    where = modest_gpu if device == "gpu" else device
    rows = np.arange(4_200_000)
    assert np.array_equal(run(lambda x: x + 1, rows, device=where), rows + 1)
    arrays = [np.arange(3) * 10**k for k in range(9)]
    for given in arrays, [wgfuse.to_device(array, where) for array in arrays]:
        sums = run(lambda i, *each: sum(a[i] for a in each), range(3), *given, device=where)
        assert sums.tolist() == [0, 111_111_111, 222_222_222]


def test_inputs_of_any_type_and_layout(device):
    def function(row, shared):
        return row[::-1], row[0] * shared[1, 2]

    grid = np.arange(18).reshape(6, 3) - 5
    for batch in grid, grid / 4, grid > 0, grid[::2], grid[::-1], grid[:3].T, grid.astype(">f8"):
        assert_matches_cpython(function, batch, np.asfortranarray(grid)[::2], device=device)
    assert [each.shape for each in run(function, grid[:0], grid, device=device)] == [(0, 3), (0,)]
    for batch, shared in (grid + 2**31, grid), (grid, grid - 2**31):
        assert_matches_cpython(function, batch, shared, device=device)


FORK = """
import os, sys, wgfuse
f = wgfuse.fuse(lambda x: x + 1)
f.map([1], device=sys.argv[1])
if os.fork() == 0:
    try:
        print(f.map([2], device=sys.argv[1]), flush=True)
    except wgfuse.DeviceError as error:
        print(error, f.map([2], device="cpu"), flush=True)
    os._exit(0)
os.wait()
"""


def test_a_fork_gets_a_result_or_a_clear_error(device):
    output = python("-c", FORK, device).stdout
    assert output.endswith("[3]\n")
    assert ('"spawn"' in output) == (device == "gpu")


def test_thousands_of_calls_leak_nothing(device):
    plus_one = wgfuse.fuse(lambda x: x + 1)

    def objects_after_calls():
        for size in range(1000):
            plus_one.map(np.zeros(1 + size % 20), device=device)
        gc.collect()
        return len(gc.get_objects()), sum(type(each) is Runner for each in gc.get_objects())

    (objects, runners), (later_objects, later_runners) = (objects_after_calls() for _ in range(2))
    assert later_objects < objects + 100
    assert later_runners <= runners


def test_devices_made_in_a_loop_are_let_go():
    info, adapter = next(iter(selection.adapters().items()))

    def devices_after_calls():
        for _ in range(10):
            assert run(abs, [-1], device=gpu.GpuDevice(info, adapter)) == 1
        gc.collect()
        return sum(type(each) is gpu.GpuDevice for each in gc.get_objects())

    before = devices_after_calls()
    assert devices_after_calls() <= before
