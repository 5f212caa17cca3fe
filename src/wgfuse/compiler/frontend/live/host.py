"""Reads live Python objects (globals, closures, attributes), and remembers what it read.

Each read leaves a guard. Compiled code is reused only while all of its guards hold, so a changed
global is never missed. The reads also tell one problem from another, in checkpoints and rooms.
"""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Callable, Hashable
from enum import Enum
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler.dtypes import BOOL, dtype_for
from wgfuse.compiler.frontend.live.guards import Guards, Read, is_mutable
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    Conflict,
    Range,
    Record,
    Ref,
    Slice,
    Storage,
    assemble,
)
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.precision import Precision
from wgfuse.core.program import Words
from wgfuse.core.words import compact_dtype, kernel_dtype, to_words

MISSING = object()

_BEFORE_EVERYTHING = -1
# Most global names refer to one of these, whose classes cannot change and have no surrogate.
_ADOPTED_AS_THEY_ARE = {bool, int, float, str, FunctionType, BuiltinFunctionType, ModuleType}
_FIXED_CLASSES = "abc", "enum", "typing", "wgfuse"  # Nobody adds special methods to theirs.
_INERT = "__annotations__", "__dict__", "__doc__", "__module__", "__repr__", "__weakref__"

Label = tuple[Hashable, ...]  # What was read from an object, such as ("global", "DT").
DEFINITION: Label = ("definition",)
_LAYOUT: Label = ("layout",)


def strides_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def may_change(definition: FunctionType | type) -> bool:
    """Whether it needs guards, which every call pays for. The library's own code needs none."""
    if isinstance(definition, type):
        module = definition.__module__
    else:  # `functools.wraps` gives a function the `__module__` of another.
        module = definition.__globals__.get("__name__", "")
    return not str(module).startswith(("wgfuse.core.", "wgfuse.compiler."))


def _is_users(cls: type) -> bool:
    return is_mutable(cls) and str(cls.__module__).partition(".")[0] not in _FIXED_CLASSES


class Host:
    def __init__(self, surrogate: Callable[[object], object], precision: Precision) -> None:
        self._precision = precision
        self.guards = Guards()
        self.reads: dict[int, dict[Label, object]] = {}  # By the `id` of what they were read from.
        self._alive: list[object] = []  # So that no `id` is used twice.
        self.seen: set[int] = set()  # The `id` of each object that has been adopted.
        self._surrogate = surrogate
        self._adopted: dict[int, tuple[object, object]] = {}
        self._tables: list[Words] = []
        self._offsets: dict[tuple[int, bytes], int] = {}
        self._table_words = 0

    def watch(self, owner: object, label: Label, read: Read, place: object = None) -> Any:
        """What `read(owner)` gives now, which it must go on giving.

        `read` should hold no live object. Owners that name the same `place` share one guard.
        """
        value = read(owner)
        self._add(owner, label, read, value, place)
        self.note(owner, label, value)
        return value

    def note(self, owner: object, label: Label, value: object) -> None:
        """Adds to the problem's fingerprint a read that is guarded in another way."""
        self._alive.append(owner)
        self.reads.setdefault(id(owner), {})[label] = value

    def guard(self, owner: object, label: Label, read: Read) -> Any:
        """Like `watch`, but the read is left out of the problem's fingerprint."""
        value = read(owner)
        self._add(owner, label, read, value)
        return value

    def _add(
        self, owner: object, label: Label, read: Read, value: object, place: object = None
    ) -> None:
        self._alive += owner, value
        self.guards.add((id(owner if place is None else place), label), owner, read, value)

    def watch_function(self, function: FunctionType) -> None:
        if may_change(function):
            _, _, keywords = self.watch(function, DEFINITION, _definition)
            if keywords is not None:
                self.adopt(keywords)

    def members(self, enum: type[Enum]) -> tuple[Enum, ...]:
        return tuple(self.watch(enum, ("enumerated",), tuple))

    def watch_object(self, value: object) -> None:
        """Guards its class, and so every question that the compiler may ask of that."""
        if _is_users(type(value)):
            self.watch_class(self.guard(value, ("class",), type))
        if isinstance(value, type):
            self.watch_class(value)

    def watch_class(self, cls: type) -> None:
        """Guards its bases, and which special methods it has. `from_class` guards other members."""
        if _is_users(cls) and _LAYOUT not in self.reads.get(id(cls), ()):
            self.note(cls, _LAYOUT, (cls.__mro__, _field_names(cls)))
            for base in filter(_is_users, cls.__mro__):
                self.guards.root(base)
                self._add(base, ("shape",), _same_shape(base), True)
            self.watch_object(cls)

    def adopt(self, value: object) -> object:
        """A live object as a compile-time value."""
        self.seen.add(id(value))
        if type(value) in _ADOPTED_AS_THEY_ARE:
            return value
        if isinstance(value, tuple):
            self.watch_object(value)
            return assemble(type(value), map(self.adopt, value))
        if isinstance(value, range):
            return Range(value.start, value.step, len(value))
        if type(value) is set:
            return self.guard(value, ("items",), frozenset)
        if isinstance(value, slice):
            return Slice(value.start, value.stop, value.step)
        if isinstance(value, Surrogate):
            return Record(type(value), tuple(map(self.adopt, fields_of(value))))
        if isinstance(value, np.floating) and value.itemsize > 8:
            table = self.table(np.asarray(value))  # Refused, unless the precision is given.
            return table if isinstance(table, Conflict) else np.float64(value)
        if id(value) in self._adopted:
            return self._adopted[id(value)][1]
        if type(value) in (list, dict):
            return self._adopt_container(value)
        try:
            surrogate = self._surrogate(value)
        except TypeError as error:
            return _unfit(error)
        if surrogate is not None:
            return self._adopt_surrogate(value, surrogate)
        if type(value) is np.ndarray:
            return self._adopt_array(value)
        self.watch_object(value)
        return value

    def _adopt_surrogate(self, value: object, surrogate: object) -> object:
        def unchanged(live: object) -> bool:
            try:
                return _snapshot(convert(live)) == before
            except TypeError:
                return False

        convert, before, adopted = self._surrogate, _snapshot(surrogate), self.adopt(surrogate)
        self._add(value, ("items",), unchanged, True)
        self._adopted[id(value)] = value, adopted
        return adopted

    def _adopt_container(self, value: Any) -> Ref:
        ref = Ref(type(value), born=_BEFORE_EVERYTHING)
        self._adopted[id(value)] = value, ref
        entries = value.items if isinstance(value, dict) else lambda: enumerate(value)
        self.guard(value, ("items",), _keys_and_values if isinstance(value, dict) else tuple)
        contents = {key: self.adopt(item) for key, item in entries()}
        conflicts = (item for item in contents.values() if isinstance(item, Conflict))
        ref.shared = next(conflicts, contents)
        return ref

    def _adopt_array(self, value: NDArray[Any]) -> object:
        layout, data = (value.shape, value.dtype), value.tobytes()

        def unchanged(live: NDArray[Any]) -> bool:
            return (live.shape, live.dtype) == layout and live.tobytes() == data

        self._add(value, ("items",), unchanged, True)
        adopted = value[()] if value.ndim == 0 else self.table(value)
        self._adopted[id(value)] = value, adopted
        return adopted

    def table(self, values: NDArray[Any]) -> Array | Conflict:
        """A read-only array in the kernel's buffer of constants."""
        try:
            stored = compact_dtype(values, self._precision)
        except TypeError as error:
            return _unfit(error)
        dtype = dtype_for(kernel_dtype(values.dtype, "float64" if values.itemsize > 8 else None))
        words, type = to_words(values, stored), ir.BOOL if dtype is BOOL else ir.type_for(stored)
        if (key := (type.words, words.tobytes())) not in self._offsets:
            padding = np.zeros(self._table_words % type.words, np.uint32)
            self._offsets[key] = (self._table_words + len(padding)) // type.words
            self._tables += [padding, words.copy()]
            self._table_words += len(padding) + len(words)
        known = self._offsets[key], values.flatten().astype(dtype.numpy, copy=False)
        storage = Storage(ir.CONSTANTS, dtype, type, Access.SHARED, known, _BEFORE_EVERYTHING)
        return Array(storage, known[0], values.shape, strides_of(values.shape))

    def constants(self) -> Words:
        return np.concatenate([np.zeros(0, np.uint32), *self._tables])


def _keys_and_values(value: dict[object, object]) -> tuple[object, ...]:
    return *value, *value.values()


_definition = operator.attrgetter("__code__", "__defaults__", "__kwdefaults__")


def _field_names(cls: Any) -> object:
    """The fields of a named tuple, or those of a dataclass with whether it compares each."""
    if not hasattr(cls, "__dataclass_params__"):
        return getattr(cls, "_fields", ()) if issubclass(cls, tuple) else ()
    compares = cls.__dataclass_params__.eq
    return tuple((field.name, compares and field.compare) for field in dataclasses.fields(cls))


def _same_shape(cls: type) -> Read:
    """Tests that a class has the same bases, names of attributes, and special methods."""
    names = tuple(vars(cls))
    special = [name for name in names if name.startswith("__") and name not in _INERT]

    def ids(live: type) -> list[int]:
        return [*map(id, (*live.__mro__, *map(vars(live).get, special)))]

    before = ids(cls)
    return lambda live: tuple(vars(live)) == names and ids(live) == before


def _unfit(error: Exception) -> Conflict:
    problem, _, hint = str(error).partition(". ")
    hint = hint or "Pass the function only the numbers that it needs."
    return Conflict(f"cannot go into a kernel: {problem.rstrip('.')}", hint, None)


def fields_of(surrogate: Any) -> list[object]:
    return [getattr(surrogate, field.name) for field in dataclasses.fields(surrogate)]


def _snapshot(value: object) -> object:
    """Something that is equal for as long as a surrogate's numbers are."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, dict):
        return _snapshot(list(value.items()))
    if isinstance(value, Surrogate | list | tuple):
        return list(map(_snapshot, fields_of(value) if isinstance(value, Surrogate) else value))
    return repr(value) if isinstance(value, int | float | str | np.generic) else id(value)
