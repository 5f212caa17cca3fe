"""Small models: a generation in one dispatch, beside the other schedules and PyTorch.

    python benchmarks/llm_small.py [--widths N ...] [--layers N ...] [--json FILE]

Each is a Llama with 2 heads, 256 tokens and random weights, and makes 128 tokens from a prompt of
one, with a KV cache. It needs PyTorch and transformers, against which each contender is checked
before it is timed. CUDA graphs need an NVIDIA GPU.
"""

import argparse
import itertools
import json
import tempfile
from pathlib import Path

import torch
from decoding import oracle, with_torch
from decoding.contenders import WARM_SECONDS, Ours
from decoding.hosts import Host
from decoding.shapes import make

HEADS, VOCABULARY, TOKENS, BATCH = 2, 256, 128, 1024
SPREAD = 0.1  # Of the weights. With transformers' usual 0.02, such narrow layers would do little.


class Shape:
    """All the contenders for one shape. Each is a column's name, with its weights and sequences."""

    def __init__(self, width, layers):
        shape = "llama", (width, 4 * width, layers, HEADS, HEADS, VOCABULARY), {}
        with tempfile.TemporaryDirectory() as root:
            whole, half = Path(root, "f32"), Path(root, "f16")
            make(shape, whole, "float32", initializer_range=SPREAD).half().save_pretrained(half)
            self.model = model = make(shape, whole, "float32", initializer_range=SPREAD)
            self.automatic = Ours(whole, None, "auto").model
            self.entries = {
                "workgroup": (Ours(whole, None, "workgroup"), "f32", 1),
                "f16": (Ours(half, None, "workgroup"), "f16", 1),
                "int4": (Ours(whole, "int4", "workgroup"), "int4", 1),
                "layered": (Ours(whole, None, "layered"), "f32", 1),
                "unfused": (Ours(whole, None, "unfused"), "f32", 1),
                f"workgroup × {BATCH:,}": (Ours(whole, None, "workgroup"), "f32", BATCH),
                "thread": (Ours(whole, None, "thread"), "f32", 1),
            }
        if torch.cuda.is_available():
            self.entries |= {
                "CUDA graph": (with_torch.Graph(model, 1, TOKENS), "f32", 1),
                "compiled graph": (with_torch.Graph(model, 1, TOKENS, compiled=True), "f32", 1),
                f"CUDA graph × {BATCH:,}": (with_torch.Graph(model, BATCH, TOKENS), "f32", BATCH),
            }
        self.entries["eager"] = with_torch.Eager(model, 1, TOKENS), "f32", 1
        for entry in self.entries.values():
            self._check(*entry)

    def time(self):
        """Only the first has a whole warm-up, as the GPU is kept busy from then on."""
        warm_ups = itertools.chain([WARM_SECONDS], itertools.repeat(0.05))
        found = {
            name: contender.time(1, TOKENS, sequences, next(warm_ups))
            for name, (contender, _, sequences) in self.entries.items()
        }
        return found, self.automatic.schedule_for()

    def _check(self, contender, weights, sequences):
        model = oracle.rounded(self.model, weights)
        prompts = [[(7 + row) % VOCABULARY] for row in range(sequences)]
        replies = contender.replies(prompts, TOKENS)
        for row in {0, sequences // 3, sequences - 1}:
            oracle.check_greedy(model, prompts[row], replies[row], distinct=contender.distinct)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--widths", type=int, nargs="+", default=[32, 64, 128, 256])
    parser.add_argument("--layers", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--json", type=Path, help="where to keep the rows as they come")
    arguments = parser.parse_args()
    shapes = itertools.product(arguments.widths, arguments.layers)
    hosts, rows = {shape: Host(Shape, *shape) for shape in shapes}, []
    for host in hosts.values():
        host.settle()
    for (width, layers), host in hosts.items():
        found, choice = host.call("time")
        host.close()
        if not rows:
            print(f"Tokens a second, on {found['workgroup']['device']}:\n")
            print(f'| width | layers | {" | ".join(found)} | "auto" takes |')
            print("|--:" * (len(found) + 2) + "|---|")
        rates = " | ".join(f"{each['rate']:,.0f}" for each in found.values())
        print(f"| {width} | {layers} | {rates} | {choice} |")
        rows.append({"width": width, "layers": layers, "auto": choice, "timings": found})
        if arguments.json:
            arguments.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
