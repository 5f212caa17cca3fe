"""What follows from the sizes of arrays: the bounds of loops, and which clamps are needless."""

import numpy as np
import pytest
from support.interpreted import SETTINGS, Call, after_each_pass, assert_every_pass_keeps_the_meaning

SETTING = SETTINGS["nvidia"]._replace(dtype=None)


def tree(levels):
    values = np.arange(40.0)
    for _ in range(levels):
        values = values[1:] + values[:-1] % 3
    return values.sum()


def test_a_bounded_loop_still_reaches_the_end_of_its_array():
    assert "bound_loops" in [run.after for run in after_each_pass(SETTING, tree, [1])]
    assert_every_pass_keeps_the_meaning(SETTING, tree, [0, 1, 2], rtol=0, atol=0)


def test_a_loop_that_runs_off_its_array_is_not_cut_short_of_its_fault():
    def fill(count):
        values = np.zeros(40)
        for i in range(count):
            values[i] = i
        return values[count // 2]

    for _, _, faults, _ in after_each_pass(SETTING, fill, [40, 41, 100]):
        assert {row: it.exception for row, it in faults.items()} == {1: IndexError, 2: IndexError}


def reversed_totals(row):
    totals = np.cumsum(row)
    for i in range(1000):
        totals[i] += totals[1999 - i]
    return totals


def scattered(row):
    totals = np.zeros(2000)
    for value in row:
        totals[int(value)] += 1
    return totals


@pytest.mark.parametrize(("function", "clamps"), [(reversed_totals, False), (scattered, True)])
def test_only_an_index_that_a_fault_could_spoil_is_clamped(function, clamps):
    source = Call(SETTING, function, np.ones((1, 2000)), ()).compile().kernel.variants[0].source
    assert ("wg_clamp_index(" in source) == clamps
