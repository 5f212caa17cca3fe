"""Configs mean what they mean to transformers."""

import copy
import importlib

import numpy as np
import pytest
import torch
import transformers
from support.llm_files import ARCHITECTURES, TINY, save_gguf, save_mlc, tiny_model

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats.fields import ConfigFields
from wgfuse.llm.formats.opening import open_model
from wgfuse.llm.formats.transformers_config import read_config

ORIGINAL = {"original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, **ORIGINAL}
FACTORS = {"short_factor": [1 + i / 8 for i in range(8)], "long_factor": [*range(2, 10)]}
ROPES = [
    ("llama", {"rope_theta": 500, "rope_scaling": None}),
    ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}),
    ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}),
    ("llama", {"rope_theta": 500.0, "rope_scaling": LLAMA3 | ORIGINAL}),
    ("qwen2", {"rope_scaling": YARN}),
    ("qwen2", {"rope_scaling": YARN | {"beta_fast": 4.0, "beta_slow": 2.0}}),
    ("qwen3", {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5, "truncate": False}}),
    ("qwen3", {"rope_scaling": YARN | {"attention_factor": 1.5}}),
    ("qwen3", {"rope_scaling": {"type": "yarn", "factor": 2.0}}),
    ("phi3", {"partial_rotary_factor": 0.75}),
    ("phi3", {"rope_scaling": {"type": "longrope", **FACTORS}, **ORIGINAL}),
    ("phi3", {"rope_scaling": {"type": "su", **FACTORS, "factor": 16.0}, **ORIGINAL}),
    ("phi3", {"rope_scaling": {"type": "yarn", **FACTORS, "attention_factor": 1.5}, **ORIGINAL}),
]


def ours(family, settings):
    return read_config(ConfigFields({"model_type": family, **settings}, "config.json"))


def theirs(family, settings):
    return transformers.AutoConfig.for_model(family, **copy.deepcopy(settings))


def assert_same_rope(rope, config):
    family = config.model_type
    module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
    rotary = getattr(module, f"{family.title()}RotaryEmbedding")(config)
    for length in (64, 65):
        cos, sin = rotary(torch.zeros(1), torch.arange(length)[None])
        long = rope.long_frequencies and length > rope.long_after
        frequencies = rope.long_frequencies if long else rope.frequencies
        np.testing.assert_allclose(frequencies, rotary.inv_freq.numpy(), rtol=1e-5)
        turned = rope.gain * np.exp(1j * np.outer(np.arange(length), frequencies * 2))
        np.testing.assert_allclose(turned, cos[0].numpy() + 1j * sin[0].numpy(), atol=1e-4)


@pytest.mark.parametrize("settings", [{}, TINY, TINY | {"head_dim": 40, "rms_norm_eps": 0.01}])
@pytest.mark.parametrize("family", ARCHITECTURES)
def test_sizes_and_their_defaults(family, settings):
    got, want = ours(family, settings), theirs(family, settings)
    assert (got.vocabulary, got.width) == (want.vocab_size, want.hidden_size)
    assert (got.ffn_width, got.layers) == (want.intermediate_size, want.num_hidden_layers)
    assert (got.heads, got.kv_heads) == (want.num_attention_heads, want.num_key_value_heads)
    assert (got.context, got.epsilon) == (want.max_position_embeddings, want.rms_norm_eps)
    assert got.head_size == getattr(want, "head_dim", want.hidden_size // got.heads)
    assert got.windows == (getattr(want, "sliding_window", None) or 0,) * got.layers
    assert_same_rope(got.rope, want)


@pytest.mark.parametrize(("family", "settings"), ROPES)
def test_rope(family, settings):
    assert_same_rope(ours(family, TINY | settings).rope, theirs(family, TINY | settings))


@pytest.mark.parametrize("save", [save_gguf, save_mlc])
@pytest.mark.parametrize(("family", "settings"), ROPES[:6] + ROPES[8:])
def test_rope_in_other_formats(family, settings, save, tmp_path):
    model = tiny_model(family, **settings)
    assert_same_rope(open_model(save(model, tmp_path / "tiny")).config.rope, model.config)


@pytest.mark.parametrize("family", ["qwen2", "qwen3"])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_window_layers": 0},
        {"use_sliding_window": True},
        {"use_sliding_window": True, "max_window_layers": 1},
        {"use_sliding_window": True, "layer_types": ["sliding_attention", "full_attention"]},
    ],
)
def test_qwen_windows(family, settings, tmp_path):
    settings = settings | {"sliding_window": 5}
    model = tiny_model(family, **settings)
    wanted = tuple(layer.self_attn.sliding_window or 0 for layer in model.model.layers)
    assert ours(family, TINY | settings).windows == wanted
    assert open_model(save_gguf(model, tmp_path / "tiny.gguf")).config.windows == wanted


def test_a_null_is_not_a_default():
    config = ours("mistral", {"sliding_window": None, "num_key_value_heads": None})
    assert (set(config.windows), config.kv_heads) == ({0}, 32)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "gemma2"}, "of the 'gemma2' architecture. wgfuse runs these: llama, "),
        ({"model_type": None}, "does not give model_type"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "writes no text"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"is_causal": False}, "is_causal is False"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "'dynamic' RoPE scaling"),
        ({"rope_scaling": {"type": "linear"}}, "does not give rope_scaling.factor"),
        ({"rope_scaling": "linear"}, "rope_scaling is 'linear'"),
        ({"rope_scaling": {"type": "longrope", "short_factor": [1]}}, "a list of 8 positive"),
        ({"rope_parameters": {"full_attention": {"rope_theta": 9}}}, "each kind of layer"),
        ({"partial_rotary_factor": 0.5}, "1 in a llama model"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantised by 'gptq'"),
        ({"quantization_config": {"load_in_4bit": True}}, "quantised by 'bitsandbytes'"),
        ({"quantization": {"bits": 4, "group_size": 64}}, "quantised by 'MLX'"),
        ({"hidden_size": "64"}, "hidden_size is '64'. It must be a whole number"),
        ({"num_hidden_layers": 10**12}, "from 1 to 1,024"),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"num_key_value_heads": 3}, "4 query heads cannot share 3"),
        ({"rms_norm_eps": float("nan")}, "rms_norm_eps is nan"),
        ({"model_type": "qwen2", "layer_types": ["linear_attention"] * 2}, "each full_attention"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ModelError, match=message) as caught:
        ours("llama", TINY | settings)
    assert "config.json" in str(caught.value)
