"""What a real GPU gets for rows that part ways. None of it may change a result."""

from random import Random

import numpy as np
import pytest
from support.effort import rarely
from support.oracle import assert_same, in_cpython
from support.random_walks import random_walk
from support.tuned import at_default_limits, compiled_for, in_hardware_tuning

import wgfuse
from wgfuse.compiler.passes.gpu import flattening
from wgfuse.fusion import cache, mapping, regrouping
from wgfuse.runtime.runner import Runner

RNG = wgfuse.Random(5)


@pytest.fixture
def real(monkeypatch):
    """Tuned as a real GPU, and with so little fuel that rows pause all the time."""
    device = at_default_limits(hardware=True)
    monkeypatch.setattr(device, "max_fuel", 300)
    mapping._idle.clear()
    return device


def source_of(function, *args):
    compiled = compiled_for(at_default_limits(hardware=True), wgfuse.fuse(function), *args)
    return compiled.kernel.variants[0].source


@pytest.mark.parametrize("seed", [seed if seed == 2 else rarely(seed) for seed in range(60)])
def test_random_walks(seed, real, monkeypatch):
    """Each draw is inlined, so a driver takes longest where it emulates float64: up to a minute."""
    random, dtype = Random(seed), "float32" if seed % 3 == 2 else None
    if seed != 2:
        native = seed % 12 and not dtype
        real = in_hardware_tuning() if native else at_default_limits(True, quickest=True)
        monkeypatch.setattr(real, "max_fuel", 300)
    function, source = random_walk(random)
    monkeypatch.setattr(flattening, "MOST", random.choice([1, 2, 5]))
    cache.clear()
    actual = wgfuse.fuse(function).map(range(40), RNG, device=real, dtype=dtype)
    assert_same(actual, in_cpython(function, range(40), RNG), rtol=0, atol=0, where=source)


def flights(row, count, rng):
    total = 0
    for i in range(count):
        while rng.random() < 0.9:
            total += i + int(4 * rng.random())
            total //= row - 30 if total > 200 else 1
    return total


def test_a_flattened_loop_reports_its_progress_and_its_faults(real):
    assert "waiting" in source_of(flights, range(8), 40, RNG)
    shares = []
    totals = wgfuse.fuse(flights).map(range(8), 40, RNG, device=real, progress=shares.append)
    assert_same(totals, in_cpython(flights, range(8), 40, RNG), rtol=0, atol=0)
    assert any(0.05 < share < 0.6 for share in shares)
    with pytest.raises(ZeroDivisionError, match="row 30"):
        wgfuse.fuse(flights).map(range(64), 40, RNG, device=real)


def test_what_would_gain_nothing_is_left_as_it_is():
    def even(x, limit, rng):
        for i in range(limit):
            k = 1
            while k < i:
                k, x = k * 3, x + rng.normal()
        return x

    def absorbed(x, rng):
        while abs(x) < 10:
            x += rng.normal()
        return x

    def sampled(x, rng):
        return sum(rng.gamma(x) for _ in range(1000))

    assert "waiting" not in source_of(sampled, [0.0], RNG)
    for source in source_of(even, [0.0], 9, RNG), source_of(absorbed, [0.0], RNG):
        assert "waiting" not in source


def test_rows_at_work_are_packed_together(real, monkeypatch):
    def collatz(n, bad):
        seen = []
        while n != 1:
            seen.append(n)
            n = 3 * n + 1 if n % 2 else n // 2
        return sum(seen[::3]) // (len(seen) - bad)

    orders, write = [], Runner.write

    def spy(runner, name, data, offset=0):
        orders.extend([data] * (name == "scratch"))
        write(runner, name, data, offset)

    monkeypatch.setattr(Runner, "write", spy)
    monkeypatch.setattr(regrouping, "FEWEST", 0)
    monkeypatch.setattr(real, "max_fuel", 8)
    rows = range(1, 300)
    actual = wgfuse.fuse(collatz).map(rows, -1, device=real)
    assert_same(actual, in_cpython(collatz, rows, -1), rtol=0, atol=0)
    assert any(np.any(np.diff(order.astype(int)) < 0) for order in orders)
    with pytest.raises(ZeroDivisionError, match="row 26"):  # 27 is the first to take 111 steps.
        wgfuse.fuse(collatz).map(rows, 111, device=real)
