"""What Python raises, a kernel raises, with the line and the lowest row."""

import math

import numpy as np
import pytest

import wgfuse


class Unstable(Exception):
    def __init__(self, what, when):
        super().__init__(what, when)


def pick(values, i):
    return values[i]


def out_of_bounds(i):
    return pick(np.arange(3), i)


def before_the_start(i):
    return (1, 2, 3)[-i - 1]


def bad_store(i):
    a = np.zeros(5000)
    a[i * 2000] = 1
    return a[0]


def divides_by_zero(i):
    return 1 // (i - 3)


def true_division_of_integers(i):
    return 1 / (i - 3)


def overflows(i):
    total = 1
    for _ in range(i):
        total *= 3_000_000
    return total


def float_too_large_for_int(i):
    return int(1e6**i * 10)


def floor_of_nan(i):
    return math.floor(np.sqrt(2.5 - i))


def empty_maximum(i):
    return np.arange(3)[i:].max()


def asserts(i):
    assert i < 3, "too big"
    return i


def raises_its_own(i):
    while True:
        if i >= 3:
            raise Unstable(f"diverged at {i}", 0)
        if i >= 0:
            return 0


def fault_would_make_the_loop_endless(i):
    step, total = (1, 1, 1)[i] * (i < 3), 0
    while total < 10:
        total += step
    return total


def missing_key(i):
    return {"a": 1}["b"] if i >= 3 else 0


@pytest.mark.parametrize(
    ("function", "exception", "message", "line"),
    [
        (out_of_bounds, IndexError, "index is out of bounds for axis 0 with size 3", "values[i]"),
        (before_the_start, IndexError, "tuple index out of range", "(1, 2, 3)[-i - 1]"),
        (bad_store, IndexError, "index is out of bounds for axis 0 with size 5000", "a[i * 2000]"),
        (divides_by_zero, ZeroDivisionError, "integer division or modulo by zero", "1 // (i - 3)"),
        (true_division_of_integers, ZeroDivisionError, "division by zero", "1 / (i - 3)"),
        (overflows, OverflowError, "integer overflow", "total *= 3_000_000"),
        (float_too_large_for_int, OverflowError, "integer overflow", "int(1e6**i * 10)"),
        (floor_of_nan, ValueError, "cannot convert float NaN to integer", "math.floor("),
        (empty_maximum, ValueError, "max of an empty array", "[i:].max()"),
        (asserts, AssertionError, "too big", "assert i < 3"),
        (raises_its_own, Unstable, "diverged at {i}, 0", "raise Unstable("),
        (fault_would_make_the_loop_endless, IndexError, "tuple index out of range", "(1, 1, 1)[i]"),
        (missing_key, KeyError, "'b'", '["b"]'),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_fault(function, exception, message, line, device):
    fused = wgfuse.fuse(function)
    with pytest.raises(exception) as caught:
        fused.map([0, 1, 2] * 100 + [3, 4] * 200, device=device)
    heading, place, text, _ = str(caught.value).splitlines()
    assert heading.startswith(message)
    assert heading.endswith("(row 300)")
    assert __file__ in place
    assert line in text
    assert len(fused.map([0, 1, 2], device=device)) == 3, "the device must stay usable"


def test_whole_message(device):
    with pytest.raises(IndexError) as caught:
        wgfuse.fuse(out_of_bounds).map(range(9), device=device)
    assert str(caught.value) == (
        "index is out of bounds for axis 0 with size 3 (row 3)\n"
        f'  File "{__file__}", line {pick.__code__.co_firstlineno + 1}, in pick\n'
        "    return values[i]\n"
        "           ^^^^^^^^^"
    )


def test_the_first_fault_of_the_lowest_row_wins(device):
    def two(i):
        return (1, 2)[i] + 1 // (i - 2) + 1 // (i + 1)

    with pytest.raises(IndexError, match=r"\(row 1\)"):
        wgfuse.fuse(two).map([0, 2, -1], device=device)
    with pytest.raises(ZeroDivisionError, match=r"\(row 1\)"):
        wgfuse.fuse(two).map([0, -1, 2], device=device)


def test_a_function_that_always_raises(device):
    def unfinished(x):
        raise NotImplementedError

    with pytest.raises(NotImplementedError, match="row 0"):
        wgfuse.fuse(unfinished).map([1.0], device=device)
