"""Small random models against transformers, across pages, batches and windows."""

import functools

import numpy as np
import pytest
from support import language
from support.language import (
    NEAR_TIE,
    assert_greedy,
    assert_logits,
    expected_logits,
    shrink_hardware_tiling,
    small,
    tokens,
)
from support.llm_files import save_safetensors
from support.tuned import at_default_limits, in_teams

from wgfuse.llm.cache import Cache
from wgfuse.runtime import gpu, selection

WINDOW = {"sliding_window": 21}


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **settings}}


LONG_ROPE = {
    "original_max_position_embeddings": 48,
    **rope(
        "longrope",
        partial_rotary_factor=0.75,
        short_factor=[1, 1.1, 1.2, 1.3, 1.4, 1.5],
        long_factor=[2, 3, 5, 8, 13, 21],
    ),
}
FAMILIES = {
    "llama": ("llama", {}),
    "tied": ("llama", {"tie_word_embeddings": True}),
    "biased": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "llama 3.1": (
        "llama",
        rope(
            "llama3",
            factor=8.0,
            low_freq_factor=1.0,
            high_freq_factor=4.0,
            original_max_position_embeddings=64,
        ),
    ),
    "mistral": ("mistral", WINDOW),
    "phi3": ("phi3", WINDOW),
    "qwen2": ("qwen2", {**WINDOW, "use_sliding_window": True, "max_window_layers": 1}),
    "qwen2 yarn": ("qwen2", rope("yarn", factor=4.0, original_max_position_embeddings=64)),
    "qwen3": ("qwen3", {}),
}


@pytest.mark.parametrize(("architecture", "settings"), FAMILIES.values(), ids=FAMILIES)
def test_logits_and_greedy_tokens(load, architecture, settings, tmp_path):
    oracle = small(architecture, **settings)
    model = load(save_safetensors(oracle, tmp_path))
    assert_logits(model, oracle, tokens(150))
    assert_greedy(model, oracle, tokens(41, seed=1), 30)


def test_long_rope_changes_all_positions_once_a_sequence_is_long(load, tmp_path):
    oracle = small("phi3", **LONG_ROPE)
    model = load(save_safetensors(oracle, tmp_path))
    for length in 48, 49, 20:
        assert_logits(model, oracle, tokens(length))
    sequence = tokens(40)
    for token in model.generate_ids(sequence, max_tokens=20, stop_ids=[]):
        row = expected_logits(oracle, sequence)[-1]
        assert row.max() - row[token] < NEAR_TIE
        sequence.append(token)
    assert len(sequence) == 60


def test_the_kernels_of_a_real_gpu_with_awkward_sizes(shrink, tmp_path, monkeypatch):
    """No size is a multiple of its tile, and attention has more blocks than splits."""
    tiling = shrink_hardware_tiling(monkeypatch, shrink)
    sizes = {"hidden_size": 36, "intermediate_size": 1061, "head_dim": 24, "vocab_size": 301}
    heads = {"num_attention_heads": 3, "num_key_value_heads": 1, "num_hidden_layers": 1}
    window = tiling.block * tiling.splits + 6
    oracle = small("mistral", max_position_embeddings=8192, sliding_window=window, **sizes, **heads)
    model = language.load(
        save_safetensors(oracle, tmp_path), device=at_default_limits(True, quickest=not shrink)
    )
    assert_logits(model, oracle, tokens(window + 69, 301))
    for length in tiling.unsplit - 4, window + 69:  # The first changes stage on its way.
        assert_greedy(model, oracle, tokens(length, 301), 10)


def assert_int8_cache(load, architecture, bits, folder):
    oracle = small(architecture)
    model = load(save_safetensors(oracle, folder), cache="int8")
    assert_logits(model, oracle, tokens(70), f16_cache=False)
    assert_greedy(model, oracle, tokens(30), 8)
    f16_words = Cache(model.config, int8=False).sizes(1)["layers.0.cache"]
    assert model.program.buffers["layers.0.cache"].words / f16_words == bits / 16


def test_an_int8_cache(load, tmp_path):
    assert_int8_cache(load, "qwen3", 9, tmp_path)


@pytest.mark.thorough
def test_an_int8_cache_on_a_real_gpu(tmp_path):
    assert_int8_cache(functools.partial(language.load, device=in_teams(8)), "llama", 10, tmp_path)


@pytest.mark.thorough
def test_every_matrix_can_be_split(tmp_path):
    """Parts start within each of Q, K and V."""
    sizes = {"hidden_size": 576, "intermediate_size": 600, "vocab_size": 700}
    heads = {"num_attention_heads": 9, "num_key_value_heads": 9, "num_hidden_layers": 1}
    oracle = small(attention_bias=True, mlp_bias=True, **sizes, **heads)
    device = gpu.GpuDevice(*next(iter(selection.adapters().items())), gpu.DEFAULT_LIMITS)
    device.max_binding_words, device.tuning = 300_000, at_default_limits(hardware=False).tuning
    model = language.load(save_safetensors(oracle, tmp_path), device=device)
    names = "embedding", "head", *(f"layers.0.{n}" for n in ("qkv", "output", "gate_up", "down"))
    assert all(f"{name}.1" in model.program.buffers for name in names)
    assert_logits(model, oracle, [699, 3, 511, 512, 300])


@pytest.mark.parametrize(("architecture", "each"), [("llama", 5), ("phi3", 5), ("qwen3", 6)])
@pytest.mark.parametrize("cache", ["f16", "int8"])
def test_dispatches_a_layer(load, architecture, each, cache, tmp_path):
    model = load(save_safetensors(small(architecture, num_hidden_layers=3), tmp_path), cache=cache)
    assert len(model.program.stages["decode"]) == 3 * each + 4


def test_logits_take_any_sequence_of_integers(llama):
    import torch

    expected = llama.logits([5, 6, 7])
    assert (expected.dtype, expected.shape) == (np.float32, (3, 300))
    for ids in range(5, 8), np.arange(5, 8, dtype=np.uint8), torch.arange(5, 8), iter((5, 6, 7)):
        np.testing.assert_array_equal(llama.logits(ids), expected)
    assert llama.logits([]).shape == (0, 300)
