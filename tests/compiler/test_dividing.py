"""The CPU runner with a row's loops divided among the lanes of its vectors, and among its cores."""

import math
import os
import threading

import numpy as np
import pytest
from support.effort import amount
from support.field_runs import (
    ROWS,
    STREAMS,
    assert_gives_cpythons_results,
    assert_reports_the_first_fault,
    with_a_random_program,
)
from support.interpreted import PAUSES, Setting, assert_every_pass_keeps_the_meaning, watching
from support.oracle import assert_same, in_cpython
from support.tuned import planning

import wgfuse
from wgfuse.compiler.emit.llvm import statements
from wgfuse.compiler.passes.cpu import fission, jamming, plans
from wgfuse.compiler.targets import CpuTarget
from wgfuse.core.tuning import Tuning
from wgfuse.runtime import cpu
from wgfuse.runtime.cpu import CpuDevice

# Every loop that can be divided is, however short. The outermost one gets the lanes.
EAGER = {
    plans: {"MARGIN": math.inf, "LEAST_SAVING": -math.inf, "PART_COST": 1}
    | {"FEWEST_TERMS": 0, "LONG_SUM": 0},
    fission: {"STRIP": 8, "FEWEST_PASSES": 2, "LEAST_TOTAL": 0, "LEAST_WORK": 0, "HANDOVER": 1},
    jamming: {"FEWEST_PASSES": 2},
}
INNER_LANES = EAGER | {plans: EAGER[plans] | {"MARGIN": 1}}
NEVER_PEELED = {statements: {"MAX_PEELED": 0}}

# The width of a vector, the most parts, and the thresholds.
WAYS = [
    (8, 1, EAGER),
    (4, 3, INNER_LANES | PAUSES),
    (1, 64, EAGER),
    (4, 5, EAGER | NEVER_PEELED),
    (16, 1, EAGER | PAUSES),
]


def tuning_for(width, parts):
    return Tuning(lanes=(width,), groups=(parts,))


@pytest.fixture(params=range(amount(len(WAYS), 4 * len(WAYS))))
def way(request):
    """A seed and a device, which has more threads than rows."""
    *sizes, thresholds = WAYS[request.param % len(WAYS)]
    device = CpuDevice(cores=len(ROWS) + 2)
    device.tuning = lambda rows: tuning_for(*sizes)
    with planning(thresholds):
        yield f"cpu {request.param}", device


def test_random_programs(way):
    assert_gives_cpythons_results(*way)


def test_the_lowest_pass_of_the_lowest_row_is_reported(way):
    assert_reports_the_first_fault(*way)


@pytest.mark.parametrize("seed", range(amount(1, 5)))
def test_every_pass_keeps_the_meaning(seed):
    setting = Setting(CpuTarget(tuning_for(4, 3)), PAUSES | (INNER_LANES if seed % 2 else EAGER))

    def check(function, source):
        assert_every_pass_keeps_the_meaning(
            setting, function, ROWS[:1], STREAMS, note=f":\n{source}", rtol=0, atol=0
        )

    with_a_random_program(f"cpu {seed}", check)


# With the thresholds as they are.

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=100_003)


def passes_that_change(function, *args):
    """And the results. The device has threads to spare."""
    changed, setting = set(), Setting(None, {})
    with watching(setting, lambda _, name: changed.add(name)):
        results = wgfuse.fuse(function).map(*args, device=CpuDevice(cores=4))
    return changed, results


def likelihood(slope, x):
    z = slope * x
    return np.sum(z * (x > 0) - np.log1p(np.exp(z))), np.argmax(z), np.min(x)


def test_sums_do_not_depend_on_the_number_of_cores():
    changed, found = passes_that_change(likelihood, [0.3, -2.0], DATA)
    assert {"fork_loops", "vectorise_loops"} <= changed
    assert_same(found, in_cpython(likelihood, [0.3, -2.0], DATA), rtol=1e-14, atol=0)
    for cores in 1, 2, 9:
        again = wgfuse.fuse(likelihood).map([0.3, -2.0], DATA, device=CpuDevice(cores))
        np.testing.assert_equal(again, found)


def test_a_long_sum_in_float32_is_as_accurate_as_numpys():
    ones = np.ones(3_000_000, np.float32)
    (total,) = wgfuse.fuse(lambda x, ones: (x * ones).sum()).map(
        np.float32([0.1]), ones, device="cpu"
    )
    assert total == pytest.approx(3e6 * float(np.float32(0.1)), rel=5e-7)


def test_a_users_short_sum_keeps_cpythons_order():
    def function(scale, x):
        total = 0.0
        for value in x:
            total += scale * value / (1 + value * value)
        return total

    found = wgfuse.fuse(function).map([0.7], DATA[:1000], device="cpu")
    assert found == function(0.7, DATA[:1000])


def test_a_long_product_keeps_its_order():
    """Its even factors alone would overflow."""
    factors = np.tile([2.0, 0.5], 50_000)
    assert wgfuse.fuse(lambda x, f: np.prod(x * f)).map([1.0], factors, device="cpu") == 1


def test_a_product_whose_sides_fill_no_vector():
    def function(scale, a, b):
        return (scale * a) @ b

    a, b = (RNG.integers(-9, 9, shape).astype(float) for shape in [(43, 29), (29, 51)])
    changed, (found,) = passes_that_change(function, [2.0], a, b)
    assert "jam_loops" in changed
    np.testing.assert_equal(found, function(2.0, a, b))


def test_a_recurrence_gets_its_draws_from_vectors():
    def function(rate, rng, steps):
        level = 0.0
        for _ in range(steps):
            level += rate * (math.exp(rng.random()) - level)
        return level, rng.random()

    changed, found = passes_that_change(function, [0.1], STREAMS, 2001)
    assert {"split_serial_loops", "vectorise_loops"} <= changed
    assert_same(found, in_cpython(function, [0.1], STREAMS, 2001), rtol=1e-14, atol=0)


def two_faults(_, first, second):
    total = 0.0
    for i in range(100_000):
        total += 1 / (i - first)
        total += math.log(abs(i - second))
    return total


@pytest.mark.parametrize("apart", [1, 5, 40_000])
def test_the_lowest_pass_is_reported_though_a_higher_one_faults_on_an_earlier_line(apart):
    with pytest.raises(ValueError, match="math domain error"):
        wgfuse.fuse(two_faults).map([0], 30_001 + apart, 30_001, device=CpuDevice(cores=3))
    with pytest.raises(ZeroDivisionError):
        wgfuse.fuse(two_faults).map([0], 30_001, 30_001 + apart, device=CpuDevice(cores=3))


def endless_above(bad, last):
    total = 0
    for i in range(5000):
        x = i
        for _ in range(1000):
            x = x * 7 % 1009
        assert i != bad
        while i > last and x >= 0:
            x = x * 7 % 1009
        total += x
    return total


def test_a_part_that_will_not_end_cannot_hold_up_a_lower_ones_fault():
    with pytest.raises(AssertionError):
        wgfuse.fuse(endless_above).map([900], 900, device=CpuDevice(cores=3))


class Enough(Exception):
    pass


def test_a_shared_loop_reports_its_progress_and_can_be_stopped():
    def watch(share):
        if 0.4 < share <= 0.5:
            raise Enough

    device = CpuDevice(cores=1)
    with pytest.raises(Enough):
        wgfuse.fuse(endless_above).map([-1], 2400, device=device, progress=watch)
    # That device has one thread, which is therefore free again.
    assert wgfuse.fuse(endless_above).map([-1], 5000, device=device) > 0


def test_every_helper_leaves_when_a_call_ends_or_is_stopped():
    def stop(share):
        raise Enough

    fused, device, everyone = wgfuse.fuse(endless_above), CpuDevice(cores=4), threading.Barrier(4)
    fused.map([-1], 5000, device=device)
    with pytest.raises(Enough):
        fused.map([-1], 0, device=device, progress=stop)
    meetings = [cpu._pool(os.getpid(), 4).submit(everyone.wait, 60) for _ in range(4)]
    assert sorted(each.result() for each in meetings) == [0, 1, 2, 3]
