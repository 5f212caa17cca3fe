"""What the passes are for, seen in the WGSL. UPDATE_SNAPSHOTS=1 rewrites the snapshots."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.tuned import on_one_thread

from wgfuse.workloads.acrobot import POLICY, acrobot_euler


def body(function, *args, dtype="float32"):
    source = on_one_thread(function, *args, dtype=dtype).kernel.variants[0].source
    return source[source.index("\nfn ") + 1 : source.index("\n@compute")]


def first_crossing(gains, series, limit):
    level = 0
    for t, value in enumerate(series):
        level += gains[t % 2] * (value - level)
        if level > limit:
            return t
    return -1


@pytest.mark.parametrize(
    ("name", "function", "args", "dtype"),
    [
        ("acrobot_euler", acrobot_euler, [np.zeros((1, POLICY.genes))], "float32"),
        ("first_crossing", first_crossing, [np.zeros((1, 2)), np.zeros(9), 1.0], "float32"),
        ("first_crossing_64", first_crossing, [np.zeros((1, 2)), np.zeros(9), 1.0], None),
    ],
    ids=["acrobot_euler", "first_crossing", "first_crossing_64"],
)
def test_snapshot(name, function, args, dtype):
    path = Path(__file__).with_name("snapshots") / f"{name}.wgsl"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(body(function, *args, dtype=dtype))
    assert body(function, *args, dtype=dtype) == path.read_text()


def test_a_small_policy_runs_from_registers_with_nothing_left_to_check():
    before, loop = body(acrobot_euler, np.zeros((1, POLICY.genes))).split("for (")
    assert before.count("bitcast<f32>(inputs[") == POLICY.genes
    for slow in "inputs[", "array<", "wg_check(", "if ", "for (":
        assert slow not in loop
    assert loop.count("wg_sincos_small(") == 3, "two of the five are carried from the last step"


def test_only_checks_that_can_fail_remain():
    def safe(x, series):
        return sum(series[i] * x[i % 3] for i in range(len(series)))

    def unsafe(x, series):
        return sum(series[i + 1] for i in range(len(series)))

    assert "wg_check(" not in body(safe, np.zeros((1, 3)), np.zeros(9))
    assert "IndexError" in body(unsafe, np.zeros((1, 3)), np.zeros(9))


def test_a_small_network_that_is_applied_often_stays_in_registers():
    def function(genes, x):
        for _ in (1, 2, 3, 4, 5, 6):
            x = np.tanh(genes.reshape(12, 12) @ x)
        return x.sum()

    assert "for (" not in body(function, np.zeros((1, 144)), np.ones(12))


def test_a_grid_that_a_long_loop_works_on_stays_in_registers():
    def heat(rate, steps):
        u = np.linspace(0, 1, 200) ** 2
        for _ in range(steps):
            u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
        return u[100]

    source = body(heat, np.zeros(1), 1000)
    assert "array<" not in source
    assert source.count("scratch[") == source.count("scratch[saved "), "only to pause and go on"


@pytest.mark.parametrize("width", [28, 44, 70, 140])
def test_the_source_does_not_grow_with_a_network(width):
    def network(genes):
        x = genes[:width]
        for _ in range(10):
            x = np.tanh(genes.reshape(width, width) @ x + 1)
        return x.sum()

    assert body(network, np.zeros((1, width * width))).count("inputs[") < 400


def test_a_large_network_is_not_unrolled_whole():
    def network(genes):
        return np.tanh(genes.reshape(200, 100) @ np.ones(100)).sum()

    assert len(body(network, np.zeros((1, 20_000))).splitlines()) < 1000
