"""Guards: the reads of live objects that compiled code rests on, to be repeated before each use.

They keep none of the user's objects alive. Each read starts from a root, such as the function, or
from what an earlier read found, and an object is recognised by its `id`. A weak reference shows
that the `id` still means the same object. A list, a dict or an object with slots can have none.
But all that was read from it is read again, so another at the same address is as good.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import BuiltinFunctionType, CodeType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.values import same
from wgfuse.core.references import Reference, reference

Read = Callable[[Any], object]

_IMMUTABLE_TYPE = 1 << 8  # Of a class's flags.
_BY_VALUE = int, float, str, bytes, frozenset, np.generic, CodeType, type(None)
_CONTAINERS = list, dict, SimpleNamespace


def is_mutable(cls: type) -> bool:
    """Whether its attributes and bases can be assigned, as can its instances' `__class__`."""
    return not cls.__flags__ & _IMMUTABLE_TYPE


def parts_of(value: object) -> tuple[object, ...] | None:
    """What an immutable object holds, if it is one of those that only hold others."""
    if isinstance(value, tuple):
        return value
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget, value.fset
    return (value.__func__,) if isinstance(value, staticmethod | classmethod) else None


def _is_permanent(value: object) -> bool:
    """Whether to hold it keeps nothing of the user's alive. To compare with it is then quicker."""
    if isinstance(value, BuiltinFunctionType):
        value = value.__self__
    if isinstance(value, ModuleType):
        return sys.modules.get(value.__name__) is value
    return not is_mutable(value) if isinstance(value, type) else isinstance(value, _BY_VALUE)


@dataclass(frozen=True, slots=True)
class _Object:
    """Stands for an object without holding it. One with `parts` is recognised by those."""

    id: int
    type: int
    parts: tuple[object, ...] | None = None


def _matches(value: Any, expected: Any, live: dict[int, object]) -> bool:
    if type(expected) is not _Object:
        if type(value) is tuple is type(expected) and len(value) == len(expected):
            return all(map(operator.is_, value, expected)) or same(value, expected)
        return same(value, expected)
    live[expected.id] = value
    if id(type(value)) != expected.type:
        return False
    if expected.parts is None:
        return id(value) == expected.id
    parts = parts_of(value) or ()
    if len(parts) != len(expected.parts):
        return False
    for part, wanted in zip(parts, expected.parts, strict=True):
        if part is not wanted and not _matches(part, wanted, live):
            return False
    return True


class Guards:
    """The reads that one compilation rests on.

    The caller must keep every owner and value alive until the last read has been added, so that no
    `id` is used twice.
    """

    def __init__(self) -> None:
        # Each has its owner's `id`, and ends with its value's if that is in `_references`.
        self._reads: dict[Hashable, tuple[int, Read, object, int]] = {}
        self._references: dict[int, Reference] = {}
        self._found: set[int] = set()  # Those that only a read leads to.
        self._kept: dict[int, object] = {}  # Owners that are permanent, or that the compiler made.

    def root(self, value: object) -> None:
        """Notes an object that no read leads to, and that the caller keeps alive."""
        if (parts := parts_of(value)) is not None:
            for part in parts:
                self.root(part)
        elif not _is_permanent(value):
            self._references[id(value)] = reference(value)

    def add(self, key: Hashable, owner: object, read: Read, value: object) -> None:
        """`read(owner)` must go on giving `value`. `read` itself should hold no live object."""
        if key not in self._reads:
            if not self.reach(id(owner)):
                self._kept[id(owner)] = owner
            expected = self._expected(value)
            referenced = id(value) if id(value) in self._references else 0
            self._reads[key] = id(owner), read, expected, referenced

    def reach(self, identity: int) -> bool:
        """Whether the object with this `id` is one that they look at."""
        return identity in self._references or identity in self._found or identity in self._kept

    def referents(self) -> list[object]:
        """Once any of these is dropped, they can never hold again."""
        return [held() for held in self._references.values()]

    def hold(self) -> bool:
        live = self._kept.copy()
        for identity, held in self._references.items():
            live[identity] = value = held()
            if value is None:
                return False
        for owner, read, expected, referenced in self._reads.values():
            value = read(live[owner])
            if value is expected or id(value) == referenced:
                continue
            if not _matches(value, expected, live):
                return False
        return True

    def _expected(self, value: object) -> object:
        if _is_permanent(value):
            return value
        cls = type(value)
        if (parts := parts_of(value)) is not None:
            parts = tuple(map(self._expected, parts))
            if not any(type(part) is _Object for part in parts):
                return value
            self._found.add(id(value))
        elif cls.__weakrefoffset__:
            self.root(value)
        elif cls in _CONTAINERS or is_mutable(cls):
            self._found.add(id(value))
        else:
            return value
        return _Object(id(value), id(cls), parts)
