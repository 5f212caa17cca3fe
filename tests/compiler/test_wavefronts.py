"""Tables whose cells need their neighbours, filled along their diagonals by a team."""

import math
import random
import re

import numpy as np
import pytest
from support.effort import amount
from support.interpreted import IN_WORKGROUPS, after_each_pass, assert_every_pass_keeps_the_meaning
from support.oracle import assert_same, in_cpython
from support.random_recurrences import LETTERS, random_recurrence
from support.tuned import EAGER_WORKGROUPS, H100, has_loop, in_workgroups, planning

import wgfuse
from wgfuse.compiler.passes.analysis.obstacles import WAVEFRONT
from wgfuse.compiler.passes.teams import variants
from wgfuse.compiler.passes.teams.wavefronts import recurrences, skewing
from wgfuse.compiler.targets import GpuTarget
from wgfuse.core.tuning import Tuning

ROWS = np.random.default_rng(0).integers(4, size=(4, LETTERS))
EAGER = {recurrences: {"FEWEST_PASSES": 3}, variants: {"MARGIN": math.inf}}
SETTINGS = {
    name: setting._replace(thresholds=setting.thresholds | EAGER)
    for name, setting in IN_WORKGROUPS.items()
}
# Its strips are wide, and its tables lie in scratch.
SETTINGS["small"] = SETTINGS["workgroup"]._replace(
    target=GpuTarget(Tuning(workgroups=(4,), workgroup_words=70))
)


def is_skewed(function, *args, target=None):
    return has_loop(WAVEFRONT, function, *args, target=target)


def fault_of(function, row):
    """The exception's class and line in CPython, if there is one."""
    try:
        with np.errstate(all="ignore"):
            function(row.copy())
    except (ArithmeticError, AssertionError, LookupError) as error:
        return type(error), error.__traceback__.tb_next.tb_lineno
    return None


def skewed_program(seed, setting, faults=False):
    """The first random program that is skewed, and that raises for the first row if it should."""
    source_of_chance = random.Random(seed)
    with planning(setting.thresholds):
        while True:
            function, source = random_recurrence(source_of_chance, faults)
            suits = bool(fault_of(function, ROWS[0])) == faults
            if suits and is_skewed(function, ROWS, target=setting.target):
                return function, source


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("seed", range(amount(1, 8)))
def test_no_pass_brings_in_a_race(seed, setting):
    function, source = skewed_program(f"{seed} {setting}", SETTINGS[setting])
    assert_every_pass_keeps_the_meaning(
        SETTINGS[setting], function, ROWS[:1], note=f":\n{source}", rtol=0, atol=0
    )


@pytest.mark.parametrize("seed", range(amount(2, 10)))
def test_every_pass_keeps_the_first_fault(seed):
    setting = list(SETTINGS.values())[seed % len(SETTINGS)]
    function, source = skewed_program(seed, setting, faults=True)
    for name, _, faults, _ in after_each_pass(setting, function, ROWS[:1]):
        found = [(site.exception, site.location.line) for site in faults.values()]
        assert found == [fault_of(function, ROWS[0])], f"after {name}:\n{source}"


@pytest.mark.parametrize("seed", range(amount(1, 6)))
def test_random_programs_on_a_device(seed):
    function, source = skewed_program(f"device {seed}", SETTINGS["workgroup"])
    with planning(EAGER_WORKGROUPS | EAGER):
        actual = wgfuse.fuse(function).map(
            ROWS, device=in_workgroups(8, words=[4096, 90][seed % 2])
        )
    assert_same(actual, in_cpython(function, ROWS), rtol=0, atol=0, where=source)


def edit_distance(a, b):
    """With transpositions, so a cell looks two rows and two columns back."""
    n, m = len(a), len(b)
    d = np.zeros((n + 1, m + 1), int)
    d[:, 0], d[0, :] = np.arange(n + 1), np.arange(m + 1)
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            d[i, j] = min(
                d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            )
            if i > 1 and j > 1 and a[i - 1] == b[j - 2] and a[i - 2] == b[j - 1]:
                d[i, j] = min(d[i, j], d[i - 2, j - 2] + 1)
    return d[n, m]


def best_match(pattern, text):
    """The text may have any length."""
    previous, best = list(range(len(pattern) + 1)), len(pattern)
    for letter in text:
        current = [0]
        for j, own in enumerate(pattern):
            current.append(min(previous[j + 1] + 1, current[-1] + 1, previous[j] + (own != letter)))
        previous, best = current, min(best, current[-1])
    return best


def common_subsequence(a, b):
    d = np.zeros((2, len(b) + 1), int)
    for i in range(len(a)):
        now, then = (i + 1) % 2, i % 2
        for j in range(len(b)):
            d[now, j + 1] = d[then, j] + 1 if a[i] == b[j] else max(d[then, j + 1], d[now, j])
    return d[len(a) % 2, -1]


SCORES = np.where(np.eye(4), 2, -1)


def smith_waterman(a, b):
    h, best, end = np.zeros((len(a) + 1, len(b) + 1), int), 0, (0, 0)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            match = h[i - 1, j - 1] + SCORES[a[i - 1], b[j - 1]]
            h[i, j] = max(0, match, h[i - 1, j] - 1, h[i, j - 1] - 1)
            if h[i, j] > best:
                best, end = h[i, j], (i, j)
    i, j = end
    while h[i, j] > 0:
        if h[i, j] == h[i - 1, j] - 1:
            i -= 1
        elif h[i, j] == h[i, j - 1] - 1:
            j -= 1
        else:
            i, j = i - 1, j - 1
    return best, (i, j), end


def banded_warping(a, b):
    d = np.full((len(a) + 1, len(b) + 1), np.inf)
    d[0, 0] = 0
    for i in range(1, len(a) + 1):
        for j in range(max(1, i - 30), min(len(b), i + 30) + 1):
            d[i, j] = abs(a[i - 1] - b[j - 1]) + min(d[i - 1, j], d[i, j - 1], d[i - 1, j - 1])
    return d[-1, -1]


def gauss_seidel(a, b):
    u = np.outer(a, b) * 1.0
    for _ in range(2):
        change = 0.0
        for i in range(1, len(a) - 1):
            for j in range(1, len(b) - 1):
                new = (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1]) // 4
                change, u[i, j] = max(change, abs(new - u[i, j])), new
    return change, u.sum()


CLASSICS = (
    edit_distance,
    best_match,
    common_subsequence,
    smith_waterman,
    banded_warping,
    gauss_seidel,
)
WORDS = np.random.default_rng(1).integers(4, size=(3, 70))


@pytest.mark.parametrize("function", CLASSICS)
def test_a_gpu_skews_the_classics_when_rows_are_few(function):
    words = np.tile(WORDS, 3)
    assert is_skewed(function, words, words[0])


@pytest.mark.parametrize("function", amount([smith_waterman], CLASSICS))
def test_the_classics_on_a_device(function):
    with planning(EAGER_WORKGROUPS | EAGER):
        actual = wgfuse.fuse(function).map(WORDS, WORDS[0, :66], device=in_workgroups(32))
    assert_same(actual, in_cpython(function, WORDS, WORDS[0, :66]), rtol=0, atol=0)


@pytest.mark.parametrize("function", [smith_waterman, gauss_seidel])
def test_a_table_in_scratch_has_no_race(function):
    assert_every_pass_keeps_the_meaning(SETTINGS["small"], function, ROWS[:1, :9], ROWS[1, :10])


@pytest.mark.parametrize("function", [smith_waterman, gauss_seidel])
def test_a_step_does_not_wait_for_scratch(function):
    words = np.tile(WORDS, 3)
    compiled = wgfuse.fuse(function)._call((words, words[0]), {}, None).compile(GpuTarget(H100))
    source = compiled.kernel.variants[0].source
    step = re.search(r"^( +)for \(var wavefront.*?^\1}", source, re.MULTILINE | re.DOTALL)[0]
    assert "scratch[" in step
    assert re.findall(r"\w+Barrier", step) == ["workgroupBarrier"]


def test_many_short_rows_keep_a_thread_each():
    assert not is_skewed(edit_distance, np.zeros((2**18, 32), "int32"), WORDS[0, :32])


def test_rows_too_many_to_time_take_the_plain_loop():
    setting = SETTINGS["workgroup"]
    setting = setting._replace(thresholds=setting.thresholds | {skewing: {"MAX_ROWS": 5}})
    for length in 4, 5:
        assert_every_pass_keeps_the_meaning(setting, best_match, ROWS[:1], WORDS[0, :length])


def test_explain_tells_of_the_diagonals():
    with planning(EAGER_WORKGROUPS | EAGER):
        text = wgfuse.fuse(edit_distance).explain(WORDS, WORDS[0], device=in_workgroups(32))
    first = edit_distance.__code__.co_firstlineno
    assert f"Line {first + 5} has a loop that runs in order, because each cell needs" in text
    assert f"Line {first + 6} runs" not in text
