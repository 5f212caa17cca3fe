"""Cases for numbers: floats at their edges, their order, their functions, and integers."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from wgfuse.conformance.comparing import expect_as_in_python
from wgfuse.core.random import Random
from wgfuse.runtime.device import Device

Results = dict[str, Any]

EDGES = [0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 7.5, 1e-15, -1e15, 3e30, math.inf, -math.inf, math.nan]


def _operators(row: Any) -> Results:
    a, b = row
    return {
        "a + b": a + b,
        "a * b": a * b,
        "a - a": a - a,
        "a * 0": a * 0,
        "a % b": a % b,
        "floor(a)": np.floor(a),
        "round(a)": np.round(a),
        "a < b": a < b,
        "not a >= b": not a >= b,
        "a == b": a == b,
        "a < b or b <= a": a < b or b <= a,
        "a < inf": a < math.inf,
        "isnan(a * b)": np.isnan(a * b),
        "isinf(a * b)": np.isinf(a * b),
        "min(a, b)": min(a, b),
        "maximum(a, b)": np.maximum(a, b),
    }


def _quotients(row: Any) -> Results:
    a, b = row
    return {"a / b": a / b, "sqrt(a * a)": np.sqrt(a * a)}


def float32_operators(device: Device) -> None:
    pairs = np.array(list(itertools.product(EDGES, repeat=2)), np.float32)
    expect_as_in_python(device, _operators, pairs, dtype="float32")


def float32_quotients(device: Device) -> None:
    """Those that are exact must come out so. A root need only be as close as the manual says."""
    whole = [(k * n, n) for n in range(1, 1001) for k in (1, 3)]
    pairs = np.array(
        [*whole, *itertools.product([0, -2, math.inf, math.nan], repeat=2)], np.float32
    )
    expect_as_in_python(device, lambda row: {"a / b": row[0] / row[1]}, pairs, dtype="float32")
    expect_as_in_python(device, _quotients, pairs, dtype="float32", ulps=8)


def _in_order(row: Any) -> Results:
    tenth, mask, big, same = row
    total = excess = tenth * 0
    for _ in range(1000):
        term = tenth - excess
        bigger = total + term
        total, excess = bigger, (bigger - total) - term
    return {
        "Kahan's sum": total,
        "a masked number": tenth * mask + -1e9 * (1 - mask),
        "a long sum": tenth + big - same + mask + tenth + big - same + mask,
        "fsum": math.fsum([1e30, tenth, -1e30, mask]),
        "a large product": big * (1 / same) * 2.0**60,
    }


def float32_order(device: Device) -> None:
    rows = np.array([[0.1, 1, 2**70, 2**70], [0.75, 1, -(2**40), -(2**40)]], np.float32)
    expect_as_in_python(device, _in_order, rows, dtype="float32")


def _functions(x: Any) -> Results:
    """In CPython, `wide` is a float64, and so the results are right to float32's last place."""
    wide = np.float64(x)
    return {
        "sin": np.sin(wide * 8),
        "cos": np.cos(wide * 2.0**40),
        "exp": np.exp(wide / 8),
        "log": np.log(wide),
        "tanh": np.tanh(wide),
        "arctan": np.arctan(wide),
    }


def float32_functions(device: Device) -> None:
    """The tolerances are the bounds that the manual gives."""
    rows = np.array(
        [*np.random.default_rng(0).uniform(-2, 12, 200), 0, math.inf, math.nan], np.float32
    )
    expect_as_in_python(device, _functions, rows, dtype="float32", ulps=8, absolute=2e-7)


def float64_operators(device: Device) -> None:
    edges = [*EDGES, 0.1, 5e-324, -3e-310, 1.5e308, 2.0**52 - 0.5]
    pairs = np.array(list(itertools.product(edges, repeat=2)))
    drawn = np.random.default_rng(0).integers(0, 2**64, (300, 2), np.uint64).view(float)
    for function in _operators, _quotients:
        expect_as_in_python(device, function, np.concatenate([pairs, drawn]))


def float64_order(device: Device) -> None:
    rows = np.array([[0.1, 1, 2.0**70, 2.0**70], [0.75, 1, -(2.0**60), -(2.0**60)]])
    expect_as_in_python(device, _in_order, rows)


def float64_functions(device: Device) -> None:
    """The bound allows for the error of the C library's own, too."""
    rows = np.array([*np.random.default_rng(0).uniform(-30, 700, 200), 0, math.inf, math.nan])
    expect_as_in_python(device, lambda x: {"exp": np.exp(x), "log": np.log(x)}, rows, ulps=3)
    expect_as_in_python(device, lambda x: {"sin": np.sin(x)}, rows, ulps=3)


def _integer_operators(row: Any) -> Results:
    a, b = row
    return {
        "a // b": a // b,
        "a % b": a % b,
        "a * b": a * b,
        "a >> 9": a >> 9,
        "a < b": a < b,
        "float(a)": np.float64(a),
    }


def _hashed(seed: Any) -> Results:
    state = seed
    for _ in range(100):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        state ^= state >> np.uint64(29)
    return {"state": state}


def integers(device: Device) -> None:
    rng = np.random.default_rng(0)
    for dtype in np.int32, np.int64:
        limits = np.iinfo(dtype)
        pairs = rng.integers(limits.min, limits.max, (300, 2), dtype)
        pairs >>= rng.integers(0, limits.bits, pairs.shape, dtype)
        expect_as_in_python(device, _integer_operators, pairs)
    expect_as_in_python(device, _hashed, rng.integers(0, 2**64, 100, np.uint64))


def _draws(row: int, rng: Any) -> Results:
    return {"random": rng.random(3), "integers": rng.integers(-5, 2**30)}


def random_draws(device: Device) -> None:
    expect_as_in_python(device, _draws, range(100), Random(2**63 + 12345), dtype="float32")
    expect_as_in_python(device, _draws, range(100), Random(7))
