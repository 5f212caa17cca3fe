"""Takes live arguments apart: their structure for the compiler, and their numbers for a buffer."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Hashable, Iterable, Sequence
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
from wgfuse.core.program import Words
from wgfuse.core.random import Purpose, Random, Stream
from wgfuse.core.tally import LIMBS, Tally
from wgfuse.core.words import compact_dtype, stored_dtype, to_words, words_of
from wgfuse.fusion.columns import Numbers, RecordColumns, are_alike, columns_of
from wgfuse.fusion.device_array import DeviceArray, plain_array
from wgfuse.fusion.rows import Rows
from wgfuse.runtime.resident import ResidentArray

MAX_DEPTH = 32
# A longer list of items that are alike travels as arrays, so its length may vary freely.
LONG_LIST = 16

INPUTS = Buffer("inputs")
RESULTS = Buffer("results", writable=True)
TALLIES = Buffer("tallies", writable=True, limbs=LIMBS)

_INT32, _INT64 = range(-(2**31), 2**31), range(-(2**63), 2**63)
_FLOAT, _DOUBLE, _PAIR = struct.Struct("<f"), struct.Struct("<d"), struct.Struct("<II")


class Attachment(NamedTuple):
    """An array argument. The word at `offset` must say at which element of `buffer` it starts."""

    source: Words | ResidentArray
    buffer: Buffer
    offset: int
    width: int  # The words of an element. The array starts at a multiple of that.
    row_words: int | None  # None if all rows share it.

    def start_from(self, word: int) -> int:
        """The first word from there on at which it may start."""
        return word + word % self.width


class Streams(NamedTuple):
    """Which stream of a `Random` each thread gets."""

    row: Input
    generation: Input
    purpose: Purpose


_BY_THREAD = Streams(Builtin.THREAD, Static(0), Purpose.MAP)


class Arguments:
    """Collects the numbers of one call. Scalars come first in the buffer, and arrays after them."""

    def __init__(
        self, buffer: Buffer = INPUTS, spare_bindings: int = 0, precision: Precision = None
    ) -> None:
        self.precision = precision
        self.buffer = buffer
        self.streams = _BY_THREAD
        self.words: list[int] = []
        self.attachments: list[Attachment] = []
        self.randoms: dict[int, Input] = {}
        self.tallies: list[tuple[Tally, slice]] = []  # With their words in `TALLIES`.
        self.opaque: list[object] = []  # What was not taken apart.
        self.formulas: dict[Word, Tree] = {}
        self.residents = 0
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
        short = isinstance(value, int | np.int64) and int(value) in _INT32
        word = _word(self.buffer.name, len(self.words), cls, short, self.precision)
        self.words += [0] * (word.index - len(self.words)) + _words_of(value, word.stored)
        self._values[word.index] = value
        return word

    def shared(self, value: object, name: str) -> Input:
        """An argument that all rows see whole."""
        try:
            return self._describe(value)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"{name} cannot go into a kernel: {error}") from None

    def rows(self, value: object, name: str, row: Input) -> tuple[Input, int]:
        """An argument of which each thread gets one row, and the number of rows."""
        try:
            if isinstance(value, range):
                if value and not all(
                    x in _INT64 for x in (value[0], value[-1], value[-1] - value[0])
                ):
                    raise OverflowError(f"{value} does not fit in a kernel's 64-bit integers.")
                first, step = (value[0], value.step) if len(value) > 1 else (value.start, 1)
                return Computed(_term, (self.word(first), self.word(step), row)), len(value)
            if id(value) not in self._split:  # One batch that is passed twice gives one row.
                self._split[id(value)] = self._rows(value)
            return self._split[id(value)]
        except (TypeError, OverflowError, ValueError) as error:
            raise type(error)(f"{name} cannot be split into rows: {error}") from None

    def _rows(self, value: object) -> tuple[Input, int]:
        if isinstance(value, Sequence) and not isinstance(value, str | bytes | memoryview):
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
        for attachment in self.attachments:
            source, start = attachment.source, attachment.start_from(size)
            pieces[0][attachment.offset] = start // attachment.width
            pieces.append(np.zeros(start - size, np.uint32))
            pieces.append(source.download() if isinstance(source, ResidentArray) else source)
            size = start + source.size
        return np.concatenate(pieces)

    def _describe(self, value: object) -> Input:
        if isinstance(value, Enum) or (isinstance(value, int) and _wide(value)):
            return Static(value)
        if type(value) in (bool, int, float, Formula) or isinstance(
            value, np.bool_ | np.integer | np.floating
        ):
            return self.word(value)
        if id(value) not in self._described:
            described = self._structure(value)
            if isinstance(described, Static):
                self.opaque.append(value)
                return described
            self._described[id(value)] = value, described
        return self._described[id(value)][1]

    def _structure(self, value: object) -> Input:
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
        if isinstance(value, np.ndarray | DeviceArray):
            array = value if isinstance(value, DeviceArray) else plain_array(value)
            if isinstance(array, np.ndarray) and array.ndim == 0:
                return self._describe(array[()])
            return self._tensor(array, self.word(len(array)), False, self._origin(value))
        if hasattr(type(value), "__array__") and not isinstance(value, Surrogate):
            raise TypeError(f"it is a {type(value).__name__}. Convert it with `np.asarray`.")
        if type(value) is list and len(value) > LONG_LIST and are_alike(value):
            found = columns_of(value, (len(value),), self.precision)
            return Listing(self.columns(found, self.word(len(value))), self._origin(value))
        items = _items(value)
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
        owners = (
            each for each in self._ancestors if not isinstance(each, tuple | list | Surrogate)
        )
        base = value
        while isinstance(base, np.ndarray) and base.base is not None:
            base = base.base
        serial = self._serials.setdefault(id(base), len(self._serials))
        return Origin(serial, next(owners, None) is not None, id(value))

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
        start = self.tallies[-1][1].stop if self.tallies else 0
        size = LIMBS * (math.prod(tally.shape) + 1)  # The last bin is for what rounds to nothing.
        self.tallies.append((tally, slice(start, start + size)))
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
            key, at = inputs.pack(*map(self.word, random.key)), self.streams
            self.randoms[id(random)] = Computed(
                Stream, (key, at.row, at.generation, Static(at.purpose))
            )
        return self.randoms[id(random)]

    def _tensor(
        self, array: Any, length: int | Word, listed: bool, origin: Origin | None = None
    ) -> ArrayInput:
        buffer, source = self.buffer, array
        if isinstance(array, DeviceArray):
            source, stored = array._resident_for(self.precision)
            if self.residents < self._spare_bindings:
                buffer = Buffer(f"resident_{self.residents}")
                self.residents += 1
        else:
            source = to_words(array, stored := compact_dtype(array, self.precision))
        offset, width = self.word(0), words_of(stored)
        row_words = None if isinstance(length, Word) else width * math.prod(array.shape[1:])
        self.attachments.append(Attachment(source, buffer, offset.index, width, row_words))
        shape = (length, *array.shape[1:])
        return ArrayInput(buffer, _dtype(array.dtype), stored, shape, offset, listed, origin)


@functools.lru_cache(maxsize=1024)
def _word(buffer: str, first: int, cls: type, short: bool, precision: Precision) -> Word:
    """The first place from `first` on that is aligned for a number. A `short` int is one word."""
    stored = np.dtype(np.int32) if short else stored_dtype(np.dtype(cls), precision)
    index, numpy = first + first % words_of(stored), issubclass(cls, np.generic)
    return Word(Buffer(buffer), index, _dtype(np.dtype(cls)), numpy, stored)


def _dtype(dtype: np.dtype[Any]) -> DType:
    """A long double gets here only if the precision was given."""
    return inputs.dtype_for(np.dtype(float) if dtype.itemsize > 8 else dtype)


def _term(first: int, step: int, row: int) -> int:
    return first + step * row


def _wide(value: Any) -> bool:
    """Too large for a run-time integer. It can still be a constant, such as a divisor."""
    return int(value) not in _INT64


def _words_of(number: Any, stored: np.dtype[Any]) -> list[int]:
    """The words of one number, as `to_words` gives them, in a fraction of its time."""
    if stored.kind != "f":
        low = int(number) & 0xFFFFFFFF
        return [low] if stored.itemsize == 4 else [low, int(number) >> 32 & 0xFFFFFFFF]
    if stored.itemsize == 8:
        return list(_PAIR.unpack(_DOUBLE.pack(number)))
    try:
        return [int.from_bytes(_FLOAT.pack(number), "little")]
    except OverflowError:
        return _words_of(math.copysign(math.inf, number), stored)


def _items(value: Any) -> Iterable[tuple[Hashable, object]] | None:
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
