"""Long work is right, can be stopped, and shows its progress. Short work pays nothing for that."""

import dataclasses
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.oracle import assert_matches_cpython

import wgfuse
from wgfuse.core.program import Program
from wgfuse.core.status import HEADER_WORDS, MAX_FUEL
from wgfuse.fusion import parts
from wgfuse.runtime import gpu, selection
from wgfuse.runtime.pace import MIN_FUEL, SUBMIT_SECONDS, Pace
from wgfuse.runtime.runner import Runner

PRIME = 1009


def triangle(n):
    """What `flat` gives."""
    return n * (n - 1) // 2 % PRIME


def flat(n):
    total = 0
    for i in range(n):
        total = (total + i) % PRIME
    return total


def nested(n):
    total = 0
    for outer in range(n // 64):
        for inner in range(64):
            total = (total + 64 * outer + inner) % PRIME
    return total


def nested_whiles(n):
    total = i = 0
    while i < n:
        while True:
            total, i = (total + i) % PRIME, i + 1
            if i % 1000 == 0 or i == n:
                break
    return total


def count_submits(device):
    submit, submits = device.queue.submitter, []

    def counting(steps, *rest):
        submits.append(len(steps))
        return submit(steps, *rest)

    device.queue.submitter = counting
    return submits


@pytest.mark.sampled(3)
@pytest.mark.parametrize("function", [flat, nested, nested_whiles])
def test_ten_million_steps(function, device):
    steps = [10_000_000, 0, 96_000, 64]
    assert wgfuse.fuse(function).map(steps, device=device).tolist() == list(map(triangle, steps))


@pytest.mark.sampled(2)
def test_medium_loops_in_a_row(device):
    def function(total):
        for _ in (1, 2, 3, 4, 5, 6, 7, 8):
            total += flat(20_000) + flat(30_000)
        return total

    expected = 8 * (triangle(20_000) + triangle(30_000))
    assert wgfuse.fuse(function).map([1], device=device) == 1 + expected


def test_long_arrays(device):
    def function(k):
        a = np.arange(100_000) + k
        b = a[::-1].copy()
        b[::2] = 1
        recent = np.zeros(50, int)
        for i in range(len(b)):
            recent[b[i] % 50] += a[i] % 7
        return recent, b[-70_000:]

    assert_matches_cpython(function, [0, 3], device=device)


def test_rows_that_each_take_their_own_path():
    """Lavapipe runs them in step, and adds up their passes."""

    def function(row):
        total = 0
        for turn in range(16):
            if turn == row:
                total += flat(40_000 + row)
        return total

    expected = [triangle(40_000 + row) for row in range(16)]
    assert wgfuse.fuse(function).map(range(16), device="gpu").tolist() == expected


def test_the_passes_inside_a_remainder_count_too():
    def function(x, period):
        total = 0.0
        for i in range(4000):
            total += (x * (1 + i % 2)) % period > period / 2
        return total

    x, period = np.float32([2.0**120, 2.0**119]), np.float32(3 * 2.0**-120)
    assert_matches_cpython(function, x, period, device="gpu")


def test_a_random_stream_goes_on_where_it_was(device):
    def function(n, rng):
        total = 0
        for _ in range(n):
            total += rng.integers(10)
        return total, rng.integers(1000)

    assert_matches_cpython(function, [3001, 2, 1000], wgfuse.Random(3), device=device)


def test_the_lowest_row_is_reported_however_late_it_faults(device):
    @wgfuse.fuse
    def function(steps):
        while steps < 0:  # Python would never get to these rows.
            steps = -1 - flat(-steps)
        if flat(steps) == triangle(40_000):
            return (1, 2)[steps]
        return 1 // steps

    with pytest.raises(IndexError, match=r"\(row 1\)"):
        function.map([50_001, 40_000 + 1000 * PRIME, 0, -1, 0, -1], device=device)
    assert function.map([1, 50_001] * 3, device=device).tolist() == [1, 0] * 3


def test_a_batch_in_parts(device, monkeypatch):
    monkeypatch.setattr(parts, "PART_WORDS", 20)
    steps, shares = [9_000 + 700 * row for row in range(47)], []
    result = wgfuse.fuse(nested_whiles).map(steps, device=device, progress=shares.append)
    assert result.tolist() == list(map(triangle, steps))
    assert shares == sorted(shares)
    assert len(set(shares)) > 2 and shares[-1] == 1


def wander(x, steps, rng):
    position = 0.0
    for _ in range(steps):
        position += 0.01 * (x[0] - position) + rng.normal(0, 0.01)
    return (position - 1) ** 2 + x[1] ** 2


@pytest.mark.thorough
def test_a_search_does_not_depend_on_the_fuel(modest_gpu):
    def search(device):
        options = {"population": 24, "generations": 6, "seed": 0, "device": device}
        result = wgfuse.minimize(wander, [(-3, 3)] * 2, args=(60, wgfuse.Random(1)), **options)
        return dataclasses.asdict(result)

    expected = search(modest_gpu)
    modest_gpu.max_fuel = 3
    np.testing.assert_equal(search(modest_gpu), expected)


@pytest.mark.sampled(2)
def test_a_search_with_a_long_objective(device):
    def objective(x, steps):
        return flat(steps) + x[0] ** 2

    calls = []
    result = wgfuse.minimize(
        objective,
        [(-1, 1)],
        args=200_000,
        population=16,
        generations=8,
        seed=0,
        device=device,
        progress=lambda *call: calls.append(call),
    )
    assert result.fun == pytest.approx(triangle(200_000) + result.x[0] ** 2, rel=1e-6)
    assert calls[-1] == (8, result.fun)
    assert calls[0][0] > 0


def test_a_fault_late_in_a_search(device):
    def objective(x, steps):
        return 1 // (flat(steps) - triangle(100_000)) + x[0]

    with pytest.raises(ZeroDivisionError, match="generation 0, candidate 0"):
        wgfuse.minimize(objective, [(0, 1)], args=100_000, population=8, device=device)


@pytest.mark.parametrize("loss", ["half of the threads", "one dispatch"])
def test_work_that_is_dropped_after_a_pause(loss, modest_gpu):
    modest_gpu.max_fuel = 1000
    submit = modest_gpu.queue.submitter

    def lossy(steps, *rest):
        if len(steps) > 1:
            halved = [step._replace(width=1) for step in steps]
            steps = steps[1:] if loss == "one dispatch" else halved
        return submit(steps, *rest)

    modest_gpu.queue.submitter = lossy
    with pytest.raises(wgfuse.DeviceError, match="did not finish its work"):
        wgfuse.fuse(flat).map([500_000] * 128, device=modest_gpu)


def test_a_loop_that_is_cut_all_the_same_raises(modest_gpu):
    limited, modest_gpu.max_fuel = modest_gpu.max_fuel < MAX_FUEL, MAX_FUEL
    if limited:
        with pytest.raises(wgfuse.DeviceError, match="cut a loop short"):
            wgfuse.fuse(flat).map([96_000], device=modest_gpu)
    else:
        assert wgfuse.fuse(flat).map([96_000], device=modest_gpu) == triangle(96_000)


def test_a_small_call_with_a_long_loop_is_one_submit_on_hardware():
    def backtest(rate, prices):
        level = gain = 0.0
        for t in range(1, len(prices)):
            gain += (prices[t] - prices[t - 1]) * (prices[t - 1] > level)
            level += rate * (prices[t] - level)
        return gain

    info, adapter = next(iter(selection.adapters().items()))
    device = gpu.GpuDevice(dataclasses.replace(info, kind="gpu"), adapter)
    submits = count_submits(device)
    gains = wgfuse.fuse(backtest).map(np.zeros(10_000), np.arange(1.0, 1501), device=device)
    assert (gains == 1499).all()
    assert submits == [1]


def test_many_short_rows_go_in_parts(modest_gpu):
    modest_gpu.dispatch_fuel, modest_gpu.width = 2**14, 64
    submits = count_submits(modest_gpu)
    result = wgfuse.fuse(lambda x: x + flat(500)).map(range(1000), device=modest_gpu)
    assert (result == np.arange(1000) + triangle(500)).all()
    assert len(submits) > 4


def test_a_program_from_before_slicing_still_runs():
    text = Path(__file__).with_name("program_v1.json").read_text()
    runner = Runner(selection.select("gpu"), Program.from_json(json.loads(text)))
    (counts,) = runner.run("count", 100, fetch=["counts"])
    assert counts.tolist() == [0, 100, 200]


CTRL_C = """
import os, signal, sys, threading, time, wgfuse

@wgfuse.fuse
def spin(x, kind):
    while kind == 0 and x > 0:
        x = x % 5 + 1
    for _ in range(2**31 - 1 if kind == 1 else 0):
        for i in range(x % 2):
            x = x * 3 % 1009
    for i in range(2**31 - 1 if kind == 2 else 0):
        x = (x * 31 + i % 7) % 1009
    return x

def press():
    global pressed
    pressed = time.perf_counter()
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
spin.map([1] * 99, 3, device=sys.argv[1])
for kind in range(3):
    threading.Timer(0.4, press).start()
    try:
        spin.map([2] * 99, kind, device=sys.argv[1])
    except KeyboardInterrupt:
        print(spin.map([7] * 99, 3, device=sys.argv[1]).sum(), time.perf_counter() - pressed)
"""


@pytest.mark.sampled(2)
def test_ctrl_c_stops_an_endless_loop_and_leaves_the_device_usable(device):
    command = [sys.executable, "-c", CTRL_C, device]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    totals, seconds = np.loadtxt(lines).T
    assert totals.tolist() == [7 * 99] * 3
    assert seconds.max() < 1


class Enough(Exception):
    pass


def test_progress_moves_while_all_rows_advance_together(device):
    shares = []

    def watch(share):
        shares.append(share)
        if len(set(shares)) == 4:
            raise Enough

    with pytest.raises(Enough):
        wgfuse.fuse(flat).map([2_000_000_000] * 3, device=device, progress=watch)
    assert shares == sorted(shares)
    assert 0 < shares[-1] < 1


def test_progress_is_the_share_of_the_passes_made(modest_gpu):
    def function(outer, inner):
        return sum(flat(inner + i % 2) for i in range(outer))

    modest_gpu.max_fuel = MIN_FUEL
    submits, seen = count_submits(modest_gpu), []

    def watch(share):
        seen.append((sum(submits), share))

    wgfuse.fuse(function).map([2], 100_000, device=modest_gpu, progress=watch)
    (first_runs, first_share), *later, last = seen
    assert later and last[1] == 1
    for runs, share in later:
        assert share == pytest.approx(first_share * runs / first_runs, rel=0.03)


def test_a_bar_goes_to_standard_error(capsys):
    wgfuse.fuse(flat).map([100_000], device="gpu", progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "flat" in err and "100%" in err
    with pytest.raises(TypeError, match="`progress` must be True, False or a function"):
        wgfuse.fuse(flat).map([1], progress="yes")


def test_a_function_keeps_its_own_keyword_called_progress(device):
    named = wgfuse.fuse(lambda x, progress=0.0: x + progress)
    assert named.map([1.0], progress=True, device=device) == 2
    assert named.map([1.0], device=device) == 1
    loose = wgfuse.fuse(lambda x, **options: x + options["progress"])
    assert loose.map([1.0], progress=math.inf, device=device) == math.inf


def test_submits_that_are_slow_whatever_their_fuel_do_not_starve_a_long_kernel(modest_gpu):
    pace = Pace(modest_gpu, threads=6)
    left, submits = 4 * pace.fuel, 0
    while left > 0:
        left, submits = left - pace.fuel, submits + 1
        pace.update(1, 1.6 * SUBMIT_SECONDS, paused=True, status=np.ones(HEADER_WORDS, np.uint32))
    assert 4 < submits <= 64
