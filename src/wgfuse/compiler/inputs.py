"""How a caller describes a kernel's arguments: their structure, and where their numbers are.

Descriptions hold no run-time numbers and are hashable, so they serve as keys to compiled code.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum
from types import MethodType
from typing import Any

from wgfuse.compiler.ir.nodes import I32, Buffer, Type, type_for

__all__ = [
    "Buffer",
    "Builtin",
    "Call",
    "Group",
    "Input",
    "Row",
    "Static",
    "Tensor",
    "Word",
    "pack",
    "type_for",
]


class Builtin(Enum):
    THREAD = "the thread's index"
    PROGRESS = "the number of ticks completed"


@dataclass(frozen=True, slots=True)
class Word:
    """A number that all threads share. If a shape needs it, the compiler asks for its value."""

    buffer: Buffer
    index: int
    type: Type = I32
    numpy: bool = False


@dataclass(frozen=True, slots=True)
class Tensor:
    """An array in C order. With `listed`, it stands for a Python list of numbers."""

    buffer: Buffer
    type: Type
    shape: tuple[int | Word, ...]
    offset: int | Word = 0
    listed: bool = False


@dataclass(frozen=True, slots=True)
class Row:
    """The thread's own row of a tensor."""

    tensor: Tensor


@dataclass(frozen=True, slots=True)
class Group:
    """A tuple, list, dict or object, with its items or attributes."""

    cls: type
    items: tuple[tuple[Hashable, Input], ...]


@dataclass(frozen=True, slots=True)
class Call:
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
        return (type(value), value) if isinstance(value, str | int) else id(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


Input = Builtin | Word | Tensor | Row | Group | Call | Static


def pack(*items: Input) -> Group:
    """A tuple of inputs."""
    return Group(tuple, tuple(enumerate(items)))
