"""A call that is like an earlier one skips the description of its arguments, and is never stale."""

import dataclasses
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.changes import CHANGES

import wgfuse
from wgfuse.fusion import cache, shortcuts
from wgfuse.runtime.selection import select


@dataclasses.dataclass
class Settings:
    scale: float
    table: np.ndarray


@pytest.fixture
def described(monkeypatch):
    """The calls that took no shortcut."""
    seen, real = [], shortcuts.MapCall
    monkeypatch.setattr(shortcuts, "MapCall", lambda *a, **k: seen.append(None) or real(*a, **k))
    return seen


def settled(function, *args, **kwargs):
    """The results of a call that has been made often enough to have a shortcut, if it can."""
    for _ in range(3):
        results = function.map(*args, **kwargs)
    return results


def everything(x, n, flag, settings, pair, rng, pick, mode, *, shift):
    value = pick(x * settings.scale, settings.table[n % 3]) + pair[0] * pair[1]["w"][-1]
    return value + shift * flag + (mode == "up"), n * 3, rng.random()


def test_new_numbers_of_the_same_kinds_are_not_described_again(device, described):
    fused, rng = wgfuse.fuse(everything), np.random.default_rng(0)

    def pick(a, b):
        return max(a, b)

    for _ in range(8):
        batch, weights, random = rng.normal(size=5), rng.normal(size=2), int(rng.integers(2**62))
        settings = Settings(rng.normal(), rng.integers(9, size=3))
        first = int(rng.integers(99)), bool(rng.integers(2)), settings
        shift, pair = np.float32(rng.normal()), (0.5, {"w": wgfuse.to_device(weights, device)})
        last = wgfuse.Random(random), pick, "up"
        found = fused.map(batch, *first, pair, *last, shift=shift, device=device)
        each = [
            everything(x, *first, (0.5, {"w": weights}), last[0].stream(i), *last[1:], shift=shift)
            for i, x in enumerate(batch)
        ]
        np.testing.assert_allclose(found, np.transpose(each), rtol=1e-14)
    assert len(described) == 2


def combine(x, a, b):
    return x + np.sum(a) * 2, np.sum(b)


def test_a_change_of_kind_is_seen(described):
    fused, rng = wgfuse.fuse(combine), np.random.default_rng(0)
    small, large = np.array([1, 2]), np.array([1, 2**40])
    values = [1, 2**40, 0.5, np.float32(0.1), small, small + 1, large, np.ones(3), (1, 2), [0.5]]
    batches = [range(2), range(5, 1, -2), range(2**31, 2**31 + 2), np.float32([1, 2]), small]
    batch, a, b = batches[0], small, small
    for _ in range(40):
        match rng.integers(3):
            case 0:
                batch = batches[rng.integers(len(batches))]
            case 1:
                a = values[rng.integers(len(values))]
            case _:
                b = [small, small + 1][rng.integers(2)]
        expected = map(np.array, zip(*[combine(x, a, b) for x in batch], strict=True))
        results = [fused.map(batch, a, b, device="cpu") for _ in range(3)]
        for wanted, *found in zip(expected, *results, strict=True):
            np.testing.assert_allclose(found, [wanted] * 3, rtol=1e-6)
            assert len({each.dtype for each in found}) == 1
    assert len(described) <= 80


@pytest.mark.parametrize("make", CHANGES.values(), ids=CHANGES)
def test_a_change_to_what_the_function_reads_is_seen(make):
    function, change = make()
    fused, batch = wgfuse.fuse(function), np.array([10.0])
    assert settled(fused, batch, device="cpu") == 9
    change()
    assert fused.map(batch, device="cpu") == 5


def test_a_value_that_was_compiled_in_is_compared():
    filled = wgfuse.fuse(lambda i, n: np.ones(2 * n).sum())
    assert settled(filled, range(1), 2, device="cpu") == 4
    assert filled.map(range(1), 3, device="cpu") == 6


def test_a_row_that_raises_or_needs_another_kernel(device):
    def power(n, base, exponent):
        return base**exponent // n

    fused = wgfuse.fuse(power)
    assert settled(fused, range(1, 3), 2, 3, device=device).tolist() == [8, 4]
    with pytest.raises(ZeroDivisionError, match=r"\(row 1\)"):
        fused.map(range(-1, 1), 2, 3, device=device)
    for base, exponent in (2, 3), (2, -1), (2, 3), (2, 40), (2, 3):
        expected = np.array([power(n, base, exponent) for n in (1, 2)])
        for _ in range(3):
            found = fused.map(range(1, 3), base, exponent, device=device)
            np.testing.assert_array_equal(found, expected, strict=True)


def test_options_are_told_apart():
    add, x = wgfuse.fuse(lambda a, b: a + b), np.array([0.1, 0.2])
    y = x[::-1]
    assert settled(add, x, y, in_axes=0, device="cpu").shape == (2,)
    assert add.map(x, y, device="cpu").shape == (2, 2)
    assert add.map(x, y, in_axes=0, device="cpu", dtype="float32").dtype == np.float32
    assert add.map(x, y, in_axes=0, device="gpu", resident=True).device == select("gpu").info
    with pytest.raises(ValueError, match="in_axes"):
        add.map(x, y, in_axes=False, device="cpu")
    assert settled(add, x, 1.0, device="cpu", dtype="float32")[0] == np.float32(1.1)
    assert add.map(x, 1e300, device="cpu", dtype="float32")[0] == np.inf


def test_a_new_function_at_the_address_of_a_dropped_one():
    apply, data = wgfuse.fuse(lambda i, function: function(i)), np.arange(4.0)
    for k in range(5):
        held = weakref.ref(table := data * k)
        assert settled(apply, range(2, 3), lambda i, table=table: table[i], device="cpu") == 2 * k
        del table
        gc.collect(0)
        assert held() is None


def test_a_shortcut_goes_with_its_kernel(described):
    double = wgfuse.fuse(lambda x: 2 * x)
    settled(double, range(2), device="cpu")
    before = len(shortcuts._shortcuts)
    cache.clear()
    assert len(shortcuts._shortcuts) < before
    assert double.map(range(2), device="cpu").tolist() == [0, 2] and len(described) == 3


def test_a_method_sees_its_own_object():
    class Model:
        def __init__(self, k):
            self.k = k

        @wgfuse.fuse
        def run(self, x):
            return self.k * x

    first, second = Model(2), Model(3)
    assert settled(first.run, range(1, 2), device="cpu") == 2
    assert second.run.map(range(1, 2), device="cpu") == 3
    first.k = 5
    assert first.run.map(range(1, 2), device="cpu") == 5


def test_threads_do_not_mix_their_calls(device):
    scale, x = wgfuse.fuse(lambda x, k: x * k), wgfuse.to_device([1, 2], device)
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda k: scale.map(x, k).tolist(), range(200))
    assert list(found) == [[k, 2 * k] for k in range(200)]
