import math
import threading
from dataclasses import dataclass, field

import numpy as np
import pytest

import wgfuse
from wgfuse import fuse
from wgfuse.fusion import checking


@dataclass
class Meter:
    total: float = 0.0
    lock: object = field(default_factory=threading.Lock)


@fuse
def noisy(x, series, meter, tally, rng, gain=1.0):
    for value in series:
        meter.total += gain * x[0] * value + rng.normal()
        tally.add(rng.integers(3))
    x[1] = 0
    return {"total": meter.total, "scaled": x * 0.1}


def test_a_sound_model_agrees_and_nothing_is_changed(device):
    batch, meter, tally = np.arange(200.0).reshape(100, 2), Meter(), wgfuse.Tally(3)
    series = wgfuse.to_device(np.linspace(0, 1, 20), device)
    report = noisy.check(batch, series, meter, tally, wgfuse.Random(0), gain=0.5, device=device)
    assert report and report.ok and report.rounding is None
    assert report.rows == (0, 14, 28, 42, 57, 71, 85, 99)
    assert report.max_rel_error < 1e-14 and report.float32
    assert 0 < report.float32.max_rel_error < 1e-5 and 0 < report.float32.max_abs_error < 1e-3
    assert 'dtype="float32" is safe for these rows' in str(report)
    assert str(report).startswith("The kernel and CPython agree on 8 rows: the largest relative")
    assert (meter.total, tally.numpy().sum(), batch[5, 1]) == (0, 0, 11)


def test_a_loss_of_precision_is_found_and_explained(device):
    drift = fuse(lambda x, big: (x, (big + x) - big))
    report = drift.check([0.0, 1.0], 1e9, device=device)
    assert report and not report.float32 and '"float32" is not safe' in str(report)
    report = drift.check([0.0, 1.0], 1e9, device=device, dtype="float32")
    assert not report
    assert str(report) == (
        "The kernel and CPython disagree on at least one of 2 rows: the largest relative error is "
        "1.0e+00, and absolute 1.0e+00.\n"
        "In row 1, result[1] is 0, and in CPython 1.\n"
        "In float64 they agree, so the cause is float32's rounding or range."
    )


def test_an_exception_on_one_side_is_a_disagreement():
    report = fuse(lambda n: n * n).check([2, 2**32], device="gpu")
    assert (report.ok, report.rounding, report.max_abs_error) == (False, False, math.inf)
    assert report.worst.startswith("In row 1, the kernel raises OverflowError (integer overflow")
    report = fuse(lambda x: math.sqrt(1 - x)).check([0.5, 1 + 1e-9], device="gpu").float32
    assert report.worst.startswith("In row 1, the kernel returns and CPython raises ValueError")


def energy(m, v):
    momentum = m * v
    return np.array([1.0, momentum**2 / (2 * m)])


def test_zero_never_passes_for_a_small_number(device):
    alone = fuse(lambda m, v: (m * v) ** 2 / (2 * m), dtype="float32")
    assert not alone.check([9.109e-31], 1e6, device=device)
    report = fuse(energy).check([9.109e-31], 1e6, dtype="float32", device=device)
    assert not report and report.worst == "In row 0, result[1] is 0, and in CPython 4.5545e-19."
    assert fuse(energy).check([9.109e-31], 1e6, dtype="float32", atol=1e-18, device=device)


def test_the_whole_batch_gives_its_worst_rows_and_the_line_that_left_the_range(device):
    masses = np.linspace(1, 2, 5000)
    masses[[1234, 4001]] = 9.109e-31, 1e14
    assert fuse(energy).check(masses, 1e6, dtype="float32", device=device)
    report = fuse(energy).check(masses, 1e6, dtype="float32", rows="all", device=device)
    assert not report and report.rounding and report.rows[:2] == (4001, 1234)
    assert report.batch == "Of all 5,000 rows, 2 disagreed with float64."
    assert report.worst.splitlines() == [
        "In row 4001, result[1] is inf, and in CPython 5e+25.",
        "In row 1234, result[1] is 0, and in CPython 4.5545e-19.",
    ]
    assert report.out_of_range.startswith("In row 4001, a value is too large for float32")
    assert f"line {energy.__code__.co_firstlineno + 2}" in report.out_of_range
    default = fuse(energy).check(masses, 1e6, rows="all", device=device)
    assert default and default.float32 == report and report.out_of_range in str(default)


def test_rows_that_raise_do_not_hide_the_rest_of_the_batch(device):
    values = [2.0] * 100
    values[10], values[50], values[70] = 1.0, 1 + 1e-9, 1 + 1e-6
    report = fuse(lambda x: 1 / (x - 1), dtype="float32").check(values, rows="all", device=device)
    assert report.rows[:2] == (50, 70) and report.batch.startswith("Of all 100 rows, 2 disagreed")
    report = fuse(lambda x: 1 / (x - 1)).check([1.0] * 100, rows="all", device=device)
    assert report and "It stopped there, as 32 had raised." in report.batch


def test_a_loop_that_never_ends_in_float32_is_reported(device, monkeypatch):
    def root(square):
        low, high = 0.0, square
        while high - low > 1e-9:
            middle = (low + high) / 2
            low, high = (middle, high) if middle * middle < square else (low, middle)
        return low

    monkeypatch.setattr(checking, "GRACE_SECONDS", 0.1)
    report = fuse(root).check([2.0, 3.0], rows="all", device=device)
    assert report and not report.float32 and "does not seem to end" in report.float32.batch
    assert report.float32.worst == "In row 0, the kernel does not seem to end and CPython returns."


def test_the_same_exception_or_nan_on_both_sides_agrees():
    assert fuse(lambda n: 6 // n).check(range(3), device="gpu")
    assert fuse(lambda x: np.log(x)).check(np.array([-1.0, 0.0, 2.0]), device="gpu")


def test_options():
    third = fuse(lambda a, b: a / 3 + b)
    columns = np.arange(50.0), np.ones(50)
    assert third.check(*columns, in_axes=0, rows=3, device="gpu").rows == (0, 24, 49)
    assert not third.check(*columns, in_axes=0, rtol=1e-12, dtype="float32", device="gpu")
    assert len(fuse(lambda x, rows: x * rows).check(range(20), rows=2, device="gpu").rows) == 8
    with pytest.raises(ValueError, match="one row or more"):
        third.check([], 1.0)
    with pytest.raises(ValueError, match="'most' of 1"):
        third.check([1.0], 1.0, rows="most")
    with pytest.raises(ValueError, match="True of 1"):
        third.check([1.0], 1.0, rows=True)
    for name, value in ("rtol", -1e-3), ("atol", math.nan):
        with pytest.raises(ValueError, match=f"`{name}` must be at least 0"):
            third.check([1.0], 1.0, **{name: value})
    with pytest.raises(wgfuse.CompileError):
        fuse(lambda x: print(x)).check([1.0], device="gpu")
