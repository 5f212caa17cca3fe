"""Reads live Python objects (globals, closures, attributes), and remembers what it read.

Each read leaves a guard. Compiled code is reused only while all of its guards hold, so a changed
global is never missed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler.frontend.values import Access, Array, Conflict, Range, Ref, Storage, assemble
from wgfuse.compiler.frontend.values import same as same_value
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.program import Words
from wgfuse.core.words import to_words

Guard = Callable[[], bool]

MISSING = object()

_BEFORE_EVERYTHING = -1


def strides_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Host:
    def __init__(self) -> None:
        self.guards: dict[Hashable, Guard] = {}
        self._adopted: dict[int, tuple[object, object]] = {}
        self._tables: list[Words] = []
        self._offsets: dict[bytes, int] = {}
        self._table_words = 0

    def watch(self, key: Hashable, read: Callable[[], object]) -> object:
        """What `read` gives now, which it must go on giving."""
        value = read()
        if key not in self.guards:
            self.guards[key] = lambda: (current := read()) is value or same_value(current, value)
        return value

    def adopt(self, value: object) -> object:
        """A live object as a compile-time value."""
        if isinstance(value, tuple):
            return assemble(type(value), map(self.adopt, value))
        if isinstance(value, range):
            return Range(value.start, value.step, len(value))
        if isinstance(value, np.integer) and value.itemsize < 4:
            return self.table(np.asarray(value))  # Refused, as an array of that dtype is.
        if type(value) not in (list, dict, np.ndarray):
            return value
        if id(value) in self._adopted:
            return self._adopted[id(value)][1]
        if isinstance(value, np.ndarray):
            return self._adopt_array(value)
        return self._adopt_container(value)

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
            words, dtype = to_words(values)
        except (TypeError, OverflowError) as error:
            return Conflict(f"cannot go into a kernel: {str(error).rstrip('.')}", "", None)
        offset = self._offsets.setdefault(words.tobytes(), self._table_words)
        if offset == self._table_words:
            self._tables.append(words.copy())
            self._table_words += len(words)
        known = offset, values.flatten()
        storage = Storage(
            ir.CONSTANTS, ir.type_for(dtype), Access.SHARED, known, _BEFORE_EVERYTHING
        )
        return Array(storage, offset, values.shape, strides_of(values.shape))

    def constants(self) -> Words:
        return np.concatenate([np.zeros(0, np.uint32), *self._tables])
