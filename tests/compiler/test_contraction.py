"""A table that is filled row by row takes only the memory of the rows that are still read."""

import math
import random

import numpy as np
import pytest
from support.effort import amount
from support.interpreted import SETTINGS, Call, after_each_pass, assert_every_pass_keeps_the_meaning
from support.oracle import assert_matches_cpython
from support.random_tables import random_table

RNG = np.random.default_rng(0)
NVIDIA = SETTINGS["nvidia"]


def edit_distance(a, b):
    n, m = len(a), len(b)
    table = np.zeros((n + 1, m + 1), dtype=int)
    table[0, :] = np.arange(m + 1)
    for i in range(n + 1):
        table[i, 0] = i
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            change = table[i - 1, j - 1] + (0 if a[i - 1] == b[j - 1] else 1)
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, change)
    return table[n, m]


def borders_inside(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a) + 1):
        for j in range(len(b) + 1):
            if i == 0 or j == 0:
                table[i][j] = i + j
            elif a[i - 1] == b[j - 1]:
                table[i][j] = table[i - 1][j - 1]
            else:
                table[i][j] = 1 + min(table[i - 1][j], table[i][j - 1], table[i - 1][j - 1])
    return table[-1][-1]


def affine_gaps(a, b):
    shape, best = (len(a) + 1, len(b) + 1), 0.0
    match, gap = np.zeros(shape), np.full(shape, -np.inf)
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            gap[i + 1, j + 1] = max(match[i, j + 1] - 3, gap[i, j + 1] - 1)
            match[i + 1, j + 1] = max(0, match[i, j] + (2 if x == y else -1), gap[i + 1, j + 1])
            best = max(best, match[i + 1, j + 1])
    return best


def warping(x, y):
    cost = np.full((len(x) + 1, len(y) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(1, len(x) + 1):
        for j in range(max(1, i - 3), min(len(y), i + 3) + 1):
            nearest = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = (x[i - 1] - y[j - 1]) ** 2 + nearest
    return math.sqrt(cost[-1, -1])


def in_a_loop(x, y):
    return min(warping(x[k : k + 8], y[:8]) for k in range(3))


def running_border(a, b):
    cost = np.zeros((len(a), len(b)))
    cost[0, 0] = a[0]
    for i in range(1, len(a)):
        cost[i, 0] = cost[i - 1, 0] + a[i]
    for j in range(1, len(b)):
        cost[0, j] = cost[0, j - 1] + b[j]
    for i in range(1, len(a)):
        for j in range(1, len(b)):
            cost[i, j] = a[i] * b[j] + min(cost[i - 1, j], cost[i, j - 1])
    return cost[-1, -1]


def knapsack(values, weights):
    best = [[0] * 21 for _ in range(len(values) + 1)]
    for i in range(1, len(values) + 1):
        for room in range(21):
            best[i][room] = best[i - 1][room]
            if weights[i - 1] <= room:
                taken = best[i - 1][room - weights[i - 1]] + values[i - 1]
                best[i][room] = max(best[i][room], taken)
    return best[-1][20]


MOVES, EMISSIONS = RNG.dirichlet(np.ones(4), (2, 4))


def time_on_the_last_axis(seen, _):
    forward = np.zeros((4, len(seen)))
    forward[:, 0] = EMISSIONS[:, seen[0]]
    for t in range(1, len(seen)):
        forward[:, t] = (forward[:, t - 1] @ MOVES) * EMISSIONS[:, seen[t]]
    return np.log(forward[:, -1].sum())


def backwards(a, _):
    value = np.zeros((19, 19))
    value[-1] = np.maximum(np.arange(19) - a[0], 0)
    for i in range(17, -1, -1):
        for j in range(i + 1):
            value[i, j] = (value[i + 1, j] + value[i + 1, j + 1]) / 2
    return value[0, 0]


def appended(a, _):
    series = [a[0] / 4, a[1] / 4, 1.0]
    for _ in range(80):
        series.append(0.5 + sum(series[-1 - k] / (k + 3) for k in range(3)))
    return series[-1], series[-2]


def length_from_the_data(a, _):
    steps = a[0] + 5
    heat = np.zeros((steps + 1, len(a)))
    heat[0] = a
    for n in range(steps):
        heat[n + 1, 1:-1] = (heat[n, 2:] + heat[n, :-2]) / 2
    return heat[-1]


def width_from_the_data(a, b):
    return edit_distance(a[: a[0] + 9], b[: a[1] + 9])


def traced_back(a, b):
    table = np.zeros((len(a), len(b)))
    for i in range(1, len(a)):
        table[i] = np.roll(table[i - 1], 1) + a[i] * b
    return [table[i].argmax() for i in range(len(a))]


WORDS = RNG.integers(0, 4, (3, 18))
TABLES = [
    edit_distance,
    borders_inside,
    affine_gaps,
    warping,
    in_a_loop,
    running_border,
    knapsack,
    time_on_the_last_axis,
    backwards,
    appended,
    length_from_the_data,
    width_from_the_data,
]


def compiled(function):
    return Call(NVIDIA, function, WORDS, (WORDS[1],)).compile()


@pytest.mark.parametrize("function", TABLES)
def test_a_table_shrinks_to_a_few_rows(function):
    assert compiled(function).scratch_words <= 2 * 21
    assert_matches_cpython(function, WORDS, WORDS[1], device="cpu")


@pytest.mark.sampled(4)
@pytest.mark.parametrize("function", TABLES)
def test_every_pass_keeps_the_meaning_of_a_table(function):
    assert_every_pass_keeps_the_meaning(NVIDIA, function, WORDS[:1], WORDS[1])


@pytest.mark.parametrize("function", [edit_distance, borders_inside, affine_gaps])
def test_on_a_gpu_a_short_row_needs_no_memory_and_no_checks(function):
    compilation = compiled(function)
    assert compilation.scratch_words == 0
    assert not [site for site in compilation.kernel.fault_sites if site.location]


def test_a_table_that_is_read_again_stays_whole():
    assert compiled(traced_back).scratch_words >= 18 * 18
    assert_matches_cpython(traced_back, WORDS, WORDS[1], device="cpu")


def outcome(function, row):
    """What CPython returns, or else its exception and that one's line."""
    try:
        return function(row)
    except (IndexError, ZeroDivisionError) as error:
        return type(error), error.__traceback__.tb_next.tb_lineno


def check_random_table(seed):
    """Returns the names of the passes that changed it."""
    function, source = random_table(random.Random(seed))
    rows = np.random.default_rng(seed).integers(-7, 8, (3, 3))
    expected = [outcome(function, row) for row in rows]
    runs = after_each_pass(SETTINGS[("nvidia", "cpu", "software")[seed % 3]], function, rows)
    for name, taken, faults, found in runs:
        for row in taken:
            site = faults.get(row)
            actual = (site.exception, site.location.line) if site else found[row]
            assert actual == expected[row], f"after {name}, in row {row} of\n{source}"
    return {run.after for run in runs}


def test_random_tables():
    contracted = ["contract_tables" in check_random_table(seed) for seed in range(amount(6, 30))]
    assert any(contracted)
    assert not all(contracted)


def short_circuits(n, word):
    """Its `and`s branch, since they index. Where one fails, nothing inside it tells of `n`."""
    total = 0
    for i in range(6):
        if i > 1 and word[i] > word[i - 1] and word[i - 2] > 0:
            total += word[i - 2]
        else:
            total += 10 * word[i - 2]
        if not (n < 100 and word[i] > 0 and max(n + 1, i) > 5):
            total += (n + i) % 7 + (n + i > 0)
    return total


def test_what_is_proved_from_a_short_circuit_holds():
    sizes, word = [3, 50, 2**31 - 1], np.array([3, 0, 4, 5, 1, 2])
    assert_every_pass_keeps_the_meaning(SETTINGS["nvidia"], short_circuits, sizes, word)
