"""Every format gives back the weights of the transformers model that it was made from."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.llm_files import ARCHITECTURES, Type, save_gguf, save_mlc, save_safetensors, tiny_model

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats.opening import open_model
from wgfuse.llm.tensor import TYPES

WRITERS = {
    "float32": save_safetensors,
    "float16": lambda model, path: save_safetensors(model, path, "float16"),
    "sharded bfloat16": lambda model, path: save_safetensors(model, path, "bfloat16", shard=True),
    "gguf": lambda model, path: save_gguf(model, path, Type.Q8_0),
    "split gguf": lambda model, path: save_gguf(model, path, Type.F16, parts=3),
    "mlc": save_mlc,
}


def as_transformers(stored):
    """The values by transformers' names, fused and ordered as it has them."""
    weights, config = stored.weights, stored.config
    found = {"model.embed_tokens.weight": weights.embedding.floats()}
    found["model.norm.weight"] = weights.norm.floats()[0]
    if weights.head is not weights.embedding:
        found["lm_head.weight"] = weights.head.floats()
    matrices = {"self_attn.o_proj": ["output"], "mlp.down_proj": ["down"]}
    if config.architecture == "phi3":
        matrices["self_attn.qkv_proj"] = ["query", "key", "value"]
        matrices["mlp.gate_up_proj"] = ["gate", "up"]
    else:
        matrices |= {f"self_attn.{part[0]}_proj": [part] for part in ("query", "key", "value")}
        matrices |= {f"mlp.{part}_proj": [part] for part in ("gate", "up")}

    def ordered(values, part):
        if not (weights.paired and part in ("query", "key")):
            return values
        heads = values.reshape(-1, config.head_size, *values.shape[1:])
        return np.concatenate([heads[:, 0::2], heads[:, 1::2]], 1).reshape(values.shape)

    for index, layer in enumerate(weights.layers):
        prefix = f"model.layers.{index}."
        norms = {
            "input_layernorm": layer.attention_norm,
            "post_attention_layernorm": layer.ffn_norm,
        }
        if layer.head_norms:
            norms["self_attn.q_norm"], norms["self_attn.k_norm"] = layer.head_norms
        found |= {f"{prefix}{name}.weight": norm.floats()[0] for name, norm in norms.items()}
        for name, parts in matrices.items():
            rows = [ordered(getattr(layer, part).matrix.floats(), part) for part in parts]
            found[f"{prefix}{name}.weight"] = np.concatenate(rows)
            if bias := getattr(layer, parts[0]).bias:
                found[f"{prefix}{name}.bias"] = ordered(bias.floats()[0], parts[0])
    return found


def assert_same_weights(stored, model):
    found, wanted = as_transformers(stored), dict(model.named_parameters())
    assert found.keys() == wanted.keys()
    for name, values in found.items():
        assert np.array_equal(values, wanted[name].numpy()), name


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_in_each_format(architecture, writer, tmp_path):
    model = tiny_model(architecture)
    stored = open_model(WRITERS[writer](model, tmp_path / "tiny"))
    assert_same_weights(stored, model)
    assert stored.stop_ids == (2,)
    assert stored.weights.paired == ("gguf" in writer and architecture in ("llama", "mistral"))
    assert stored.folder == (None if "gguf" in writer else tmp_path / "tiny")


@pytest.mark.parametrize("writer", ["float32", "gguf", "mlc"])
@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("llama", {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True}),
        ("qwen3", {"attention_bias": True, "num_key_value_heads": 1}),
        ("mistral", {"head_dim": 24, "sliding_window": 7}),
        ("phi3", {"partial_rotary_factor": 0.75, "sliding_window": 9, "tie_word_embeddings": True}),
    ],
)
def test_variants(architecture, settings, writer, tmp_path):
    model = tiny_model(architecture, **settings)
    stored = open_model(WRITERS[writer](model, tmp_path / "tiny"))
    assert_same_weights(stored, model)
    plain = open_model(save_safetensors(model, tmp_path / "plain")).config
    assert stored.config.epsilon == pytest.approx(plain.epsilon)
    assert replace(stored.config, architecture=architecture, epsilon=plain.epsilon) == plain


def test_a_gguf_may_mix_all_the_types(tmp_path):
    model = tiny_model("qwen2", hidden_size=256, intermediate_size=256)
    kinds = iter(TYPES * 2)
    stored = open_model(save_gguf(model, tmp_path / "tiny.gguf", lambda name: next(kinds)))
    assert_same_weights(stored, model)
    parts = "query", "key", "value", "output", "gate", "up", "down"
    matrices = [getattr(layer, part).matrix for layer in stored.weights.layers for part in parts]
    assert {matrix.type for matrix in matrices} == set(TYPES)
    assert all(0.04 < matrix.floats().std() < 0.08 for matrix in matrices)


@pytest.mark.parametrize("form", ["single", "gguf", "mlc"])
def test_threads_read_any_rows_and_leave_no_file_open(form, originals):
    head = open_model(originals / form).weights.head
    whole, spans = head.read(0, head.rows), [(i, i + i % 7) for i in range(0, 290, 3)]
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda span: head.read(*span), spans))
    assert all(np.array_equal(part, whole[a:b]) for part, (a, b) in zip(parts, spans, strict=True))
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208


@pytest.mark.parametrize("change", ["cut", "rewritten", "removed"])
def test_a_file_that_changes_after_opening(change, models):
    stored, path = open_model(models / "single"), models / "single" / "model.safetensors"
    if change == "removed":
        path.unlink()
    else:
        path.write_bytes(bytes(1000 if change == "cut" else path.stat().st_size))
    with pytest.raises(ModelError, match=r"model.safetensors (has changed|cannot be read)"):
        stored.weights.norm.floats()


def test_weights_outlast_a_change_of_directory(models, monkeypatch):
    monkeypatch.chdir(models)
    stored = open_model("single")
    before = stored.weights.norm.floats()
    monkeypatch.chdir(models / "mlc")
    assert np.array_equal(stored.weights.norm.floats(), before)
    assert (stored.folder / "config.json").exists()
