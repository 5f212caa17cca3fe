"""Reads live Python objects (globals, closures, attributes), and remembers what it read.

Each read leaves a guard. Compiled code is reused only while all of its guards hold, so a changed
global is never missed.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler.dtypes import BOOL, dtype_for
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
from wgfuse.compiler.frontend.values import same as same_value
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.precision import Precision
from wgfuse.core.program import Words
from wgfuse.core.words import compact_dtype, kernel_dtype, to_words

Guard = Callable[[], bool]

MISSING = object()

_BEFORE_EVERYTHING = -1


def strides_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def may_change(definition: FunctionType | type) -> bool:
    """Whether it needs guards, which every call pays for. The library's own code needs none."""
    if isinstance(definition, type):
        module = definition.__module__
    else:  # `functools.wraps` gives a function the `__module__` of another.
        module = definition.__globals__.get("__name__", "")
    return not str(module).startswith(("wgfuse.core.", "wgfuse.compiler."))


class Host:
    def __init__(self, surrogate: Callable[[object], object], precision: Precision) -> None:
        self._precision = precision
        self.guards: dict[Hashable, Guard] = {}
        self.seen: set[int] = set()  # The `id` of each object that has been adopted.
        self._surrogate = surrogate
        self._adopted: dict[int, tuple[object, object]] = {}
        self._tables: list[Words] = []
        self._offsets: dict[tuple[int, bytes], int] = {}
        self._table_words = 0

    def watch(self, key: Hashable, read: Callable[[], object]) -> object:
        """What `read` gives now, which it must go on giving."""
        value = read()
        if key not in self.guards:
            self.guards[key] = lambda: (current := read()) is value or same_value(current, value)
        return value

    def adopt(self, value: object) -> object:
        """A live object as a compile-time value."""
        self.seen.add(id(value))
        if isinstance(value, tuple):
            return assemble(type(value), map(self.adopt, value))
        if isinstance(value, range):
            return Range(value.start, value.step, len(value))
        if type(value) is set:
            return self.watch(id(value), lambda: frozenset(value))
        if isinstance(value, slice):
            return Slice(value.start, value.stop, value.step)
        if isinstance(value, Surrogate):
            return Record(type(value), tuple(map(self.adopt, _fields(value))))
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
        return self._adopt_array(value) if type(value) is np.ndarray else value

    def _adopt_surrogate(self, value: object, surrogate: object) -> object:
        def unchanged() -> bool:
            try:
                return _snapshot(self._surrogate(value)) == before
            except TypeError:
                return False

        before, adopted = _snapshot(surrogate), self.adopt(surrogate)
        self.guards[id(value)] = unchanged
        self._adopted[id(value)] = value, adopted
        return adopted

    def _adopt_container(self, value: Any) -> Ref:
        ref = Ref(type(value), born=_BEFORE_EVERYTHING)
        self._adopted[id(value)] = value, ref
        entries = value.items if isinstance(value, dict) else lambda: enumerate(value)
        self.watch(id(value), lambda: tuple(entries()))
        contents = {key: self.adopt(item) for key, item in entries()}
        conflicts = (item for item in contents.values() if isinstance(item, Conflict))
        ref.shared = next(conflicts, contents)
        return ref

    def _adopt_array(self, value: NDArray[Any]) -> object:
        layout, data = (value.shape, value.dtype), value.tobytes()
        self.guards[id(value)] = lambda: (
            (value.shape, value.dtype) == layout and value.tobytes() == data
        )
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


def _unfit(error: Exception) -> Conflict:
    problem, _, hint = str(error).partition(". ")
    hint = hint or "Pass the function only the numbers that it needs."
    return Conflict(f"cannot go into a kernel: {problem.rstrip('.')}", hint, None)


def _fields(surrogate: Any) -> list[object]:
    return [getattr(surrogate, field.name) for field in dataclasses.fields(surrogate)]


def _snapshot(value: object) -> object:
    """Something that is equal for as long as a surrogate's numbers are."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, dict):
        return _snapshot(list(value.items()))
    if isinstance(value, Surrogate | list | tuple):
        return list(map(_snapshot, _fields(value) if isinstance(value, Surrogate) else value))
    return repr(value) if isinstance(value, int | float | str | np.generic) else id(value)
