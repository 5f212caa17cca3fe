"""Loops that are serial as they are written, and that a team shares all the same."""

import math

import numpy as np
import pytest
from support.effort import amount
from support.oracle import assert_same, in_cpython
from support.tuned import EAGER_WORKGROUPS, in_workgroups, planning

import wgfuse
from wgfuse.compiler.passes.teams import variants
from wgfuse.compiler.targets import GpuTarget
from wgfuse.core.tuning import Tuning

LARGE_GPU = GpuTarget(Tuning((1, 32), workgroups=(256,), threads=2**18, hardware=True))
SERIES = np.random.default_rng(0).random(700)
LEVELS = np.array([0.002, 0.5, 0.99, 1.5])


def nearest(level, series):
    return min(range(len(series)), key=lambda i: abs(series[i] - level))


def largest_below(level, series):
    return max((x for x in series if x < level), default=-1.0)


def kept(level, series):
    above = [x for x in series if x > level]
    return len(above), above[len(above) // 2] if above else 0.0


def first_above(level, series):
    total = 0.0
    for i, x in enumerate(series):
        if x > level:
            return i, total
        total += x
    return -1, total


def held(level, series):
    last = total = 0.0
    for x in series:
        if x > level:
            last = x
        total += last * x
    return total


def roulette(level, weights):
    total = 0.0
    for i, weight in enumerate(weights):
        total += weight
        if total > 300 * level:
            return i
    return -1


def trades(level, series):
    position, gain = 0, 0.0
    for x in series:
        gain += position * x
        if position == 0 and x > level:
            position = 1
        elif position == 1 and x < level / 2:
            position = 0
    return gain


def longest_run(level, series):
    run = longest = 0
    for x in series:
        run = run + 1 if x < level else 0
        longest = max(longest, run)
    return longest


def smoothed_variance(rate, series):
    mean, variance, previous, total = 0.0, 0.0, series[0], 0.0
    for x in series:
        error, previous = x * previous - mean, x
        mean += rate / 2 * error
        variance = (1 - rate / 2) * (variance + rate * error**2)
        total += math.sqrt(variance)
    return mean, total


def autoregression(weight, series):
    y = series.copy()
    for i in range(1, len(y)):
        y[i] = weight / 2 * y[i - 1] + series[i]
    return y.std()


SHARED = [
    nearest,
    largest_below,
    kept,
    first_above,
    held,
    roulette,
    trades,
    longest_run,
    smoothed_variance,
    autoregression,
]


@pytest.fixture
def eagerly():
    with planning(EAGER_WORKGROUPS | {variants: {"MARGIN": math.inf}}):
        yield


def lanes_for(function, rows):
    call = wgfuse.fuse(function, dtype="float32")._call((rows, np.ones(10**5)), {}, None)
    return call.compile(LARGE_GPU).lanes


@pytest.mark.parametrize("function", SHARED)
def test_a_few_rows_get_a_workgroup_each(function):
    assert lanes_for(function, LEVELS) >= 256


def test_rows_that_fill_the_gpu_keep_their_serial_loops():
    assert lanes_for(smoothed_variance, np.ones(2**18)) == 1


@pytest.mark.parametrize("team", [(8, 1, 4), (8, 32, 1), (32, 2, 1)][: amount(1, 3)])
@pytest.mark.parametrize("function", SHARED)
def test_the_answer_is_cpythons(function, team, eagerly):
    actual = wgfuse.fuse(function).map(LEVELS, SERIES, device=in_workgroups(*team))
    assert_same(actual, in_cpython(function, LEVELS, SERIES), rtol=1e-12, atol=0)


def recurrence(row):
    value, path = row[0, 0], np.zeros(row.shape[1])
    for i in range(row.shape[1]):
        value = row[1, i] * value + row[2, i]
        path[i] = value
    return path


def awkward_recurrences():
    """Each is a start, gains and offsets, for which composing the maps would go wrong."""

    def row(start, gains, offsets=0.0, rest=1.0):
        made = np.stack([np.full(300, start), np.full(300, rest), np.full(300, offsets)])
        made[1, 40 : 40 + len(gains)] = gains
        return made

    return np.stack(
        [
            row(1.0, [], -63.0, rest=64.0),  # It sits on a fixed point that is not stable.
            row(1e300, [1e10, 1e-10]),  # It overflows on the way.
            row(1e-300, [1e200, 1e200, 1e-200, 1e-200]),  # Only the product of the gains does.
            row(1e300, [1e-200, 1e-200, 1e200, 1e200]),  # Only that product underflows.
            row(1e-200, [1e-200, 1e200]),  # Only the value underflows.
            row(0.0, [1e200, 1e200]),
            row(math.inf, [1e-200, 1e-200]),
            row(math.inf, [0.0], 1.0),
            row(1.0, [math.nan], 1.0),
            row(1.0, [0.0], 1.0, rest=0.9),
        ]
    )


def test_a_recurrence_overflows_and_underflows_just_as_in_cpython(eagerly):
    rows, device = awkward_recurrences(), in_workgroups(8, 1, 4)
    with np.errstate(all="ignore"):
        expected = in_cpython(recurrence, rows)
    assert_same(wgfuse.fuse(recurrence).map(rows, device=device), expected, rtol=1e-13, atol=0)
