"""Loads small language models, and holds their results against transformers'."""

import numpy as np

from support.effort import THOROUGH
from support.llm_files import save_safetensors, tiny_model
from support.tuned import at_default_limits
from support.vocabularies import save_tiny_tokenizer
from wgfuse.llm import Model, loading
from wgfuse.llm.tiling import Teams

TOLERANCE = 1e-2  # Against transformers as it is, in float32.
CLOSE = 5e-4  # Against transformers with an f16 cache, as wgfuse has.
NEAR_TIE = 0.01  # Of logits whose spread is about 1.

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of Australia?"}]
ANSWER = "The capital of Australia is Canberra."


def load(path, *args, device=None, schedule="layered", **options):
    """By default, at a browser's default limits."""
    device = device or at_default_limits()
    return Model.load(path, *args, device=device, schedule=schedule, **options)


def shrink_hardware_tiling(monkeypatch, shrink=not THOROUGH):
    """A software adapter is slow to compile and run a real GPU's tiling, so this makes it smaller.

    It returns the tiling that a real GPU will then get.
    """
    if shrink:
        smaller = loading.HARDWARE._replace(
            prompt=Teams(8, lanes=2, tokens=4),
            threads=64,
            block=32,
            prompt_block=32,
            queries=2,
            splits=2,
            max_batch=48,
        )
        monkeypatch.setattr(loading, "HARDWARE", smaller)
    return loading.HARDWARE


def take_integers(monkeypatch, wanted=True, shrink=not THOROUGH):
    """A device with a real GPU's tiling, which decodes by integers wherever it can, or nowhere."""
    tiling = shrink_hardware_tiling(monkeypatch, shrink)._replace(integers_from=0)
    monkeypatch.setattr(loading, "HARDWARE", tiling)
    device = at_default_limits(hardware=True, quickest=not shrink)
    monkeypatch.setitem(vars(device), "fast_dots", wanted)
    return device


def small(architecture="llama", **overrides):
    """All have one epsilon, so that they share most of their kernels."""
    return tiny_model(architecture, rms_norm_eps=1e-5, **overrides)


def tokens(count, vocabulary=300, seed=0):
    return np.random.default_rng(seed).integers(3, vocabulary, count).tolist()


def expected_logits(oracle, ids, f16_cache=False):
    import torch
    import transformers

    class Rounding(transformers.DynamicCache):
        def update(self, keys, values, *rest, **named):
            return super().update(keys.half().float(), values.half().float(), *rest, **named)

    with torch.no_grad():  # The cache goes by position, as its keyword differs between versions.
        found = oracle(torch.tensor([list(ids)]), None, None, Rounding() if f16_cache else None)
    return found.logits[0].numpy()


def worst_error(found, expected):
    """The relative error of the token whose logits are furthest off."""
    assert found.shape == expected.shape
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


def assert_logits(model, oracle, ids, f16_cache=True):
    found = model.logits(ids)
    errors = [worst_error(found, expected_logits(oracle, ids, f16)) for f16 in (False, f16_cache)]
    assert errors[0] < TOLERANCE and (errors[1] < CLOSE or not f16_cache), errors


def assert_greedy(model, oracle, prompt, count):
    """Each token must be the oracle's best after those before it, or all but tie with that."""
    made = list(model.generate_ids(prompt, max_tokens=count, temperature=0, stop_ids=[]))
    assert len(made) == count
    rows = expected_logits(oracle, prompt + made[:-1])[len(prompt) - 1 :]
    assert (rows.max(axis=1) - rows[np.arange(count), made]).max() < NEAR_TIE
    return made


def save_reciter(folder, script, **overrides):
    """A model with a tokenizer, which follows each token of `script` with the next.

    `script` is a function that is given the tokenizer's `encode`. No token may come twice.
    """
    from tokenizers import Tokenizer

    save_tiny_tokenizer(folder)
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = script(lambda text: backend.encode(text).ids)
    assert len(set(ids[:-1])) == len(ids) - 1
    oracle = small(**overrides)
    for layer in oracle.model.layers:
        layer.self_attn.o_proj.weight.zero_()
        layer.mlp.down_proj.weight.zero_()
    oracle.model.norm.weight.fill_(1)
    oracle.lm_head.weight.zero_()
    for before, after in zip(ids, ids[1:], strict=False):
        oracle.lm_head.weight[after] += oracle.model.embed_tokens.weight[before]
    return save_safetensors(oracle, folder)
