"""Times wgfuse on everyday programs, beside hand-written CUDA and JAX, or NumPy and Numba.

    python benchmarks/everyday.py [--program NAME] [--rows few] [--dtype float32] [--only NAME]
    python benchmarks/everyday.py --cpu
    python benchmarks/everyday.py --table

The programs are in suite/programs.py, and their sizes in suite/catalogue.py. The peers need an
NVIDIA GPU, CuPy and JAX. `--cpu` needs Numba instead, and takes 1/32 of the rows, or at least 2 if
there are so many. Figures are merged into a JSON file, from which Markdown tables are printed.

What is timed is one call, from inputs on the device to results in an ordinary NumPy array. Each
time is a median with its quartiles, taken with all else idle. A peer is tried in several forms, and
the fastest right one counts. A first call includes compiling, with empty caches unless another case
needed the same kernel. First calls are made side by side, so their times are rough without
`--workers 1`.

Results are checked before and after timing: a few rows against CPython, and up to about 65,536
against the first contestant that passed. The peers draw their own random numbers, so those programs
are compared statistically. That needs 16 rows, and with few it finds only large errors. Each record
in the file lists what its results agree with.
"""

import argparse
import os
import sys
from pathlib import Path

from contest import workers
from contest.machine import describe
from suite.catalogue import PROGRAMS, Case
from suite.results import Results
from suite.running import WGFUSE, Race

import wgfuse

GPU_PEERS, CPU_PEERS = ("CUDA", "JAX"), ("NumPy", "Numba")


def parse():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--program", nargs="+", choices=PROGRAMS, default=PROGRAMS, metavar="NAME")
    add("--rows", nargs="+", choices=["few", "many", "tiny"], default=["few", "many"])
    add("--dtype", nargs="+", choices=["float32", "float64"], default=["float32", "float64"])
    names = [name.lower() for name in (WGFUSE, *GPU_PEERS, *CPU_PEERS)]
    add("--only", nargs="+", type=str.lower, choices=names, default=names)
    add("--cpu", action="store_true", help="compare the CPU runner with NumPy and Numba")
    add("--table", action="store_true", help="only print the tables of the file")
    add("--out", type=Path, default=Path("build/everyday.json"), help="default: %(default)s")
    add("--limit", type=float, help="seconds for a call of wgfuse (default: 3, or 30 on the CPU)")
    add("--workers", type=int, default=min(max(os.cpu_count() - 2, 1), 14), help="for compiling")
    return parser, parser.parse_args()


def measure(cases, contestants, results, options):
    kind = "cpu" if options.cpu else "gpu"
    device = next((info for info in wgfuse.devices() if info.kind == kind), None)
    if device is None:
        sys.exit("There is no GPU. Run `wgfuse devices`, or use `--cpu`.")
    os.environ["WGFUSE_DEVICE"] = str(device)
    # Idle threads that spin would take the cores from those that work.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")
    os.environ.update(JAX_PLATFORMS="cuda", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    workers.preload(["suite.running", "suite.catalogue", *["jax"] * ("JAX" in contestants)])
    options.out.parent.mkdir(parents=True, exist_ok=True)
    results.begin(describe(device, options.cpu, "tiny" in options.rows))
    limit = options.limit or (30 if options.cpu else 3)
    Race(cases, results, options.workers, limit).run(contestants)


def main():
    parser, options = parse()
    peers = CPU_PEERS if options.cpu else GPU_PEERS
    contestants = [name for name in (*peers, WGFUSE) if name.lower() in options.only]
    if not contestants:
        parser.error("CUDA and JAX run only without `--cpu`, and NumPy and Numba only with it.")
    if options.table and not options.out.exists():
        parser.error(f"There is no {options.out}.")
    # Float64 comes first, so that float32 is compared with it.
    cases = [
        Case(name, setting + "-cpu" * options.cpu, dtype)
        for name in dict.fromkeys(options.program)
        for setting in dict.fromkeys(options.rows)
        for dtype in sorted(set(options.dtype), reverse=True)
    ]
    try:
        results = Results(options.out)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not options.table:
        measure(cases, contestants, results, options)
    print(results.markdown(cases, peers))
    sys.exit(any("error" in results.get(case, name) for case in cases for name in contestants))


if __name__ == "__main__":
    main()
