"""Keeps the CPU's machine code on disk. Whatever goes wrong here only costs a compilation.

An entry is a SHA-256 checksum followed by an object file. The checksum covers the entry's key too,
so code is never run under another kernel's name.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wgfuse.core.files import cache_folder, replacing

# Each of 16 folders is pruned by itself, so that a write looks at few files.
FOLDER_BYTES = 8 * 2**20
LEAST_BYTES = 2**15  # A smaller file counts as this, which bounds their number.

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cached(inputs: str, make: Callable[[], bytes]) -> bytes:
    """Returns what `make` does, from the disk if it can. `inputs` must determine the result."""
    key = hashlib.sha256(inputs.encode()).hexdigest()
    path = _path_for(key)
    code = _read(path) if path else None
    if code is None:
        code = make()
        if path and _CHECKSUM_BYTES + len(code) <= FOLDER_BYTES:
            _write(path, code)
    return code


def _path_for(key: str) -> Path | None:
    try:
        root = cache_folder() / "cpu"
        for folder in root, root / key[0]:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        return root / key[0] / key if _is_private(root) else None
    except (OSError, RuntimeError):  # The second is for a user who has no home.
        return None


def _is_private(folder: Path) -> bool:
    """Whoever can write there chooses what this process runs."""
    status = folder.stat()
    return os.name == "nt" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            checksum, code = file.read(_CHECKSUM_BYTES), file.read(FOLDER_BYTES)
    except OSError:
        return None
    if checksum != _checksum(path, code):
        return None
    with suppress(OSError):
        os.utime(path)
    return code


def _write(path: Path, code: bytes) -> None:
    with suppress(OSError):
        with replacing(path) as file:
            file.write(_checksum(path, code) + code)
        _prune(path.parent)


def _prune(folder: Path) -> None:
    """Removes what has gone longest without use. Other processes may be doing the same."""
    entries, total = [], 0
    for path in folder.iterdir():
        with suppress(OSError):
            status = path.stat()
            entries.append((status.st_mtime_ns, max(status.st_size, LEAST_BYTES), path))
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > FOLDER_BYTES:
            with suppress(OSError):
                path.unlink()
