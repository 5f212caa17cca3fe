"""Finds a model's tokenizer, in its folder or in its GGUF file's metadata."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tokenizers

from wgfuse.core.errors import ModelError
from wgfuse.core.extras import MissingExtra
from wgfuse.llm.formats.stored import StoredModel
from wgfuse.llm.text import folder_files, gguf_vocabulary
from wgfuse.llm.text.tokenizer import Tokenizer

OLDER_FILES = ("tokenizer.model", "vocab.json", "merges.txt", "tekken.json")


def of(stored: StoredModel) -> Tokenizer | None:
    return from_folder(stored.folder) if stored.folder else from_gguf(stored.metadata)


def from_folder(folder: Path) -> Tokenizer | None:
    """None without a tokenizer.json. The model still works on ids: see `absence`."""
    path = folder / "tokenizer.json"
    if not path.exists():
        return None
    with _as_model_error(str(path)):
        backend = folder_files.read_backend(path)
    with _as_model_error(
        f"{folder / 'tokenizer_config.json'}, or special_tokens_map.json beside it,"
    ):
        return folder_files.configured(backend, folder)


def from_gguf(metadata: Mapping[str, Any]) -> Tokenizer | None:
    """None if the file has no vocabulary."""
    if metadata.get("tokenizer.ggml.model") in ("none", "no_vocab"):
        return None
    with _as_model_error("The GGUF file's vocabulary"):
        if len(metadata.get("tokenizer.ggml.tokens", ())) == 0:
            return None
        return gguf_vocabulary.build(metadata)


def absence(name: str, folder: Path | None) -> str:
    """What to tell someone who gives text to a model for which `of` found no tokenizer."""
    if folder is None:
        return f"{name} has no vocabulary."
    if found := [file for file in OLDER_FILES if (folder / file).exists()]:
        return (
            f"{folder} has {' and '.join(found)}, but wgfuse reads only tokenizer.json. To write "
            "one, load the folder with transformers' AutoTokenizer and call `save_pretrained`."
        )
    return (
        f"{folder} has no tokenizer.json, so the model cannot read or write text. Copy "
        "tokenizer.json and tokenizer_config.json there from the model that it was made from."
    )


@contextmanager
def _as_model_error(source: str) -> Iterator[None]:
    """`tokenizers` reports bad data as a bare Exception, or as a panic, which is not even that."""
    if not tokenizers.__version__.startswith("0."):
        raise MissingExtra(
            f'tokenizers {tokenizers.__version__} is too new. Run: pip install "tokenizers<1"'
        )
    try:
        yield
    except (ModelError, MemoryError):
        raise
    except OSError as error:
        raise ModelError(f"{source} cannot be read: {error.strerror}.") from None
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        problem = str(error).rstrip(".")
        raise ModelError(f"{source} is damaged: {problem}. Download the model again.") from None
