"""Cases for whole programs: long loops, memory, exceptions, shared rows and searches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.conformance.comparing import Mismatch, expect, expect_as_in_python
from wgfuse.core.tally import Tally
from wgfuse.evolve.optimise import minimize
from wgfuse.fusion.fused import fuse
from wgfuse.runtime.device import Device


def _collatz(n: int) -> dict[str, int]:
    """A row that starts with more takes longer, so threads pause and end at different times."""
    steps = 0
    for start in range(1, n):
        value = start
        while value != 1:
            value = 3 * value + 1 if value % 2 else value // 2
            steps += 1
    return {"steps": steps}


def long_loops(device: Device) -> None:
    expect_as_in_python(device, _collatz, [*range(70), 9_000])


def _sieve(limit: int) -> dict[str, Any]:
    prime, found = np.ones(3000, bool), []
    for n in range(2, limit):
        if prime[n]:
            found.append(n * n % 97)
            for multiple in range(n * n, limit, n):
                prime[multiple] = False
    return {"count": len(found), "largest": np.sort(np.array(found[:5]))[-1], "last": found[-1]}


def arrays_and_lists(device: Device) -> None:
    expect_as_in_python(device, _sieve, range(100, 3000, 41))


def _risky(x: float) -> float:
    return math.sqrt(x) + 1 / (x - 700)


def exceptions(device: Device) -> None:
    rows = [float(x) for x in (*range(1000), -1)]
    try:
        fuse(_risky, dtype="float32").map(rows, device=device)
    except (ValueError, ZeroDivisionError) as error:
        if isinstance(error, ZeroDivisionError) and "row 700" in str(error):
            return
        raise Mismatch(f"it raised {error!r}, and row 700 should divide by zero") from None
    raise Mismatch("it raised nothing, and row 700 should divide by zero")


def _count(n: int, totals: Tally) -> None:
    totals.add(n % 3, n * 1000)


def tallies(device: Device) -> None:
    totals, rows = Tally(3), np.arange(100_000)
    fuse(_count).map(range(len(rows)), totals, device=device)
    expect("`totals`", totals.numpy(), [1000 * rows[i::3].sum() for i in range(3)])


def _network(weights: Any, inputs: Any) -> Any:
    state = inputs.copy()
    for _ in range(50):
        hidden = np.tanh(weights[128:].reshape(16, 8) @ state)
        state = np.tanh(inputs + weights[:128].reshape(8, 16) @ hidden)
    return state


def small_networks(device: Device) -> None:
    """On a GPU with subgroups, each of so few rows is shared by a team of threads."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.1, (40, 256)).astype(np.float32)
    inputs = rng.normal(size=8).astype(np.float32)
    found = fuse(_network, dtype="float32").map(weights, inputs, device=device)
    right = [_network(row.astype(float), inputs.astype(float)) for row in weights]
    expect("`state`", found, right, 1e-4)


def _bowl(p: Any) -> Any:
    return math.inf if p[0] < 1 else p[0] ** 2 + (p[1] - 2) ** 2


def search(device: Device) -> None:
    """The bowl's lowest point is infeasible, so the answer lies on the constraint."""
    options: dict[str, Any] = {"population": 64, "generations": 150, "seed": 0, "progress": False}
    result = minimize(_bowl, [(-5, 5)] * 2, dtype="float32", device=device, **options)
    expect("`x`", result.x, [1.0, 2.0], 0.02)
    expect("`fun`", result.fun, _bowl(result.x), 1e-5)
