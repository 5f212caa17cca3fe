"""Times `acrobot-euler` in wgfuse and its peers, side by side on one NVIDIA GPU.

    python benchmarks/acrobot_euler.py [--rows 4096 262144] [--json FILE]

It needs PyTorch, JAX and CuPy, each with CUDA. What is timed is one call on inputs that are already
on the GPU, up to the moment when all scores are in a NumPy array.
"""

import argparse
import json
import sys
import time
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
from oracle import Oracle
from peers import with_cuda, with_jax, with_torch
from peers.dynamics import GENES

import wgfuse
from wgfuse.core.files import write_atomically
from wgfuse.workloads.acrobot import acrobot_euler

WARM_SECONDS = 0.3  # Lets the GPU's clock rise.
TIMED_SECONDS = 0.7
FEWEST_CALLS = 5


def wgfuse_forms(genes):
    resident = wgfuse.to_device(genes, gpu())
    yield "map", lambda: acrobot_euler.map(resident)


CONTESTANTS = {
    "wgfuse": wgfuse_forms,
    "CUDA, hand-written": with_cuda.forms,
    "CUDA, hand-written, fast math": with_cuda.fast_math_forms,
    "JAX scan, array operations": with_jax.array_forms,
    "JAX scan, every product written out": with_jax.scalar_forms,
    "PyTorch, eager": with_torch.forms,
}


def gpu():
    """The adapter for the card that the peers use. A software adapter would never do."""
    name = torch.cuda.get_device_name()
    for device in wgfuse.devices():
        if device.kind == "gpu" and name in device.name:
            return device
    sys.exit(f"WebGPU does not see the {name}. Run `wgfuse devices`.")


def repeat(call, seconds, fewest):
    times = []
    while len(times) < fewest or sum(times) < seconds:
        started = time.perf_counter()
        scores = call()
        times.append(time.perf_counter() - started)
    return times, scores


def measure(call, oracle):
    (first,), _ = repeat(call, 0, 1)
    repeat(call, WARM_SECONDS, 1)
    times, scores = repeat(call, TIMED_SECONDS, FEWEST_CALLS)
    low, median, high = (1e3 * np.percentile(times, [25, 50, 75])).tolist()
    verdict = oracle.judge(scores)._asdict()
    return {"ms": median, "quartiles": [low, high], "first_call_s": first, **verdict}


def contest(rows):
    genes = np.random.default_rng(0).standard_normal((rows, GENES), np.float32)
    oracle = Oracle(genes)
    for contestant, forms in CONTESTANTS.items():
        for form, call in forms(genes):
            entry = {"rows": rows, "contestant": contestant, "form": form, **measure(call, oracle)}
            print(entry, file=sys.stderr)
            yield entry


def table(entries):
    """Each contestant at its best, among its forms that got every row right."""
    yield "| rows | contestant | best form | ms (quartiles) | vs wgfuse | first call | check |"
    yield "|--:|---|---|--:|--:|--:|---|"
    for rows in dict.fromkeys(entry["rows"] for entry in entries):
        ours = None
        for contestant in CONTESTANTS:
            forms = [e for e in entries if (e["rows"], e["contestant"]) == (rows, contestant)]
            best = min(forms, key=lambda entry: (entry["wrong"] > 0, entry["ms"]))
            ours = ours or best["ms"]
            low, high = best["quartiles"]
            check = (
                f"{best['close']:,} close, {best['sensitive']:,} sensitive, {best['wrong']} wrong"
            )
            yield (
                f"| {rows:,} | {contestant} | {best['form']} | {best['ms']:.3g} ({low:.3g} to "
                f"{high:.3g}) | {best['ms'] / ours:,.2f} | {best['first_call_s']:.2f} s | {check} |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[4096, 262_144])
    parser.add_argument("--json", type=Path, help="also write every form's figures to this file")
    options = parser.parse_args()
    versions = {name: metadata.version(name) for name in ("wgpu", "jax", "torch")}
    setup = {"gpu": str(gpu()), "driver": gpu().driver, **versions}
    entries = [entry for rows in options.rows for entry in contest(rows)]
    print(setup, *table(entries), sep="\n")
    if options.json:
        write_atomically(options.json, json.dumps({**setup, "entries": entries}, indent=1))
    if any(entry["wrong"] for entry in entries if entry["contestant"] == "wgfuse"):
        sys.exit("wgfuse got rows wrong, so its times do not count.")


if __name__ == "__main__":
    main()
