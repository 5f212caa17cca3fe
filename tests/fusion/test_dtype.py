"""`dtype=`: the same kernel in either precision, on every runner."""

import math

import numpy as np
import pytest
from support.oracle import assert_same, in_cpython
from support.programs import CASES

import wgfuse
from wgfuse import fuse
from wgfuse.fusion import parts

WEIGHTS = np.array([0.1, 0.2, 0.7])


def everything(x, series, scale, rng):
    total, z = 0.1, complex(x[0], scale)
    for i, value in enumerate(series):
        total += math.tanh(value * x[0]) * WEIGHTS[i % 3] + rng.uniform(0.1, 0.7) + value % 0.3
    special = math.erf(x[1]) + math.lgamma(2 + x[1] ** 2) + np.log1p(1e-12 * x[0]) * 1e12
    solved = np.linalg.solve(np.outer(x, x) + np.eye(2), x)
    return total, special, solved, z**2.5, 1e200 * x[0], x[0] > 0, -len(series), rng.normal()


def test_agrees_with_cpython_to_double_precision(monkeypatch, device):
    monkeypatch.setattr(parts, "PART_WORDS", 40)
    batch = np.random.default_rng(0).normal(size=(9, 2))
    shared = np.linspace(0.1, 1.3, 50), 0.3, wgfuse.Random(2)
    actual = fuse(everything).map(batch, *shared, device=device)
    assert_same(actual, in_cpython(everything, batch, *shared), 1e-12, 0, dtype=np.float64)


@pytest.mark.parametrize("name", ["items_that_are_structures", "long_lists_as_arguments"])
def test_lists_in_double_precision(name):
    function, batch, shared = CASES[name]
    actual = fuse(function).map(batch, *shared, dtype=np.float64, device="cpu")
    assert_same(actual, in_cpython(function, batch, *shared), 1e-12, 1e-15, dtype=np.float64)


def test_the_two_precisions_do_not_share_a_kernel():
    grow, tally = fuse(lambda x, t: (t.add(0, x), x + 1e-10)), wgfuse.Tally(1)
    for _ in range(2):
        assert grow.map([1.0], tally, device="cpu", dtype="float32")[1][0] == 1
        assert grow.map([2.0**40 + 1], tally, dtype=float)[1][0] == 2.0**40 + 1 + 1e-10
    assert tally.numpy()[0] == 2 * (2**40 + 2)


def test_faults_resident_arrays_and_empty_batches():
    pick = fuse(lambda i, a: a[i])
    resident = wgfuse.to_device(np.arange(3.0), "gpu")
    assert pick.map([2], resident, dtype="float64").tolist() == [2.0]
    assert pick.map(np.zeros(0, int), resident, dtype="float64").dtype == np.float64
    with pytest.raises(IndexError, match="row 1"):
        pick.map([0, 3], resident, dtype="float64")


def test_what_cannot_be_done_is_refused():
    same = fuse(lambda x: x)
    with pytest.raises(TypeError, match="more digits than a kernel's floats"):
        same.map(np.ones(1, np.longdouble))
    with pytest.raises(ValueError, match="not 'half'"):
        fuse(lambda x: x, dtype="half")
    for dtype in "float16", "int32", "nonsense":
        with pytest.raises(ValueError, match='must be None, "float32" or "float64"'):
            same.map([1.0], dtype=dtype)


def test_a_call_overrides_the_function_and_fast_math_means_float32(device):
    def third(x):
        return x / 3

    single, fast, data = fuse(third, dtype="float32"), fuse(third, fast_math=True), np.float32([1])
    assert single.map([1.0], device=device).dtype == fast.map([1.0], device=device).dtype == "f4"
    assert fuse(third).map(data, device=device).dtype == "f4"
    for function in single, fast, fuse(third):
        assert function.map(data, device=device, dtype="float64").tolist() == [1 / 3]
    assert "wg_f64" in fuse(third).wgsl([1.0]) and "wg_f64" not in single.wgsl([1.0])
    assert "wg_f64" not in str(fuse(third).program([1.0], dtype="float32").to_json())


def test_numbers_of_one_word_and_of_two_lie_side_by_side(monkeypatch, device):
    def mixed(flags, x, big, small, scale, table):
        return flags[0], x * scale, small[2], big + 1, flags, table[2] + WEIGHTS[small[0]], x[0] > 0

    monkeypatch.setattr(parts, "PART_WORDS", 60)
    rng = np.random.default_rng(0)
    rows = [rng.random((7, 3)) < 0.5, rng.normal(size=(7, 3)), rng.integers(2**62, size=7)]
    shared = np.int16([1, 2, -3]), 0.1, rng.normal(size=3)
    each = [mixed(*row, *shared) for row in zip(*rows, strict=True)]
    expected = tuple(map(np.array, zip(*each, strict=True)))
    for place in np.asarray, lambda array: wgfuse.to_device(array, device):
        args = *map(place, rows), place(shared[0]), shared[1], place(shared[2])
        actual = fuse(mixed).map(*args, in_axes=[0, 0, 0, None, None, None], device=device)
        assert_same(actual, expected, 0, 0)
        assert [each.dtype for each in actual] == [each.dtype for each in expected]


def test_a_function_keeps_a_keyword_of_its_own():
    result = fuse(lambda x, dtype: np.full(1, x, dtype)).map([2.5], dtype="int32", device="gpu")
    assert (result.dtype, result[0, 0]) == (np.int32, 2)
