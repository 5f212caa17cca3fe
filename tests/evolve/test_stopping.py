import signal
import subprocess
import sys
import types

import numpy as np
import pytest
from support.searches import each_method_and_runner, each_runner

import wgfuse
from wgfuse.evolve import driver
from wgfuse.runtime import pace

BOX = [(-5, 5)] * 3


def bowl(x):
    return np.sum((x - 1) ** 2) + 2


def noisy(x, rng):
    return bowl(x) + rng.normal() * (x[0] + 5)


def search(f=bowl, **options):
    return wgfuse.minimize(f, BOX, **{"population": 32, "seed": 0, "device": "gpu", **options})


@each_method_and_runner(methods=["de", "cma"])
def test_a_target_ends_the_first_generation_that_reaches_it(method, device):
    whole = search(generations=40, method=method, device=device)
    result = search(target=2.01, method=method, device=device)
    assert result.nit == np.argmax(whole.history <= 2.01) + 1 > 2
    assert result.history.tolist() == whole.history[: result.nit].tolist()
    assert (result.success, result.message) == (True, "Reached the target of 2.01.")


def test_a_target_is_a_floor_for_maximize():
    result = wgfuse.maximize(lambda x: -bowl(x), BOX, target=-2.5, seed=0, device="gpu")
    assert result.history[-2] < -2.5 <= result.fun


@pytest.mark.parametrize(("dtype", "gap"), [("float32", 1e-9), ("float64", 2.0**-52)])
def test_a_target_that_is_missed_is_no_success(dtype, gap):
    # In float32 either target would round up to the minimum.
    result = search(target=2 - gap, dtype=dtype)
    assert (result.fun, result.nit, result.success) == (2, 200, False)
    assert result.message.endswith("was not reached.")


def test_luck_does_not_reach_a_target():
    result = search(noisy, args=wgfuse.Random(0), target=-3, generations=30)
    assert result.history.min() < -3
    assert (result.nit, result.success) == (30, False)
    result = search(noisy, args=wgfuse.Random(0), target=4)
    assert result.fun <= 4 and result.message == "Reached the target of 4."


@each_runner
@pytest.mark.parametrize(("patience", "tol"), [(5, None), (4, 0.01), (None, 1e-3)])
def test_stagnation(patience, tol, device):
    history = search(generations=300, device=device).history
    mark, last = history[0], 0
    for generation, score in enumerate(history):
        if score < mark - (tol or 0):
            mark, last = score, generation
        if generation - last == (patience or 50):
            break
    result = search(patience=patience, tol=tol, device=device)
    assert result.nit == generation + 1 < 300
    assert result.success and result.message.startswith("Stagnated: no gain")


def test_where_it_stops_does_not_depend_on_the_submits(monkeypatch):
    def run():
        return search(noisy, args=wgfuse.Random(0), target=-3, patience=12).to_json()

    monkeypatch.setattr(pace, "SUBMIT_SECONDS", 1e6)
    many = run()
    monkeypatch.setattr(pace, "SUBMIT_SECONDS", 0)
    assert run() == many


def test_a_time_limit_lifts_the_limit_on_generations(monkeypatch):
    """The clock here shows a hundredth of a second for each generation."""
    done = [0]
    monkeypatch.setattr(driver, "time", types.SimpleNamespace(monotonic=lambda: done[-1] / 100))
    result = search(population=2, time_limit=50, progress=lambda n, _: done.append(n))
    assert done[-2] < 5000 <= done[-1] == result.nit == len(result.history)
    assert np.all(np.diff(result.history) <= 0), "it is whole, though the device's ring has wrapped"
    assert (result.success, result.message) == (True, "Reached the time limit of 50 s.")
    assert search(time_limit=0).nit == 1


def test_a_callback_sees_every_generation_and_changes_nothing(device):
    seen = []
    result = search(generations=12, callback=lambda r: seen.append(r) or len(seen), device=device)
    assert result.to_json() == search(generations=12, device=device).to_json()
    assert [r.nit for r in seen] == list(range(1, 13))
    assert [r.fun for r in seen] == result.history.tolist()
    assert all(r.fun == pytest.approx(bowl(r.x)) and len(r.history) == r.nit for r in seen)


def raising(error):
    def callback(intermediate_result):
        if intermediate_result.nit == 3:
            raise error

    return callback


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (lambda r: r.nit == 3, "The callback asked to stop."),
        (lambda r: np.int64(r.nit) == 3, "The callback asked to stop."),
        (raising(StopIteration), "The callback asked to stop."),
        (raising(KeyboardInterrupt), driver.INTERRUPTED),
        (lambda r: r.nit == 3 and signal.raise_signal(signal.SIGINT), driver.INTERRUPTED),
    ],
)
def test_ways_to_stop(callback, message):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = search(callback=callback)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert result.to_json() == {**search(generations=3).to_json(), "message": message}


CTRL_C = """
import signal, sys, threading, wgfuse

def trap(x):
    while x[0] < 1e-3:  # The first generations do not come here.
        x[0] *= 0.5
    return x[0]

def press_soon(done, best):
    global timer
    timer = timer or threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start() or True

signal.signal(signal.SIGINT, signal.default_int_handler)
options = dict(population=8, generations=10**7, seed=0, device=sys.argv[1], progress=press_soon)
for bounds in (1, 2), (0, 1):
    timer = None
    result = wgfuse.minimize(trap, [bounds], **options)
    print(result.message, result.fun == result.x[0] == result.history[-1] < bounds[0] + 0.1)
"""


@pytest.mark.thorough
def test_ctrl_c_returns_the_best_so_far_even_from_an_endless_generation(device):
    printed = subprocess.check_output(
        [sys.executable, "-c", CTRL_C, device], text=True, timeout=120
    )
    assert printed.splitlines() == [f"{driver.INTERRUPTED} True"] * 2
