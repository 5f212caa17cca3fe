"""`export_model`: a language model as a chat page, in a folder for any file host."""

from __future__ import annotations

import dataclasses
import errno
import functools
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from wgfuse.core import checks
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
    """Writes a chat page that runs a language model on the GPU of whoever opens it.

    The folder gets `index.html`, and `files/` with the weights and the tokenizer. Put it on any
    static host with HTTPS, or try it with `python -m http.server`. Conversations never leave the
    browser's tab. Exporting needs the `llm` extra, but no GPU.

    Args:
        folder: Where to write. It is made if it is missing. An earlier export there goes on
            working until this one is complete, and is then replaced.
        name_or_path: A model's name on the Hugging Face Hub, a folder with its files, or a GGUF
            file.
        quantize: `"int8"` or `"int4"` converts the weights, which makes the download smaller and
            the replies a little less accurate. `None` keeps them as they are stored.
        cache: How the page keeps attention's keys and values: `"f16"`, or `"int8"`, which needs
            about half of the memory.
        context: The most tokens that a conversation may have. The default is the model's own
            limit, or as many as a browser's buffers can hold.
        revision: A branch, tag or commit on the Hugging Face Hub.
        system: The system message that the page starts with.
        max_tokens: The limit on a reply's tokens that the page starts with. `None` is no limit.
        progress: Whether to show progress bars. `None` shows them at a terminal.
        **sampling: What the page's other settings start as: `temperature`, `top_k`, `top_p`,
            `repetition_penalty`, `presence_penalty`, `frequency_penalty` and `seed`, as for
            [`Model.generate`][wgfuse.llm.Model.generate].

    Raises:
        ModelError: If the model cannot be read, or if a page could not build exactly the prompts
            that Python does from its tokenizer and chat template.
        TypeError: If an option is unknown, or has the wrong type.
        ValueError: If an option is out of range, or if the folder has an `index.html` that is not
            a chat page of wgfuse's.
    """
    # These need the `llm` extra, so they are not imported at the top.
    from wgfuse.llm import loading, options, portable
    from wgfuse.llm.formats.opening import open_model
    from wgfuse.llm.load_options import LoadOptions
    from wgfuse.llm.text import loading as tokenizers
    from wgfuse.llm.text import portable_chat, portable_tokenizer

    load_options, given = LoadOptions(quantize, cache, context), cast(Any, sampling)
    if sampling.get("stop_ids") is not None:
        raise TypeError("A page stops at the model's own tokens, so it takes no `stop_ids`.")
    options.sampling_from(given, {})
    if max_tokens is not None:
        max_tokens = checks.integer("max_tokens", max_tokens, least=1)
    _check_place(index := expanded(folder) / "index.html")

    check = functools.partial(portable.context_of, load_options)
    stored = open_model(name_or_path, revision, progress, check)
    if (tokenizer := tokenizers.of(stored)) is None:
        raise ModelError(tokenizers.absence(stored.name, stored.folder))
    vocabulary = tokenizer.backend.to_str()
    portable_tokenizer.check(json.loads(vocabulary))
    chat = portable_chat.describe(tokenizer, system)
    model = portable.PortableModel(stored, load_options)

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
        files.roll_back()
        raise
    files.commit()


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
