"""Times float32, native float64 and emulated float64, beside hand-written CUDA in both precisions.

    python benchmarks/precision.py [--work WORD ...] [--only WORD ...] [--quick] [--out FILE]

It prints Markdown tables. CUDA takes part if CuPy is installed, and has no fast math. Float64 is
emulated on the same GPU, opened with no optional feature, as in a page. Strict float32 is what a
driver with fast math would get.

One call has its inputs on the device already, and lasts until the results are in a NumPy array. A
sustained time is that of many queued calls with one read-back. Each is a median, with the quartiles
beside it. A first call includes compiling, with empty caches on disk, unless a smaller size of the
same work has needed the same kernel.

No contestant is timed until its results have passed two checks: a sample of rows against CPython,
and every row against the first contestant of its precision that passed.
"""

import argparse
import functools
import importlib.util
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from contest import ours, timing
from contest.cases import SEED, Case
from contest.workers import CACHES

import wgfuse
from wgfuse.runtime import gpu, selection
from wgfuse.workloads import acrobot

SAMPLE = 64  # Rows that CPython runs.
TOLERANCES = {"float32": 1e-4, "float64": 1e-10}  # Absolute up to 1, and relative beyond.


@wgfuse.fuse
def lorenz(rho, steps, dt=0.001):
    def rate(state):
        x, y, z = state
        return np.array([10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])

    state = np.array([1.0, 0.0, 0.0])
    for _ in range(steps):
        k1 = rate(state)
        k2 = rate(state + dt / 2 * k1)
        k3 = rate(state + dt / 2 * k2)
        k4 = rate(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return np.linalg.norm(state)


@wgfuse.fuse
def price_path(volatility, rng, steps):
    """The mean daily price over a year of geometric Brownian motion, as an Asian option needs."""
    drift, shock = (0.05 - 0.5 * volatility**2) / steps, volatility / math.sqrt(steps)
    price, total = 100.0, 0.0
    for _ in range(steps):
        price *= math.exp(drift + shock * rng.standard_normal())
        total += price
    return total / steps


class Work(NamedTuple):
    function: Callable  # Its CUDA is in the file of the same name in `peers`.
    batch: np.ndarray  # Of float32, so that both precisions start from the same numbers.
    shared: tuple  # The last is the number of steps.
    lanes: tuple = (1,)  # The threads that may share a row in CUDA. The fastest number is taken.
    # An argmax or a chaotic orbit magnifies rounding errors without limit in some rows. So only
    # these shares of the rows have to agree.
    shares: tuple = (1.0, 1.0)  # In float32, and in float64.

    def __str__(self):
        return f"{self.function.__name__} {len(self.batch):,} × {self.shared[-1]:,}"

    def in_cpython(self, row, dtype):
        shared = [
            it.stream(row, dtype) if isinstance(it, wgfuse.Random) else it for it in self.shared
        ]
        return self.function(self.batch[row].astype(float), *shared)


def works(quick):
    def size(rows, steps):
        return (SAMPLE, 20) if quick else (rows, steps)

    rows, steps = size(2**20, 1000)
    yield Work(lorenz, np.linspace(0, 21, rows, dtype=np.float32), (steps,))
    rows, steps = size(2**20, 252)
    volatilities = np.linspace(0.1, 0.5, rows, dtype=np.float32)
    yield Work(price_path, volatilities, (wgfuse.Random(SEED), steps))
    for rows, steps in dict.fromkeys([size(4096, acrobot.STEPS), size(262_144, acrobot.STEPS)]):
        genes = Case("acrobot-euler", rows, steps).batch()
        shares = (1.0, 1.0) if quick else (0.95, 0.98)
        yield Work(acrobot.acrobot_euler, genes, (steps,), (1, 2, 4, 8, 16), shares)


# Each contestant gives its forms for some work. A form's `run(calls)` gives the results.


def mapped(device, work, dtype):
    batch = wgfuse.to_device(work.batch.astype(dtype), device)
    yield ours.runner(wgfuse.fuse(work.function, dtype=dtype), (batch, *work.shared), device)


def in_cuda(work, dtype):
    from peers import with_cuda

    batch, name = work.batch.astype(dtype), work.function.__name__
    return with_cuda.in_precision(name, batch, work.shared[-1], work.lanes)


def contestants(choice):
    """Each one's precision and forms. Those that take longest to compile come last."""
    device, found = selection.select_adapter(choice, "This benchmark"), {}
    for dtype in "float64", "float32":
        if importlib.util.find_spec("cupy"):
            found[f"CUDA, {dtype}"] = dtype, in_cuda
        found[f"CPU runner, {dtype}"] = dtype, functools.partial(mapped, selection.select("cpu"))
    found["GPU, float32"] = "float32", functools.partial(mapped, device)
    if not device.verdict.strict:
        strict = selection.open_adapter(device.info, device.verdict._replace(strict=True))
        found["GPU, strict float32"] = "float32", functools.partial(mapped, strict)
    if device.tuning(1).float64:
        found["GPU, native float64"] = "float64", functools.partial(mapped, device)
    adapter = selection.adapters()[device.info]
    plain = gpu.GpuDevice(device.info, adapter, {k: adapter.limits[k] for k in gpu.DEFAULT_LIMITS})
    found["GPU, emulated float64"] = "float64", functools.partial(mapped, plain)
    return found


class Judge:
    """Checks the results of all contestants on one work."""

    def __init__(self, work):
        self._shares = dict(zip(TOLERANCES, work.shares, strict=True))
        self._rows = np.linspace(0, len(work.batch) - 1, SAMPLE).astype(int)
        self._expected = {
            dtype: np.array([work.in_cpython(int(row), dtype) for row in self._rows])
            for dtype in TOLERANCES
        }
        self._references = {}

    def __call__(self, results, dtype):
        """The errors of the last comparison. It raises `AssertionError` if either one fails."""
        assert results.dtype == dtype, f"The results are {results.dtype}."
        found = self._compare(results[self._rows], self._expected[dtype], dtype)
        if dtype in self._references:
            return self._compare(results, self._references[dtype], dtype)
        self._references[dtype] = results
        return found

    def _compare(self, results, expected, dtype):
        errors = abs(results - expected) / np.maximum(abs(expected), 1)
        share = np.mean(errors <= TOLERANCES[dtype])
        assert share >= self._shares[dtype], f"Only {share:.2%} of {len(errors):,} rows agree."
        usual = float(np.quantile(errors, 0.9))
        return {"rows": len(errors), "agreeing": share, "usual error": usual}


def measure(forms, judge, dtype):
    tried = []
    for run in forms:
        first, results = timing.timed(run, 1)
        tried.append((run, {"first": first, **judge(results, dtype)}))
    run, figures = min(tried, key=lambda it: timing.trial(it[0])) if tried[1:] else tried[0]
    times, (*_, results) = timing.calls(run)
    judge(results, dtype)
    return {**figures, **times}


def table(title, records, cell):
    names = dict.fromkeys(name for row in records.values() for name in row)
    lines = [[title, *records], ["---", *["--:"] * len(records)]]
    for name in names:
        found = [row[name] for row in records.values()]
        lines.append([name, *("failed" if "error" in it else cell(it) for it in found)])
    print("", *(f"| {' | '.join(line)} |" for line in lines), sep="\n")


def milliseconds(record, kind="single"):
    low, median, high = (f"{float(f'{1e3 * it:.3g}'):,g}" for it in record[kind])
    return f"{median} ({low}–{high})"


def chosen(name, words):
    return not words or any(word.lower() in str(name).lower() for word in words)


def race(options):
    """The records, by work and contestant. Each is saved at once, in case the run is cut short."""
    entries = {k: v for k, v in contestants(options.device).items() if chosen(k, options.only)}
    judges = [(it, Judge(it)) for it in works(options.quick) if chosen(it, options.work)]
    records = {str(work): {} for work, _ in judges}
    machine = f"{selection.resolve(options.device)}; {selection.resolve('cpu')}"
    print(machine)
    for name, (dtype, forms) in entries.items():
        for work, judge in judges:
            try:
                record = measure(forms(work, dtype), judge, dtype)
            except Exception as error:  # One failure must not cost the other figures.
                record = {"error": f"{type(error).__name__}: {error}"}
            records[str(work)][name] = record
            print(f"{work}, {name}:", record.get("error") or milliseconds(record), file=sys.stderr)
            if options.out:
                saved = {"machine": machine, "quick": options.quick, "records": records}
                options.out.write_text(json.dumps(saved, indent=1) + "\n")
    return records


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", nargs="+", help="only the work whose name has one of these")
    parser.add_argument("--only", nargs="+", help="the same for contestants, such as cuda or gpu")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to test the script")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--out", type=Path, help="a file for all figures, as JSON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ.update(dict.fromkeys(CACHES, folder))
        records = race(options)
    if not any(records.values()):
        parser.error("No work or no contestant has such a name.")
    table("one call, ms", records, milliseconds)
    table("sustained, ms", records, functools.partial(milliseconds, kind="sustained"))
    table("first call, s", records, lambda it: f"{it['first']:.2f}")
    errors = "{usual error:.1e}, {agreeing:.1%}"
    table("error at the 90th percentile, and rows that agree", records, errors.format_map)
    sys.exit(any("error" in it for row in records.values() for it in row.values()))


if __name__ == "__main__":
    main()
