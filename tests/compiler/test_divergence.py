"""What a real GPU gets for rows that part ways. None of it may change a result."""

from random import Random

import pytest
from support.effort import rarely
from support.oracle import assert_same, in_cpython
from support.random_walks import random_walk
from support.tuned import at_default_limits, compiled_for, in_hardware_tuning

import wgfuse
from wgfuse.compiler.passes.gpu import flattening, refilling
from wgfuse.compiler.targets import gpu as gpu_target
from wgfuse.fusion import cache, mapping
from wgfuse.runtime import runner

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
    monkeypatch.setattr(refilling, "RATIO", random.choice([0.1, 1, 16]))
    monkeypatch.setattr(real, "width", 24)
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


def test_a_sampler_is_flattened_unless_another_loop_is():
    def sample(rng):
        while True:
            if (x := rng.random()) * rng.random() > 0.5:
                return x

    def samples(total, rng):
        for _ in range(100):
            total += sample(rng)
        return total

    def walks(total, rng):
        for _ in range(100):
            total += sample(rng)
            while rng.random() < 0.9:
                total += rng.random()
        return total

    assert "waiting = 1" in source_of(samples, [0.0], RNG)
    source = source_of(walks, [0.0], RNG)
    assert "waiting = 1" in source
    assert "waiting = 2" not in source


def collatz(n, bad):
    seen = []
    while n != 1:
        seen.append(n)
        n = 3 * n + 1 if n % 2 else n // 2
    return sum(seen[::3]) // (len(seen) - bad)


@pytest.mark.parametrize("long_slice", ["0x4000u", "1u"], ids=["all threads", "the first wave"])
def test_threads_take_new_rows(long_slice, real, monkeypatch):
    """There are 1,000 rows for 200 threads, and a row may last for several quanta and slices."""
    emit = gpu_target.emit_wgsl

    def changed(*args):
        emitted, line = emit(*args), "const wg_long_slice = "
        assert line + "0x4000u" in emitted.source
        return emitted._replace(source=emitted.source.replace(line + "0x4000u", line + long_slice))

    monkeypatch.setattr(gpu_target, "emit_wgsl", changed)
    monkeypatch.setattr(refilling, "RATIO", 1)
    monkeypatch.setattr(real, "width", 400)
    monkeypatch.setattr(runner, "MAX_DISPATCHES", 1)  # Progress is read between submits.
    cache.clear()
    function, rows, shares = wgfuse.fuse(collatz), range(1, 1001), []
    expected = in_cpython(collatz, rows, -1)
    for _ in range(2):  # The second call finds the queue as the first left it.
        assert_same(function.map(rows, -1, device=real, progress=shares.append), expected)
    (prepared,) = mapping._idle.values()
    assert prepared.runner.program.stages["map"][0].threads == 200
    assert any(0.2 < share < 0.8 for share in shares)
    # 27 is the first to take 111 steps, and 871 the first to take 178.
    for steps, row in (111, 26), (178, 870):
        with pytest.raises(ZeroDivisionError, match=rf"row {row}\)"):
            function.map(rows, steps, device=real)
    cache.clear()


def test_a_search_takes_its_candidates_from_the_queue_in_every_generation(real):
    def objective(x):
        return collatz(int(x[0]), -1) + x[0] / 4096

    options = {"population": 200, "generations": 3, "seed": 0, "method": "de"}
    on_gpu, on_cpu = (
        wgfuse.minimize(objective, [(200, 900)], device=each, **options) for each in (real, "cpu")
    )
    assert on_gpu.fun == pytest.approx(objective(on_gpu.x), rel=1e-12)
    assert on_gpu.fun == pytest.approx(on_cpu.fun, rel=1e-12)


def test_rows_that_are_all_alike_keep_their_threads():
    def even(x, steps):
        for _ in range(steps):
            x = 3.7 * x * (1 - x)
        return x

    assert "wg_take_row" not in source_of(even, [0.5], 9)
    assert "wg_take_row" in source_of(collatz, [5], 9)
