"""After every pass, for every kind of target, the interpreter must give CPython's answer.

No driver takes part, so a failure here is the compiler's, and it names the pass.
"""

import math
import random
from itertools import product

import numpy as np
import pytest
from support.effort import rarely
from support.interpreted import (
    IN_WORKGROUPS,
    SETTINGS,
    Call,
    after_each_pass,
    assert_every_pass_keeps_the_meaning,
    watching,
)
from support.oracle import in_cpython
from support.programs import CASES
from support.random_arrays import LONGEST, ROW, random_arrays
from support.random_programs import is_about_aliases, random_program
from support.random_references import random_references
from support.random_structures import random_structures
from support.random_walks import random_walk

import wgfuse
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.targets import gpu as gpu_target

RNG = np.random.default_rng(0)


def in_rotation(values):
    """Each value in every setting. A plain run gives each value one setting, in rotation."""
    return [
        (value, setting) if place == number % len(SETTINGS) else rarely(value, setting)
        for number, value in enumerate(values)
        for place, setting in enumerate(SETTINGS)
    ]


# These have the shapes that the passes for speed look for, which the corpus lacks.


def policy(genes):
    w, b, angle, speed = genes[:32].reshape(8, 4), genes[32:40], 0.1, 0.0
    for _ in range(20):
        seen = np.array([math.sin(angle), math.cos(angle), speed, angle])
        speed = np.clip(speed + 0.1 * np.tanh(w @ seen + b).mean() - 0.05 * math.sin(angle), -2, 2)
        angle = (angle + 0.1 * speed + math.pi) % (2 * math.pi) - math.pi
        speed -= 0.01 * math.sin(angle)
    return angle, speed


def recurrent(genes, series):
    w, total = genes[:8], 0.0
    for t in range(len(series) - 8):
        total = 0.5 * total + (w @ series[t : t + 8] + genes[8])
    return total


def smoothing(rate, series):
    level = 0.0
    for value in series:
        level += rate * (value - level)
    return level


def residuals(mean, series):
    return ((series[:300] - mean) ** 2).sum() + ((np.linspace(0, 1, 300) - mean) ** 2).sum()


def flights(row, rng):
    total = 0
    for i in range(25):
        while rng.random() < 0.7:
            total += i + row + int(4 * rng.random())
    return total


def kicks(row, rng):
    speeds = np.zeros(40)
    for i in range(3):
        for j in range(i + 1, 8):
            speeds[i] += j * rng.random()
    return speeds[row]


def fraction(x):
    for _ in range(40):
        x = 1.0 + 1.0 / x
    return x


def escape(n):
    steps = 0
    while n > 1:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return steps


def remainders(n):
    digit = 0
    for _ in range(3):
        digit = (digit + n) % 10
        n = (((n * 7 + 3) % 101 * 5 + 1) % 103 * 11 + 2) % 107
        n = (n * 13 + 4) % 109
    return n, digit


def cancelling(x):
    big, tiny = x * 1e30, x * 1e-30
    return (big + 1.0) - big, big * 0.0, (tiny * tiny) * big, x / x, big * x - x * big


def banded_distance(word):
    table = np.zeros((12, 40), int)
    for i in range(1, 12):
        for j in range(max(1, 3 * i - 3), min(40, 3 * i + 3)):
            table[i, j] = min(table[i - 1, j], table[i, j - 1]) + (word[i] != word[j])
    return table[11, 34]


def sweep(row):
    line = np.zeros(100)
    for j in range(1, 100):
        line[j] = 0.5 * line[j - 1] + row[j % 2]
    return line[int(row[0])], line[int(row[1])]


def ring_buffer(row):
    recent = np.zeros(20)
    for t in range(25):
        recent[t % 20] = row[t % 2]
        row = row + recent[3]
    return recent.sum()


def sparse_steps(start):
    state = start.copy()
    for _ in range(12):
        state = SPARSE @ state
    return state[7]


def moments(scale, table):
    return (scale * table[:30, 0]) @ table[:30]


def tree(levels):
    values = np.arange(40.0)
    for _ in range(levels):
        values = (values[1:] + values[:-1]) / 2
    return values[0]


def decays(rate, series):
    total = 0.0
    for value in series:
        total = total * math.exp(-rate) + value
    return total


def one_total(scale):
    return np.cumsum(np.exp(-scale * np.arange(50)))[20]


def backwards_induction(row):
    values = row.copy()
    for n in range(len(row) - 1, len(row) - 3, -1):
        for j in range(n):
            values[j] = (values[j] + values[j + 1]) / 2
    return values


def diffusion(row):
    u = row.copy()
    for _ in range(int(row[0])):
        u[1:-1] += (u[2:] - 2 * u[1:-1] + u[:-2]) / 4
    return u.sum()


SPARSE = np.eye(8) + np.eye(8, k=1) / 2
SERIES = np.sin(np.arange(300.0))


def final_wealth(share, returns):
    wealth = np.cumprod(1 + share * returns / 64)
    return wealth[-1], wealth.min()


def newtons_method(x):
    root = x
    for _ in range(30):
        root = 0.5 * (root + x / root)
    return root


def accepted(temperature, rng):
    return (rng.random(3) < np.exp(-1 / temperature * np.arange(3))).sum()


def noisy_ring(row, rng):
    u = np.roll(row + rng.random(len(row)), 1)
    return (u * np.roll(u, 1)) @ u[::-1]


SHAPES = {
    "accepted": (accepted, [0.5, 2.0], (wgfuse.Random(5),)),
    "newtons_method": (newtons_method, [0.5, 2.0], ()),
    "final_wealth": (final_wealth, [0.5, 2.0], (SERIES,)),
    "policy": (policy, RNG.normal(size=(2, 40)), ()),
    "recurrent": (recurrent, RNG.uniform(size=(2, 9)), (SERIES[:40] + 2,)),
    "smoothing": (smoothing, [0.1, 0.7], (SERIES[:75] + 2,)),
    "residuals": (residuals, [0.5, -1.0], (SERIES,)),
    "flights": (flights, range(3), (wgfuse.Random(5),)),
    "kicks": (kicks, range(3), (wgfuse.Random(5),)),
    "fraction": (fraction, [0.5, 2.0], ()),
    "escape": (escape, [1, 6, 27], ()),
    "remainders": (remainders, range(4), ()),
    "cancelling": (cancelling, [0.5, 2.0], ()),
    "banded_distance": (banded_distance, RNG.integers(3, size=(1, 40)), ()),
    "sweep": (sweep, [[3.0, 70.0]], ()),
    "ring_buffer": (ring_buffer, [[0.5, 0.25]], ()),
    "sparse_steps": (sparse_steps, RNG.uniform(1, 2, (1, 8)), ()),
    "moments": (moments, [0.5], (SERIES[:90].reshape(30, 3) + 2,)),
    "tree": (tree, [0, 3], ()),
    "decays": (decays, [0.5], (SERIES[:9] + 2,)),
    "one_total": (one_total, [0.5], ()),
}


def updates(x):
    a, b = np.repeat(x, 4), np.repeat(x[::-1], 4)
    for _ in range(2):
        a += b[::-1]
        b[a > 3] *= 0.5
    return a[::40], b[::40]


TEAM_SHAPES = {
    "noisy_ring": (noisy_ring, RNG.uniform(size=(1, 64)), (wgfuse.Random(5),)),
    "updates": (updates, 1 + RNG.uniform(size=(1, 16)), ()),
    "backwards_induction": (backwards_induction, RNG.uniform(size=(1, 50)), ()),
    "diffusion": (diffusion, 2 + RNG.uniform(size=(1, 40)), ()),
}


def shortened(data):
    """The interpreter takes a microsecond for each operation, and a series' length is only data."""
    return data[:70] if isinstance(data, np.ndarray) and data.ndim == 1 else data


PROGRAMS = SHAPES | {
    name: (function, batch, tuple(map(shortened, shared)))
    for name, (function, batch, shared) in CASES.items()
}


@pytest.mark.parametrize(("name", "setting"), in_rotation(PROGRAMS))
def test_the_corpus(name, setting):
    function, batch, shared = PROGRAMS[name]
    assert_every_pass_keeps_the_meaning(SETTINGS[setting], function, batch, *shared)


@pytest.mark.parametrize("setting", IN_WORKGROUPS)
@pytest.mark.parametrize("name", TEAM_SHAPES)
def test_the_shapes_that_workgroups_look_for(name, setting):
    function, batch, shared = TEAM_SHAPES[name]
    assert_every_pass_keeps_the_meaning(IN_WORKGROUPS[setting], function, batch, *shared)


def test_the_forms_that_fast_math_chooses():
    function, batch, _ = SHAPES["policy"]
    setting = SETTINGS["nvidia"]._replace(fast_math=True)
    assert_every_pass_keeps_the_meaning(setting, function, batch)


INTEGERS = RNG.integers(-9, 10, (8, 3))
WRITERS = {
    random_program: (INTEGERS,),
    random_structures: (INTEGERS,),
    random_references: (INTEGERS,),
    random_arrays: (RNG.integers(-4, 8, (2, ROW)).astype(float), np.arange(LONGEST + 18.0) % 5),
    random_walk: (range(2), wgfuse.Random(5)),
}


@pytest.mark.parametrize(("write", "setting"), in_rotation(WRITERS))
@pytest.mark.parametrize("seed", [0, *map(rarely, range(1, 4))])
def test_random_programs(write, setting, seed):
    source_of_chance = random.Random(f"{seed} {setting}")
    while True:  # Aliasing that depends on the path is refused, which is not a wrong answer.
        function, source = write(source_of_chance)
        try:
            return assert_every_pass_keeps_the_meaning(
                SETTINGS[setting], function, *WRITERS[write], note=f":\n{source}", rtol=0, atol=0
            )
        except wgfuse.CompileError as error:
            assert is_about_aliases(error), source


def bad_store(i):
    a = np.zeros(40)
    for k in range(i + 1):
        a[15 * k] = k
    return a.sum()


def divides_in_a_loop(i):
    return sum(12 // (k + i - 11) for k in range(9))


def one_of_many_lines(i):
    a = np.arange(9) * i
    total = a[i + 2]
    total += a[i + 3]
    total += a[i + 4]
    total += a[i + 5]
    total += a[i + 6]
    total += a[i + 7 if i < 2 else 0]
    return total


def outside_the_domain(i):
    x = 2.5 - i
    while x < 9:
        x += math.sqrt(x) + 1
    return x


FAULTY = [bad_store, divides_in_a_loop, one_of_many_lines, outside_the_domain]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("function", FAULTY)
def test_a_fault_keeps_its_row_and_its_line(function, setting):
    in_cpython(function, range(3))
    with pytest.raises((ArithmeticError, IndexError, ValueError)) as caught:
        function(3)
    expected = 3, caught.type, caught.traceback[-1].lineno + 1
    for name, _, faults, _ in after_each_pass(SETTINGS[setting], function, range(5)):
        site = faults[row := min(faults)]
        assert (row, site.exception, site.location.line) == expected, name


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("function", FAULTY)
def test_a_forgiven_fault_ends_only_its_own_row(function, setting):
    runs = after_each_pass(SETTINGS[setting], function, [0, 3, 1, 2], forgiving=True)
    forgiven = [run.after for run in runs].index("forgive_faults")
    for name, _, faults, found in runs[forgiven:]:
        assert not faults, name
        np.testing.assert_allclose(found[[0, 2, 3]], in_cpython(function, range(3)), 1e-6, 0, name)


def test_every_pass_has_something_to_do():
    """A pass that changed none of these programs would not have been tested at all."""
    ran, changed = set(), set()
    for shapes, settings in (SHAPES, SETTINGS), (TEAM_SHAPES, IN_WORKGROUPS):
        for (function, batch, shared), setting in product(shapes.values(), settings.values()):
            call = Call(setting, function, batch, shared)
            with watching(setting, lambda _, name: changed.add(name), ran.add):
                call.compile()
    assert {step.__name__ for step in ran} - changed == set()


def test_a_pass_that_changes_the_meaning_is_named(monkeypatch):
    def carry_values(kernel):
        for statement in ir.walk(kernel.body):
            if isinstance(statement, ir.Let) and statement.op == "sub":
                statement.args = statement.args[::-1]

    monkeypatch.setattr(gpu_target, "carry_values", carry_values)
    with pytest.raises(AssertionError, match="after carry_values"):
        assert_every_pass_keeps_the_meaning(SETTINGS["nvidia"], smoothing, [0.5], SERIES[:3])
