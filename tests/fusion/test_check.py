import math
import threading
from dataclasses import dataclass, field

import numpy as np
import pytest

import wgfuse
from wgfuse import fuse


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
    assert 0 < report.max_rel_error < 1e-5 and 0 < report.max_abs_error < 1e-3
    assert str(report).startswith("The kernel and CPython agree on 8 rows: the largest relative")
    assert (meter.total, tally.numpy().sum(), batch[5, 1]) == (0, 0, 11)


def test_a_loss_of_precision_is_found_and_explained(device):
    report = fuse(lambda x, big: (x, (big + x) - big)).check([0.0, 1.0], 1e9, device=device)
    assert not report
    assert str(report) == (
        "The kernel and CPython disagree on 2 rows: the largest relative error is 1.0e+00, and "
        "absolute 1.0e+00.\n"
        "In row 1, result[1] is 0, and in CPython 1.\n"
        "In float64 they agree, so the cause is float32's rounding or range."
    )


def test_an_exception_on_one_side_is_a_disagreement():
    report = fuse(lambda x: math.sqrt(x)).check([4.0, -1.0], device="gpu")
    assert (report.ok, report.rounding, report.max_abs_error) == (False, False, math.inf)
    assert report.worst.startswith("In row 1, the kernel returns and CPython raises ValueError")
    report = fuse(lambda n: n * n).check([2, 2**16], device="gpu")
    assert report.worst.startswith("In row 1, the kernel raises OverflowError (integer overflow")


def test_the_same_exception_or_nan_on_both_sides_agrees():
    assert fuse(lambda n: 6 // n).check(range(3), device="gpu")
    assert fuse(lambda x: np.log(x)).check(np.array([-1.0, 0.0, 2.0]), device="gpu")


def test_options():
    third = fuse(lambda a, b: a / 3 + b)
    columns = np.arange(50.0), np.ones(50)
    assert third.check(*columns, in_axes=0, rows=3, device="gpu").rows == (0, 24, 49)
    assert not third.check(*columns, in_axes=0, rtol=1e-12, atol=0, device="gpu")
    assert len(fuse(lambda x, rows: x * rows).check(range(20), rows=2, device="gpu").rows) == 8
    with pytest.raises(ValueError, match="one row or more"):
        third.check([], 1.0)
    with pytest.raises(wgfuse.CompileError):
        fuse(lambda x: print(x)).check([1.0], device="gpu")
