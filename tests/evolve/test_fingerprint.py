"""Which edits make another problem, and which do not."""

import importlib.util
import sys

import pytest

from wgfuse.evolve.fingerprint import fingerprint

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
LAW = scipy.stats.norm(0, 1.5)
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
    def objective(x, settings, rng, scale=12):
        '''A docstring.'''
        wave = functools.partial(math.sin)
        total = plant(x[0]) + plant.size + helpers.drag(x[1]) + offset + Mode.FAST.value
        return total + sum(TABLE[i] * PRICES[5] for i in (0, 1)) + LAW.cdf(wave(scale))
    return objective

objective = make(13)
args = ({"rates": [14, 15], "mode": "a"}, wgfuse.Random(16), wgfuse.Random())
"""


def digests(folder, old="", new=""):
    folder.mkdir()
    assert old in HELPERS + MODEL
    for name, text in ("helpers", HELPERS), ("model", MODEL):
        (folder / f"{name}.py").write_text(text.replace(old, new))
        spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    try:
        return fingerprint(module.objective, module.args)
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
        ("norm(0, 1.5)", "norm(0, 2.5)"),
        ("stats.norm", "stats.logistic"),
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
    assert len(set(fingerprint(loop, deep, []))) == 3
