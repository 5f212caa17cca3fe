"""`resident=True` gives what `map` would, but on the device."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest

import wgfuse
from wgfuse import DeviceArray
from wgfuse.fusion import parts

same = wgfuse.fuse(lambda x: x)
halve = wgfuse.fuse(lambda x: x / 2)


@dataclasses.dataclass
class Summary:
    mean: float
    count: int


class Pair(NamedTuple):
    low: float
    high: float


def assert_holds(resident, expected):
    """It must be right both when it is downloaded, and when the next kernel reads it."""
    assert isinstance(resident, DeviceArray)
    assert (resident.shape, resident.dtype) == (expected.shape, expected.dtype)
    for found in resident.numpy(), same.map(resident):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_results_keep_their_structure(device):
    @wgfuse.fuse
    def describe(row):
        return {"summary": Summary(row.mean(), len(row)), "ends": (Pair(row[0], row[1]), -row)}

    batch = np.arange(6.0).reshape(3, 2)
    found = describe.map(batch, device=device, resident=True)
    (pair, negated), summary = found["ends"], found["summary"]
    assert (type(summary), type(pair)) == (Summary, Pair)
    assert negated.device == wgfuse.to_device([0], device).device
    assert_holds(summary.mean, batch.mean(axis=1))
    assert_holds(summary.count, np.array([2, 2, 2]))
    assert_holds(pair.high, batch[:, 1])
    assert_holds(negated, -batch)


def every_kind(n):
    narrow = np.uint8(n) * np.uint8(100), np.int16(n) * np.int16(-20_000)
    wide = n * 2**40, np.uint32(n) - np.uint32(3), np.uint64(n) - np.uint64(3)
    return n > 2, *narrow, *wide, np.float32(n) / 4, np.full((2, 3), n / 8), np.zeros(0)


@pytest.mark.parametrize("part_words", [parts.PART_WORDS, 70])
def test_every_dtype_in_one_part_and_in_several(part_words, device, monkeypatch):
    monkeypatch.setattr(parts, "PART_WORDS", part_words)
    rows = range(7 + (part_words == 70))
    with np.errstate(over="ignore"):
        expected = list(map(np.array, zip(*map(every_kind, rows), strict=True)))
    found = wgfuse.fuse(every_kind).map(rows, device=device, resident=True)
    as_floats = wgfuse.fuse(lambda *numbers: [float(x) for x in numbers])
    for each, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(each.numpy(), wanted, strict=True)
    np.testing.assert_array_equal(as_floats.map(*found[:7], in_axes=0).T, np.float64(expected[:7]))


def test_either_precision(device):
    single = halve.map([0.1], device=device, dtype="float32", resident=True)
    assert_holds(single, np.float32([0.05]))
    assert_holds(halve.map(single, dtype="float64", resident=True), np.float64(single) / 2)


def test_a_later_call_never_overwrites_an_earlier_result(device):
    start = np.arange(5.0)
    kept, x = {}, wgfuse.to_device(start, device)
    for step in range(1, 30):
        x = halve.map(x, resident=True)
        if step % 7 == 0:
            kept[step] = x
    for step, result in kept.items():
        assert_holds(result, start / 2**step)


def test_nothing_goes_through_the_host(device, monkeypatch):
    x = wgfuse.to_device(np.ones(2**14), device)
    with monkeypatch.context() as patch:
        for method in "read", "read_into":
            patch.setattr(
                type(x._resident.pages[0]), method, lambda *_: pytest.fail("It was read.")
            )
        x = halve.map(halve.map(x, resident=True), resident=True)
    assert_holds(x, np.full(2**14, 0.25))


def test_a_row_that_raises(device):
    with pytest.raises(ZeroDivisionError, match=r"\(row 2\)"):
        wgfuse.fuse(lambda n: 1 / n).map([2, 1, 0], device=device, resident=True)


def test_integers_that_outgrow_32_bits_in_a_loop_of_calls(device):
    x, grow = wgfuse.to_device([1, -2], device), wgfuse.fuse(lambda n: 1000 * n)
    for _ in range(5):
        x = grow.map(x, resident=True)
    assert_holds(x, np.array([1, -2]) * 1000**5)


def test_an_empty_batch(device):
    assert_holds(halve.map(np.zeros((0, 2)), device=device, resident=True), np.zeros((0, 2)))


def test_a_tally_is_filled_all_the_same(device):
    def count(n, tally):
        tally.add(n % 2, 1)
        return n

    tally = wgfuse.Tally(2)
    found = wgfuse.fuse(count).map(range(5), tally, device=device, resident=True)
    assert (found.numpy().tolist(), tally.numpy().tolist()) == ([0, 1, 2, 3, 4], [3, 2])


def test_a_function_with_that_keyword_gets_it():
    own = wgfuse.fuse(lambda x, resident=0: x + resident)
    assert own.map([1], resident=2, device="cpu").tolist() == [3]


def test_what_is_refused():
    with pytest.raises(TypeError, match="real and imaginary parts"):
        wgfuse.fuse(lambda x: (x, x * 1j)).map([1.0], device="cpu", resident=True)
    with pytest.raises(ValueError, match="cannot stay on the devices of a cluster"):
        same.map([1], resident=True, cluster=object())
    with pytest.raises(TypeError, match="`resident` must be True or False"):
        same.map([1], resident="yes")
