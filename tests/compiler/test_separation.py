"""Loops that only seem serial are shared, and keep their meaning when they really are serial."""

import numpy as np
import pytest
from support.effort import rarely
from support.interpreted import IN_WORKGROUPS, assert_every_pass_keeps_the_meaning
from support.random_programs import function_from

from wgfuse.compiler.targets import gpu

SETTING = IN_WORKGROUPS["workgroup"]

# The row's first number is `k`, so each loop meets indices that wrap and some that do not.
ROWS = np.column_stack([[2, 0, -3], np.random.default_rng(0).integers(1, 9, (3, 23))]).astype(float)

LOOP = """\
def program(row):
    v, k, n = row.copy(), int(row[0]), len(row)
    for j in range({}):
        {}
    return v
"""


@pytest.mark.parametrize(
    ("passes", "statement", "separates"),
    [
        ("n - 1", "v[j] = v[j] + v[j + 1]", True),
        ("k, n", "v[j] = v[j] * j % 7", True),
        ("n - 1, 3, -1", "v[j] = v[j] + v[j - abs(k)]", True),
        ("3, n - 3", "v[j] = v[j] + v[j + k]", True),
        rarely("n // 2 - 1", "v[2 * j] = v[2 * j + 2] + 1", True),
        rarely("n - 2", "v[j] = max(v[j + 1], v[j + 2]) if v[j] > 3 else 0", True),
        ("9, n - 1", "v[j] = v[j - 9] * v[j + 1] % 7", True),  # It stays serial.
        rarely("n - 1", "v[j + 1] = v[j + 1] * v[j] % 7", False),
    ],
)
def test_a_loop_in_place(passes, statement, separates, monkeypatch):
    function, found = function_from(LOOP.format(passes, statement), "program"), []

    def only_separation(kernel, tuning, rewrites):
        """It is taken whether or not it pays."""
        found.append(variant := gpu.separate_passes(kernel))
        return variant or kernel

    monkeypatch.setattr(gpu, "choose_variant", only_separation)
    assert_every_pass_keeps_the_meaning(SETTING, function, ROWS, rtol=0, atol=0)
    assert any(found) == separates
