"""Leaving out products by zero changes no result: not a NaN, a zero's sign or a fault."""

import math

import numpy as np
import pytest
from support import interpreted
from support.interpreted import SETTINGS, after_each_pass
from support.oracle import in_cpython

SETTING = SETTINGS["nvidia"]._replace(dtype=None)
STEP = (np.eye(8) + np.eye(8, k=1) / 2).tolist()
SERIES = np.linspace(1, 2, 3)


def moved(state):
    """In plain Python, so that the oracle fixes the order of the terms."""
    result = []
    for weights in STEP:
        total = state[0] * weights[0]
        for k in range(1, 8):
            total += state[k] * weights[k]
        result.append(total)
    return result


def last_state(start, series):
    state = [float(x) for x in start]
    for value in series:
        state = [x * value for x in moved(state)]
    return state[7]


def reciprocals(start, series):
    state, total = [float(x) for x in start], 1.0
    for value in series:
        state = moved(state)
        total = min(total, value / state[7])
    return total


def clipped(start, series):
    """Its state forgets an infinity, which must then be seen as it passes."""
    state = [float(x) for x in start]
    for value in series:
        state = moved(state)
        state[0] = state[0] if abs(state[0]) < 1e9 else float(value)
    return state[7]


def roots(start, series):
    state, total = [float(x) for x in start], 0.0
    for _ in series:
        state = moved(state)
        total += math.sqrt(state[0])
    return total


ONES = np.ones(7)
STARTS = np.array([[*ONES, 2], [np.inf, *ONES], [np.nan, *ONES], [*ONES, -0.0], [*-ONES, -0.0]])


def final_run(function, starts):
    runs = after_each_pass(SETTING, function, starts, SERIES)
    assert any("skip_zero_products" in run.after for run in runs)
    return runs[-1]


@pytest.mark.parametrize("function", [last_state, reciprocals, clipped])
def test_results_are_the_same_to_the_bit(function, monkeypatch):
    monkeypatch.setattr(interpreted, "STEPS", math.inf)
    run, expected = final_run(function, STARTS), in_cpython(function, STARTS, SERIES)
    assert len(run.rows) == len(STARTS)
    np.testing.assert_array_equal(run.results, expected)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(run.results[zeros]), np.signbit(expected[zeros]))


def test_a_fault_is_still_raised():
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        roots(STARTS[-1], SERIES)
    assert final_run(roots, STARTS[-1:]).faults[0].exception is ValueError
