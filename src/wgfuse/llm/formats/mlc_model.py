"""MLC's q4f16_1 models, which WebLLM runs. Their matrices are handed on as Q4_0, without loss."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats import generation_config as generation
from wgfuse.llm.formats.assembly import TensorNames, assemble
from wgfuse.llm.formats.fields import ConfigFields, quoted
from wgfuse.llm.formats.files import Entry, LocalFile, entry_at, first_bytes, require_length
from wgfuse.llm.formats.folder import Folder, inner_name
from wgfuse.llm.formats.safetensors_model import FUSED_NAMES
from wgfuse.llm.formats.stored import Check, StoredModel
from wgfuse.llm.formats.transformers_config import biased_parts, known_family, read_config
from wgfuse.llm.json_files import refuse_placeholder
from wgfuse.llm.tensor import Bytes, Tensor, Type

CONFIG = "mlc-chat-config.json"
INDEXES = "ndarray-cache.json", "tensor-cache.json"
QUANTISATION = "q4f16_1"
GROUP = 32  # Weights that share a scale.
# A record's type, and the bytes of each element. Packed words are only ever read as bytes.
TYPES = {"float16": (Type.F16, 2), "float32": (Type.F32, 4), "uint32": (Type.I32, 4)}


def _names(attention: str, output: str) -> TensorNames:
    matrices = {
        attention: ("query", "key", "value"),
        output: ("output",),
        "mlp.gate_up_proj": ("gate", "up"),
        "mlp.down_proj": ("down",),
    }
    return replace(FUSED_NAMES, matrices=matrices)


NAMES = {
    "llama": FUSED_NAMES,
    "mistral": FUSED_NAMES,
    "qwen2": _names("self_attn.c_attn", "self_attn.o_proj"),
    "qwen3": _names("self_attn.c_attn", "self_attn.o_proj"),
    "phi3": replace(
        _names("mixer.qkv_proj", "mixer.out_proj"),
        embedding="transformer.embd",
        norm="transformer.norm",
        layer="transformer.h.{}.",
        attention_norm="ln",
    ),
}


def open_mlc(folder: Folder, name: str, check: Check) -> StoredModel:
    chat = ConfigFields.read(folder.fetched(CONFIG))
    fields = _as_transformers(chat)
    config = read_config(fields)
    check(config)
    if not (indexes := folder.matching(*INDEXES)):
        raise ModelError(f"{folder.label} has {CONFIG}, but neither {' nor '.join(INDEXES)}.")
    index = ConfigFields.read(folder.fetched(indexes[0]))
    shards = {inner_name(s.text("dataPath"), index.file): s for s in index.sections("records")}
    folder.fetch_companions()
    defaults = generation.read_generation_config(folder.path)
    places = [(chat, "eos_token_id"), (defaults, "eos_token_id")]
    if isinstance(chat.get("conv_template", ""), dict):  # Early configs have only its name.
        places.insert(0, (chat.section("conv_template"), "stop_token_ids"))
    stop_ids, sampling = generation.stop_ids(config.vocabulary, places), generation.sampling(chat)

    folder.fetch(shards)
    entries: dict[str, Entry] = {}
    for shard, listing in shards.items():
        entries |= _read_entries(LocalFile(folder.path / shard), listing)
    family = config.architecture
    biased, tied = biased_parts(fields, family), fields.flag("tie_word_embeddings")
    weights = assemble(_joined(entries), NAMES[family], config, index.file, biased, tied)
    return StoredModel(name, config, weights, folder.path.absolute(), {}, stop_ids, sampling)


def _as_transformers(chat: ConfigFields) -> ConfigFields:
    """MLC keeps most of `config.json` as `model_config`, but renames a few keys."""
    family = known_family(chat, "model_type")
    if (quantisation := chat.text("quantization")) != QUANTISATION:
        raise ModelError(
            f"{chat.file} describes MLC's {quoted(quantisation)} quantisation. "
            f"wgfuse reads only {QUANTISATION}."
        )
    chat.get("model_config")
    model = chat.section("model_config")
    values = {**model.values, "model_type": family, "sliding_window": None}
    for theirs, usual in (
        ("position_embedding_base", "rope_theta"),
        ("context_window_size", "max_position_embeddings"),
        ("sliding_window_size", "sliding_window"),
    ):
        if values.get(usual) is None and model.number(theirs, 0, least=-1) > 0:  # Else unset.
            values[usual] = model.get(theirs)
    return ConfigFields(values, model.file, model.prefix)


def _read_entries(file: LocalFile, listing: ConfigFields) -> dict[str, Entry]:
    if file.size != (length := listing.integer("nbytes", least=0, most=2**53)):
        refuse_placeholder(file.name, first_bytes(file))
        require_length(file, length)
        raise ModelError(f"{file.name} has {file.size:,} bytes. {listing.file} says {length:,}.")
    entries = {}
    for record in listing.sections("records"):
        name, shape = record.text("name"), record.items("shape")
        if not 0 < len(shape) <= 2 or not all(type(n) is int and 0 < n < 2**31 for n in shape):
            record.refuse("shape", "one or two positive sizes")
        if record.text("dtype") not in TYPES:
            record.refuse("dtype", " or ".join(TYPES))
        kind, size = TYPES[record.text("dtype")]
        if (encoding := record.text("format", "raw")) not in ("raw", "f32-to-bf16"):
            record.refuse("format", "raw or f32-to-bf16")
        if kind == Type.F32 and encoding != "raw":  # Other types bear that label, to no effect.
            kind, size = Type.BF16, 2
        if record.get("nbytes") != (wanted := size * math.prod(shape)):
            record.refuse("nbytes", f"{wanted}, for the shape and type of {quoted(name)}")
        offset = record.integer("byteOffset", least=0, most=2**53)
        entries[name] = entry_at(file, name, offset, kind, tuple(shape))
    return entries


def _joined(entries: dict[str, Entry]) -> dict[str, Entry]:
    """Makes one `weight` of each `q_weight` and its `q_scale`."""
    joined = dict(entries)
    for name, entry in entries.items():
        if not name.endswith(".q_weight"):
            if entry.type_name == Type.I32.name:
                joined[name] = replace(entry, tensor=None)
            continue
        stem = name.removesuffix(".q_weight")
        codes, other = joined.pop(name).tensor, joined.pop(f"{stem}.q_scale", None)
        scales = other and other.tensor
        if not (codes and scales) or (
            (codes.type, scales.type, codes.rows, codes.columns * 8)
            != (Type.I32, Type.F16, scales.rows, scales.columns * GROUP)
        ):
            raise ModelError(
                f"In {entry.file}, {quoted(name)} must be uint32, "
                f"with a float16 q_scale for each {GROUP} weights."
            )
        matrix = _as_q4_0(codes, scales)
        joined[f"{stem}.weight"] = Entry(entry.file, (matrix.rows, matrix.columns), matrix, "Q4_0")
    return joined


def _as_q4_0(codes: Tensor, scales: Tensor) -> Tensor:
    """MLC's weight is (n - 7) s, which is Q4_0's (q - 8) d for q = 15 - n and d = -s."""

    def read(start: int, stop: int) -> Bytes:
        shape = stop - start, scales.columns
        packed = ~codes.read(start, stop).reshape(*shape, GROUP // 2)
        blocks = np.empty((*shape, 2 + GROUP // 2), np.uint8)
        blocks[..., :2] = scales.read(start, stop).reshape(*shape, 2)
        blocks[..., 1] ^= 0x80
        # MLC's byte i holds weights 2i and 2i + 1. Q4_0's holds weights i and i + 16.
        early, late = packed[..., :8], packed[..., 8:]
        blocks[..., 2::2] = (early & 0x0F) | (late << 4)
        blocks[..., 3::2] = (early >> 4) | (late & 0xF0)
        return blocks.reshape(stop - start, scales.columns * blocks.shape[-1])

    return Tensor(Type.Q4_0, codes.rows, scales.columns * GROUP, read)
