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

TOKENS, REPLY = 300, 20
TOLERANCE = 1e-2
SIZES = (
    *("hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads", "vocab_size"),
)
TIED = {"tie_word_embeddings": True}
SHAPES = {
    "Qwen2.5-0.5B": ("qwen2", (896, 4864, 24, 14, 2, 151_936), TIED),
    "Qwen3-0.6B": ("qwen3", (1024, 3072, 28, 16, 8, 151_936), {"head_dim": 128, **TIED}),
    "Llama-3.2-1B": ("llama", (2048, 8192, 16, 32, 8, 128_256), TIED),
    "Phi-3-mini": ("phi3", (3072, 8192, 32, 32, 32, 32_064), {"sliding_window": 2047}),
    "Mistral-7B": ("mistral", (4096, 14_336, 32, 32, 8, 32_000), {}),
}


def make(name, folder):
    """Saves the model in bf16, and returns it in float32."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    family, sizes, more = SHAPES[name]
    config = transformers.AutoConfig.for_model(
        family, **dict(zip(SIZES, sizes, strict=True)), **more
    )
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    return model.float().eval().requires_grad_(False)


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
    return str(info), seconds, peak, model.device_bytes, reply, model.logits(prompt + reply[:-1])


def compare(oracle, prompt, reply, logits):
    """The worst token's relative error, and how many greedy tokens are the oracle's."""
    import torch

    ids = torch.tensor([prompt + reply[:-1]], device=oracle.device)
    expected = oracle(ids).logits[0].cpu().numpy()
    error = (np.linalg.norm(logits - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()
    if not error < TOLERANCE:
        raise SystemExit(f"The logits are wrong: their relative error is {error:.2g}.")
    return error, (expected[-REPLY:].argmax(axis=1) == reply).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--default-limits", action="store_true", help="and no optional feature")
    arguments = parser.parse_args()
    prompt = np.random.default_rng(0).integers(0, 32_000, TOKENS).tolist()
    print("| shape | file | weights | error | same tokens | host memory | GPU memory | load |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            oracle = make(name, folder)
            size = sum(file.stat().st_size for file in Path(folder).glob("*.safetensors"))
            for quantize in None, "int4":
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    job = pool.submit(run, folder, quantize, arguments.default_limits, prompt)
                    device, seconds, peak, held, reply, logits = job.result()
                checked = " | "  # The oracle has the weights of the file.
                if not quantize:
                    error, same = compare(oracle, prompt, reply, logits)
                    checked = f"{error:.4f} | {same} of {REPLY}"
                print(
                    f"| {name} | {size / 1e9:.2f} GB | {quantize or 'bf16'} | {checked} "
                    f"| {peak / 1e9:.2f} GB | {held / 1e9:.2f} GB | {seconds:.1f} s |"
                )
            del oracle
    print(f"\nOn {device}.")


if __name__ == "__main__":
    main()
