"""The files beside a chat page. Each is named by its digest, so no cache can hold a stale one."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from wgfuse.core.files import replacing
from wgfuse.core.program import Words

FOLDER = "files"
SHARD_WORDS = 2**22  # 16 MiB, which is within every common host's limit on a file.

_OURS = re.compile(r"\.?[a-z]+(-\d{4,})?-[0-9a-f]{16}\.(bin|json)(\.[0-9a-f]{8}\.tmp)?")

File = dict[str, Any]  # `File` in static/chat/files.js.


class ModelFiles:
    def __init__(self, page_folder: Path) -> None:
        self._folder = page_folder / FOLDER
        self._folder.mkdir(parents=True, exist_ok=True)
        self._earlier = self._present()
        self._written: set[Path] = set()

    def add(self, stem: str, suffix: str, data: bytes) -> File:
        digest = hashlib.sha256(data).hexdigest()
        self._written.add(path := self._folder / f"{stem}-{digest[:16]}{suffix}")
        with replacing(path) as file:
            file.write(data)
        return {"path": f"{FOLDER}/{path.name}", "bytes": len(data), "sha256": digest}

    def add_json(self, stem: str, data: object) -> File:
        return self.add(stem, ".json", json.dumps(data, separators=(",", ":")).encode())

    def add_shards(
        self, pieces: Iterable[tuple[str, int, Words]], advance: Callable[[int], object]
    ) -> Iterator[File]:
        """Each has its `parts`, end to end: a buffer, an offset in it, and a count of words."""
        for number, shard in enumerate(_in_shards(pieces), 1):
            data = b"".join(words.astype("<u4", copy=False).tobytes() for *_, words in shard)
            parts = [(buffer, offset, len(words)) for buffer, offset, words in shard]
            yield self.add(f"weights-{number:04}", ".bin", data) | {"parts": parts}
            advance(len(data) // 4)

    def commit(self) -> None:
        """The new page is in place, so an earlier one's files can go."""
        for path in self._earlier - self._written:
            path.unlink(missing_ok=True)

    def roll_back(self) -> None:
        for path in self._written - self._earlier:
            path.unlink(missing_ok=True)

    def _present(self) -> set[Path]:
        return {path for path in self._folder.iterdir() if _OURS.fullmatch(path.name)}


def _in_shards(pieces: Iterable[tuple[str, int, Words]]) -> Iterator[list[tuple[str, int, Words]]]:
    shard, space = [], SHARD_WORDS
    for buffer, offset, words in pieces:
        while len(words):
            taken = min(len(words), space)
            shard.append((buffer, offset, words[:taken]))
            offset, words, space = offset + taken, words[taken:], space - taken
            if not space:
                yield shard
                shard, space = [], SHARD_WORDS
    if shard:
        yield shard
