"""Loops fuse where their passes line up, and nowhere else. Each pass is checked against CPython."""

import numpy as np
import pytest
from support.interpreted import (
    SETTINGS,
    Call,
    after_each_pass,
    assert_every_pass_keeps_the_meaning,
    watching,
)
from support.random_programs import function_from

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.teams.variants import choose_variant

SETTING = SETTINGS["nvidia"]._replace(dtype=None)
ROWS = np.random.default_rng(0).integers(1, 9, (2, 40)).astype(float)

TWO_LOOPS = """\
def program(row):
    a, b, total = row.copy(), row[::-1].copy(), 1.0
    for step in range(int(row[0]) % 2 + 1):
        for i in range(1, 39):
            {}
        {}
        for i in range(1, 39):
            {}
    return a, b, total
"""


def two_loops(first, second, between="pass"):
    return function_from(TWO_LOOPS.format(first, between, second), "program")


def loops_in_a_step(function):
    """How many are left when the row is about to be shared. Serial loops may fuse after that."""
    counts, ran = [], set()

    def count(kernel, name):
        if name == "fuse_loops" and choose_variant not in ran:
            steps = (it.body for it in kernel.body if isinstance(it, ir.For))
            counts.append(max(sum(isinstance(it, ir.For) for it in body) for body in steps))

    with watching(SETTING, count, ran.add):
        Call(SETTING, function, ROWS, ()).compile()
    return min(counts, default=2)


@pytest.mark.parametrize(
    ("first", "second", "between", "fuses"),
    [
        ("a[i] += b[i]", "b[i] = a[i] % 5", "pass", True),
        ("a[i] += b[i]", "total += a[i]", "total %= 3", True),
        ("a[i] += 1", "b[i] = a[i + 1]", "pass", False),
        ("a[i] += 1", "b[i] = a[i - 1]", "pass", False),
        ("a[i] = b[i - 1]", "b[i] = a[i] + 1", "pass", False),
        ("a[i] += 1", "b[i] = a[39 - i]", "pass", False),
        ("a[i] += 1", "b[i] = a[i] + total", "total = a[20]", False),
        ("a[i] += b[i]", "b[i] = a[i] + 1", "a[7] = 0", False),
        ("total += a[i]", "a[i] -= total", "pass", False),
        ("a[i] = a[i - 1] * a[i] % 7", "b[i] += a[i]", "pass", False),
    ],
)
def test_two_loops(first, second, between, fuses):
    function = two_loops(first, second, between)
    assert_every_pass_keeps_the_meaning(SETTING, function, ROWS, rtol=0, atol=0)
    assert loops_in_a_step(function) == 2 - fuses


def test_a_late_fault_of_the_first_loop_comes_before_an_early_one_of_the_second():
    function = two_loops("a[i] = 6 // (i - 30)", "b[i] = a[i] + row[int(b[i]) * 50]")
    for name, _, faults, _ in after_each_pass(SETTING, function, ROWS[:1]):
        assert faults[0].exception is ZeroDivisionError, name


def shrinking(row):
    a, b = row.copy(), row[::-1].copy()
    for _ in range(3):
        a = a[:-1] * 2
        b = np.maximum(b[1:] + b[:-1] - a, 0)
    return b.sum()


def test_arrays_whose_lengths_have_been_found_equal_share_a_loop():
    assert_every_pass_keeps_the_meaning(SETTING, shrinking, ROWS, rtol=0, atol=0)
    assert loops_in_a_step(shrinking) == 2  # The second copies the new `b` over the old.
