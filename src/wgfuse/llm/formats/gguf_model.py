"""Models as llama.cpp keeps them: one GGUF file, or several numbered parts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats import generation_config as generation
from wgfuse.llm.formats.assembly import TensorNames, assemble
from wgfuse.llm.formats.fields import quoted
from wgfuse.llm.formats.files import Entry, LocalFile, ModelFile
from wgfuse.llm.formats.folder import Folder
from wgfuse.llm.formats.gguf_config import ROPE_TENSORS, read_config
from wgfuse.llm.formats.gguf_header import read_header
from wgfuse.llm.formats.stored import Check, StoredModel

PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
STOP_KEYS = [f"tokenizer.ggml.{name}_token_id" for name in ("eos", "eot", "eom")]
SAMPLING_KEYS = {
    "temperature": "general.sampling.temp",
    "top_k": "general.sampling.top_k",
    "top_p": "general.sampling.top_p",
    "repetition_penalty": "general.sampling.penalty_repeat",
}
NAMES = TensorNames(
    embedding="token_embd",
    norm="output_norm",
    head="output",
    layer="blk.{}.",
    attention_norm="attn_norm",
    ffn_norm="ffn_norm",
    head_norms=("attn_q_norm", "attn_k_norm"),
    matrices={"attn_output": ("output",), "ffn_down": ("down",)},
)
SPLIT_ATTENTION = {"attn_q": ("query",), "attn_k": ("key",), "attn_v": ("value",)}
FUSED_ATTENTION = {"attn_qkv": ("query", "key", "value")}
SPLIT_FFN = {"ffn_gate": ("gate",), "ffn_up": ("up",)}
FUSED_FFN = {"ffn_up": ("gate", "up")}


def open_gguf(folder: Folder, file: str, name: str, check: Check) -> StoredModel:
    """All that the headers can show to be wrong is found before the download."""
    parts = _parts(file)
    files = [folder.peek(part) for part in parts]
    model = _read(files, name)
    check(model.config)
    if all(isinstance(file, LocalFile) for file in files):
        return model
    folder.fetch(parts)
    return _read([LocalFile(folder.path / part) for part in parts], name)


def candidates(folder: Folder) -> list[str]:
    """A file for each model. Image encoders and importance matrices are GGUF files too."""
    found = [name for name in folder.names if name.lower().endswith(".gguf")]
    models = [name for name in found if not re.search(r"mmproj|imatrix\.gguf$|(^|/)\.", name)]
    return sorted({PART.sub(r"-00001-of-\2.gguf", name) for name in models})


def choose(folder: Folder, quantisation: str | None) -> str:
    files = found = candidates(folder)
    if not files:
        raise ModelError(f"{folder.label} has no GGUF file to choose {quoted(quantisation)} from.")
    if quantisation:
        word = rf"(^|[-_./]){re.escape(quantisation)}"
        # A whole word if there is one, so that Q6_K does not also mean Q6_K_L.
        for pattern in (rf"{word}(-\d+-of-\d+)?\.gguf$", rf"{word}[-./]"):
            if found := [name for name in files if re.search(pattern, name, re.IGNORECASE)]:
                break
    if len(found) == 1:
        return found[0]
    problem = "several GGUF files" if found else "no GGUF file"
    raise ModelError(
        f"{folder.label} has {problem}{f' for {quoted(quantisation)}' if quantisation else ''}. "
        "Name one of these, in full or by an ending such as :Q4_K_M."
        + "".join(f"\n  {folder.label}/{name}" for name in found or files)
    )


def _parts(name: str) -> list[str]:
    if not (match := PART.search(name)) or not (count := int(match[2])):
        return [name]
    return [PART.sub(rf"-{part:05}-of-\2.gguf", name) for part in range(1, count + 1)]


def _read(files: Sequence[ModelFile], name: str) -> StoredModel:
    headers = [read_header(file) for file in files]
    fields = headers[0].fields
    entries: dict[str, Entry] = {}
    for number, header in enumerate(headers):
        count = header.fields.integer("split.count", 1, least=0) or 1
        index = header.fields.integer("split.no", 0, least=0)
        if (index, count) != (number, len(files)):
            raise ModelError(
                f"{header.fields.file} is part {index + 1} of {count}. Keep all the parts in one "
                f"folder, with names that end as in -00001-of-{count:05}.gguf."
            )
        if twice := entries.keys() & header.entries.keys():
            raise ModelError(f"{header.fields.file} repeats the tensor {quoted(min(twice))}.")
        entries |= header.entries
    config = read_config(fields, entries)
    family = config.architecture
    attention = FUSED_ATTENTION if "blk.0.attn_qkv.weight" in entries else SPLIT_ATTENTION
    ffn = FUSED_FFN if family == "phi3" else SPLIT_FFN
    weights = assemble(
        {key: entry for key, entry in entries.items() if key not in ROPE_TENSORS},
        replace(NAMES, matrices={**attention, **ffn, **NAMES.matrices}),
        config,
        fields.file,
        biased=None,
        paired=family in ("llama", "mistral"),
    )
    stop_ids = generation.stop_ids(config.vocabulary, [(fields, key) for key in STOP_KEYS])
    sampling = generation.sampling(fields, SAMPLING_KEYS)
    return StoredModel(name, config, weights, None, fields.values, stop_ids, sampling)
