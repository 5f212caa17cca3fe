"""Float64 is IEEE's to the bit, whether a device has it or emulates it.

Each function takes whole arrays as well as one row's numbers, so NumPy gives what is expected.
"""

import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
from support.effort import amount
from support.everywhere import PLACES, assert_same_bits, in_chromium, mapped
from support.hard_numbers import float_pairs, integer_pairs
from support.tuned import at_default_limits, with_int64_only

from wgfuse import fuse

pytestmark = pytest.mark.sampled(6)

COUNT = amount(2_000, thorough=30_000)  # Of each kind of pair.
A, B = float_pairs(COUNT)
WORDS, _ = integer_pairs(COUNT)


@fuse
def arithmetic(a, b):
    return {"+": a + b, "-": a - b, "*": a * b, "/": a / b, "root": np.sqrt(a)}


@fuse
def remainders(a, b):
    return {"%": a % b, "//": a // b}


@fuse
def order_and_signs(a, b):
    return {
        "<": a < b,
        "<=": a <= b,
        "==": a == b,
        "!=": a != b,
        ">": a > b,
        ">=": a >= b,
        "isnan": np.isnan(a),
        "isinf": np.isinf(a),
        "isfinite": np.isfinite(a),
        "negative": -a,
        "abs": abs(a),
        "copysign": np.copysign(a, b),
        # NumPy leaves open which of two zeros is the smaller, and adding zero hides that.
        "minimum": np.minimum(a, b) + 0.0,
        "maximum": np.maximum(a, b) + 0.0,
    }


@fuse
def rounding(a):
    return {
        "floor": np.floor(a),
        "ceil": np.ceil(a),
        "trunc": np.trunc(a),
        "rint": np.rint(a),
        "float32": np.float32(a),
    }


@fuse
def to_float64(u64, i64, u32, i32, f32):
    return {
        "u64": np.float64(u64),
        "i64": np.float64(i64),
        "u32": np.float64(u32),
        "i32": np.float64(i32),
        "f32": np.float64(f32),
    }


@fuse
def to_integers(u64, i64, u32, i32):
    return {
        "u64": np.uint64(u64),
        "i64": np.int64(i64),
        "u32": np.uint32(u32),
        "i32": np.int32(i32),
    }


def within(dtype):
    """The operands, with zero for those that do not fit."""
    limits = np.iinfo(dtype)
    return np.where((limits.min <= A) & (float(limits.max + 1) > A), A, 0)


HALVES = WORDS.astype(np.uint32)
CASES = [
    (arithmetic, (A, B)),
    (remainders, (A, B)),
    (order_and_signs, (A, B)),
    (rounding, (A,)),
    (to_float64, (WORDS, WORDS.view("i8"), HALVES, HALVES.view("i4"), HALVES.view("f4"))),
    (to_integers, tuple(map(within, ["u8", "i8", "u4", "i4"]))),
]
each_case = pytest.mark.parametrize(
    ("function", "batches"), CASES, ids=[function.__name__ for function, _ in CASES]
)


@np.errstate(all="ignore")
def in_numpy(function, batches):
    return function(*batches)


@each_case
@pytest.mark.parametrize("place", PLACES)
def test_every_bit_is_numpys(place, function, batches):
    assert_same_bits(mapped(place, function, *batches), in_numpy(function, batches), *batches)


@each_case
def test_every_bit_is_numpys_in_a_browser(browser, function, batches):
    found = in_chromium(browser, function, *batches)
    assert_same_bits(found, in_numpy(function, batches), *batches)


def test_lavapipe_rounds_rightly_on_a_processor_without_avx512(tmp_path):
    """It reads the processor's features as it starts, so this needs a process of its own."""
    np.save(tmp_path / "a.npy", A)
    (tmp_path / "script.py").write_text(
        f"import numpy as np\nfrom wgfuse import fuse\n{inspect.getsource(rounding)}"
        'np.savez("found.npz", **rounding.map(np.load("a.npy"), device="gpu"))'
    )
    older = os.environ | {"GALLIUM_OVERRIDE_CPU_CAPS": "avx"}
    subprocess.run([sys.executable, tmp_path / "script.py"], cwd=tmp_path, env=older, check=True)
    with np.load(tmp_path / "found.npz") as found:
        assert_same_bits(dict(found), in_numpy(rounding, (A,)), A)


@fuse
def in_python_floats(a, b):
    return {
        "%": float(a) % float(b),
        "//": float(a) // float(b),
        "min": min(a, b),
        "max": max(a, b),
    }


@pytest.mark.parametrize("place", PLACES)
def test_every_bit_is_cpythons(place):
    a, b = A[B != 0], B[B != 0]
    rows = list(map(in_python_floats, a.tolist(), b.tolist()))
    expected = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    assert_same_bits(mapped(place, in_python_floats, a, b), expected, a, b)


def test_the_devices_that_should_emulate_do():
    for device in at_default_limits(), with_int64_only():
        assert "alias wg_f64 = vec2u;" in arithmetic.wgsl(A, B, in_axes=0, device=device)
