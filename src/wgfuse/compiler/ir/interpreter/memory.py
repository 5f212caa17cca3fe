"""The memory that a thread sees. An access out of bounds raises `IndexError`."""

from __future__ import annotations

from typing import Any

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.interpreter.operations import junk
from wgfuse.core.program import Words


class PrivateArray:
    """An array that is not in scratch."""

    def __init__(self, local: ir.Local) -> None:
        self._items = [junk(local.type)] * (local.size or 0)

    def load(self, type: ir.Type, index: int) -> Any:
        return self._items[_checked(index)]

    def store(self, type: ir.Type, index: int, value: Any) -> None:
        self._items[_checked(index)] = value


class WordArray:
    """A buffer, or an array in scratch. An index counts numbers of the type that is accessed."""

    def __init__(self, words: Words) -> None:
        self._words = words
        self._views: dict[ir.Type, np.ndarray[Any, Any]] = {}

    def _view(self, type: ir.Type) -> np.ndarray[Any, Any]:
        if type not in self._views:
            whole = len(self._words) // type.words * type.words
            self._views[type] = self._words[:whole].view(ir.STORED[type])
        return self._views[type]

    def load(self, type: ir.Type, index: int) -> Any:
        number = self._view(type)[_checked(index)]
        return number if type.floating else bool(number) if type is ir.BOOL else int(number)

    def store(self, type: ir.Type, index: int, value: Any) -> None:
        self._view(type)[_checked(index)] = value


class LimbArray(WordArray):
    """A buffer of long integers. A store adds to one word, and carries into those above it."""

    def __init__(self, words: Words, limbs: int) -> None:
        super().__init__(words)
        self._limbs = limbs

    def store(self, type: ir.Type, index: int, value: Any) -> None:
        carry = value % 2**32
        for place in range(_checked(index), (index // self._limbs + 1) * self._limbs):
            carry, self._words[place] = divmod(int(self._words[place]) + carry, 2**32)


def _checked(index: int) -> int:
    if index < 0:  # Python would count from the end.
        raise IndexError(index)
    return index
