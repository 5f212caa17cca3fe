import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

import wgfuse


@wgfuse.fuse
def doubled(x):
    """Twice x."""
    return x * 2


GRID = np.arange(24).reshape(4, 6)


def test_a_fused_function_is_still_the_plain_function():
    assert doubled("ab") == "abab"
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice x.")
    assert pickle.loads(pickle.dumps(doubled)) is doubled


@pytest.mark.parametrize(
    "batch",
    [GRID / 4, GRID.T, GRID[::2, ::-2], GRID.reshape(2, 4, 3), GRID.astype(">f8"), GRID > 9],
    ids=["float64", "transposed", "strided", "three axes", "big-endian", "bool"],
)
def test_arrays_of_any_layout(batch, device):
    np.testing.assert_array_equal(doubled.map(batch, device=device), batch * 2)


@pytest.mark.parametrize("batch", [[1, 2.5], (3, 4), range(9, -9, -4), range(1)])
def test_lists_and_ranges(batch):
    np.testing.assert_array_equal(doubled.map(batch, device="gpu"), np.array(batch) * 2)


@pytest.mark.parametrize("batch", [np.zeros((0, 3)), [], range(0)])
def test_an_empty_batch(batch, device):
    assert doubled.map(batch, device=device).shape == np.shape(batch)


def test_the_callers_batch_is_never_changed(device):
    def clear(row):
        row[:] = 0
        return row.sum()

    batch = np.ones((3, 2), np.float32)
    resident = wgfuse.to_device(batch, device)
    for given in batch, resident:
        assert not wgfuse.fuse(clear).map(given, device=device).any()
        assert np.asarray(given).all()


class Outcome(NamedTuple):
    score: float
    details: tuple


def test_results_keep_their_structure_and_types(device):
    result = wgfuse.fuse(lambda i: Outcome(i / 2, (i > 0, [i, 1]))).map(range(2), device=device)
    assert isinstance(result, Outcome)
    parts = result.score, *result.details
    assert [part.tolist() for part in parts] == [[0, 0.5], [False, True], [[0, 1], [1, 1]]]
    assert [part.dtype for part in parts] == [np.float64, np.bool_, np.int64]
    assert all(part.flags.writeable for part in parts)


def test_a_later_call_leaves_earlier_results_alone(device):
    first = doubled.map([1.0, 2.0], device=device)
    doubled.map([5.0, 6.0], device=device)
    assert first.tolist() == [2, 4]


def test_keywords_defaults_and_in_axes(device):
    @wgfuse.fuse
    def line(x, slope=2, *, offset=1):
        return slope * x + offset

    assert line.map([1, 2], device=device).tolist() == [3, 5]
    assert line.map([1, 2], offset=0, slope=3, device=device).tolist() == [3, 6]
    assert line.map([1, 2], [10, 20], in_axes=(0, 0), device=device).tolist() == [11, 41]
    assert line.map(5, range(2), in_axes=(None, 0), device=device).tolist() == [1, 6]


def test_a_fused_method():
    class Model:
        def __init__(self, rate):
            self.rate = rate

        @wgfuse.fuse
        def grow(self, x):
            return x * self.rate

    assert Model(3).grow(2) == 6
    assert Model(4).grow.map([1, 2], device="gpu").tolist() == [4, 8]


@pytest.mark.parametrize("resident", [False, True])
def test_more_arrays_than_a_kernel_has_bindings(resident, modest_gpu):
    arrays = [np.full(k + 1, 10.0**k / 1e4) for k in range(9)]
    given = [wgfuse.to_device(array, modest_gpu) for array in arrays] if resident else arrays
    ends = wgfuse.fuse(lambda i, *arrays: [a[-1] * len(a) + i for a in arrays])
    expected = [[a[-1] * len(a) + i for a in arrays] for i in range(2)]
    np.testing.assert_allclose(ends.map(range(2), *given, device=modest_gpu), expected, rtol=1e-6)


def test_more_rows_than_one_dimension_of_workgroups(modest_gpu):
    result = doubled.map(range(4_200_000), device=modest_gpu)
    np.testing.assert_array_equal(result, np.arange(4_200_000) * 2)


def test_a_batch_beyond_the_binding_limit(modest_gpu):
    batch = np.zeros((210_000, 163), np.float32)  # 131 MiB.
    batch[:, -1] = np.arange(len(batch))
    last = wgfuse.fuse(lambda row: row[-1])
    for given in batch, wgfuse.to_device(batch, modest_gpu):
        np.testing.assert_array_equal(last.map(given, device=modest_gpu), batch[:, -1])


def test_results_do_not_depend_on_how_a_batch_is_split(modest_gpu):
    @wgfuse.fuse
    def mixed(row, other, i, table, rng):
        long = np.full(1500, row[0])
        return long[i] + other.sum() + table[i % 7], (rng.random(2), 1 // (i - 998))

    rows, table = np.random.default_rng(0).random((1000, 5)), np.arange(7)
    resident = wgfuse.to_device(rows, modest_gpu)

    def call(count):
        args = rows[:count], resident if count == 1000 else rows[:count], range(count), table
        return mixed.map(*args, wgfuse.Random(0), in_axes=(0, 0, 0, None, None), device=modest_gpu)

    whole = call(998)
    modest_gpu.max_binding_words = 100_000
    parts = call(998)
    np.testing.assert_equal(parts, whole)
    with pytest.raises(ZeroDivisionError, match=r"\(row 998\)"):
        call(1000)
    with pytest.raises(wgfuse.DeviceError, match="shared arguments and one row need"):
        wgfuse.fuse(lambda i, a: a[i]).map([0], np.zeros(200_000), device=modest_gpu)


def test_calls_from_many_threads(device):
    def call(k):
        return doubled.map([k, k + 1], device=device).tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(200))) == [[2 * k, 2 * k + 2] for k in range(200)]


@pytest.mark.parametrize(
    ("args", "options", "error", "message"),
    [
        ([3], {}, TypeError, "must be an array, a list or a range, not int"),
        ([[[1], [2, 3]]], {}, ValueError, "Argument 1 cannot be split into rows"),
        ([["a"]], {}, TypeError, "it holds text"),
        ([range(2**63, 2**63 + 1)], {}, OverflowError, "does not fit"),
        ([np.zeros(2, "M8[D]")], {}, TypeError, "not of datetime64"),
        ([np.ma.masked_equal([1, 2], 1)], {}, TypeError, "MaskedArray does not compute"),
        ([[1], np.random.default_rng()], {}, TypeError, r"Argument 2 .* `wgfuse.Random\(seed\)`"),
        ([[1], wgfuse.Random(0).stream(0)], {}, TypeError, "one row's stream"),
        ([[1], [1, 2]], {"in_axes": 0}, ValueError, r"differ in length: \[1, 2\]"),
        ([[1]], {"in_axes": (1,)}, ValueError, "`in_axes` needs 0 or None"),
        ([[1]], {"in_axes": False}, ValueError, "`in_axes` needs 0 or None"),
        ([[1]], {"device": 0}, TypeError, "`device` must be"),
    ],
)
def test_bad_arguments(args, options, error, message):
    with pytest.raises(error, match=message):
        doubled.map(*args, **options)
