"""Times the first call of a rollout whose policy is a network of 100 to 20,000 weights.

    python benchmarks/compile_time.py [--device gpu cpu]

Each figure comes from a fresh process with empty caches. wgfuse's own time, from Python to the
kernel's source, is given apart from that of the driver or Numba.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise

import numpy as np

import wgfuse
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


def measure(choice, sizes):
    """In this process, which must not have compiled anything like it."""
    device = select(choice)
    wgfuse.fuse(lambda x: x + 1).map([0], device=device)  # Starts the driver, or imports Numba.
    genes = np.random.default_rng(0).normal(0, 0.1, (ROWS, weights(sizes)))
    rollout = wgfuse.fuse(rollout_with(sizes), dtype="float32")
    times = [time.perf_counter()]
    rollout._call((genes,), {}, None).compile(device.language)
    for _ in range(2):
        times.append(time.perf_counter())
        costs = rollout.map(genes, device=device)
    own, first, repeated = np.diff([*times, time.perf_counter()])
    np.testing.assert_allclose(costs, [rollout(row) for row in genes], rtol=1e-3)
    return {"device": str(device.info), "own": own, "rest": first - repeated, "again": repeated}


def in_fresh_process(choice, sizes):
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH"], folder)
        command = [sys.executable, __file__, "--device", choice, "--one", *map(str, sizes)]
        return json.loads(subprocess.check_output(command, env=os.environ | caches))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", nargs="+", default=["gpu", "cpu"])
    parser.add_argument("--one", nargs="+", type=int, help="time one network, of these layers")
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(options.device[0], options.one)))
        return
    for choice in options.device:
        print(f"\n{select(choice).info}\n")
        print("| weights | wgfuse | driver or Numba | repeated call |\n|--:|--:|--:|--:|")
        for sizes in NETWORKS:
            found = in_fresh_process(choice, sizes)
            seconds = f"{found['own']:.2f} s | {found['rest']:.2f} s"
            print(f"| {weights(sizes):,} | {seconds} | {found['again'] * 1e3:.1f} ms |", flush=True)


if __name__ == "__main__":
    main()
