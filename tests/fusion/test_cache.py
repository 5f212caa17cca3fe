"""A repeated call compiles nothing, and yet never runs stale code."""

import dataclasses
import functools
import gc
import sys
import tracemalloc
import types
import weakref

import numpy as np
import pytest
from support.changes import CHANGES

import wgfuse
from wgfuse.fusion import cache, mapping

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


@pytest.fixture
def quick_collections():
    """Hides older objects from `gc.collect`, which would walk all that other tests imported."""
    gc.freeze()
    yield
    gc.unfreeze()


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


@pytest.mark.parametrize("make", CHANGES.values(), ids=CHANGES)
def test_a_change_is_seen_whatever_way_it_comes(make, compilations):
    function, change = make()
    fused = wgfuse.fuse(function)
    for expected in 9, 5:
        for _ in range(2):
            assert fused.map([10.0], device="cpu").item() == function(10.0) == expected
            gc.collect(0)
        change()
    assert len(compilations) == 2


def test_the_class_of_an_argument_gains_a_special_method():
    class Flag:
        pass

    either = wgfuse.fuse(lambda x, flag: 1 if flag else 5)
    assert one(either, Flag()) == 1
    Flag.__len__ = lambda self: 0
    assert one(either, Flag()) == 5


def test_an_argument_that_a_row_changes_turns_out_to_be_a_global():
    @wgfuse.fuse
    def rescale(x, settings):
        settings.scale = 5.0
        return SETTINGS.scale

    assert one(rescale, Settings(1.0)) == 1
    with pytest.raises(wgfuse.CompileError, match="also reach another way"):
        one(rescale, SETTINGS)


def test_a_counter_in_a_class_costs_no_compilation(compilations):
    class Model:
        made, k = 0, 2.0

    double = wgfuse.fuse(lambda x, model: x * model.k)
    for Model.made in range(3):
        assert one(double, Model()) == 2
    assert len(compilations) == 1


def test_the_cache_is_bounded(monkeypatch, compilations):
    monkeypatch.setattr(cache, "MAX_SIGNATURES", 3)
    monkeypatch.setattr(cache, "MAX_VERSIONS", 2)
    first, *others = (wgfuse.fuse(lambda x: x) for _ in range(5))
    for other in others:
        assert one(first) == one(other) == 1
    assert (len(compilations), len(cache._entries)) == (5, 3)
    sized = wgfuse.fuse(lambda x, n: np.ones(2 * n).sum())
    assert [one(sized, n) for n in (1, 2, 3, 2, 1)] == [2, 4, 6, 4, 2]
    assert len(compilations) == 9


class Holder:
    def __init__(self, data):
        self.data = data

    def __call__(self, i):
        return self.data[i]

    method = wgfuse.fuse(__call__)


class Cyclic:
    def __init__(self, data):
        self.parts = [types.SimpleNamespace(data=data, owner=self)]
        self.run = wgfuse.fuse(lambda i: self.parts[0].owner.parts[0].data[i])


@dataclasses.dataclass(slots=True)
class Slotted:
    data: np.ndarray

    def method(self, i):
        return self.data[i]


@wgfuse.fuse
def apply(i, function):
    return function(i)


@wgfuse.fuse
def look_up(i):
    return OPTIONS["table"][i]


def through_a_global(data, device):
    OPTIONS["table"] = data
    look_up.map([1], device=device)
    del OPTIONS["table"]


def through_a_local_class(data, device):
    class Local:
        def __call__(self, i):
            return data[i]

    apply.map([1], Local(), device=device)


def through_a_search(data, device):
    wgfuse.minimize(lambda x: x[0] * data[1], [(0, 1)], generations=1, population=8, device=device)


def mapped(make):
    return lambda data, device: wgfuse.fuse(make(data)).map([1], device=device)


USES = {
    "closure": mapped(lambda data: lambda i: data[i]),
    "default": mapped(lambda data: lambda i, data=data: data[i]),
    "partial": mapped(lambda data: functools.partial(lambda data, i: data[i], data)),
    "object": mapped(Holder),
    "method": mapped(lambda data: Holder(data).method),
    "argument": lambda data, device: apply.map([1], lambda i: data[i], device=device),
    "global": through_a_global,
    "search": through_a_search,
    "cycle": mapped(lambda data: Cyclic(data).run),
    "class": through_a_local_class,
}


@pytest.mark.parametrize("name", USES)
def test_what_is_dropped_is_freed_with_its_kernel(name, monkeypatch, quick_collections):
    def compile_kernel(*args):
        compiled = real(*args)
        held.extend([weakref.ref(compiled)] * (len(compiled.constants) >= 1000))
        return compiled

    data, real = np.arange(1000) / 3, cache.compile_kernel
    held = [weakref.ref(data)]
    monkeypatch.setattr(cache, "compile_kernel", compile_kernel)
    USES[name](data, "gpu" if name == "closure" else "cpu")
    del data
    gc.collect()
    assert [each() is None for each in held] == [True, True]
    assert all(key[0]() for key in mapping._idle)


def test_an_object_that_takes_no_weak_reference_is_freed_at_the_next_compilation(quick_collections):
    data = np.arange(1000) / 3
    held = weakref.ref(data)
    assert one(wgfuse.fuse(Slotted(data).method)) == 1 / 3
    del data
    gc.collect()
    assert one(wgfuse.fuse(lambda x: x)) == 1
    assert held() is None


def test_dropped_closures_leave_no_memory_behind(quick_collections):
    USES["closure"](np.arange(2**18) / 3, "cpu")
    tracemalloc.start()
    try:
        for _ in range(5):
            USES["closure"](np.arange(2**18) / 3, "cpu")
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 2**20
    finally:
        tracemalloc.stop()
