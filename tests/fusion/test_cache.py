"""A repeated call compiles nothing, and yet never runs stale code."""

import dataclasses
import functools
import sys

import numpy as np
import pytest

import wgfuse
from wgfuse.fusion import cache

DT = 1.0
TABLE = np.array([1.0, 2.0])
OPTIONS = {"gains": [1.0]}


@dataclasses.dataclass
class Settings:
    scale: float


SETTINGS = Settings(1.0)


def helper(x):
    return x


@pytest.fixture
def compilations(monkeypatch):
    seen, real = [], cache.compile_kernel
    monkeypatch.setattr(cache, "compile_kernel", lambda *args: seen.append(args) or real(*args))
    return seen


def one(function, *args):
    return function.map([1], *args, device="gpu").item()


def test_numbers_and_lengths_are_run_time_values(compilations):
    @wgfuse.fuse
    def total(i, series, settings, steps, rng):
        return sum(series[t] * settings.scale for t in range(steps)) + rng.integers(1)

    for n in range(1, 5):
        result = total.map(
            range(n), np.ones(9 + n), Settings(n / 2), n, wgfuse.Random(n), device="gpu"
        )
        assert result.tolist() == [n * n / 2] * n
    assert len(compilations) == 1


def test_a_bound_method_compiles_once(compilations):
    class Model:
        @wgfuse.fuse
        def run(self, x):
            return x

    model = Model()
    assert one(model.run) == one(model.run) == 1
    assert len(compilations) == 1


def test_a_shape_specialises_on_just_the_arguments_that_it_needs(compilations):
    filled = wgfuse.fuse(lambda i, n, value: np.full(n * 2, value).sum())
    assert [one(filled, *args) for args in [(1, 1.0), (1, 5.0), (3, 1.0), (1, 2.0)]] == [
        2,
        10,
        6,
        4,
    ]
    assert len(compilations) == 2


def test_a_flag_that_changes_the_structure_is_specialised():
    either = wgfuse.fuse(lambda i, both: (i, -i) if both else i)
    assert one(either, False) == 1
    assert either.map([1], True, device="gpu") == (1, -1)


def test_globals_are_read_again_on_each_call(monkeypatch):
    @wgfuse.fuse
    def product(i):
        return helper(DT * TABLE[i] * OPTIONS["gains"][-1] * SETTINGS.scale)

    this = sys.modules[__name__]
    monkeypatch.setattr(this, "TABLE", TABLE.copy())
    monkeypatch.setitem(OPTIONS, "gains", [1.0])
    changes = [
        lambda: None,
        lambda: monkeypatch.setattr(this, "DT", 2.0),
        lambda: TABLE.fill(3),
        lambda: OPTIONS["gains"].append(5.0),
        lambda: monkeypatch.setattr(SETTINGS, "scale", 7.0),
        lambda: monkeypatch.setattr(this, "helper", lambda x: -x),
    ]
    for change in changes:
        change()
        assert one(product) == product(1)


def test_a_partial_whose_keywords_change():
    scale = functools.partial(lambda x, k: x * k, k=2)
    fused = wgfuse.fuse(lambda x: scale(x))
    assert one(fused) == 2
    scale.keywords["k"] = 7
    assert one(fused) == 7


def test_closures_from_one_factory():
    def adder(k):
        def change(new):
            nonlocal k
            k = new

        return wgfuse.fuse(lambda x: x + k), change

    (first, change), (second, _) = adder(1), adder(2)
    assert (one(first), one(second)) == (2, 3)
    change(0.5)
    assert (one(first), one(second)) == (1.5, 3)
