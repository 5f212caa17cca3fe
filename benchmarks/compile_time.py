"""Times first calls: of rollouts whose policies are networks, and of long programs at two sizes.

    python benchmarks/compile_time.py [networks] [scaling] [--device gpu cpu] [--dtype float32]

Each figure is in seconds of the processor, and comes from a fresh process with empty caches. For
the networks, wgfuse's own time, up to the kernel's source, is given apart from the driver's.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import scaling

import wgfuse
from wgfuse.compiler.targets import target_of
from wgfuse.runtime.selection import select

STEPS = 200
ROWS = 4
NETWORKS = [
    (4, 14, 2),
    (4, 16, 12, 2),
    (4, 28, 28, 2),
    (4, 41, 41, 2),
    (4, 67, 67, 2),
    (4, 96, 96, 2),
    (4, 138, 138, 2),
]


def weights(sizes):
    return sum((a + 1) * b for a, b in pairwise(sizes))


def rollout_with(sizes):
    layers = tuple(pairwise(sizes))

    def rollout(genes):
        state, cost = np.array([1.0, -1.0, 0.0, 0.0]), 0.0
        for _ in range(STEPS):
            signal, at = state, 0
            for inputs, outputs in layers:
                w = genes[at : at + outputs * inputs].reshape(outputs, inputs)
                at += outputs * inputs
                signal = np.tanh(w @ signal + genes[at : at + outputs])
                at += outputs
            state[2:] += 0.05 * (signal - state[2:])
            state[:2] += 0.05 * state[2:]
            cost += state[0] ** 2 + state[1] ** 2
        return cost

    return rollout


def started(choice):
    device = select(choice)
    wgfuse.fuse(lambda x: x + 1).map([0], device=device)  # Starts the driver, or imports LLVM.
    return device


def time_network(choice, *sizes):
    """In this process, which must not have compiled anything like it."""
    device = started(choice)
    genes = np.random.default_rng(0).normal(0, 0.1, (ROWS, weights(sizes)))
    rollout = wgfuse.fuse(rollout_with(sizes), dtype="float32")
    times = [time.process_time()]
    rollout._call((genes,), {}, None).compile(target_of(device, ROWS))
    for _ in range(2):
        times.append(time.process_time())
        costs = rollout.map(genes, device=device)
    own, first, repeated = np.diff([*times, time.process_time()])
    np.testing.assert_allclose(costs, [rollout(row) for row in genes], rtol=1e-3)
    return own, first - repeated, repeated


def time_program(choice, kind, size, dtype):
    device, (source, rows, *shared) = started(choice), getattr(scaling, kind)(size)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "program.py").write_text(source)
        plain = runpy.run_path(path)["f"]
        start = time.process_time()
        try:
            found = wgfuse.fuse(plain, dtype=dtype).map(rows, *shared, device=device)
        except wgfuse.CompileError:
            if kind != "digits":
                raise
            return time.process_time() - start
    seconds = time.process_time() - start
    expected = [plain(row.copy(), *shared) for row in rows]
    np.testing.assert_allclose(found, expected, *[1e-3 if dtype == "float32" else 1e-9] * 2)
    return seconds


def in_fresh_process(measure, *args):
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH"], folder)
        command = [sys.executable, __file__, "--one", json.dumps([measure.__name__, *args])]
        return json.loads(subprocess.check_output(command, env=os.environ | caches))


def print_networks(choice, _):
    print("| weights | wgfuse | driver or LLVM | repeated call |\n|--:|--:|--:|--:|")
    for sizes in NETWORKS:
        own, rest, again = in_fresh_process(time_network, choice, *sizes)
        seconds = f"{own:.2f} s | {rest:.2f} s | {again * 1e3:.1f} ms"
        print(f"| {weights(sizes):,} | {seconds} |", flush=True)


def print_scaling(choice, dtype):
    print("| program | size | small | ten times that | ratio |\n|---|--:|--:|--:|--:|")
    for kind, (title, size) in scaling.KINDS.items():
        small, large = (
            in_fresh_process(time_program, choice, kind.__name__, n, dtype)
            for n in (size, 10 * size)
        )
        seconds = f"{small:.2f} s | {large:.2f} s | {large / small:.1f}"
        print(f"| {title} | {size:,} | {seconds} |", flush=True)


TABLES = {"networks": print_networks, "scaling": print_scaling}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; by default all")
    parser.add_argument("--device", nargs="+", default=["gpu", "cpu"])
    parser.add_argument("--dtype", choices=["float32", "float64"], help="for the long programs")
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.tables) - TABLES.keys():
        parser.error(f"there is no table {unknown.pop()!r}")
    if options.one:
        name, *args = options.one
        print(json.dumps(globals()[name](*args)))
        return
    for choice in options.device:
        for table in options.tables or TABLES:
            print(f"\n{select(choice).info}\n")
            TABLES[table](choice, options.dtype)


if __name__ == "__main__":
    main()
