"""Takes live arguments apart: their structure for the compiler, and their numbers for a buffer.

The descriptions of numbers and arrays are cached, which saves making them at each call, and lets
the cache of kernels recognise them by their identity.
"""

from __future__ import annotations

import functools
import math
import struct
from array import array as Array
from collections.abc import Callable, Hashable, Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.compiler.dtypes import DType
from wgfuse.compiler.frontend.live.introspection import attribute_names
from wgfuse.compiler.inputs import (
    ArrayInput,
    Buffer,
    Builtin,
    ColumnInput,
    Computed,
    Group,
    Input,
    Listing,
    Origin,
    Static,
    Word,
)
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library import LIBRARY
from wgfuse.compiler.library.wgfuse.tally import Bins
from wgfuse.core.formula import Formula, Tree
from wgfuse.core.precision import Precision
from wgfuse.core.program import VECTOR_WORDS, Words
from wgfuse.core.random import Purpose, Random, Stream
from wgfuse.core.tally import LIMBS, Tally
from wgfuse.core.words import compact_dtype, stored_dtype, struct_code, to_words, words_of
from wgfuse.fusion.columns import Numbers, RecordColumns, are_alike, columns_of
from wgfuse.fusion.device_array import DeviceArray, plain_array
from wgfuse.fusion.rows import Rows
from wgfuse.runtime.device import Device
from wgfuse.runtime.resident import ResidentArray

MAX_DEPTH = 32
# A longer list of items that are alike travels as arrays, so its length may vary freely.
LONG_LIST = 16

INPUTS = Buffer("inputs")
RESULTS = Buffer("results", writable=True)
TALLIES = Buffer("tallies", writable=True, limbs=LIMBS)

INT32, INT64 = range(-(2**31), 2**31), range(-(2**63), 2**63)
_INTEGERS, _SCALARS = (int, np.int64), (np.bool_, np.integer, np.floating)
_NOT_SEQUENCES = np.ndarray, DeviceArray, str, bytes, memoryview


Source = Words | ResidentArray


class Attachment(NamedTuple):
    """An array argument. The word at `offset` must say at which element of `buffer` it starts."""

    buffer: Buffer
    offset: int
    stored: np.dtype[Any]
    width: int  # The words of an element.
    row_words: int | None  # None if all rows share it.
    alignment: int  # In words.

    def start_from(self, word: int) -> int:
        """The first word from there on at which it may start."""
        return word + -word % self.alignment


@dataclass(frozen=True, eq=False)
class Streams:
    """Which stream of a `Random` each thread gets."""

    row: Input
    generation: Input
    purpose: Purpose


_BY_THREAD = Streams(Builtin.THREAD, Static(0), Purpose.MAP)


class Arguments:
    """Collects the numbers of one call. Scalars come first in the buffer, and arrays after them."""

    def __init__(
        self,
        buffer: Buffer = INPUTS,
        spare_bindings: int = 0,
        precision: Precision = None,
        packed: bool = False,
    ) -> None:
        """Unless they are `packed`, arrays start where a kernel can load them as vectors."""
        self._packed = packed
        self.precision = precision
        self.buffer = buffer
        self.streams = _BY_THREAD
        self.words = Array("I")
        self.numbers: list[Word] = []  # All but the lengths and the offsets of arrays.
        self.lengths: list[int] = []  # The indices of the words that hold those lengths.
        self.attachments: list[Attachment] = []
        self.arrays: list[object] = []  # For each attachment, the array that it stands for.
        self.sources: list[Source] = []  # For each attachment, the words of that array.
        # What the arrays add to the buffer: for all rows, with any padding, and for each one.
        self.shared_words = self.row_words = 0
        self.randoms: dict[int, Input] = {}
        self.tallies: list[tuple[Tally, slice]] = []  # With their words in `TALLIES`.
        self.tally_words = 0
        self.opaque: list[object] = []  # What was not taken apart.
        self.formulas: dict[Word, Tree] = {}
        self.residents = 0
        self.device: Device | None = None  # That of the first `DeviceArray`.
        self._values: dict[int, object] = {}
        self._spare_bindings = spare_bindings
        self._ancestors: list[object] = []
        self._described: dict[int, tuple[object, Input]] = {}  # One object stays one object.
        self._serials: dict[int, int] = {}
        self._split: dict[int, tuple[Input, int]] = {}

    def value_of(self, word: Word) -> object:
        return self._values[word.index]

    def word(self, value: Any) -> Word:
        """A run-time number."""
        cls: Any = type(value)
        if cls is Formula:
            self.formulas[word := self.word(value.value)] = value.tree
            return word
        short = cls is not float and isinstance(value, _INTEGERS) and int(value) in INT32
        word, encode = _scalar(self.buffer.name, len(self.words), cls, short, self.precision)
        self.words.frombytes(encode(value))
        self._values[word.index] = value
        self.numbers.append(word)
        return word

    def reserve(self, value: int = 0) -> int:
        """Adds a word for a count or an offset, and returns its index."""
        index = len(self.words)
        self.words.append(value)
        self._values[index] = value
        return index

    def _length(self, sized: Sized) -> Word:
        self.lengths.append(index := self.reserve(len(sized)))
        return integer_at(self.buffer.name, index)

    def shared(self, value: object, name: str | int) -> Input:
        """An argument that all rows see whole. Errors call it by its name, or by its number."""
        try:
            return self._describe(value)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"{_title(name)} cannot go into a kernel: {error}") from None

    def rows(self, value: object, name: str | int, row: Input) -> tuple[Input, int]:
        """An argument of which each thread gets one row, and the number of rows."""
        try:
            if isinstance(value, range):
                first, last = (value[0], value[-1]) if value else (0, 0)
                if not (first in INT64 and last in INT64 and last - first in INT64):
                    raise OverflowError(f"{value} does not fit in a kernel's 64-bit integers.")
                step = 1 if first == last else value.step
                return Computed(_term, (self.word(first), self.word(step), row)), len(value)
            if id(value) not in self._split:  # One batch that is passed twice gives one row.
                self._split[id(value)] = self._rows(value)
            return self._split[id(value)]
        except (TypeError, OverflowError, ValueError) as error:
            raise type(error)(f"{_title(name)} cannot be split into rows: {error}") from None

    def _rows(self, value: object) -> tuple[Input, int]:
        if not isinstance(value, _NOT_SEQUENCES) and isinstance(value, Sequence):
            batch = value if isinstance(value, list | tuple) else list(value)
            return Rows(self, batch).describe(), len(batch)
        array = value if isinstance(value, DeviceArray) else plain_array(value)
        if array.ndim == 0:
            raise TypeError(
                f"it must be an array, a list or a range, not {type(value).__name__}. To pass it "
                "to every row, give None in its place in `in_axes`."
            )
        if array.dtype.kind == "c":
            z: Any = LIBRARY.surrogate(array)
            parts = (inputs.Row(self._tensor(part, 0, False)) for part in (z.real, z.imag))
            return Group(type(z), tuple(enumerate(parts))), len(array)
        return inputs.Row(self._tensor(array, 0, False)), len(array)

    def columns(
        self, found: Numbers | RecordColumns, length: int | Word, origin: Origin | None = None
    ) -> ColumnInput | Group:
        """A `length` that is not a `Word` says that the first axis is split into rows."""
        if isinstance(found, RecordColumns):
            inner = (self.columns(column, length, origin) for column in found.columns)
            return Group(found.cls, tuple(enumerate(inner)))
        plain = None if found.plain is None else self._tensor(found.plain, length, True)
        return ColumnInput(
            self._tensor(found.array, length, found.listed, origin), found.classes, plain
        )

    def new_origin(self, owned: bool) -> Origin:
        """An origin for a part of a row, which stands for no single live object."""
        serial = self._serials[-1 - len(self._serials)] = len(self._serials)
        return Origin(serial, owned, 0)

    def contents(self) -> Words:
        """The whole buffer, where there are no rows and no spare bindings."""
        pieces = [np.array(self.words, np.uint32)]
        size = len(self.words)
        for attachment, source in zip(self.attachments, self.sources, strict=True):
            start = attachment.start_from(size)
            pieces[0][attachment.offset] = start // attachment.width
            pieces.append(np.zeros(start - size, np.uint32))
            pieces.append(source.download() if isinstance(source, ResidentArray) else source)
            size = start + source.size
        return np.concatenate(pieces)

    def _describe(self, value: Any) -> Input:
        cls = type(value)
        if cls is float or cls is bool or cls is Formula or (cls is int and value in INT64):
            return self.word(value)
        if isinstance(value, Enum) or (isinstance(value, int) and _wide(value)):
            return Static(value)
        if isinstance(value, _SCALARS):
            return self.word(value)
        if id(value) not in self._described:
            described = self._structure(value)
            if isinstance(described, Static):
                self.opaque.append(value)
                return described
            self._described[id(value)] = value, described
        return self._described[id(value)][1]

    def _structure(self, value: object) -> Input:
        if isinstance(value, DeviceArray) or (
            type(value) is np.ndarray and value.ndim and value.dtype.kind != "c"
        ):
            return self._tensor(value, self._length(value), False, self._origin(value))
        if isinstance(value, Random):
            return self._random(value)
        if isinstance(value, Tally):
            return self._tally(value)
        if isinstance(value, Stream):
            raise TypeError("it is one row's stream. Pass the `wgfuse.Random` itself.")
        if isinstance(value, np.random.Generator | np.random.RandomState):
            raise TypeError("NumPy's generators run on the CPU. Pass `wgfuse.Random(seed)`.")
        if (surrogate := LIBRARY.surrogate(value)) is not None:
            return self._describe(surrogate)
        if isinstance(value, np.ndarray):
            if (array := plain_array(value)).ndim == 0:
                return self._describe(array[()])
            return self._tensor(array, self._length(array), False, self._origin(value))
        if hasattr(type(value), "__array__") and not isinstance(value, Surrogate):
            raise TypeError(f"it is a {type(value).__name__}. Convert it with `np.asarray`.")
        if type(value) is list and len(value) > LONG_LIST and are_alike(value):
            found = columns_of(value, (len(value),), self.precision)
            return Listing(self.columns(found, self._length(value)), self._origin(value))
        items = items_of(value)
        if items is None or any(value is ancestor for ancestor in self._ancestors):
            return Static(value)
        if len(self._ancestors) >= MAX_DEPTH:
            raise TypeError(f"it is nested over {MAX_DEPTH} deep.")
        self._ancestors.append(value)
        origin = None if isinstance(value, tuple | Surrogate) else self._origin(value)
        members = tuple((key, self._member(value, item)) for key, item in items)
        self._ancestors.pop()
        return Group(type(value), members, origin)

    def _origin(self, value: object) -> Origin:
        """A row may change objects and dicts, and all that they hold, but no bare array or list."""
        owned = False
        for ancestor in self._ancestors:
            owned = owned or not isinstance(ancestor, (tuple, list, Surrogate))
        base = value
        while isinstance(base, np.ndarray) and base.base is not None:
            base = base.base
        serial = self._serials.setdefault(id(base), len(self._serials))
        return Origin(serial, True, id(value)) if owned else _unowned(serial)

    def _member(self, owner: object, item: object) -> Input:
        """An object may have attributes that no kernel could use, so long as this one does not."""
        depth = len(self._ancestors)
        try:
            return self._describe(item)
        except (TypeError, OverflowError):
            if isinstance(owner, tuple | list):
                raise
            del self._ancestors[depth:]
            self.opaque.append(item)
            return Static(item)

    def _tally(self, tally: Tally) -> Input:
        start = self.tally_words
        size = LIMBS * (math.prod(tally.shape) + 1)  # The last bin is for what rounds to nothing.
        self.tally_words += size
        self.tallies.append((tally, slice(start, self.tally_words)))
        words = ArrayInput(
            TALLIES,
            inputs.dtype_for(uint32 := np.dtype(np.uint32)),
            uint32,
            (self.word(size),),
            self.word(start),
        )
        step = None if tally.resolution in (None, 1) else float(tally.resolution or 1)
        fields = map(self._describe, (tally.shape, tally.resolution, step, step and 1 / step))
        return Group(Bins, tuple(enumerate([words, *fields])))

    def objects(self) -> list[object]:
        """Every live object that was taken apart into numbers."""
        return [value for value, _ in self._described.values()]

    def _random(self, random: Random) -> Input:
        """One `Random` passed twice is one stream, as it would be in plain Python."""
        if id(random) not in self.randoms:
            first = len(self.words)
            for half in random.key:
                self.word(half)
            self.randoms[id(random)] = _stream(self.buffer.name, first, self.streams)
        return self.randoms[id(random)]

    def _tensor(
        self, array: Any, length: int | Word, listed: bool, origin: Origin | None = None
    ) -> ArrayInput:
        buffer, source, shape = self.buffer, array, array.shape[1:]
        if isinstance(array, DeviceArray):
            source = array._stored_as(stored := array._stored_for(self.precision))
            self.device = self.device or source.device
            if self.residents < self._spare_bindings:
                buffer = _resident_buffer(self.residents)
                self.residents += 1
        else:
            source = to_words(array, stored := compact_dtype(array, self.precision))
        offset, width = self.reserve(), words_of(stored)
        counted_at = length.index if isinstance(length, Word) else None
        row_words = width * math.prod(shape) if counted_at is None else None
        alignment = width if self._packed else VECTOR_WORDS
        self.attachments.append(Attachment(buffer, offset, stored, width, row_words, alignment))
        self.arrays.append(array)
        self.sources.append(source)
        if buffer is self.buffer:
            self.shared_words += alignment - 1 + (source.size if row_words is None else 0)
            self.row_words += row_words or 0
        place = buffer.name, self.buffer.name, counted_at, offset, alignment // width
        if origin and origin.owned:  # Its `live` is needed, and differs from call to call.
            return replace(_array(*place, array.dtype, stored, shape, listed, None), origin=origin)
        return _array(*place, array.dtype, stored, shape, listed, origin and origin.serial)


def integer_at(buffer: str, index: int) -> Word:
    """A word that `Arguments.reserve` has added."""
    return _scalar(buffer, index, int, True, None)[0]


@functools.lru_cache(maxsize=1024)
def _scalar(
    buffer: str, first: int, cls: type, short: bool, precision: Precision
) -> tuple[Word, Callable[[Any], bytes]]:
    """The first place from `first` on that is aligned for a number. A `short` int is one word.

    The function gives the bytes of such a number, as `to_words` would, after any padding.
    """
    stored = np.dtype(np.int32) if short else stored_dtype(np.dtype(cls), precision)
    padding, numpy = first % words_of(stored), issubclass(cls, np.generic)
    word = Word(Buffer(buffer), first + padding, _dtype(np.dtype(cls)), numpy, stored)
    pack = struct.Struct(f"<{4 * padding}x{struct_code(stored)}").pack
    if stored == np.float32:
        return word, _as_float32
    return word, (lambda flag: pack(bool(flag))) if issubclass(cls, np.bool_) else pack


def _as_float32(number: Any) -> bytes:
    try:
        return struct.pack("<f", number)
    except OverflowError:
        return struct.pack("<f", math.copysign(math.inf, number))


@functools.lru_cache(maxsize=1024)
def _array(
    buffer: str,
    scalars: str,
    length: int | None,
    offset: int,
    alignment: int,
    dtype: np.dtype[Any],
    stored: np.dtype[Any],
    row: tuple[int, ...],
    listed: bool,
    serial: int | None,
) -> ArrayInput:
    """`length` and `offset` are places in the buffer `scalars`. A batch has no `length`."""
    shape = 0 if length is None else integer_at(scalars, length), *row
    start, origin = integer_at(scalars, offset), None if serial is None else _unowned(serial)
    if length is None:  # A part of a resident batch starts at any row.
        alignment = math.gcd(alignment, math.prod(row))
    kind = _dtype(dtype), stored
    return ArrayInput(Buffer(buffer), *kind, shape, start, listed, origin, alignment)


@functools.lru_cache(maxsize=64)
def _stream(buffer: str, first: int, at: Streams) -> Input:
    halves = (_scalar(buffer, first + i, np.uint32, False, None)[0] for i in range(2))
    return Computed(Stream, (inputs.pack(*halves), at.row, at.generation, Static(at.purpose)))


@functools.lru_cache(maxsize=1024)
def _unowned(serial: int) -> Origin:
    """No row can change such an object, so it does not matter which live one it is."""
    return Origin(serial, False, 0)


@functools.cache
def _resident_buffer(number: int) -> Buffer:
    return Buffer(f"resident_{number}")


def _title(name: str | int) -> str:
    return name if isinstance(name, str) else f"Argument {name}"


def _dtype(dtype: np.dtype[Any]) -> DType:
    """A long double gets here only if the precision was given."""
    return inputs.dtype_for(np.dtype(float) if dtype.itemsize > 8 else dtype)


def _term(first: int, step: int, row: int) -> int:
    return first + step * row


def _wide(value: Any) -> bool:
    """Too large for a run-time integer. It can still be a constant, such as a divisor."""
    return int(value) not in INT64


def items_of(value: Any) -> Iterable[tuple[Hashable, object]] | None:
    """What is inside a container or a plain object. None for anything else."""
    cls: Any = type(value)
    if isinstance(value, tuple) or cls is list:
        return enumerate(value)
    if cls is dict:
        return value.items()  # type: ignore[no-any-return]
    names = attribute_names(value)
    return (
        None if names is None else ((name, object.__getattribute__(value, name)) for name in names)
    )
