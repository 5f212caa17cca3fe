import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.effort import rarely

import wgfuse
from wgfuse import Tally, fuse
from wgfuse.fusion import parts


@fuse
def walk(start, visits, energy, rng):
    x = y = start % 5
    for _ in range(30):
        x, y = (x + rng.integers(-1, 2)) % 5, (y + rng.integers(-1, 2)) % 7
        visits.add((x, y))
        energy.add(x - 5, rng.integers(-8, 24) / 8)
    return x


@fuse
def deposit(value, tally):
    tally.add(0, value)


def test_rows_add_as_they_do_in_plain_python(device):
    rng, tallies = wgfuse.Random(1), [(Tally((5, 7)), Tally(5, 2**-10)) for _ in range(2)]
    ends = walk.map(range(200), *tallies[0], rng, device=device)
    assert ends.tolist() == [walk(i, *tallies[1], rng.stream(i)) for i in range(200)]
    for actual, expected in zip(*tallies, strict=True):
        np.testing.assert_array_equal(actual.numpy(), expected.numpy(), strict=True)
    assert tallies[0][0].numpy().sum() == 200 * 30
    assert (tallies[0][0].numpy().dtype, tallies[0][1].numpy().dtype) == (np.int64, np.float64)


def test_a_histogram_is_numpys(device):
    data = np.random.default_rng(0).uniform(0, 16, 100_000).astype(np.float32)
    counts = Tally(16)
    assert fuse(lambda x, t: t.add(int(x), 1)).map(data, counts, device=device) is None
    np.testing.assert_array_equal(counts, np.histogram(data, 16, (0, 16))[0])


@pytest.mark.parametrize(
    "kind", [rarely(np.int8), np.int32, rarely(np.uint32), np.int64, np.uint64, np.float32]
)
@settings(max_examples=15)
@given(data=st.data())
def test_sums_are_exact_across_carries(device, kind, data):
    low, high = -(2**55), 2**55
    if kind is not np.float32:
        low, high = max(low, np.iinfo(kind).min), min(high, np.iinfo(kind).max)
    edges = st.sampled_from([low, high, high - 1, 1, low // 2**23])
    values = np.array(data.draw(st.lists(st.integers(low, high) | edges, max_size=100)), kind)
    tally = Tally(1)
    deposit.map(values, tally, device=device)
    assert tally.numpy()[0] == sum(map(int, values))


def test_small_values_are_not_lost_beside_large_ones_in_any_order(device):
    values = np.array([2.0**30, *[2.0**-12] * 4096, -(2.0**30)])
    for order in values, np.random.default_rng(0).permutation(values):
        tally = Tally(1, resolution=2**-20)
        deposit.map(order, tally, device=device)
        assert tally.numpy()[0] == 1.0


def test_values_are_rounded_to_the_resolution(device):
    tally = Tally(1, resolution=0.5)
    deposit.map([0.001, 0.3, 0.75, 1.25, -0.6], tally, device=device)
    assert tally.numpy()[0] == 0 + 0.5 + 1 + 1 - 0.5


def test_ties_and_long_values_round_as_in_plain_python(device):
    values = [*((np.arange(200) + 0.5) * 0.1).tolist(), 1e15 / 3, -123456789.05]
    put, kernels, pythons = fuse(lambda i, v, t: t.add(i, v)), Tally(202, 0.1), Tally(202, 0.1)
    put.map(range(202), values, kernels, in_axes=(0, 0, None), device=device)
    for i, value in enumerate(values):
        put(i, value, pythons)
    np.testing.assert_array_equal(kernels, pythons)


@pytest.mark.parametrize("dtype", [None, "float32"])
def test_values_that_round_to_nothing_are_reported(device, dtype):
    kernels, pythons = Tally(1, resolution=1), Tally(1, resolution=1)
    deposit.map([0.3] * 10 + [2.0], kernels, device=device, dtype=dtype)
    for value in [0.3] * 10 + [2.0]:
        deposit(value, pythons)
    for tally in kernels, pythons:
        with pytest.warns(wgfuse.WgfuseWarning, match="finer `resolution`"):
            assert tally.numpy()[0] == 2
        tally.add(0, 1000)
        assert tally.numpy()[0] == 1002


def test_totals_build_up_over_calls_and_parts(device, monkeypatch):
    tally = Tally(1)
    for _ in range(2):
        deposit.map(np.ones(100), tally, device=device)
    monkeypatch.setattr(parts, "PART_WORDS", 16)
    for _ in range(2):
        deposit.map(np.ones(50), tally, device=device)
    tally.add(0, 5)
    assert tally.numpy()[0] == 305
    tally.reset()
    assert tally.numpy()[0] == 0


def test_long_work_adds_each_value_once(device):
    def spin(n, holder):
        for i in range(n):
            holder["hits"].add(i % 3)

    tally = Tally(3)
    fuse(spin).map([300_000, 3], {"hits": tally}, device=device)
    assert tally.numpy().tolist() == [100_001] * 3


def test_beside_resident_arrays_within_eight_buffers(modest_gpu):
    table = np.arange(4.0)

    def busy(x, a, b, c, tally):
        held = np.zeros(3000)
        held[int(x)] = a[1] + b[2] + c[3] + table[int(x)]
        tally.add(0, held.sum())
        return x

    arrays = [wgfuse.to_device(np.arange(4.0), modest_gpu) for _ in range(4)]
    tally = Tally(1)
    fuse(busy).map(*arrays, tally, device=modest_gpu)
    assert tally.numpy()[0] == 4 * 6 + 6


@pytest.mark.parametrize(
    ("index", "value", "error", "text"),
    [
        (3, 1.0, IndexError, "out of bounds"),
        (-4, 1.0, IndexError, "out of bounds"),
        (0, 0.3, ValueError, "with no `resolution` counts whole numbers"),
        (0, np.nan, ValueError, "cannot add NaN"),
        (0, -np.inf, ValueError, "cannot add NaN"),
        (0, 1e19, OverflowError, "too large for the tally's resolution"),
    ],
)
def test_a_call_that_raises_adds_nothing(device, index, value, error, text):
    put, tally = fuse(lambda i, v, t: t.add(i, v)), Tally(3)
    with pytest.raises(error, match=rf"{text}.*\(row 1\)\n.*test_tally.py"):
        put.map([0, index], [1.0, value], tally, in_axes=(0, 0, None), device=device)
    with pytest.raises(error, match=text):
        put(index, value, tally)
    assert not tally.numpy().any()


def test_a_sum_beyond_64_bits_raises(device):
    tally = Tally(1)
    for count in 5, 16:
        with pytest.raises(OverflowError, match="passed 64 bits"):
            deposit.map([2.0**61] * count, tally, device=device)
    deposit.map([2.0**61] * 3, tally, device=device)
    with pytest.raises(OverflowError, match="passed 64 bits"):
        deposit.map([2.0**61], tally, device=device)
    assert tally.numpy()[0] == 3 * 2**61


def test_misuse_is_refused():
    tally = Tally((2, 2))
    with pytest.raises(wgfuse.CompileError, match="This tally takes 2 indices and one number"):
        deposit.wgsl([1.0], tally)
    with pytest.raises(wgfuse.CompileError, match="Rows can only `add`"):
        fuse(lambda x, t: t.numpy()).wgsl([1.0], tally)
    with pytest.raises(wgfuse.CompileError, match="not an argument of `map`"):
        fuse(lambda x: tally.add((0, 0))).wgsl([1.0])
    with pytest.raises(TypeError, match="Only `map` takes a `Tally`"):
        wgfuse.minimize(lambda x, t: x[0], [(0, 1)], args=(tally,))
    for shape, resolution in (0, 1), ((2**20, 2**20), 1), (3, 0), (3, np.nan):
        with pytest.raises(ValueError, match="tally"):
            Tally(shape, resolution)
    for shape, resolution in (2.5, 1), (True, 1), (3, "1"), (3, True):
        with pytest.raises(TypeError, match="tally"):
            Tally(shape, resolution)
