"""Runs each of wgfuse's optimisers beside its reference, on ten functions of the BBOB suite.

    python benchmarks/optimisers.py [--device DEVICE] [--jobs N] [--json FILE]

It needs SciPy, cma, pymoo and coco-experiment. The measure is COCO's expected running time: all
that the runs spent, over the number that reached the target.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # More only slow BLAS on such small matrices.

import argparse
import json
import math
import multiprocessing
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import bbob
from cocoex import BareProblem
from peers.searches import REFERENCES

import wgfuse
from wgfuse.core.files import write_atomically
from wgfuse.runtime.selection import resolve

TARGET = 1e-3
ROUNDING = 1e-4  # How far over the target COCO's float64 may put a point that float32 had under it.


class Run(NamedTuple):
    evaluations: int
    seconds: float
    reached: bool


def confirmed(number, index, x):
    """COCO itself says whether a point has reached the target."""
    problem = BareProblem("bbob", number, len(x), index)
    return bool(problem(x) - problem.best_value() <= TARGET + ROUNDING)


def ours(method, number, index, settings):
    started = time.perf_counter()
    result = wgfuse.minimize(
        bbob.FUNCTIONS[number],
        [(-bbob.BOUND, bbob.BOUND)] * settings.dimensions,
        args=(bbob.instance(number, settings.dimensions, index),),
        method=method,
        population=settings.population,
        generations=settings.generations,
        target=TARGET,
        seed=index,
        device=settings.device,
        dtype="float32",
        progress=False,
    )
    seconds = time.perf_counter() - started
    return Run(result.nfev, seconds, result.success and confirmed(number, index, result.x))


def theirs(method, form, number, index, settings):
    at, evaluations, best = bbob.instance(number, settings.dimensions, index), 0, (math.inf, None)

    def counted(points):
        nonlocal evaluations, best
        scores = bbob.FUNCTIONS[number](points, at)
        evaluations += len(points)
        if scores.min() < best[0]:
            best = scores.min(), points[scores.argmin()].copy()
        return scores

    sizes = settings.dimensions, settings.population, settings.generations
    started = time.perf_counter()
    REFERENCES[method][form](counted, *sizes, TARGET, index)
    seconds = time.perf_counter() - started
    reached = bool(best[0] <= TARGET) and confirmed(number, index, best[1])
    return Run(evaluations, seconds, reached)


def expected(runs):
    evaluations, seconds, reached = map(sum, zip(*runs, strict=True))
    share = 1 / reached if reached else math.inf
    return {"reached": reached, "evaluations": evaluations * share, "seconds": seconds * share}


def check_against_coco(settings):
    for number in settings.functions:
        function = bbob.FUNCTIONS[number]

        def on_device(points, at, function=function):
            return wgfuse.fuse(function, dtype="float32").map(points, at, device=settings.device)

        for index in range(1, settings.runs + 1):
            given = number, settings.dimensions, index
            assert bbob.coco_error(*given, function) < 1e-9, given
            assert bbob.coco_error(*given, on_device) < 1e-2, given


def measure(method, number, pool, settings):
    indices = range(1, settings.runs + 1)
    first = ours(method, number, 1, settings).seconds  # It compiles.
    runs = [ours(method, number, index, settings) for index in indices]
    forms = {
        form: expected(pool.starmap(theirs, [(method, form, number, i, settings) for i in indices]))
        for form in REFERENCES[method]
    }
    return {"wgfuse": expected(runs), "first_run_seconds": first, "references": forms}


def table_row(name, row):
    """The reference gets its fewest evaluations and its shortest time, from any of its forms."""
    mine, forms = row["wgfuse"], row["references"].values()
    best = min(forms, key=lambda form: form["evaluations"])
    seconds = min(form["seconds"] for form in forms)
    ratio = mine["evaluations"] / best["evaluations"] if best["reached"] else math.inf
    cells = [
        *(f"{each['evaluations']:,.0f} ({each['reached']})" for each in (mine, best)),
        f"{ratio:.2f}" if best["reached"] else "",
        *(f"{1e3 * each:,.0f}" for each in (mine["seconds"], seconds)),
    ]
    return f"| {name} | {' | '.join(cells)} |".replace("inf", "never")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device")
    parser.add_argument("--methods", nargs="+", default=list(REFERENCES), choices=list(REFERENCES))
    numbers = list(bbob.FUNCTIONS)
    parser.add_argument("--functions", nargs="+", type=int, default=numbers, choices=numbers)
    parser.add_argument("--dimensions", type=int, default=10)
    parser.add_argument("--population", type=int, default=128)
    parser.add_argument("--generations", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=15, help="each on an instance of its own")
    parser.add_argument("--jobs", type=int, default=1, help="runs of a reference at the same time")
    parser.add_argument("--json", type=Path)
    settings = parser.parse_args()

    check_against_coco(settings)
    report = {"device": str(resolve(settings.device))}
    print(report["device"])
    with multiprocessing.get_context("spawn").Pool(settings.jobs) as pool:
        for method in settings.methods:
            print(f"\n| {method} | evaluations (successes) | reference | ratio | ms | reference |")
            rows = report[method] = {}
            for number in settings.functions:
                name = f"f{number} {bbob.FUNCTIONS[number].__name__.replace('_', ' ')}"
                rows[name] = measure(method, number, pool, settings)
                print(table_row(name, rows[name]), flush=True)
            first = statistics.median(row["first_run_seconds"] for row in rows.values())
            print(f"A first run, which compiles and is not counted above, took {first:.2f} s.")
    if settings.json:
        write_atomically(settings.json, json.dumps(report, indent=1).replace("Infinity", "null"))


if __name__ == "__main__":
    main()
