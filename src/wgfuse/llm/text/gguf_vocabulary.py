"""Builds a tokenizer from a GGUF file's metadata, to give the ids that llama.cpp gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tokenizers
from tokenizers import AddedToken, decoders, models, normalizers, processors

from wgfuse.core.errors import ModelError
from wgfuse.llm.text.splitting import splitting
from wgfuse.llm.text.template import ChatTemplate
from wgfuse.llm.text.tokenizer import TURN_ENDS, Tokenizer

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED = 1, 2, 3, 4, 5

NAMES = {"bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "padding": "pad_token"}
SENTENCEPIECE_IDS = {"unknown": 0, "bos": 1, "eos": 2}
# A folder lists these in generation_config.json. A GGUF file has room for one EOS only.
TEXT_ENDS = ("<|endoftext|>", "<|end_of_text|>")
TEMPLATE_KEYS = {
    "default": "tokenizer.chat_template",
    "tool_use": "tokenizer.chat_template.tool_use",
}


def build(metadata: Mapping[str, Any]) -> Tokenizer:
    prefix = "tokenizer.ggml."
    fields = {
        key.removeprefix(prefix): it for key, it in metadata.items() if key.startswith(prefix)
    }
    kind = fields.get("model")
    if kind not in ("gpt2", "llama"):
        raise ModelError(
            f"The GGUF file's tokenizer is of the kind {kind!r}. wgfuse knows 'gpt2' and 'llama'. "
            "Load the model from its safetensors folder instead."
        )
    tokens, types = _distinct(fields["tokens"], _per_token(fields, "token_type", NORMAL))
    ids = _named_ids(fields, SENTENCEPIECE_IDS if kind == "llama" else {})
    if kind == "llama":
        backend, bos = _sentencepiece(fields, tokens, types, ids.get("unknown")), True
    else:
        backend, bos = _byte_level(fields, tokens)

    added = _added_tokens(metadata, tokens, types, ids)
    backend.add_tokens(list(added.values()))
    bos = bool(fields.get("add_bos_token", bos)) and "bos" in ids
    eos = bool(fields.get("add_eos_token")) and "eos" in ids
    _frame(backend, ids["bos"] if bos else None, ids["eos"] if eos else None)

    ends = [ids[name] for name in ("eos", "eot", "eom") if name in ids]
    return Tokenizer(
        backend,
        {NAMES[name]: tokens[id] for name, id in ids.items() if name in NAMES},
        _templates(metadata),
        ends=ends + [id for id in added if tokens[id] in TEXT_ENDS],
        unused=[id for id, type in enumerate(types) if type == UNUSED],
        chat_needs_bos=bos,  # llama.cpp adds it, so some converters take it out of the template.
    )


def _per_token(fields: Mapping[str, Any], key: str, default: float) -> list[Any]:
    count = len(fields["tokens"])
    values = list(fields.get(key, [default] * count))
    if len(values) != count:
        raise ValueError(f"it has {count} tokens, but {len(values)} values of {key}")
    return values


def _distinct(given: Sequence[str], types: list[int]) -> tuple[list[str], list[int]]:
    """The last of equal spellings is the one in use. The others still need a name each."""
    tokens = list(given)
    last = {token: id for id, token in enumerate(tokens)}
    for id, token in enumerate(tokens):
        if not isinstance(token, str):
            raise ValueError(f"token {id} is not text")
        if not token or last[token] != id:
            tokens[id], types[id] = f"\0 unused {id}", UNUSED
    return tokens, types


def _named_ids(fields: Mapping[str, Any], defaults: Mapping[str, int]) -> dict[str, int]:
    """Converters write -1, or its unsigned form, for a token that the model lacks."""
    ids = {it: fields.get(f"{it}_token_id", defaults.get(it, -1)) for it in [*NAMES, "eot", "eom"]}
    return {name: id for name, id in ids.items() if 0 <= id < len(fields["tokens"])}


def _byte_level(fields: Mapping[str, Any], tokens: list[str]) -> tuple[tokenizers.Tokenizer, bool]:
    """Also whether such a model wants a BOS."""
    rule = splitting(fields.get("pre"))
    vocabulary = {token: id for id, token in enumerate(tokens)}
    if "merges" not in fields:
        raise ValueError("it has no merges")
    merges = []
    for merge in fields["merges"]:
        left, _, right = merge.partition(" ")
        if left + right not in vocabulary or not right:
            raise ValueError(f"the merge {merge!r} does not make a token")
        merges.append((left, right))
    backend = tokenizers.Tokenizer(models.BPE(vocabulary, merges, ignore_merges=rule.whole_words))
    if rule.composed:
        backend.normalizer = normalizers.NFC()
    backend.pre_tokenizer = rule.pre_tokenizer()
    backend.decoder = decoders.ByteLevel()
    return backend, rule.bos


def _sentencepiece(
    fields: Mapping[str, Any], tokens: list[str], types: list[int], unknown: int | None
) -> tokenizers.Tokenizer:
    """SentencePiece joins the neighbours that make the best-scoring token, leftmost first.

    So each way to cut a token in two is a merge. Among equal scores, as runs of spaces have, a
    longer left part goes first, which makes a run grow from its left end.
    """
    vocabulary = {token: id for id, token in enumerate(tokens)}
    ranked = sorted(
        (-score, -cut, cut - len(token), token[:cut], token[cut:])
        for token, type, score in zip(tokens, types, _per_token(fields, "scores", 0), strict=True)
        if type == NORMAL
        for cut in range(1, len(token))
        if token[:cut] in vocabulary and token[cut:] in vocabulary
    )
    options = {} if unknown is None else {"unk_token": tokens[unknown]}
    merges = [(left, right) for *_, left, right in ranked]
    backend = tokenizers.Tokenizer(
        models.BPE(vocabulary, merges, byte_fallback=True, fuse_unk=True, **options)
    )
    reading: list[Any] = [normalizers.Replace(" ", "▁")]
    writing = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if fields.get("add_space_prefix", True):  # At the start, and after each added token.
        reading.insert(0, normalizers.Prepend("▁"))
        writing.append(decoders.Strip(" ", left=1))
    backend.normalizer = normalizers.Sequence(reading)
    backend.decoder = decoders.Sequence(writing)
    return backend


def _added_tokens(
    metadata: Mapping[str, Any], tokens: list[str], types: list[int], ids: Mapping[str, int]
) -> dict[int, AddedToken]:
    """Those that are found in the text before it is split into words."""
    # Phi-3's swallow the white space after them. The file does not record this.
    name = str(metadata.get("general.name", "")).lower()
    phi3 = metadata["tokenizer.ggml.model"] == "llama" and (
        metadata.get("general.architecture") == "phi3" or "phi3" in name or "phi-3" in name
    )
    framing = {ids.get(it) for it in ("bos", "eos", "eot", "eom")}
    added = {}
    for id, (token, type) in enumerate(zip(tokens, types, strict=True)):
        control = type in (CONTROL, UNKNOWN) or id in framing
        if type == USER_DEFINED:  # Older converters gave this type to turn markers too.
            control |= token in TURN_ENDS or (token.startswith("<|") and token.endswith("|>"))
        if control or type == USER_DEFINED:
            strips = phi3 and token not in ("<unk>", "<s>", "<|endoftext|>")
            added[id] = AddedToken(token, special=control, normalized=False, rstrip=strips)
    return added


def _frame(backend: tokenizers.Tokenizer, bos: int | None, eos: int | None) -> None:
    """Has each raw prompt begin and end with these."""
    ends = {name: id for name, id in [("bos", bos), ("eos", eos)] if id is not None}
    backend.post_processor = processors.TemplateProcessing(
        single=[part for part in ("bos", "$A", "eos") if part == "$A" or part in ends],
        special_tokens=list(ends.items()),
    )


def _templates(metadata: Mapping[str, Any]) -> dict[str, ChatTemplate]:
    templates = {}
    for name, key in TEMPLATE_KEYS.items():
        if isinstance(source := metadata.get(key), str) and source:
            templates[name] = ChatTemplate(source, "the GGUF file")
        elif source:
            templates[name] = ChatTemplate("", key, damage=f"The GGUF file's {key} is not text.")
    return templates
