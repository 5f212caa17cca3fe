"""Writing a file so that a reader finds the old one or the new one, never a part."""

import errno
import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


def expanded(path: FilePath) -> Path:
    """With `~` as the home folder. `Path.expanduser` raises on a name such as "~$a.xlsx"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_folder() -> Path:
    """For what is safe to delete. It may not exist yet."""
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(base or Path.home() / ".cache") / "wgfuse"


def write_atomically(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft, which takes the place of `path` once it is whole and on the disk."""
    target = _target_of(path)
    draft = target.parent / f".{target.name}.{secrets.token_hex(4)}.tmp"
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Those that a process left behind when it was killed."""
    path = _target_of(path)
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
        draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Raises now what writing `path` would raise after the work is done."""
    folder = _target_of(path).parent
    for code, failed in (
        (errno.EISDIR, path.is_dir()),
        (errno.ENOENT, not folder.is_dir()),
        (errno.EACCES, not os.access(folder, os.W_OK)),
    ):
        if failed:
            raise OSError(code, os.strerror(code), str(path))


def _target_of(path: Path) -> Path:
    """A link stays a link, and no draft may take the place of a device or a pipe."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise OSError(errno.EINVAL, "It is not an ordinary file", str(path))
    return Path(os.path.realpath(path))
