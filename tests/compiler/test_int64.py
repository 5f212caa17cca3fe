"""64-bit integers wrap as NumPy's do. Python's are exact, or raise if they outgrow 64 bits."""

import operator
import random

import numpy as np
import pytest
from support.effort import amount
from support.everywhere import PLACES, assert_same_bits, in_chromium, mapped
from support.expressions import function_of
from support.hard_numbers import integer_pairs
from support.tuned import in_teams

from wgfuse import fuse
from wgfuse.compiler.passes.gpu import read_ahead
from wgfuse.runtime.selection import resolve

pytestmark = pytest.mark.sampled(5)

UNSIGNED = integer_pairs(amount(2_000, thorough=30_000))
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


LEAVES = "a", "b", "c", "m", "(b & 1)", "(a & 3)", "((a > b) * m)"
FORMS = "{} + {}", "{} - {}", "{} * {}", "{} ^ {}", "{} % m", "{} // m", "{} >> 7", "{} << 3"
# NVIDIA's driver gets these wrong in its own 64-bit integers.
MISCOMPILED = [
    ("c = (c - m + a * (b & 1)) % m", "a = (a - m + a) % m", "b = b >> 7"),
    ("c = (b * (b & 1) % m + b // m) % m", "a = (c - a) % m % m", "b = b >> 7"),
    ("c = ((a << 3) % m >> 1) % m", "a = b % m % m", "b = (b << 3) + (a & 3) * (b & 1)"),
]


def random_lines(seed):
    choose = random.Random(seed).choice

    def expression(depth):
        if not depth:
            return choose(LEAVES)
        return f"({choose(FORMS).format(expression(depth - 1), expression(choose(range(depth))))})"

    return f"c = {expression(3)} % m", f"a = {expression(2)} % m", f"b = {expression(2)}"


LOOPS = [*MISCOMPILED, *map(random_lines, range(200))]
PASSES = 5, 20, 63


def wrapping_loop(lines, count):
    setup = "m = abs(x[1]) + 1; a = b = x[0] % m; c = x[0] * 0\n"
    loop = f"for _ in range({count}): {'; '.join(lines)}"
    return function_of("a, b, c", setup + loop, "x, passes")


def assert_wraps_as_numpy(function, passes):
    draw = np.random.default_rng(16).integers
    rows = draw(-(2**63) + 1, 2**63, (32, 2)) >> draw(0, 60, (32, 2))
    with np.errstate(over="ignore"):
        expected = np.transpose([function(row, passes) for row in rows])
    for device in "gpu", in_teams(1):
        found = fuse(function).map(rows, passes, device=device)
        np.testing.assert_array_equal(found, expected, f"{passes} passes")


@pytest.mark.sampled(21)
@pytest.mark.parametrize("passes", PASSES)
@pytest.mark.parametrize("lines", LOOPS[:7], ids="; ".join)
def test_loops_of_wrapping_arithmetic(lines, passes):
    assert_wraps_as_numpy(wrapping_loop(lines, passes), passes)


@pytest.mark.sampled(200)
@pytest.mark.parametrize("lines", LOOPS[7:], ids="; ".join)
def test_many_more_such_loops(lines, monkeypatch):
    """A real GPU's driver gets each count as a constant, so that it may unroll the loop.

    A software adapter is slow to compile each copy of the body. So there the counts share one
    kernel, whose passes are merged only in pairs.
    """
    shared = None
    if resolve("gpu").kind == "software":
        shared = wrapping_loop(lines, "passes % 64")
        monkeypatch.setattr(read_ahead, "MAX_PASSES", 2)
    for passes in PASSES:
        assert_wraps_as_numpy(shared or wrapping_loop(lines, passes), passes)
