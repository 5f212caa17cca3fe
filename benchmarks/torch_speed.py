"""The PyTorch backend beside PyTorch on CUDA, in float32, with random weights.

    python benchmarks/torch_speed.py [decoding] [forward] [--json FILE]

It needs an NVIDIA GPU with about 30 GB, PyTorch and transformers. Each contender loads and compiles
in a process of its own. Then, one at a time, each is checked against eager PyTorch, and timed.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import torch
import transformers
from decoding.hosts import Host
from decoding.shapes import SHAPES, make, torch_device

PROMPT, REPLY, RUNS = 32, 128, 5
TOLERANCE = 1e-3
MINILM = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
RESNET = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
FORWARD = {
    "ResNet-18, 1 image": ("resnet", RESNET, (1, 3, 224, 224)),
    "ResNet-18, 32 images": ("resnet", RESNET, (32, 3, 224, 224)),
    "MiniLM, 1 × 32 tokens": ("bert", MINILM, (1, 32)),
    "MiniLM, 32 × 128 tokens": ("bert", MINILM, (32, 128)),
}
# The engine, how it is run, and its KV cache.
DECODING = [
    ("CUDA", "eager", "dynamic"),
    ("CUDA", "compiled", "static"),
    ("wgfuse", "compiled", "static"),
    ("wgfuse", "compiled", "dynamic"),
    ("wgfuse", "fusion off", "static"),
    ("wgfuse", "eager", "dynamic"),
]


def prepare():
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def error_of(found, expected):
    return float((found - expected).abs().max() / expected.abs().max())


class Contender:
    def __init__(self, model, engine, way):
        self.ours, self.model = engine == "wgfuse", model
        self.device = "webgpu" if self.ours else torch_device()
        if self.ours:
            import wgfuse.torch

            self.strict = wgfuse.torch.strict()
            self.strict.__enter__()
            if way != "eager":
                options = {"fuse": way == "compiled"}
                model.compile(backend=wgfuse.torch.backend, options=options, fullgraph=True)
        model.to(self.device)

    def dispatches(self):
        from wgfuse.pytorch import streams

        return streams.current().dispatches

    def timed(self, work, runs):
        """The seconds of each run, and the dispatches of one."""
        before, seconds = self.ours and self.dispatches(), []
        for _ in range(runs):
            started = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - started)
        return seconds, (self.dispatches() - before) / runs if self.ours else None


class Decoder(Contender):
    """`model.generate`, greedily. Given a static cache on CUDA, it replays a CUDA graph."""

    def __init__(self, folder, engine, way, cache):
        prepare()
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        model.generation_config.eos_token_id = None
        super().__init__(model, engine, way)
        prompt = torch.randint(1000, (1, PROMPT), generator=torch.Generator().manual_seed(0))
        self.prompt, self.cache = prompt.to(self.device), None
        if cache == "static":
            self.cache = transformers.StaticCache(model.config, PROMPT + REPLY)
        (self.first,), _ = self.timed(self.generate, 1)
        self.generate()

    def generate(self, **more):
        if self.cache is not None:
            self.cache.reset()
        more |= {"attention_mask": torch.ones_like(self.prompt), "past_key_values": self.cache}
        more |= {"max_new_tokens": REPLY, "do_sample": False, "return_dict_in_generate": True}
        made = self.model.generate(self.prompt, **more)
        return made.sequences.cpu(), made.logits

    def reply(self):
        tokens, logits = self.generate(output_logits=True)
        return tokens.numpy(), torch.cat([each.cpu() for each in logits]).numpy()

    def measure(self):
        seconds, dispatches = self.timed(self.generate, RUNS)
        return [REPLY / each for each in seconds], dispatches and dispatches / REPLY, self.first


def encoder(name):
    family, settings, shape = FORWARD[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings)
    given = torch.randn(shape) if family == "resnet" else torch.randint(30_000, shape)
    return transformers.AutoModel.from_config(config).eval(), given


class Encoder(Contender):
    """One call, on an input that is on the device, with its pooled result read back."""

    def __init__(self, name, engine, way):
        prepare()
        model, given = encoder(name)
        if (engine, way) == ("CUDA", "compiled"):
            model.compile(mode="reduce-overhead")
        super().__init__(model, engine, way)
        self.given = given.to(self.device)
        self.timed(self.reply, 5)

    def reply(self):
        return self.model(self.given).pooler_output.cpu().numpy()

    def measure(self):
        self.timed(self.reply, 20)
        return self.timed(self.reply, 50)


def settled(hosts):
    for host in hosts.values():
        host.settle()
    for key, host in hosts.items():
        yield key, host
        host.close()


def decoding():
    print("| engine | run | cache | tokens/s | range | dispatches a token | first call | error |")
    with tempfile.TemporaryDirectory() as folder:
        oracle = make(SHAPES["Qwen2.5-0.5B"], folder, "float32")
        for key, host in settled({each: Host(Decoder, folder, *each) for each in DECODING}):
            tokens, logits = map(torch.from_numpy, host.call("reply"))
            expected = oracle(tokens.to(oracle.device)).logits[0, PROMPT - 1 : -1].cpu()
            error = error_of(logits, expected)
            assert error < TOLERANCE, (key, error)
            rates, dispatches, first = host.call("measure")
            cells = [f"{statistics.median(rates):.0f}", f"{min(rates):.0f} to {max(rates):.0f}"]
            cells += [f"{dispatches:.0f}" if dispatches else "", f"{first:.0f} s", f"{error:.0e}"]
            print("|", " | ".join([*key, *cells]), "|", flush=True)
            yield {"contender": key, "rates": rates, "dispatches": dispatches, "error": error}


def forward():
    print("| model | engine | run | ms | range | dispatches | error |")
    ways = ("CUDA", "eager"), ("CUDA", "compiled"), ("wgfuse", "compiled")
    hosts = {(name, *way): Host(Encoder, name, *way) for name in FORWARD for way in ways}
    for key, host in settled(hosts):
        model, given = encoder(key[0])
        expected = model.to(torch_device())(given.to(torch_device())).pooler_output.cpu()
        error = error_of(torch.from_numpy(host.call("reply")), expected)
        assert error < TOLERANCE, (key, error)
        seconds, dispatches = host.call("measure")
        low, middle, high = (1000 * each for each in statistics.quantiles(seconds))
        cells = [
            f"{middle:.2f}",
            f"{low:.2f} to {high:.2f}",
            f"{dispatches or '':{'.0f' * bool(dispatches)}}",
        ]
        print("|", " | ".join([*key, *cells, f"{error:.0e}"]), "|", flush=True)
        yield {"contender": key, "seconds": seconds, "dispatches": dispatches, "error": error}


def main():
    parts = {"decoding": decoding, "forward": forward}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}: choose from {', '.join(parts)}")
    prepare()
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{card}, PyTorch {torch.__version__}, transformers {transformers.__version__}")
    results = {part: list(parts[part]()) for part in arguments.parts}
    if arguments.json:
        arguments.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
