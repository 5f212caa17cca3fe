import copy

import numpy as np
import pytest

import wgfuse

row_sum = wgfuse.fuse(lambda row, weights: row @ weights)


def test_it_is_a_snapshot(device):
    array = np.arange(6.0).reshape(3, 2)
    resident = wgfuse.to_device(array, device)
    array[:] = 0
    assert (resident.shape, resident.dtype, len(resident)) == ((3, 2), np.float64, 3)
    assert resident.numpy().tolist() == [[0, 1], [2, 3], [4, 5]]
    np.testing.assert_array_equal(copy.deepcopy(resident), resident)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "u8", "f2", "f4", ">f8"])
def test_it_keeps_its_dtype_and_every_digit(dtype, device):
    array = np.array([0, 1, 2**62 + 1] if dtype[1:] == "8" else [0, 1, 100], dtype)
    resident = wgfuse.to_device(array, device)
    assert resident.dtype.name == resident.numpy().dtype.name == array.dtype.name
    assert wgfuse.fuse(lambda x: x).map(resident).tolist() == array.tolist()


def test_each_precision_reads_its_own_copy(device):
    resident, same = wgfuse.to_device([0.1], device), wgfuse.fuse(lambda x: x)
    for _ in range(2):
        assert same.map(resident, dtype="float32").tolist() == [np.float32(0.1)]
        assert same.map(resident).tolist() == [0.1]
    assert len(resident._by_dtype) == 2


def test_repeated_calls_copy_nothing(device, monkeypatch):
    rows, weights = wgfuse.to_device(np.ones((4, 3)), device), wgfuse.to_device([1, 2, 3], device)
    assert row_sum.map(rows, weights).tolist() == [6] * 4
    memory = type(rows._resident.pages[0])
    for method in "write", "copy_from":
        monkeypatch.setattr(memory, method, lambda *_: pytest.fail("something was copied"))
    assert row_sum.map(rows, weights).tolist() == [6] * 4


def test_arrays_beyond_the_bindings_are_copied_only_when_they_change(device, monkeypatch):
    total = wgfuse.fuse(lambda i, arrays: sum([array[i] for array in arrays]))
    *bound, fourth, fifth, other = (wgfuse.to_device([10**k] * 2, device) for k in range(6))
    memory, copies = type(other._resident.pages[0]), []
    copy_from = memory.copy_from
    monkeypatch.setattr(memory, "copy_from", lambda *args: copies.append(copy_from(*args)))
    for last, expected, copied in [
        ((fourth, fifth), 11_111, 2),
        ((fourth, fifth), 11_111, 0),
        ((fourth, other), 101_111, 1),
        ((fourth, np.array([5000, 5000])), 6111, 0),
        ((fourth, other), 101_111, 1),
    ]:
        copies.clear()
        assert total.map(range(2), (*bound, *last), device=device).tolist() == [expected] * 2
        assert len(copies) == copied


def test_a_new_array_takes_the_place_of_a_freed_one(device):
    for k in range(4):
        assert row_sum.map(wgfuse.to_device([[k, k]], device), np.ones(2)) == 2 * k


def test_it_follows_an_explicit_choice_of_another_device():
    rows, weights = wgfuse.to_device([[1, 2]], "cpu"), wgfuse.to_device([3, 4], "gpu")
    assert (
        row_sum.map(rows, weights, device="gpu") == row_sum.map(rows, weights, device="cpu") == 11
    )


def test_an_empty_array(device):
    assert row_sum.map(wgfuse.to_device(np.zeros((0, 2)), device), np.ones(2)).shape == (0,)


@pytest.mark.parametrize(("value", "message"), [(1.0, "no dimensions"), (["a"], "not of text")])
def test_what_cannot_go_to_a_device(value, message):
    with pytest.raises(TypeError, match=message):
        wgfuse.to_device(value, "cpu")
