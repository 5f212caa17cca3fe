"""What `explain` says of ordinary programs. It only compiles them, so no driver takes part."""

import re

import numpy as np
import pytest
from support.random_programs import function_from
from support.tuned import in_teams, in_workgroups

import wgfuse

DATA, STREAMS = np.linspace(1, 2, 5000), wgfuse.Random(1)


def cooled(rate, start):
    u = start.copy()
    for _ in range(100):
        new = u.copy()
        new[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
        u = new
    return u.max()


def logistic(x, data):
    for rate in data:
        if x > 2:
            break
        x = rate * x * (1 - x)
    return x


def halvings(x, data):
    while x > 1e-9:
        x /= data[0] + 1
    return x


def rejections(limit, rng):
    total = 0.0
    for _ in range(1000):
        total += rng.random() if rng.random() < limit else 0.0
    return total


def shuffled(scale, rng):
    return scale * rng.permutation(1000)[0]


def warping(scale, data):
    table = np.zeros((501, 501))
    for i in range(1, 501):
        for j in range(1, 501):
            step = abs(scale * data[i] - data[j])
            table[i, j] = step + min(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1])
    return table[-1, -1]


def misfit(scale, data):
    return np.sum(np.exp(scale * data) ** 2)


def median(scale, data):
    return np.sort(np.sin(scale * data))[len(data) // 2]


def explained(function, shared=DATA, device=None, rows=4, **options):
    device = device or in_workgroups(64)
    return wgfuse.fuse(function).explain(np.full(rows, 0.3), shared, device=device, **options)


@pytest.mark.parametrize(
    ("function", "shared", "line", "reason"),
    [
        (cooled, DATA, 2, "one iteration may use an element of `u` that another sets"),
        (logistic, DATA, 1, "each iteration needs `x` from the one before"),
        (halvings, DATA, 1, "the number of its iterations is not known until it ends"),
        (rejections, STREAMS, 2, "its iterations make varying numbers of random draws"),
        (shuffled, STREAMS, 1, "each step of this operation needs the one before"),
        (warping, DATA, 2, "each cell needs its neighbours"),
    ],
)
def test_it_names_the_line_that_prevents_more_sharing(function, shared, line, reason):
    text, line = explained(function, shared), function.__code__.co_firstlineno + line
    assert f"Line {line} has a loop that runs in order, because {reason}." in text
    assert f'File "{__file__}", line {line}, in {function.__name__}' in text
    assert not re.search(rf"The work at .*\b{line}\b", text)


@pytest.mark.parametrize("function", [misfit, median])
def test_short_loops_inside_the_library_are_no_obstacle(function):
    line = function.__code__.co_firstlineno + 1
    assert explained(function).splitlines()[2:] == [
        f"The work at line {line} can be shared.",
        "No line prevents more sharing.",
    ]


@pytest.mark.parametrize(
    ("device", "rows", "team"),
    [
        (lambda: in_teams(1), 4, "Each of its 4 rows runs on one thread."),
        (lambda: in_teams(4), 4, "Each of its 4 rows is shared by 4 threads of a subgroup."),
        (lambda: in_workgroups(64), 1, "Its one row is shared by a workgroup of 64 threads."),
        (lambda: in_workgroups(64, 8), 1, "Its one row is shared by 8 workgroups of 64 threads"),
        (lambda: "cpu", 1, "Its one row is shared by the cores, in vectors of up to"),
    ],
)
def test_it_names_the_team(device, rows, team):
    lines = explained(misfit, np.ones(10**6), device(), rows).splitlines()
    assert lines[1].startswith(team)
    assert ("no quicker" in lines[2]) == ("one thread" in team)


def test_it_names_the_device_and_the_precision_and_runs_no_row():
    inverse = wgfuse.fuse(lambda x: 1 / x)
    for dtype, name in (None, "float64"), ("float32", "float32"):
        text = inverse.explain([0.0], device="cpu", dtype=dtype)
        assert re.fullmatch(rf"`fused` runs on CPU, .*, in {name}\.", text.splitlines()[0])
    assert repr(text) == text
    assert "no arithmetic in float64" in wgfuse.fuse(lambda n: n + 1).explain([1], device="cpu")


def test_lines_of_several_files_are_told_apart():
    norm = function_from("def norm(x):\n    return np.sqrt(np.sum(x * x))\n", "norm")

    def both(scale, data):
        return np.sum(np.exp(data / norm(scale * data)))

    line = both.__code__.co_firstlineno + 1
    assert re.search(rf"line 2 of \S+ and line {line} of test_explain.py can", explained(both))
