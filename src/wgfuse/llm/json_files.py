"""Reads the JSON files that come with a model, whatever editor last saved them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from wgfuse.core.errors import ModelError

MAX_BYTES = 2**27  # The largest tokenizers have about a quarter of this.


def read_json(path: Path) -> dict[str, Any]:
    """The object that the file holds, in UTF-8, UTF-16 or UTF-32, with or without a BOM."""
    try:
        if path.exists() and not path.is_file():  # To open a pipe would be to wait for ever.
            raise ModelError(f"{path} is not a file.")
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path} is too large for a JSON file: over {MAX_BYTES >> 20} MiB.")
        data = path.read_bytes()
    except FileNotFoundError:
        raise ModelError(f"{path} is missing.") from None
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from None
    refuse_placeholder(path, data[:256])
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise ModelError(f"{path} must hold a JSON object, in braces.")
    return value


def refuse_placeholder(path: Path | str, start: bytes) -> None:
    """Recognises, by its first bytes, what a failed download leaves in place of a file."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not start:
        raise ModelError(f"{path} is empty. Download it again.")
    if text.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    if text.startswith((b"<!doctype", b"<html", b"<?xml")):
        raise ModelError(f"{path} is a web page, not the file itself. Download it again.")
