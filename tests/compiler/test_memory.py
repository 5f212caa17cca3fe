"""Lists and arrays whose size only the kernel knows: the room that they get, and outgrowing it."""

from collections import deque

import numpy as np
import pytest
from support.oracle import assert_matches_cpython
from support.tuned import on_one_thread

import wgfuse
from wgfuse.compiler.frontend.memory import capacities
from wgfuse.fusion import cache, mapping, parts
from wgfuse.runtime.runner import Runner


def scratch_words(function, *shared):
    return on_one_thread(function, np.ones(2), *shared, dtype="float32").scratch_words


def fixed_queue(x, steps):
    line = [0.0] * 100
    for _ in range(steps):
        line.append(line.pop(0) + x)
    return line[3]


def filling_queue(x, steps):
    line = []
    for i in range(steps):
        line.append(x * i)
        if len(line) > int(x):
            line.pop(0)
    return sum(line)


def bounded_deque(x, steps):
    line = deque(maxlen=100)
    for i in range(steps):
        line.append(x * i)
    return sum(line)


def unread_history(x, steps):
    history = []
    while len(history) < steps:
        history.append(x)
    return len(history)


def window(x, steps):
    data, total = np.arange(200.0), 0.0
    for i in range(steps):
        total += np.sort(data[i % 100 : i % 100 + 10] * x)[0]
    return total


@pytest.mark.parametrize(
    "function", [fixed_queue, filling_queue, bounded_deque, unread_history, window]
)
def test_memory_does_not_grow_with_the_steps(function):
    assert (
        scratch_words(function, 10**5)
        == scratch_words(function, 10**7)
        < 2 * capacities.DEFAULT_CAPACITY
    )


def test_a_list_gets_no_more_room_than_its_loop_can_fill():
    def crossings(x, data):
        found = [i for i, value in enumerate(data) if value > x]
        return found[len(found) // 2]

    assert 3000 <= scratch_words(crossings, np.zeros(3000)) < 3100


def countdown(n):
    left = []
    while n > 0:
        left.append(n)
        n -= 1
    doubled = [1]
    for _ in range(min(len(left), 13)):
        doubled += doubled
    return left[len(left) // 2], len(doubled), sum(doubled), np.ones(left[0]).sum()


def test_a_call_starts_again_with_more_room(device, monkeypatch):
    assert_matches_cpython(countdown, [3, 5 * capacities.DEFAULT_CAPACITY, 1], device=device)
    monkeypatch.setattr(cache, "compile_kernel", None)
    assert_matches_cpython(countdown, [4 * capacities.DEFAULT_CAPACITY, 2], device=device)


def test_a_large_batch_starts_with_less_room_and_gets_what_it_needs(monkeypatch):
    def steps(n):
        left = []
        while n > 0:
            left.append(n)
            n -= 1
        return sum(left[::2])

    made = []
    monkeypatch.setattr(mapping, "Runner", lambda *args: made.append(Runner(*args)) or made[-1])
    monkeypatch.setattr(parts, "PART_WORDS", 2**15)
    assert_matches_cpython(steps, np.arange(200) % 10, device="gpu")
    assert [runner.program.stages["map"][0].threads for runner in made] == [200]
    assert_matches_cpython(steps, np.arange(200), device="gpu")


def test_a_list_without_end_is_stopped():
    def hoard(n):
        held = [n]
        while held[-1] != 0:
            held.append(n)
        return held[0]

    with pytest.raises(wgfuse.CompileError) as caught:
        wgfuse.fuse(hoard).map([0, 1], device="cpu")
    first, _, line, _ = str(caught.value).splitlines()
    assert (first, line.strip()) == (
        "this list or array outgrew its capacity of 16,777,216 items. Keep running totals in its "
        "place, or make an array of a fixed size with `np.zeros` (row 1)",
        "held.append(n)",
    )


def test_an_optimiser_says_when_room_runs_out():
    def objective(x):
        values = np.arange(int(x[0])) * 0.5
        return values[int(x[0]) // 2] + np.sort(values)[0]

    with pytest.raises(wgfuse.CompileError, match="outgrew its capacity of 4,096 items"):
        wgfuse.minimize(objective, [(5000, 6000)], population=4, generations=2, device="gpu")
