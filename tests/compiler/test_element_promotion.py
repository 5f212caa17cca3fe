"""Elements that a loop holds in variables must seem to have stayed in their array."""

import random

import numpy as np
import pytest
from support.effort import rarely
from support.interpreted import (
    SETTINGS,
    Call,
    after_each_pass,
    assert_every_pass_keeps_the_meaning,
    watching,
)
from support.random_programs import function_from

import wgfuse
from wgfuse.compiler.ir import nodes as ir

RANGES = ["i + 1, 6", "i", "i + 1", "i, 6", "6", "n", "i - 2", "i + 2, n + 1", "1, i"]


def _statement(chance):
    def element():
        row = chance.choice(["i", "i", "i", "j", "i + 1", "0", "row", "j + 1", "5 - j", "i - 1"])
        return f"a[{row}, {chance.choice(['0', '0', '1', '2'])}]"

    return chance.choice(
        [
            f"{element()} = ({element()} + {element()} + j) % 101",
            f"a[i, 0] = (3 * a[i, 0] + {element()}) % 101",
            f"a[i] = (a[i] + a[{chance.choice('ij')}] + 1) % 101",
            f"if {element()} % 7 == 1: {chance.choice(['break', 'continue', 'return a'])}",
            "if far < 14: a[far, 1] += 1",
        ]
    )


def random_updates(chance):
    """`far` is 2 in one row. In the others, three times it wraps round to a small number."""
    lines = ["a = np.arange(42).reshape(14, 3) + row", "far = 1431655765 + row if row else 2"]
    for _ in range(2):
        lines += ["for i in range(6):", f"    for j in range({chance.choice(RANGES)}):"]
        lines += [f"        {_statement(chance)}" for _ in range(chance.randint(1, 3))]
    source = "def updates(row, n):\n" + "".join(f"    {line}\n" for line in [*lines, "return a"])
    return function_from(source, "updates"), source


@pytest.mark.parametrize("seed", [*range(5), *map(rarely, range(5, 25))])
def test_random_updates(seed):
    function, source = random_updates(random.Random(seed))
    setting = list(SETTINGS.values())[seed % len(SETTINGS)]
    assert_every_pass_keeps_the_meaning(
        setting, function, range(3), 5, note=f":\n{source}", rtol=0, atol=0
    )


def pairs(x):
    force = np.zeros((20, 2))
    for i in range(20):
        for j in range(i + 1, 20):
            force[i, 0] += x * j
            force[i, 1] += x
            force[j, 0] -= x * i
    return force


def product(x):
    a, c = np.full((7, 7), x), np.zeros((7, 7))
    for i in range(7):
        for j in range(7):
            for k in range(j + 1):
                c[i, j] += a[i, k] * k
    return c


def vectors(x):
    force = np.zeros((20, 3))
    for i in range(20):
        for j in range(i):
            force[i] += x * j
    return force


@pytest.mark.parametrize(("function", "left"), [(pairs, 1), (product, 0), (vectors, 0)])
def test_what_stays_in_the_inner_loop(function, left):
    def count(kernel, name):
        if name == "promote_elements":
            loops = [each for each in ir.walk(kernel.body) if isinstance(each, ir.For)]
            (loop,) = [each for each in loops if not isinstance(each.count, ir.Const)]
            stores = [each for each in ir.accesses(loop.body) if isinstance(each, ir.Store)]
            counts.append(sum((each.memory.size or 0) > 32 for each in stores))

    counts = []
    with watching(SETTINGS["nvidia"], count):
        Call(SETTINGS["nvidia"], function, [1.0], ()).compile()
    assert counts == [left]
    assert_every_pass_keeps_the_meaning(SETTINGS["cpu"], function, [0.5])


def checked_inside(row, rng):
    a = np.zeros(40)
    for _ in range(row // 2):  # Rows 0 and 1 make no pass, so nothing is wrong for them.
        a[39 + 10**6 * (row != 2)] += rng.normal(0, row % 4 - 1)
    return a[39]


@pytest.mark.parametrize("setting", ["cpu", "nvidia"])
def test_only_a_loop_that_runs_can_fault(setting):
    for name, _, faults, _ in after_each_pass(
        SETTINGS[setting], checked_inside, range(4), wgfuse.Random(0)
    ):
        assert {row: site.exception for row, site in faults.items()} == {3: IndexError}, name


@pytest.mark.parametrize("setting", ["cpu", "nvidia"])
def test_a_check_that_leaves_its_loop_keeps_its_turn(setting):
    def divided(row):
        total = 0
        for k in range(row):
            total += 6 // (row % 2) + 6 // (k + row - 3) + 1 / (row - 3)
        return total

    for name, _, faults, _ in after_each_pass(SETTINGS[setting], divided, range(4)):
        assert sorted(faults) == [2, 3], name
        assert all("integer" in site.message for site in faults.values()), name
