"""A check for overflow goes only where no run of the loops could make it fail."""

import random

import numpy as np
import pytest
from support.effort import amount
from support.interpreted import SETTINGS, Call, watching
from support.oracle import assert_matches_cpython
from support.random_programs import function_from

from wgfuse.core.errors import OutOfBits

ROWS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def climbing(step):
    def function(row):
        line = [0] * 40
        for _ in range(8):
            for j in range(1, 33):
                line[j] = max(line[j - 1], line[32]) + (step if row[0] else 1)
        return line[32]

    return function


def overflow_sites(function):
    sites = Call(SETTINGS["cpu"], function, ROWS, ()).compile().kernel.fault_sites
    return [site for site in sites if site.exception is OutOfBits]


@pytest.mark.parametrize(("step", "checked"), [(2**22, False), (2**23, True)])
def test_a_sum_that_just_overflows_keeps_its_check(step, checked):
    assert bool(overflow_sites(climbing(step))) == checked
    assert_matches_cpython(climbing(step), ROWS, device="cpu")


def random_sums(random):
    def term():
        size = random.choice([1, 2**24, 2**26, 2**27, 2**30])
        start = f"{random.choice('abc')} {random.choice('+-')}"
        return f"{start} (row[{random.randint(0, 1)}] > 0) * {size}"

    forms = ["{}", "min({}, {})", "max({}, {})", "{} if i % 3 else {}", "max(0, {})", "9 - ({})"]
    lines = ["def sums(row):", "    a, b, c = 0, 5, -5", "    for i in range(12):"]
    for _ in range(3):
        lines.append(
            f"        {random.choice('abc')} = {random.choice(forms).format(term(), term())}"
        )
    source = "\n".join([*lines, "    return a, b, c\n"])
    return function_from(source, "sums"), source


def test_random_sums_overflow_in_the_same_rows_after_every_pass():
    setting, passes, overflowed = SETTINGS["cpu"], set(), False
    for seed in range(amount(12, 40)):
        function, source = random_sums(random.Random(seed))
        call, runs = Call(setting, function, ROWS, ()), []
        with watching(setting, lambda *it, call=call, runs=runs: runs.append(call.run(*it))):
            call.compile()
        for run in runs:
            assert run.faults == runs[0].faults, f"after {run.after}, in\n{source}"
        passes |= {run.after for run in runs}
        overflowed |= bool(runs[0].faults)
    assert overflowed
    assert "remove_overflow_checks" in passes
