"""Decoding speed at published shapes, beside transformers, with random weights.

    python benchmarks/llm_speed.py [NAME ...] [--json FILE]

It needs an NVIDIA GPU with about 70 GB for all three shapes, PyTorch and transformers. Each
contender loads and compiles in a process of its own. Then, one at a time, each is checked against
transformers in float32, and timed.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from decoding import oracle, with_transformers
from decoding.contenders import Ours
from decoding.hosts import Host
from decoding.shapes import SHAPES, make, torch_device

NAMES = "Phi-3-mini", "Qwen2.5-0.5B", "SmolLM2-135M"
SHORT, PROMPT, LONG = (32, 128), (512, 2), (2048, 128)  # A prompt's tokens, and its reply's.
BITS = {"int4": (4.5, 8.5), "bf16": (16, 16)}  # Of a weight in a layer, and in the head.


def entrants(folder):
    """Each one's name, its weights, the work that it does, and how to make it."""
    every = SHORT, PROMPT, LONG
    yield "wgfuse", "int4", every, (Ours, folder, "int4", "auto")
    yield "wgfuse, unfused", "int4", every, (Ours, folder, "int4", "unfused")
    yield "wgfuse", "bf16", every, (Ours, folder, None, "auto")
    yield "transformers, eager", "bf16", every, (with_transformers.Eager, folder)
    for work in SHORT, LONG:
        yield "transformers, compiled", "bf16", [work], (with_transformers.Compiled, folder, *work)
    yield "its step in a bare loop", "bf16", [SHORT], (with_transformers.Loop, folder, *SHORT)


def used_bytes():
    """Of the whole GPU, by its driver."""
    free, total = torch.cuda.mem_get_info() if torch.cuda.is_available() else (0, 0)
    return total - free


def copy_bandwidth():
    """Bytes read and written in a second."""
    source = torch.rand(2**29 if torch.cuda.is_available() else 2**24, device=torch_device())
    target, rates = torch.empty_like(source), []
    for _ in range(10):
        started = time.perf_counter()
        for _ in range(100):
            target.copy_(source)
        target[0].item()
        rates.append(100 * 2 * source.nbytes / (time.perf_counter() - started))
    return max(rates)


def sizes(model, weights, work):
    """In bytes: what a token reads on average, and the weights with a cache that is just enough."""
    config, (bits, head_bits) = model.config, BITS[weights]
    layers = sum(each.numel() for each in model.model.layers.parameters())
    head = model.lm_head.weight.numel()
    read = (layers * bits + head * head_bits) / 8
    embedding = 0 if config.tie_word_embeddings else head * bits / 8
    head_size = model.model.layers[0].self_attn.head_dim
    token = 4 * config.num_hidden_layers * config.num_key_value_heads * head_size
    return {
        "read": read + token * (work[0] + work[1] / 2),
        "needed": read + embedding + token * sum(work),
    }


def contest(model, weights, works, host, kind):
    """A row for each kind of work. Memory is what the driver gets back when the process ends, less
    what later work added."""
    rows, grown = [], 0

    def call(*arguments):
        nonlocal grown
        before = used_bytes()
        answer = host.call(*arguments)
        grown += used_bytes() - before
        return answer

    model = oracle.rounded(model, weights)
    for work in works:
        prompt = (
            np.random.default_rng(work).integers(model.config.vocab_size, size=work[0]).tolist()
        )
        (reply,) = call("replies", [prompt], work[1])
        oracle.check_greedy(model, prompt, reply, kind.arithmetic, kind.distinct)
        timing = call("time", *work)
        rows.append({"work": work, **sizes(model, weights, work), **timing, "memory": grown})
    if kind is Ours:  # This comes last, as the logits of a whole text take memory.
        ids = prompt[: sum(SHORT)]
        rows[0]["error"] = oracle.check_logits(model, ids, call("logits", ids))
    before = used_bytes()
    host.close()
    time.sleep(0.3)  # The driver frees a process's memory a little after its end.
    start = before - used_bytes() - grown
    return [{**row, "memory": start + row["memory"]} for row in rows]


def report(rows, bandwidth):
    def table(work, columns):
        print(f"\nA prompt of {work[0]:,} tokens, and {work[1]} new ones:\n")
        print(f"| shape | engine | weights | {' | '.join(columns)} |")
        print("|---|---|---|" + "--:|" * len(columns))
        for row in (row for row in rows if tuple(row["work"]) == work):
            cells = [row["shape"], row["engine"], row["weights"]]
            print("|", " | ".join(cells + [cell(row) for cell in columns.values()]), "|")

    def buffers(row):
        return f"{row['buffers'] / 1e9:.2f} GB, {row['buffers'] / row['needed']:.2f}×"

    decoding = {
        "tokens/s": lambda row: f"{row['rate']:,.0f}",
        "first token": lambda row: f"{1000 * row['first']:,.0f} ms",
        "dispatches a token": lambda row: f"{row['dispatches']:.0f}" if "buffers" in row else "",
        "of copy bandwidth": lambda row: f"{row['rate'] * row['read'] / bandwidth:.0%}",
        "buffers": lambda row: buffers(row) if "buffers" in row else "",
        "whole process": lambda row: f"{row['memory'] / 1e9:.2f} GB",
    }
    table(SHORT, decoding)
    table(LONG, decoding)
    table(PROMPT, {"prompt tokens/s": lambda row: f"{PROMPT[0] / row['first']:,.0f}"})
    device = next(row["device"] for row in rows if "device" in row)
    error = max(row.get("error", 0) for row in rows)
    print(f"\nOn {device}, which copies {bandwidth / 1e12:.2f} TB/s.")
    print(f"The worst relative error of wgfuse's logits was {error:.4f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(SHAPES))
    parser.add_argument("--json", type=Path, help="where to keep the rows as they come")
    arguments = parser.parse_args()
    rows, entries, failures = [], [], []
    with tempfile.TemporaryDirectory() as root:
        for shape in arguments.names:
            # Phi-3's window is left out, as a static cache that slides is not compiled as well.
            model = make(SHAPES[shape], folder := Path(root, shape), sliding_window=None)
            for engine, weights, works, recipe in entrants(folder):
                label = {"shape": shape, "engine": engine, "weights": weights}
                entries.append((label, model, works, Host(*recipe), recipe[0]))
        for *_, host, _ in entries:
            host.settle()
        bandwidth = copy_bandwidth()
        for label, model, *entry in entries:
            print(time.strftime("%X"), *label.values(), file=sys.stderr)
            try:
                rows += [{**label, **row} for row in contest(model, label["weights"], *entry)]
            except Exception as error:
                failures.append(f"{', '.join(label.values())} failed: {error!r}")
            if arguments.json:
                arguments.json.write_text(json.dumps({"bandwidth": bandwidth, "rows": rows}))
    report(rows, bandwidth)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
