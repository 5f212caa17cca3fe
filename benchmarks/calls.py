"""Times what a call costs apart from its kernel: small calls, uploads and read-backs.

    python benchmarks/calls.py [small] [transfers] [--device gpu] [--seconds 0.3]

Each figure is the median of many calls, with the quartiles in brackets. Small calls take turns with
a bare dispatch and its read-back, so that all see the same state of the machine.
"""

import argparse
import itertools
import time
from dataclasses import dataclass

import numpy as np

import wgfuse
from wgfuse.bench.suite import CHAIN
from wgfuse.runtime.chain import Chain
from wgfuse.runtime.selection import select

ROWS = 64
ROUNDS = 10
SIZES = [2**power for power in (16, 18, 20, 21, 22, 23, 24, 26)]


@dataclass
class Market:
    rate: float
    volatility: float
    years: float


@wgfuse.fuse
def double(x):
    return 2 * x


@wgfuse.fuse
def scaled(x, factor):
    return factor * x


@wgfuse.fuse
def blend(x, first, second, a, b, c, n):
    return a * first[n] + b * second[n] + c * x


@wgfuse.fuse
def noisy(x, scale, rng):
    return x + scale * rng.random()


@wgfuse.fuse
def grown(x, market):
    return x * (1 + market.rate) * market.years, x * market.volatility


@wgfuse.fuse
def counted(x, tally):
    tally.add(0, 1)


def timed(calls, seconds):
    """The quartiles of each call's time. They take turns, for about so many seconds each."""
    times = {name: [] for name in calls}
    for call in calls.values():
        call(), call()
    for _, (name, call) in itertools.product(range(ROUNDS), calls.items()):
        deadline = (now := time.perf_counter()) + seconds / ROUNDS
        while now < deadline:
            started = time.perf_counter()
            call()
            times[name].append((now := time.perf_counter()) - started)
    return {name: np.percentile(each, [25, 50, 75]) for name, each in times.items()}


def cell(quartiles, unit, digits):
    low, median, high = (f"{value / unit:,.{digits}f}" for value in quartiles)
    return f"{median} ({low} to {high})"


def small_calls(device):
    host = np.linspace(0, 1, ROWS)
    x, first, second = (wgfuse.to_device(host * k, device) for k in (1, 2, 3))
    factors, hosts = itertools.count(0.5), itertools.cycle([host, -host])
    market, rng, tally = Market(0.05, 0.2, 2.0), wgfuse.Random(0), wgfuse.Tally(4)
    np.testing.assert_array_equal(double.map(x), 2 * host)
    np.testing.assert_allclose(blend.map(x, first, second, 1.0, 2.0, 3.0, -1), 8 + 3 * host)
    return {
        "a `DeviceArray`": lambda: double.map(x),
        "a `range`": lambda: double.map(range(ROWS), device=device),
        "a NumPy array": lambda: double.map(host, device=device),
        "a NumPy array that changes": lambda: double.map(next(hosts), device=device),
        "a scalar that changes": lambda: scaled.map(x, next(factors)),
        "3 `DeviceArray`s and 4 scalars": lambda: blend.map(x, first, second, 1.0, 2.0, 3.0, 5),
        "a `Random`": lambda: noisy.map(x, 0.1, rng),
        "a dataclass, and 2 results": lambda: grown.map(x, market),
        "a `Tally`": lambda: counted.map(x, tally),
        "`resident=True`": lambda: double.map(x, resident=True),
    }


def print_small(device, seconds):
    calls, bare = small_calls(device), "a bare dispatch"
    if device.info.kind != "cpu":
        chain = Chain(device, CHAIN)
        calls = {bare: lambda: chain.read(1), **calls}
    times = timed(calls, seconds)
    print(f"| {ROWS} rows, with | µs | over a bare dispatch |\n|---|--:|--:|")
    for name, quartiles in times.items():
        ratio = f"{quartiles[1] / times[bare][1]:.2f}" if bare in times else ""
        print(f"| {name} | {cell(quartiles, 1e-6, 0)} | {ratio} |", flush=True)


def transfers(device, size):
    host = np.random.default_rng(0).random(size, np.float32)
    there = wgfuse.to_device(host, device)
    np.testing.assert_array_equal(double.map(host, device=device), 2 * host)
    return {
        "neither": lambda: double.map(there, resident=True),
        "upload": lambda: double.map(host, device=device, resident=True),
        "read-back": lambda: double.map(there),
        "both": lambda: double.map(host, device=device),
        "`host.copy()`": host.copy,
    }


def print_transfers(device, seconds):
    for size in SIZES:
        times = timed(transfers(device, size), seconds)
        if size == SIZES[0]:
            print(f"| float32 rows, ms | {' | '.join(times)} |\n|--:|{'--:|' * len(times)}")
        cells = " | ".join(cell(quartiles, 1e-3, 2) for quartiles in times.values())
        print(f"| {size:,} | {cells} |", flush=True)


TABLES = {"small": print_small, "transfers": print_transfers}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; by default all")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each figure")
    options = parser.parse_args()
    if unknown := set(options.tables) - TABLES.keys():
        parser.error(f"there is no table {unknown.pop()!r}")
    device = select(options.device)
    for table in options.tables or TABLES:
        print(f"\n{device.info}\n")
        TABLES[table](device, options.seconds)


if __name__ == "__main__":
    main()
