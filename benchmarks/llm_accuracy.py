"""A real model's logits and perplexity in each form that wgfuse runs, beside transformers'.

    python benchmarks/llm_accuracy.py [--model NAME] [--gguf FILE ...] [--text FILE] [--tokens N]

It needs PyTorch and transformers. The GGUF files should be of the same model, as llama.cpp's
`llama-quantize` writes them. The default text is "Objects, values and types" from Python's manual.
"""

import argparse
import pydoc_data.topics
from pathlib import Path

import numpy as np
import torch
import transformers

from wgfuse.llm import Model


def perplexity(logits, ids):
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits[:-1]), torch.tensor(ids[1:]))
    return loss.exp().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--gguf", nargs="*", type=Path, default=[])
    parser.add_argument("--text", type=Path)
    parser.add_argument("--tokens", type=int, default=512)
    arguments = parser.parse_args()

    name = arguments.model
    text = (
        arguments.text.read_text("utf-8") if arguments.text else pydoc_data.topics.topics["objects"]
    )
    ids = transformers.AutoTokenizer.from_pretrained(name)(text).input_ids[: arguments.tokens]
    oracle = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        expected = oracle(torch.tensor([ids])).logits[0].numpy()

    forms = {
        "as stored": (name, {}),
        '`cache="int8"`': (name, {"cache": "int8"}),
        '`quantize="int8"`': (name, {"quantize": "int8"}),
        '`quantize="int4"`': (name, {"quantize": "int4"}),
        **{path.name: (path, {}) for path in arguments.gguf},
    }
    print("| form | device memory | error | worst token | same best token | perplexity |")
    print("|---|--:|--:|--:|--:|--:|")
    print(f"| transformers, float32 | | | | | {perplexity(expected, ids):.2f} |")
    for label, (source, options) in forms.items():
        model = Model.load(source, **options)
        held, found = model.device_bytes, model.logits(ids)
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        worst = (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()
        same = (found.argmax(axis=1) == expected.argmax(axis=1)).mean()
        print(
            f"| {label} | {held / 1e6:.0f} MB | {error:.4f} | {worst:.4f} | {same:.1%} "
            f"| {perplexity(found, ids):.2f} |",
            flush=True,
        )
    print(f"\n{len(ids)} tokens, on {model.device}.")


if __name__ == "__main__":
    main()
