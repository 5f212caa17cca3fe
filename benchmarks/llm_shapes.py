"""Loads random models of published shapes, checks their logits, and measures the host's memory.

    python benchmarks/llm_shapes.py [NAME ...] [--default-limits]

It needs PyTorch and transformers, which make each model and give its logits in float32. wgfuse
loads it in a process of its own, whose peak resident memory is reported. Linux only.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from decoding.shapes import SHAPES, make

TOKENS, REPLY = 300, 20


def run(folder, quantize, default_limits, prompt):
    from wgfuse.llm import Model
    from wgfuse.runtime import gpu, selection

    info, adapter = next(iter(selection.adapters().items()))
    device = gpu.GpuDevice(info, adapter, gpu.DEFAULT_LIMITS if default_limits else {})
    started = time.perf_counter()
    model = Model.load(folder, quantize, device=device)
    seconds = time.perf_counter() - started
    # `getrusage` would count what the parent had when it forked.
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    reply = list(model.generate_ids(prompt, max_tokens=REPLY, temperature=0, stop_ids=[]))
    return str(info), seconds, peak, reply, model.logits(prompt + reply[:-1])


def compare(model, prompt, reply, logits):
    """The worst token's relative error, and how many greedy tokens are the oracle's."""
    from decoding import oracle  # At the top, it would put PyTorch in the process that is measured.

    ids = prompt + reply[:-1]
    best = oracle.logits(model, ids)[-REPLY:].argmax(1).cpu().numpy()
    return oracle.check_logits(model, ids, logits), (best == reply).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--default-limits", action="store_true", help="and no optional feature")
    arguments = parser.parse_args()
    prompt = np.random.default_rng(0).integers(0, 32_000, TOKENS).tolist()
    print("| shape | file | weights | error | same tokens | host memory | load |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            model = make(SHAPES[name], folder)
            size = sum(file.stat().st_size for file in Path(folder).glob("*.safetensors"))
            for quantize in None, "int4":
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    job = pool.submit(run, folder, quantize, arguments.default_limits, prompt)
                    device, seconds, peak, reply, logits = job.result()
                checked = " | "  # The oracle has the weights of the file.
                if not quantize:
                    error, same = compare(model, prompt, reply, logits)
                    checked = f"{error:.4f} | {same} of {REPLY}"
                print(
                    f"| {name} | {size / 1e9:.2f} GB | {quantize or 'bf16'} | {checked} "
                    f"| {peak / 1e9:.2f} GB | {seconds:.1f} s |"
                )
            del model
    print(f"\nOn {device}.")


if __name__ == "__main__":
    main()
