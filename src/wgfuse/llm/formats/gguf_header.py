"""Parses a GGUF file's header, believing no count that the file is too short to back.

`gguf.GGUFReader` makes several arrays for each token of the vocabulary, and needs a local file.
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import Any, NoReturn

import gguf

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats.fields import ConfigFields, quoted
from wgfuse.llm.formats.files import Entry, ModelFile, entry_at, first_bytes, require_length
from wgfuse.llm.json_files import refuse_placeholder
from wgfuse.llm.tensor import TYPES, Type

MAGIC = b"GGUF"
VERSIONS = 2, 3
MAX_BYTES = 2**27  # Of a header. The largest vocabularies take about a tenth of this.
MAX_ITEMS = 2**23  # In all its lists together, since each becomes a Python object.
MAX_DEPTH = 4  # Of lists in lists.
MAX_DIMENSIONS = 4
CHUNK = 2**20

Kind = gguf.GGUFValueType
SCALARS: dict[int, str] = {
    Kind.UINT8: "<B",
    Kind.INT8: "<b",
    Kind.UINT16: "<H",
    Kind.INT16: "<h",
    Kind.UINT32: "<I",
    Kind.INT32: "<i",
    Kind.UINT64: "<Q",
    Kind.INT64: "<q",
    Kind.FLOAT32: "<f",
    Kind.FLOAT64: "<d",
    Kind.BOOL: "<?",
}
TYPE_NAMES = {kind.value: kind.name for kind in Type}


@dataclass(frozen=True)
class GgufHeader:
    fields: ConfigFields
    entries: dict[str, Entry]


def read_header(file: ModelFile) -> GgufHeader:
    start = first_bytes(file)
    refuse_placeholder(file.name, start)
    if not start.startswith(MAGIC):
        raise ModelError(f"{file.name} is not a GGUF file.")
    cursor = _Cursor(file)
    cursor.take(len(MAGIC))
    if (version := cursor.integer(4)) not in VERSIONS:
        which = "big-endian GGUF" if version >> 24 in VERSIONS else f"GGUF version {version}"
        raise ModelError(f"{file.name} is {which}. wgfuse reads little-endian versions 2 and 3.")
    tensors, keys = cursor.count(), cursor.count()
    values: dict[str, Any] = {}
    for _ in range(keys):
        if (key := cursor.text()) in values:
            cursor.fail(f"it gives {quoted(key)} twice")
        values[key] = cursor.value(cursor.integer(4))
    records: dict[str, tuple[tuple[int, ...], int, int]] = {}
    for _ in range(tensors):
        if (name := cursor.text()) in records:
            cursor.fail(f"it lists {quoted(name)} twice")
        if (dimensions := cursor.integer(4)) > MAX_DIMENSIONS:
            cursor.fail(f"{quoted(name)} has {dimensions:,} dimensions")
        shape = tuple(cursor.integer(8) for _ in range(dimensions))[::-1]
        records[name] = shape, cursor.integer(4), cursor.integer(8)

    fields = ConfigFields(values, file.name)
    alignment = fields.integer("general.alignment", gguf.GGUF_DEFAULT_ALIGNMENT)
    data = cursor.position + -cursor.position % alignment
    require_length(file, data + max((offset for *_, offset in records.values()), default=-data))
    entries, end = {}, 0
    for name, (shape, kind, offset) in sorted(records.items(), key=lambda item: item[1][2]):
        if offset % alignment or offset < end:
            cursor.fail(f"{quoted(name)} is out of place")
        if kind in TYPES:
            entries[name] = entry_at(file, name, data + offset, Type(kind), shape)
            block, block_bytes = gguf.GGML_QUANT_SIZES[Type(kind)]
            end = offset + math.prod(shape) // block * block_bytes
        else:
            entries[name] = Entry(file.name, shape, None, TYPE_NAMES.get(kind, f"number {kind}"))
    return GgufHeader(fields, entries)


class _Cursor:
    """Reads ahead by chunks, since each read of a file on the hub is a request."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.data = bytearray()
        self.position = 0
        self.items = 0

    def fail(self, cause: str) -> NoReturn:
        raise ModelError(f"{self.file.name} is damaged: {cause}. Download it again.")

    def take(self, count: int) -> bytearray:
        start, stop = self.position, self.position + count
        if stop > (held := len(self.data)):
            require_length(self.file, stop)
            if stop > MAX_BYTES:
                self.fail(f"its header claims more than {MAX_BYTES >> 20} MiB")
            wanted = min(max(stop, 2 * held, CHUNK), self.file.size)
            self.data += self.file.read(held, wanted - held).data
        self.position = stop
        return self.data[start:stop]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def count(self) -> int:
        self.items += (count := self.integer(8))
        if self.items > MAX_ITEMS:
            self.fail(f"its header claims {self.items:,} items")
        return count

    def text(self) -> str:
        # Some vocabularies hold tokens that are half a character.
        return self.take(self.integer(8)).decode("utf-8", "replace")

    def value(self, kind: int, depth: int = 0) -> Any:
        if layout := SCALARS.get(kind):
            return struct.unpack(layout, self.take(struct.calcsize(layout)))[0]
        if kind == Kind.STRING:
            return self.text()
        if kind != Kind.ARRAY or depth == MAX_DEPTH:
            self.fail(f"its header has a value of the unknown type {kind}")
        kind, count = self.integer(4), self.count()
        if layout := SCALARS.get(kind):
            layout = f"<{count}{layout[1]}"
            return list(struct.unpack(layout, self.take(struct.calcsize(layout))))
        if kind == Kind.STRING:
            return [self.text() for _ in range(count)]
        return [self.value(kind, depth + 1) for _ in range(count)]
