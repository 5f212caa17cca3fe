import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from wgfuse.core.errors import ModelError, WgfuseWarning
from wgfuse.llm.formats.opening import open_model

EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


@pytest.fixture
def folder(models):
    return models / "single"


def tensors(folder):
    return {name: t.clone() for name, t in load_file(folder / "model.safetensors").items()}


def rewrite(folder, changes):
    kept = {name: t for name, t in (tensors(folder) | changes).items() if t is not None}
    save_file(kept, folder / "model.safetensors")


def test_names_without_their_prefix_and_with_rope_tables(folder):
    bare = {name.removeprefix("model."): t for name, t in tensors(folder).items()}
    bare["layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(8, dtype=torch.float64)
    save_file(bare, folder / "model.safetensors")
    assert open_model(folder).weights.norm.floats()[0].tolist() == bare["norm.weight"].tolist()


@pytest.mark.parametrize("stored", ["embedding", "head", "both", "both, but different"])
def test_tied_embeddings(stored, folder, edit):
    edit(folder / "config.json", tie_word_embeddings=True)
    head = tensors(folder)[EMBEDDING]
    head[-1, -1] += "different" in stored
    rewrite(folder, {HEAD: None if stored == "embedding" else head})
    rewrite(folder, {EMBEDDING: None} if stored == "head" else {})
    weights = open_model(folder).weights
    assert (weights.head is weights.embedding) == ("different" not in stored)
    assert weights.head.floats().tolist() == head.tolist()


def test_an_untied_model_with_no_head_is_warned_of(folder):
    rewrite(folder, {HEAD: None})
    with pytest.warns(WgfuseWarning, match="The embedding stands in"):
        weights = open_model(folder).weights
    assert weights.head is weights.embedding


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.norm.weight": None}, "has no tensor model.norm.weight"),
        ({HEAD: torch.ones(301, 64)}, r"has the shape \[301, 64\]. .* calls for \[300, 64\]"),
        ({HEAD: torch.ones(300, 64, dtype=torch.int8)}, "lm_head.weight has the type I8"),
        ({"model.layers.0.self_attn.q_proj.bias": torch.ones(64)}, "q_proj.bias'. A llama model"),
        ({"model.layers.2.input_layernorm.weight": torch.ones(64)}, "has no place for that"),
    ],
)
def test_wrong_tensors(changes, message, folder):
    rewrite(folder, changes)
    with pytest.raises(ModelError, match=message) as caught:
        open_model(folder)
    assert "model.safetensors" in str(caught.value)


@pytest.mark.parametrize("name", ["../single/model.safetensors", "/model", "C:model", "..\\model"])
def test_an_index_cannot_lead_out_of_its_folder(name, models, edit):
    edit(models / "sharded" / "model.safetensors.index.json", weight_map={HEAD: name})
    with pytest.raises(ModelError, match="outside its folder"):
        open_model(models / "sharded")


def test_a_missing_shard_or_index(models):
    next((models / "sharded").glob("model-00002-*")).unlink()
    with pytest.raises(ModelError, match=r"model-00002-of-\d+.safetensors is missing"):
        open_model(models / "sharded")
    (models / "sharded" / "model.safetensors.index.json").unlink()
    with pytest.raises(ModelError, match=r"but no model.safetensors.index.json"):
        open_model(models / "sharded")


@pytest.mark.parametrize(
    ("given", "sampling"),
    [
        ({"temperature": 0.6, "top_k": 20}, {}),
        ({"temperature": 0.6, "repetition_penalty": 1.1}, {"repetition_penalty": 1.1}),
        ({"do_sample": True, "top_k": 0, "top_p": None}, {"temperature": 1.0}),
        ({"do_sample": True, "top_p": 0}, {"temperature": 1.0, "top_p": 0}),
        ({"do_sample": True, "temperature": 0.6, "top_k": 20}, {"temperature": 0.6, "top_k": 20}),
    ],
)
def test_generation_config(given, sampling, folder):
    text = json.dumps(given | {"eos_token_id": [7, 2, -1, 300]})
    (folder / "generation_config.json").write_text(text)
    stored = open_model(folder)
    assert (stored.stop_ids, stored.sampling) == ((2, 7), sampling)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_saved_on_windows(encoding, models):
    before = open_model(models / "sharded")
    for path in (models / "sharded").glob("*.json"):
        path.write_text(path.read_text(), encoding, newline="\r\n")
    assert open_model(models / "sharded").config == before.config
