"""Times electron tracks beside the same physics written by hand, in Numba and in CUDA.

    python benchmarks/tracks.py [--primaries N ...] [--device NAME] [--out FILE]

It prints Markdown tables. CUDA takes part if CuPy is installed. A time is a whole call, until each
primary's totals and the dose grid are in NumPy arrays. It is the median of three calls, or of fewer
once they have taken 10 s. Compiling is left out. Each contestant draws other random numbers, so its
results are checked against Numba's by their statistics.
"""

import argparse
import importlib.util
import json
import os
import statistics
import time
import tracemalloc
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np
from peers import tracks_numba

import wgfuse
from wgfuse.fusion import cache
from wgfuse.runtime.selection import select
from wgfuse.workloads import tracks

ENERGY, VOXELS, EXTENT = 10_000.0, 64, 2700.0
NUMBA = "Numba, by hand"
LONG = 10  # Seconds.
PARTS = {
    "flattened loops": "wgfuse.compiler.targets.gpu.flatten_loops",
    "shared random blocks": "wgfuse.compiler.passes.common.draws._Lowering._joined",
    "refilled threads": "wgfuse.compiler.passes.gpu.slicing.quantum_for",
}


def ours(device, fast_math=False):
    function = wgfuse.fuse(tracks.primary, dtype="float32", fast_math=fast_math)

    def simulate(energy, primaries, seed, voxels, extent):
        dose = tracks.Dose(extent, voxels)
        totals = function.map(range(primaries), energy, dose, wgfuse.Random(seed), device=device)
        return totals, dose.cube.numpy(), dose.shells.numpy()

    return simulate


def timed(simulate, primaries):
    """The time, and the results. Electrons that stop at once have the same kernel compiled."""
    simulate(1.0, primaries, 0, VOXELS, EXTENT)
    times = []
    while len(times) < 3 and sum(times) < LONG:
        started = time.perf_counter()
        results = simulate(ENERGY, primaries, len(times), VOXELS, EXTENT)
        times.append(time.perf_counter() - started)
    return statistics.median(times), results


def check(name, results, reference):
    (totals, cube, shells), (expected, their_cube, their_shells) = results, reference
    count = len(totals.path_nm)
    np.testing.assert_allclose(totals.deposited_ev, ENERGY, rtol=1e-3, err_msg=name)
    for field, values in vars(totals).items():
        others = getattr(expected, field)
        error = np.sqrt((np.var(values, dtype=float) + np.var(others)) / count)
        gap = abs(np.mean(values, dtype=float) - np.mean(others))
        assert field == "deposited_ev" or gap <= 5 * error, f"{name} differs in {field}"
    # Each primary puts from none to all of its energy within a radius, or short of a depth.
    for a, b in (shells, their_shells), (cube.sum((0, 1)), their_cube.sum((0, 1))):
        gap = np.max(np.abs(np.cumsum(a - b))) / (ENERGY * count)
        assert gap <= 3 / np.sqrt(count), f"{name} differs in its dose"


def race(contestants, primaries):
    measured = {name: timed(simulate, primaries) for name, simulate in contestants.items()}
    for name, (_, results) in measured.items():
        check(name, results, measured[NUMBA][1])
    means = {
        name: np.mean(each, dtype=float) for name, each in vars(measured["wgfuse"][1][0]).items()
    }
    return {"seconds": {name: seconds for name, (seconds, _) in measured.items()}, "means": means}


def memory(device, energy, primaries):
    """A primary's collisions, the bytes asked of the device, and the host's peak."""
    simulate = ours(device.info)
    simulate(1.0, primaries, 0, VOXELS, EXTENT)
    with patch.object(device, "allocate", wraps=device.allocate) as allocate:
        tracemalloc.start()
        totals, *_ = simulate(energy, primaries, 0, VOXELS, EXTENT)
        host = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    collisions = np.mean(totals.elastic_collisions + totals.ionisations + totals.excitations)
    return collisions, sum(4 * call.args[0] for call in allocate.call_args_list), host


def without(names, device, primaries):
    with ExitStack() as stack:
        for name in names:
            stack.enter_context(patch(PARTS[name], return_value=None))
        cache.clear()
        return timed(ours(device.info), primaries)[0]


def table(heads, rows):
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    print("", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--primaries", nargs="+", type=int, default=[2**14, 2**17, 2**20])
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--out", type=Path, help="a file for all figures, as JSON")
    options = parser.parse_args()
    device, most = select(options.device), max(options.primaries)
    machine = f"{device.info}; Numba {numba.__version__} on {numba.get_num_threads()} threads"
    print(machine, f"of {os.cpu_count()}")

    contestants = {"wgfuse": ours(device.info), "wgfuse, fast math": ours(device.info, True)}
    contestants[NUMBA] = tracks_numba.simulate
    if importlib.util.find_spec("cupy"):
        from peers import tracks_cuda

        contestants["CUDA, by hand"] = tracks_cuda.simulate
    races = {primaries: race(contestants, primaries) for primaries in options.primaries}
    times = [each["seconds"] for each in races.values()]
    table(
        ["contestant", *(f"{primaries:,} primaries" for primaries in races)],
        [
            [name, *(f"{t[name]:.3g} s, {t[NUMBA] / t[name]:.3g}×" for t in times)]
            for name in contestants
        ],
    )

    sizes = {energy: memory(device, energy, most) for energy in (1e2, 1e3, 1e4, 2e4)}
    table(
        ["energy, eV", "collisions a primary", "device, MiB", "host, MiB"],
        [
            [f"{e:,.0f}", f"{n:,.0f}", f"{a / 2**20:.1f}", f"{b / 2**20:.1f}"]
            for e, (n, a, b) in sizes.items()
        ],
    )

    lacking = {name: without([name], device, most) for name in PARTS}
    lacking["all three"] = without(PARTS, device, most)
    table(["without", "s"], [[name, f"{seconds:.3g}"] for name, seconds in lacking.items()])
    if options.out:
        figures = {"machine": machine, "races": races, "memory": sizes, "without": lacking}
        options.out.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
