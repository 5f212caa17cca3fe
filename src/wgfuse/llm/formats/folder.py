"""`Folder`: where a model's files are. The hub's repositories are folders that fill on demand."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats.fields import quoted
from wgfuse.llm.formats.files import LocalFile, ModelFile

# The small files that go with weights in safetensors or MLC's format.
COMPANIONS = (
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
)
OLD_TOKENIZER = "tokenizer.model", "vocab.json", "merges.txt"


class Folder:
    def __init__(self, path: Path, label: str, names: Iterable[str]) -> None:
        self.path = path
        self.label = label  # For messages.
        self.names = sorted(names)

    def matching(self, *patterns: str) -> list[str]:
        return [name for name in self.names if any(fnmatchcase(name, p) for p in patterns)]

    def fetch(self, names: Collection[str]) -> None:
        """Sees to it that these files lie under `path`."""

    def peek(self, name: str) -> ModelFile:
        """A file that can be read in part without fetching it."""
        return LocalFile(self.path / name)

    def fetched(self, name: str) -> Path:
        self.fetch([name])
        return self.path / name

    def fetch_companions(self) -> None:
        old = () if "tokenizer.json" in self.names else OLD_TOKENIZER
        self.fetch(self.matching(*COMPANIONS, *old))


def local_folder(path: Path) -> Folder:
    try:
        return Folder(path, str(path), [file.name for file in path.iterdir()])
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from None


def stays_inside(name: str) -> bool:
    """Whether the name leads to somewhere in its own folder, on every operating system."""
    parts = name.split("/")
    return name.isprintable() and not set(name) & set("\\:") and all(p.strip(". ") for p in parts)


def inner_name(name: str, index: object) -> str:
    if not stays_inside(name):
        raise ModelError(f"{index} names the file {quoted(name)}, which is outside its folder.")
    return name
