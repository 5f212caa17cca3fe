"""The CPU runner with several rows at once: the same bits as one at a time, and the same faults."""

import itertools

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from support.effort import examples
from support.oracle import assert_same, in_cpython
from support.programs import CASES
from support.random_arrays import LONGEST, ROW, random_arrays
from support.random_programs import is_about_aliases, random_program
from support.tuned import compiled_for, in_groups_of

import wgfuse
from wgfuse.compiler.targets import CpuTarget
from wgfuse.runtime.selection import select
from wgfuse.workloads import acrobot, mountaincar

WIDE, NARROW = in_groups_of(8), in_groups_of(1)


def width_of(function, *args, device=WIDE):
    return compiled_for(device, wgfuse.fuse(function), *args).kernel.workgroup_size


def check(function, source, *args):
    try:
        if width_of(function, *args) == 1:
            reject()
    except wgfuse.CompileError as error:
        assert is_about_aliases(error), source
        reject()
    actual = wgfuse.fuse(function).map(*args, device=WIDE)
    assert_same(actual, in_cpython(function, *args), rtol=0, atol=0, where=source)


@examples(2, thorough=60)
@given(st.randoms(use_true_random=True))
def test_random_programs(random):
    check(*random_program(random), np.random.default_rng(0).integers(-9, 10, (27, 3)))


@examples(3, thorough=100)
@given(st.randoms(use_true_random=True))
def test_random_array_programs(random):
    rows = np.random.default_rng(0).integers(-4, 8, (21, ROW)).astype(float)
    check(*random_arrays(random), rows, np.arange(LONGEST + 3.0) % 5)


@pytest.mark.sampled(12)
@pytest.mark.parametrize("name", CASES)
def test_the_corpus(name):
    function, batch, shared = CASES[name]
    actual = wgfuse.fuse(function).map(batch, *shared, device=WIDE)
    assert_same(actual, in_cpython(function, batch, *shared))


def elementary(row):
    x, y = row
    i, j = np.int32(x % 2e9), np.int32(y % 1000 - 500)
    return np.sin(x), np.cos(x), np.tanh(x), x % y, x // y, i // j, i % j


@pytest.mark.parametrize(
    ("function", "columns", "shared"),
    [
        (acrobot.acrobot_euler, acrobot.POLICY.genes, ()),
        (mountaincar.mountaincar, mountaincar.POLICY.genes, (wgfuse.Random(0),)),
        (elementary, 2, ()),
    ],
)
@pytest.mark.sampled(3)
def test_the_width_changes_no_bit(function, columns, shared):
    random = np.random.default_rng(0)
    rows = random.normal(size=(43, columns)) * 10.0 ** random.integers(0, 7, (43, columns))
    assert width_of(function, rows, *shared) == 8
    wide, narrow = (wgfuse.fuse(function).map(rows, *shared, device=d) for d in (WIDE, NARROW))
    np.testing.assert_equal(wide, narrow)


SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -3.0, 1e-42, 3e38, 88.7, -103.0, np.inf, -np.inf, np.nan]


def test_exponentials_of_float32_in_vectors():
    def function(row):
        x, y = row
        return np.exp(y), np.log(x), np.log2(x), np.log10(x), x**y, x % y

    random = np.random.default_rng(0)
    x = np.exp(random.uniform(-87, 88, 20_000) * 10.0 ** random.integers(-6, 1, 20_000))
    y = random.uniform(-100, 100, 20_000) * 10.0 ** random.integers(-3, 1, 20_000)
    rows = np.float32([*zip(x, y, strict=True), *itertools.product(SPECIAL, repeat=2)])
    found = wgfuse.fuse(function, dtype="float32").map(rows, device=WIDE)
    with np.errstate(all="ignore"):
        for actual, true, ulps in zip(
            found, function(rows.T.astype(float)), [1.5, 1.5, 0.51, 0.51, 0.51, 0.5], strict=True
        ):
            rounded = np.float32(true)
            finite = np.isfinite(rounded)
            np.testing.assert_equal(actual[~finite], rounded[~finite])
            assert np.max((abs(actual - true) / np.spacing(abs(rounded)))[finite]) <= ulps


def test_the_lowest_row_is_named_though_a_higher_one_faults_sooner():
    def function(i, when):
        for step in range(20):
            if step == when[i]:
                raise ValueError("now")
        return 12 // (i - 9)

    when = np.full(16, -1)
    assert width_of(function, range(16), when) == 8
    when[[11, 14]] = 9, 2
    with pytest.raises(ZeroDivisionError, match=r"row 9\)"):
        wgfuse.fuse(function).map(range(16), when, device=WIDE)
    with pytest.raises(ValueError, match=r"row 1\)"):
        wgfuse.fuse(function).map(range(10, 16), when, device=WIDE)


def test_rows_that_take_no_part_touch_no_memory_and_cannot_trap():
    def function(i, table):
        total, far = 0.0, i * 100_000_000
        for _ in range(30):
            if far < len(table):
                total += np.sum(table[far])
            if i:
                total += 100 // i
        return total

    table = np.ones((2, 5))
    assert width_of(function, range(20), table) == 8
    actual = wgfuse.fuse(function).map(range(20), table, device=WIDE)
    assert_same(actual, in_cpython(function, range(20), table))


def leaves_early(i, passes):
    x = 0.0
    for _ in range(passes):
        if i == 0:
            break
        for _ in range(passes):
            x = np.cos(x)
    assert i
    return x


def never_enters(i, passes):
    while i == 1 and passes:
        passes |= 1
    assert i
    return i


def takes_the_other_branch(i, passes):
    x = 0.0
    if i:
        while passes:
            x = np.cos(x)
    assert i
    return x


@pytest.mark.parametrize("function", [leaves_early, never_enters, takes_the_other_branch])
def test_a_row_that_will_not_end_cannot_hold_up_a_lower_ones_fault(function):
    assert width_of(function, range(16), 10**9) == 1
    with pytest.raises(AssertionError, match="row 0"):
        wgfuse.fuse(function).map(range(16), 10**9, device=WIDE)


def test_a_rollout_is_widened_and_so_is_a_while_loop_that_no_check_follows():
    def collatz(n):
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
        return n

    tuning = select("cpu").tuning(64)
    call = acrobot.acrobot_euler._call((np.zeros((1, acrobot.POLICY.genes)),), {}, None)
    assert call.compile(CpuTarget(tuning)).kernel.workgroup_size == 8
    assert width_of(collatz, range(1, 9)) == 8
    assert wgfuse.fuse(collatz).map(range(1, 30), device=WIDE).tolist() == [1] * 29
