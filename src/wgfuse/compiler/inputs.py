"""How a caller describes a kernel's arguments: their structure, and where their numbers are.

Descriptions hold no run-time numbers and are hashable, so they serve as keys to compiled code.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from types import MethodType
from typing import Any

import numpy as np

from wgfuse.compiler.dtypes import INT64, Classes, DType, dtype_for
from wgfuse.compiler.ir.nodes import Buffer

__all__ = [
    "ArrayInput",
    "Buffer",
    "Builtin",
    "ColumnInput",
    "Computed",
    "Group",
    "Input",
    "Listing",
    "Origin",
    "Row",
    "Static",
    "Word",
    "detached",
    "dtype_for",
    "pack",
    "walk",
]


_INT32 = np.dtype(np.int32)


class Builtin(Enum):
    THREAD = "the thread's index"
    PROGRESS = "the number of ticks completed"


@dataclass(frozen=True, slots=True)
class Word:
    """A number that all threads share. If a shape needs it, the compiler asks for its value."""

    buffer: Buffer
    index: int  # In words.
    type: DType = INT64
    numpy: bool = False
    stored: np.dtype[Any] = _INT32


@dataclass(frozen=True, slots=True)
class Origin:
    """Which live object something mutable was."""

    serial: int  # It tells apart objects that are alike. Arrays that may overlap have the same.
    owned: bool  # Whether a row may change it, which then changes a copy of its own.
    live: int = field(compare=False)  # Its `id`, which holds only while it is being compiled.


@dataclass(frozen=True, slots=True)
class ArrayInput:
    """An array in C order. With `listed`, its elements are Python's numbers and not NumPy's."""

    buffer: Buffer
    type: DType
    stored: np.dtype[Any]
    shape: tuple[int | Word, ...]
    offset: int | Word | Computed = 0  # In elements.
    listed: bool = False
    origin: Origin | None = None
    alignment: int = 1  # `offset` is a multiple of this power of two.


@dataclass(frozen=True, slots=True)
class ColumnInput:
    """One number, one array or one list of numbers, of each item of a long list."""

    tensor: ArrayInput
    classes: Classes  # Those of the numbers. It may be empty if they are all of the tensor's.
    plain: ArrayInput | None = None  # Which numbers are Python's own, if only some are.


@dataclass(frozen=True, slots=True)
class Listing:
    """A long list of items that are alike: columns, or tuples of them."""

    item: ColumnInput | Group
    origin: Origin


@dataclass(frozen=True, slots=True)
class Row:
    """The thread's own row of a tensor, of a column, or of each column of a list."""

    source: ArrayInput | ColumnInput | Listing


@dataclass(frozen=True, slots=True)
class Group:
    """A tuple, list, dict or object, with its items or attributes."""

    cls: type
    items: tuple[tuple[Hashable, Input], ...]
    origin: Origin | None = None


@dataclass(frozen=True, slots=True)
class Computed:
    """The result of a call that each thread makes first. Equal calls share one result."""

    function: Callable[..., Any]
    args: tuple[Input, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Static:
    """Any Python object, known at compile time. Only text and ints compare by value."""

    value: object

    def _key(self) -> object:
        value = self.value
        if isinstance(value, MethodType):  # Python makes a new one at each `object.method`.
            return id(value.__func__), id(value.__self__)
        if isinstance(value, _Key):
            return value.key
        return (type(value), value) if isinstance(value, str | int) else id(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


Input = Builtin | Word | ArrayInput | ColumnInput | Listing | Row | Group | Computed | Static


def pack(*items: Input) -> Group:
    """A tuple of inputs."""
    return Group(tuple, tuple(enumerate(items)))


def walk(given: Input) -> Iterator[Input]:
    """An input, and all those inside it that can stand for a live object."""
    yield given
    match given:
        case Group(items=items):
            for _, item in items:
                yield from walk(item)
        case Computed(args=args):
            for arg in args:
                yield from walk(arg)
        case Listing(item=inner) | Row(source=inner) | ColumnInput(tensor=inner):
            yield from walk(inner)


@dataclass(frozen=True, slots=True)
class _Key:
    key: object


class _Class:
    """A key that compares equal to a class, without keeping the class alive."""

    def __init__(self, cls: type) -> None:
        self._id, self._hash = id(cls), hash(cls)

    def __eq__(self, other: object) -> bool:
        return self._id == (other._id if isinstance(other, _Class) else id(other))

    def __hash__(self) -> int:
        return self._hash


def detached(given: Input) -> Any:
    """An equal input that holds no live object. It serves only as a key, while those live."""
    match given:
        case Static():
            return Static(_Key(given._key()))
        case Group(cls, items):
            stand_in: Any = _Class(cls)
            return Group(stand_in, tuple((key, detached(it)) for key, it in items), given.origin)
        case Listing(item):
            return replace(given, item=detached(item))
        case Row(source):
            return replace(given, source=detached(source))
    return given
