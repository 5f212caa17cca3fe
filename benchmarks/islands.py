"""Does migration help? Four migrating islands against three controls, at equal evaluations.

    python benchmarks/islands.py [--device DEVICE] [--json FILE]
    python benchmarks/islands.py --read FILE

It needs SciPy. The problem is Rastrigin's function in 2,000 dimensions. Every run has a seed of
its own, so the samples are independent, and NumPy scores each answer again in float64.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from scipy import stats

import wgfuse
from wgfuse.core.files import write_atomically
from wgfuse.runtime.selection import resolve
from wgfuse.workloads.functions import REACH, rastrigin

METHODS = "ga", "de", "snes"
SUBJECT = "4 islands, ring"
# The keywords of each arm, and its population and generations as multiples of an island's.
ARMS = {
    SUBJECT: ({"islands": 4}, 1, 1),
    "1 island, 4× the generations": ({}, 1, 4),
    "4 isolated islands": ({"islands": 4, "topology": "none"}, 1, 1),
    "1 population, 4× the size": ({}, 4, 1),
    "4 islands, full": ({"islands": 4, "topology": "full"}, 1, 1),
    "1 island, ¼ of the evaluations": ({}, 1, 1),
}
BUDGETS = {"a tenth": 0.1, "all": 1.0}  # Of the evaluations.


def in_float64(x):
    return float(10 * len(x) + np.sum(x**2 - 10 * np.cos(2 * np.pi * x)))


def measure(settings):
    bounds = [(-REACH["rastrigin"], REACH["rastrigin"])] * settings.dimensions
    runs = {method: {arm: [] for arm in ARMS} for method in METHODS}
    for method in METHODS:
        # The first round only compiles. Arms take turns, so drift in the clock is shared.
        for repeat in range(-1, settings.seeds):
            for number, (arm, (keywords, wider, longer)) in enumerate(ARMS.items()):
                started = time.perf_counter()
                result = wgfuse.minimize(
                    rastrigin,
                    bounds,
                    method=method,
                    population=settings.population * wider,
                    generations=settings.generations * longer if repeat >= 0 else 1,
                    seed=(repeat + 1) * len(ARMS) + number,
                    device=settings.device,
                    progress=False,
                    **keywords,
                )
                seconds = time.perf_counter() - started
                assert abs(in_float64(result.x) - result.fun) <= 1e-4 * result.fun + 1e-6
                if repeat >= 0:
                    ends = {name: round(share * result.nit) for name, share in BUDGETS.items()}
                    scores = {name: float(result.history[end - 1]) for name, end in ends.items()}
                    runs[method][arm].append({**scores, "nfev": result.nfev, "seconds": seconds})
    sizes = {key: vars(settings)[key] for key in ("dimensions", "population", "generations")}
    return {"device": str(resolve(settings.device)), **sizes, "runs": runs}


def compare(subject, control):
    """The ratio of the medians, its 95% interval, Vargha and Delaney's A, and p."""

    def ratio(ours, theirs, axis=-1):
        return np.median(ours, axis) / np.median(theirs, axis)

    random = np.random.default_rng(0)
    interval = stats.bootstrap((subject, control), ratio, method="percentile", rng=random)
    test = stats.mannwhitneyu(control, subject)
    wins = test.statistic / (len(subject) * len(control))
    return ratio(subject, control), *interval.confidence_interval, wins, test.pvalue


def holm(p_values):
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]


def report(found):
    runs = found["runs"]
    scores = {
        (budget, method, arm): np.array([run[budget] for run in runs[method][arm]])
        for budget in BUDGETS
        for method in runs
        for arm in ARMS
    }
    tests = {
        key: compare(scores[*key[:2], SUBJECT], values)
        for key, values in scores.items()
        if key[2] != SUBJECT
    }
    adjusted = dict(zip(tests, holm([test[-1] for test in tests.values()]), strict=True))
    first = runs[METHODS[0]][SUBJECT]
    print(f"{found['device']}: {len(first)} seeds, {first[0]['nfev']:,} evaluations.")
    for budget in BUDGETS:
        print(f"\nAfter {budget} of them:\n")
        print("| method | arm | median | quartiles | the ring over it | 95% | A | p | seconds |")
        print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
        for key in (key for key in scores if key[0] == budget):
            _, method, arm = key
            low, median, high = np.percentile(scores[key], [25, 50, 75])
            cells = [f"`{method}`" * (arm == SUBJECT), arm, f"{median:,.0f}"]
            cells += [f"{low:,.0f} to {high:,.0f}", "", "", "", ""]
            if key in tests:
                ratio, least, most, wins, _ = tests[key]
                interval = f"{least:#.3g} to {most:#.3g}"
                cells[4:] = f"{ratio:#.3g}", interval, f"{wins:.2f}", f"{adjusted[key]:.1g}"
            seconds = np.median([run["seconds"] for run in runs[method][arm]])
            print("|", " | ".join([*cells, f"{seconds:.2f}" * (budget == "all")]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--dimensions", type=int, default=2000)
    parser.add_argument("--population", type=int, default=512, help="of one island")
    parser.add_argument("--generations", type=int, default=2000, help="of four islands")
    parser.add_argument("--json", type=Path, help="save every run's scores here")
    parser.add_argument("--read", type=Path, help="only report on such a file")
    settings = parser.parse_args()
    found = json.loads(settings.read.read_bytes()) if settings.read else measure(settings)
    if settings.json:
        write_atomically(settings.json, json.dumps(found) + "\n")
    report(found)


if __name__ == "__main__":
    main()
