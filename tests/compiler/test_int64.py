"""64-bit integers wrap as NumPy's do. Python's are exact, or raise if they outgrow 64 bits."""

import operator

import numpy as np
import pytest
from support.effort import THOROUGH
from support.everywhere import PLACES, assert_same_bits, in_chromium, mapped
from support.hard_numbers import integer_pairs

from wgfuse import fuse

UNSIGNED = integer_pairs(30_000 if THOROUGH else 2_000)
SIGNED = tuple(each.view(np.int64) for each in UNSIGNED)


@fuse
def arithmetic(a, b):
    return {
        "+": np.add(a, b),
        "-": np.subtract(a, b),
        "*": np.multiply(a, b),
        "//": np.floor_divide(a, b),
        "%": np.mod(a, b),
        "negative": np.negative(a),
        "abs": np.abs(a),
    }


@fuse
def bits_and_order(a, b):
    return {
        "<<": a << (b & 63),
        ">>": a >> (b & 63),
        "&": a & b,
        "|": a | b,
        "^": a ^ b,
        "~": ~a,
        "<": a < b,
        "<=": a <= b,
        "==": a == b,
        "minimum": np.minimum(a, b),
        "maximum": np.maximum(a, b),
        "float32": np.float32(a),
    }


@fuse
def from_float32(signed, unsigned):
    return {"signed": np.int64(signed), "unsigned": np.uint64(unsigned)}


def with_divisors(a, b):
    return a[b != 0], b[b != 0]


SINGLES = np.float32(SIGNED[0] / 2.5)
CASES = {
    "signed arithmetic": (arithmetic, with_divisors(*SIGNED)),
    "unsigned arithmetic": (arithmetic, with_divisors(*UNSIGNED)),
    "signed bits": (bits_and_order, SIGNED),
    "unsigned bits": (bits_and_order, UNSIGNED),
    "from float32": (from_float32, (SINGLES, 4 * abs(SINGLES))),
}
each_case = pytest.mark.parametrize(("function", "batches"), CASES.values(), ids=CASES)


@np.errstate(over="ignore")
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


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.floordiv])
@pytest.mark.parametrize("place", PLACES)
def test_pythons_integers_raise_just_when_they_outgrow_64_bits(place, operation):
    @fuse
    def function(a, b):
        return operation(int(a), int(b))

    a, b = with_divisors(*SIGNED)
    exact = operation(a.astype(object), b.astype(object))
    fits = (exact >= -(2**63)) & (exact < 2**63)
    assert mapped(place, function, a[fits], b[fits]).tolist() == exact[fits].tolist()
    # A call reports only one row, so this tries some that run from the nearest to the farthest.
    outside = sorted(np.flatnonzero(~fits), key=lambda row: abs(exact[row]))
    for row in outside[:20] + outside[20 :: len(outside) // 40 + 1]:
        with pytest.raises(OverflowError):
            mapped(place, function, a[[row]], b[[row]])
