"""On a GPU, mid-sized arrays stay near the thread even if their indices vary at run time."""

import numpy as np
import pytest
from support.interpreted import SETTINGS, Call, assert_every_pass_keeps_the_meaning, watching

from wgfuse.compiler.ir import nodes as ir

NVIDIA = SETTINGS["nvidia"]
ROWS = np.random.default_rng(0).integers(1, 9, (1, 40)) / 4


def shrinking_slices(row):
    values = row.copy()
    for n in range(39, 0, -1):
        values[:n] = (values[1 : n + 1] + values[:n]) / 2
    return values[0]


def band(row):
    line = np.zeros(40)
    for i in range(300):
        for j in range(max(1, i // 8 - 2), min(40, i // 8 + 2)):
            line[j] = line[j - 1] / 2 + row[j]
    return line[int(row[0] * 16)]


def ring_buffer(row):
    recent, best = np.zeros(20), 0.0
    for t in range(50):
        recent[t % 20] = row[t % 40]
        best = max(best, recent.sum())
    return best


def skipping(row):
    line = row.copy()
    for i in range(10):
        for j in range(1, 40):
            if (i + j) % 3 == 0:
                continue
            line[j] = (line[j - 1] + line[j]) / 2
    return line[-1]


def made_from_temporaries(row):
    state, step = row[:6].copy(), np.eye(6) + np.eye(6, k=1) * row[6] / 8
    for _ in range(20):
        state = step @ state
    return state


def used_once(row):
    sums = np.cumsum(row)
    return (sums * sums[::-1]).max()


@pytest.mark.parametrize(
    "function", [shrinking_slices, band, ring_buffer, skipping, made_from_temporaries, used_once]
)
def test_an_array_becomes_registers(function):
    assert Call(NVIDIA, function, ROWS, ()).compile().scratch_words == 0
    assert_every_pass_keeps_the_meaning(NVIDIA, function, ROWS)


def test_an_array_that_is_only_indexed_at_random_stays_in_memory():
    def counts(row):
        bins = np.zeros(100)
        for value in row:
            bins[int(value * 40)] += 1
        return bins[int(row[0] * 40)]

    assert Call(NVIDIA, counts, ROWS, ()).compile().scratch_words == 100


def test_a_long_line_is_loaded_once_in_a_pass():
    def smoothed(row):
        line = np.full(300, row[0])
        for j in range(1, 299):
            line[j] = (line[j - 1] + line[j] + line[j + 1]) / 4
        return line[int(row[1] * 100)]

    def count_loads(kernel, _):
        loop = [each for each in ir.walk(kernel.body) if isinstance(each, ir.For)][-1]
        loads = (each.memory for each in ir.walk(loop.body) if isinstance(each, ir.Load))
        counts.append(sum(bool(getattr(memory, "size", None)) for memory in loads))

    counts = []
    with watching(NVIDIA, count_loads):
        Call(NVIDIA, smoothed, ROWS, ()).compile()
    assert (counts[0], counts[-1]) == (3, 1)
    assert_every_pass_keeps_the_meaning(NVIDIA, smoothed, ROWS)
