"""Times wgfuse beside JAX, PyTorch, Triton, CUDA and NumPy, on one NVIDIA GPU.

    python benchmarks/speed.py [--out FOLDER] [--only WORD ...]
    python benchmarks/speed.py --cpu
    python benchmarks/speed.py --from FILE ...

It writes speed.json, speed.svg and scaling.svg, and prints Markdown tables. It needs PyTorch, JAX
and CuPy with CUDA, Triton, evosax and matplotlib. `--cpu` needs none of them, and writes cpu.json.

Every contestant has its inputs on the GPU already, and gets three times:

    sustained     many calls queued, with one wait and one read-back at the end; per call
    single call   one call, up to having its results in a NumPy array
    first call    the same with compiling, in a fresh process with empty caches

To finish in minutes, up to 12 processes make their first calls side by side, so those times are
rough, and a contestant's forms share one process. NumPy is timed then too, on one core of the host.
Every other time is taken with all else idle, and only after the contestant's results have been
checked against float64. A call of over 0.1 s is timed three times, for both of the first two.
"""

import os

# Before any library loads. Dozens of processes share the host and the GPU.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TORCHINDUCTOR_COMPILE_THREADS="1")
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import argparse
import sys
from pathlib import Path

from contest import plan, tables, workers
from contest.machine import describe
from contest.results import Results
from contest.running import Contest

import wgfuse


def adapter(cpu, tiny):
    """wgfuse's device. Unless told to do without, it must be the very card that the peers use."""
    if cpu or tiny:
        return min(wgfuse.devices(), key=lambda info: ["software", "cpu", "gpu"].index(info.kind))
    import jax

    name = jax.devices()[0].device_kind
    for info in wgfuse.devices():
        if info.kind == "gpu" and name in info.name:
            return info
    sys.exit(f"WebGPU does not see the {name}. Run `wgfuse devices`.")


def measure(entries, options):
    cpu, tiny = options.cpu, options.tiny
    if cpu:
        from peers.with_numpy import in_float64
    else:
        # Left to itself, JAX would fall back on the CPU with no more than a warning.
        os.environ["JAX_PLATFORMS"] = "cpu" if tiny else "cuda"
        os.environ["TRITON_INTERPRET"] = str(int(tiny))
        workers.preload(["contest.ours", "jax", "torch"])
        from peers.with_jax import in_float64

    device = adapter(cpu, tiny)
    os.environ["WGFUSE_DEVICE"] = str(device)
    path = options.out / ("cpu.json" if cpu else "speed.json")
    results = Results([describe(device, cpu, tiny)], path)
    Contest(entries, results, in_float64, options.limit).run()
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--out", type=Path, default=Path("build/speed"), help="a folder (default: %(default)s)")
    kinds = f"sections ({', '.join(plan.SECTIONS)}), workloads, or parts of contestants' names"
    add("--only", nargs="+", default=[], metavar="WORD", help=kinds)
    add("--from", nargs="+", type=Path, dest="files", help="redraw from JSON; later files win")
    add("--cpu", action="store_true", help="compare with NumPy, on a machine with no GPU")
    add("--tiny", action="store_true", help="a smoke test, at tiny sizes and with no GPU")
    add("--limit", type=float, default=90, help="seconds for a form to compile, or to be timed")
    options = parser.parse_args()
    try:
        entries = plan.entries(options.only, options.cpu, options.tiny)
        saved = options.files and Results.read(options.files)
        options.out.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not entries:
        parser.error("Nothing matches all of `--only`.")

    results = saved or measure(entries, options)
    print(tables.markdown(results), flush=True)
    if not all(run["cpu"] for run in results.runs):
        from contest import charts

        for path in charts.draw(results, options.out):
            print(f"Drew {path}", file=sys.stderr)
    if any(record["contestant"].startswith(plan.WGFUSE) for _, record, _ in results.faults()):
        sys.exit("wgfuse failed or got rows wrong, so those times do not count.")


if __name__ == "__main__":
    main()
