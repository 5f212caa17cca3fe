"""Reads tokenizer.json and the files beside it, as transformers 5 does."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, decoders, normalizers, pre_tokenizers

from wgfuse.core.errors import ModelError
from wgfuse.llm.json_files import MAX_BYTES, read_json
from wgfuse.llm.text.template import ChatTemplate
from wgfuse.llm.text.tokenizer import Tokenizer

FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
TEMPLATE_FILES = {
    "default": "chat_template.jinja",
    "tool_use": "additional_chat_templates/tool_use.jinja",
}


def read_backend(path: Path) -> tokenizers.Tokenizer:
    """The file is taken at its word, where transformers 5 drops SmolLM2's rule for digits."""
    if path.is_file() and path.stat().st_size <= MAX_BYTES:
        with suppress(Exception):  # The slower way reads other encodings, and explains a failure.
            return tokenizers.Tokenizer.from_file(str(path))
    return tokenizers.Tokenizer.from_str(json.dumps(read_json(path)))


def configured(backend: tokenizers.Tokenizer, folder: Path) -> Tokenizer:
    """`add_bos_token` is not read: tokenizer.json's post-processor has the last word on that."""
    config = _optional(folder / "tokenizer_config.json")
    older = _optional(folder / "special_tokens_map.json")
    settings = older | config if "added_tokens_decoder" in config else config | older
    if _is_plain_llama(backend, settings, folder):
        settings = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"} | settings
        _place_spaces(backend, settings)
    return Tokenizer(backend, _add_tokens(backend, settings), _templates(folder, config))


def _optional(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def _add_tokens(backend: tokenizers.Tokenizer, settings: Mapping[str, Any]) -> dict[str, str]:
    """Adds those that only the settings list, and gives the spellings of those with a name."""
    extra = settings.get("extra_special_tokens") or settings.get("additional_special_tokens") or []
    named = {
        name: _token(value)
        for name, value in {**settings, **(extra if isinstance(extra, dict) else {})}.items()
        if name.endswith("_token") and isinstance(value, str | dict) and value
    }
    tokens = {it.content: it for _, it in sorted(backend.get_added_tokens_decoder().items())}
    listed = settings.get("added_tokens_decoder") or {}
    for id in sorted(listed, key=int):
        token = _token(listed[id], special=False)
        tokens[token.content] = token
    for token in [*named.values(), *map(_token, extra if isinstance(extra, list) else [])]:
        tokens.setdefault(token.content, token)
    for token in named.values():
        tokens[token.content].special = True
    backend.add_tokens(list(tokens.values()))
    return {name: token.content for name, token in named.items()}


def _token(value: object, special: bool = True) -> AddedToken:
    fields = {"content": value} if isinstance(value, str) else value
    if not isinstance(fields, dict) or not isinstance(fields.get("content"), str):
        raise ValueError(f"{value!r} is not a token")
    flags = {"special": special} | {flag: fields[flag] for flag in FLAGS if flag in fields}
    return AddedToken(fields["content"], **flags)


def _is_plain_llama(
    backend: tokenizers.Tokenizer, settings: Mapping[str, Any], folder: Path
) -> bool:
    """Mistral and Phi-3 name the same class, but their tokenizer.json is taken as it is."""
    return (
        settings.get("tokenizer_class") in ("LlamaTokenizer", "LlamaTokenizerFast")
        and getattr(backend.model, "byte_fallback", False)
        and _optional(folder / "config.json").get("model_type", "llama") == "llama"
    )


def _place_spaces(backend: tokenizers.Tokenizer, settings: Mapping[str, Any]) -> None:
    """Old files put a space after every special token, whatever their settings ask for."""
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    scheme = "never"
    if settings.get("add_prefix_space") is not False:
        scheme = "always" if settings.get("legacy") else "first"
        steps.append(decoders.Strip(" ", left=1))
    backend.normalizer = normalizers.Sequence([])
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    backend.decoder = decoders.Sequence(steps)


def _templates(folder: Path, config: Mapping[str, Any]) -> dict[str, ChatTemplate]:
    paths = {name: folder / file for name, file in TEMPLATE_FILES.items()}
    if found := {name: _read_template(path) for name, path in paths.items() if path.exists()}:
        return found
    if config.get("chat_template"):
        return _listed(config["chat_template"], folder / "tokenizer_config.json")
    path = folder / "chat_template.json"
    try:
        return _listed(_optional(path).get("chat_template") or {}, path)
    except ModelError as error:
        return {"default": ChatTemplate("", str(path), damage=str(error))}


def _read_template(path: Path) -> ChatTemplate:
    try:
        return ChatTemplate(path.read_text(encoding="utf-8"), str(path))
    except (OSError, UnicodeDecodeError) as error:
        return ChatTemplate("", str(path), damage=f"{path} cannot be read: {error}.")


def _listed(entry: Any, path: Path) -> dict[str, ChatTemplate]:
    """A JSON file holds one template, or several by name."""
    if isinstance(entry, str):
        entry = {"default": entry}
    elif isinstance(entry, list) and all(isinstance(it, dict) for it in entry):
        entry = {str(it.get("name")): it.get("template") for it in entry}
    if isinstance(entry, dict) and all(isinstance(it, str) for it in entry.values()):
        return {name: ChatTemplate(source, str(path)) for name, source in entry.items()}
    damage = f"The chat template in {path} is neither text nor a list of named templates."
    return {"default": ChatTemplate("", str(path), damage=damage)}
