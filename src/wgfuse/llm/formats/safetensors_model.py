"""Models as transformers saves them: a `config.json`, and weights in safetensors files."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import safetensors

from wgfuse.core.errors import ModelError, warn
from wgfuse.llm.formats import generation_config as generation
from wgfuse.llm.formats.assembly import TensorNames, assemble
from wgfuse.llm.formats.fields import ConfigFields, quoted
from wgfuse.llm.formats.files import Entry, LocalFile, entry_at, first_bytes, require_length
from wgfuse.llm.formats.folder import Folder, inner_name
from wgfuse.llm.formats.stored import Check, StoredModel
from wgfuse.llm.formats.transformers_config import biased_parts, read_config
from wgfuse.llm.json_files import refuse_placeholder
from wgfuse.llm.tensor import FLOAT_TYPES

CONFIG, SINGLE, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
TYPES = {kind.name: kind for kind in FLOAT_TYPES}

NAMES = TensorNames(
    embedding="model.embed_tokens",
    norm="model.norm",
    head="lm_head",
    layer="model.layers.{}.",
    attention_norm="input_layernorm",
    ffn_norm="post_attention_layernorm",
    head_norms=("self_attn.q_norm", "self_attn.k_norm"),
    matrices={
        "self_attn.q_proj": ("query",),
        "self_attn.k_proj": ("key",),
        "self_attn.v_proj": ("value",),
        "self_attn.o_proj": ("output",),
        "mlp.gate_proj": ("gate",),
        "mlp.up_proj": ("up",),
        "mlp.down_proj": ("down",),
    },
)
FUSED_NAMES = replace(
    NAMES,
    matrices={
        "self_attn.qkv_proj": ("query", "key", "value"),
        "self_attn.o_proj": ("output",),
        "mlp.gate_up_proj": ("gate", "up"),
        "mlp.down_proj": ("down",),
    },
)


def open_safetensors(folder: Folder, name: str, check: Check) -> StoredModel:
    fields = ConfigFields.read(folder.fetched(CONFIG))
    config = read_config(fields)
    biased, tied = biased_parts(fields, config.architecture), fields.flag("tie_word_embeddings")
    check(config)
    shards = shard_names(folder)
    folder.fetch_companions()
    defaults = generation.read_generation_config(folder.path)
    places = (fields, "eos_token_id"), (defaults, "eos_token_id")
    stop_ids = generation.stop_ids(config.vocabulary, places)
    sampling = generation.transformers_sampling(defaults)

    folder.fetch(shards)
    entries: dict[str, Entry] = {}
    for shard in shards:
        for key, entry in _read_entries(folder.path / shard).items():
            if key.startswith(("embed_tokens.", "layers.", "norm.")):
                key = f"model.{key}"
            if (other := entries.setdefault(key, entry)) is not entry:
                raise ModelError(f"Both {other.file} and {entry.file} hold {quoted(key)}.")
    names = FUSED_NAMES if config.architecture == "phi3" else NAMES
    where = folder.path / shards[0] if len(shards) == 1 else folder.label
    weights = assemble(entries, names, config, where, biased, tied)
    if weights.head is weights.embedding and not fields.flag("tie_word_embeddings", True):
        warn(f"{where} has no lm_head.weight, though it is not tied. The embedding stands in.")
    return StoredModel(name, config, weights, folder.path.absolute(), {}, stop_ids, sampling)


def candidates(folder: Folder) -> list[str]:
    """The files that may hold the model. Mistral's own "consolidated" ones have other names."""
    found = folder.matching("*.safetensors", INDEX)
    return [n for n in found if "/" not in n and not n.startswith((".", "adapter", "consolidated"))]


def shard_names(folder: Folder) -> list[str]:
    found = candidates(folder)
    if SINGLE in found:
        return [SINGLE]
    if INDEX in found:
        index = ConfigFields.read(folder.fetched(INDEX))
        files = index.section("weight_map")
        if not files.values:
            index.refuse("weight_map", "an object that gives each tensor's file")
        return sorted({inner_name(files.text(key), index.file) for key in files.values})
    if len(found) > 1 or "-of-" in found[0]:
        raise ModelError(f"{folder.label} has {found[0]}, but no {INDEX} to say what goes with it.")
    return found


def _read_entries(path: Path) -> dict[str, Entry]:
    file = LocalFile(path)
    start = first_bytes(file)
    refuse_placeholder(path, start)
    if start[8:9] not in (b"{", b""):
        raise ModelError(f"{path} is not a safetensors file.")
    length = int.from_bytes(start[:8], "little")
    require_length(file, 8 + length)
    try:
        # The package checks the header, but does not say where in the file a tensor lies.
        with safetensors.safe_open(path, "numpy"):
            header = json.loads(file.read(8, length).tobytes())
    except (safetensors.SafetensorError, OSError, ValueError) as error:
        raise ModelError(f"{path} is cut short or damaged ({error}). Download it again.") from None
    header.pop("__metadata__", None)
    entries = {}
    for name, record in header.items():
        shape, offset = tuple(record["shape"]), 8 + length + record["data_offsets"][0]
        if (kind := TYPES.get(record["dtype"])) is None:
            entries[name] = Entry(file.name, shape, None, record["dtype"])
        else:
            entries[name] = entry_at(file, name, offset, kind, shape)
    return entries
