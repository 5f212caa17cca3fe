"""Tells a path from a hub name, so that a mistyped path is never sent to the network."""

from __future__ import annotations

import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from wgfuse.core.errors import ModelError
from wgfuse.core.files import expanded

SCHEME = "hf://"
_WORD = r"\w(?:[\w.-]{0,94}\w)?"
HUB_NAME = re.compile(
    rf"(?P<repo>{_WORD}/{_WORD})(?::(?P<quantisation>[\w.-]+)|/(?P<file>.+\.gguf))?",
    re.ASCII | re.IGNORECASE,
)
FILE_ENDINGS = ".gguf", ".safetensors", ".json", ".bin", ".pt", ".pth"
SPELLINGS = "A model on the hub is named org/repo, org/repo:Q4_K_M or org/repo/file.gguf."


@dataclass(frozen=True)
class LocalSource:
    path: Path
    quantisation: str | None = None


@dataclass(frozen=True)
class HubSource:
    name: str
    repo: str
    quantisation: str | None
    file: str | None


def parse_source(source: str | os.PathLike[str]) -> LocalSource | HubSource:
    text = os.fspath(source)
    if not text.strip():
        raise ModelError(f"No model was named. Give a folder or a file. {SPELLINGS}")
    if text.startswith(SCHEME):
        if hub := _hub_source(text.removeprefix(SCHEME)):
            return hub
        raise ModelError(f"{text} is not a valid name. {SPELLINGS}")
    if "://" in text:
        raise ModelError(f"{text} is a web address, not a model's name. {SPELLINGS}")
    # Unlike pathlib's, these functions do not raise for a name that no file could have.
    path = expanded(text)
    if os.path.exists(path):  # noqa: PTH110
        return LocalSource(path)
    folder, colon, quantisation = str(path).rpartition(":")
    if colon and re.fullmatch(r"[\w.-]+", quantisation) and _is_folder(folder):
        return LocalSource(Path(folder), quantisation)

    hub = _hub_source(text) if isinstance(source, str) else None
    if hub and not hub.repo.lower().endswith(FILE_ENDINGS):
        if not _is_folder(path.parts[0]):
            return hub
        advice = f"For the model of that name on the hub, write {SCHEME}{text}."
    else:
        advice = SPELLINGS if isinstance(source, str) and text[0].isalnum() else ""
    raise ModelError(f"There is no file or folder {text}. {_suggestion(path)}{advice}".strip())


def _hub_source(text: str) -> HubSource | None:
    match = HUB_NAME.fullmatch(text)
    if not match or "--" in match["repo"] or ".." in match["repo"]:
        return None
    return HubSource(text, match["repo"], match["quantisation"], match["file"])


def _is_folder(path: str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def _suggestion(path: Path) -> str:
    try:
        close = difflib.get_close_matches(
            path.name, [p.name for p in path.parent.iterdir()], 1, 0.8
        )
    except (OSError, ValueError):
        return ""
    return f"Did you mean {path.parent / close[0]}? " if close and close[0] != path.name else ""
