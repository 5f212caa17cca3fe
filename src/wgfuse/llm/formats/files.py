"""A file of weights, read a range at a time, and a tensor that lies in one."""

from __future__ import annotations

import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import gguf
import numpy as np

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats.fields import quoted
from wgfuse.llm.tensor import Bytes, Tensor, Type


class ModelFile(Protocol):
    """On a disk, or still on the hub."""

    name: str  # For messages.
    size: int

    def read(self, offset: int, count: int) -> Bytes: ...


class LocalFile:
    """Opened anew for each read, so that threads share nothing and no page stays mapped."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.path = path.absolute()
        try:
            status = path.stat()
        except FileNotFoundError:
            raise ModelError(f"{path} is missing. Download it again.") from None
        except OSError as error:
            raise ModelError(f"{path} cannot be read: {error.strerror}.") from None
        if not stat.S_ISREG(status.st_mode):
            raise ModelError(f"{path} is not a file.")
        self.size = status.st_size
        self._modified = status.st_mtime_ns

    def read(self, offset: int, count: int) -> Bytes:
        data = np.empty(count, np.uint8)
        try:
            with self.path.open("rb") as file:
                file.seek(offset)
                done = file.readinto(data.data)
                status = os.fstat(file.fileno())
        except OSError as error:
            raise ModelError(f"{self.name} cannot be read: {error.strerror}.") from None
        if (done, status.st_size, status.st_mtime_ns) != (count, self.size, self._modified):
            raise ModelError(f"{self.name} has changed since it was opened. Load the model again.")
        return data


def first_bytes(file: ModelFile) -> bytes:
    """Enough to tell what kind of file it is."""
    return file.read(0, min(file.size, 256)).tobytes()


def require_length(file: ModelFile, length: int) -> None:
    if file.size < length:
        raise ModelError(
            f"{file.name} is cut short or damaged: it has {file.size:,} bytes, and needs at least "
            f"{length:,}. Download it again."
        )


@dataclass(frozen=True)
class Entry:
    """A tensor as its file lists it, before anything has said what it is for."""

    file: str
    shape: tuple[int, ...]
    tensor: Tensor | None  # None if wgfuse cannot read its type, which matters only if it is used.
    type_name: str


def entry_at(file: ModelFile, name: str, offset: int, kind: Type, shape: tuple[int, ...]) -> Entry:
    """A tensor whose rows lie one after another."""
    if len(shape) not in (1, 2):
        return Entry(file.name, shape, None, kind.name)
    rows, columns = (1, *shape)[-2:]
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    if columns % block:
        raise ModelError(
            f"In {file.name}, {quoted(name)} has rows of {columns:,}, "
            f"which {kind.name} blocks of {block} cannot hold."
        )
    row_bytes = columns // block * block_bytes
    require_length(file, offset + rows * row_bytes)

    def read(start: int, stop: int) -> Bytes:
        if not 0 <= start <= stop <= rows:
            raise IndexError(f"{name} has {rows} rows, and so not {start} to {stop}.")
        data = file.read(offset + start * row_bytes, (stop - start) * row_bytes)
        return data.reshape(stop - start, row_bytes)

    return Entry(file.name, shape, Tensor(kind, rows, columns, read), kind.name)
