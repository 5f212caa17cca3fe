"""`export_model`: a language model as a chat page, in a folder for any file host."""

from __future__ import annotations

import dataclasses
import errno
import functools
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from wgfuse.core.errors import ModelError
from wgfuse.core.files import FilePath, expanded, write_atomically
from wgfuse.web import pages
from wgfuse.web.model_files import ModelFiles

if TYPE_CHECKING:
    from wgfuse.llm.sampling import Sampling

FORMAT, FORMAT_VERSION = "wgfuse-chat", 1


def export_model(
    folder: FilePath,
    name_or_path: FilePath,
    quantize: str | None = None,
    *,
    cache: str = "f16",
    context: int | None = None,
    revision: str | None = None,
    system: str | None = None,
    max_tokens: int | None = None,
    progress: bool | None = None,
    **sampling: Any,
) -> None:
    """Writes a chat page that runs the model on the GPU of whoever opens it. It needs no GPU here.

    It takes `Model.load`'s arguments. `system`, `max_tokens` and `generate`'s sampling options are
    what the page's settings start as. An earlier export there works until this one is whole.
    """
    # Not at the top, as these need the `llm` extra.
    from wgfuse.llm import loading, options, portable
    from wgfuse.llm.formats.opening import open_model
    from wgfuse.llm.preparation import Preparation
    from wgfuse.llm.sampling import whole_number
    from wgfuse.llm.text import loading as tokenizers
    from wgfuse.llm.text import portable_chat, portable_tokenizer

    preparation, given = Preparation(quantize, cache, context), cast(Any, sampling)
    if sampling.get("stop_ids") is not None:
        raise TypeError("A page stops at the model's own tokens, so it takes no `stop_ids`.")
    options.sampling_from(given, {})
    if max_tokens is not None:
        whole_number("max_tokens", max_tokens, least=1)
    _check_place(index := expanded(folder) / "index.html")

    check = functools.partial(portable.context_of, preparation)
    stored = open_model(name_or_path, revision, progress, check)
    if (tokenizer := tokenizers.of(stored)) is None:
        raise ModelError(tokenizers.absence(stored.name, stored.folder))
    vocabulary = tokenizer.backend.to_str()
    portable_tokenizer.check(json.loads(vocabulary))
    chat = portable_chat.describe(tokenizer, system)
    model = portable.PortableModel(stored, preparation)

    files = ModelFiles(index.parent)
    try:
        with loading.bar("Writing", model.words, progress) as advance:
            shards = list(files.add_shards(model.contents(), advance))
        manifest = {
            "tokenizer": files.add("tokenizer", ".json", vocabulary.encode()),
            "engines": {
                kind: files.add_json(kind, model.describe(kind)) for kind in model.programs
            },
            "shards": shards,
            "chat": chat,
            "stopIds": sorted({*stored.stop_ids, *tokenizer.stop_ids}),
        }
        start = options.sampling_from(given, stored.sampling)
        data = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "name": stored.name,
            "system": system or "",
            "fields": _fields(start, sampling.get("seed") is not None, max_tokens),
            "manifest": files.add_json("manifest", manifest),
        }
        write_atomically(index, pages.page("chat", data, connects=pages.OWN_ORIGIN))
    except BaseException:
        files.undo()
        raise
    files.keep()


def _check_place(index: Path) -> None:
    if index.parent.exists() and not index.parent.is_dir():
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(index.parent))
    if index.exists() and f'"format":"{FORMAT}"'.encode() not in index.read_bytes():
        raise ValueError(f"{index} is not a chat page of wgfuse's. Choose another folder.")


def _fields(sampling: Sampling, seeded: bool, max_tokens: int | None) -> list[dict[str, Any]]:
    """`Field` in static/shared/fields.js."""
    from wgfuse.llm.sampling import RANGES

    values = dataclasses.asdict(sampling)
    values |= {"seed": sampling.seed % 2**64 if seeded else "", "max_tokens": max_tokens or ""}
    limits = {**RANGES, "top_k": (0, 2**32 - 1), "seed": (), "max_tokens": (1, 2**32 - 1)}
    kinds = {"top_k": "int", "max_tokens": "int", "seed": "seed"}
    labels = {"top_k": "Top-k", "top_p": "Top-p"}
    return [
        {
            "key": key,
            "label": labels.get(key, key.replace("_", " ").capitalize()),
            "kind": kinds.get(key, "float"),
            "value": str(value).removesuffix(".0"),
            "limits": limits[key],
            "blank": {"seed": "random", "max_tokens": "no limit"}.get(key, ""),
        }
        for key, value in values.items()
    ]
