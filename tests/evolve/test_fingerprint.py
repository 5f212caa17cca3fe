"""Which edits make another problem, and which do not."""

import dataclasses
import functools
import importlib.util
import os
import subprocess
import sys
import types
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from support.changes import CHANGES

import wgfuse
from wgfuse.evolve.fingerprint import digest_of, fingerprint
from wgfuse.evolve.problem import problem_of

HELPERS = """
GAIN = 2.0
UNUSED = 0

def drag(v):
    return GAIN * v
"""

MODEL = """
import enum, functools, math, time
import numpy as np, pandas as pd, scipy.stats, wgfuse
import helpers

TABLE = np.array([1.0, 2.0])
PRICES = pd.Series([3.0, 4.0], index=[5, 6])
LAW, SHAPE = scipy.stats.norm, (0, 1.5)
STARTED = time.perf_counter()

class Mode(enum.Enum):
    FAST = 7

class Base:
    def __call__(self, x):
        return self.__mass * x + self.area

    @property
    def area(self):
        return 8

    def unused(self):
        return 9

    def __init__(self):
        self.__mass, self.started = MASS, STARTED

class Plant(Base):
    __slots__ = ("size",)

MASS = 10
plant = Plant()
plant.size = 11

def make(offset):
    @wgfuse.fuse
    def objective(x, settings, rng, other, scale=12):
        '''A docstring.'''
        wave = functools.partial(math.sin)
        total = plant(x[0]) + plant.size + helpers.drag(x[1]) + offset + Mode.FAST.value
        total += sum(TABLE[i] * PRICES[5] for i in (0, 1))
        return total + LAW.cdf(wave(scale), *SHAPE)
    return objective

objective = make(13)
args = ({"rates": [14, 15], "mode": "a"}, wgfuse.Random(16), wgfuse.Random())
"""


def of(objective, *args):
    return fingerprint(problem_of(objective, [(0, 1)] * 2, {"args": args}))


def digests(folder, old="", new=""):
    folder.mkdir()
    assert old in HELPERS + MODEL
    for name, text in ("helpers", HELPERS), ("model", MODEL):
        (folder / f"{name}.py").write_text(text.replace(old, new))
        spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    try:
        return of(module.objective, *module.args)
    finally:
        del sys.modules["helpers"], sys.modules["model"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("GAIN = 2.0", "GAIN = 2.5"),
        ("GAIN * v", "GAIN + v"),
        ("[1.0, 2.0]", "[1.0, 2.1]"),
        ("[1.0, 2.0]", "[1.0, 2.000000000001]"),
        ("[3.0, 4.0]", "[3.0, 4.5]"),
        ("[5, 6]", "[4, 5]"),
        ("(0, 1.5)", "(0, 2.5)"),
        ("stats.norm", "stats.expon"),
        ("FAST = 7", "FAST = 70"),
        ("return 8", "return 80"),
        ("MASS = 10", "MASS = 100"),
        ("size = 11", "size = 110"),
        ("scale=12", "scale=120"),
        ("make(13)", "make(130)"),
        ("math.sin", "math.cos"),
        ("[14, 15]", "[14, 15, 0]"),
        ('"a"', '"b"'),
        ("Random(16)", "Random(17)"),
    ],
)
def test_another_problem(tmp_path, old, new):
    assert digests(tmp_path / "before") != digests(tmp_path / "after", old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("UNUSED = 0", "UNUSED = 1"),
        ("return 9", "return 90"),
        ("A docstring.", "Another."),
        ("GAIN * v", "(GAIN*v)  # A comment."),
        ("def drag(v):", "\n\ndef drag(v: float) -> float:"),
        ("@wgfuse.fuse", ""),
    ],
)
def test_the_same_problem(tmp_path, old, new):
    assert digests(tmp_path / "before") == digests(tmp_path / "after", old, new)


def test_data_that_holds_itself_or_nests_deeply():
    loop, deep = [], []
    loop.append(loop)
    for _ in range(5000):
        deep = [deep]
    assert len(set(map(digest_of, (loop, deep, [])))) == 3


def test_the_model_compiles(tmp_path, monkeypatch):
    """Otherwise the digests would cover only what comes before a refusal."""
    monkeypatch.setitem(globals(), "of", lambda f, *args: f.wgsl(np.zeros((1, 2)), *args))
    assert "@compute" in digests(tmp_path / "model")


@pytest.mark.parametrize("make", CHANGES.values(), ids=CHANGES)
def test_a_change_is_seen_whatever_way_it_comes(make):
    def both():
        return of(lambda x: function(x[0]))[0], of(lambda x, f: f(x[0]), function)[1]

    function, _ = make()
    twin = both()
    function, change = make()
    assert both() == twin
    change()
    assert all(now != before for now, before in zip(both(), twin, strict=True))


@dataclasses.dataclass
class Goal:
    centre: float
    log: tuple = ()


@dataclasses.dataclass(slots=True)
class SlottedGoal:
    centre: float
    log: tuple = ()


@pytest.mark.parametrize("cls", [Goal, SlottedGoal, types.SimpleNamespace])
@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("passed", [True, False])
def test_only_the_attributes_that_are_read_count(cls, count, passed):
    def digest(centre, log):
        goals = [cls(centre=centre, log=log) for _ in range(count)]
        objective = lambda x, goals=goals: sum(x[0] - goal.centre for goal in goals)
        return of(objective, *[goals] * passed)

    assert digest(1.0, (1,)) == digest(1.0, (2, 3)) != digest(1 + 1e-15, (1,))


@pytest.mark.parametrize(
    ("objective", "first", "second"),
    [
        (lambda x, law: law.cdf(x[0]), NormalDist(1), NormalDist(5)),
        (lambda x, a: x[0] * (a * a)[0], np.array([99], "i1"), np.array([99], "i2")),
        (lambda x, a: x[0] * a / 3, np.float32(1), 1.0),
        (lambda x, z: x[0] * z[0].imag, np.array([1j]), np.array([2j])),
        (lambda x, kind: x[0] * np.finfo(kind).eps, np.float32, np.float64),
        (
            lambda x, it: x[0] * hasattr(it, "a"),
            types.SimpleNamespace(a=1),
            types.SimpleNamespace(),
        ),
    ],
)
def test_other_arguments(objective, first, second):
    assert of(objective, first) == of(objective, first) != of(objective, second)


def test_an_array_on_a_device_is_its_numbers():
    objective, data = lambda x, data: x[0] * data[1], np.array([1, 0.1])
    assert of(objective, wgfuse.to_device(data, device="cpu")) == of(objective, data)


def test_to_run_the_objective_in_python_changes_no_digest():
    @functools.cache
    def weights():
        return np.arange(3) / 2

    class Model:
        size = 2.0
        area = functools.cached_property(lambda self: self.size**2)

    def objective(x, given):
        return x[0] * weights()[1] + model.area + given.area

    model, given = Model(), Model()
    before = of(objective, given)
    objective([0.0], given)
    assert of(objective, given) == before


def test_what_only_a_cache_can_give_counts():
    @functools.cache
    def loaded():
        return np.fromstring(text, sep=" ")

    digests = set()
    for text in "1 2", "1 2", "1 3":
        loaded.cache_clear()
        loaded()
        digests.add(of(lambda x: x[0] * loaded()[1]))
    assert len(digests) == 2


@pytest.mark.thorough
def test_another_process_has_the_same_digests(tmp_path):
    script = (
        "import runpy, sys, pathlib; here = runpy.run_path(sys.argv[1]);"
        "print(here['digests'](pathlib.Path(sys.argv[2])))"
    )
    command = sys.executable, "-c", script, __file__, tmp_path / "there"
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment)
    assert printed.decode().strip() == str(digests(tmp_path / "here"))


def test_a_very_long_expression(tmp_path):
    def long(name, last):
        return digests(tmp_path / name, "GAIN * v", " + ".join(["v"] * 600 + [last]))

    assert long("before", "1") != long("after", "2")
